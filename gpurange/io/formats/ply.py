"""PLY, through plyfile. Its grid is a Stanford range grid, or a width and height in its header or camera element.

ASCII files are slow to read. trimesh cannot replace plyfile here: it refuses a binary range grid, whose lists vary in
length, and a header that is not UTF-8.
"""

import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.extras import require
from gpurange.geometry.motions import rigid
from gpurange.io.raw import Options, Raw, check_header, organized, viewpoint_above, xyz_of
from gpurange_kernels.runtime.language import Array

_HEADER_BYTES = 1 << 16


class _PlainHeader(io.BufferedReader):
    """plyfile takes only ASCII, but comments name people and folders."""

    def __init__(self, descriptor: int, header_length: int) -> None:
        super().__init__(io.FileIO(descriptor, closefd=False))  # plyfile drops a text wrapper of it unclosed
        self._unread = header_length

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if self._unread <= 0:
            return data
        self._unread -= len(data)
        return re.sub(rb"[\x80-\xff]", b"?", data)


def scans(path: Path, options: Options) -> Iterator[Raw]:
    header, counts = _header(path)
    rows, cols = _stated(header, "num_rows|height|rows"), _stated(header, "num_cols|width|cols|columns")
    if rows and cols:
        check_header(rows, cols, 0, 0)
    gridded = min(rows, cols) > 1 and rows * cols == counts.get("range_grid", counts["vertex"])
    warnings.filterwarnings("ignore", "loadtxt: input contained no data", module="plyfile")  # at each empty cell
    with path.open("rb", buffering=0) as file:
        data = require("plyfile", "reading it", "ply").PlyData.read(_PlainHeader(file.fileno(), len(header)))
    xyz = xyz_of(data["vertex"].data)
    sensor = data["camera"].data[:1] if counts.get("camera") else None
    if gridded and "range_grid" in counts:
        xyz = _on_grid(xyz, data["range_grid"])
    elif not gridded:
        rows, cols = (int(_fields(sensor, name).sum()) for name in ("viewporty", "viewportx"))
        if min(rows, cols) <= 1 or rows * cols != len(xyz):
            rows = cols = 1
    viewpoint = viewpoint_above(xyz) if _stated(header, "is_cyberware_data") else _sensor_pose(sensor)
    yield Raw(organized(xyz, rows, cols), "cloud", viewpoint=viewpoint)


def _sensor_pose(camera: Array | None) -> Array | None:
    """PCL's camera element holds what a PCD's VIEWPOINT does: a position, and a rotation matrix row by row."""
    position = _fields(camera, "view_px view_py view_pz")
    rotation = _fields(camera, " ".join(f"{row}_axis{col}" for row in "xyz" for col in "xyz")).reshape(3, 3)
    if np.isclose(np.linalg.det(rotation), 1, atol=1e-3) and not np.allclose(rotation, np.eye(3)):
        return rigid(rotation, position)
    return position if position.any() else None


def _header(path: Path) -> tuple[str, dict[str, int]]:
    """The header and the count of each element, once it is clear that the file can hold them."""
    with path.open("rb") as file:
        header, found, _ = file.read(_HEADER_BYTES).decode("latin-1").partition("end_header")
        counts = {name: int(count) for name, count in re.findall(r"element\s+(\S+)\s+(\d+)", header)}
        if not (found and header.startswith("ply") and "vertex" in counts):
            raise ValueError("no PLY header with vertices")
        check_header(1, max(counts["vertex"], 1), 0, 0)
        file.seek(len(header))
        if re.search(r"format\s+ascii", header):  # plyfile would parse for seconds before it met the end
            present = sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 22), b""))
        else:
            present = path.stat().st_size - len(header) - 2 * counts["vertex"]
    if present < sum(counts.values()):
        raise ValueError(f"its header promises {counts['vertex']} vertices")
    return header, counts


def _stated(header: str, names: str) -> int:
    found = re.search(
        rf"^(?:obj_info|comment)\b.*?\b(?:{names})\s*[=:\s]\s*(\d+)", header, re.IGNORECASE | re.MULTILINE
    )
    return int(found[1]) if found else 0


def _on_grid(vertices: Array, grid: Any) -> Array:
    """Each cell lists the vertices seen there, the first being the one to use."""
    cells = grid.data[grid.properties[0].name]
    seen = np.fromiter(map(len, cells), int, len(cells)) > 0
    indices = np.array([cell[0] for cell in cells[seen]], int)
    if indices.min(initial=0) < 0:
        raise ValueError("a negative vertex index")
    xyz = np.full((len(cells), 3), np.nan, np.result_type(vertices, np.float32))
    xyz[seen] = vertices[indices]
    return xyz


def _fields(record: Array | None, names: str) -> Array:
    present = () if record is None else record.dtype.names or ()
    return np.array([record[name][0] if record is not None and name in present else 0 for name in names.split()], float)
