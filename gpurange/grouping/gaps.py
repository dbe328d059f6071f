"""How two faces lie to each other at the two ends of one ray.

Helpers that branch take values and not arrays, whose reference counts would cost more than the arithmetic.
"""

import math

from gpurange.geometry.contours import Pixel as Pixel
from gpurange.grouping.sight import depth_at, point_on, ray_at
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import dot, minus, times

# Columns of the table of faces. NOISE is along the line of sight, at unit depth; FLAT is 0 or 1; REACH is in pixels.
LEVEL, NORMAL, NOISE, FLAT, REACH, FACE_COLUMNS = 0, 3, 6, 7, 8, 9
SLACK = 2  # pixels by which a boundary may be misplaced
ALIKE, PARALLEL = math.cos(math.radians(25)), math.cos(math.radians(10))
_SIGMAS = 3.0
_STEEPEST = 2.0  # the slope allowed for beside a curved face, which has no plane to extend

Heading = tuple[float, float]
Sensor = tuple[bool, int, float, float]
"""Whether it is central, the power of its noise, its pixel pitch at unit depth, and the level of detail."""
Face = tuple[Vector, Vector, float, float, float]
"""A row of the table of faces."""
Probe = tuple[float, Vector, Vector, Vector]
"""A pixel's depth and line of sight, the line some pixels on, and the change in the line a pixel sideways."""


def face_at(faces: Array, row: int) -> Face:
    level = faces[row, LEVEL], faces[row, LEVEL + 1], faces[row, LEVEL + 2]
    normal = faces[row, NORMAL], faces[row, NORMAL + 1], faces[row, NORMAL + 2]
    return level, normal, faces[row, NOISE], faces[row, FLAT], faces[row, REACH]


def probe(depth: Array, lines: Array, pixel: Pixel, heading: Heading, steps: int) -> Probe:
    (row, col), (down, across) = pixel, moved(Pixel(0, 0), heading, steps)
    left, right = ray_at(lines, row + across, col - down), ray_at(lines, row - across, col + down)
    sideways = times(minus(left, right), 0.5 / math.sqrt(down * down + across * across))
    return depth_at(depth, row, col), ray_at(lines, row, col), ray_at(lines, row + down, col + across), sideways


def compare(sensor: Sensor, a: Face, b: Face, p: Probe, q: Probe, steps: int) -> tuple[float, float, float]:
    """How face `a` at `p` lies to face `b` at `q`.

    Returns the least step between them in tolerances, positive if `a` is in front and 0 if their planes cross; the
    width of the gap; and from 0 to 1, how well the outline follows the line in which they meet.
    """
    (za, line_a, before, sideways), (zb, line_b, after, _), central = p, q, sensor[0]
    (level_a, _, _, flat_a, reach_a), (level_b, _, _, flat_b, reach_b) = a, b
    apart, span = minus(point_on(line_a, za, central), point_on(line_b, zb, central)), steps + 2 * SLACK
    width = math.sqrt(dot(apart, apart))
    tolerance = _tolerance(sensor, a, za, b, zb) * (1 + 4 * span / max(reach_a, reach_b))
    if flat_a == 0 or flat_b == 0:
        return (zb - za) / (tolerance + _STEEPEST * (steps + SLACK) * _pitch(sensor, min(za, zb))), width, 1.0
    lead = minus(level_a, level_b)
    early, late = dot(lead, before), dot(lead, after)
    least = 0.0 if early * late <= 0 else early if abs(early) < abs(late) else late
    across = ((late - early) / span) ** 2
    along = across / (across + dot(lead, sideways) ** 2 + 1e-300) if cosine(a, b) < PARALLEL else 1.0
    return least * (za * zb if central else 1.0) / tolerance, width, along


def gap_area(sensor: Sensor, face: Face, at: Probe, width: float) -> float:
    """Beside one pixel of outline. A width is taken between the pixels' middles, so one pixel of it is no gap."""
    (level, _, _, flat, _), (z, _, _, sideways) = face, at
    pitch, rise = _pitch(sensor, z), dot(level, sideways) * (z * z if sensor[0] else 1.0) * flat
    return max(width - pitch, 0.0) * math.sqrt(pitch * pitch + rise * rise)


def clearance(sensor: Sensor, face: Face, z: float, line: Vector) -> float:
    """How many tolerances a return lies in front of the face's plane; NaN if there is none."""
    level = dot(face[0], line)
    return ((1 - level * z) * z if sensor[0] else -level - z) / _tolerance(sensor, face, z, face, z)


def cosine(a: Face, b: Face) -> float:
    return dot(a[1], b[1])


def moved(pixel: Pixel, heading: Heading, steps: int) -> Pixel:
    return Pixel(math.floor(pixel[0] + heading[0] * steps + 0.5), math.floor(pixel[1] + heading[1] * steps + 0.5))


def _tolerance(sensor: Sensor, a: Face, za: float, b: Face, zb: float) -> float:
    first, second = a[2], b[2]
    for _ in range(sensor[1]):
        first, second = first * za, second * zb
    return _SIGMAS * math.sqrt(first * first + second * second) + sensor[3]


def _pitch(sensor: Sensor, depth: float) -> float:
    return sensor[2] * (depth if sensor[0] else 1.0)
