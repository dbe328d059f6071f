"""Reading a part's triangles from a mesh or CAD file, through trimesh."""

import codecs
import io
import re
import struct
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpurange.common.extras import require
from gpurange.common.text import decode
from gpurange.common.unpacking import XML_ALLOWANCE, check_expansion
from gpurange.errors import InputError
from gpurange.geometry.step_files import step_to_glb
from gpurange_kernels.runtime.language import Array

MESH_SUFFIXES = (".stl", ".ply", ".obj", ".glb", ".3mf", ".step", ".stp")
STEP_SUFFIXES = (".step", ".stp")
MOST_TRIANGLES = 10_000_000
_METRE = 1000.0
_3MF_UNITS = {"micron": 0.001, "millimeter": 1.0, "centimeter": 10.0, "inch": 25.4, "foot": 304.8, "meter": _METRE}
_3MF_BYTES_PER_TRIANGLE = 150  # of XML, with its share of the vertices
_HEAD, _STL_HEADER, _STL_TRIANGLE = 1 << 16, 84, 50  # bytes
_STL_TEXT = re.compile(rb"solid.*facet.*vertex", re.IGNORECASE | re.DOTALL)


class StoredMesh(NamedTuple):
    vertices: Array
    triangles: Array
    unit: float | None
    """Millimetres per unit of `vertices`, if the file or its format states it."""


def is_mesh_file(path: Path) -> bool:
    """By its ending, and for a PLY by whether it has faces: one with none is a scan."""
    if path.suffix.lower() != ".ply":
        return path.suffix.lower() in MESH_SUFFIXES
    with path.open("rb") as file:
        return _declared_triangles(file.read(_HEAD), ".ply") > 0


def check_triangle_count(triangles: int) -> None:
    if triangles > MOST_TRIANGLES:
        raise InputError(f"it has {triangles:,} triangles, more than {MOST_TRIANGLES:,}; export it more coarsely")


def read_mesh(path: Path) -> StoredMesh:
    """Every body in the file, each in its place."""
    suffix = path.suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise InputError(f"it is not a mesh in a known format; export it as one of {', '.join(MESH_SUFFIXES)}")
    with path.open("rb") as file:
        check_triangle_count(_declared_triangles(file.read(_HEAD), suffix))
    data = path.read_bytes()
    try:
        return _READERS[suffix](data)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the parsers raise whatever a damaged file leads them to
        raise InputError(f"it is not a readable {suffix[1:].upper()} file ({error}); export it again") from None


def _declared_triangles(head: bytes, suffix: str) -> int:
    """By the header; 0 where the format has no count there."""
    if suffix == ".ply" and (found := re.search(rb"element\s+face\s+(\d{1,18})", head.replace(b"\0", b""))):
        return int(found[1])
    if suffix == ".stl" and _is_binary_stl(head):
        return struct.unpack_from("<I", head, _STL_HEADER - 4)[0]
    return 0


def _is_binary_stl(head: bytes) -> bool:
    """Many binary files begin with "solid" too, and a text one may be padded with NULs."""
    return len(head) >= _STL_HEADER and b"\0" in head and not _STL_TEXT.search(head[:2048].replace(b"\0", b""))


def _stl(data: bytes) -> StoredMesh:
    if _is_binary_stl(data[:_HEAD]):
        count, present = _declared_triangles(data[:_HEAD], ".stl"), (len(data) - _STL_HEADER) / _STL_TRIANGLE
        if count > present:
            raise ValueError(f"its header promises {count:,} triangles, but it is cut short")
        surplus = data[_STL_HEADER + count * _STL_TRIANGLE :]
        if present.is_integer() and len(set(surplus[:_STL_TRIANGLE])) > 2:  # more triangles, under a stale count
            check_triangle_count(count := int(present))
        body = data[_STL_HEADER : _STL_HEADER + count * _STL_TRIANGLE]
        return _parsed(bytes(_STL_HEADER - 4) + struct.pack("<I", count) + body, "stl")
    text = re.sub(r"solid.*", "solid", _plain_text(data).lower())  # a name may hold any word, or any bytes
    if "vertex" in text.rpartition("endsolid")[2]:
        raise ValueError("it is cut short")
    return _parsed(text.replace(",", ".").encode(), "stl")  # some exporters write their locale's decimal comma


def _obj(data: bytes) -> StoredMesh:
    """Comments and names go first: in Shift JIS or GBK, one may end in the backslash that joins two lines."""
    text = re.sub(r"(?m)^ +", "", _plain_text(data).replace("\t", " "))
    text = re.sub(r"(?m)#.*|^(?:o|g|usemtl|mtllib) .*", "", text)
    return _parsed(text.replace(",", ".").encode(), "obj")


def _ply(data: bytes) -> StoredMesh:
    if re.search(rb"format\s+ascii", data[:256].replace(b"\0", b"")):
        return _parsed(_plain_text(data).encode(), "ply")
    header, end, body = data.partition(b"end_header")
    return _parsed(decode(header, errors="replace").encode() + end + body, "ply")


def _glb(data: bytes) -> StoredMesh:
    return _parsed(data, "glb", _METRE)


def _3mf(data: bytes) -> StoredMesh:
    for module in ("lxml", "networkx"):  # which trimesh needs for it
        require(module, "reading 3MF", "3mf")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_expansion(unpacked, len(data), XML_ALLOWANCE)
    if unpacked > MOST_TRIANGLES * _3MF_BYTES_PER_TRIANGLE:
        raise InputError(f"it unpacks to more than {MOST_TRIANGLES:,} triangles take; export it more coarsely")
    scene = _scene(data, "3mf")
    unit = next((body.metadata["units"] for body in scene.geometry.values()), "millimeter")
    return _joined(scene, _3MF_UNITS[unit.removesuffix("s")])


def _step(data: bytes) -> StoredMesh:
    return _glb(step_to_glb(data))


def _plain_text(data: bytes) -> str:
    """Without padding. Only numbers matter, so names in another encoding are let through."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = decode(data if is_wide else data.replace(b"\0", b""), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip("\0\x1a \n") + "\n"


def _parsed(data: bytes, kind: str, unit: float | None = None) -> StoredMesh:
    return _joined(_scene(data, kind), unit)


def _scene(data: bytes, kind: str) -> Any:
    import trimesh

    return trimesh.load_scene(io.BytesIO(data), kind, process=False, skip_materials=True)


def _joined(scene: Any, unit: float | None) -> StoredMesh:
    placed = (scene.geometry[scene.graph[node][1]] for node in scene.graph.nodes_geometry)
    check_triangle_count(sum(len(getattr(body, "faces", ())) for body in placed))  # a body may be placed many times
    mesh = scene.to_mesh()
    return StoredMesh(np.asarray(mesh.vertices), np.asarray(mesh.faces), unit)


_READERS = {".stl": _stl, ".obj": _obj, ".ply": _ply, ".glb": _glb, ".3mf": _3mf, ".step": _step, ".stp": _step}
