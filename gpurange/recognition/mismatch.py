"""How far a posed model and the scan disagree, both ways: the scan must show what the model predicts, and the model
must explain the faces that it lies on and whatever hangs on them."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.region_image import CONCAVE, CONVEX, FIRST_FACE, JUMP, LOOSE, Border, Borders
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.union_find import find_root, unite
from gpurange_kernels.verify import BULGE, EDGE, HIDDEN, MATCH, MISSING, OUTCOMES, ROUGH, THROUGH, UNTAUGHT, WITHIN

OVERFLOW = OUTCOMES
"""A last column of the tallies: the length along which a face runs on past the model's outline."""
_LEAST_SPOILT_RIM = min(parameters.SPOILT_RIM.values())


class Assessment(NamedTuple):
    """What does not depend on the other objects. Amounts are in cells."""

    matched: float
    merit: float
    """The matches, less a little for what is hidden."""
    violations: float
    """Cells at which the sensor sees through the model."""
    leftover: float
    """Cells of its own faces that it does not explain, and of other faces that bulge from it."""
    limit: float
    """The greatest mismatch that the noise accounts for."""
    violation_limit: float
    """The same for the violations alone."""
    seen: float
    """The share of the model's image that matches, or if that is less, of the object that was taught."""
    visible: float
    """The share of the model's image that nothing hides."""
    beyond: float
    """The share of the model that lies outside the box that holds the region."""
    blurred: float
    """The share of the match that lies within the tolerance of its outline."""
    tolerance: float
    outside_weight: float
    bulge_weight: float
    """Of an unexplained cell beside the model's image, and of one just in front of the model."""

    @property
    def contradictions(self) -> float:
        return self.violations + self.leftover

    @property
    def own_mismatch(self) -> float:
        """The mismatch if no other object explains any of its leftover."""
        return self.mismatch(self.leftover)

    def is_sure(self, mismatch: float) -> bool:
        """Whether a mismatch is so far within the limit that no better fit need be sought."""
        return mismatch * parameters.CLEAR_MARGIN <= self.limit

    def is_near_miss(self, mismatch: float) -> bool:
        """Whether a mismatch is near enough to the limit, or within it, for a better pose to pass."""
        return mismatch <= parameters.CLEAR_MARGIN * self.limit

    def mismatch(self, unexplained: float = 0.0) -> float:
        against = self.violations + unexplained
        return against / (max(self.matched, 1) + against)


class Contacts(NamedTuple):
    """How the faces round a posed model meet it. Each array holds a number of cells for each face."""

    side: Array
    """Of the unexplained cells that adjoin the model's image, those that touch the model above its foot."""
    beneath: Array
    """Of the same cells, those that are no higher than its foot. All are 0 unless it may lie on another object."""
    below_foot: Array
    """Of those cells and the ones on its edges, those that are clearly lower than its foot."""
    tops_a_stack: bool
    """Whether it is taken to lie on copies of itself, whose walls may run on into its own."""


class ScanQuality(NamedTuple):
    cell: float
    spoilt_rim: float
    empty_gap: float


def is_smoothing(spoilt_rim: float) -> bool:
    """Whether a sensor smooths its depths, as the share of an outline that it spoils shows."""
    return spoilt_rim > 2 * _LEAST_SPOILT_RIM


def assess(
    tallies: Array, cells: Array, scan: ScanQuality, tolerance: float, partial: bool, beyond: float
) -> tuple[Array, Assessment]:
    """For host stages: the cells of each face that a fit explains, and its assessment."""
    totals = tallies.sum(0)
    matched = max(totals[MATCH] + totals[ROUGH], 1)
    dropouts = (1 - scan.empty_gap) * totals[MISSING]
    shown = matched + totals[THROUGH] + totals[EDGE] / 3
    # Most gaps are shadows on the model itself, but some lie on what hides it.
    hidden = totals[HIDDEN] * (1 + 0.5 * dropouts / (shown + totals[HIDDEN]))
    blurred = 4 * tolerance / (scan.cell * math.sqrt(matched))
    limit = _mismatch_limit(scan, blurred, partial, 2 * matched < cells.sum())
    outside_weight = parameters.LOST_IN_A_SAMPLE if partial and scan.empty_gap else 1.0
    bulge_weight = _LEAST_SPOILT_RIM / scan.spoilt_rim  # a sensor that smooths its depths fills in hollows
    explained, leftover = np.zeros(len(cells), np.int64), 0.0
    for face in range(LOOSE, len(cells)):
        explained[face] = _explained(tallies, face)
        if _is_own(tallies, cells, face, matched):
            overflow = float(tallies[face, OVERFLOW])
            leftover += _left_of_own_face(tallies, cells, face, 0, overflow, outside_weight, bulge_weight)
        elif face >= FIRST_FACE:
            leftover += bulge_weight * tallies[face, BULGE]
    return explained, Assessment(
        matched=float(matched),
        merit=totals[MATCH]
        + parameters.ROUGH_WORTH * totals[ROUGH]
        - parameters.HIDING_COST * (totals[HIDDEN] + totals[MISSING]),
        violations=totals[THROUGH] + scan.empty_gap * totals[MISSING],
        leftover=leftover,
        limit=limit,
        violation_limit=limit if partial or scan.empty_gap else parameters.SEEN_THROUGH * limit,
        seen=min(matched / (matched + max(totals[HIDDEN] + dropouts, totals[UNTAUGHT])), 1 - beyond),
        visible=1 - hidden / (shown + totals[HIDDEN] + dropouts),
        beyond=beyond,
        blurred=blurred,
        tolerance=tolerance,
        outside_weight=outside_weight,
        bulge_weight=bulge_weight,
    )


def _mismatch_limit(scan: ScanQuality, blurred: float, partial: bool, among_others: bool) -> float:
    """What the sensor may spoil along the outline, up to a greatest share.

    The more blurred a match is, the more other things would give it, so that share falls beyond CLEAR_BLUR: steeply
    among other things, which offer many chance matches.
    """
    spoilt = parameters.BASE_MISMATCH + scan.spoilt_rim * blurred
    if partial:  # a sample scan has errors too, and real parts vary
        return min(2 * spoilt, 1.5 * parameters.GREATEST_MISMATCH)
    clarity = min(parameters.CLEAR_BLUR / blurred, 1.0)
    return min(spoilt, parameters.GREATEST_MISMATCH * (clarity**3 if among_others else clarity))


@borrowing
def _explained(tallies: Array, face: int) -> int:
    return tallies[face, MATCH] + tallies[face, ROUGH] + tallies[face, EDGE] + tallies[face, UNTAUGHT]


@borrowing
def _is_own(tallies: Array, cells: Array, face: int, matched: float) -> bool:
    matches = tallies[face, MATCH] + tallies[face, ROUGH] + tallies[face, UNTAUGHT]
    return face >= FIRST_FACE and matches >= parameters.OWN_FACE * min(cells[face], matched / 2)


@borrowing
def _is_unexplained(tallies: Array, cells: Array, face: int, others: int) -> bool:
    """Whether a face is mostly unexplained, or has more cells in front of the model or in its hollows than match.

    The second finds the wall of a small boss, or the ledge in a bore, which is mostly too near an edge to tell.
    """
    explained = _explained(tallies, face) + others
    intruding = tallies[face, HIDDEN] - tallies[face, BULGE] + tallies[face, WITHIN]
    return 2 * explained < cells[face] or intruding > explained - tallies[face, EDGE]


@host
def own_faces(tallies: Array, cells: Array, matched: float) -> Array:
    """For each face, whether a fit matches much of it, or has much of its match on it."""
    own = np.zeros(len(cells), np.bool_)
    for face in range(len(cells)):
        own[face] = _is_own(tallies, cells, face, matched)
    return own


def _continuation(area: float, length: float) -> float:
    """How much of a surface that goes on across so long a border counts against a model.

    Two round parts that touch share a face along a short neck; a larger object goes on along a whole side.
    """
    return min(area, length * length / 4)


def _is_narrow_band(area: float, length: float) -> bool:
    """Whether it is four times as long as it is wide, or more."""
    return _continuation(area, length) == area


@borrowing
def _left_of_own_face(
    tallies: Array, cells: Array, face: int, others: int, overflow: float, outside_weight: float, bulge_weight: float
) -> float:
    """`overflow` is the length along which it runs on past the model's outline."""
    left = max(cells[face] - _explained(tallies, face) - tallies[face, THROUGH] - others, 0)
    in_front = min(left, tallies[face, HIDDEN])
    excused = (1 - bulge_weight) * min(in_front, tallies[face, BULGE])
    return in_front - excused + outside_weight * _continuation(left - in_front, overflow)


@borrowing
def _joined_length(border: Border, face: int, own_face: int, contacts: Contacts) -> float:
    """How much of a border joins an unexplained face to one of the model's, as parts of one object.

    What a part lies on meets the part's wall in a concave edge, as a flange would. Even a gap between them passes for
    such an edge if the wall is seen at a grazing angle. So a face beneath the model is joined only along as many cells
    as both it and the wall have below the foot, which is where the wall truly goes on down to it.

    In a stack, the walls beneath the model continue its own, so a convex edge joins only the share that is beside it.
    """
    side, beneath = contacts.side[face], contacts.beneath[face]
    if border.kind == CONCAVE and beneath > side:
        return min(border.length, contacts.below_foot[own_face], contacts.below_foot[face])
    if border.kind == CONVEX and contacts.tops_a_stack and beneath > 0:
        return border.length * side / (side + beneath)
    return border.length


@host
def unexplained_cells(
    tallies: Array, fit: Assessment, cells: Array, borders: Borders, others: Array, contacts: Contacts
) -> float:
    """What a fit should explain and does not. For each face, `others` are the cells that other objects explain.

    That is the rest of its own faces; any group of faces that borders chiefly on them, as a boss does and a neighbour
    does not; any that runs along its side in a narrow band, as a flange does; and any that continues them over a convex
    edge. In a heap there are scraps of buried parts all round every part, so there a group counts only if it stands on
    the model, wholly within its outline; or if it borders chiefly on a coarse match and continues it, since a stretch
    of many things would give that match. A convex edge alone says little there: a sensor that smooths its depths rounds
    the step down to any neighbour into one. What the model lies on, as `contacts` show, does not count.
    """
    count, total = len(cells), 0.0
    own, left = np.zeros(count, np.bool_), np.zeros(count)
    for face in range(FIRST_FACE, count):
        own[face] = _is_own(tallies, cells, face, fit.matched)
        if own[face]:
            overflow = max(tallies[face, OVERFLOW] - contacts.tops_a_stack * contacts.beneath[face], 0.0)
            total += _left_of_own_face(
                tallies, cells, face, others[face], overflow, fit.outside_weight, fit.bulge_weight
            )
        elif _is_unexplained(tallies, cells, face, others[face]):
            total += fit.bulge_weight * tallies[face, BULGE]
            left[face] = max(cells[face] - _explained(tallies, face) - others[face] - tallies[face, BULGE], 0)
    if not left.any():  # then nothing that is on a face can be what hides it
        return total + max(tallies[LOOSE, HIDDEN] - others[LOOSE], 0)

    groups = np.arange(count)
    for i in range(len(borders)):
        if borders[i].kind != JUMP and left[borders[i].first] and left[borders[i].second]:
            unite(groups, borders[i].first, borders[i].second)
    area, in_front, over, contact = np.zeros(count), np.zeros(count), np.zeros(count), np.zeros(count)
    for face in range(count):
        if left[face]:
            group = find_root(groups, face)
            area[group] += left[face]
            contact[group] += contacts.side[face]
            in_front[group] += min(tallies[face, HIDDEN], left[face])
            over[group] += tallies[face, HIDDEN] + tallies[face, WITHIN] + tallies[face, THROUGH]
    whole_border, on_model = np.zeros(count), np.zeros((count, 3))
    for i in range(len(borders)):
        border = borders[i]
        for face, other in ((border.first, border.second), (border.second, border.first)):
            if left[face] and find_root(groups, face) != find_root(groups, other):
                whole_border[find_root(groups, face)] += border.length
                joined = _joined_length(border, face, other, contacts) if own[other] else 0.0
                on_model[find_root(groups, face), border.kind] += joined
    touching_area = 0.0  # shadows and curvature can break one flange into many short groups
    for group in range(count):
        touching_area += area[group] * (contact[group] > 0)
    is_broken_flange = _is_narrow_band(touching_area, contact.sum())
    in_a_heap = cells.sum() > parameters.HEAP * (fit.matched + total)
    for group in range(count):
        if not area[group]:
            continue
        # The table of borders lacks those on missing returns, so the area gives a least length.
        border_length = max(whole_border[group], 3 * math.sqrt(area[group]))
        weighted = in_front[group] + fit.outside_weight * (area[group] - in_front[group])
        attached = on_model[group, CONCAVE] + on_model[group, CONVEX]
        if in_a_heap:
            stands_on_it = (
                in_front[group] > 0.9 * area[group] and on_model[group, CONCAVE] >= parameters.ATTACHED * border_length
            )
            if stands_on_it:
                total += weighted
            elif fit.blurred > parameters.CLEAR_BLUR and attached >= parameters.ATTACHED * border_length:
                total += _continuation(weighted, min(on_model[group, CONVEX], contact[group]))
            continue
        if over[group] > 0.7 * area[group]:  # a pin or the floor of a blind hole shows only jumps
            attached += on_model[group, JUMP] / 2
        is_flange = _is_narrow_band(area[group], contact[group]) or (is_broken_flange and contact[group] > 0)
        if is_flange or attached >= parameters.ATTACHED * border_length:
            total += weighted
        else:
            total += _continuation(weighted, on_model[group, CONVEX])
    return total
