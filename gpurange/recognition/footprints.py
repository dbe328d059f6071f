"""The size and place of some points over a floor, which is a normal and then its dot product with any of its points."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.geometry.rasterizer import frame_about
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.silhouettes import Region
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

_POINTS = 5000  # of a region, roughly
_STEADY = 20  # roughnesses of the support
_ANGLES = np.arange(32) * np.pi / 32
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


class Footprint(NamedTuple):
    middle: Array
    """On the floor: Steiner's point of the outline, which turns with it and does not depend on how it is sampled."""
    size: Array
    """The height, and the greatest and least width between two parallel lines."""

    @classmethod
    def of(cls, points: Array, floor: Array) -> "Footprint":
        """points: (n, 3), at least one."""
        frame = frame_about(floor[:3])
        local = (points @ frame.T).astype(np.float32)
        low, high = _extents(local, _DIRECTIONS)
        middle = [*_DIRECTIONS @ (low + high) / len(_ANGLES), floor[3]] @ frame
        return cls(middle, np.array([local[:, 2].max() - floor[3], (high - low).max(), (high - low).min()]))


def footprint_of(foreground: Foreground, region: Region) -> Footprint | None:
    """Of the pixels that lie steadily on a face: a flying one would stretch it."""
    if (support := foreground.support_near(region)) is None:
        return None
    labels, every = (
        foreground.scene.labels[region.window] * region.mask,
        max(math.isqrt(region.mask.size // _POINTS), 1),
    )
    rows, cols = _steady_pixels(labels, foreground.depth(region.window), every, support.roughness)
    points = foreground.points((rows + region.corner[0], cols + region.corner[1])).T
    return Footprint.of(points, np.append(support.normal, support.offset)) if len(points) else None


@host
def _steady_pixels(labels: Array, depth: Array, every: int, roughness: float) -> tuple[Array, Array]:
    """On a staggered grid, those whose neighbours are on their face and in line with them."""
    rows, cols, count = np.empty(labels.size, np.int64), np.empty(labels.size, np.int64), 0
    for y in range(1, labels.shape[0] - 1):
        for x in range(1 + 7 * y % every**2, labels.shape[1] - 1, every**2):
            label, twice = labels[y, x], 2 * depth[y, x]
            if label > 0 and labels[y - 1, x] == labels[y + 1, x] == labels[y, x - 1] == labels[y, x + 1] == label:
                bend = abs(depth[y - 1, x] + depth[y + 1, x] - twice) + abs(depth[y, x - 1] + depth[y, x + 1] - twice)
                if bend < _STEADY * roughness:
                    rows[count], cols[count], count = y, x, count + 1
    return rows[:count], cols[:count]


@host
def _extents(points: Array, directions: Array) -> tuple[Array, Array]:
    low, high = np.full(directions.shape[1], np.inf, np.float32), np.full(directions.shape[1], -np.inf, np.float32)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        for k in range(len(low)):
            reach = x * directions[0, k] + y * directions[1, k]
            low[k], high[k] = min(low[k], reach), max(high[k], reach)
    return low, high
