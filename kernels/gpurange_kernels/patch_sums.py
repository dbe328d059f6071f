"""Sums over each patch, in fixed point. A thread has one row, and adds to the table once for each run of a label.

Points are taken about the frame's origin, its mean point, in a unit that `find_extents` keeps from overflowing.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange_kernels.components import PerFrame
from gpurange_kernels.grid import Grid
from gpurange_kernels.kmeans_features import Scores
from gpurange_kernels.points import is_number
from gpurange_kernels.roughness import PerBand, band_of, reach
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
    Images,
    Vector,
    atomic_add,
    atomic_max,
    cells,
    float_bits,
    i64,
    local,
    pick,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, width
from gpurange_kernels.tiles import grid_point
from gpurange_kernels.vectors import VectorImages, dot, minus, times, vector_at


class PatchSums(NamedTuple):
    pixels: int
    position: tuple[int, int, int]
    normal: tuple[int, int, int]
    products: tuple[int, int, int, int, int, int]
    """In the order of `AXIS_PAIRS`."""
    roughness: int


PatchSumTables = Annotated[Array, Axes("frames", "labels", PatchSums)]
RunSums = Annotated[Any, Axes(PatchSums)]
AXIS_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
NORMAL_UNITS = 2.0**20


def _offset(grid: Grid, scores: Scores, f: int, y: int, x: int) -> Vector:
    return minus(grid_point(grid, f, y, x), (scores[f].mean[0], scores[f].mean[1], scores[f].mean[2]))


def rounded(value: float) -> int:
    return i64(value + pick(value < 0.0, -0.5, 0.5))


def find_extents(grid: In[Grid], scores: In[Scores], extents: InOut[PerFrame]) -> None:
    """extents: (frames,) int32, zeroed; the bits of the greatest squared distance from the origin."""
    for f, _, y in cells(grid.depth.shape[0], 1, grid.depth.shape[1]):
        greatest = float_bits(0.0)
        for x in range(grid.depth.shape[2]):
            offset = _offset(grid, scores, f, y, x)
            greatest = max(greatest, float_bits(pick(is_number(dot(offset, offset)), dot(offset, offset), 0.0)))
        atomic_max(extents[f], greatest)


def _clear(run: RunSums) -> None:
    for field in unroll(range(width(PatchSums))):
        run[field] = 0


def sum_patches(
    labels: In[Images],
    grid: In[Grid],
    normals: In[VectorImages],
    roughness: In[PerBand],
    scores: In[Scores],
    units: In[PerFrame],
    sums: InOut[PatchSumTables],
) -> None:
    """`units` has the fixed-point steps a millimetre."""
    for f, _, y in cells(labels.shape[0], 1, labels.shape[1]):
        run: RunSums = local(width(PatchSums), np.int64)
        _clear(run)
        for x in range(MARGIN, labels.shape[2] - MARGIN):
            label = labels[f, y, x]
            if label > 0:
                scaled = times(_offset(grid, scores, f, y, x), units[f])
                point = rounded(scaled[0]), rounded(scaled[1]), rounded(scaled[2])
                normal = times(vector_at(normals, f, y, x), NORMAL_UNITS)
                z = grid.depth[f, y, x]
                run.pixels += 1
                run.roughness += i64(roughness[f, band_of(z, grid.central)] * reach(z, grid.central) * units[f])
                for axis in unroll(range(3)):
                    run.position[axis] += point[axis]
                    run.normal[axis] += i64(normal[axis])
                for i, (a, b) in unroll(enumerate(AXIS_PAIRS)):
                    run.products[i] += point[a] * point[b]
                if labels[f, y, x + 1] != label:
                    for field in unroll(range(width(PatchSums))):
                        atomic_add(sums[f, label, field], run[field])
                    _clear(run)
