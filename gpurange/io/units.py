"""Which unit a file's numbers are in, and whether an assumed one can be right.

Reading asks for the scale if the assumed unit would give a camera a median depth under 20 mm or over 20 m, a laser
scanner a median range under 20 mm or over 400 m, a cloud with parallel rays a width over 20 m, or a height map over
50 times as much height as width.
"""

import math
from typing import NoReturn

import numpy as np

from gpurange.common.arrays import positive
from gpurange.errors import InputError
from gpurange.geometry.projections import GeneralGrid, Orthographic, Spherical, nearest_regular
from gpurange.image import RangeImage
from gpurange.io.calibration import Calibration
from gpurange.io.depth_units import StatedUnit
from gpurange.io.raw import METRE, Options, Raw
from gpurange_kernels.runtime.language import Array

_NEAREST = 20.0  # millimetres, like the next three
_FARTHEST_CAMERA, _FARTHEST_SCANNER = 20 * METRE, 400 * METRE
_WIDEST_PARALLEL = 20 * METRE
_WIDEST_CAMERA = 90.0  # degrees of azimuth
_TALLEST = 50  # times a height map's width


def choose_unit(raw: Raw, options: Options, sensor: Calibration) -> tuple[float, str]:
    """Millimetres a stored unit, and where that comes from, as in `Source.unit_from`."""
    is_float = raw.values.dtype.kind == "f"
    if options.scale is not None:
        return float(options.scale), "option"
    if raw.unit is not None:
        return positive(raw.unit, "the scale"), "file"
    if raw.integer_unit is not None and not is_float:
        return _meant_unit(raw.integer_unit, raw.values), "file"
    if sensor.unit is not None:
        return _meant_unit(sensor.unit, raw.values), "camera file"
    return raw.usual_unit or (METRE if is_float and sensor.pitch is None else 1.0), "assumed"


def _meant_unit(stated: StatedUnit, depths: Array) -> float:
    """Two readings are 1,000 times apart, as are the ends of a camera's range, so at most one puts the scene in it."""
    if stated.or_else is None or not (returns := depths[depths > 0]).size:
        return stated.millimetres
    return stated.millimetres if np.median(returns) * stated.millimetres <= _FARTHEST_CAMERA else stated.or_else


def describe(unit: float) -> str:
    return {1.0: "millimetres", METRE: "metres", 0.001: "micrometres"}.get(unit, f"units of {unit:g} mm")


def check_plausible(image: RangeImage, unit: float, *, is_cloud: bool, from_laser_scanner: bool) -> None:
    """Stop if the assumed unit gives what no such sensor sees."""
    (rows, cols), (lowest, highest) = image.shape, image.sample_bounds
    sample = image.samples[:: rows // 24 + 1, :: cols // 24 + 1].ravel()
    if not (sample := sample[(sample > lowest) & (sample < highest)]).size:
        sample = image.samples[image.valid]
    if not sample.size:
        return
    sample = np.sort(sample)
    projection = nearest_regular(image.projection)
    if not isinstance(projection, Orthographic):
        distance = float(sample[len(sample) // 2]) * unit
        farthest = _FARTHEST_SCANNER if from_laser_scanner or _is_scanner(image) else _FARTHEST_CAMERA
        if not _NEAREST <= distance <= farthest:
            _ask_for_scale(unit, f"the scene would be {_length(distance)} from the sensor")
        return
    width, height = math.hypot(projection.dx * cols, projection.dy * rows), float(sample[-1] - sample[0]) * unit
    if is_cloud and width > _WIDEST_PARALLEL:
        _ask_for_scale(unit, f"the scan would be {_length(width)} across")
    if not is_cloud and height > _TALLEST * width and min(rows, cols) > 8:
        _ask_for_scale(
            unit,
            f"its heights would span {_length(height)} on a map {_length(width)} across",
            ", and as invalid any value that stands for no return",
        )


def _is_scanner(image: RangeImage) -> bool:
    """Whether the rays are a scanner's. Over a narrow view, a camera's can come as near to those by chance."""
    if not isinstance(image.projection, GeneralGrid):
        return isinstance(image.projection, Spherical)
    nearest = image.projection.nearest
    if not isinstance(nearest, Spherical):
        return False
    return abs(nearest.azimuth_step) * image.shape[0 if nearest.transposed else 1] > _WIDEST_CAMERA


def _length(millimetres: float) -> str:
    return f"{millimetres / METRE:.4g} m" if millimetres >= METRE else f"{millimetres:.3g} mm"


def _ask_for_scale(unit: float, outcome: str, more: str = "") -> NoReturn:
    raise InputError(
        f"it states no unit, and in {describe(unit)} {outcome}; "
        f"give the scale in millimetres a stored unit (1 for millimetres, 1000 for metres){more}"
    )
