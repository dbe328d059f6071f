"""A scan's noise, as the kernels measure it and as users see it."""

import math
from dataclasses import dataclass

import numpy as np

from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.runtime.language import Array


@dataclass(frozen=True)
class Noise:
    """A scan's error along the line of sight, measured from the scan itself.

    Attributes
    ----------
    sigma : float
        The standard deviation in mm, on a surface that faces the sensor at `distance`.
    distance : float or None
        The scan's typical distance from the sensor in mm; None under a parallel projection.
    pitch : float
        The spacing of the pixels at `distance`, in mm.
    power : int
        `sigma` grows with this power of the distance.
    slant : float
        The variance grows by a factor of 1 + slant * tan² on a surface that is turned away.
    step : float
        The quantisation at `distance` in mm, or 0 if none shows.
    correlated : float
        The share of the variance that neighbouring pixels have in common.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = np.random.default_rng(0).normal(0, 0.2, (120, 160))
    >>> noise = gr.measure_noise(gr.RangeImage.from_height(heights, pitch=(2, 2), scale=1))
    >>> round(noise.sigma, 1), round(noise.pitch, 1), noise.distance
    (0.2, 2.0, None)
    """

    sigma: float
    distance: float | None
    pitch: float
    power: int
    slant: float
    step: float
    correlated: float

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
