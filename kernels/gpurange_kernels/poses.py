"""Rigid motions as values, for kernels and host stages alike. In a table, a pose is 3 x 4: [rotation | shift]."""

from typing import Annotated, NamedTuple

from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes
from gpurange_kernels.vectors import dot, minus, plus, times

Poses = Annotated[Array, Axes("poses", 3, 4)]


class Pose(NamedTuple):
    """A model's axes and origin, in the sensor's frame."""

    x: Vector
    y: Vector
    z: Vector
    origin: Vector


def _column(poses: Poses, row: int, column: int) -> Vector:
    return poses[row, 0, column], poses[row, 1, column], poses[row, 2, column]


def pose_at(poses: Poses, row: int) -> Pose:
    return Pose(_column(poses, row, 0), _column(poses, row, 1), _column(poses, row, 2), _column(poses, row, 3))


def set_pose(poses: Poses, row: int, pose: Pose) -> None:
    poses[row, 0, 0], poses[row, 1, 0], poses[row, 2, 0] = pose.x
    poses[row, 0, 1], poses[row, 1, 1], poses[row, 2, 1] = pose.y
    poses[row, 0, 2], poses[row, 1, 2], poses[row, 2, 2] = pose.z
    poses[row, 0, 3], poses[row, 1, 3], poses[row, 2, 3] = pose.origin


def direction_to_sensor(pose: Pose, v: Vector) -> Vector:
    return plus(plus(times(pose.x, v[0]), times(pose.y, v[1])), times(pose.z, v[2]))


def point_to_sensor(pose: Pose, point: Vector) -> Vector:
    return plus(direction_to_sensor(pose, point), pose.origin)


def direction_to_model(pose: Pose, v: Vector) -> Vector:
    return dot(pose.x, v), dot(pose.y, v), dot(pose.z, v)


def point_to_model(pose: Pose, point: Vector) -> Vector:
    return direction_to_model(pose, minus(point, pose.origin))


@borrowing
def turned(poses: Poses, row: int, v: Vector) -> Vector:
    """A vector under the rotation in one row of a table, which may also be of 3 x 3 rotations alone."""
    x, y, z = v
    return (
        poses[row, 0, 0] * x + poses[row, 0, 1] * y + poses[row, 0, 2] * z,
        poses[row, 1, 0] * x + poses[row, 1, 1] * y + poses[row, 1, 2] * z,
        poses[row, 2, 0] * x + poses[row, 2, 1] * y + poses[row, 2, 2] * z,
    )


def moved(poses: Poses, row: int, point: Vector) -> Vector:
    return plus(turned(poses, row, point), _column(poses, row, 3))
