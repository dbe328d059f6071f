"""One run: list the inputs, strike off what is done, hand out the rest, and store what comes back."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa

from gpurange.archive.cluster import staffed
from gpurange.archive.dispatch import Dispatcher
from gpurange.archive.inputs import Inputs
from gpurange.archive.resuming import strike_off
from gpurange.archive.rows import Tables
from gpurange.archive.settings import resolved
from gpurange.archive.store import Store
from gpurange.archive.summary import COUNTED, Summary
from gpurange.archive.worker import Job
from gpurange.stream.engine import Engine

_SHARD_BYTES = 64 << 20
_SHARD_SECONDS = 0.2, 30.0  # the least and the most; between them, a tenth of the time so far is at stake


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
    with store.opened(resolved(job.engine_settings, job.options, job.labels)):
        strike_off(inputs.stamps, store, summary, retry_failed=retry_failed)
        if inputs.stamps:
            if scheduler is None:  # compiled once, in the user's sight; the workers then find it on disk
                Engine(job.engine_settings, job.device).warm_up()
            with staffed(job, len(inputs.stamps), workers, scheduler) as (client, crew):
                _keep(Dispatcher(client, crew, inputs.stamps), store, summary, progress, started)
    summary.seconds = time.monotonic() - started
    return summary


def _keep(
    arrivals: Iterable[Tables], store: Store, summary: Summary, progress: Callable[[Summary], object], started: float
) -> None:
    shard, stored = _Shard(), time.monotonic()
    try:
        progress(summary)
        for tables in arrivals:
            shard.add(tables)
            if "scans" in tables:
                names = tables["detections"]["name"].to_pylist() if "detections" in tables else []
                summary.count(tables["scans"].select(COUNTED).to_pydict(), names)
            summary.seconds = (now := time.monotonic()) - started
            patience = min(max(summary.seconds / 10, _SHARD_SECONDS[0]), _SHARD_SECONDS[1])
            if shard.size >= _SHARD_BYTES or (shard.size and now - stored >= patience):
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
