"""The moments of each patch's labelled pixels, in 3 x 3 parts along its principal axes, so that curvature shows."""

from typing import NamedTuple

from gpurange_kernels.grid import Grid
from gpurange_kernels.matrices import added, outer
from gpurange_kernels.noise import NoiseModel, distance_ratio
from gpurange_kernels.patches import Patch, PatchTables, sum_units
from gpurange_kernels.points import is_number
from gpurange_kernels.region_moments import SumTable, add_to_sums, weighted, widened
from gpurange_kernels.runtime.language import Images, cells, f32, float_bits, i32, pick, unroll
from gpurange_kernels.runtime.records import In, InOut, Out
from gpurange_kernels.tiles import (
    SQUARE_MARGIN,
    TILE,
    TILE_MARGIN,
    TILE_PIXELS,
    WHOLE_TILE,
    Moments,
    PerTile,
    Tiles,
    centred,
    grid_point,
    inner_tiles,
    pixels_labelled,
)
from gpurange_kernels.vectors import dot, minus, plus

PARTS = 9
SUBPIXELS = 1024.0
"""Areas and places are summed in this fraction of the frame's typical pixel."""
MIXED = -1


class SummedTiles(NamedTuple):
    """What is known already, so that a tile or a square of 2 x 2 with one label need not be summed again."""

    labels: PerTile
    """From `find_whole_tiles`."""
    tiles: Tiles
    squares: Tiles


def find_whole_tiles(depth: In[Images], labels: In[Images], whole: Out[PerTile]) -> None:
    """Within the margin: the label that all of a tile's returns have, or MIXED."""
    rows, cols = inner_tiles(labels)
    for f, row, col in cells(len(labels), rows, cols):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        least, greatest = label_range(depth, labels, f, ty, tx)
        whole[f, ty, tx] = pick(least < greatest, i32(MIXED), greatest)


def label_range(depth: Images, labels: Images, f: int, ty: int, tx: int) -> tuple[int, int]:
    """The least and the greatest label of a tile's returns. With no returns, the greatest is 0 and the least more."""
    least, greatest = i32(2**31 - 1), i32(0)
    for i, j in unroll(TILE_PIXELS):
        label = labels[f, ty * TILE + i, tx * TILE + j]
        least = pick(is_number(depth[f, ty * TILE + i, tx * TILE + j]) & (label < least), label, least)
        greatest = pick(label > greatest, label, greatest)
    return least, greatest


def square_label(labels: PerTile, f: int, y: int, x: int) -> int:
    """The label that all four tiles of a square have, or MIXED."""
    label = labels[f, 2 * y, 2 * x]
    alike = (labels[f, 2 * y, 2 * x + 1] == label) & (labels[f, 2 * y + 1, 2 * x] == label)
    return pick(alike & (labels[f, 2 * y + 1, 2 * x + 1] == label), label, i32(MIXED))


def sum_patches(
    grid: In[Grid], labels: In[Images], known: In[SummedTiles], patches: In[PatchTables], sums: InOut[SumTable]
) -> None:
    """The row of a part in `sums` is (frame * patches a frame + patch) * PARTS + part."""
    rows_a_frame, (rows, cols) = len(sums) // len(labels), inner_tiles(labels)
    for f, row, col in cells(len(labels), rows // 2, cols // 2):
        y, x = row + SQUARE_MARGIN, col + SQUARE_MARGIN
        label, first_row = square_label(known.labels, f, y, x), f * rows_a_frame
        at_once = label > 0 and _is_broad(grid.noise[f], patches[f, label])
        if at_once:
            square = known.squares[f, y, x].moments
            _add_piece(square, grid.noise[f], patches[f, label], sums, first_row + label * PARTS)
        for quarter in range(pick(at_once | (label == 0), 0, 4)):
            ty, tx = 2 * y + (quarter >> 1), 2 * x + (quarter & 1)
            label, left = known.labels[f, ty, tx], 0
            if label == MIXED:
                left = WHOLE_TILE ^ pixels_labelled(labels, f, ty, tx, i32(0))
            while label > 0 or left > 0:
                piece = known.tiles[f, ty, tx].moments
                if left > 0:
                    first = lowest_bit(left)
                    label = labels[f, ty * TILE + (first >> 2), tx * TILE + (first & 3)]
                    chosen = pixels_labelled(labels, f, ty, tx, label)
                    piece, left = tile_piece(grid, f, ty, tx, chosen), left ^ chosen
                _add_piece(piece, grid.noise[f], patches[f, label], sums, first_row + label * PARTS)
                label = i32(0)


def _is_broad(noise: NoiseModel, patch: Patch) -> bool:
    """Whether each third of its width could hold a square: 14 pixels, which have a variance of 16."""
    return 16.0 * dot(patch.crosswise, patch.crosswise) * noise.pixel_area * distance_ratio(noise, patch.origin) < 1.0


def lowest_bit(bits: int) -> int:
    return (float_bits(f32(bits & -bits)) >> 23) - 127


def tile_piece(grid: Grid, f: int, ty: int, tx: int, bits: int) -> Moments:
    """The moments of those of a tile's pixels whose bits are set."""
    bit = lowest_bit(bits)
    origin, count = grid_point(grid, f, ty * TILE + (bit >> 2), tx * TILE + (bit & 3)), 1.0
    first, second = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    bits &= bits - 1
    while bits > 0:
        bit = lowest_bit(bits)
        offset = minus(grid_point(grid, f, ty * TILE + (bit >> 2), tx * TILE + (bit & 3)), origin)
        count, first, second = count + 1.0, plus(first, offset), added(second, outer(offset))
        bits &= bits - 1
    centroid, covariance = centred(count, origin, first, second)
    return Moments(count, centroid, covariance)


def _add_piece(piece: Moments, noise: NoiseModel, patch: Patch, sums: SumTable, first: int) -> None:
    """`first` is the row of the patch's first part."""
    offset = minus(piece.centroid, patch.origin)
    row = first + 3 * _third(dot(offset, patch.lengthwise)) + _third(dot(offset, patch.crosswise))
    add_to_sums(sums, row, widened(weighted(noise, piece)), sum_units(patch))


def _third(deviations: float) -> int:
    """Which third of an evenly filled strip lies so many standard deviations from its middle."""
    return pick(deviations > -0.55, 1, 0) + pick(deviations > 0.55, 1, 0)
