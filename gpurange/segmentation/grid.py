"""A batch of depths on a device, with its rays and its measured noise: as scanned, or at half the resolution."""

import numpy as np

from gpurange_kernels import filters, margins, noise_estimation
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import MARGIN, Array
from gpurange_kernels.runtime.records import width

_ALIGNMENT = 16  # whole tiles, and whole vectors


def padded(size: tuple[int, int]) -> tuple[int, int]:
    rows, cols = (-(-(length + 2 * MARGIN) // _ALIGNMENT) * _ALIGNMENT for length in size)
    return rows, cols


def framed(device: Device, shape: tuple[int, ...], value: float, dtype: type) -> Array:
    """Padded images in which only the margin is set. On large ones, a whole fill costs as much as a filter."""
    images = device.empty(shape, dtype)
    device.run(margins.fill_margins, value, images)
    return images


def measured(
    device: Device, depth: Array, rays: Array, central: bool, size: tuple[int, int], units: list[float], binned: int = 1
) -> Grid:
    """`units` has each frame's depth a count, or 0 if it was not stored in whole counts."""
    noise = device.full((len(depth), width(NoiseModel)), binned, np.float32)  # the kernel fills all but `binned`
    grid = Grid(depth, rays, central, noise, size)
    device.run(noise_estimation.measure_noise_table, grid, device.upload(np.array(units, np.float32)))
    return grid


def halved(device: Device, grid: Grid, steps: list[float]) -> Grid:
    """`steps` is each frame's quantisation, which averaging hides."""
    size, separable = (grid.size[0] // 2, grid.size[1] // 2), grid.rays.shape[2] == 2
    depth = device.full((len(grid.depth), *padded(size)), np.nan, np.float32)
    rays = device.full((*grid.rays.shape[:2], *((2, max(padded(size))) if separable else padded(size))), 0, np.float32)
    device.run(filters.halve_depth, grid, depth)
    rows, cols = (2, max(size)) if separable else size
    device.run(filters.halve_rays, grid.rays, rows, cols, rays)
    return measured(device, depth, rays, grid.central, size, steps, 4)
