"""Between ICP and verification: which of a round's candidates are worth verifying."""

from collections.abc import Sequence
from itertools import compress
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.hypotheses import Candidates
from gpurange.recognition.mismatch import Assessment, is_smoothing
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.ragged import joined
from gpurange.recognition.search import RegionSearch
from gpurange.recognition.verify import Fit, Requests
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses, pose_at, set_pose
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes

_SAME_POSE = parameters.MIDDLE_PRUNING.same_pose


class _Share(NamedTuple):
    """One region's share of a round. Its searches and its earlier fits follow those of the region before it."""

    region: int
    searches: int
    known_fits: int
    wants_rivals: int


_Shares = Annotated[Array, Axes("regions", _Share)]


class _Known(NamedTuple):
    """The fits of earlier rounds."""

    models: Array
    poses: Poses
    same_within: Array
    """Radii and radians within which a pose counts as the same."""
    is_just_seen_through: Array
    """Whether its free-space violations are too many, but near enough to the limit for a better pose to pass."""


def worth_verifying(
    searches: Sequence[RegionSearch], counts: Sequence[int], candidates: Candidates, tables: ModelTables
) -> Requests:
    """The candidates that come close to the best of their search, and are new. Each region has `counts` searches."""
    shares = [
        _Share(search.index, count, len(search.selector.fits), is_smoothing(search.image.spoilt_rim))
        for search, count in zip(searches, counts, strict=True)
    ]
    fits = [fit for search in searches for fit in search.selector.fits]
    known = _Known(
        models=np.array([fit.model for fit in fits], np.int32),
        poses=joined([fit.pose for fit in fits], np.float32).reshape(-1, 3, 4),
        # A fit that fails may not have converged, so a pose very near it is worth another try.
        same_within=np.array([_SAME_POSE / 6 if _fails(fit) else _SAME_POSE for fit in fits], float),
        is_just_seen_through=np.array([_is_just_seen_through(fit.assessment) for fit in fits], bool),
    )
    return _worth_verifying(np.array(shares), candidates, known, tables.surfaces, tables.symmetries)


def distinct_poses(tables: ModelTables, model: int, poses: Sequence[Array], within: float) -> list[Array]:
    """Those of a model's 3 x 4 poses that are not the same as an earlier one, `within` so many radii and radians."""
    table = joined(poses, np.float32).reshape(-1, 3, 4)
    return list(compress(poses, _are_distinct(table, tables.models[model].radius, tables.symmetries[model], within)))


@host
def _are_distinct(poses: Poses, radius: float, symmetries: Array, within: float) -> Array:
    distinct = np.ones(len(poses), np.bool_)
    for i in range(len(poses)):
        for earlier in range(i):
            if distinct[earlier] and _is_same_pose(poses[earlier], poses[i], radius, symmetries, within):
                distinct[i] = False
    return distinct


def _fails(fit: Fit) -> bool:
    return fit.assessment.limit < fit.assessment.own_mismatch


def _is_just_seen_through(fit: Assessment) -> bool:
    return fit.mismatch() > fit.violation_limit and fit.is_near_miss(fit.own_mismatch)


@host
def _worth_verifying(
    shares: _Shares, candidates: Candidates, known: _Known, surfaces: Surfaces, symmetries: Array
) -> Requests:
    most = candidates.scores.size
    regions, models, poses = np.empty(most, np.int64), np.empty(most, np.int32), np.empty((most, 3, 4), np.float32)
    takes_penetrating = np.zeros(most, np.bool_)
    count = first_search = first_known = 0
    for r in range(len(shares)):
        share, first_own = shares[r], count
        for search in range(first_search, first_search + share.searches):
            for place in range(candidates.scores.shape[1]):
                if not _is_contender(candidates, search, place, share.wants_rivals > 0):
                    continue
                model, pose, is_new = candidates.models[search, place], candidates.poses[search, place], True
                radius, turns, is_retry = surfaces.geometry[model].radius, symmetries[model], False
                for fit in range(first_known, first_known + share.known_fits):
                    if known.models[fit] == model:
                        is_new &= not _is_same_pose(pose, known.poses[fit], radius, turns, known.same_within[fit])
                        if known.is_just_seen_through[fit]:
                            is_retry |= _is_same_place(pose, known.poses[fit], _SAME_POSE * radius)
                for earlier in range(first_own, count):
                    if models[earlier] == model:
                        is_new &= not _is_same_pose(pose, poses[earlier], radius, turns, _SAME_POSE)
                if is_new:
                    set_pose(poses, count, pose_at(candidates.poses[search], place))
                    takes_penetrating[count] = is_retry
                    regions[count], models[count], count = share.region, model, count + 1
        first_search, first_known = first_search + share.searches, first_known + share.known_fits
    return Requests(regions[:count], models[:count], poses[:count], takes_penetrating[:count])


@borrowing
def _is_contender(candidates: Candidates, search: int, place: int, wants_rivals: bool) -> bool:
    """Whether it scores nearly as well as the best, or is the best of a rival model.

    A few hundred points cannot tell close scores apart. Under a sensor that smooths its depths they say still less, so
    that `wants_rivals`: each model whose score would have passed the first pruning.
    """
    score, best = candidates.scores[search, place], candidates.scores[search, 0]
    is_close = score >= (1 - parameters.TIE_MARGIN) * best
    is_rival = score >= (parameters.COARSE_PRUNING.least_share if wants_rivals else 1.0) * best
    for better in range(place):
        is_rival &= candidates.models[search, better] != candidates.models[search, place]
    return score >= 0 and (is_close or is_rival)


@borrowing
def _is_same_place(first: Array, second: Array, within: float) -> bool:
    """Whether the origins of two 3 x 4 poses are `within` so many millimetres."""
    shift = (first[0, 3] - second[0, 3]) ** 2 + (first[1, 3] - second[1, 3]) ** 2 + (first[2, 3] - second[2, 3]) ** 2
    return bool(shift <= within**2)


@borrowing
def _is_same_pose(first: Array, second: Array, radius: float, symmetries: Array, within: float) -> bool:
    """Whether two 3 x 4 poses differ by a symmetry and `within` so many radii and radians.

    The trace of a rotation by the angle a is 1 + 2 cos a, which is about 3 - a².
    """
    if not _is_same_place(first, second, within * radius):
        return False
    for s in range(len(symmetries)):
        trace = 0.0
        for i in range(3):
            for j in range(3):
                between = first[0, i] * second[0, j] + first[1, i] * second[1, j] + first[2, i] * second[2, j]
                trace += between * symmetries[s, i, j]
        if trace > 3 - within**2:
            return True
    return False
