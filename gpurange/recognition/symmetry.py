"""The rotations that leave a part as it was, and the one pose that stands for all that they relate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpurange.recognition.ragged import Ragged, rows_of
from gpurange_kernels.poses import Pose, direction_to_sensor
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import cross, dot, minus, plus, times

_REVERSED = 0.02  # of a trace: an axis this near to its opposite leaves no turn the least
_SKEW = 0.07 * np.array([[0.0, -0.8, 0.5], [0.8, 0.0, -0.3], [-0.5, 0.3, 0.0]])
"""The choice among symmetric poses has to jump somewhere. This moves the jumps a few degrees off the square angles,
at which parts often lie."""
_SKEWED_X, _SKEWED_Y, _SKEWED_Z = map(tuple, (np.eye(3) + _SKEW).T.tolist())


def unturned(rotation: Array) -> float:
    """A score that is greatest for no rotation: its trace, 1 + 2 cos(angle), skewed a little."""
    return float((rotation * (np.eye(3) + _SKEW)).sum())


@dataclass(frozen=True, eq=False, repr=False)
class Symmetry:
    """The rotations that leave a part as it was, in the frame of its mesh. Each is about `centre`, in millimetres.

    A Symmetry is false if the part has none.

    Examples
    --------
    >>> import numpy as np
    >>> print(Symmetry(rotations=np.array([np.eye(3), np.diag([-1.0, -1.0, 1.0])])))
    2 poses look the same
    """

    rotations: Array = field(default_factory=lambda: np.eye(3)[None])
    """(n, 3, 3), the identity first."""
    axes: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """Those about which any turn will do: none, one, or for a ball three."""
    centre: Array = field(default_factory=lambda: np.zeros(3))

    def __bool__(self) -> bool:
        return len(self.rotations) > 1 or len(self.axes) > 0

    def __repr__(self) -> str:
        return f"<Symmetry: {self}>"

    def __str__(self) -> str:
        if len(self.axes) > 1:
            return "any rotation"
        if len(self.axes):
            axis = ", ".join(f"{component:z.2f}" for component in self.axes[0])
            return f"any turn about ({axis})" + (", and end over end" if len(self.rotations) > 1 else "")
        return f"{len(self.rotations)} poses look the same" if self else "none"

    def to_dict(self) -> dict[str, Any]:
        return {"words": str(self)} | {name: value.tolist() for name, value in vars(self).items()}

    def angles(self, direction: Array, others: Array) -> Array:
        """Radians from a unit vector to each of (n, 3) others, after the symmetry that brings it nearest."""
        x, y, z = map(float, direction)
        return _angles(self._group, (x, y, z), np.ascontiguousarray(others, float))

    def canonical(self, rotation: Array) -> Array:
        """Of the rotations (model to scan) that look like this one, the nearest to no rotation at all."""
        x, y, z = rotation.T.tolist()
        return np.transpose(canonical_pose(self._group, Pose(x, y, z, origin=(0, 0, 0)))[:3])

    @property
    def _group(self) -> "Group":
        return Group(np.ascontiguousarray(self.rotations, float), np.ascontiguousarray(self.axes, float))


class Group(NamedTuple):
    """A Symmetry as host stages take it."""

    rotations: Array
    axes: Array


class SymmetryTable(NamedTuple):
    """The Groups of several models."""

    rotations: Ragged
    axes: Ragged

    @classmethod
    def of(cls, symmetries: Sequence[Symmetry]) -> "SymmetryTable":
        rotations, axes = [one.rotations for one in symmetries], [one.axes for one in symmetries]
        return cls(Ragged.of(rotations, float), Ragged.of(axes, float))


def symmetry_of(table: SymmetryTable, model: int) -> Group:
    return Group(rows_of(table.rotations, model), rows_of(table.axes, model))


@host
def _angles(group: Group, direction: Vector, others: Array) -> Array:
    angles = np.empty(len(others))
    for i in range(len(others)):
        angles[i] = angle_between(group, direction, _row(others, i))
    return angles


def angle_between(group: Group, direction: Vector, other: Vector) -> float:
    """Radians between two unit vectors, after the symmetry that brings the first nearest to the second."""
    least = 0.0 if len(group.axes) > 1 else math.pi
    for rotation in group.rotations:
        turned = dot(_row(rotation, 0), direction), dot(_row(rotation, 1), direction), dot(_row(rotation, 2), direction)
        if len(group.axes):  # a turn about the axis closes all but the difference in latitude
            axis = _row(group.axes, 0)
            least = min(least, abs(_angle(turned, axis) - _angle(other, axis)))
        else:
            least = min(least, _angle(turned, other))
    return least


def canonical_pose(group: Group, pose: Pose) -> Pose:
    """Of the poses that look like this one, that whose rotation is the least: the one with the greatest trace."""
    best = Pose((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), pose.origin)
    if len(group.axes) > 1:
        return best
    greatest = -math.inf
    for rotation in group.rotations:
        columns = rotation.T
        option = _after(pose, _row(columns, 0), _row(columns, 1), _row(columns, 2))
        if len(group.axes):
            option = _least_turned(option, _row(group.axes, 0))
        trace = dot(option.x, _SKEWED_X) + dot(option.y, _SKEWED_Y) + dot(option.z, _SKEWED_Z)
        if trace > greatest:
            best, greatest = option, trace
    return best


def _least_turned(pose: Pose, axis: Vector) -> Pose:
    """The pose after the turn about `axis` that gives the greatest trace, or where none does, a fixed direction.

    By Rodrigues' formula, a turn by t takes a basis vector e to along(e) + across(e) cos t + swing(e) sin t. So the
    trace is a constant plus `cosine` cos t + `sine` sin t.
    """
    basis = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    cosine, sine, squarest = 0.0, 0.0, 0
    for k in range(3):
        cosine += direction_to_sensor(pose, minus(basis[k], times(axis, axis[k])))[k]
        sine += direction_to_sensor(pose, cross(axis, basis[k]))[k]
        squarest = k if abs(axis[k]) < abs(axis[squarest]) else squarest
    if math.hypot(cosine, sine) < _REVERSED:  # the axis is reversed
        fixed = minus(basis[squarest], times(axis, axis[squarest]))
        cosine = dot(fixed, direction_to_sensor(pose, fixed))
        sine = dot(fixed, direction_to_sensor(pose, cross(axis, fixed)))
    turn = math.atan2(sine, cosine)
    return _after(pose, _turned(basis[0], axis, turn), _turned(basis[1], axis, turn), _turned(basis[2], axis, turn))


def _turned(vector: Vector, axis: Vector, angle: float) -> Vector:
    along = times(axis, dot(axis, vector))
    return plus(along, plus(times(minus(vector, along), math.cos(angle)), times(cross(axis, vector), math.sin(angle))))


def _after(pose: Pose, x: Vector, y: Vector, z: Vector) -> Pose:
    """The pose of a model that was first turned so that its axes are these."""
    return Pose(direction_to_sensor(pose, x), direction_to_sensor(pose, y), direction_to_sensor(pose, z), pose.origin)


def _angle(first: Vector, second: Vector) -> float:
    return math.acos(min(max(dot(first, second), -1.0), 1.0))


def _row(matrix: Array, row: int) -> Vector:
    return matrix[row, 0], matrix[row, 1], matrix[row, 2]
