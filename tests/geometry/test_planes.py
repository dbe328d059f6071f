import numpy as np
import pytest

from gpurange.geometry.planes import fit_plane


@pytest.mark.parametrize("side", [1, -1])
def test_a_plane_far_from_the_origin(side):
    u, v = np.indices((10, 10)).reshape(2, -1)
    normal, height = np.array([0.6, 0, 0.8]), 1e6 + 0.25 * (-1.0) ** (u + v)
    points = np.outer(u, (0.8, 0, -0.6)) + np.outer(v, (0, 1, 0)) + np.outer(height, normal)
    plane = fit_plane(points, np.array([0, 0, side]))
    np.testing.assert_allclose(plane.normal, side * normal, atol=1e-9)
    assert (plane.offset, plane.rms) == pytest.approx((side * 1e6, 0.25))
