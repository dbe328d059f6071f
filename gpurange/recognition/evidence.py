"""Weighing the evidence for each object, and the decision to name one or to reject them all."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.detection import Evidence
from gpurange.recognition.library import Library
from gpurange.recognition.matching import Matches
from gpurange.recognition.representation import Representation
from gpurange.recognition.rules import MAJOR
from gpurange_kernels.runtime.language import Array

_TIE = 1e-9


class Verdict(NamedTuple):
    similarities: Array
    ranking: Array
    """The objects, the most similar first."""
    seen: Representation
    """As merged under the first one's hypothesis."""
    matches: Matches
    objection: str | None
    """Why the first is not accepted."""


def similarity(weights: Array, fired: Array, all_support: Array | None = None) -> Array:
    """Hoffman's tau, from -1 to 1, over the last axis: 1 when all supporting and no refuting evidence is observed.

    Given `all_support`, the sum of the squares of all the positive weights, rules that did not fire may be left out.
    """
    support, refutation = np.maximum(weights, 0) ** 2, np.minimum(weights, 0) ** 2
    seen_for, seen_against = (support * fired).sum(-1), (refutation * fired).sum(-1)
    seen = seen_for + seen_against
    all_support = support.sum(-1) if all_support is None else all_support
    return _ratio(seen_for, np.sqrt(seen * all_support)) - _ratio(seen_against, seen)


def _ratio(above: Array, below: Array) -> Array:
    return above / np.where(below > 0, below, 1)


def evidence_for(index: int, seen: Representation, library: Library) -> tuple[Evidence, ...]:
    """The rules that fire for or against one object, the most favourable first."""
    merged, weights = seen.merged(library.objects[index].merge_angle), library.weights[index]
    fired, instances = library.conditions.match(merged)
    patches: dict[int, set[int]] = {rule: set() for rule in np.flatnonzero(fired & (weights != 0)).tolist()}
    for rule, *pair in instances.tolist():
        patches.get(rule, set()).update(pair)
    faces = list(zip(merged.faces.tolist(), merged.patch_of.tolist(), strict=True))
    evidence = (
        Evidence(library.rules[rule], float(weights[rule]), tuple(face for face, patch in faces if patch in some))
        for rule, some in patches.items()
    )
    return tuple(sorted(evidence, key=lambda item: -item.weight))


def similarities_of(seen: Representation, library: Library) -> Array:
    return weigh(seen, library).similarities


def weigh(seen: Representation, library: Library) -> Verdict:
    angles = [known.merge_angle for known in library.objects]
    merged = {angle: seen.merged(angle) for angle in set(angles)}
    matches = {angle: library.conditions.match(merged[angle]) for angle in merged}
    rules = np.flatnonzero(np.any([found.fired for found in matches.values()], 0))
    fired, weights = np.array([matches[angle].fired[rules] for angle in angles]), library.weights[:, rules]
    similarities = similarity(weights, fired, library.support)
    ranking = np.argsort(-similarities, kind="stable")
    has_major = (fired & (weights == MAJOR)).any(1)
    objection = _objection([library.names[index] for index in ranking], similarities[ranking], has_major[ranking])
    return Verdict(similarities, ranking, merged[angles[ranking[0]]], matches[angles[ranking[0]]], objection)


def _objection(names: list[str], similarities: Array, has_major: Array) -> str | None:
    if not has_major.any():
        return "no major evidence for any known object"
    if len(names) > 1 and similarities[0] - similarities[1] < _TIE:
        return f"the evidence fits {names[0]} and {names[1]} equally well"
    if not has_major[0]:
        return f"it is most like {names[0]}, but the major evidence is for {names[has_major.argmax()]}"
    return None
