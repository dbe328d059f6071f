"""The support under a line profiler: height(row, col) = section(col) + offset(row).

Each row of a height map is one profile. The cross-section holds the belt's crown or sag and its rails, which are the
same in every profile. The offset holds the belt's slope, and its shake and bounce, which lift the parts too.
Heights here are negated depths, in millimetres.
"""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.crossings import bridge_crossings
from gpurange.recognition.foreground.parameters import (
    EDGE_BLUR,
    LEAST_SUPPORT_SHARE,
    MOST_BOW,
    MOST_ROUNDS,
    ON_SUPPORT,
    SAMPLED_ROWS,
    SETTLED,
    STILLNESS,
    STRAY_SHARE,
    SUPPORT_SAMPLES,
)
from gpurange.recognition.foreground.robust import (
    count_between,
    least_squares,
    lowest_level,
    mean_near,
    quantile,
    spread_about,
)
from gpurange.recognition.foreground.stored_depths import StoredDepths, depth_at
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.support_samples import WIDEST_DROPOUT

_APART = 2 * EDGE_BLUR


class Motion(NamedTuple):
    """How the belt's height changes from profile to profile."""

    offsets: Array
    shake: Array
    """The offsets less their slope and bow, which may be the shape of a table and do not bend a part on it."""
    spread: float
    """The standard deviation of the belt about its section and these offsets."""
    travel: float
    """From the least offset to the greatest, without the slope."""
    noise: float
    """The sensor's, within a profile."""
    grooves: Array
    """Whether each profile lies in a groove across the belt, such as a hinge between two slats."""
    crossings: Array
    """The height over the belt of whatever takes up each profile's whole width. It is 0 for the belt itself,
    and NaN in a shadow."""


def sample_profiles(scan: StoredDepths) -> tuple[Array, Array]:
    """(rows, SUPPORT_SAMPLES) heights, and their columns. A column with few returns gives way to one beside it."""
    rows, cols = scan.values.shape
    columns = np.empty(min(SUPPORT_SAMPLES, cols), np.int64)
    for j in range(len(columns)):
        first, most = (2 * j + 1) * cols // (2 * len(columns)), -1
        for x in range(first, min(first + WIDEST_DROPOUT + 1, cols)):
            returns = 0
            for y in range(0, rows, (rows // 16) | 1):
                returns += not np.isnan(depth_at(scan, y, x))
            if returns > 2 * most:
                columns[j], most = x, returns
    heights = np.empty((rows, len(columns)), np.float32)
    for y in range(rows):
        for j in range(len(columns)):
            heights[y, j] = -depth_at(scan, y, columns[j])
    return heights, columns


def noise_within_profiles(scan: StoredDepths, whole: float) -> float:
    """From second differences along rows. `whole`, the noise of the scan as an image, may include the shake."""
    rows, cols = scan.values.shape
    total, count = 0.0, 0
    for y in range(0, rows, rows // 32 + 1):
        for x in range(0, cols - 2 * _APART, cols // 32 + 1):
            bend = depth_at(scan, y, x) - 2 * depth_at(scan, y, x + _APART) + depth_at(scan, y, x + 2 * _APART)
            if bend**2 < 6 * (ON_SUPPORT * whole) ** 2:
                total, count = total + bend**2 / 6, count + 1
    return min(np.sqrt(total / count), whole) if count >= 32 else whole


def fit_motion(heights: Array, noise: float, width: float) -> Motion:
    """From `sample_profiles`, which it overwrites. `noise` is the sensor's and `width` the scan's, in millimetres."""
    rows = _rows_with_returns(heights)
    uncovered, covered = _without_parts(heights, noise)
    slope = _median_slope(uncovered, rows)
    for y in range(len(heights)):
        for j in range(heights.shape[1]):
            heights[y, j] -= slope * y
            uncovered[y, j] -= slope * y

    # The offsets come from the columns that move with the belt, and of those from the ones that parts cover least.
    spreads = _column_spreads(uncovered, rows, noise)
    spread, clear = max(noise, quantile(spreads, 0.5)), np.empty(len(spreads), np.bool_)
    for j in range(len(spreads)):
        if STILLNESS * spreads[j] < spread:
            heights[:, j], covered[j] = np.nan, np.nan
    most = quantile(covered, LEAST_SUPPORT_SHARE) + STRAY_SHARE * len(heights)
    for j in range(len(spreads)):
        clear[j] = covered[j] <= most

    # Alternate between the section and the offsets on a few rows. The tolerance narrows as the bounce is explained,
    # which takes more rounds when the bounce is far larger than the noise.
    section, offsets = np.zeros(heights.shape[1], np.float32), np.zeros(len(heights), np.float32)
    column, misses = np.empty(len(rows), np.float32), np.empty((len(rows), len(section)), np.float32)
    for round in range(2 * MOST_ROUNDS):
        for j in range(len(section)):
            for k in range(len(rows)):
                column[k] = heights[rows[k], j] - np.nan_to_num(offsets[rows[k]])
            section[j] = lowest_level(column, ON_SUPPORT * spread, LEAST_SUPPORT_SHARE)
        for k in range(len(rows)):
            offsets[rows[k]] = _offset(heights[rows[k]], section, clear, spread, round > 0, misses[k])
        before, spread = spread, max(noise, spread_about(misses.ravel(), 0.0))
        if round >= MOST_ROUNDS - 1 and spread > (1 - SETTLED) * before:
            break
    profile, crossings = np.empty(len(section), np.float32), np.empty(len(heights), np.float32)
    belt_columns = count_between(section, -np.inf, np.inf)
    for y in range(len(heights)):
        offsets[y] = _offset(heights[y], section, clear, spread, True, profile)
        spans_the_belt = 2 * count_between(profile, -np.inf, np.inf) > belt_columns
        crossings[y] = offsets[y] if spans_the_belt else np.nan

    grooves = bridge_crossings(offsets, spread, MOST_BOW * width)
    for y in range(len(offsets)):
        crossings[y] -= offsets[y]
    shake = _less_slope_and_bow(offsets)
    if spread_about(shake, 0.0) < noise / 2 and max(shake.max(), -shake.min()) < 2 * noise:
        shake[:] = 0  # it is the error of the offsets, and would only add to the noise
    travel = offsets.max() - offsets.min()
    for y in range(len(offsets)):
        offsets[y] += slope * y
    return Motion(offsets, shake, spread, travel, noise, grooves, crossings)


def _rows_with_returns(heights: Array) -> Array:
    """At most SAMPLED_ROWS of them, evenly spread."""
    seen, count = np.empty(len(heights), np.int64), 0
    for y in range(len(heights)):
        seen[count] = y
        count += count_between(heights[y], -np.inf, np.inf) > 0
    rows = np.empty(min(count, SAMPLED_ROWS), np.int64)
    for k in range(len(rows)):
        rows[k] = seen[k * count // len(rows)]
    return rows


def _partner(k: int, count: int) -> int:
    """Another of so many rows, at a distance that varies, so that no period of the bounce is favoured."""
    return (k + 1 + count // 8 + 7 * k % (count // 2 + 1)) % count


def _median_slope(heights: Array, rows: Array) -> float:
    """Millimetres a row, by Theil and Sen's estimator."""
    slopes = np.empty((len(rows), heights.shape[1]), np.float32)
    for k in range(len(rows)):
        first, second = rows[k], rows[_partner(k, len(rows))]
        for j in range(heights.shape[1]):
            slopes[k, j] = (heights[second, j] - heights[first, j]) / (second - first)
    return np.nan_to_num(quantile(slopes.ravel(), 0.5))


def _column_spreads(heights: Array, rows: Array, noise: float) -> Array:
    """The standard deviation of each column, or NaN. It is that of the bounce, unless the column stands still."""
    spreads, changes = np.full(heights.shape[1], np.nan, np.float32), np.empty(len(rows), np.float32)
    for j in range(len(spreads)):
        for k in range(len(rows)):
            changes[k] = (heights[rows[_partner(k, len(rows))], j] - heights[rows[k], j]) / np.sqrt(2)
        if count_between(changes, -np.inf, np.inf) > len(rows) / 4:
            spreads[j] = max(noise, spread_about(changes, 0.0))
    return spreads


def _without_parts(heights: Array, noise: float) -> tuple[Array, Array]:
    """The heights with NaN between each part's edges, and the number of NaN in each column.

    Levels alone cannot tell a thin part from the bounce, but an edge is a step that the rest of its profile lacks.
    """
    rows, cols = heights.shape
    steps, last = np.empty((rows, cols), np.float32), np.full(cols, np.nan, np.float32)
    for y in range(rows):
        for j in range(cols):
            steps[y, j] = heights[y, j] - last[j]
            last[j] = last[j] if np.isnan(heights[y, j]) else heights[y, j]
    usual = ON_SUPPORT * max(np.sqrt(2) * noise, spread_about(steps.ravel()[:: (rows // 32) | 1].copy(), 0.0))
    uncovered = np.empty((rows, cols), np.float32)
    edge, over, covered = 2 * ON_SUPPORT * noise, np.zeros(cols, np.float32), np.zeros(cols, np.float32)
    for y in range(rows):
        motion = mean_near(steps[y], mean_near(steps[y], 0.0, usual), edge)
        if np.isnan(motion):  # a peak of the shake; what is larger still is the edge of something as wide as the belt
            motion = np.nan_to_num(mean_near(steps[y], mean_near(steps[y], 0.0, 2 * usual), edge))
        for j in range(cols):
            step = steps[y, j] - motion
            if abs(over[j] + step) < edge:
                over[j] = 0.0
            elif abs(step) > edge:
                over[j] += step
            uncovered[y, j] = heights[y, j] if over[j] == 0 else np.nan
            covered[j] += np.isnan(uncovered[y, j])
    return uncovered, covered


@borrowing
def _offset(profile: Array, section: Array, clear: Array, spread: float, refine: bool, misses: Array) -> float:
    """Of one profile over the section, from the clear columns and then, to `refine` it, from all that agree.

    Fills `misses` with what is left in those columns.
    """
    for j in range(len(section)):
        misses[j] = profile[j] - section[j] if clear[j] else np.nan
    offset = lowest_level(misses, ON_SUPPORT * spread, LEAST_SUPPORT_SHARE)
    if refine:
        for j in range(len(section)):
            misses[j] = profile[j] - section[j]
        agreeing = count_between(misses, offset - ON_SUPPORT * spread, offset + ON_SUPPORT * spread)
        if agreeing < LEAST_SUPPORT_SHARE * count_between(misses, -np.inf, np.inf):  # spikes, or no returns at all
            offset = lowest_level(misses, ON_SUPPORT * spread, LEAST_SUPPORT_SHARE)
        offset = mean_near(misses, offset, ON_SUPPORT * spread)
    for j in range(len(section)):
        misses[j] -= offset
    return offset


def _less_slope_and_bow(offsets: Array) -> Array:
    terms, targets = np.empty((len(offsets), 3)), np.empty(len(offsets))
    for y in range(len(offsets)):
        place = y / len(offsets)
        terms[y, 0], terms[y, 1], terms[y, 2], targets[y] = 1.0, place, place * place, offsets[y]
    c, rest = least_squares(terms, targets), np.empty(len(offsets), np.float32)
    for y in range(len(offsets)):
        rest[y] = offsets[y] - (c[0] + c[1] * terms[y, 1] + c[2] * terms[y, 2])
    return rest
