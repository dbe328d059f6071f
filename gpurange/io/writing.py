"""Writing files, all or nothing."""

import contextlib
import io
import json
import math
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.errors import InputError
from gpurange.geometry.lens import COEFFICIENTS
from gpurange.geometry.projections import Orthographic, Pinhole
from gpurange.image import RangeImage
from gpurange.io.camera_search import sidecar
from gpurange.io.raw import FilePath
from gpurange_kernels.runtime.device import to_host
from gpurange_kernels.runtime.language import Array

SCAN_SUFFIXES = (".png", ".pgm", ".tif", ".tiff", ".npy")
_LARGEST_COUNT = 65534


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file beside its place, and move them in only when all are whole. Folders are made as needed."""
    drafts = {path: path.parent / f".{uuid.uuid4().hex}.part" for path in contents}
    try:
        for path, draft in drafts.items():
            if path.is_dir():
                raise InputError(f"{path}: it is a folder; give another name for the output")
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(contents[path])
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: it cannot be written ({error.strerror}); choose another place") from error
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def encode(pixels: Array, suffix: str) -> bytes:
    """An image as the bytes of a file with this ending."""
    buffer = io.BytesIO()
    if suffix == ".npy":
        np.save(buffer, pixels)
    elif suffix in (".tif", ".tiff"):
        import tifffile

        tifffile.imwrite(buffer, pixels, compression="zlib")
    else:
        from PIL import Image

        Image.fromarray(pixels).save(buffer, {".png": "PNG", ".pgm": "PPM"}[suffix], compress_level=3)
    return buffer.getvalue()


def encode_labels(labels: Array) -> tuple[str, bytes]:
    """The ending and the bytes of a 16-bit PNG, or of a TIFF if there are too many labels for that."""
    if labels.max() > np.iinfo(np.uint16).max:
        return ".tif", encode(labels, ".tif")
    return ".png", encode(labels.astype(np.uint16), ".png")


def check_scan_path(path: Path) -> str:
    """Its ending, if a scan can be written in that format."""
    if path.suffix.lower() not in SCAN_SUFFIXES:
        raise InputError(f"{path}: a scan cannot be written in this format; end it in {', '.join(SCAN_SUFFIXES)}")
    return path.suffix.lower()


def scan_files(image: RangeImage, path: FilePath) -> dict[Path, bytes]:
    """A depth image or height map, and the camera file with which `read` needs no options. The pose is not kept."""
    path, projection = Path(path), image.projection
    suffix = check_scan_path(path)
    values = np.where(image.valid, to_host(image.samples), np.float32("nan"))
    sensor: dict[str, Any]
    if isinstance(projection, Pinhole):
        sensor = {name: getattr(projection, name) for name in ("fx", "fy", "cx", "cy")}
        spare = COEFFICIENTS[projection.lens] - len(projection.distortion)
        sensor |= {"distortion": [*projection.distortion, *[0] * spare]} if projection.distortion else {}
        sensor |= {"model": projection.lens, "width": image.shape[1], "height": image.shape[0]}
    elif isinstance(projection, Orthographic) and min(projection.dx, projection.dy) > 0:
        sensor, values = {"pitch": [projection.dx, projection.dy]}, _largest(values) - values
    else:
        raise InputError(f"{path}: only depth images and height maps can be written; save image.points instead")
    step = 1.0
    if suffix in (".png", ".pgm"):
        values, step = _counts(values, heights="pitch" in sensor)
        sensor |= {"invalid": [0]} if "pitch" in sensor else {}
    described = json.dumps(sensor | {"scale_mm": image.scale * step}, indent=2) + "\n"
    return {sidecar(path): described.encode(), path: encode(values, suffix)}


def _counts(values: Array, *, heights: bool) -> tuple[Array, float]:
    """Sixteen bits, with 0 for no return, and the size of one count."""
    top, whole = _largest(values), not (values % 1 > 0).any()
    step = 1.0 if whole and top < _LARGEST_COUNT else 2.0 ** math.ceil(math.log2(top / (_LARGEST_COUNT - 1)))
    return np.nan_to_num(np.maximum(np.rint(values / step) + heights, 1)).astype(np.uint16), step


def _largest(values: Array) -> float:
    return float(values[np.isfinite(values)].max(initial=0))
