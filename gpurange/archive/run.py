"""One run: list the inputs, skip what is done, hand out the rest, and store what comes back."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from gpurange.archive.cluster import client_with_job
from gpurange.archive.dispatch import Dispatcher
from gpurange.archive.inputs import Inputs
from gpurange.archive.resuming import skip_finished
from gpurange.archive.rows import Tables
from gpurange.archive.settings import resolved
from gpurange.archive.store import Store
from gpurange.archive.summary import COUNTED, COUNTED_OF_OBJECTS, Summary
from gpurange.archive.worker import Job
from gpurange.errors import InputError
from gpurange.stream.engine import Engine

_SHARD_BYTES = 64 << 20
_SHARD_SECONDS = 0.2, 30.0  # from one shard to the next: a tenth of the run so far, within these bounds


def run(
    job: Job,
    inputs: Inputs,
    *,
    workers: int | None,
    scheduler: Any,
    retry_failed: bool,
    progress: Callable[[Summary], object],
) -> Summary:
    started, store = time.monotonic(), Store(job.output)
    summary = Summary(inputs=len(inputs.stamps), passed_over=inputs.passed_over)
    settings = resolved(job.engine_settings, job.options, job.labels)
    if release := store.other_release(settings):  # its results are read, but never mixed with this release's
        outdated = skip_finished(inputs.stamps, store, summary, retry_failed=retry_failed)
        if outdated or inputs.stamps or store.is_interrupted():
            raise InputError(
                f"{store.name}: its results are of version {release} and this is {settings['version']}, "
                f"and not all of the inputs are done; finish them with {release}, or choose another folder"
            )
        summary.seconds = time.monotonic() - started
        return summary
    with store.opened(settings):
        for shard, paths in skip_finished(inputs.stamps, store, summary, retry_failed=retry_failed).items():
            store.remove(shard, paths)
        if inputs.stamps:
            if scheduler is None:  # compiled once, in the user's sight; the workers then find it on disk
                Engine(job.engine_settings, job.device).warm_up()
            with client_with_job(job, len(inputs.stamps), workers, scheduler) as (client, plugin_name):
                _store_rows(Dispatcher(client, plugin_name, inputs.stamps), store, summary, progress, started)
    summary.seconds = time.monotonic() - started
    return summary


def _store_rows(
    arrivals: Iterable[Tables], store: Store, summary: Summary, progress: Callable[[Summary], object], started: float
) -> None:
    """Count the rows as they arrive, and store them a shard at a time. Those in hand are stored after Ctrl-C too."""
    shard, stored = _Shard(), time.monotonic()
    try:
        progress(summary)
        for tables in arrivals:
            shard.add(tables)
            if "scans" in tables:
                objects = tables["detections"].select(COUNTED_OF_OBJECTS).to_pylist() if "detections" in tables else []
                summary.count(tables["scans"].select(COUNTED).to_pydict(), objects)
            summary.seconds = (now := time.monotonic()) - started
            interval = min(max(summary.seconds / 10, _SHARD_SECONDS[0]), _SHARD_SECONDS[1])
            if shard.size >= _SHARD_BYTES or (shard.size and now - stored >= interval):
                shard.move_to(store)
                stored = now
            progress(summary)
    finally:
        shard.move_to(store)


class _Shard:
    """Rows that are not stored yet."""

    def __init__(self) -> None:
        self._pieces: list[Tables] = []
        self.size = 0

    def add(self, tables: Tables) -> None:
        self._pieces.append(tables)
        self.size += sum(table.nbytes for table in tables.values())

    def move_to(self, store: Store) -> None:
        """Tried once: a shard that failed after its mark is completed by the next run, and would then be doubled."""
        pieces, self._pieces, self.size, datasets = self._pieces, [], 0, defaultdict(list)
        for name, table in (item for tables in pieces for item in tables.items()):
            datasets[name].append(table)
        if datasets:
            store.add({name: pa.concat_tables(tables) for name, tables in datasets.items()})
