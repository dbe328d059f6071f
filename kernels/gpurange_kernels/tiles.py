"""Moments of 4 x 4 tiles of points. Images of tiles cover the margin too."""

from typing import Annotated, NamedTuple

from gpurange_kernels.grid import Grid
from gpurange_kernels.matrices import Symmetric, added, adjugate, applied, outer, scaled
from gpurange_kernels.points import is_number, point_at, ray_at, sight_line
from gpurange_kernels.runtime.language import MARGIN, Array, Images, Vector, cells, f32, i32, pick, sqrt, unroll
from gpurange_kernels.runtime.records import Axes, In, Out
from gpurange_kernels.vectors import cross, dot, minus, plus, times

TILE = 4
TILE_MARGIN, SQUARE_MARGIN = MARGIN // TILE, MARGIN // (2 * TILE)
TILE_PIXELS = tuple((i, j) for i in range(TILE) for j in range(TILE))
WHOLE_TILE = 0xFFFF
"""A set of a tile's pixels has a bit for each, in the order of `TILE_PIXELS`."""


class Moments(NamedTuple):
    """Of a set of points."""

    pixels: float
    centroid: Vector
    covariance: Symmetric


class Tile(NamedTuple):
    """Or a square of tiles."""

    moments: Moments
    planar: float
    """1 if its points share a plane, otherwise 0."""


Tiles = Annotated[Array, Axes("frames", Tile, "tile rows", "tile cols")]
PerTile = Annotated[Array, Axes("frames", "tile rows", "tile cols")]


def grid_point(grid: Grid, f: int, y: int, x: int) -> Vector:
    return point_at(grid.depth, grid.rays, grid.central, f, y, x)


def inner_tiles(images: Images) -> tuple[int, int]:
    """The rows and columns of tiles within the margin."""
    return images.shape[1] // TILE - 2 * TILE_MARGIN, images.shape[2] // TILE - 2 * TILE_MARGIN


def sum_tiles(grid: In[Grid], tiles: Out[Tiles]) -> None:
    """Those within the margin."""
    rows, cols = inner_tiles(grid.depth)
    for f, row, col in cells(len(tiles), rows, cols):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        tiles[f, ty, tx].moments = sum_tile(grid, f, ty, tx, WHOLE_TILE)


def pixels_labelled(labels: Images, f: int, ty: int, tx: int, label: int) -> int:
    """A bit for each pixel of a tile that has this label."""
    bits = i32(0)
    for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
        bits = i32(bits | pick(labels[f, ty * TILE + i, tx * TILE + j] == label, i32(1 << bit), i32(0)))
    return bits


def sum_tile(grid: Grid, f: int, ty: int, tx: int, bits: int) -> Moments:
    """The moments of the returns whose bits are set."""
    origin, count = (0.0, 0.0, 0.0), 0.0
    first, second = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
        point = grid_point(grid, f, ty * TILE + i, tx * TILE + j)
        wanted = is_number(point[2]) & (i32(bits & (1 << bit)) != 0)
        # Sums run from the tile's own first point, or float32 would lose the noise.
        origin = either(count == 0.0, point, origin)
        offset = either(wanted, minus(point, origin), (0.0, 0.0, 0.0))
        count += pick(wanted, 1.0, 0.0)
        first, second = plus(first, offset), added(second, outer(offset))
    centroid, covariance = centred(max(count, 1.0), either(count > 0.0, origin, (0.0, 0.0, 1.0)), first, second)
    return Moments(count, centroid, covariance)


def either(condition: bool, yes: Vector, no: Vector) -> Vector:
    return pick(condition, yes[0], no[0]), pick(condition, yes[1], no[1]), pick(condition, yes[2], no[2])


def centred(weight: float, origin: Vector, first: Vector, second: Symmetric) -> tuple[Vector, Symmetric]:
    """Centroid and covariance from weighted sums of the offsets from an origin, and of their products."""
    share = 1.0 / weight
    shift = times(first, share)
    return plus(origin, shift), added(scaled(second, share), scaled(outer(shift), -1.0))


def plane_slope(covariance: Symmetric, sight: Vector) -> Vector:
    """The normal of the plane with the least squared error along the line of sight: adj(C) d / (d' adj(C) d).

    It is scaled so that slope · sight = 1. Then `spread(covariance, slope)` is that error, and slope · slope - 1 is
    the squared tangent of the plane's slant.
    """
    slope = applied(adjugate(covariance), sight)
    return times(slope, 1.0 / dot(slope, sight))


def pixel_sides(grid: Grid, f: int, y: int, x: int) -> tuple[Vector, Vector]:
    """The steps from a ray to the next one down and to the right: in mm, or in radians under a central projection.

    They are averaged over a few pixels, because rays that were measured from a cloud are not evenly spaced.
    """
    last_row, last_col = MARGIN + grid.size[0] - 1, MARGIN + grid.size[1] - 1
    y, x = min(max(y, MARGIN), last_row), min(max(x, MARGIN), last_col)
    top, bottom, left, right = max(y - 3, MARGIN), min(y + 3, last_row), max(x - 3, MARGIN), min(x + 3, last_col)
    ray = ray_at(grid.rays, f, y, x)
    scale = pick(grid.central, 1.0 / sqrt(dot(ray, ray)), 1.0)
    down = minus(ray_at(grid.rays, f, bottom, x), ray_at(grid.rays, f, top, x))
    across = minus(ray_at(grid.rays, f, y, right), ray_at(grid.rays, f, y, left))
    return times(down, scale / f32(max(bottom - top, 1))), times(across, scale / f32(max(right - left, 1)))


def footprint_at(grid: Grid, f: int, y: int, x: int) -> float:
    """A pixel's area across its line of sight: in mm², or in steradians under a central projection."""
    y, x = min(max(y, MARGIN), MARGIN + grid.size[0] - 1), min(max(x, MARGIN), MARGIN + grid.size[1] - 1)
    down, across = pixel_sides(grid, f, y, x)
    return abs(dot(cross(down, across), sight_line(ray_at(grid.rays, f, y, x), grid.central)))
