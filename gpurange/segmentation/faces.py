"""From merged groups of patches to the final labels and the table of faces."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation import tables
from gpurange.segmentation.graph import Graph, PatchTable, PerPatch
from gpurange.segmentation.parameters import EDGE_ON, FINAL_LABELS, LARGE_PATCH, ROUGH, SECOND_LABELS, STRAY
from gpurange.segmentation.patch_sums import Patches, summed_tiles
from gpurange.segmentation.primitive_fits import NO_SPREAD
from gpurange.segmentation.primitives import Shapes, seen_normal, shape_at
from gpurange_kernels import face_sums
from gpurange_kernels.face_sums import FINE_UNITS, NO_EXTREME, FaceSums, Surface, Surfaces
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.patch_moments import SUBPIXELS
from gpurange_kernels.region_moments import region_normal
from gpurange_kernels.runtime.device import Device, borrowing, host
from gpurange_kernels.runtime.language import MARGIN, Array, Vector
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, columns, width
from gpurange_kernels.shapes import CONE, CYLINDER, FREE_FORM, PLANE, Shape, locate
from gpurange_kernels.union_find import find_root
from gpurange_kernels.vectors import dot, double, minus, plus, times, unit

SurfaceTable = Annotated[Array, Axes("patches", Surface)]
SumTable = Annotated[Array, Axes("patches", FaceSums)]
FaceTable = Annotated[Array, Axes("faces")]
"""Of `tables.FACE`."""


class Faces(NamedTuple):
    labels: Array
    """(frames, rows, cols) on the device, with no margin."""
    of_patch: Array
    """(frames, patches): each patch's face, or 0."""
    tables: list[Array]


@host
def settle_patches(
    graph: In[Graph], shapes: In[Shapes], least_pixels: float, patches: InOut[PatchTable], groups: Out[PerPatch]
) -> None:
    """Name each patch's group, or leave 0 if that is no face; and give the patches their planes for the last labelling.

    A small patch has fitted some noise, so it is laid on its face's shape, unless the face itself leaves that shape,
    or the patch would lose a face's worth of pixels by it.
    """
    for patch in range(1, len(graph.parents)):
        g = find_root(graph.parents, patch)
        if not _is_face(graph, shapes, g, least_pixels):
            continue
        groups[patch], shape = g, shape_at(shapes, g)
        own = patches[patch].pixels >= LARGE_PATCH or shapes[g].roughness > STRAY / 3
        origin = double(patches[patch].origin)
        distance, outward = locate(shape, origin, NO_SPREAD)
        own |= distance**2 > FINAL_LABELS * graph.planes[patch].variance and patches[patch].pixels >= 2 * least_pixels
        if shape.kind != FREE_FORM and not own:
            patches[patch].origin = minus(origin, times(outward, distance))
            patches[patch].normal = seen_normal(shapes, g, origin)
            if shape.kind == PLANE:
                patches[patch].misfit = spread(graph.regions[g].moments.covariance, outward)
        patches[patch].pixels = graph.regions[g].moments.pixels * graph.noise.binned


@borrowing
def _is_face(graph: Graph, shapes: Shapes, g: int, least_pixels: float) -> bool:
    region = graph.regions[g]
    if region.moments.pixels < max(least_pixels, 3):
        return False
    facing = -dot(region_normal(region), region.fit.sight)
    return region.moments.pixels * min(facing / EDGE_ON, 1.0) / max(shapes[g].scatter / ROUGH, 1.0) >= least_pixels


def measure_faces(
    device: Device, labelled: Patches, groups: Array, graphs: list[Graph], shapes: list[Array], least_pixels: int
) -> Faces:
    """Number the groups that have kept enough pixels, the largest first, and measure each over all its pixels."""
    of_patch, face_of = np.zeros((2, *groups.shape), np.int32)
    table = np.zeros((*groups.shape, width(Surface)), np.float32)
    for f, graph in enumerate(graphs):
        _list_surfaces(graph, shapes[f], groups[f], of_patch[f], table[f])
    sums = device.full((*groups.shape, width(FaceSums)), 0, np.int64)
    surfaces, known = Surfaces(device.upload(of_patch), device.upload(table)), summed_tiles(device, labelled)
    if labelled.owners is not None and columns(Surface, table).shape.kind.max() > PLANE:
        device.run(
            face_sums.label_rims, labelled.grid, labelled.owners, surfaces, SECOND_LABELS, labelled.labels, known.labels
        )
    device.run(face_sums.sum_faces, labelled.grid, labelled.labels, known, surfaces, sums)
    sums, noises = device.download_all(sums, labelled.grid.noise)
    found = []
    for f in range(len(graphs)):
        found.append(np.zeros(_number_faces(groups[f], sums[f], least_pixels, face_of[f]), tables.FACE))
        _describe_faces(noises[f : f + 1], shapes[f], table[f], sums[f], groups[f], face_of[f], found[f])
    labels = device.empty((len(graphs), *labelled.grid.size), np.int32)
    device.run(face_sums.write_faces, labelled.labels, device.upload(face_of), MARGIN, labels)
    return Faces(labels, face_of, found)


@host
def _list_surfaces(
    graph: In[Graph], shapes: In[Shapes], groups: In[PerPatch], of_patch: Out[PerPatch], table: Out[SurfaceTable]
) -> None:
    for patch in range(1, len(graph.parents)):
        g, plane = groups[patch], graph.planes[patch]
        if g > 0 and shapes[g].shape.kind == FREE_FORM:
            of_patch[patch] = patch
            table[patch] = Surface(Shape(PLANE, plane.point, plane.normal, 0.0, 0.0), plane.point)
        elif g > 0:
            of_patch[patch] = g
            table[g] = Surface(shape_at(shapes, g), graph.regions[g].moments.centroid)


@host
def _number_faces(groups: In[PerPatch], sums: In[SumTable], least_pixels: int, face_of: Out[PerPatch]) -> int:
    """Returns their number."""
    sizes, labels = np.zeros(len(groups), np.int64), np.zeros(len(groups), np.int32)
    for row in range(1, len(groups)):
        sizes[groups[row]] += sums[row].pixels
    order, count = np.argsort(-sizes, kind="mergesort"), 0
    while sizes[order[count]] >= least_pixels:  # group 0 has none
        labels[order[count]] = count + 1
        count += 1
    for patch in range(len(groups)):
        face_of[patch] = labels[groups[patch]]
    return count


@host
def _describe_faces(
    noise: In[Annotated[Array, Axes(1, NoiseModel)]],
    shapes: In[Shapes],
    surfaces: In[SurfaceTable],
    sums: In[SumTable],
    groups: In[PerPatch],
    face_of: In[PerPatch],
    faces: Out[FaceTable],
) -> None:
    pixel_area, level = float(noise[0].pixel_area), float(noise[0].level)
    group_of, peaks, valleys = np.zeros(len(faces), np.int64), np.zeros(len(faces)), np.zeros(len(faces))
    for row in range(1, len(groups)):
        index, total = face_of[row] - 1, sums[row]
        if index < 0 or total.pixels == 0:
            continue
        face, area, group_of[index] = faces[index], total.area / SUBPIXELS, groups[row]
        face.pixels, face.area = face.pixels + total.pixels, face.area + area
        face.rms += total.squared_distance / SUBPIXELS * level
        for k in range(3):
            face.centroid[k] += surfaces[row].origin[k] * area + total.position[k] / SUBPIXELS * math.sqrt(pixel_area)
            face.normal[k] += total.normal[k]
        peaks[index] = max(peaks[index], (total.peak - NO_EXTREME) / FINE_UNITS)
        valleys[index] = max(valleys[index], (total.valley - NO_EXTREME) / FINE_UNITS)
    for index in range(len(faces)):
        face, g = faces[index], group_of[index]
        centroid = times((face.centroid[0], face.centroid[1], face.centroid[2]), 1 / face.area)
        normal = unit((face.normal[0], face.normal[1], face.normal[2]))
        anchor, axis, face.size = _parameters(shape_at(shapes, g), centroid)
        face.label, face.sense, face.surface = index + 1, shapes[g].sense, shapes[g].shape.kind
        face.area, face.rms = face.area * pixel_area, math.sqrt(max(face.rms, 0.0) / face.pixels)
        face.form = (peaks[index] + valleys[index]) * math.sqrt(level)
        for k in range(3):
            face.centroid[k], face.normal[k], face.anchor[k], face.axis[k] = centroid[k], normal[k], anchor[k], axis[k]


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
