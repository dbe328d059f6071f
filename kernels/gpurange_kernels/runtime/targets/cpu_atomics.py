"""The atomics on the CPU, where one thread runs a whole kernel."""

import ast
from typing import Any

from gpurange_kernels.runtime import language
from gpurange_kernels.runtime.targets.cpu_indexing import pointer_to


def with_pointers_passed(tree: ast.FunctionDef) -> ast.FunctionDef:
    """Make `atomic_add(counts[i], 1)` pass a pointer to `counts[i]`, which the functions below take."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name), [ast.Subscript() as item, *values]) if name.startswith("atomic_"):
                node.args = [pointer_to(item), *values]
    return tree


def atomic_add(element: Any, value: int) -> int:
    old = element.value
    element.value = old + value
    return old


def atomic_min(element: Any, value: int) -> int:
    old = element.value
    element.value = min(old, value)
    return old


def atomic_max(element: Any, value: int) -> int:
    old = element.value
    element.value = max(old, value)
    return old


def atomic_swap_if(element: Any, expected: int, value: int) -> int:
    old = element.value
    if old == expected:
        element.value = value
    return old


def atomic_load(element: Any) -> int:
    return element.value


def atomic_store(element: Any, value: int) -> None:
    element.value = value


BODIES: dict[Any, Any] = {
    getattr(language, body.__name__): body
    for body in (atomic_add, atomic_min, atomic_max, atomic_swap_if, atomic_load, atomic_store)
}
"""For each atomic of the language, the function above that the CPU runs."""
