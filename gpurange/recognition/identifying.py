"""Naming the taught parts in one region: the evidence shortlists them, poses are sought, and the scan verifies."""

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.recognition.detection import Detection
from gpurange.recognition.evidence import weigh
from gpurange.recognition.findings import Findings
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import faces_of, represent
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.representation import Representation
from gpurange.recognition.search import Hypotheses, Search
from gpurange.recognition.seed_faces import SeedFaces, is_oversize
from gpurange.recognition.select import Selected, Selection
from gpurange.recognition.silhouettes import Region
from gpurange.recognition.verify import Fit, Verifier, compare
from gpurange_kernels.runtime.language import Array

WEIGHED_FACES, _FACES_IN_CLUTTER = 12, 80  # the largest
SHORTLIST, _LONG_LIST = 4, 12  # parts
_CELLS_VERIFIED = 300_000  # of a view, over the poses that are verified after the best of each model
_LEAST_SCORE, _CLOSE_SCORE = 0.35, 0.8
_MOST_PIECES = 12
_IN_FULL_VIEW = 0.8
_CLEAN, _SURE, _NEARLY = 0.1, 0.6, 3.0  # of the limit: it needs no better pose; nor rivals; a better pose may pass


def identify(foreground: Foreground, library: Library) -> list[Detection]:
    """With no background to show otherwise, pieces that stay unknown may be one part, so they get a try together."""
    found = [RegionSearch(foreground, region, library).detections() for region in foreground.regions]
    unknown = [some for some in found if not any(one.name for one in some)]
    if 1 < len(unknown) <= _MOST_PIECES and not foreground.has_background:
        mask = np.logical_or.reduce([one.mask for some in unknown for one in some])
        together = RegionSearch(foreground, Region.around(mask.shape, (0, 0), mask), library)
        joined = [] if is_oversize(together.seen, library) else together.detections()
        if any(one.name for one in joined):
            return [one for some in found if some not in unknown for one in some] + joined
    return [one for some in found for one in some]


def largest_faces(foreground: Foreground, region: Region, most: int = WEIGHED_FACES) -> Representation:
    """What learnt rules see of a region."""
    return represent(foreground, region, faces_of(foreground.scene, region, most), outlines=False)


def _is_sure(selected: Selected) -> bool:
    """Whether it needs no further search for a rival, as one that fits poorly or is partly hidden does."""
    verified = selected.verification
    return verified.mismatch <= _SURE * verified.limit and (verified.visible >= _IN_FULL_VIEW or selected.fit.partial)


class RegionSearch:
    """The search for what one region holds."""

    def __init__(self, foreground: Foreground, region: Region, library: Library) -> None:
        self.library, self.view = library, RegionImage(foreground, region)
        self.seen = largest_faces(foreground, region)
        self.similarities = weigh(self.seen, library).similarities
        self._tables, self._verifier = library.model_tables(foreground.device), Verifier(self.view)
        self._search, self.selection = (
            Search(self.view, self._tables),
            Selection(self._verifier, self._tables, library.owners),
        )

    def detections(self) -> list[Detection]:
        settled = self.settle()
        whole = len(settled) < 2 and not (settled and self._left(settled).any())
        findings = Findings(self.view, self.library, self.selection)
        return (
            findings.of_whole(settled, self.seen, self.similarities)
            if whole
            else findings.of_parts(settled, self._all_seen)
        )

    def contenders(self) -> set[str]:
        """The parts that it would be named as, or found ambiguous between."""
        fits = [fit for selected in self.settle() for fit in (selected.fit, *selected.rivals)]
        return {self.library.names[self.library.owners[fit.model]] for fit in fits}

    def settle(self) -> list[Selected]:
        """First as one part that rests on the floor, which is quick; then as any parts in any pose."""
        ranking = np.argsort(-self.similarities, kind="stable")
        for parts in (ranking[:SHORTLIST], ranking[SHORTLIST:_LONG_LIST]):
            self._polish(self._verify(self._search.resting(self._models(parts)), _LEAST_SCORE), alone=True)
            if (settled := self.selection.settle()) and self._is_final(settled):
                return settled
        return self._face_by_face(settled)

    def _is_final(self, settled: list[Selected]) -> bool:
        sure = all(map(_is_sure, settled)) and not self._left(settled).any()
        return sure and not self.view.foreground.on_edge(self.view.region)

    def _face_by_face(self, settled: list[Selected]) -> list[Selected]:
        """Each time with the parts that the evidence of one face and its neighbours favours."""
        seed_faces = SeedFaces(self._verifier, self._all_seen, self.library)
        while (face := seed_faces.next_face(spent := self._spent(settled), crowded=bool(settled))) is not None:
            neighbours = self._verifier.neighbours(face) & ~spent
            parts = seed_faces.take(face, neighbours, self._ranked(neighbours), _LONG_LIST)
            self._polish(self._verify(self._search.voted(self._models(parts), face, neighbours, spent), 0), alone=False)
            settled = self.selection.settle()
        return settled

    @lazy
    def _all_seen(self) -> Representation:
        if len(self.seen.faces) < WEIGHED_FACES:
            return self.seen
        return largest_faces(self.view.foreground, self.view.region, _FACES_IN_CLUTTER)

    def _ranked(self, faces: Array) -> Array:
        """The parts, by the evidence of these faces and, if the region may be one part, of the whole."""
        seen = self._all_seen.without(self.view.labels[~faces])
        similarities = weigh(seen, self.library).similarities
        if not is_oversize(self.seen, self.library):
            similarities = np.maximum(similarities, self.similarities)
        return np.argsort(-similarities, kind="stable")

    def _models(self, parts: Array) -> Array:
        """Those of the parts, and of any part that one of them may be taken for."""
        names = {self.library.names[part] for part in parts}
        for pair in [
            {alike.part, alike.other} for alike in self.library.lookalikes if {alike.part, alike.other} & names
        ]:
            names |= pair
        return np.flatnonzero(np.array([name in names for name in self.library.names])[self.library.owners])

    def _verify(self, hypotheses: Hypotheses | None, least: float) -> list[Fit]:
        """The best pose of each model that comes close, and unless one of those is clean, the other close poses."""
        if hypotheses is None or not len(hypotheses.scores) or hypotheses.scores[0] < least:
            return []
        close = hypotheses.at(hypotheses.scores >= hypotheses.scores[0] * _CLOSE_SCORE)
        first, fits = np.zeros(len(close.models), bool), list[Fit]()
        first[np.unique(close.models, return_index=True)[1]] = True
        for batch in (close.at(first), close.at(~first).best(max(_CELLS_VERIFIED // self.view.faces.size, 2))):
            if len(batch.models) and not any(self._relative_mismatch(fit) <= _CLEAN for fit in fits):
                fits += compare(self.view, self._tables, batch.models, batch.motions)
        self.selection.add(fits)
        return fits

    def _polish(self, fits: list[Fit], *, alone: bool) -> None:
        """For each model that nearly fits, look for a better turn. Where that decides between parts, always look."""
        best = {fit.model: fit for fit in sorted(fits, key=self._relative_mismatch, reverse=True)}
        near = [
            fit
            for fit in best.values()
            if self._relative_mismatch(fit) < _NEARLY and self._verifier.own_faces(fit).any()
        ]
        for fit in sorted(near, key=self._relative_mismatch)[:SHORTLIST]:
            if self._relative_mismatch(fit) > (_CLEAN if len(near) == 1 else 0):
                self._verify(
                    self._search.spun(fit.model, fit.motion, None if alone else self._verifier.own_faces(fit)), 0
                )

    def _relative_mismatch(self, fit: Fit) -> float:
        verification = self._verifier.of_faces(fit)
        return verification.mismatch / verification.limit

    def _spent(self, settled: list[Selected]) -> Array:
        """The faces that are well explained."""
        sure = [selected.fit.explained for selected in settled if _is_sure(selected)]
        return np.sum(sure, 0) > 0.8 * self.view.cells

    def _left(self, settled: list[Selected]) -> Array:
        return self._verifier.unclaimed([selected.fit for selected in settled])
