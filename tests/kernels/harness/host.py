"""Builds a kernel's CUDA source with the host's C++ compiler and runs it on threads, under sanitizers."""

import functools
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from harness import missing

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[2]
_CACHE = _ROOT / "build" / "host-kernels"
_COMPILER = os.environ.get("CXX", "c++")
_FLAGS = ["-std=c++17", "-O1", "-g1", "-pthread", "-ffp-contract=off", "-Werror=return-type"]
_UNDEFINED = ("-fsanitize=signed-integer-overflow,shift,integer-divide-by-zero,bool", "-fno-sanitize-recover=all")
_RACES = ("-fsanitize=thread", *_UNDEFINED)
_ENVIRONMENT = {"TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0"}


class HostError(Exception):
    """What the compiler, a sanitizer or a check said."""


def _execute(command, data=b""):
    done = subprocess.run(command, input=data, capture_output=True, timeout=300, env=os.environ | _ENVIRONMENT)
    if done.returncode:
        raise HostError(f"exit status {done.returncode}\n{done.stderr.decode(errors='replace')[:6000]}")
    return done.stdout


@functools.cache
def _common_key():
    return _execute([_COMPILER, "--version"]) + (_HERE / "host.h").read_bytes()


def _compiled(source, *options):
    """The compiler's output, kept under a name made from everything that went into it."""
    command = [_COMPILER, *_FLAGS, f"-I{_HERE}", *map(str, options)]
    inputs = repr((source, command)).replace(str(_ROOT), "")  # the same in any checkout
    path = _CACHE / hashlib.sha256(_common_key() + inputs.encode()).hexdigest()[:20]
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
            _execute([*command, "-x", "c++", "-", "-o", f"{folder}/out"], source.encode())
            Path(folder, "out").replace(path)
    return path


def _program(source, name, sanitizers):
    runner = _compiled((_HERE / "host.cpp").read_text(), *sanitizers, "-c")
    cooperative = str(" : blocks(" in source).lower()
    ending = f"""
        void host::launch(const Parameter* parameters) {{ call(gr::{name}, parameters); }}
        const bool host::cooperative = {cooperative};
    """
    return _compiled(f'#include "host.h"\n{source}{ending}', *sanitizers, runner)


@functools.cache
def _setup():
    """The strongest sanitizers that start here, and what must come before a command for that."""
    if not shutil.which(_COMPILER):
        return None
    # Older ThreadSanitizers die at random when the kernel randomises many address bits.
    fixed_addresses = [["setarch", platform.machine(), "-R"]] if shutil.which("setarch") else []
    for sanitizers in (_RACES, _UNDEFINED, ()):
        for prefix in [*fixed_addresses, []]:
            try:
                program = _program("namespace gr { void idle() {} }", "idle", sanitizers)
                for _ in range(1 if prefix else 8):
                    _execute([*prefix, program], np.ones(6, np.uint32).tobytes())
            except HostError:
                continue
            return sanitizers, prefix
    return None


def require(sanitizers=False):
    if not _setup():
        missing(f"{_COMPILER} cannot build C++17 with POSIX barriers; set CXX to a compiler that can")
    if sanitizers and _setup()[0] != _RACES:
        missing("ThreadSanitizer does not start here, so the host builds run without it")


def build(source, name):
    return _program(source, name, _setup()[0])


def launch(program, grid, block, parameters):
    """Run a build on NumPy arrays and scalars, changing the arrays in place."""
    data = [np.uint32([grid, block]).tobytes(), *(np.uint64(p.nbytes).tobytes() + p.tobytes() for p in parameters)]
    output, offset = _execute([*_setup()[1], program], b"".join(data)), 0
    for parameter in parameters:
        if parameter.ndim:
            parameter[...] = np.frombuffer(output, parameter.dtype, parameter.size, offset).reshape(parameter.shape)
        offset += parameter.nbytes
