"""What the sample points that match a posed model say of the object's size, its shape and its height."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.pairing import pair_points
from gpurange.recognition.ragged import Ragged, joined, rows_of
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.sample_points import Points
from gpurange.recognition.symmetry import SymmetryTable, angle_between, symmetry_of
from gpurange.recognition.verify import Fit
from gpurange_kernels.foreground import Plane
from gpurange_kernels.icp import residual
from gpurange_kernels.matrices import Symmetric, added, adjugate, outer, scaled, trace
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Pose, Poses, direction_to_model, pose_at
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.vectors import cross, dot, double, plus, times

_SHIFT, _SCALE, _OFFSET, _UNKNOWNS = 3, 6, 7, 8
"""The unknowns are three for a turn, three for a shift, the model's scale and the outline's offset."""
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
    the noise. From above, this is all that tells a part from a thicker or thinner one with the same top."""


class _Context(NamedTuple):
    """Of one fit."""

    model: float
    tolerance: float
    cell: float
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
    contexts = np.array([(fit.model, fit.assessment.tolerance, image.cell, *image.support_row) for image, fit in fits])
    poses = joined([fit.pose for _, fit in fits], np.float32).reshape(-1, 3, 4)
    points = Ragged.of([fit.points for _, fit in fits], np.float32)
    found = _measure_all(
        tables.surfaces, tables.symmetry_table, tables.symmetries, tables.floors, contexts, poses, points
    )
    for (_, fit), measurements in zip(fits, found.tolist(), strict=True):
        fit.measurements = measurements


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
        equations = _equations(surfaces, model, pose, rows_of(points, i), context.tolerance)
        scale_error, scale_sigma, normals = _fit_scale(equations, context.tolerance, context.cell)
        thin, wide, long = _eigenvalues(_covariance(equations.matching))
        up = direction_to_model(pose, context.support.normal)
        rest = _nearest_rest(rows_of(floors, model), stepped_symmetries[model], up)
        lift = np.nan
        if rest >= 0:
            floor = rows_of(floors, model)[rest]
            tilt = angle_between(symmetry_of(symmetries, model), up, (floor[0], floor[1], floor[2]))
            # A model from sample scans lacks its underside, so the resting pose says where that is.
            lift = floor[3] + dot(context.support.normal, pose.origin) - context.support.offset
            noise = math.sqrt(2) * context.tolerance  # the part and the support are each fitted to noisy depths
            allowed = radius * tilt + noise + 2 * context.roughness
            lift = lift if abs(lift) > allowed else 0.0
        hold = _eigenvalues(normals)[0]
        found[i] = FitGeometry(scale_error / radius, scale_sigma / radius, hold, thin, wide, long, lift)
    return found


@borrowing
def _nearest_rest(floors: Array, symmetries: Array, up: Vector) -> int:
    """The resting pose whose floor, after some symmetry, is level with this direction; or -1."""
    nearest, best = -1, math.cos(parameters.LEVEL)
    for s in range(len(symmetries)):
        turned = dot(symmetries[s, 0], up), dot(symmetries[s, 1], up), dot(symmetries[s, 2], up)
        for rest in range(len(floors)):
            cosine = floors[rest, 0] * turned[0] + floors[rest, 1] * turned[1] + floors[rest, 2] * turned[2]
            if cosine > best:
                nearest, best = rest, cosine
    return nearest


def _equations(surfaces: Surfaces, model: int, pose: Pose, points: Points, tolerance: float) -> _Equations:
    """Those of point-to-plane ICP. Scaling by 1 + s moves the surface at p outward by s p · n."""
    geometry = surfaces.geometry[model]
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
        if not outline and off.distance < tolerance:
            on_surface[count, 0], on_surface[count, 1], on_surface[count, 2] = scan.point
            count += 1
    return _Equations(rows, heights, weights, on_surface[:count])


def _fit_scale(equations: _Equations, tolerance: float, cell: float) -> tuple[float, float, Symmetric]:
    """One step of ICP with two more unknowns: the model's scale, and an offset of the whole outline.

    The offset is for sensors that fatten or trim what they see, and is expected to be within about half a cell.
    Returns the error of scale and its standard deviation, both times the radius, and the weighted sum of n n'.
    """
    jacobian, heights, weights, _ = equations
    sigma = tolerance / 2  # twice the noise, since neighbours share their errors
    matrix, gradient = np.zeros((_UNKNOWNS, _UNKNOWNS)), np.zeros(_UNKNOWNS)  # J' W J and J' W h
    for i in range(len(heights)):
        for j in range(_UNKNOWNS):
            weighted = weights[i] * jacobian[i, j]
            gradient[j] += weighted * heights[i]
            for k in range(_UNKNOWNS):
                matrix[j, k] += weighted * jacobian[i, k]
    shift = matrix[_SHIFT:, _SHIFT:]
    normals = shift[0, 0], shift[0, 1], shift[0, 2], shift[1, 1], shift[1, 2], shift[2, 2]
    for j in range(_OFFSET):
        matrix[j, j] += _DAMPING
    matrix[_OFFSET, _OFFSET] += (2 * sigma / cell) ** 2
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
    return shrinkage * scale_error, sigma * math.sqrt(shrinkage * variance), normals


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
