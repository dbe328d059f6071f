"""From depths to planar patches, on the device."""

import itertools
from typing import NamedTuple

import numpy as np

from gpurange.segmentation import parameters
from gpurange.segmentation.patch_sums import Patches, empty_tiles, tile_shape
from gpurange_kernels import filters, labelling, patches, region_merge, region_seeds, resampling, tiles
from gpurange_kernels.grid import Grid
from gpurange_kernels.labelling import Labelling
from gpurange_kernels.region_merge import WINDOW, WINDOW_TILES, Growth, Pyramid, Windows
from gpurange_kernels.region_moments import Region
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import width

_FINAL = Labelling(parameters.FINAL_LABELS, parameters.FINAL_STAY_IN_TILE)


class Oversegmentation(NamedTuple):
    patches: Patches
    smoothed: Grid
    owners: Array
    """The patch of each tile."""


def find_patches(device: Device, grid: Grid, least_pixels: float, passes: int, binned: bool) -> Oversegmentation:
    """Broad patches label their pixels first; those left over seed slivers and small facets; then all compete.

    Binning has smoothed a grid and lost its slivers, so a `binned` one is spared a pass of smoothing and the last step.
    """
    grid, shape = without_spikes(device, grid), tile_shape(grid)
    smoothed = smooth(device, grid, passes - binned)
    frames, rows, cols = shape
    table = device.empty((frames, 2 * rows * cols + 1, width(patches.Patch)), np.float32)
    owners, windows = device.full(shape, 0, np.int32), _windows(device, shape)

    levels = [empty_tiles(device, grid, level) for level in range(4)]
    device.run(region_seeds.find_seeds, grid, parameters.BROAD_SEEDS, levels[0])
    for quarters, squares in itertools.pairwise(levels):
        device.run(region_seeds.join_squares, quarters, grid.noise, squares)
    pyramid, growth = Pyramid(*levels), Growth(broad=True, isolated=True, number=0)
    device.run(region_merge.merge_regions, pyramid, grid.noise, growth, windows)
    device.run(region_merge.number_patches, windows, growth, table, owners)
    labels = _label(device, smoothed, owners, table, Labelling(parameters.FIRST_LABELS, parameters.STAY_IN_TILE))

    slivers = empty_tiles(device, grid)
    device.run(region_seeds.find_leftover_seeds, grid, labels, parameters.SLIVER_SEEDS, slivers)
    growth = Growth(broad=False, isolated=least_pixels <= tiles.TILE**2, number=1)
    device.run(region_merge.merge_regions, pyramid._replace(tiles=slivers), grid.noise, growth, windows)
    device.run(region_merge.number_patches, windows, growth, table, owners)

    if binned:
        device.run(labelling.label_leftovers, grid.depth, slivers, owners, labels)
    else:
        device.run(patches.extend_owners, labels, owners)
        labels = _label(device, smoothed, owners, table, Labelling(parameters.SECOND_LABELS, parameters.STAY_IN_TILE))
    counts = [sum(map(sum, passes)) for passes in device.download(windows.counts).tolist()]
    return Oversegmentation(Patches(grid, labels, table, counts, pyramid.tiles, pyramid.twos), smoothed, owners)


def label_again(device: Device, found: Oversegmentation, table: Array, kept: Array) -> Array:
    """Label the working grid's pixels with new planes for the patches, and without those that are not `kept`."""
    device.run(patches.keep_owners, found.patches.labels, kept, found.owners)
    return _label(device, found.smoothed, found.owners, table, _FINAL)


def label_scan(
    device: Device, smoothed: Grid, found: Oversegmentation, bin_size: tuple[int, int], table: Array, kept: Array
) -> tuple[Array, Array]:
    """The same for the scan's own pixels, if the working grid is binned. Also returns the owners of its tiles."""
    owners = device.empty(tile_shape(smoothed), np.int32)
    device.run(resampling.enlarge_owners, found.patches.labels, found.owners, kept, bin_size, owners)
    return _label(device, smoothed, owners, table, _FINAL), owners


def without_spikes(device: Device, grid: Grid) -> Grid:
    depth = device.empty(grid.depth.shape, np.float32)
    device.run(filters.remove_spikes, grid, depth)
    return grid._replace(depth=depth)


def smooth(device: Device, grid: Grid, passes: int) -> Grid:
    for _ in range(passes):
        depth = device.empty(grid.depth.shape, np.float32)
        device.run(filters.smooth_within_noise, grid, depth)
        grid = grid._replace(depth=depth)
    return grid


def _windows(device: Device, shape: tuple[int, int, int]) -> Windows:
    frames, rows, cols = shape
    count = -(-rows // WINDOW) * -(-cols // WINDOW)
    return Windows(
        regions=device.empty((frames * count * WINDOW_TILES, width(Region)), np.float64),
        tiles=device.empty((frames * count, WINDOW_TILES, width(region_merge.WindowTile)), np.int32),
        counts=device.empty((frames, 2, count), np.int32),
    )


def _label(device: Device, grid: Grid, owners: Array, table: Array, costs: Labelling) -> Array:
    candidates = device.empty((len(owners), width(labelling.Candidate), *owners.shape[1:]), np.float32)
    labels = device.empty(grid.depth.shape, np.int32)
    device.run(labelling.list_candidates, grid, owners, table, candidates)
    device.run(labelling.label_pixels, grid, owners, candidates, costs, labels)
    return labels
