"""From merged groups of patches to the table of faces."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.graph import Graph, Patches, PerPatch
from gpurange.segmentation.primitive_fits import (
    NO_SPREAD,
    Shape,
    locate,
    squared_distance,
)
from gpurange.segmentation.primitives import Shapes, seen_normal, shape_at
from gpurange.segmentation.tables import CONE, CYLINDER, FREE_FORM, PLANE
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import sight_at
from gpurange_kernels.region_moments import (
    region_normal,
)
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, width
from gpurange_kernels.union_find import Pairs, find_root
from gpurange_kernels.vectors import dot, double, minus, plus, times, unit

_LARGE_PATCH = 1000  # pixels; its own plane follows the sensor's warp better than its face's does


class FaceSums(NamedTuple):
    point: Vector
    """Weighted by area, as `normal` is."""
    normal: Vector
    area: float
    sampled: float
    """Pixels."""
    error: float
    """The squared distances of the `fitted` pixels, which are not strays."""
    fitted: float


FaceSumTable = Annotated[Array, Axes("faces", FaceSums)]


@host
def settle_patches(
    graph: In[Graph], shapes: In[Shapes], least_pixels: float, patches: InOut[Patches], groups: Out[PerPatch]
) -> None:
    """Name each patch's group, or leave 0 if that is no face, and lay the small patches on their group's shape."""
    for patch in range(1, len(graph.parents)):
        g = find_root(graph.parents, patch)
        if not _is_face(graph, shapes, g, least_pixels):
            continue
        groups[patch] = g
        if shapes[g].shape.kind != FREE_FORM and patches[patch].pixels < _LARGE_PATCH:
            origin = double(patches[patch].origin)
            distance, outward = locate(shape_at(shapes, g), origin, NO_SPREAD)
            patches[patch].origin = minus(origin, times(outward, distance))
            patches[patch].normal = seen_normal(shapes, g, origin)
            if shapes[g].shape.kind == PLANE:
                patches[patch].misfit = spread(graph.regions[g].moments.covariance, outward)
        patches[patch].pixels = graph.regions[g].moments.pixels * graph.noise.binned


@borrowing
def _is_face(graph: Graph, shapes: Shapes, g: int, least_pixels: float) -> bool:
    """A rough or edge-on group counts for less than its pixels: it is most often stray returns."""
    if graph.regions[g].moments.pixels < max(least_pixels, 3):
        return False
    facing = -dot(region_normal(graph.regions[g]), graph.regions[g].fit.sight)
    return (
        graph.regions[g].moments.pixels * min(facing / 0.35, 1.0) / max(shapes[g].roughness / 1.5, 1.0) >= least_pixels
    )


@host
def number_faces(groups: In[PerPatch], counts: In[PerPatch], least_pixels: int, face_of: Out[PerPatch]) -> Array:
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
def describe_faces(
    graph: In[Graph], shapes: In[Shapes], numbered: In[Pairs], face_of: In[PerPatch], faces: Out[Array]
) -> None:
    """Fill the table of faces; `numbered` is what `number_faces` returned."""
    sums: FaceSumTable = np.zeros((len(faces), width(FaceSums)))
    for s in range(len(graph.samples)):
        index = face_of[graph.patch_of[s]] - 1
        if index >= 0:
            _add_sample(graph, s, shapes, numbered[index, 0], sums, index)
    for index in range(len(faces)):
        face, g = faces[index], numbered[index, 0]
        centroid = times(sums[index].point, 1 / sums[index].area)
        normal = unit(sums[index].normal)
        anchor, axis, face.size = _parameters(shape_at(shapes, g), centroid)
        face.label, face.pixels = index + 1, numbered[index, 1]
        face.sense, face.surface = shapes[g].sense, shapes[g].shape.kind
        # The samples were summed before the pixels were labelled for the last time.
        face.area = sums[index].area * face.pixels / (sums[index].sampled * graph.noise.binned)
        face.rms = math.sqrt(max(sums[index].error, 0.0) / sums[index].fitted)
        for k in range(3):
            face.centroid[k], face.normal[k], face.anchor[k], face.axis[k] = centroid[k], normal[k], anchor[k], axis[k]


@borrowing
def _add_sample(graph: Graph, s: int, shapes: Shapes, g: int, sums: FaceSumTable, index: int) -> None:
    samples = graph.samples
    pixels, _, centroid, covariance = samples[s].moments
    normal, area = samples[s].normal, samples[s].area
    error = spread(covariance, normal)
    if shapes[g].shape.kind != FREE_FORM:
        sight, exact = sight_at(graph.noise, centroid), seen_normal(shapes, g, centroid)
        if shapes[g].shape.kind == PLANE or samples[s].trust == 0:
            area *= max(abs(dot(normal, sight)), 0.01) / max(abs(dot(exact, sight)), 0.01)
        normal, error = exact, squared_distance(samples, s, shape_at(shapes, g))
    sums[index].point = plus(sums[index].point, times(centroid, area))
    sums[index].normal = plus(sums[index].normal, times(normal, area))
    sums[index].area += area
    sums[index].sampled += pixels
    if samples[s].trust > 0:
        sums[index].error += pixels * error
        sums[index].fitted += pixels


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
