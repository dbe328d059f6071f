"""Why a model that agrees with the scan, cell by cell, may still be the wrong one."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.sample_points import Points
from gpurange.recognition.verify import Fit
from gpurange_kernels.icp import paired, residual
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses, pose_at
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import cross, dot, times
from gpurange_kernels.verify import APART, WITHIN

_ALONE = 0.8  # of the region
_OFF_THE_SUPPORT = 1.25  # tolerances
_FEWEST_BENEATH = 20  # cells
_SLENDER, _NARROW = 8.0, 6.0  # a strip's length over its width, and its width in tolerances
_LEAST_HOLD = 2.0  # sample points that resist a slide
_FEWEST_WITNESSES = 5  # sample points that another size must explain
_SCALE, _OFFSET = 6, 7  # the last two unknowns, after the pose's six


class _Geometry(NamedTuple):
    """What the matching sample points say, in the model's frame."""

    scale_error: float
    """The object's size over the model's, less 1."""
    scale_sigma: float
    normals: Array
    """3 x 3, the sum of n n'. Its least eigenvalue is how many points resist a slide in the freest direction."""
    matching: Array
    """(n, 3) points."""


def doubt(image: RegionImage, tables: ModelTables, fit: Fit) -> str | None:
    """What is wrong with a fit that passes, as a clause about the object."""
    model, assessment = tables.models[fit.model], fit.assessment
    found = _measure(image, tables, fit)
    if size := _wrong_size(found, model, assessment.tolerance):
        return size
    if (lift := _lift(image, tables, fit)) is not None:
        if not lift:
            return None
        if not _may_be_held(lift, image, fit):
            return f"it stands {abs(lift):.3g} mm {'higher' if lift > 0 else 'lower'} than that part would"
    centred = found.matching - found.matching.sum(0) / max(len(found.matching), 1)
    covariance = centred.T @ centred / max(len(centred), 1)
    (hold, _, _), (thin, wide, long) = np.linalg.eigvalsh([found.normals, covariance]).tolist()
    length = math.sqrt(12 * max(long, 0.0))  # the variance along a strip is L² / 12
    if assessment.matched * image.cell**2 < length * min(length / _SLENDER, _NARROW * assessment.tolerance):
        return "only a narrow strip of it shows, which does not fix its pose"
    if is_alone(image, fit):
        return None
    if hold < _LEAST_HOLD:
        return "what shows of it would fit anywhere along that part"
    sharp = assessment.blurred <= parameters.FLAT_PATCH_BLURRED
    spans_it = length >= parameters.FLAT_PATCH_LENGTH * 2 * model.radius
    if thin < parameters.FLAT**2 * wide and (
        assessment.visible < parameters.FLAT_PATCH_VISIBLE or not (sharp or spans_it)
    ):
        return "only a flat patch of it shows, which many things have"
    return None


def wrong_size(image: RegionImage, tables: ModelTables, fit: Fit) -> str | None:
    """A clause that says so, if the object is measurably larger or smaller than the model."""
    return _wrong_size(_measure(image, tables, fit), tables.models[fit.model], fit.assessment.tolerance)


def _wrong_size(found: _Geometry, model: Model, tolerance: float) -> str | None:
    explicable = max(parameters.SIZE_ERROR, tolerance / 2 / model.radius) + 3 * found.scale_sigma
    if abs(found.scale_error) <= explicable:
        return None
    return "it is larger" if found.scale_error > 0 else "it is smaller"


def is_alone(image: RegionImage, fit: Fit) -> bool:
    """Whether it is most of its region, so that the outline is its own."""
    return bool(fit.explained.sum() >= _ALONE * image.area)


def _lift(image: RegionImage, tables: ModelTables, fit: Fit) -> float | None:
    """How far above the support the model is, if it is turned as it would lie there; 0 if that is within the noise.

    From above, this is all that tells a part from a thicker or thinner one with the same top.
    """
    model, support = tables.models[fit.model], image.support
    if support is None or not len(model.rests):
        return None
    up = support.normal @ fit.pose[:, :3]
    cosines = model.symmetries @ up @ model.rests["up"].T
    if cosines.max() < math.cos(parameters.LEVEL):
        return None
    rest = model.rests[cosines.max(0).argmax()]
    # A model from sample scans lacks its underside, so the resting pose says where that is.
    lift = float(rest["up"] @ rest["middle"] + support.normal @ fit.pose[:, 3] - support.offset)
    tilt = float(model.symmetry.angles(up, rest["up"][None])[0])
    allowed = model.radius * tilt + _OFF_THE_SUPPORT * fit.assessment.tolerance + 2 * support.roughness
    return lift if abs(lift) > allowed else 0.0


def _may_be_held(lift: float, image: RegionImage, fit: Fit) -> bool:
    """Whether something in view could hold it up, or the sensor looks so far under it that more of it would show."""
    assert image.support is not None
    if lift > 0 and image.is_crowd:
        return True
    normal, tolerance = image.support.normal, fit.assessment.tolerance
    sight = fit.pose[:, 3] / np.linalg.norm(fit.pose[:, 3]) if image.screen.central else np.eye(3)[2]
    if lift * np.linalg.norm(np.cross(sight, normal)) > 4 * image.cell + tolerance:
        return True
    beside = ((fit.outcomes == APART) | (fit.outcomes == WITHIN)) & (image.inside[fit.window] > 0)
    heights = normal @ image.points[:, *fit.window][:, beside] - image.support.offset
    return bool(np.count_nonzero((heights > lift / 2) & (heights < lift + tolerance)) >= _FEWEST_BENEATH)


def _measure(image: RegionImage, tables: ModelTables, fit: Fit) -> _Geometry:
    """One step of ICP with two more unknowns: the model's scale, and an offset of the whole outline.

    The offset is for sensors that fatten or trim what they see, and is expected to be within about half a cell.
    """
    tolerance, radius = fit.assessment.tolerance, tables.models[fit.model].radius
    rows, heights, weights, matching = _equations(tables.surfaces, fit.model, fit.pose[None], fit.points, tolerance)
    matrix, sigma = (rows.T * weights) @ rows, tolerance / 2  # twice the noise, since neighbours share their errors
    prior = np.diag([*[1e-3] * 6, _FEWEST_WITNESSES, (2 * sigma / image.cell) ** 2])
    inverse = np.linalg.inv(matrix + prior)
    solution = inverse @ (rows.T @ (weights * heights))
    before, after = (np.count_nonzero(np.abs(misses) > sigma) for misses in (heights, heights - rows @ solution))
    scale_error = solution[_SCALE] / radius if before - after >= _FEWEST_WITNESSES else 0.0
    return _Geometry(scale_error, sigma * math.sqrt(inverse[_SCALE, _SCALE]) / radius, matrix[3:6, 3:6], matching)


@host
def _equations(
    surfaces: Surfaces, model: int, poses: Poses, points: Points, tolerance: float
) -> tuple[Array, Array, Array, Array]:
    """For each point, its row of the Jacobian, its height over the model and its weight. Also the matching points.

    Scaling by 1 + s moves the surface at p outward by s p · n.
    """
    geometry, pose = surfaces.geometry[model], pose_at(poses, 0)
    rows, heights, weights = np.zeros((len(points), 8)), np.zeros(len(points)), np.zeros(len(points))
    on_surface, count = np.empty((len(points), 3)), 0
    reach = 2 * tolerance + 0.1 * geometry.radius
    for i in range(len(points)):
        outline = points[i].on_outline > 0
        scan, known = paired(surfaces, model, pose, points[i])
        off = residual(scan, known, outline, geometry.cell)
        if off.worth < 1 or off.distance > reach or (outline and dot(scan.normal, known.normal) < 0.9):
            continue
        heights[i] = dot(scan.point, known.normal) - dot(known.point, known.normal)
        weights[i] = (1 - (off.distance / reach) ** 2) ** 2
        rows[i, 0], rows[i, 1], rows[i, 2] = times(cross(scan.point, known.normal), 1 / geometry.radius)
        rows[i, 3], rows[i, 4], rows[i, 5] = known.normal
        rows[i, _SCALE], rows[i, _OFFSET] = dot(scan.point, known.normal) / geometry.radius, outline
        if not outline and off.distance < tolerance:
            on_surface[count, 0], on_surface[count, 1], on_surface[count, 2] = scan.point
            count += 1
    return rows, heights, weights, on_surface[:count]
