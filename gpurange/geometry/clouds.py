"""From a cloud of points to depths on rays. Of an organized cloud on a GPU, only a small sample comes to the host."""

from typing import Any

import numpy as np

from gpurange.common.arrays import NO_RETURN_BEYOND, as_numbers, check_size, namespace, working_on
from gpurange.errors import InputError
from gpurange.geometry import camera_fit
from gpurange.geometry.camera_fit import ROUNDING, Sample, SensorFit
from gpurange.geometry.destaggering import destaggered
from gpurange.geometry.motions import rigid
from gpurange.geometry.projections import GeneralGrid, Orthographic, Pinhole, Projection, Regular, Spherical, row_bands
from gpurange_kernels.runtime.device import to_host
from gpurange_kernels.runtime.language import Array

_SAMPLE_LINES = 32  # rows, and as many columns, to which a projection is fitted
_ORDERLY = 0.02  # pixels of residual, below which a grid is not searched for staggered rings
_VIEW_SLACK = 1.05  # times the widest ray of a distorted camera, beyond which a point is out of its view
_GRAZING = 0.02  # a ray whose z is a smaller share of its length cannot be scaled to z = 1


def to_grid(xyz: Any, scale: float, sensor: Array | None, camera: Pinhole | None) -> tuple[Array, Projection, Array]:
    """Float32 samples in the cloud's unit, their projection, and the sensor's pose in millimetres."""
    xyz, mask = as_numbers(xyz, "the cloud")
    if xyz.ndim not in (2, 3) or xyz.shape[-1] != 3:
        raise InputError(f"the cloud has shape {xyz.shape}; give x, y and z alone, in shape (rows, cols, 3)")
    if xyz.dtype == np.uint8:
        raise InputError("the cloud is three 8-bit channels, like a colour image; give the sensor's x, y and z")
    if xyz.ndim == 3:
        check_size(*xyz.shape[:2])
    with working_on(xyz) as xp:
        if mask is not None:
            xyz = xp.where(mask, np.float32("nan"), xyz)
        if xyz.ndim == 2 and camera is not None:
            return _projected(xyz, scale, np.eye(4) if sensor is None else sensor, camera)
        viewpoint, line_of_sight = None if sensor is None else sensor[:3, 3] * scale, None
        if xyz.ndim == 2:
            xyz, line_of_sight = _regridded(xyz, sensor)
            if line_of_sight is None and viewpoint is None:  # it was gridded as seen from the origin
                viewpoint = np.zeros(3)
        if (sample := _sample(xyz, scale)) is None:
            return xp.full(xyz.shape[:2], np.nan, np.float32), Orthographic(1, 1), np.eye(4)
        if line_of_sight is None:
            fit = camera_fit.fit_sensor(sample, viewpoint)
        else:
            fit = camera_fit.fit_parallel(sample, viewpoint, line_of_sight)
        if (lined_up := _with_rings_lined_up(xyz, scale, sample, fit)) is not None:
            xyz, sample = lined_up, _sample(lined_up, scale) or sample
            fit = camera_fit.fit_sensor(sample, fit.origin)
        samples, rays = _on_rays(xyz, scale, fit, sample.precision)
    projection: Projection = fit.projection
    if rays is not None:
        projection = GeneralGrid(rays, fit.projection, fit.residual / (camera_fit.pitch(sample) or 1))
    return samples, projection, rigid(fit.axes, fit.origin)


def _regridded(xyz: Array, sensor: Array | None) -> tuple[Array, Array | None]:
    """A list of points on a grid, on the device where it was, and its line of sight if its rays are parallel."""
    from gpurange.geometry.regridding import regrid  # which imports SciPy

    points = to_host(xyz)
    found = regrid(points[_is_return(_channels_first(points))], sensor)
    return namespace(xyz).asarray(found.xyz), found.line_of_sight


def _with_rings_lined_up(xyz: Array, scale: float, sample: Sample, fit: SensorFit) -> Array | None:
    """The cloud destaggered, if it is a spinning lidar's that needs it."""
    if not fit.projection.central or fit.residual < _ORDERLY * camera_fit.pitch(sample):
        return None
    return destaggered(xyz, scale, camera_fit.fit_spherical(sample, fit.origin))


def _on_rays(xyz: Array, scale: float, fit: SensorFit, precision: float) -> tuple[Array, Array | None]:
    """The depths and, if any point lies off the ray that the projection gives it, the rays with its own in place."""
    xp, shape, projection = namespace(xyz), xyz.shape[:2], fit.projection
    samples, rays, cols = xp.empty(shape, np.float32), None, np.arange(shape[1], dtype=float)
    widest = max(np.abs(part).max() for part in projection.rays_at(np.array([[0.0], [shape[0]]]), cols[[0, -1]]))
    tolerance = float(max(ROUNDING * widest, 0 if projection.central else precision))
    own_frame = xp is np and isinstance(projection, Pinhole) and _is_unmoved(fit.axes, fit.origin)
    for band in row_bands(shape) if xp is np else [slice(0, shape[0])]:
        expected = projection.rays_at(np.arange(band.start, band.stop, dtype=float)[:, None], cols)
        if own_frame and _copy_depth_if_on_rays(xyz[band], expected, tolerance, samples[band]):
            continue
        own_frame = False  # a cloud that leaves its rays in one band does so in most
        channels = _channels_first(xyz[band])
        valid = _is_return(channels)
        depth, measured = _depths_and_rays(_in_frame(channels, fit.axes, fit.origin / scale), valid, projection, scale)
        off_ray = xp.zeros(valid.shape, bool)
        for own, given in zip(measured, expected, strict=False):
            off_ray |= abs(own - xp.asarray(given, own.dtype)) > tolerance
        if projection.central:
            valid &= depth > 0
        elif (origin := (channels == 0).all(0) & ~off_ray).any():  # on its own ray, (0, 0, 0) may be a point
            valid |= origin & (int((xyz == 0).all(2).sum()) == 1)
        samples[band] = xp.where(valid, depth, np.nan)
        if (off_ray := off_ray & valid).any():
            rays = xp.asarray(projection.rays(shape)) if rays is None else rays
            xp.copyto(rays[: len(measured), band], measured, where=off_ray, casting="same_kind")
    return samples, rays


def _copy_depth_if_on_rays(xyz: Array, expected: tuple[Any, ...], tolerance: float, samples: Array) -> bool:
    """A short cut for a camera's cloud in its own frame: z is the depth, if nothing in the band needs more care."""
    across, down, depth = channels = _channels_first(xyz)
    channels[:2] /= depth
    across -= expected[0].astype(depth.dtype)
    down -= expected[1].astype(depth.dtype)
    np.abs(channels[:2], out=channels[:2])
    residual = np.maximum(across, down, out=across)  # NaN at a NaN and at (0, 0, 0)
    np.add(depth, np.multiply(residual, 0, out=down), out=samples, casting="same_kind")  # the depth, or that NaN
    nearest, farthest, worst = np.fmin.reduce(depth, None), np.fmax.reduce(depth, None), np.fmax.reduce(residual, None)
    return not (worst > tolerance or nearest < 0 or farthest > NO_RETURN_BEYOND * _GRAZING / 3)


def _depths_and_rays(local: Array, valid: Array, projection: Regular, scale: float) -> tuple[Array, Array]:
    """Depths, and those components of the rays that vary. Central depth is z where it can be, and otherwise range."""
    if not projection.central:
        return local[2], local[:2] * scale
    depth = local[2]
    grazing = valid & (np.maximum(abs(local[0]), abs(local[1])) * _GRAZING >= depth)
    if (spherical := isinstance(projection, Spherical)) or grazing.any():
        distance = np.sqrt((local * local).sum(0))
        depth = distance if spherical else namespace(local).where(grazing, distance, depth)
        return depth, local / depth
    return depth, local[:2] / depth


def _sample(xyz: Array, scale: float) -> Sample | None:
    """The returns where some evenly spread rows and columns cross; None if the cloud has no return."""
    xp = namespace(xyz)
    rows, cols = (_evenly_spread(np.arange(length)) for length in xyz.shape[:2])
    strip = to_host(_is_return(_channels_first(xyz[xp.asarray(rows)])))
    hits = np.nonzero(strip[:, cols])
    row, col = rows[hits[0]], cols[hits[1]]
    if len(row) < len(rows) * len(cols) / 4:  # the returns are in one corner, or sparse
        valid = _is_return(_channels_first(xyz))
        rows = _evenly_spread(np.flatnonzero(to_host(valid.any(1))))
        if not len(rows):
            return None
        strip = to_host(valid[xp.asarray(rows)])
        line, col = np.nonzero(strip)
        kept = _evenly_spread(np.arange(len(col)), _SAMPLE_LINES**2)
        row, col = rows[line[kept]], col[kept]

    def points(row: Array, col: Array) -> Array:
        return to_host(xyz[xp.asarray(row), xp.asarray(col)]).astype(float) * scale

    line, edge, inner = _outline(strip)
    found = points(row, col)
    size = np.abs(found).max() if xyz.itemsize <= 4 else np.ptp(found, axis=0).max()
    outline = points(rows[line], edge) - points(rows[line], inner)
    return Sample(row.astype(float), col.astype(float), found, float(size) * ROUNDING / 2, outline)


def _outline(strip: Array) -> tuple[Array, Array, Array]:
    """Each row's outermost returns that are off the frame's edge: the row, the column, and the next column inward."""
    width = strip.shape[1]
    first, last = strip.argmax(1), width - 1 - strip[:, ::-1].argmax(1)
    line, edge = np.tile(np.arange(len(strip)), 2), np.r_[first, last]
    inner = np.clip(np.r_[first + 1, last - 1], 0, width - 1)
    keep = (edge > 0) & (edge < width - 1) & strip[line, inner]
    return line[keep], edge[keep], inner[keep]


def _evenly_spread(indices: Array, count: int = _SAMPLE_LINES) -> Array:
    return indices[np.linspace(0, len(indices) - 1, min(count, len(indices))).round().astype(int)]


def _projected(xyz: Array, scale: float, sensor: Array, camera: Pinhole) -> tuple[Array, Projection, Array]:
    xp, channels = namespace(xyz), _channels_first(xyz)
    rows, cols = camera.frame
    check_size(rows, cols)
    x, y, z = _in_frame(channels[:, _is_return(channels)], sensor[:3, :3], sensor[:3, 3])
    row, col = (xp.rint(index) for index in camera.project(x, y, z))
    inside = (z > 0) & (row >= 0) & (row < rows) & (col >= 0) & (col < cols)
    if camera.distorted:  # a lens polynomial folds points from far outside the view back into it
        widest = np.abs(camera.rays((rows, cols))[:2]).max() * _VIEW_SLACK
        inside &= xp.maximum(abs(x), abs(y)) <= z * float(widest)
    if len(z) and not inside.any():
        raise InputError("no point of the cloud is in the camera's view; give the camera and viewpoint that saw it")
    depth = xp.full(rows * cols, np.inf, np.float32)
    xp.minimum.at(depth, row[inside].astype(int) * cols + col[inside].astype(int), z[inside].astype(np.float32))
    return depth.reshape(rows, cols), camera, rigid(sensor[:3, :3], sensor[:3, 3] * scale)


def _channels_first(xyz: Array) -> Array:
    return namespace(xyz).moveaxis(xyz, -1, 0).astype(np.result_type(xyz.dtype, np.float32), order="C")


def _is_return(channels: Array) -> Array:
    x, y, z = abs(channels)
    size = x + y + z
    return (size > 0) & (size < NO_RETURN_BEYOND)


def _in_frame(channels: Array, axes: Array, origin: Array) -> Array:
    """Coordinates along the axes, centred in float64 before anything is rounded."""
    if _is_unmoved(axes, origin):
        return channels
    xp = namespace(channels)
    centred = channels.reshape(3, -1) - xp.asarray(origin)[:, None]
    x, y, z = xp.asarray(axes)[:, :, None]  # not a matrix product, which BLAS and cuBLAS would round differently
    return (x * centred[0] + y * centred[1] + z * centred[2]).reshape(channels.shape)


def _is_unmoved(axes: Array, origin: Array) -> bool:
    return not origin.any() and bool((axes == np.eye(3)).all())
