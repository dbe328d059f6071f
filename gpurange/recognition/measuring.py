"""Stage 2: from the faces of one object to the features that rules test."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.geometry.contours import trace_outline
from gpurange.recognition.footprints import size_on_floor
from gpurange.recognition.foreground import Foreground, Support
from gpurange.recognition.linear_fits import boundary_fits, outline_fits
from gpurange.recognition.parameters import OWN_FACE, WEIGHED_FACES
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.regions import Region
from gpurange.recognition.representation import (
    PairFeatures,
    Pairs,
    Patches,
    PatchFeatures,
    Representation,
    SilhouetteFeatures,
)
from gpurange.recognition.silhouettes import silhouette_features
from gpurange.segmentation import tables
from gpurange.segmentation.scene import Scene
from gpurange.segmentation.tables import CYLINDER, SPHERE
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import width
from gpurange_kernels.vectors import dot, minus

_SAMPLES, _LEAST_SAMPLES = 1024, 16  # for distances: in all, and of each face
_GRID = 4
_REACH = 2
_DIRECTIONS = 16
_COSINES, _SINES = (wave(np.arange(_DIRECTIONS) * math.tau / _DIRECTIONS) for wave in (np.cos, np.sin))


class _Floor(NamedTuple):
    """The support, all NaN if there is none. Points are in the sensor's frame, and the face table in the input's."""

    up: Vector
    offset: float
    roughness: float
    input_up: Vector
    input_offset: float


def faces_of(scene: Scene, region: Region, most: int) -> Array:
    """The sorted labels of the largest faces that lie mostly in the region."""
    inside = np.bincount(scene.labels[region.window][region.mask], minlength=len(scene.face_table) + 1)[1:]
    faces = np.flatnonzero(2 * inside > scene.face_table["pixels"])
    return np.sort(faces[np.argsort(-inside[faces], kind="stable")[:most]]) + 1


def represent(foreground: Foreground, region: Region, faces: Array) -> Representation:
    """Every feature that a rule file can test. `faces` are sorted labels within the region."""
    scene, count = foreground.scene, len(faces)
    patch_of = _patch_numbers(len(scene.face_table), faces)
    labels, points = scene.labels[region.window] * region.mask, np.ascontiguousarray(foreground.points(region.window))
    floor = _floor(foreground.support_near(region), foreground.image.pose)
    seen, sampled_depth = _measure(points, labels, patch_of, faces, scene.face_table, floor, True)
    _add_relations(seen, scene.boundary_table, len(scene.face_table))

    patches, outline = patch_of[labels], trace_outline(region.mask)
    seen.pair.boundary_fit[:] = np.where(seen.pair.adjacent, boundary_fits(patches, count), np.nan)
    seen.patch.outline_fit[:] = outline_fits(outline, nearest_labels(patches + 1)[*outline.T] - 1, count)
    rays = foreground.rays[:2, *(outline + region.corner).T].T.astype(float)
    flattened = rays * np.median(sampled_depth) if foreground.central else rays
    whole = seen.whole
    whole.perimeter[...], whole.holes[...], whole.hull_gaps[...] = silhouette_features(
        region.mask, flattened, scene.config.min_face_pixels
    )
    return seen


class ObjectFaces(NamedTuple):
    """What the features of learnt rules are measured on, with the scene's tables."""

    points: Callable[[], Array]
    """Gives (3, rows, cols) in a region image's frame."""
    faces: Array
    """(rows, cols): the region image's numbers of the faces, and 0 off the object."""
    cells: Array
    labels: Array
    """For each face, its cells in the whole region and its label in the scene."""
    pixels_a_cell: float
    support: tuple[float, ...]
    """`RegionImage.support_row`."""
    to_input: Array

    @classmethod
    def of(cls, image: RegionImage, part: tuple[tuple[slice, slice], Array] | None = None) -> "ObjectFaces":
        """A region image, or the `part` of it that a window and a mask give."""
        points, faces = image.resampled.points, image.faces
        if part is not None:
            window, mask = part
            points, faces = image.points[:, *window].copy().view, faces[window] * mask
        pixels_a_cell = image.pixels / max(image.area, 1)
        return cls(points, faces, image.cells, image.labels, pixels_a_cell, image.support_row, image.to_input)

    def features(self, face_table: Array, boundary_table: Array | None, most: int = WEIGHED_FACES) -> Representation:
        """Of the largest faces. Learnt rules test no line in the image and no least distance, so those are NaN.

        Only the merging of faces needs the relations that a `boundary_table` gives.
        """
        faces, (*normal, offset, roughness) = self.faces.astype(np.int32, copy=False), self.support
        patch_of, labels = _largest(faces, self.cells, self.labels, most)
        floor = _floor(Support(np.array(normal), offset, roughness) if any(normal) else None, self.to_input)
        seen, _ = _measure(self.points(), faces, patch_of, labels, face_table, floor, False)
        if boundary_table is not None:
            _add_relations(seen, boundary_table, len(face_table))
        return seen

    def own_labels(self, face_table: Array) -> tuple[int, ...]:
        """Of the faces that lie mostly in the object, or that much of it lies on."""
        is_face = self.labels > 0
        inside = np.bincount(self.faces.ravel(), minlength=len(self.labels))[is_face] * self.pixels_a_cell
        labels = self.labels[is_face]
        is_own = (2 * inside > face_table["pixels"][labels - 1]) | (inside > OWN_FACE * inside.sum())
        return tuple(labels[is_own].tolist())


def largest_faces(foreground: Foreground, region: Region) -> Representation:
    """What learnt rules see of a region."""
    faces = ObjectFaces.of(RegionImage.of(foreground, region))
    return faces.features(foreground.scene.face_table, foreground.scene.boundary_table)


def nearest_labels(labels: Array) -> Array:
    """With every 0 replaced by the nearest other label."""
    return labels[*ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True)]


def _patch_numbers(face_count: int, faces: Array) -> Array:
    patch_of = np.full(face_count + 1, -1, np.int32)
    patch_of[faces] = np.arange(len(faces))
    return patch_of


def _floor(support: Support | None, to_input: Array) -> _Floor:
    if support is None:
        nowhere = (math.nan, math.nan, math.nan)
        return _Floor(nowhere, math.nan, math.nan, nowhere, math.nan)
    up, input_up = support.normal, to_input[:3, :3] @ support.normal
    offset, input_offset = float(support.offset), float(support.offset + input_up @ to_input[:3, 3])
    return _Floor(tuple(up.tolist()), offset, float(support.roughness), tuple(input_up.tolist()), input_offset)


def _add_relations(seen: Representation, boundaries: Array, face_count: int) -> None:
    patch_of, count, pair = _patch_numbers(face_count, seen.faces), len(seen.faces), seen.pair
    rows = boundaries[(patch_of[boundaries["faces"]] >= 0).all(1)]
    jumps, joins = rows[rows["kind"] == tables.JUMP], rows[rows["kind"] != tables.JUMP]
    pair.jump_gap[*patch_of[jumps["faces"]].T] = jumps["gap"]
    sums = np.zeros((count, count, 2))  # a pair may meet in a crease here and smoothly there
    np.add.at(sums, tuple(patch_of[joins["faces"]].T), np.stack([joins["angle"] * joins["pixels"], joins["pixels"]], 1))
    np.divide(sums[..., 0], sums[..., 1], out=pair.boundary_angle, where=sums[..., 1] > 0)
    for feature in (pair.jump_gap, pair.boundary_angle):
        feature[:] = np.fmax(feature, feature.T)
    pair.adjacent[:], pair.jump[:] = np.isfinite(pair.boundary_angle), np.isfinite(pair.jump_gap)


@host
def _largest(faces: Array, cells: Array, labels: Array, most: int) -> tuple[Array, Array]:
    """Of the faces that lie mostly in this image, the largest: each face's patch or -1, and the patches' labels."""
    inside, patch_of = np.zeros(len(cells), np.int64), np.full(len(cells), -1, np.int32)
    for y in range(faces.shape[0]):
        for x in range(faces.shape[1]):
            if faces[y, x] >= FIRST_FACE:
                inside[faces[y, x]] += 1
    for _ in range(most):
        best = 0
        for face in range(FIRST_FACE, len(cells)):
            if patch_of[face] < 0 and labels[face] and 2 * inside[face] > cells[face] and inside[face] > inside[best]:
                best = face
        patch_of[best] = 0 if best else -1
    chosen, count = np.empty(most, np.int64), 0
    for face in range(len(cells)):
        if patch_of[face] == 0:
            patch_of[face], chosen[count], count = count, labels[face], count + 1
    return patch_of, chosen[:count].copy()


@host
def _measure(
    points: Array, labels: Array, patch_of: Array, faces: Array, table: Array, floor: _Floor, densely: bool
) -> tuple[Representation, Array]:
    """The features that need neither outlines nor boundaries, and the depths from which distances were taken."""
    count, depth, patches = len(faces), points[2], np.empty(labels.shape, np.int32)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            patches[y, x] = patch_of[labels[y, x]] if depth[y, x] == depth[y, x] else -1
    rows, cols = _samples(patches, count) if densely else _extremes(patches, count)
    _steady(rows, cols, patches, depth)
    sampled, owners = np.empty((len(rows), 3)), np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        owners[i] = patches[rows[i], cols[i]]
        for k in range(3):
            sampled[i, k] = points[k, rows[i], cols[i]]
    least, greatest = _distance_ranges(sampled, owners, count)

    features: Patches = np.empty((count, width(PatchFeatures)))
    pairs: Pairs = np.full((count, count, width(PairFeatures)), np.nan)
    span = 0.0 if count else np.nan
    for p in range(count):
        face = table[faces[p] - 1]
        features[p] = PatchFeatures(
            sense=face["sense"],
            area=face["area"],
            span=greatest[p, p],
            outline_fit=np.nan,
            surface=face["surface"],
            radius=face["size"] if face["surface"] == SPHERE or face["surface"] == CYLINDER else np.nan,
            height=dot(face["centroid"], floor.input_up) - floor.input_offset,
        )
        for q in range(count):
            other, span = table[faces[q] - 1], max(span, greatest[p, q])
            # Positive where two faces turn away from each other, and negative where they turn toward each other.
            parting = dot(minus(face["normal"], other["normal"]), minus(face["centroid"], other["centroid"]))
            angle = math.degrees(math.acos(min(max(dot(face["normal"], other["normal"]), -1.0), 1.0)))
            pairs[p, q].normal_angle = math.copysign(angle, parting)
            pairs[p, q].max_distance = greatest[p, q]
            pairs[p, q].min_distance = least[p, q] if densely else np.nan
    height, length, breadth = size_on_floor(points, labels, floor.up, floor.offset, floor.roughness)
    whole = np.array(SilhouetteFeatures(np.nan, np.nan, np.nan, span, height, length, breadth))
    return Representation(whole, features, pairs, faces, np.arange(count)), sampled[:, 2].copy()


def _extremes(patches: Array, count: int) -> tuple[Array, Array]:
    """Rows and columns: each patch's outermost pixels in a few directions, which is enough for greatest distances."""
    reaches = np.full((count, _DIRECTIONS), -np.inf)
    rows, cols = np.zeros(count * _DIRECTIONS, np.int64), np.zeros(count * _DIRECTIONS, np.int64)
    last = patches.shape[1] - 1
    for y in range(patches.shape[0]):
        for x in range(last + 1):
            patch = patches[y, x]
            if patch >= 0 and (x == 0 or x == last or patches[y, x - 1] != patch or patches[y, x + 1] != patch):
                for k in range(_DIRECTIONS):
                    if x * _COSINES[k] + y * _SINES[k] > reaches[patch, k]:
                        reaches[patch, k] = x * _COSINES[k] + y * _SINES[k]
                        rows[patch * _DIRECTIONS + k], cols[patch * _DIRECTIONS + k] = y, x
    return rows, cols


def _samples(patches: Array, count: int) -> tuple[Array, Array]:
    """Rows and columns: an even share of each patch's border, where its extremes are, and of a grid."""
    height, breadth = patches.shape
    wanted, sizes = [], np.zeros(count, np.int64)
    for y in range(height):
        for x in range(breadth):
            patch = patches[y, x]
            if patch >= 0 and (
                (y % _GRID == 0 and x % _GRID == 0)
                or not (0 < y < height - 1 and 0 < x < breadth - 1)
                or not patches[y - 1, x] == patches[y + 1, x] == patches[y, x - 1] == patches[y, x + 1] == patch
            ):
                wanted.append((y, x, sizes[patch]))
                sizes[patch] += 1
    rows, cols, chosen = np.empty(len(wanted), np.int64), np.empty(len(wanted), np.int64), 0
    for y, x, place in wanted:
        if place % -(-sizes[patches[y, x]] // max(_SAMPLES // count, _LEAST_SAMPLES)) == 0:
            rows[chosen], cols[chosen], chosen = y, x, chosen + 1
    return rows[:chosen], cols[:chosen]


def _steady(rows: Array, cols: Array, patches: Array, depth: Array) -> None:
    """Move each sample whose depth is far outside that of its patch nearby to the median one.

    One flying pixel, or one of the table, would otherwise set a greatest distance.
    """
    near = np.empty(((2 * _REACH + 1) ** 2, 3))
    for i in range(len(rows)):
        row, col, count = rows[i], cols[i], 0
        for y in range(max(row - _REACH, 0), min(row + _REACH + 1, patches.shape[0])):
            for x in range(max(col - _REACH, 0), min(col + _REACH + 1, patches.shape[1])):
                if patches[y, x] == patches[row, col]:
                    place, count = count, count + 1
                    while place and near[place - 1, 0] > depth[y, x]:
                        near[place, 0], near[place, 1], near[place, 2] = (
                            near[place - 1, 0],
                            near[place - 1, 1],
                            near[place - 1, 2],
                        )
                        place -= 1
                    near[place, 0], near[place, 1], near[place, 2] = depth[y, x], y, x
        median = near[(count - 1) // 2]
        spread = min(median[0] - near[0, 0], near[count - 1, 0] - median[0])
        if abs(depth[row, col] - median[0]) > 3 * spread:
            rows[i], cols[i] = int(median[1]), int(median[2])


def _distance_ranges(points: Array, patches: Array, count: int) -> tuple[Array, Array]:
    least, greatest = np.full((count, count), np.inf), np.zeros((count, count))
    for i in range(len(points)):
        for j in range(i + 1):
            x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            p, q, squared = patches[i], patches[j], x * x + y * y + z * z
            least[p, q], greatest[p, q] = min(least[p, q], squared), max(greatest[p, q], squared)
    for p in range(count):
        for q in range(p + 1):
            least[p, q] = least[q, p] = math.sqrt(min(least[p, q], least[q, p]))
            greatest[p, q] = greatest[q, p] = math.sqrt(max(greatest[p, q], greatest[q, p]))
    return least, greatest
