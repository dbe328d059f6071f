"""From depths to planar patches, on the device."""

from typing import NamedTuple

import numpy as np

from gpurange.segmentation import parameters
from gpurange.segmentation.grid import framed
from gpurange.segmentation.patch_sums import Patches, sum_tiles, tile_shape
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

    levels = [_seeds(device, grid, parameters.BROAD_SEEDS)]
    for level in (1, 2, 3):
        levels.append(device.empty((frames, width(tiles.Tile), rows >> level, cols >> level), np.float32))
        device.run(region_seeds.join_squares, levels[-2], grid.noise, levels[-1])
    pyramid, growth = Pyramid(*levels), Growth(broad=True, isolated=True, number=0)
    device.run(region_merge.merge_regions, pyramid, grid.noise, growth, windows)
    device.run(region_merge.number_patches, windows, growth, table, owners)
    labels = _label(device, smoothed, owners, table, Labelling(parameters.FIRST_LABELS, parameters.STAY_IN_TILE))

    leftovers = device.empty(grid.depth.shape, np.float32)
    device.run(labelling.keep_leftovers, grid.depth, labels, leftovers)
    slivers = _seeds(device, grid._replace(depth=leftovers), parameters.SLIVER_SEEDS)
    growth = Growth(broad=False, isolated=least_pixels <= tiles.TILE**2, number=1)
    device.run(region_merge.merge_regions, pyramid._replace(tiles=slivers), grid.noise, growth, windows)
    device.run(region_merge.number_patches, windows, growth, table, owners)

    if binned:
        device.run(labelling.label_leftovers, leftovers, slivers, owners, labels)
    else:
        device.run(patches.extend_owners, labels, device.upload(np.array([[0, 1]] * frames, np.int32)), owners)
        labels = _label(device, smoothed, owners, table, Labelling(parameters.SECOND_LABELS, parameters.STAY_IN_TILE))
    counts = device.download(windows.counts).sum(axis=(1, 2)).tolist()
    return Oversegmentation(Patches(grid, labels, table, counts, pyramid.tiles, pyramid.twos), smoothed, owners)


def label_again(device: Device, found: Oversegmentation, table: Array, kept: Array) -> Array:
    """Label the working grid's pixels with new planes for the patches, and without those that are not `kept`."""
    device.run(patches.extend_owners, found.patches.labels, kept, found.owners)
    return _label(device, found.smoothed, found.owners, table, _FINAL)


def label_scan(
    device: Device, smoothed: Grid, found: Oversegmentation, bin_size: tuple[int, int], table: Array, kept: Array
) -> tuple[Array, Array]:
    """The same for the scan's own pixels, if the working grid is binned. Also returns the owners of its tiles."""
    owners = device.empty(tile_shape(smoothed), np.int32)
    device.run(patches.extend_owners, found.patches.labels, kept, found.owners)
    device.run(resampling.enlarge_owners, found.patches.labels, found.owners, kept, bin_size, owners)
    return _label(device, smoothed, owners, table, _FINAL), owners


def without_spikes(device: Device, grid: Grid) -> Grid:
    depth = framed(device, grid.depth.shape, np.nan, np.float32)
    device.run(filters.remove_spikes, grid, depth)
    return grid._replace(depth=depth)


def smooth(device: Device, grid: Grid, passes: int) -> Grid:
    for _ in range(passes):
        depth = framed(device, grid.depth.shape, np.nan, np.float32)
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


def _seeds(device: Device, grid: Grid, limits: tuple[float, float]) -> Array:
    seeds, (fewest, looseness) = sum_tiles(device, grid), limits
    device.run(region_seeds.find_seeds, grid.noise, fewest, looseness, seeds)
    return seeds


def _label(device: Device, grid: Grid, owners: Array, table: Array, costs: Labelling) -> Array:
    candidates = device.empty((len(owners), width(labelling.Candidate), *owners.shape[1:]), np.float32)
    labels = framed(device, grid.depth.shape, 0, np.int32)
    device.run(labelling.list_candidates, grid, owners, table, candidates)
    device.run(labelling.label_pixels, grid, owners, candidates, costs, labels)
    return labels
