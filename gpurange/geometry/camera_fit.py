"""How an organized cloud was seen: the projection and sensor pose that best explain a sample of its grid."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpurange.geometry.projections import Orthographic, Pinhole, Regular, Spherical
from gpurange_kernels.runtime.language import Array

ROUNDING = 6e-7
"""A few float32 roundings, as a share of a coordinate's size."""
_CLEARLY = 3.0  # the given viewpoint, and a camera, stand unless something else fits this many times better
_FINEST_ANGLE = 1e-5  # radians a pixel; float32 rays cannot tell closer pixels apart
_CLOSE = 0.02  # pixels; a sensor at the origin that fits this well is not looked for elsewhere
_SQUARE = 0.02  # a frame this near to the cloud's own axes is tried as exactly those
_REMOTE = 100.0  # cloud widths to the side, beyond which an origin is a map's and not a sensor's


class Sample(NamedTuple):
    """Returns of a cloud, in float64 millimetres."""

    row: Array
    col: Array
    points: Array
    precision: float
    """Misses below this are rounding."""
    outline: Array
    """(n, 3) steps onto the outline of what was seen, from the next pixel inward; none where it fills the frame."""

    @property
    def pixels(self) -> Array:
        return np.column_stack([self.col, self.row, np.ones(len(self.row))])


class Sighting(NamedTuple):
    projection: Regular
    axes: Array
    """Columns: the sensor's x, y and z in the cloud's frame."""
    origin: Array
    miss: float = np.inf
    """Root mean square millimetres from the points to their rays."""


def settle(sample: Sample, viewpoint: Array | None) -> Sighting:
    """The likeliest way in which the sample was seen. Without a viewpoint, the origin is presumed."""
    origin = np.zeros(3) if viewpoint is None else viewpoint
    central = _best(sample, _central(sample, origin))
    if central.miss <= sample.precision:
        return central
    parallel = _best(sample, _orthographic(sample, origin, trusted=viewpoint is not None))
    if parallel.miss <= sample.precision:
        return parallel
    central_miss = min(central.miss, _bent_miss(sample, central))
    parallel_miss = min(parallel.miss, _bent_miss(sample, parallel))
    if viewpoint is None and central.miss > _CLOSE * pitch(sample):
        elsewhere = _best(sample, _pinhole(sample, _camera_centre(sample)))
        if elsewhere.miss * _CLEARLY < min(central_miss, parallel_miss):
            return elsewhere
    return central if central_miss < parallel_miss * _CLEARLY else parallel


def pitch(sample: Sample) -> float:
    """Roughly, the millimetres from one pixel to the next."""
    pixels = np.hypot(sample.row.std(), sample.col.std())
    return float(np.linalg.norm(sample.points.std(0)) / pixels) if pixels else 0.0


def _best(sample: Sample, candidates: Iterator[Sighting]) -> Sighting:
    """Earlier candidates are the plainer ones, so a later one has to be clearly better."""
    best = Sighting(Orthographic(1, 1), np.eye(3), sample.points[0])
    for candidate in candidates:
        miss = _rms(_offsets(sample, candidate))
        if miss * 1.2 < best.miss:
            best = candidate._replace(miss=miss)
        if best.miss <= sample.precision:
            break
    return best


def _offsets(sample: Sample, sighting: Sighting) -> Array:
    """From each pixel's ray to its point, across the ray; at the mean depth, if central."""
    local = (sample.points - sighting.origin) @ sighting.axes
    rays = np.column_stack(np.broadcast_arrays(*sighting.projection.rays_at(sample.row, sample.col)))
    if isinstance(sighting.projection, Pinhole):
        return (local / local[:, 2:] - rays) * local[:, 2].mean()
    if sighting.projection.central:
        return (_unit(local) - _unit(rays)) * _rms(local)
    return (local - rays)[:, :2]


def _bent_miss(sample: Sample, sighting: Sighting) -> float:
    """The miss that is left when the rays may bend smoothly over the grid, as a lens or a mirror bends them."""
    if not np.isfinite(sighting.miss) or len(sample.row) < 30:
        return sighting.miss
    return _rms(_rough_part(sample, _offsets(sample, sighting)))


def _rough_part(sample: Sample, values: Array) -> Array:
    u, v = ((index - index.mean()) / (index.std() or 1) for index in (sample.col, sample.row))
    cubic = np.column_stack([np.ones(len(u)), u, v, u * u, u * v, v * v, u * u * u, u * u * v, u * v * v, v * v * v])
    return values - cubic @ _solve(cubic, values)


def _central(sample: Sample, origin: Array) -> Iterator[Sighting]:
    ranges = np.linalg.norm(sample.points - origin, axis=1)
    if ranges.min() > 0 and pitch(sample) > _FINEST_ANGLE * np.median(ranges):
        yield from _pinhole(sample, origin)
        yield from _spherical(sample, origin, transposed=False)
        yield from _spherical(sample, origin, transposed=True)


def _pinhole(sample: Sample, origin: Array | None) -> Iterator[Sighting]:
    if origin is None:
        return
    directions = _unit(sample.points - origin)
    for axes in _camera_frames(sample, directions):
        x, y, z = (directions @ axes).T
        if z.min() > 0.05:
            (x0, dx), (y0, dy) = _line(sample.col, x / z), _line(sample.row, y / z)
            if dx and dy:
                fx, fy, cx, cy = _tidy(1 / dx, 1 / dy, -x0 / dx, -y0 / dy)
                yield Sighting(Pinhole(fx, fy, cx, cy), axes, origin)


def _camera_frames(sample: Sample, directions: Array) -> Iterator[Array]:
    """The cloud's own axes, then the frame of the homography from directions to pixels."""
    ahead, across = directions.mean(0), _solve(sample.pixels, directions)[0]
    yield _frame(_nearest_axis(ahead), _nearest_axis(across * (_nearest_axis(ahead) == 0)))
    first, _, last = _projective_fit(sample, directions)
    last = last * np.sign(last @ ahead)
    yield _frame(last, first * np.sign(_cross(last, first) @ _cross(last, across)))


def _camera_centre(sample: Sample) -> Array | None:
    """The centre of the pinhole camera that best maps the points to their pixels, if the scene's relief shows one."""
    middle, width = sample.points.mean(0), _rms(sample.points - sample.points.mean(0))
    if len(sample.row) < 30 or width == 0:
        return None
    camera = _projective_fit(sample, np.column_stack([(sample.points - middle) / width, np.ones(len(sample.row))]))
    *centre, weight = np.linalg.svd(camera)[2][-1]
    return middle + np.array(centre) / weight * width if abs(weight) > 1e-3 else None


def _projective_fit(sample: Sample, vectors: Array) -> Array:
    """The matrix that takes homogeneous vectors to centred, scaled pixels, by the direct linear transform."""
    u, v = (((index - index.mean()) / (index.std() or 1))[:, None] for index in (sample.col, sample.row))
    zero = np.zeros_like(vectors)
    system = np.block([[vectors, zero, -u * vectors], [zero, vectors, -v * vectors]])
    return np.linalg.eigh(system.T @ system)[1][:, 0].reshape(3, -1)


def _spherical(sample: Sample, origin: Array, *, transposed: bool) -> Iterator[Sighting]:
    turn, tilt = (sample.row, sample.col) if transposed else (sample.col, sample.row)
    directions, order = _unit(sample.points - origin), np.lexsort((turn, tilt))
    same_ring = np.diff(tilt[order]) == 0
    if not same_ring.any():
        return
    chords = np.diff(directions[order], axis=0)[same_ring]  # each is square to the axis of turning
    fitted = np.linalg.eigh(chords.T @ chords)[1][:, 0]
    for pole in _squared_first(fitted):
        x, z, minus_y = _frame(-pole, _cross(pole, directions[len(directions) // 2])).T
        axes = np.column_stack([x, -minus_y, z])
        local = directions @ axes
        azimuth, elevation = np.arctan2(local[:, 0], local[:, 2]), np.arcsin(np.clip(local[:, 1], -1, 1))
        step = np.median(_wrapped(np.diff(azimuth[order]))[same_ring] / np.diff(turn[order])[same_ring])
        expected = step * turn + np.angle(np.exp(1j * (azimuth - step * turn)).sum())
        angles = np.degrees([*_line(turn, expected + _wrapped(azimuth - expected)), *_line(tilt, elevation)]).tolist()
        yield Sighting(Spherical(*angles[:4], transposed=transposed), axes, origin)  # type: ignore[misc]


def _orthographic(sample: Sample, viewpoint: Array, *, trusted: bool) -> Iterator[Sighting]:
    middle = sample.points.mean(0)
    centred, pixels = sample.points - middle, sample.pixels
    slopes = _solve(pixels, centred)
    for line in _sight_lines(sample, centred - pixels @ slopes, slopes):
        ahead = line * _facing(sample, line, viewpoint, trusted)
        for across in _squared_first(_frame(ahead, slopes[0])[:, 0]):
            axes = _frame(ahead, across)
            x, y, z = (centred @ axes).T
            (x0, dx), (y0, dy) = _line(sample.col, x), _line(sample.row, y)
            spacing = _tidy(dx or abs(dy) or 1, dy or abs(dx) or 1)
            yield Sighting(Orthographic(*spacing), axes, middle + axes @ (x0, y0, z.min()))


def _sight_lines(sample: Sample, relief: Array, slopes: Array) -> Iterator[Array]:
    """What a regular grid leaves unexplained lies along the line of sight. A flat cloud only has its normal."""
    normal = _cross(slopes[0], slopes[1])
    if _rms(relief) <= sample.precision:
        if not normal.any() or abs(_unit(normal)[2]) > 0.1:
            yield np.array([0.0, 0, 1])
        yield _frame(normal, slopes[0])[:, 2]
        return
    yield from _squared_first(np.linalg.eigh(relief.T @ relief)[1][:, 2])
    rough = _rough_part(sample, relief)
    yield np.linalg.eigh(rough.T @ rough)[1][:, 2]


def _facing(sample: Sample, line: Array, viewpoint: Array, trusted: bool) -> float:
    """+1 if the sensor looked along the line, -1 if against it."""
    depth, offset = (sample.points - viewpoint) @ line, sample.points.mean(0) - viewpoint
    aside = np.linalg.norm(_cross(offset, line)) > _REMOTE * np.ptp(sample.points, axis=0).max()
    if trusted or (depth.min() * depth.max() > 0 and not aside):
        return 1.0 if depth.mean() > 0 else -1.0
    # The origin is no sensor's. An object curves away at its outline; anything else is taken as seen from above.
    receding = np.sign(sample.outline @ line).sum()
    if abs(receding) > 0.5 * len(sample.outline) > 5:
        return float(np.sign(receding))
    return -1.0 if line[2] > 0 else 1.0


def _squared_first(direction: Array) -> Iterator[Array]:
    if 0 < np.linalg.norm(direction - _nearest_axis(direction)) < _SQUARE:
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
    return np.column_stack([_cross(y, z), y, z]) + 0.0


def _line(index: Array, values: Array) -> tuple[float, float]:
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


def _tidy(*values: float) -> list[float]:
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
