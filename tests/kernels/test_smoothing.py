import numpy as np
from scans import inside, with_margin

from gpurange.segmentation import stages
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.smoothing import TIE


def smooth(depth, passes=1):
    return inside(stages.smooth(CPU, with_margin(depth), passes))


def test_equals_the_mean_of_the_five_nearest_neighbours():
    random = np.random.default_rng(0)
    depth = np.where(random.random((30, 40)) < 0.25, np.nan, random.normal(0, 1, (30, 40))).astype("f4")
    smoothed, padded, compared = smooth(depth), np.pad(depth, 1, constant_values=np.nan), 0
    for y, x in np.argwhere(np.isfinite(depth)):
        steps = np.delete(padded[y : y + 3, x : x + 3], 4) - depth[y, x]
        steps = sorted(np.nan_to_num(steps), key=abs)
        if abs(steps[5]) - abs(steps[4]) >= 2 * TIE * abs(steps[5]):
            assert abs(smoothed[y, x] - depth[y, x] - np.mean(steps[:5])) < 1e-6
            compared += 1
    assert compared > 800
    assert (np.isnan(smoothed) == np.isnan(depth)).all()


def test_two_passes_take_noise_of_4_grey_levels_under_2():
    noise = np.random.default_rng(1).normal(0, 4, (200, 200)).round()
    assert 1.4 < smooth(noise, 2).std() < 1.8


def test_keeps_a_step_a_clean_slope_and_a_lone_return():
    y, x = np.mgrid[:20, :20]
    step, slope = np.where(x < 10, 100.0, 200.0), 300 + 0.031 * x + 0.017 * y
    assert (smooth(step, 2) == step).all()
    assert abs(smooth(slope, 2) - slope)[2:-2, 2:-2].max() < 1e-4
    assert smooth([[7.0]]) == 7
