"""The sums that the device makes of labelled pixels, read on the host. Each function here waits for the device."""

import numpy as np

from gpurange.segmentation import oversegment
from gpurange.segmentation.graph import Graph, read_patches
from gpurange.segmentation.oversegment import Patches
from gpurange.segmentation.pairs import PairSums, sum_over_pairs
from gpurange_kernels import borders, patch_moments, tiles
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.region_moments import MomentSums
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import width


def read_graphs(device: Device, found: Patches) -> tuple[Array, list[Graph]]:
    """The table of patches, (frames, patches, columns), and each frame's graph."""
    grid, totals = found.grid, device.download(found.totals)
    frames, rows = len(totals), int(totals.max()) + 1
    whole, footprints = (
        device.empty(found.owners.shape, np.int32),
        device.empty((len(grid.rays), *found.moments[1].shape[2:]), np.float32),
    )
    parts = frames * rows * patch_moments.PARTS
    sums = patch_moments.PartSums(
        moments=device.full((parts, width(MomentSums)), 0, np.int64),
        areas=device.full(parts, 0, np.int64),
        diagonal=oversegment.diagonal(grid),
    )
    device.run(tiles.measure_footprints, grid, footprints)
    device.run(patch_moments.find_whole_tiles, grid.depth, found.labels, whole)
    known = patch_moments.SummedTiles(whole, found.moments[0], found.moments[1], footprints)
    device.run(patch_moments.sum_patches, grid, found.labels, known, found.table, sums)
    touching = read_borders(device, grid, found.labels, found.labels, found.table, 2 * rows)
    with device.current():
        table = device.download(found.table[:, :rows]).copy()
    moments = device.download(sums.moments).reshape(frames, -1, width(MomentSums))
    areas, graphs = device.download(sums.areas).reshape(frames, -1), []
    for f, noise in enumerate(NoiseModel(*row) for row in device.download(grid.noise)):
        samples, patch_of, regions = read_patches(moments[f], areas[f], table[f, : totals[f] + 1], noise, sums.diagonal)
        parents = np.arange(len(regions))
        graphs.append(Graph(noise, samples, patch_of, regions, parents, touching[f].pairs, touching[f].sums))
    return table, graphs


def read_borders(
    device: Device, grid: Grid, labels: Array, regions: Array, table: Array, expected: int
) -> list[PairSums]:
    """Between the patches of `labels`, along the borders of `regions`."""
    frames, rows, cols = oversegment.tile_shape(grid)
    marks = device.empty((frames, width(borders.BorderBits), rows, cols), np.int32)
    device.run(borders.mark_borders, regions, marks)
    arguments = grid, labels, marks, table
    return sum_over_pairs(
        device, borders.sum_borders, *arguments, frames=frames, fields=width(borders.Border), expected=expected
    )


def read_counts(device: Device, labels: Array, count: int) -> Array:
    """(frames, count): the number of pixels with each label."""
    counts = device.full((len(labels), count), 0, np.int32)
    device.run(patch_moments.count_pixels, labels, counts)
    return device.download(counts)
