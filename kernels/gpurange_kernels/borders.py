"""Where patches face each other along a row or a column, perhaps across a narrow gap, and whether they meet there."""

from typing import Annotated, NamedTuple

from gpurange_kernels.grid import Grid
from gpurange_kernels.label_pairs import PairKeys, pair_slot
from gpurange_kernels.noise import NoiseModel, frontal_variance, sight_at
from gpurange_kernels.patch_moments import SUBPIXELS, lowest_bit
from gpurange_kernels.patches import Patch, PatchTables
from gpurange_kernels.points import ray_at
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
    Images,
    Vector,
    atomic_add,
    atomic_max,
    cells,
    f32,
    float_bits,
    i32,
    i64,
    pick,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.segment_parameters import CREASE_REACH, LEAST_JUMP
from gpurange_kernels.tiles import TILE, TILE_MARGIN, TILE_PIXELS, grid_point, inner_tiles
from gpurange_kernels.vectors import dot, minus, plus, times, unit


class Border(NamedTuple):
    """Sums over the pairs of pixels that face each other across it."""

    contacts: int
    """The pairs at which the two surfaces meet."""
    ridges: int
    """The contacts that are convex."""
    jumps: int
    """The other pairs."""
    gap: int
    """The greatest jump, as the bits of a float32."""
    place: tuple[int, int, int]
    """The points of contact, in SUBPIXELS."""


class BorderBits(NamedTuple):
    """A bit for each pixel of a tile that has another label in this direction."""

    right: int
    below: int


class Crossing(NamedTuple):
    """Two points that face each other across a border."""

    near: Vector
    far: Vector
    steps: int
    """The pixels from one to the other."""
    length: int
    """How many such pairs it stands for."""


BorderTables = Annotated[Array, Axes("frames", "slots", Border)]
BorderMarks = Annotated[Array, Axes("frames", BorderBits, "tile rows", "tile cols")]


def _beyond(labels: Images, f: int, y: int, x: int, down: int) -> tuple[int, int]:
    """The next label below or to the right, past at most two pixels that have none, and the steps to it."""
    dy, dx = down, 1 - down
    first, second = labels[f, y + dy, x + dx], labels[f, y + 2 * dy, x + 2 * dx]
    third = labels[f, y + 3 * dy, x + 3 * dx]
    return pick(first > 0, first, pick(second > 0, second, third)), pick(first > 0, 1, pick(second > 0, 2, 3))


def _border_bits(labels: Images, f: int, ty: int, tx: int, down: int) -> int:
    bits = i32(0)
    for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
        here = labels[f, ty * TILE + i, tx * TILE + j]
        there, _ = _beyond(labels, f, ty * TILE + i, tx * TILE + j, down)
        bits = i32(bits | pick((here > 0) & (there > 0) & (there != here), i32(1 << bit), i32(0)))
    return bits


def mark_borders(labels: In[Images], marks: Out[BorderMarks]) -> None:
    rows, cols = inner_tiles(labels)
    for f, row, col in cells(labels.shape[0], rows, cols):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        marks[f, ty, tx] = BorderBits(_border_bits(labels, f, ty, tx, 0), _border_bits(labels, f, ty, tx, 1))


def sum_borders(
    grid: In[Grid],
    labels: In[Images],
    marks: In[BorderMarks],
    patches: In[PatchTables],
    keys: InOut[PairKeys],
    borders: InOut[BorderTables],
) -> None:
    """Within a tile, a run of marks between the same two patches is judged once, by its first."""
    rows, cols = inner_tiles(labels)
    for f, row, col in cells(labels.shape[0], rows, cols):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        bits = i64(marks[f, ty, tx].right) | (i64(marks[f, ty, tx].below) << 16)
        while bits > 0:
            y, x, down = _marked(ty, tx, bits)
            here, (there, steps) = labels[f, y, x], _beyond(labels, f, y, x, down)
            length, bits = 1, bits & (bits - 1)
            while bits > 0:
                v, u, under = _marked(ty, tx, bits)
                a, (b, _) = labels[f, v, u], _beyond(labels, f, v, u, under)
                if (min(a, b) != min(here, there)) | (max(a, b) != max(here, there)):
                    break
                length, bits = length + 1, bits & (bits - 1)
            far = grid_point(grid, f, y + steps * down, x + steps * (1 - down))
            crossing = Crossing(grid_point(grid, f, y, x), far, steps, i64(length))
            judged = _judge(grid.noise[f], patches[f, here], patches[f, there], crossing)
            _add_border(borders, f, pair_slot(keys, f, here, there), judged)
        for down in range(2):
            if pick(down == 1, row, col) == 0 and grid.central:
                for i in range(TILE):
                    _sum_seam(grid, labels, patches, keys, borders, f, pick(down == 1, tx, ty) * TILE + i, down)


def _sum_seam(
    grid: Grid,
    labels: Images,
    patches: PatchTables,
    keys: PairKeys,
    borders: BorderTables,
    f: int,
    line: int,
    down: int,
) -> None:
    """Add the border between the last and the first pixel of a row or column, if that goes full circle."""
    last = MARGIN + pick(down == 1, grid.size[0], grid.size[1]) - 1
    y, x = pick(down == 1, last, line), pick(down == 1, line, last)
    v, u = pick(down == 1, MARGIN, line), pick(down == 1, line, MARGIN)
    here, there = labels[f, y, x], labels[f, v, u]
    if here > 0 and there > 0 and here != there:
        start = unit(ray_at(grid.rays, f, v, u))
        seam = minus(start, unit(ray_at(grid.rays, f, y, x)))
        step = minus(unit(ray_at(grid.rays, f, v + down, u + 1 - down)), start)
        if dot(seam, seam) < 3.5 * 3.5 * dot(step, step):  # like any other gap, of up to two pixels
            crossing = Crossing(grid_point(grid, f, y, x), grid_point(grid, f, v, u), 1, i64(1))
            judged = _judge(grid.noise[f], patches[f, here], patches[f, there], crossing)
            _add_border(borders, f, pair_slot(keys, f, here, there), judged)


def _marked(ty: int, tx: int, bits: int) -> tuple[int, int, int]:
    """The row and column of the lowest mark, and 1 if its border is below it."""
    bit = lowest_bit(bits)
    return ty * TILE + ((bit >> 2) & 3), tx * TILE + (bit & 3), bit >> 4


def _separation(a: Patch, b: Patch, point: Vector, sight: Vector) -> float:
    """How far one patch's plane lies behind another's on the line from a point along `sight`."""
    to_first = dot(a.normal, minus(a.origin, point)) / dot(a.normal, sight)
    return to_first - dot(b.normal, minus(b.origin, point)) / dot(b.normal, sight)


def _judge(noise: NoiseModel, a: Patch, b: Patch, crossing: Crossing) -> Border:
    """A jump if the planes are clearly apart on both sides, and do not cross within a pixel or two."""
    p, q, length, zero = crossing.near, crossing.far, crossing.length, i64(0)
    to_p, to_q = sight_at(noise, p), sight_at(noise, q)
    before, after = _separation(a, b, p, to_p), _separation(a, b, q, to_q)
    closing = abs(before - after)
    apart = pick(before * after > 0.0, min(abs(before), abs(after)), 0.0) - CREASE_REACH * closing / f32(crossing.steps)
    if apart > 0.0 and apart * apart > LEAST_JUMP * (frontal_variance(noise, p) + a.misfit + b.misfit):
        # The planes leave out the noise, and the points hold in a plane that is seen edge-on.
        gap = min(0.5 * abs(before + after), abs(dot(p, to_p) - dot(q, to_q)))
        return Border(zero, zero, length, i64(float_bits(gap)), (zero, zero, zero))
    x, y, z = times(plus(p, q), 0.5 * SUBPIXELS / sqrt(noise.pixel_area))
    place = i64(x) * length, i64(y) * length, i64(z) * length
    return Border(length, pick(before > after, length, zero), zero, zero, place)


def _add_border(borders: BorderTables, f: int, slot: int, part: Border) -> None:
    if part.jumps > 0:
        atomic_add(borders[f, slot].jumps, part.jumps)
        atomic_max(borders[f, slot].gap, part.gap)
    else:
        atomic_add(borders[f, slot].contacts, part.contacts)
        atomic_add(borders[f, slot].ridges, part.ridges)
        for k in unroll(range(3)):
            atomic_add(borders[f, slot].place[k], part.place[k])
