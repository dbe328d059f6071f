"""The search for what one region holds: which hypotheses each round proposes, which it verifies, and when to stop."""

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.recognition import parameters
from gpurange.recognition.evidence import weigh_all
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.hypotheses import Candidates, Proposal
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import features_of
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.representation import Representation
from gpurange.recognition.resting_poses import resting_poses
from gpurange.recognition.sample_points import find_sample_points
from gpurange.recognition.second_looks import second_looks
from gpurange.recognition.seeds import Seed, Seeder
from gpurange.recognition.select import Selected, Selector, merit
from gpurange.recognition.silhouettes import Region
from gpurange.recognition.verify import Fit, Request
from gpurange_kernels.hypotheses import MOST_ROWS
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import EDGE, MATCH, ROUGH, UNTAUGHT

_FACES_IN_A_CROWD = 80
_SAME_PLACE = 0.3  # radii
_SAME_AXIS = 0.99  # a cosine
_BEHIND = 0.1  # of its cells: a fit that is so far behind another in the same place is not looked at again
_SAME_POSE, _CLOSE_SCORE = parameters.MIDDLE_PRUNING.same_pose, parameters.CLOSE_SCORE
_VERIFIED_A_SEARCH = parameters.VERIFIED_A_SEARCH
EXPLAINS = np.isin(np.arange(256), (MATCH, ROUGH, EDGE, UNTAUGHT))
"""By a cell's outcome: whether the model accounts for it."""


class RegionSearch:
    """Round 1 tries a lone object as one part that lies on the support, which is quick. Later rounds vote on what is
    unexplained, and try the near symmetries of what fits or nearly fits."""

    def __init__(
        self, index: int, foreground: Foreground, region: Region, library: Library, tables: ModelTables
    ) -> None:
        self.index, self.library, self.tables = index, library, tables
        self.image = RegionImage(foreground, region, library.diameters)
        self.samples = find_sample_points(self.image)
        self.selector = Selector(self.image, tables)
        self.selected: list[Selected] = []
        self.candidates: list[Candidates] = []
        """Of every round, verified or not."""
        self._rounds = self._rounds_without_gain = 0
        self._voted = self._ever_voted = False
        self._revisited: list[Fit] = []

    def propose(self) -> list[Proposal]:
        """This round's searches. There are none once it is finished."""
        self._rounds += 1
        if not len(self.samples.points) or min(self.image.depth.shape) < 3:
            return []
        if self._rounds == 1 and self.image.support is not None and not self.image.is_crowd:
            models, poses = resting_poses(self.image, self.samples.points, self.tables.rests)
            if len(models):
                return [Proposal(self.index, self.samples.points[: parameters.MIDDLE_ICP.points], models, poses)]
        patience = 2 if self.selected or self.image.is_crowd else 1
        seeds = self._next_seeds() if self._rounds_without_gain < patience else []
        proposals = [
            one for fit in self._to_revisit() for one in second_looks(self.index, self.image, self.tables, fit)
        ]
        proposals += map(self._votes_of, seeds)
        self._voted, self._ever_voted = bool(seeds), self._ever_voted or bool(seeds)
        return proposals

    def request(self, candidates: Candidates) -> Request:
        """Of this round's candidates, those that come close to the best of their search and are new."""
        self.candidates.append(candidates)
        fits = self.selector.fits
        known_models = np.array([fit.model for fit in fits], np.int32)
        known_poses = np.array([fit.pose for fit in fits], np.float32).reshape(-1, 3, 4)
        # A fit that fails may not have converged, so a pose very near it is worth another try.
        settled = np.array([not _is_partly_right(fit) for fit in fits], bool)
        rival_score = parameters.RIVAL_SCORE if self.image.spoilt_rim > 2 * min(parameters.SPOILT_RIM.values()) else 1.0
        models, poses = _worth_verifying(
            candidates, known_models, known_poses, settled, rival_score, self.tables.surfaces, self.tables.symmetries
        )
        return Request(self.index, self.image, self.samples, models, poses)

    def take(self, fits: list[Fit]) -> None:
        """Select again, with this round's fits."""
        before = self._matched()
        self.selector.add(fits)
        self.selected = self.selector.select() if fits else self.selected
        gained = self._matched() > before + self.image.fewest_cells
        self._rounds_without_gain = 0 if gained else self._rounds_without_gain + self._voted

    def _matched(self) -> float:
        return sum(one.fit.assessment.matched for one in self.selected)

    # Voting

    @lazy
    def _seeder(self) -> Seeder:
        diameters = self.library.diameters
        return Seeder(self.image, self.samples, self.tables.view_areas, diameters[len(diameters) // 2])

    def _next_seeds(self) -> list[Seed]:
        sure = [one.fit for one in self.selected if one.is_sure]
        if sure and self.image.area - sum(fit.explained.sum() for fit in sure) < self.image.fewest_cells:
            return []
        explained = np.zeros(self.image.faces.shape, bool)
        for fit in sure:
            explained[fit.window] |= EXPLAINS[fit.outcomes]
        return self._seeder.next_seeds(~explained.ravel()[self.samples.cells], exhaustive=self._rounds_without_gain > 0)

    def _votes_of(self, seed: Seed) -> Proposal:
        models = self._shortlist(seed)[: MOST_ROWS // len(seed.references)]
        references = np.tile(seed.references, len(models))
        return Proposal(self.index, seed.points, np.repeat(models, len(seed.references)), references=references)

    def _shortlist(self, seed: Seed) -> Array:
        """The models of the parts that the evidence of a seed's faces favours, of those that the region is known to
        hold, and of any that one of these may be taken for."""
        library = self.library
        if len(library.objects) <= parameters.SHORTLIST:
            return np.arange(len(library.owners))
        similarities = weigh_all(self._features.without(self.image.labels[~seed.faces]), library).similarities
        if not self.image.is_crowd:
            similarities = np.maximum(similarities, weigh_all(self._features, library).similarities)
        start = parameters.SHORTLIST // 2 * self._rounds_without_gain  # after a failure, further down the ranking
        parts = np.roll(np.argsort(-similarities, kind="stable"), -start)[: parameters.SHORTLIST].tolist()
        parts += [library.owners[one.fit.model] for one in self.selected]
        return np.flatnonzero(library.confusable[parts].any(0)[library.owners])

    @lazy
    def _features(self) -> Representation:
        return features_of(self.image, most=_FACES_IN_A_CROWD, relations=any(self.library.by_merge_angle))

    # Second looks

    def _to_revisit(self) -> list[Fit]:
        """The best fit of each model in each place, if it is partly right and nothing there is known to be better."""
        selected, chosen = [one.fit for one in self.selected], list[Fit]()
        clean = all(one.mismatch <= parameters.CLEAN * one.fit.assessment.limit for one in self.selected)
        if selected and clean and not self._ever_voted and all(map(self._turns_were_verified, selected)):
            return []  # the resting poses had every turn already
        for fit in [*selected, *sorted(self.selector.fits, key=merit, reverse=True)]:
            assessment, radius = fit.assessment, self.tables.models[fit.model].radius
            mismatch = assessment.mismatch(assessment.leftover)
            if (
                mismatch > parameters.PARTLY_RIGHT
                or assessment.seen < parameters.LEAST_VISIBLE
                or fit in self._revisited
            ):
                continue
            rivals = [o for o in self._revisited if _distance(o, fit) < _SAME_PLACE * radius]
            earlier = [o for o in rivals if o.model == fit.model]
            # A fit that just fails may be one turn from the truth, and gets one more look.
            is_close = assessment.violation_limit < mismatch <= parameters.NEARLY * assessment.limit
            if earlier and (len(earlier) > 1 or not is_close or earlier[0] in chosen):
                continue
            if any(merit(other) > merit(fit) + _BEHIND * assessment.matched for other in rivals):
                continue
            if not any(_outdoes(one, fit, radius) for one in self.selected):
                chosen.append(fit)
                self._revisited.append(fit)
        return chosen

    def _turns_were_verified(self, fit: Fit) -> bool:
        """Whether the other fits have shown if the scan fixes a nearly symmetric part's turn."""
        model, others = self.tables.models[fit.model], [o for o in self.selector.fits if o.model == fit.model]
        if not len(model.fine_spins):
            return len(others) > 1 or fit.assessment.violations + fit.assessment.leftover <= parameters.LEAST_MARGIN
        axis = fit.pose[:, :3] @ model.spin_axis
        return any(other is not fit and axis @ other.pose[:, :3] @ model.spin_axis > _SAME_AXIS for other in others)


def _is_partly_right(fit: Fit) -> bool:
    return fit.assessment.limit < fit.assessment.mismatch(fit.assessment.leftover) <= parameters.PARTLY_RIGHT


def _distance(first: Fit, second: Fit) -> float:
    (x, y, z), (u, v, w) = first.origin, second.origin
    return ((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2) ** 0.5


def _outdoes(selected: Selected, fit: Fit, radius: float) -> bool:
    """Whether a selected fit explains the same place so much better that no turn of the other will match it."""
    same_place = selected.fit is not fit and _distance(selected.fit, fit) < radius
    is_behind = (
        fit.model == selected.fit.model or fit.assessment.matched < (1 - _BEHIND) * selected.fit.assessment.matched
    )
    return same_place and selected.is_sure and is_behind


@host
def _worth_verifying(
    candidates: Candidates,
    known_models: Array,
    known_poses: Poses,
    settled: Array,
    rival_score: float,
    surfaces: Surfaces,
    symmetries: Array,
) -> tuple[Array, Array]:
    known, total = len(known_models), len(known_models) + candidates.scores.size
    models, poses, count = np.empty(total, np.int32), np.empty((total, 3, 4), np.float32), known
    models[:known], poses[:known] = known_models, known_poses
    for search in range(len(candidates.scores)):
        scores, taken = candidates.scores[search], 0
        for place in range(len(scores)):
            model, pose, is_new = candidates.models[search, place], candidates.poses[search, place], True
            is_close = scores[place] >= _CLOSE_SCORE * scores[0] and taken < _VERIFIED_A_SEARCH
            is_rival = scores[place] >= rival_score * scores[0] and model not in candidates.models[search, :place]
            if scores[place] < 0 or not (is_close or is_rival):
                continue
            radius = surfaces.geometry[model].radius
            for earlier in range(count):
                if models[earlier] == model:
                    within = _SAME_POSE if earlier >= known or settled[earlier] else _SAME_POSE / 6
                    is_new &= not is_same_pose(pose, poses[earlier], radius, symmetries[model], within)
            if is_new:
                models[count], poses[count], count, taken = model, pose, count + 1, taken + 1
    return models[known:count].copy(), poses[known:count].copy()


@borrowing
def is_same_pose(first: Array, second: Array, radius: float, symmetries: Array, within: float) -> bool:
    """Whether two 3 x 4 poses differ by a symmetry and `within` so many radii and radians.

    The trace of a rotation by the angle a is 1 + 2 cos a, which is about 3 - a².
    """
    shift = (first[0, 3] - second[0, 3]) ** 2 + (first[1, 3] - second[1, 3]) ** 2 + (first[2, 3] - second[2, 3]) ** 2
    if shift > (within * radius) ** 2:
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
