"""Connected components on a device."""

from typing import NamedTuple

import numpy as np

from gpurange_kernels import components as kernels
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array


class Components(NamedTuple):
    labels: Array
    """int32, like the input: in each frame 1, 2, ... in the raster order of their first pixels, and 0 for none."""
    counts: Array
    """(frames,) int32, on the device."""


def find_components(device: Device, values: Array, *, diagonal: bool = False, min_pixels: int = 1) -> Components:
    """Label the connected sets of equal, non-zero integers in (frames, rows, cols), leaving out the small ones."""
    frames, rows, cols = values.shape
    ends, parents, sizes = (device.empty(frames * rows * cols, np.int32) for _ in range(3))
    runs, roots = kernels.Runs(ends, device.empty((frames, rows), np.int32)), device.empty((frames, rows), np.int32)
    found = Components(device.empty(values.shape, np.int32), device.empty(frames, np.int32))
    device.run(kernels.find_runs, values, runs, parents, sizes)
    device.run(kernels.join_runs, values, runs, int(diagonal), parents)
    device.run(kernels.measure_runs, values, runs, parents, sizes)
    device.run(kernels.rank_roots, runs, cols, max(min_pixels, 1), sizes, roots)
    device.run(kernels.accumulate_rows, roots, found.counts)
    device.run(kernels.paint_runs, runs, parents, sizes, roots, found.labels)
    return found
