"""Finding the belt or table in a scan, and what stands on it."""

import math
from collections.abc import Hashable
from typing import Any, cast

import numpy as np
from scipy import ndimage

from gpurange.common.lazy import lazy
from gpurange.geometry.planes import fit_plane
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.image import RangeImage
from gpurange.recognition.footprints import Footprint
from gpurange.recognition.silhouettes import Region
from gpurange.segmentation.scene import Scene
from gpurange_kernels import verify
from gpurange_kernels.runtime.device import CPU, Device, host, to_host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import FLOOR, RAISED

_GLANCE = 2500  # pixels, from which planes are judged
_CANDIDATES = 3
_LEAST_SHARE = 0.05  # of the returns, for a floor
_WARP = 0.005  # of a floor's extent: its greatest root mean square distance from a plane, beyond the noise
_BORDER = 0.08  # of the frame; many sensors return nothing from its rim
_STANDING, _CLEARANCE = 2.5, 4.5  # of the floor's roughness: the least height of a face, and of a single pixel
_SPIKE = (
    10  # median distances from the floor: a stray return, which would hide thin parts by its share of the roughness
)
_STEADY = 20  # roughnesses
_AROUND = np.ones((3, 3), bool)
_FACELESS = 8  # times the pixels of the smallest face
_CELL = 4  # pixels
_BRIDGE = 0.08  # of an object's size: how far each piece of it reaches across pixels with no return


class Setting:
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
        self.floor: Array | None = None if found is None else found[0]
        """A unit normal toward the sensor, then its dot product with any point of the plane."""
        self._roughness = 0.0 if found is None else found[1]
        self._footprints: dict[tuple[int, ...], Footprint | None] = {}

    @property
    def has_background(self) -> bool:
        return self._referenced or self.floor is not None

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

    @lazy
    def heights(self) -> Array:
        """Of each face's centroid over the floor; NaN without one."""
        floor, pose = np.full(4, np.nan) if self.floor is None else self.floor, self.image.pose
        return (self.scene.face_table["centroid"] - pose[:3, 3]) @ pose[:3, :3] @ floor[:3] - floor[3]

    def footprint(self, region: Region) -> Footprint | None:
        """Of the pixels that lie steadily on a face: a flying one would stretch it."""
        if self.floor is None:
            return None
        if (key := (*region.corner, *region.mask.shape)) not in self._footprints:
            depth, every = self.depth(region.window), max(math.isqrt(region.mask.size // (2 * _GLANCE)), 1)
            rows, cols = _steady_pixels(self.scene.labels[region.window] * region.mask, depth, every, self._roughness)
            points = self.points((rows + region.corner[0], cols + region.corner[1])).T
            self._footprints[key] = Footprint.of(points, self.floor) if len(points) else None
        return self._footprints[key]

    @lazy
    def marks(self) -> Array:
        """(rows, cols) VOID, FLOOR or RAISED."""
        if self._referenced or self.floor is None:
            return self.image.valid.astype(np.uint8) + self.scene.foreground
        image, device = self.image, self.device
        standing = np.append(False, self.heights > _STANDING * self._roughness)
        labels, stands, floor = map(device.upload, (self.scene.labels, standing.astype("i4"), self.floor.astype("f4")))
        scan = device.upload(image.samples), float(image.scale), *image.sample_bounds
        rays, marks = _rays(self._projection, image.shape, device), device.empty(image.shape, np.uint8)
        clearance = _CLEARANCE * self._roughness
        device.run(verify.mark_raised, *scan, rays, self.central, labels, stands, floor, clearance, marks)
        return device.download(marks)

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
            (_blank_lines(lines), len(lines) - 1 - _blank_lines(lines[::-1])) for lines in (self.marks, self.marks.T)
        ]

    def regions(self) -> list[Region]:
        """What stands apart, in reading order. Pieces with nothing but missing returns between them are one."""
        raised, floor = _count_cells(self.marks)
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
        mask = self.marks[top : box[0].stop * _CELL, left : box[1].stop * _CELL] == RAISED
        mask &= cells.repeat(_CELL, 1).repeat(_CELL, 0)[: mask.shape[0], : mask.shape[1]]
        return Region.around(self.image.shape, (top, left), mask)

    def _is_surface(self, region: Region) -> bool:
        """Flying pixels are on no face. Nor may a thin wire be, so enough pixels count even so."""
        labels, least = self.scene.labels[region.window][region.mask], self.scene.config.min_face_pixels
        return int(np.count_nonzero(labels)) >= least or len(labels) >= _FACELESS * least


@cached_per_sensor
def _rays(projection: Any, shape: tuple[int, int], device: Device) -> Array:
    rays = device.upload(projection.rays(shape))
    return rays.copy() if isinstance(rays, np.ndarray) and not rays.flags.writeable else rays  # or Numba builds twice


def _blank_lines(marks: Array) -> int:
    return next((index for index, line in enumerate(marks) if line.any()), 0)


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
def _steady_pixels(labels: Array, depth: Array, every: int, roughness: float) -> tuple[Array, Array]:
    """On a staggered grid, those whose neighbours are on their face and in line with them."""
    rows, cols, count = np.empty(labels.size, np.int64), np.empty(labels.size, np.int64), 0
    for y in range(1, labels.shape[0] - 1):
        for x in range(1 + 7 * y % every**2, labels.shape[1] - 1, every**2):
            label, twice = labels[y, x], 2 * depth[y, x]
            if label > 0 and labels[y - 1, x] == labels[y + 1, x] == labels[y, x - 1] == labels[y, x + 1] == label:
                bend = abs(depth[y - 1, x] + depth[y + 1, x] - twice) + abs(depth[y, x - 1] + depth[y, x + 1] - twice)
                if bend < _STEADY * roughness:
                    rows[count], cols[count], count = y, x, count + 1
    return rows[:count], cols[:count]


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
def _count_cells(marks: Array) -> tuple[Array, Array]:
    """The raised pixels and the floor's pixels in each cell."""
    rows, cols = -(-marks.shape[0] // _CELL), -(-marks.shape[1] // _CELL)
    raised, floor = np.zeros((rows, cols), np.uint8), np.zeros((rows, cols), np.uint8)
    for row in range(rows):
        above, level = np.zeros(cols * _CELL, np.uint8), np.zeros(cols * _CELL, np.uint8)
        for y in range(row * _CELL, min((row + 1) * _CELL, marks.shape[0])):
            for x in range(marks.shape[1]):
                above[x] += marks[y, x] == RAISED
                level[x] += marks[y, x] == FLOOR
        for col in range(cols):
            for offset in range(_CELL):
                raised[row, col] += above[col * _CELL + offset]
                floor[row, col] += level[col * _CELL + offset]
    return raised, floor
