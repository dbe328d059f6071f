"""Fine alignment of a CAD model with its scan, by a robust fit that defects do not pull.

Two kinds of constraint tie the model to the scan. A return on the surface should lie on the nominal tangent plane. A
rim, where the surface ends in a jump, should lie where the nominal rim does: seen from above, a plate has nothing else
to say where it is. Each constraint is a point p, a direction n and a residual d. A small turn w and shift t change d by
(p x n) · w + n · t, so the fit is iteratively reweighted linear least squares, with Tukey's weights.
"""

from typing import Annotated, Any, NamedTuple

from gpurange_kernels.nominal import (
    NominalImages,
    Sampling,
    Windows,
    normal_variance,
    point_on_ray,
    ray_step,
    squared_facing,
)
from gpurange_kernels.poses import (
    Pose,
    Poses,
    direction_to_model,
    direction_to_sensor,
    point_to_model,
    pose_at,
    set_pose,
)
from gpurange_kernels.runtime.language import (
    INF,
    MARGIN,
    Array,
    Vector,
    barrier,
    blocks,
    cells,
    f32,
    i32,
    lanes,
    local,
    pick,
    scratch,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, width
from gpurange_kernels.vectors import cross, dot, minus, plus, times

GRID = 48
"""A window is divided into GRID x GRID cells. Each gives one constraint on the surface and one on a rim, if it can."""
CONSTRAINTS = 2 * GRID * GRID
RIM_SIGMA = 0.35
"""Pixels: the error of one rim constraint, which compares two places that are each rounded to a pixel."""
_LANES = 128
_RIM_SEARCH = 5  # pixels to either side of the nominal rim; less than MARGIN
_SURFACE_FACING, _RIM_FACING = 0.04, 0.25  # squared cosines: steeper surfaces return badly, and end in no sharp rim
_TUKEY = 3.5  # standard deviations at which a constraint's weight reaches 0
_RIM_TUKEY = 7.0  # a rim's residuals are whole pixels, and those of one pixel hold all that it says
_DAMPING = 2e-5


class Constraint(NamedTuple):
    """In the model's frame."""

    point: Vector
    direction: Vector
    residual: float
    """How far the scan lies from the model in that direction."""
    sigma: float
    """Its standard deviation from noise; 0 if the cell gave no constraint."""
    weight: float
    """What the fit last gave it."""
    line: float
    """Rims in the same column or row are rounded alike. This is that column, or minus that row; 0 on a surface."""


class Schedule(NamedTuple):
    """Residuals within the reach always count. It halves with each step."""

    steps: int
    first_reach: float
    """Pixels."""


class FitState(NamedTuple):
    radius: float
    """Of the model. Turns are solved for in this unit, so that all six unknowns are lengths."""
    spread: float
    """A robust scale of the residuals, so that a part that is wavy all over is still fitted as a whole."""


class _Sums(NamedTuple):
    matrix: Annotated[tuple[float, ...], 21]
    """Of the normal equations: the lower triangle, row by row."""
    right: Annotated[tuple[float, ...], 6]
    loss: float
    returns: float


Constraints = Annotated[Array, Axes("frames", Constraint, CONSTRAINTS)]
_System = Annotated[Any, Axes(_Sums)]
_LaneSums = Annotated[Array, Axes(_Sums, "lanes")]
_SUMS = width(_Sums)


def _height(windows: Windows, f: int, y: int, x: int, depth: float, point: Vector, normal: Vector) -> float:
    """Of the point at this depth on a pixel's ray, over a plane. What is infinitely deep is infinitely low."""
    seen = point_on_ray(windows.rays[f, y, x].numbers, windows.sampling[f].central > 0.0, depth)
    return pick(depth == INF, -INF, dot(minus(seen, point), normal))


def _least_jump(sampling: Sampling) -> float:
    return 4.0 * sampling.sigma + sampling.pitch


def _surface_constraint(windows: Windows, nominal: NominalImages, f: int, y: int, x: int) -> Constraint:
    sampling, ray, here = windows.sampling[f], windows.rays[f, y, x].numbers, nominal[f, y, x]
    central = sampling.central > 0.0
    cos2 = squared_facing(ray, central, here.normal)
    residual = (windows.depth[f, y, x] - here.depth) * dot(ray_step(ray, central), here.normal)
    usable = windows.own[f, y, x] > 0 and cos2 > _SURFACE_FACING and abs(residual) < INF
    sigma = sqrt(normal_variance(sampling, cos2)) if usable else 0.0
    return Constraint(point_on_ray(ray, central, here.depth), here.normal, residual, sigma, 0.0, 0.0)


def _is_rim(nominal: NominalImages, f: int, y: int, x: int, jump: float) -> bool:
    beyond = nominal[f, y, x].depth + jump
    sideways = (nominal[f, y, x - 1].depth > beyond) | (nominal[f, y, x + 1].depth > beyond)
    return sideways | (nominal[f, y - 1, x].depth > beyond) | (nominal[f, y + 1, x].depth > beyond)


def _outward(windows: Windows, nominal: NominalImages, f: int, y: int, x: int, point: Vector) -> tuple[int, int]:
    """The normal of the rim in rows and columns: the sum of the offsets of the nearby pixels that lie beyond it."""
    down, across, jump, normal = 0, 0, _least_jump(windows.sampling[f]), nominal[f, y, x].normal
    for dy in range(-2, 3):
        for dx in range(-2, 3):
            if _height(windows, f, y + dy, x + dx, nominal[f, y + dy, x + dx].depth, point, normal) < -jump:
                down, across = down + dy, across + dx
    return down, across


def _rim_offset(windows: Windows, nominal: NominalImages, f: int, y: int, x: int, dy: int, dx: int) -> float:
    """By how many steps (dy, dx) the scan's rim lies beyond the nominal one, which is just beyond this pixel.

    It is infinite where the scan does not show the rim: something stands in front, or the scan ends.
    """
    sampling, here = windows.sampling[f], nominal[f, y, x]
    point = point_on_ray(windows.rays[f, y, x].numbers, sampling.central > 0.0, here.depth)
    jump, offset, was_on = _least_jump(sampling), INF, False
    if _height(windows, f, y + dy, x + dx, nominal[f, y + dy, x + dx].depth, point, here.normal) < -jump:
        for k in range(-_RIM_SEARCH, _RIM_SEARCH + 2):
            row, col = y + k * dy, x + k * dx
            height = _height(windows, f, row, col, windows.depth[f, row, col], point, here.normal)
            is_on = windows.own[f, row, col] > 0 and abs(height) <= jump
            hidden = height > jump or nominal[f, row, col].depth != nominal[f, row, col].depth
            if was_on and not is_on and not hidden and abs(f32(k - 1)) < abs(offset):
                offset = f32(k - 1)
            was_on = is_on
    return offset


def _rim_constraint(windows: Windows, nominal: NominalImages, f: int, y: int, x: int) -> Constraint:
    sampling, ray, here = windows.sampling[f], windows.rays[f, y, x].numbers, nominal[f, y, x]
    central = sampling.central > 0.0
    point = point_on_ray(ray, central, here.depth)
    down, across = _outward(windows, nominal, f, y, x, point)
    dy = pick(abs(down) > abs(across), pick(down > 0, 1, -1), 0)
    dx = pick(dy == 0, pick(across > 0, 1, -1), 0)
    next_row = minus(point_on_ray(windows.rays[f, y + 1, x].numbers, central, here.depth), point)
    next_col = minus(point_on_ray(windows.rays[f, y, x + 1].numbers, central, here.depth), point)
    # The rim and the line of sight span a plane, whose normal is the direction in which a shift of the rim shows.
    direction = cross(minus(times(next_row, f32(across)), times(next_col, f32(down))), ray_step(ray, central))
    a_step = dot(direction, plus(times(next_row, f32(dy)), times(next_col, f32(dx))))
    scale = pick(a_step < 0.0, -1.0, 1.0) / sqrt(dot(direction, direction) + 1e-30)
    residual = _rim_offset(windows, nominal, f, y, x, dy, dx) * a_step * scale
    usable = abs(residual) < INF and squared_facing(ray, central, here.normal) > _RIM_FACING
    sigma = RIM_SIGMA * a_step * scale if usable else 0.0
    return Constraint(point, times(direction, scale), residual, sigma, 0.0, f32(pick(dy == 0, x, -y)))


def _store(constraints: Constraints, f: int, index: int, pose: Pose, found: Constraint) -> None:
    if found.sigma > 0.0:
        point, direction = point_to_model(pose, found.point), direction_to_model(pose, found.direction)
        constraints[f, index] = Constraint(point, direction, found.residual, found.sigma, 0.0, found.line)


def gather_constraints(
    windows: In[Windows], nominal: In[NominalImages], poses: In[Poses], constraints: InOut[Constraints]
) -> None:
    """`constraints` are zero at first."""
    for f, i, j in cells(constraints.shape[0], GRID, GRID):
        sampling, pose = windows.sampling[f], pose_at(poses, f)
        top, bottom = MARGIN + i * i32(sampling.rows) // GRID, MARGIN + (i + 1) * i32(sampling.rows) // GRID
        left, right = MARGIN + j * i32(sampling.cols) // GRID, MARGIN + (j + 1) * i32(sampling.cols) // GRID
        jump, rim_row, rim_col = _least_jump(sampling), 0, 0
        for y in range(top, bottom):
            for x in range(left, right):
                if _is_rim(nominal, f, y, x, jump):
                    rim_row, rim_col = y, x
        if rim_row > 0:
            _store(constraints, f, (GRID + i) * GRID + j, pose, _rim_constraint(windows, nominal, f, rim_row, rim_col))
        row, col = (top + bottom) // 2, (left + right) // 2
        if top < bottom and left < right and nominal[f, row, col].depth < INF:
            _store(constraints, f, i * GRID + j, pose, _surface_constraint(windows, nominal, f, row, col))


def _step(system: _System) -> tuple[Vector, Vector]:
    """The turn and the shift that solve the damped normal equations, by Cholesky's method."""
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
        inverse[i] = 1.0 / sqrt(max(factor[i, i], 0.0) + _DAMPING * total_weight + 1e-12)
        x[i] *= inverse[i]
    for i in unroll(range(5, -1, -1)):
        for k in unroll(range(i + 1, 6)):
            x[i] -= factor[k, i] * x[k]
        x[i] *= inverse[i]
    return (x[0], x[1], x[2]), (x[3], x[4], x[5])


def _rotated(v: Vector, half_turn: Vector) -> Vector:
    swing = cross(half_turn, v)
    return plus(v, times(plus(swing, cross(half_turn, swing)), 2.0 / (1.0 + dot(half_turn, half_turn))))


def _advanced(pose: Pose, turn: Vector, shift: Vector, radius: float) -> Pose:
    half = direction_to_sensor(pose, times(turn, -0.5 / radius))
    turned = Pose(_rotated(pose.x, half), _rotated(pose.y, half), _rotated(pose.z, half), pose.origin)
    return Pose(turned.x, turned.y, turned.z, minus(pose.origin, direction_to_sensor(turned, shift)))


def fit_poses(
    sampling: In[Annotated[Array, Axes("frames", Sampling)]],
    schedule: Schedule,
    states: InOut[Annotated[Array, Axes("frames", FitState)]],
    constraints: InOut[Constraints],
    poses: InOut[Poses],
) -> None:
    """Move each pose, and leave the constraints with their weights and with their residuals at the new pose."""
    for f in blocks(constraints.shape[0]):
        sums: _LaneSums = scratch((_SUMS, _LANES), f32)
        system: _System = scratch(_SUMS, f32)
        radius, spread = states[f].radius, states[f].spread
        reach, turn, shift = schedule.first_reach * sampling[f].pitch, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
        for step in range(schedule.steps + 1):
            for lane in lanes(_LANES):
                for k in unroll(range(_SUMS)):
                    sums[k, lane] = 0.0
            for batch in range(CONSTRAINTS // _LANES):
                for lane in lanes(_LANES):
                    index = batch * _LANES + lane
                    one = constraints[f, index]
                    lever = times(cross(one.point, one.direction), 1.0 / radius)
                    residual = one.residual + dot(lever, turn) + dot(one.direction, shift)
                    sigma = max(one.sigma, spread)
                    share = residual / max(pick(one.line == 0.0, _TUKEY, _RIM_TUKEY) * sigma, reach)
                    closeness = max(1.0 - share * share, 0.0) / sigma
                    weight = pick(one.sigma > 0.0, closeness * closeness, 0.0)
                    constraints[f, index].residual, constraints[f, index].weight = residual, weight
                    jacobian = (lever[0], lever[1], lever[2], one.direction[0], one.direction[1], one.direction[2])
                    for i in unroll(range(6)):
                        sums[lane].right[i] -= weight * jacobian[i] * residual
                        for j in unroll(range(i + 1)):
                            sums[lane].matrix[i * (i + 1) // 2 + j] += weight * jacobian[i] * jacobian[j]
                    on_surface = (one.sigma > 0.0) & (one.line == 0.0)
                    sums[lane].loss += pick(on_surface, min(residual * residual / (spread * spread), 1.0), 0.0)
                    sums[lane].returns += pick(on_surface, 1.0, 0.0)
            barrier()
            for field in lanes(_SUMS):
                a, b, c, d = 0.0, 0.0, 0.0, 0.0
                for quad in range(_LANES // 4):
                    a, b = a + sums[field, 4 * quad], b + sums[field, 4 * quad + 1]
                    c, d = c + sums[field, 4 * quad + 2], d + sums[field, 4 * quad + 3]
                system.matrix[field] = (a + b) + (c + d)  # and on through the other fields
            barrier()
            turn, shift = _step(system)
            # An M-estimate of scale: the mean of min(d² / spread², 1) is a half where `spread` is about Gaussian
            # noise's standard deviation, and up to half of the residuals may be of any size.
            spread = max(spread * sqrt(2.0 * system.loss / max(system.returns, 1.0)), 0.1 * sampling[f].sigma)
            reach *= 0.5
            for _ in lanes(1):
                if step < schedule.steps:
                    set_pose(poses, f, _advanced(pose_at(poses, f), turn, shift, radius))
                    states[f].spread = spread
            barrier()
