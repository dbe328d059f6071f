import numpy as np
import pytest
from scipy import ndimage

from gpurange.geometry.contours import trace_contours, trace_outline


def test_a_frame_has_an_outer_ring_and_a_hole_and_its_island_a_ring():
    labels = np.zeros((30, 40), np.int32)
    labels[:25, 5:] = 1
    labels[5:20, 10:30] = 0
    labels[10:14, 15:21] = 1
    contours = trace_contours(labels)
    assert sorted(contours.areas) == [-300, 24, 875]
    assert contours.polygon(0).tolist() == [[5, 0], [40, 0], [40, 25], [5, 25], [5, 0]]


def test_a_slanted_edge_becomes_one_side():
    rows, cols = np.indices((80, 80))
    contours = trace_contours((cols < 0.6 * rows).astype(np.int32))
    assert len(contours.polygon(0)) <= 5
    assert contours.areas[0] == pytest.approx(0.3 * 80**2, rel=0.03)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2), (23, 31)])
def test_the_rings_of_random_labels_enclose_exactly_their_pixels(shape):
    for seed in range(20):
        labels = np.random.default_rng(seed).integers(0, 2 + seed % 9, shape, np.int32)
        contours, enclosed = trace_contours(labels), np.zeros(11)
        for ring, label in enumerate(contours.labels):
            x, y = contours.points[contours.starts[ring] : contours.starts[ring + 1]].T
            enclosed[label] += (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() / 2
            assert len(contours.polygon(ring)) >= 4
        assert enclosed[1:].tolist() == np.bincount(labels.ravel(), minlength=11)[1:].tolist()
        assert len(contours.labels) == sum(rings_round(labels == label) for label in range(1, 11))


def rings_round(mask):
    """One for each 4-connected piece, and one for each 8-connected piece of the background but the outermost."""
    return ndimage.label(mask)[1] + ndimage.label(~np.pad(mask, 1), np.ones((3, 3)))[1] - 1


@pytest.mark.parametrize(
    ("mask", "outline"),
    [
        ([[1]], [[0, 0]]),
        ([[1, 1, 1]], [[0, 0], [0, 1], [0, 2], [0, 1]]),
        ([[0, 1, 0], [1, 1, 1], [0, 1, 0]], [[0, 1], [1, 2], [2, 1], [1, 0]]),
        ([[0, 1, 0], [1, 0, 1]], [[0, 1], [1, 2], [0, 1], [1, 0]]),
    ],
)
def test_an_outline_goes_clockwise_and_steps_diagonally(mask, outline):
    assert trace_outline(np.array(mask, bool)).tolist() == outline
