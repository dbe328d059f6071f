"""Learning rules, weights and merge angles from views of every part."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpurange.recognition.known_objects import KnownObject
from gpurange.recognition.library import Library
from gpurange.recognition.matching import Conditions
from gpurange.recognition.representation import Representation
from gpurange.recognition.rules import BOUNDS, MAJOR, Bounds, Rule
from gpurange.recognition.teaching import parameters
from gpurange.recognition.teaching.proposing import propose, rounded
from gpurange_kernels.runtime.language import Array

_MERGE_ANGLES = (0.0, 15.0, 30.0)
_PROPOSALS, _RULES, _CONJUNCTIONS = 20, 8, 6  # of one part; the first two, of each kind
_LYING_RULES = 16


def learn(parts: Sequence[KnownObject]) -> Library:
    """Each part needs its `views`."""
    angles, proposals = zip(*(_best_hypothesis(part.views) for part in parts), strict=True)
    parts = [dataclasses.replace(part, merge_angle=angle) for part, angle in zip(parts, angles, strict=True)]
    everyones = [rule for some in proposals for rule in some]
    views = [view.merged(part.merge_angle) for part in parts for view in part.views]
    fired = _firing(everyones, views)
    part_of = np.repeat(np.arange(len(parts)), [len(part.views) for part in parts])
    shares = np.split(fired, np.cumsum([len(some) for some in proposals]))
    chosen = [_choose(some, shares[index], part_of, index) for index, some in enumerate(proposals)]
    rates = iter(_rates(_firing([rule for some in chosen for rule in some], views), part_of))
    names, rules = [part.name for part in parts], []
    for index, some in enumerate(chosen):
        for number, rule in enumerate(some, 1):
            weights = _weights(next(rates), index, names)
            rules.append(dataclasses.replace(rule, name=f"{names[index]} {number}, {rule.name}", weights=weights))
        rules.append(_too_large(parts[index]))
    return Library(tuple(parts), tuple(rules))


def _best_hypothesis(views: Sequence[Representation]) -> tuple[float, list[Rule]]:
    """The merge angle under which a view's faces are most often found again in the others, and its best proposals."""
    best: tuple[float, float, list[Rule], Array] | None = None
    for angle in _MERGE_ANGLES:
        merged = [view.merged(angle) for view in views]
        proposals = [rule for view in merged for rule in propose(view)]
        fired = _firing(proposals, merged)
        repeats = float(
            np.mean([count for rule, count in zip(proposals, fired.sum(1), strict=True) if rule.level] or [0])
        )
        if best is None or repeats > 1.1 * best[0]:  # merging loses detail, so it has to pay
            best = repeats, angle, proposals, fired
    assert best is not None
    _, angle, proposals, fired = best
    kept = [
        kind[i]
        for kind in _kinds(proposals)
        for i in _cover(fired[kind], np.ones(len(kind)), _PROPOSALS, parameters.FADING)
    ]
    return angle, [proposals[i] for i in kept]


def _kinds(proposals: Sequence[Rule]) -> list[Array]:
    names = np.array([rule.name for rule in proposals])
    return [np.flatnonzero(names == name) for name in dict.fromkeys(names.tolist())]


def _firing(rules: Sequence[Rule], views: Sequence[Representation]) -> Array:
    """(rules, views)."""
    conditions = Conditions.of(rules)
    return np.stack([conditions.match(view).fired for view in views], 1)


def _rates(fired: Array, part_of: Array) -> Array:
    """(rules, parts): the share of each part's views in which each rule fires."""
    counts = np.bincount(part_of)
    return np.add.reduceat(fired, counts.cumsum() - counts, 1, dtype=int) / counts


def _cover(fired: Array, values: Array, most: int, fading: float = 0.0) -> list[int]:
    """Greedily, the rules of the most value that between them cover the views: once, or with `fading` several times."""
    needs, left, chosen = np.ones(fired.shape[1]), values.copy(), list[int]()
    while (
        len(chosen) < most
        and len(left)
        and (gains := fired @ needs * left).max() > parameters.LEAST_GAIN * values.max()
    ):
        chosen.append(best := int(gains.argmax()))
        needs[fired[best]] *= fading
        left[best] = 0
    return chosen


def _choose(proposals: list[Rule], fired: Array, part_of: Array, part: int) -> list[Rule]:
    """The most telling conditions of each kind, then pairs of them for the views that have no major evidence."""
    own, rates, chosen = part_of == part, _rates(fired, part_of), []
    purity, repeated = rates[:, part] / rates.sum(1), fired[:, own].sum(1) > 1
    for kind in _kinds(proposals):
        lying = "height" in proposals[kind[0]].silhouette  # a way of lying counts even if it was simulated only once
        values, most = (purity[kind], _LYING_RULES) if lying else ((purity * repeated)[kind], _RULES)
        chosen += kind[_cover(fired[kind][:, own], values, most)].tolist()
    shared = [i for i in chosen if purity[i] < 1]
    lacking = own & (fired[[i for i in chosen if i not in shared]].sum(0) == 0)
    pairs = [(i, j) for i, j in itertools.combinations(shared, 2) if not (fired[i] & fired[j] & ~own).any()]
    both = np.array([fired[i] & fired[j] for i, j in pairs], bool).reshape(-1, len(own))
    joint = _cover(both[:, lacking], 1.0 * (both.sum(1) > 1), _CONJUNCTIONS)
    conjunctions = [_both(*(proposals[i] for i in pairs[k])) for k in joint]
    return _without_repeats([proposals[i] for i in chosen], rates[chosen] > 0) + conjunctions


def _without_repeats(rules: list[Rule], shown: Array) -> list[Rule]:
    """Rules that say nearly the same, and that the same parts show, become one that spans them."""
    groups: dict[int, Rule] = {}
    for i, rule in enumerate(rules):
        first = next((j for j in groups if (shown[i] == shown[j]).all() and _are_alike(rules[j], rule)), i)
        groups[first] = _spanning(groups.get(first, rule), rule)
    return list(groups.values())


def _are_alike(first: Rule, second: Rule) -> bool:
    """Whether they bound the same features, and of each the middle of one's interval is in the other's."""
    pairs = [(getattr(first, key), getattr(second, key)) for key in BOUNDS]
    return first.name == second.name and all(
        ours.keys() == theirs.keys() and all(low <= sum(theirs[name]) / 2 <= high for name, (low, high) in ours.items())
        for ours, theirs in pairs
    )


def _spanning(first: Rule, second: Rule) -> Rule:
    def span(ours: Bounds, theirs: Bounds) -> Any:
        return {name: (min(low, theirs[name][0]), max(high, theirs[name][1])) for name, (low, high) in ours.items()}

    return dataclasses.replace(first, **{key: span(getattr(first, key), getattr(second, key)) for key in BOUNDS})


def _both(first: Rule, second: Rule) -> Rule:
    return dataclasses.replace(first, name=f"{first.name} with {second.name}", also=(second,))


def _weights(rates: Array, part: int, names: list[str]) -> dict[str, float]:
    """Major if no other part ever shows it; for any part that shows it often; against any that never does."""
    weights = np.where(rates == 0, -0.5, np.where(rates >= rates[part] / 4, 0.5, 0))
    weights[part] = MAJOR if np.count_nonzero(rates) == 1 else 0.5
    return {name: weight for name, weight in zip(names, weights.tolist(), strict=True) if weight}


def _too_large(part: KnownObject) -> Rule:
    span = {"span": (rounded(parameters.TOO_LONG * part.diameter), math.inf)}
    return Rule(f"too large for {part.name}", 0, {part.name: -1.0}, silhouette=span)
