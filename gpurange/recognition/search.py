"""The search for what one region holds: which hypotheses each round proposes, which it verifies, and when to stop."""

import math

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.recognition import parameters
from gpurange.recognition.corner_poses import corner_poses
from gpurange.recognition.derived_hypotheses import flush_neighbours, other_orientations
from gpurange.recognition.evidence import weigh_all
from gpurange.recognition.fit_index import FitIndex
from gpurange.recognition.geometric_checks import is_alone
from gpurange.recognition.hypotheses import Candidates, Proposal
from gpurange.recognition.larger_parts import larger_parts
from gpurange.recognition.layers import layer_poses, without_neighbours
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import ObjectFaces
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.representation import Representation
from gpurange.recognition.sample_points import SamplePoints
from gpurange.recognition.seeds import Seed, Seeder
from gpurange.recognition.select import Selected, Selector, merit
from gpurange.recognition.verify import Fit
from gpurange_kernels.hypotheses import MOST_ROWS
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import EDGE, MATCH, ROUGH, UNTAUGHT

EXPLAINS = np.isin(np.arange(256), (MATCH, ROUGH, EDGE, UNTAUGHT))
"""By a cell's outcome: whether the model accounts for it."""


class RegionSearch:
    """Round 1 tries a lone object as one part that lies on the support, which is quick, and a large level face as a
    packed layer of parts. Later rounds vote on what is unexplained, and try the near symmetries of what nearly fits."""

    def __init__(
        self,
        index: int,
        image: RegionImage,
        samples: SamplePoints,
        resting: tuple[Array, Array],
        library: Library,
        tables: ModelTables,
    ) -> None:
        """`index` is the region's in its batch, and `resting` are the models and poses that round 1 tries."""
        self.index, self.image, self.samples, self.library, self.tables = index, image, samples, library, tables
        self._resting = resting
        self.selector = Selector(self.image, tables)
        self.selected: list[Selected] = []
        self.candidates: list[Candidates] = []
        """Of every round, verified or not."""
        self._rounds = self._rounds_without_gain = self._fits_seen = self._fits_considered = 0
        self._voted = self._ever_voted = self._trying_layers = False
        self._revisited, self._challenged = FitIndex(self.selector.tile), FitIndex(self.selector.tile)
        self._deferred: list[Fit] = []
        self._repeated: set[Fit] = set()

    def propose(self) -> list[Proposal]:
        """This round's searches. There are none once it is finished."""
        self._rounds += 1
        if not len(self.samples.points) or min(self.image.depth.shape) < 3:
            return []
        if self._rounds == 1 and len(self._resting[0]):
            return [Proposal(self.index, self.samples.points[: parameters.MIDDLE_ICP.points], *self._resting)]
        if self._rounds == 1 and (
            layers := layer_poses(self.index, self.image, self.samples, self.tables, self.library.longest)
        ):
            self._trying_layers = True
            return layers
        patience = 2 if self.selected or self.selector.pending or self.image.is_crowd else 1
        fresh = self._on_unexplained() if self._rounds_without_gain < patience else self._beside_a_failed_fit()
        proposals = [
            one for fit in self._to_revisit() for one in other_orientations(self.index, self.image, self.tables, fit)
        ]
        for fit in self.selector.pending:
            if fit not in self._repeated:
                self._repeated.add(fit)
                proposals += flush_neighbours(self.index, self.image, self.samples, self.tables, fit)
        proposals += self._rivals()
        self._voted, self._ever_voted = bool(fresh), self._ever_voted or bool(fresh)
        return proposals + fresh

    def add(self, candidates: Candidates, fits: list[Fit]) -> None:
        """This round's."""
        for fit in fits if self._trying_layers else ():
            fit.points = without_neighbours(self.tables, fit)
        self.candidates.append(candidates)
        self.selector.add(fits)

    def select(self) -> None:
        """Select again, now that the selector has this round's fits."""
        before = self._matched()
        if self._fits_seen < len(self.selector.fits):
            self.selected, self._fits_seen = self.selector.select(), len(self.selector.fits)
        if self._trying_layers:
            self.selector.settle()
            self._trying_layers = False
        gained = self._matched() > before + self.image.fewest_cells
        self._rounds_without_gain = 0 if gained else self._rounds_without_gain + self._voted

    def _matched(self) -> float:
        return sum(fit.assessment.matched for fit in (*(one.fit for one in self.selected), *self.selector.pending))

    # Voting

    @lazy
    def _seeder(self) -> Seeder:
        diameters = self.library.diameters
        return Seeder(self.image, self.samples, self.tables.view_areas, diameters[len(diameters) // 2])

    def _on_unexplained(self) -> list[Proposal]:
        """While rounds gain, on what no fit explains. After that, also on what the doubtful fits explain."""
        sure = [one.fit for one in self.selected if one.is_sure]
        doubtful = [one.fit for one in self.selected if not one.is_sure] + self.selector.pending
        if doubtful and not self._rounds_without_gain and (proposals := self._apart_from(sure + doubtful)):
            return proposals
        return self._apart_from(sure)

    def _beside_a_failed_fit(self) -> list[Proposal]:
        """One more try where voting named nothing. The best fit may pass once the part that it touches is found too."""
        best = self.selector.plausible[:1]
        has_had_its_try = self._rounds_without_gain > 1  # as has any region that is given two rounds anyway
        if has_had_its_try or not best or is_alone(self.image, best[0]):
            return []
        return self._apart_from(best)

    def _apart_from(self, fits: list[Fit]) -> list[Proposal]:
        if fits and self.image.area - sum(fit.area for fit in fits) < self.image.fewest_cells:
            return []
        explained = np.zeros(self.image.faces.shape, bool)
        for fit in fits:
            explained[fit.window] |= EXPLAINS[fit.outcomes]
        unexplained, is_last_try = ~explained.ravel()[self.samples.cells], self._rounds_without_gain > 0
        proposals = [self._votes_of(seed) for seed in self._seeder.next_seeds(unexplained, exhaustive=is_last_try)]
        if proposals and not is_last_try:
            proposals += corner_poses(self.index, self.image, self.samples, unexplained, self.tables.rests)
        return proposals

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
        scene = self.image.foreground.scene
        boundaries = scene.boundary_table if self.library.merges_faces else None
        return ObjectFaces.of(self.image).features(scene.face_table, boundaries, parameters.FACES_IN_A_CROWD)

    # Hypotheses derived from fits

    def _rivals(self) -> list[Proposal]:
        """Once for each selected fit that may be a piece of a larger part."""
        proposals = []
        for fit in (one.fit for one in self.selected):
            if is_alone(self.image, fit) or fit in self._challenged:
                continue
            if all(other.model != fit.model for other in _within(self._challenged, fit, self.image.tolerance)):
                proposals += larger_parts(self.index, self.image, self.tables, fit)
            self._challenged.add(fit)
        return proposals

    def _to_revisit(self) -> list[Fit]:
        """The best fit of each model in each place, if it is partly right and nothing there is known to be better.

        A fit is considered when it is new and while it is selected, so a round's work does not grow with those before.
        """
        selected = [one.fit for one in self.selected]
        are_sure = all(one.fit.assessment.is_sure(one.mismatch) for one in self.selected)
        if selected and are_sure and not self._ever_voted and all(map(self._turns_were_verified, selected)):
            return []  # the resting poses had every turn already
        waiting = sorted(self._deferred + self.selector.fits[self._fits_considered :], key=merit, reverse=True)
        self._deferred, self._fits_considered, chosen = [], len(self.selector.fits), dict[Fit, None]()
        sure = FitIndex(self.selector.tile, (one.fit for one in self.selected if one.is_sure))
        for fit in [*selected, *waiting]:
            assessment, radius = fit.assessment, self.tables.models[fit.model].radius
            is_partly_right = assessment.matched > assessment.contradictions
            if not is_partly_right or assessment.seen < parameters.LEAST_VISIBLE or fit in self._revisited:
                continue
            if any(_outdoes(other, fit) for other in _within(sure, fit, radius)):
                continue
            rivals = _within(self._revisited, fit, parameters.COARSE_ICP.first_reach * radius)
            earlier = [other for other in rivals if other.model == fit.model]
            # A fit that just fails may be one turn from the truth, and gets one more look, in a later round.
            mismatch = assessment.own_mismatch
            just_fails = mismatch > assessment.violation_limit and assessment.is_near_miss(mismatch)
            if len(earlier) > just_fails:
                continue
            if earlier and earlier[0] in chosen:
                self._deferred.append(fit)
            elif all(merit(other) <= merit(fit) + parameters.TIE_MARGIN * assessment.matched for other in rivals):
                chosen[fit] = None
                self._revisited.add(fit)
        return list(chosen)

    def _turns_were_verified(self, fit: Fit) -> bool:
        """Whether the other fits have shown if the scan fixes a nearly symmetric part's turn."""
        model, others = self.tables.models[fit.model], [o for o in self.selector.fits if o.model == fit.model]
        if not len(model.fine_spins):
            return len(others) > 1 or fit.assessment.contradictions <= parameters.LEAST_MARGIN
        axis = fit.pose[:, :3] @ model.spin_axis
        return any(
            other is not fit and axis @ other.pose[:, :3] @ model.spin_axis > math.cos(parameters.POSE_ERROR)
            for other in others
        )


def _within(index: FitIndex, fit: Fit, reach: float) -> list[Fit]:
    """The fits whose origins are within so many millimetres of this one's."""
    return [other for other in index.meeting(fit.window) if math.dist(other.origin, fit.origin) < reach]


def _outdoes(sure: Fit, fit: Fit) -> bool:
    """Whether a sure fit explains the same place so much better that no turn of the other will match it."""
    is_behind = fit.assessment.matched < (1 - parameters.TIE_MARGIN) * sure.assessment.matched
    return sure is not fit and (is_behind or fit.model == sure.model)
