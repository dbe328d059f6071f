"""Contours of the regions of a label image, by crack following, and their Douglas-Peucker polygons.

A ring runs along the cracks between pixels, from corner to corner, with its region on the right. Outer rings are
therefore clockwise in the image and have a positive area, and the rings of holes have a negative one.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange_kernels.runtime.device import CPU, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, In, InOut, Out

_POLYGON_TOLERANCE = 1.5  # pixels that a ring may lie from its polygon: more than the staircase of a slanting edge
_INDEX_BITS = 28  # enough for the index of a point within its ring


class Pixel(NamedTuple):
    row: int
    col: int


class PixelCorner(NamedTuple):
    """Pixel (0, 0) spans 0 to 1 in both."""

    x: int
    y: int


Image = Annotated[Array, Axes("rows", "cols")]
Points = Annotated[Array, Axes("points", PixelCorner)]
PerPoint = Annotated[Array, Axes("points")]
PerRing = Annotated[Array, Axes("rings")]


class Contours(NamedTuple):
    """All the rings of an image, end to end."""

    points: Points
    """Each pixel corner passed. A ring ends on its first point."""
    is_vertex: PerPoint
    """Whether the polygon keeps the point."""
    starts: Annotated[Array, Axes("rings + 1")]
    """Where each ring begins in `points`."""
    labels: PerRing
    areas: PerRing
    """The signed area of each ring's polygon, in pixels."""

    def polygon(self, ring: int) -> Array:
        """(n, 2) x and y of the vertices, the first repeated at the end."""
        span = slice(self.starts[ring], self.starts[ring + 1])
        return self.points[span][self.is_vertex[span]]


def trace_contours(labels: Array) -> Contours:
    """Every ring round every 4-connected region of (rows, cols) int32 labels, in which 0 is no region."""
    # Every ring has a crack along the top of one of its region's pixels, so those cracks are where to start.
    top_cracks = CPU.full(labels.shape, True, bool)
    np.not_equal(labels[1:], labels[:-1], out=top_cracks[1:])
    seeds = np.flatnonzero(top_cracks)
    side_cracks = np.count_nonzero(labels[:, 1:] != labels[:, :-1]) + sum(labels.shape)
    most_points = 3 * len(seeds) + 2 * int(side_cracks)  # a crack is passed once from each side; a ring repeats a point
    found = Contours(
        points=CPU.empty((most_points, 2), np.int32),
        is_vertex=np.zeros(most_points, bool),
        starts=np.zeros(len(seeds) + 1, np.int64),
        labels=np.empty(len(seeds), np.int32),
        areas=np.empty(len(seeds)),
    )
    rings = _trace_rings(labels, top_cracks, seeds, found)
    end = found.starts[rings]
    return Contours(
        found.points[:end], found.is_vertex[:end], found.starts[: rings + 1], found.labels[:rings], found.areas[:rings]
    )


def trace_outline(mask: Array) -> Array:
    """(n, 2) rows and columns of the border pixels, clockwise round the outside of one 8-connected region."""
    return _border_pixels(mask.astype(np.int32), int(mask.argmax()))


def pixel_on_right(corner: PixelCorner, dx: int, dy: int) -> Pixel:
    """The pixel beside the crack that leads from `corner` in the direction (dx, dy)."""
    return Pixel(corner.y + (dx + dy - 1) // 2, corner.x + (dx - dy - 1) // 2)


def pixel_beside(points: Points, index: int) -> Pixel:
    """The region's pixel beside the crack from one point of a ring to the next."""
    corner, following = points[index], points[index + 1]
    return pixel_on_right(corner, following.x - corner.x, following.y - corner.y)


def label_at(labels: Image, pixel: Pixel) -> int:
    """-1 outside the image. It has no branch, which would make Numba count references to the array."""
    row, col = min(max(pixel.row, 0), labels.shape[0] - 1), min(max(pixel.col, 0), labels.shape[1] - 1)
    label = labels[np.uintp(row), np.uintp(col)]
    outside = (row != pixel.row) | (col != pixel.col)
    return label - (label + 1) * outside


@host
def _trace_rings(
    labels: In[Image], top_cracks: InOut[Image], seeds: In[Annotated[Array, Axes("seeds")]], found: Out[Contours]
) -> int:
    """Returns the number of rings. `seeds` are the flat indices of `top_cracks`."""
    rings = 0
    for seed in seeds:
        row, col = divmod(seed, labels.shape[1])
        if top_cracks[row, col] and labels[row, col] > 0:
            first = found.starts[rings]
            last = _follow_cracks(labels, top_cracks, Pixel(row, col), False, found.points, first)
            area, tolerance = 0.0, _POLYGON_TOLERANCE
            while area == 0:  # the polygon of a thin ring collapses, until its tolerance is small enough
                _douglas_peucker(found.points, first, last, tolerance, found.is_vertex)
                area = _polygon_area(found.points, first, last, found.is_vertex)
                tolerance /= 2
            found.labels[rings], found.areas[rings], found.starts[rings + 1] = labels[row, col], area, last + 1
            rings += 1
    return rings


@host
def _border_pixels(mask: In[Image], first_pixel: int) -> Array:
    """The pixels beside the outer ring, with one entry for each run of cracks that a pixel has."""
    row, col = divmod(first_pixel, mask.shape[1])
    image_cracks = 2 * mask.size + mask.shape[0] + mask.shape[1]
    ring: Points = np.empty((image_cracks + 1, 2), np.int32)
    cracks = _follow_cracks(mask, np.ones(mask.shape, np.bool_), Pixel(row, col), True, ring, 0)
    border: Annotated[Array, Axes("pixels", Pixel)] = np.empty((cracks, 2), np.int64)
    count = 0
    for index in range(cracks):
        pixel = pixel_beside(ring, index)
        if count == 0 or pixel != border[count - 1]:
            border[count] = pixel
            count += 1
    return border[: max(count - 1, 1)]  # the ring ends beside the pixel that it began with


def _follow_cracks(
    labels: Image, top_cracks: Image, start: Pixel, eight_connected: bool, points: Points, index: int
) -> int:
    """Walk once round from the top of a pixel, writing `points` from `index` on and clearing the top cracks passed.

    Returns the index of the last point.
    """
    label = labels[start.row, start.col]
    x, y, dx, dy = start.col, start.row, 1, 0
    while True:
        points[index] = PixelCorner(x, y)
        if dx == 1:
            if not top_cracks[y, x]:
                return index
            top_cracks[y, x] = False
        x, y, index = x + dx, y + dy, index + 1
        ahead = pixel_on_right(PixelCorner(x, y), dx, dy)
        region_on_right = label_at(labels, ahead) == label
        region_on_left = label_at(labels, Pixel(ahead.row - dx, ahead.col + dy)) == label
        if region_on_left and (region_on_right or eight_connected):
            dx, dy = dy, -dx  # turn left
        elif not region_on_right:
            dx, dy = -dy, dx  # turn right


def _douglas_peucker(points: Points, first: int, last: int, tolerance: float, is_vertex: PerPoint) -> None:
    """Split each side at its farthest point until all are within `tolerance`. The marks serve as the stack."""
    is_vertex[first] = is_vertex[last] = True
    while first < last:
        end = first + 1
        while not is_vertex[np.uintp(end)]:
            end += 1
        origin = points[first]
        dx, dy = points[end].x - origin.x, points[end].y - origin.y
        squared_length, best = dx * dx + dy * dy, 0
        for index in range(first + 1, end):
            x, y = points[np.uintp(index)].x - origin.x, points[np.uintp(index)].y - origin.y
            # The cross product is the distance times the side's length. A ring's first side has no length.
            distance = abs(x * dy - y * dx) if squared_length else abs(x) + abs(y)
            best = max(best, distance << _INDEX_BITS | end - index)  # an argmax in one number, so that it vectorises
        greatest, farthest = best >> _INDEX_BITS, end - (best & (1 << _INDEX_BITS) - 1)
        if greatest > tolerance * math.sqrt(squared_length):
            is_vertex[farthest] = True
        else:
            first = end


def _polygon_area(points: Points, first: int, last: int, is_vertex: PerPoint) -> float:
    """By the shoelace formula."""
    twice_area, previous = 0, points[first]
    for index in range(first + 1, last + 1):
        if is_vertex[index]:
            vertex = points[index]
            twice_area += np.int64(previous.x) * vertex.y - np.int64(vertex.x) * previous.y
            previous = vertex
    return twice_area / 2
