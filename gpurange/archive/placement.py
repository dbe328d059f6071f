"""How many workers `batch` starts on this machine, and the device of each.

There is one process for each core, and the processes take the GPUs in turn. A GPU gets one for each 2 GB that it has
free, up to 16. Under "auto" the rest use the CPU, except with "kmeans", where all stay on the first GPU. Under "cuda"
none uses the CPU: if the GPUs lack room, there are fewer processes with more threads.
"""

import contextlib
import itertools
import math
from typing import NamedTuple

from gpurange.common.devices import resolve_device
from gpurange.errors import DeviceError
from gpurange.stream.workers import MAX_THREADS
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.second_core import cores

_GPU_BYTES_A_WORKER = 2 << 30  # a CUDA context, and the working images of a full batch
_MOST_WORKERS_A_GPU = 16  # processes take turns on a GPU, so further ones would mostly wait


class Placement(NamedTuple):
    devices: list[str]
    """One for each worker process. None is "auto": a worker that lost its GPU must not carry on without."""
    threads: int
    """Of each worker."""


def place_workers(wanted: str, workers: int | None, inputs: int, *, uses_cuml: bool) -> Placement:
    """One process a core, since reading and the host stages need the interpreter, and several processes to a GPU.

    Under "auto", the workers for which the GPUs have no room use the CPU, which gives the same bits. Where a GPU is
    asked for, there are fewer workers, with more threads. `uses_cuml` keeps all on one GPU, as cuML rounds in its own
    way.
    """
    first, count = resolve_device(wanted), min(workers or cores(), inputs)
    if first.name == "cpu":
        return Placement(["cpu"] * count, 1)
    gpus = [first] if ":" in wanted or uses_cuml else _working_gpus(first)
    places_by_gpu = [[gpu.name] * _room_for_workers(gpu) for gpu in gpus]
    places = [name for turn in itertools.zip_longest(*places_by_gpu) for name in turn if name]  # the GPUs in turn
    if wanted == "auto" and not uses_cuml:
        return Placement((places + ["cpu"] * count)[:count], 1)
    places = places or [first.name]
    if workers:
        return Placement(list(itertools.islice(itertools.cycle(places), count)), 1)
    return Placement(places[:count], min(math.ceil(count / len(places)), MAX_THREADS))


def _working_gpus(first: Device) -> list[Device]:
    gpus = [first]
    for index in range(1, first.xp.cuda.runtime.getDeviceCount()):
        with contextlib.suppress(DeviceError):  # it has been logged
            gpus.append(resolve_device(f"cuda:{index}"))
    return gpus


def _room_for_workers(gpu: Device) -> int:
    with gpu.current():
        free_bytes, _ = gpu.xp.cuda.runtime.memGetInfo()
    return min(free_bytes // _GPU_BYTES_A_WORKER, _MOST_WORKERS_A_GPU)
