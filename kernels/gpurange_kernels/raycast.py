"""Ray casting into a depth buffer: each kernel draws one thing, where it is nearer than what the buffer holds.

`rays` is (3, rows, cols). `depth` (infinite where empty) and `hits` (the surface seen) are (frames, rows, cols), with
no margin. A primitive is a box about its origin cut down to w (x² + y²) + c z² + d z + e <= 0.
"""

from gpurange_kernels.runtime.language import INF, Array, Vector, cells, pick, sqrt
from gpurange_kernels.vectors import dot, plus, times

# Columns of `shapes`.
HALF_SIZE, W, C, D, E, CUT = 0, 3, 4, 5, 6, 7
SIDE = 6
"""Columns of `surfaces` are the sides -x, +x, -y, +y, -z, +z of the box, then this one for the quadric."""

Span = tuple[float, int, float, int]
"""The depth at which a ray enters and the side that it enters by, then the same for leaving."""


def turned(motions: Array, i: int, v: Vector) -> Vector:
    x, y, z = v
    return (
        motions[i, 0, 0] * x + motions[i, 0, 1] * y + motions[i, 0, 2] * z,
        motions[i, 1, 0] * x + motions[i, 1, 1] * y + motions[i, 1, 2] * z,
        motions[i, 2, 0] * x + motions[i, 2, 1] * y + motions[i, 2, 2] * z,
    )


def moved(motions: Array, i: int, point: Vector) -> Vector:
    x, y, z = turned(motions, i, point)
    return x + motions[i, 0, 3], y + motions[i, 1, 3], z + motions[i, 2, 3]


def along(start: Vector, direction: Vector, t: float) -> Vector:
    return plus(start, times(direction, t))


def ray_of(rays: Array, central: bool, y: int, x: int) -> tuple[Vector, Vector]:
    """The point at depth 0, and the step for each unit of depth."""
    u, v = rays[0, y, x], rays[1, y, x]
    start = (pick(central, 0.0, u), pick(central, 0.0, v), 0.0)
    return start, (pick(central, u, 0.0), pick(central, v, 0.0), rays[2, y, x])


def narrowed(span: Span, enter: float, enter_side: int, leave: float, leave_side: int) -> Span:
    first, first_side, last, last_side = span
    return (
        pick(enter > first, enter, first),
        pick(enter > first, enter_side, first_side),
        pick(leave < last, leave, last),
        pick(leave < last, leave_side, last_side),
    )


def within_slab(span: Span, start: float, step: float, half: float, side: int) -> Span:
    low, high = (-half - start) / step, (half - start) / step
    rising = low < high
    enter_side, leave_side = pick(rising, side, side + 1), pick(rising, side + 1, side)
    return narrowed(span, pick(rising, low, high), enter_side, pick(rising, high, low), leave_side)


def quadric_at(shapes: Array, i: int, point: Vector) -> float:
    x, y, z = point
    return shapes[i, W] * (x * x + y * y) + (shapes[i, C] * z + shapes[i, D]) * z + shapes[i, E]


def within_quadric(span: Span, shapes: Array, i: int, start: Vector, step: Vector) -> Span:
    x, y, z = start
    u, v, w = step
    a = shapes[i, W] * (u * u + v * v) + shapes[i, C] * w * w
    b = shapes[i, W] * (x * u + y * v) + (shapes[i, C] * z + 0.5 * shapes[i, D]) * w
    c = quadric_at(shapes, i, start)
    discriminant = b * b - a * c
    enter, leave = -INF, INF
    if a == 0.0 and b == 0.0:  # a box, or a ray along a cylinder
        enter = pick(c > 0.0, INF, -INF)
    elif discriminant < 0.0:
        enter = pick(a < 0.0, -INF, INF)
    else:
        root = sqrt(discriminant)
        q = pick(b < 0.0, root - b, -root - b)  # no cancellation
        inward, outward = pick(b < 0.0, c / q, q / a), pick(b < 0.0, q / a, c / q)
        opening = shapes[i, D] * w < 0.0  # a steep ray meets both nappes of a cone; ours is the one that z = 0 cuts
        enter = pick((a > 0.0) | opening, inward, -INF)
        leave = pick((a > 0.0) | (not opening), outward, INF)
    return narrowed(span, enter, SIDE, leave, SIDE)


def crossing(motions: Array, shapes: Array, i: int, origin: Vector, direction: Vector) -> Span:
    start, step = moved(motions, i, origin), turned(motions, i, direction)
    span = (-INF, SIDE, INF, SIDE)
    in_x = within_slab(span, start[0], step[0], shapes[i, HALF_SIZE], 0)
    in_y = within_slab(in_x, start[1], step[1], shapes[i, HALF_SIZE + 1], 2)
    in_z = within_slab(in_y, start[2], step[2], shapes[i, HALF_SIZE + 2], 4)
    return within_quadric(in_z, shapes, i, start, step)


def is_material(motions: Array, shapes: Array, point: Vector) -> bool:
    """The last primitive that holds the point decides."""
    material = False
    for i in range(shapes.shape[0]):
        x, y, z = moved(motions, i, point)
        boxed = (abs(x) <= shapes[i, HALF_SIZE]) & (abs(y) <= shapes[i, HALF_SIZE + 1])
        if boxed & (abs(z) <= shapes[i, HALF_SIZE + 2]) & (quadric_at(shapes, i, (x, y, z)) <= 0.0):
            material = shapes[i, CUT] == 0.0
    return material


def cast_solid(
    rays: Array,
    central: bool,
    views: Array,
    radius: float,
    motions: Array,
    shapes: Array,
    surfaces: Array,
    depth: Array,
    hits: Array,
) -> None:
    """views: (frames, 3, 4), sensor to solid, which lies within `radius` of its origin. motions: solid to primitive.

    A ray first meets material where it enters an added primitive or leaves a cut one, with material just behind.
    """
    for f, y, x in cells(depth.shape[0], depth.shape[1], depth.shape[2]):
        start, step = ray_of(rays, central, y, x)
        far, direction = moved(views, f, start), turned(views, f, step)
        middle = -dot(far, direction) / dot(direction, direction)
        origin = along(far, direction, middle)  # close to the solid, or float32 would not do
        if dot(origin, origin) <= radius * radius:
            for i in range(shapes.shape[0]):
                enter, enter_side, leave, leave_side = crossing(motions, shapes, i, origin, direction)
                cut = shapes[i, CUT] != 0.0
                t = pick(cut, leave, enter)
                seen = (enter < leave) & (middle + t < depth[f, y, x]) & ((middle + t > 0.0) | (not central))
                if seen and is_material(motions, shapes, along(origin, direction, t + 1e-4 * radius)):
                    depth[f, y, x] = middle + t
                    hits[f, y, x] = surfaces[i, pick(cut, leave_side, enter_side)]


def cast_plane(rays: Array, central: bool, plane: Array, surface: int, depth: Array, hits: Array) -> None:
    """plane: a normal, then its dot product with any point of the plane."""
    for f, y, x in cells(depth.shape[0], depth.shape[1], depth.shape[2]):
        start, step = ray_of(rays, central, y, x)
        normal = (plane[0], plane[1], plane[2])
        t = (plane[3] - dot(normal, start)) / dot(normal, step)
        if (abs(t) < INF) & (t < depth[f, y, x]) & ((t > 0.0) | (not central)):
            depth[f, y, x] = t
            hits[f, y, x] = surface
