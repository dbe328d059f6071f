"""Several objects in one silhouette: name one, remove the patches that gave its major evidence, and repeat."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.evidence import Verdict, weigh
from gpurange.recognition.library import Library
from gpurange.recognition.representation import Representation
from gpurange.recognition.rules import MAJOR
from gpurange_kernels.runtime.language import Array


class FaceGroup(NamedTuple):
    verdict: Verdict
    faces: Array


def separate(seen: Representation, library: Library) -> list[FaceGroup]:
    """Share out the faces: a group for each named object, then a rejected one for what none of them accounts for."""
    named: list[FaceGroup] = []
    rest = seen
    while (verdict := weigh(rest, library)).objection is None:
        named.append(FaceGroup(verdict, _evidence_faces(verdict, library)))
        rest = rest.without(named[-1].faces)
        if not len(rest.faces):
            return named
    if not named:
        return [FaceGroup(verdict, seen.faces)]
    owners = _owners(seen, rest, named, library)
    groups = [FaceGroup(c.verdict, np.union1d(c.faces, rest.faces[owners == index])) for index, c in enumerate(named)]
    return [*groups, FaceGroup(verdict, rest.faces[owners < 0])] if (owners < 0).any() else groups


def _reach(verdict: Verdict, library: Library) -> float:
    return parameters.OVERSIZE * library.objects[verdict.ranking[0]].diameter


def _evidence_faces(verdict: Verdict, library: Library) -> Array:
    """The faces of one copy of the object: its largest instance of major evidence, and what can go with that."""
    seen, (fired, instances), reach = verdict.seen, verdict.matches, _reach(verdict, library)
    within_reach = seen.pair.max_distance <= reach
    major = fired & (library.weights[verdict.ranking[0]] == MAJOR)
    pairs = instances[major[instances[:, 0]] & (instances[:, 1] >= 0), 1:]
    if not len(pairs) or (np.isfinite(reach) and within_reach.all()):
        return seen.faces
    pairs = pairs[np.argsort(-seen.patch.area[pairs].sum(1), kind="stable")]
    claimed = set(pairs[0].tolist())
    for pair in pairs[1:].tolist():
        if within_reach[np.ix_(pair, list(claimed))].all():
            claimed.update(pair)
    while np.isfinite(reach):  # two objects do not meet in a convex edge
        attached = (seen.pair.boundary_angle[list(claimed)] > 0).any(0) & within_reach[list(claimed)].all(0)
        if not (new := set(np.flatnonzero(attached).tolist()) - claimed):
            break
        claimed.add(min(new))
    return seen.faces_in(np.array(list(claimed)))


def _owners(seen: Representation, rest: Representation, named: list[FaceGroup], library: Library) -> Array:
    """For each face left over, the nearest group whose object is large enough to hold it too, or -1."""
    nearest, farthest = _distances(seen, rest.faces, named)
    fitting = np.where(farthest <= [[_reach(group.verdict, library)] for group in named], nearest + farthest, np.inf)
    stray = np.isinf(fitting).all(0)
    owners = np.where(stray, nearest.argmin(0), fitting.argmin(0))
    if rest.patch.area[stray].sum() > parameters.LEFT_BY_RULES * seen.patch.area.sum() / len(named):
        owners[stray] = -1
    return owners


def _distances(seen: Representation, faces: Array, named: list[FaceGroup]) -> tuple[Array, Array]:
    """(groups, faces): the least and the greatest distance from each face to each group."""
    rows, pair = np.searchsorted(seen.faces, faces), seen.pair
    between = [np.ix_(rows, np.searchsorted(seen.faces, group.faces)) for group in named]
    nearest = np.array([pair.min_distance[pairs].min(1) for pairs in between])
    return nearest, np.array([pair.max_distance[pairs].max(1) for pairs in between])
