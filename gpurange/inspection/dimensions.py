"""The definitions of the dimensions between two features. The same ones give nominal and measured values."""

import math

import numpy as np

from gpurange.inspection.estimates import Geometry
from gpurange.inspection.features import CylinderFeature, Feature, PlaneFeature

_PARALLEL = 0.5  # degrees within which two nominal features are parallel, and so have a distance


def _nominal_geometry(feature: Feature) -> Geometry:
    return Geometry(feature.point, feature.direction, feature.radius if isinstance(feature, CylinderFeature) else 0.0)


class Pair:
    """Two features, the datum first: a plane before a cylinder, and the larger of two of a kind."""

    def __init__(self, *features: Feature) -> None:
        self.datum, self.other = sorted(features, key=lambda one: (isinstance(one, CylinderFeature), -one.area))
        self.nominal = _nominal_geometry(self.datum), _nominal_geometry(self.other)
        self.is_parallel = self.angle(*self.nominal) < _PARALLEL

    def angle(self, datum: Geometry, other: Geometry) -> float:
        """The acute one, in degrees. An axis that lies in a plane makes 0 with it."""
        sine = np.linalg.norm(np.cross(datum.direction, other.direction))
        cosine = abs(datum.direction @ other.direction)
        between = math.degrees(math.atan2(sine, cosine))
        return between if type(self.datum) is type(self.other) else 90 - between

    @property
    def has_distance(self) -> bool:
        return self.is_parallel or isinstance(self.datum, CylinderFeature)

    def distance(self, datum: Geometry, other: Geometry) -> float:
        """From a plane to the middle of the other feature, or between two axes at right angles to both."""
        offset = other.point - datum.point
        if isinstance(self.datum, PlaneFeature):
            return abs(float(offset @ datum.direction))
        if self.is_parallel:  # the part's pose gives their direction far better than either's own short wall does
            return float(np.linalg.norm(np.cross(offset, self.datum.direction)))
        across = np.cross(self.datum.direction, self.other.direction)
        return abs(float(offset @ across / np.linalg.norm(across)))
