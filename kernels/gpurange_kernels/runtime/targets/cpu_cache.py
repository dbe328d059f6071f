"""Numba's machine code on disk, one file a build, named by all that went into it.

Numba's own cache goes by a source file's time, misses a changed helper in another file, ignores a folder that it
cannot write to, and stops at a damaged file.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import uuid
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from gpurange_kernels.runtime import second_core
from gpurange_kernels.runtime.log import say_that_nothing_is_kept
from gpurange_kernels.runtime.targets.source import fingerprint

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_COMPILER_MODULES = ("cpu", "cpu_atomics", "cpu_compiler", "cpu_indexing", "lowering", "record_lowering")


class BuildCache(NullCache):
    """Builds are read from any of the folders and written to the first that takes them. None need do so."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        # A stored build needs only Numba's allocator. `context.refresh()` would import all of the compiler too.
        rtsys.initialize(context)
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(OSError, ImportError):  # a module that was run from a path cannot be imported
                stored = path.read_bytes()
                checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        second_core.before_compiling(self.function)
        return None

    def save_overload(self, signature: Any, build: Any) -> None:
        payload = dumps(build._reduce())
        for path in self._paths(build.signature.args, build.codegen):
            if _write(path, hashlib.sha256(payload).digest() + payload):
                return
        say_that_nothing_is_kept("NUMBA_CACHE_DIR")

    def _paths(self, argument_types: Any, codegen: Any) -> list[Path]:
        made_of = (fingerprint(self.function), _compiler(), codegen.magic_tuple(), list(map(str, argument_types)))
        name = f"{self.function.__name__}-{hashlib.sha256(repr(made_of).encode()).hexdigest()[:24]}.nbc"
        if chosen := numba.config.CACHE_DIR:
            return [Path(chosen, "gpurange", name)]
        beside_source = Path(self.function.__code__.co_filename).parent / "__pycache__"
        at_home = Path(user_cache_dir("gpurange", appauthor=False))  # for a user with no home, it begins with "~"
        return [beside_source / name, *([at_home / name] if at_home.is_absolute() else [])]


def _write(path: Path, content: bytes) -> bool:
    """All or nothing, since other processes may be reading."""
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()
        return False
    return True


@functools.cache
def _compiler() -> tuple[Any, ...]:
    """What every build depends on."""
    here = Path(__file__).parent
    sources = b"".join((here / f"{name}.py").read_bytes() for name in _COMPILER_MODULES)
    checks_bounds = numba.config.BOUNDSCHECK
    return hashlib.sha256(sources).hexdigest(), sys.version_info[:2], numba.__version__, np.__version__, checks_bounds
