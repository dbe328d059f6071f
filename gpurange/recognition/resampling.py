"""Resampling the regions of a scan onto ideal screens, each at the resolution that its noise supports.

Each cell holds one of the scan's points. Under an ideal pinhole or a profiler that is every nth pixel. Under any other
projection the points are scattered on a screen that faces the region, and a cell takes the nearest.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.geometry.motions import frame_about
from gpurange.geometry.rasterizer import Screen
from gpurange.recognition import parameters
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.foreground.stored_depths import StoredDepths
from gpurange.recognition.ragged import joined
from gpurange.recognition.region_cells import OUTSIDE, Cells, number_faces
from gpurange.recognition.regions import Region, mask_in
from gpurange_kernels.foreground import VOID
from gpurange_kernels.raster import Lens, unproject
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import MARGIN, Array, Vector, f32, pick, u32
from gpurange_kernels.runtime.records import Axes

_MOST_CELLS = 1 << 21  # of a region, which bounds the memory
_LEAST_MARGIN = 6  # pixels, which the windows round the outermost cells need
_GAPLESS = 1.1  # cells this much larger than scattered pixels mostly hold one
_LEAST_COSINE = 0.2  # of a ray to the screen's axis
_PIXELS_FOR_THE_MIDDLE = 200


class Sampling(NamedTuple):
    """Which pixels a region's cells are taken from. Lengths are millimetres."""

    pixels: int
    """Of the region."""
    middle: Vector
    is_crowd: bool
    """Whether it is too large to be one part."""
    sigma: float
    """Of the noise, at its distance."""
    stride: float
    """The pixels that a cell should span."""
    rows: tuple[int, int, int]
    cols: tuple[int, int, int]
    """Each a start, a stop and a step. They take in a margin."""


class Scattering(NamedTuple):
    """What a region needs whose cells are no regular grid of the scan."""

    turn: Array
    """From the sensor's frame to the screen's."""
    points: Array
    """(3, rows, cols) in the screen's frame."""


class Resampled(NamedTuple):
    """It refers to no array of the scan or of another region."""

    sampling: Sampling
    lens: Lens
    cells: Cells
    scattering: Scattering | None = None

    @property
    def points(self) -> Callable[[], Array]:
        """What gives them when they are needed: (3, rows, cols) in the screen's frame, NaN where there is no return."""
        if self.scattering is None:
            return functools.partial(_unprojected, self.cells.depth, self.lens)
        return self.scattering.points.view


class _Scan(NamedTuple):
    stored: StoredDepths
    shake: Array
    padded_classes: Array
    rays: Array
    labels: Array
    face_count: int
    lens: Lens
    is_ideal: bool
    """If not, only `central` of the lens has a meaning."""


class PartSizes(NamedTuple):
    """Of the parts that a region may hold. They keep a heap's cells fine enough for each part."""

    typical_area: float
    """The median of their mean projected areas, in square millimetres."""
    longest: float
    """The greatest diameter."""


class _Scales(NamedTuple):
    """A scene's Noise, whose distance is 0 under parallel rays, and the sizes of the parts."""

    sigma: float
    distance: float
    power: int
    pitch: float
    parts: PartSizes


class _Window(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


_Windows = Annotated[Array, Axes("regions", _Window)]


def resample(foreground: Foreground, regions: Sequence[Region], parts: PartSizes) -> list[Resampled]:
    scene, noise = foreground.scene, foreground.scene.noise
    screen = Screen.of(foreground.image.projection, foreground.image.shape)
    scan = _Scan(
        stored=foreground.stored,
        shake=foreground.shake,
        padded_classes=foreground.padded_classes,
        rays=foreground.rays,
        labels=scene.labels,
        face_count=len(scene.face_table),
        lens=screen.lens if screen else Lens(1.0, 1.0, 0.0, 0.0, float(foreground.central)),
        is_ideal=screen is not None,
    )
    scales = _Scales(noise.sigma, noise.distance or 0.0, noise.power, noise.pitch, parts)
    windows = np.array([(rows.start, rows.stop, cols.start, cols.stop) for _, (rows, cols), _ in regions])
    found = _resample(scan, scales, windows, joined([region.mask for region in regions], bool))
    if screen:
        return [Resampled(*one) for one in found]
    return [_scattered(foreground, region, sampling) for region, (sampling, _, _) in zip(regions, found, strict=True)]


@host
def _resample(scan: _Scan, scales: _Scales, windows: _Windows, masks: Array) -> list[tuple[Sampling, Lens, Cells]]:
    """The Cells are empty unless the scan is ideal."""
    found, first, lens = [], 0, scan.lens
    for i in range(len(windows)):
        window = windows[i]
        rows, cols = window.bottom - window.top, window.right - window.left
        mask, first = masks[first : first + rows * cols].reshape(rows, cols), first + rows * cols
        sampling = _sampling(scan, scales, window, mask)
        (top, _, down), (left, _, across) = sampling.rows, sampling.cols
        own = Lens(lens.fx / across, lens.fy / down, (lens.cx - left) / across, (lens.cy - top) / down, lens.central)
        found.append((sampling, own, _strided(scan, sampling, window, mask)))
    return found


def _sampling(scan: _Scan, scales: _Scales, window: _Window, mask: Array) -> Sampling:
    pixels = 0
    for row in range(mask.shape[0]):
        for col in range(mask.shape[1]):
            pixels += mask[row, col]
    step = max(int(math.sqrt(pixels // _PIXELS_FOR_THE_MIDDLE)), 1)
    middle, extent = _middle_and_extent(scan, window, mask, step)
    if extent < 0:
        middle, extent = _middle_and_extent(scan, window, mask, 1)
    distance = math.sqrt(middle[0] ** 2 + middle[1] ** 2 + middle[2] ** 2)
    farther = distance / scales.distance if scales.distance else 1.0
    sigma, pitch = scales.sigma * farther**scales.power, scales.pitch * farther
    is_crowd = extent > parameters.OVERSIZE * scales.parts.longest

    part_pixels = float(pixels)
    if is_crowd:
        part_pixels = min(scales.parts.typical_area / pitch**2, part_pixels)
    fewest, most = parameters.CELLS_A_PART
    for_noise = parameters.CELL_A_TOLERANCE * parameters.NOISE_SIGMAS * sigma / pitch
    for_time = math.sqrt(max(part_pixels / most, mask.size / _MOST_CELLS))
    stride = max(min(for_noise, math.sqrt(part_pixels / fewest)), math.ceil(for_time), 1)

    on_screen = int(stride) * pitch / (middle[2] if scan.lens.central else 1.0)
    down, across = max(round(on_screen * abs(scan.lens.fy)), 1), max(round(on_screen * abs(scan.lens.fx)), 1)
    margin = int(parameters.IMAGE_MARGIN * min(max(mask.shape), scales.parts.longest / pitch)) + _LEAST_MARGIN
    rows = max(window.top - margin, 0), min(window.bottom + margin, scan.labels.shape[0]), down
    cols = max(window.left - margin, 0), min(window.right + margin, scan.labels.shape[1]), across
    return Sampling(pixels, middle, is_crowd, sigma, stride, rows, cols)


@borrowing
def _read_depths(scan: _Scan, y: int, left: int, step: int, depths: Array) -> None:
    """Every nth of a row, as `Foreground.depth` has them."""
    values, classes = scan.stored.values[y][left:], scan.padded_classes[y + MARGIN][left + MARGIN :]
    scale, shake = f32(scan.stored.scale), f32(scan.shake[y])
    for i in range(len(depths)):
        x = u32(i * step)  # unsigned, which spares Numba its test for a negative index, so that the loop vectorises
        depths[i] = pick(classes[x] == VOID, f32(np.nan), f32(values[x]) * scale + shake)


def _middle_and_extent(scan: _Scan, window: _Window, mask: Array, step: int) -> tuple[Vector, float]:
    """Of every nth pixel: the mean x and y, and the median z; and the longer side of the bounding box, or -1 if none
    has a return."""
    depths, count, x_sum, y_sum = np.empty((mask.shape[0] // step + 1) * (mask.shape[1] // step + 1)), 0, 0.0, 0.0
    left, right, top, bottom = np.inf, -np.inf, np.inf, -np.inf
    line = np.empty(len(range(window.left, window.right, step)), np.float32)
    for row in range(window.top, window.bottom, step):
        _read_depths(scan, row, window.left, step, line)
        for i in range(len(line)):
            col, depth = window.left + i * step, line[i]
            if mask[row - window.top, col - window.left] and depth == depth:
                x, y, z = scan.rays[0, row, col], scan.rays[1, row, col], depth
                if scan.lens.central:
                    x, y, z = x * depth, y * depth, scan.rays[2, row, col] * depth
                depths[count], count, x_sum, y_sum = z, count + 1, x_sum + x, y_sum + y
                left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
    if not count:
        return (0.0, 0.0, 1.0), -1.0
    return (x_sum / count, y_sum / count, np.median(depths[:count])), max(right - left, bottom - top)


def _strided(scan: _Scan, sampling: Sampling, window: _Window, mask: Array) -> Cells:
    (top, bottom, down), (left, right, across) = sampling.rows, sampling.cols
    shape = (len(range(top, bottom, down)), len(range(left, right, across))) if scan.is_ideal else (0, 0)
    depth, labels = np.empty(shape, np.float32), np.full(shape, OUTSIDE, np.int32)
    first = (window.left - left + across - 1) // across  # the first column of cells in the window
    for i in range(shape[0]):
        y = top + i * down
        _read_depths(scan, y, left, across, depth[i])
        if window.top <= y < window.bottom:
            x = left + first * across
            in_region = mask[y - window.top][x - window.left :]
            of_scan, of_cells = scan.labels[y][x:], labels[i][first:]
            for j in range((len(in_region) + across - 1) // across):
                of_cells[j] = pick(in_region[u32(j * across)], of_scan[u32(j * across)], OUTSIDE)
    return number_faces(depth, labels, scan.face_count)


def unprojected(depth: Array, lens: Lens) -> Array:
    """For host stages: the (3, rows, cols) points of an ideal screen's depths."""
    points = np.empty((3, depth.shape[0], depth.shape[1]), np.float32)
    for y in range(depth.shape[0]):
        for x in range(depth.shape[1]):
            points[0, y, x], points[1, y, x], points[2, y, x] = unproject(lens, x, y, depth[y, x])
    return points


@host
def _unprojected(depth: Array, lens: Lens) -> Array:
    return unprojected(depth, lens)


def _scattered(foreground: Foreground, region: Region, sampling: Sampling) -> Resampled:
    window, central = (slice(*sampling.rows[:2]), slice(*sampling.cols[:2])), foreground.central
    turn = frame_about(np.array(sampling.middle)) if central else np.eye(3)
    points = np.tensordot(turn.astype(np.float32), foreground.points(window), 1)
    if central:
        points[:, points[2] < _LEAST_COSINE * np.linalg.norm(points, axis=0)] = np.nan
    places = points[:2] / points[2] if central else points[:2]
    steps = [np.linalg.norm(np.diff(places, axis=axis), axis=0) for axis in (1, 2)]
    step = _GAPLESS * sampling.stride * max([np.median(s[s > 0]) for s in steps if (s > 0).any()], default=1.0)
    rows, cols = np.nonzero(~np.isnan(points[2]))
    points, places = points[:, rows, cols], places[:, rows, cols]
    margin = parameters.IMAGE_MARGIN * np.ptp(places, axis=1).max() * (not foreground.has_background)
    bounds = np.stack([places.min(1), places.max(1)], 1) + margin * np.array([-1, 1])
    screen = Screen.around(central, bounds, max(step, np.ptp(bounds, axis=1).max() / (4 * max(steps[0].shape) + 4)))
    labels = np.where(mask_in(region, window), foreground.scene.labels[window], np.int32(OUTSIDE))[rows, cols]
    points, cells = _nearest_points(
        np.ascontiguousarray(points), labels, screen.project(points), screen.shape, len(foreground.scene.face_table)
    )
    return Resampled(sampling, screen.lens, cells, Scattering(turn, points))


@host
def _nearest_points(
    points: Array, labels: Array, places: tuple[Array, Array], shape: tuple[int, int], face_count: int
) -> tuple[Array, Cells]:
    """Give each cell the one of (3, n) points that is nearest to its middle. `places` are their rows and columns."""
    (rows, cols), misses = places, np.full(shape, np.inf)
    nearest, their_labels = np.full((3, shape[0], shape[1]), np.nan, np.float32), np.full(shape, OUTSIDE, np.int32)
    for i in range(len(rows)):
        y, x = round(rows[i]), round(cols[i])
        miss = (rows[i] - y) ** 2 + (cols[i] - x) ** 2
        if 0 <= y < shape[0] and 0 <= x < shape[1] and miss < misses[y, x]:
            their_labels[y, x], misses[y, x] = labels[i], miss
            for axis in range(3):
                nearest[axis, y, x] = points[axis, i]
    return nearest, number_faces(nearest[2], their_labels, face_count)
