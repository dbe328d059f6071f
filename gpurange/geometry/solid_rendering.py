"""A solid as the ray caster takes it, and the true surface behind each number that the caster writes."""

import functools
import math
from typing import NamedTuple

import numpy as np

from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive, Solid
from gpurange.geometry.surfaces import Cone, Cylinder, Plane, Sphere, Surface
from gpurange_kernels.raycast import QUADRIC_SIDE, SIDES, Quadric, Shape, SolidTables
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import pack

_SAME_SURFACE = 1e-7  # between the normalised equations of two sides that are flush


class Side(NamedTuple):
    primitive: Primitive
    number: int
    """As `raycast` numbers a primitive's sides."""


class CompiledSolid(NamedTuple):
    centre: Array
    """Of the solid's bounds. It is the origin of `tables`."""
    tables: SolidTables
    """Its `surfaces` are indices into `sides`. Flush sides of several primitives are one surface."""
    sides: list[Side]

    def uploaded(self, device: Device, first_surface: int) -> SolidTables:
        """The tables on a device, with the surfaces numbered from `first_surface`."""
        return self.tables._replace(
            to_primitive=device.upload(self.tables.to_primitive),
            shapes=device.upload(self.tables.shapes),
            surfaces=device.upload(self.tables.surfaces + first_surface),
        )


@functools.lru_cache(maxsize=128)
def compiled(solid: Solid) -> CompiledSolid:
    low, high = solid.bounds
    centre, radius = (low + high) / 2, 0.501 * float(np.linalg.norm(high - low))  # a little over half the diagonal
    to_primitive = [np.linalg.inv(primitive.pose) @ rigid(np.eye(3), centre) for primitive in solid.primitives]
    sides = [Side(primitive, number) for primitive in solid.primitives for number in range(SIDES)]
    equations = np.array([_equation(primitive, number, centre, radius) for primitive, number in sides])
    first_equal = [np.argmax(np.abs(equations - equation).max(1) < _SAME_SURFACE) for equation in equations]
    tables = SolidTables(
        radius=radius,
        to_primitive=np.array(to_primitive, np.float32)[:, :3],
        shapes=np.array([pack(_shape(primitive), np.float32) for primitive in solid.primitives]),
        surfaces=np.array(first_equal, np.int32).reshape(-1, SIDES),
    )
    return CompiledSolid(centre, tables, sides)


def true_surface(primitive: Primitive, side: int, pose: Array) -> tuple[str, Surface]:
    """The sense and surface of one side of a primitive, with its solid at `pose`."""
    pose = pose @ primitive.pose
    centre, axis = pose[:3, 3], pose[:3, 2]
    if side != QUADRIC_SIDE:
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
    """The growth of the radius with z."""
    bottom, top = primitive.radii
    return (top - bottom) / primitive.size[2]


def _quadric(primitive: Primitive) -> Quadric:
    radius, slope = sum(primitive.radii) / 2, _slope(primitive)
    if primitive.shape == "box":  # everywhere
        return Quadric(radial=0, axial=0, linear=0, constant=-1)
    if primitive.shape == "sphere":
        return Quadric(radial=1, axial=1, linear=0, constant=-(radius**2))
    # x² + y² <= (radius + slope z)²
    return Quadric(radial=1, axial=-(slope**2), linear=-2 * radius * slope, constant=-(radius**2))


def _shape(primitive: Primitive) -> Shape:
    # Where the box would only touch the quadric it is widened, so that a ray never seems to enter by it.
    widening = {"box": (1, 1, 1), "sphere": (2, 2, 2)}.get(primitive.shape, (2, 2, 1))
    return Shape(_vector(np.multiply(primitive.size, widening) / 2), _quadric(primitive), primitive.cut)


def _equation(primitive: Primitive, side: int, centre: Array, radius: float) -> Array:
    """The side as a symmetric 4 x 4 form that is positive outside the material, free of scale and placement."""
    form = np.zeros((4, 4))
    if side == QUADRIC_SIDE:
        quadric = _quadric(primitive)
        np.fill_diagonal(form, (quadric.radial, quadric.radial, quadric.axial, quadric.constant))
        form[2, 3] = quadric.linear
    else:
        form[side // 2, 3], form[3, 3] = 1 if side % 2 else -1, -primitive.size[side // 2] / 2
    to_primitive = np.linalg.inv(primitive.pose) @ rigid(radius * np.eye(3), centre)
    form = to_primitive.T @ (form + form.T) @ to_primitive
    return form.ravel() / np.linalg.norm(form) * (-1 if primitive.cut else 1)
