"""The `region=` option: a box in the input's frame, which takes the objects whose middle lies in it."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpurange.errors import InputError
from gpurange_kernels.runtime.language import Array, Vector


class Box(NamedTuple):
    """Millimetres. A bound may be infinite."""

    low: Vector
    high: Vector

    @classmethod
    def of(cls, region: Any) -> "Box | None":
        """From two opposite corners in either order, or None."""
        if region is None:
            return None
        try:
            corners = np.array(region, float)
        except (TypeError, ValueError):
            corners = np.array(math.nan)
        if corners.shape != (2, 3) or np.isnan(corners).any():
            raise InputError(
                f"the region is {region!r}; give two corners, ((x0, y0, z0), (x1, y1, z1)), in millimetres"
            )
        if (corners[0] == corners[1]).any():
            raise InputError(f"the region {corners.tolist()} is flat, so nothing lies in it; give inf for no limit")
        return cls(tuple(corners.min(0).tolist()), tuple(corners.max(0).tolist()))

    def meets(self, points: Array, margin: float = 0.0) -> bool:
        """Whether the bounding box of (n, 3) points comes within a margin of this one."""
        return bool((points.max(0) + margin >= self.low).all() and (points.min(0) - margin <= self.high).all())
