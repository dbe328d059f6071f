"""Point-to-plane ICP (iterative closest points) from the scan to the model, on every row of a table of hypotheses.

Each sample point p of the scan is taken into the model's frame and paired with the model's nearest sample. Let d be
how far it lies off the model, in the direction n. A small turn w and shift t change d by (p x n) · w + n · t. A step
solves the normal equations of that linear model, with Tukey's weight (1 - d² / reach²)² on each point.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.hypotheses import Hypotheses, RegionImages, SamplePoint, Searches, combined_tolerance
from gpurange_kernels.model_tables import UNSEEN, ModelGeometry, ModelLayout, OrientedPoint, Surfaces, grid_cell
from gpurange_kernels.poses import direction_to_model, point_to_model, pose_at, set_pose
from gpurange_kernels.rigid_fit import SUMS, LaneSums, System, add_constraint, advanced, lever_of, solve_step
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import (
    Array,
    Vector,
    barrier,
    blocks,
    f32,
    i32,
    lanes,
    pick,
    scratch,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, width
from gpurange_kernels.vectors import dot, minus, plus, times

LANES = 64
"""Sample points are taken so many at a time."""
AGREEING = 0.7
"""The least cosine between two normals that may be of one surface."""
_DAMPING = 2e-4  # of the total weight: it holds still a pose that the points leave free to slide
_INNER_OUTLINE_SCORE = 0.5  # of an outline point that lies on the model, but not at an edge of it
_DETAILED_REACH = 0.4  # of a coarse step's, for poses that differ only in small features
_FOLDED = LANES // 4


class Schedule(NamedTuple):
    """The reach shrinks by a constant factor from step to step. The last step only scores."""

    points: int
    steps: int
    first_reach: float
    """Radii of the model, on top of the tolerance."""
    shrink: float
    slack: float
    """A factor on the tolerance."""
    coarse: bool = False
    """Whether the models' coarse copies will do."""


class Residual(NamedTuple):
    direction: Vector
    distance: float
    pulls: bool
    is_beside: bool
    """Whether it lies beyond the edge of the model's surface."""
    worth: float
    """Its share in the score, were the distance 0."""


class Pair(NamedTuple):
    """In the model's frame."""

    scan: OrientedPoint
    model: OrientedPoint


class Lookup(NamedTuple):
    """Places in the model's grid."""

    here: int
    outward: int


_Pairs = Annotated[Array, Axes(Pair, "lanes")]
_Lookups = Annotated[Array, Axes(Lookup, "lanes")]


def look_up(layout: ModelLayout, geometry: ModelGeometry, scan: OrientedPoint, outline: bool) -> Lookup:
    """A point's own cell, and the one a step along its normal, which is on the right side of any edge nearby."""
    outward = plus(scan.point, times(scan.normal, pick(outline, 2.5, 1.2) * geometry.cell))
    return Lookup(grid_cell(layout, geometry, scan.point), grid_cell(layout, geometry, outward))


@borrowing
def partner(
    grid: Array, samples: Annotated[Array, Axes("samples", OrientedPoint)], first: int, lookup: Lookup, normal: Vector
) -> int:
    """The row of the model's sample to pair a point with."""
    nearest = first + (i32(grid[lookup.here]) & (UNSEEN - 1))
    outer = first + (i32(grid[lookup.outward]) & (UNSEEN - 1))
    return pick(dot(samples[nearest].normal, normal) < AGREEING, outer, nearest)


def residual(scan: OrientedPoint, model: OrientedPoint, outline: bool, cell: float) -> Residual:
    """How a point of the scan lies off the model, which near a sample is a small disc.

    Where the normals agree, that is the distance to the disc. An outline point that finds no such wall must still lie
    within the model's outline, so it pulls only if it is more than a cell beyond the sample.
    """
    agrees = dot(model.normal, scan.normal) >= AGREEING
    normal = (
        pick(agrees, model.normal[0], scan.normal[0]),
        pick(agrees, model.normal[1], scan.normal[1]),
        pick(agrees, model.normal[2], scan.normal[2]),
    )
    offset = minus(scan.point, model.point)
    height = dot(offset, normal)
    beside = minus(offset, times(normal, height))
    disc_radius = pick(outline, 4.0, 1.5) * cell
    beyond_disc = max(1.0 - disc_radius / (sqrt(dot(beside, beside)) + 1e-9 * cell), 0.0)
    whole = plus(times(normal, pick(agrees, height, max(height, 0.0)) + 1e-6 * cell), times(beside, beyond_disc))
    distance = sqrt(dot(whole, whole)) + 1e-9 * cell
    worth = pick(agrees, 1.0, pick(outline, _INNER_OUTLINE_SCORE, 0.0))
    return Residual(
        times(whole, 1.0 / distance), distance, agrees | (outline & (height > cell)), beyond_disc > 0.0, worth
    )


def _add(
    pair: Pair, outline: bool, geometry: ModelGeometry, reach: float, rough: bool, sums: LaneSums, lane: int
) -> None:
    off = residual(pair.scan, pair.model, outline, geometry.cell)
    closeness = max(1.0 - off.distance * off.distance * (1.0 / (reach * reach)), 0.0)
    # Once the pose is roughly right, surface or outline that lies beside the model is a flush neighbour's.
    weight = pick(off.pulls & (rough | (not off.is_beside)), closeness * closeness, 0.0)
    sums[lane].score += off.worth * closeness
    add_constraint(
        sums, lane, lever_of(pair.scan.point, off.direction, geometry.radius), off.direction, off.distance, weight
    )


def align(
    surfaces: In[Surfaces],
    regions: In[RegionImages],
    searches: In[Searches],
    schedule: Schedule,
    hypotheses: InOut[Hypotheses],
) -> None:
    """Refine each row's pose on its search's points, and score it by the share of them that then lie on the model."""
    for h in blocks(len(hypotheses.scores)):
        sums: LaneSums = scratch((SUMS, LANES), f32)
        system: System = scratch(SUMS, f32)
        pairs: _Pairs = scratch((width(Pair), LANES), f32)
        lookups: _Lookups = scratch((width(Lookup), LANES), i32)
        if hypotheses.scores[h] < 0.0:
            continue
        row = hypotheses.rows[h]
        search = searches.table[row.search]
        rough = schedule.coarse & (search.detailed == 0)
        model = row.model + pick(rough, len(surfaces.layout) // 2, 0)
        layout, geometry = surfaces.layout[model], surfaces.geometry[model]
        tightening = pick(schedule.coarse & (search.detailed > 0), _DETAILED_REACH, 1.0)
        tolerance = tightening * schedule.slack * combined_tolerance(regions.geometry[search.region], geometry)
        count, spare = min(search.points, schedule.points), tightening * schedule.first_reach * geometry.radius
        for step in range(schedule.steps + 1):
            pose = pose_at(hypotheses.poses, h)
            for lane in lanes(LANES):
                for k in unroll(range(SUMS)):
                    sums[k, lane] = 0.0
            for batch in range(count // LANES):  # in three loops, so that the CPU vectorises the two that compute
                first = search.first_point + batch * LANES
                for lane in lanes(LANES):
                    sample: SamplePoint = searches.points[first + lane]
                    scan = OrientedPoint(point_to_model(pose, sample.point), direction_to_model(pose, sample.normal))
                    pairs[lane].scan = scan
                    lookups[lane] = look_up(layout, geometry, scan, sample.on_outline > 0.0)
                for lane in lanes(LANES):
                    normal = pairs[lane].scan.normal
                    nearest = partner(surfaces.grid, surfaces.samples, layout.first_sample, lookups[lane], normal)
                    pairs[lane].model = surfaces.samples[nearest]
                for lane in lanes(LANES):
                    outline = searches.points[first + lane].on_outline > 0.0
                    _add(pairs[lane], outline, geometry, tolerance + spare, rough, sums, lane)
            barrier()
            for lane in lanes(_FOLDED):
                for k in unroll(range(SUMS)):
                    halves = sums[k, lane] + sums[k, lane + _FOLDED]
                    sums[k, lane] = halves + (sums[k, lane + 2 * _FOLDED] + sums[k, lane + 3 * _FOLDED])
            barrier()
            for field in lanes(SUMS):
                even, odd = 0.0, 0.0
                for k in unroll(range(0, _FOLDED, 2)):
                    even, odd = even + sums[field, k], odd + sums[field, k + 1]
                system.matrix[field] = even + odd  # and on through the other fields
            barrier()
            for _ in lanes(1):
                if step < schedule.steps:
                    turn, shift = solve_step(system, _DAMPING)
                    set_pose(hypotheses.poses, h, advanced(pose, turn, shift, geometry.radius))
                else:
                    hypotheses.scores[h] = min(system.score / f32(count), 1.0)
            barrier()
            spare *= schedule.shrink
