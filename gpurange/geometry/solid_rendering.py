"""A solid as the ray caster takes it, and the true surface behind each number that the caster writes."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gpurange.geometry.solids import Primitive, Solid, rigid
from gpurange.geometry.surfaces import Cone, Cylinder, Plane, Sphere, Surface
from gpurange_kernels.raycast import SIDE
from gpurange_kernels.runtime.language import Array, Vector


class Compiled(NamedTuple):
    """The arguments of `cast_solid`, about the centre of the solid's bounds."""

    centre: Array
    radius: float
    motions: Array
    shapes: Array
    surfaces: Array
    """(primitives, 7) indices into `sides`. Flush sides of several primitives are one surface."""
    sides: list[tuple[Primitive, int]]


@functools.lru_cache(maxsize=128)
def compiled(solid: Solid) -> Compiled:
    low, high = solid.bounds
    centre, radius = (low + high) / 2, 0.501 * float(np.linalg.norm(high - low))
    motions = [np.linalg.inv(primitive.pose) @ rigid(np.eye(3), centre) for primitive in solid.primitives]
    shapes = [_shape_row(primitive) for primitive in solid.primitives]
    sides = [(primitive, side) for primitive in solid.primitives for side in range(SIDE + 1)]
    equations = np.array([_equation(primitive, side, centre, radius) for primitive, side in sides])
    first_equal = [np.argmax(np.abs(equations - equation).max(1) < 1e-7) for equation in equations]
    surfaces = np.array(first_equal, np.int32).reshape(-1, SIDE + 1)
    return Compiled(centre, radius, np.array(motions, np.float32)[:, :3], np.array(shapes, np.float32), surfaces, sides)


def true_surface(primitive: Primitive, side: int, pose: Array) -> tuple[str, Surface]:
    """The sense and surface of one side of a primitive, with its solid at `pose`."""
    pose = pose @ primitive.pose
    centre, axis = pose[:3, 3], pose[:3, 2]
    if side != SIDE:
        outward = pose[:3, side // 2] * (1 if side % 2 else -1)
        point = centre + outward * primitive.size[side // 2] / 2
        return "planar", Plane(_vector(point), _vector(-outward if primitive.cut else outward))
    sense, radius, slope = "concave" if primitive.cut else "convex", sum(primitive.radii) / 2, _slope(primitive)
    if primitive.shape == "sphere":
        return sense, Sphere(_vector(centre), radius)
    if slope == 0:
        return sense, Cylinder(_vector(centre), _vector(axis), radius)
    apex = centre - axis * radius / slope
    return sense, Cone(_vector(apex), _vector(axis * np.sign(slope)), math.degrees(math.atan(abs(slope))))


def _vector(array: Array) -> Vector:
    return tuple(array.tolist())


def _slope(primitive: Primitive) -> float:
    return (primitive.radii[1] - primitive.radii[0]) / primitive.size[2]


def _quadric(primitive: Primitive) -> tuple[float, float, float, float]:
    radius, slope = sum(primitive.radii) / 2, _slope(primitive)
    if primitive.shape == "box":
        return 0, 0, 0, -1
    return 1, 1 if primitive.shape == "sphere" else -(slope**2), -2 * radius * slope, -(radius**2)


def _shape_row(primitive: Primitive) -> list[float]:
    # Where the box would only touch the quadric it is widened, so that a ray never seems to enter by it.
    slack = {"box": (1, 1, 1), "sphere": (2, 2, 2)}.get(primitive.shape, (2, 2, 1))
    return [*np.multiply(primitive.size, slack) / 2, *_quadric(primitive), primitive.cut]


def _equation(primitive: Primitive, side: int, centre: Array, radius: float) -> Array:
    """The side as a symmetric 4 x 4 form that is positive outside the material, free of scale and placement."""
    form = np.zeros((4, 4))
    if side == SIDE:
        w, c, d, e = _quadric(primitive)
        form[np.diag_indices(4)], form[2, 3] = (w, w, c, e), d
    else:
        form[side // 2, 3], form[3, 3] = 1 if side % 2 else -1, -primitive.size[side // 2] / 2
    to_primitive = np.linalg.inv(primitive.pose) @ rigid(radius * np.eye(3), centre)
    form = to_primitive.T @ (form + form.T) @ to_primitive
    return form.ravel() / np.linalg.norm(form) * (-1 if primitive.cut else 1)
