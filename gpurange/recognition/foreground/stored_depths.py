"""A scan's depths on the host, as compiled stages read them."""

from typing import NamedTuple

import numpy as np

from gpurange.image import RangeImage
from gpurange_kernels.runtime.device import borrowing, to_host
from gpurange_kernels.runtime.language import Array


class StoredDepths(NamedTuple):
    """A scan's depths as they are stored."""

    values: Array
    scale: float
    lowest: float
    highest: float
    """A value is a return only between these two."""

    @classmethod
    def of(cls, image: RangeImage) -> "StoredDepths":
        return cls(to_host(image.samples), float(image.scale), *image.sample_bounds)


@borrowing
def depth_at(scan: StoredDepths, y: int, x: int) -> float:
    """Millimetres, or NaN."""
    value = scan.values[y, x]
    return value * scan.scale if scan.lowest < value < scan.highest else np.nan
