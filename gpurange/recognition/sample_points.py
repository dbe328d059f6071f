"""The few points of a region that poses are fitted to: some of every face, and some of the outline."""

import math

import numpy as np

from gpurange.geometry.rasterizer import Screen
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import cross, dot, minus, plus, times

_REACH = 2  # cells, of the window that gives a normal
_OUTLINE_SHARE = 0.15
_STRAIGHT = 9  # a straight outline pulls the window's centre of mass off by 15 cells in all; a speck pulls it by 1


def find_sample_points(points: Array, faces: Array, cells: Array, screen: Screen, count: int) -> tuple[Array, Array]:
    """A face's share goes with the root of its size, since small faces are what fix a pose and tell parts apart."""
    sizes = np.where(np.arange(len(cells)) < 2, 0, cells)
    rates = count / np.maximum(np.sqrt(sizes) * np.sqrt(sizes).sum(), 1) * (sizes > 0)
    outline_rate = _OUTLINE_SHARE * count / (4 * math.sqrt(max(sizes.sum(), 1)))
    aspect = (screen.fx, screen.fy)
    rows = _find(points, faces, rates, outline_rate, screen.central, (float(aspect[0]), float(aspect[1])))
    rows = rows[np.argsort(rows[:, 8], kind="stable")]
    return np.ascontiguousarray(rows[:, :7]), rows[:, 7].astype(int)


def _chance(y: int, x: int) -> float:
    """Evenly spread from 0 to 1, with neighbouring cells far apart (Roberts' sequence)."""
    return ((y * 37345 + x * 49471 + 12345) & 0xFFFF) / 65536


def _point(points: Array, y: int, x: int) -> Vector:
    return np.float64(points[0, y, x]), np.float64(points[1, y, x]), np.float64(points[2, y, x])


@host
def _find(
    points: Array, faces: Array, rates: Array, outline_rate: float, central: bool, focal: tuple[float, float]
) -> Array:
    """Rows of a point, a normal, whether it is on the outline, its face, and its place in the order."""
    found = []
    for y in range(_REACH, faces.shape[0] - _REACH):
        for x in range(_REACH, faces.shape[1] - _REACH):
            rate = rates[faces[y, x]]
            if rate == 0:
                continue
            chance = _chance(y, x)
            outline = min(faces[y - 1, x], faces[y + 1, x], faces[y, x - 1], faces[y, x + 1]) == 0
            if chance < (outline_rate if outline else rate):
                point = _point(points, y, x)
                sight = point if central else (0.0, 0.0, 1.0)
                normal = _outward(faces, y, x, sight, focal) if outline else _normal(points, faces, y, x, sight)
                length = math.sqrt(dot(normal, normal))
                if length > 0:
                    order = chance / (outline_rate if outline else rate)
                    found.append((*point, *times(normal, 1 / length), 1.0 * outline, 1.0 * faces[y, x], order))
    rows = np.empty((len(found), 9), np.float32)
    for i, row in enumerate(found):
        for j in range(9):
            rows[i, j] = row[j]
    return rows


def _normal(points: Array, faces: Array, y: int, x: int, sight: Vector) -> Vector:
    """Toward the sensor, of any length, from the face's cells in the window; 0 if they are too few."""
    n = su = sv = suu = suv = svv = 0.0
    total = along_u = along_v = (0.0, 0.0, 0.0)
    for v in range(-_REACH, _REACH + 1):
        for u in range(-_REACH, _REACH + 1):
            if faces[y + v, x + u] == faces[y, x]:
                offset = minus(_point(points, y + v, x + u), _point(points, y, x))
                n, su, sv, suu, suv, svv = n + 1, su + u, sv + v, suu + u * u, suv + u * v, svv + v * v
                total, along_u, along_v = (
                    plus(total, offset),
                    plus(along_u, times(offset, u)),
                    plus(along_v, times(offset, v)),
                )
    if (suu - su * su / n) * (svv - sv * sv / n) - (suv - su * sv / n) ** 2 < 10:
        return 0.0, 0.0, 0.0
    normal = cross(minus(along_u, times(total, su / n)), minus(along_v, times(total, sv / n)))
    return times(normal, -1.0 if dot(normal, sight) > 0 else 1.0)


def _outward(faces: Array, y: int, x: int, sight: Vector, focal: tuple[float, float]) -> Vector:
    """Across the outline and the line of sight, of any length; 0 beside a mere speck."""
    across = down = 0.0
    for v in range(-_REACH, _REACH + 1):
        for u in range(-_REACH, _REACH + 1):
            if faces[y + v, x + u] == 0:
                across, down = across + u, down + v
    if math.hypot(across, down) < _STRAIGHT:
        return 0.0, 0.0, 0.0
    across, down = across * focal[0], down * focal[1]
    return across, down, -(across * sight[0] + down * sight[1]) / sight[2]
