"""Where regions start: the tiles that fit a plane, and the largest squares of tiles that clearly share one."""

from gpurange_kernels.matrices import adjugate, spread
from gpurange_kernels.noise import FINE, PIXEL_AREA, SLANT, distance_ratio, variance_at
from gpurange_kernels.points import sight_line
from gpurange_kernels.region_moments import Region, joined, own_fit, region_of, rise, set_region, widened
from gpurange_kernels.runtime.language import Array, cells, i32, pick, unroll
from gpurange_kernels.tiles import PLANAR_FLAG, plane_slope, store_moments, tile_moments
from gpurange_kernels.vectors import dot

_QUARTERS = ((0, 0), (0, 1), (1, 0), (1, 1))
_LATERAL = 0.2  # pixel areas of sideways error, which a slope turns into error in depth
_BEND = 0.005  # pixel areas of residual, as on a sphere with a radius of ten pixels
_NARROWEST = 0.15  # determinant of the pixels' covariance; two rows of four have 0.31
_CLEARLY = 0.5  # of the tolerance


def find_seeds(central: bool, noise: Array, fewest: float, looseness: float, moments: Array) -> None:
    """Flag each tile whose points, at least `fewest` and not in a line, fit a plane."""
    for f, ty, tx in cells(moments.shape[0], moments.shape[2], moments.shape[3]):
        count, centroid, covariance = tile_moments(moments, f, ty, tx)
        sight, ratio = sight_line(centroid, central), distance_ratio(noise, f, central, centroid)
        slope, area = plane_slope(covariance, sight), noise[f, PIXEL_AREA] * ratio
        variance, tangent = looseness * variance_at(noise, f, ratio) * noise[f, FINE], dot(slope, slope) - 1.0
        # The allowance for slant is capped, or a tile across a jump would pass for a steep face.
        allowed = variance + min(variance * noise[f, SLANT], _LATERAL * area) * tangent + _BEND * area * (1.0 + tangent)
        broad = spread(adjugate(covariance), sight) > _NARROWEST * area * area
        fits = (count >= fewest) & broad & (spread(covariance, slope) * count < allowed * (count - 3.0))
        moments[f, PLANAR_FLAG, ty, tx] = pick(fits, 1.0, 0.0)


def join_squares(moments: Array, central: bool, noise: Array, squares: Array) -> None:
    """Sum 2 x 2 cells of a moments image into one, and flag it if they are flagged and clearly share a plane."""
    for f, y, x in cells(squares.shape[0], squares.shape[2], squares.shape[3]):
        a, b = (
            _quarter(moments, central, noise, f, 2 * y, 2 * x),
            _quarter(moments, central, noise, f, 2 * y, 2 * x + 1),
        )
        c, d = (
            _quarter(moments, central, noise, f, 2 * y + 1, 2 * x),
            _quarter(moments, central, noise, f, 2 * y + 1, 2 * x + 1),
        )
        count, _, centroid, covariance = joined(joined(a, b), joined(c, d))
        normal, planar = plane_slope(covariance, sight_line(centroid, central)), True
        for k, (dy, dx) in unroll(enumerate(_QUARTERS)):
            quarter = (a, b, c, d)[k]
            flagged = moments[f, PLANAR_FLAG, 2 * y + dy, 2 * x + dx] > 0.0
            planar &= flagged & (rise(quarter, own_fit(quarter, noise, f, central), centroid, normal) < _CLEARLY)
        store_moments(squares, f, y, x, (count, centroid, covariance))
        squares[f, PLANAR_FLAG, y, x] = pick(planar, 1.0, 0.0)


def _quarter(moments: Array, central: bool, noise: Array, f: int, y: int, x: int) -> Region:
    return region_of(noise, f, central, tile_moments(moments, f, y, x))


def plant_regions(squares: Array, side: int, central: bool, noise: Array, parent: Array, regions: Array) -> None:
    """Make a region of each flagged square of `side` tiles, unless a larger one covers it."""
    for f, y, x in cells(squares.shape[0], squares.shape[2], squares.shape[3]):
        if (squares[f, PLANAR_FLAG, y, x] > 0.0) & (parent[f, y * side, x * side] < 0):
            name = i32((f * parent.shape[1] + y * side) * parent.shape[2] + x * side)
            set_region(regions, name, widened(_quarter(squares, central, noise, f, y, x)), noise, f, central)
            for ty in range(y * side, y * side + side):
                for tx in range(x * side, x * side + side):
                    parent[f, ty, tx] = name
