import numpy as np
import pytest
from scans import frames_of, inside, plain_noise, with_margin
from scipy import ndimage

import gpurange as gr
from gpurange.segmentation import stages
from gpurange_kernels import jumps
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import MARGIN

EIGHT = np.ones((3, 3))


def ratios(depth, pitch):
    depth = with_margin(depth)
    strong, weak = np.zeros((2, *depth.shape), "u1")
    CPU.run(jumps.compare_steps, depth, plain_noise(pitch=pitch), strong, weak)
    return inside(strong) > 0, inside(weak) > 0


def reference_ratio(depth, w, pitch):
    padded, passed = with_margin(depth)[0], np.zeros(depth.shape, bool)
    for y, x in np.ndindex(depth.shape):
        line = np.arange(-4, 6)
        chains = [padded[y + MARGIN + a * line, x + MARGIN + b * line] for a, b in ((0, 1), (0, -1), (1, 0), (-1, 0))]
        d = max((np.nan_to_num(abs(np.diff(chain))) for chain in chains), key=lambda steps: steps[4])
        beside = min(d[[0, 1, 2, 3, 5]].max(), d[[3, 5, 6, 7, 8]].max())
        passed[y, x] = d[4] > w * beside and d[4] - beside > pitch
    return passed


def reference_fill(edges):
    padded, filled = np.pad(edges, 1), edges.copy()
    for y, x in np.argwhere(~edges):
        window = padded[y : y + 3, x : x + 3]
        turns = [np.rot90(window, k) for k in range(4)]
        filled[y, x] = ndimage.label(window, EIGHT)[1] > 1 or any(t[0, 1] & t[1, 0] & ~t[0, 0] for t in turns)
    return filled


def test_figure_2_7():
    strong, weak = ratios([[46, 46, 46, 46, 46, 60, 138, 137, 140, 140, 143]], pitch=20)
    assert np.flatnonzero(weak).tolist() == np.flatnonzero(strong).tolist() == [5, 6]


def test_equals_the_four_steps_in_numpy():
    random = np.random.default_rng(0)
    depth = random.uniform(0, 9, (6, 8)).repeat(7, 0).repeat(7, 1) + random.normal(0, 0.3, (42, 56))
    depth = np.where(random.random(depth.shape) < 0.03, np.nan, depth).astype("f4")
    strong, weak = reference_ratio(depth, 4, pitch=2), reference_ratio(depth, 3, pitch=2)
    np.testing.assert_array_equal(ratios(depth, 2), (strong, weak))
    runs = ndimage.label(strong, EIGHT)[0]
    seeds = strong & (np.bincount(runs.ravel()) >= 5)[runs]
    grown = ndimage.binary_propagation(seeds, EIGHT, weak)
    expected = reference_fill(grown) & np.isfinite(depth)
    assert seeds.sum() < strong.sum()
    assert seeds.sum() < grown.sum() < expected.sum()
    np.testing.assert_array_equal(inside(stages.find_jumps(CPU, with_margin(depth), plain_noise(pitch=2))), expected)


def test_a_sheer_step_that_is_blurred_extends_an_edge():
    assert not ratios([[0, 0, 0, 20, 40, 40, 40]], pitch=1)[0].any()
    assert np.flatnonzero(ratios([[0, 0, 0, 20, 40, 40, 40]], pitch=1)[1]).tolist() == [2, 3, 4]


@pytest.mark.parametrize("size", [0.01, 1, 100])
def test_a_noisy_step_is_two_pixels_thick_at_any_size(size):
    heights = np.where(np.arange(60) < 30, 0, 20) + np.random.default_rng(0).normal(0, 1, (60, 60))
    frames = frames_of(gr.RangeImage.from_height(heights, pitch=(size, size), scale=size), passes=2)
    assert (frames.crop(frames.jumps)[0, 2:-2] == np.isin(np.arange(60), (29, 30))).all()


def test_coarse_terraces_are_no_jumps():
    y, x = np.mgrid[:80, :80]
    frames = frames_of(gr.RangeImage.from_height((x + y // 3) // 9, pitch=(1, 1), scale=4))
    assert not frames.jumps.any()
