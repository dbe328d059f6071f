"""Lists of the builds that a job needs, in the order of first use, from which they can be compiled without running it.

A line has `module:function`, a space, and its arguments as a Python literal. An array is `(dtype, axes)`, a NumPy
scalar `(dtype, 0)`, a Python scalar a value of its type, a tuple a list, and a record `{"module:Class": fields}`.
"""

import ast
import contextlib
import itertools
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numba
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.log import say_that_nothing_is_kept
from gpurange_kernels.runtime.targets import cpu


def list_builds(job: Callable[[], Any]) -> str:
    """Run a job on the CPU, and return its list."""
    lines: dict[str, None] = {}
    launch, run_host = CPU._launch, CPU.run_host

    def noted_launch(kernel: Any, arguments: list[Any]) -> None:
        lines[f"{_name(kernel)} {_described(tuple(arguments))}\n"] = None
        launch(kernel, arguments)

    def noted_host(function: Any, *arguments: Any, **options: Any) -> Any:
        lines[f"{_name(function)} {_described(arguments)}\n"] = None
        return run_host(function, *arguments, **options)

    with mock.patch.multiple(CPU, _launch=noted_launch, run_host=noted_host):
        job()
    return "".join(lines)


def compile_line(line: str) -> None:
    name, _, arguments = line.partition(" ")
    function = pkgutil.resolve_name(name)
    build: Any = cpu.build_host(function.__wrapped__) if _is_host_stage(name) else cpu.build_kernel(function)
    build.compile(tuple(map(numba.typeof, _example(ast.literal_eval(arguments)))))


def _name(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__name__}"


def _is_host_stage(name: str) -> bool:
    return hasattr(pkgutil.resolve_name(name), "__wrapped__")


def _described(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return dtype_to_descr(value.dtype), value.ndim
    if isinstance(value, tuple):
        items = [_described(item) for item in value]
        return {_name(type(value)): items} if hasattr(value, "_fields") else items
    return type(value)()


def _example(description: Any) -> Any:
    match description:
        case tuple((dtype, axes)):
            return np.zeros((1,) * axes, descr_to_dtype(dtype))[()]
        case list(items):
            return tuple(map(_example, items))
        case dict(record):
            ((name, fields),) = record.items()
            return pkgutil.resolve_name(name)(*map(_example, fields))
    return description


def _work_for_a_second_process(lines: list[str], after: str) -> list[str]:
    """The host stages, which are large and share helpers, and then the kernels from the far end.

    If the first process began at a host stage, its kernels are built already or run on a GPU.
    """
    host_stages, kernels = [], []
    for line in itertools.takewhile(lambda line: not line.startswith(f"{after} "), reversed(lines)):
        with contextlib.suppress(ImportError, AttributeError):  # a line may be out of date
            if _is_host_stage(line.partition(" ")[0]):
                host_stages.append(line)
            else:
                kernels.append(line)
    return host_stages if _is_host_stage(after) else host_stages[::-1] + kernels


def main(build_list: str, after: str) -> None:
    for line in _work_for_a_second_process(Path(build_list).read_text(encoding="utf-8").splitlines(), after):
        with contextlib.suppress(Exception):  # whoever needs this build will meet the error, and report it
            compile_line(line)
        if say_that_nothing_is_kept.cache_info().currsize:
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
