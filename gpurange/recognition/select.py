"""Stage 6: choose among a region's verified fits a set that can all be true."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.contacts import find_contacts
from gpurange.recognition.fit_geometry import geometry_of
from gpurange.recognition.fit_index import FitIndex
from gpurange.recognition.geometric_checks import (
    failed_check,
    is_edge_on,
    is_flat_patch,
    is_held_by_chance,
    is_ruled_out,
)
from gpurange.recognition.mismatch import Contacts, unexplained_cells
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.region_image import FIRST_FACE, LOOSE, RegionImage
from gpurange.recognition.symmetry import unturned
from gpurange.recognition.verify import Fit
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.verify import HIDDEN, UNTAUGHT


class Selected(NamedTuple):
    fit: Fit
    mismatch: float

    @property
    def is_sure(self) -> bool:
        """Whether it fits so well, and so much of it is seen, that no better account need be sought."""
        assessment = self.fit.assessment
        return assessment.is_sure(self.mismatch) and assessment.seen >= parameters.WELL_SEEN


def merit(fit: Fit, cost: float = 1.0) -> float:
    return fit.assessment.merit - cost * fit.assessment.contradictions


def _overlaps(fit: Fit, other: Fit) -> bool:
    """Whether another fit matches more of this one's cells than a neighbour could, so that only one can be true."""
    return count_common(fit.cells, other.cells) > _allowed_overlap(fit) * len(fit.cells)


@host
def count_common(first: Array, second: Array) -> int:
    """Of two rising sequences."""
    i = j = count = 0
    while i < len(first) and j < len(second):
        ours, theirs = first[i], second[j]
        i, j, count = i + (ours <= theirs), j + (theirs <= ours), count + (ours == theirs)
    return count


def _allowed_overlap(fit: Fit) -> float:
    """The share of its matching cells that a neighbour may match too: those within a tolerance of its outline."""
    return min(fit.assessment.blurred, parameters.SHARP_BLUR)


def _margin(contradictions: float) -> float:
    """How many more cells may contradict another fit by chance, where so many contradict one."""
    return max(parameters.LEAST_MARGIN, 3 * contradictions**0.5)


def is_plausible(fit: Fit, image: RegionImage) -> bool:
    """Whether the scan shows what the model predicts, and enough of it, whatever else the scan shows too."""
    assessment = fit.assessment
    return (
        assessment.mismatch() <= assessment.violation_limit
        and assessment.matched >= image.fewest_cells
        and assessment.seen >= parameters.LEAST_SEEN
        and assessment.visible >= parameters.LEAST_VISIBLE
        and assessment.blurred <= parameters.MOST_BLURRED
    )


class Selector:
    """The fits to one region so far."""

    def __init__(self, image: RegionImage, tables: ModelTables) -> None:
        self.image, self.tables = image, tables
        self.fits: list[Fit] = []
        self.plausible: list[Fit] = []
        self.pending: list[Fit] = []
        """Those that fail only because their faces go on past them, as they would into a flush neighbour."""
        self.tile = math.ceil(2 * math.sqrt(tables.typical_view_area) / image.cell)
        """For a FitIndex."""
        self._index = FitIndex(self.tile)
        self._selected: list[Fit] = []
        self._settled: set[Fit] = set()
        self._failed_checks: dict[Fit, str | None] = {}
        self._contacts: dict[Fit, Contacts] = {}

    def add(self, fits: list[Fit]) -> None:
        self.fits += fits
        self.plausible += [fit for fit in fits if is_plausible(fit, self.image)]
        self.plausible.sort(key=lambda fit: (fit in self._settled, merit(fit)), reverse=True)

    def settle(self) -> None:
        """Put the selected fits before any later ones. One that straddles two parts of a layer would undo them all."""
        self._settled = set(self._selected)

    def fits_meeting(self, window: tuple[slice, slice]) -> list[Fit]:
        """In order, at least those whose windows meet this one."""
        if not self.image.is_crowd:
            return self.fits
        for fit in self.fits[len(self._index) :]:
            self._index.add(fit)
        return self._index.meeting(window)

    def select(self) -> list[Selected]:
        """Greedily the best fits that do not overlap. Those that fail, given the others, give way to the next best."""
        pool = [fit for fit in self.plausible if not self._failed_checks.get(fit)]
        selected, overrun = list[Selected](), list[Fit]()
        while chosen := self.disjoint(pool):
            explained = sum(fit.explained for fit in chosen) if len(chosen) > 1 else None
            selected = [self.given(fit, None if explained is None else explained - fit.explained) for fit in chosen]
            if not (failed := [one.fit for one in selected if not self._passes(one)]):
                break
            overrun += filter(self._may_have_flush_neighbour, failed)
            # Of those that share a face, the worst may be why the others fail, so only that one goes.
            worst = set({int(fit.explained.argmax()): fit for fit in failed}.values())
            pool, selected = [fit for fit in pool if fit not in worst], []
        self._selected = [one.fit for one in selected]
        self.pending = self.disjoint(self._selected + overrun)[len(selected) :] if overrun else []
        return [self._least_turned(one) for one in selected]

    def _passes(self, selected: Selected) -> bool:
        fit, assessment, limit = selected.fit, selected.fit.assessment, selected.fit.assessment.limit
        if selected.mismatch > limit or self.failed_check(fit):
            return False
        if is_held_by_chance(self.image, self.tables, fit, selected.mismatch):
            return False
        # Coarse matches are easy to come by, and two of them could share out any large face.
        needs_neighbour = not assessment.is_near_miss(assessment.own_mismatch)
        if needs_neighbour and assessment.blurred > parameters.CLEAR_BLUR and not self._lies_on_support(fit):
            return False
        # All that a flat patch has to show is its outline. If that is blurred, the fit must be sure, and its face must
        # not extend beyond the model's outline, even into another fit.
        is_convincing = assessment.is_sure(selected.mismatch) and assessment.own_mismatch <= limit
        is_weak = assessment.blurred > parameters.SHARP_BLUR and not is_convincing
        return not (is_weak and is_flat_patch(self.image, self.tables, fit))

    def _lies_on_support(self, fit: Fit) -> bool:
        """Broadside on. Discs that stand on their rims could share out any cylinder of their diameter."""
        return geometry_of(self.image, self.tables, fit).lift == 0 and not is_edge_on(self.image, self.tables, fit)

    def _may_have_flush_neighbour(self, fit: Fit) -> bool:
        """Whether nothing but the rest of its own faces is against it, and that is enough to be another part."""
        least = parameters.OWN_FACE * fit.assessment.matched
        rest = (self.image.cells - fit.explained)[fit.explained >= least].sum()
        if fit.assessment.visible <= parameters.WHOLE_VIEW or rest < least or self.failed_check(fit):
            return False
        return fit.assessment.blurred <= parameters.SHARP_BLUR or self._lies_on_support(fit)

    def given(self, fit: Fit, others: Array | None) -> Selected:
        """With its mismatch, where `others` are the cells of each face that other objects explain, if any do."""
        assessment, cells = fit.assessment, self.image.cells
        on_faces = fit.left if others is None else np.maximum(cells - fit.explained - others, 0)[FIRST_FACE:].sum()
        left = float(on_faces + fit.tallies.item(LOOSE, HIDDEN))
        if not assessment.is_sure(assessment.mismatch(left)):  # only then is it worth asking whose it is
            by_others = np.zeros_like(cells) if others is None else others
            if fit not in self._contacts:
                self._contacts[fit] = find_contacts(self.image, self.tables, fit)
            left = unexplained_cells(fit.tallies, assessment, cells, self.image.borders, by_others, self._contacts[fit])
        return Selected(fit, fit.assessment.mismatch(left))

    def failed_check(self, fit: Fit) -> str | None:
        if fit not in self._failed_checks:
            self._failed_checks[fit] = failed_check(self.image, self.tables, fit)
        return self._failed_checks[fit]

    def disjoint(self, fits: list[Fit]) -> list[Fit]:
        """Without those that overlap an earlier one."""
        if len(fits) < 2:
            return fits
        chosen, taken = [], np.zeros(self.image.faces.size, bool)
        for fit in fits:
            if np.count_nonzero(taken.take(fit.cells)) <= _allowed_overlap(fit) * len(fit.cells):
                chosen.append(fit)
                taken[fit.cells] = True
                if not self.image.foreground.has_background:  # a side that its samples missed is no second object
                    taken.reshape(self.image.faces.shape)[fit.window] |= fit.outcomes == UNTAUGHT
        return chosen

    def larger_account(self, fit: Fit) -> Fit | None:
        """Another model that explains the same cells, and of which this fit may be only the end that shows.

        It has no more against it than the fit has or, if the fit is partly hidden, it matches more and nearly passes.
        """
        matched, is_whole = fit.assessment.matched, fit.assessment.visible > parameters.WHOLE_VIEW
        # Any more than the limit is what its neighbours explain.
        against = min(fit.assessment.contradictions, fit.assessment.limit * matched)
        for other in self.fits_meeting(fit.window):
            assessment = other.assessment
            if other.model == fit.model or assessment.matched < (1 - parameters.TIE_MARGIN) * matched:
                continue
            is_as_good = other.assessment.contradictions <= against + _margin(against)
            is_seen_through = assessment.mismatch() > assessment.limit
            fits_nearly = assessment.is_near_miss(assessment.own_mismatch) and not is_seen_through
            is_rival = is_as_good or (fits_nearly and not is_whole and assessment.matched > matched)
            if is_rival and _overlaps(fit, other) and not is_ruled_out(self.image, self.tables, other, fit):
                return other
        return None

    def equals(self, selected: Selected) -> list[Fit]:
        """The other accounts of the same object that the scan cannot rule out, the best first."""
        fit, cost = selected.fit, parameters.CONTRADICTION_COST
        margin = _margin(fit.assessment.contradictions)
        slack = parameters.TIE_MARGIN * fit.assessment.matched
        least = merit(fit, cost) - cost * margin
        equals = [
            other
            for other in self.fits_meeting(fit.window)
            if other is not fit
            and merit(other, cost) >= least - slack * (other.model == fit.model)
            and other.assessment.contradictions <= fit.assessment.contradictions + margin
            and is_plausible(other, self.image)
            and _overlaps(fit, other)
            and (other.model == fit.model or self._passes(self._in_place_of_selected(other)))
        ]
        return sorted(equals, key=merit, reverse=True)

    def _in_place_of_selected(self, fit: Fit) -> Selected:
        """Given the selected fits that it does not overlap."""
        others = [other.explained for other in self._selected if not _overlaps(other, fit)]
        return self.given(fit, np.sum(others, 0) if others else None)

    def _least_turned(self, selected: Selected) -> Selected:
        """A model from scans has no symmetry to choose a pose by, so the choice is among the poses that fit as well."""
        model = selected.fit.model
        if self.tables.models[model].sample is None:
            return selected
        if any(length < parameters.ROUND * width for _, length, width in self.tables.models[model].rests["size"]):
            return selected  # a round part has so many poses that one with its notch misplaced could be among them
        options = [self._in_place_of_selected(fit) for fit in self.equals(selected) if fit.model == model]
        to_input = self.image.to_input[:3, :3]
        return max([selected, *filter(self._passes, options)], key=lambda one: unturned(to_input @ one.fit.pose[:, :3]))
