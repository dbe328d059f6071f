"""From a user's `device=` to a device."""

import os
import re
import threading
from typing import Any

from gpurange.common.notices import log
from gpurange.errors import DeviceError
from gpurange_kernels.runtime.device import CPU, Device

_INSTALL = "install gpurange's extra [cuda12] or [cuda13], whichever matches the CUDA version that nvidia-smi shows"
_AFTER_FORK = (
    "CUDA does not survive a fork, and the parent process had used it: "
    'start workers with multiprocessing.get_context("spawn"), or pass device="cpu"'
)
_LONGEST_CAUSE = 200  # characters
_NOT_INITIALISED = 3  # cudaErrorInitializationError, which a forked child gets


def resolve_device(name: str) -> Device:
    """The device for "cpu", "cuda", "cuda:N", or "auto": the first GPU if it works, and otherwise the CPU."""
    if not isinstance(name, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", name):
        raise DeviceError(f'unknown device {name!r}: use "auto", "cpu", "cuda", or "cuda:N" for the GPU of index N')
    if name == "cpu":
        return CPU
    found = _gpus.open(int(name.partition(":")[2] or 0))
    if isinstance(found, Device):
        return found
    if name == "auto":
        return CPU
    raise DeviceError(f"device {name!r} cannot be used: {found}")


class _Gpus:
    """Each GPU is tried once a process."""

    def __init__(self) -> None:
        self._found: dict[int, Device | str] = {}
        self._lock = threading.Lock()
        self._forked = False

    def open(self, index: int) -> Device | str:
        """The GPU, or what is missing."""
        if self._forked:
            raise DeviceError(_AFTER_FORK)
        with self._lock:
            if index not in self._found:
                self._found[index] = _open(index)
            return self._found[index]

    def after_fork(self) -> None:
        self._lock = threading.Lock()  # a thread that held it did not come along
        self._forked = any(isinstance(found, Device) for found in self._found.values())


def _open(index: int) -> Device | str:
    from gpurange_kernels.runtime.targets.cuda_cache import import_cupy

    try:
        cupy = import_cupy()
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else f"does not load ({_last_line(error)})"
        return f"CuPy {cause}; {_INSTALL}"
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status == _NOT_INITIALISED:
            raise DeviceError(f"CUDA does not start ({error}). If this is a forked process: {_AFTER_FORK}") from error
        return f"there is no GPU with an NVIDIA driver new enough for this CuPy ({error}); check nvidia-smi"
    if index >= count:
        return f"there is no GPU of index {index}: CUDA sees {count}, counted from 0; check CUDA_VISIBLE_DEVICES"
    found = _try_out(cupy, index)
    if isinstance(found, str):  # whoever has a GPU and CuPy does not expect "auto" to pass it over
        log.warning("gpurange: GPU %d is present but cannot be used: %s", index, found)
    return found


def _try_out(cupy: Any, index: int) -> Device | str:
    from gpurange_kernels.runtime.cuda_device import CudaDevice

    # CuPy's errors for a missing library, header or context share no base class.
    try:
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:
        return f"CUDA's compiler library NVRTC does not load ({_first_line(error)}); {_INSTALL}"
    device = CudaDevice(cupy, index)
    try:
        device.try_out()
    except Exception as error:
        return f"a trial kernel failed ({_last_line(error)}); check its free memory with nvidia-smi, and {_INSTALL}"
    return device


def _first_line(error: Exception) -> str:
    """When CuPy misses a library, a listing of the folders that it searched follows the cause."""
    return str(error).strip().partition("\n")[0][:_LONGEST_CAUSE]


def _last_line(error: Exception) -> str:
    """CuPy frames its import errors in rules of "=", with the cause last."""
    return str(error).strip("=\n ").rpartition("\n")[2].strip()


_gpus = _Gpus()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _gpus.after_fork())
