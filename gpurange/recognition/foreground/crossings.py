"""Telling a belt's motion from what crosses its whole width: a wide part, a strip, a cleat, or a groove in the belt.

Each of these changes the offset of its profiles, as a jolt does. But a belt moves continuously and not far, and swings
back past its rest after a jolt, while an edge is a step from one profile to the next. Heights are millimetres.
"""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.parameters import JOLT_PROFILES, LEAST_SUPPORT_SHARE, ON_SUPPORT
from gpurange.recognition.foreground.robust import quantile, spread_about
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array

_LONGEST_STRIP = 4 * JOLT_PROFILES


class _Profiles(NamedTuple):
    """Those whose offset is known."""

    rows: Array
    heights: Array
    steps: Array
    """Up to each from the one before. The first is 0, and so is one more at the end."""
    edge: float
    """A larger step is neither noise nor shake."""


def bridge_crossings(offsets: Array, spread: float, largest_bounce: float) -> Array:
    """Replace the offsets that are not the belt's, or are NaN. Returns whether each profile lies in a groove.

    `spread` is the standard deviation of the belt's surface.
    """
    profiles, in_groove = _known_profiles(offsets, spread), np.zeros(len(offsets), np.bool_)
    grooves = _short_ridges(profiles, -1, JOLT_PROFILES)
    if grooves.any():
        _add_cut_off_ridges(profiles, -1, grooves)
    for n in range(len(grooves)):
        if grooves[n]:
            in_groove[profiles.rows[n]], offsets[profiles.rows[n]] = True, np.nan

    profiles = _known_profiles(offsets, spread)
    strips, plateaus = _short_ridges(profiles, 1, _LONGEST_STRIP), _plateaus(profiles, largest_bounce)
    _add_cut_off_ridges(profiles, 1, strips)
    for n in range(len(strips)):
        if strips[n] or plateaus[n]:
            offsets[profiles.rows[n]] = np.nan
    _fill_gaps(offsets)
    return in_groove


def _known_profiles(offsets: Array, spread: float) -> _Profiles:
    rows, heights, count = np.empty(len(offsets), np.int64), np.empty(len(offsets), np.float32), 0
    for y in range(len(offsets)):
        rows[count], heights[count] = y, offsets[y]
        count += not np.isnan(offsets[y])
    steps = np.zeros(count + 1, np.float32)
    for n in range(1, count):
        steps[n] = heights[n] - heights[n - 1]
    edge = 2 * ON_SUPPORT * max(spread, spread_about(steps[1:count], 0.0))
    return _Profiles(rows[:count], heights[:count], steps, edge)


def _short_ridges(profiles: _Profiles, sign: int, longest: int) -> Array:
    """The profiles that step up from a belt at rest and soon step down to it again; with a sign of -1, the reverse.

    One profile alone may be a knock on the sensor.
    """
    steps, edge, count = profiles.steps, profiles.edge, len(profiles.heights)
    on_ridge = np.zeros(count, np.bool_)
    for start in range(1, count):
        if sign * steps[start] > edge and _is_at_rest(steps, start, -1, edge):
            for stop in range(start + 2, min(start + longest + 1, count)):
                ends = sign * steps[stop] < -edge and _is_at_rest(steps, stop, 1, edge)
                if ends and _has_steep_sides(profiles.heights[start - 1 : stop + 1], sign):
                    on_ridge[start:stop] = True
    return on_ridge


def _add_cut_off_ridges(profiles: _Profiles, sign: int, on_ridge: Array) -> None:
    """Those at either end of the scan, which show one side only."""
    steps, edge, count = profiles.steps, profiles.edge, len(on_ridge)
    for length in range(1, min(JOLT_PROFILES, count // 2) + 1):
        stop, start = length, count - length
        if sign * steps[stop] < -edge and _is_lone_step(steps, stop, edge):
            on_ridge[:stop] = True
        if sign * steps[start] > edge and _is_lone_step(steps, start, edge):
            on_ridge[start:] = True


@borrowing
def _is_lone_step(steps: Array, n: int, edge: float) -> bool:
    return _is_at_rest(steps, n, -1, edge) and _is_at_rest(steps, n, 1, edge)


@borrowing
def _is_at_rest(steps: Array, n: int, direction: int, edge: float) -> bool:
    """Whether the belt stays within an edge of its height, on one side of step n."""
    moved = 0.0
    for distance in range(1, JOLT_PROFILES + 1):
        if 0 <= n + direction * distance < len(steps):
            moved += steps[n + direction * distance]
            if abs(moved) > edge:
                return False
    return True


@borrowing
def _has_steep_sides(heights: Array, sign: int) -> bool:
    """Whether a ridge gains half of its height within two steps of each end."""
    first, last, peak = sign * heights[0], sign * heights[-1], -np.inf
    for n in range(len(heights)):
        peak = max(peak, sign * heights[n])
    rise, fall = peak - first, peak - last
    return bool(2 * (sign * heights[2] - first) > rise and 2 * (sign * heights[-3] - last) > fall)


def _plateaus(profiles: _Profiles, largest_bounce: float) -> Array:
    """The profiles of each long, raised stretch that steps up at its start or down at its end, or is very high."""
    heights, steps, edge, count = profiles.heights, profiles.steps, profiles.edge, len(profiles.heights)
    levels, edged = np.empty(count, np.float32), np.zeros(count, np.bool_)
    start, flank = 0, 0
    for stop in range(1, count + 1):
        if stop == count or abs(steps[stop]) > edge:
            total = 0.0
            for n in range(start, stop):
                total += heights[n]
            levels[start:stop] = total / (stop - start)
            flat_topped = stop - start > 2 * flank + JOLT_PROFILES  # which the crest of a jolt is not
            edged[start:stop] = flat_topped and (steps[start] > edge or steps[stop] < -edge)
            start, flank = stop, flank + 1 if stop - start == 1 else 0
    belt = quantile(levels, LEAST_SUPPORT_SHARE)
    highest = belt + max(largest_bounce, edge)
    for n in range(count):
        edged[n] = (edged[n] and levels[n] > belt + edge) or heights[n] > highest
    return edged


def _fill_gaps(offsets: Array) -> None:
    """A short run of NaN becomes a straight line between its ends, and any other the median."""
    median, start = np.nan_to_num(quantile(offsets, 0.5)), 0
    for stop in range(len(offsets) + 1):
        if stop == len(offsets) or not np.isnan(offsets[stop]):
            is_short = start > 0 and stop < len(offsets) and stop - start <= _LONGEST_STRIP
            first, last = (offsets[start - 1], offsets[stop]) if is_short else (np.float32(median), np.float32(median))
            for y in range(start, stop):
                offsets[y] = first + (last - first) * (y - start + 1) / (stop - start + 1)
            start = stop + 1
