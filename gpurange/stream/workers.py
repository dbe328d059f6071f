"""Threads that each take the frames that are waiting through every stage, on a GPU stream of their own."""

import collections
import dataclasses
import math
import os
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.stream.engine import Engine, Result

_LATENCIES_KEPT = 10_000


class QueuedFrame(NamedTuple):
    """A frame that waits for a thread."""

    image: RangeImage
    id: Any
    taken_at: float
    """Seconds, by `time.perf_counter`."""
    future: Future[Result]


class WorkerPool:
    """`count` threads and their queue. At most `capacity` frames are waiting or being worked on."""

    def __init__(self, engine: Engine, count: int, capacity: int) -> None:
        self.process = os.getpid()
        self._engine, self._free_places, self._closed = engine, capacity, False
        self._waiting: collections.deque[QueuedFrame] = collections.deque()
        self._latencies: collections.deque[float] = collections.deque(maxlen=_LATENCIES_KEPT)
        self._lock = threading.RLock()  # the garbage collector may call `close` from anywhere
        self._has_work, self._has_free_place = threading.Condition(self._lock), threading.Condition(self._lock)
        self._idle = count
        self._threads = [threading.Thread(target=self._work, name="gpurange-worker", daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def put(self, frame: QueuedFrame) -> None:
        with self._lock:
            self._has_free_place.wait_for(lambda: self._free_places or self._closed)
            if self._closed:
                raise InputError("the Pipeline is closed; use it inside its `with` block, or make another")
            self._free_places -= 1
            self._waiting.append(frame)
            self._has_work.notify()

    def latencies(self, *, reset: bool = False) -> list[float]:
        with self._lock:
            latest = list(self._latencies)
            if reset:
                self._latencies.clear()
        return latest

    def stop(self) -> None:
        """Take no more frames. Those already taken are still finished."""
        if self.process == os.getpid():
            with self._lock:
                self._closed = True
                self._has_work.notify_all()
                self._has_free_place.notify_all()

    def join(self) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _work(self) -> None:
        while self._run_batch():
            pass

    def _run_batch(self) -> bool:
        """Run one batch. False once the pool is closed and nothing waits."""
        if not (batch := self._take()):
            return False
        results = self._engine.run([frame.image for frame in batch])
        latencies = [1000 * (time.perf_counter() - frame.taken_at) for frame in batch]
        with self._lock:
            self._latencies += latencies
            self._idle += 1
            self._free_places += len(batch)
            self._has_free_place.notify(len(batch))
        for frame, result, latency in zip(batch, results, latencies, strict=True):
            frame.future.set_result(dataclasses.replace(result, id=frame.id, latency=latency))
        return True

    def _take(self) -> list[QueuedFrame]:
        """This thread's share of what is waiting now: it never waits for a batch to fill."""
        with self._lock:
            self._has_work.wait_for(lambda: self._waiting or self._closed)
            share = math.ceil(len(self._waiting) / self._idle)
            batch: list[QueuedFrame] = []
            while len(batch) < share and self._engine.fits([frame.image for frame in (*batch, self._waiting[0])]):
                batch.append(self._waiting.popleft())
            self._idle -= bool(batch)
            if self._waiting:
                self._has_work.notify()
            return batch


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
