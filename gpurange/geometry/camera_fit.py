"""How an organized cloud was seen: the projection and sensor pose that best explain a sample of its grid.

The sensor is at the viewpoint, if one is given. Otherwise it is at the origin, unless the grid clearly fits a camera
elsewhere. Parallel rays whose origin is inside the scan or off to its side come from the side from which the outline
curves away, or else from the side toward which things stand out of a flat support, or else from +z.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpurange.geometry.projections import Orthographic, Pinhole, Regular, Spherical
from gpurange_kernels.runtime.language import Array

ROUNDING = 6e-7
"""A few float32 roundings, as a share of a coordinate's size."""
_CLEARLY_BETTER = 3.0  # the given viewpoint, and a camera, stand unless something else fits this many times better
_FINEST_ANGLE = 1e-5  # radians a pixel; float32 rays cannot tell closer pixels apart
_GOOD_FIT = 0.02  # pixels; a sensor at the origin that fits this well is not looked for elsewhere
_SNAP_WITHIN = 0.02  # a frame this near to the cloud's own axes is tried as exactly those
_BETTER = 1.2  # a candidate replaces a plainer one only if it fits this many times better
_FEWEST_POINTS = 30  # for the ten terms of a cubic, or the eleven of a camera matrix
_LEAST_FORWARD = 0.05  # the cosine between a pinhole camera's axis and any ray of it
_LEAST_WEIGHT = 1e-3  # the homogeneous coordinate of a camera's centre; with less, its rays are as good as parallel

# From which side parallel rays came
_FLAT_SUPPORT = 0.003  # of the scan's width: the most by which half of it may depart from a plane
_STANDS_OUT = 8.0  # median distances from a support's plane, beyond which a point is on something else
_LEAST_RELIEF, _ONE_SIDED = 0.005, 3  # the share of the points that must stand out, and their ratio to the other side's
_REMOTE = 100.0  # cloud widths to the side, beyond which an origin is a map's and not a sensor's
_BESIDE = 0.1  # scan widths by which a position may be outside the scan and still lie over it
_FEWEST_OUTLINE_STEPS = 11
_LEVEL_SIGHT = 0.5  # the sine of a line of sight's angle to the horizontal, below which the scan is upright


class Sample(NamedTuple):
    """Returns of a cloud, in float64 millimetres."""

    row: Array
    col: Array
    points: Array
    precision: float
    """Residuals below this are rounding."""
    outline: Array
    """(n, 3) steps onto the outline of what was seen, from the next pixel inward; none where it fills the frame."""

    @property
    def pixels(self) -> Array:
        """(n, 3) homogeneous coordinates: column, row and 1."""
        return np.column_stack([self.col, self.row, np.ones(len(self.row))])


class SensorFit(NamedTuple):
    """A projection and a pose of the sensor, and how well they explain a sample."""

    projection: Regular
    axes: Array
    """Columns: the sensor's x, y and z in the cloud's frame."""
    origin: Array
    residual: float = np.inf
    """Root mean square millimetres from the points to their rays."""


def fit_sensor(sample: Sample, viewpoint: Array | None) -> SensorFit:
    """The likeliest way in which the sample was seen. Without a viewpoint, the origin is presumed."""
    origin = np.zeros(3) if viewpoint is None else viewpoint
    central = _best(sample, _central_fits(sample, origin))
    if central.residual <= sample.precision:
        return central
    parallel = _best(sample, _orthographic_fits(sample, origin, trusted=viewpoint is not None))
    if parallel.residual <= sample.precision:
        return parallel
    central_residual = min(central.residual, _residual_after_distortion(sample, central))
    parallel_residual = min(parallel.residual, _residual_after_distortion(sample, parallel))
    if viewpoint is None and central.residual > _GOOD_FIT * pitch(sample):
        elsewhere = _best(sample, _pinhole_fits(sample, _camera_centre(sample)))
        if elsewhere.residual * _CLEARLY_BETTER < min(central_residual, parallel_residual):
            return elsewhere
    return central if central_residual < parallel_residual * _CLEARLY_BETTER else parallel


def fit_spherical(sample: Sample, origin: Array) -> SensorFit:
    """The turning scanner at this place that best explains the sample, however badly."""
    return _best(sample, (fit for way in (False, True) for fit in _spherical_fits(sample, origin, transposed=way)))


def fit_parallel(sample: Sample, viewpoint: Array | None, line: Array) -> SensorFit:
    """The sensor with parallel rays that looked along this line, one way or the other."""
    origin = np.zeros(3) if viewpoint is None else viewpoint
    return _best(sample, _orthographic_fits(sample, origin, trusted=viewpoint is not None, line=line))


def pitch(sample: Sample) -> float:
    """Roughly, the millimetres from one pixel to the next."""
    pixels = np.hypot(sample.row.std(), sample.col.std())
    return float(np.linalg.norm(sample.points.std(0)) / pixels) if pixels else 0.0


def _best(sample: Sample, candidates: Iterator[SensorFit]) -> SensorFit:
    """Earlier candidates are the plainer ones, so a later one has to be clearly better."""
    best = SensorFit(Orthographic(1, 1), np.eye(3), sample.points[0])
    for candidate in candidates:
        residual = _rms(_residuals(sample, candidate))
        if residual * _BETTER < best.residual:
            best = candidate._replace(residual=residual)
        if best.residual <= sample.precision:
            break
    return best


def _residuals(sample: Sample, fit: SensorFit) -> Array:
    """From each pixel's ray to its point, across the ray; at the mean depth, if central."""
    local = (sample.points - fit.origin) @ fit.axes
    rays = np.column_stack(np.broadcast_arrays(*fit.projection.rays_at(sample.row, sample.col)))
    if isinstance(fit.projection, Pinhole):
        return (local / local[:, 2:] - rays) * local[:, 2].mean()
    if fit.projection.central:
        return (_unit(local) - _unit(rays)) * _rms(local)
    return (local - rays)[:, :2]


def _residual_after_distortion(sample: Sample, fit: SensorFit) -> float:
    """The residual that is left when the rays may bend smoothly over the grid, as a lens or a mirror bends them."""
    if not np.isfinite(fit.residual) or len(sample.row) < _FEWEST_POINTS:
        return fit.residual
    return _rms(_without_cubic_trend(sample, _residuals(sample, fit)))


def _without_cubic_trend(sample: Sample, values: Array) -> Array:
    u, v = ((index - index.mean()) / (index.std() or 1) for index in (sample.col, sample.row))
    cubic = np.column_stack([np.ones(len(u)), u, v, u * u, u * v, v * v, u * u * u, u * u * v, u * v * v, v * v * v])
    return values - cubic @ _solve(cubic, values)


def _central_fits(sample: Sample, origin: Array) -> Iterator[SensorFit]:
    ranges = np.linalg.norm(sample.points - origin, axis=1)
    if ranges.min() > 0 and pitch(sample) > _FINEST_ANGLE * np.median(ranges):
        yield from _pinhole_fits(sample, origin)
        yield from _spherical_fits(sample, origin, transposed=False)
        yield from _spherical_fits(sample, origin, transposed=True)


def _pinhole_fits(sample: Sample, origin: Array | None) -> Iterator[SensorFit]:
    if origin is None:
        return
    directions = _unit(sample.points - origin)
    for axes in _camera_frames(sample, directions):
        x, y, z = (directions @ axes).T
        if z.min() > _LEAST_FORWARD:
            (x0, dx), (y0, dy) = _fit_line(sample.col, x / z), _fit_line(sample.row, y / z)
            if dx and dy:
                fx, fy, cx, cy = _rounded_to_float32(1 / dx, 1 / dy, -x0 / dx, -y0 / dy)
                yield SensorFit(Pinhole(fx, fy, cx, cy), axes, origin)


def _camera_frames(sample: Sample, directions: Array) -> Iterator[Array]:
    """The cloud's own axes, then the frame of the homography from directions to pixels."""
    ahead, across = directions.mean(0), _solve(sample.pixels, directions)[0]
    yield _frame(_nearest_axis(ahead), _nearest_axis(across * (_nearest_axis(ahead) == 0)))
    # The homography is K R up to its sign. Its last row is the optical axis, and its first is x plus some of that.
    first, _, last = _projective_fit(sample, directions)
    last = last * np.sign(last @ ahead)
    yield _frame(last, first * np.sign(_cross(last, first) @ _cross(last, across)))


def _camera_centre(sample: Sample) -> Array | None:
    """The centre of the pinhole camera that best maps the points to their pixels, if the scene's relief shows one."""
    middle, width = sample.points.mean(0), _rms(sample.points - sample.points.mean(0))
    if len(sample.row) < _FEWEST_POINTS or width == 0:
        return None
    camera = _projective_fit(sample, np.column_stack([(sample.points - middle) / width, np.ones(len(sample.row))]))
    *centre, weight = np.linalg.svd(camera)[2][-1]  # the null vector: the one point that has no image
    return middle + np.array(centre) / weight * width if abs(weight) > _LEAST_WEIGHT else None


def _projective_fit(sample: Sample, vectors: Array) -> Array:
    """The matrix that takes homogeneous vectors to centred, scaled pixels, by the direct linear transform."""
    u, v = (((index - index.mean()) / (index.std() or 1))[:, None] for index in (sample.col, sample.row))
    zero = np.zeros_like(vectors)
    system = np.block([[vectors, zero, -u * vectors], [zero, vectors, -v * vectors]])
    return np.linalg.eigh(system.T @ system)[1][:, 0].reshape(3, -1)


def _spherical_fits(sample: Sample, origin: Array, *, transposed: bool) -> Iterator[SensorFit]:
    """A turning scanner's rays lie on rings about its axis, at angles that are linear in the row and the column."""
    turn, tilt = (sample.row, sample.col) if transposed else (sample.col, sample.row)
    directions, order = _unit(sample.points - origin), np.lexsort((turn, tilt))
    same_ring = np.diff(tilt[order]) == 0
    if not same_ring.any():
        return
    chords = np.diff(directions[order], axis=0)[same_ring]  # each is perpendicular to the axis of turning
    fitted = np.linalg.eigh(chords.T @ chords)[1][:, 0]
    for pole in _snapped_then_exact(fitted):
        x, z, minus_y = _frame(-pole, _cross(pole, directions[len(directions) // 2])).T
        axes = np.column_stack([x, -minus_y, z])
        local = directions @ axes
        azimuth, elevation = np.arctan2(local[:, 0], local[:, 2]), np.arcsin(np.clip(local[:, 1], -1, 1))
        # Unwrap the azimuths about a line that has their median step, and their circular mean as its intercept.
        step = np.median(_wrapped(np.diff(azimuth[order]))[same_ring] / np.diff(turn[order])[same_ring])
        expected = step * turn + np.angle(np.exp(1j * (azimuth - step * turn)).sum())
        first_azimuth, azimuth_step = np.degrees(_fit_line(turn, expected + _wrapped(azimuth - expected))).tolist()
        first_elevation, elevation_step = np.degrees(_fit_line(tilt, elevation)).tolist()
        scanner = Spherical(first_azimuth, azimuth_step, first_elevation, elevation_step, transposed)
        yield SensorFit(scanner, axes, origin)


def _orthographic_fits(
    sample: Sample, viewpoint: Array, *, trusted: bool, line: Array | None = None
) -> Iterator[SensorFit]:
    middle = sample.points.mean(0)
    centred, pixels = sample.points - middle, sample.pixels
    slopes = _solve(pixels, centred)
    for direction in _viewing_directions(sample, centred - pixels @ slopes, slopes) if line is None else [line]:
        ahead = direction * _viewing_sign(sample, direction, viewpoint, trusted)
        for across in _snapped_then_exact(_frame(ahead, slopes[0])[:, 0]):
            axes = _frame(ahead, across)
            x, y, z = (centred @ axes).T
            (x0, dx), (y0, dy) = _fit_line(sample.col, x), _fit_line(sample.row, y)
            spacing = _rounded_to_float32(dx or abs(dy) or 1, dy or abs(dx) or 1)
            yield SensorFit(Orthographic(*spacing), axes, middle + axes @ (x0, y0, z.min()))


def _viewing_directions(sample: Sample, relief: Array, slopes: Array) -> Iterator[Array]:
    """What a regular grid leaves unexplained lies along the line of sight. A flat cloud only has its normal."""
    normal = _cross(slopes[0], slopes[1])
    if _rms(relief) <= sample.precision:
        if not normal.any() or abs(_unit(normal)[2]) > 0.1:
            yield np.array([0.0, 0, 1])
        yield _frame(normal, slopes[0])[:, 2]
        return
    yield from _snapped_then_exact(np.linalg.eigh(relief.T @ relief)[1][:, 2])
    rough = _without_cubic_trend(sample, relief)
    yield np.linalg.eigh(rough.T @ rough)[1][:, 2]


def _viewing_sign(sample: Sample, line: Array, viewpoint: Array, trusted: bool) -> float:
    """+1 if the sensor looked along the line, -1 if against it. Each clue below is one of those, or 0 if unclear."""
    depth = (sample.points - viewpoint) @ line
    from_viewpoint = 1.0 if depth.mean() > 0 else -1.0
    if trusted:
        return from_viewpoint

    # The origin can be the sensor's only if all of the scan is on one side of it, and not far off sideways.
    sideways = np.linalg.norm(_cross(sample.points.mean(0) - viewpoint, line))
    is_remote = sideways > _REMOTE * np.ptp(sample.points, axis=0).max()
    by_origin = from_viewpoint if depth.min() * depth.max() > 0 and not is_remote else 0.0
    if by_origin and _lies_over(sample, line, viewpoint):
        # The origin may be under a belt. A plate with pockets has the same relief, but does not run out of the view.
        return (-_side_of_relief(sample, line) if _runs_out_of_view(sample) else 0.0) or by_origin

    # The origin is no sensor's, as in a robot's frame. A lone object curves away at its outline, and parts stand out of
    # their support toward the sensor. Anything else is taken as seen from above, or if upright from the origin.
    if by_shape := _side_of_outline(sample, line) or -_side_of_relief(sample, line):
        return by_shape
    if by_origin and abs(line[2]) < _LEVEL_SIGHT:
        return by_origin
    return -1.0 if line[2] > 0 else 1.0


def _runs_out_of_view(sample: Sample) -> bool:
    """Whether the first row or column has returns, along an eighth of a square sample's side."""
    at_edge = max(np.count_nonzero(sample.row == 0), np.count_nonzero(sample.col == 0))
    return bool(at_edge > len(sample.row) ** 0.5 / 8)


def _side_of_outline(sample: Sample, line: Array) -> float:
    """+1 if over three quarters of the steps onto the outline go along the line, -1 if against it, or else 0."""
    steps, balance = len(sample.outline), np.sign(sample.outline @ line).sum()
    return float(np.sign(balance)) if steps >= _FEWEST_OUTLINE_STEPS and abs(balance) > steps / 2 else 0.0


def _lies_over(sample: Sample, line: Array, position: Array) -> bool:
    """Whether the position is above or below the scan, seen along the line, rather than off to its side."""
    across = (sample.points - position) @ _frame(line, _solve(sample.pixels, sample.points)[0])[:, :2]
    margin = _BESIDE * np.ptp(across, axis=0)
    return bool((across.min(0) <= margin).all() and (across.max(0) >= -margin).all())


def _side_of_relief(sample: Sample, line: Array) -> float:
    """+1 if things stand out of a flat support along the line, -1 if against it, 0 if neither is clear."""
    level, pixels = (sample.points - sample.points.mean(0)) @ line, sample.pixels
    support = np.ones(len(level), bool)
    for _ in range(3):  # fit a plane to the half of the points that lie nearest to the last one
        relief = level - pixels @ _solve(pixels[support], level[support])
        spread = np.median(np.abs(relief))
        support = np.abs(relief) <= spread
    if spread > _FLAT_SUPPORT * np.ptp(sample.points, axis=0).max():
        return 0.0
    clear = max(_STANDS_OUT * spread, sample.precision)
    along, against = np.mean(relief > clear), np.mean(relief < -clear)
    is_clear = max(along, against) > max(_ONE_SIDED * min(along, against), _LEAST_RELIEF)
    return float(np.sign(along - against)) if is_clear else 0.0


def _snapped_then_exact(direction: Array) -> Iterator[Array]:
    """The axis of the cloud that a fitted direction is very near to, if any, and then the direction itself."""
    if 0 < np.linalg.norm(direction - _nearest_axis(direction)) < _SNAP_WITHIN:
        yield _nearest_axis(direction)
    yield direction


def _nearest_axis(direction: Array) -> Array:
    axis = np.abs(direction).argmax()
    return np.eye(3)[axis] * (-1 if direction[axis] < 0 else 1)


def _frame(z: Array, x: Array) -> Array:
    """Right-handed axes, as columns, with this z and an x as near to the given one as may be."""
    z = _unit(z) if z.any() else np.array([0.0, 0, 1])
    if np.linalg.norm(_cross(z, x)) <= 1e-9 * np.linalg.norm(x):
        x = np.eye(3)[np.abs(z).argmin()]
    y = _unit(_cross(z, x))
    return np.column_stack([_cross(y, z), y, z]) + 0.0  # which turns -0.0 into 0.0


def _fit_line(index: Array, values: Array) -> tuple[float, float]:
    """Intercept and slope; the slope is 0 if there is only one index."""
    centred = index - index.mean()
    slope = float(centred @ values / (centred @ centred or 1))
    return float(values.mean() - slope * index.mean()), slope


def _solve(design: Array, values: Array) -> Array:
    """Least squares; a column that does not vary gets no weight, except for the constant one."""
    constant = np.ptp(design, axis=0) == 0
    centred = design - design.mean(0)
    weights = np.linalg.lstsq(centred.T @ centred, centred.T @ values, rcond=1e-13)[0]
    weights[constant] = 0
    ones = np.flatnonzero(constant & (design[0] == 1))[-1]
    weights[ones] = values.mean(0) - design.mean(0) @ weights
    return weights


def _rounded_to_float32(*values: float) -> list[float]:
    """Rounded to float32, so that the frames of one sensor get equal projections."""
    return [float(str(np.float32(value))) for value in values]


def _wrapped(angle: Array) -> Array:
    return (angle + np.pi) % (2 * np.pi) - np.pi


def _cross(a: Array, b: Array) -> Array:
    """Of two single vectors, for which NumPy's own is slow."""
    return a[[1, 2, 0]] * b[[2, 0, 1]] - a[[2, 0, 1]] * b[[1, 2, 0]]


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]


def _rms(vectors: Array) -> float:
    return float(np.sqrt(np.vdot(vectors, vectors) / len(vectors)))
