"""The waves that a support's overall shape leaves unexplained, its roughness, and the faces that stand on it."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.parameters import (
    FACE_CLEARANCE,
    GENTLE_SLOPE,
    MOST_ROUNDS,
    ON_SUPPORT,
    RELIEF_RADIUS,
    SETTLED,
)
from gpurange_kernels.runtime.language import Array


class Relief(NamedTuple):
    """The arrays are on the grid of samples, and lengths are millimetres."""

    waves: Array
    """The support's height over its overall shape. It fades to 0 under an object."""
    roughness: Array
    level: Array
    """Whether each sample is on the support."""
    standing: Array
    """For each label, whether its face is clear of the support."""


def fit_relief(heights: Array, labels: Array, is_wall: Array, spread: float, noise: float, spacing: float) -> Relief:
    """`heights` are the samples' over the overall shape, and `spread` is their standard deviation on the support.

    Each round takes the samples near the surface so far, and averages them locally. No roughness is below `noise`.
    `spacing` is the distance between samples. `is_wall` marks the labels of faces that are too steep to be support.
    """
    # A precise sensor shows waves that are many times its noise, but also tells their bends from an object's edge.
    # A second difference, h0 - 2 h1 + h2, has 1 + 4 + 1 times the variance of one height.
    bend = ON_SUPPORT * np.sqrt(6) * noise
    bend = bend if bend < GENTLE_SLOPE * spacing else 0.0
    standing = _standing_faces(heights, labels, len(is_wall) - 1, spread, bend)
    excluded = standing | is_wall
    continued = _continued(heights, labels, excluded, spread, bend)
    waves, roughness = np.zeros(heights.shape, np.float32), np.full(heights.shape, spread, np.float32)
    weights, values = np.empty(heights.shape, np.float32), np.empty(heights.shape, np.float32)
    level, free = np.zeros(heights.shape, np.bool_), np.empty(heights.shape, np.bool_)
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            free[i, j] = not excluded[labels[i, j]]
    for round in range(MOST_ROUNDS):
        changed = 0
        for i in range(heights.shape[0]):
            for j in range(heights.shape[1]):
                near = continued[i, j] | (abs(heights[i, j] - waves[i, j]) < np.float32(ON_SUPPORT) * roughness[i, j])
                is_level = near & free[i, j]
                changed += is_level != level[i, j]
                level[i, j] = weights[i, j] = is_level
                values[i, j] = heights[i, j] if is_level else np.float32(0)
        if round > 0 and changed <= SETTLED * level.size:
            break
        counts = _box_sums(weights)
        waves = _local_means(values, counts, 0.0)
        roughness = _local_roughness(heights, waves, level, counts, spread, noise)
    return Relief(waves, roughness, level, standing)


def _local_roughness(heights: Array, waves: Array, level: Array, counts: Array, spread: float, noise: float) -> Array:
    """The root mean square about the waves of the `level` samples. Where there are none, it is `spread`."""
    squares, by_column = np.empty(heights.shape, np.float32), np.zeros(heights.shape[1], np.float32)
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            miss = heights[i, j] - waves[i, j] if level[i, j] else np.float32(0)
            squares[i, j] = miss * miss
            by_column[j] += miss * miss
    roughness = _local_means(squares, counts, spread**2)
    # A local variance is too often small by chance, so none is taken to be below that of the whole support.
    least = np.float32(max(by_column.sum() / max(level.sum(), 1), noise**2))
    flat = roughness.ravel()
    for n in range(len(flat)):
        flat[n] = np.sqrt(max(flat[n], least))
    return roughness


def _continued(heights: Array, labels: Array, excluded: Array, spread: float, bend: float) -> Array:
    """The samples on the overall shape, and those that continue a line of two such with less than this bend."""
    rows, cols = heights.shape
    reached = np.empty((rows, cols), np.bool_)
    for i in range(rows):
        for j in range(cols):
            reached[i, j] = bend > 0 and abs(heights[i, j]) < ON_SUPPORT * spread and not excluded[labels[i, j]]
    for sweep in range(3 if bend > 0 else 0):
        step = 1 if sweep % 2 else -1  # up and left, or down and right
        for n in range(rows):
            i = n if step > 0 else rows - 1 - n
            for m in range(cols):
                j = m if step > 0 else cols - 1 - m
                if reached[i, j] or excluded[labels[i, j]]:
                    continue
                if n > 1 and reached[i - step, j] and reached[i - 2 * step, j]:
                    reached[i, j] = abs(heights[i, j] - 2 * heights[i - step, j] + heights[i - 2 * step, j]) < bend
                if m > 1 and reached[i, j - step] and reached[i, j - 2 * step]:
                    reached[i, j] |= abs(heights[i, j] - 2 * heights[i, j - step] + heights[i, j - 2 * step]) < bend
    return reached


def _standing_faces(heights: Array, labels: Array, faces: int, spread: float, bend: float) -> Array:
    """Those that are clearly raised, nearly all over, and step down to the support. The crest of a wave does not.

    `bend` is how large a precise sensor's noise may make a second difference. It is 0 for any other sensor.
    """
    counts, raised, sums = np.zeros(faces + 1), np.zeros(faces + 1), np.zeros(faces + 1)
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            label, height = labels[i, j], heights[i, j]
            if label > 0 and np.isfinite(height):
                counts[label] += 1
                sums[label] += height
                raised[label] += height > spread
    steps, standing = _steps_down(heights, labels, faces, spread, bend), np.zeros(faces + 1, np.bool_)
    for label in range(1, faces + 1):
        mean, few = sums[label] / counts[label], 2 * ON_SUPPORT / np.sqrt(counts[label])
        clear = mean > max(FACE_CLEARANCE, few) * spread and raised[label] > 0.75 * counts[label]
        tall = mean > 2 * ON_SUPPORT * spread and bend == 0
        standing[label] = clear and (tall or steps[label] > 0.5 * mean)
    return standing


def _steps_down(heights: Array, labels: Array, faces: int, spread: float, bend: float) -> Array:
    """For each face, the mean step from its raised samples down to the support; NaN if it borders on none.

    A face need not end at an edge: removing a background leaves the crests of waves as faces. A precise sensor can
    tell these from objects, in two ways. A step is measured from where the support's slope leads: h0 - (2 h1 - h2),
    with h1 and h2 the next two samples outward. And the lesser of the means along columns and along rows is taken,
    since an error in a profiler's cross-section, or in a profile's offset, makes a step in one direction only.
    A mean of n such steps that is within the noise, `bend` / sqrt(n), counts as none.
    """
    (rows, cols), tolerance, precise = heights.shape, ON_SUPPORT * spread, bend > 0
    borders, sums = np.zeros((faces + 1, 2)), np.zeros((faces + 1, 2))
    for i in range(rows):
        for j in range(cols):
            label = labels[i, j]
            if label == 0 or not heights[i, j] > spread:
                continue
            for down, across in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                y, x = min(max(i + down, 0), rows - 1), min(max(j + across, 0), cols - 1)
                if labels[y, x] != label and abs(heights[y, x]) < tolerance:
                    beyond = heights[min(max(y + down, 0), rows - 1), min(max(x + across, 0), cols - 1)]
                    slope = heights[y, x] - beyond if precise and abs(beyond) < tolerance else 0.0
                    direction = abs(across) if precise else 0
                    borders[label, direction] += 1
                    sums[label, direction] += heights[i, j] - (heights[y, x] + slope)
    steps = np.empty(faces + 1)
    for label in range(faces + 1):
        along_columns = _significant_mean(sums[label, 0], borders[label, 0], bend)
        steps[label] = np.fmin(along_columns, _significant_mean(sums[label, 1], borders[label, 1], bend))
    return steps


def _significant_mean(total: float, count: float, error: float) -> float:
    """Of values that may each be off by `error`: 0 if that could explain it, and NaN if there are none."""
    mean = total / count
    return 0.0 if abs(mean) < error / np.sqrt(count) else mean


def _local_means(values: Array, counts: Array, default: float) -> Array:
    """Over a square about each sample. `counts` are the `_box_sums` of the samples that count; other values are 0."""
    (rows, cols), pitch = values.shape, values.shape[1] + RELIEF_RADIUS
    sums, means = _box_sums(values), np.empty(values.shape, np.float32)
    for n in range(len(sums)):
        sums[n] = sums[n] / counts[n] if counts[n] > 0 else np.float32(default)
    for i in range(rows):
        row = sums[i * pitch :]
        for j in range(cols):
            means[i, j] = row[j]
    return means


def _box_sums(values: Array) -> Array:
    """Flat, with RELIEF_RADIUS spare numbers after each row. One long loop vectorises far better than short ones."""
    radius = RELIEF_RADIUS
    (rows, cols), pitch = values.shape, values.shape[1] + radius
    padded = np.zeros((rows + 2 * radius) * pitch + 2 * radius, np.float32)
    for i in range(rows):
        row = padded[(i + radius) * pitch + radius :]
        for j in range(cols):
            row[j] = values[i, j]
    return _window_sums(_window_sums(padded, 2 * radius + 1, pitch), 2 * radius + 1, 1)


def _window_sums(values: Array, count: int, stride: int) -> Array:
    """sums[n] = values[n] + values[n + stride] + ..., with `count` terms."""
    sums = np.zeros(len(values) - (count - 1) * stride, np.float32)
    for term in range(count):
        shifted = values[term * stride :]
        for n in range(len(sums)):
            sums[n] += shifted[n]
    return sums
