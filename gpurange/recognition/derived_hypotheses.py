"""More pose hypotheses from a fit that is right or partly right: the same part, turned another way or next to it."""

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.hypotheses import Proposal
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.sample_points import SamplePoints
from gpurange.recognition.verify import Fit, is_on_model
from gpurange_kernels.hypotheses import SamplePoint
from gpurange_kernels.model_tables import UNSEEN, Surfaces, grid_cell
from gpurange_kernels.poses import Poses, point_to_model, pose_at
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns
from gpurange_kernels.vectors import dot, minus
from gpurange_kernels.verify import BULGE, THROUGH

_SPINS_TRIED, _SPINS_APART = 4, 4  # the second is in steps
_CONTRADICTIONS = 96  # cells


def other_orientations(region: int, image: RegionImage, tables: ModelTables, fit: Fit) -> list[Proposal]:
    """The same model in the same place: after its near symmetries, at other spins, or voted for again if it fails."""
    model, assessment, proposals = tables.models[fit.model], fit.assessment, []
    mismatch = assessment.own_mismatch
    if len(model.near_symmetries) > 1:
        poses = fit.pose @ model.near_symmetries[1:]
        points = _misfits_first(image, tables, fit)
        proposals.append(Proposal(region, points, np.full(len(poses), fit.model), poses, detailed=True))
    if len(model.fine_spins) and not assessment.is_sure(mismatch):
        for pose in _telling_spins(image, tables, fit):  # a search each, so that each is verified
            proposals.append(Proposal(region, fit.points, np.array([fit.model]), pose[None], detailed=True))
    elif len(model.fine_spins):  # sample points cannot tell whether the scan fixes its spin, but verification can
        pose = np.column_stack([fit.pose[:, :3] @ model.fine_spins[len(model.fine_spins) // 3, :, :3], fit.pose[:, 3]])
        proposals.append(Proposal(region, fit.points, np.array([fit.model]), pose[None], detailed=True))
    only_spin_is_wrong = len(model.fine_spins) and assessment.is_near_miss(mismatch)
    if mismatch > assessment.limit and not only_spin_is_wrong:
        # The points that it lies on are mostly one object's, so they vote better than a seed's.
        on_surface = np.flatnonzero(columns(SamplePoint, fit.points).on_outline == 0)
        if len(references := on_surface[: 3 * parameters.REFERENCE_POINTS]):
            proposals.append(Proposal(region, fit.points, np.full(len(references), fit.model), references=references))
    return proposals


def flush_neighbours(
    region: int, image: RegionImage, samples: SamplePoints, tables: ModelTables, fit: Fit
) -> list[Proposal]:
    """The same part moved by whole widths of itself, for as long as that keeps it on the faces that the fit lies on.

    Like parts that touch flush share one face, in which no edge shows where the next begins, so voting cannot say.
    """
    model, proposals = tables.models[fit.model], []
    on_own_faces = fit.explained[samples.faces] >= parameters.OWN_FACE * fit.assessment.matched
    points = samples.points[on_own_faces]

    def support_for(pose: Array) -> int:
        return int(is_on_model(tables.surfaces, fit.model, pose[None], points, image.tolerance).sum())

    least, reach = support_for(fit.pose) / 2, image.tolerance + parameters.POSE_ERROR * model.radius
    for step in model.packing_steps @ fit.pose[:, :3].T:
        pose = fit.pose.copy()
        pose[:, 3] += step
        while support_for(pose) > least:
            near = samples.points[is_on_model(tables.surfaces, fit.model, pose[None], samples.points, reach)]
            proposals.append(Proposal(region, near, np.array([fit.model]), pose[None].copy(), detailed=True))
            pose[:, 3] += step
    return proposals


def _misfits_first(image: RegionImage, tables: ModelTables, fit: Fit) -> Array:
    """Only the few points that a fit gets wrong can tell a better turn, so the first steps of ICP must have them."""
    wrong = ~is_on_model(tables.surfaces, fit.model, fit.pose[None], fit.points, image.tolerance)
    first = np.flatnonzero(wrong)[: parameters.COARSE_ICP.points // 3]
    return np.concatenate([fit.points[first], np.delete(fit.points, first, 0)])


def _telling_spins(image: RegionImage, tables: ModelTables, fit: Fit) -> list[Array]:
    """The poses of a nearly round part that account for most of what contradicts this one.

    A rib or a notch that fixes its spin may be a hundredth of it, which sample points all but miss. A better spin has
    surface at the scan's points that this one misses, and none where the sensor saw through this one.
    """
    contradicting = ((fit.outcomes == THROUGH) | (fit.outcomes == BULGE)) & (image.inside[fit.window] > 0)
    missed = _thinned(image.points[:, *fit.window][:, contradicting].T)
    empty = _thinned(_in_free_space(image, tables.models[fit.model], fit))
    poses = fit.pose[:, :3] @ tables.models[fit.model].fine_spins
    poses[:, :, 3] = fit.pose[:, 3]
    on_missed, on_empty = (
        closeness(tables.surfaces, fit.model, poses, points, fit.assessment.tolerance) for points in (missed, empty)
    )
    support, chosen = on_missed - on_empty, list[Array]()
    least = support[0] + (len(missed) + len(empty)) / 10
    while len(chosen) < _SPINS_TRIED and support[best := int(support.argmax())] > least:
        chosen.append(poses[best])
        support[np.arange(best - _SPINS_APART, best + _SPINS_APART + 1) % len(support)] = -np.inf
    return chosen


def _in_free_space(image: RegionImage, model: Model, fit: Fit) -> Array:
    """(n, 3): the samples of the posed model that the sensor saw through, in the region image's frame."""
    points = model.points @ fit.pose[:, :3].T + fit.pose[:, 3]
    rows, cols = (
        np.clip(np.rint(place), 0, length - 1).astype(int)  # the window's outermost cells are never THROUGH
        for place, length in zip(image.screen.cropped(fit.window).project(points.T), fit.outcomes.shape, strict=True)
    )
    in_front = points[:, 2] < image.depth[fit.window][rows, cols] - fit.assessment.tolerance
    return points[in_front & (fit.outcomes[rows, cols] == THROUGH)]


def _thinned(points: Array) -> Array:
    return np.ascontiguousarray(points[:: len(points) // _CONTRADICTIONS + 1], np.float32)


@host
def closeness(surfaces: Surfaces, model: int, poses: Poses, points: Array, tolerance: float) -> Array:
    """For each pose, how many of some (n, 3) points lie on the model. One counts less the farther off it is."""
    layout, geometry, counts = surfaces.layout[model], surfaces.geometry[model], np.zeros(len(poses))
    for h in range(len(poses)):
        pose = pose_at(poses, h)
        for i in range(len(points)):
            point = point_to_model(pose, (points[i, 0], points[i, 1], points[i, 2]))
            row = layout.first_sample + surfaces.grid[grid_cell(layout, geometry, point)] % UNSEEN
            offset = minus(point, surfaces.samples[row].point)
            if dot(offset, offset) < (tolerance + geometry.cell) ** 2:
                counts[h] += max(1 - (dot(offset, surfaces.samples[row].normal) / tolerance) ** 2, 0)
    return counts
