"""Classifying every pixel of a batch against its frame's support, on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.background import compare_with_background, prepare_background
from gpurange.recognition.foreground.fitting import FittedSupport
from gpurange.recognition.foreground.support import FACING
from gpurange.recognition.parameters import PIXEL_CLEARANCE
from gpurange.segmentation.batches import images_on_device
from gpurange.segmentation.scene import Scene
from gpurange_kernels import foreground as kernels
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import width

_ON_A_STANDING_FACE = -1.0  # roughnesses: the foot of a wall, and the troughs of the noise on a sheet, are the object's


class Classified(NamedTuple):
    classes: Array
    """(frames, rows, cols) VOID, SUPPORT or OBJECT, with a margin."""
    counts: Array
    """(frames, 2, cell rows, cell columns) object pixels and support pixels."""


def classify(scenes: Sequence[Scene], fits: Sequence[FittedSupport], device: Device) -> Classified:
    """Queue the kernels for scenes that were segmented together."""
    scans = kernels.Scans(*images_on_device(scenes, device))
    (rows, cols), background = scenes[0].image.shape, scenes[0].background
    empty = None if background is None else prepare_background(background, device)
    count, grid, (down, across) = len(scenes), fits[0].samples.labels.shape, fits[0].samples.strides

    frames = np.zeros((count, width(kernels.FrameSupport)), np.float32)
    grids, sections = np.zeros((count, 2, *grid), np.float32), np.full((count, cols), np.nan, np.float32)
    by_row = np.zeros((count, rows, width(kernels.Row)), np.float32)
    clearances = np.full((count, max(len(scene.face_table) for scene in scenes) + 1), PIXEL_CLEARANCE, np.float32)
    for f, (scene, (samples, surface, fixtures)) in enumerate(zip(scenes, fits, strict=True)):
        noise, plane, match = scene.noise, FACING, kernels.BackgroundFit(0, 0, 1, 0)
        if surface is None:
            grids[f, 1] = noise.sigma
        else:
            plane, sections[f] = surface.plane, surface.section
            grids[f, 0], grids[f, 1] = surface.relief.waves, surface.relief.roughness
            by_row[f, :, 0], by_row[f, :, 1] = surface.offsets, surface.shake
            clearances[f, np.flatnonzero(surface.relief.standing)] = _ON_A_STANDING_FACE
        clearances[f, fixtures.labels] = np.inf
        if empty is not None:
            match = compare_with_background(samples, scans.central, empty.depth, noise.sigma)
            if surface is not None and surface.shake.any():
                match = match._replace(travel=float(np.ptp(surface.offsets)))
        frames[f] = *plane.normal, plane.offset, noise.pitch, *match

    lines = device.empty((count, 2, grid[0], cols), np.float32)
    device.run(kernels.spread_along_rows, device.upload(grids), device.upload(sections), across, lines)
    supports = kernels.Supports(device.upload(frames), device.upload(by_row), lines, down)
    marks, classes = (device.full(scans.depth.shape, kernels.VOID, np.uint8) for _ in range(2))
    device.run(kernels.mark_pixels, scans, supports, device.upload(clearances), marks)
    if empty is not None:
        device.run(kernels.apply_background, scans, supports, empty.bounds, marks)
    device.run(kernels.settle_marks, marks, rows, cols, classes)
    counts = device.empty((count, 2, -(-rows // kernels.CELL), -(-cols // kernels.CELL)), np.uint8)
    device.run(kernels.count_cells, classes, counts)
    return Classified(classes, counts)
