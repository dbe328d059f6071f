"""Feeding the workers: a few tasks at a time, each of about a second, and finding the inputs that kill them.

When a worker dies, its inputs are tried one by one. An input gets an error row if its worker dies four times, the last
two with nothing else running. A fault that leaves a GPU unusable restarts the worker, or ends the run if Dask cannot
restart it (`--no-nanny`).
"""

import collections
import concurrent.futures
import functools
import queue
import time
from collections.abc import Iterator
from typing import NamedTuple

from distributed import Client, Future, KilledWorker

from gpurange.archive import places
from gpurange.archive.cluster import process
from gpurange.archive.rows import Rows, Tables
from gpurange.archive.worker import Input, TaskResult
from gpurange.common.notices import log
from gpurange.errors import Error

_TASK_SECONDS = 1.0
_TASK_BYTES = 256 << 20
_FIRST_SIZE, _LARGEST = 4, 2000  # inputs a task
_RESTART_SECONDS = 60
_DEATHS_TO_RUN_ALONE, _DEATHS_TO_GIVE_UP = 2, 4
_LOST = "the cluster was lost ({}); what was finished is kept, so run again"
_GIVEN_UP = "its worker died each time that it was tried; it may crash the format's library, or need more memory"


class _Task(NamedTuple):
    inputs: list[Input]
    deaths: int = 0


class Dispatcher:
    """A task whose worker dies is split into single inputs, and one of those that dies again waits to run alone.

    Dask blames every task that a dead worker held, so only a death with nothing else in flight is evidence.
    """

    def __init__(self, client: Client, plugin_name: str, stamps: dict[str, str]) -> None:
        self._client, self._plugin_name = client, plugin_name
        self._fresh, self._left = iter(stamps.items()), len(stamps)
        self._singles: collections.deque[_Task] = collections.deque()
        """Tasks of one input each, whose worker has died once."""
        self._suspects: collections.deque[_Task] = collections.deque()
        """The same after further deaths. Each runs with nothing else in flight."""
        self._pending: dict[Future, _Task] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._size = _FIRST_SIZE
        """The inputs that a task should have to take about `_TASK_SECONDS`."""
        self._threads = 0
        """Of all the workers, when they were last counted."""
        self._counted_at, self._had_workers_at = -1.0, time.monotonic()

    def __iter__(self) -> Iterator[Tables]:
        """Rows as they come, and none every half second while none come."""
        try:
            while self._submit():
                try:
                    future = self._finished.get(timeout=0.5)
                except queue.Empty:
                    yield {}
                else:
                    yield self._collect(future, self._pending.pop(future))
        finally:
            for future in self._pending:
                future.release()

    def _submit(self) -> bool:
        """Whether anything is in flight."""
        self._count_threads()
        while len(self._pending) < 2 * max(self._threads, 1) and (task := self._next()):
            self._launch(task)
        if self._suspects and not self._pending:
            self._launch(self._suspects.popleft())
        return bool(self._pending)

    def _launch(self, task: _Task) -> None:
        # Not as an argument, which Dask would search for other tasks.
        future = self._client.submit(functools.partial(process, self._plugin_name, task.inputs), pure=False)
        self._pending[future] = task
        future.add_done_callback(self._finished.put)

    def _next(self) -> _Task | None:
        if self._singles:
            return self._singles.popleft()
        size = min(self._size, self._left // (2 * max(self._threads, 1)) + 1)  # so that all end together
        inputs, total_bytes = [], 0
        for name, stamp in self._fresh:
            inputs.append((name, stamp))
            total_bytes += places.size_in(stamp)
            if len(inputs) >= size or total_bytes >= _TASK_BYTES:
                break
        self._left -= len(inputs)
        return _Task(inputs) if inputs else None

    def _collect(self, future: Future, task: _Task) -> Tables:
        try:
            result: TaskResult = future.result()
        except KilledWorker:
            return self._after_death(task)
        except (concurrent.futures.CancelledError, OSError) as error:
            raise Error(_LOST.format(error)) from error
        finally:
            future.release()
        if not task.deaths:
            paced = len(task.inputs) * _TASK_SECONDS / max(result.seconds, 1e-6)
            self._size = max(1, int(min(paced, 4 * self._size, _LARGEST)))
        return result.tables

    def _after_death(self, task: _Task) -> Tables:
        deaths = task.deaths + 1
        if deaths < _DEATHS_TO_GIVE_UP:
            if deaths == 1:
                log.warning("gpurange: a worker died; %d inputs will be tried one by one", len(task.inputs))
            waiting = self._singles if deaths < _DEATHS_TO_RUN_ALONE else self._suspects
            waiting.extend(_Task([one], deaths) for one in task.inputs)
            return {}
        rows, [(name, stamp)] = Rows(), task.inputs
        rows.add_error(places.without_password(name), 0, _GIVEN_UP, stamp=stamp)
        return rows.tables()

    def _count_threads(self) -> None:
        """The user's cluster may grow, or have no workers yet. Ours restarts its own."""
        if (now := time.monotonic()) - self._counted_at < 2:
            return
        try:
            before, self._threads = self._threads, sum(self._client.nthreads().values())
        except (OSError, AttributeError) as error:
            raise Error(_LOST.format(error)) from error
        if self._threads:
            self._had_workers_at = now
        elif self._client.cluster is None and (before or self._counted_at < 0):
            log.warning("gpurange: waiting for the cluster to have workers")
        elif self._client.cluster is not None and now - self._had_workers_at > _RESTART_SECONDS:
            raise Error("the workers died and did not start again; what was finished is kept, so run again")
        self._counted_at = now
