"""CLUSTER: squared-error clusterings into every count up to a limit (Hoffman, appendix C). One block has one frame.

The block works on `centre`, laid out like one clustering of `centres`, and on `sums`: each cluster's fixed-point
total of every feature, and its size. The sums are exact, so only the samples that move need to touch them.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange_kernels.kmeans_centres import MOST, Centre, Clusterings, Members, remoteness, sample_at, squared_distance
from gpurange_kernels.kmeans_features import FEATURES, Samples, SampleValues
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
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, width

STEPS = 20
"""The most Lloyd steps for one clustering."""
_SETTLED = 256  # it stops sooner once fewer than one sample in this many moves
_FIXED = 4096.0  # z-scores add up to less than their number, so half a million samples fit an int32
_GAIN = 1.0001  # a clustering has to be better by more than rounding
_OLD, _NEW = range(2)  # the two rows of `members`


class ClusterSums(NamedTuple):
    total: tuple[int, int, int, int, int, int]
    size: int


class Tallies(NamedTuple):
    moved: int
    farthest: int
    """The bits of a squared distance, then the index of its sample."""


class History(NamedTuple):
    """Of the best clustering into some count. Each field starts at -1."""

    explained: float
    tried: tuple[float, float]
    """What that was when a downward and an upward sweep last started from it, so that nothing is tried twice."""


Centres = Annotated[Array, Axes(MOST, Centre)]
Sums = Annotated[Array, Axes(MOST + 1, ClusterSums)]
SharedTallies = Annotated[Any, Axes(Tallies)]
Histories = Annotated[Array, Axes("frames", MOST + 1, History)]


def _half_square(centre: Centres, j: int) -> float:
    return 0.5 * squared_distance(centre[j].position, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))


def _find_nearest(samples: SampleValues, f: int, n: int, centre: Centres, k: int, members: Members) -> None:
    """Into `members[f, _NEW]`. A copy of the loop for each size of problem lets the CPU vectorise it."""
    for size in unroll(range(4, MOST + 1, 4)):
        if size - 4 < k and k <= size:
            for i in lanes(n):
                sample, least, nearest = sample_at(samples, f, i), INF, i32(0)
                for j in unroll(range(size)):
                    far = remoteness(sample, centre[j])
                    least, nearest = pick(far < least, far, least), pick(far < least, i32(j), nearest)
                members[f, _NEW, i] = nearest


def _move_samples(samples: SampleValues, f: int, n: int, members: Members, sums: Sums, tallies: SharedTallies) -> None:
    for i in lanes(n):
        old, new = members[f, _OLD, i], members[f, _NEW, i]
        if old != new:
            members[f, _OLD, i] = new
            atomic_add(tallies.moved, i64(1))
            atomic_add(sums[old].size, i32(-1))
            atomic_add(sums[new].size, i32(1))
            for d in unroll(range(FEATURES)):
                amount = i32(samples[f, d, i] * _FIXED)
                atomic_add(sums[old].total[d], -amount)
                atomic_add(sums[new].total[d], amount)


def _lloyd_step(
    samples: SampleValues, f: int, n: int, k: int, members: Members, centre: Centres, sums: Sums, tallies: SharedTallies
) -> int:
    """Move every sample to its nearest centre, and every centre to its samples' mean. Returns how many moved."""
    barrier()
    for _ in lanes(1):
        tallies.moved, tallies.farthest = 0, 0
    _find_nearest(samples, f, n, centre, k, members)
    barrier()
    _move_samples(samples, f, n, members, sums, tallies)
    barrier()
    moved = i32(tallies.moved)
    for j in lanes(k):
        for d in range(FEATURES):
            centre[j].position[d] = f32(sums[j].total[d]) / (_FIXED * f32(max(sums[j].size, 1)))
        centre[j].half_square = pick(sums[j].size > 0, _half_square(centre, j), INF)
    barrier()
    return moved


def _seed_farthest(
    samples: SampleValues, f: int, n: int, new: int, members: Members, centre: Centres, tallies: SharedTallies
) -> None:
    """Start a cluster at the sample that is farthest from its own centre."""
    for i in lanes(n):
        distance = squared_distance(sample_at(samples, f, i), centre[members[f, _OLD, i]].position)
        atomic_max(tallies.farthest, (i64(float_bits(distance)) << 32) | i64(i))
    barrier()
    for _ in lanes(1):
        for d in range(FEATURES):
            centre[new].position[d] = samples[f, d, i32(tallies.farthest & 0x7FFFFFFF)]
        centre[new].half_square = _half_square(centre, new)


def _merge_cheapest(last: int, centre: Centres, sums: Sums) -> None:
    """Join the two clusters whose union adds the least squared error, and free the place of the last."""
    for _ in lanes(1):
        least, kept, freed, share = INF, 0, 1, 0.0
        for b in range(1, last + 1):
            for a in range(b):
                part = f32(sums[b].size) / f32(max(sums[a].size + sums[b].size, 1))
                cost = f32(sums[a].size) * part * squared_distance(centre[a].position, centre[b].position)
                if cost < least:
                    least, kept, freed, share = cost, a, b, part
        for d in range(FEATURES):
            centre[kept].position[d] += share * (centre[freed].position[d] - centre[kept].position[d])
        centre[kept].half_square = _half_square(centre, kept)
        centre[freed] = centre[last]
        centre[last].half_square = INF


def _explained(centre: Centres, sums: Sums, k: int) -> float:
    """The squared error that a clustering removes from that of a single cluster."""
    total = 0.0
    for j in range(k):
        total += 2.0 * f32(sums[j].size) * _half_square(centre, j)
    return total


def sweep(
    samples: In[Samples],
    most: int,
    upward: bool,
    members: Out[Members],
    centres: InOut[Clusterings],
    history: InOut[Histories],
) -> None:
    """Try to improve each clustering from the best with one cluster fewer (upward) or one more."""
    for f in blocks(samples.values.shape[0]):
        centre: Centres = scratch((MOST, width(Centre)), np.float32)
        sums: Sums = scratch((MOST + 1, width(ClusterSums)), np.int32)
        tallies: SharedTallies = scratch(width(Tallies), np.int64)
        n, way = samples.counts[f], pick(upward, 1, 0)
        for j in lanes(MOST + 1):
            sums[j] = ClusterSums((0, 0, 0, 0, 0, 0), 0)
        for i in lanes(n):
            members[f, _OLD, i] = MOST  # in no cluster
        for turn in range(pick(n > 0, most - pick(upward, 1, 2), 0)):
            source, k = pick(upward, turn + 1, most - turn), pick(upward, turn + 2, most - turn - 1)
            barrier()
            if history[f, source].tried[way] != history[f, source].explained:
                for j in lanes(MOST):
                    centre[j] = centres[f, source, j]
                for step in range(STEPS + 1):
                    clusters = pick(step == 0, source, k)
                    moved = _lloyd_step(samples.values, f, n, clusters, members, centre, sums, tallies)
                    if step == 0 and upward:
                        _seed_farthest(samples.values, f, n, source, members, centre, tallies)
                    elif step == 0:
                        _merge_cheapest(k, centre, sums)
                    elif step > 1 and moved * _SETTLED < n:
                        break
                explained = _explained(centre, sums, k)
                better = explained > history[f, k].explained * _GAIN
                barrier()
                for j in lanes(pick(better, MOST, 0)):
                    centres[f, k, j] = centre[j]
                for _ in lanes(1):
                    history[f, source].tried[way] = history[f, source].explained
                    history[f, k].explained = pick(better, explained, history[f, k].explained)
        barrier()
