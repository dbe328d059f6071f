"""Learning evidence rules and their weights from views of every part.

Each view proposes rules that bound what was measured in it. A part keeps a few that fire in most of its own views and
in few of the others' views. A rule's weight for a part follows from how often it fires on that part.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpurange.recognition.known_objects import KnownObject
from gpurange.recognition.library import Library
from gpurange.recognition.matching import Conditions
from gpurange.recognition.parameters import OVERSIZE
from gpurange.recognition.representation import Representation
from gpurange.recognition.rules import BOUNDS, MAJOR, Bounds, Rule
from gpurange.recognition.teaching.proposing import propose, rounded
from gpurange_kernels.runtime.language import Array

_PROPOSALS, _RULES, _CONJUNCTIONS = 20, 8, 6  # of one part; the first two, of each kind
_LYING_RULES = 16


def learn(parts: Sequence[KnownObject]) -> Library:
    """Each part needs its `views`."""
    parts = [dataclasses.replace(part, merge_angle=0.0) for part in parts]  # those of an older library may have one
    proposals = [_best_proposals(part.views) for part in parts]
    everyones = [rule for some in proposals for rule in some]
    views = [view for part in parts for view in part.views]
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


def _best_proposals(views: Sequence[Representation]) -> list[Rule]:
    """Of each kind, a few that between them fire in the most views."""
    proposals = [rule for view in views for rule in propose(view)]
    fired, best = _firing(proposals, views), list[int]()
    for kind in _kinds(proposals):
        best += kind[_cover(fired[kind], np.ones(len(kind)), _PROPOSALS)].tolist()
    return [proposals[i] for i in best]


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


def _cover(fired: Array, values: Array, most: int) -> list[int]:
    """A greedy set cover: each next rule has the greatest value times the views that no earlier one fires in."""
    uncovered, chosen = np.ones(fired.shape[1]), list[int]()
    while len(chosen) < most and (gains := fired @ uncovered * values).any():
        chosen.append(int(gains.argmax()))
        uncovered[fired[chosen[-1]]] = 0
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
    span = {"span": (rounded(OVERSIZE * part.diameter), math.inf)}
    return Rule(f"too large for {part.name}", 0, {part.name: -1.0}, silhouette=span)
