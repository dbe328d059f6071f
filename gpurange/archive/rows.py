"""Results as the rows of the datasets."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Any

import pyarrow as pa

from gpurange.report import arrow
from gpurange.report.arrow import Row, ScanKey
from gpurange.report.descriptions import FACE, RELATION
from gpurange.report.fields import Column, Description, Field
from gpurange.report.inspection_fields import DEFECT, MEASUREMENT, OnPart, defects_of, description_of, measurements_of
from gpurange.stream.engine import Result
from gpurange_kernels.runtime.language import Array

Tables = dict[str, pa.Table]


def _given(name: str, kind: type) -> Field[Any]:
    """A column that the result does not know. It is null, unless it is among the `facts` that `Rows` is given."""
    return Field(name, arrow=Column(kind, lambda result: None))


# The row of a scan, from its `Result`.
SCAN = Description[Any](
    [
        Field("status", arrow=Column(str, lambda result: "ok")),
        _given("error", str),
        Field("rows", arrow=Column(int, lambda result: result.scene.labels.shape[0])),
        Field("cols", arrow=Column(int, lambda result: result.scene.labels.shape[1])),
        Field("faces", arrow=Column(int, lambda result: len(result.scene.face_table))),
        Field("parts", arrow=Column(int, lambda result: sum(found.name is not None for found in result.detections))),
        Field("unknowns", arrow=Column(int, lambda result: sum(found.name is None for found in result.detections))),
        Field("noise", arrow=Column(float, lambda result: result.scene.noise.sigma)),
        _given("unit", float),
        _given("unit_from", str),
        _given("camera_file", str),
        _given("labels", str),
        _given("device", str),
        _given("stamp", str),
        _given("camera_stamp", str),
    ]
)

_FROM_ARRAYS: dict[str, Description[Any]] = {"faces": FACE, "relations": RELATION}
_ON_PARTS: dict[str, tuple[Description[Any], Callable[..., list[OnPart]]]] = {
    "defects": (DEFECT, defects_of),
    "measurements": (MEASUREMENT, measurements_of),
}


def schemas() -> dict[str, pa.Schema]:
    """By dataset, in the order in which a shard's files appear: once a scan has its row, its other rows are there."""
    part = {"object": int, "name": str}
    return {
        **{name: arrow.schema_of(description) for name, description in _FROM_ARRAYS.items()},
        "detections": arrow.detection_schema(),
        **{name: arrow.schema_of(description, part, timed=True) for name, (description, _) in _ON_PARTS.items()},
        "scans": arrow.schema_of(SCAN, timed=True),
    }


SCHEMAS = schemas()


class Rows:
    """Gathers results, keeping none of their images."""

    def __init__(self) -> None:
        self._rows: dict[str, list[Row]] = defaultdict(list)
        self._arrays: dict[str, list[tuple[ScanKey, Array]]] = defaultdict(list)

    def add_error(self, path: str, index: int, error: str, **facts: Any) -> None:
        row = {"path": path, "index": index, "status": "error", "error": arrow.storable(error)}
        self._rows["scans"].append(row | facts)

    def add(self, path: str, index: int, result: Result, time: datetime | None = None, **facts: Any) -> None:
        assert result.scene is not None
        key = ScanKey(path, index)
        (scan,) = arrow.rows_of(SCAN, key, [result])
        found, timed = result.detections, {"time": time}
        self._rows["scans"].append(scan | timed | facts)
        self._rows["detections"] += [row | timed for row in arrow.rows_of(description_of(found), key, found)]
        for dataset, (description, gather) in _ON_PARTS.items():
            for on_part in gather(found):
                (row,) = arrow.rows_of(description, key, [on_part.item])
                self._rows[dataset].append(row | timed | {"object": on_part.object, "name": on_part.name})
        self._arrays["faces"].append((key, result.scene.face_table))
        if result.structure is not None:
            self._arrays["relations"].append((key, result.structure.relation_table))

    def tables(self) -> Tables:
        schema_of = schemas()
        tables = {name: pa.Table.from_pylist(rows, schema_of[name]) for name, rows in self._rows.items()}
        return tables | {
            name: arrow.table_from_arrays(_FROM_ARRAYS[name], scans) for name, scans in self._arrays.items()
        }
