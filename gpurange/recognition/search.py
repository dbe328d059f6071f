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
from gpurange.recognition.seeds import Seed, Seeder
from gpurange.recognition.select import Selected, Selector, merit
from gpurange.recognition.silhouettes import Region
from gpurange.recognition.verify import Fit, Request, is_on_model
from gpurange_kernels.hypotheses import MOST_ROWS
from gpurange_kernels.model_tables import Surfaces
from gpurange_kernels.poses import Poses
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import EDGE, MATCH, ROUGH, UNTAUGHT

_FACES_IN_A_CROWD = 80
_SAME_PLACE = 0.3  # radii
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
        self._turned: list[Fit] = []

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
        proposals = [*map(self._turns_of, self._to_turn()), *map(self._votes_of, seeds)]
        self._voted, self._ever_voted = bool(seeds), self._ever_voted or bool(seeds)
        return proposals

    def request(self, candidates: Candidates) -> Request:
        """Of this round's candidates, those that come close to the best of their search and are new."""
        self.candidates.append(candidates)
        fits = self.selector.fits
        known_models = np.array([fit.model for fit in fits], np.int32)
        known_poses = np.array([fit.pose for fit in fits], np.float32).reshape(-1, 3, 4)
        models, poses = _worth_verifying(
            candidates, known_models, known_poses, self.tables.surfaces, self.tables.symmetries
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
        return self._seeder.next_seeds(~explained.ravel()[self.samples.cells])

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

    # Near symmetries

    def _to_turn(self) -> list[Fit]:
        """The best fit of each model in each place, if it nearly passes and nothing there is known to be better."""
        chosen = []
        selected = [one.fit for one in self.selected]
        clean = all(one.mismatch <= parameters.CLEAN * one.fit.assessment.limit for one in self.selected)
        if selected and clean and not self._ever_voted:  # the resting poses had every turn already
            return []
        for fit in [*selected, *sorted(self.selector.fits, key=merit, reverse=True)]:
            model, assessment = self.tables.models[fit.model], fit.assessment
            nearly = assessment.mismatch(assessment.leftover) <= parameters.NEARLY * assessment.limit
            if not nearly or assessment.seen < parameters.LEAST_SEEN or len(model.near_symmetries) == 1:
                continue
            if any(o.model == fit.model and _distance(o, fit) < _SAME_PLACE * model.radius for o in self._turned):
                continue
            if not any(_outdoes(one, fit, model.radius) for one in self.selected):
                chosen.append(fit)
                self._turned.append(fit)
        return chosen

    def _turns_of(self, fit: Fit) -> Proposal:
        poses = fit.pose @ self.tables.models[fit.model].near_symmetries[1:]
        # Only the few points that the fit gets wrong can tell a better turn, so they go among the first.
        wrong = ~is_on_model(self.tables.surfaces, fit.model, fit.pose[None], fit.points, self.image.tolerance)
        first = np.flatnonzero(wrong)[: parameters.COARSE_ICP.points // 3]
        points = np.concatenate([fit.points[first], np.delete(fit.points, first, 0)])
        return Proposal(self.index, points, np.full(len(poses), fit.model), poses, detailed=True)


def _distance(first: Fit, second: Fit) -> float:
    (x, y, z), (u, v, w) = first.origin, second.origin
    return ((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2) ** 0.5


def _outdoes(selected: Selected, fit: Fit, radius: float) -> bool:
    """Whether a selected fit explains the same place so much better that no turn of the other will match it."""
    same_place = selected.fit is not fit and _distance(selected.fit, fit) < radius
    return same_place and selected.is_sure and fit.assessment.matched < 0.9 * selected.fit.assessment.matched


@host
def _worth_verifying(
    candidates: Candidates, known_models: Array, known_poses: Poses, surfaces: Surfaces, symmetries: Array
) -> tuple[Array, Array]:
    known, total = len(known_models), len(known_models) + candidates.scores.size
    models, poses, count = np.empty(total, np.int32), np.empty((total, 3, 4), np.float32), known
    models[:known], poses[:known] = known_models, known_poses
    for search in range(len(candidates.scores)):
        scores, taken = candidates.scores[search], 0
        for place in range(len(scores)):
            if scores[place] < 0 or scores[place] < _CLOSE_SCORE * scores[0] or taken == _VERIFIED_A_SEARCH:
                break
            model, pose, is_new = candidates.models[search, place], candidates.poses[search, place], True
            for earlier in range(count):
                if models[earlier] == model:
                    is_new &= not is_same_pose(pose, poses[earlier], surfaces.geometry[model].radius, symmetries[model])
            if is_new:
                models[count], poses[count], count, taken = model, pose, count + 1, taken + 1
    return models[known:count].copy(), poses[known:count].copy()


@borrowing
def is_same_pose(first: Array, second: Array, radius: float, symmetries: Array) -> bool:
    """Whether two 3 x 4 poses differ by little more than a symmetry. trace(R) = 1 + 2 cos a, which is about 3 - a²."""
    shift = (first[0, 3] - second[0, 3]) ** 2 + (first[1, 3] - second[1, 3]) ** 2 + (first[2, 3] - second[2, 3]) ** 2
    if shift > (_SAME_POSE * radius) ** 2:
        return False
    for s in range(len(symmetries)):
        trace = 0.0
        for i in range(3):
            for j in range(3):
                between = first[0, i] * second[0, j] + first[1, i] * second[1, j] + first[2, i] * second[2, j]
                trace += between * symmetries[s, i, j]
        if trace > 3 - _SAME_POSE**2:
            return True
    return False
