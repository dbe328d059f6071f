"""A few hundred points of each face: their spread, and the plane that most of them lie on."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.grouping.sight import Sight, depth_at, point_on, ray_at
from gpurange_kernels.matrices import added, adjugate, applied, outer
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import dot, minus, plus, times, triple_at

_SAMPLES, _MOST_SAMPLES = 200, 600  # a face
_ROUNDS = 16
_CUTOFF = 3.0  # sigmas, at which a point's weight reaches 0
_NOTHING = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


class Samples(NamedTuple):
    points: Array
    """(n, 3) in the sensor's frame. Those of face `f` run from `starts[f]` to `ends[f]`."""
    starts: Array
    ends: Array


def sample_faces(sight: Sight, pixels: Array) -> Samples:
    room = np.minimum(pixels, _MOST_SAMPLES)
    starts = np.r_[0, np.cumsum(room)]
    samples = Samples(np.empty((starts[-1], 3)), starts, starts[:-1].copy())
    _sample(sight, pixels // _SAMPLES, samples)
    return samples


@host
def _sample(sight: Sight, strides: Array, samples: Samples) -> None:
    """At irregular steps through each face, since regular ones could all fall in one column."""
    (labels, depth, rays, central), (points, starts, ends) = sight, samples
    waits = np.zeros(len(strides), np.int64)
    for row in range(labels.shape[0]):
        end = 0
        while end < labels.shape[1]:
            start, face = end, labels[row, end] - 1
            while end < labels.shape[1] and labels[np.uintp(row), np.uintp(end)] == face + 1:
                end += 1
            if face < 0:
                continue
            col = start + waits[face]
            while col < end and ends[face] < starts[face + 1]:
                at, z = ends[face], depth_at(depth, row, col)
                points[at, 0], points[at, 1], points[at, 2] = point_on(ray_at(rays, row, col), z, central)
                ends[face] += z == z
                col += 1 + (at * 40503 % 65536 * 2 * strides[face] >> 16)
            waits[face] = max(col - end, 0)


@host
def covariances(samples: Samples) -> Array:
    points, starts, ends = samples
    found = np.zeros((len(ends), 3, 3))
    for face in range(len(ends)):
        share, mean, sums = 1 / max(ends[face] - starts[face], 1), (0.0, 0.0, 0.0), _NOTHING
        for at in range(starts[face], ends[face]):
            mean = plus(mean, times(triple_at(points, at, 0), share))
        for at in range(starts[face], ends[face]):
            sums = added(sums, outer(minus(triple_at(points, at, 0), mean)))
        for i, j, k in ((0, 0, 0), (0, 1, 1), (0, 2, 2), (1, 1, 3), (1, 2, 4), (2, 2, 5)):
            found[face, i, j] = found[face, j, i] = sums[k] * share
    return found


@host
def refit(samples: Samples, faces: Array, central: bool, power: int, noise: Array) -> Array:
    """For each of `faces`, the plane of most of its points, by Tukey's reweighting.

    `noise` is along the line of sight, at unit distance. A row of the result is the plane as `planes.levels`
    gives it, and the share of the points that lie on it.
    """
    points, starts, ends = samples
    found, terms = np.zeros((len(faces), 4)), np.empty((_MOST_SAMPLES, 4))
    for index in range(len(faces)):
        first, count = starts[faces[index]], ends[faces[index]] - starts[faces[index]]
        for at in range(count):  # each point's ray and nearness, over the noise in its nearness
            x, y, z = triple_at(points, first + at, 0)
            far = math.sqrt(x * x + y * y + z * z)
            sigma = noise[index] * (far * far if power > 1 else far if power else 1.0)
            ray, nearness = (
                (times((x, y, z), far / sigma), far / sigma) if central else (times((x, y, 1.0), 1 / sigma), -z / sigma)
            )
            (terms[at, 0], terms[at, 1], terms[at, 2]), terms[at, 3] = ray, nearness
        found[index, 0], found[index, 1], found[index, 2], found[index, 3] = _reweighted(terms, count)
    return found


def _reweighted(terms: Array, count: int) -> tuple[float, float, float, float]:
    level, kept = (0.0, 0.0, 0.0), 0
    for turn in range(_ROUNDS):
        normal, target, kept = _NOTHING, (0.0, 0.0, 0.0), 0
        for at in range(count):
            ray, nearness = triple_at(terms, at, 0), terms[at, 3]
            root = max(1 - (dot(level, ray) - nearness) ** 2 * (turn > 0) * (1 / _CUTOFF**2), 0.0)
            ray = times(ray, root)
            normal, target, kept = (
                added(normal, outer(ray)),
                plus(target, times(ray, root * nearness)),
                kept + (root > 0),
            )
        inverse = adjugate(normal)
        level = times(applied(inverse, target), 1 / dot(normal[:3], inverse[:3]))
    return level[0], level[1], level[2], kept / max(count, 1)
