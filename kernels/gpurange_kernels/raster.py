"""Rasterising triangle meshes into depth buffers: one mesh at one pose in each view.

The views' buffers lie end to end in one flat array, so that a launch can draw views of any sizes. A depth is held as
the integer level (depth - near) * gain, so that `atomic_min` keeps the nearest whatever the order of the threads.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.poses import Poses, point_to_sensor, pose_at
from gpurange_kernels.runtime.language import NAN, Array, Vector, atomic_load, atomic_min, cells, f32, i32, pick
from gpurange_kernels.runtime.records import Axes, In, InOut, Out

EMPTY = 2**31 - 1
"""The level of a pixel at which nothing is drawn."""
LEVELS = 2.0**30


class Lens(NamedTuple):
    """An ideal sensor. A point's column is fx * x / z + cx if it is central, and otherwise fx * x + cx."""

    fx: float
    fy: float
    cx: float
    cy: float
    central: float
    """1 for a pinhole, 0 for parallel rays."""


class ScreenPoint(NamedTuple):
    col: float
    row: float
    w: float
    """What is linear across a triangle: inverse depth under a pinhole, and otherwise depth."""


class Vertex(NamedTuple):
    point: Vector


class Band(NamedTuple):
    """One thread's work: every `bands`-th row of a triangle. Only large triangles have more than one band."""

    triangle: int
    first_row: int
    bands: int


class MeshLayout(NamedTuple):
    first_vertex: int
    vertices: int
    first_triangle: int
    first_band: int
    bands: int
    winding: int
    """1 if its triangles turn anticlockwise seen from outside, -1 if clockwise, and 0 to draw both sides."""


class Meshes(NamedTuple):
    """Meshes end to end. Vertices and triangles are numbered within their own mesh."""

    layout: Annotated[Array, Axes("meshes", MeshLayout)]
    vertices: Annotated[Array, Axes("vertices", Vertex)]
    triangles: Annotated[Array, Axes("triangles", 3)]
    bands: Annotated[Array, Axes("bands", Band)]


class ViewLayout(NamedTuple):
    mesh: int
    first_pixel: int
    rows: int
    cols: int


class ViewOptics(NamedTuple):
    lens: Lens
    near: float
    gain: float


ScreenPoints = Annotated[Array, Axes("views", "vertices", ScreenPoint)]
Buffers = Annotated[Array, Axes("pixels")]


class Views(NamedTuple):
    layout: Annotated[Array, Axes("views", ViewLayout)]
    optics: Annotated[Array, Axes("views", ViewOptics)]
    poses: Poses
    """From the mesh to the sensor."""


def project(lens: Lens, point: Vector) -> ScreenPoint:
    """NaN for a point behind a pinhole."""
    x, y, z = point
    central = lens.central > 0.0
    inverse = pick(central, pick(z > 0.0, 1.0 / z, NAN), 1.0)
    return ScreenPoint(x * inverse * lens.fx + lens.cx, y * inverse * lens.fy + lens.cy, pick(central, inverse, z))


def unproject(lens: Lens, col: float, row: float, depth: float) -> Vector:
    reach = pick(lens.central > 0.0, depth, 1.0)
    return (col - lens.cx) * (1.0 / lens.fx) * reach, (row - lens.cy) * (1.0 / lens.fy) * reach, depth


def project_vertices(meshes: In[Meshes], views: In[Views], corners: Out[ScreenPoints]) -> None:
    for view, _, vertex in cells(corners.shape[0], 1, corners.shape[1]):
        mesh = meshes.layout[views.layout[view].mesh]
        if vertex < mesh.vertices:
            point = point_to_sensor(pose_at(views.poses, view), meshes.vertices[mesh.first_vertex + vertex].point)
            corners[view, vertex] = project(views.optics[view].lens, point)


def _covered(low: float, high: float, size: int) -> tuple[int, int]:
    """The range of the whole numbers from `low` to `high` that are indices."""
    start, end = min(max(low, 0.0), f32(size)), min(max(high, -1.0), f32(size - 1))
    return i32(i32(start) + pick(f32(i32(start)) < start, 1, 0)), i32(pick(end < 0.0, 0, i32(end) + 1))


def _sorted_by_row(a: ScreenPoint, b: ScreenPoint) -> tuple[ScreenPoint, ScreenPoint]:
    return (a, b) if a.row <= b.row else (b, a)


def _twice_area(a: ScreenPoint, b: ScreenPoint, c: ScreenPoint) -> float:
    return (b.col - a.col) * (c.row - a.row) - (c.col - a.col) * (b.row - a.row)


def _column_at(upper: ScreenPoint, lower: ScreenPoint, row: float) -> float:
    """Two triangles that share an edge get the same bits, so no pixel falls between them."""
    return upper.col + (lower.col - upper.col) * ((row - upper.row) / max(lower.row - upper.row, 1e-20))


def draw_triangles(
    meshes: In[Meshes],
    views: In[Views],
    corners: In[ScreenPoints],
    most_bands: int,
    identify: bool,
    levels: InOut[Buffers],
    hits: InOut[Buffers],
) -> None:
    """Lower `levels`, EMPTY at first. Run again with `identify`, it lowers `hits` to the triangle that is seen."""
    for index, _, task in cells(corners.shape[0], 1, most_bands):
        view, optics = views.layout[index], views.optics[index]
        mesh = meshes.layout[view.mesh]
        if task < mesh.bands:
            band = meshes.bands[mesh.first_band + task]
            triangle = mesh.first_triangle + band.triangle
            i, j, k = meshes.triangles[triangle, 0], meshes.triangles[triangle, 1], meshes.triangles[triangle, 2]
            first, second, third = corners[index, i], corners[index, j], corners[index, k]
            facing = _twice_area(first, second, third) * (optics.lens.fx * optics.lens.fy)
            if facing * f32(mesh.winding) > 0.0:  # it faces away, so another triangle hides it
                continue
            p, q = _sorted_by_row(first, second)
            r, c = _sorted_by_row(q, third)
            a, b = _sorted_by_row(p, r)  # a, b and c now run from the top down
            area = _twice_area(a, b, c)
            if abs(area) > 1e-12:  # and so not NaN
                across = ((b.w - a.w) * (c.row - a.row) - (c.w - a.w) * (b.row - a.row)) / area
                down = ((c.w - a.w) * (b.col - a.col) - (b.w - a.w) * (c.col - a.col)) / area
                least, greatest = min(a.w, min(b.w, c.w)), max(a.w, max(b.w, c.w))
                top, bottom = _covered(a.row, c.row, view.rows)
                y = top + band.first_row
                while y < bottom:
                    long = _column_at(a, c, f32(y))
                    short = _column_at(a, b, f32(y)) if f32(y) < b.row else _column_at(b, c, f32(y))
                    left, right = _covered(min(long, short), max(long, short), view.cols)
                    start, row_start = a.w + down * (f32(y) - a.row), view.first_pixel + y * view.cols
                    for x in range(left, right):
                        w = min(max(start + across * (f32(x) - a.col), least), greatest)
                        depth = pick(optics.lens.central > 0.0, 1.0 / w, w)
                        level = i32(min(max((depth - optics.near) * optics.gain, 0.0), LEVELS))
                        if not identify:
                            atomic_min(levels[row_start + x], level)
                        elif level == atomic_load(levels[row_start + x]):
                            atomic_min(hits[row_start + x], band.triangle)
                    y += band.bands
