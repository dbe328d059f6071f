"""The sums that the device makes of labelled pixels, under every strategy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.segmentation.graph import Graph, PatchTable, read_patches
from gpurange.segmentation.pairs import PairSums, PairTables, fill_pair_tables
from gpurange_kernels import borders, patch_moments, region_seeds, tiles
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.patch_moments import PARTS, SummedTiles
from gpurange_kernels.patches import Patch, copy_patches
from gpurange_kernels.region_moments import MomentSums, SumTable
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import width

_LARGEST_SQUARE = 8  # tiles


class Patches(NamedTuple):
    """What clustering leaves on the device."""

    grid: Grid
    labels: Array
    table: Array
    """A `Patch` for each label of each frame."""
    counts: list[int]
    """Of each frame's patches, on the host."""
    tiles: Array
    """The grid's moments."""
    squares: Array
    """Those of 2 x 2 tiles."""
    owners: Array | None = None
    """The patch of each tile, if the patches may still gain pixels from the tiles round theirs."""


def tile_shape(grid: Grid) -> tuple[int, int, int]:
    """Of an image of tiles, in whole squares."""
    frames, rows, cols = grid.depth.shape
    side = tiles.TILE * _LARGEST_SQUARE
    return frames, -(-rows // side) * _LARGEST_SQUARE, -(-cols // side) * _LARGEST_SQUARE


def empty_tiles(device: Device, grid: Grid, level: int = 0) -> Array:
    """Room for a grid's tiles, or for squares of them with a side of 2**level."""
    frames, rows, cols = tile_shape(grid)
    return device.empty((frames, width(tiles.Tile), rows >> level, cols >> level), np.float32)


def sum_tiles(device: Device, grid: Grid) -> tuple[Array, Array]:
    """The moments of a grid's tiles, and those of 2 x 2 tiles."""
    moments, squares = empty_tiles(device, grid), empty_tiles(device, grid, 1)
    device.run(tiles.sum_tiles, grid, moments)
    device.run(region_seeds.sum_squares, grid, moments, squares)
    return moments, squares


def sum_patches(device: Device, patches: Patches) -> tuple[Array, Array]:
    """On the device: the rows of the patches' table that are in use, and the moments of each patch's parts."""
    frames, rows = len(patches.counts), max(patches.counts) + 1
    table = device.empty((frames, rows, width(Patch)), np.float32)
    sums = device.full((frames * rows * PARTS, width(MomentSums)), 0, np.int64)
    device.run(copy_patches, patches.table, table)
    known = SummedTiles(device.empty(tile_shape(patches.grid), np.int32), patches.tiles, patches.squares)
    device.run(patch_moments.find_whole_tiles, patches.grid.depth, patches.labels, known.labels)
    device.run(patch_moments.sum_patches, patches.grid, patches.labels, known, table, sums)
    return table, sums


def sum_borders(
    device: Device, patches: Patches, regions: Array, also_fetch: Sequence[Array] = ()
) -> tuple[PairTables, list[Array]]:
    """Between the patches, along the borders of the image `regions`. This waits for the device."""
    frames, rows, cols = tile_shape(patches.grid)
    marks = device.empty((frames, width(borders.BorderBits), rows, cols), np.int32)
    device.run(borders.mark_borders, regions, marks)
    return fill_pair_tables(
        device,
        borders.sum_borders,
        patches.grid,
        patches.labels,
        marks,
        patches.table,
        frames=frames,
        fields=width(borders.Border),
        expected=2 * max(patches.counts),
        also_fetch=also_fetch,
    )


def build_graph(sums: SumTable, patches: PatchTable, noise: NoiseModel, touching: PairSums) -> Graph:
    """For host stages: one frame's graph, from its rows of what `sum_patches` gave."""
    samples, patch_of, regions, planes = read_patches(sums, patches, noise)
    return Graph(noise, samples, patch_of, regions, planes, np.arange(len(patches)), touching.pairs, touching.sums)
