"""Where patches face each other along a row or a column, perhaps across a narrow gap, and whether they meet there."""

from gpurange_kernels.label_pairs import pair_slot
from gpurange_kernels.noise import PIXEL_AREA, distance_ratio, variance_at
from gpurange_kernels.patch_moments import SUBPIXELS, lowest_bit
from gpurange_kernels.patches import MISFIT, NORMAL, ORIGIN
from gpurange_kernels.points import point_at, sight_line
from gpurange_kernels.runtime.language import (
    Array,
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
from gpurange_kernels.tiles import TILE, TILE_MARGIN, TILE_PIXELS
from gpurange_kernels.vectors import dot, minus, plus, times, triple_at

# Columns of a border's sums. RIDGES counts the convex CONTACTS; PLACE sums their points; GAP has a float32's bits.
CONTACTS, RIDGES, JUMPS, GAP, PLACE, BORDER_COLUMNS = 0, 1, 2, 3, 4, 7
_LEAST_JUMP = 4.0**2  # variances


def _beyond(labels: Array, f: int, y: int, x: int, dy: int, dx: int) -> tuple[int, int]:
    """The next label in a direction, past at most two pixels that have none, and the steps to it."""
    first, second, third = (
        labels[f, y + dy, x + dx],
        labels[f, y + 2 * dy, x + 2 * dx],
        labels[f, y + 3 * dy, x + 3 * dx],
    )
    return pick(first > 0, first, pick(second > 0, second, third)), pick(first > 0, 1, pick(second > 0, 2, 3))


def mark_borders(labels: Array, marks: Array) -> None:
    """marks: (frames, 2, tile rows, tile cols); a bit for each pixel with another label to its right, and below."""
    for f, row, col in cells(
        labels.shape[0], labels.shape[1] // TILE - 2 * TILE_MARGIN, labels.shape[2] // TILE - 2 * TILE_MARGIN
    ):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        for down in unroll((0, 1)):
            bits = i32(0)
            for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
                here = labels[f, ty * TILE + i, tx * TILE + j]
                there = _beyond(labels, f, ty * TILE + i, tx * TILE + j, down, 1 - down)[0]
                bits = i32(bits | pick((here > 0) & (there > 0) & (there != here), i32(1 << bit), i32(0)))
            marks[f, down, ty, tx] = bits


def sum_borders(
    depth: Array,
    rays: Array,
    central: bool,
    labels: Array,
    marks: Array,
    noise: Array,
    patches: Array,
    keys: Array,
    borders: Array,
) -> None:
    """Within a tile, a run of marks between the same two patches is judged once, by its first."""
    for f, row, col in cells(
        labels.shape[0], labels.shape[1] // TILE - 2 * TILE_MARGIN, labels.shape[2] // TILE - 2 * TILE_MARGIN
    ):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        bits = i64(marks[f, 0, ty, tx]) | (i64(marks[f, 1, ty, tx]) << 16)
        while bits > 0:
            y, x, down = _marked(ty, tx, bits)
            here, (there, steps) = labels[f, y, x], _beyond(labels, f, y, x, down, 1 - down)
            length, bits = 1, bits & (bits - 1)
            while bits > 0:
                v, u, under = _marked(ty, tx, bits)
                a, b = labels[f, v, u], _beyond(labels, f, v, u, under, 1 - under)[0]
                if (min(a, b) != min(here, there)) | (max(a, b) != max(here, there)):
                    break
                length, bits = length + 1, bits & (bits - 1)
            ends = (
                point_at(depth, rays, central, f, y, x),
                point_at(depth, rays, central, f, y + steps * down, x + steps * (1 - down)),
            )
            _tally(central, noise, patches, f, here, there, ends, steps, i64(length), keys, borders)


def _marked(ty: int, tx: int, bits: int) -> tuple[int, int, int]:
    bit = lowest_bit(bits)
    return ty * TILE + ((bit >> 2) & 3), tx * TILE + (bit & 3), bit >> 4


def _separation(patches: Array, a: int, b: int, point: Vector, sight: Vector) -> float:
    """How far one patch's plane lies behind another's on the line from a point along `sight`, in lengths of that."""
    first, second = triple_at(patches, a, NORMAL), triple_at(patches, b, NORMAL)
    to_first = dot(first, minus(triple_at(patches, a, ORIGIN), point)) / dot(first, sight)
    return to_first - dot(second, minus(triple_at(patches, b, ORIGIN), point)) / dot(second, sight)


def _tally(
    central: bool,
    noise: Array,
    patches: Array,
    f: int,
    here: int,
    there: int,
    ends: tuple[Vector, Vector],
    steps: int,
    length: int,
    keys: Array,
    borders: Array,
) -> None:
    (p, q), base = ends, f * (patches.shape[0] // keys.shape[0])
    a, b, near, far = base + here, base + there, sight_line(p, central), sight_line(q, central)
    before, after = _separation(patches, a, b, p, near), _separation(patches, a, b, q, far)
    # Planes that cross within a pixel or two of the border meet in a crease.
    apart = pick(before * after > 0.0, min(abs(before), abs(after)), 0.0) - 1.5 * abs(before - after) / f32(steps)
    variance = variance_at(noise, f, distance_ratio(noise, f, central, p)) + patches[a, MISFIT] + patches[b, MISFIT]
    slot = pair_slot(keys, f, here, there)
    if apart > 0.0 and apart * apart > _LEAST_JUMP * variance:
        atomic_add(borders[f, slot, JUMPS], length)
        atomic_max(borders[f, slot, GAP], i64(float_bits(abs(dot(p, near) - dot(q, far)))))
    else:
        place = times(plus(p, q), 0.5 * SUBPIXELS / sqrt(noise[f, PIXEL_AREA]))
        atomic_add(borders[f, slot, CONTACTS], length)
        atomic_add(borders[f, slot, RIDGES], pick(before > after, length, i64(0)))
        for k in unroll(range(3)):
            atomic_add(borders[f, slot, PLACE + k], i64(place[k]) * length)
