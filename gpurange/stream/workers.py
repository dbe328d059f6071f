"""Threads that each take the frames that are waiting through every stage: themselves, or in a process of their own."""

import collections
import dataclasses
import itertools
import math
import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.stream.engine import Engine, Result
from gpurange.stream.processes import EngineProcess

MAX_THREADS = 8
"""In one process, by default; beyond this they mostly wait for the interpreter."""
CLOSED = "the Pipeline is closed; use it inside its `with` block, or make another"
_LATENCIES_KEPT = 10_000


class QueuedFrame(NamedTuple):
    """A frame that waits for a thread."""

    image: RangeImage
    id: Any
    taken_at: float
    """Seconds, by `time.perf_counter`."""
    future: Future[Result]


Runner = Engine | EngineProcess


class WorkerPool:
    """A thread for each runner, and their queue. At most `capacity` frames are waiting or being worked on."""

    def __init__(self, engine: Engine, runners: Sequence[Runner], capacity: int) -> None:
        self.pid = os.getpid()
        """Of the process that has the threads. A fork of it has none."""
        self._engine, self._closed = engine, False
        self._capacity = self._free_places = capacity
        self._waiting: collections.deque[QueuedFrame] = collections.deque()
        self._latencies: collections.deque[float] = collections.deque(maxlen=_LATENCIES_KEPT)
        self._lock = threading.RLock()  # the garbage collector may call `stop` from anywhere
        self._has_work, self._has_free_place = threading.Condition(self._lock), threading.Condition(self._lock)
        self._idle = list(runners)
        """The last to finish is the first to be used again, since its caches are warm."""
        self._threads = [threading.Thread(target=self._work, name="gpurange-worker", daemon=True) for _ in runners]
        for thread in self._threads:
            thread.start()

    def put(self, frame: QueuedFrame, *, run_here: bool = False) -> None:
        """With `run_here`, the caller's thread does the work if the pool is empty, which saves waking another.

        That is not done with a worker process, whose channel would be left half read by a Ctrl-C.
        """
        with self._lock:
            self._has_free_place.wait_for(lambda: self._free_places or self._closed)
            if self._closed:
                raise InputError(CLOSED)
            is_empty = self._free_places == self._capacity
            self._free_places -= 1
            if not (run_here and is_empty and self._idle[-1] is self._engine):
                self._waiting.append(frame)
                self._has_work.notify()
                return
            runner = self._idle.pop()
        self._run_batch(runner, [frame])

    def latencies(self, *, reset: bool = False) -> list[float]:
        with self._lock:
            latest = list(self._latencies)
            if reset:
                self._latencies.clear()
        return latest

    def stop(self) -> None:
        """Take no more frames. Those already taken are still finished."""
        if self.pid == os.getpid():
            with self._lock:
                self._closed = True
                self._has_work.notify_all()
                self._has_free_place.notify_all()

    def join(self) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        """False when there will be no more. As a call of its own, it lets go of its frames before waiting for more."""
        runner, batch = self._take()
        if batch:
            self._run_batch(runner, batch)
        elif isinstance(runner, EngineProcess):
            runner.close()
        return bool(batch)

    def _run_batch(self, runner: Runner, batch: list[QueuedFrame]) -> None:
        try:
            results = runner.run([frame.image for frame in batch])
            latencies = [1000 * (time.perf_counter() - frame.taken_at) for frame in batch]
            self._latencies += latencies
        finally:  # Ctrl-C may interrupt the caller's thread
            with self._lock:
                self._idle.append(runner)
                self._free_places += len(batch)
                self._has_free_place.notify(len(batch))
                if self._waiting or self._closed:
                    self._has_work.notify()
        for frame, result, latency in zip(batch, results, latencies, strict=True):
            frame.future.set_result(dataclasses.replace(result, id=frame.id, latency=latency))

    def _take(self) -> tuple[Runner, list[QueuedFrame]]:
        """An idle runner, and its share of what is waiting now: it never waits for a batch to fill.

        The batch is empty only once the pool is stopped and nothing waits.
        """
        with self._lock:
            self._has_work.wait_for(lambda: self._idle and (self._waiting or self._closed))
            share = itertools.islice(self._waiting, math.ceil(len(self._waiting) / len(self._idle)))
            runner = self._idle.pop()
            batch = [self._waiting.popleft() for _ in range(runner.batch_size(frame.image for frame in share))]
            if self._waiting or self._closed:
                self._has_work.notify()
            return runner, batch
