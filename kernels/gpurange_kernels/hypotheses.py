"""The table of pose hypotheses for a whole batch: what it holds, how a row is scored, and how it is pruned.

A search is one question put to one region: which models, at which poses, fit these sample points? Each search has a
run of rows in the table, and each row is a model at a pose.
"""

from typing import Annotated, Any, NamedTuple

from gpurange_kernels.foreground import Plane
from gpurange_kernels.model_tables import ModelGeometry, ModelLayout, OrientedPoints, Surfaces, clamped_index, grid_cell
from gpurange_kernels.poses import Pose, Poses, direction_to_sensor, point_to_model, point_to_sensor, pose_at, set_pose
from gpurange_kernels.raster import Lens, project, unproject
from gpurange_kernels.runtime.language import (
    Array,
    Vector,
    atomic_add,
    atomic_max,
    barrier,
    blocks,
    f32,
    i32,
    lanes,
    pick,
    scratch,
    sqrt,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, width
from gpurange_kernels.vectors import dot, minus, unit

DROPPED = -1.0
"""The score of a row that is no longer in the running. Kernels skip it."""
MOST_ROWS = 1 << 12
"""Of one search."""
_SCORE_STEPS = 1 << 18  # a score as an integer, which leaves room in an int32 for a row's number
_MODEL_SAMPLES = 128
_AMPLE = 2.5  # times the least share that must be seen
_STEEP_WEIGHT = 0.1  # of a sample on a wall that is seen edge on
_SUNK = 0.1  # radii: a model that is a little too large for its object is still the best fit to report
_WHOLE = 1024.0  # the integer that stands for a weight of 1


class SamplePoint(NamedTuple):
    """A point of the scan."""

    point: Vector
    normal: Vector
    on_outline: float
    """1 on an occluding edge, where the normal is that of the wall which the edge implies; otherwise 0."""


class Search(NamedTuple):
    region: int
    first_point: int
    points: int
    """A multiple of `icp.LANES`. Any first few are a fair sample."""
    detailed: int
    """1 if its poses differ only in small features, so that no step may use a coarse model."""


class Searches(NamedTuple):
    table: Annotated[Array, Axes("searches", Search)]
    points: Annotated[Array, Axes(SamplePoint, "points")]


class Hypothesis(NamedTuple):
    search: int
    model: int


class Hypotheses(NamedTuple):
    rows: Annotated[Array, Axes("hypotheses", Hypothesis)]
    poses: Poses
    """From the model to the region image's frame."""
    scores: Annotated[Array, Axes("hypotheses")]
    """From 0 to 1, or DROPPED."""


class RegionLayout(NamedTuple):
    first_cell: int
    rows: int
    cols: int


class RegionGeometry(NamedTuple):
    lens: Lens
    support: Plane
    """With a zero normal if there is none."""
    tolerance: float
    cell: float


class RegionImages(NamedTuple):
    """The images of a batch's regions, end to end."""

    layout: Annotated[Array, Axes("regions", RegionLayout)]
    geometry: Annotated[Array, Axes("regions", RegionGeometry)]
    depth: Annotated[Array, Axes("cells")]
    """NaN where there is no return."""
    inside: Annotated[Array, Axes("cells")]
    """uint8: 1 on the region itself."""


class FreeSpaceRule(NamedTuple):
    slack: float
    """Radii of the model, on top of the tolerance: how far off a pose may still be."""
    penalty: float
    most_violations: float
    least_seen: float
    own_occlusion: bool
    """Whether to find out which hidden samples the model itself hides, which costs a look-up each."""


class _Sums(NamedTuple):
    """Of projected area, over a model's samples."""

    projected: int
    violating: int
    facing: int
    seen: int


def combined_tolerance(region: RegionGeometry, model: ModelGeometry) -> float:
    return sqrt(region.tolerance * region.tolerance + model.error * model.error)


def _is_near(
    grid: Array, samples: OrientedPoints, layout: ModelLayout, model: ModelGeometry, point: Vector, margin: float
) -> bool:
    nearest = layout.first_sample + i32(grid[grid_cell(layout, model, point)])
    offset = minus(point, samples[nearest].point)
    return dot(offset, offset) < (margin + model.cell) * (margin + model.cell)


def weigh_free_space(
    surfaces: In[Surfaces],
    regions: In[RegionImages],
    searches: In[Searches],
    rule: FreeSpaceRule,
    hypotheses: InOut[Hypotheses],
) -> None:
    """Project some samples of each posed model into the scan, and lower its score for what they find.

    Let v be the share of their area in space that the sensor saw through, or under the support. The score is divided by
    (1 + penalty v)². The score also falls with the root of the share of the model's projected area that the scan
    shows, once that is small. Otherwise a large model would win by hiding, and touching the surface in one place.
    """
    for h in blocks(len(hypotheses.scores)):
        sums: Annotated[Any, Axes(_Sums)] = scratch(width(_Sums), i32)
        score, row, pose = hypotheses.scores[h], hypotheses.rows[h], pose_at(hypotheses.poses, h)
        if score < 0.0:
            continue
        index = searches.table[row.search].region
        image, region = regions.layout[index], regions.geometry[index]
        layout, model = surfaces.layout[row.model], surfaces.geometry[row.model]
        copy = row.model + len(surfaces.layout) // 2
        coarse_layout, coarse = surfaces.layout[copy], surfaces.geometry[copy]
        margin = 1.5 * combined_tolerance(region, model) + rule.slack * model.radius
        sunk = margin + _SUNK * model.radius
        sight = unit(pose.origin) if region.lens.central > 0.0 else (0.0, 0.0, 1.0)
        count = min(layout.samples, _MODEL_SAMPLES)
        for _ in lanes(1):
            sums.projected, sums.violating, sums.facing, sums.seen = 0, 0, 0, 0
        barrier()
        for i in lanes(count):
            sample = surfaces.samples[layout.first_sample + i]
            point = point_to_sensor(pose, sample.point)
            place = project(region.lens, point)
            if abs(place.col) < 1e9 and abs(place.row) < 1e9:
                y = clamped_index(place.row - 0.5, max(image.rows - 2, 1))
                x = clamped_index(place.col - 0.5, max(image.cols - 2, 1))
                above = image.first_cell + y * image.cols + x + 1
                middle = above + image.cols
                gap = regions.depth[middle] - point[2]
                # A cell's width off the outline is no violation, so the four neighbours must be farther too.
                beside = min(regions.depth[middle - 1], regions.depth[middle + 1])
                nearest = min(beside, min(regions.depth[above], regions.depth[middle + image.cols]))
                below_support = dot(point, region.support.normal) < region.support.offset - sunk
                through = (gap > margin) & (nearest > point[2] + margin)
                cosine = -dot(direction_to_sensor(pose, sample.normal), sight)
                weight, area = i32(max(abs(cosine), _STEEP_WEIGHT) * _WHOLE), max(cosine, 0.0) * _WHOLE
                atomic_add(sums.projected, weight)
                atomic_add(sums.violating, pick(below_support | through, weight, 0))
                atomic_add(sums.facing, i32(pick(gap == gap, area, 0.5 * area)))
                shows = abs(gap) < margin
                if rule.own_occlusion and area > 0.0 and gap <= -margin:
                    there = point_to_model(pose, unproject(region.lens, f32(x + 1), f32(y + 1), regions.depth[middle]))
                    shows = _is_near(surfaces.grid, surfaces.samples, coarse_layout, coarse, there, margin)
                atomic_add(sums.seen, i32(pick(shows & (regions.inside[middle] > 0), area, 0.0)))
        barrier()
        for _ in lanes(1):
            violated, shown = (
                f32(sums.violating) / f32(max(sums.projected, 1)),
                f32(sums.seen) / f32(max(sums.facing, 1)),
            )
            divisor = 1.0 + rule.penalty * violated
            kept = (violated <= rule.most_violations) & (shown >= rule.least_seen)
            hypotheses.scores[h] = pick(
                kept, score * sqrt(min(shown / (_AMPLE * rule.least_seen), 1.0)) / (divisor * divisor), DROPPED
            )
        barrier()


def _separation(model: ModelGeometry, a: Pose, b: Pose) -> float:
    """The square of how far two poses put the model's origin and markers apart, in radii."""
    shift = minus(a.origin, b.origin)
    first = minus(direction_to_sensor(a, model.markers[0]), direction_to_sensor(b, model.markers[0]))
    second = minus(direction_to_sensor(a, model.markers[1]), direction_to_sensor(b, model.markers[1]))
    return max(dot(shift, shift) / (model.radius * model.radius), max(dot(first, first), dot(second, second)))


class Pruning(NamedTuple):
    keep: int
    """Rows for each search."""
    most_of_a_model: int
    same_pose: float
    """Radii, or radians."""
    least_share: float
    """Of the search's best score."""


def keep_best(
    surfaces: In[Surfaces],
    first_rows: In[Annotated[Array, Axes("searches + 1")]],
    hypotheses: InOut[Hypotheses],
    pruning: Pruning,
    kept: Out[Hypotheses],
) -> None:
    """Non-maximum suppression: copy each search's best rows to `kept`, in order, passing over repeats of a pose."""
    for search in blocks(len(first_rows) - 1):
        leader = scratch(1, i32)
        first, count, out = first_rows[search], first_rows[search + 1] - first_rows[search], search * pruning.keep
        for place in range(pruning.keep):
            for _ in lanes(1):
                leader[0] = -1
            barrier()
            for i in lanes(count):
                if hypotheses.scores[first + i] >= 0.0:
                    steps = i32(hypotheses.scores[first + i] * f32(_SCORE_STEPS))
                    atomic_max(leader[0], steps * MOST_ROWS + MOST_ROWS - 1 - i)
            barrier()
            found = leader[0] >= 0
            best = first + pick(found, MOST_ROWS - 1 - leader[0] % MOST_ROWS, 0)
            model, pose = hypotheses.rows[best].model, pose_at(hypotheses.poses, best)
            of_this_model = 1
            for earlier in range(place):
                of_this_model += pick(kept.rows[out + earlier].model == model, 1, 0)
            for _ in lanes(1):
                kept.rows[out + place] = Hypothesis(search, model)
                score = hypotheses.scores[best]
                hopeless = place > 0 and score < pruning.least_share * kept.scores[out]
                kept.scores[out + place] = pick(hopeless, DROPPED, score)
                set_pose(kept.poses, out + place, pose)
            barrier()
            geometry, full = surfaces.geometry[model], of_this_model >= pruning.most_of_a_model
            for i in lanes(count):
                if hypotheses.scores[first + i] >= 0.0 and hypotheses.rows[first + i].model == model:
                    separation = _separation(geometry, pose, pose_at(hypotheses.poses, first + i))
                    if full or separation < pruning.same_pose * pruning.same_pose:
                        hypotheses.scores[first + i] = DROPPED
            barrier()
