"""What the sample points that match a posed model say of the object's size, its shape and its height."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.foreground.parameters import FEWEST_SAMPLES
from gpurange.recognition.model_tables import Floor, Floors, ModelTables
from gpurange.recognition.pairing import pair_points
from gpurange.recognition.ragged import Ragged, joined, rows_of
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.sample_points import Points
from gpurange.recognition.stacks import is_walled_in
from gpurange.recognition.symmetry import SymmetryTable, angle_between, symmetry_of
from gpurange.recognition.verify import Fit
from gpurange_kernels.foreground import Plane
from gpurange_kernels.icp import residual
from gpurange_kernels.matrices import Symmetric, added, adjugate, outer, scaled, spread, trace
from gpurange_kernels.model_tables import ModelGeometry, Surfaces
from gpurange_kernels.poses import Pose, Poses, direction_to_model, direction_to_sensor, pose_at
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.vectors import cross, dot, double, plus, times

_SHIFT, _SCALE, _OFFSET, _ROUNDING, _UNKNOWNS = 3, 6, 7, 8, 10
"""The unknowns are three for a turn, three for a shift, the model's scale, the outline's offset, and two more offsets
for the edges that run along the columns and along the rows."""
_ROUNDING_SIGMA = 1 / math.sqrt(24)  # cells: that of the mean of two opposite edges, each rounded to a whole cell
_DAMPING = 1e-3  # sample points: it holds still a pose that the points leave free


class FitGeometry(NamedTuple):
    scale_error: float
    """The object's size over the model's, less 1."""
    scale_sigma: float
    hold: float
    """How many points resist a slide in the freest direction: the least eigenvalue of the sum of n n'."""
    thin: float
    wide: float
    long: float
    """The variances of the matching points along their three principal axes, in square millimetres."""
    lift: float
    """Millimetres above the support, if the model is turned as it would lie there, and otherwise NaN. It is 0 within
    its error, and for the top of a stack in a bin. From above, this is all that tells a part from a thicker or thinner
    one with the same top."""
    copies_beneath: float
    """How many copies of it, stacked squarely, would make up its height above the support; 0 if no number would."""


class _Context(NamedTuple):
    """Of one fit."""

    model: float
    tolerance: float
    cell: float
    aspect: float
    """A cell's width over its height."""
    sigma: float
    support: Plane
    """With a zero normal if there is none."""
    roughness: float


class _Equations(NamedTuple):
    """A row for each sample point. One that is paired with nothing has no weight."""

    jacobian: Array
    heights: Array
    """Over the model."""
    weights: Array
    matching: Array
    """(n, 3): only the points of the surface that lie within the tolerance, in the model's frame."""


_Contexts = Annotated[Array, Axes("fits", _Context)]
_Geometries = Annotated[Array, Axes("fits", FitGeometry)]


def geometry_of(image: RegionImage, tables: ModelTables, fit: Fit) -> FitGeometry:
    measure_fits([(image, fit)], tables)
    return FitGeometry._make(fit.measurements)


def measure_fits(fits: Sequence[tuple[RegionImage, Fit]], tables: ModelTables) -> None:
    """Measure in one call those that have not been measured, so that `geometry_of` has its answers ready."""
    if not (fits := [(image, fit) for image, fit in fits if not fit.measurements]):
        return
    contexts = np.array([_context_row(image, fit) for image, fit in fits])
    poses = joined([fit.pose for _, fit in fits], np.float32).reshape(-1, 3, 4)
    points = Ragged.of([fit.points for _, fit in fits], np.float32)
    geometries = _measure_all(
        tables.surfaces, tables.symmetry_table, tables.symmetries, tables.floors, contexts, poses, points
    )
    for (image, fit), row in zip(fits, geometries.tolist(), strict=True):
        found = FitGeometry._make(row)
        is_stacked = found.copies_beneath and is_walled_in(image, found.lift)
        fit.measurements = found._replace(lift=0.0) if is_stacked else found


def _context_row(image: RegionImage, fit: Fit) -> tuple[float, ...]:
    aspect = abs(image.resampled.lens.fy / image.resampled.lens.fx)
    return fit.model, fit.assessment.tolerance, image.cell, aspect, image.sigma, *image.support_row


@host
def _measure_all(
    surfaces: Surfaces,
    symmetries: SymmetryTable,
    stepped_symmetries: Array,
    floors: Ragged,
    contexts: _Contexts,
    poses: Poses,
    points: Ragged,
) -> Array:
    found: _Geometries = np.empty((len(contexts), width(FitGeometry)))
    for i in range(len(contexts)):
        context, pose = contexts[i], pose_at(poses, i)
        model = int(context.model)
        radius = surfaces.geometry[model].radius
        equations = _equations(surfaces, model, pose, rows_of(points, i), context)
        matrix, gradient = _normal_equations(equations)
        shift = matrix[_SHIFT:, _SHIFT:]  # it starts with the weighted sum of n n'
        normals = shift[0, 0], shift[0, 1], shift[0, 2], shift[1, 1], shift[1, 2], shift[2, 2]
        scale_error, scale_sigma = _fit_scale(equations, matrix, gradient, context.tolerance, context.cell)
        thin, wide, long = _eigenvalues(_covariance(equations.matching))
        up = direction_to_model(pose, context.support.normal)
        rest = _nearest_rest(rows_of(floors, model), stepped_symmetries[model], up)
        lift, beneath = np.nan, 0.0
        if rest >= 0:
            own_floors: Floors = rows_of(floors, model)
            floor = own_floors[rest]
            rocking = radius * angle_between(symmetry_of(symmetries, model), up, floor.up)
            error = _height_error(context, surfaces.geometry[model], spread(normals, up))
            lift, beneath = _lift(context.support, pose, floor, rocking, error)
        hold = _eigenvalues(normals)[0]
        found[i] = FitGeometry(scale_error / radius, scale_sigma / radius, hold, thin, wide, long, lift, beneath)
    return found


def _height_error(context: _Context, model: ModelGeometry, level_points: float) -> float:
    """How far off a fitted model's height above the support may be, where so many sample points fix that height.

    Both are fitted to many returns, so the noise of a single one mostly averages out. These errors are independent:

    - the standard error of the model's height, and that of the support's, which is fitted to FEWEST_SAMPLES or more;
    - the support's waviness, which is what its roughness holds beyond the noise. It includes the sensor's own errors
      that are too broad to average out, and a rigid part lies on its crests;
    - the model's departure from the part, and half a cell, which the scan does not resolve.
    """
    standard_errors = context.sigma**2 / max(level_points, 1.0) + context.roughness**2 / FEWEST_SAMPLES
    waviness = max(context.roughness**2 - context.sigma**2, 0.0)
    return math.sqrt(
        parameters.NOISE_SIGMAS**2 * (standard_errors + waviness) + model.error**2 + (context.cell / 2) ** 2
    )


def _lift(support: Plane, pose: Pose, floor: Floor, rocking: float, error: float) -> tuple[float, float]:
    """`FitGeometry.lift` and `copies_beneath`. `rocking` is how far its tilt from the resting pose moves its rim."""
    # A model from sample scans lacks its underside, so the resting pose says where that is.
    lift = floor.offset + dot(support.normal, pose.origin) - support.offset
    size_error = parameters.SIZE_ERROR * floor.height
    if abs(lift) <= rocking + error + size_error:
        return 0.0, 0.0
    if lift < 0 or rocking > error or floor.height < 2 * error:  # or every height would be some stack's
        return lift, 0.0
    copies = float(round(lift / floor.height))
    return lift, copies if abs(lift - copies * floor.height) <= error + (copies + 1) * size_error else 0.0


@borrowing
def _nearest_rest(floors: Floors, symmetries: Array, up: Vector) -> int:
    """The resting pose whose floor, after some symmetry, is level with this direction; or -1."""
    nearest, best = -1, math.cos(parameters.LEVEL)
    for s in range(len(symmetries)):
        turned = dot(symmetries[s, 0], up), dot(symmetries[s, 1], up), dot(symmetries[s, 2], up)
        for rest in range(len(floors)):
            cosine = dot(floors[rest].up, turned)
            if cosine > best:
                nearest, best = rest, cosine
    return nearest


def _equations(surfaces: Surfaces, model: int, pose: Pose, points: Points, context: _Context) -> _Equations:
    """Those of point-to-plane ICP. Scaling by 1 + s moves the model's surface at p outward by s p · n.

    That p must be the model's point. The scan's holds the residual, so s = 1 would seem to explain all the noise.
    """
    geometry, tolerance = surfaces.geometry[model], context.tolerance
    # No wider than ICP's own, since the ramps that a sensor makes of blurred edges would pass for a larger part.
    reach = 2 * tolerance + parameters.MIDDLE_ICP.first_reach * geometry.radius
    near, pairs = pair_points(surfaces, model, pose, points, np.inf)
    rows, heights, weights = np.zeros((len(near), _UNKNOWNS)), np.zeros(len(near)), np.zeros(len(near))
    on_surface, count = np.empty((len(near), 3)), 0
    for i in range(len(near)):
        (scan, known), outline = pairs[i], points[near[i]].on_outline > 0
        off = residual(scan, known, outline, geometry.cell)
        if off.worth < 1 or off.distance > reach or (outline and dot(scan.normal, known.normal) < 0.9):
            continue
        heights[i] = dot(scan.point, known.normal) - dot(known.point, known.normal)
        weights[i] = (1 - (off.distance / reach) ** 2) ** 2
        rows[i, 0], rows[i, 1], rows[i, 2] = times(cross(scan.point, known.normal), 1 / geometry.radius)
        rows[i, 3], rows[i, 4], rows[i, 5] = known.normal
        rows[i, _SCALE], rows[i, _OFFSET] = dot(known.point, known.normal) / geometry.radius, outline
        if outline:
            outward = direction_to_sensor(pose, known.normal)
            rows[i, _ROUNDING], rows[i, _ROUNDING + 1] = _rounding(outward, context, geometry.radius)
        elif off.distance < tolerance:
            on_surface[count, 0], on_surface[count, 1], on_surface[count, 2] = scan.point
            count += 1
    return _Equations(rows, heights, weights, on_surface[:count])


def _rounding(outward: Vector, context: _Context, length: float) -> tuple[float, float]:
    """A cell's width if an edge of this length stays in one column, and its height if it stays in one row; else 0.

    All the points of such an edge are rounded alike, so their errors do not average out. The unit is `context.cell`.
    """
    wide, tall = math.sqrt(context.aspect), 1 / math.sqrt(context.aspect)
    across, down, cells = abs(outward[0]), abs(outward[1]), length / context.cell
    return wide * (cells * down < wide * across), tall * (cells * across < tall * down)


def _normal_equations(equations: _Equations) -> tuple[Array, Array]:
    """J' W J and J' W h."""
    jacobian, heights, weights, _ = equations
    matrix, gradient = np.zeros((_UNKNOWNS, _UNKNOWNS)), np.zeros(_UNKNOWNS)
    for i in range(len(heights)):
        for j in range(_UNKNOWNS):
            weighted = weights[i] * jacobian[i, j]
            gradient[j] += weighted * heights[i]
            for k in range(_UNKNOWNS):
                matrix[j, k] += weighted * jacobian[i, k]
    return matrix, gradient


def _fit_scale(
    equations: _Equations, matrix: Array, gradient: Array, tolerance: float, cell: float
) -> tuple[float, float]:
    """One step of ICP with more unknowns: the model's scale, an offset of the whole outline, and its `_rounding`.

    The offset is for sensors that fatten or trim what they see, and is expected to be within about half a cell.
    Returns the error of scale and its standard deviation, both times the radius. `matrix` is overwritten.
    """
    jacobian, heights, _, _ = equations
    sigma = tolerance / 2  # twice the noise, since neighbours share their errors
    for j in range(_OFFSET):
        matrix[j, j] += _DAMPING
    matrix[_OFFSET, _OFFSET] += (2 * sigma / cell) ** 2
    for j in range(_ROUNDING, _UNKNOWNS):
        matrix[j, j] += (sigma / (_ROUNDING_SIGMA * cell)) ** 2
    _invert(matrix)
    solution = np.zeros(_UNKNOWNS)
    for j in range(_UNKNOWNS):
        for k in range(_UNKNOWNS):
            solution[j] += matrix[j, k] * gradient[k]
    witnesses = 0  # the points that the step explains better, less those that it explains worse
    for i in range(len(heights)):
        miss = heights[i]
        for j in range(_UNKNOWNS):
            miss -= jacobian[i, j] * solution[j]
        witnesses += int(_is_clearly_less(miss, heights[i], sigma)) - int(_is_clearly_less(heights[i], miss, sigma))
    scale_error = solution[_SCALE] if witnesses >= parameters.FEWEST_WITNESSES else 0.0
    # Lost returns, and a foot that merges with the support, make a true part look smaller. So a scale under 1 is drawn
    # toward it, as if a few more points had shown no error. A part that is truly smaller also leaves free space.
    variance = matrix[_SCALE, _SCALE]
    shrinkage = 1 / (1 + parameters.FEWEST_WITNESSES * variance) if scale_error < 0 else 1.0
    return shrinkage * scale_error, sigma * math.sqrt(shrinkage * variance)


def _is_clearly_less(miss: float, other: float, sigma: float) -> bool:
    """Whether only the first is within the noise, or it is less by more than the noise.

    The points on a blurred edge's ramp are spread far to both sides of the wall, so only the second test counts them.
    """
    return abs(miss) <= sigma < abs(other) or abs(miss) < abs(other) - sigma


def _invert(matrix: Array) -> None:
    """In place, by Gauss-Jordan elimination. A positive definite matrix needs no pivoting."""
    for i in range(len(matrix)):
        pivot, matrix[i, i] = matrix[i, i], 1.0
        for k in range(len(matrix)):
            matrix[i, k] /= pivot
        for j in range(len(matrix)):
            if j != i:
                factor, matrix[j, i] = matrix[j, i], 0.0
                for k in range(len(matrix)):
                    matrix[j, k] -= factor * matrix[i, k]


def _covariance(points: Array) -> Symmetric:
    total, squares = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    for i in range(len(points)):
        point = double((points[i, 0], points[i, 1], points[i, 2]))
        total, squares = plus(total, point), added(squares, outer(point))
    share = 1 / max(len(points), 1)
    return added(scaled(squares, share), scaled(outer(times(total, share)), -1.0))


def _eigenvalues(m: Symmetric) -> Vector:
    """In rising order, by the trigonometric solution of the characteristic cubic.

    With the mean eigenvalue taken out, they are 2 p cos(angle + 2 k π / 3), where 6 p² is the sum of the squares of
    the matrix's elements, and cos(3 angle) is its determinant over 2 p³.
    """
    mean = trace(m) / 3
    xx, xy, xz, yy, yz, zz = m[0] - mean, m[1], m[2], m[3] - mean, m[4], m[5] - mean
    p = math.sqrt((xx * xx + yy * yy + zz * zz + 2 * (xy * xy + xz * xz + yz * yz)) / 6)
    if p**3 == 0:
        return mean, mean, mean
    cofactors = adjugate((xx, xy, xz, yy, yz, zz))
    determinant = xx * cofactors[0] + xy * cofactors[1] + xz * cofactors[2]
    angle = math.acos(min(max(determinant / (2 * p**3), -1.0), 1.0)) / 3
    greatest, least = mean + 2 * p * math.cos(angle), mean + 2 * p * math.cos(angle + 2 * math.pi / 3)
    return least, 3 * mean - least - greatest, greatest
