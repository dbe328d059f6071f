"""What runs on a Dask worker: some files in, their rows out."""

import threading
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from gpurange.archive import places
from gpurange.archive.rows import Rows, Tables
from gpurange.archive.settings import digest
from gpurange.archive.store import Store
from gpurange.errors import DeviceError, InputError, in_words
from gpurange.image import RangeImage
from gpurange.io.raw import Options
from gpurange.io.reading import scans_or_errors
from gpurange.io.writing import encode_labels
from gpurange.report.records import version
from gpurange.stream.engine import Engine, EngineSettings, Result
from gpurange_kernels.runtime.language import Array

Input = tuple[str, str]
"""Its name and its stamp."""


class DeviceLostError(DeviceError):
    """After some faults CUDA refuses all further work in a process."""


class Job(NamedTuple):
    """What every worker is sent, once."""

    engine_settings: EngineSettings
    options: Options
    device: str
    output: str
    labels: bool
    version: str


class TaskResult(NamedTuple):
    """The rows of some inputs, and how long the worker took over them."""

    tables: Tables
    seconds: float


class _File(NamedTuple):
    """What all the scans of an input share. It is found once, since a remote store is asked for it."""

    path: str
    """As it is stored."""
    modified: datetime | None
    facts: dict[str, Any]
    """Columns of `scans`."""


class _Scan(NamedTuple):
    file: _File
    number: int
    image: RangeImage


class Processor:
    """One for each worker process; its threads share it."""

    def __init__(self, job: Job) -> None:
        self.job, self._lock = job, threading.Lock()
        self._engine: Engine | None = None

    def engine(self) -> Engine:
        """What this raises ends the run, since it would fail every input."""
        with self._lock:
            if self._engine is None:
                if version() != self.job.version:
                    raise InputError(f"a worker has gpurange {version()}; install {self.job.version} on every worker")
                if self.job.labels and not (store := Store(self.job.output)).is_visible():
                    raise InputError(f"a worker cannot see {store.name}; label images need a shared folder")
                engine = Engine(self.job.engine_settings, self.job.device)
                engine.warm_up()
                self._engine = engine
            return self._engine

    def process(self, inputs: list[Input]) -> TaskResult:
        engine, rows, started = self.engine(), Rows(), time.perf_counter()
        for batch in self._batches(inputs, engine, rows):
            self._run(batch, engine, rows)
        return TaskResult(rows.tables(), time.perf_counter() - started)

    def _run(self, batch: list[_Scan], engine: Engine, rows: Rows) -> None:
        for scan, result in zip(batch, engine.run([scan.image for scan in batch]), strict=True):
            if result.error is not None:
                _check_device(engine)
            self._record(scan, result, engine.device.name, rows)

    def _batches(self, inputs: list[Input], engine: Engine, rows: Rows) -> Iterator[list[_Scan]]:
        batch: list[_Scan] = []
        for name, stamp in inputs:
            file = None
            for index, image in enumerate(_images(name, self.job.options)):
                if isinstance(image, Exception):
                    # Without a stamp the input counts as changed, so the next run that finds it does it again.
                    kept_stamp = places.MISSING if _was_out_of_reach(image) else stamp
                    rows.add_error(places.without_password(name), index, _words(image), stamp=kept_stamp)
                    continue
                if not engine.fits([*(scan.image for scan in batch), image]):
                    yield batch
                    batch = []
                file = file or self._file(name, stamp, image)
                batch.append(_Scan(file, index, image))
        if batch:
            yield batch

    def _file(self, name: str, stamp: str, first: RangeImage) -> _File:
        assert first.source is not None
        facts = {"stamp": stamp} | self._camera(name, first.source.camera_file)
        return _File(places.without_password(name), places.modified(name, stamp), facts)

    def _record(self, scan: _Scan, result: Result, device: str, rows: Rows) -> None:
        name, source = scan.file.path, scan.image.source
        assert source is not None
        facts = scan.file.facts | {"device": device, "unit": source.unit, "unit_from": source.unit_from}
        if result.scene is None:
            assert result.error is not None
            rows.add_error(name, scan.number, _words(result.error), **facts)
            return
        if self.job.labels:
            facts["labels"] = self._store_labels(result.scene.labels, name, scan.number)
        rows.add(name, scan.number, result, scan.file.modified, **facts)

    def _store_labels(self, labels: Array, name: str, index: int) -> str:
        key, (suffix, content) = digest(name.encode())[:32], encode_labels(labels)
        file = f"labels/{key[:2]}/{key}-{index}{suffix}"
        Store(self.job.output).put(file, content)
        return file

    def _camera(self, name: str, file: str | None) -> dict[str, Any]:
        """One that was found beside the scan is stamped too. One that was given is among the settings."""
        if file is None or isinstance(self.job.options.camera, str):
            return {"camera_file": file and places.name_of(file)}
        camera = places.name_of(file) if places.local_path(name) else places.renamed(name, Path(file).name)
        return {"camera_file": places.without_password(camera), "camera_stamp": places.stamp_of(camera)}


def _check_device(engine: Engine) -> None:
    try:
        engine.device.wait()
    except RuntimeError as error:
        raise DeviceLostError(f"{engine.device.name} has failed on a worker ({error}); restart that worker") from error


def _images(name: str, options: Options) -> Iterator[RangeImage | Exception]:
    try:
        with places.fetched(name) as path:
            yield from scans_or_errors(path, options)
    except Exception as error:  # in fetching it
        yield error


def _was_out_of_reach(error: BaseException | None) -> bool:
    """Whether the fault lay in getting at the file, not in its content. A decoder's OSError has no error number."""
    if error is None:
        return False
    from_the_system = isinstance(error, OSError) and error.errno is not None
    return from_the_system or isinstance(error, places.FetchError) or _was_out_of_reach(error.__cause__)


def _words(error: Exception) -> str:
    return places.without_password(in_words(error))
