"""Classifying every pixel of a batch against its frame's support, on the device."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.fitting import FittedSupports
from gpurange.recognition.foreground.tables import SupportTables
from gpurange_kernels import foreground as kernels
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import width


class Classified(NamedTuple):
    """On the host."""

    classes: Array
    """(frames, rows, cols) VOID, SUPPORT or OBJECT, with a margin."""
    counts: Array
    """(frames, 2, cell rows, cell columns) object pixels and support pixels."""


def classify(scans: kernels.Scans, fits: FittedSupports, empty_bounds: Array | None, device: Device) -> Classified:
    """With one copy to the device and one wait. `empty_bounds` are those of the `Background`, if there is one."""
    (count, rows, cols), (down, across) = scans.labels.shape, fits.sampled.strides
    tables = SupportTables.within(device.upload(fits.numbers), [table.shape for table in fits.tables])
    lines = device.empty((count, width(kernels.Level), tables.grids.shape[2], cols), np.float32)
    device.run(kernels.spread_along_rows, tables.grids, tables.sections, across, lines)

    supports = kernels.Supports(tables.frames, tables.rows, lines, down)
    marks, classes = (device.full(scans.depth.shape, kernels.VOID, np.uint8) for _ in range(2))
    device.run(kernels.mark_pixels, scans, supports, tables.clearances, marks)
    if empty_bounds is not None:
        device.run(kernels.apply_background, scans, supports, empty_bounds, marks)
    device.run(kernels.settle_marks, marks, classes)
    counts = device.empty((count, 2, -(-rows // kernels.CELL), -(-cols // kernels.CELL)), np.uint8)
    device.run(kernels.count_cells, classes, counts)
    return Classified(*device.download_all(classes, counts))
