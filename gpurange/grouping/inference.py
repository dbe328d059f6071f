"""Exact beliefs.

The networks are noisy gates: a hyperedge holds when its parents allow it and an event of its own occurs, whose
probability is the product of its certainties. The events are independent, so whether a hyperedge holds is a
multilinear polynomial in their indicators, and its belief is that polynomial at their probabilities. An event that is
reached by two paths counts once, because a 0 or 1 is its own square.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from gpurange.errors import InputError
from gpurange.grouping.network import Network

Positions = tuple[int, ...]
"""Which faces of an instance a hyperedge covers: (1,) is the second face, (0, 2) the first and third."""


class Event(NamedTuple):
    """The independent event of one hyperedge."""

    formation: str
    faces: Positions


Polynomial = dict[frozenset[Event], Any]
"""The coefficient of each product of events."""

SIZES = {"face": 1, "pair": 2, "triple": 3}
_ONE: Polynomial = {frozenset(): 1}
_MOST_TERMS = 4096  # each `any` or `unless` parent can double a polynomial


def parents(network: Network, names: Iterable[str], positions: Positions) -> list[tuple[str, Positions]]:
    """A parent over fewer faces than its child stands for each of its instances among them."""
    return [
        (name, some)
        for name in names
        for some in itertools.combinations(positions, SIZES[network.formations[name].over])
    ]


@functools.lru_cache(maxsize=512)
def polynomial(network: Network, name: str, positions: Positions) -> Polynomial:
    """The indicator that a formation holds on these faces of an instance."""
    formation = network.formations[name]
    every, some, none = (
        [polynomial(network, *parent) for parent in parents(network, names, positions)]
        for names in (formation.all, formation.any, formation.unless)
    )
    factors = [*every, *map(_negated, none)]
    if some:
        factors.append(_negated(_product(map(_negated, some))))  # at least one holds: not all of them fail
    return _product([{frozenset([Event(name, positions)]): 1}, *factors])


def expectation(terms: Polynomial, probability: Callable[[Event], Any]) -> Any:
    """`probability` gives a number for each event, or an array with one for each instance."""
    # Sorted, so that rounding does not depend on the order in which Python hashes names.
    return sum(math.prod(map(probability, sorted(events)), start=weight) for events, weight in terms.items())


def all_of_tree(link: Polynomial, pairs: list[tuple[int, int]], probability: Callable[[Event], float]) -> float:
    """The belief that `link` holds on every pair of a tree of faces, by variable elimination from the leaves.

    `probability` is given events that name their faces by label.
    """
    neighbours = defaultdict(list)
    for a, b in pairs:
        neighbours[a].append(b)
        neighbours[b].append(a)
    walk = [(pairs[0][0], 0)]  # each face and its parent, breadth first; the root's parent is 0
    for face, parent in walk:
        walk += [(other, face) for other in neighbours[face] if other != parent]
    below: dict[int, Polynomial] = defaultdict(lambda: _ONE)
    for face, parent in reversed(walk):
        terms = _product([_with_labels(link, sorted((face, parent))) if parent else _ONE, below[face]])
        below[parent] = _product([below[parent], _marginalised(terms, (parent,), probability)])
    return float(below[0].get(frozenset(), 0))


def _with_labels(terms: Polynomial, labels: list[int]) -> Polynomial:
    """The same polynomial, with each position in its events replaced by the label of the face there."""
    return {
        frozenset(Event(name, tuple(labels[position] for position in positions)) for name, positions in events): weight
        for events, weight in terms.items()
    }


def _marginalised(terms: Polynomial, kept: Positions, probability: Callable[[Event], float]) -> Polynomial:
    """The expectation over every event but those of the face `kept`."""
    left: Polynomial = defaultdict(float)
    for events, weight in terms.items():
        eliminated = [event for event in sorted(events) if event.faces != kept]
        left[events.difference(eliminated)] += weight * math.prod(map(probability, eliminated))
    return left


def _product(factors: Iterable[Polynomial]) -> Polynomial:
    result = _ONE
    for factor in factors:
        terms: Polynomial = defaultdict(int)
        for (first, x), (second, y) in itertools.product(result.items(), factor.items()):
            terms[first | second] += x * y
        result = {events: weight for events, weight in terms.items() if weight}
        if len(result) > _MOST_TERMS:
            raise InputError("a formation rests on too many 'any' and 'unless' parents for exact beliefs; use fewer")
    return result


def _negated(terms: Polynomial) -> Polynomial:
    return {events: -weight for events, weight in terms.items()} | {frozenset(): 1 - terms.get(frozenset(), 0)}
