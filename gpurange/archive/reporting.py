"""What the report on a run is made of: its course, and a sample of the stored errors and unknowns."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gpurange.archive import places
from gpurange.archive.inputs import Inputs
from gpurange.archive.store import Store
from gpurange.archive.summary import Summary
from gpurange.archive.worker import Job
from gpurange.errors import Error
from gpurange.io.reading import read
from gpurange.io.writing import write_files
from gpurange.report.batch_pages import MOST_ERRORS, MOST_UNKNOWNS, RunTotals, Unknown, batch_page, thumbnail

_MOST_MOMENTS = 400


class Reporter:
    """Stands in for a run's `progress`, and writes the page when the run is over."""

    def __init__(self, path: Path, job: Job, inputs: Inputs, progress: Callable[[Summary], object]) -> None:
        self._path, self._job, self._progress = path, job, progress
        # By the path that is stored. It is a copy, since the run empties its own.
        self._inputs = {places.without_password(name): (name, stamp) for name, stamp in inputs.stamps.items()}
        self._course: list[tuple[float, int]] = []
        self._interval = 0.05

    def __call__(self, summary: Summary) -> None:
        if not self._course or summary.seconds >= self._course[-1][0] + self._interval:
            self._course.append((summary.seconds, summary.finished - summary.reused))
        if len(self._course) > _MOST_MOMENTS:
            self._course, self._interval = self._course[::2], 2 * summary.seconds / _MOST_MOMENTS
        self._progress(summary)

    def write(self, summary: Summary) -> None:
        """One shard is in memory at a time."""
        store, faces, errors = Store(self._job.output), 0, list[Any]()
        for scans in self._rows(store, "scans", ["path", "index", "error", "faces"]):
            faces += sum(filter(None, scans["faces"].to_pylist()))
            failed = scans.select(["path", "index", "error"]).drop_null().slice(0, MOST_ERRORS - len(errors))
            errors += zip(*failed.to_pydict().values(), strict=True)
        nearest, unknowns = self._unknowns(store, summary.unknowns)
        shared = ("inputs", "reused", "scans", "unknowns", "errors", "parts", "devices", "seconds")
        totals = RunTotals(
            faces=faces, nearest=nearest, timeline=self._course, **{n: getattr(summary, n) for n in shared}
        )
        pictured = [(unknown, self._thumbnail(unknown)) for unknown in sorted(unknowns)]
        write_files({self._path: batch_page(store.name, totals, pictured, sorted(errors))})

    def _unknowns(self, store: Store, count: int) -> tuple[Counter[str], list[Unknown]]:
        """All by their runner-up, and a few that are evenly spread among them."""
        nearest, sample = Counter[str](), list[Unknown]()
        wanted = np.unique(np.linspace(0, count - 1, min(count, MOST_UNKNOWNS)).round().astype(int))
        for objects in self._rows(store, "detections", ["path", "index", "reason", "box", "name", "runner_up"]):
            unknown, before = objects.filter(objects["name"].is_null()), nearest.total()
            nearest.update(unknown["runner_up"].fill_null("(none)").to_pylist())
            chosen = unknown.take(wanted[(wanted >= before) & (wanted < nearest.total())] - before)
            sample += (Unknown(row["path"], row["index"], row["reason"], row["box"]) for row in chosen.to_pylist())
        return nearest, sample

    def _rows(self, store: Store, dataset: str, columns: list[str]) -> Iterator[pa.Table]:
        """Those of this run's inputs; the folder may hold others too."""
        for shard in store.shards(dataset):
            table = store.read(dataset, shard, columns)
            paths = [places.without_password(path) for path in table["path"].to_pylist()]  # 0.1.0 stored passwords
            table = table.set_column(table.column_names.index("path"), "path", pa.array(paths, pa.string()))
            yield table.filter(pa.array([path in self._inputs for path in paths], pa.bool_()))

    def _thumbnail(self, unknown: Unknown) -> str | None:
        """None if the scan is no longer the one that was processed."""
        name, stamp = self._inputs[unknown.path]
        if places.stamp_of(name) != stamp:
            return None
        try:
            with places.fetched(name) as file:
                image = read(file, index=unknown.scan, **vars(self._job.options))
        except Error:
            return None
        return thumbnail(image, unknown.box)
