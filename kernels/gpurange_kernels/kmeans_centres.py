"""Cluster centres: which is nearest, how good a set of them is, and how many to use (Hoffman, section 3.3.4)."""

from typing import Annotated, NamedTuple

import numpy as np

from gpurange_kernels.components import PerFrame
from gpurange_kernels.kmeans_features import FEATURES, Features, Samples, SampleValues, Scores, is_usable
from gpurange_kernels.runtime.language import (
    INF,
    Array,
    Images,
    atomic_add,
    barrier,
    blocks,
    cells,
    f32,
    i32,
    i64,
    lanes,
    pick,
    pixels,
    scratch,
    sqrt,
    u8,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, Out
from gpurange_kernels.vectors import VectorImages

MOST = 12
_FIXED = 65536.0


class Centre(NamedTuple):
    position: Features
    half_square: float
    """Half its squared length, or infinite if the centre is unused."""


class Spread(NamedTuple):
    size: int
    distance: int
    """Of the cluster's samples from its centre, summed in fixed point."""


Clusterings = Annotated[Array, Axes("frames", MOST + 1, MOST, Centre)]
"""The clustering into k is `centres[f, k]`."""
Members = Annotated[Array, Axes("frames", "clusterings", "samples")]
"""Working space for the cluster of each sample."""
Merits = Annotated[Array, Axes("frames", MOST + 1)]
Spreads = Annotated[Array, Axes(MOST, Spread)]


def sample_at(values: SampleValues, f: int, i: int) -> Features:
    return values[f, 0, i], values[f, 1, i], values[f, 2, i], values[f, 3, i], values[f, 4, i], values[f, 5, i]


def remoteness(sample: Features, centre: Centre) -> float:
    """Half the squared distance, less a term that is the same for every centre: |c|² / 2 - sample · c."""
    (x, y, z, nx, ny, nz), (cx, cy, cz, cnx, cny, cnz) = sample, centre.position
    return centre.half_square - (x * cx + y * cy + z * cz) - (nx * cnx + ny * cny + nz * cnz)


def squared_distance(a: Features, b: Features) -> float:
    total = 0.0
    for d in unroll(range(FEATURES)):
        total += (a[d] - b[d]) * (a[d] - b[d])
    return total


def _nearest(sample: Features, centres: Clusterings, f: int, k: int) -> int:
    least, nearest = INF, i32(0)
    for j in unroll(range(MOST)):
        far = remoteness(sample, centres[f, k, j])
        least, nearest = pick(far < least, far, least), pick(far < least, i32(j), nearest)
    return nearest


def _isolation(centres: Clusterings, f: int, k: int, j: int) -> float:
    least = INF
    for other in range(k):
        apart = squared_distance(centres[f, k, j].position, centres[f, k, other].position)
        if other != j and apart < least and centres[f, k, other].half_square < INF:
            least = apart
    return least


def rate_clusterings(
    samples: In[Samples], centres: In[Clusterings], members: Out[Members], merits: Out[Merits]
) -> None:
    """S_ave for each k from 2: the mean over the samples of their cluster's isolation over its spread."""
    for block in blocks(samples.values.shape[0] * (MOST - 1)):
        f, k = block // (MOST - 1), block % (MOST - 1) + 2
        sums: Spreads = scratch((MOST, 2), np.int64)
        for j in lanes(MOST):
            sums[j].size, sums[j].distance = 0, 0
        for i in lanes(samples.counts[f]):
            members[f, k, i] = _nearest(sample_at(samples.values, f, i), centres, f, k)
        barrier()
        for i in lanes(samples.counts[f]):
            distance = sqrt(squared_distance(sample_at(samples.values, f, i), centres[f, k, members[f, k, i]].position))
            atomic_add(sums[members[f, k, i]].size, i64(1))
            atomic_add(sums[members[f, k, i]].distance, i64(distance * _FIXED))
        barrier()
        for _ in lanes(1):
            total = 0.0
            for j in range(k):
                if sums[j].size > 1 and sums[j].distance > 0:  # a lone sample has no spread to divide by
                    size = f32(sums[j].size)
                    total += size * _isolation(centres, f, k, j) / (f32(sums[j].distance) / (_FIXED * size))
            merits[f, k] = total / f32(max(samples.counts[f], 1))
        barrier()


def choose_counts(merits: In[Merits], chosen: Out[PerFrame]) -> None:
    """The largest k at which S_ave has a local maximum; 2 and MOST have only one neighbour to exceed."""
    for _, _row, f in cells(1, 1, merits.shape[0]):
        k = MOST
        while k > 2 and merits[f, k] <= merits[f, k - 1]:
            k -= 1
        chosen[f] = k


def _scored(image: VectorImages, scores: Scores, f: int, y: int, x: int, axis: int, d: int) -> float:
    return (image[f, axis, y, x] - scores[f].mean[d]) * scores[f].inverse_spread[d]


def assign_pixels(
    points: In[VectorImages],
    normals: In[VectorImages],
    jumps: In[Images],
    scores: In[Scores],
    centres: In[Clusterings],
    chosen: In[PerFrame],
    clusters: Out[Images],
) -> None:
    """Each pixel's nearest centre, from 1; 0 on a jump or without a normal."""
    for f, y, x in pixels(clusters):
        sample = (
            _scored(points, scores, f, y, x, 0, 0),
            _scored(points, scores, f, y, x, 1, 1),
            _scored(points, scores, f, y, x, 2, 2),
            _scored(normals, scores, f, y, x, 0, 3),
            _scored(normals, scores, f, y, x, 1, 4),
            _scored(normals, scores, f, y, x, 2, 5),
        )
        nearest = _nearest(sample, centres, f, chosen[f])
        clusters[f, y, x] = u8(pick(is_usable(normals, jumps, f, y, x), nearest + 1, 0))
