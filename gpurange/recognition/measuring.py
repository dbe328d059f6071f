"""From the faces in one silhouette of a Scene to their representation."""

import numpy as np
from scipy import ndimage

from gpurange.recognition.footprints import footprint_of
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.linear_fits import boundary_fits, outline_fits
from gpurange.recognition.parameters import WEIGHED_FACES
from gpurange.recognition.representation import PairFeatures, PatchFeatures, Representation
from gpurange.recognition.silhouettes import Region, silhouette_features, trace_outline
from gpurange.segmentation import tables
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns, pack_fields, width

_SAMPLES, _LEAST_SAMPLES = 1024, 16  # for distances: in all, and of each face
_GRID = 4
_REACH = 2


def faces_of(scene: Scene, region: Region, most: int) -> Array:
    """The sorted labels of the largest faces that lie mostly in the region."""
    inside = np.bincount(scene.labels[region.window][region.mask], minlength=len(scene.face_table) + 1)[1:]
    faces = np.flatnonzero(2 * inside > scene.face_table["pixels"])
    return np.sort(faces[np.argsort(-inside[faces], kind="stable")[:most]]) + 1


def largest_faces(foreground: Foreground, region: Region, most: int = WEIGHED_FACES) -> Representation:
    """What learnt rules see of a region."""
    return represent(foreground, region, faces_of(foreground.scene, region, most), outlines=False)


def represent(foreground: Foreground, region: Region, faces: Array, *, outlines: bool = True) -> Representation:
    """`faces` are sorted labels within the region. Without `outlines`, the features of lines in the image are NaN."""
    scene, count = foreground.scene, len(faces)
    patch_of = np.full(len(scene.face_table) + 1, -1, np.int32)
    patch_of[faces] = np.arange(count)
    labels, table = scene.labels[region.window] * region.mask, scene.face_table[faces - 1]
    patches, depth = patch_of[labels], foreground.depth(region.window)
    rays = foreground.rays[:, *region.window]

    pairs = _relations(scene.boundary_table, patch_of, count)
    pair = columns(PairFeatures, pairs)
    pair.normal_angle[:] = _normal_angles(table["normal"], table["centroid"])
    measured = np.where(np.isnan(depth), -1, patches)
    rows, cols = _steadied(*_samples(measured, count, _SAMPLES if outlines else _SAMPLES // 2), measured, depth)
    points = _points(rays[:, rows, cols], depth[rows, cols], foreground.central)
    distances = _distance_ranges(points, patches[rows, cols], count)
    pair.min_distance[:], pair.max_distance[:] = distances

    shape, fits = np.full(3, np.nan), np.full(count, np.nan)
    if outlines:
        pair.boundary_fit[:] = np.where(pair.adjacent, boundary_fits(patches, count), np.nan)
        outline = trace_outline(region.mask)
        fits = outline_fits(outline, nearest_labels(patches + 1)[*outline.T] - 1, count)
        flattened = _points(rays[:, *outline.T], np.median(depth[rows, cols]), foreground.central)
        shape = silhouette_features(region.mask, flattened[:, :2], scene.config.min_face_pixels)
    span = distances[1].max() if count else np.nan
    silhouette = np.array([*shape, span, *_size_on_floor(foreground, region)])
    radii = np.where((table["surface"] == tables.SPHERE) | (table["surface"] == tables.CYLINDER), table["size"], np.nan)
    features = pack_fields(
        PatchFeatures,
        float,
        sense=table["sense"],
        area=table["area"],
        span=np.diagonal(pair.max_distance),
        outline_fit=fits,
        surface=table["surface"],
        radius=radii,
        height=_heights(foreground, region)[faces - 1],
    )
    return Representation(silhouette, features, pairs, faces, np.arange(count))


def _heights(foreground: Foreground, region: Region) -> Array:
    """Of each face's centroid over the support; NaN without one."""
    centroids, pose = foreground.scene.face_table["centroid"], foreground.image.pose
    if (support := foreground.support_near(region)) is None:
        return np.full(len(centroids), np.nan)
    return (centroids - pose[:3, 3]) @ pose[:3, :3] @ support.normal - support.offset


def _size_on_floor(foreground: Foreground, region: Region) -> Array:
    footprint = footprint_of(foreground, region)
    return np.full(3, np.nan) if footprint is None else footprint.size


def nearest_labels(labels: Array) -> Array:
    """With every 0 replaced by the nearest other label."""
    return labels[*ndimage.distance_transform_edt(labels == 0, return_distances=False, return_indices=True)]


def _points(rays: Array, depth: Array | float, central: bool) -> Array:
    points = rays.T.astype(float, order="C")
    points[:, 0 if central else 2 :] *= np.reshape(depth, (-1, 1))
    return points


def _relations(boundaries: Array, patch_of: Array, count: int) -> Array:
    pairs = np.full((count, count, width(PairFeatures)), np.nan)
    rows = boundaries[(patch_of[boundaries["faces"]] >= 0).all(1)]
    jumps, joins = rows[rows["kind"] == tables.JUMP], rows[rows["kind"] != tables.JUMP]
    pair = columns(PairFeatures, pairs)
    pair.jump_gap[*patch_of[jumps["faces"]].T] = jumps["gap"]
    sums = np.zeros((count, count, 2))  # a pair may meet in a crease here and smoothly there
    np.add.at(sums, tuple(patch_of[joins["faces"]].T), np.stack([joins["angle"] * joins["pixels"], joins["pixels"]], 1))
    np.divide(sums[..., 0], sums[..., 1], out=pair.boundary_angle, where=sums[..., 1] > 0)
    pairs[:] = np.fmax(pairs, pairs.transpose(1, 0, 2))
    pair.adjacent[:], pair.jump[:] = np.isfinite(pair.boundary_angle), np.isfinite(pair.jump_gap)
    return pairs


def _normal_angles(normals: Array, centroids: Array) -> Array:
    """Positive where two faces turn away from each other, and negative where they turn toward each other."""
    parting = ((normals[:, None] - normals) * (centroids[:, None] - centroids)).sum(2)
    return np.copysign(np.degrees(np.arccos(np.clip(normals @ normals.T, -1, 1))), parting)


@host
def _samples(patches: Array, count: int, budget: int) -> tuple[Array, Array]:
    """Rows and columns: an even share of each patch's border, where its extremes are, and of a grid."""
    height, width = patches.shape
    wanted, sizes = [], np.zeros(count, np.int64)
    for y in range(height):
        for x in range(width):
            patch = patches[y, x]
            if patch >= 0 and (
                (y % _GRID == 0 and x % _GRID == 0)
                or not (0 < y < height - 1 and 0 < x < width - 1)
                or not patches[y - 1, x] == patches[y + 1, x] == patches[y, x - 1] == patches[y, x + 1] == patch
            ):
                wanted.append((y, x, sizes[patch]))
                sizes[patch] += 1
    rows, cols, chosen = np.empty(len(wanted), np.int64), np.empty(len(wanted), np.int64), 0
    for y, x, place in wanted:
        if place % -(-sizes[patches[y, x]] // max(budget // count, _LEAST_SAMPLES)) == 0:
            rows[chosen], cols[chosen], chosen = y, x, chosen + 1
    return rows[:chosen], cols[:chosen]


@host
def _steadied(rows: Array, cols: Array, patches: Array, depth: Array) -> tuple[Array, Array]:
    """Move each sample whose depth is far outside that of its patch nearby to the median one.

    One flying pixel, or one of the table, would otherwise set a greatest distance.
    """
    rows, cols, near = rows.copy(), cols.copy(), np.empty(((2 * _REACH + 1) ** 2, 3))
    for i in range(len(rows)):
        row, col, count = rows[i], cols[i], 0
        for y in range(max(row - _REACH, 0), min(row + _REACH + 1, patches.shape[0])):
            for x in range(max(col - _REACH, 0), min(col + _REACH + 1, patches.shape[1])):
                if patches[y, x] == patches[row, col]:
                    place, count = count, count + 1
                    while place and near[place - 1, 0] > depth[y, x]:
                        near[place, 0], near[place, 1], near[place, 2] = near[place - 1]
                        place -= 1
                    near[place, 0], near[place, 1], near[place, 2] = depth[y, x], y, x
        median = near[(count - 1) // 2]
        spread = min(median[0] - near[0, 0], near[count - 1, 0] - median[0])
        if abs(depth[row, col] - median[0]) > 3 * spread:
            rows[i], cols[i] = int(median[1]), int(median[2])
    return rows, cols


@host
def _distance_ranges(points: Array, patches: Array, count: int) -> tuple[Array, Array]:
    least, greatest = np.full((count, count), np.inf), np.zeros((count, count))
    for i in range(len(points)):
        for j in range(i + 1):
            x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            p, q, squared = patches[i], patches[j], x * x + y * y + z * z
            least[p, q], greatest[p, q] = min(least[p, q], squared), max(greatest[p, q], squared)
    return np.sqrt(np.minimum(least, least.T)), np.sqrt(np.maximum(greatest, greatest.T))
