"""The margin round device images."""

from gpurange_kernels.runtime.language import MARGIN

_ALIGNMENT = 16  # whole tiles, and whole vectors


def padded(size: tuple[int, int]) -> tuple[int, int]:
    rows, cols = (-(-(length + 2 * MARGIN) // _ALIGNMENT) * _ALIGNMENT for length in size)
    return rows, cols
