"""Ray casting into a depth buffer: each kernel draws one thing, where it is nearer than what the buffer holds.

A solid is a sequence of convex primitives, each added or cut (constructive solid geometry). A primitive is a box about
its origin, intersected with the inside of a quadric of revolution about z.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.poses import Poses, moved, turned
from gpurange_kernels.rays import along, ray_start, ray_step
from gpurange_kernels.runtime.language import INF, Array, Vector, cells, pick, sqrt
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.vectors import cross, dot

QUADRIC_SIDE = 6
"""A primitive's sides 0 to 5 are -x, +x, -y, +y, -z and +z of its box. This is the last."""
SIDES = QUADRIC_SIDE + 1
_JUST_BEHIND = 1e-4  # of the solid's radius: above float32's rounding, and thinner than any wall that matters


class Quadric(NamedTuple):
    """The points at which radial (x² + y²) + axial z² + linear z + constant <= 0."""

    radial: float
    axial: float
    linear: float
    constant: float


class Shape(NamedTuple):
    """A primitive in its own frame."""

    half_size: Vector
    quadric: Quadric
    cut: float
    """1 if it removes material, 0 if it adds it."""


class Span(NamedTuple):
    """The part of a ray that is inside something, and the sides that it passes. It is empty unless enter < leave."""

    enter: float
    enter_side: int
    leave: float
    leave_side: int


class PlaneEquation(NamedTuple):
    """normal · x = offset."""

    normal: Vector
    offset: float


Rays = Annotated[Array, Axes(3, "rows", "cols")]
Buffer = Annotated[Array, Axes("frames", "rows", "cols")]
"""With no margin. A depth buffer is infinite where it is empty."""
Shapes = Annotated[Array, Axes("primitives", Shape)]


class SolidTables(NamedTuple):
    radius: float
    """The solid lies within this of its origin."""
    to_primitive: Poses
    """From the solid's frame."""
    shapes: Shapes
    surfaces: Annotated[Array, Axes("primitives", SIDES)]
    """The number to write for each side."""


def _ray_of(rays: Rays, central: bool, y: int, x: int) -> tuple[Vector, Vector]:
    """Its start and its step."""
    ray = (rays[0, y, x], rays[1, y, x], rays[2, y, x])
    return ray_start(ray, central), ray_step(ray, central)


def _intersection(a: Span, b: Span) -> Span:
    later, earlier = b.enter > a.enter, b.leave < a.leave
    return Span(
        enter=pick(later, b.enter, a.enter),
        enter_side=pick(later, b.enter_side, a.enter_side),
        leave=pick(earlier, b.leave, a.leave),
        leave_side=pick(earlier, b.leave_side, a.leave_side),
    )


def _in_slab(start: float, step: float, half_size: float, low_side: int) -> Span:
    """Between two opposite sides of a box. `start` and `step` are the ray's along that axis."""
    at_low, at_high = (-half_size - start) / step, (half_size - start) / step
    rising = at_low < at_high
    return Span(
        enter=pick(rising, at_low, at_high),
        enter_side=pick(rising, low_side, low_side + 1),
        leave=pick(rising, at_high, at_low),
        leave_side=pick(rising, low_side + 1, low_side),
    )


def _quadric_at(quadric: Quadric, point: Vector) -> float:
    x, y, z = point
    return quadric.radial * (x * x + y * y) + (quadric.axial * z + quadric.linear) * z + quadric.constant


def _in_quadric(quadric: Quadric, start: Vector, step: Vector) -> Span:
    """Along the ray start + t step, the quadric's value is a t² + 2 b t + c. The ray is inside where that is <= 0."""
    x, y, z = start
    u, v, w = step
    a = quadric.radial * (u * u + v * v) + quadric.axial * w * w
    b = quadric.radial * (x * u + y * v) + (quadric.axial * z + 0.5 * quadric.linear) * w
    c = _quadric_at(quadric, start)
    discriminant = b * b - a * c
    enter, leave = -INF, INF
    if a == 0.0 and b == 0.0:  # a box, or a ray along a cylinder
        enter = pick(c > 0.0, INF, -INF)
    elif discriminant < 0.0:  # no crossing: inside throughout, or nowhere
        enter = pick(a < 0.0, -INF, INF)
    else:
        root = sqrt(discriminant)
        q = pick(b < 0.0, root - b, -root - b)  # the roots are q / a and c / q, neither with cancellation
        inward, outward = pick(b < 0.0, c / q, q / a), pick(b < 0.0, q / a, c / q)
        opening = quadric.linear * w < 0.0  # a steep ray meets both nappes of a cone; ours is the one that z = 0 cuts
        enter = pick((a > 0.0) | opening, inward, -INF)
        leave = pick((a > 0.0) | (not opening), outward, INF)
    return Span(enter, QUADRIC_SIDE, leave, QUADRIC_SIDE)


def _in_primitive(shape: Shape, start: Vector, step: Vector) -> Span:
    whole_ray = Span(-INF, QUADRIC_SIDE, INF, QUADRIC_SIDE)
    in_x = _intersection(whole_ray, _in_slab(start[0], step[0], shape.half_size[0], 0))
    in_xy = _intersection(in_x, _in_slab(start[1], step[1], shape.half_size[1], 2))
    in_box = _intersection(in_xy, _in_slab(start[2], step[2], shape.half_size[2], 4))
    return _intersection(in_box, _in_quadric(shape.quadric, start, step))


def _is_material(to_primitive: Poses, shapes: Shapes, point: Vector) -> bool:
    """The last primitive that holds the point decides."""
    material = False
    for i in range(len(shapes)):
        x, y, z = moved(to_primitive, i, point)
        shape = shapes[i]
        in_box = (abs(x) <= shape.half_size[0]) & (abs(y) <= shape.half_size[1]) & (abs(z) <= shape.half_size[2])
        if in_box & (_quadric_at(shape.quadric, (x, y, z)) <= 0.0):
            material = shape.cut == 0.0
    return material


def cast_solid(
    rays: In[Rays],
    central: bool,
    to_solid: In[Poses],
    solid: In[SolidTables],
    depth: InOut[Buffer],
    hits: Out[Buffer],
) -> None:
    """`to_solid` is from the sensor's frame, one for each frame. `hits` gets the number of the surface seen.

    A ray first meets material where it enters an added primitive or leaves a cut one, with material just behind.
    """
    for f, y, x in cells(depth.shape[0], depth.shape[1], depth.shape[2]):
        start, step = _ray_of(rays, central, y, x)
        sensor, direction = moved(to_solid, f, start), turned(to_solid, f, step)
        moment = cross(sensor, direction)  # its length over the direction's is the ray's distance from the origin
        if dot(moment, moment) <= solid.radius * solid.radius * dot(direction, direction):
            closest = -dot(sensor, direction) / dot(direction, direction)
            origin = along(sensor, direction, closest)  # start from beside the solid, or float32 would not do
            for i in range(len(solid.shapes)):
                shape = solid.shapes[i]
                span = _in_primitive(
                    shape, moved(solid.to_primitive, i, origin), turned(solid.to_primitive, i, direction)
                )
                cut = shape.cut != 0.0
                t = pick(cut, span.leave, span.enter)
                hit = closest + t
                visible = (span.enter < span.leave) & (hit < depth[f, y, x]) & ((hit > 0.0) | (not central))
                behind = along(origin, direction, t + _JUST_BEHIND * solid.radius)
                if visible and _is_material(solid.to_primitive, solid.shapes, behind):
                    depth[f, y, x] = hit
                    hits[f, y, x] = solid.surfaces[i, pick(cut, span.leave_side, span.enter_side)]


def cast_plane(
    rays: In[Rays], central: bool, plane: PlaneEquation, surface: int, depth: InOut[Buffer], hits: Out[Buffer]
) -> None:
    """`hits` gets the number `surface` where the plane is seen."""
    for f, y, x in cells(depth.shape[0], depth.shape[1], depth.shape[2]):
        start, step = _ray_of(rays, central, y, x)
        t = (plane.offset - dot(plane.normal, start)) / dot(plane.normal, step)
        if (abs(t) < INF) & (t < depth[f, y, x]) & ((t > 0.0) | (not central)):
            depth[f, y, x] = t
            hits[f, y, x] = surface
