"""Three-vectors as tuples, in float32 or float64, for kernels and host stages alike."""

from typing import Annotated

from gpurange_kernels.runtime.language import Array, Vector, f32, f64, pick, sqrt
from gpurange_kernels.runtime.records import Axes

VectorImages = Annotated[Array, Axes("frames", 3, "rows", "cols")]


def vector_at(image: VectorImages, f: int, y: int, x: int) -> Vector:
    return image[f, 0, y, x], image[f, 1, y, x], image[f, 2, y, x]


def single(vector: Vector) -> Vector:
    return f32(vector[0]), f32(vector[1]), f32(vector[2])


def double(vector: Vector) -> Vector:
    return f64(vector[0]), f64(vector[1]), f64(vector[2])


def plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


def times(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def unit(a: Vector) -> Vector:
    return times(a, 1.0 / sqrt(dot(a, a)))


def perpendicular(a: Vector) -> Vector:
    """Some unit vector at right angles to the unit vector `a`."""
    zero, steep = a[0] * 0.0, abs(a[0]) > 0.7
    return unit((pick(steep, -a[1], zero), pick(steep, a[0], -a[2]), pick(steep, zero, a[1])))
