"""A region of a scan, resampled onto an ideal screen at the resolution that its noise supports."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.rasterizer import Screen, frame_about, starts_of
from gpurange.geometry.solids import rigid
from gpurange.recognition import parameters
from gpurange.recognition.foreground import Foreground, Support
from gpurange.recognition.silhouettes import Region
from gpurange.segmentation import tables
from gpurange_kernels.hypotheses import RegionImages
from gpurange_kernels.raster import Lens, unproject
from gpurange_kernels.runtime.device import Device, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, width

LOOSE, FIRST_FACE = 1, 2
"""In `RegionImage.faces`: a cell of the region that is on no face, and the first face. 0 is outside the region."""
_MARGIN = 0.1  # of the region's size, on every side: where a model that is too large shows
_CELL_A_TOLERANCE = 0.8
_MOST_CELLS = 1 << 21
_GAPLESS = 1.1  # cells this much larger than scattered pixels mostly hold one
_LEAST_COSINE = 0.2  # of a ray to the screen's axis
_Source = tuple[slice, slice] | tuple[Array, Array]


class Border(NamedTuple):
    """Where two faces of a region touch. A face outside the region is 0."""

    first: int
    second: int
    kind: int
    length: int
    """In cells."""


JUMP, CONCAVE, CONVEX = range(3)
"""Kinds of Border. A smooth one counts as convex: two objects meet in neither."""
Borders = Annotated[Array, Axes("borders", Border)]


class RegionImage:
    """Each cell holds one of the scan's points: every nth of a regular grid, or the nearest of a general one.

    `diameters` are those of the parts that it may hold, which keep a heap's cells fine enough for each part.
    """

    def __init__(self, foreground: Foreground, region: Region, diameters: Sequence[float] = (math.inf,)) -> None:
        self.foreground, self.region, self.support = foreground, region, foreground.support_near(region)
        noise, self.pixels = foreground.scene.noise, int(np.count_nonzero(region.mask))
        middle, extent = self._middle_and_extent()
        distance = math.hypot(*middle)
        self.sigma = float(noise.sigma_at(distance))
        self.is_crowd = extent > parameters.OVERSIZE * diameters[-1]
        """Whether it is too large to be one part."""
        pitch = noise.pitch * (distance / noise.distance if noise.distance else 1)
        part_pixels = 0.4 * (diameters[len(diameters) // 2] / pitch) ** 2 if self.is_crowd else self.pixels
        stride = self._stride(pitch, min(part_pixels, self.pixels))

        self.turn = np.eye(3)
        """From the sensor's frame to the screen's."""
        reach = middle[2] if foreground.central else 1.0
        self._source: _Source
        if screen := Screen.of(foreground.image.projection, foreground.image.shape):
            self.screen, self._source = self._strided(screen, int(stride) * pitch / reach)
            self.points = _unprojected(np.ascontiguousarray(foreground.depth(self._source)), self.screen.lens)
            """(3, rows, cols) in the screen's frame, NaN where there is no return."""
        else:
            self.turn = frame_about(np.array(middle)) if foreground.central else self.turn
            self.screen, self._source, self.points = self._scattered(stride)
            if self.support is not None:
                self.support = self.support._replace(normal=self.turn @ self.support.normal)
            reach = distance if foreground.central else 1.0
        self.depth = self.points[2]
        self.cell = reach / math.sqrt(abs(self.screen.fx * self.screen.fy))
        self.tolerance = math.hypot(parameters.NOISE_SIGMAS * self.sigma, self.cell / 2)
        """How far a true point may seem to lie from its surface."""
        labels, count = np.ascontiguousarray(foreground.scene.labels[self._source]), len(foreground.scene.face_table)
        self.faces, self.inside, self.labels, self.cells = _number_faces(labels, self._mask(), self.depth, count)
        """Each cell's face, and whether it has one; each face's label in the scene, and its number of cells."""
        self.area = int(self.cells.sum())
        smallest_face = foreground.scene.config.min_face_pixels * self.area / self.pixels
        self.fewest_cells = max(smallest_face, parameters.FEWEST_CELLS)
        """Of an object."""

    @lazy
    def to_input(self) -> Array:
        """4 x 4, from the screen's frame to the input's."""
        pose = self.foreground.image.pose
        return pose if isinstance(self._source[0], slice) else pose @ rigid(self.turn.T, np.zeros(3))

    @lazy
    def bounds(self) -> tuple[int, int, int, int]:
        """The region's first row and column, and its last."""
        return _bounds(self.inside)

    @lazy
    def spoilt_rim(self) -> float:
        correlations, shares = zip(*parameters.SPOILT_RIM.items(), strict=True)
        return float(np.interp(self.foreground.scene.noise.correlated, correlations, shares))

    @lazy
    def borders(self) -> Array:
        scene = self.foreground.scene
        rows = scene.boundary_table
        return _borders(rows, self.labels, len(scene.face_table), math.sqrt(self.area / self.pixels))

    def at_pixels(self, values: Array) -> Array:
        """An image of the cells' values, over the region's window in the scan."""
        if isinstance(self._source[0], slice):
            rows, cols = (
                np.minimum((np.arange(side.start, side.stop) - taken.start + taken.step // 2) // taken.step, length - 1)
                for side, taken, length in zip(self.region.window, self._source, values.shape, strict=True)
            )
            return values[rows].take(cols, 1)
        points = np.nan_to_num(np.tensordot(self.turn, self.foreground.points(self.region.window), 1))
        rows, cols = (
            np.clip(np.rint(place), 0, length - 1).astype(int)
            for place, length in zip(self.screen.project(points), self.screen.shape, strict=True)
        )
        return values[rows, cols]

    def _middle_and_extent(self) -> tuple[tuple[float, float, float], float]:
        """From some hundred of its pixels, or from all if those have no return."""
        for step in (max(math.isqrt(self.pixels // 200), 1), 1):
            sparse = tuple(slice(side.start, side.stop, step) for side in self.region.window)
            points = np.ascontiguousarray(self.foreground.points(sparse))
            middle, extent = _middle_and_extent(points, self.region.mask[::step, ::step].copy())
            if extent >= 0:
                break
        return middle, extent

    def _stride(self, pitch: float, part_pixels: float) -> float:
        fewest, most = parameters.CELLS_A_PART
        for_noise = _CELL_A_TOLERANCE * parameters.NOISE_SIGMAS * self.sigma / pitch
        for_time = math.sqrt(max(part_pixels / most, self.region.mask.size / _MOST_CELLS))
        return max(min(for_noise, math.sqrt(part_pixels / fewest)), math.ceil(for_time), 1)

    def _window(self) -> tuple[slice, slice]:
        margin = int(_MARGIN * max(self.region.mask.shape) * (0.3 if self.is_crowd else 1)) + 6
        rows, cols = (
            slice(max(side.start - margin, 0), min(side.stop + margin, length))
            for side, length in zip(self.region.window, self.region.frame, strict=True)
        )
        return rows, cols

    def _strided(self, screen: Screen, step: float) -> tuple[Screen, tuple[slice, slice]]:
        down, across = (max(round(step * abs(focal)), 1) for focal in (screen.fy, screen.fx))
        rows, cols = self._window()
        source = slice(rows.start, rows.stop, down), slice(cols.start, cols.stop, across)
        cx, cy = (screen.cx - cols.start) / across, (screen.cy - rows.start) / down
        shape = self.foreground.scene.labels[source].shape
        return Screen(screen.central, screen.fx / across, screen.fy / down, cx, cy, shape), source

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
        margin = _MARGIN * np.ptp(places, axis=1).max() * np.array([-1, 1]) * (not self.foreground.has_background)
        bounds = np.stack([places.min(1), places.max(1)], 1) + margin
        screen = Screen.around(central, bounds, max(step, np.ptp(bounds, axis=1).max() / (4 * max(steps[0].shape) + 4)))
        nearest = _nearest_points(*screen.project(points), screen.shape)
        source = rows[nearest] + window[0].start, cols[nearest] + window[1].start
        return screen, source, np.ascontiguousarray(np.where(nearest < 0, np.float32(np.nan), points[:, nearest]))

    def _mask(self) -> Array:
        """The region's mask at the cells."""
        (rows, cols), (top, left) = self._window(), self.region.corner
        mask = np.zeros((rows.stop - rows.start, cols.stop - cols.start), bool)
        height, breadth = self.region.mask.shape
        mask[top - rows.start :, left - cols.start :][:height, :breadth] = self.region.mask
        down, across = self._source
        if isinstance(down, slice) and isinstance(across, slice):
            return np.ascontiguousarray(mask[:: down.step, :: across.step])
        return mask[down - rows.start, across - cols.start]


def upload_images(images: Sequence[RegionImage], device: Device) -> RegionImages:
    """The images of a batch's regions, as the kernels take them."""
    shapes = np.array([image.depth.shape for image in images], np.int32)
    layout = np.column_stack([starts_of(shapes.prod(1)), shapes]).astype(np.int32)
    nothing = Support(np.zeros(3), 0.0, 0.0)
    geometry = [
        (*image.screen.lens, *(support := image.support or nothing).normal, support.offset, image.tolerance, image.cell)
        for image in images
    ]
    spare = np.full(2 * int(shapes[-1, 1]) + 3, np.nan, np.float32)  # for the neighbours of a cell in a tiny image
    return RegionImages(
        layout=device.upload(layout),
        geometry=device.upload(np.array(geometry, np.float32)),
        depth=device.upload(np.concatenate([*(image.depth.ravel() for image in images), spare])),
        inside=device.upload(np.concatenate([*(image.inside.ravel() for image in images), np.zeros(len(spare), "u1")])),
    )


@host
def _middle_and_extent(points: Array, mask: Array) -> tuple[tuple[float, float, float], float]:
    """The mean x and y, and the median z; and the longest side of the bounding box, or -1 if there are no points."""
    depths, count, x_sum, y_sum = np.empty(mask.size), 0, 0.0, 0.0
    left, right, top, bottom = np.inf, -np.inf, np.inf, -np.inf
    for row in range(mask.shape[0]):
        for col in range(mask.shape[1]):
            x, y, z = points[0, row, col], points[1, row, col], points[2, row, col]
            if mask[row, col] and z == z:
                depths[count], count, x_sum, y_sum = z, count + 1, x_sum + x, y_sum + y
                left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    if not count:
        return (0.0, 0.0, 1.0), -1.0
    return (x_sum / count, y_sum / count, np.median(depths[:count])), max(right - left, bottom - top)


@host
def _bounds(inside: Array) -> tuple[int, int, int, int]:
    top, left, bottom, right = inside.shape[0], inside.shape[1], 0, 0
    for y in range(inside.shape[0]):
        for x in range(inside.shape[1]):
            if inside[y, x]:
                top, left, bottom, right = min(top, y), min(left, x), y, max(right, x)
    return top, left, bottom, right


@host
def _unprojected(depth: Array, lens: Lens) -> Array:
    points = np.empty((3, depth.shape[0], depth.shape[1]), np.float32)
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            points[0, y, x], points[1, y, x], points[2, y, x] = unproject(lens, x, y, depth[y, x])
    return points


@host
def _number_faces(labels: Array, mask: Array, depth: Array, count: int) -> tuple[Array, Array, Array, Array]:
    faces, inside = np.empty(labels.shape, np.int32), np.empty(labels.shape, np.uint8)
    sizes = np.zeros(count + 1, np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            inside[y, x] = mask[y, x] and depth[y, x] == depth[y, x]
            if inside[y, x]:
                sizes[labels[y, x]] += 1
    numbers, names = np.full(count + 1, LOOSE, np.int32), np.zeros(count + FIRST_FACE + 1, np.int64)
    cells, found = np.zeros(len(names), np.int64), FIRST_FACE
    too_thin_for_faces = 2 * sizes[0] > sizes.sum()  # then the loose cells stand for one, with the label 0
    cells[LOOSE] = 0 if too_thin_for_faces else sizes[0]
    for label in range(0 if too_thin_for_faces else 1, count + 1):
        if sizes[label]:
            numbers[label], names[found], cells[found], found = found, label, sizes[label], found + 1
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            faces[y, x] = numbers[labels[y, x]] if inside[y, x] else 0
    return faces, inside, names[:found].copy(), cells[:found].copy()


_JUMP_EDGE, _SMOOTH_EDGE = tables.JUMP, tables.SMOOTH


@host
def _borders(boundaries: Array, labels: Array, count: int, cells_a_pixel: float) -> Array:
    face_of = np.zeros(count + 1, np.int64)
    for face in range(FIRST_FACE, len(labels)):
        face_of[labels[face]] = face
    borders: Borders = np.empty((len(boundaries), width(Border)), np.int64)
    found = 0
    for row in boundaries:
        first, second = face_of[row["faces"][0]], face_of[row["faces"][1]]
        if first or second:
            is_convex = row["kind"] == _SMOOTH_EDGE or row["angle"] > 0
            kind = JUMP if row["kind"] == _JUMP_EDGE else CONVEX if is_convex else CONCAVE
            borders[found] = Border(first, second, kind, int(row["pixels"] * cells_a_pixel + 0.5))
            found += 1
    return borders[:found].copy()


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
