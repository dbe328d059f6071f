"""The sums that the device makes of labelled pixels, read on the host. Each function here waits for the device."""

import numpy as np

from gpurange.segmentation import oversegment
from gpurange.segmentation.graph import Graph, read_patches
from gpurange.segmentation.grid import Grid
from gpurange.segmentation.oversegment import Patches
from gpurange.segmentation.pairs import PairSums, sum_over_pairs
from gpurange_kernels import borders, patch_moments, patches, tiles
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array


def read_graphs(device: Device, found: Patches) -> tuple[Array, list[Graph]]:
    """The table of patches, (frames, patches, columns), and each frame's graph."""
    grid, totals = found.grid, device.download(found.totals)
    frames, rows = len(totals), int(totals.max()) + 1
    whole, footprints = (
        device.empty(found.owners.shape, np.int32),
        device.empty((len(grid.rays), *found.moments[1].shape[2:]), np.float32),
    )
    bins = device.full((frames * rows * patch_moments.BINS, patch_moments.BIN_COLUMNS), 0, np.int64)
    device.run(tiles.measure_footprints, grid.rays, grid.central, *grid.size, footprints)
    device.run(patch_moments.find_whole_tiles, grid.depth, found.labels, whole)
    known = whole, found.moments[0], found.moments[1], footprints, grid.noise, found.table
    device.run(patch_moments.sum_patches, *grid[:3], found.labels, *known, oversegment.diagonal(grid), bins)
    touching = read_borders(device, grid, found.labels, found.labels, found.table, 2 * rows)
    with device.current():
        table = device.download(found.table.reshape(frames, -1, patches.PATCH_COLUMNS)[:, :rows]).copy()
    bins, noise, graphs = (
        device.download(bins).reshape(frames, -1, patch_moments.BIN_COLUMNS),
        device.download(grid.noise),
        [],
    )
    for f, total in enumerate(totals.tolist()):
        read = read_patches(bins[f], table[f, : total + 1], noise[f : f + 1], grid.central, oversegment.diagonal(grid))
        graphs.append(Graph(noise[f : f + 1], grid.central, *read, np.arange(total + 1), *touching[f]))
    return table, graphs


def read_borders(
    device: Device, grid: Grid, labels: Array, regions: Array, table: Array, expected: int
) -> list[PairSums]:
    """Between the patches of `labels`, along the borders of `regions`."""
    frames, rows, cols = oversegment.tile_shape(grid)
    marks = device.empty((frames, 2, rows, cols), np.int32)
    device.run(borders.mark_borders, regions, marks)
    arguments = *grid[:3], labels, marks, grid.noise, table
    return sum_over_pairs(
        device, borders.sum_borders, *arguments, frames=frames, fields=borders.BORDER_COLUMNS, expected=expected
    )


def read_counts(device: Device, labels: Array, count: int) -> Array:
    """(frames, count): the number of pixels with each label."""
    counts = device.full((len(labels), count), 0, np.int32)
    device.run(patch_moments.count_pixels, labels, counts)
    return device.download(counts)
