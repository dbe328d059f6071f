"""The size and place of some points over a floor, which is a normal and then its dot product with any of its points."""

from typing import NamedTuple

import numpy as np

from gpurange.geometry.rasterizer import frame_about
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

_ANGLES = np.arange(32) * np.pi / 32
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)


class Footprint(NamedTuple):
    middle: Array
    """On the floor: Steiner's point of the outline, which turns with it and does not depend on how it is sampled."""
    size: Array
    """The height, and the greatest and least width between two parallel lines."""

    @classmethod
    def of(cls, points: Array, floor: Array) -> "Footprint":
        """points: (n, 3), at least one."""
        frame = frame_about(floor[:3])
        local = (points @ frame.T).astype(np.float32)
        low, high = _extents(local, _DIRECTIONS)
        middle = [*_DIRECTIONS @ (low + high) / len(_ANGLES), floor[3]] @ frame
        return cls(middle, np.array([local[:, 2].max() - floor[3], (high - low).max(), (high - low).min()]))


@host
def _extents(points: Array, directions: Array) -> tuple[Array, Array]:
    low, high = np.full(directions.shape[1], np.inf, np.float32), np.full(directions.shape[1], -np.inf, np.float32)
    for i in range(len(points)):
        x, y = points[i, 0], points[i, 1]
        for k in range(len(low)):
            reach = x * directions[0, k] + y * directions[1, k]
            low[k], high[k] = min(low[k], reach), max(high[k], reach)
    return low, high
