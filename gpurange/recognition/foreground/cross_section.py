"""The cross-section of a profiler's support: the height, in each column, of what runs the whole length of the scan.

That is the belt, a rail or the machine's frame. The tops of parts that follow each other are not, since there are
gaps between them. A column in which no support shows has a height of NaN, and all its returns are objects'.
"""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.belt import Motion
from gpurange.recognition.foreground.parameters import (
    BLANK_RIM,
    GENTLE_SLOPE,
    LEAST_SUPPORT_SHARE,
    LONGEST_SHADOW,
    MOST_BOW,
    ON_SUPPORT,
    SAMPLED_ROWS,
    STRAY_SHARE,
)
from gpurange.recognition.foreground.robust import count_between, lowest_level, mean_near, quantile
from gpurange.recognition.foreground.stored_depths import StoredDepths, depth_at
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.support_samples import WIDEST_DROPOUT


class Columns(NamedTuple):
    """A few samples of every column, as (cols, samples) arrays."""

    heights: Array
    """Less their profiles' offsets."""
    offsets: Array
    """Those of the samples' profiles."""
    step: float
    """Rows from one sample to the next."""


def sample_columns(scan: StoredDepths, motion: Motion, longest: float) -> Columns:
    """`longest` is in rows. A scan that is longer than any part may begin and end with a few blank profiles."""
    rows, cols = scan.values.shape
    first, last = 0, rows - 1
    if (1 - 2 * BLANK_RIM) * rows > longest:
        while first < BLANK_RIM * rows and _is_blank(scan, first):
            first += 1
        while last > (1 - BLANK_RIM) * rows and _is_blank(scan, last):
            last -= 1
    count = min(SAMPLED_ROWS, last + 1 - first)
    step = (last - first) / max(count - 1, 1)
    heights, offsets = np.empty((cols, count), np.float32), np.empty((cols, count), np.float32)
    for k in range(count):
        top = max(min(first + int(k * step), last - WIDEST_DROPOUT), 0)
        while top < last and motion.grooves[top]:
            top += 1
        for x in range(cols):
            y = top
            while y < min(top + WIDEST_DROPOUT, last) and np.isnan(depth_at(scan, y, x)):
                y += 1
            heights[x, k], offsets[x, k] = -depth_at(scan, y, x) - motion.offsets[y], motion.offsets[y]
    return Columns(heights, offsets, step)


@borrowing
def _is_blank(scan: StoredDepths, y: int) -> bool:
    returns = 0
    for x in range(scan.values.shape[1]):
        returns += not np.isnan(depth_at(scan, y, x))
    return returns == 0


def fit_section(columns: Columns, motion: Motion, pitch: tuple[float, float]) -> Array:
    """(cols,) float32 heights. `pitch` is the millimetres from one column, and from one row, to the next."""
    heights, tolerance = columns.heights, ON_SUPPORT * motion.spread
    section, lifts = _column_levels(columns, motion.offsets, tolerance)
    _reach_between_parts(section, heights, tolerance)

    # A column is support if it runs the whole length of the scan, or continues the height of one that does.
    unbroken = np.zeros(len(heights), np.bool_)
    if ON_SUPPORT * (motion.spread - motion.noise) < MOST_BOW * len(heights) * pitch[0]:  # or it is a heap, or one part
        for x in range(len(heights)):
            unbroken[x] = _is_unbroken(heights, x, section[x], tolerance, columns.step * pitch[1])
    if 2 * unbroken.sum() < len(unbroken):  # a narrow strip that is mostly covered may be a chain of touching parts
        for x in range(len(heights)):
            unbroken[x] &= _count_near(heights[x], section[x], tolerance + motion.travel) > heights.shape[1] / 2
    belt = _keep_joined(section, lifts, unbroken, tolerance + GENTLE_SLOPE * pitch[0])

    _cover_rails(section, heights, belt, motion.travel, tolerance)
    return section


def _column_levels(columns: Columns, offsets: Array, tolerance: float) -> tuple[Array, Array]:
    """The lowest level that many of each column's samples share, or NaN; and by how much that may overstate it.

    A rail may stand still while the belt bounces, and is then more level as it was scanned than with the offsets taken
    out. It is given the least height that always covers it, and its samples in `columns` are changed to match.
    That lifts it by up to the belt's travel. A wavy belt's column that parts mostly hide can pass for still by chance.
    """
    heights, (cols, samples) = columns.heights, columns.heights.shape
    levels, as_scanned = np.empty(cols, np.float32), np.empty(samples, np.float32)
    lifts, lowest = np.zeros(cols, np.float32), offsets.min()
    travel = offsets.max() - lowest
    for x in range(cols):
        levels[x] = lowest_level(heights[x], tolerance, LEAST_SUPPORT_SHARE)
        agreeing, returns = _count_near(heights[x], levels[x], tolerance), count_between(heights[x], -np.inf, np.inf)
        if agreeing + 1 < returns:
            for k in range(samples):
                as_scanned[k] = heights[x, k] + columns.offsets[x, k] - lowest
            still = lowest_level(as_scanned, tolerance, LEAST_SUPPORT_SHARE)
            if _count_near(as_scanned, still, tolerance) > agreeing + 1 and still < levels[x] + travel + tolerance:
                levels[x], lifts[x] = still, travel
                for k in range(samples):
                    heights[x, k] = as_scanned[k]
        if np.isnan(levels[x]) and returns > (1 - LEAST_SUPPORT_SHARE) * samples:
            top = quantile(heights[x], 1 - STRAY_SHARE)  # a rail that wanders too much to have a common height
            levels[x] = top if top - quantile(heights[x], STRAY_SHARE) < travel + tolerance else np.nan
    return levels, lifts


@borrowing
def _count_near(heights: Array, level: float, tolerance: float) -> int:
    return count_between(heights, level - tolerance, level + tolerance)


@borrowing
def _reach_between_parts(section: Array, columns: Array, tolerance: float) -> None:
    """Where parts cover nearly all of a column, take the few returns that are level with the belt beside it."""
    for direction in (1, -1):
        for n in range(1, len(section)):
            x = n if direction > 0 else len(section) - 1 - n
            beside = section[x - direction]
            stepped = not section[x] < beside + 4 * tolerance
            if stepped and count_between(columns[x], beside - tolerance, beside + tolerance) > 1:
                section[x] = mean_near(columns[x], beside, tolerance)


@borrowing
def _is_unbroken(heights: Array, x: int, level: float, tolerance: float, step: float) -> bool:
    """Whether a column has returns from end to end, but for shadows. `step` is the millimetres between samples."""
    column, missing, shaded = heights[x], 0, 0
    gap, before = 0, np.nan
    for k in range(len(column)):
        if np.isnan(column[k]):
            returns = 0  # beside it, which make it a mere dropout
            for near in range(max(x - WIDEST_DROPOUT, 0), min(x + WIDEST_DROPOUT + 1, len(heights))):
                returns += abs(heights[near, k] - level) < 2 * tolerance
            gap += returns == 0
            continue
        if gap > 0:  # a shadow reaches from something high to the support
            low, high = min(before, column[k]) - level, max(before, column[k]) - level
            if abs(low) < 2 * tolerance < high and (gap - 1) * step < LONGEST_SHADOW * high:
                shaded += gap
            else:
                missing += gap
        gap, before = 0, column[k]
    return missing + gap <= STRAY_SHARE * len(column) and _count_near(column, level, tolerance) > shaded


@borrowing
def _keep_joined(section: Array, lifts: Array, unbroken: Array, tolerance: float) -> tuple[int, int]:
    """Blank each run of columns that continue each other, if none of them is unbroken. Returns the widest run left.

    A step that only the `lifts` of `_column_levels` make ends no run.
    """
    start, last, slope, proven, widest = 0, -1, 0.0, False, (0, 0)
    for x in range(len(section)):
        if np.isnan(section[x]):
            continue
        rise = (section[x] - section[last]) / (x - last) if last >= 0 and x - last <= WIDEST_DROPOUT + 1 else np.nan
        allowed = tolerance + abs(lifts[x] - lifts[last])
        if not (abs(rise) < allowed or abs(rise - slope) < allowed):
            if not proven:
                section[start:x] = np.nan
            start, proven = x, False
        last, slope, proven = x, rise, proven or unbroken[x]
        if proven and x + 1 - start > widest[1] - widest[0]:
            widest = start, x + 1
    if not proven:
        section[start:] = np.nan
    return widest


@borrowing
def _cover_rails(section: Array, heights: Array, belt: tuple[int, int], travel: float, tolerance: float) -> None:
    """Raise each column beside the belt's, and well above or below its edge, to the top of its wandering.

    A rail shares the sensor's shake but not the belt's bounce, so no one height fits it, with the offsets or without.
    """
    start, stop = belt
    for x in range(len(section) if stop > start else 0):
        level, edge = section[x], section[min(max(x, start), stop - 1)]
        if abs(level - edge) > travel + tolerance and count_between(heights[x], level + tolerance, level + travel) > 2:
            for height in heights[x]:
                if section[x] < height < level + travel:
                    section[x] = height
