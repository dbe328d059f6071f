"""Least-squares normals over the part of a 5 x 5 window that no jump cuts off (Hoffman, sections 2.4 and 2.5).

The points are regressed on their place in the window, which gives two tangents. Under a parallel projection that is
the usual fit of depth to x and y; under any other it is still exact on a plane, and leaves the error along the ray.
"""

from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import Images, Vector, f32, pick, pixels, sqrt, unroll
from gpurange_kernels.runtime.records import In, Out
from gpurange_kernels.vectors import VectorImages, cross, dot, minus, plus, times, vector_at


def mark_open(depth: In[Images], jumps: In[Images], open_: Out[Images]) -> None:
    """1.0 at the returns that are not on a jump."""
    for f, y, x in pixels(depth):
        open_[f, y, x] = pick(is_number(depth[f, y, x]) & (jumps[f, y, x] == 0), 1.0, 0.0)


def _row_weights(open_: Images, f: int, y: int, inner_y: int, x: int) -> tuple[float, float, float, float, float]:
    """A pixel of the outer ring counts only if the pixel between it and the centre does."""
    left, middle, right = open_[f, inner_y, x - 1], open_[f, inner_y, x], open_[f, inner_y, x + 1]
    return (
        open_[f, y, x - 2] * left,
        open_[f, y, x - 1] * left,
        open_[f, y, x] * middle,
        open_[f, y, x + 1] * right,
        open_[f, y, x + 2] * right,
    )


def _row_sums(
    points: VectorImages, f: int, axis: int, y: int, x: int, centre: float, w: tuple[float, float, float, float, float]
) -> tuple[float, float]:
    """One coordinate, less the centre's: its sum over a row, and its first moment along the row."""
    a = pick(w[0] > 0.0, points[f, axis, y, x - 2] - centre, 0.0)
    b = pick(w[1] > 0.0, points[f, axis, y, x - 1] - centre, 0.0)
    c = pick(w[2] > 0.0, points[f, axis, y, x] - centre, 0.0)
    d = pick(w[3] > 0.0, points[f, axis, y, x + 1] - centre, 0.0)
    e = pick(w[4] > 0.0, points[f, axis, y, x + 2] - centre, 0.0)
    return (a + e) + (b + d) + c, 2.0 * (e - a) + (d - b)


def _facing_sensor(normal: Vector, point: Vector, central: bool) -> Vector:
    away = pick(central, dot(normal, point), normal[2]) > 0.0
    return times(normal, pick(away, -1.0, 1.0) / sqrt(dot(normal, normal)))


def fit_normals(points: In[VectorImages], open_: In[Images], central: bool, normals: Out[VectorImages]) -> None:
    """NaN where there is no return, or where the window's pixels lie on a line. u runs along a row, v down."""
    for f, y, x in pixels(open_):
        centre = vector_at(points, f, y, x)
        n, u, v, uu, uv, vv = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        p, up, vp = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
        for dy, inner in unroll(((-2, -1), (-1, -1), (0, 0), (1, 1), (2, 1))):
            w = _row_weights(open_, f, y + dy, y + inner, x)
            row_n, row_u = (w[0] + w[4]) + (w[1] + w[3]) + w[2], 2.0 * (w[4] - w[0]) + (w[3] - w[1])
            n, u, uu = n + row_n, u + row_u, uu + (4.0 * (w[0] + w[4]) + (w[1] + w[3]))
            v, uv, vv = v + f32(dy) * row_n, uv + f32(dy) * row_u, vv + f32(dy * dy) * row_n
            px, ux = _row_sums(points, f, 0, y + dy, x, centre[0], w)
            py, uy = _row_sums(points, f, 1, y + dy, x, centre[1], w)
            pz, uz = _row_sums(points, f, 2, y + dy, x, centre[2], w)
            p, up, vp = plus(p, (px, py, pz)), plus(up, (ux, uy, uz)), plus(vp, times((px, py, pz), f32(dy)))
        # The tangents are combinations of these two covariances, so the normal is normal to both.
        along, down = minus(times(up, n), times(p, u)), minus(times(vp, n), times(p, v))
        spread = (n * uu - u * u) * (n * vv - v * v) - (n * uv - u * v) * (n * uv - u * v)
        normal = times(cross(along, down), pick(spread > 0.0, 1.0, 0.0) / spread)
        normals[f, 0, y, x], normals[f, 1, y, x], normals[f, 2, y, x] = _facing_sensor(normal, centre, central)
