"""Host memory that is reused from frame to frame, as CuPy's pool does on the GPU.

The system's allocator returns large blocks to the kernel, and touching them afresh costs a third of a frame's time.
"""

import functools
import math
from collections import defaultdict
from typing import Any

import numpy as np

from gpurange_kernels.runtime.language import Array

_SMALLEST, _LARGEST, _MOST_IDLE = 1 << 16, 1 << 26, 1 << 27  # bytes
_ALIGNMENT = 64

_idle: defaultdict[int, list[tuple[Array, int]]] = defaultdict(list)


class _Loan:
    """The base of a pooled array and of all its views, which hands the block back after the last of them."""

    def __init__(self, size: int, shape: tuple[int, ...], typestr: str) -> None:
        self._shelf = _idle[size]
        try:
            self._block = self._shelf.pop()
        except IndexError:
            self._block = _new_block(size)
        self.__array_interface__ = {"version": 3, "shape": shape, "typestr": typestr, "data": (self._block[1], False)}

    def __del__(self) -> None:
        if hasattr(self, "_block"):  # not so after a MemoryError
            self._shelf.append(self._block)


def _new_block(size: int) -> tuple[Array, int]:
    shelves = list(_idle.items())
    if sum(length * len(shelf) for length, shelf in shelves) > _MOST_IDLE:
        for _, shelf in shelves:
            shelf.clear()
    block = np.empty(size + _ALIGNMENT, np.uint8)
    return block, -(-block.ctypes.data // _ALIGNMENT) * _ALIGNMENT


def empty(shape: int | tuple[int, ...], dtype: Any) -> Array:
    loan = _loan_for(shape, dtype)
    return np.empty(shape, dtype) if loan is None else np.asarray(_Loan(*loan))


@functools.lru_cache(maxsize=256)
def _loan_for(shape: int | tuple[int, ...], dtype: Any) -> tuple[int, tuple[int, ...], str] | None:
    """The size of the block, and the array's shape and type; None for an array that is not pooled."""
    shape, dtype = shape if isinstance(shape, tuple) else (shape,), np.dtype(dtype)
    size = int(math.prod(shape)) * dtype.itemsize
    if dtype.names or not _SMALLEST <= size <= _LARGEST:
        return None
    step = 1 << (size.bit_length() - 4)
    return -(-size // step) * step, shape, dtype.str


def copy(array: Array, dtype: Any = None) -> Array:
    copied = empty(array.shape, dtype or array.dtype)
    copied[...] = array
    return copied
