import weakref

import numpy as np

import gpurange as gr
from gpurange.geometry.ray_cache import cached_per_sensor


@cached_per_sensor
def doubled(projection, shape):
    return 2 * projection.rays(shape)


def test_equal_cameras_in_turn_share_their_results():
    first, second = ([doubled(gr.Pinhole(focal, focal, 4, 3), (6, 8)) for focal in (5, 6, 7)] for _ in range(2))
    assert all(a is b for a, b in zip(first, second, strict=True))
    assert len({rays[0, 0, 0] for rays in first}) == 3


def test_what_was_kept_for_a_cloud_goes_with_it():
    grid = gr.GeneralGrid(np.ones((3, 6, 8), np.float32), gr.Pinhole(5, 5, 4, 3), 0.0)
    kept = weakref.ref(doubled(grid, (6, 8)))
    assert kept() is doubled(grid, (6, 8))
    del grid
    assert kept() is None
