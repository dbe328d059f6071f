"""Sorting the pixels of a batch into no return, support and object, given each frame's fitted support."""

from typing import Annotated, NamedTuple

from gpurange_kernels.points import Rays, is_number, point_at
from gpurange_kernels.runtime.language import (
    INF,
    MARGIN,
    Array,
    Images,
    Vector,
    cells,
    f32,
    i32,
    pick,
    pixels,
    u8,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.vectors import dot

VOID, SUPPORT, OBJECT = range(3)
# Until `settle_marks`, a return's mark is _RAISED or _LEVEL, and may have a further flag. A byte then holds the number
# of each kind among a pixel's eight neighbours, in one half each.
_RAISED, _LEVEL = 0x01, 0x10
_ON_NO_FACE, _OF_A_FIXTURE = 0x02, 0x20
_FACELESS, _FIXTURE = _RAISED | _ON_NO_FACE, _LEVEL | _OF_A_FIXTURE
CELL = 4
"""Pixels along the side of a cell."""
_NEIGHBOURS = tuple((dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx)
_SPIKE = 4.5  # roughnesses, beyond a pixel's pitch, by which a spike stands out from its neighbours


class Plane(NamedTuple):
    """The points x for which normal · x = offset. The normal is a unit vector toward the sensor."""

    normal: Vector
    offset: float


class BackgroundFit(NamedTuple):
    """How a scan compares with one of the empty scene, in millimetres."""

    shift: float
    """By which all of it is nearer."""
    tolerance: float
    distance: float
    """Beyond this the tolerance grows with the square of the depth."""
    travel: float
    """How far a bouncing belt moves. What stands still beside it may seem to have moved that far."""


class FrameSupport(NamedTuple):
    plane: Plane
    pitch: float
    background: BackgroundFit


class Level(NamedTuple):
    """The support at one place, in millimetres."""

    height: float
    """Over its frame's plane; NaN where there is no support."""
    roughness: float


class Row(NamedTuple):
    offset: float
    """What this row adds to the support's height."""
    shake: float
    """The part of that which is motion."""


FrameSupports = Annotated[Array, Axes("frames", FrameSupport)]
Rows = Annotated[Array, Axes("frames", Row, "rows")]
Sections = Annotated[Array, Axes("frames", "cols")]
"""What each column adds to the support's height; NaN where it has no support."""
Clearances = Annotated[Array, Axes("frames", "labels")]
"""For each face, the roughnesses above the support at which its pixels are raised. A fixture's is infinite."""
Grids = Annotated[Array, Axes("frames", Level, "sample_rows", "sample_cols")]
Lines = Annotated[Array, Axes("frames", Level, "sample_rows", "cols")]


class Supports(NamedTuple):
    frames: FrameSupports
    rows: Rows
    lines: Lines
    """Along each row of samples, at every column."""
    stride: int
    """Pixels between rows of samples."""


class Scans(NamedTuple):
    depth: Images
    rays: Rays
    central: bool
    labels: Annotated[Array, Axes("frames", "rows", "cols")]
    """Without a margin."""


def _between(pixel: int, stride: int, samples: int) -> tuple[int, int, float]:
    """The two samples that a pixel lies between, or beyond the last of, and the weight of the second."""
    place = f32(pixel - stride // 2) / f32(stride)
    first = i32(max(min(i32(place), samples - 2), 0))
    return first, i32(min(first + 1, samples - 1)), place - f32(first)


def _mix(first: float, second: float, weight: float) -> float:
    return first + (second - first) * weight


def spread_along_rows(grids: In[Grids], sections: In[Sections], stride: int, lines: Out[Lines]) -> None:
    """Interpolate between columns of samples, and add the cross-section. Pixels then read whole lines in order."""
    for f, i, x in cells(lines.shape[0], lines.shape[2], lines.shape[3]):
        j, k, weight = _between(x, stride, grids.shape[3])
        left, right = grids[f, i, j], grids[f, i, k]
        height = _mix(left.height, right.height, weight) + sections[f, x]
        lines[f, i, x] = Level(height, _mix(left.roughness, right.roughness, weight))


def _over_support(scans: Scans, supports: Supports, f: int, y: int, x: int) -> Level:
    """A pixel's height over its support, which is infinite where there is none, and the roughness there."""
    i, k, weight = _between(y, supports.stride, supports.lines.shape[2])
    upper, lower = supports.lines[f, i, x], supports.lines[f, k, x]
    plane = supports.frames[f].plane
    point = point_at(scans.depth, scans.rays, scans.central, f, y + MARGIN, x + MARGIN)
    support = _mix(upper.height, lower.height, weight) + supports.rows[f, y].offset
    height = pick(is_number(support), dot(point, plane.normal) - plane.offset - support, INF)
    return Level(height, _mix(upper.roughness, lower.roughness, weight))


def _is_spike(depth: Images, f: int, y: int, x: int, tolerance: float) -> bool:
    """Whether at least six neighbours, and all but one of those with a return, lie well to one side of it."""
    near, far = depth[f, y, x] - tolerance, depth[f, y, x] + tolerance
    nearer, farther, returns = i32(0), i32(0), i32(0)
    for dy, dx in unroll(_NEIGHBOURS):
        neighbour = depth[f, y + dy, x + dx]
        nearer = i32(nearer + i32(neighbour < near))
        farther = i32(farther + i32(neighbour > far))
        returns = i32(returns + i32(is_number(neighbour)))
    return max(nearer, farther) >= max(i32(returns - 1), i32(6))


def mark_pixels(scans: In[Scans], supports: In[Supports], clearances: In[Clearances], marks: InOut[Images]) -> None:
    """A pixel is raised if it is higher than its face's clearance."""
    for f, y, x in cells(scans.labels.shape[0], scans.labels.shape[1], scans.labels.shape[2]):
        level: Level = _over_support(scans, supports, f, y, x)
        label = scans.labels[f, y, x]
        clearance = clearances[f, label]
        raised = pick(label > 0, _RAISED, _FACELESS)
        mark = pick(level.height > clearance * level.roughness, raised, pick(clearance < INF, _LEVEL, _FIXTURE))
        tolerance = _SPIKE * level.roughness + supports.frames[f].pitch
        spike = _is_spike(scans.depth, f, y + MARGIN, x + MARGIN, tolerance)
        returned = is_number(scans.depth[f, y + MARGIN, x + MARGIN])
        marks[f, y + MARGIN, x + MARGIN] = u8(pick(spike, VOID, pick(returned, mark, VOID)))


def apply_background(
    scans: In[Scans],
    supports: In[Supports],
    bounds: In[Annotated[Array, Axes(2, "rows", "cols")]],
    marks: InOut[Images],
) -> None:
    """What the empty scene also shows is a fixture. What is in front of it is an object, even below the floor.

    `bounds` are the empty scene's least and greatest depth about each pixel.
    """
    for f, y, x in cells(scans.labels.shape[0], scans.labels.shape[1], scans.labels.shape[2]):
        level: Level = _over_support(scans, supports, f, y, x)
        fit = supports.frames[f].background
        depth = scans.depth[f, y + MARGIN, x + MARGIN] + supports.rows[f, y].shake + fit.shift
        ratio = max(depth / fit.distance, 1.0)
        tolerance, ahead = fit.tolerance * ratio * ratio, bounds[0, y, x] - depth
        # A sheet is within the tolerance too, but the empty scene is then nearer to the floor than to the sheet.
        matches = (ahead < min(tolerance, 0.5 * level.height)) & (depth < bounds[1, y, x] + tolerance)
        sunken = (ahead > tolerance + fit.travel) & (level.height < -_SPIKE * level.roughness - fit.travel)
        mark = i32(marks[f, y + MARGIN, x + MARGIN])
        raised = (mark & _RAISED) != 0
        found = pick(sunken & (mark == _LEVEL), _RAISED, mark)
        marks[f, y + MARGIN, x + MARGIN] = u8(pick(raised & matches, _FIXTURE, found))


def settle_marks(marks: In[Images], classes: InOut[Images]) -> None:
    """A raised pixel is no object's if it is nearly alone on the support, or if it flies beside a fixture."""
    for f, y, x in pixels(marks):
        counts, flags = u8(0), u8(0)
        for dy, dx in unroll(_NEIGHBOURS):
            neighbour = marks[f, y + dy, x + dx]
            counts, flags = u8(counts + (neighbour & u8(_RAISED | _LEVEL))), u8(flags | neighbour)
        mark = marks[f, y, x]
        is_alone = (u8(counts & u8(_LEVEL - 1)) < u8(2)) & (counts >= u8(3 * _LEVEL))
        is_flying = (mark == u8(_FACELESS)) & (u8(flags & u8(_OF_A_FIXTURE)) != u8(0))
        on_support = (mark >= u8(_LEVEL)) | is_alone | is_flying
        classes[f, y, x] = pick(mark == u8(VOID), u8(VOID), pick(on_support, u8(SUPPORT), u8(OBJECT)))


def count_cells(classes: In[Images], counts: Out[Annotated[Array, Axes("frames", 2, "rows", "cols")]]) -> None:
    """The object pixels, and the support pixels, in each cell."""
    for f, row, col in cells(counts.shape[0], counts.shape[2], counts.shape[3]):
        objects, supports = u8(0), u8(0)
        for dy in unroll(range(CELL)):
            for dx in unroll(range(CELL)):
                found = classes[f, MARGIN + row * CELL + dy, MARGIN + col * CELL + dx]
                objects, supports = u8(objects + u8(found == OBJECT)), u8(supports + u8(found == SUPPORT))
        counts[f, 0, row, col], counts[f, 1, row, col] = objects, supports
