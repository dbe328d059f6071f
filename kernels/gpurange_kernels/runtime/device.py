"""Where arrays live and kernels run. Stages are written against `Device` and never ask which one they have.

On a GPU, `run` and `upload` only queue work, and `download` waits, so fetch several arrays with one `download_all`.
Inside a `lane`, downloads stay in pinned memory: copy what is to be kept. Use `xp` only inside `current()`.

There are no CUDA graphs. A replayed graph writes to the same addresses each time, while a Scene keeps its images on the
device until they are asked for, and tables change size from frame to frame.
"""

import contextlib
import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from gpurange_kernels.runtime import memory
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.targets.lowering import flattener

P = ParamSpec("P")
R = TypeVar("R")
_SCALARS: dict[type, Any] = {int: functools.lru_cache(1024)(np.int32), float: np.float32, bool: np.bool_}
_DLPACK_ON_GPU = (2, 13)  # CUDA's device memory and managed memory


class Device:
    """The CPU. The CUDA device overrides what differs."""

    name = "cpu"
    xp: ModuleType = np
    """NumPy or CuPy, for a library that takes either's arrays."""

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "CPU" if self is CPU else super().__reduce__()  # pickled by name, so that it stays the one

    def current(self) -> contextlib.AbstractContextManager[Any]:
        """Inside this, `xp` and array operations such as slicing copies use this device. Its methods always do."""
        return contextlib.nullcontext()

    def lane(self) -> contextlib.AbstractContextManager[Any]:
        """Inside this, a thread has a CUDA stream of its own, so its copies and kernels overlap those of other threads.

        Leaving waits for them. It has nothing to do with the `lanes` of a kernel, which are the threads of a block.
        """
        return contextlib.nullcontext()

    def wait(self) -> None:
        """Finish what this thread has queued, as it must before a thread in another lane may use the arrays."""

    def run(self, kernel: Callable[P, None], *arguments: P.args, **_: P.kwargs) -> None:
        """Launch a kernel on C-contiguous arrays of this device, scalars, and records of both.

        Python scalars pass as int32 and float32.
        """
        leaves = flattener(kernel)(*arguments)
        self._launch(kernel, [_SCALARS[type(leaf)](leaf) if type(leaf) in _SCALARS else leaf for leaf in leaves])

    def _launch(self, kernel: Any, arguments: list[Any]) -> None:
        _cpu().build_kernel(kernel)(*arguments)

    def run_host(self, function: Callable[P, R], *arguments: P.args, **options: P.kwargs) -> R:
        """What calling a `@host` function does."""
        return _cpu().build_host(function)(*arguments, **options)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return memory.empty(shape, dtype)

    def full(self, shape: int | tuple[int, ...], value: float, dtype: Any) -> Array:
        array = self.empty(shape, dtype)
        array.fill(value)
        return array

    def upload(self, array: Any) -> Array:
        """A NumPy, CuPy or DLPack array, C-contiguous on this device; it may share memory with the argument."""
        return np.ascontiguousarray(to_host(array))

    def upload_shared(self, array: Any) -> Array:
        """Like `upload`, for an array that is kept and then read in any lane, such as a library's tables.

        It is complete on return, and its memory is not used again while any lane reads it. That makes it slow on a
        GPU, so it is not for a frame's own arrays.
        """
        return self.upload(array)

    def download(self, array: Array) -> Array:
        """The array in NumPy; it may share memory with the argument. On a GPU, this waits for the kernels."""
        return self.download_all(array)[0]

    def download_all(self, *arrays: Array) -> list[Array]:
        """`download` each array, waiting only once."""
        return [to_host(array) for array in arrays]


CPU = Device()


def as_array(array: Any) -> Array:
    """Anything that speaks DLPack as a NumPy or a CuPy array, whichever is where its data are. Nothing is copied."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    kind, index = array.__dlpack_device__()
    if kind not in _DLPACK_ON_GPU:
        return np.from_dlpack(array)
    import cupy

    if isinstance(array, cupy.ndarray):
        return array
    with cupy.cuda.Device(index):
        return cupy.from_dlpack(array)


def to_host(array: Any) -> Array:
    array = as_array(array)
    if isinstance(array, np.ndarray):
        return array
    with array.device:
        return array.get()


def host(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a host stage and the plain functions that it calls with Numba: on first use, cached, without the GIL."""

    @functools.wraps(function)
    def compiled(*arguments: P.args, **options: P.kwargs) -> R:
        return CPU.run_host(function, *arguments, **options)

    return compiled


def borrowing(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper of host stages that neither makes nor returns an array, nor calls one that returns an array.

    Numba then counts no references in it, which costs more than a small helper's own work.
    """
    function.borrowing = True  # type: ignore[attr-defined]
    return function


@functools.cache
def _cpu() -> Any:
    from gpurange_kernels.runtime.targets import cpu

    return cpu
