"""The trend test: does a patch leave its chords ever farther behind as they lengthen? (Hoffman, section 4.2.1)"""

from typing import Annotated, NamedTuple

import numpy as np

from gpurange_kernels.boundary_sums import DIRECTIONS
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, In
from gpurange_kernels.vectors import dot, minus, plus, times

Labels = Annotated[Array, Axes("rows", "cols")]
Points = Annotated[Array, Axes(3, "rows", "cols")]


class Span(NamedTuple):
    """The longest straight line of pixels within a patch."""

    half: int
    """The steps from its middle to either end."""
    row: int
    col: int


Spans = Annotated[Array, Axes("patches", Span)]

FEWEST, MOST = 6, 10
UPPER_QUANTILES = np.array([89, 134, 193, 267, 356])
"""The smallest Spearman's S with an upper tail of at most 2.5%, for FEWEST to MOST chords."""
_TIE_ORDER = np.array([4, 8, 1, 6, 3, 9, 0, 7, 2, 5])  # shows no trend, whatever the number of chords
_STRAIGHT = 1 / 512  # of its length: a chord that passes this near follows the surface


def trends(labels: Labels, points: Points, count: int, central: bool) -> tuple[Array, Array]:
    """For (rows, cols) labels and (3, rows, cols) points, two (count, 4) arrays, with a column for each direction.

    The first is T: 1 for planar down to -1 for curved, and NaN where the patch is too narrow. The second is whether
    a curve would be convex.
    """
    spearman, chords = _spearman(labels, points, count, central)
    return confidence(spearman, chords), 4 * spearman < chords * (chords + 1) ** 2


def confidence(spearman: Array, chords: Array) -> Array:
    """T, from Spearman's S: the sum, over the chords, of the rank of the length times the rank of the distance.

    v0 is how far S is from its mean under no trend, v1 how far the 2.5% quantile is, and v2 the farthest that S can be.
    T is the ratio of linear functions of v0 that is 1 at 0, 0 at v1, and -1 at v2.
    """
    n = np.where(chords >= FEWEST, chords, np.nan)
    mean, greatest = n * (n + 1) ** 2 / 4, n * (n + 1) * (2 * n + 1) / 6
    v0, v1, v2 = abs(spearman - mean), UPPER_QUANTILES[np.maximum(chords - FEWEST, 0)] - mean, greatest - mean
    return v2 * (v0 - v1) / (2 * v0 * v1 - v2 * (v0 + v1))


@host
def _spearman(labels: In[Labels], points: In[Points], count: int, central: bool) -> tuple[Array, Array]:
    spearman, chords = np.zeros((count, 4), np.int64), np.zeros((count, 4), np.int64)
    for j in range(4):
        dy, dx = DIRECTIONS[j]
        spans = _longest_spans(labels, count, dy, dx)
        for patch in range(count):
            half, y, x = spans[patch]
            n, step = min(half, MOST), max(half // MOST, 1)
            distances, is_straight = np.empty(n), True
            for i in range(n):
                steps = (i + 1) * step
                distances[i], length = _chord_distance(points, central, y, x, steps * dy, steps * dx)
                is_straight &= abs(distances[i]) < _STRAIGHT * length
            # Ranks would show a trend in any rounding, so on a straight line all chords tie. Tying only some of them,
            # the long ones, would itself make a trend.
            if is_straight:
                distances[:] = 0.0
            chords[patch, j], spearman[patch, j] = n, _rank_sum(distances)
    return spearman, chords


def _longest_spans(labels: Labels, count: int, dy: int, dx: int) -> Spans:
    spans: Spans = np.zeros((count, 3), np.int64)
    for y in range(1, labels.shape[0] - 1):
        for x in range(1, labels.shape[1] - 1):
            label = labels[y, x]
            if labels[y - dy, x - dx] != label and label > 0:
                last = 0
                while labels[y + (last + 1) * dy, x + (last + 1) * dx] == label:
                    last += 1
                half = last // 2
                if half > spans[label - 1].half:
                    spans[label - 1] = Span(half, y + half * dy, x + half * dx)
    return spans


def _point(points: Points, y: int, x: int) -> tuple[float, float, float]:
    return np.float64(points[0, y, x]), np.float64(points[1, y, x]), np.float64(points[2, y, x])


def _chord_distance(points: Points, central: bool, y: int, x: int, dy: int, dx: int) -> tuple[float, float]:
    """From a point to the chord between two on either side of it, negative if that passes behind; and its length."""
    middle, start = _point(points, y, x), _point(points, y - dy, x - dx)
    chord, offset = minus(_point(points, y + dy, x + dx), start), minus(start, middle)
    nearest = plus(offset, times(chord, -dot(offset, chord) / dot(chord, chord)))
    distance = np.sqrt(dot(nearest, nearest))
    is_behind = (dot(nearest, middle) if central else nearest[2]) > 0
    return -distance if is_behind else distance, np.sqrt(dot(chord, chord))


def _rank_sum(distances: Array) -> int:
    total = 0
    for i in range(len(distances)):
        for other in range(len(distances)):
            tied = distances[other] == distances[i]
            if _TIE_ORDER[other] <= _TIE_ORDER[i] if tied else distances[other] < distances[i]:
                total += i + 1
    return total
