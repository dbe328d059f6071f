"""A GPU as a `Device`: CuPy compiles the translated kernels with NVRTC, caches them on disk and launches them."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import FunctionType
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from gpurange_kernels.runtime import memory
from gpurange_kernels.runtime.device import Device, as_array, to_host
from gpurange_kernels.runtime.language import Array, cells
from gpurange_kernels.runtime.log import announce_compiling, log
from gpurange_kernels.runtime.targets.cuda_cache import compile_in_memory
from gpurange_kernels.runtime.targets.launch_grid import Triple, geometry, loop_extents
from gpurange_kernels.runtime.targets.translate import Signature, entry_name, translate

OPTIONS = ("--std=c++17", "--fmad=false")
"""Unfused, `a * b + c` rounds twice, as on the CPU. CuPy adds -ftz=true, which flushes float32 denormals."""

_PLANS_KEPT = 4096
_SMALL_UPLOAD = 1 << 16  # bytes; up to here CUDA queues a copy of pageable memory without waiting
_LARGEST_PINNED = 1 << 26  # bytes; CuPy's pool would keep a larger download's buffer pinned for good
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation

Method = TypeVar("Method", bound=Callable[..., Any])


class _Plan(NamedTuple):
    """All that a launch needs besides its pointers and scalars."""

    function: Callable[..., None]
    grid: Triple
    block: Triple
    lengths: Array
    """An int32 for each axis of each array, as the one element of an array, which CuPy passes by value."""


def _on_own_gpu(method: Method) -> Method:
    """Make the device's GPU current during the method. It nearly always is, and asking is faster than setting."""

    @functools.wraps(method)
    def call(device: "CudaDevice", *arguments: Any, **options: Any) -> Any:
        if device.current_index() == device.index:
            return method(device, *arguments, **options)
        with device.current():
            return method(device, *arguments, **options)

    return cast(Method, call)


class CudaDevice(Device):
    """One GPU. Work is queued on the calling thread's current CuPy stream."""

    def __init__(self, cupy: Any, index: int) -> None:
        self.xp, self.index, self.name = cupy, index, f"cuda:{index}"
        self.current_index: Callable[[], int] = cupy.cuda.runtime.getDevice
        self._builds: dict[tuple[FunctionType, Signature], Any] = {}
        self._building = threading.Lock()
        self._planned = functools.lru_cache(_PLANS_KEPT)(self._plan)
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
            was_in_lane, self._thread.in_lane = getattr(self._thread, "in_lane", False), True
            try:
                with stream:
                    yield
            finally:
                self._thread.in_lane = was_in_lane
                stream.synchronize()
                self._idle_streams.append(stream)

    @_on_own_gpu
    def wait(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    @_on_own_gpu
    def _launch(self, kernel: Any, arguments: list[Any]) -> None:
        array_type = self.xp.ndarray
        layouts: list[Any] = [
            (value.dtype, value.shape, value.flags.c_contiguous, value.data.device_id)
            if isinstance(value, array_type)
            else type(value)
            for value in arguments
        ]
        if plan := self._planned(kernel, loop_extents(kernel)(*arguments), *layouts):
            plan.function(plan.grid, plan.block, (*arguments, plan.lengths))

    def _plan(self, kernel: FunctionType, extents: tuple[int, ...], *layouts: Any) -> _Plan | None:
        """Check the arguments, and find the build and the grid. None when there is nothing to do."""
        signature = []
        lengths: list[int] = []
        for position, layout in enumerate(layouts):
            if isinstance(layout, type) and issubclass(layout, np.generic):
                signature.append((np.dtype(layout), 0))
            elif isinstance(layout, tuple) and self._can_address(*layout[1:]):
                dtype, shape, *_ = layout
                signature.append((dtype, len(shape)))
                lengths += shape
            else:
                raise ValueError(
                    f"argument {position} of {kernel.__name__} must be a scalar, or a C-contiguous array "
                    f"on {self.name} with fewer than 2**31 elements"
                )
        function, cover = self._build(kernel, tuple(signature)), geometry(kernel, extents)
        return cover and _Plan(function, *cover, np.array(lengths, np.int32).view(f"V{4 * len(lengths)}"))

    def _can_address(self, shape: tuple[int, ...], is_contiguous: bool, gpu: int) -> bool:
        return gpu == self.index and is_contiguous and len(shape) > 0 and math.prod(shape) < 2**31

    def _build(self, kernel: FunctionType, signature: Signature) -> Any:
        if (kernel, signature) not in self._builds:
            with self._building:
                if (kernel, signature) not in self._builds:
                    self._builds[kernel, signature] = self._compiled(kernel, signature)
        return self._builds[kernel, signature]

    def _compiled(self, kernel: FunctionType, signature: Signature) -> Any:
        build = self.xp.RawKernel(translate(kernel, signature), entry_name(kernel), OPTIONS)
        try:
            build.compile(log_stream=_Announcer(kernel.__name__))
        except OSError:
            compile_in_memory()
            build.compile(log_stream=_Announcer(kernel.__name__))
        return build

    @_on_own_gpu
    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype)

    @_on_own_gpu
    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        array: Any = self.empty(shape, dtype)
        pattern = array.dtype.type(value).tobytes()
        if len(set(pattern)) == 1:  # such as 0 and -1
            array.data.memset_async(pattern[0], array.nbytes)
        else:  # as integers, since CuPy compiles a kernel for each type, and takes -0.0 for 0
            array.view(f"i{len(pattern)}").fill(int.from_bytes(pattern, "little", signed=True))
        return array

    @_on_own_gpu
    def upload(self, array: Any) -> Array:
        array = as_array(array)
        if isinstance(array, self.xp.ndarray) and array.device.id != self.index:
            array = to_host(array)  # the streams of two GPUs do not wait for each other
        is_small = isinstance(array, np.ndarray) and 0 < array.nbytes <= _SMALL_UPLOAD
        if not (is_small and array.dtype.isnative):
            return self.xp.asarray(array, order="C")  # CuPy copies through a pinned buffer, and does not wait
        source, uploaded = np.ascontiguousarray(array), self.xp.empty(array.shape, array.dtype)
        uploaded.data.copy_from_host_async(source.ctypes.data, source.nbytes)  # it has read the source on return
        return uploaded

    @_on_own_gpu
    def upload_shared(self, array: Any) -> Array:
        # CuPy's pool would hand the memory straight back to the stream that made it. Without the pool it is freed by
        # cudaFree, which first waits for every stream.
        source = self.upload(array)
        try:
            with self.xp.cuda.using_allocator(None):
                shared = source.copy()
        except self.xp.cuda.runtime.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError(str(error)) from error
            raise
        self.wait()
        return shared

    @_on_own_gpu
    def download_all(self, *arrays: Any) -> list[Array]:
        """In a lane the results are pinned memory from CuPy's pool, which is scarce: copy what is to be kept."""
        if not all(map(self._fits_pinned, arrays)):
            return [to_host(array) for array in arrays]
        pinned = [self._start_download(array) for array in arrays]
        self.xp.cuda.get_current_stream().synchronize()
        return pinned if getattr(self._thread, "in_lane", False) else [memory.copy(array) for array in pinned]

    def _fits_pinned(self, array: Any) -> bool:
        return isinstance(array, self.xp.ndarray) and array.device.id == self.index and array.nbytes <= _LARGEST_PINNED

    def _start_download(self, array: Any) -> Array:
        if not array.size:
            return np.empty(array.shape, array.dtype)
        buffer = self.xp.cuda.alloc_pinned_memory(array.nbytes)
        pinned = np.ndarray(array.shape, array.dtype, buffer)
        if not array.flags.c_contiguous:
            return array.get(out=pinned, blocking=False)
        array.data.copy_to_host_async(buffer.ptr, array.nbytes)  # in half the time that `get` takes
        return pinned

    def try_out(self) -> None:
        """Compile and run one kernel of ours and one of CuPy's; raises whatever stops that."""
        indices = self.full(3, 0, np.int32)
        self.run(_add_indices, indices)
        ones = self.full(3, 1, np.int32)
        if [numbers.tolist() for numbers in self.download_all(indices, ones)] != [[0, 1, 2], [1, 1, 1]]:
            raise RuntimeError("a trial kernel gave a wrong result")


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
