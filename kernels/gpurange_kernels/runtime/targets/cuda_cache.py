"""Importing CuPy so that its disk cache is a help and never a need.

CuPy makes its cache folder as it is imported, and writes each build there. It raises if either fails, as under a
read-only home or on a full disk. A damaged build it notices and makes again by itself.
"""

import contextlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from gpurange_kernels.runtime.log import say_that_nothing_is_kept

_FOLDER_SETTING = "CUPY_CACHE_DIR"


def import_cupy() -> Any:
    if "cupy" not in sys.modules and importlib.util.find_spec("cupy"):
        _choose_folder()
    import cupy

    compiler = cupy.cuda.compiler
    cache = getattr(compiler, "_kernel_cache_backend", None)  # CuPy calls this interface experimental
    if cache is not None and not isinstance(cache, _OptionalCache):
        compiler._set_kernel_cache_backend(_OptionalCache(cache))
    return cupy


def compile_in_memory() -> None:
    """For when not even a temporary folder can be written: CuPy otherwise puts each source in one to compile it."""
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    say_that_nothing_is_kept(_FOLDER_SETTING)


def _choose_folder() -> None:
    """CuPy's own if it can be made, and otherwise one in this package, which need not be writable."""
    usual = Path(os.environ.get(_FOLDER_SETTING) or os.path.expanduser("~/.cupy/kernel_cache"))  # noqa: PTH111
    has_no_home, here = usual.parts[:1] == ("~",), Path(__file__).parent
    for folder in (*([] if has_no_home else [usual]), here / "__pycache__", here):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if folder != usual:
                os.environ[_FOLDER_SETTING] = str(folder)
            return


class _OptionalCache:
    """CuPy's cache, of which neither reading nor writing need work."""

    def __init__(self, cache: Any) -> None:
        self._cache = cache

    def load(self, name: str) -> bytes | None:
        try:
            return self._cache.load(name)
        except OSError:
            return None

    def save(self, name: str, build: bytes, source: str) -> None:
        try:
            self._cache.save(name, build, source)
        except OSError:
            say_that_nothing_is_kept(_FOLDER_SETTING)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cache, name)
