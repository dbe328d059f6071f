"""From what a file holds, and what the user said of it, to a range image."""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.arrays import as_numbers, check_size, invalid_mask
from gpurange.errors import InputError
from gpurange.geometry.motions import rigid
from gpurange.geometry.projections import GeneralGrid, Orthographic, Pinhole, Spherical, nearest_regular
from gpurange.geometry.sensor_pose import as_rigid
from gpurange.image import RangeImage, Source
from gpurange.io import units
from gpurange.io.calibration import Calibration
from gpurange.io.camera_search import camera_beside, camera_from_file, with_sidecar_unit
from gpurange.io.depth_units import StatedUnit
from gpurange.io.raw import Options, Raw
from gpurange_kernels.runtime.language import Array

_MOST_DEPTH_PER_WIDTH = 1e6  # times as deep as wide
_CLEARLY_MORE = 1.02  # times as many returns
_COLOUR = "it is a colour image, which holds no depth; give the sensor's depth image"


def assemble(raw: Raw, options: Options, path: Path, index: int) -> RangeImage:
    values = raw.values if raw.kind == "cloud" else _without_spare_channels(raw.values)
    is_cloud = raw.kind == "cloud" or values.ndim == 3
    if values.dtype == np.uint8 and (is_cloud or options.scale is None):
        raise InputError(
            _COLOUR if is_cloud else "it has 8 bits a pixel, like a preview; give the 16-bit original, or else a scale"
        )
    sensor = _cloud_sensor(values, options, path) if is_cloud else _image_sensor(raw, options, path)
    if sensor.stereo is not None and not is_cloud and "depth" not in path.stem.lower():
        values = _depth_of_disparity(values, _codes(options.invalid, *raw.invalid), sensor)
        sensor = dataclasses.replace(sensor, unit=StatedUnit(1.0))
    unit, unit_from = units.choose_unit(raw, options, sensor)
    if is_cloud:
        image = _cloud(values, raw, options, sensor, unit)
    else:
        image = _depths_or_heights(values, raw, options, sensor, unit)
    if unit_from == "assumed":
        units.check_plausible(image, unit, is_cloud=is_cloud, from_laser_scanner=raw.from_laser_scanner)
    pose = _in_file_frame(image.pose, raw, unit if is_cloud else 1.0)
    if options.pose is not None:
        pose = np.array(options.pose) @ pose
    return dataclasses.replace(image, pose=pose, source=Source(str(path), index, unit, unit_from, sensor.file))


def _without_spare_channels(values: Array) -> Array:
    """(rows, cols) if the channels repeat one image or only one of them holds any, otherwise the first three."""
    if values.ndim == 2:
        return values
    if values.ndim != 3 or values.shape[2] not in (1, 3, 4):
        raise InputError(f"its shape is {values.shape}; give (rows, cols) depths or heights, or (rows, cols, 3) points")
    check_size(*values.shape[:2])
    bits = as_numbers(values, "it")[0].view(f"u{values.itemsize}")  # so that NaN equals NaN
    for part in (bits[:: max(len(bits) // 8, 1)], bits):  # a few rows usually settle it
        if any((part[..., 0] != part[..., channel]).any() for channel in range(1, min(values.shape[2], 3))):
            return _only_filled_channel(values[..., :3])
    return values[..., 0]


def _only_filled_channel(values: Array) -> Array:
    """Renderers put depth in one channel of a colour image, and a constant in the others. Else, all three."""
    if values.dtype == np.uint8 or min(values.shape[:2]) == 1:
        return values

    def varies(channel: Array) -> bool:
        return any(np.fmin.reduce(part, None) < np.fmax.reduce(part, None) for part in (channel[::16, ::16], channel))

    filled = [index for index in range(3) if varies(values[..., index])]
    if not filled:  # a wall that faces the camera: its channel is the one that differs from the other two
        pixel = np.nan_to_num(values[0, 0].astype(float))
        filled = [int(np.abs(pixel - np.median(pixel)).argmax())]
    return values[..., filled[0]] if len(filled) == 1 else values


def _depth_of_disparity(disparity: Array, invalid: list[float] | None, sensor: Calibration) -> Array:
    """Millimetres, from pixels. An infinite disparity, Middlebury's code for none, gives 0 and so no return."""
    assert sensor.stereo is not None
    assert isinstance(sensor.camera, Pinhole)
    if disparity.dtype.kind != "f":
        raise InputError("it holds whole numbers, which are disparities times some factor; give the PFM of floats")
    with np.errstate(divide="ignore"):
        depth = sensor.stereo.baseline * sensor.camera.fx / (disparity + sensor.stereo.offset)
    return np.where(invalid_mask(disparity, None, invalid), np.float32("nan"), depth)


def _image_sensor(raw: Raw, options: Options, path: Path) -> Calibration:
    if isinstance(options.camera, Pinhole | Spherical):
        return with_sidecar_unit(Calibration(camera=options.camera), path)
    if options.camera is not None:
        return camera_from_file(options.camera, path, raw.values.shape[:2])
    if options.pitch is not None or raw.pitch is not None:
        return with_sidecar_unit(Calibration(pitch=raw.pitch if options.pitch is None else options.pitch), path)
    if raw.camera is not None:
        return Calibration(camera=raw.camera)
    if found := camera_beside(path, raw.values.shape[:2], heights=raw.kind == "heights"):
        return found
    if raw.kind == "heights":
        raise InputError("it does not say how far apart its points are; give the pitch, dx,dy in millimetres")
    raise InputError(
        "it has no camera, and no camera file lies beside it; "
        "give a camera (a file, or fx,fy,cx,cy), or for a height map its pitch (dx,dy in millimetres)"
    )


def _cloud_sensor(values: Array, options: Options, path: Path) -> Calibration:
    if options.pitch is not None or options.along_ray:
        raise InputError("it holds x, y and z, so a pitch or range along the ray does not apply; leave that out")
    if values.ndim == 3 or options.camera is None:
        return Calibration()
    if isinstance(options.camera, Pinhole | Spherical):
        return Calibration(camera=options.camera)
    found = camera_from_file(options.camera, path, None)
    return dataclasses.replace(found, unit=None)  # its unit is that of depth images


def _depths_or_heights(values: Array, raw: Raw, options: Options, sensor: Calibration, unit: float) -> RangeImage:
    if options.viewpoint is not None or (options.along_ray and sensor.camera is None):
        raise InputError("a viewpoint is for clouds, and range along the ray for depth images; leave that option out")
    invalid = _codes(options.invalid, *raw.invalid, *sensor.invalid)
    if sensor.camera is not None:
        borrowed = not values.flags.owndata  # a view of a mapped file, a message or a stack of scans
        return RangeImage.from_depth(
            values, sensor.camera, scale=unit, invalid=invalid, along_ray=options.along_ray, copy=borrowed
        )
    assert sensor.pitch is not None
    return RangeImage.from_height(values, pitch=sensor.pitch, scale=unit, invalid=invalid)


def _cloud(values: Array, raw: Raw, options: Options, sensor: Calibration, unit: float) -> RangeImage:
    if codes := _codes(options.invalid, *raw.invalid):
        with np.errstate(over="ignore"):  # a code may be too large for the values' type
            values = np.where(invalid_mask(values[..., 2:], None, codes), np.float32("nan"), values)
    view = functools.partial(RangeImage.from_points, values, scale=unit, camera=sensor.camera)  # type: ignore[arg-type]
    if options.viewpoint is not None or raw.viewpoint is None:
        image = view(viewpoint=options.viewpoint)
    elif values.ndim == 2:
        image = _fuller_view(view, raw.viewpoint)
    else:
        image = _better_fitting_view(view, raw.viewpoint)
    if raw.kind == "image" and not _is_a_scan(image):
        raise InputError(f"its three channels are not the x, y and z of a scan, so {_COLOUR}")
    return image


def _better_fitting_view(view: Callable[..., RangeImage], viewpoint: Array) -> RangeImage:
    """An organized cloud as seen from the file's viewpoint, or from the origin if its grid clearly says so.

    Some tools store the sensor's place in the world, but leave the points in the sensor's frame.
    """
    position = viewpoint if viewpoint.ndim == 1 else viewpoint[:3, 3]  # the grid itself shows the orientation
    image = view(viewpoint=position if position.any() else None)
    if position.any() and _ray_residual(image):
        unmoved = view()
        if unmoved.projection.central and 3 * _ray_residual(unmoved) < _ray_residual(image):
            return unmoved
    return image


def _fuller_view(view: Callable[..., RangeImage], viewpoint: Array) -> RangeImage:
    """A list of points as seen from the file's viewpoint or, for the same reason, from the origin if more are kept."""
    images, refusals = [], []
    for place in (viewpoint, None):
        try:
            images.append(view(viewpoint=place))
        except InputError as refusal:
            refusals.append(refusal)
    if not images:
        raise refusals[0]
    return images[-1] if images[-1].valid.sum() > _CLEARLY_MORE * images[0].valid.sum() else images[0]


def _is_a_scan(image: RangeImage) -> bool:
    """The channels of a picture, or of three like frames, are disordered as points, or lie along one line."""
    projection = nearest_regular(image.projection)
    if isinstance(projection, Orthographic) and min(image.shape) > 1 and image.valid.any():
        width = math.hypot(projection.dx * image.shape[1], projection.dy * image.shape[0])
        if float(np.nanmax(image.samples) - np.nanmin(image.samples)) * image.scale > _MOST_DEPTH_PER_WIDTH * width:
            return False
    return not (isinstance(image.projection, GeneralGrid) and image.projection.scattered)


def _ray_residual(image: RangeImage) -> float:
    return image.projection.miss if isinstance(image.projection, GeneralGrid) else 0.0


def _codes(given: Any, *stated: float) -> list[float] | None:
    """The values that mean no return, the file's and the user's; None if there are none."""
    return [*stated, *(() if given is None else as_numbers(given, "invalid")[0].ravel().tolist())] or None


def _in_file_frame(pose: Array, raw: Raw, unit: float) -> Array:
    if raw.rotation is None and raw.shift is None:
        return pose
    rotation = np.eye(3) if raw.rotation is None else raw.rotation
    shift = np.zeros(3) if raw.shift is None else np.multiply(raw.shift, unit)
    return as_rigid(rigid(rotation, shift), "its transformation") @ pose
