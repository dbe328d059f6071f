"""A scan's support as one surface, whether a profiler or a camera saw it, and the plane under any part of it."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.parameters import (
    FEWEST_SAMPLES,
    LEAST_SUPPORT_SHARE,
    MOST_BOW,
    ON_SUPPORT,
    PIXEL_CLEARANCE,
)
from gpurange.recognition.foreground.relief import Relief, fit_relief
from gpurange.recognition.foreground.robust import count_between, least_squares, quantile, spread_about
from gpurange.recognition.foreground.samples import Samples, extents, point_of, spacing_of
from gpurange.recognition.parameters import OVERSIZE
from gpurange_kernels.foreground import Plane
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import cross, dot, minus, perpendicular, plus, times

FACING = Plane((0.0, 0.0, -1.0), 0.0)
"""Heights over this plane are negated depths."""


class Support(NamedTuple):
    """The plane `normal · x = offset` that an object rests on. The normal is a unit vector toward the sensor."""

    normal: Array
    offset: float
    roughness: float
    """The root mean square distance of the support's returns from the plane."""


class LocalPlane(NamedTuple):
    """A `Support`, in compiled code."""

    plane: Plane
    roughness: float
    """NaN if there is no support."""


class Surface(NamedTuple):
    """The support's height over `plane` at a pixel is section[col] + offsets[row] + relief, in millimetres."""

    plane: Plane
    section: Array
    """NaN in a column that has no support."""
    offsets: Array
    shake: Array
    """The part of the offsets that is motion, and has been taken out of the samples."""
    relief: Relief


@borrowing
def _height_over_plane(surface: Surface, samples: Samples, i: int, j: int) -> float:
    return dot(point_of(samples, i, j), surface.plane.normal) - surface.plane.offset


@borrowing
def _overall_height(section: Array, offsets: Array, shake: Array, samples: Samples, i: int, j: int) -> float:
    """The support's at a sample, without its relief."""
    return section[samples.cols[i, j]] + offsets[samples.rows[i, j]] - shake[samples.rows[i, j]]


def level_still_columns(samples: Samples, section: Array, offsets: Array, shake: Array, tolerance: float) -> Array:
    """Move the samples of what stands still beside the belt up onto the section.

    The section there is only an upper bound, which they touch when the belt is lowest. They would drag the relief down.
    Returns, for each column of samples, whether it was moved.
    """
    rows, cols = samples.labels.shape
    depths, travel = np.empty(rows, np.float32), offsets.max() - offsets.min()
    is_levelled = np.zeros(cols, np.bool_)
    for j in range(cols):
        for i in range(rows):
            depths[i] = samples.points[i, j, 2] + _overall_height(section, offsets, shake, samples, i, j)
        if count_between(depths, tolerance, travel + tolerance) > 2 * LEAST_SUPPORT_SHARE * rows:
            is_levelled[j] = True
            for i in range(rows):
                if 0 < depths[i] < travel + tolerance:
                    samples.points[i, j, 2] -= depths[i]
    return is_levelled


def allow_for_unmeasured_waves(relief: Relief, samples: Samples, is_levelled: Array, rim: Array, spread: float) -> None:
    """Raise the roughness to `spread` in the columns of samples that cannot show the support's waves.

    The usual roughness is what remains once the waves are fitted, whereas `spread` includes them. They cannot be fitted
    where the samples were moved onto the section (`is_levelled`, for each column of samples), or lie beneath a widened
    step (`rim`, for each column of pixels). A crest that runs into a rail would otherwise be an object.
    """
    roughness, last = relief.roughness, len(is_levelled) - 1
    for j in range(last + 1):
        if is_levelled[j] or rim[samples.cols[0, j]]:
            # Pixels beyond the outermost samples extrapolate from the last two, so the roughness must not fall there.
            start, stop = 0 if j == 1 else j, last + 1 if j == last - 1 else j + 1
            for i in range(len(roughness)):
                for k in range(start, stop):
                    roughness[i, k] = max(roughness[i, k], spread)


def belt_surface(
    samples: Samples, section: Array, offsets: Array, shake: Array, faces: int, spread: float, noise: float
) -> Surface:
    """Add its relief to a profiler's support."""
    heights: Array = np.empty(samples.labels.shape, np.float32)
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            heights[i, j] = -samples.points[i, j, 2] - _overall_height(section, offsets, shake, samples, i, j)
    no_walls = np.zeros(faces + 1, np.bool_)  # the section follows the belt's rails too
    relief = fit_relief(heights, samples.labels, no_walls, spread, noise, spacing_of(samples))
    return Surface(Plane((0.0, 0.0, -1.0), 0.0), section, offsets, shake, relief)


def no_surface(samples: Samples, shape: tuple[int, int], faces: int, noise: float) -> Surface:
    """For a scan of (rows, cols) pixels that shows no support."""
    grid, still = samples.labels.shape, np.zeros(shape[0], np.float32)
    waves, roughness = np.zeros(grid, np.float32), np.full(grid, noise, np.float32)
    relief = Relief(waves, roughness, np.zeros(grid, np.bool_), np.zeros(faces + 1, np.bool_))
    return Surface(Plane((0.0, 0.0, -1.0), 0.0), np.full(shape[1], np.nan, np.float32), still, still, relief)


def heights_over(surface: Surface, strides: tuple[int, int], samples: Samples) -> tuple[Array, Array]:
    """Each sample's height over the support, and whether that is clear of it. `strides` are the relief's own.

    The height is infinite for a return in a scan that has no support.
    """
    relief, is_absent = surface.relief, count_between(surface.section, -np.inf, np.inf) == 0
    heights: Array = np.empty(samples.labels.shape, np.float32)
    raised = np.empty(heights.shape, np.bool_)
    down, across = samples.strides
    nearest_columns = np.empty(heights.shape[1], np.int64)
    for j in range(heights.shape[1]):
        nearest_columns[j] = min((j * across + across // 2) // strides[1], relief.waves.shape[1] - 1)
    for i in range(heights.shape[0]):
        k = min((i * down + down // 2) // strides[0], relief.waves.shape[0] - 1)
        for j in range(heights.shape[1]):
            m = nearest_columns[j]
            support = _overall_height(surface.section, surface.offsets, surface.shake, samples, i, j)
            height = _height_over_plane(surface, samples, i, j) - support - relief.waves[k, m]
            heights[i, j] = samples.depths[i, j] + np.inf if is_absent else height
            raised[i, j] = heights[i, j] > PIXEL_CLEARANCE * relief.roughness[k, m]
    return heights, raised


def oversize_faces(samples: Samples, is_raised: Array, faces: int, longest: float) -> Array:
    """For each label, whether its samples above the support reach farther than any part."""
    groups, counts, raised = np.full(is_raised.shape, -1), np.zeros(faces + 1), np.zeros(faces + 1)
    for i in range(is_raised.shape[0]):
        for j in range(is_raised.shape[1]):
            label = samples.labels[i, j]
            counts[label] += 1
            if is_raised[i, j] and label > 0:
                groups[i, j] = label
                raised[label] += 1
    lengths, oversize = extents(samples, groups, faces + 1), np.empty(faces + 1, np.bool_)
    for label in range(faces + 1):  # a few spikes on the floor's own face do not count
        oversize[label] = lengths[label] > OVERSIZE * longest and 4 * raised[label] > counts[label]
    return oversize


def plane_under(surface: Surface, samples: Samples, window: tuple[int, int, int, int]) -> LocalPlane:
    """The plane of the support in and about a window (top, bottom, left, right) of pixels."""
    rows, cols = samples.labels.shape
    down, across = samples.strides
    top, bottom, left, right = window[0] // down, window[1] // down + 1, window[2] // across, window[3] // across + 1
    # Where the belt returns nothing, the nearest samples may all be on its rails, which are no guide to its height.
    beneath = surface.section[window[2] : window[3]].copy()
    supported = count_between(beneath, -np.inf, np.inf)
    own_level, first, last = quantile(beneath, 0.5), samples.rays[0, 0], samples.rays[0, -1]
    breadth = np.hypot(last[0] - first[0], last[1] - first[1])  # of a height map; a camera's section is level
    places, count, margin = np.empty((rows * cols, 2), np.int64), 0, 0
    while count < FEWEST_SAMPLES and margin < max(rows, cols):
        count, margin = 0, 2 * margin + 1
        for i in range(max(top - margin, 0), min(bottom + margin, rows)):
            for j in range(max(left - margin, 0), min(right + margin, cols)):
                is_on_rail = abs(surface.section[samples.cols[i, j]] - own_level) > MOST_BOW * breadth
                if surface.relief.level[i, j] and not is_on_rail:
                    places[count, 0], places[count, 1], count = i, j, count + 1
    if count < FEWEST_SAMPLES or 2 * supported < window[3] - window[2]:
        return LocalPlane(surface.plane, np.nan)
    return _plane_of_most(surface, samples, places[:count])


def _plane_of_most(surface: Surface, samples: Samples, places: Array) -> LocalPlane:
    """Of the fitted surface at these samples, leaving out the few that are on a rail."""
    up, relief, count = surface.plane.normal, surface.relief, len(places)
    first = perpendicular(up)
    second = cross(up, first)
    middle, roughness = (0.0, 0.0, 0.0), 0.0
    for n in range(count):
        middle = plus(middle, times(point_of(samples, places[n, 0], places[n, 1]), 1 / count))
        roughness += relief.roughness[places[n, 0], places[n, 1]] / count
    terms, heights, misses = np.empty((count, 3)), np.empty(count), np.empty(count, np.float32)
    for n in range(count):
        i, j = places[n, 0], places[n, 1]
        point = minus(point_of(samples, i, j), middle)
        terms[n, 0], terms[n, 1], terms[n, 2] = dot(point, first), dot(point, second), 1.0
        heights[n] = (
            _overall_height(surface.section, surface.offsets, surface.shake, samples, i, j) + relief.waves[i, j]
        )
        misses[n] = heights[n]

    c, centre = np.zeros(3), quantile(misses, 0.5)
    spread = spread_about(misses, centre)
    kept_terms, kept_heights = np.empty((count + 2, 3)), np.zeros(count + 2)
    for _ in range(4):
        # Two weak equations keep the plane level in a direction in which the samples have no extent.
        kept_terms[:2], kept = 0.0, 2
        kept_terms[0, 0] = kept_terms[1, 1] = roughness
        tolerance = ON_SUPPORT * max(roughness, spread)
        for n in range(count):
            if abs(misses[n] - centre) <= tolerance:
                kept_terms[kept, 0], kept_terms[kept, 1], kept_terms[kept, 2] = terms[n, 0], terms[n, 1], 1.0
                kept_heights[kept], kept = heights[n], kept + 1
        c, centre = least_squares(kept_terms[:kept], kept_heights[:kept]), 0.0
        for n in range(count):
            misses[n] = heights[n] - c[0] * terms[n, 0] - c[1] * terms[n, 1] - c[2]
        spread = spread_about(misses, 0.0)
        if kept == count + 2 and count_between(misses, -tolerance, tolerance) == count:
            break  # all agree, and would do so again

    # height = c0 * first · (p - middle) + c1 * second · (p - middle) + c2, where height = up · p - offset
    tilt = plus(times(first, c[0]), times(second, c[1]))
    normal, offset = minus(up, tilt), surface.plane.offset + c[2] - dot(tilt, middle)
    length = np.sqrt(dot(normal, normal))
    return LocalPlane(Plane(times(normal, 1 / length), offset / length), np.sqrt(roughness**2 + spread**2))
