"""Which unit a file's numbers are in, and whether an assumed one can be right."""

import math
from typing import NoReturn

import numpy as np

from gpurange.common.arrays import positive
from gpurange.errors import InputError
from gpurange.geometry.projections import GeneralGrid, Orthographic, Spherical
from gpurange.image import RangeImage
from gpurange.io.calibration import Calibration
from gpurange.io.raw import METRE, Options, Raw

_NEAREST = 20.0  # millimetres, like the next three
_FARTHEST_CAMERA, _FARTHEST_SCANNER = 100 * METRE, 400 * METRE
_WIDEST_PARALLEL = 20 * METRE
_TALLEST = 50  # times a height map's width


def choose_unit(raw: Raw, options: Options, sensor: Calibration) -> tuple[float, str]:
    """Millimetres a stored unit, and where that comes from, as in `Source.unit_from`."""
    for unit, origin in ((options.scale, "option"), (raw.unit, "file"), (sensor.unit, "camera file")):
        if unit is not None:
            return positive(unit, "the scale"), origin
    in_metres = sensor.pitch is None and raw.values.dtype.kind == "f"
    return raw.usual_unit or (METRE if in_metres else 1.0), "assumed"


def describe(unit: float) -> str:
    return {1.0: "millimetres", METRE: "metres", 0.001: "micrometres"}.get(unit, f"units of {unit:g} mm")


def check_plausible(image: RangeImage, unit: float, *, is_cloud: bool) -> None:
    """Stop if the assumed unit gives what no such sensor sees."""
    (rows, cols), (lowest, highest) = image.shape, image.sample_bounds
    sample = image.samples[:: rows // 24 + 1, :: cols // 24 + 1].ravel()
    if not (sample := sample[(sample > lowest) & (sample < highest)]).size:
        sample = image.samples[image.valid]
    if not sample.size:
        return
    sample = np.sort(sample)
    projection = image.projection.nearest if isinstance(image.projection, GeneralGrid) else image.projection
    if not isinstance(projection, Orthographic):
        distance = float(sample[len(sample) // 2]) * unit
        if not _NEAREST <= distance <= (_FARTHEST_SCANNER if isinstance(projection, Spherical) else _FARTHEST_CAMERA):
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


def _length(millimetres: float) -> str:
    return f"{millimetres / METRE:.4g} m" if millimetres >= METRE else f"{millimetres:.3g} mm"


def _ask_for_scale(unit: float, outcome: str, more: str = "") -> NoReturn:
    raise InputError(
        f"it states no unit, and in {describe(unit)} {outcome}; "
        f"give the scale in millimetres a stored unit (1 for millimetres, 1000 for metres){more}"
    )
