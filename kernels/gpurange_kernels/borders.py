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


class Line(NamedTuple):
    """A row of an image or, if `down` is 1, a column. Its pixels are indexed from 0, without the margin."""

    frame: int
    position: int
    down: int
    backward: int
    """1 if they are indexed from the far end."""


BorderTables = Annotated[Array, Axes("frames", "slots", Border)]
BorderMarks = Annotated[Array, Axes("frames", BorderBits, "tile rows", "tile cols")]
_GAP_STEPS = 3  # from one label to the next, across a gap of two pixels
_WIDEST_SEAM = _GAP_STEPS + 0.5  # the same, between rays
_BASELINE = 4  # pixels over which the step between rays is measured: those of bins are not evenly spaced
_NEWTON_STEPS = 4
_NOWHERE = -(2**20)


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
                    line = Line(f, pick(down == 1, tx, ty) * TILE + i, down, 0)
                    _sum_seam(grid, labels, patches, keys, borders, line)


def _sum_seam(
    grid: Grid, labels: Images, patches: PatchTables, keys: PairKeys, borders: BorderTables, line: Line
) -> None:
    """If a row or column goes full circle, add the border between its last label and the next one at its start.

    Where its ends overlap they may lie on different faces, so the same is then done in the other direction.
    """
    f, _, down, _ = line
    for backward in range(2):
        directed = Line(f, line.position, down, backward)
        last = _first_labelled(grid, labels, directed, _length(grid, line) - 1, -1)
        if last < 0:
            return
        ray = _unit_ray(grid, directed, last)
        again = _seen_before(grid, directed, ray)
        first = _first_labelled(grid, labels, directed, max(again + 1, 0), 1) if again >= -_GAP_STEPS else -1
        if first >= 0 and first - again <= _GAP_STEPS:
            (y, x), (v, u) = _pixel(grid, directed, last), _pixel(grid, directed, first)
            here, there = labels[f, y, x], labels[f, v, u]
            if here != there:
                crossing = Crossing(grid_point(grid, f, y, x), grid_point(grid, f, v, u), first - again, i64(1))
                judged = _judge(grid.noise[f], patches[f, here], patches[f, there], crossing)
                _add_border(borders, f, pair_slot(keys, f, here, there), judged)
        if again < 0:
            return


def _length(grid: Grid, line: Line) -> int:
    return pick(line.down == 1, grid.size[0], grid.size[1])


def _pixel(grid: Grid, line: Line, index: int) -> tuple[int, int]:
    """The row and column of a line's pixel."""
    along = MARGIN + pick(line.backward == 1, _length(grid, line) - 1 - index, index)
    return pick(line.down == 1, along, line.position), pick(line.down == 1, line.position, along)


def _unit_ray(grid: Grid, line: Line, index: int) -> Vector:
    y, x = _pixel(grid, line, index)
    return unit(ray_at(grid.rays, line.frame, y, x))


def _first_labelled(grid: Grid, labels: Images, line: Line, start: int, step: int) -> int:
    """The index of the first pixel from `start` on that has a label, past at most two that have none; or -1."""
    for skipped in range(_GAP_STEPS):
        y, x = _pixel(grid, line, start + skipped * step)
        if labels[line.frame, y, x] > 0:
            return i32(start + skipped * step)
    return i32(-1)


def _seen_before(grid: Grid, line: Line, ray: Vector) -> int:
    """The index at which the start of a line has this unit ray too: -1 if that would be one pixel before its first.

    It is found by Newton's method, within the first quarter of the line. If there is none, the result is `_NOWHERE`.
    """
    index, limit = i32(0), f32(_length(grid, line) // 4)
    for _ in range(_NEWTON_STEPS):
        here = _unit_ray(grid, line, index)
        step = times(minus(_unit_ray(grid, line, index + _BASELINE), here), 1.0 / f32(_BASELINE))
        offset = minus(ray, here)
        estimate = f32(index) + dot(offset, step) / dot(step, step)
        if not abs(estimate) < limit:
            break
        nearest = i32(estimate + pick(estimate < 0.0, -0.5, 0.5))
        if dot(offset, offset) < _WIDEST_SEAM * _WIDEST_SEAM * dot(step, step):
            return nearest
        if nearest <= 0:
            break
        index = nearest
    return i32(_NOWHERE)


def _marked(ty: int, tx: int, bits: int) -> tuple[int, int, int]:
    """The row and column of the lowest mark, and 1 if its border is below it."""
    bit = lowest_bit(bits)
    return ty * TILE + ((bit >> 2) & 3), tx * TILE + (bit & 3), bit >> 4


def _separation(a: Patch, b: Patch, point: Vector, sight: Vector) -> float:
    """How far one patch's plane lies behind another's on the line from a point along `sight`."""
    return _behind(a, point, sight) - _behind(b, point, sight)


def _behind(patch: Patch, point: Vector, sight: Vector) -> float:
    return dot(patch.normal, minus(patch.origin, point)) / dot(patch.normal, sight)


def _rise(patch: Patch, p: Vector, q: Vector, to_p: Vector, to_q: Vector) -> float:
    """How much the depth of a patch's plane changes, from the line of sight of one point to that of another."""
    return abs(dot(p, to_p) + _behind(patch, p, to_p) - dot(q, to_q) - _behind(patch, q, to_q))


def _judge(noise: NoiseModel, a: Patch, b: Patch, crossing: Crossing) -> Border:
    """A jump if the planes are clearly apart on both sides, and do not cross within a pixel or two."""
    p, q, length, zero = crossing.near, crossing.far, crossing.length, i64(0)
    to_p, to_q = sight_at(noise, p), sight_at(noise, q)
    before, after = _separation(a, b, p, to_p), _separation(a, b, q, to_q)
    closing = abs(before - after)
    apart = pick(before * after > 0.0, min(abs(before), abs(after)), 0.0) - CREASE_REACH * closing / f32(crossing.steps)
    if apart > 0.0 and apart * apart > LEAST_JUMP * (frontal_variance(noise, p) + a.misfit + b.misfit):
        # The planes leave out the noise, and the points hold in a plane that is seen edge-on. From one point to the
        # other, a slope that both sides share may take back some of the step.
        shared_rise = min(_rise(a, p, q, to_p, to_q), _rise(b, p, q, to_p, to_q))
        gap = min(0.5 * abs(before + after), abs(dot(p, to_p) - dot(q, to_q)) + shared_rise)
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
