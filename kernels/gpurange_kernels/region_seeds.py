"""Where regions start: the tiles that fit a plane, and the largest squares of tiles that clearly share one."""

from gpurange_kernels.matrices import adjugate, spread
from gpurange_kernels.noise import NoiseTable, distance_ratio, sight_at, variance_at
from gpurange_kernels.region_moments import fitted, joined, rise, weighted
from gpurange_kernels.runtime.language import cells, pick, unroll
from gpurange_kernels.runtime.records import In, InOut, Out
from gpurange_kernels.segment_parameters import LATERAL_ERROR, NARROWEST_TILE, SQUARE_TOLERANCE, TILE_BEND
from gpurange_kernels.tiles import Moments, Tile, Tiles, plane_slope
from gpurange_kernels.vectors import dot

_QUARTERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def find_seeds(noise_table: In[NoiseTable], fewest: float, looseness: float, tiles: InOut[Tiles]) -> None:
    """Flag each tile whose points, at least `fewest` and not in a line, fit a plane within `looseness` variances."""
    for f, ty, tx in cells(tiles.shape[0], tiles.shape[2], tiles.shape[3]):
        noise, (count, centroid, covariance) = noise_table[f], tiles[f, ty, tx].moments
        sight, ratio = sight_at(noise, centroid), distance_ratio(noise, centroid)
        slope, area = plane_slope(covariance, sight), noise.pixel_area * ratio
        variance, tangent = looseness * variance_at(noise, ratio) * noise.fine, dot(slope, slope) - 1.0
        # The allowance for slant is capped, or a tile across a jump would pass for a steep face.
        allowed = (
            variance + min(variance * noise.slant, LATERAL_ERROR * area) * tangent + TILE_BEND * area * (1.0 + tangent)
        )
        broad = spread(adjugate(covariance), sight) > NARROWEST_TILE * area * area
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
            planar &= (tiles[f, top + dy, left + dx].planar > 0.0) & (cost < SQUARE_TOLERANCE)
        squares[f, y, x] = Tile(Moments(whole.pixels, whole.centroid, whole.covariance), pick(planar, 1.0, 0.0))
