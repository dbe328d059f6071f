"""From depths to planar patches, on the device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurange.segmentation.grid import Grid, framed
from gpurange_kernels import filters, labelling, patches, region_merge, region_moments, region_seeds, tiles
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array


class Patches(NamedTuple):
    """On the device."""

    grid: Grid
    """With spikes removed."""
    smoothed: Grid
    labels: Array
    owners: Array
    """The patch of each tile."""
    table: Array
    totals: Array
    """Each frame's number of patches."""
    moments: list[Array]
    """Of the tiles, and of squares of them with sides of 2, 4 and 8."""


def find_patches(device: Device, grid: Grid, least_pixels: float, blurred: bool = False) -> Patches:
    """Broad patches claim their pixels first; those left over seed slivers and small facets; then all compete.

    A `blurred` grid is smooth already and has no slivers to win back, so it is spared a pass of each.
    """
    grid, shape = grid._replace(depth=_filtered(device, filters.remove_spikes, grid.depth)), tile_shape(grid)
    smoothed = _smooth(device, grid if blurred else _smooth(device, grid))
    table = device.empty((2 * math.prod(shape) + shape[0], patches.PATCH_COLUMNS), np.float32)
    owners, totals = device.full(shape, 0, np.int32), device.full(shape[0], 0, np.int32)
    moments = _seeds(device, grid, grid.depth, fewest=7.0, looseness=8.0, levels=3)
    _grow(device, grid, moments, owners, table, totals, broad=1)
    labels = _claim(device, smoothed, owners, table, deviations=3)
    leftovers = device.empty(grid.depth.shape, np.float32)
    device.run(labelling.keep_leftovers, grid.depth, labels, leftovers)
    slivers = _seeds(device, grid, leftovers, fewest=4.0, looseness=48.0, levels=0)
    _grow(device, grid, slivers, owners, table, totals, broad=0, pillars=least_pixels <= tiles.TILE**2)
    if blurred:
        device.run(labelling.label_leftovers, leftovers, slivers[0], owners, labels)
    else:
        device.run(patches.extend_owners, labels, device.upload(np.array([[0, 1]] * shape[0], np.int32)), owners)
        labels = _claim(device, smoothed, owners, table, deviations=5)
    return Patches(grid, smoothed, labels, owners, table, totals, moments)


def claim_again(device: Device, grid: Grid, found: Patches, table: Array, groups: Array) -> Array:
    """Label every pixel of the scan, with new planes for the patches, and without those whose group is 0."""
    device.run(patches.extend_owners, found.labels, device.upload(groups), found.owners)
    if found.grid.size == grid.size:
        return _claim(device, found.smoothed, found.owners, table, deviations=10)
    owners = device.empty(tile_shape(grid), np.int32)
    device.run(patches.double_owners, found.owners, owners)
    return _claim(device, _smooth(device, grid), owners, table, deviations=10)


def _smooth(device: Device, grid: Grid) -> Grid:
    return grid._replace(depth=_filtered(device, filters.smooth_within_noise, grid.depth, grid.central, grid.noise))


def _filtered(device: Device, kernel: Callable[..., None], depth: Array, *arguments: Any) -> Array:
    result = framed(device, depth.shape, np.nan, np.float32)
    device.run(kernel, depth, *arguments, result)
    return result


def tile_shape(grid: Grid) -> tuple[int, int, int]:
    """Of an image of tiles, in whole sectors."""
    frames, rows, cols = grid.depth.shape
    side = tiles.TILE * region_merge.SECTOR
    return frames, -(-rows // side) * region_merge.SECTOR, -(-cols // side) * region_merge.SECTOR


def diagonal(grid: Grid) -> float:
    return math.hypot(*grid.depth.shape[1:])


def _claim(device: Device, grid: Grid, owners: Array, table: Array, deviations: int) -> Array:
    """Labels for the pixels within about this many standard deviations of a patch."""
    staked = device.empty((len(owners), labelling.CLAIM_PLANES, *owners.shape[1:]), np.float32)
    labels = framed(device, grid.depth.shape, 0, np.int32)
    device.run(labelling.stake_claims, *grid[:4], owners, table, staked)
    device.run(labelling.claim_pixels, *grid[:3], owners, staked, float(deviations**2), labels)
    return labels


def _seeds(device: Device, grid: Grid, depth: Array, fewest: float, looseness: float, levels: int) -> list[Array]:
    frames, rows, cols = tile_shape(grid)
    pyramid = [device.full((frames, tiles.MOMENTS, rows, cols), 0, np.float32)]
    device.run(tiles.sum_tiles, depth, grid.rays, grid.central, pyramid[0])
    device.run(region_seeds.find_seeds, grid.central, grid.noise, fewest, looseness, pyramid[0])
    for level in range(1, levels + 1):
        pyramid.append(device.empty((frames, tiles.MOMENTS, rows >> level, cols >> level), np.float32))
        device.run(region_seeds.join_squares, pyramid[-2], grid.central, grid.noise, pyramid[-1])
    return pyramid


def _grow(
    device: Device,
    grid: Grid,
    pyramid: list[Array],
    owners: Array,
    table: Array,
    totals: Array,
    broad: int,
    pillars: bool = True,
) -> None:
    """Merge seeds into further patches. Without `pillars`, a tile that stands alone between steps is none."""
    shape, size = owners.shape, owners.size
    sectors = size // region_merge.SECTOR**2
    parent, roots, numbers = (
        device.full(shape, -1, np.int32),
        device.empty(shape, np.int32),
        device.full(size, 0, np.int32),
    )
    found = device.empty((size, region_moments.REGION_COLUMNS), np.float64)
    edges, lengths = (
        device.empty((sectors * region_merge.SECTOR_EDGES, 2), np.int32),
        device.empty((shape[0], sectors // shape[0]), np.int32),
    )
    best, sums = device.empty(size, np.int64), device.empty((size, region_moments.SUMS), np.int64)
    with device.current():
        flat = parent.reshape(-1)
    for level in reversed(range(len(pyramid))):
        device.run(region_seeds.plant_regions, pyramid[level], 1 << level, grid.central, grid.noise, parent, found)
    device.run(region_merge.list_edges, parent, edges, lengths, best, sums)
    device.run(
        region_merge.merge_regions, grid.central, grid.noise, diagonal(grid), edges, lengths, best, sums, flat, found
    )
    device.run(patches.find_roots, flat, roots)
    device.run(patches.mark_broad, roots, broad, numbers)
    if not pillars:
        device.run(patches.drop_pillars, roots, found, numbers)
    device.run(patches.number_patches, found, totals, numbers, table)
    device.run(patches.assign_tiles, roots, numbers, owners)
