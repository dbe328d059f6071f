"""Weighing the evidence for each object, and the decision to name one or to reject them all."""

import itertools
from typing import NamedTuple

import numpy as np

from gpurange.recognition.detection import Evidence
from gpurange.recognition.library import Library
from gpurange.recognition.matching import Matches
from gpurange.recognition.representation import Representation
from gpurange.recognition.rules import MAJOR
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

_TIE = 1e-9
_NONE = 1e-30  # in place of a sum of 0, whose ratios count as 0


class Verdict(NamedTuple):
    similarities: Array
    ranking: Array
    """The objects, the most similar first."""
    seen: Representation
    """As merged under the first one's hypothesis."""
    matches: Matches
    objection: str | None
    """Why the first is not accepted."""


class Weighing(NamedTuple):
    """The evidence for every object. The other fields are by merge angle."""

    similarities: Array
    merged: dict[float, Representation]
    matches: dict[float, Matches]

    def evidence_for(self, index: int, library: Library) -> tuple[Evidence, ...]:
        """The rules that fire for or against one object, the most favourable first."""
        angle = library.objects[index].merge_angle
        merged, (fired, instances) = self.merged[angle], self.matches[angle]
        rules, weights, starts, faces = _by_weight(
            fired, instances, library.weights[index], merged.faces, merged.patch_of
        )
        labels, bounds = faces.tolist(), itertools.pairwise(starts.tolist())
        found = zip(rules.tolist(), weights.tolist(), bounds, strict=True)
        return tuple([Evidence(library.rules[rule], weight, tuple(labels[a:b])) for rule, weight, (a, b) in found])


def similarity(weights: Array, fired: Array, all_support: Array | None = None) -> Array:
    """Hoffman's tau, from -1 to 1, over the last axis: 1 when all supporting and no refuting evidence is observed.

    Given `all_support`, the sum of the squares of all the positive weights, rules that did not fire may be left out.
    """
    support, refutation = np.maximum(weights, 0) ** 2, np.minimum(weights, 0) ** 2
    seen_for, seen_against = np.vecdot(support, fired), np.vecdot(refutation, fired)
    seen = np.maximum(seen_for + seen_against, _NONE)
    all_support = support.sum(-1) if all_support is None else all_support
    return seen_for / np.sqrt(np.maximum(seen * all_support, _NONE)) - seen_against / seen


def weigh_all(seen: Representation, library: Library) -> Weighing:
    merged, matches, similarities = {}, {}, np.empty(len(library.objects))
    for angle, objects in library.by_merge_angle.items():
        merged[angle] = seen.merged(angle)
        matches[angle] = library.conditions.match(merged[angle])
        weights = library.weights[:, matches[angle].fired][objects]
        similarities[objects] = similarity(weights, np.ones(weights.shape[1]), library.support[objects])
    return Weighing(similarities, merged, matches)


def evidence_for(index: int, seen: Representation, library: Library) -> tuple[Evidence, ...]:
    return weigh_all(seen, library).evidence_for(index, library)


def weigh(seen: Representation, library: Library) -> Verdict:
    similarities, merged, matches = weigh_all(seen, library)
    angles, ranking = [known.merge_angle for known in library.objects], np.argsort(-similarities, kind="stable")
    has_major = (np.array([matches[angle].fired for angle in angles]) & (library.weights == MAJOR)).any(1)
    objection = _objection([library.names[index] for index in ranking], similarities[ranking], has_major[ranking])
    return Verdict(similarities, ranking, merged[angles[ranking[0]]], matches[angles[ranking[0]]], objection)


@host
def _by_weight(
    fired: Array, instances: Array, weights: Array, faces: Array, patch_of: Array
) -> tuple[Array, Array, Array, Array]:
    """The rules that count and their weights, the greatest first; and end to end, the faces that satisfied each."""
    satisfied = np.zeros((len(fired), len(faces) + 1), np.bool_)  # by patch; the last is for the silhouette's -1
    for i in range(len(instances)):
        satisfied[instances[i, 0], instances[i, 1]] = satisfied[instances[i, 0], instances[i, 2]] = True
    rules = np.array([rule for rule in range(len(fired)) if fired[rule] and weights[rule] != 0], np.int64)
    rules = rules[np.argsort(-weights[rules], kind="mergesort")]
    starts, labels = np.zeros(len(rules) + 1, np.int64), np.empty(len(rules) * len(faces), np.int64)
    for i in range(len(rules)):
        starts[i + 1] = starts[i]
        for face in range(len(faces)):
            if satisfied[rules[i], patch_of[face]]:
                labels[starts[i + 1]] = faces[face]
                starts[i + 1] += 1
    return rules, weights[rules], starts, labels[: starts[-1]]


def _objection(names: list[str], similarities: Array, has_major: Array) -> str | None:
    if not has_major.any():
        return "no major evidence for any known object"
    if len(names) > 1 and similarities[0] - similarities[1] < _TIE:
        return f"the evidence fits {names[0]} and {names[1]} equally well"
    if not has_major[0]:
        return f"it is most like {names[0]}, but the major evidence is for {names[has_major.argmax()]}"
    return None
