"""The margin round device images."""

from gpurange_kernels import margins
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import MARGIN, Array

_ALIGNMENT = 16  # whole tiles, and whole vectors


def padded(size: tuple[int, int]) -> tuple[int, int]:
    rows, cols = (-(-(length + 2 * MARGIN) // _ALIGNMENT) * _ALIGNMENT for length in size)
    return rows, cols


def framed(device: Device, shape: tuple[int, ...], value: float, dtype: type) -> Array:
    """Padded images in which only the margin is set. On large ones, a whole fill costs as much as a filter."""
    images = device.empty(shape, dtype)
    device.run(margins.fill_margins, value, images)
    return images
