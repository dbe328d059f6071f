"""The taught part that comes nearest to an object which no part fits."""

import math

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.detection import BestFit
from gpurange.recognition.larger_parts import in_box_corners
from gpurange.recognition.pairing import pair_points
from gpurange.recognition.reported_poses import reported_poses
from gpurange.recognition.sample_points import Points
from gpurange.recognition.search import RegionSearch
from gpurange_kernels.icp import residual
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses, pose_at
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array


def best_fit(search: RegionSearch, points: Points) -> BestFit | None:
    """Of all the hypotheses that the search kept, the one that most of an object's sample points lie on."""
    library, tables, fits, rounds = search.library, search.tables, search.selector.fits, search.candidates
    if not fits or not len(points):
        return None
    models = np.concatenate([[fit.model for fit in fits], *(some.models[some.scores >= 0] for some in rounds)])
    poses = np.concatenate([[fit.pose for fit in fits], *(some.poses[some.scores >= 0] for some in rounds)])
    points, tolerance = points[: parameters.MIDDLE_ICP.points], search.image.tolerance
    shares = _shares_on(tables.surfaces, models, poses, points, tolerance)
    if shares.max() > parameters.LEAST_VISIBLE:  # only then could it be taken for that part
        others, their_poses = _look_alikes(search, int(models[shares.argmax()]), poses[shares.argmax()], points)
        models, poses = np.concatenate([models, others]), np.concatenate([poses, their_poses])
        shares = np.append(shares, _shares_on(tables.surfaces, others, their_poses, points, tolerance))
    is_verified = np.arange(len(shares)) < len(fits)
    best, parts = int(np.argmax(shares + parameters.TIE_MARGIN * is_verified)), library.owners[models]
    rivals = np.where(parts == parts[best], 0, shares)
    return BestFit(
        name=library.names[parts[best]],
        pose=reported_poses([(search.image, models[best], poses[best])], tables)[0].of_mesh,
        sample=tables.models[models[best]].sample,
        share=float(shares[best]),
        runner_up=library.names[parts[rivals.argmax()]] if rivals.any() else None,
        runner_up_share=float(rivals.max()),
    )


def _look_alikes(search: RegionSearch, model: int, pose: Array, points: Points) -> tuple[Array, Array]:
    """The few poses of other parts, laid over a posed model, on which most of the points lie.

    The search drops a part as soon as the scan shows that it lacks some of it, but so may a damaged one.
    """
    tables, owners, tolerance = search.tables, search.library.owners, search.image.tolerance
    others, box = np.flatnonzero(owners != owners[model]), tables.models[model].box
    if not len(others):
        return others.astype(np.int32), np.zeros((0, 3, 4), np.float32)
    models, in_box = in_box_corners(tables, others, box.size, box.size / 2, 2 * tolerance)
    models, poses = models.astype(np.int32), (pose @ box.pose @ in_box).astype(np.float32)
    shares = _shares_on(tables.surfaces, models, poses, points[: parameters.COARSE_ICP.points], tolerance)
    best = np.argsort(-shares, kind="stable")[: parameters.MIDDLE_PRUNING.keep]
    return models[best], poses[best]


@host
def _shares_on(surfaces: Surfaces, models: Array, poses: Poses, points: Points, tolerance: float) -> Array:
    """For each posed model, the share of the surface points that lie within the tolerance of it."""
    shares = np.zeros(len(models))
    on_surface: Points = points[np.flatnonzero(points.on_outline == 0), :]
    for h in range(len(models)):
        geometry = surfaces.geometry[models[h]]
        _, pairs = pair_points(surfaces, models[h], pose_at(poses, h), on_surface, tolerance)
        for i in range(len(pairs)):
            off = residual(pairs[i].scan, pairs[i].model, False, geometry.cell)
            shares[h] += off.pulls and off.distance < math.hypot(tolerance, geometry.error)
    return shares / max(len(on_surface), 1)
