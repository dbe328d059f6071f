"""A scan's noise, as the kernels measure it and as users see it."""

import math
from dataclasses import dataclass

import numpy as np

from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.runtime.language import Array


@dataclass(frozen=True)
class Noise:
    """The error along the line of sight, measured from one scan. Lengths are millimetres."""

    sigma: float
    """The standard deviation on a surface that faces the sensor at `distance`. At least 2% of `pitch`."""
    distance: float | None
    """The scan's typical distance from the sensor; None under a parallel projection."""
    pitch: float
    """The spacing of the pixels at `distance`."""
    power: int
    """`sigma` grows with this power of the distance."""
    slant: float
    """The variance grows by a factor of 1 + slant * tan² on a surface that is turned away."""
    step: float
    """The quantisation at `distance`, or 0 if none shows."""
    correlated: float
    """The share of the variance that neighbouring pixels have in common."""

    @classmethod
    def of(cls, model: NoiseModel) -> "Noise":
        return cls(
            sigma=math.sqrt(model.level),
            distance=math.sqrt(model.reference) if model.central else None,
            pitch=math.sqrt(model.pixel_area),
            power=int(model.power),
            slant=float(model.slant),
            step=float(model.step),
            correlated=float(model.correlated),
        )

    def sigma_at(self, distance: Array | float) -> Array:
        """The standard deviation on a surface that faces the sensor at other distances."""
        return self.sigma * (np.asarray(distance) / (self.distance or 1.0)) ** self.power
