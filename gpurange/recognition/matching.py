"""Which rules a representation satisfies, and by which patches."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpurange.recognition.representation import (
    PAIR_FEATURES,
    PATCH_FEATURES,
    SILHOUETTE_FEATURES,
    Representation,
)
from gpurange.recognition.rules import Bounds, Rule
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array

_AREA = list(PATCH_FEATURES).index("area")


class Matches(NamedTuple):
    fired: Array
    """(rules,) bool."""
    instances: Array
    """A row (rule, patch, patch) for each occurrence. A level-1 rule gives its patch twice, and a level-0 rule -1."""


class Conditions(NamedTuple):
    """The rules' conditions as arrays. Bounds are (rules, features, 2), NaN where a rule sets none."""

    levels: Array
    silhouette: Array
    face: Array
    other: Array
    pair: Array
    counts: Array
    owners: Array
    """The rule that each condition is of. The rules' own come first, and then those under their `also`."""

    @classmethod
    def of(cls, rules: Sequence[Rule]) -> "Conditions":
        owners = [*range(len(rules)), *(index for index, rule in enumerate(rules) for _ in rule.also)]
        rules = [*rules, *(further for rule in rules for further in rule.also)]
        return cls(
            np.array([rule.level for rule in rules]),
            _table((rule.silhouette for rule in rules), SILHOUETTE_FEATURES),
            _table((rule.face for rule in rules), PATCH_FEATURES),
            _table((rule.other for rule in rules), PATCH_FEATURES),
            _table((rule.pair for rule in rules), PAIR_FEATURES),
            np.array([rule.count for rule in rules], float),
            np.array(owners),
        )

    def match(self, seen: Representation) -> Matches:
        return _match(self, *map(np.ascontiguousarray, (seen.silhouette, seen.patches, seen.pairs)))


def _table(rows: Iterable[Bounds], features: dict[str, str]) -> Array:
    return np.array([[bounds.get(name, (np.nan, np.nan)) for name in features] for bounds in rows], float)


@host
def _match(rules: Conditions, silhouette: Array, patches: Array, pairs: Array) -> Matches:
    levels, outline, face, other, pair = rules.levels, rules.silhouette, rules.face, rules.other, rules.pair
    found = []
    for rule in range(len(levels)):
        if levels[rule] == 0:
            if _within(silhouette, outline[rule]):
                found.append((rule, -1, -1))
            continue
        least_area, greatest_area = face[rule, _AREA, 0], face[rule, _AREA, 1]  # which settles most at a glance
        for p in range(len(patches)):
            area = patches[p, _AREA]
            if area < least_area or area > greatest_area or not _within(patches[p], face[rule]):
                continue
            if levels[rule] == 1:
                found.append((rule, p, p))
                continue
            for q in range(len(patches)):
                if p != q and _within(patches[q], other[rule]) and _within(pairs[p, q], pair[rule]):
                    counted_already = q < p and _within(patches[q], face[rule]) and _within(patches[p], other[rule])
                    if not counted_already:
                        found.append((rule, p, q))
    rows, counts = np.empty((len(found), 3), np.int64), np.zeros(len(levels))
    for index, (condition, first, second) in enumerate(found):
        rows[index, 0], rows[index, 1], rows[index, 2] = rules.owners[condition], first, second
        counts[condition] += 1
    fired = np.ones(rules.owners.max() + 1, np.bool_)
    for condition in range(len(levels)):
        fired[rules.owners[condition]] &= rules.counts[condition, 0] <= counts[condition] <= rules.counts[condition, 1]
    return Matches(fired, rows)


@borrowing
def _within(features: Array, bounds: Array) -> bool:
    for column in range(len(features)):
        if not np.isnan(bounds[column, 0]) and not bounds[column, 0] <= features[column] <= bounds[column, 1]:
            return False
    return True
