"""The CUDA target: CuPy compiles the translated kernels with NVRTC, caches them on disk and launches them."""

import functools
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from gpurange_kernels.runtime.device import Device, as_array
from gpurange_kernels.runtime.language import Array, cells
from gpurange_kernels.runtime.log import announce_compiling, log
from gpurange_kernels.runtime.targets.launch_grid import geometry
from gpurange_kernels.runtime.targets.translate import Signature, entry_name, translate

OPTIONS = ("--std=c++17", "--fmad=false")
"""Unfused, `a * b + c` rounds twice, as on the CPU. CuPy adds -ftz=true, which flushes float32 denormals."""


class CudaDevice(Device):
    """One GPU. Work is queued on the calling thread's current CuPy stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.xp, self.index, self.name = cupy, index, f"cuda:{index}"
        self._builds: dict[tuple[FunctionType, Signature], Any] = {}
        self._idle_streams: list[Any] = []  # used again, because CuPy keeps a pool of memory for each
        self._thread = threading.local()

    def current(self) -> AbstractContextManager[Any]:
        return self.xp.cuda.Device(self.index)  # a new one each time: it remembers the device to go back to

    @contextmanager
    def lane(self) -> Iterator[None]:
        with self.current():
            try:
                stream = self._idle_streams.pop()
            except IndexError:
                stream = self.xp.cuda.Stream(non_blocking=True)
            self._thread.in_lane = True
            try:
                with stream:
                    yield
            finally:
                self._thread.in_lane = False
                stream.synchronize()
                self._idle_streams.append(stream)

    def wait(self) -> None:
        with self.current():
            self.xp.cuda.get_current_stream().synchronize()

    def _launch(self, kernel: Any, arguments: list[Any]) -> None:
        with self.current():
            build = self._build(kernel, signature_of(arguments))
            if shape := geometry(kernel, arguments):
                build(*shape, self._parameters(kernel, arguments))

    def _build(self, kernel: FunctionType, signature: Signature) -> Any:
        if (build := self._builds.get((kernel, signature))) is None:
            build = self.xp.RawKernel(translate(kernel, signature), entry_name(kernel), OPTIONS)
            build.compile(log_stream=_Announcer(kernel.__name__))
            self._builds[kernel, signature] = build
        return build

    def _parameters(self, kernel: FunctionType, arguments: list[Any]) -> tuple[Any, ...]:
        parameters = []
        for position, argument in enumerate(arguments):
            if isinstance(argument, np.generic):
                parameters.append(argument)
            elif self._can_address(argument):
                parameters += argument, *_lengths(argument.shape)
            else:
                raise ValueError(
                    f"argument {position} of {kernel.__name__} must be a scalar, or a C-contiguous array "
                    f"on {self.name} with fewer than 2**31 elements"
                )
        return tuple(parameters)

    def _can_address(self, array: Any) -> bool:
        here = isinstance(array, self.xp.ndarray) and array.device.id == self.index
        return here and array.flags.c_contiguous and array.ndim > 0 and array.size < 2**31

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        with self.current():
            return self.xp.empty(shape, dtype)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        with self.current():
            return super().full(shape, value, dtype)

    def upload(self, array: Any) -> Array:
        array = as_array(array)
        with self.current():
            return self.xp.asarray(array, order="C")  # CuPy copies through a pinned buffer, and does not wait

    def download(self, array: Any) -> Array:
        """In a lane the result is pinned memory from CuPy's pool, which is scarce: copy what is to be kept."""
        if not (getattr(self._thread, "in_lane", False) and self._can_address(array) and array.size):
            return super().download(array)
        with self.current():
            pinned = np.frombuffer(self.xp.cuda.alloc_pinned_memory(array.nbytes), array.dtype, array.size)
            return array.get(out=pinned.reshape(array.shape))

    def try_out(self) -> None:
        """Compile and run one kernel of CuPy's and one of ours; raises whatever stops that."""
        numbers = self.full(3, 1, np.int32)
        self.run(_add_indices, numbers)
        if self.download(numbers).tolist() != [1, 2, 3]:
            raise RuntimeError("a trial kernel gave a wrong result")


@functools.lru_cache(maxsize=1024)
def _lengths(shape: tuple[int, ...]) -> tuple[np.int32, ...]:
    return tuple(map(np.int32, shape))


def signature_of(arguments: Sequence[Any]) -> Signature:
    return tuple((argument.dtype, argument.ndim) for argument in arguments)


class _Announcer:
    """A stream for NVRTC's log, which CuPy writes only when its disk cache had no build."""

    def __init__(self, name: str) -> None:
        self.name = name

    def write(self, text: str) -> None:
        announce_compiling(self.name, "GPU")
        log.debug("%s", text)


def _add_indices(numbers: Array) -> None:
    for _, _, i in cells(1, 1, numbers.shape[0]):
        numbers[i] += i
