"""The waves that a support's overall shape leaves unexplained, its roughness, and the faces that stand on it."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.parameters import FACE_CLEARANCE, ON_SUPPORT
from gpurange_kernels.runtime.language import Array

_WAVE_RADIUS, _ROUGHNESS_RADIUS = 2, 4  # samples; a variance needs more of them than a mean
_GENTLE_BEND = 0.15  # the change of slope from one sample to the next that is surely no edge
_PRIOR = 2.0  # samples' worth of belief that there is no wave, and that the roughness is the usual one


class Relief(NamedTuple):
    """The arrays are on the grid of samples, and lengths are millimetres."""

    waves: Array
    """The support's height over its overall shape. It fades to 0 under an object."""
    roughness: Array
    level: Array
    """Whether each sample is on the support."""
    standing: Array
    """For each label, whether its face is clear of the support."""


def fit_relief(heights: Array, labels: Array, faces: int, spread: float, noise: float, spacing: float) -> Relief:
    """`heights` are the samples' over the overall shape, and `spread` is their standard deviation on the support.

    Each round takes the samples near the surface so far, and averages them locally. No roughness is below `noise`.
    `spacing` is the distance between samples.
    """
    # A precise sensor shows waves that are many times its noise, but also tells their bends from an object's edge.
    bend = ON_SUPPORT * np.sqrt(6) * noise
    precise = bend < _GENTLE_BEND * spacing
    standing = _standing_faces(heights, labels, faces, spread, precise)
    continued = _continued(heights, labels, standing, spread, bend if precise else 0.0)
    waves, roughness = np.zeros(heights.shape, np.float32), np.full(heights.shape, spread, np.float32)
    weights, values = np.empty(heights.shape, np.float32), np.empty(heights.shape, np.float32)
    level = np.empty(heights.shape, np.bool_)
    for _ in range(3):
        for i in range(heights.shape[0]):
            for j in range(heights.shape[1]):
                near = continued[i, j] or abs(heights[i, j] - waves[i, j]) < ON_SUPPORT * roughness[i, j]
                level[i, j] = weights[i, j] = near and not standing[labels[i, j]]
                values[i, j] = heights[i, j] if level[i, j] else 0.0
        waves = _local_means(values, weights, _WAVE_RADIUS, 0.0)
        total, count = 0.0, 1e-9
        for i in range(heights.shape[0]):
            for j in range(heights.shape[1]):
                values[i, j] = (heights[i, j] - waves[i, j]) ** 2 if level[i, j] else 0.0
                total, count = total + values[i, j], count + weights[i, j]
        roughness = _local_means(values, weights, _ROUGHNESS_RADIUS, spread**2)
        least = max(total / count, noise**2)  # a local variance is too often small by chance
        for i in range(heights.shape[0]):
            for j in range(heights.shape[1]):
                roughness[i, j] = np.sqrt(max(roughness[i, j], least))
    return Relief(waves, roughness, level, standing)


def _continued(heights: Array, labels: Array, standing: Array, spread: float, bend: float) -> Array:
    """The samples on the overall shape, and those that continue a line of two such with less than this bend."""
    rows, cols = heights.shape
    reached = np.empty((rows, cols), np.bool_)
    for i in range(rows):
        for j in range(cols):
            reached[i, j] = bend > 0 and abs(heights[i, j]) < ON_SUPPORT * spread and not standing[labels[i, j]]
    for sweep in range(3 if bend > 0 else 0):
        step = 1 if sweep % 2 else -1  # up and left, or down and right
        for n in range(rows):
            i = n if step > 0 else rows - 1 - n
            for m in range(cols):
                j = m if step > 0 else cols - 1 - m
                if reached[i, j] or standing[labels[i, j]]:
                    continue
                if n > 1 and reached[i - step, j] and reached[i - 2 * step, j]:
                    reached[i, j] = abs(heights[i, j] - 2 * heights[i - step, j] + heights[i - 2 * step, j]) < bend
                if m > 1 and reached[i, j - step] and reached[i, j - 2 * step]:
                    reached[i, j] |= abs(heights[i, j] - 2 * heights[i, j - step] + heights[i, j - 2 * step]) < bend
    return reached


def _standing_faces(heights: Array, labels: Array, faces: int, spread: float, precise: bool) -> Array:
    """Those that are clearly raised, nearly all over, and step down to the support. The crest of a wave does not."""
    counts, raised, sums = np.zeros(faces + 1), np.zeros(faces + 1), np.zeros(faces + 1)
    borders, steps = np.zeros(faces + 1), np.zeros(faces + 1)
    rows, cols = heights.shape
    for i in range(rows):
        for j in range(cols):
            label, height = labels[i, j], heights[i, j]
            if label > 0 and np.isfinite(height):
                counts[label] += 1
                sums[label] += height
                if height > spread:
                    raised[label] += 1
                    for y, x in (
                        (max(i - 1, 0), j),
                        (min(i + 1, rows - 1), j),
                        (i, max(j - 1, 0)),
                        (i, min(j + 1, cols - 1)),
                    ):
                        if labels[y, x] != label and abs(heights[y, x]) < ON_SUPPORT * spread:
                            borders[label] += 1
                            steps[label] += height - heights[y, x]
    standing = np.zeros(faces + 1, np.bool_)
    for label in range(1, faces + 1):
        mean, few = sums[label] / counts[label], 2 * ON_SUPPORT / np.sqrt(counts[label])
        clear = mean > max(FACE_CLEARANCE, few) * spread and raised[label] > 0.75 * counts[label]
        tall = mean > 2 * ON_SUPPORT * spread and not precise
        standing[label] = clear and (tall or steps[label] > 0.5 * mean * borders[label])
    return standing


def _local_means(values: Array, weights: Array, radius: int, prior: float) -> Array:
    """Over a square about each sample. `values` are 0 where their weights are."""
    means, counts = _box_sums(values, radius), _box_sums(weights, radius)
    for i in range(means.shape[0]):
        for j in range(means.shape[1]):
            # The prior only fills in for missing samples, or it would flatten the waves.
            missing = max(np.float32(_PRIOR) - counts[i, j], np.float32(0))
            means[i, j] = (means[i, j] + missing * np.float32(prior)) / (counts[i, j] + missing)
    return means


def _box_sums(values: Array, radius: int) -> Array:
    rows, cols = values.shape
    sums, tall = np.zeros((rows, cols), np.float32), np.empty(cols + 2 * radius, np.float32)
    for i in range(rows):
        tall[:] = 0
        middle, out = tall[radius:], sums[i]
        for y in range(max(i - radius, 0), min(i + radius + 1, rows)):
            row = values[y]
            for j in range(cols):
                middle[j] += row[j]
        for shift in range(2 * radius + 1):
            shifted = tall[shift:]
            for j in range(cols):
                out[j] += shifted[j]
    return sums
