"""Every ring round every region of a label image, and the polygon that stands for it."""

import math
from typing import NamedTuple

import numpy as np

from gpurange_kernels.runtime.device import CPU, host
from gpurange_kernels.runtime.language import Array

_STRAY = 1.5  # pixels that a ring may lie from its polygon


class Outlines(NamedTuple):
    """Rings run between pixels, with their region on the right, so a hole has a negative area."""

    points: Array
    """(n, 2) x and y of each pixel corner passed, where pixel (0, 0) spans 0 to 1. A ring ends on its first point."""
    vertex: Array
    """(n,) whether the polygon keeps the point."""
    starts: Array
    """(rings + 1,) where each ring begins in `points`."""
    labels: Array
    areas: Array
    """Of each ring's polygon, in pixels."""

    def polygon(self, ring: int) -> Array:
        span = slice(self.starts[ring], self.starts[ring + 1])
        return self.points[span][self.vertex[span]]


def trace_outlines(labels: Array) -> Outlines:
    """Of (rows, cols) int32 labels, in which 0 is no region."""
    tops = CPU.full(labels.shape, True, bool)
    np.not_equal(labels[1:], labels[:-1], out=tops[1:])
    seeds = np.flatnonzero(tops)
    sides = np.count_nonzero(labels[:, 1:] != labels[:, :-1]) + sum(labels.shape)
    room = 3 * len(seeds) + 2 * int(sides)
    found = Outlines(
        CPU.empty((room, 2), np.int32),
        np.zeros(room, bool),
        np.zeros(len(seeds) + 1, np.int64),
        np.empty(len(seeds), np.int32),
        np.empty(len(seeds)),
    )
    rings = _trace_all(labels, tops, seeds, found)
    end = found.starts[rings]
    return Outlines(
        found.points[:end], found.vertex[:end], found.starts[: rings + 1], found.labels[:rings], found.areas[:rings]
    )


def pixel_on_right(x: int, y: int, dx: int, dy: int) -> tuple[int, int]:
    """The (row, col) beside the step from corner (x, y)."""
    return y + (dx + dy - 1) // 2, x + (dx - dy - 1) // 2


def label_at(labels: Array, pixel: tuple[int, int]) -> int:
    """-1 outside the image."""
    row, col = min(max(pixel[0], 0), labels.shape[0] - 1), min(max(pixel[1], 0), labels.shape[1] - 1)
    label = labels[np.uintp(row), np.uintp(col)]
    return label - (label + 1) * ((row != pixel[0]) | (col != pixel[1]))


@host
def _trace_all(labels: Array, tops: Array, seeds: Array, found: Outlines) -> int:
    rings = 0
    for seed in seeds:
        y, x = seed // labels.shape[1], seed % labels.shape[1]
        if tops[y, x] and labels[y, x] > 0:
            first = found.starts[rings]
            last = _trace(labels, tops, x, y, found.points, first)
            area, stray = 0.0, _STRAY
            while area == 0:  # a thin ring collapses until its polygon may stray less
                _simplify(found.points, first, last, stray, found.vertex)
                area, stray = _area(found.points, first, last, found.vertex), stray / 2
            found.labels[rings], found.areas[rings], found.starts[rings + 1] = labels[y, x], area, last + 1
            rings += 1
    return rings


def _trace(labels: Array, tops: Array, x: int, y: int, points: Array, at: int) -> int:
    """Walk once round from the top of pixel (y, x), clearing the tops passed. Returns the last point's index."""
    label, dx, dy = labels[y, x], 1, 0
    while True:
        points[at, 0], points[at, 1] = x, y
        if dx == 1:
            if not tops[y, x]:
                return at
            tops[y, x] = False
        x, y, at = x + dx, y + dy, at + 1
        row, col = pixel_on_right(x, y, dx, dy)
        if label_at(labels, (row, col)) != label:
            dx, dy = -dy, dx
        elif label_at(labels, (row - dx, col + dy)) == label:
            dx, dy = dy, -dx


def _simplify(points: Array, first: int, last: int, stray: float, vertex: Array) -> None:
    """Douglas and Peucker's splitting. The vertices marked so far serve as its stack."""
    vertex[first] = vertex[last] = True
    while first < last:
        end = first + 1
        while not vertex[np.uintp(end)]:
            end += 1
        x0, y0 = points[first, 0], points[first, 1]
        dx, dy = points[end, 0] - x0, points[end, 1] - y0
        length, best = dx * dx + dy * dy, 0
        for index in range(first + 1, end):
            x, y = points[np.uintp(index), 0] - x0, points[np.uintp(index), 1] - y0
            away = abs(x * dy - y * dx) if length else abs(x) + abs(y)
            best = max(best, away << 28 | end - index)  # one number holds the place too, so that this vectorises
        most, farthest = best >> 28, end - (best & (1 << 28) - 1)
        if most > stray * math.sqrt(length):
            vertex[farthest] = True
        else:
            first = end


def _area(points: Array, first: int, last: int, vertex: Array) -> float:
    twice = 0
    for index in range(first + 1, last + 1):
        if vertex[index]:
            twice += np.int64(points[first, 0]) * points[index, 1] - np.int64(points[index, 0]) * points[first, 1]
            first = index
    return twice / 2
