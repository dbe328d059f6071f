"""Threads that each take the frames that are waiting through every stage, on a GPU stream of their own."""

import collections
import dataclasses
import os
import threading
import time
from concurrent.futures import Future
from typing import Any, NamedTuple

from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.stream.engine import Engine, Result

_REMEMBERED = 10_000


class Ticket(NamedTuple):
    image: RangeImage
    id: Any
    taken: float
    future: Future[Result]


class Lanes:
    """At most `capacity` frames are waiting or being worked on."""

    def __init__(self, engine: Engine, count: int, capacity: int) -> None:
        self.process = os.getpid()
        self._engine, self._room, self._closed = engine, capacity, False
        self._waiting: collections.deque[Ticket] = collections.deque()
        self._latencies: collections.deque[float] = collections.deque(maxlen=_REMEMBERED)
        self._lock = threading.RLock()  # the garbage collector may call `close` from anywhere
        self._has_work, self._has_room = threading.Condition(self._lock), threading.Condition(self._lock)
        self._idle = count
        self._threads = [threading.Thread(target=self._work, name="gpurange-lane", daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def put(self, ticket: Ticket) -> None:
        with self._lock:
            self._has_room.wait_for(lambda: self._room or self._closed)
            if self._closed:
                raise InputError("the Pipeline is closed; use it inside its `with` block, or make another")
            self._room -= 1
            self._waiting.append(ticket)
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
                self._has_room.notify_all()

    def join(self) -> None:
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _work(self) -> None:
        while self._serve():
            pass

    def _serve(self) -> bool:
        if not (tickets := self._take()):
            return False
        results = self._engine.run([ticket.image for ticket in tickets])
        latencies = [1000 * (time.perf_counter() - ticket.taken) for ticket in tickets]
        with self._lock:
            self._latencies += latencies
            self._idle += 1
            self._room += len(tickets)
            self._has_room.notify(len(tickets))
        for ticket, result, latency in zip(tickets, results, latencies, strict=True):
            ticket.future.set_result(dataclasses.replace(result, id=ticket.id, latency=latency))
        return True

    def _take(self) -> list[Ticket]:
        """This thread's share of what is waiting now: it never waits for a batch to fill."""
        with self._lock:
            self._has_work.wait_for(lambda: self._waiting or self._closed)
            share, tickets = -(-len(self._waiting) // self._idle), list[Ticket]()
            while len(tickets) < share and self._engine.fits([t.image for t in (*tickets, self._waiting[0])]):
                tickets.append(self._waiting.popleft())
            self._idle -= bool(tickets)
            if self._waiting:
                self._has_work.notify()
            return tickets


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
