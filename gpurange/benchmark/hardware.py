"""What a benchmark ran on."""

import contextlib
import itertools
import platform
import re
from pathlib import Path
from typing import Any

import numba
import numpy as np

from gpurange.benchmark.profiling import gpu_properties, timer_for
from gpurange.common.devices import resolve_device
from gpurange.errors import DeviceError
from gpurange.report.records import version
from gpurange_kernels.runtime.device import CPU, Device
from gpurange_kernels.runtime.second_core import cores


def present_devices() -> list[Device]:
    """The CPU, and the GPUs up to the first that does not work."""
    found = [CPU]
    with contextlib.suppress(DeviceError):
        for index in itertools.count():
            found.append(resolve_device(f"cuda:{index}"))
    return found


def software() -> dict[str, str]:
    system = f"{platform.system()} {platform.machine()}"
    versions = {"Python": platform.python_version(), "NumPy": np.__version__, "Numba": numba.__version__}
    return {"gpurange": version(), "system": system} | versions


def describe(device: Device) -> dict[str, Any]:
    if device is CPU:
        model = f"{_processor()}, {cores()} cores"
    else:
        gpu, driver = gpu_properties(device), device.xp.cuda.runtime.driverGetVersion()
        model = (
            f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB, "
            f"CUDA driver {driver // 1000}.{driver % 1000 // 10}, CuPy {device.xp.__version__}"
        )
    return {"model": model, "copy_gb_per_s": timer_for(device).bandwidth()}


def _processor() -> str:
    with contextlib.suppress(OSError):  # only Linux has the file; there, `platform` gives just the architecture
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return named[1]
    return platform.processor() or platform.machine()
