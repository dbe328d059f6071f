"""The features that CLUSTER sees: position and normal on a grid of pixels, z-scored (Hoffman, sections 3.2-3.3)."""

from typing import Annotated, NamedTuple

import numpy as np

from gpurange_kernels.components import PerFrame, PerRow
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
    Images,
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
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.vectors import VectorImages

FEATURES = 6
_LEAST_SPREAD = 0.02  # of a normal, or of the widest coordinate: z-scoring must not magnify rounding errors


Features = tuple[float, float, float, float, float, float]
"""x, y, z and the normal."""
SampleValues = Annotated[Array, Axes("frames", FEATURES, "samples")]


class Samples(NamedTuple):
    values: SampleValues
    counts: PerFrame
    """How many places of `values` are in use."""


class ZScore(NamedTuple):
    mean: Features
    inverse_spread: Features


Scores = Annotated[Array, Axes("frames", ZScore)]


def is_usable(normals: VectorImages, jumps: Images, f: int, y: int, x: int) -> bool:
    return is_number(normals[f, 2, y, x]) & (jumps[f, y, x] == 0)


def _grid_rows(jumps: Images, stride: int) -> int:
    return (jumps.shape[1] - 2 * MARGIN + stride - 1) // stride


def _count_grid(normals: VectorImages, jumps: Images, f: int, stride: int, firsts: PerRow) -> int:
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
    points: In[VectorImages],
    normals: In[VectorImages],
    jumps: In[Images],
    coarsest: int,
    firsts: Out[PerRow],
    samples: Out[Samples],
) -> None:
    """Take the samples from the finest grid that fits. The `coarsest` stride always does."""
    for f in blocks(samples.values.shape[0]):
        stride = coarsest
        while stride > 1:
            if _count_grid(normals, jumps, f, stride - 1, firsts) > samples.values.shape[2]:
                break
            stride -= 1
        total = _count_grid(normals, jumps, f, stride, firsts)
        for row in lanes(_grid_rows(jumps, stride)):
            i, y = firsts[f, row], MARGIN + row * stride
            for x in range(MARGIN, jumps.shape[2] - MARGIN, stride):
                if is_usable(normals, jumps, f, y, x):
                    for axis in unroll(range(3)):
                        samples.values[f, axis, i], samples.values[f, 3 + axis, i] = (
                            points[f, axis, y, x],
                            normals[f, axis, y, x],
                        )
                    i += 1
        for _ in lanes(1):
            samples.counts[f] = total


def standardise(samples: InOut[Samples], scores: Out[Scores]) -> None:
    """Z-score the samples in place."""
    for f in blocks(samples.values.shape[0]):
        spreads = scratch(FEATURES, np.float32)
        for d in lanes(FEATURES):
            total, squares, count = f64(0), f64(0), f64(max(samples.counts[f], 1))
            for i in range(samples.counts[f]):
                total += f64(samples.values[f, d, i])
            for i in range(samples.counts[f]):
                offset = f64(samples.values[f, d, i]) - total / count
                squares += offset * offset
            scores[f].mean[d], spreads[d] = f32(total / count), sqrt(f32(squares / count))
        barrier()
        for d in lanes(FEATURES):
            widest = pick(spreads[0] > spreads[1], spreads[0], spreads[1])
            least = _LEAST_SPREAD * pick(d >= 3, 1.0, pick(spreads[2] > widest, spreads[2], widest))
            spread = pick(spreads[d] > least, spreads[d], least)
            scores[f].inverse_spread[d] = pick(spread > 0.0, 1.0 / spread, 0.0)
        barrier()
        for d in range(FEATURES):
            for i in lanes(samples.counts[f]):
                samples.values[f, d, i] = (samples.values[f, d, i] - scores[f].mean[d]) * scores[f].inverse_spread[d]
        barrier()
