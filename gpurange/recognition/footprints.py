"""The size and place of some points over a floor, which is a normal and then its dot product with any of its points."""

import math
from typing import NamedTuple

import numpy as np

from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import cross, dot, plus, times, unit

_POINTS = 5000  # of an image, roughly
_STEADY = 20  # roughnesses of the support
_DIRECTIONS = 32
_COSINES, _SINES = (wave(np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS).astype(np.float32) for wave in (np.cos, np.sin))


class Footprint(NamedTuple):
    middle: Vector
    """On the floor: Steiner's point of the outline, which turns with it and does not depend on how it is sampled."""
    size: Vector
    """The height, and the greatest and least width between two parallel lines."""

    @classmethod
    def of(cls, points: Array, floor: Array) -> "Footprint":
        """points: (n, 3), at least one."""
        return _compiled(np.ascontiguousarray(points, float), tuple(floor[:3].tolist()), float(floor[3]))


@host
def _compiled(points: Array, up: Vector, offset: float) -> Footprint:
    return _footprint(points, up, offset)


def size_on_floor(points: Array, labels: Array, up: Vector, offset: float, roughness: float) -> Vector:
    """For host stages: `Footprint.size` of the labelled pixels of a (3, rows, cols) image, or NaN.

    A flying pixel would stretch it, so it takes those whose neighbours are on their face and in line with them.
    """
    depth, step = points[2], max(int(math.sqrt(labels.size // _POINTS)), 1) ** 2
    steady, count = np.empty((labels.size // step + len(labels), 3)), 0
    for y in range(1, labels.shape[0] - 1):
        for x in range(1 + 7 * y % step, labels.shape[1] - 1, step):  # a staggered grid
            label, twice = labels[y, x], 2 * depth[y, x]
            if label > 0 and labels[y - 1, x] == labels[y + 1, x] == labels[y, x - 1] == labels[y, x + 1] == label:
                bend = abs(depth[y - 1, x] + depth[y + 1, x] - twice) + abs(depth[y, x - 1] + depth[y, x + 1] - twice)
                if bend < _STEADY * roughness:
                    steady[count, 0], steady[count, 1], steady[count, 2] = points[0, y, x], points[1, y, x], depth[y, x]
                    count += 1
    return _footprint(steady[:count], up, offset).size if count else (np.nan, np.nan, np.nan)


def _footprint(points: Array, up: Vector, offset: float) -> Footprint:
    u = unit(cross((0.0, 1.0, 0.0) if abs(up[1]) < 0.9 else (1.0, 0.0, 0.0), up))
    v, top = cross(up, u), -np.inf
    low, high = np.full(_DIRECTIONS, np.inf, np.float32), np.full(_DIRECTIONS, -np.inf, np.float32)
    for i in range(len(points)):
        point = (points[i, 0], points[i, 1], points[i, 2])
        x, y, top = np.float32(dot(point, u)), np.float32(dot(point, v)), max(top, dot(point, up))
        for k in range(len(low)):
            reach = x * _COSINES[k] + y * _SINES[k]
            low[k], high[k] = min(low[k], reach), max(high[k], reach)
    along_u = along_v = longest = 0.0
    narrowest = np.inf
    for k in range(_DIRECTIONS):
        along_u += _COSINES[k] * (low[k] + high[k]) / _DIRECTIONS
        along_v += _SINES[k] * (low[k] + high[k]) / _DIRECTIONS
        longest, narrowest = max(longest, high[k] - low[k]), min(narrowest, high[k] - low[k])
    middle = plus(plus(times(u, along_u), times(v, along_v)), times(up, offset))
    return Footprint(middle, (top - offset, longest, narrowest))
