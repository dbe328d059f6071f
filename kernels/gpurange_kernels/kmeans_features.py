"""The features that CLUSTER sees: position and normal on a grid of pixels, z-scored (Hoffman, sections 3.2-3.3)."""

import numpy as np

from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
    barrier,
    blocks,
    f32,
    f64,
    lanes,
    pick,
    scratch,
    sqrt,
    unroll,
)

FEATURES = 6
_LEAST_SPREAD = 0.02  # of a normal, or of the widest coordinate: z-scoring must not magnify rounding errors


def is_usable(normals: Array, jumps: Array, f: int, y: int, x: int) -> bool:
    return is_number(normals[f, 2, y, x]) & (jumps[f, y, x] == 0)


def _grid_rows(jumps: Array, stride: int) -> int:
    return (jumps.shape[1] - 2 * MARGIN + stride - 1) // stride


def _count_grid(normals: Array, jumps: Array, f: int, stride: int, firsts: Array) -> int:
    """How many usable pixels the grid has; `firsts[f, row]` becomes the number before that row."""
    rows = _grid_rows(jumps, stride)
    barrier()
    for row in lanes(rows):
        count = 0
        for x in range(MARGIN, jumps.shape[2] - MARGIN, stride):
            count += pick(is_usable(normals, jumps, f, MARGIN + row * stride, x), 1, 0)
        firsts[f, row + 1] = count
    barrier()
    for _ in lanes(1):
        firsts[f, 0] = 0
        for before in range(rows):
            firsts[f, before + 1] += firsts[f, before]
    barrier()
    return firsts[f, rows]


def sample_grid(
    points: Array, normals: Array, jumps: Array, coarsest: int, firsts: Array, samples: Array, counts: Array
) -> None:
    """Fill samples: (frames, FEATURES, capacity) from the finest grid that fits. The `coarsest` stride always does."""
    for f in blocks(samples.shape[0]):
        stride = coarsest
        while stride > 1:
            if _count_grid(normals, jumps, f, stride - 1, firsts) > samples.shape[2]:
                break
            stride -= 1
        total = _count_grid(normals, jumps, f, stride, firsts)
        for row in lanes(_grid_rows(jumps, stride)):
            i, y = firsts[f, row], MARGIN + row * stride
            for x in range(MARGIN, jumps.shape[2] - MARGIN, stride):
                if is_usable(normals, jumps, f, y, x):
                    for axis in unroll(range(3)):
                        samples[f, axis, i], samples[f, 3 + axis, i] = points[f, axis, y, x], normals[f, axis, y, x]
                    i += 1
        for _ in lanes(1):
            counts[f] = total


def standardise(counts: Array, samples: Array, scores: Array) -> None:
    """Z-score the samples in place. scores: (frames, 2, FEATURES), each feature's mean and inverse spread."""
    for f in blocks(samples.shape[0]):
        spreads = scratch(FEATURES, np.float32)
        for d in lanes(FEATURES):
            total, squares, count = f64(0), f64(0), f64(max(counts[f], 1))
            for i in range(counts[f]):
                total += f64(samples[f, d, i])
            for i in range(counts[f]):
                offset = f64(samples[f, d, i]) - total / count
                squares += offset * offset
            scores[f, 0, d], spreads[d] = f32(total / count), sqrt(f32(squares / count))
        barrier()
        for d in lanes(FEATURES):
            widest = pick(spreads[0] > spreads[1], spreads[0], spreads[1])
            least = _LEAST_SPREAD * pick(d >= 3, 1.0, pick(spreads[2] > widest, spreads[2], widest))
            spread = pick(spreads[d] > least, spreads[d], least)
            scores[f, 1, d] = pick(spread > 0.0, 1.0 / spread, 0.0)
        barrier()
        for d in range(FEATURES):
            for i in lanes(counts[f]):
                samples[f, d, i] = (samples[f, d, i] - scores[f, 0, d]) * scores[f, 1, d]
        barrier()
