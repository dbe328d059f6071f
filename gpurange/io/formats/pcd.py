"""PCL's PCD, through pypcd4.

A file may be ASCII, binary or compressed, with any fields. `VIEWPOINT` places and turns the sensor, and never moves the
points.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpurange.common.extras import require
from gpurange.common.text import decode
from gpurange.errors import InputError
from gpurange.geometry.motions import rigid
from gpurange.io.raw import Options, Raw, check_header, organized, xyz_of
from gpurange_kernels.runtime.language import Array

Header = dict[str, list[str]]
_KEYS = ("FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "POINTS", "DATA")
_LZF_RATIO = 90  # the most that one compressed byte can stand for


class _NormalizedFile:
    """The open file under a header in the one spelling that pypcd4 takes."""

    def __init__(self, header: Header, file: BinaryIO) -> None:
        self.lines = [f"{key} {' '.join(header[key])}".encode() for key in _KEYS]
        self.read, self.seek = file.read, file.seek

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.lines)


def scans(path: Path, options: Options) -> Iterator[Raw]:
    with path.open("rb") as file:
        header = _header(file)
        rows, cols, encoding = int(header["HEIGHT"][0]), int(header["WIDTH"][0]), header["DATA"][0]
        counts = [int(count) for count in header["COUNT"]]
        record = sum(int(size) * count for size, count in zip(header["SIZE"], counts, strict=True))
        least = {"ascii": 5, "binary": record}.get(encoding, record / _LZF_RATIO)
        check_header(rows, cols, rows * cols * least, path.stat().st_size - file.tell())
        if encoding == "ascii":
            xyz = _text(file, header["FIELDS"], counts, rows * cols, double="8" in header["SIZE"])
        else:
            pypcd4 = require("pypcd4", "reading it", "pcd")
            xyz = xyz_of(pypcd4.PointCloud.from_fileobj(_NormalizedFile(header, file)).pc_data)
    check_header(rows, cols, rows * cols, len(xyz))
    yield Raw(organized(xyz, rows, cols), "cloud", viewpoint=_sensor_pose(header.get("VIEWPOINT", [])))


def _sensor_pose(viewpoint: list[str]) -> Array | None:
    """VIEWPOINT is the sensor's position, then its orientation as a quaternion (w, x, y, z)."""
    numbers = np.array(viewpoint, float)
    position, quaternion = numbers[:3], numbers[3:]
    if not quaternion[1:].any():
        return position if position.any() else None
    from scipy.spatial.transform import Rotation

    return rigid(Rotation.from_quat(np.roll(quaternion, -1)).as_matrix(), position)


def _header(file: BinaryIO) -> Header:
    header: Header = {}
    for _ in range(1000):
        words = decode(file.readline(1 << 16), errors="replace").split()
        if words and not words[0].startswith("#"):
            header[words[0].upper()] = [word.lower() if words[0].upper() != "TYPE" else word for word in words[1:]]
        if "DATA" in header:
            break
    if "DATA" not in header or not (fields := header.get("FIELDS", header.get("COLUMNS"))):
        raise ValueError("no PCD header")
    if not set(fields) >= set("xyz"):
        raise InputError(f"its fields are {', '.join(fields)}; export it with x, y and z")
    early = {"SIZE": ["4"] * len(fields), "TYPE": ["F"] * len(fields), "COUNT": ["1"] * len(fields), "HEIGHT": ["1"]}
    header = early | {"WIDTH": header.get("POINTS", ["0"])} | header
    names = [name if name in ("x", "y", "z") else f"other{index}" for index, name in enumerate(fields)]
    return header | {"FIELDS": names, "POINTS": [str(int(header["WIDTH"][0]) * int(header["HEIGHT"][0]))]}


def _text(file: BinaryIO, fields: list[str], counts: list[int], points: int, *, double: bool) -> Array:
    """Read here, since pypcd4 takes neither tabs nor trailing spaces."""
    starts = [0, *itertools.accumulate(counts)]
    columns = [starts[fields.index(axis)] for axis in "xyz"]
    lines = itertools.islice(filter(bytes.strip, file), points)
    return np.loadtxt(lines, np.float64 if double else np.float32, usecols=columns, ndmin=2)
