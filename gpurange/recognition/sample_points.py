"""The few points of a region that poses are fitted to: some of every face, and some of its occluding edges."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.ragged import Ragged, rows_of
from gpurange.recognition.region_image import LOOSE, RegionImage, RegionTables, image_in
from gpurange.recognition.resampling import unprojected
from gpurange_kernels.hypotheses import RegionGeometry, SamplePoint
from gpurange_kernels.raster import Lens
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector, pick, u32
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.vectors import cross, dot, minus, plus, times, unit

_REACH = 2  # cells, of the window that gives a normal
_LEAST_SPREAD = 10  # the determinant of the scatter of a window's cells, below which they are too few or in a line
_PAST_THE_EDGE, _DOWN_THE_WALL = 0.4, 0.7  # cells from an outline cell's middle to its point on the wall
_STRAIGHT = 9  # a straight outline pulls the window's centre of mass off by 15 cells in all; a speck pulls it by 1
_ORDERS = 256  # steps in which the points are sorted by their chance
_NO_POINTS = np.zeros(0, np.float32)
Points = Annotated[Any, Axes("points", SamplePoint)]


class SamplePoints(NamedTuple):
    """Ordered so that any first few are a fair sample."""

    points: Points
    faces: Array
    cells: Array
    """Where each lies in the flattened region image."""
    face_count: int


class SampleTable(NamedTuple):
    """The SamplePoints of a batch's regions, end to end."""

    points: Points
    faces: Array
    cells: Array
    starts: Array
    """Where each region's begin, and where the last end."""

    def split(self, images: Sequence[RegionImage]) -> list[SamplePoints]:
        runs = itertools.starmap(slice, itertools.pairwise(self.starts.tolist()))
        return [
            SamplePoints(self.points[run], self.faces[run], self.cells[run], len(image.cells))
            for run, image in zip(runs, images, strict=True)
        ]


def find_sample_points(images: Sequence[RegionImage], regions: RegionTables) -> SampleTable:
    """`regions` are the tables of these images."""
    scattered = [one.points.ravel() if one.resampled.scattering else _NO_POINTS for one in images]
    return _find_all(regions, Ragged.of(scattered, np.float32))


@host
def _find_all(regions: RegionTables, scattered_points: Ragged) -> SampleTable:
    """A region has no `scattered_points` if its points follow from its depths."""
    wanted, room = np.empty(len(regions.layout), np.int64), 0
    for r in range(len(wanted)):
        cells = rows_of(regions.face_cells, r)
        of_a_crowd = cells.sum() // parameters.CELLS_A_SAMPLE_POINT if regions.facts[r].is_crowd else 0
        wanted[r] = max(of_a_crowd, parameters.SAMPLE_POINTS)
        room += 2 * wanted[r] + len(cells)
    all_points: Points = np.empty((room, width(SamplePoint)), np.float32)
    all_faces, all_cells, starts = (
        np.empty(room, np.int32),
        np.empty(room, np.int64),
        np.zeros(len(wanted) + 1, np.int64),
    )
    for r in range(len(wanted)):
        layout, geometry, stored = regions.layout[r], regions.geometry[r], rows_of(scattered_points, r)
        faces, bounds = image_in(regions.faces, layout), regions.facts[r].bounds
        if len(stored):
            points = stored.reshape(3, layout.rows, layout.cols)
        else:
            points = unprojected(image_in(regions.depth, layout), geometry.lens)
        found: Points
        found, places, order = _find(points, faces, rows_of(regions.face_cells, r), wanted[r], geometry, bounds)
        for i in range(len(order)):
            row, place = starts[r] + i, places[order[i]]
            all_points[row] = found[order[i]]
            all_faces[row], all_cells[row] = regions.faces[layout.first_cell + place], place
        starts[r + 1] = starts[r] + len(order)
    return SampleTable(all_points[: starts[-1]], all_faces[: starts[-1]], all_cells[: starts[-1]], starts)


def _find(
    points: Array, faces: Array, cells: Array, count: int, geometry: RegionGeometry, bounds: tuple[float, ...]
) -> tuple[Array, Array, Array]:
    """About `count` points in reading order, their places in the image, and the order that makes any first few fair."""
    lens, tolerance, cell = geometry.lens, geometry.tolerance, geometry.cell
    # A face's share goes with the root of its size, since small faces are what fix a pose and tell parts apart.
    roots, rates = np.sqrt(cells[LOOSE:] + 1e-9), np.zeros(len(cells))
    # The loose cells count as one: under a sensor that blurs its edges, they are all that shows of the walls.
    rates[LOOSE:] = count / (roots * roots.sum())
    outline_rate = min(parameters.OUTLINE_RATE * count / max(cells.sum(), 1), 1.0)
    found: Points = np.empty((2 * count + len(cells), width(SamplePoint)), np.float32)
    places, orders, total = np.empty(len(found), np.int64), np.empty(len(found), np.int64), 0
    depth, jump = points[2], 2 * tolerance
    top, bottom = max(int(bounds[0]), _REACH), min(int(bounds[2]) + 1, faces.shape[0] - _REACH)
    left, right = max(int(bounds[1]), _REACH), min(int(bounds[3]) + 1, faces.shape[1] - _REACH)
    edges, drawn = np.empty(max(right - left, 0), np.bool_), np.empty(max(right - left, 0), np.int64)
    for y in range(top, bottom):
        _mark_edges(depth, faces, y, left, jump, edges)
        for i in range(_draw(faces, y, left, edges, rates, outline_rate, drawn)):
            if total == len(found):
                break
            x, at_edge = left + drawn[i], edges[drawn[i]]
            rate, chance = outline_rate if at_edge else rates[faces[y, x]], _chance(y, x)
            point = _point(points, y, x)
            ray = point if lens.central else (0.0, 0.0, 1.0)
            normal = _normal(points, faces, y, x, ray, tolerance)
            if at_edge and dot(normal, normal) > 0:
                sight = unit(ray)
                outward = _outward(depth, faces, y, x, jump, lens, sight)
                if dot(outward, outward) == 0:
                    continue
                if -dot(normal, sight) > parameters.FACING:
                    # The wall is taken to be square to the surface, just past the cell.
                    past = _PAST_THE_EDGE * _cell_length(lens, outward)
                    outward = unit(minus(outward, times(normal, dot(outward, normal))))
                    point = plus(point, times(minus(times(outward, past), times(normal, _DOWN_THE_WALL)), cell))
                normal = outward
            if dot(normal, normal) > 0:
                found[total] = SamplePoint(point, normal, 1.0 * at_edge)
                places[total], orders[total] = y * faces.shape[1] + x, int(chance / min(rate, 1.0) * _ORDERS)
                total += 1
    return found, places, _counting_sort(orders[:total])


def _cell_length(lens: Lens, direction: Vector) -> float:
    """Along a direction across the line of sight, in mean widths of a cell. A profiler's cells are seldom square."""
    aspect, across, down = abs(lens.fy / lens.fx), direction[0] ** 2, direction[1] ** 2
    return math.sqrt((across * aspect + down / aspect) / (across + down))


def _counting_sort(keys: Array) -> Array:
    starts, order = np.zeros(_ORDERS + 1, np.int64), np.empty(len(keys), np.int64)
    for key in keys:
        starts[key + 1] += 1
    starts = starts.cumsum()
    for i in range(len(keys)):
        order[starts[keys[i]]] = i
        starts[keys[i]] += 1
    return order


def _chance(y: int, x: int) -> float:
    """Evenly spread from 0 to 1, with neighbouring cells far apart (Roberts' sequence)."""
    return ((y * 37345 + x * 49471 + 12345) & 0xFFFF) / 65536


@borrowing
def _point(points: Array, y: int, x: int) -> Vector:
    return np.float64(points[0, y, x]), np.float64(points[1, y, x]), np.float64(points[2, y, x])


@borrowing
def _mark_edges(depth: Array, faces: Array, y: int, left: int, jump: float, edges: Array) -> None:
    """For a stretch of a row, whether the surface ends beside each cell. With no branch, the loop vectorises."""
    above, line, below = depth[y - 1][left:], depth[y][left - 1 :], depth[y + 1][left:]
    faces_above, faces_line, faces_below = faces[y - 1][left:], faces[y][left - 1 :], faces[y + 1][left:]
    for i in range(len(edges)):
        west, here, east = line[i], line[i + 1], line[i + 2]
        is_inner = (faces_line[i] > 0) & (faces_line[i + 2] > 0) & (faces_above[i] > 0) & (faces_below[i] > 0)
        along_row = _continues(west, here, east, jump) & _continues(east, here, west, jump)
        along_column = _continues(above[i], here, below[i], jump) & _continues(below[i], here, above[i], jump)
        edges[i] = not (is_inner & along_row & along_column)


def _continues(before: float, here: float, after: float, jump: float) -> bool:
    """Whether the next depth is no farther than the slope before it leads one to expect."""
    slope = here - before
    return after - here < jump + pick(slope > 0, 2.0 * slope, 0.0)


@borrowing
def _draw(faces: Array, y: int, left: int, edges: Array, rates: Array, outline_rate: float, drawn: Array) -> int:
    """Write which cells of a stretch of a row are sampled, and return how many are."""
    line, count = faces[y][left:], 0
    for i in range(len(edges)):
        rate = rates[line[i]]
        drawn[count] = i
        count += (rate > 0) & (_chance(y, left + i) < pick(edges[i], outline_rate, rate))
    return count


@borrowing
def _normal(points: Array, faces: Array, y: int, x: int, ray: Vector, tolerance: float) -> Vector:
    """A unit vector toward the sensor, from the face's cells in the window. 0 if they are few, or the cell strays.

    A cell is u columns and v rows from the middle. The sums are of 1, u, v and their products, and of the points'
    offsets times 1, u and v. Unsigned indices spare Numba its test for negative ones.
    """
    n = su = sv = suu = suv = svv = 0
    total = along_u = along_v = (0.0, 0.0, 0.0)
    centre, face = _point(points, y, x), faces[y, x]
    for v in range(-_REACH, _REACH + 1):
        row, in_row, u_of_row, row_total = u32(y + v), 0, 0, (0.0, 0.0, 0.0)
        for u in range(-_REACH, _REACH + 1):
            if faces[row, u32(x + u)] == face:
                offset = minus(_point(points, row, u32(x + u)), centre)
                in_row, u_of_row, suu = in_row + 1, u_of_row + u, suu + u * u
                row_total, along_u = plus(row_total, offset), plus(along_u, times(offset, u))
        n, su, sv, suv, svv = n + in_row, su + u_of_row, sv + v * in_row, suv + v * u_of_row, svv + v * v * in_row
        total, along_v = plus(total, row_total), plus(along_v, times(row_total, v))
    # The two least-squares tangents are mixtures of these two covariances, so their cross products are parallel.
    # Each covariance here is times n², which saves dividing.
    normal = cross(minus(times(along_u, n), times(total, su)), minus(times(along_v, n), times(total, sv)))
    spread = (n * suu - su * su) * (n * svv - sv * sv) - (n * suv - su * sv) ** 2
    if spread < _LEAST_SPREAD * n * n or dot(normal, normal) == 0:
        return 0.0, 0.0, 0.0
    normal = times(unit(normal), -1.0 if dot(normal, ray) > 0 else 1.0)
    return normal if abs(dot(normal, total)) < n * tolerance else (0.0, 0.0, 0.0)


@borrowing
def _outward(depth: Array, faces: Array, y: int, x: int, jump: float, lens: Lens, sight: Vector) -> Vector:
    """A unit vector across the outline and the line of sight. 0 beside a mere speck, or a nearer thing's shadow."""
    across = down = 0.0
    face, farther = faces[y, x], depth[y, x] + jump
    for v in range(-_REACH, _REACH + 1):
        for u in range(-_REACH, _REACH + 1):
            cell = u32(y + v), u32(x + u)
            is_beyond = (faces[cell] == 0) | ((faces[cell] != face) & (depth[cell] > farther))
            across, down = across + u * is_beyond, down + v * is_beyond
    length = math.hypot(across, down)
    if length < _STRAIGHT:
        return 0.0, 0.0, 0.0
    for step in range(2, parameters.WIDEST_SHADOW):
        row, col = round(y + step * down / length), round(x + step * across / length)
        if not (0 <= row < depth.shape[0] and 0 <= col < depth.shape[1]):
            break
        if depth[row, col] == depth[row, col]:
            if faces[row, col] == faces[y, x] or depth[row, col] < depth[y, x] - jump:
                return 0.0, 0.0, 0.0
            break
    across, down = across * lens.fx, down * lens.fy
    return unit((across, down, -(across * sight[0] + down * sight[1]) / sight[2]))
