"""X3P (ISO 25178-72): a zip of main.xml and, usually, a binary file of heights. Lengths are in metres.

Validity bits and absolute axes are honoured.
"""

import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from gpurange.common.unpacking import ARRAY_ALLOWANCE, XML_ALLOWANCE, check_expansion
from gpurange.errors import InputError
from gpurange.io.raw import DEFLATE_RATIO, METRE, Options, Raw, check_header, viewpoint_above
from gpurange_kernels.runtime.language import Array

_TYPES = {"I": "<i2", "L": "<i4", "F": "<f4", "D": "<f8"}
_SMALLEST_RELIEF = 1e-10  # metres: an atom


class _Axis(NamedTuple):
    name: str
    stored: bool
    """Absolute, with a value at each point, rather than incremental."""
    dtype: str
    step: float
    offset: float


def scans(path: Path, options: Options) -> Iterator[Raw]:
    with zipfile.ZipFile(path) as archive:
        main = min((name for name in archive.namelist() if posixpath.basename(name) == "main.xml"), key=len, default="")
        description = archive.getinfo(main or "main.xml")
        check_expansion(description.file_size, description.compress_size, XML_ALLOWANCE)
        root = ElementTree.fromstring(archive.read(description))
        if not _text(root, "SizeX"):
            raise InputError("it is a list of points, with no grid of rows and columns; export it as a surface")
        shape = int(_text(root, "SizeZ") or 1), int(_text(root, "SizeY")), int(_text(root, "SizeX"))
        axes = [_axis(root, name) for name in ("CX", "CY", "CZ")]
        stored = [axis for axis in axes if axis.stored]
        if _text(root, "PointDataLink"):
            columns = _binary(archive, posixpath.dirname(main), root, stored, shape)
        else:
            columns = _listed(root, len(stored), shape)
    rotation = [_text(root, f"Rotation/{{*}}r{row}{col}") for row in "123" for col in "123"]
    turn = np.array(rotation, float).reshape(3, 3) if all(rotation) else None
    for layer in zip(*(column.reshape(shape) for column in columns), strict=True):
        yield _heights(layer[0], axes, turn) if len(stored) == 1 else _cloud(list(layer), axes, turn)


def _heights(values: Array, axes: list[_Axis], turn: Array | None) -> Raw:
    x, y, z = axes
    if z.step != 1 and values.dtype.kind == "f" and np.fmax.reduce(np.abs(values), None) * z.step < _SMALLEST_RELIEF:
        z = z._replace(step=1.0)  # some writers store floats in metres, and give their resolution as the increment
    shift = [
        axis.offset + min(axis.step, 0) * (count - 1) for axis, count in zip((x, y), values.shape[::-1], strict=True)
    ]
    return Raw(
        values[:: -1 if y.step > 0 else 1, :: 1 if x.step > 0 else -1],  # in the file, y grows with the row
        "heights",
        unit=z.step * METRE,
        pitch=(abs(x.step) * METRE, abs(y.step) * METRE),
        rotation=turn,
        shift=np.array([*shift, z.offset]) * METRE,
    )


def _cloud(layer: list[Array], axes: list[_Axis], turn: Array | None) -> Raw:
    indices = np.indices(layer[0].shape)[::-1]
    xyz = np.dstack([(layer.pop(0) if axis.stored else indices[n]) * float(axis.step) for n, axis in enumerate(axes)])
    return Raw(xyz, "cloud", METRE, viewpoint=viewpoint_above(xyz), rotation=turn, shift=[axis.offset for axis in axes])


def _text(root: ElementTree.Element, name: str) -> str:
    return (root.findtext(f".//{{*}}{name}") or "").strip()


def _axis(root: ElementTree.Element, name: str) -> _Axis:
    kind, dtype, step, offset = (
        _text(root, f"{name}/{{*}}{key}") for key in ("AxisType", "DataType", "Increment", "Offset")
    )
    stored = kind == "A" or name == "CZ"
    return _Axis(name, stored, _TYPES[dtype or "D"], float(step or 0) or float(stored), float(offset or 0))


def _binary(
    archive: zipfile.ZipFile, folder: str, root: ElementTree.Element, axes: list[_Axis], shape: tuple[int, int, int]
) -> list[Array]:
    def member(link: str) -> zipfile.ZipInfo:
        return archive.getinfo(posixpath.normpath(posixpath.join(folder, _text(root, link).replace("\\", "/"))))

    dtype, data = np.dtype([(axis.name, axis.dtype) for axis in axes]), member("PointDataLink")
    count = shape[0] * shape[1] * shape[2]
    check_header(*shape[1:], count * dtype.itemsize, min(data.file_size, data.compress_size * DEFLATE_RATIO))
    check_expansion(count * dtype.itemsize, data.compress_size, ARRAY_ALLOWANCE)
    with archive.open(data) as file:
        records = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
    columns = [records[axis.name] for axis in axes]
    if _text(root, "ValidPointsLink"):
        with archive.open(member("ValidPointsLink")) as file:
            bits = np.frombuffer(file.read(-(-count // 8)), np.uint8, -(-count // 8))
        columns[-1] = np.where(np.unpackbits(bits, count=count, bitorder="little"), columns[-1], np.float32("nan"))
    return columns


def _listed(root: ElementTree.Element, width: int, shape: tuple[int, int, int]) -> list[Array]:
    data = [(datum.text or "").split(";") for datum in root.iterfind(".//{*}DataList/{*}Datum")]
    check_header(*shape[1:], shape[0] * shape[1] * shape[2], len(data))
    padded = [([""] * width + cells)[-width:] for cells in data]
    return list(np.array([[cell.strip() or "nan" for cell in cells] for cells in padded], float).T)
