"""The planes and cylinders of a CAD mesh, which checks refer to. Millimetres, in the model's centred frame."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpurange.geometry.motions import frame_about
from gpurange.inspection import parameters
from gpurange_kernels.runtime.language import Array

SMOOTH = math.radians(parameters.SMOOTH_BEND)


class Cylinder(NamedTuple):
    point: Array
    """On the axis."""
    direction: Array
    radius: float

    def radial(self, points: Array) -> Array:
        """The vectors from the axis to (..., 3) points."""
        offsets = points - self.point
        return offsets - (offsets @ self.direction)[..., None] * self.direction

    def distances(self, points: Array) -> Array:
        """How far they lie outside it."""
        radial = self.radial(points)
        return np.sqrt(np.vecdot(radial, radial)) - self.radius


@dataclass(frozen=True, eq=False)
class PlaneFeature:
    triangles: Array
    point: Array
    """Its centroid."""
    direction: Array
    """Its normal, either way."""
    area: float


class Rim(NamedTuple):
    """The plane in which a hole's mouth or a boss's top lies."""

    point: Array
    """On the axis."""
    normal: Array
    """Away from the cylinder."""


@dataclass(frozen=True, eq=False)
class CylinderFeature:
    triangles: Array
    point: Array
    """On the axis, halfway along."""
    direction: Array
    area: float
    radius: float
    length: float
    angles: Array
    """Of its vertices round the axis, in ascending order."""
    is_hole: bool
    rims: tuple[Rim, ...]

    @property
    def cylinder(self) -> Cylinder:
        return Cylinder(self.point, self.direction, self.radius)

    @property
    def arc(self) -> float:
        """Radians of the circle that it covers."""
        return arc_of(self.angles)

    def covers(self, points: Array) -> Array:
        """Whether (..., 3) points lie on a side of the axis where it has surface. The end of a slot has only half."""
        places = np.searchsorted(self.angles, angles_round(self.direction, points - self.point))
        return (_gaps(self.angles) <= SMOOTH)[places - 1]


def angles_round(direction: Array, offsets: Array) -> Array:
    """Radians round an axis, of (..., 3) offsets from a point on it."""
    first, second, _ = frame_about(direction)
    return np.arctan2(offsets @ second, offsets @ first)


def _gaps(angles: Array) -> Array:
    """From each of some ascending angles to the next, round the circle."""
    return np.diff(angles, append=angles[0] + 2 * np.pi)


def arc_of(angles: Array) -> float:
    """The radians that vertices at these ascending angles cover, without the gaps that are too wide for a facet."""
    gaps = _gaps(angles)
    return float(gaps[gaps <= SMOOTH].sum())


Feature = PlaneFeature | CylinderFeature
