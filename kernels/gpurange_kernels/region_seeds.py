"""Where regions start: the tiles that fit a plane, and the largest squares of tiles that clearly share one."""

from typing import NamedTuple

from gpurange_kernels.grid import Grid
from gpurange_kernels.matrices import adjugate, spread
from gpurange_kernels.noise import NoiseModel, NoiseTable, distance_ratio, sight_at, variance_at
from gpurange_kernels.points import is_number
from gpurange_kernels.region_moments import WeightedMoments, fitted, joined, rise, weighted
from gpurange_kernels.runtime.language import Images, barrier, blocks, cells, i32, lanes, pick, unroll
from gpurange_kernels.runtime.records import In, Out
from gpurange_kernels.segment_parameters import LATERAL_ERROR, NARROWEST_TILE, SQUARE_TOLERANCE
from gpurange_kernels.tiles import (
    SQUARE_MARGIN,
    TILE,
    TILE_MARGIN,
    TILE_PIXELS,
    WHOLE_TILE,
    Moments,
    Tile,
    Tiles,
    inner_tiles,
    pixels_labelled,
    plane_slope,
    sum_tile,
)
from gpurange_kernels.vectors import dot

_QUARTERS = ((0, 0), (0, 1), (1, 0), (1, 1))


class SeedLimits(NamedTuple):
    """What a tile must meet to start a region."""

    fewest: float
    """Returns."""
    variances: float
    """The residual about its plane that noise may explain."""
    bend: float
    """The residual that curvature may explain, in pixel areas. A cylinder with a radius of r pixels leaves 1 / 4r²."""


def find_seeds(grid: In[Grid], limits: SeedLimits, tiles: Out[Tiles]) -> None:
    """Sum each tile's returns, and flag those that fit a plane. One more row of threads clears the margin."""
    rows, cols = inner_tiles(grid.depth)
    for f, row, col in cells(len(tiles), rows + 1, cols):
        if row == rows:
            _clear_margin(tiles, f, (rows, cols), col)
        else:
            ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
            tiles[f, ty, tx] = _seed(grid.noise[f], sum_tile(grid, f, ty, tx, WHOLE_TILE), limits)


def find_leftover_seeds(grid: In[Grid], labels: In[Images], limits: SeedLimits, tiles: Out[Tiles]) -> None:
    """The same for the returns that have no label. Few tiles have enough of them, and only those get moments.

    A block takes a row of tiles, and one more block clears the margin.
    """
    rows, cols = inner_tiles(grid.depth)
    for block in blocks(len(tiles) * (rows + 1)):
        f, row = block // (rows + 1), block % (rows + 1)
        if row == rows:
            for col in lanes(cols):
                _clear_margin(tiles, f, (rows, cols), col)
            continue
        ty = row + TILE_MARGIN
        for col in lanes(cols):
            tx = col + TILE_MARGIN
            tiles[f, ty, tx].planar = pick(_unlabelled_returns(grid.depth, labels, f, ty, tx) < limits.fewest, 0.0, 1.0)
        barrier()
        for col in lanes(cols):
            tx = col + TILE_MARGIN
            if tiles[f, ty, tx].planar > 0.0:
                unlabelled = pixels_labelled(labels, f, ty, tx, i32(0))
                tiles[f, ty, tx] = _seed(grid.noise[f], sum_tile(grid, f, ty, tx, unlabelled), limits)


def _unlabelled_returns(depth: Images, labels: Images, f: int, ty: int, tx: int) -> float:
    count = 0.0
    for i, j in unroll(TILE_PIXELS):
        y, x = ty * TILE + i, tx * TILE + j
        count += pick((labels[f, y, x] == 0) & is_number(depth[f, y, x]), 1.0, 0.0)
    return count


def _seed(noise: NoiseModel, moments: Moments, limits: SeedLimits) -> Tile:
    """It is planar if its points are enough, are not in a line, and fit a plane."""
    count, centroid, covariance = moments
    sight, ratio = sight_at(noise, centroid), distance_ratio(noise, centroid)
    slope, area = plane_slope(covariance, sight), noise.pixel_area * ratio
    variance, tangent = limits.variances * variance_at(noise, ratio) * noise.fine, dot(slope, slope) - 1.0
    # The allowance for slant is capped, or a tile across a jump would pass for a steep face.
    allowed = variance + min(variance * noise.slant, LATERAL_ERROR * area) * tangent
    allowed += limits.bend * area * (1.0 + tangent)
    broad = spread(adjugate(covariance), sight) > NARROWEST_TILE * area * area
    fits = (count >= limits.fewest) & broad & (spread(covariance, slope) * count < allowed * (count - 3.0))
    return Tile(moments, pick(fits, 1.0, 0.0))


def _clear_margin(tiles: Tiles, f: int, size: tuple[int, int], thread: int) -> None:
    """One share of the tiles round an inside of `size`, which has a column for each thread."""
    empty = Tile(Moments(0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)), 0.0)
    for x in range(thread, tiles.shape[3], size[1]):
        for i in range(tiles.shape[2] - size[0]):
            y = i + pick(i < TILE_MARGIN, 0, size[0])
            tiles[f, y, x] = empty
    for row in range(thread, size[0], size[1]):
        for j in range(tiles.shape[3] - size[1]):
            col = j + pick(j < TILE_MARGIN, 0, size[1])
            tiles[f, TILE_MARGIN + row, col] = empty


def sum_squares(grid: In[Grid], tiles: In[Tiles], squares: Out[Tiles]) -> None:
    """The moments of each 2 x 2 tiles within the margin."""
    rows, cols = inner_tiles(grid.depth)
    for f, row, col in cells(len(squares), rows // 2, cols // 2):
        y, x = row + SQUARE_MARGIN, col + SQUARE_MARGIN
        a, b, c, d = _quarters(grid.noise[f], tiles, f, y, x)
        whole = joined(joined(a, b), joined(c, d))
        squares[f, y, x].moments = Moments(whole.pixels, whole.centroid, whole.covariance)


def _quarters(
    noise: NoiseModel, tiles: Tiles, f: int, y: int, x: int
) -> tuple[WeightedMoments, WeightedMoments, WeightedMoments, WeightedMoments]:
    top, left = 2 * y, 2 * x
    a, b = weighted(noise, tiles[f, top, left].moments), weighted(noise, tiles[f, top, left + 1].moments)
    c, d = weighted(noise, tiles[f, top + 1, left].moments), weighted(noise, tiles[f, top + 1, left + 1].moments)
    return a, b, c, d


def join_squares(tiles: In[Tiles], noise_table: In[NoiseTable], squares: Out[Tiles]) -> None:
    """Sum 2 x 2 tiles or squares into one, which is planar if they are and clearly share a plane."""
    for f, y, x in cells(squares.shape[0], squares.shape[2], squares.shape[3]):
        noise, top, left = noise_table[f], 2 * y, 2 * x
        a, b, c, d = _quarters(noise, tiles, f, y, x)
        whole = joined(joined(a, b), joined(c, d))
        normal, planar = plane_slope(whole.covariance, sight_at(noise, whole.centroid)), True
        for k, (dy, dx) in unroll(enumerate(_QUARTERS)):
            cost = rise(fitted(noise, (a, b, c, d)[k]), whole.centroid, normal)
            planar &= (tiles[f, top + dy, left + dx].planar > 0.0) & (cost < SQUARE_TOLERANCE)
        squares[f, y, x] = Tile(Moments(whole.pixels, whole.centroid, whole.covariance), pick(planar, 1.0, 0.0))
