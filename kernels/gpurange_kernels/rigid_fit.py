"""The linear least-squares step of a rigid fit, which ICP and inspection's fine alignment share.

A constraint is a point p of the scan, in the model's frame, that lies a distance d off the model in the direction n.
A small turn w and shift t change d by (p x n) · w + n · t. Turns are in units of the model's radius, so that all six
unknowns are lengths.
"""

from typing import Annotated, Any, NamedTuple

from gpurange_kernels.poses import Pose, direction_to_sensor
from gpurange_kernels.runtime.language import Array, Vector, f32, local, sqrt, unroll
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.vectors import cross, dot, minus, plus, times


class NormalEquations(NamedTuple):
    matrix: Annotated[tuple[float, ...], 21]
    """The lower triangle, row by row: three unknowns of the turn, in radii, and three of the shift."""
    right: Annotated[tuple[float, ...], 6]
    score: float
    """A measure of the fit that is summed along with them."""


System = Annotated[Any, Axes(NormalEquations)]
LaneSums = Annotated[Array, Axes(NormalEquations, "lanes")]
"""Each lane sums its own constraints, so that the lanes can be added in a fixed order."""
SUMS = width(NormalEquations)


def lever_of(point: Vector, direction: Vector, radius: float) -> Vector:
    return times(cross(point, direction), 1.0 / radius)


def add_constraint(sums: LaneSums, lane: int, lever: Vector, direction: Vector, distance: float, weight: float) -> None:
    jacobian = (lever[0], lever[1], lever[2], direction[0], direction[1], direction[2])
    for i in unroll(range(6)):
        sums[lane].right[i] -= weight * jacobian[i] * distance
        for j in unroll(range(i + 1)):
            sums[lane].matrix[i * (i + 1) // 2 + j] += weight * jacobian[i] * jacobian[j]


def solve_step(system: System, damping: float) -> tuple[Vector, Vector]:
    """The turn and the shift that solve the normal equations, by Cholesky's method.

    `damping` is a share of the total weight. It holds still a pose that the constraints leave free to slide.
    """
    factor, inverse, x = local((6, 6), f32), local(6, f32), local(6, f32)
    total_weight = 0.0
    for i in unroll(range(3, 6)):
        total_weight += system.matrix[i * (i + 1) // 2 + i]
    for i in unroll(range(6)):
        x[i] = system.right[i]
        for j in unroll(range(i + 1)):
            factor[i, j] = system.matrix[i * (i + 1) // 2 + j]
            for k in unroll(range(j)):
                factor[i, j] -= factor[i, k] * factor[j, k]
            if j < i:
                factor[i, j] *= inverse[j]
                x[i] -= factor[i, j] * x[j]
        inverse[i] = 1.0 / sqrt(max(factor[i, i], 0.0) + damping * total_weight + 1e-12)
        x[i] *= inverse[i]
    for i in unroll(range(5, -1, -1)):
        for k in unroll(range(i + 1, 6)):
            x[i] -= factor[k, i] * x[k]
        x[i] *= inverse[i]
    return (x[0], x[1], x[2]), (x[3], x[4], x[5])


def _rotated(v: Vector, half_turn: Vector) -> Vector:
    """Cayley's formula makes an exact rotation of a small turn without trigonometry."""
    swing = cross(half_turn, v)
    return plus(v, times(plus(swing, cross(half_turn, swing)), 2.0 / (1.0 + dot(half_turn, half_turn))))


def advanced(pose: Pose, turn: Vector, shift: Vector, radius: float) -> Pose:
    """A step moves the scan's points in the model's frame, so the model moves the other way in the sensor's."""
    half = direction_to_sensor(pose, times(turn, -0.5 / radius))
    turned = Pose(_rotated(pose.x, half), _rotated(pose.y, half), _rotated(pose.z, half), pose.origin)
    return Pose(turned.x, turned.y, turned.z, minus(pose.origin, direction_to_sensor(turned, shift)))
