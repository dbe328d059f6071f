"""Planes, spheres, cylinders and cones, and the distance of points from them; for kernels and host stages alike."""

from typing import NamedTuple

from gpurange_kernels.matrices import Symmetric, spread, trace
from gpurange_kernels.runtime.language import Vector, pick, sqrt
from gpurange_kernels.vectors import cross, dot, minus, times

FREE_FORM, PLANE, SPHERE, CYLINDER, CONE = range(5)


class Shape(NamedTuple):
    kind: int
    anchor: Vector
    """A point on the plane or on the axis, or the sphere's centre."""
    axis: Vector
    """A plane's normal, or a cylinder's or cone's axis."""
    radius: float
    """A cone's is that at its anchor."""
    taper: float
    """The growth of a cone's radius along its axis."""


class Radial(NamedTuple):
    """A point relative to a sphere's centre, or to a cylinder's or cone's axis."""

    height: float
    """Along the axis; 0 for a sphere."""
    distance: float
    outward: Vector


def locate(shape: Shape, centroid: Vector, covariance: Symmetric) -> tuple[float, Vector]:
    """The mean signed distance of a small clump of points from a shape, and the outward normal there.

    The host's busiest loops call its three steps themselves, since those are small enough to be inlined.
    """
    if shape.kind == PLANE:
        return dot(minus(centroid, shape.anchor), shape.axis), shape.axis
    radial = radial_place(shape, centroid)
    return off_surface(shape, radial, sag(shape, radial, covariance))


def radial_place(shape: Shape, point: Vector) -> Radial:
    offset = minus(point, shape.anchor)
    height = pick(shape.kind == SPHERE, 0.0, dot(offset, shape.axis))
    offset = minus(offset, times(shape.axis, height))
    distance = sqrt(dot(offset, offset)) + 1e-30
    return Radial(height, distance, times(offset, 1.0 / distance))


def sag(shape: Shape, radial: Radial, covariance: Symmetric) -> float:
    """On a curve of radius r, the centroid of points with variance s² along it lies s² / 2r inside."""
    is_sphere = shape.kind == SPHERE
    variance = spread(covariance, radial.outward if is_sphere else cross(shape.axis, radial.outward))
    return 0.5 * pick(is_sphere, trace(covariance) - variance, variance) * (1.0 / radial.distance)


def off_surface(shape: Shape, radial: Radial, farther: float) -> tuple[float, Vector]:
    """The signed distance of a point so much `farther` out than a place, and the outward normal there."""
    cosine = 1.0 / sqrt(1.0 + shape.taper * shape.taper)
    normal = times(minus(radial.outward, times(shape.axis, shape.taper)), cosine)
    return (radial.distance + farther - shape.radius - shape.taper * radial.height) * cosine, normal
