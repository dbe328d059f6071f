import numpy as np
import pytest
from scipy import ndimage

from gpurange.segmentation.components import find_components
from gpurange_kernels.runtime.device import CPU


def reference(values, diagonal, min_pixels):
    pieces = []
    for value in np.unique(values[values != 0]):
        labels, count = ndimage.label(values == value, np.ones((3, 3)) if diagonal else None)
        pieces += [np.flatnonzero(labels == label) for label in range(1, count + 1)]
    result = np.zeros(values.shape, int)
    for label, piece in enumerate(sorted((p for p in pieces if len(p) >= min_pixels), key=min), 1):
        result.flat[piece] = label
    return result


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (37, 53)])
@pytest.mark.parametrize(("diagonal", "min_pixels"), [(False, 1), (True, 1), (False, 4), (True, 5)])
def test_equals_scipy_in_raster_order(shape, diagonal, min_pixels):
    values = np.random.default_rng(0).choice(3, (3, *shape), p=[0.2, 0.55, 0.25]).astype("u1")
    found = find_components(CPU, values, diagonal=diagonal, min_pixels=min_pixels)
    expected = np.array([reference(frame, diagonal, min_pixels) for frame in values])
    np.testing.assert_array_equal(found.labels, expected)
    np.testing.assert_array_equal(found.counts, expected.max(axis=(1, 2)))


def test_a_comb_is_one_and_a_checkerboard_is_many():
    y, x = np.mgrid[:40, :41]
    values = np.array([(x % 2 == 0) | (y == 39), (x + y) % 2 + 1], "u1")
    assert find_components(CPU, values).counts.tolist() == [1, 40 * 41]
    assert find_components(CPU, values, diagonal=True).counts.tolist() == [1, 2]
