"""From depths to planar patches, on the device."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurange.segmentation.grid import framed
from gpurange_kernels import filters, labelling, patches, region_merge, region_moments, region_seeds, tiles
from gpurange_kernels.grid import Grid
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import width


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
    """Broad patches label their pixels first; those left over seed slivers and small facets; then all compete.

    A `blurred` grid is smooth already and has no slivers to win back, so it is spared a pass of each.
    """
    grid, shape = grid._replace(depth=_filtered(device, filters.remove_spikes, grid, grid.depth)), tile_shape(grid)
    smoothed = _smooth(device, grid if blurred else _smooth(device, grid))
    table = device.empty((shape[0], 2 * shape[1] * shape[2] + 1, width(patches.Patch)), np.float32)
    owners, totals = device.full(shape, 0, np.int32), device.full(shape[0], 0, np.int32)
    moments = _seeds(device, grid, grid.depth, fewest=7.0, looseness=8.0, levels=3)
    _grow(device, grid, moments, owners, table, totals, broad=1)
    labels = _label(device, smoothed, owners, table, deviations=3)
    leftovers = device.empty(grid.depth.shape, np.float32)
    device.run(labelling.keep_leftovers, grid.depth, labels, leftovers)
    slivers = _seeds(device, grid, leftovers, fewest=4.0, looseness=48.0, levels=0)
    _grow(device, grid, slivers, owners, table, totals, broad=0, isolated=least_pixels <= tiles.TILE**2)
    if blurred:
        device.run(labelling.label_leftovers, leftovers, slivers[0], owners, labels)
    else:
        device.run(patches.extend_owners, labels, device.upload(np.array([[0, 1]] * shape[0], np.int32)), owners)
        labels = _label(device, smoothed, owners, table, deviations=5)
    return Patches(grid, smoothed, labels, owners, table, totals, moments)


def label_again(device: Device, grid: Grid, found: Patches, table: Array, groups: Array) -> Array:
    """Label every pixel of the scan, with new planes for the patches, and without those whose group is 0."""
    device.run(patches.extend_owners, found.labels, device.upload(groups), found.owners)
    if found.grid.size == grid.size:
        return _label(device, found.smoothed, found.owners, table, deviations=10)
    owners = device.empty(tile_shape(grid), np.int32)
    device.run(patches.double_owners, found.owners, owners)
    return _label(device, _smooth(device, grid), owners, table, deviations=10)


def _smooth(device: Device, grid: Grid) -> Grid:
    return grid._replace(depth=_filtered(device, filters.smooth_within_noise, grid, grid))


def _filtered(device: Device, kernel: Callable[..., None], grid: Grid, source: Any) -> Array:
    result = framed(device, grid.depth.shape, np.nan, np.float32)
    device.run(kernel, source, result)
    return result


def tile_shape(grid: Grid) -> tuple[int, int, int]:
    """Of an image of tiles, in whole sectors."""
    frames, rows, cols = grid.depth.shape
    side = tiles.TILE * region_merge.SECTOR
    return frames, -(-rows // side) * region_merge.SECTOR, -(-cols // side) * region_merge.SECTOR


def diagonal(grid: Grid) -> float:
    return math.hypot(*grid.depth.shape[1:])


def _label(device: Device, grid: Grid, owners: Array, table: Array, deviations: int) -> Array:
    """Labels for the pixels within about this many standard deviations of a patch."""
    candidates = device.empty((len(owners), width(labelling.Candidate), *owners.shape[1:]), np.float32)
    labels = framed(device, grid.depth.shape, 0, np.int32)
    device.run(labelling.list_candidates, grid, owners, table, candidates)
    device.run(labelling.label_pixels, grid, owners, candidates, float(deviations**2), labels)
    return labels


def _seeds(device: Device, grid: Grid, depth: Array, fewest: float, looseness: float, levels: int) -> list[Array]:
    frames, rows, cols = tile_shape(grid)
    pyramid = [device.full((frames, width(tiles.Tile), rows, cols), 0, np.float32)]
    device.run(tiles.sum_tiles, grid._replace(depth=depth), pyramid[0])
    device.run(region_seeds.find_seeds, grid.noise, fewest, looseness, pyramid[0])
    for level in range(1, levels + 1):
        pyramid.append(device.empty((frames, width(tiles.Tile), rows >> level, cols >> level), np.float32))
        device.run(region_seeds.join_squares, pyramid[-2], grid.noise, pyramid[-1])
    return pyramid


def _grow(
    device: Device,
    grid: Grid,
    pyramid: list[Array],
    owners: Array,
    table: Array,
    totals: Array,
    broad: int,
    isolated: bool = True,
) -> None:
    """Merge seeds into further patches. Without `isolated`, a tile that stands alone between steps is none."""
    shape, size = owners.shape, owners.size
    sectors = size // region_merge.SECTOR**2
    parent, roots, numbers = (
        device.full(shape, -1, np.int32),
        device.empty(shape, np.int32),
        device.full(size, 0, np.int32),
    )
    found = device.empty((size, width(region_moments.Region)), np.float64)
    work = region_merge.Workspace(
        edges=device.empty((sectors * region_merge.SECTOR_EDGES, width(region_merge.Edge)), np.int32),
        lengths=device.empty((shape[0], sectors // shape[0]), np.int32),
        best=device.empty(size, np.int64),
        gains=device.empty((size, width(region_moments.MomentSums)), np.int64),
    )
    with device.current():
        flat = parent.reshape(-1)
    for level in reversed(range(len(pyramid))):
        device.run(region_seeds.plant_regions, pyramid[level], 1 << level, grid.noise, parent, found)
    device.run(region_merge.list_edges, parent, work)
    device.run(region_merge.merge_regions, grid.noise, diagonal(grid), work, flat, found)
    device.run(patches.find_roots, flat, roots)
    device.run(patches.mark_broad, roots, broad, numbers)
    if not isolated:
        device.run(patches.drop_isolated_tiles, roots, found, numbers)
    device.run(patches.number_patches, found, totals, numbers, table)
    device.run(patches.assign_tiles, roots, numbers, owners)
