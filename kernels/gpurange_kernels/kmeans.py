"""CLUSTER: squared-error clusterings into every count up to a limit (Hoffman, appendix C). One block has one frame.

The block works on `centre`, laid out like one clustering of `centres`, and on `sums`: each cluster's fixed-point
total of every feature, and its size. The sums are exact, so only the samples that move need to touch them.
"""

import numpy as np

from gpurange_kernels.kmeans_centres import MOST, Sample, remoteness, sample_at, squared_distance
from gpurange_kernels.kmeans_features import FEATURES
from gpurange_kernels.runtime.language import (
    INF,
    Array,
    atomic_add,
    atomic_max,
    barrier,
    blocks,
    f32,
    float_bits,
    i32,
    i64,
    lanes,
    pick,
    scratch,
    unroll,
)

STEPS = 20
"""The most Lloyd steps for one clustering."""
_SETTLED = 256  # it stops sooner once fewer than one sample in this many moves
_FIXED = 4096.0  # z-scores add up to less than their number, so half a million samples fit an int32
_GAIN = 1.0001  # a clustering has to be better by more than rounding
_WIDTH = FEATURES + 1
_MOVED, _FARTHEST = range(2)


def _centre(centre: Array, j: int) -> Sample:
    return centre[j, 0], centre[j, 1], centre[j, 2], centre[j, 3], centre[j, 4], centre[j, 5]


def _half_square(centre: Array, j: int) -> float:
    return 0.5 * squared_distance(_centre(centre, j), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))


def _find_nearest(samples: Array, f: int, n: int, centre: Array, k: int, members: Array) -> None:
    """Into `members[f, 1]`. A copy of the loop for each size of problem lets the CPU vectorise it."""
    for size in unroll(range(4, MOST + 1, 4)):
        if size - 4 < k and k <= size:
            for i in lanes(n):
                sample, least, nearest = sample_at(samples, f, i), INF, i32(0)
                for j in unroll(range(size)):
                    far = remoteness(sample, _centre(centre, j), centre[j, FEATURES])
                    least, nearest = pick(far < least, far, least), pick(far < least, i32(j), nearest)
                members[f, 1, i] = nearest


def _move_samples(samples: Array, f: int, n: int, members: Array, sums: Array, tallies: Array) -> None:
    for i in lanes(n):
        old, new = members[f, 0, i], members[f, 1, i]
        if old != new:
            members[f, 0, i] = new
            atomic_add(tallies[_MOVED], i64(1))
            for d in unroll(range(_WIDTH)):
                amount = pick(d < FEATURES, i32(samples[f, d % FEATURES, i] * _FIXED), i32(1))
                atomic_add(sums[old, d], -amount)
                atomic_add(sums[new, d], amount)


def _lloyd_step(
    samples: Array, f: int, n: int, k: int, members: Array, centre: Array, sums: Array, tallies: Array
) -> int:
    """Move every sample to its nearest centre, and every centre to its samples' mean. Returns how many moved."""
    barrier()
    for _ in lanes(1):
        tallies[_MOVED], tallies[_FARTHEST] = 0, 0
    _find_nearest(samples, f, n, centre, k, members)
    barrier()
    _move_samples(samples, f, n, members, sums, tallies)
    barrier()
    moved = i32(tallies[_MOVED])
    for j in lanes(k):
        for d in range(FEATURES):
            centre[j, d] = f32(sums[j, d]) / (_FIXED * f32(max(sums[j, FEATURES], 1)))
        centre[j, FEATURES] = pick(sums[j, FEATURES] > 0, _half_square(centre, j), INF)
    barrier()
    return moved


def _seed_farthest(samples: Array, f: int, n: int, new: int, members: Array, centre: Array, tallies: Array) -> None:
    """Start a cluster at the sample that is farthest from its own centre."""
    for i in lanes(n):
        distance = squared_distance(sample_at(samples, f, i), _centre(centre, members[f, 0, i]))
        atomic_max(tallies[_FARTHEST], (i64(float_bits(distance)) << 32) | i64(i))
    barrier()
    for _ in lanes(1):
        for d in range(FEATURES):
            centre[new, d] = samples[f, d, i32(tallies[_FARTHEST] & 0x7FFFFFFF)]
        centre[new, FEATURES] = _half_square(centre, new)


def _merge_cheapest(last: int, centre: Array, sums: Array) -> None:
    """Join the two clusters whose union adds the least squared error, and free the place of the last."""
    for _ in lanes(1):
        least, kept, freed, share = INF, 0, 1, 0.0
        for b in range(1, last + 1):
            for a in range(b):
                part = f32(sums[b, FEATURES]) / f32(max(sums[a, FEATURES] + sums[b, FEATURES], 1))
                cost = f32(sums[a, FEATURES]) * part * squared_distance(_centre(centre, a), _centre(centre, b))
                if cost < least:
                    least, kept, freed, share = cost, a, b, part
        for d in range(FEATURES):
            centre[kept, d] += share * (centre[freed, d] - centre[kept, d])
        centre[kept, FEATURES] = _half_square(centre, kept)
        for d in range(_WIDTH):
            centre[freed, d] = centre[last, d]
        centre[last, FEATURES] = INF


def _explained(centre: Array, sums: Array, k: int) -> float:
    """The squared error that a clustering removes from that of a single cluster."""
    total = 0.0
    for j in range(k):
        total += 2.0 * f32(sums[j, FEATURES]) * _half_square(centre, j)
    return total


def sweep(
    samples: Array, counts: Array, most: int, upward: bool, members: Array, centres: Array, records: Array
) -> None:
    """Try to improve each clustering from the best with one cluster fewer (upward) or one more.

    records: (frames, MOST + 1, 3), initially -1: the best clustering's explained error, and what that was when a
    downward and an upward sweep last started from it, so that nothing is tried twice.
    members: (frames, 2, capacity), overwritten.
    """
    for f in blocks(samples.shape[0]):
        centre, sums = scratch((MOST, _WIDTH), np.float32), scratch((MOST + 1, _WIDTH), np.int32)
        tallies = scratch(2, np.int64)
        n, tried = counts[f], pick(upward, 2, 1)
        for t in lanes((MOST + 1) * _WIDTH):
            sums[t // _WIDTH, t % _WIDTH] = 0
        for i in lanes(n):
            members[f, 0, i] = MOST  # in no cluster
        for turn in range(pick(n > 0, most - pick(upward, 1, 2), 0)):
            source, k = pick(upward, turn + 1, most - turn), pick(upward, turn + 2, most - turn - 1)
            barrier()
            if records[f, source, tried] != records[f, source, 0]:
                for t in lanes(MOST * _WIDTH):
                    centre[t // _WIDTH, t % _WIDTH] = centres[f, source, t // _WIDTH, t % _WIDTH]
                for step in range(STEPS + 1):
                    moved = _lloyd_step(samples, f, n, pick(step == 0, source, k), members, centre, sums, tallies)
                    if step == 0 and upward:
                        _seed_farthest(samples, f, n, source, members, centre, tallies)
                    elif step == 0:
                        _merge_cheapest(k, centre, sums)
                    elif step > 1 and moved * _SETTLED < n:
                        break
                explained = _explained(centre, sums, k)
                better = explained > records[f, k, 0] * _GAIN
                barrier()
                for t in lanes(pick(better, MOST * _WIDTH, 0)):
                    centres[f, k, t // _WIDTH, t % _WIDTH] = centre[t // _WIDTH, t % _WIDTH]
                for _ in lanes(1):
                    records[f, source, tried] = records[f, source, 0]
                    records[f, k, 0] = pick(better, explained, records[f, k, 0])
        barrier()
