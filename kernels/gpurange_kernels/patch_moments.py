"""The moments of each patch's labelled pixels, in 3 x 3 parts along its principal axes, so that curvature shows."""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import LabelMaps
from gpurange_kernels.grid import Grid
from gpurange_kernels.matrices import added, outer
from gpurange_kernels.noise import NoiseModel, sight_at
from gpurange_kernels.patches import Patch, PatchTables
from gpurange_kernels.points import is_number
from gpurange_kernels.region_moments import SumTable, add_to_sums, sum_units, weighted, widened
from gpurange_kernels.runtime.language import Array, Images, atomic_add, cells, f32, float_bits, i32, i64, pick, unroll
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.tiles import TILE, TILE_PIXELS, Footprints, Moments, PerTile, Tiles, centred, grid_point
from gpurange_kernels.vectors import dot, minus, plus

PARTS = 9
SUBPIXELS = 1024.0
"""Areas and places are summed in this fraction of the frame's typical pixel."""
_MIXED = -1
_STRIP = 16


class SummedTiles(NamedTuple):
    """What is known already, so that a tile or a square of 2 x 2 with one label need not be summed again."""

    labels: PerTile
    """From `find_whole_tiles`."""
    tiles: Tiles
    squares: Tiles
    footprints: Footprints


class PartSums(NamedTuple):
    """Zeroed. The row of a part is (frame * patches a frame + patch) * PARTS + part."""

    moments: SumTable
    areas: Annotated[Array, Axes("rows")]
    diagonal: float
    """The image's, in pixels: see `sum_units`."""


def find_whole_tiles(depth: In[Images], labels: In[Images], whole: Out[PerTile]) -> None:
    """The label that all of a tile's returns have, or -1."""
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        least, greatest = i32(2**31 - 1), i32(0)
        for i, j in unroll(TILE_PIXELS):
            label = labels[f, ty * TILE + i, tx * TILE + j]
            least = pick(is_number(depth[f, ty * TILE + i, tx * TILE + j]) & (label < least), label, least)
            greatest = pick(label > greatest, label, greatest)
        whole[f, ty, tx] = pick(least < greatest, i32(_MIXED), greatest)


def sum_patches(
    grid: In[Grid], labels: In[Images], known: In[SummedTiles], patches: In[PatchTables], sums: InOut[PartSums]
) -> None:
    rows_a_frame = sums.moments.shape[0] // labels.shape[0]
    for f, y, x in cells(labels.shape[0], labels.shape[1] // (2 * TILE), labels.shape[2] // (2 * TILE)):
        label, footprint = known.labels[f, 2 * y, 2 * x], known.footprints[min(f, known.footprints.shape[0] - 1), y, x]
        alike = (
            (known.labels[f, 2 * y, 2 * x + 1] == label)
            & (known.labels[f, 2 * y + 1, 2 * x] == label)
            & (known.labels[f, 2 * y + 1, 2 * x + 1] == label)
        )
        if alike & (label >= 0):
            if label > 0:
                row = f * rows_a_frame + label * PARTS
                _add_piece(known.squares[f, y, x].moments, footprint, grid.noise[f], patches[f, label], sums, row)
            continue
        for quarter in range(4):
            ty, tx = 2 * y + (quarter >> 1), 2 * x + (quarter & 1)
            label, left = known.labels[f, ty, tx], 0
            if label == _MIXED:
                left = 0xFFFF ^ _matching(labels, f, ty, tx, i32(0))
            while label > 0 or left > 0:
                piece = known.tiles[f, ty, tx].moments
                if left > 0:
                    first = lowest_bit(left)
                    label = labels[f, ty * TILE + (first >> 2), tx * TILE + (first & 3)]
                    chosen = _matching(labels, f, ty, tx, label)
                    piece, left = _piece(grid, f, ty, tx, chosen), left ^ chosen
                _add_piece(piece, footprint, grid.noise[f], patches[f, label], sums, f * rows_a_frame + label * PARTS)
                label = i32(0)


def lowest_bit(bits: int) -> int:
    return (float_bits(f32(bits & -bits)) >> 23) - 127


def _matching(labels: Images, f: int, ty: int, tx: int, label: int) -> int:
    """A bit for each pixel of a tile that has this label."""
    bits = 0
    for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
        bits |= pick(labels[f, ty * TILE + i, tx * TILE + j] == label, 1 << bit, 0)
    return bits


def _piece(grid: Grid, f: int, ty: int, tx: int, bits: int) -> Moments:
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


def _add_piece(piece: Moments, footprint: float, noise: NoiseModel, patch: Patch, sums: PartSums, first: int) -> None:
    """`first` is the row of the patch's first part."""
    offset = minus(piece.centroid, patch.origin)
    row = first + 3 * _third(dot(offset, patch.lengthwise)) + _third(dot(offset, patch.crosswise))
    units = sum_units(noise, patch.weight, patch.origin, sums.diagonal)
    add_to_sums(sums.moments, row, widened(weighted(noise, piece)), units)
    facing = max(abs(dot(patch.normal, sight_at(noise, piece.centroid))), 0.01)
    squared_distance = pick(noise.central > 0.0, dot(piece.centroid, piece.centroid), 1.0)
    area = piece.pixels * footprint * squared_distance / (facing * noise.pixel_area)
    atomic_add(sums.areas[row], i64(min(area * SUBPIXELS + 0.5, 1e15)))


def _third(deviations: float) -> int:
    return pick(deviations > -0.55, 1, 0) + pick(deviations > 0.55, 1, 0)


def count_pixels(labels: In[Images], counts: InOut[LabelMaps]) -> None:
    for f, y, strip in cells(labels.shape[0], labels.shape[1], labels.shape[2] // _STRIP):
        first, differing = labels[f, y, strip * _STRIP], i32(0)
        for j in unroll(range(_STRIP)):
            differing = i32(differing | (labels[f, y, strip * _STRIP + j] ^ first))
        if differing == 0:
            atomic_add(counts[f, first], i32(_STRIP))
        else:
            for j in unroll(range(_STRIP)):
                atomic_add(counts[f, labels[f, y, strip * _STRIP + j]], i32(1))


def write_faces(labels: In[Images], face_of: In[LabelMaps], margin: int, faces: Out[Images]) -> None:
    """Label by face, leaving out this much of the margin."""
    for f, y, x in cells(faces.shape[0], faces.shape[1], faces.shape[2]):
        faces[f, y, x] = face_of[f, labels[f, y + margin, x + margin]]
