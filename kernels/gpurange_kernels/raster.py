"""Drawing triangle meshes into depth buffers, one mesh at one pose in each.

The meshes lie end to end in `vertices` and `triangles`; a row of `spans` says where. A depth is held as the integer
(depth - near) * gain, so that `atomic_min` keeps the nearest whatever the order of the threads.
"""

from gpurange_kernels.raycast import moved
from gpurange_kernels.runtime.language import NAN, Array, Vector, atomic_load, atomic_min, cells, f32, i32, pick
from gpurange_kernels.vectors import triple_at

FIRST_VERTEX, VERTICES, FIRST_TRIANGLE, TRIANGLES = range(4)
EMPTY = 2**31 - 1
LEVELS = 2.0**30


def on_screen(point: Vector, lens: Array, central: bool) -> Vector:
    """Column, row, and what is linear across a triangle: inverse depth, or depth. lens: fx, fy, cx, cy."""
    x, y, z = point
    inverse = pick(central, pick(z > 0.0, 1.0 / z, NAN), 1.0)
    return x * inverse * lens[0] + lens[2], y * inverse * lens[1] + lens[3], pick(central, inverse, z)


def project_vertices(
    vertices: Array, spans: Array, meshes: Array, poses: Array, lens: Array, central: bool, corners: Array
) -> None:
    """poses: (views, 3, 4), mesh to sensor. corners: (views, vertices, 3)."""
    for f, _, i in cells(corners.shape[0], 1, corners.shape[1]):
        if i < spans[meshes[f], VERTICES]:
            point = moved(poses, f, triple_at(vertices, spans[meshes[f], FIRST_VERTEX] + i, 0))
            corners[f, i, 0], corners[f, i, 1], corners[f, i, 2] = on_screen(point, lens, central)


def _corner(corners: Array, f: int, i: int) -> Vector:
    return corners[f, i, 0], corners[f, i, 1], corners[f, i, 2]


def _covered(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of the whole numbers from `low` to `high` that are indices."""
    start, end = min(max(low, 0.0), f32(size)), min(max(high, -1.0), f32(size - 1))
    return i32(i32(start) + pick(f32(i32(start)) < start, 1, 0)), i32(pick(end < 0.0, 0, i32(end) + 1))


def _sorted_by_row(a: Vector, b: Vector) -> tuple[Vector, Vector]:
    return (a, b) if a[1] <= b[1] else (b, a)


def _column_at(upper: Vector, lower: Vector, row: float) -> float:
    """Two triangles that share an edge get the same bits, so no pixel falls between them."""
    return upper[0] + (lower[0] - upper[0]) * ((row - upper[1]) / max(lower[1] - upper[1], 1e-20))


def draw_triangles(
    triangles: Array,
    spans: Array,
    meshes: Array,
    corners: Array,
    most: int,
    central: bool,
    near: float,
    gain: float,
    identify: bool,
    levels: Array,
    hits: Array,
) -> None:
    """Lower `levels`, EMPTY at first. Run again with `identify`, it lowers `hits` to the triangle that is seen."""
    for f, _, t in cells(levels.shape[0], 1, most):
        if t < spans[meshes[f], TRIANGLES]:
            i = spans[meshes[f], FIRST_TRIANGLE] + t
            p, q = _sorted_by_row(_corner(corners, f, triangles[i, 0]), _corner(corners, f, triangles[i, 1]))
            r, c = _sorted_by_row(q, _corner(corners, f, triangles[i, 2]))
            a, b = _sorted_by_row(p, r)
            area = (b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])
            if abs(area) > 1e-12:  # and so not NaN
                across = ((b[2] - a[2]) * (c[1] - a[1]) - (c[2] - a[2]) * (b[1] - a[1])) / area
                down = ((c[2] - a[2]) * (b[0] - a[0]) - (b[2] - a[2]) * (c[0] - a[0])) / area
                least, greatest = min(a[2], min(b[2], c[2])), max(a[2], max(b[2], c[2]))
                top, bottom = _covered(a[1], c[1], levels.shape[1])
                for y in range(top, bottom):
                    long = _column_at(a, c, f32(y))
                    short = _column_at(a, b, f32(y)) if f32(y) < b[1] else _column_at(b, c, f32(y))
                    left, right = _covered(min(long, short), max(long, short), levels.shape[2])
                    start = a[2] + down * (f32(y) - a[1])
                    for x in range(left, right):
                        w = min(max(start + across * (f32(x) - a[0]), least), greatest)
                        level = i32(min(max((pick(central, 1.0 / w, w) - near) * gain, 0.0), LEVELS))
                        if not identify:
                            atomic_min(levels[f, y, x], level)
                        elif level == atomic_load(levels[f, y, x]):
                            atomic_min(hits[f, y, x], i32(t))
