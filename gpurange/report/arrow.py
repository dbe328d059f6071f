"""Results as Arrow tables: those of `to_arrow`, and the datasets that `batch` writes."""

import os
import typing
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpurange.common.extras import require
from gpurange.common.presentation import as_arrow
from gpurange.grouping.structure import Structure
from gpurange.image import RangeImage
from gpurange.recognition.detection import Detection, Detections
from gpurange.report.descriptions import FACE, RELATION
from gpurange.report.fields import Description
from gpurange.report.inspection_fields import description_of, inspected_detection
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    import pyarrow as pa
else:
    pa = require("pyarrow", "to_arrow", "arrow")

Row = dict[str, Any]

_TYPES = {str: pa.string(), int: pa.int32(), float: pa.float64(), bool: pa.bool_(), datetime: pa.timestamp("us", "UTC")}


class ScanKey(NamedTuple):
    """The first two columns of every dataset: a scan's file, and its index in that file."""

    path: str | None
    scan: int | None


def schema_of(description: Description[Any], before: dict[str, type] | None = None, timed: bool = False) -> pa.Schema:
    """`before` are further columns that follow the scan's key. If `timed`, the last column is its file's time."""
    types = {"path": str, "index": int} | (before or {})
    if description.numbered_as:
        types[description.numbered_as] = int
    for name, column in description.columns().items():
        types |= dict.fromkeys(column.components or [name], column.type)
    if timed:
        types["time"] = datetime
    return pa.schema({name: _arrow_type(kind) for name, kind in types.items()})


def table_from_arrays(description: Description[Any], scans: Sequence[tuple[ScanKey, Array]]) -> pa.Table:
    """The rows of some scans, from a structured array for each, a whole column at a time."""
    keys, arrays = zip(*scans, strict=True)
    scan_of_row = np.repeat(np.arange(len(arrays)), [len(array) for array in arrays])
    # np.concatenate would compare the arrays' fields one by one, which takes longer than the copy.
    joined = np.frombuffer(b"".join(array.tobytes() for array in arrays), arrays[0].dtype)
    columns = {
        "path": pa.array([key.path for key in keys], _TYPES[str]).take(scan_of_row),
        "index": pa.array([key.scan for key in keys], _TYPES[int]).take(scan_of_row),
    }
    for name, column in description.columns().items():
        if column.components:
            columns |= zip(column.components, joined[name].T, strict=True)
        elif column.categories:
            columns[name] = pa.array(column.categories).take(joined[name])
        else:
            columns[name] = joined[name]
    return pa.table(columns, schema_of(description))


def rows_of(description: Description[Any], key: ScanKey, results: Iterable[Any]) -> list[Row]:
    """A row of plain values for each of a scan's results, so that the results and their images can be let go."""
    rows = []
    for number, result in enumerate(results, 1):
        row: Row = {"path": key.path, "index": key.scan}
        if description.numbered_as:
            row[description.numbered_as] = number
        rows.append(row | {name: storable(value) for name, value in description.stored_values(result).items()})
    return rows


def detection_schema() -> pa.Schema:
    """The same with and without inspection, whose columns are otherwise null."""
    return schema_of(inspected_detection(), timed=True)


def storable(value: Any) -> Any:
    """The value, with what UTF-8 cannot hold escaped in its text: a file's name may be any bytes."""
    if isinstance(value, list) and value and isinstance(value[0], str):
        return [storable(text) for text in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def key_of(image: RangeImage | None) -> ScanKey:
    if image is None or image.source is None:
        return ScanKey(None, None)
    return ScanKey(storable(os.path.abspath(image.source.path)), image.source.index)  # noqa: PTH100 (as in `batch`)


def _arrow_type(kind: Any) -> pa.DataType:
    return pa.list_(_arrow_type(*typing.get_args(kind))) if typing.get_origin(kind) is list else _TYPES[kind]


@as_arrow.register
def _(image: RangeImage) -> pa.Table:
    rows, cols = (places.astype(np.int32) for places in np.nonzero(image.valid))
    return pa.table({"row": rows, "col": cols, **dict(zip("xyz", image.points[image.valid].T, strict=True))})


@as_arrow.register
def _(scene: Scene) -> pa.Table:
    return table_from_arrays(FACE, [(key_of(scene.image), scene.face_table)])


@as_arrow.register
def _(structure: Structure) -> pa.Table:
    return table_from_arrays(RELATION, [(key_of(structure.scene.image), structure.relation_table)])


@as_arrow.register
def _(detections: Detections) -> pa.Table:
    return _detection_table(detections.image, detections)


@as_arrow.register
def _(found: Detection) -> pa.Table:
    """On its own, it has no number among the objects of its scan."""
    return _detection_table(found.image, [found], object=None)


def _detection_table(image: RangeImage | None, detections: Sequence[Detection], **overrides: Any) -> pa.Table:
    key, written = key_of(image), None
    if key.path is not None and Path(key.path).exists():
        written = datetime.fromtimestamp(Path(key.path).stat().st_mtime_ns / 1e9, UTC)
    rows = rows_of(description_of(detections), key, detections)
    return pa.Table.from_pylist([row | {"time": written} | overrides for row in rows], detection_schema())
