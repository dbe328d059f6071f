"""NVIDIA's run-time compiler from its wheel, called as CuPy calls it. It needs no GPU and no driver."""

import ctypes
import functools
import importlib.util
from pathlib import Path
from typing import NamedTuple

from gpurange_kernels.runtime.cuda_device import OPTIONS
from harness import missing

_ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")


class Build(NamedTuple):
    ptx: str
    log: str
    """With the assembler's account of registers and spills."""


class NvrtcError(Exception):
    pass


@functools.cache
def _library():
    package = importlib.util.find_spec("nvidia")
    for folder in package.submodule_search_locations if package else []:
        for path in sorted(Path(folder).glob("*/lib/libnvrtc.so.*")):
            for builtins in path.parent.glob("libnvrtc-builtins.so.*"):  # it opens this by name alone
                ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(path))
    return None


def require():
    if not _library():
        missing("NVRTC is not installed; the extra [test] brings it on Linux")


def compile_for(source, architecture):
    library, program = _library(), ctypes.c_void_p()
    options = [*OPTIONS, *_ADDED_BY_CUPY, f"-arch={architecture}", "--ptxas-options=-v"]
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        encoded = (ctypes.c_char_p * len(options))(*map(str.encode, options))
        failed = library.nvrtcCompileProgram(program, len(options), encoded)
        log = _text(program, "ProgramLog")
        if failed:
            raise NvrtcError(log)
        return Build(_text(program, "PTX"), log)
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))


def _text(program, what):
    size = ctypes.c_size_t()
    getattr(_library(), f"nvrtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    getattr(_library(), f"nvrtcGet{what}")(program, buffer)
    return buffer.value.decode()
