"""Poses from pairs of oriented points: a point of one face, paired with points of the faces round it.

This is the voting of Drost, Ulrich, Navab and Ilic (2010), for a part that need not rest on anything. A pair has a
distance and three angles. Each pair of the model that has the same gives a vote for where its first point lies on the
model, and for a turn about that point's normal.
"""

import math
from typing import NamedTuple

import numpy as np

from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector, i64
from gpurange_kernels.vectors import cross, dot, minus, perpendicular

_POINTS = 400  # of a model, roughly
_ANGLES, _TURNS = 13, 32  # steps of 15° from 0° to 180°, and steps round a normal
_OPPOSED = -0.9  # two normals with a cosine below this are never seen together
_VOTES_A_KEY = 2000  # pairs within one plane are many and say little
_PEAKS = 2


class PairTable(NamedTuple):
    points: Array
    """(n, 6), with their normals."""
    step: float
    """Of the distances."""
    starts: Array
    """Where each key's entries begin."""
    entries: Array
    """The first point of a pair, times 2 * _TURNS, plus the pair's turn."""

    @classmethod
    def of(cls, samples: Array, spacing: float) -> "PairTable":
        step = spacing * math.sqrt(len(samples) / _POINTS)
        points = thinned(samples, 1.3 * step)
        return cls(points, step, *_tabulate(points, step))

    def vote(self, pairs: "ScanPairs") -> tuple[Array, Array]:
        """(n, 3, 4) motions from scan to model, a few for each first point, and their votes."""
        return _vote(self.points, self.step, self.starts, self.entries, *pairs)


class ScanPairs(NamedTuple):
    firsts: Array
    distances: Array
    """(firsts, others), like the next two."""
    keys: Array
    turns: Array

    @classmethod
    def of(cls, firsts: Array, others: Array) -> "ScanPairs":
        """Both are rows of a point and a normal."""
        firsts, others = (np.ascontiguousarray(rows[:, :6]) for rows in (firsts, others))
        return cls(firsts, *_describe(firsts, others))


def thinned(samples: Array, cell: float) -> Array:
    """The first sample in each cell for each of the six ways that a normal can chiefly point."""
    places = ((samples[:, :3] - samples[:, :3].min(0)) / cell).astype(np.int64)
    axes = np.abs(samples[:, 3:6]).argmax(1)
    ways = 2 * axes + (samples[np.arange(len(samples)), 3 + axes] > 0)
    return samples[np.sort(np.unique(places @ (1 << 43, 1 << 23, 1 << 3) + ways, return_index=True)[1])]


def _oriented(rows: Array, i: int) -> tuple[Vector, Vector]:
    return (rows[i, 0], rows[i, 1], rows[i, 2]), (rows[i, 3], rows[i, 4], rows[i, 5])


def _angle(cosine: float) -> int:
    return int(math.acos(min(max(cosine, -1.0), 1.0)) * (_ANGLES - 1) / math.pi + 0.5)


def _features(firsts: Array, others: Array) -> tuple[Array, Array, Array]:
    """The key of the angles is -1 for a pair that is of no use."""
    shape = len(firsts), len(others)
    distances, keys, turns = np.zeros(shape, np.float32), np.full(shape, -1, np.int32), np.zeros(shape, np.int32)
    for i in range(len(firsts)):
        point, normal = _oriented(firsts, i)
        first = perpendicular(normal)
        second = cross(normal, first)
        for j in range(len(others)):
            there, facing = _oriented(others, j)
            line = minus(there, point)
            length = math.sqrt(dot(line, line))
            if length > 0 and dot(normal, facing) > _OPPOSED:
                angles = _angle(dot(normal, line) / length) * _ANGLES + _angle(dot(facing, line) / length)
                distances[i, j], keys[i, j] = length, angles * _ANGLES + _angle(dot(normal, facing))
                turns[i, j] = int((math.atan2(dot(line, second), dot(line, first)) / math.tau + 1) * _TURNS) % _TURNS
    return distances, keys, turns


@host
def _describe(firsts: Array, others: Array) -> tuple[Array, Array, Array]:
    return _features(firsts, others)


def _tabulate(points: Array, step: float) -> tuple[Array, Array]:
    distances, angles, turns = _describe(points, points)
    useful = angles >= 0
    keys = ((distances / step).astype(np.int32) * _ANGLES**3 + angles)[useful]
    entries = (np.arange(len(points))[:, None] * 2 * _TURNS + turns)[useful]
    starts = np.concatenate([[0], np.bincount(keys).cumsum()])
    return starts.astype(np.int32), (np.sort(keys.astype(np.int64) << 32 | entries) & 0xFFFFFFFF).astype(np.uint32)


@host
def _vote(
    points: Array,
    step: float,
    starts: Array,
    entries: Array,
    firsts: Array,
    distances: Array,
    keys: Array,
    turns: Array,
) -> tuple[Array, Array]:
    motions, votes = np.zeros((len(firsts) * _PEAKS, 3, 4), np.float32), np.zeros(len(firsts) * _PEAKS, np.int32)
    for i in range(len(firsts)):
        tally = np.zeros(len(points) * 2 * _TURNS, np.uint16)  # twice round, which spares a remainder for each vote
        cast = np.zeros(len(starts), np.uint32)
        for j in range(keys.shape[1]):
            key = int(distances[i, j] / step) * _ANGLES**3 + keys[i, j]
            if keys[i, j] < 0 or distances[i, j] < step or key + 1 >= len(starts) or cast[key] >> turns[i, j] & 1:
                continue
            if _count_bits(cast[key]) * (starts[key + 1] - starts[key]) < _VOTES_A_KEY:
                cast[key] |= 1 << turns[i, j]
                shift = np.uint32(_TURNS - turns[i, j])
                for entry in range(np.uint32(starts[key]), np.uint32(starts[key + 1])):
                    tally[entries[entry] + shift] += 1
        for peak in range(i * _PEAKS, (i + 1) * _PEAKS):
            votes[peak], point, turn = _take_peak(tally)
            _place(motions[peak], _oriented(firsts, i), _oriented(points, point), (turn + 0.5) * math.tau / _TURNS)
    return motions, votes


def _count_bits(bits: int) -> int:
    count, left = 0, np.int64(bits)
    while left:
        count, left = count + 1, left & (left - 1)
    return count


def _take_peak(tally: Array) -> tuple[int, int, int]:
    """The most votes in two neighbouring turns, their point and the first of the turns. That point's votes go."""
    most, best_point, best_turn = 0, 0, 0
    for point in range(len(tally) // (2 * _TURNS)):
        row, total = tally[point * 2 * _TURNS : (point + 1) * 2 * _TURNS], 0
        for turn in range(_TURNS):
            total = max(total, row[turn] + row[turn + _TURNS])
        if 2 * total > most:
            for turn in range(_TURNS):
                after = (turn + 1) % _TURNS
                count = i64(row[turn] + row[turn + _TURNS] + row[after] + row[after + _TURNS])
                if count > most:
                    most, best_point, best_turn = count, point, turn
    tally[best_point * 2 * _TURNS : (best_point + 1) * 2 * _TURNS] = 0
    return most, best_point, best_turn


def _place(motion: Array, seen: tuple[Vector, Vector], known: tuple[Vector, Vector], turn: float) -> None:
    """The motion that takes one oriented point to another, and adds `turn` to directions round the normal."""
    u, x = perpendicular(seen[1]), perpendicular(known[1])
    v, y = cross(seen[1], u), cross(known[1], x)
    cosine, sine = math.cos(turn), math.sin(turn)
    for i in range(3):
        motion[i, 3] = known[0][i]
        for j in range(3):
            within = (cosine * x[i] + sine * y[i]) * u[j] + (cosine * y[i] - sine * x[i]) * v[j]
            motion[i, j] = within + known[1][i] * seen[1][j]
            motion[i, 3] -= motion[i, j] * seen[0][j]
