"""Several objects in one silhouette: name one, remove the patches that gave its major evidence, and repeat."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.evidence import Verdict, weigh
from gpurange.recognition.library import Library
from gpurange.recognition.representation import AREA, BOUNDARY_ANGLE, MAX_DISTANCE, MIN_DISTANCE, Representation
from gpurange.recognition.rules import MAJOR
from gpurange_kernels.runtime.language import Array

_CRUMBS = 0.1  # of a named object's area: less than this left over is no further object
_SLACK = 1.1  # on a diameter, for noise and for pixels that went to the wrong side of a border


class Claim(NamedTuple):
    verdict: Verdict
    faces: Array


def separate(seen: Representation, library: Library) -> list[Claim]:
    """Share out the faces: a claim for each named object, then a rejected one for what none of them accounts for."""
    named: list[Claim] = []
    rest = seen
    while (verdict := weigh(rest, library)).objection is None:
        named.append(Claim(verdict, _evidence_faces(verdict, library)))
        rest = rest.without(named[-1].faces)
        if not len(rest.faces):
            return named
    if not named:
        return [Claim(verdict, seen.faces)]
    owners = _owners(seen, rest, named, library)
    claims = [Claim(c.verdict, np.union1d(c.faces, rest.faces[owners == index])) for index, c in enumerate(named)]
    return [*claims, Claim(verdict, rest.faces[owners < 0])] if (owners < 0).any() else claims


def _reach(verdict: Verdict, library: Library) -> float:
    return _SLACK * library.objects[verdict.ranking[0]].diameter


def _evidence_faces(verdict: Verdict, library: Library) -> Array:
    """The faces of one copy of the object: its largest instance of major evidence, and what can go with that."""
    seen, (fired, instances), reach = verdict.seen, verdict.matches, _reach(verdict, library)
    within_reach = seen.pairs[..., MAX_DISTANCE] <= reach
    major = fired & (library.weights[verdict.ranking[0]] == MAJOR)
    pairs = instances[major[instances[:, 0]] & (instances[:, 1] >= 0), 1:]
    if not len(pairs) or (np.isfinite(reach) and within_reach.all()):
        return seen.faces
    pairs = pairs[np.argsort(-seen.patches[pairs, AREA].sum(1), kind="stable")]
    claimed = set(pairs[0].tolist())
    for pair in pairs[1:].tolist():
        if within_reach[np.ix_(pair, list(claimed))].all():
            claimed.update(pair)
    while np.isfinite(reach):  # two objects do not meet in a convex edge
        attached = (seen.pairs[list(claimed), :, BOUNDARY_ANGLE] > 0).any(0) & within_reach[list(claimed)].all(0)
        if not (new := set(np.flatnonzero(attached).tolist()) - claimed):
            break
        claimed.add(min(new))
    return seen.faces_in(np.array(list(claimed)))


def _owners(seen: Representation, rest: Representation, named: list[Claim], library: Library) -> Array:
    """For each face left over, the nearest claim whose object is large enough to hold it too, or -1."""
    nearest, farthest = _distances(seen, rest.faces, named)
    fitting = np.where(farthest <= [[_reach(claim.verdict, library)] for claim in named], nearest + farthest, np.inf)
    stray = np.isinf(fitting).all(0)
    owners = np.where(stray, nearest.argmin(0), fitting.argmin(0))
    if rest.patches[stray, AREA].sum() > _CRUMBS * seen.patches[:, AREA].sum() / len(named):
        owners[stray] = -1
    return owners


def _distances(seen: Representation, faces: Array, named: list[Claim]) -> tuple[Array, Array]:
    """(claims, faces): the least and the greatest distance from each face to each claim."""
    rows = seen.pairs[np.searchsorted(seen.faces, faces)]
    between = [rows[:, np.searchsorted(seen.faces, claim.faces)] for claim in named]
    nearest = np.array([pairs[..., MIN_DISTANCE].min(1) for pairs in between])
    return nearest, np.array([pairs[..., MAX_DISTANCE].max(1) for pairs in between])
