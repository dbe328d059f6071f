"""Stage 1 of recognition: tell the objects in each scan from the support (a belt, table or bin) that they rest on.

The later stages call `find_foreground`, and use only these members of each `Foreground`:

| member | meaning |
|---|---|
| `scene`, `image`, `device`, `central`, `rays` | The scan, its faces and its sensor. |
| `regions` | The sets of object pixels that stand apart, each a `Region`. |
| `support_near(region)` | The support's plane under a region, or None if there is none. |
| `classes` | VOID, SUPPORT or OBJECT for each pixel. |
| `depth(index)`, `points(index)` | The returns at some pixels, as the later stages are to see them. |
| `has_background` | Whether a support was seen, so that a gap in the returns is a dropout and not empty space. |
| `on_edge(region)` | How many of a region's pixels lie on the edge of the view. |

All are on the host, in millimetres and in the sensor's frame.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import ndimage

from gpurange.common.lazy import lazy
from gpurange.geometry.planes import fit_plane
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.image import RangeImage
from gpurange.recognition.silhouettes import Region
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import OBJECT, SUPPORT, Plane, Scan, classify_pixels
from gpurange_kernels.runtime.device import CPU, Device, host, to_host
from gpurange_kernels.runtime.language import Array

_GLANCE = 2500  # pixels, from which planes are verified
_CANDIDATES = 3
_LEAST_SHARE = 0.05  # of the returns, for a floor
_WARP = 0.005  # of a floor's extent: its greatest root mean square distance from a plane, beyond the noise
_BORDER = 0.08  # of the frame; many sensors return nothing from its rim
_STANDING, _CLEARANCE = 2.5, 4.5  # of the floor's roughness: the least height of a face, and of a single pixel
_SPIKE = (
    10  # median distances from the floor: a stray return, which would hide thin parts by its share of the roughness
)
_AROUND = np.ones((3, 3), bool)
_FACELESS = 8  # times the pixels of the smallest face
_CELL = 4  # pixels
_BRIDGE = 0.08  # of an object's size: how far each piece of it reaches across pixels with no return


class Support(NamedTuple):
    """The plane `normal · x = offset` that an object rests on. The normal is a unit vector toward the sensor."""

    normal: Array
    offset: float
    roughness: float
    """The root mean square distance of the support's returns from the plane."""


def find_foreground(scenes: Sequence[Scene], device: Device = CPU, longest: float = math.inf) -> list["Foreground"]:
    """One Foreground for each scene of a batch. `longest` is the size of the largest object that is expected."""
    return [Foreground(scene, device, longest) for scene in scenes]


class Foreground:
    """A scene in its sensor's frame, divided into objects and what they rest on.

    `longest` is the size of the largest object that is expected: any larger plane is a floor.
    """

    def __init__(self, scene: Scene, device: Device = CPU, longest: float = math.inf) -> None:
        self.scene, self.device, self.image = scene, device, scene.image
        self.central, self.samples = scene.image.projection.central, to_host(scene.image.samples)
        self._projection = cast(Hashable, scene.image.projection)
        self.rays = _rays(self._projection, scene.image.shape, CPU)
        stride = max(math.isqrt(self.samples.size // _GLANCE), 1)
        glance = np.s_[stride // 2 :: stride, stride // 2 :: stride]
        points = np.moveaxis(self.points(glance), 0, 2).astype(float)
        removed = ~np.isnan(points[..., 2]) & ~scene.foreground[glance]
        self._referenced = bool(removed.any())
        found = _floor_among(points[removed], scene) if self._referenced else _floor(points, glance, scene, longest)
        self._floor: Array | None = None if found is None else found[0]
        """A unit normal toward the sensor, then its dot product with any point of the plane."""
        self._roughness = 0.0 if found is None else found[1]

    @property
    def has_background(self) -> bool:
        return self._referenced or self._floor is not None

    def depth(self, index: tuple[slice | Array, ...]) -> Array:
        """Millimetres at these pixels, NaN where there is no return."""
        samples, (lowest, highest) = self.samples[index], self.image.sample_bounds
        return np.where((samples > lowest) & (samples < highest), samples * np.float32(self.image.scale), np.nan)

    def points(self, index: tuple[slice | Array, ...]) -> Array:
        """(3, ...) float32 at these pixels, NaN where there is no return."""
        depth = self.depth(index)
        points = self.rays[:, *index] * (depth if self.central else depth * 0 + 1)
        if not self.central:
            points[2] = depth
        return points

    def support_near(self, region: Region) -> Support | None:
        return None if self._floor is None else Support(self._floor[:3], self._floor[3], self._roughness)

    @lazy
    def classes(self) -> Array:
        """(rows, cols) VOID, SUPPORT or OBJECT."""
        if self._referenced or self._floor is None:
            return self.image.valid.astype(np.uint8) + self.scene.foreground
        image, device = self.image, self.device
        normal, offset, pose = self._floor[:3], self._floor[3], image.pose
        heights = (self.scene.face_table["centroid"] - pose[:3, 3]) @ pose[:3, :3] @ normal - offset
        standing = device.upload(np.append(False, heights > _STANDING * self._roughness).astype(np.int32))
        lowest, highest = image.sample_bounds
        rays = _rays(self._projection, image.shape, device)
        scan = Scan(device.upload(image.samples), float(image.scale), lowest, highest, rays, self.central)
        floor, classes = Plane(tuple(normal.tolist()), float(offset)), device.empty(image.shape, np.uint8)
        labels = device.upload(self.scene.labels)
        device.run(classify_pixels, scan, labels, standing, floor, _CLEARANCE * self._roughness, classes)
        return device.download(classes)

    def on_edge(self, region: Region) -> int:
        """How many of its pixels lie on the edge of the view, which a rim with no returns brings inside the frame."""
        count = 0
        for mask, side, (first, last) in zip((region.mask, region.mask.T), region.window, self._view, strict=True):
            count += np.count_nonzero(mask[0]) * (side.start <= first) + np.count_nonzero(mask[-1]) * (side.stop > last)
        return int(count)

    @lazy
    def _view(self) -> list[tuple[int, int]]:
        """The first and last row, and column. With no background, a rim cannot be told from empty space."""
        if not self.has_background:
            return [(0, length - 1) for length in self.image.shape]
        return [
            (_blank_lines(lines), len(lines) - 1 - _blank_lines(lines[::-1]))
            for lines in (self.classes, self.classes.T)
        ]

    @lazy
    def regions(self) -> list[Region]:
        """What stands apart, in reading order. Pieces with nothing but missing returns between them are one."""
        raised, floor = _count_cells(self.classes)
        pieces, count = ndimage.label(raised, _AROUND)
        sizes, least = np.bincount(pieces.ravel(), raised.ravel()), self.scene.config.min_face_pixels
        if count > 1:
            reach = math.ceil(_BRIDGE * math.sqrt(sizes.max()) / _CELL)
            pieces = np.where(raised, ndimage.label(_bridged(raised, floor, reach), _AROUND)[0], 0)
            sizes = np.bincount(pieces.ravel(), raised.ravel())
        boxes = enumerate(ndimage.find_objects(pieces), 1)
        regions = (self._region(pieces[box] == label, box) for label, box in boxes if sizes[label] >= least)
        return [region for region in regions if self._is_surface(region)]

    def _region(self, cells: Array, box: tuple[slice, slice]) -> Region:
        top, left = box[0].start * _CELL, box[1].start * _CELL
        mask = self.classes[top : box[0].stop * _CELL, left : box[1].stop * _CELL] == OBJECT
        mask &= cells.repeat(_CELL, 1).repeat(_CELL, 0)[: mask.shape[0], : mask.shape[1]]
        return Region.around(self.image.shape, (top, left), mask)

    def _is_surface(self, region: Region) -> bool:
        """Flying pixels are on no face. Nor may a thin wire be, so enough pixels count even so."""
        labels, least = self.scene.labels[region.window][region.mask], self.scene.config.min_face_pixels
        return int(np.count_nonzero(labels)) >= least or len(labels) >= _FACELESS * least


@cached_per_sensor
def _rays(projection: Any, shape: tuple[int, int], device: Device) -> Array:
    return device.upload_shared(projection.rays(shape))


def _blank_lines(classes: Array) -> int:
    return next((index for index, line in enumerate(classes) if line.any()), 0)


def _floor(points: Array, glance: tuple[slice, slice], scene: Scene, longest: float) -> tuple[Array, float] | None:
    """The largest flat face that is too large for a part or, failing that, runs out of the frame on several sides."""
    labels, table, fallback = scene.labels[glance], scene.face_table, None
    returned = ~np.isnan(points[..., 2])
    for row in np.argsort(-table["pixels"], kind="stable")[:_CANDIDATES]:
        own = points[(labels == row + 1) & returned]
        if len(own) < max(_LEAST_SHARE * returned.sum(), 8):
            break
        plane, roughness = _plane(own, scene.image)
        misses = np.abs(own @ plane[:3] - plane[3])
        if (spikes := misses > _SPIKE * max(np.median(misses), scene.noise.sigma)).any():
            plane, roughness = _plane(own[~spikes], scene.image)
        roughness = max(roughness, scene.noise.sigma)
        heights = points @ plane[:3] - plane[3]
        level = (np.abs(heights) < 3 * roughness) & (labels > 0)
        extent = np.linalg.norm(own - own[np.linalg.norm(own - own[0], axis=1).argmax()], axis=1).max()
        if roughness > 2 * scene.noise.sigma + _WARP * extent:
            continue
        if extent > 1.2 * longest:
            return plane, roughness
        if fallback is None and _runs_out(level):
            fallback = plane, roughness
            if not np.isfinite(longest):
                break
    return fallback


def _runs_out(level: Array) -> bool:
    """Whether it spans the frame from one side to the other. A large part does so only by its corners."""
    down, across = (math.ceil(_BORDER * length) for length in level.shape)
    rims = level[:down], level[-down:], level[:, :across].T, level[:, -across:].T
    least = 0.0 if level.mean() > 0.45 else 0.2
    top, bottom, left, right = (rim.any(0).mean() > least for rim in rims)
    wide = level.any(0).mean() > 0.5 and level.any(1).mean() > 0.5
    return bool(((top and bottom) or (left and right)) and (wide or level.mean() > 0.25))


def _floor_among(points: Array, scene: Scene) -> tuple[Array, float] | None:
    """The plane of most of these points of the background, if there is one."""
    kept = points
    for _ in range(6):
        if len(kept) < 8:
            return None
        plane, roughness = _plane(kept, scene.image)
        distances = np.abs(points @ plane[:3] - plane[3])
        kept = points[distances <= np.median(distances)]
    flat = roughness < 2 * scene.noise.sigma + _WARP * np.linalg.norm(np.ptp(kept, axis=0))
    return (plane, roughness) if flat else None


def _plane(points: Array, image: RangeImage) -> tuple[Array, float]:
    """By least squares, and the root mean square distance to it."""
    plane = fit_plane(points, toward=-points.mean(0) if image.projection.central else np.array([0, 0, -1]))
    return np.append(plane.normal, plane.offset), float(plane.rms)


@host
def _bridged(raised: Array, floor: Array, reach: int) -> Array:
    """The raised cells, grown so many steps through cells that show no floor."""
    reached = raised > 0
    rim = [(y, x) for y in range(raised.shape[0]) for x in range(raised.shape[1]) if raised[y, x]]
    for _ in range(reach):
        last, rim = rim, rim[:0]
        for row, col in last:
            for y in range(max(row - 1, 0), min(row + 2, raised.shape[0])):
                for x in range(max(col - 1, 0), min(col + 2, raised.shape[1])):
                    if not reached[y, x] and floor[y, x] < _CELL:
                        reached[y, x] = True
                        rim.append((y, x))
    return reached


@host
def _count_cells(classes: Array) -> tuple[Array, Array]:
    """The raised pixels and the floor's pixels in each cell."""
    rows, cols = -(-classes.shape[0] // _CELL), -(-classes.shape[1] // _CELL)
    raised, floor = np.zeros((rows, cols), np.uint8), np.zeros((rows, cols), np.uint8)
    for row in range(rows):
        above, level = np.zeros(cols * _CELL, np.uint8), np.zeros(cols * _CELL, np.uint8)
        for y in range(row * _CELL, min((row + 1) * _CELL, classes.shape[0])):
            for x in range(classes.shape[1]):
                above[x] += classes[y, x] == OBJECT
                level[x] += classes[y, x] == SUPPORT
        for col in range(cols):
            for offset in range(_CELL):
                raised[row, col] += above[col * _CELL + offset]
                floor[row, col] += level[col * _CELL + offset]
    return raised, floor
