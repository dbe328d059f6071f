"""Putting a list of points back on a grid, if it was seen from one place.

Each way in which it may have been seen is tried: by a camera, by a turning scanner, or along parallel rays. A view in
which the points fall on scan lines is the sensor's own. Failing that, the view that keeps the most points is taken. A
cloud that was merged from many scans hides part of itself in every view, and is refused.

Points on a sensor's own rows and columns get that grid, cropped, and are all kept. Points on lines one way, such as a
lidar's rings, get a row for each line. Points that were undistorted, turned or thinned get the finest pixels that they
nearly fill, each of which keeps its nearest point. A merged cloud in which nothing is hidden is read as one scan.

A `viewpoint` is asked for if the cloud closes round the origin and has no scan lines, or if parallel rays would keep
under 70% of evenly spaced points (36% if they lie ahead of the origin). Fewer than 200 points need a camera.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.spatial import KDTree

from gpurange.common.arrays import MAX_PIXELS
from gpurange.errors import InputError
from gpurange.geometry import binning
from gpurange.geometry.binning import Cells
from gpurange_kernels.runtime.language import Array

_FEWEST_POINTS = 200
_MOST_LOST = 0.1  # of the points; in a single scan, some along its jump edges share a pixel with nearer ones
_MOST_HIDDEN = 0.03  # of the points; see `_Grid.hidden`
_TRIAL_POINTS = 30_000  # on which the views are compared
_WIDEST_CAMERA = 0.2  # the cosine of a ray's angle to the optical axis
_MOST_PIXELS_PER_POINT = 30
_SAME_SURFACE = 0.01, 0.04  # of the cloud's size: the least and the most that depths in one pixel may differ by
_STEEPEST = 2.0  # the median slope of what a sensor with parallel rays would be aimed at
_LOSS_PENALTY = 3.0  # in comparing views, a lost point cancels this many kept ones
_CLEARLY_BETTER = 1.1  # the likelier views come first, and stand unless a later one is this much better
_LEAST_KEPT_IF_EVEN = 0.7  # of evenly spaced points, of which the sensor's own view keeps over 0.8
_KEPT_OF_A_SCATTER = 0.36  # what bins keep of random points
_EVENLY_SPACED = 0.85  # the distance to the nearest point over that to the second: 1 on a grid, 0.71 at random
_SPACING_POINTS = 2000
_REMEDY = "give one scan at a time, with the sensor's position as the viewpoint if that is not the origin"


class Regridded(NamedTuple):
    xyz: Array
    """(rows, cols, 3): the given points, unmoved, and NaN between them."""
    line_of_sight: Array | None
    """Of parallel rays, in the cloud's frame and to within its sign; None if they were seen from the viewpoint."""


class _View(NamedTuple):
    kind: Literal["pinhole", "spherical", "parallel"]
    axes: Array
    """Columns: right, down and forward. A spherical view turns about the second."""


class _Image(NamedTuple):
    """The points that a view shows, on its image plane."""

    point: Array
    """Indices into the cloud."""
    u: Array
    v: Array
    depth: Array


class _Grid(NamedTuple):
    view: _View
    cells: Cells
    point: Array
    """(rows, cols): the index of the nearest point in each pixel, or -1."""
    kept: float
    """Filled pixels per point."""
    lost: float
    """The share of the points that are out of view, or not on the nearest surface in their pixel."""
    hidden: float
    """The share that lie behind what all the pixels around show too, which no jump edge explains."""

    @property
    def is_one_scan(self) -> bool:
        return self.lost <= _MOST_LOST and self.hidden <= _MOST_HIDDEN


def regrid(xyz: Array, sensor: Array | None) -> Regridded:
    """An organized cloud from (points, 3) finite coordinates, on the host. `sensor` is its 4 x 4 pose, if known."""
    xyz = _distinct(xyz)
    if len(xyz) < _FEWEST_POINTS:
        raise InputError(
            f"the cloud is a list of {len(xyz)} points with no grid, too few to tell how they were seen; "
            "save it organized, or give a camera to project it with"
        )
    points = xyz.astype(float) if sensor is None else (xyz - sensor[:3, 3]) @ sensor[:3, :3]
    sample = binning.random_sample(points, _TRIAL_POINTS)
    size = float(np.linalg.norm(np.ptp(np.percentile(sample, [1, 99], axis=0), axis=0)))
    views = list(_views(sample))
    grid = _grid_on_scan_lines(points, views, size) or _binned_grid(points, _best_view(sample, views, size), size)
    if grid is None or not grid.is_one_scan:
        share = "" if grid is None else f" ({grid.lost:.0%} of its points would be hidden)"
        raise InputError(
            f"the cloud has no grid, and was not seen from one place{share}: it is merged from many scans, sampled "
            f"from a model, or moved from its sensor's frame; {_REMEDY}"
        )
    if sensor is None and grid.view.kind == "spherical" and not grid.cells.lined_axes and _surrounds_origin(sample):
        raise InputError(
            "the cloud has no grid, and closes round the origin like a model or a merged scan of a part; "
            "if it was seen from one place inside, give that as the viewpoint"
        )
    if sensor is None and _was_moved_from_a_camera(points, grid):
        raise InputError(
            "the cloud has no grid, and seems to have been moved from its sensor's frame: without the sensor's place, "
            f"only {grid.kept:.0%} of its points would be kept; give that place as the viewpoint"
        )
    organized = xyz[grid.point].astype(np.result_type(xyz, np.float32), copy=False)
    organized[grid.point < 0] = np.nan
    forward = grid.view.axes[:, 2] if sensor is None else sensor[:3, :3] @ grid.view.axes[:, 2]
    return Regridded(organized, forward if grid.view.kind == "parallel" else None)


def _distinct(xyz: Array) -> Array:
    """Without repeats, in an order that does not depend on the file's. A lidar's two echoes are often one point."""
    fingerprint = xyz @ np.sqrt([1.0, 10, 55])  # irrational weights, so that distinct points differ
    return xyz[np.unique(fingerprint, return_index=True)[1]]


def _views(sample: Array) -> Iterator[_View]:
    """The ways in which the points may have been seen, the likeliest first."""
    x, y, z = np.eye(3)
    directions = sample / np.maximum(np.linalg.norm(sample, axis=1, keepdims=True), 1e-300)
    ahead = directions.mean(0)
    axis = np.abs(ahead).argmax()
    cameras = [
        _View("pinhole", _upright(forward))
        for forward in (np.eye(3)[axis] * np.sign(ahead[axis]), ahead)
        if np.percentile(directions @ forward, 0.1) > _WIDEST_CAMERA * np.linalg.norm(forward)
    ]
    yield from cameras
    yield from (_along_scan_lines(sample, camera) for camera in cameras[-1:])
    for down, forward in ((-z, x), (y, z), (x, z)):
        if not (cameras and down[axis]):  # a narrow view is not one along the scanner's own axis
            yield _View("spherical", np.column_stack([np.cross(down, forward), down, forward]))
    thinnest = np.linalg.eigh(np.cov(sample.T))[1][:, 0]
    for forward in (-z, y, x, thinnest):
        yield _View("parallel", _upright(forward))
    for forward in (-z, thinnest):
        yield _along_scan_lines(sample, _View("parallel", _upright(forward)))


def _upright(forward: Array) -> Array:
    """A view's axes: with x to the right if it looks along z, and otherwise with z up."""
    forward = forward / np.linalg.norm(forward)
    down = (0, np.sign(forward[2]), 0) if np.abs(forward).argmax() == 2 else (0, 0, -1)
    right = np.cross(down, forward) / np.linalg.norm(np.cross(down, forward))
    return np.column_stack([right, np.cross(forward, right), forward])


def _along_scan_lines(sample: Array, view: _View) -> _View:
    """The view, turned about its line of sight to the direction in which most neighbours lie."""
    image = _project(sample, view)
    across, down = binning.neighbour_offsets(image.u, image.v).T
    # The median of the angles within a degree of the fullest bin's middle. Rows and columns count alike.
    angles = np.arctan2(down, across) % (np.pi / 2)
    counts, edges = np.histogram(angles, 90, (0, np.pi / 2))
    turn = np.median(angles[np.abs(angles - edges[counts.argmax()] - edges[1] / 2) <= edges[1]])
    cos, sin = np.cos(turn), np.sin(turn)
    return view._replace(axes=view.axes @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _project(points: Array, view: _View) -> _Image:
    x, y, z = view.axes.T @ points.T
    index = np.arange(len(points))
    if view.kind == "spherical":
        level = np.hypot(x, z)
        return _Image(index, _cut_at_widest_gap(np.arctan2(x, z)), np.arctan2(y, level), np.hypot(level, y))
    with np.errstate(all="ignore"):
        u, v = (x / z, y / z) if view.kind == "pinhole" else (x, y)
    shown = _near_the_rest(u) & _near_the_rest(v) & ((z > 0) | (view.kind == "parallel"))
    return _Image(index[shown], u[shown], v[shown], z[shown])


def _cut_at_widest_gap(azimuth: Array) -> Array:
    """Unwrapped, so that a view which spans ±180° is in one piece."""
    ordered = np.sort(azimuth)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - 2 * np.pi).argmax()]
    return np.where(azimuth < first, azimuth + 2 * np.pi, azimuth)


def _near_the_rest(values: Array) -> Array:
    """A few wild points must not make the image huge."""
    low, high = np.nanpercentile(binning.random_sample(values, _TRIAL_POINTS), [0.2, 99.8], method="nearest")
    return (values >= 2 * low - high) & (values <= 2 * high - low)


def _grid_on_scan_lines(points: Array, views: list[_View], size: float) -> _Grid | None:
    """The view with scan lines both ways, or else one way. Of several, the first unless another keeps clearly more."""
    best = None
    for view in views:
        image = _project(points, view)
        grid = _z_buffer(image, binning.on_scan_lines(image.u, image.v), view, len(points), size)
        if not (grid and grid.is_one_scan):
            continue
        if best is None or (grid.cells.lined_axes, grid.kept) > (best.cells.lined_axes, _CLEARLY_BETTER * best.kept):
            best = grid
        if best.cells.lined_axes == 2 and _CLEARLY_BETTER * best.kept >= 1:
            break
    return best


def _best_view(sample: Array, views: list[_View], size: float) -> _View:
    best, best_merit = views[0], -np.inf
    for view in views:
        if grid := _binned_grid(sample, view, size):
            merit = grid.kept * np.exp(-_LOSS_PENALTY * grid.lost / grid.kept)
            if merit > _CLEARLY_BETTER * best_merit:
                best, best_merit = view, merit
    return best


def _binned_grid(points: Array, view: _View, size: float) -> _Grid | None:
    image = _project(points, view)
    return _z_buffer(image, binning.in_bins(image.u, image.v), view, len(points), size)


def _z_buffer(image: _Image, cells: Cells | None, view: _View, count: int, size: float) -> _Grid | None:
    """Keep each pixel's nearest point. None if the image would be a mere line, nearly empty, or seen edge-on."""
    if cells is None:
        return None
    rows, cols = cells.shape
    if min(rows, cols) < 4 or rows * cols > min(max(_MOST_PIXELS_PER_POINT * count, 10**6), MAX_PIXELS):
        return None
    pixel, nearest = cells.row * cols + cells.col, np.full(rows * cols, np.inf)
    np.minimum.at(nearest, pixel, image.depth)
    if view.kind == "parallel" and cells.lined_axes < 2 and _is_grazing(nearest.reshape(rows, cols), cells.steps):
        return None
    behind = image.depth - nearest[pixel]
    index = np.full(rows * cols, -1)
    index[pixel[behind == 0]] = image.point[behind == 0]
    footprint = max(cells.steps) * (1 if view.kind == "parallel" else image.depth)
    tolerance = np.clip(3 * footprint, _SAME_SURFACE[0] * size, _SAME_SURFACE[1] * size)
    farthest_around = maximum_filter(np.where(index >= 0, nearest, -np.inf).reshape(rows, cols), 3).ravel()
    return _Grid(
        view,
        cells,
        index.reshape(rows, cols),
        kept=np.count_nonzero(index >= 0) / count,
        lost=1 - np.count_nonzero(behind <= tolerance) / count,
        hidden=np.count_nonzero(image.depth > farthest_around[pixel] + tolerance) / count,
    )


def _is_grazing(depth: Array, pitches: tuple[float, float]) -> bool:
    """Seen nearly edge-on, even surfaces that lie behind each other hide nothing."""
    with np.errstate(invalid="ignore"):
        slopes = [np.abs(np.diff(depth, axis=axis)) / pitch for axis, pitch in enumerate(pitches)]
    return any(2 * np.sum(slope <= _STEEPEST) < np.isfinite(slope).sum() for slope in slopes)


def _was_moved_from_a_camera(points: Array, grid: _Grid) -> bool:
    """Whether parallel rays would drop many points that the right viewpoint would keep.

    A camera's points are evenly spaced among their neighbours, but crowd together where they are near to it. Points
    that are scattered at random lose as many in every view. A cloud that lies ahead of the origin may be a camera's
    that was thinned to voxels and never moved, so it may lose more.
    """
    if grid.view.kind != "parallel" or grid.cells.lined_axes:
        return False
    sample = binning.random_sample(points, _SPACING_POINTS)
    lies_ahead = np.mean(sample[:, 2] > _WIDEST_CAMERA * np.linalg.norm(sample, axis=1)) > 0.99
    if grid.kept >= (_KEPT_OF_A_SCATTER if lies_ahead else _LEAST_KEPT_IF_EVEN):
        return False
    nearest, second_nearest = KDTree(points, balanced_tree=False).query(sample, [2, 3])[0].T  # the first is itself
    return bool(np.median(nearest / second_nearest) > _EVENLY_SPACED)


def _surrounds_origin(points: Array) -> bool:
    """Whether there are points in every direction, counted in 72 cells of equal solid angle."""
    azimuth, height = np.arctan2(points[:, 1], points[:, 0]), points[:, 2] / np.linalg.norm(points, axis=1)
    return bool(np.histogram2d(azimuth, height, (12, 6), ((-np.pi, np.pi), (-1, 1)))[0].all())
