"""From merged groups of patches to the table of faces."""

import math

import numpy as np

from gpurange.segmentation.graph import Graph
from gpurange.segmentation.primitive_fits import (
    NO_SPREAD,
    SAMPLE_AREA,
    SAMPLE_NORMAL,
    TRUST,
    Shape,
    locate,
    squared_distance,
)
from gpurange.segmentation.primitives import KIND, ROUGHNESS, SENSE, seen_normal, shape_at
from gpurange.segmentation.tables import CONE, CYLINDER, FREE_FORM, PLANE
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import BINNED
from gpurange_kernels.patches import MISFIT, NORMAL, ORIGIN, PATCH_PIXELS
from gpurange_kernels.points import sight_line
from gpurange_kernels.region_moments import PIXELS, SIGHT, region_at, region_normal
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.union_find import find_root
from gpurange_kernels.vectors import dot, double, minus, plus, set_triple, times, triple_at, unit

_LARGE_PATCH = 1000  # pixels; its own plane follows the sensor's warp better than its face's does
# Columns of a face's sums: weighted by area, then by the pixels that are not strays.
_POINT, _NORMAL, _AREA, _SAMPLED, _ERROR, _FITTED, _FACE_SUMS = 0, 3, 6, 7, 8, 9, 10


@host
def settle_patches(graph: Graph, shapes: Array, least_pixels: float, patches: Array, groups: Array) -> None:
    """Name each patch's group, or leave 0 if that is no face, and lay the small patches on their group's shape."""
    for patch in range(1, len(graph.parent)):
        g = find_root(graph.parent, patch)
        if not _is_face(graph, shapes, g, least_pixels):
            continue
        groups[patch] = g
        if shapes[g, KIND] != FREE_FORM and patches[patch, PATCH_PIXELS] < _LARGE_PATCH:
            origin = double(triple_at(patches, patch, ORIGIN))
            distance, outward = locate(shape_at(shapes, g), origin, NO_SPREAD)
            set_triple(patches, patch, ORIGIN, minus(origin, times(outward, distance)))
            set_triple(patches, patch, NORMAL, seen_normal(shapes, g, origin))
            if shapes[g, KIND] == PLANE:
                patches[patch, MISFIT] = spread(region_at(graph.regions, g)[3], outward)
        patches[patch, PATCH_PIXELS] = graph.regions[g, PIXELS] * graph.noise[0, BINNED]


@borrowing
def _is_face(graph: Graph, shapes: Array, g: int, least_pixels: float) -> bool:
    """A rough or edge-on group counts for less than its pixels: it is most often stray returns."""
    if graph.regions[g, PIXELS] < max(least_pixels, 3):
        return False
    facing = -dot(region_normal(graph.regions, g), triple_at(graph.regions, g, SIGHT))
    return graph.regions[g, PIXELS] * min(facing / 0.35, 1.0) / max(shapes[g, ROUGHNESS] / 1.5, 1.0) >= least_pixels


@host
def number_faces(groups: Array, counts: Array, least_pixels: int, face_of: Array) -> Array:
    """Label the groups that have kept enough pixels, the largest first. Returns the group and the size of each face."""
    sizes, labels = np.zeros(len(groups), np.int64), np.zeros(len(groups), np.int32)
    for patch in range(1, len(groups)):
        sizes[groups[patch]] += counts[patch] * (groups[patch] > 0)
    order, found = np.argsort(-sizes, kind="mergesort"), np.empty((len(groups), 2), np.int64)
    count = 0
    while sizes[order[count]] >= least_pixels:  # group 0 has none
        found[count, 0], found[count, 1], labels[order[count]] = order[count], sizes[order[count]], count + 1
        count += 1
    for patch in range(len(groups)):
        face_of[patch] = labels[groups[patch]]
    return found[:count]


@host
def describe_faces(graph: Graph, shapes: Array, numbered: Array, face_of: Array, faces: Array) -> None:
    """Fill the table of faces; `numbered` is what `number_faces` returned."""
    sums = np.zeros((len(faces), _FACE_SUMS))
    for s in range(len(graph.samples)):
        index = face_of[graph.patch_of[s]] - 1
        if index >= 0:
            _add_sample(graph, s, shapes, numbered[index, 0], sums, index)
    for index in range(len(faces)):
        face, g = faces[index], numbered[index, 0]
        centroid = times(triple_at(sums, index, _POINT), 1 / sums[index, _AREA])
        normal = unit(triple_at(sums, index, _NORMAL))
        anchor, axis, face.size = _parameters(shape_at(shapes, g), centroid)
        face.label, face.pixels = index + 1, numbered[index, 1]
        face.sense, face.surface = shapes[g, SENSE], shapes[g, KIND]
        # The samples were summed before the pixels were claimed for the last time.
        face.area = sums[index, _AREA] * face.pixels / (sums[index, _SAMPLED] * graph.noise[0, BINNED])
        face.rms = math.sqrt(max(sums[index, _ERROR], 0.0) / sums[index, _FITTED])
        for k in range(3):
            face.centroid[k], face.normal[k], face.anchor[k], face.axis[k] = centroid[k], normal[k], anchor[k], axis[k]


@borrowing
def _add_sample(graph: Graph, s: int, shapes: Array, g: int, sums: Array, index: int) -> None:
    samples = graph.samples
    pixels, _, centroid, covariance = region_at(samples, s)
    normal, area = triple_at(samples, s, SAMPLE_NORMAL), samples[s, SAMPLE_AREA]
    error = spread(covariance, normal)
    if shapes[g, KIND] != FREE_FORM:
        sight, exact = sight_line(centroid, graph.central), seen_normal(shapes, g, centroid)
        if shapes[g, KIND] == PLANE or samples[s, TRUST] == 0:
            area *= max(abs(dot(normal, sight)), 0.01) / max(abs(dot(exact, sight)), 0.01)
        normal, error = exact, squared_distance(samples, s, shape_at(shapes, g))
    set_triple(sums, index, _POINT, plus(triple_at(sums, index, _POINT), times(centroid, area)))
    set_triple(sums, index, _NORMAL, plus(triple_at(sums, index, _NORMAL), times(normal, area)))
    sums[index, _AREA] += area
    sums[index, _SAMPLED] += pixels
    if samples[s, TRUST] > 0:
        sums[index, _ERROR] += pixels * error
        sums[index, _FITTED] += pixels


def _parameters(shape: Shape, centroid: Vector) -> tuple[Vector, Vector, float]:
    """The anchor, axis and size that the table of faces gives."""
    kind, anchor, axis, radius, taper = shape
    along = times(axis, dot(minus(centroid, anchor), axis))
    if kind == PLANE:
        return minus(centroid, along), axis, 0.0
    if kind == CYLINDER:
        return plus(anchor, along), axis, radius
    if kind == CONE:
        apex, half_angle = minus(anchor, times(axis, radius / taper)), math.degrees(math.atan(abs(taper)))
        return apex, times(axis, math.copysign(1.0, taper)), half_angle
    return anchor, axis, radius
