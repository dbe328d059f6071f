"""One region of a scan on an ideal screen, at the resolution that its noise supports."""

import math

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.rasterizer import Screen, frame_about
from gpurange.recognition.footprints import floor_near
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.sample_points import find_sample_points
from gpurange.recognition.silhouettes import Region
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

_SIGMAS = 4.0
_MOST_CELLS = 40_000  # of the region
_LEAST_CELLS = 400  # below this, noise no longer makes the cells larger
_ROOM = 0.1  # of the region's size, on every side: where a model that is too large shows
_CELL_A_TOLERANCE = 0.8
_GAPLESS = 1.1  # cells this much larger than scattered pixels mostly hold one
_LEAST_COSINE = 0.2  # of a ray to the screen's axis
LOOSE, FIRST_FACE = 1, 2
"""In `RegionImage.faces`: a cell of the region that is on no face, and the first face. 0 is outside the region."""


class RegionImage:
    """Each cell holds one of the scan's points: every nth of a regular grid, or the nearest of a general one."""

    def __init__(self, foreground: Foreground, region: Region) -> None:
        self.foreground, self.region, scene = foreground, region, foreground.scene
        noise, self.floor = scene.noise, floor_near(foreground, region)
        rows, cols = np.nonzero(region.mask[::4, ::4] if region.mask[::4, ::4].any() else region.mask[:1])
        typical = foreground.points((4 * rows + region.corner[0], 4 * cols + region.corner[1]))
        distance = float(np.median(np.linalg.norm(typical, axis=0)))
        self.sigma, pixels = float(noise.sigma_at(distance)), int(np.count_nonzero(region.mask))
        pitch = noise.pitch * (distance / noise.distance if noise.distance else 1)
        blurred = min(_CELL_A_TOLERANCE * _SIGMAS * self.sigma / pitch, math.sqrt(pixels / _LEAST_CELLS))
        stride = max(blurred, math.sqrt(pixels / _MOST_CELLS) + 0.5, 1)

        self.turn = np.eye(3)
        """From the sensor's frame to the screen's."""
        reach = float(np.median(typical[2])) if foreground.central else 1.0
        source: tuple[slice, slice] | tuple[Array, Array]
        if screen := Screen.of(scene.image.projection, scene.image.shape):
            self.screen, source = self._strided(screen, int(stride) * pitch / reach)
            self.points = foreground.points(source)
            """(3, rows, cols), NaN where there is no return."""
        else:
            self.turn = frame_about(typical.mean(1)) if foreground.central else self.turn
            self.screen, source, self.points = self._scattered(stride)
            self.floor = None if self.floor is None else np.append(self.turn @ self.floor[:3], self.floor[3])
            reach = distance if foreground.central else 1.0
        self.cell = reach / math.sqrt(abs(self.screen.fx * self.screen.fy))
        self.tolerance = math.hypot(_SIGMAS * self.sigma, self.cell / 2)
        """How far a true point may seem to lie from its surface."""
        self.pixels = pixels
        self.faces, self.labels, self.cells = _number_faces(scene.labels[source], self._inside(source), self.depth)
        """Each cell's face; each face's label in the scene; and each face's number of cells."""

    @property
    def depth(self) -> Array:
        return self.points[2]

    def _window(self) -> tuple[slice, slice]:
        room = int(_ROOM * max(self.region.mask.shape)) + 6
        rows, cols = (
            slice(max(side.start - room, 0), min(side.stop + room, length))
            for side, length in zip(self.region.window, self.region.frame, strict=True)
        )
        return rows, cols

    def _strided(self, screen: Screen, step: float) -> tuple[Screen, tuple[slice, slice]]:
        down, across = (max(round(step * abs(focal)), 1) for focal in (screen.fy, screen.fx))
        rows, cols = self._window()
        source = slice(rows.start, rows.stop, down), slice(cols.start, cols.stop, across)
        centre = (screen.cx - cols.start) / across, (screen.cy - rows.start) / down
        shape = self.foreground.scene.labels[source].shape
        return Screen(screen.central, screen.fx / across, screen.fy / down, *centre, shape), source

    def _scattered(self, stride: float) -> tuple[Screen, tuple[Array, Array], Array]:
        window, central = self._window(), self.foreground.central
        points = np.tensordot(self.turn.astype(np.float32), self.foreground.points(window), 1)
        if central:
            points[:, points[2] < _LEAST_COSINE * np.linalg.norm(points, axis=0)] = np.nan
        places = points[:2] / points[2] if central else points[:2]
        steps = [np.linalg.norm(np.diff(places, axis=axis), axis=0) for axis in (1, 2)]
        step = _GAPLESS * stride * max([np.median(s[s > 0]) for s in steps if (s > 0).any()], default=1.0)
        rows, cols = np.nonzero(~np.isnan(points[2]))
        points, places = points[:, rows, cols], places[:, rows, cols]
        room = _ROOM * np.ptp(places, axis=1).max() * np.array([-1, 1]) * (not self.foreground.has_background)
        bounds = np.stack([places.min(1), places.max(1)], 1) + room
        screen = Screen.around(central, bounds, max(step, np.ptp(bounds, axis=1).max() / (4 * max(steps[0].shape) + 4)))
        nearest = _nearest_points(*screen.project(points), screen.shape)
        source = rows[nearest] + window[0].start, cols[nearest] + window[1].start
        return screen, source, np.ascontiguousarray(np.where(nearest < 0, np.float32(np.nan), points[:, nearest]))

    def _inside(self, source: tuple[slice, slice] | tuple[Array, Array]) -> Array:
        mask = np.zeros(self.region.frame, bool)
        mask[self.region.window] = self.region.mask
        return np.ascontiguousarray(mask[source])

    @lazy
    def on_device(self) -> tuple[Array, Array]:
        """`points` and `faces`."""
        return self.foreground.device.upload(self.points), self.foreground.device.upload(self.faces)

    @lazy
    def nearest(self) -> Array:
        """On the device: the least depth round each cell, and minus infinity where that is unknown."""
        depth = np.pad(self.depth, 1, constant_values=np.nan)
        tall = np.minimum(np.minimum(depth[:-2], depth[1:-1]), depth[2:])
        least = np.minimum(np.minimum(tall[:, :-2], tall[:, 1:-1]), tall[:, 2:])
        least[np.isnan(least)] = -np.inf
        return self.foreground.device.upload(least)

    @lazy
    def ground(self) -> tuple[Array, float, float] | None:
        """Each cell's height over the floor's plane; that of the floor just round the region; and how that varies."""
        if self.floor is None:
            return None
        heights = np.tensordot(self.floor[:3], self.points, 1) - self.floor[3]
        if not len(around := heights[(self.faces == 0) & ~np.isnan(heights)]):
            return None
        low, level, high = np.percentile(around, (10, 50, 90)).tolist()
        return heights, level, 2 * min(level - low, high - level)  # neighbours stretch only one side

    def sample_points(self, count: int) -> tuple[Array, Array]:
        """About so many, ordered so that any first few are a fair sample, and their faces."""
        return find_sample_points(self.points, self.faces, self.cells, self.screen, count)

    @lazy
    def _box(self) -> Array:
        return np.array([np.flatnonzero(self.faces.any(axis))[[0, -1]] for axis in (1, 0)]) + np.array([-2, 2])

    def share_outside(self, points: Array) -> float:
        """Of (3, n) points, beyond the box that holds the region."""
        places = np.array(self.screen.project(points))
        return float(((places < self._box[:, :1]) | (places > self._box[:, 1:])).any(0).mean())

    def cells_of_region(self) -> tuple[Array, Array]:
        """The row and column of the cell under each pixel of the region's mask."""
        points = self.turn @ self.foreground.points(self.region.window)[:, self.region.mask]
        rows, cols = (
            np.clip(np.rint(place), 0, length - 1).astype(int)
            for place, length in zip(self.screen.project(points), self.screen.shape, strict=True)
        )
        return rows, cols


def _number_faces(labels: Array, inside: Array, depth: Array) -> tuple[Array, Array, Array]:
    shifted = np.where(inside & ~np.isnan(depth), labels + 1, 0)
    cells = np.bincount(shifted.ravel(), minlength=FIRST_FACE)
    names = np.maximum(np.arange(len(cells) + 1) - 1, 0)
    cells, names[-1] = np.append(cells, 0), 0
    if cells[LOOSE] > cells[FIRST_FACE:].sum():  # too thin to have faces: these cells stand for one, with label 0
        shifted[shifted == LOOSE] = len(cells) - 1
        cells[-1], cells[LOOSE] = cells[LOOSE], 0
    present = (cells > 0) | (np.arange(len(cells)) < FIRST_FACE)
    counts = cells[present]
    counts[0] = 0
    return (present.cumsum() - 1).astype(np.int32)[shifted], names[present], counts


@host
def _nearest_points(rows: Array, cols: Array, shape: tuple[int, int]) -> Array:
    """For each cell the point in it that is nearest to its middle, or -1."""
    nearest, misses = np.full(shape, -1), np.full(shape, np.inf)
    for i in range(len(rows)):
        y, x = round(rows[i]), round(cols[i])
        miss = (rows[i] - y) ** 2 + (cols[i] - x) ** 2
        if 0 <= y < shape[0] and 0 <= x < shape[1] and miss < misses[y, x]:
            nearest[y, x], misses[y, x] = i, miss
    return nearest
