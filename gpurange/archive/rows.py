"""Results as the rows of the four datasets."""

from collections import defaultdict
from typing import Any

import pyarrow as pa

from gpurange.report.arrow import SCHEMAS, Key, array_table, detection_rows, storable
from gpurange.stream.engine import Result
from gpurange_kernels.runtime.language import Array

Tables = dict[str, pa.Table]


class Rows:
    """Gathers results, keeping none of their images."""

    def __init__(self) -> None:
        self._records: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._arrays: dict[str, list[tuple[Key, Array]]] = defaultdict(list)

    def add_error(self, path: str, index: int, error: str, **facts: Any) -> None:
        self._records["scans"].append(
            {"path": path, "index": index, "status": "error", "error": storable(error)} | facts
        )

    def add(self, path: str, index: int, result: Result, **facts: Any) -> None:
        assert result.scene is not None
        scene, key = result.scene, {"path": path, "index": index}
        unknowns = sum(found.name is None for found in result.detections)
        facts |= {"rows": scene.labels.shape[0], "cols": scene.labels.shape[1], "noise": scene.noise.sigma}
        facts |= {"faces": len(scene.face_table), "parts": len(result.detections) - unknowns, "unknowns": unknowns}
        detections = detection_rows((path, index), result.detections)
        self._records["scans"].append(key | {"status": "ok"} | facts)
        self._records["detections"] += detections
        self._arrays["faces"].append(((path, index), scene.face_table))
        if result.structure is not None:
            self._arrays["relations"].append(((path, index), result.structure.relation_table))

    def tables(self) -> Tables:
        tables = {name: pa.Table.from_pylist(records, SCHEMAS[name]) for name, records in self._records.items()}
        return tables | {name: array_table(name, scans) for name, scans in self._arrays.items()}
