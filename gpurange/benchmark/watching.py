"""Time each launch, copy and host stage of unchanged code, by wrapping the methods of the device that it runs on."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpurange_kernels.runtime.device import CPU, Device

KINDS = ("kernel", "fill", "upload", "download", "host")
_CPU_BALLAST = 1 << 27  # bytes; more than a cache holds
_SHARE_OF_GPU = 128


class Call(NamedTuple):
    kind: str
    name: str
    ms: float
    size: int
    """The bytes of a copy or a fill; for a kernel, those of its images, without the tables that it dips into."""


Reading = Callable[[], float]
"""Gives the milliseconds that a piece of work took, waiting for it if need be."""


class Stopwatch:
    """For work that is done when its call returns."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def time(self, work: Callable[[], Any]) -> tuple[Any, Reading]:
        started = time.perf_counter()
        result = work()
        ms = 1000 * (time.perf_counter() - started)
        return result, lambda: ms

    def ballast(self) -> Any:
        return self.device.full(_CPU_BALLAST // 4, 1, np.float32)

    def bandwidth(self) -> float:
        """Gigabytes a second, read plus written, in the best of ten large copies."""
        source, target = self.ballast(), self.ballast()
        with self.device.current():
            least = min(self.time(lambda: self.device.xp.copyto(target, source))[1]() for _ in range(10))
        return 2 * source.nbytes / least / 1e6


class GpuStopwatch(Stopwatch):
    """CUDA events on the current stream.

    An idle GPU would stamp the first event and then wait for Python to launch. So it is first given a large array to
    fill, which also empties its cache.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._ballast = self.ballast()

    def time(self, work: Callable[[], Any]) -> tuple[Any, Reading]:
        cuda = self.device.xp.cuda
        with self.device.current():
            start, stop = cuda.Event(), cuda.Event()
            self._ballast.fill(1)
            start.record()
            result = work()
            stop.record()

        def read() -> float:
            with self.device.current():
                stop.synchronize()
                return cuda.get_elapsed_time(start, stop)

        return result, read

    def ballast(self) -> Any:
        memory = gpu_properties(self.device)["totalGlobalMem"]
        return self.device.empty(memory // _SHARE_OF_GPU // 4, np.float32)


def gpu_properties(device: Device) -> dict[str, Any]:
    return device.xp.cuda.runtime.getDeviceProperties(int(device.name.partition(":")[2]))


def stopwatch(device: Device) -> Stopwatch:
    return Stopwatch(device) if device is CPU else GpuStopwatch(device)


def calls_of(work: Callable[[], Any], watch: Stopwatch) -> list[Call]:
    """Do the work, and list what it asked of the device and of the host. No other thread may be using either."""
    noted: list[tuple[str, str, Reading, int]] = []

    def wrap(clock: Stopwatch, kind: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result, reading = clock.time(lambda: method(*arguments, **options))
        if kind in ("kernel", "host"):
            size = sum(argument.nbytes for argument in arguments if getattr(argument, "ndim", 0) >= 3)
            noted.append((kind, arguments[0].__name__, reading, size))
        else:
            noted.append((kind, kind, reading, result.nbytes))
        return result

    with contextlib.ExitStack() as stack:
        for kind, method in zip(KINDS, ("run", "full", "upload", "download", "run_host"), strict=True):
            clock = Stopwatch(CPU) if kind == "host" else watch
            stack.enter_context(_wrapped(clock.device, method, functools.partial(wrap, clock, kind)))
        work()
    return [Call(kind, name, reading(), size) for kind, name, reading, size in noted]


@contextlib.contextmanager
def _wrapped(device: Device, method: str, wrapper: Callable[..., Any]) -> Iterator[None]:
    setattr(device, method, functools.partial(wrapper, getattr(device, method)))
    try:
        yield
    finally:
        delattr(device, method)
