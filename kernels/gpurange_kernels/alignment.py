"""Fine alignment of a CAD model with its scan, by a robust fit that defects do not pull.

Two kinds of constraint tie the model to the scan. A return on the surface should lie on the nominal tangent plane. A
rim, where the surface ends in a jump, should lie where the nominal rim does: seen from above, a plate has nothing else
to say where it is. The fit is iteratively reweighted linear least squares (see `rigid_fit`), with Tukey's weights.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.nominal import (
    NominalImages,
    Sampling,
    Windows,
    normal_variance,
    squared_facing,
)
from gpurange_kernels.poses import (
    Pose,
    Poses,
    direction_to_model,
    point_to_model,
    pose_at,
    set_pose,
)
from gpurange_kernels.rays import point_on_ray, ray_step
from gpurange_kernels.rigid_fit import SUMS, LaneSums, System, add_constraint, advanced, lever_of, solve_step
from gpurange_kernels.runtime.language import (
    INF,
    MARGIN,
    Array,
    Vector,
    barrier,
    block_sum,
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
from gpurange_kernels.runtime.records import Axes, In, InOut
from gpurange_kernels.vectors import cross, dot, minus, plus, times

GRID = 48
"""A window is divided into GRID x GRID cells. Each gives one constraint on the surface and one on a rim, if it can."""
CONSTRAINTS = 2 * GRID * GRID
RIM_SIGMA = 0.35
"""Pixels: the error of one rim constraint, which compares two places that are each rounded to a pixel."""
_LANES = 128
_RIM_SEARCH = 5  # pixels to either side of the nominal rim; less than MARGIN
_SURFACE_FACING = 0.04  # a squared cosine to the line of sight; steeper surfaces return badly
_RIM_COSINE, _WALL_COSINE = 0.5, 0.4  # to the line of sight: the least for a face with a sharp rim, the most for a wall
_WALL_FACING = 0.01  # a squared cosine; a steeper wall gives no returns
_JUMP_SIGMAS = 4.0
_LEAST_SPREAD = 0.1  # of the noise, so that the weights stay finite on a perfect fit
_TUKEY = 2.5  # standard deviations at which a constraint's weight reaches 0
_RIM_TUKEY = 7.0  # a rim's residuals are whole pixels, and those of one pixel hold all that it says
_DAMPING = 2e-5  # see `solve_step`
_CLEARLY_BETTER = 0.9  # of the spread; a fit to half of a part that is wavy all over may be a little tighter by chance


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
    starts: int
    """1 to fit to the whole window. With 5, each half of it is fitted to as well, and the fit that most of the whole
    agrees with is taken: a defect along one side tilts a plain fit so far that it no longer stands out."""
    steps: int
    first_reach: float
    """Pixels. Residuals within the reach always count. It halves with each step."""


class FitState(NamedTuple):
    radius: float
    """Of the model."""
    spread: float
    """A robust scale of the residuals, so that a part that is wavy all over is still fitted as a whole."""
    moved: float
    """About how far the last fit moved the model's farthest points."""


Constraints = Annotated[Array, Axes("frames", Constraint, CONSTRAINTS)]


def _height(windows: Windows, f: int, y: int, x: int, depth: float, point: Vector, normal: Vector) -> float:
    """Of the point at this depth on a pixel's ray, over a plane. What is infinitely deep is infinitely low."""
    seen = point_on_ray(windows.rays[f, y, x].numbers, windows.sampling[f].central > 0.0, depth)
    return pick(depth == INF, -INF, dot(minus(seen, point), normal))


def _least_jump(sampling: Sampling) -> float:
    """The least step in depth that noise and slope do not explain."""
    return _JUMP_SIGMAS * sampling.sigma + sampling.pitch


def _surface_constraint(windows: Windows, nominal: NominalImages, f: int, y: int, x: int) -> Constraint:
    sampling, ray, here = windows.sampling[f], windows.rays[f, y, x].numbers, nominal[f, y, x]
    central = sampling.central > 0.0
    cos2 = squared_facing(ray, central, here.normal)
    residual = (windows.depth[f, y, x] - here.depth) * dot(ray_step(ray, central), here.normal)
    usable = windows.own[f, y, x] > 0 and cos2 > _SURFACE_FACING and abs(residual) < INF
    sigma = sqrt(normal_variance(sampling, cos2)) if usable else 0.0
    return Constraint(point_on_ray(ray, central, here.depth), here.normal, residual, sigma, 0.0, 0.0)


def _is_rim(nominal: NominalImages, f: int, y: int, x: int, jump: float) -> bool:
    """Whether a surface that faces the sensor ends at this pixel, in a jump or at the top of a steep wall."""
    depth, ends = nominal[f, y, x].depth, False
    for dy, dx in unroll(((0, -1), (0, 1), (-1, 0), (1, 0))):
        is_steep = abs(nominal[f, y + dy, x + dx].normal[2]) < _WALL_COSINE
        ends = ends | (nominal[f, y + dy, x + dx].depth > depth + pick(is_steep, 0.0, jump))
    return ends & (abs(nominal[f, y, x].normal[2]) > _RIM_COSINE)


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
    beyond = nominal[f, y + dy, x + dx]
    cos2 = squared_facing(windows.rays[f, y, x].numbers, sampling.central > 0.0, beyond.normal)
    # A wall in view that gives returns places itself, and they would blur its rim. So its rim counts only without them.
    is_wall = (
        cos2 > _WALL_FACING and cos2 < _WALL_COSINE * _WALL_COSINE and dot(beyond.normal, here.normal) < _RIM_COSINE
    )
    if _height(windows, f, y + dy, x + dx, beyond.depth, point, here.normal) < pick(is_wall, 0.0, -jump):
        for k in range(-_RIM_SEARCH, _RIM_SEARCH + 2):
            row, col = y + k * dy, x + k * dx
            height = _height(windows, f, row, col, windows.depth[f, row, col], point, here.normal)
            is_on = windows.own[f, row, col] > 0 and abs(height) <= jump
            hidden = height > pick(is_wall, -INF, jump) or nominal[f, row, col].depth != nominal[f, row, col].depth
            if was_on and not is_on and not hidden and abs(f32(k - 1)) < abs(offset):
                offset = f32(k - 1)
            was_on = is_on
    return offset


def _rim_constraint(windows: Windows, nominal: NominalImages, f: int, y: int, x: int) -> Constraint:
    sampling, ray, here = windows.sampling[f], windows.rays[f, y, x].numbers, nominal[f, y, x]
    central = sampling.central > 0.0
    point = point_on_ray(ray, central, here.depth)
    down, across = _outward(windows, nominal, f, y, x, point)
    # The rim is looked for along the row or the column, whichever is nearer to its normal.
    dy = pick(abs(down) > abs(across), pick(down > 0, 1, -1), 0)
    dx = pick(dy == 0, pick(across > 0, 1, -1), 0)
    next_row = minus(point_on_ray(windows.rays[f, y + 1, x].numbers, central, here.depth), point)
    next_col = minus(point_on_ray(windows.rays[f, y, x + 1].numbers, central, here.depth), point)
    # The rim and the line of sight span a plane, whose normal is the direction in which a shift of the rim shows.
    direction = cross(minus(times(next_row, f32(across)), times(next_col, f32(down))), ray_step(ray, central))
    pixel_step = dot(direction, plus(times(next_row, f32(dy)), times(next_col, f32(dx))))
    scale = pick(pixel_step < 0.0, -1.0, 1.0) / sqrt(dot(direction, direction) + 1e-30)
    residual = _rim_offset(windows, nominal, f, y, x, dy, dx) * pixel_step * scale
    usable = abs(residual) < INF
    sigma = RIM_SIGMA * pixel_step * scale if usable else 0.0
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


def _is_in_start(start: int, index: int) -> bool:
    """Start 0 has all constraints. The others have the rims, and the top, bottom, left or right half of the surface."""
    first_half = pick(start <= 2, index // GRID, index % GRID) < GRID // 2
    return (start == 0) | (index >= GRID * GRID) | (first_half == (start % 2 == 1))


def _tukey_weight(one: Constraint, residual: float, spread: float, reach: float) -> float:
    """Tukey's biweight (1 - (residual / cutoff)²)², over the variance."""
    sigma = max(one.sigma, spread)
    share = residual / max(pick(one.line == 0.0, _TUKEY, _RIM_TUKEY) * sigma, reach)
    closeness = max(1.0 - share * share, 0.0) / sigma
    return pick(one.sigma > 0.0, closeness * closeness, 0.0)


def _residual_after(one: Constraint, turn: Vector, shift: Vector, radius: float) -> float:
    return one.residual + dot(lever_of(one.point, one.direction, radius), turn) + dot(one.direction, shift)


def fit_poses(
    sampling: In[Annotated[Array, Axes("frames", Sampling)]],
    schedule: Schedule,
    states: InOut[Annotated[Array, Axes("frames", FitState)]],
    constraints: InOut[Constraints],
    poses: InOut[Poses],
) -> None:
    """Move each pose, and leave the constraints with their residuals and weights at the new pose."""
    # Each start is a few steps of reweighted least squares. `turn` and `shift` are the sums of its steps so far.
    for f in blocks(constraints.shape[0], _LANES):
        sums: LaneSums = scratch((SUMS, _LANES), f32)
        system: System = scratch(SUMS, f32)
        radius, first_spread, lane_returns = states[f].radius, states[f].spread, 0
        for index in lanes(GRID * GRID):
            lane_returns += pick(constraints[f, index].sigma > 0.0, 1, 0)
        returns = f32(max(block_sum(lane_returns), 1))
        best_turn, best_shift, best_spread = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), INF
        for start in range(schedule.starts):
            turn, shift, spread = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), first_spread
            reach = schedule.first_reach * sampling[f].pitch
            for _step in range(schedule.steps):
                for lane in lanes(_LANES):
                    for k in unroll(range(SUMS)):
                        sums[k, lane] = 0.0
                for batch in range(CONSTRAINTS // _LANES):
                    for lane in lanes(_LANES):
                        one = constraints[f, batch * _LANES + lane]
                        residual = _residual_after(one, turn, shift, radius)
                        counts = _is_in_start(start, batch * _LANES + lane)
                        weight = pick(counts, _tukey_weight(one, residual, spread, reach), 0.0)
                        add_constraint(
                            sums, lane, lever_of(one.point, one.direction, radius), one.direction, residual, weight
                        )
                        loss = min(residual * residual / (spread * spread), 1.0)
                        sums[lane].score += pick((one.sigma > 0.0) & (one.line == 0.0), loss, 0.0)
                barrier()
                for field in lanes(SUMS):  # add up the lanes in a fixed order, four at a time
                    a, b, c, d = 0.0, 0.0, 0.0, 0.0
                    for quad in range(_LANES // 4):
                        a, b = a + sums[field, 4 * quad], b + sums[field, 4 * quad + 1]
                        c, d = c + sums[field, 4 * quad + 2], d + sums[field, 4 * quad + 3]
                    system.matrix[field] = (a + b) + (c + d)  # and on through the other fields
                barrier()
                further_turn, further_shift = solve_step(system, _DAMPING)
                turn, shift, reach = plus(turn, further_turn), plus(shift, further_shift), 0.5 * reach
                # An M-estimate of scale: the mean of min(d² / spread², 1) is a half where `spread` is about Gaussian
                # noise's standard deviation, and up to half of the residuals may be of any size.
                spread = max(spread * sqrt(2.0 * system.score / returns), _LEAST_SPREAD * sampling[f].sigma)
                barrier()
            if spread < _CLEARLY_BETTER * best_spread:
                best_turn, best_shift, best_spread = turn, shift, spread
        for index in lanes(CONSTRAINTS):
            left = _residual_after(constraints[f, index], best_turn, best_shift, radius)
            constraints[f, index].weight = _tukey_weight(constraints[f, index], left, best_spread, 0.0)
            constraints[f, index].residual = left
        for _ in lanes(1):
            set_pose(poses, f, advanced(pose_at(poses, f), best_turn, best_shift, radius))
            moved = sqrt(dot(best_turn, best_turn) + dot(best_shift, best_shift))
            states[f] = FitState(radius, best_spread, moved)
