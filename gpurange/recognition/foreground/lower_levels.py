"""Surfaces below a scan's main support, and the objects on them: the floor beside a belt, or the bottom of a pocket.

A lower level is a face that is about parallel to the support. A face that steps down to one on most sides is an
object's. The walls, legs and ledges of the support itself are not: they are too long, or lead up to it.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition.foreground.parameters import FEWEST_SAMPLES, LEVEL_COSINE, PIXEL_CLEARANCE
from gpurange.recognition.foreground.samples import Samples, extents, point_of
from gpurange.recognition.foreground.support import Surface
from gpurange.recognition.parameters import OVERSIZE
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.vectors import dot, minus

ON_MAIN_LEVEL, ON_LOWER_LEVEL, ON_SUNKEN_OBJECT = 1, 2, 4
"""Flags of a sample. ON_LOWER_LEVEL says that the relief holds a lower level's height there, also under an object."""
_LEVEL_RISE = math.sqrt(1 - LEVEL_COSINE**2) / 2
"""The mean rise over distance on the steepest level face. Half of the pairs of samples may run along its contours."""
_SIDES = ((0, 1), (1, 0), (0, -1), (-1, 0))


class _Face(NamedTuple):
    """Sums over the pairs of neighbouring samples on one face."""

    pairs: float
    distance: float
    rise: float
    squared_rise: float


_Faces = Annotated[Array, Axes("labels", _Face)]


def add_lower_levels(
    surface: Surface,
    samples: Samples,
    heights: Array,
    faces: int,
    longest: float,
    only_under_objects: bool,
    flags: Array,
) -> Array:
    """Lower the surface's relief onto the lower levels, and set the samples' `flags`.

    `heights` are the samples' over the surface, in millimetres. Returns whether each face is a sunken object's.
    """
    sunken = _sunken_faces(samples, heights, surface.relief.roughness, faces)
    if sunken.max() == 0:
        return np.zeros(faces + 1, np.bool_)
    roughness = _roughness_of_levels(samples, sunken, heights, faces)
    has_top = _faces_with_a_top(samples, sunken, heights, faces)
    lengths = extents(samples, sunken - (sunken == 0), faces + 1)
    is_side = np.zeros(faces + 1, np.bool_)
    for face in range(1, faces + 1):
        is_side[face] = lengths[face] > OVERSIZE * longest and not has_top[face]
    down, up = _borders(sunken, heights, surface.relief.level, is_side, roughness)
    movable, is_object = np.zeros(faces + 1, np.bool_), np.zeros(faces + 1, np.bool_)
    for face in range(1, faces + 1):
        is_wall = up[face] > 0 and not has_top[face]
        movable[face] = not is_wall and lengths[face] <= OVERSIZE * longest
        is_object[face] = movable[face] and down[face] > 2 * up[face]

    under = _levels_under(sunken, heights, roughness, movable, is_object)
    for i in range(1, heights.shape[0] - 1):
        for j in range(1, heights.shape[1] - 1):
            flags[i, j] |= ON_SUNKEN_OBJECT * is_object[sunken[i, j]]
            is_wanted = is_object[sunken[i, j]] or not only_under_objects
            if is_wanted and _is_amid_one_level(under.faces, samples.labels, surface.relief.level, i, j):
                flags[i, j] |= ON_LOWER_LEVEL
                surface.relief.waves[i, j] += under.heights[i, j]
                surface.relief.roughness[i, j] = max(surface.relief.roughness[i, j], roughness[under.faces[i, j]])
    return is_object


def _sunken_faces(samples: Samples, heights: Array, roughness: Array, faces: int) -> Array:
    """Each sample's label if most of its face is well below the support, and otherwise 0."""
    votes, sunken, count = np.zeros(faces + 1, np.int64), np.zeros(heights.shape, np.int64), 0
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            count += heights[i, j] < -2 * PIXEL_CLEARANCE * roughness[i, j]
    if count < FEWEST_SAMPLES // 2:
        return sunken
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            votes[samples.labels[i, j]] += 1 if heights[i, j] < -2 * PIXEL_CLEARANCE * roughness[i, j] else -1
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            if votes[samples.labels[i, j]] > 0 and not np.isnan(heights[i, j]):
                sunken[i, j] = samples.labels[i, j]
    return sunken


def _roughness_of_levels(samples: Samples, sunken: Array, heights: Array, faces: int) -> Array:
    """For each face, the root mean square difference between neighbouring samples; NaN if it is not level."""
    sums: _Faces = np.zeros((faces + 1, width(_Face)))
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            face = sunken[i, j]
            for k, m in ((i + 1, j), (i, j + 1)):
                if face > 0 and k < heights.shape[0] and m < heights.shape[1] and sunken[k, m] == face:
                    step, rise = minus(point_of(samples, k, m), point_of(samples, i, j)), heights[k, m] - heights[i, j]
                    sums[face].pairs += 1
                    sums[face].distance += np.sqrt(dot(step, step))
                    sums[face].rise += abs(rise)
                    sums[face].squared_rise += rise**2
    roughness = np.full(faces + 1, np.nan)
    for face in range(faces + 1):
        if sums[face].pairs >= 3 and sums[face].rise < _LEVEL_RISE * sums[face].distance:
            roughness[face] = np.sqrt(sums[face].squared_rise / sums[face].pairs)
    return roughness


def _faces_with_a_top(samples: Samples, sunken: Array, heights: Array, faces: int) -> Array:
    """Whether each is level somewhere, as a ball is and a wall or a leg is not."""
    has_top = np.zeros(faces + 1, np.bool_)
    for i in range(heights.shape[0] - 1):
        for j in range(heights.shape[1] - 1):
            face, is_level = sunken[i, j], True
            for k, m in ((i + 1, j), (i, j + 1)):
                step, rise = minus(point_of(samples, k, m), point_of(samples, i, j)), heights[k, m] - heights[i, j]
                is_level &= sunken[k, m] == face and rise**2 < (1 - LEVEL_COSINE**2) * dot(step, step)
            has_top[face] |= is_level
    return has_top


@borrowing
def _next_return(heights: Array, i: int, j: int, side: tuple[int, int]) -> tuple[int, int]:
    """The nearest sample on one side that has a return, across a shadow; or (i, j) itself."""
    k, m = i + side[0], j + side[1]
    while 0 <= k < heights.shape[0] and 0 <= m < heights.shape[1]:
        if not np.isnan(heights[k, m]):
            return k, m
        k, m = k + side[0], m + side[1]
    return i, j


def _borders(
    sunken: Array, heights: Array, on_main_level: Array, is_side: Array, roughness: Array
) -> tuple[Array, Array]:
    """For each sunken face, at how many places it steps down to a lower level, and up to the support or its side."""
    down, up = np.zeros(len(roughness), np.int64), np.zeros(len(roughness), np.int64)
    for i in range(heights.shape[0]):
        for j in range(heights.shape[1]):
            face = sunken[i, j]
            for side in _SIDES:
                if face > 0:
                    k, m = _next_return(heights, i, j, side)
                    other = sunken[k, m]
                    down[face] += other != face and heights[i, j] - heights[k, m] > PIXEL_CLEARANCE * roughness[other]
                    up[face] += on_main_level[k, m] or (is_side[other] and heights[k, m] > heights[i, j])
    return down, up


class _Under(NamedTuple):
    """The lower level at or under each sample."""

    faces: Array
    """Its label, or 0."""
    heights: Array


def _levels_under(sunken: Array, heights: Array, roughness: Array, movable: Array, is_object: Array) -> _Under:
    """Carry each level's height in under its objects. Their inner faces are added to `is_object` on the way."""
    rows, cols = heights.shape
    under = _Under(np.zeros((rows, cols), np.int64), heights.copy())
    queue, count = np.empty((2 * rows * cols, 2), np.int64), 0
    reached = np.zeros((rows, cols), np.bool_)
    for i in range(rows):
        for j in range(cols):
            if not is_object[sunken[i, j]] and not np.isnan(roughness[sunken[i, j]]):
                under.faces[i, j], queue[count, 0], queue[count, 1], count = sunken[i, j], i, j, count + 1
    done = 0
    while done < count:
        i, j, done = queue[done, 0], queue[done, 1], done + 1
        for side in _SIDES:
            k, m = _next_return(heights, i, j, side)
            face, level = sunken[k, m], under.faces[i, j]
            is_raised = heights[k, m] - under.heights[i, j] > PIXEL_CLEARANCE * roughness[level]
            is_joined = movable[face] and (reached[i, j] or is_object[face])
            if is_raised and is_joined and face != level and not reached[k, m]:
                under.faces[k, m], under.heights[k, m] = level, under.heights[i, j]
                is_object[face] = reached[k, m] = True
                queue[count, 0], queue[count, 1], count = k, m, count + 1
    return under


@borrowing
def _is_amid_one_level(under: Array, labels: Array, on_main_level: Array, i: int, j: int) -> bool:
    """The relief is interpolated between samples, so it may be lowered only where nothing fixed is next to them."""
    for k in range(i - 1, i + 2):
        for m in range(j - 1, j + 2):
            if on_main_level[k, m] or (labels[k, m] > 0 and under[k, m] != under[i, j]):
                return False
    return bool(under[i, j] > 0)
