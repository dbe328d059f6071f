import numpy as np
import pytest
from scans import dome, frames_of, grid, inside, with_margin

import gpurange as gr
from gpurange.geometry.projections import Spherical
from gpurange.segmentation import stages
from gpurange_kernels.runtime.device import CPU

NORMAL = np.array([0.3, -0.4, -1]) / np.sqrt(1.25)


def normals_of(image):
    frames = frames_of(image)
    return np.moveaxis(frames.crop(frames.normals)[0], 0, 2)


def degrees_off(normals, truth):
    return np.degrees(2 * np.arcsin(np.linalg.norm(normals - truth, axis=-1) / 2))


def test_equals_least_squares_over_the_restricted_window():
    random = np.random.default_rng(0)
    depth = np.where(random.random((20, 24)) < 0.1, np.nan, random.normal(0, 0.5, (20, 24)))
    edges = random.random(depth.shape) < 0.2
    rays = np.nan_to_num([[with_margin(plane)[0] for plane in gr.Orthographic(1, 2).rays(depth.shape)]])
    points = stages.unproject(CPU, with_margin(depth), rays, False)
    found = inside(stages.fit_normals(CPU, with_margin(depth), points, with_margin(edges, "u1"), False))
    usable = np.pad(np.isfinite(depth) & ~edges, 2)
    for y, x in np.ndindex(depth.shape):
        window = usable[y : y + 5, x : x + 5]
        v, u = np.nonzero(window & window[np.ix_([1, 1, 2, 3, 3], [1, 1, 2, 3, 3])])
        design = np.column_stack([u, 2 * v, np.ones_like(u)])
        if np.isnan(depth[y, x]) or len(u) < 3 or np.linalg.matrix_rank(design) < 3:
            assert np.isnan(found[:, y, x]).all()
        else:
            normal = [*np.linalg.lstsq(design, depth[y + v - 2, x + u - 2])[0][:2], -1]
            np.testing.assert_allclose(found[:, y, x], normal / np.linalg.norm(normal), atol=1e-5)


@pytest.mark.parametrize(
    "camera",
    [
        gr.Pinhole(60, 90, 20, 15),
        gr.Pinhole(6000, 6000, 20, 15),
        gr.Pinhole(60, -60, 20, 15),
        Spherical(-20, 1, -15, 1),
    ],
    ids=["fx is not fy", "0.05 mm at 300 mm", "mirrored", "spherical"],
)
def test_a_plane_under_a_central_projection(camera):
    depth = -300 / np.tensordot(NORMAL, camera.rays((30, 40)), 1)
    assert degrees_off(normals_of(gr.RangeImage(depth.astype("f4"), 1.0, camera)), NORMAL).max() < 0.1


def test_a_fine_parallel_grid_far_from_the_origin():
    camera = gr.Orthographic(0.05, 0.25)
    x, y, _ = camera.rays((30, 40))
    assert degrees_off(normals_of(gr.RangeImage(300 + 0.3 * x - 0.4 * y, 1.0, camera)), NORMAL).max() < 0.1


def test_a_sphere():
    x, y = grid(40, 40, pitch=1)
    normals = normals_of(gr.RangeImage.from_height(dome(50, x, y), pitch=(1, 1), scale=1))
    assert degrees_off(normals, np.dstack([x, -y, -dome(50, x, y)]) / 50)[2:-2, 2:-2].max() < 0.1


def test_a_jump_does_not_bend_the_normals_beside_it():
    steps = np.tile(np.where(np.arange(30) < 15, 0.0, 40.0), (20, 1))
    assert degrees_off(normals_of(gr.RangeImage.from_height(steps, pitch=(1, 1), scale=1)), (0, 0, -1)).max() < 1e-3
