"""What the report on a run is made of: its progress over time, and a sample of the stored errors and unknowns."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpurange.archive import places
from gpurange.archive.inputs import Inputs
from gpurange.archive.store import Store
from gpurange.archive.summary import Summary
from gpurange.archive.worker import Job
from gpurange.errors import Error
from gpurange.grouping.parameters import CONNECTED, UNKNOWN
from gpurange.io.reading import read
from gpurange.io.writing import write_files
from gpurange.report.batch_pages import (
    MOST_DOUBTFUL,
    MOST_ERRORS,
    MOST_THUMBNAILS,
    Grouped,
    Inspected,
    Recognised,
    RunTotals,
    ScanPlace,
    Specimen,
    batch_page,
    thumbnail,
)
from gpurange.report.formatting import name_of
from gpurange.report.trends import Trend
from gpurange.stream.engine import EngineSettings

_MOST_TIMELINE_POINTS = 400
_MOST_NAMES = 20
_TIME = "%Y-%m-%d %H:%M UTC"


class Reporter:
    """Stands in for a run's `progress`, and writes the page when the run is over."""

    def __init__(self, path: Path, job: Job, inputs: Inputs, progress: Callable[[Summary], object]) -> None:
        self._path, self._job, self._progress = path, job, progress
        # By the path that is stored. It is a copy, since the run empties its own.
        self._inputs = {places.without_password(name): (name, stamp) for name, stamp in inputs.stamps.items()}
        self._timeline: list[tuple[float, int]] = []
        self._interval = 0.05

    def __call__(self, summary: Summary) -> None:
        if not self._timeline or summary.seconds >= self._timeline[-1][0] + self._interval:
            self._timeline.append((summary.seconds, summary.finished - summary.reused))
        if len(self._timeline) > _MOST_TIMELINE_POINTS:
            self._timeline, self._interval = self._timeline[::2], 2 * summary.seconds / _MOST_TIMELINE_POINTS
        self._progress(summary)

    def write(self, summary: Summary) -> None:
        """One shard is in memory at a time."""
        store, settings = Store(self._job.output), self._job.engine_settings
        totals = RunTotals(
            inputs=summary.inputs,
            reused=summary.reused,
            scans=summary.scans,
            errors=summary.errors,
            devices=summary.devices,
            seconds=summary.seconds,
            timeline=self._timeline,
            settings=_described(settings, store.manifest() or {}),
        )
        for scans in self._rows(store, "scans", ["path", "index", "error", "faces"]):
            totals.faces += sum(filter(None, scans["faces"].to_pylist()))
            failed = scans.filter(scans["error"].is_valid()).slice(0, MOST_ERRORS - len(totals.first_errors))
            totals.first_errors += ((_place(row), row["error"]) for row in failed.to_pylist())
        totals.first_errors.sort()
        if settings.library is not None:
            totals.recognised = self._recognised(store, summary)
        if settings.inspect:
            totals.inspected = self._inspected(store, summary)
        if settings.group:
            totals.grouped = self._grouped(store)
        write_files({self._path: batch_page(store.name, totals)})

    def _recognised(self, store: Store, summary: Summary) -> Recognised:
        nearest, sample = Counter[str](), _EvenSample(summary.unknowns)
        for objects in self._rows(store, "detections", ["path", "index", "reason", "box", "name", "runner_up"]):
            unknown = objects.filter(objects["name"].is_null())
            nearest.update(unknown["runner_up"].fill_null("(none)").to_pylist())
            sample.offer(unknown)
        return Recognised(summary.parts, nearest, self._specimens(sample))

    def _inspected(self, store: Store, summary: Summary) -> Inspected:
        verdicts, failed = defaultdict[str, Counter[str]](Counter), _EvenSample(summary.verdicts["fail"])
        unjudged = _EvenSample(summary.verdicts["unknown"] - summary.unknowns)
        for objects in self._rows(store, "detections", ["path", "index", "reason", "box", "name", "verdict"]):
            for row in objects.group_by(["name", "verdict"]).aggregate([([], "count_all")]).to_pylist():
                verdicts[name_of(row["name"])][row["verdict"]] += row["count_all"]
            named = objects.filter(objects["name"].is_valid())
            failed.offer(named.filter(pc.equal(named["verdict"], "fail")))
            unjudged.offer(named.filter(pc.equal(named["verdict"], "unknown")))
        moments, period = self._moments(store)
        trends = self._trends(store, moments)
        return Inspected(verdicts, trends, period, self._specimens(failed), self._specimens(unjudged))

    def _moments(self, store: Store) -> tuple[dict[ScanPlace, float], tuple[str, str]]:
        """Each scan's rank in the order of time, from 0 to 1, and the first and the last time.

        By rank, a night's pause takes no room, and files of one time keep the order of their names.
        """
        tables = self._rows(store, "scans", ["path", "index", "time", "error"])
        scans = [row for table in tables for row in table.filter(table["error"].is_null()).to_pylist()]
        scans.sort(key=lambda row: (row["time"].timestamp() if row["time"] else 0, _place(row)))
        times = [row["time"] for row in scans if row["time"]]
        period = (f"{times[0]:{_TIME}}", f"{times[-1]:{_TIME}}") if times else ("", "")
        return {_place(row): rank / max(len(scans) - 1, 1) for rank, row in enumerate(scans)}, period

    def _trends(self, store: Store, moments: dict[ScanPlace, float]) -> list[Trend]:
        keys, trends = ["name", "check", "measure", "unit", "lower_limit", "upper_limit"], dict[Any, Trend]()
        for table in self._rows(store, "measurements", ["path", "index", "value", "verdict", *keys]):
            by_check = defaultdict(list)
            for row in table.to_pylist():
                by_check[tuple(row[key] for key in keys)].append((moments[_place(row)], row["value"], row["verdict"]))
            for key, rows in by_check.items():
                part, check, measure, unit, low, high = key
                trend = trends.setdefault(key, Trend(part, check, measure, unit, (low, high)))
                places, values, verdicts = zip(*rows, strict=True)
                trend.add(np.array(places), np.array(values, float), verdicts)
        return [trends[key] for key in sorted(trends)]

    def _grouped(self, store: Store) -> Grouped:
        pairs, doubtful = Counter[str](), Counter[ScanPlace]()
        for relations in self._rows(store, "relations", ["path", "index", "corner", "continuous", "occlusion"]):
            corner, continuous, occlusion = (
                relations[name].to_numpy() for name in ("corner", "continuous", "occlusion")
            )
            joined = np.maximum(corner, continuous)
            in_doubt = (joined >= UNKNOWN) & (joined < CONNECTED)
            kinds = {
                "meet in a corner": (joined >= CONNECTED) & (corner >= continuous),
                "are one surface": (joined >= CONNECTED) & (corner < continuous),
                "are in doubt": in_doubt,
                "hide one another": (joined < UNKNOWN) & (occlusion >= UNKNOWN),
            }
            pairs.update({kind: int(chosen.sum()) for kind, chosen in kinds.items()})
            doubtful.update(map(_place, relations.select(["path", "index"]).filter(in_doubt).to_pylist()))
            doubtful = Counter(dict(doubtful.most_common(MOST_DOUBTFUL)))  # a scan's rows are all in one shard
        return Grouped(+pairs, doubtful)

    def _specimens(self, sample: "_EvenSample") -> list[Specimen]:
        chosen = sorted(Specimen(_place(row), _caption(row), row["box"]) for row in sample.rows)
        return [specimen._replace(url=self._thumbnail(specimen)) for specimen in chosen]

    def _rows(self, store: Store, dataset: str, columns: list[str]) -> Iterator[pa.Table]:
        """Those of this run's inputs; the folder may hold others too."""
        for shard in store.shards(dataset):
            table = store.read(dataset, shard, columns)
            paths = [places.without_password(path) for path in table["path"].to_pylist()]  # 0.1.0 stored passwords
            table = table.set_column(table.column_names.index("path"), "path", pa.array(paths, pa.string()))
            yield table.filter(pa.array([path in self._inputs for path in paths], pa.bool_()))

    def _thumbnail(self, specimen: Specimen) -> str | None:
        """None if the scan is no longer the one that was processed."""
        name, stamp = self._inputs[specimen.place.path]
        if places.stamp_of(name) != stamp:
            return None
        try:
            with places.fetched(name) as file:
                image = read(file, index=specimen.place.scan, **vars(self._job.options))
        except Error:
            return None
        return thumbnail(image, specimen.box)


class _EvenSample:
    """Rows that are evenly spread among a known number, which are offered some at a time."""

    def __init__(self, total: int) -> None:
        self.rows: list[dict[str, Any]] = []
        self._wanted = np.unique(np.linspace(0, total - 1, min(total, MOST_THUMBNAILS)).round().astype(int))

    def offer(self, table: pa.Table) -> None:
        self.rows += table.take(self._wanted[(self._wanted >= 0) & (self._wanted < len(table))]).to_pylist()
        self._wanted -= len(table)


def _place(row: dict[str, Any]) -> ScanPlace:
    return ScanPlace(row["path"], row["index"])


def _caption(row: dict[str, Any]) -> str:
    return row["reason"] if row["name"] is None else f"{row['name']}: {row['reason']}"


def _described(settings: EngineSettings, manifest: dict[str, Any]) -> list[tuple[str, str]]:
    library, background = "none, so no parts were looked for", "no scan of it was given"
    if known := settings.library:
        more = f" and {len(known.names) - _MOST_NAMES} more" if len(known.names) > _MOST_NAMES else ""
        sha256 = manifest["library"]["sha256"]  # of what made the rows: another release has other example rules
        library = f"{', '.join(known.names[:_MOST_NAMES])}{more} (sha256 {sha256[:12]})"
    if empty := settings.background:
        background = empty.source.path if empty.source else "a scan that came from no file"
    described = {"library": library, "background": background}
    if settings.inspect:
        described["tolerance"] = (
            f"± {settings.tolerance:g} mm" if settings.tolerance else "the least that the noise can show"
        )
        described["checks"] = str(settings.checks or "none")
    return [*described.items(), ("clustering", settings.config.clustering)]
