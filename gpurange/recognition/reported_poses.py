"""From a model's pose in a region image to the poses that a Detection reports."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.ragged import joined
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.symmetry import SymmetryTable, canonical_pose, symmetry_of
from gpurange_kernels.poses import (
    Pose,
    Poses,
    direction_to_model,
    direction_to_sensor,
    point_to_sensor,
    pose_at,
    set_pose,
)
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import cross, dot, double, minus, times


class ReportedPose(NamedTuple):
    """Both are 4 x 4, in the one orientation that stands for all that the model's symmetries relate."""

    of_mesh: Array
    """From the frame of the part's mesh to the input's."""
    in_sensor: Array
    """From the model's centred frame to the sensor's."""


def reported_poses(posed: Sequence[tuple[RegionImage, int, Array]], tables: ModelTables) -> list[ReportedPose]:
    """For each region image, model, and 3 x 4 pose of the one in the other."""
    if not posed:
        return []
    of_mesh, in_sensor = _report(
        tables.symmetry_table,
        tables.centres,
        np.array([model for _, model, _ in posed], np.int64),
        joined([pose for _, _, pose in posed], np.float32).reshape(-1, 3, 4),
        joined([image.to_input for image, _, _ in posed], float).reshape(-1, 4, 4),
        joined([image.foreground.image.pose for image, _, _ in posed], float).reshape(-1, 4, 4),
    )
    return list(map(ReportedPose, of_mesh, in_sensor))


@host
def _report(
    symmetries: SymmetryTable, centres: Array, models: Array, poses: Poses, screens: Poses, sensors: Poses
) -> tuple[Array, Array]:
    """`screens` and `sensors` are the poses of the region image and of the sensor in the input's frame."""
    of_mesh, in_sensor = np.zeros((len(models), 4, 4)), np.zeros((len(models), 4, 4))
    for i in range(len(models)):
        model, found = models[i], pose_at(poses, i)
        exact = _squared(_squared(Pose(double(found.x), double(found.y), double(found.z), double(found.origin))))
        centred = canonical_pose(symmetry_of(symmetries, model), _composed(pose_at(screens, i), exact))
        origin = point_to_sensor(centred, (-centres[model, 0], -centres[model, 1], -centres[model, 2]))
        set_pose(of_mesh, i, Pose(centred.x, centred.y, centred.z, origin))
        set_pose(in_sensor, i, _composed(_inverse(pose_at(sensors, i)), centred))
        of_mesh[i, 3, 3] = in_sensor[i, 3, 3] = 1
    return of_mesh, in_sensor


def _squared(pose: Pose) -> Pose:
    """Newton's step R ← (3 R - R R' R) / 2 toward an exact rotation, after many products in float32."""
    return Pose(_newton_step(pose, pose.x), _newton_step(pose, pose.y), _newton_step(pose, pose.z), pose.origin)


def _newton_step(pose: Pose, axis: Vector) -> Vector:
    return minus(times(axis, 1.5), times(direction_to_sensor(pose, direction_to_model(pose, axis)), 0.5))


def _composed(outer: Pose, inner: Pose) -> Pose:
    return Pose(
        direction_to_sensor(outer, inner.x),
        direction_to_sensor(outer, inner.y),
        direction_to_sensor(outer, inner.z),
        point_to_sensor(outer, inner.origin),
    )


def _inverse(pose: Pose) -> Pose:
    """By cofactors and not by transposing, since a user's pose may be rounded."""
    share = 1 / dot(pose.x, cross(pose.y, pose.z))
    a, b, c = cross(pose.y, pose.z), cross(pose.z, pose.x), cross(pose.x, pose.y)  # the inverse's rows, unscaled
    return Pose(
        times((a[0], b[0], c[0]), share),
        times((a[1], b[1], c[1]), share),
        times((a[2], b[2], c[2]), share),
        times((dot(a, pose.origin), dot(b, pose.origin), dot(c, pose.origin)), -share),
    )
