"""Compiling on a second core. Numba compiles one function at a time in a process, and only when it is first called.

So when a function on a registered list has no build, another process compiles what comes later in the list.
The two meet through the cache on disk. Nothing waits for that process or depends on it.
"""

import atexit
import contextlib
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path
from types import FunctionType

_WORKER = "gpurange_kernels.runtime.build_lists"
_unstarted: list[Path] = []


def register(build_list: Path) -> None:
    """The file has the form that `build_lists.py` writes."""
    _unstarted.append(build_list)


def before_compiling(function: FunctionType) -> None:
    name = f"{function.__module__}:{function.__name__}"
    for build_list in list(_unstarted):
        with contextlib.suppress(OSError):
            if _has_a_spare_core() and f"{name} " in build_list.read_text(encoding="utf-8"):
                _unstarted.remove(build_list)
                _start(build_list, name)


def cores() -> int:
    """The number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _has_a_spare_core() -> bool:
    """A worker process has none. A program that embeds Python may have no interpreter to start."""
    is_interpreter = Path(sys.executable or "").name.lower().startswith("python")
    is_worker = _WORKER in sys.orig_argv or multiprocessing.parent_process() is not None
    return cores() > 1 and is_interpreter and not is_worker


def _start(build_list: Path, after: str) -> None:
    command = [sys.executable, "-P", "-m", _WORKER, str(build_list), after]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    silent = subprocess.DEVNULL
    process = subprocess.Popen(command, env=environment, stdin=silent, stdout=silent, stderr=silent)
    atexit.register(_stop, process, os.getpid())


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:  # not a fork of it
        process.kill()
        process.wait()
