"""From merged groups of patches to the final labels and the table of faces."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.frames import Frames
from gpurange.segmentation.graph import Graph, PatchTable, PerPatch
from gpurange.segmentation.group_geometry import waviness
from gpurange.segmentation.parameters import (
    EDGE_ON,
    FINAL_LABELS,
    LARGE_PATCH,
    MOST_SAG,
    ROUGH,
    ROUGHEST_FACE,
    SECOND_LABELS,
)
from gpurange.segmentation.patch_sums import Patches, tile_shape
from gpurange.segmentation.primitive_fits import NO_SPREAD
from gpurange.segmentation.primitives import GroupShape, Shapes, seen_normal, shape_at
from gpurange.segmentation.tables import FACE
from gpurange_kernels import face_sums
from gpurange_kernels.components import LabelMaps
from gpurange_kernels.face_sums import FINE_UNITS, LARGE, SMALL, FaceSums, FaceSumTables, Surface, Surfaces
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import NoiseModel, NoiseTable, distance_ratio, frontal_variance, variance_across
from gpurange_kernels.patch_moments import SUBPIXELS, SummedTiles
from gpurange_kernels.region_moments import region_normal
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import MARGIN, Array, Vector
from gpurange_kernels.runtime.records import Axes, In, Out, width
from gpurange_kernels.shapes import CONE, CYLINDER, FREE_FORM, PLANE, Shape, locate
from gpurange_kernels.union_find import find_root
from gpurange_kernels.vectors import dot, double, minus, plus, times, unit

SumTable = Annotated[Array, Axes("patches", FaceSums)]
FaceTable = Annotated[Array, Axes("faces")]
"""Of `tables.FACE`."""
Poses = Annotated[Array, Axes("frames", 4, 4)]


class Groups(NamedTuple):
    """What merging has made of a batch's patches, on the host."""

    names: LabelMaps
    """Of each patch's group, or 0 if that is no face."""
    shapes: Annotated[Array, Axes("frames", "patches", GroupShape)]
    """In the row of each group's name."""
    surfaces: Surfaces
    waviness: Annotated[Array, Axes("frames")]
    """Radians by which the sensor bends what is flat."""
    any_curved: Annotated[Array, Axes(1)]
    """Whether any face of the batch is a sphere, a cylinder or a cone."""


class Faces(NamedTuple):
    labels: Array
    """(frames, rows, cols) on the device, with no margin."""
    of_patch: Array
    """(frames, patches): each patch's face, or 0."""
    tables: list[Array]
    """In the input's frame."""


def no_groups(patch_counts: list[int]) -> Groups:
    """Empty tables for a batch."""
    shape = len(patch_counts), max(patch_counts) + 1
    return Groups(
        names=np.zeros(shape, np.int32),
        shapes=np.empty((*shape, width(GroupShape))),
        surfaces=Surfaces(np.zeros(shape, np.int32), np.zeros((*shape, width(Surface)), np.float32)),
        waviness=np.empty(len(patch_counts)),
        any_curved=np.zeros(1, bool),
    )


@borrowing
def settle_patches(graph: Graph, shapes: Shapes, least_pixels: float, patches: PatchTable, groups: PerPatch) -> None:
    """Name each patch's group, or leave 0 if that is no face; and give the patches their planes for the last labelling.

    A small patch has fitted some noise, so it is laid on its face's shape, unless the face itself leaves that shape,
    or the patch would lose a face's worth of pixels by it.
    """
    for patch in range(1, len(graph.parents)):
        g = find_root(graph.parents, patch)
        if not _is_face(graph, shapes, g, least_pixels):
            continue
        groups[patch], shape = g, shape_at(shapes, g)
        own = patches[patch].pixels >= LARGE_PATCH or shapes[g].roughness > ROUGHEST_FACE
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
    # Stray returns fit no shape either, so a free-form group counts as being as rough as a face can be.
    scatter = max(shapes[g].scatter, ROUGHEST_FACE) if shapes[g].shape.kind == FREE_FORM else shapes[g].scatter
    # A precise sensor shows a smooth bow far above its noise. Stray returns also scatter by a good part of a pixel.
    noise, centroid = graph.noise, region.moments.centroid
    sag = MOST_SAG * noise.pixel_area * distance_ratio(noise, centroid) / frontal_variance(noise, centroid)
    return region.moments.pixels * min(facing / EDGE_ON, 1.0) / max(scatter / max(ROUGH, sag), 1.0) >= least_pixels


@borrowing
def list_groups(graph: Graph, shapes: Shapes, groups: Groups, f: int) -> None:
    """Fill in the rest of one frame's rows, once its groups have their names."""
    of_patch, table = groups.surfaces
    groups.waviness[f] = waviness(graph)
    for patch in range(1, len(graph.parents)):
        g, plane = groups.names[f, patch], graph.planes[patch]
        if g > 0 and shapes[g].shape.kind == FREE_FORM:
            of_patch[f, patch] = patch
            table[f, patch] = Surface(Shape(PLANE, plane.point, plane.normal, 0.0, 0.0), plane.point)
        elif g > 0:
            of_patch[f, patch] = g
            table[f, g] = Surface(shape_at(shapes, g), graph.regions[g].moments.centroid)
            groups.any_curved[0] |= shapes[g].shape.kind > PLANE
        groups.shapes[f, patch] = shapes[patch]


def measure_faces(frames: Frames, labelled: Patches, groups: Groups, surfaces: Surfaces) -> Faces:
    """Number the groups that have kept enough pixels, the largest first, and measure each over all its pixels.

    `surfaces` are those of `groups`, on the device.
    """
    device, grid, labels = frames.device, labelled.grid, labelled.labels
    known = SummedTiles(device.empty(tile_shape(grid), np.int32), labelled.tiles, labelled.squares)
    device.run(face_sums.find_tile_surfaces, grid.depth, labels, surfaces.of_patch, known.labels)
    if labelled.owners is not None and groups.any_curved[0]:
        device.run(face_sums.label_rims, grid, labelled.owners, known.labels, surfaces, SECOND_LABELS, labels)
    sums = device.full((*groups.names.shape, width(FaceSums)), 0, np.int64)
    device.run(face_sums.sum_whole_tiles, grid, known, surfaces, sums)
    device.run(face_sums.sum_mixed_tiles, grid, labels, known.labels, surfaces, sums)

    noise, poses = np.array(frames.noise_models, np.float32), np.array([image.pose for image in frames.images], float)
    face_of = np.empty(groups.names.shape, np.int32)
    tables = _face_tables(groups, device.download(sums), noise, poses, frames.config.min_face_pixels, face_of)
    faces = device.empty((len(tables), *grid.size), np.int32)
    device.run(face_sums.write_faces, labels, device.upload(face_of), MARGIN, faces)
    return Faces(faces, face_of, tables)


@host
def _face_tables(
    groups: In[Groups],
    sums: In[FaceSumTables],
    noise: In[NoiseTable],
    poses: In[Poses],
    least_pixels: int,
    face_of: Out[LabelMaps],
) -> list[FaceTable]:
    tables = []
    for f in range(len(face_of)):
        faces = np.zeros(_number_faces(groups.names[f], sums[f, :], least_pixels, face_of[f]), FACE)
        _describe_faces(groups, f, sums[f, :], noise[f], face_of[f], faces)
        _place_faces(faces, poses[f])
        tables.append(faces)
    return tables


def _number_faces(groups: PerPatch, sums: SumTable, least_pixels: int, face_of: PerPatch) -> int:
    """By falling size, and then by name. Returns their number."""
    sizes, labels = np.zeros(len(groups), np.int64), np.zeros(len(groups), np.int32)
    for row in range(1, len(groups)):
        sizes[groups[row]] += sums[row].pixels
    large = np.flatnonzero(sizes >= least_pixels)  # group 0 has no pixels
    order = large[np.argsort(-sizes[large], kind="mergesort")]
    for index in range(len(order)):
        labels[order[index]] = index + 1
    for patch in range(len(groups)):
        face_of[patch] = labels[groups[patch]]
    return len(order)


def _describe_faces(
    groups: Groups, f: int, sums: SumTable, noise: NoiseModel, face_of: PerPatch, faces: FaceTable
) -> None:
    """In the sensor's frame."""
    shapes, surfaces = groups.shapes[f, :], groups.surfaces.table[f, :]
    pixel_area, level = float(noise.pixel_area), float(noise.level)
    group_of, in_large_pieces = np.zeros(len(faces), np.int64), np.zeros(len(faces), np.int64)
    peaks, valleys = np.zeros((len(faces), 2)), np.zeros((len(faces), 2))
    for row in range(1, len(face_of)):
        index, total = face_of[row] - 1, sums[row]
        if index < 0 or total.pixels == 0:
            continue
        face, area, group_of[index] = faces[index], total.area / SUBPIXELS, groups.names[f, row]
        face.pixels, face.area = face.pixels + total.pixels, face.area + area
        face.rms += total.squared_distance / SUBPIXELS * level
        for k in range(3):
            face.centroid[k] += surfaces[row].origin[k] * area + total.position[k] / SUBPIXELS * math.sqrt(pixel_area)
            face.normal[k] += total.normal[k]
        in_large_pieces[index] += total.in_large_pieces
        for size in (LARGE, SMALL):
            peaks[index, size] = max(peaks[index, size], total.peak[size] / FINE_UNITS * math.sqrt(level))
            valleys[index, size] = max(valleys[index, size], total.valley[size] / FINE_UNITS * math.sqrt(level))
    for index in range(len(faces)):
        face, g = faces[index], group_of[index]
        centroid = times((face.centroid[0], face.centroid[1], face.centroid[2]), 1 / face.area)
        normal = unit((face.normal[0], face.normal[1], face.normal[2]))
        anchor, axis, face.size = _parameters(shape_at(shapes, g), centroid)
        face.label, face.sense, face.surface = index + 1, shapes[g].sense, shapes[g].shape.kind
        face.area, face.rms = face.area * pixel_area, math.sqrt(max(face.rms, 0.0) / face.pixels)
        measured = _peak_to_valley(peaks[index], valleys[index], in_large_pieces[index] / face.pixels)
        face.form = max(measured, _least_form(face.rms, variance_across(noise, centroid, normal)))
        for k in range(3):
            face.centroid[k], face.normal[k], face.anchor[k], face.axis[k] = centroid[k], normal[k], anchor[k], axis[k]


@borrowing
def _peak_to_valley(peaks: Array, valleys: Array, share_in_large_pieces: float) -> float:
    """Small pieces are a face's rim and are left out, unless they are most of it: it is then narrow or sparse."""
    if share_in_large_pieces >= 0.5:
        return peaks[LARGE] + valleys[LARGE]
    return max(peaks[LARGE], peaks[SMALL]) + max(valleys[LARGE], valleys[SMALL])


@borrowing
def _least_form(rms: float, noise_variance: float) -> float:
    """Any values span at least twice their standard deviation. This shows a bow that averages out within each tile."""
    return 2 * math.sqrt(max(rms**2 - ROUGHEST_FACE * noise_variance, 0.0))


def _place_faces(faces: FaceTable, pose: Array) -> None:
    """From the sensor's frame to the input's."""
    for face in faces:
        _transform(face.centroid, pose, 1.0)
        _transform(face.anchor, pose, 1.0)
        _transform(face.normal, pose, 0.0)
        _transform(face.axis, pose, 0.0)


@borrowing
def _transform(vector: Array, pose: Array, w: float) -> None:
    """In place. The homogeneous coordinate `w` is 1 for a point and 0 for a direction."""
    old = vector[0], vector[1], vector[2]
    for k in range(3):
        vector[k] = dot((pose[k, 0], pose[k, 1], pose[k, 2]), old) + pose[k, 3] * w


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
