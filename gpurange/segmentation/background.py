"""Removing what a scan of the empty scene also shows."""

import numpy as np

from gpurange.config import Config
from gpurange.segmentation import stages
from gpurange.segmentation.components import find_components
from gpurange_kernels import background as kernels
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import MARGIN, Array

_LEAST_SUPPORT = 1 / 8  # of the commonest offset's, for a farther one to be the background instead


def remove_background(device: Device, depth: Array, reference: Array, noise: Array, config: Config) -> None:
    """Set `depth` to NaN where it matches the one frame of `reference`, shifted, and at the specks that this leaves."""
    scan, empty = (stages.smooth(device, image, config.smoothing_passes) for image in (depth, reference))
    stride = stages.sampling_stride(depth.shape)
    samples = device.empty((len(depth), 2, *((n - 2 * MARGIN) // stride for n in depth.shape[1:])), np.float32)
    device.run(kernels.sample_offsets, scan, empty, noise, stride, samples)
    shifts = np.array([_shift(*frame) for frame in device.download(samples)], np.float32)
    foreground = device.full(depth.shape, 0, np.uint8)
    device.run(kernels.mark_foreground, depth, scan, empty, device.upload(shifts), noise, foreground)
    objects = find_components(device, foreground, min_pixels=config.min_face_pixels)
    device.run(kernels.keep_labelled, objects.labels, depth)


def _shift(offsets: Array, tolerances: Array) -> float:
    """The farthest offset that many pixels share. A flat object may cover more of the frame, but it is nearer."""
    measured = np.isfinite(offsets)
    if not measured.any():
        return 0.0
    offsets, tolerance = np.sort(offsets[measured]), np.median(tolerances[measured])
    starts, stops = (
        np.searchsorted(offsets, offsets - tolerance),
        np.searchsorted(offsets, offsets + tolerance, "right"),
    )
    support = stops - starts
    index = np.flatnonzero(support >= _LEAST_SUPPORT * support.max())[-1]
    for _ in range(10):  # from the flank of that peak to its middle
        index = (starts[index] + stops[index] - 1) // 2
    return float(offsets[index])
