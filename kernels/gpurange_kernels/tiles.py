"""Moments of 4 x 4 tiles of points. Tile images are (frames, [planes,] rows, cols) and cover the margin too."""

from gpurange_kernels.matrices import Symmetric, added, adjugate, applied, outer, scaled
from gpurange_kernels.points import is_number, point_at, ray_at
from gpurange_kernels.runtime.language import MARGIN, Array, Vector, cells, pick, unroll
from gpurange_kernels.vectors import cross, dot, minus, plus, times, unit

TILE = 4
TILE_MARGIN = MARGIN // TILE
PLANAR_FLAG, MOMENTS = 10, 11
"""Planes of a moments image: the count, the centroid, the covariance, and 1 where the points share a plane."""
TILE_PIXELS = tuple((i, j) for i in range(TILE) for j in range(TILE))

Moments = tuple[float, Vector, Symmetric]


def sum_tiles(depth: Array, rays: Array, central: bool, moments: Array) -> None:
    for f, ty, tx in cells(depth.shape[0], depth.shape[1] // TILE, depth.shape[2] // TILE):
        store_moments(moments, f, ty, tx, sum_tile(depth, rays, central, f, ty, tx))


def sum_tile(depth: Array, rays: Array, central: bool, f: int, ty: int, tx: int) -> Moments:
    origin, count = (0.0, 0.0, 0.0), 0.0
    first, second = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for i, j in unroll(TILE_PIXELS):
        point = point_at(depth, rays, central, f, ty * TILE + i, tx * TILE + j)
        wanted = is_number(point[2])
        # Sums run from the tile's own first point, or float32 would lose the noise.
        origin = _either(count == 0.0, point, origin)
        offset = _either(wanted, minus(point, origin), (0.0, 0.0, 0.0))
        count += pick(wanted, 1.0, 0.0)
        first, second = plus(first, offset), added(second, outer(offset))
    centroid, covariance = centred(max(count, 1.0), _either(count > 0.0, origin, (0.0, 0.0, 1.0)), first, second)
    return count, centroid, covariance


def _either(condition: bool, yes: Vector, no: Vector) -> Vector:
    return pick(condition, yes[0], no[0]), pick(condition, yes[1], no[1]), pick(condition, yes[2], no[2])


def centred(weight: float, origin: Vector, first: Vector, second: Symmetric) -> tuple[Vector, Symmetric]:
    """Centroid and covariance from weighted sums of the offsets from an origin, and of their products."""
    share = 1.0 / weight
    shift = times(first, share)
    return plus(origin, shift), added(scaled(second, share), scaled(outer(shift), -1.0))


def tile_moments(moments: Array, f: int, ty: int, tx: int) -> Moments:
    centroid = moments[f, 1, ty, tx], moments[f, 2, ty, tx], moments[f, 3, ty, tx]
    xx, xy, xz = moments[f, 4, ty, tx], moments[f, 5, ty, tx], moments[f, 6, ty, tx]
    yy, yz, zz = moments[f, 7, ty, tx], moments[f, 8, ty, tx], moments[f, 9, ty, tx]
    return moments[f, 0, ty, tx], centroid, (xx, xy, xz, yy, yz, zz)


def store_moments(moments: Array, f: int, ty: int, tx: int, values: Moments) -> None:
    moments[f, 0, ty, tx], centroid, covariance = values
    for k in unroll(range(3)):
        moments[f, 1 + k, ty, tx] = centroid[k]
    for k in unroll(range(6)):
        moments[f, 4 + k, ty, tx] = covariance[k]


def plane_slope(covariance: Symmetric, sight: Vector) -> Vector:
    """The normal of the plane with the least squared error along the sight line, scaled so that slope . sight = 1.

    `spread(covariance, slope)` is that error, and slope . slope - 1 is the squared tangent of the plane's slant.
    """
    slope = applied(adjugate(covariance), sight)
    return times(slope, 1.0 / dot(slope, sight))


def footprint_at(rays: Array, central: bool, f: int, y: int, x: int) -> float:
    """A pixel's area across its sight line: in mm², or in steradians under a central projection."""
    ray = ray_at(rays, f, y, x)
    facet = cross(minus(ray_at(rays, f, y, x + 1), ray), minus(ray_at(rays, f, y + 1, x), ray))
    return abs(pick(central, dot(facet, unit(ray)) / dot(ray, ray), facet[2]))


def measure_footprints(rays: Array, central: bool, rows: int, cols: int, footprints: Array) -> None:
    """One for each square of 2 x 2 tiles, in an image of `rows` and `cols` without the margin."""
    for r, y, x in cells(footprints.shape[0], footprints.shape[1], footprints.shape[2]):
        row, col = min(2 * TILE * y + TILE - 1, MARGIN + rows - 2), min(2 * TILE * x + TILE - 1, MARGIN + cols - 2)
        footprints[r, y, x] = footprint_at(rays, central, r, row, col)
