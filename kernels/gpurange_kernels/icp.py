"""Fitting poses to a scan by iterated closest points, many poses at once.

A model is a set of oriented `samples` (point, normal) and a grid that names the nearest sample to each of its cells.
The models lie end to end; a row of `layout` and of `boxes` says where. A probe is a point of the scan, its normal, and
1 if it is on the outline; the normal then points outward, across the line of sight. A motion is 3 x 4, scan to model.
"""

from gpurange_kernels.raster import on_screen
from gpurange_kernels.raycast import along, moved, turned
from gpurange_kernels.runtime.language import (
    Array,
    Vector,
    barrier,
    blocks,
    cells,
    f32,
    i32,
    lanes,
    pick,
    scratch,
    sqrt,
    unroll,
)
from gpurange_kernels.vectors import cross, dot, minus, plus, times, triple_at

FIRST_SAMPLE, FIRST_CELL, CELLS_X, CELLS_Y, CELLS_Z = range(5)  # of `layout`
CELL, RADIUS = 3, 4  # of `boxes`, after the grid's least corner
UNSEEN = 1 << 15
"""Added to a cell that the sample scan, from which the model was made, could not see into."""
ON_OUTLINE = 6
LANES = 32
Box = tuple[Vector, float, tuple[int, int, int, int]]
"""A grid's least corner and its cell; its cells along x, y and z, and its first."""
_SUMS, _RIGHT, _SCORE = 28, 21, 27  # the normal equations' lower triangle, their right side, and the score
_AGREEING = 0.7  # the cosine between two normals that may be of one surface
_DAMPING = 2e-4


def _index(offset: float, count: int) -> int:
    return i32(min(max(offset, 0.0), f32(count - 1)))


def box_of(layout: Array, boxes: Array, m: int) -> Box:
    return (
        triple_at(boxes, m, 0),
        boxes[m, CELL],
        (layout[m, CELLS_X], layout[m, CELLS_Y], layout[m, CELLS_Z], layout[m, FIRST_CELL]),
    )


def cell_of(box: Box, point: Vector) -> int:
    """The place in the grid of a point, or of the nearest point that the grid covers."""
    corner, cell, counts = box
    x, y, z = times(minus(point, corner), 1.0 / cell)
    return i32(counts[3] + (_index(x, counts[0]) * counts[1] + _index(y, counts[1])) * counts[2] + _index(z, counts[2]))


def _column(table: Array, first: int, i: int) -> Vector:
    return table[first, i], table[first + 1, i], table[first + 2, i]


def _normal(samples: Array, i: int) -> Vector:
    return samples[i, 3], samples[i, 4], samples[i, 5]


def _pull(offset: Vector, facing: Vector, normal: Vector, outline: bool, cell: float) -> tuple[Vector, float, bool]:
    """For a probe at this offset from a sample: the direction in which it lies off the model, how far, and whether
    that is to be acted on. The outline must lie within the model's, but a sensor may lose the last, steep strip."""
    x, y, z = (
        pick(outline, normal[0], facing[0]),
        pick(outline, normal[1], facing[1]),
        pick(outline, normal[2], facing[2]),
    )
    height = dot(offset, (x, y, z))
    beside = minus(offset, times((x, y, z), height))
    excess = max(1.0 - pick(outline, 4.0, 1.5) * cell / (sqrt(dot(beside, beside)) + 1e-9 * cell), 0.0)
    whole = plus(times((x, y, z), pick(outline, max(height, 0.0), height) + 1e-6 * cell), times(beside, excess))
    distance = sqrt(dot(whole, whole)) + 1e-9 * cell
    return times(whole, 1.0 / distance), distance, pick(outline, height > 0.0, dot(facing, normal) >= _AGREEING)


def _solve(total: Array) -> None:
    """Replace the right side by the damped least-squares step, by Cholesky's method."""
    damping = _DAMPING * (total[9] + total[14] + total[20]) + 1e-12
    for i in range(6):
        row = i * (i + 1) // 2
        for j in range(i + 1):
            other = j * (j + 1) // 2
            value = total[row + j]
            for k in range(j):
                value -= total[row + k] * total[other + k]
            total[row + j] = sqrt(max(value, 0.0) + damping) if i == j else value / total[other + j]
        for k in range(i):
            total[_RIGHT + i] -= total[row + k] * total[_RIGHT + k]
        total[_RIGHT + i] /= total[row + i]
    for back in range(6):
        n = 5 - back
        for k in range(n + 1, 6):
            total[_RIGHT + n] -= total[k * (k + 1) // 2 + n] * total[_RIGHT + k]
        total[_RIGHT + n] /= total[n * (n + 1) // 2 + n]


def _advance(motions: Array, h: int, total: Array, radius: float) -> None:
    """Cayley's formula makes an exact rotation of the step without trigonometry."""
    half = times((total[_RIGHT], total[_RIGHT + 1], total[_RIGHT + 2]), 0.5 / radius)
    for column in range(4):
        v = (motions[h, 0, column], motions[h, 1, column], motions[h, 2, column])
        swing = cross(half, v)
        new = along(v, plus(swing, cross(half, swing)), 2.0 / (1.0 + dot(half, half)))
        motions[h, 0, column], motions[h, 1, column], motions[h, 2, column] = new
    for axis in range(3):
        motions[h, axis, 3] += total[_RIGHT + 3 + axis]


def _locate(probes: Array, batch: int, lane: int, motions: Array, h: int, box: Box, rows: Array, places: Array) -> None:
    """Move a probe into the model's frame. Find its cell, and the one a step outward, on the right side of any edge."""
    point = moved(motions, h, (probes[batch, 0, lane], probes[batch, 1, lane], probes[batch, 2, lane]))
    normal = turned(motions, h, (probes[batch, 3, lane], probes[batch, 4, lane], probes[batch, 5, lane]))
    step = pick(probes[batch, ON_OUTLINE, lane] > 0.0, 2.0, 1.2) * box[1]
    places[0, lane], places[1, lane] = cell_of(box, point), cell_of(box, along(point, normal, step))
    for k in unroll(range(3)):
        rows[k, lane], rows[3 + k, lane] = point[k], normal[k]


def _fetch(samples: Array, grid: Array, first: int, outline: bool, lane: int, places: Array, rows: Array) -> None:
    here, outward = (
        first + (i32(grid[places[0, lane]]) & (UNSEEN - 1)),
        first + (i32(grid[places[1, lane]]) & (UNSEEN - 1)),
    )
    i = pick(outline | (dot(_normal(samples, here), _column(rows, 3, lane)) < _AGREEING), outward, here)
    for k in unroll(range(6)):
        rows[6 + k, lane] = samples[i, k]


def _add(rows: Array, lane: int, outline: bool, cell: float, radius: float, sharpness: float, partial: Array) -> None:
    point = _column(rows, 0, lane)
    offset = minus(point, _column(rows, 6, lane))
    direction, distance, trusted = _pull(offset, _column(rows, 9, lane), _column(rows, 3, lane), outline, cell)
    closeness = max(1.0 - distance * distance * sharpness * sharpness, 0.0)
    weight, lever = pick(trusted, closeness * closeness, 0.0), times(cross(point, direction), 1.0 / radius)
    slope = (lever[0], lever[1], lever[2], direction[0], direction[1], direction[2])
    partial[_SCORE, lane] += pick(trusted | outline, closeness, 0.0)
    for i in unroll(range(6)):
        partial[_RIGHT + i, lane] -= weight * slope[i] * distance
        for j in unroll(range(i + 1)):
            partial[i * (i + 1) // 2 + j, lane] += weight * slope[i] * slope[j]


def align(
    samples: Array,
    grid: Array,
    layout: Array,
    boxes: Array,
    probes: Array,
    models: Array,
    reaches: Array,
    tolerance: float,
    motions: Array,
    scores: Array,
) -> None:
    """Take a step for each of `reaches` but the last, and there score the probes that lie on the model.

    probes: (batches, 7, LANES). A probe has no say beyond the reach, which is a share of the model's radius
    on top of the tolerance.
    """
    for h in blocks(motions.shape[0]):
        partial, total = scratch((_SUMS, LANES), f32), scratch(_SUMS, f32)
        rows, places = scratch((12, LANES), f32), scratch((2, LANES), i32)
        box, radius, first = box_of(layout, boxes, models[h]), boxes[models[h], RADIUS], layout[models[h], FIRST_SAMPLE]
        for step in range(reaches.shape[0]):
            sharpness = 1.0 / (tolerance + reaches[step] * radius)
            for lane in lanes(LANES):
                for k in unroll(range(_SUMS)):
                    partial[k, lane] = 0.0
            for batch in range(probes.shape[0]):  # in three loops, so that the CPU vectorises the two that compute
                for lane in lanes(LANES):
                    _locate(probes, batch, lane, motions, h, box, rows, places)
                for lane in lanes(LANES):
                    _fetch(samples, grid, first, probes[batch, ON_OUTLINE, lane] > 0.0, lane, places, rows)
                for lane in lanes(LANES):
                    _add(rows, lane, probes[batch, ON_OUTLINE, lane] > 0.0, box[1], radius, sharpness, partial)
            barrier()
            for field in lanes(_SUMS):
                a, b, c, d = 0.0, 0.0, 0.0, 0.0
                for k in unroll(range(0, LANES, 4)):
                    a, b = a + partial[field, k], b + partial[field, k + 1]
                    c, d = c + partial[field, k + 2], d + partial[field, k + 3]
                total[field] = (a + b) + (c + d)
            barrier()
            for _ in lanes(1):
                scores[h] = total[_SCORE]
                if step + 1 < reaches.shape[0]:
                    _solve(total)
                    _advance(motions, h, total, radius)
            barrier()


def _unturned(motions: Array, h: int, v: Vector) -> Vector:
    x, y, z = v
    return (
        motions[h, 0, 0] * x + motions[h, 1, 0] * y + motions[h, 2, 0] * z,
        motions[h, 0, 1] * x + motions[h, 1, 1] * y + motions[h, 2, 1] * z,
        motions[h, 0, 2] * x + motions[h, 1, 2] * y + motions[h, 2, 2] * z,
    )


def count_trespasses(
    samples: Array,
    layout: Array,
    models: Array,
    motions: Array,
    count: int,
    nearest: Array,
    lens: Array,
    central: bool,
    floor: Array,
    tolerance: float,
    shares: Array,
) -> None:
    """The share of each model's first samples that lie where the scan shows empty space, or under the floor.

    `nearest` is the least depth round each pixel. floor: a normal, then its dot product with any point of the plane.
    """
    for _, _row, h in cells(1, 1, motions.shape[0]):
        shift, trespasses = (motions[h, 0, 3], motions[h, 1, 3], motions[h, 2, 3]), 0
        for i in range(layout[models[h], FIRST_SAMPLE], layout[models[h], FIRST_SAMPLE] + count):
            point = _unturned(motions, h, minus(triple_at(samples, i, 0), shift))
            u, v, _w = on_screen(point, lens, central)
            wrong = dot(point, (floor[0], floor[1], floor[2])) < floor[3] - tolerance
            if abs(u) < 1e9 and abs(v) < 1e9:
                seen = nearest[_index(v + 0.5, nearest.shape[0]), _index(u + 0.5, nearest.shape[1])]
                wrong = wrong or point[2] < seen - tolerance
            trespasses += pick(wrong, 1, 0)
        shares[h] = f32(trespasses) / f32(count)
