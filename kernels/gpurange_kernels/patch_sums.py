"""Sums over each patch, in fixed point. A thread has one row, and adds to the table once for each run of a label.

Points are taken about the frame's origin, `scores[f, 0]`, in a unit that `find_extents` keeps from overflowing.
"""

import numpy as np

from gpurange_kernels.points import is_number, point_at
from gpurange_kernels.roughness import band_of, reach
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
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
from gpurange_kernels.vectors import dot, minus, times, vector_at

PIXELS, POSITION, NORMAL, PRODUCTS, ROUGHNESS, FIELDS = 0, 1, 4, 7, 13, 14
"""Columns of the table; the products are in the order of `AXIS_PAIRS`."""
AXIS_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
NORMAL_UNITS = 2.0**20


def _offset(depth: Array, rays: Array, central: bool, scores: Array, f: int, y: int, x: int) -> Vector:
    return minus(point_at(depth, rays, central, f, y, x), (scores[f, 0, 0], scores[f, 0, 1], scores[f, 0, 2]))


def rounded(value: float) -> int:
    return i64(value + pick(value < 0.0, -0.5, 0.5))


def find_extents(depth: Array, rays: Array, central: bool, scores: Array, extents: Array) -> None:
    """extents: (frames,) int32, zeroed; the bits of the greatest squared distance from the origin."""
    for f, _, y in cells(depth.shape[0], 1, depth.shape[1]):
        greatest = float_bits(0.0)
        for x in range(depth.shape[2]):
            offset = _offset(depth, rays, central, scores, f, y, x)
            greatest = max(greatest, float_bits(pick(is_number(dot(offset, offset)), dot(offset, offset), 0.0)))
        atomic_max(extents[f], greatest)


def sum_patches(
    labels: Array,
    depth: Array,
    rays: Array,
    central: bool,
    normals: Array,
    roughness: Array,
    scores: Array,
    units: Array,
    sums: Array,
) -> None:
    """units: (frames,) fixed-point steps a millimetre. sums: (frames, labels, FIELDS) int64, zeroed."""
    for f, _, y in cells(labels.shape[0], 1, labels.shape[1]):
        run = local(FIELDS, np.int64)
        for field in unroll(range(FIELDS)):
            run[field] = 0
        for x in range(MARGIN, labels.shape[2] - MARGIN):
            label = labels[f, y, x]
            if label > 0:
                scaled = times(_offset(depth, rays, central, scores, f, y, x), units[f])
                point = rounded(scaled[0]), rounded(scaled[1]), rounded(scaled[2])
                normal = times(vector_at(normals, f, y, x), NORMAL_UNITS)
                z = depth[f, y, x]
                run[PIXELS] += 1
                run[ROUGHNESS] += i64(roughness[f, band_of(z, central)] * reach(z, central) * units[f])
                for axis in unroll(range(3)):
                    run[POSITION + axis] += point[axis]
                    run[NORMAL + axis] += i64(normal[axis])
                for i, (a, b) in unroll(enumerate(AXIS_PAIRS)):
                    run[PRODUCTS + i] += point[a] * point[b]
                if labels[f, y, x + 1] != label:
                    for field in unroll(range(FIELDS)):
                        atomic_add(sums[f, label, field], run[field])
                        run[field] = 0
