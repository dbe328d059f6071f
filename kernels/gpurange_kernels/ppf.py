"""Voting with point-pair features (Drost, Ulrich, Navab and Ilic, 2010), for a part that may lie anyhow.

Two oriented points have a distance and three angles, which no rigid motion changes. A reference point of the scan is
paired with the points round it. Each pair of the model that has the same feature votes for where the reference point
lies on the model, and for a turn about its normal. The most votes give a pose.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.hypotheses import DROPPED, Hypotheses, Searches
from gpurange_kernels.model_tables import OrientedPoint, OrientedPoints
from gpurange_kernels.poses import Pose, direction_to_sensor, set_pose
from gpurange_kernels.runtime.language import (
    Array,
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
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut
from gpurange_kernels.vectors import cross, dot, minus, perpendicular, plus, times

MOST_POINTS = 352
"""Of a model. Their accumulator just fits in a GPU block's 48 KB of shared memory."""
ANGLES, TURNS = 13, 32
"""Steps from 0° to 180°, and steps round a normal."""
PAIRED = 192
"""The scan's points that a reference point is paired with."""
_OPPOSED = -0.9  # two normals with a cosine below this are never seen together
_PARALLEL, _IN_PLANE = 0.98, 0.12  # cosines. Pairs within a plane are many, and would vote for the largest face.
_TURN_BITS, _CELL_BITS = 5, 14


class PairFeature(NamedTuple):
    key: int
    """The distance and the three angles, quantised; -1 for a pair that is of no use."""
    turn: int
    """The direction of the second point round the first's normal."""


class PairLayout(NamedTuple):
    first_point: int
    points: int
    first_key: int
    keys: int


class PairTables(NamedTuple):
    """The models' pairs, end to end and sorted by key."""

    layout: Annotated[Array, Axes("models", PairLayout)]
    steps: Annotated[Array, Axes("models")]
    """Of the distances, in millimetres."""
    points: OrientedPoints
    starts: Annotated[Array, Axes("keys")]
    """Where each key's entries begin."""
    entries: Annotated[Array, Axes("pairs")]
    """uint16: a pair's first point times TURNS, plus its turn."""
    turns: Annotated[Array, Axes(TURNS, 2)]
    """The cosine and the sine of the angle halfway from each turn to the next."""


class Ballot(NamedTuple):
    """One reference point's vote on one model."""

    hypothesis: int
    """The row whose pose it decides."""
    reference: int
    """Among the searches' points."""


def _angle_step(cosine: float) -> int:
    """sqrt(1 - cos a) - sqrt(1 + cos a) = 2 sin(a / 2 - 45°), which is nearly linear in the angle a."""
    even = sqrt(max(1.0 - cosine, 0.0)) - sqrt(max(1.0 + cosine, 0.0))
    return i32(even * (0.35355 * f32(ANGLES - 1)) + 0.5 * f32(ANGLES))


def _turn_step(x: float, y: float) -> int:
    """atan2 in steps, by atan(r) = r (π / 4 + 0.273 (1 - r)) within an octant, which is good to 0.3°."""
    ratio = min(abs(x), abs(y)) / (max(abs(x), abs(y)) + 1e-30)
    turns = ratio * (0.125 + 0.04345 * (1.0 - ratio))
    turns = pick(abs(y) > abs(x), 0.25 - turns, turns)
    turns = pick(x < 0.0, 0.5 - turns, turns)
    return i32(i32(pick(y < 0.0, 1.0 - turns, turns) * f32(TURNS)) & (TURNS - 1))


def pair_feature(first: OrientedPoint, second: OrientedPoint, step: float) -> PairFeature:
    line = minus(second.point, first.point)
    length, between = sqrt(dot(line, line)), dot(first.normal, second.normal)
    direction, across = times(line, 1.0 / max(length, step)), perpendicular(first.normal)
    key = i32(min(length / step, 1e4)) * ANGLES + _angle_step(dot(first.normal, direction))
    key = (key * ANGLES + _angle_step(dot(second.normal, direction))) * ANGLES + _angle_step(between)
    turn = _turn_step(dot(line, across), dot(line, cross(first.normal, across)))
    coplanar = (between > _PARALLEL) & (abs(dot(first.normal, direction)) < _IN_PLANE)
    useful = (length >= step) & (between > _OPPOSED)
    return PairFeature(i32(pick(coplanar, -1, pick(useful, key, -1))), turn)


def _pose_from(seen: OrientedPoint, known: OrientedPoint, cosine: float, sine: float) -> Pose:
    """The pose that puts a point of the model on one of the scan, where directions round it are less by an angle."""
    u, a = perpendicular(seen.normal), perpendicular(known.normal)
    v, b = cross(seen.normal, u), cross(known.normal, a)
    p, q = plus(times(a, cosine), times(b, sine)), minus(times(b, cosine), times(a, sine))  # what u and v are there
    frame = Pose(u, v, seen.normal, seen.point)
    turned = Pose(
        direction_to_sensor(frame, (p[0], q[0], known.normal[0])),
        direction_to_sensor(frame, (p[1], q[1], known.normal[1])),
        direction_to_sensor(frame, (p[2], q[2], known.normal[2])),
        seen.point,
    )
    return Pose(turned.x, turned.y, turned.z, minus(seen.point, direction_to_sensor(turned, known.point)))


def vote(
    tables: In[PairTables],
    searches: In[Searches],
    ballots: In[Annotated[Array, Axes("ballots", Ballot)]],
    hypotheses: InOut[Hypotheses],
) -> None:
    """Give each ballot's row the pose with the most votes in two neighbouring turns, or drop it if there are none."""
    for index in blocks(len(ballots)):
        votes, peaks, peak = scratch((TURNS, MOST_POINTS), i32), scratch(MOST_POINTS, i32), scratch(1, i32)
        features: Annotated[Array, Axes(PairFeature, "pairs")] = scratch((2, PAIRED), i32)
        ballot = ballots[index]
        row = hypotheses.rows[ballot.hypothesis]
        search, layout, step = searches.table[row.search], tables.layout[row.model], tables.steps[row.model]
        reference = OrientedPoint(searches.points[ballot.reference].point, searches.points[ballot.reference].normal)
        pairs = min(search.points, PAIRED)
        for point in lanes(layout.points):
            for turn in unroll(range(TURNS)):
                votes[turn, point] = 0
        for _ in lanes(1):
            peak[0] = 0
        for j in lanes(pairs):
            other = searches.points[search.first_point + j]
            features[j] = pair_feature(reference, OrientedPoint(other.point, other.normal), step)
        barrier()
        for j in lanes(pairs):
            feature = features[j]
            if feature.key >= 0 and feature.key < layout.keys:
                key = layout.first_key + feature.key
                for entry in range(tables.starts[key], tables.starts[key + 1]):
                    known = i32(tables.entries[entry])
                    atomic_add(votes[(known - feature.turn) & (TURNS - 1), known >> _TURN_BITS], 1)
        barrier()
        for point in lanes(layout.points):
            most = i32(0)
            for turn in unroll(range(TURNS)):
                count = votes[turn, point] + votes[(turn + 1) % TURNS, point]
                most = max(most, i32((count << _CELL_BITS) | (point * TURNS + turn)))
            peaks[point] = most
        for point in lanes(layout.points):
            atomic_max(peak[0], peaks[point])
        barrier()
        for _ in lanes(1):
            best = peak[0] & ((1 << _CELL_BITS) - 1)
            cosine, sine = tables.turns[best % TURNS, 0], tables.turns[best % TURNS, 1]
            pose = _pose_from(reference, tables.points[layout.first_point + best // TURNS], cosine, sine)
            set_pose(hypotheses.poses, ballot.hypothesis, pose)
            hypotheses.scores[ballot.hypothesis] = pick(peak[0] >> _CELL_BITS > 0, 0.0, DROPPED)
        barrier()
