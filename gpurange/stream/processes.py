"""Copies of an Engine in processes of their own, so that the host stages do not share one interpreter."""

import contextlib
import itertools
import logging.handlers
import multiprocessing
import os
import queue
import subprocess
import sys
import traceback
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

from gpurange.common.devices import resolve_device
from gpurange.common.notices import log
from gpurange.errors import DeviceError, Error, InputError, in_words
from gpurange.image import RangeImage
from gpurange.stream.channel import Channel, instances_in
from gpurange.stream.engine import Engine, Result, checked, count_within, without_locals

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Otherwise glibc may hand each batch's tables back to the system, and touching them afresh is slow.
_KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(1 << 28), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
_EXCHANGE_PIXELS = 1 << 21  # the most that go to a CPU process at once: six frames of 640 x 480
_ENDED = (EOFError, ConnectionError)


class EngineProcess:
    """Runs batches as its Engine would. One thread at a time may use it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._launch()

    def _launch(self) -> None:
        """A new interpreter, which unlike a spawned one does not import the user's program again."""
        (ours, theirs), shared_file = multiprocessing.Pipe(), os.memfd_create("gpurange")
        with theirs:
            files = theirs.fileno(), shared_file
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self._engine.device.name, *map(str, files)],
                env=_ONE_THREAD | _KEEP_HEAP | os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                stdin=subprocess.DEVNULL,
                pass_fds=files,
                start_new_session=True,  # Ctrl-C is for the user's program, which then closes the Pipeline
            )
        self._channel, self._is_open = Channel(ours, shared_file), True

    def start(self, like: RangeImage | None = None) -> None:
        """Send the Engine, and wait until it has warmed up and has run a full batch of `like`."""
        device = [self._engine.device]
        known = [*device, *instances_in(self._engine, known=device)]
        try:
            self._channel.send((self._engine, known), device)
            self._channel.know(known)
            results = self._results(())
            if like is not None and not results:
                results = self._exchange([like] * self.batch_size(itertools.repeat(like)))
            for result in results:
                checked(result)
        except _ENDED:
            raise DeviceError(f"a worker process ended as it started ({self._ending()}); use fewer processes") from None

    def batch_size(self, images: Iterable[RangeImage]) -> int:
        """How many of the first images to send at once.

        On the CPU that is more than the Engine runs as one batch, since the process idles during each exchange.
        """
        return count_within(images, self._engine.max_frames, max(self._engine.max_pixels, _EXCHANGE_PIXELS))

    def run(self, images: Sequence[RangeImage]) -> list[Result]:
        """If the process ends, as when it is killed, another takes its place and is given each frame alone."""
        if self._is_open:
            with contextlib.suppress(Exception):
                return self._exchange(images)
        return [self._run_alone(image) for image in images]

    def _run_alone(self, image: RangeImage) -> Result:
        try:
            if not self._is_open:
                log.warning("gpurange: starting another worker process")
                self._launch()
                self.start()
            return self._exchange([image])[0]
        except _ENDED:
            return Result(error=DeviceError(f"a worker process ended on this frame ({self._ending()})"))
        except Exception as error:
            self.close()  # a message may be half read
            return Result(error=without_locals(error))

    def _exchange(self, images: Sequence[RangeImage]) -> list[Result]:
        try:
            self._channel.send(list(images))
            return self._results(images)
        except _ENDED:
            log.warning("gpurange: a worker process ended (%s)", self._ending())
            self.close()
            raise

    def _results(self, images: Sequence[RangeImage]) -> list[Result]:
        """The reply to these images. What the process logged meanwhile is logged here."""
        results, logged = self._channel.receive(_parts_of(images))
        for record in logged:
            if log.isEnabledFor(record.levelno):
                log.handle(record)
        return results

    def _ending(self) -> str:
        """Wait for a process that has closed its end of the channel, and say how it ended."""
        status = self._process.wait()
        return f"killed by signal {-status}, perhaps for want of memory" if status < 0 else f"exit status {status}"

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._process.kill()  # it holds nothing that needs saving
            self._process.wait()
            self._channel.close()


def start_processes(engine: Engine, count: int, like: RangeImage | None) -> list[EngineProcess]:
    """They start side by side. If one fails, all are ended."""
    if not hasattr(os, "memfd_create"):
        raise InputError("processes= needs Linux; use threads=")
    with ThreadPoolExecutor(count) as threads, contextlib.ExitStack() as on_failure:
        processes = [on_failure.enter_context(contextlib.closing(EngineProcess(engine))) for _ in range(count)]
        for starting in [threads.submit(process.start, like) for process in processes]:
            starting.result()
        on_failure.pop_all()
    return processes


def _parts_of(images: Sequence[RangeImage]) -> list[Any]:
    """What results may refer to, and need not bring back."""
    return [part for image in images for part in (image, image.samples, image.projection)]


def _serve(device_name: str, channel: Channel) -> None:
    """What the worker process does, until the other end is closed."""
    logged: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    log.addHandler(logging.handlers.QueueHandler(logged))

    def reply(results: list[Result], images: Sequence[RangeImage]) -> None:
        for error in (result.error for result in results if result.error and not isinstance(result.error, Error)):
            error.add_note("".join(["In a worker process:\n", *traceback.format_tb(error.__traceback__)]))
        channel.send((results, [logged.get() for _ in range(logged.qsize())]), _parts_of(images))

    try:
        engine, known = channel.receive([resolve_device(device_name)])
        channel.know(known)
        engine.device.wait()
        engine.warm_up()
    except Exception as error:
        reply([Result(error=DeviceError(f"a worker process cannot start: {in_words(error)}; use fewer processes"))], ())
        return
    reply([], ())
    while True:
        images = channel.receive()
        engine.device.wait()  # a CuPy array is unpickled on the default stream, for which the Engine's does not wait
        results = engine.run(images)
        engine.device.wait()  # after some faults CUDA refuses all work; this then raises, and the process is replaced
        reply(results, images)


if __name__ == "__main__":
    device_name, socket, shared_file = sys.argv[1:]
    with contextlib.suppress(*_ENDED):
        _serve(device_name, Channel(Connection(int(socket)), int(shared_file)))
