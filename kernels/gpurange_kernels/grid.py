"""A batch of range images as kernels take it."""

from typing import NamedTuple

from gpurange_kernels.noise import NoiseTable
from gpurange_kernels.points import Rays
from gpurange_kernels.runtime.language import Images


class Grid(NamedTuple):
    depth: Images
    """Millimetres; NaN where there is no return."""
    rays: Rays
    central: bool
    """Whether the rays meet in a point. Otherwise they are parallel to z."""
    noise: NoiseTable
    size: tuple[int, int]
    """Rows and columns, without the margin."""
