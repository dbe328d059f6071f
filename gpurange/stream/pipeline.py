"""The Pipeline: frames in as they come, results out in order."""

import queue as queues
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from os import getpid
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gpurange.common.devices import resolve_device
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.io.raw import FilePath
from gpurange.recognition.box import Box
from gpurange.recognition.library import Library
from gpurange.recognition.regions import Region
from gpurange.stream.engine import Engine, EngineSettings, Result, checked, whole_number, without_locals
from gpurange.stream.processes import start_processes
from gpurange.stream.strips import BeltDetection, Windows
from gpurange.stream.workers import CLOSED, MAX_THREADS, QueuedFrame, WorkerPool
from gpurange_kernels.runtime.second_core import cores


class Latency(NamedTuple):
    """Milliseconds from taking a frame to finishing it, over the latest `frames`; NaN if there are none."""

    frames: int
    p50: float
    p90: float
    p99: float
    worst: float


class Pipeline:
    """Segment, and with a library recognise, a stream of frames on several threads or processes.

    Its kernels are compiled by the time it is made. Close it, or use it in a `with` block.

    Parameters
    ----------
    library : Library, optional
        The parts to recognise. Without one, frames are only segmented.
    config, device, background : optional
        As for `segment`.
    region : ((x0, y0, z0), (x1, y1, z1)), optional
        As for `recognize`.
    inspect : bool
        Whether each of the `detections` is an `Inspection`, with a verdict.
    tolerance, checks : optional
        As for `inspect`.
    group : bool
        Whether each result also gets its `structure`.
    like : frame, optional
        A typical frame with a part in it. The workers run it first, so that their memory is ready for the real ones.
    convert : callable, optional
        Makes a RangeImage of each frame that is not one, as soon as it is taken. What it raises is that frame's
        `error`.
    threads : int, optional
        By default one a core, up to 8. Threads share Python's interpreter, so few of them can be kept busy.
    processes : int, optional
        Worker processes to use instead of threads, on Linux. On a machine with many cores, give one a core.
    batch : int, optional
        The most frames that a worker takes at once, if so many are waiting. By default 4 on the CPU and 16 on a GPU.
    queue : int, optional
        The most frames that are held at once. By default two batches a worker.

    Examples
    --------
    >>> flat = RangeImage.from_height(np.zeros((32, 32)), pitch=(1, 1), scale=1)
    >>> with Pipeline(device="cpu") as line:
    ...     [(result.id, result.error is None) for result in line.map([("a", flat), ("b", None)])]
    [('a', True), ('b', False)]
    """

    def __init__(
        self,
        library: Library | None = None,
        *,
        config: Config | None = None,
        device: str = "auto",
        background: RangeImage | None = None,
        region: ArrayLike | None = None,
        inspect: bool = False,
        tolerance: float | None = None,
        checks: FilePath | None = None,
        group: bool = False,
        like: Any = None,
        convert: Callable[[Any], RangeImage] | None = None,
        threads: int | None = None,
        processes: int | None = None,
        batch: int | None = None,
        queue: int | None = None,
    ) -> None:
        if convert is not None and not callable(convert):
            raise InputError(f"convert is a {type(convert).__name__}; give a function from a frame to a RangeImage")
        settings = EngineSettings(
            Config() if config is None else config,
            library,
            background,
            group,
            inspect,
            tolerance,
            checks,
            Box.of(region),
        )
        self._engine = Engine(settings, device, whole_number(batch, "batch"), detach=True)
        self._convert = convert
        self.device = self._engine.device.name
        min_threads = 2 if self._engine.on_gpu else 1  # one thread's copies overlap another's kernels
        self.processes = whole_number(processes, "processes") or 0
        if self.processes and threads is not None:
            raise InputError("both threads and processes are given; each process has one thread, so give only one")
        self.threads = self.processes or whole_number(threads, "threads") or min(max(cores(), min_threads), MAX_THREADS)
        self.queue = whole_number(queue, "queue") or 2 * self.threads * self._engine.max_frames
        self._engine.warm_up()  # processes then find the builds on disk
        self._start(None if like is None else self._image(like))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        workers = f"{self.processes} processes" if self.processes else f"{self.threads} threads"
        return f"<Pipeline on {self.device}: {workers}, at most {self.queue} frames>"

    def close(self) -> None:
        """Finish the frames that were taken, and end the workers."""
        self._stop()
        self._workers.join()

    def submit(self, frame: Any, id: Any = None) -> Future[Result]:
        """Take one frame, waiting while the queue is full. The caller may then overwrite its buffer."""
        return self._take(frame, id, run_here=False)

    def process(self, frame: Any, id: Any = None) -> Result:
        """One frame, and wait for it."""
        return self._take(frame, id, run_here=True).result()

    def _take(self, frame: Any, id: Any, *, run_here: bool) -> Future[Result]:
        taken_at, future = time.perf_counter(), Future[Result]()
        future.set_running_or_notify_cancel()
        workers = self._running()
        try:
            image = self._image(frame)
        except Exception as error:
            future.set_result(Result(id, error=without_locals(error)))
        else:
            workers.put(QueuedFrame(image, id, taken_at, future), run_here=run_here)
        return future

    def map(self, frames: Iterable[Any]) -> Iterator[Result]:
        """A result for each frame or (id, frame) pair, in order, each as soon as it is ready.

        A thread reads `frames`, at most `queue` ahead of the caller. What the iterable itself raises is raised here,
        after the results of the frames before it.
        """
        if isinstance(frames, str | RangeImage):
            raise InputError(f"map takes an iterable of frames, not a {type(frames).__name__}; for one, use process")
        futures: queues.SimpleQueue[Future[Result] | BaseException | None] = queues.SimpleQueue()
        free_places, abandoned = threading.Semaphore(self.queue), threading.Event()
        feeding = iter(frames), futures, free_places, abandoned
        threading.Thread(target=self._feed, args=feeding, name="gpurange-feed", daemon=True).start()
        try:
            while (future := futures.get()) is not None:
                if isinstance(future, BaseException):
                    raise future
                yield future.result()
                free_places.release()
        finally:
            abandoned.set()
            free_places.release()

    def follow(self, strips: Iterable[Any], *, max_length: float) -> Iterator[BeltDetection]:
        """Each part, once, in height maps whose rows continue each other, with its pose in the first strip's frame.

        `max_length` is the most millimetres along the belt that a part, or a group of touching parts, can cover.
        """
        if self._engine.settings.library is None or self._engine.settings.background is not None:
            raise InputError("follow needs a Pipeline with a library and with no background; it finds the belt itself")
        windows = Windows(max_length, self.device, self._named_parts)
        return windows.parts(self.map(windows.cut(self._image(strip) for strip in strips)))

    def _named_parts(self, window: RangeImage) -> list[Region]:
        (result,) = self._engine.run([window])
        return [found.region for found in result.detections if found.name]

    def latency(self, *, reset: bool = False) -> Latency:
        """Over the latest 10,000 frames. `reset` then forgets them."""
        latest = self._workers.latencies(reset=reset)
        p50, p90, p99, worst = np.percentile(latest or [np.nan], (50, 90, 99, 100)).tolist()
        return Latency(len(latest), p50, p90, p99, worst)

    def _start(self, like: RangeImage | None = None) -> None:
        engine = self._engine
        runners = start_processes(engine, self.processes, like) if self.processes else [engine] * self.threads
        self._workers = WorkerPool(engine, runners, self.queue)
        self._stop = weakref.finalize(self, self._workers.stop)
        if like is not None and not self.processes:
            self._allocate(like)

    def _running(self) -> WorkerPool:
        if not self._stop.alive:
            raise InputError(CLOSED)
        if self._workers.pid != getpid():  # this is a fork, which has none of the threads
            resolve_device(self.device)  # raises on a GPU, since CUDA does not survive a fork
            self._start()
        return self._workers

    def _allocate(self, like: RangeImage) -> None:
        """Fill the memory pool with the working images of as many frames as will be in hand at once."""
        for result in self.map([like] * (self.queue if self._engine.on_gpu else 2 * self.threads)):
            checked(result)
        self.latency(reset=True)

    def _image(self, frame: Any) -> RangeImage:
        if self._convert is not None and not isinstance(frame, RangeImage):
            frame = self._convert(frame)
        if not isinstance(frame, RangeImage):
            raise InputError(
                f"a frame is a {type(frame).__name__}; give a gpurange.RangeImage, or the Pipeline a convert= function"
            )
        return frame

    def _feed(
        self, frames: Iterator[Any], futures: Any, free_places: threading.Semaphore, abandoned: threading.Event
    ) -> None:
        """The thread of `map`. After the frames' futures it puts None, or what the iterable raised."""
        try:
            free_places.acquire()
            for place, item in enumerate(frames):
                id, frame = item if type(item) is tuple and len(item) == 2 else (place, item)
                futures.put(self.submit(frame, id))
                free_places.acquire()
                if abandoned.is_set():
                    return
            futures.put(None)
        except BaseException as error:
            futures.put(error)
