"""The local strategy's kernels against plain references."""

import collections
import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scans import inside, plain_noise, with_margin

import gpurange as gr
from gpurange.segmentation import oversegment, parameters, patch_sums
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.grid import padded
from gpurange.segmentation.hoffman.patches import frame_graph
from gpurange.segmentation.local_strategy import LocalStrategy
from gpurange.segmentation.pairs import read_pairs
from gpurange.segmentation.resolution import Resolution
from gpurange_kernels import (
    borders,
    face_sums,
    filters,
    labelling,
    patch_moments,
    patches,
    region_moments,
    region_seeds,
    tiles,
)
from gpurange_kernels.grid import Grid
from gpurange_kernels.points import load_depth, unproject
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import MARGIN
from gpurange_kernels.runtime.records import columns, width

CAMERAS = [gr.Pinhole(300, 280, 47, 33), gr.Pinhole(300, 280, 47, 33, (0.2, -0.1)), gr.Orthographic(1, 1.2)]


@pytest.fixture(params=CAMERAS, ids=["pinhole", "distorted", "parallel"])
def frames(request):
    """A roof, a raised block and a dome, with noise and holes."""
    random, (y, x) = np.random.default_rng(5), np.mgrid[:64, :96]
    depth = (
        300
        + 0.5 * abs(x - 30)
        - 20 * ((x > 70) & (y > 40))
        - np.sqrt(np.maximum(200 - (x - 60) ** 2 - (y - 18) ** 2, 0))
    )
    depth = np.where(random.random(x.shape) < 0.05, np.nan, depth + random.normal(0, 0.1, x.shape))
    return Frames([gr.RangeImage(depth.astype("f4"), 1.0, request.param)], gr.Config(), CPU)


def points_of(grid):
    points = np.full((1, 3, *grid.depth.shape[1:]), np.nan, "f4")
    CPU.run(unproject, grid.depth, grid.rays, grid.central, points)
    return np.moveaxis(points[0], 0, 2).astype(float)


def moments_of(points, weights=None):
    covariance = np.cov(points.T, aweights=weights, bias=True)[np.triu_indices(3)]
    return [len(points), *np.average(points, axis=0, weights=weights), *covariance]


def rings(depth):
    """(rows, cols, 8): each pixel's neighbours less itself, opposite ones mirrored."""
    windows = sliding_window_view(np.pad(depth, 1, constant_values=np.nan), (3, 3)).reshape(*depth.shape, 9)
    return np.delete(windows, 4, axis=2) - depth[..., None]


def test_rays_give_the_images_points(frames):
    assert frames.crop(np.moveaxis(points_of(frames.grid), 2, 0)) == pytest.approx(
        np.moveaxis(frames.images[0].points, 2, 0), abs=1e-4, nan_ok=True
    )


def test_spikes_are_dropped():
    random = np.random.default_rng(0)
    depth = random.choice([0, 0, 0, 0, 0, 0, 0, 0, 50, -50, np.nan], (32, 32)) + random.normal(size=(32, 32))
    steps = rings(depth)
    in_line = (abs(steps + steps[..., ::-1]) < 6).any(axis=2)
    spikes = (np.maximum((steps > 6).sum(axis=2), (steps < -6).sum(axis=2)) >= 6) & ~in_line
    cleaned = with_margin(depth)
    CPU.run(filters.remove_spikes, Grid(with_margin(depth), None, False, plain_noise(1), depth.shape), cleaned)
    assert inside(cleaned) == pytest.approx(np.where(spikes, np.nan, depth), abs=1e-4, nan_ok=True)
    assert spikes.sum() > 40


def test_smoothing(frames):
    depth, noise = frames.images[0].samples, frames.noise_models[0]
    variance = noise.level * (depth**2 / noise.reference) ** (noise.power * frames.central)
    bends = (rings(depth) + rings(depth)[..., ::-1])[..., :4]
    straight = bends**2 < 100 * variance[..., None]
    smoothed = frames.depth.copy()
    CPU.run(filters.smooth_within_noise, frames.grid, smoothed)
    expected = depth + np.where(straight, bends, 0).sum(2) / (1 + 2 * straight.sum(2))
    assert frames.crop(smoothed)[0] == pytest.approx(expected, abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("resolution", [Resolution((2, 2), False), Resolution((2, 2), True), Resolution((4, 3), False)])
def test_binning_keeps_a_planes_points_on_it(frames, resolution):
    frames.resolutions = [resolution]
    (tall, wide), found = resolution.bin_size, points_of(frames.working_grid)
    found = found[MARGIN:, MARGIN:][: 64 // tall, : 24 // wide]
    means = frames.images[0].points[:, :24].reshape(64 // tall, tall, 24 // wide, wide, 3).mean(axis=(1, 3))
    whole = np.isfinite(means)
    assert found[whole] == pytest.approx(means[whole], abs=0.01)
    assert whole.mean() > 0.4
    assert np.isfinite(found).mean() > 0.97


def test_tile_moments(frames):
    moments = np.zeros((1, width(tiles.Tile), frames.shape[1] // 4, frames.shape[2] // 4), "f4")
    CPU.run(tiles.sum_tiles, frames.grid, moments)
    points = points_of(frames.grid)
    for ty, tx in np.ndindex(moments.shape[2:]):
        tile = points[4 * ty : 4 * ty + 4, 4 * tx : 4 * tx + 4].reshape(-1, 3)
        tile = tile[np.isfinite(tile[:, 2])]
        assert moments[0, 0, ty, tx] == len(tile)
        if len(tile):
            assert moments[0, :10, ty, tx] == pytest.approx(moments_of(tile), rel=1e-4, abs=1e-4)


def test_merged_patches_have_the_centroid_of_their_tiles(frames):
    found = oversegment.find_patches(CPU, frames.grid, 40, passes=2, binned=True)  # which leaves the owners as grown
    points, table = points_of(found.patches.grid), columns(patches.Patch, found.patches.table[0])
    owner = found.owners[0].repeat(4, 0).repeat(4, 1)[: len(points), : points.shape[1]] * np.isfinite(points[..., 2])
    whole = [patch for patch in np.unique(owner)[1:] if table.pixels[patch] == (owner == patch).sum() > 300]
    assert len(whole) >= 3
    for patch in whole:
        own = points[owner == patch]
        weights = (own**2).sum(1) ** -(frames.noise_models[0].power * frames.central)
        assert table.origin[patch] == pytest.approx(np.average(own, axis=0, weights=weights), abs=0.1)


def test_each_pixel_goes_to_its_cheapest_candidate(frames):
    random, shape = np.random.default_rng(1), patch_sums.tile_shape(frames.grid)
    owners = random.integers(1, 1000, shape, "i4")
    planes = random.normal((0, 0, 0.1, 31, 2), (0.01, 0.01, 0.001, 1, 1), (*shape, 5)).astype("f4")
    labels = np.zeros(frames.shape, "i4")
    CPU.run(
        labelling.label_pixels,
        frames.grid,
        owners,
        np.moveaxis(planes, 3, 1).copy(),
        labelling.Labelling(2.0, 0.08),
        labels,
    )
    y, x = np.mgrid[MARGIN : MARGIN + 64, MARGIN : MARGIN + 96]
    points, costs, rivals = points_of(frames.grid)[y, x], [np.full(y.shape, 2.0)], [0 * y]
    for dy, dx in np.ndindex(3, 3):
        tile = 0, y // 4 + dy - 1, x // 4 + dx - 1
        distance = (planes[tile][..., :3] * points).sum(2) - planes[tile][..., 3]
        costs.append(distance**2 + planes[tile][..., 4] + 0.08 * ((dy - 1) ** 2 + (dx - 1) ** 2))
        rivals.append(owners[tile])
    expected = np.choose(np.nanargmin(costs, axis=0), rivals)
    assert np.array_equal(labels[0, y, x], expected)
    assert 0.1 < (expected > 0).mean() < 0.9


def test_leftover_seeds_are_the_seeds_of_the_unlabelled_returns(frames):
    grid, limits = frames.grid, parameters.SLIVER_SEEDS
    labels = (np.random.default_rng(2).random(frames.shape) < np.linspace(0, 1.2, frames.shape[2])).astype("i4")
    found, expected = patch_sums.empty_tiles(CPU, grid), patch_sums.empty_tiles(CPU, grid)
    found.fill(np.nan)
    CPU.run(region_seeds.find_leftover_seeds, grid, labels, limits, found)
    unlabelled = grid._replace(depth=np.where(labels == 0, grid.depth, np.float32("nan")))
    CPU.run(region_seeds.find_seeds, unlabelled, limits, expected)
    planar = expected[0, -1] > 0
    assert 0.1 < planar.mean() < 0.9
    assert np.array_equal(found[0, -1], expected[0, -1])
    assert np.array_equal(found[0][:, planar], expected[0][:, planar])


def test_a_tile_has_the_surface_that_its_one_or_two_patches_share(frames):
    random, depth = np.random.default_rng(3), frames.grid.depth.copy()
    depth[0, 16:28, 16:40] = np.nan
    _, y, x = np.indices(frames.shape)
    labels = random.integers(0, 9, (30, 30), "i4")[y // 7, x // 9] * np.isfinite(depth)
    of_patch, rows = np.array([[0, 1, 1, 1, 1, 5, 5, 0, 8]], "i4"), np.zeros(patch_sums.tile_shape(frames.grid), "i4")
    CPU.run(face_sums.find_tile_surfaces, depth, labels, of_patch, rows)
    for top, left in itertools.product(range(MARGIN, MARGIN + 64, 4), range(MARGIN, MARGIN + 96, 4)):
        pixels = np.s_[0, top : top + 4, left : left + 4]
        own = set(labels[pixels][np.isfinite(depth[pixels])].tolist())
        surfaces = {of_patch[0, patch] for patch in own} or {0}
        shared = surfaces.pop() if len(surfaces) == 1 and len(own) <= 2 else patch_moments.MIXED
        assert rows[0, top // 4, left // 4] == (face_sums.UNLABELLED if 0 in own else shared)
    assert set(rows.ravel()) == {face_sums.UNLABELLED, patch_moments.MIXED, 0, 1, 5, 8}


def test_patch_sums(frames):
    strategy = LocalStrategy(frames)
    strategy.cluster()
    sums, found = strategy.sums, strategy.found.patches
    graph = frame_graph(sums.parts[0], sums.patches[0], frames.surveys[0].working_noise, read_pairs(sums.borders, 0))
    points, counts = points_of(found.grid), np.bincount(found.labels.ravel(), minlength=len(graph.parents))
    assert np.array_equal(columns(region_moments.Region, graph.regions).moments.pixels[1:], counts[1:])
    for patch in np.flatnonzero(counts > 10)[1:]:
        own = points[found.labels[0] == patch]
        weights = (own**2).sum(1) ** -(frames.noise_models[0].power * frames.central)
        pixels, _, centroid, covariance = columns(region_moments.Region, graph.regions[patch]).moments
        assert [pixels, *centroid, *covariance] == pytest.approx(moments_of(own, weights), rel=0.01, abs=0.1)


def test_border_lengths(frames):
    found = oversegment.find_patches(CPU, frames.grid, 40, passes=2, binned=False).patches
    expected = collections.Counter()
    for line in (*found.labels[0], *found.labels[0].T):
        [places] = np.nonzero(line)
        for a, b in itertools.pairwise(places):
            if b - a <= 3 and line[a] != line[b]:
                expected[min(line[a], line[b]), max(line[a], line[b])] += 1
    pairs, sums = read_pairs(patch_sums.sum_borders(CPU, found, found.labels)[0], 0)
    border = columns(borders.Border, sums)
    assert dict(zip(map(tuple, pairs), border.contacts + border.jumps, strict=True)) == expected


@pytest.mark.parametrize("size", [(1, 1), (5, 300), (300, 3), (32, 48)])
def test_a_kernel_fills_its_margin(size):
    depth, expected = np.zeros((2, 2, *padded(size)), "f4")
    CPU.run(load_depth, np.full(size, 7, "u2"), 1.0, 0.0, 99.0, 1, depth)
    expected[1] = np.nan
    expected[1, MARGIN : MARGIN + size[0], MARGIN : MARGIN + size[1]] = 7
    assert np.array_equal(depth, expected, equal_nan=True)


def test_lone_tiles_between_steps_are_no_patches_unless_faces_so_small_are_wanted():
    row, col = np.indices((64, 64))
    steps = 20.0 * ((row // 4 + col // 4) % 2) + np.random.default_rng(0).normal(0, 0.1, row.shape)
    facets = 2.0 * abs((row + 0.5) % 8 - 4) + 2.0 * abs((col + 0.5) % 8 - 4)  # as many planes, but they meet

    def count(heights, least_pixels):
        grid = Frames([gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)], gr.Config(), CPU).grid
        grid = grid._replace(noise=plain_noise(0.1))  # measured, so fine a pattern would count as noise
        return oversegment.find_patches(CPU, grid, least_pixels, passes=2, binned=False).patches.counts[0]

    assert count(steps, 16) == count(facets, 40) == 16 * 16
    assert count(steps, 40) < 16 * 16 - 13 * 13
