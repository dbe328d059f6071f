"""Where regions start: the tiles that fit a plane, and the largest squares of tiles that clearly share one."""

from gpurange_kernels.matrices import adjugate, spread
from gpurange_kernels.noise import NoiseTable, distance_ratio, sight_at, variance_at
from gpurange_kernels.region_moments import Regions, fitted, joined, rise, weighted, widened
from gpurange_kernels.runtime.language import cells, i32, pick, unroll
from gpurange_kernels.runtime.records import In, InOut, Out
from gpurange_kernels.tiles import Moments, PerTile, Tile, Tiles, plane_slope
from gpurange_kernels.vectors import dot

_QUARTERS = ((0, 0), (0, 1), (1, 0), (1, 1))
_LATERAL = 0.2  # pixel areas of sideways error, which a slope turns into error in depth
_BEND = 0.005  # pixel areas of residual, as on a sphere with a radius of ten pixels
_NARROWEST = 0.15  # determinant of the pixels' covariance; two rows of four have 0.31
_CLEARLY = 0.5  # of the tolerance


def find_seeds(noise_table: In[NoiseTable], fewest: float, looseness: float, tiles: InOut[Tiles]) -> None:
    """Flag each tile whose points, at least `fewest` and not in a line, fit a plane within `looseness` variances."""
    for f, ty, tx in cells(tiles.shape[0], tiles.shape[2], tiles.shape[3]):
        noise, (count, centroid, covariance) = noise_table[f], tiles[f, ty, tx].moments
        sight, ratio = sight_at(noise, centroid), distance_ratio(noise, centroid)
        slope, area = plane_slope(covariance, sight), noise.pixel_area * ratio
        variance, tangent = looseness * variance_at(noise, ratio) * noise.fine, dot(slope, slope) - 1.0
        # The allowance for slant is capped, or a tile across a jump would pass for a steep face.
        allowed = variance + min(variance * noise.slant, _LATERAL * area) * tangent + _BEND * area * (1.0 + tangent)
        broad = spread(adjugate(covariance), sight) > _NARROWEST * area * area
        fits = (count >= fewest) & broad & (spread(covariance, slope) * count < allowed * (count - 3.0))
        tiles[f, ty, tx].planar = pick(fits, 1.0, 0.0)


def join_squares(tiles: In[Tiles], noise_table: In[NoiseTable], squares: Out[Tiles]) -> None:
    """Sum 2 x 2 tiles or squares into one, which is planar if they are and clearly share a plane."""
    for f, y, x in cells(squares.shape[0], squares.shape[2], squares.shape[3]):
        noise, top, left = noise_table[f], 2 * y, 2 * x
        a, b = weighted(noise, tiles[f, top, left].moments), weighted(noise, tiles[f, top, left + 1].moments)
        c, d = weighted(noise, tiles[f, top + 1, left].moments), weighted(noise, tiles[f, top + 1, left + 1].moments)
        whole = joined(joined(a, b), joined(c, d))
        normal, planar = plane_slope(whole.covariance, sight_at(noise, whole.centroid)), True
        for k, (dy, dx) in unroll(enumerate(_QUARTERS)):
            cost = rise(fitted(noise, (a, b, c, d)[k]), whole.centroid, normal)
            planar &= (tiles[f, top + dy, left + dx].planar > 0.0) & (cost < _CLEARLY)
        squares[f, y, x] = Tile(Moments(whole.pixels, whole.centroid, whole.covariance), pick(planar, 1.0, 0.0))


def plant_regions(
    squares: In[Tiles], side: int, noise_table: In[NoiseTable], parent: InOut[PerTile], regions: Out[Regions]
) -> None:
    """Make a region of each planar square of `side` tiles, unless a larger one covers it."""
    for f, y, x in cells(squares.shape[0], squares.shape[2], squares.shape[3]):
        if (squares[f, y, x].planar > 0.0) & (parent[f, y * side, x * side] < 0):
            name = i32((f * parent.shape[1] + y * side) * parent.shape[2] + x * side)
            regions[name] = fitted(noise_table[f], widened(weighted(noise_table[f], squares[f, y, x].moments)))
            for ty in range(y * side, y * side + side):
                for tx in range(x * side, x * side + side):
                    parent[f, ty, tx] = name
