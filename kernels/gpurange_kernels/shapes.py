"""Planes, spheres, cylinders and cones, and the distance of points from them; for kernels and host stages alike."""

from typing import NamedTuple

from gpurange_kernels.matrices import Symmetric, spread, trace
from gpurange_kernels.runtime.language import Vector, sqrt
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


def locate(shape: Shape, centroid: Vector, covariance: Symmetric) -> tuple[float, Vector]:
    """The mean signed distance of a small clump of points from a shape, and the outward normal there.

    On a curve of radius r, the centroid of points with variance s² along it lies s² / 2r inside.
    """
    offset = minus(centroid, shape.anchor)
    if shape.kind == PLANE:
        return dot(offset, shape.axis), shape.axis
    if shape.kind == SPHERE:
        distance = sqrt(dot(offset, offset)) + 1e-30
        outward = times(offset, 1.0 / distance)
        sag = (trace(covariance) - spread(covariance, outward)) / (2.0 * distance)
        return distance + sag - shape.radius, outward
    height = dot(offset, shape.axis)
    offset = minus(offset, times(shape.axis, height))
    distance = sqrt(dot(offset, offset)) + 1e-30
    outward, cosine = times(offset, 1.0 / distance), 1.0 / sqrt(1.0 + shape.taper * shape.taper)
    sag = spread(covariance, cross(shape.axis, outward)) / (2.0 * distance)
    normal = times(minus(outward, times(shape.axis, shape.taper)), cosine)
    return (distance + sag - shape.radius - shape.taper * height) * cosine, normal
