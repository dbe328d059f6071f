"""PGM and PFM. The header is parsed here because image libraries stretch a PGM's values to fill their range.

A PGM that was written little-endian, against the standard, is recognised by its roughness.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpurange.errors import InputError
from gpurange.io.raw import Options, Raw, check_header
from gpurange_kernels.runtime.language import Array

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(rb"\s*P([25fF])" + _GAP + rb"(\d+)" + _GAP + rb"(\d+)" + _GAP + rb"([-+.\deE]+)\s")


def scans(path: Path, options: Options) -> Iterator[Raw]:
    data = np.memmap(path, np.uint8, "r").view(np.ndarray)
    if data[:2].tobytes() in (b"P3", b"P6"):
        raise InputError("it is a colour image, which holds no depth; give the sensor's depth image")
    if not _HEADER.match(data.data):
        raise ValueError("no PGM or PFM header")
    while header := _HEADER.match(data.data):  # a binary PGM may hold one image after another
        kind, cols, rows, last = header[1], int(header[2]), int(header[3]), float(header[4])
        data = data[header.end() :]
        if kind == b"2":
            yield Raw(_plain(data, rows, cols, last))
            return
        dtype = np.dtype((">u2" if last > 255 else "u1") if kind == b"5" else "<f4" if last < 0 else ">f4")
        length = rows * cols * dtype.itemsize * (3 if kind == b"F" else 1)
        check_header(rows, cols, length, len(data))
        if header[0].endswith(b"\r") and data[0] == ord("\n") and len(data) == length + 1:
            data = data[1:]
        values, data = data[:length].view(dtype).reshape(rows, cols, -1), data[length:]
        yield Raw(_in_byte_order(values[..., 0]) if kind == b"5" else values[::-1])  # PFM starts at the bottom


def _plain(data: Array, rows: int, cols: int, largest: float) -> Array:
    check_header(rows, cols, 2 * rows * cols - 1, len(data))
    words = re.sub(rb"#.*", b"", data.tobytes()).split()
    check_header(rows, cols, rows * cols, len(words))
    return np.array(words[: rows * cols], np.uint16 if largest > 255 else np.uint8).reshape(rows, cols)


def _in_byte_order(values: Array) -> Array:
    """The format is big-endian, but some Kinect recorders write little-endian, which then reads as noise."""
    lines = values[len(values) // 8 :: len(values) // 4 + 1]
    if values.itemsize == 1 or lines.size < 64 or not (lines & 0xFF).any():
        return values
    as_told, swapped = (np.abs(np.diff(part.astype(np.int32))).sum() for part in (lines, lines.view("<u2")))
    return values.view("<u2") if as_told > 4 * swapped else values
