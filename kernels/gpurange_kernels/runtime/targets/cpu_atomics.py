"""The atomics on the CPU, where one thread runs a whole kernel."""

from typing import Any

from gpurange_kernels.runtime.language import Array


def atomic_add(array: Array, index: Any, value: int) -> int:
    old = array[index]
    array[index] = old + value
    return old


def atomic_min(array: Array, index: Any, value: int) -> int:
    old = array[index]
    array[index] = min(old, value)
    return old


def atomic_max(array: Array, index: Any, value: int) -> int:
    old = array[index]
    array[index] = max(old, value)
    return old


def atomic_swap_if(array: Array, index: Any, expected: int, value: int) -> int:
    old = array[index]
    if old == expected:
        array[index] = value
    return old


def atomic_load(array: Array, index: Any) -> int:
    return array[index]


def atomic_store(array: Array, index: Any, value: int) -> None:
    array[index] = value
