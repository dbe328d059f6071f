"""A pixel's ray as a line, start + depth * step, from the three numbers that `Projection.rays` gives for it."""

from gpurange_kernels.runtime.language import Vector, pick
from gpurange_kernels.vectors import plus, times


def ray_start(ray: Vector, central: bool) -> Vector:
    """The point at depth 0."""
    return pick(central, 0.0, ray[0]), pick(central, 0.0, ray[1]), 0.0


def ray_step(ray: Vector, central: bool) -> Vector:
    """How far a point moves along the ray for each unit of depth."""
    return pick(central, ray[0], 0.0), pick(central, ray[1], 0.0), ray[2]


def along(start: Vector, step: Vector, t: float) -> Vector:
    return plus(start, times(step, t))


def point_on_ray(ray: Vector, central: bool, depth: float) -> Vector:
    return along(ray_start(ray, central), ray_step(ray, central), depth)
