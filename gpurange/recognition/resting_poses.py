"""Pose hypotheses for one part that lies on the support: the resting poses and yaws that have its footprint.

A footprint is described by its support function: how far it reaches from its middle in each of YAWS directions.
Turning the part only shifts those numbers round, so all the yaws of a resting pose are compared at little cost.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import RegionTables
from gpurange.recognition.sample_points import Points, SampleTable
from gpurange_kernels.hypotheses import RegionGeometry
from gpurange_kernels.poses import Pose, Poses, direction_to_sensor, set_pose
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import cross, dot, minus, perpendicular, plus, times

YAWS = 32
_COSINES, _SINES = (wave(np.arange(YAWS) * 2 * np.pi / YAWS) for wave in (np.cos, np.sin))
_FOOTPRINT_ERROR, _RESTING_POSES = parameters.POSE_ERROR, parameters.RESTING_POSES


class RestTable(NamedTuple):
    """A row for each resting pose of each model, in the model's frame."""

    models: Array
    radii: Array
    frames: Array
    """(rests, 3, 3): the rows are two directions along the support, and its normal."""
    middles: Array
    heights: Array
    reaches: Array
    """(rests, 2 * YAWS): the support function, twice round."""
    areas: Array
    """Of the convex footprints."""
    yaws: Array
    """How many of the yaws no symmetry repeats."""


def rest_table(models: Sequence[Model]) -> RestTable:
    rows = [(index, model, rest) for index, model in enumerate(models) for rest in model.rests]
    frames = np.array([_frame(tuple(rest["up"])) for _, _, rest in rows]).reshape(-1, 3, 3)
    reaches, yaws = np.zeros((len(rows), 2 * YAWS), np.float32), np.zeros(len(rows), int)
    for i, (_, model, rest) in enumerate(rows):
        x, y, _ = frames[i] @ (model.extremes - rest["middle"]).T
        reaches[i] = np.tile((np.outer(x, _COSINES) + np.outer(y, _SINES)).max(0), 2)
        repeats = np.count_nonzero(model.symmetries @ rest["up"] @ rest["up"] > np.cos(parameters.LEVEL))
        yaws[i] = -(-YAWS // repeats)
    return RestTable(
        models=np.array([index for index, _, _ in rows], np.int32),
        radii=np.array([model.radius for _, model, _ in rows], float),
        frames=frames,
        middles=np.array([rest["middle"] for _, _, rest in rows]).reshape(-1, 3),
        heights=np.array([rest["size"][0] for _, _, rest in rows], float),
        reaches=reaches,
        areas=_areas_within(reaches[:, :YAWS]),
        yaws=yaws,
    )


def _areas_within(reaches: Array) -> Array:
    """Of convex outlines whose support functions are h: half the integral of h² - h'² over the directions."""
    step = 2 * np.pi / YAWS
    return (reaches**2 - ((np.roll(reaches, 1, 1) - reaches) / step) ** 2).sum(1) * step / 2


class RestingPoses(NamedTuple):
    """Of a batch's regions, end to end. A crowd has none, nor has a region with no support."""

    models: Array
    poses: Poses
    starts: Array
    """Where each region's begin, and where the last end."""

    def split(self) -> list[tuple[Array, Array]]:
        """Each region's models and (n, 3, 4) poses."""
        runs = itertools.pairwise(self.starts.tolist())
        return [(self.models[start:stop], self.poses[start:stop]) for start, stop in runs]


@host
def resting_poses(regions: RegionTables, samples: SampleTable, rests: RestTable) -> RestingPoses:
    """For each region, those whose footprints and heights are most like those of its sample points."""
    count = len(regions.layout)
    models, poses = np.empty(count * _RESTING_POSES, np.int32), np.empty((count * _RESTING_POSES, 3, 4), np.float32)
    starts = np.zeros(count + 1, np.int64)
    for r in range(count):
        geometry, points = regions.geometry[r], samples.points[samples.starts[r] : samples.starts[r + 1]]
        starts[r + 1] = starts[r]
        if len(points) and dot(geometry.support.normal, geometry.support.normal) > 0 and not regions.facts[r].is_crowd:
            starts[r + 1] += _matching(points, geometry, rests, models[starts[r] :], poses[starts[r] :])
    return RestingPoses(models, poses, starts)


def _frame(up: Vector) -> tuple[Vector, Vector, Vector]:
    first = perpendicular(up)
    return first, cross(up, first), up


def _matching(points: Points, geometry: RegionGeometry, rests: RestTable, models: Array, poses: Poses) -> int:
    """Write the first few `models` and `poses`, and return how many."""
    (up, offset), tolerance = geometry.support, geometry.tolerance
    u, v, _ = _frame(up)
    reaches, height = np.full(YAWS, -np.inf), 0.0
    for i in range(len(points)):
        x, y = dot(points[i].point, u), dot(points[i].point, v)
        height = max(height, dot(points[i].point, up) - offset)
        for k in range(YAWS):
            reaches[k] = max(reaches[k], x * _COSINES[k] + y * _SINES[k])
    # Steiner's point, which turns with the footprint and does not depend on how it is sampled.
    x, y = 2 * (reaches * _COSINES).mean(), 2 * (reaches * _SINES).mean()
    middle = plus(plus(times(u, x), times(v, y)), times(up, offset))
    centred = (reaches - x * _COSINES - y * _SINES).astype(np.float32)

    errors, at_yaw = np.full(len(rests.models) * YAWS, np.inf), np.empty(YAWS, np.float32)
    for rest in range(len(rests.models)):
        allowed, too_high = 2 * tolerance + _FOOTPRINT_ERROR * rests.radii[rest], abs(height - rests.heights[rest])
        if too_high > allowed:
            continue
        at_yaw[:] = 0
        for k in range(YAWS):
            for yaw in range(YAWS):
                at_yaw[yaw] += abs(centred[k] - rests.reaches[rest, k + yaw])
        for yaw in range(rests.yaws[rest]):
            error, beside = at_yaw[yaw] / YAWS, min(at_yaw[(yaw + YAWS - 1) % YAWS], at_yaw[(yaw + 1) % YAWS]) / YAWS
            is_lowest = error <= beside + tolerance / 4 or yaw == 0 or yaw == rests.yaws[rest] - 1
            if is_lowest and error + too_high / 2 <= allowed:
                errors[rest * YAWS + yaw] = error + too_high / 2

    chosen = np.flatnonzero(errors < np.inf)
    chosen = chosen[np.argsort(errors[chosen], kind="mergesort")[:_RESTING_POSES]]
    for i in range(len(chosen)):
        frame, own_middle = rests.frames[chosen[i] // YAWS], rests.middles[chosen[i] // YAWS]
        cosine, sine = _COSINES[chosen[i] % YAWS], _SINES[chosen[i] % YAWS]
        lying = Pose(minus(times(u, cosine), times(v, sine)), plus(times(u, sine), times(v, cosine)), up, middle)
        turned = Pose(
            direction_to_sensor(lying, frame[:, 0]),
            direction_to_sensor(lying, frame[:, 1]),
            direction_to_sensor(lying, frame[:, 2]),
            middle,
        )
        set_pose(poses, i, Pose(turned.x, turned.y, turned.z, minus(middle, direction_to_sensor(turned, own_middle))))
        models[i] = rests.models[chosen[i] // YAWS]
    return len(chosen)
