"""The primitives that a face may lie on. Millimetres and degrees, in the input's frame."""

from dataclasses import dataclass

from gpurange_kernels.runtime.language import Vector


@dataclass(frozen=True)
class Plane:
    point: Vector
    normal: Vector
    """Unit length, toward the sensor."""


@dataclass(frozen=True)
class Cylinder:
    point: Vector
    """On the axis, level with the face's centroid."""
    axis: Vector
    radius: float


@dataclass(frozen=True)
class Sphere:
    centre: Vector
    radius: float


@dataclass(frozen=True)
class Cone:
    apex: Vector
    axis: Vector
    """Unit length, from the apex into the opening."""
    half_angle: float


Surface = Plane | Cylinder | Sphere | Cone
