"""Time each launch, copy and host stage of unchanged code, by wrapping the methods of the device that it runs on."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from gpurange.benchmark.timing import time_once
from gpurange_kernels.runtime.device import CPU, Device

# `_launch` is wrapped rather than `run`, because it gets the arrays of a kernel's records one by one.
_METHODS = {"kernel": "_launch", "fill": "full", "upload": "upload", "download": "download_all", "host": "run_host"}
KINDS = tuple(_METHODS)
_CPU_LARGE_BYTES = 1 << 27  # more than a cache holds
_GPU_LARGE_SHARE = 1 / 128  # of its memory


class Call(NamedTuple):
    """One launch, fill, copy or host stage."""

    kind: str
    name: str
    ms: float
    size: int
    """The bytes of a copy or a fill; for a kernel, those of its images, without the small tables that it looks up."""


Elapsed = Callable[[], float]
"""Gives the milliseconds that a piece of work took, waiting for it if need be."""


class Timer:
    """Times work that is finished when its call returns."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def time(self, work: Callable[[], Any]) -> tuple[Any, Elapsed]:
        result, ms = time_once(work)
        return result, lambda: ms

    def large_array(self) -> Any:
        """One that does not fit in the device's cache."""
        return self.device.full(_CPU_LARGE_BYTES // 4, 1, np.float32)

    def bandwidth(self) -> float:
        """Gigabytes a second, read plus written, in the best of ten large copies."""
        source, target = self.large_array(), self.large_array()
        times = []
        with self.device.current():
            for _ in range(10):
                _, elapsed = self.time(lambda: self.device.xp.copyto(target, source))
                times.append(elapsed())
        return 2 * source.nbytes / min(times) / 1e6


class CudaEventTimer(Timer):
    """Times work between two CUDA events on the current stream.

    An idle GPU would stamp the first event and then wait for Python to launch. So it is first given a large array to
    fill, which also empties its cache.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._filler = self.large_array()
        device.wait()  # it is filled in other lanes

    def time(self, work: Callable[[], Any]) -> tuple[Any, Elapsed]:
        cuda = self.device.xp.cuda
        with self.device.current():
            start, stop = cuda.Event(), cuda.Event()
            self._filler.fill(1)
            start.record()
            result = work()
            stop.record()

        def elapsed() -> float:
            with self.device.current():
                stop.synchronize()
                return cuda.get_elapsed_time(start, stop)

        return result, elapsed

    def large_array(self) -> Any:
        size = int(gpu_properties(self.device)["totalGlobalMem"] * _GPU_LARGE_SHARE)
        return self.device.empty(size // 4, np.float32)


def gpu_properties(device: Device) -> dict[str, Any]:
    return device.xp.cuda.runtime.getDeviceProperties(int(device.name.partition(":")[2]))


def timer_for(device: Device) -> Timer:
    return Timer(device) if device is CPU else CudaEventTimer(device)


def profile(work: Callable[[], Any], timer: Timer) -> list[Call]:
    """Do the work, and list what it asked of the timer's device and of the host. No other thread may use either."""
    pending: list[tuple[str, str, Elapsed, int]] = []

    def timed_method(clock: Timer, kind: str, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        result, elapsed = clock.time(lambda: method(*arguments, **options))
        if kind in ("kernel", "host"):
            function, *inputs = arguments
            pending.append((kind, function.__name__, elapsed, _image_bytes(inputs)))
        else:
            arrays = result if kind == "download" else [result]
            pending.append((kind, kind, elapsed, sum(array.nbytes for array in arrays)))
        return result

    with contextlib.ExitStack() as patches:
        for kind, name in _METHODS.items():
            clock = Timer(CPU) if kind == "host" else timer
            wrapper = functools.partial(timed_method, clock, kind, getattr(clock.device, name))
            patches.enter_context(mock.patch.object(clock.device, name, wrapper))
        work()
    return [Call(kind, name, elapsed(), size) for kind, name, elapsed, size in pending]


def _image_bytes(argument: Any) -> int:
    """Of the arrays with frames, rows and columns in a list of arguments, or in a host stage's records."""
    if isinstance(argument, list | tuple):
        return sum(map(_image_bytes, argument))
    return argument.nbytes if getattr(argument, "ndim", 0) >= 3 else 0
