"""What `inspect` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.common.presentation import described_fields
from gpurange.geometry.pixel_boxes import Box
from gpurange.recognition.detection import Detection
from gpurange.recognition.regions import Region
from gpurange_kernels.runtime.language import Array, Vector

PASS, FAIL, UNKNOWN = "pass", "fail", "unknown"


@dataclass(frozen=True, eq=False, repr=False)
class Defect:
    """One place where a part is out of tolerance.

    Attributes
    ----------
    depth : float
        Its peak deviation along the surface's normal, in millimetres, with the noise filtered out. It is positive for
        excess material and negative for missing material.
    area : float
        Square millimetres.
    centroid : (x, y, z)
        Millimetres, in the scan's frame.
    score : float
        The anomaly of its worst pixel, which is above 1.
    mask : (rows, cols) bool array
        Its pixels. The array is made when it is first read.
    """

    depth: float
    area: float
    centroid: Vector
    score: float
    region: Region

    def __repr__(self) -> str:
        return f"<Defect: {self}>"

    def __str__(self) -> str:
        return "{:+.2f} mm over {:.1f} mm² at ({:z.1f}, {:z.1f}, {:z.1f})".format(self.depth, self.area, *self.centroid)

    @lazy
    def mask(self) -> Array:
        return _in_frame(self.region.mask, self.region.window, self.region.frame, False)

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. In place of the mask it has `pixels` and `box`, [top, left, bottom, right] inclusive."""
        return described_fields(self)


@dataclass(frozen=True, repr=False)
class Measurement:
    """The result of one check. Its numbers are millimetres, or degrees for an angle; a presence is 1 or 0.

    Attributes
    ----------
    name, measure : str
        As in the checks file.
    value : float or None
        None if the scan does not show the feature.
    uncertainty : float or None
        The true value is within this of `value` 95% of the time.
    nominal : float
    tolerance : float or (below, above)
        As in the checks file. `limits` has the least and the greatest value that pass.
    verdict : str
        "pass", "fail", or "unknown" if the feature is not seen or the uncertainty is too great for the tolerance.

    Examples
    --------
    >>> Measurement("bore", "diameter", 16.31, 0.05, 16.0, 0.2, "fail")
    <Measurement bore is 16.31 ± 0.05 mm, outside 15.8 to 16.2>
    """

    name: str
    measure: str
    value: float | None
    uncertainty: float | None
    nominal: float
    tolerance: float | tuple[float, float]
    verdict: str

    @property
    def limits(self) -> tuple[float, float]:
        below, above = self.tolerance if isinstance(self.tolerance, tuple) else (self.tolerance, self.tolerance)
        return self.nominal - abs(below), self.nominal + above

    @property
    def unit(self) -> str:
        return {"angle": "°", "presence": ""}.get(self.measure, "mm")

    def __repr__(self) -> str:
        return f"<Measurement {self}>"

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.name} is not seen"
        if self.measure == "presence":
            return f"{self.name} is {'present' if self.value else 'missing'}"
        relation = {PASS: "within", FAIL: "outside", UNKNOWN: "too uncertain for"}[self.verdict]
        low, high = self.limits
        limits, unit = f"{max(low, 0):.5g} to {high:.5g}", "°" if self.measure == "angle" else " mm"
        return f"{self.name} is {self.value:.2f} ± {self.uncertainty:.2f}{unit}, {relation} {limits}"

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON, with `limits` in place of `tolerance`."""
        return described_fields(self)


@dataclass(frozen=True, eq=False, repr=False)
class Inspection(Detection):
    """A `Detection` with a verdict. Lengths are millimetres, in the scan's frame.

    Attributes
    ----------
    verdict : str
        "pass", "fail", or "unknown" if the object is not named or too little of it is seen to tell.
    reason : str or None
        Why it does not pass.
    score : float or None
        The anomaly of its worst pixel; above 1 fails. None if the object is not named.
    anomaly : (rows, cols) float32 array
        Each pixel's deviation over what is allowed there; 0 off the part. It is made when it is first read.
    deviation : (rows, cols) float32 array
        The distance from the nominal surface, positive for excess material; NaN where nothing was compared. It is made
        when it is first read.
    coverage : float
        The share that was compared of the surface that the sensor would see of a good part in this pose.
    tolerance : float or None
        For a part taught from CAD, what a surface that faces the sensor was held to.
    defects : tuple of Defect
        The worst first.
    measurements : dict of Measurement
        By the names of the checks.
    window, window_anomaly, window_deviation
        The rows and columns round the part, as two slices, and the two images there. They cost no whole frame.
    """

    verdict: str = UNKNOWN
    score: float | None = None
    coverage: float = 0.0
    tolerance: float | None = None
    defects: tuple[Defect, ...] = ()
    measurements: Mapping[str, Measurement] = field(default_factory=dict)
    window: Box = field(default_factory=lambda: (slice(0, 0), slice(0, 0)))
    window_anomaly: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    window_deviation: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def __repr__(self) -> str:
        if self.name is None:
            return f"<Inspection unknown: {self.reason}>"
        return f"<Inspection {self.name!r}: {self.verdict}{f', {self.reason}' if self.reason else ''}>"

    @lazy
    def anomaly(self) -> Array:
        return _in_frame(self.window_anomaly, self.window, self.region.frame, 0.0)

    @lazy
    def deviation(self) -> Array:
        return _in_frame(self.window_deviation, self.window, self.region.frame, np.nan)


def _in_frame(values: Array, window: Box, frame: tuple[int, int], elsewhere: float) -> Array:
    image = np.full(frame, elsewhere, values.dtype)
    image[window] = values
    return image
