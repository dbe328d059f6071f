"""Choosing among verified fits: which parts are there, and which of them can be named."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.doubts import doubt
from gpurange.recognition.models import ModelTables
from gpurange.recognition.verify import Fit, Verification, Verifier
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import HIDDEN, MATCH, MISSING, ROUGH

_LEAST_VISIBLE, _MOST_BLURRED = 0.45, 0.45
_ROUGH_WORTH, _CONTRADICTION_COST, _HIDING_COST = 0.3, 3.0, 0.1  # matching cells
_SHARED, _RIVALLED = 0.25, 0.6  # of a fit's matching cells: at most with another object, at least with a rival
_LEAST_MARGIN = 10  # cells


class Selected(NamedTuple):
    fit: Fit
    verification: Verification
    rivals: list[Fit]
    """Other parts that fit the same cells about as well, the best first."""


class Selection:
    """The fits to one view so far. `owners` gives each model's part."""

    def __init__(self, verifier: Verifier, tables: ModelTables, owners: Array) -> None:
        self.verifier, self.tables, self.owners = verifier, tables, owners
        self._merits: dict[Fit, float] = {}
        self._plausible: dict[Fit, Array] = {}  # with the cells that match
        self.doubts: dict[Fit, str] = {}
        """Why each of these fits is not believed, though the pixels agree with it."""

    def add(self, fits: list[Fit]) -> None:
        for fit in fits:
            self._merits[fit] = self._merit(fit, self.verifier.of_faces(fit), 1.0)
            if _passes(verification := self.verifier.of_image(fit)) and fit.matched >= self.verifier.fewest_cells:
                outcomes = self.tables.device.download(fit.outcomes)
                if reason := doubt(self.verifier.view, self.tables.models[fit.model], fit, verification, outcomes):
                    self.doubts[fit] = reason
                else:
                    self._plausible[fit] = (outcomes == MATCH) | (outcomes == ROUGH)

    @property
    def fits(self) -> list[Fit]:
        return list(self._merits)

    @property
    def any_plausible(self) -> bool:
        """Whether the scan shows all that some model predicts, whatever else it shows too."""
        return bool(self._plausible)

    def cells(self, fit: Fit) -> Array:
        return self._plausible[fit]

    def settle(self) -> list[Selected]:
        """The best fits that do not overlap, and that each pass given the others."""
        pool = sorted(self._plausible, key=lambda fit: -self._merits[fit])
        while chosen := self._disjoint(pool):
            explained = np.sum([fit.explained for fit in chosen], 0)
            verified = {fit: self.verifier(fit, explained - fit.explained) for fit in chosen}
            worst = max(chosen, key=lambda fit: verified[fit].mismatch / verified[fit].limit)
            if _passes(verified[worst]):
                return [Selected(fit, verified[fit], self._rivals(fit, explained - fit.explained)) for fit in chosen]
            pool.remove(worst)
        return []

    def nearest(self, faces: Array) -> Fit | None:
        """The fit that comes nearest to explaining these faces, if any explains a fair part of them."""
        least = self.verifier.view.cells[faces].sum() / 4
        fits = [fit for fit in self._merits if fit.matches[faces].sum() >= least]
        return max(fits, key=self._merits.__getitem__, default=None)

    def _merit(self, fit: Fit, verification: Verification, cost: float = _CONTRADICTION_COST) -> float:
        return (
            fit.totals[MATCH]
            + _ROUGH_WORTH * fit.totals[ROUGH]
            - cost * verification.against
            - _HIDING_COST * (fit.totals[HIDDEN] + fit.totals[MISSING])
        )

    def _disjoint(self, pool: list[Fit]) -> list[Fit]:
        chosen, taken = [], np.zeros(self.verifier.view.faces.shape, bool)
        for fit in pool:
            if np.count_nonzero(taken & self.cells(fit)) <= _SHARED * fit.matched:
                chosen.append(fit)
                taken |= self.cells(fit)
        return chosen

    def _rivals(self, fit: Fit, others: Array) -> list[Fit]:
        """A fit's own contradictions show how much of a difference is chance."""
        verification, rivals = self.verifier.of_faces(fit, others), {}
        least = self._merit(fit, verification) - _CONTRADICTION_COST * max(_LEAST_MARGIN, 3 * verification.against**0.5)
        for other, cells in self._plausible.items():
            differs = self.owners[other.model] != self.owners[fit.model]
            if differs and np.count_nonzero(cells & self.cells(fit)) >= _RIVALLED * fit.matched:
                theirs = self.verifier.of_faces(other, others)
                if _passes(theirs) and (merit := self._merit(other, theirs)) >= least:
                    rivals[other] = merit
        return sorted(rivals, key=rivals.__getitem__, reverse=True)


def _passes(verification: Verification) -> bool:
    clear = verification.visible >= _LEAST_VISIBLE and verification.blurred <= _MOST_BLURRED
    return clear and verification.mismatch <= verification.limit
