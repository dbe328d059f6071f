"""The atomics on the CPU, where one thread runs a whole kernel."""

import ast
from typing import Any

from gpurange_kernels.runtime import language
from gpurange_kernels.runtime.language import Array


def with_indices_passed(tree: ast.FunctionDef) -> ast.FunctionDef:
    """Rewrite `atomic_add(counts[i], 1)` as `atomic_add(counts, i, 1)`, which the functions below take."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name), [ast.Subscript(array, index), *values]) if name.startswith("atomic_"):
                node.args = [array, index, *values]
    return tree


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


BODIES: dict[Any, Any] = {
    getattr(language, body.__name__): body
    for body in (atomic_add, atomic_min, atomic_max, atomic_swap_if, atomic_load, atomic_store)
}
"""For each atomic of the language, the function above that the CPU runs."""
