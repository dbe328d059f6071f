"""Gauging: a part's checks, measured on its scan's own returns and judged against their limits.

A plane is measured on its own returns, so an underside, or a wall that is seen edge on, is hidden. The presence of a
hole or boss is judged by its section, and a plane is present if it lies within twice the part's tolerance. A position
is taken at the rim, if that is seen.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpurange.inspection import parameters
from gpurange.inspection.checks import Check
from gpurange.inspection.comparison import Comparison
from gpurange.inspection.cylinders import fit_cylinder_feature
from gpurange.inspection.deviation import AlignedScan
from gpurange.inspection.dimensions import Pair
from gpurange.inspection.estimates import Estimate, Value, pixels_of, propagate
from gpurange.inspection.features import CylinderFeature, Feature, PlaneFeature
from gpurange.inspection.flatness import flatness
from gpurange.inspection.planes import fit_plane_feature
from gpurange.inspection.positions import position
from gpurange.inspection.results import FAIL, PASS, UNKNOWN, Measurement
from gpurange.inspection.rims import RimView

_GONE = 2.0  # the anomaly beyond which a pixel shows some other surface than its nominal face


def gauge(checks: Sequence[Check], scan: AlignedScan, comparison: Comparison) -> dict[str, Measurement]:
    """Each check's result: of the like features of a symmetric part, the worst that is seen."""
    measurer = _Measurer(scan, comparison)
    results = {}
    for check in checks:
        measured = [_judged(check, measurer.measure(check.measure, features)) for features in check.features]
        results[check.name] = max(measured, key=_severity)
    return results


def _judged(check: Check, found: Value | None) -> Measurement:
    """The value decides, unless its 95% interval is wider than the tolerance and reaches into it."""
    value, uncertainty = found or (None, None)
    result = Measurement(check.name, check.measure, value, uncertainty, check.nominal, check.tolerance, UNKNOWN)
    if found is None:
        return result
    low, high = result.limits
    excess = max(low - found.value, found.value - high)
    if found.uncertainty > (high - low) / 2 and excess <= found.uncertainty:
        return result  # a part that is right in the middle might read like this, and so might a bad one
    return replace(result, verdict=FAIL if excess > 0 else PASS)


def _severity(result: Measurement) -> tuple[int, float]:
    """A failure, then a pass, then what cannot be judged; and among equals the farthest from the middle."""
    if result.value is None:
        return -1, 0.0
    return (UNKNOWN, PASS, FAIL).index(result.verdict), abs(result.value - sum(result.limits) / 2)


class _Measurer:
    """Fits each feature of one scanned part once, however many checks use it."""

    def __init__(self, scan: AlignedScan, comparison: Comparison) -> None:
        self.scan, self.comparison, self._fits = scan, comparison, dict[Feature, Estimate | None]()

    def measure(self, measure: str, features: tuple[Feature, ...]) -> Value | None:
        if measure == "presence":
            present = self._presence(features[0])
            return None if present is None else Value(present, 0.0)
        found = self._between(measure, Pair(*features)) if len(features) == 2 else self._of_one(measure, features[0])
        if found is None or measure == "angle":
            return found
        least_uncertainty = parameters.LEAST_UNCERTAINTY * self.scan.window.sampling.pitch
        return Value(found.value, math.hypot(found.uncertainty, least_uncertainty))

    def _fit(self, feature: Feature) -> Estimate | None:
        if feature not in self._fits:
            if isinstance(feature, PlaneFeature):
                self._fits[feature] = fit_plane_feature(self.scan, feature)
            else:
                self._fits[feature] = fit_cylinder_feature(self.scan, feature)
        return self._fits[feature]

    def _between(self, measure: str, pair: Pair) -> Value | None:
        datum, other = self._fit(pair.datum), self._fit(pair.other)
        if datum is None or other is None:
            return None
        if measure == "distance":
            return propagate(pair.distance, datum, other)
        return propagate(pair.angle, datum, other) if datum.has_direction and other.has_direction else None

    def _of_one(self, measure: str, feature: Feature) -> Value | None:
        if isinstance(feature, PlaneFeature):
            return flatness(self.scan, feature)
        if (cylinder := self._fit(feature)) is None:
            return None
        if measure == "diameter":
            return propagate(lambda found: 2 * found.radius, cylinder)
        return position(self.scan, feature, cylinder)

    def _presence(self, feature: Feature) -> float | None:
        view = RimView.of(self.scan, feature) if isinstance(feature, CylinderFeature) else None
        if view is not None and (present := view.presence()) is not None:
            return present
        face = pixels_of(self.scan, feature)
        anomalies = self.comparison.anomaly[face & ~np.isnan(self.comparison.deviation)]
        if len(anomalies) < max(parameters.FEWEST_POINTS, parameters.LEAST_SEEN * np.count_nonzero(face)):
            return None
        return float(np.median(anomalies) < _GONE)
