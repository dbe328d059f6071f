"""Point-to-plane ICP (iterative closest points), for many pose hypotheses at once.

A motion is 3 x 4, from the scan to the model.
"""

from typing import Annotated, Any, NamedTuple

from gpurange_kernels.foreground import Plane
from gpurange_kernels.model_tables import UNSEEN, ModelGeometry, OrientedPoint, Surfaces, clamped_index, grid_cell
from gpurange_kernels.raster import Lens, project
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
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, width
from gpurange_kernels.vectors import cross, dot, minus, plus, times

LANES = 32
_AGREEING = 0.7  # the cosine between two normals that may be of one surface
_DAMPING = 2e-4


class SamplePoint(NamedTuple):
    """A point of the scan."""

    point: Vector
    normal: Vector
    on_outline: float
    """1 on the outline, where the normal points outward across the line of sight; otherwise 0."""


class _NormalEquations(NamedTuple):
    matrix: Annotated[tuple[float, ...], 21]
    """The lower triangle, row by row."""
    right: Annotated[tuple[float, ...], 6]
    score: float


class _Pair(NamedTuple):
    """In the model's frame."""

    scan: OrientedPoint
    model: OrientedPoint


Motions = Annotated[Array, Axes("hypotheses", 3, 4)]
PerHypothesis = Annotated[Array, Axes("hypotheses")]
_System = Annotated[Any, Axes(_NormalEquations)]
_LaneSums = Annotated[Array, Axes(_NormalEquations, "lanes")]
_Pairs = Annotated[Array, Axes(_Pair, "lanes")]
_SUMS = width(_NormalEquations)


def _pull(offset: Vector, facing: Vector, normal: Vector, outline: bool, cell: float) -> tuple[Vector, float, bool]:
    """For a sample point at this offset from a sample: the direction in which it lies off the model, how far, and
    whether that is to be acted on. The outline must lie within the model's, but a sensor may lose its rim."""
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


def _solve(system: _System) -> None:
    """Replace the right side by the damped least-squares step, by Cholesky's method."""
    damping = _DAMPING * (system.matrix[9] + system.matrix[14] + system.matrix[20]) + 1e-12  # the shift's diagonal
    for i in range(6):
        row = i * (i + 1) // 2
        for j in range(i + 1):
            other = j * (j + 1) // 2
            value = system.matrix[row + j]
            for k in range(j):
                value -= system.matrix[row + k] * system.matrix[other + k]
            system.matrix[row + j] = sqrt(max(value, 0.0) + damping) if i == j else value / system.matrix[other + j]
        for k in range(i):
            system.right[i] -= system.matrix[row + k] * system.right[k]
        system.right[i] /= system.matrix[row + i]
    for back in range(6):
        n = 5 - back
        for k in range(n + 1, 6):
            system.right[n] -= system.matrix[k * (k + 1) // 2 + n] * system.right[k]
        system.right[n] /= system.matrix[n * (n + 1) // 2 + n]


def _advance(motions: Array, h: int, system: _System, radius: float) -> None:
    """Cayley's formula makes an exact rotation of the step without trigonometry."""
    half = times((system.right[0], system.right[1], system.right[2]), 0.5 / radius)
    for column in range(4):
        v = (motions[h, 0, column], motions[h, 1, column], motions[h, 2, column])
        swing = cross(half, v)
        new = along(v, plus(swing, cross(half, swing)), 2.0 / (1.0 + dot(half, half)))
        motions[h, 0, column], motions[h, 1, column], motions[h, 2, column] = new
    for axis in range(3):
        motions[h, axis, 3] += system.right[3 + axis]


def _add(pair: _Pair, outline: bool, geometry: ModelGeometry, sharpness: float, sums: _LaneSums, lane: int) -> None:
    offset = minus(pair.scan.point, pair.model.point)
    direction, distance, trusted = _pull(offset, pair.model.normal, pair.scan.normal, outline, geometry.cell)
    closeness = max(1.0 - distance * distance * sharpness * sharpness, 0.0)
    weight = pick(trusted, closeness * closeness, 0.0)
    lever = times(cross(pair.scan.point, direction), 1.0 / geometry.radius)
    slope = (lever[0], lever[1], lever[2], direction[0], direction[1], direction[2])
    sums[lane].score += pick(trusted | outline, closeness, 0.0)
    for i in unroll(range(6)):
        sums[lane].right[i] -= weight * slope[i] * distance
        for j in unroll(range(i + 1)):
            sums[lane].matrix[i * (i + 1) // 2 + j] += weight * slope[i] * slope[j]


def align(
    surfaces: In[Surfaces],
    points: In[Annotated[Array, Axes("batches", SamplePoint, LANES)]],
    models: In[PerHypothesis],
    reaches: In[Annotated[Array, Axes("steps")]],
    tolerance: float,
    motions: InOut[Motions],
    scores: Out[PerHypothesis],
) -> None:
    """Take a step for each of `reaches` but the last, and there score the sample points that lie on the model.

    A point has no say beyond the reach, which is a share of the model's radius on top of the tolerance.
    """
    for h in blocks(motions.shape[0]):
        sums: _LaneSums = scratch((_SUMS, LANES), f32)
        system: _System = scratch(_SUMS, f32)
        pairs: _Pairs = scratch((width(_Pair), LANES), f32)
        here, outward = scratch(LANES, i32), scratch(LANES, i32)
        layout, geometry = surfaces.layout[models[h]], surfaces.geometry[models[h]]
        for step in range(reaches.shape[0]):
            sharpness = 1.0 / (tolerance + reaches[step] * geometry.radius)
            for lane in lanes(LANES):
                for k in unroll(range(_SUMS)):
                    sums[k, lane] = 0.0
            for batch in range(points.shape[0]):  # in three loops, so that the CPU vectorises the two that compute
                for lane in lanes(LANES):
                    sample = points[batch, lane]
                    point, normal = moved(motions, h, sample.point), turned(motions, h, sample.normal)
                    beyond = along(point, normal, pick(sample.on_outline > 0.0, 2.0, 1.2) * geometry.cell)
                    here[lane], outward[lane] = grid_cell(layout, geometry, point), grid_cell(layout, geometry, beyond)
                    pairs[lane].scan = OrientedPoint(point, normal)
                for lane in lanes(LANES):
                    nearest = layout.first_sample + (i32(surfaces.grid[here[lane]]) & (UNSEEN - 1))
                    outer = layout.first_sample + (i32(surfaces.grid[outward[lane]]) & (UNSEEN - 1))
                    across_edge = dot(surfaces.samples[nearest].normal, pairs[lane].scan.normal) < _AGREEING
                    chosen = pick((points[batch, lane].on_outline > 0.0) | across_edge, outer, nearest)
                    pairs[lane].model = surfaces.samples[chosen]
                for lane in lanes(LANES):
                    _add(pairs[lane], points[batch, lane].on_outline > 0.0, geometry, sharpness, sums, lane)
            barrier()
            for field in lanes(_SUMS):
                a, b, c, d = 0.0, 0.0, 0.0, 0.0
                for k in unroll(range(0, LANES, 4)):
                    a, b = a + sums[field, k], b + sums[field, k + 1]
                    c, d = c + sums[field, k + 2], d + sums[field, k + 3]
                system.matrix[field] = (a + b) + (c + d)  # and on through the other fields
            barrier()
            for _ in lanes(1):
                scores[h] = system.score
                if step + 1 < reaches.shape[0]:
                    _solve(system)
                    _advance(motions, h, system, geometry.radius)
            barrier()


def _unturned(motions: Array, h: int, v: Vector) -> Vector:
    x, y, z = v
    return (
        motions[h, 0, 0] * x + motions[h, 1, 0] * y + motions[h, 2, 0] * z,
        motions[h, 0, 1] * x + motions[h, 1, 1] * y + motions[h, 2, 1] * z,
        motions[h, 0, 2] * x + motions[h, 1, 2] * y + motions[h, 2, 2] * z,
    )


class FreeSpace(NamedTuple):
    nearest: Annotated[Array, Axes("rows", "cols")]
    """The least depth round each pixel."""
    lens: Lens
    floor: Plane
    tolerance: float


def count_violations(
    surfaces: In[Surfaces],
    models: In[PerHypothesis],
    motions: In[Motions],
    count: int,
    space: In[FreeSpace],
    shares: Out[PerHypothesis],
) -> None:
    """The share of each model's first samples that lie where the scan shows empty space, or under the floor."""
    for _, _row, h in cells(1, 1, motions.shape[0]):
        shift, violations = (motions[h, 0, 3], motions[h, 1, 3], motions[h, 2, 3]), 0
        first = surfaces.layout[models[h]].first_sample
        for i in range(first, first + count):
            point = _unturned(motions, h, minus(surfaces.samples[i].point, shift))
            place = project(space.lens, point)
            wrong = dot(point, space.floor.normal) < space.floor.offset - space.tolerance
            if abs(place.col) < 1e9 and abs(place.row) < 1e9:
                row = clamped_index(place.row + 0.5, space.nearest.shape[0])
                col = clamped_index(place.col + 0.5, space.nearest.shape[1])
                wrong = wrong or point[2] < space.nearest[row, col] - space.tolerance
            violations += pick(wrong, 1, 0)
        shares[h] = f32(violations) / f32(count)
