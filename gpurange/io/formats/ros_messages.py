"""The sensor_msgs that carry range data, as arrays and cameras."""

import io
import struct
from typing import Any

import numpy as np

from gpurange.errors import InputError
from gpurange.geometry.projections import Pinhole
from gpurange.io.calibration import pinhole
from gpurange.io.formats import png
from gpurange.io.raw import Raw, check_header, organized, xyz_of
from gpurange_kernels.runtime.language import Array

_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "16SC1": "i2", "32FC1": "f4", "64FC1": "f8"}
_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))
_PNG = b"\x89PNG"
_DEPTH_HEADER = struct.Struct("<iff")


def holds_depth(message: Any) -> bool:
    if hasattr(message, "encoding"):
        return message.encoding in _ENCODINGS
    return "compressedDepth" in message.format or message.format.startswith("16UC1")


def image(message: Any) -> Array:
    if message.encoding not in _ENCODINGS:
        raise InputError(f"its images are {message.encoding}, which is colour or a preview; choose the depth stream")
    return _rows(message, np.dtype(_order(message) + _ENCODINGS[message.encoding]), message.step)


def compressed_depth(message: Any) -> Array:
    """image_transport's PNG, after a header that for float images says how inverse depth was quantised."""
    data = message.data.tobytes()
    start = data.find(_PNG, 0, _DEPTH_HEADER.size + len(_PNG))
    if start < 0 or not holds_depth(message):
        raise InputError(f"its images are {message.format!r}; record the depth raw, or as compressedDepth with PNG")
    values = png.decode(io.BytesIO(data[start:]), len(data))
    if not message.format.startswith("32FC1"):
        return values
    _, numerator, offset = _DEPTH_HEADER.unpack_from(data)
    return np.divide(numerator, values - np.float32(offset), np.zeros(values.shape, np.float32), where=values > 0)


def cloud(message: Any) -> Raw:
    fields = {field.name: field for field in message.fields}.values()
    layout = {
        "names": [field.name for field in fields],
        "formats": [_order(message) + _FIELD_TYPES[field.datatype] for field in fields],
        "offsets": [field.offset for field in fields],
        "itemsize": message.point_step,
    }
    records = _rows(message, np.dtype(layout), message.row_step)  # type: ignore[call-overload]
    return Raw(organized(xyz_of(records.reshape(-1)), message.height, message.width), "cloud")


def camera(info: Any, *, rectified: bool) -> Pinhole | None:
    """None if it was never calibrated."""
    k, d, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdp")
    matrix, distortion = (p.reshape(3, 4)[:, :3], ()) if rectified and p[0] else (k.reshape(3, 3), d)
    across, down = max(info.binning_x, 1), max(info.binning_y, 1)
    crop = np.array([[1 / across, 0, -info.roi.x_offset / across], [0, 1 / down, -info.roi.y_offset / down], [0, 0, 1]])
    size = (info.roi.width or info.width) // across, (info.roi.height or info.height) // down
    model = "" if rectified and p[0] else info.distortion_model
    return pinhole(crop @ matrix, distortion, model, size if min(size) else None)


def _order(message: Any) -> str:
    return ">" if message.is_bigendian else "<"


def _rows(message: Any, dtype: np.dtype, step: int) -> Array:
    """Rows may be padded, and some drivers leave their length unset or wrong."""
    rows, cols = message.height, message.width
    check_header(rows, cols, rows * cols * dtype.itemsize, len(message.data))
    if not cols * dtype.itemsize <= step <= len(message.data) // rows:
        step = cols * dtype.itemsize
    return np.ndarray((rows, cols), dtype, message.data, strides=(step, dtype.itemsize))
