"""Cluster centres: which is nearest, how good a set of them is, and how many to use (Hoffman, section 3.3.4).

`centres` is (frames, MOST + 1, MOST, FEATURES + 1): the clustering into k is `centres[f, k]`. A centre's last column
is half its squared length, or infinite if the centre is unused.
"""

import numpy as np

from gpurange_kernels.kmeans_features import FEATURES, is_usable
from gpurange_kernels.runtime.language import (
    INF,
    Array,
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

MOST = 12
Sample = tuple[float, float, float, float, float, float]
_FIXED = 65536.0


def sample_at(samples: Array, f: int, i: int) -> Sample:
    return samples[f, 0, i], samples[f, 1, i], samples[f, 2, i], samples[f, 3, i], samples[f, 4, i], samples[f, 5, i]


def remoteness(s: Sample, centre: Sample, half_square: float) -> float:
    """Half the squared distance, less a term that is the same for every centre."""
    position = s[0] * centre[0] + s[1] * centre[1] + s[2] * centre[2]
    return half_square - position - (s[3] * centre[3] + s[4] * centre[4] + s[5] * centre[5])


def squared_distance(a: Sample, b: Sample) -> float:
    total = 0.0
    for d in unroll(range(FEATURES)):
        total += (a[d] - b[d]) * (a[d] - b[d])
    return total


def _centre(c: Array, f: int, k: int, j: int) -> Sample:
    return c[f, k, j, 0], c[f, k, j, 1], c[f, k, j, 2], c[f, k, j, 3], c[f, k, j, 4], c[f, k, j, 5]


def _nearest(sample: Sample, centres: Array, f: int, k: int) -> int:
    least, nearest = INF, i32(0)
    for j in unroll(range(MOST)):
        far = remoteness(sample, _centre(centres, f, k, j), centres[f, k, j, FEATURES])
        least, nearest = pick(far < least, far, least), pick(far < least, i32(j), nearest)
    return nearest


def _isolation(centres: Array, f: int, k: int, j: int) -> float:
    least = INF
    for other in range(k):
        apart = squared_distance(_centre(centres, f, k, j), _centre(centres, f, k, other))
        if other != j and apart < least and centres[f, k, other, FEATURES] < INF:
            least = apart
    return least


def rate_clusterings(samples: Array, counts: Array, centres: Array, members: Array, merits: Array) -> None:
    """merits: (frames, MOST + 1), S_ave for each k from 2. members: (frames, MOST + 1, capacity), overwritten."""
    for block in blocks(samples.shape[0] * (MOST - 1)):
        f, k = block // (MOST - 1), block % (MOST - 1) + 2
        sums = scratch((MOST, 2), np.int64)
        for j in lanes(MOST):
            sums[j, 0], sums[j, 1] = 0, 0
        for i in lanes(counts[f]):
            members[f, k, i] = _nearest(sample_at(samples, f, i), centres, f, k)
        barrier()
        for i in lanes(counts[f]):
            distance = sqrt(squared_distance(sample_at(samples, f, i), _centre(centres, f, k, members[f, k, i])))
            atomic_add(sums[members[f, k, i], 0], i64(1))
            atomic_add(sums[members[f, k, i], 1], i64(distance * _FIXED))
        barrier()
        for _ in lanes(1):
            total = 0.0
            for j in range(k):
                if sums[j, 0] > 1 and sums[j, 1] > 0:  # a lone sample has no spread to divide by
                    size = f32(sums[j, 0])
                    total += size * _isolation(centres, f, k, j) / (f32(sums[j, 1]) / (_FIXED * size))
            merits[f, k] = total / f32(max(counts[f], 1))
        barrier()


def choose_counts(merits: Array, chosen: Array) -> None:
    """The largest k at which S_ave has a local maximum; 2 and MOST have only one neighbour to exceed."""
    for _, _row, f in cells(1, 1, merits.shape[0]):
        k = MOST
        while k > 2 and merits[f, k] <= merits[f, k - 1]:
            k -= 1
        chosen[f] = k


def _scored(image: Array, scores: Array, f: int, y: int, x: int, axis: int, d: int) -> float:
    return (image[f, axis, y, x] - scores[f, 0, d]) * scores[f, 1, d]


def assign_pixels(
    points: Array, normals: Array, jumps: Array, scores: Array, centres: Array, chosen: Array, clusters: Array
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
