"""A network applied to one scene: each formation's evidence and beliefs as arrays, and the hypergraph of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.errors import InputError
from gpurange.grouping import inference
from gpurange.grouping.compatibility import s_curve
from gpurange.grouping.face_sets import Groups, Pairs, Triples, find_triples
from gpurange.grouping.hyperedges import Finding, Hyperedge, Key
from gpurange.grouping.hypergraph import Hypergraph
from gpurange.grouping.inference import SIZES, Event, Positions
from gpurange.grouping.joining import find_groups
from gpurange.grouping.network import Evidence, Formation, Network
from gpurange.grouping.planes import Planes
from gpurange_kernels.runtime.language import Array

_PAIRS_OF_TRIPLE: list[Positions] = [(0, 1), (0, 2), (1, 2)]


class Beliefs:
    """Everything is computed when it is first asked for, and for all instances of a formation at once."""

    def __init__(self, network: Network, pairs: Pairs) -> None:
        self.network, self.pairs = network, pairs
        self._values: dict[tuple[str, str], Array] = {}
        self._probabilities: dict[str, Array] = {}
        self._beliefs: dict[str, Array] = {}

    @lazy
    def triples(self) -> Triples:
        return find_triples(self.pairs)

    @lazy
    def groups(self) -> Groups:
        return find_groups(self.pairs, self.of_pairs("continuous"))

    @lazy
    def surfaces(self) -> tuple[list[Positions], Planes]:
        """The faces and planes of the groups, and after them of the flat faces that are in none."""
        alone = self.pairs.planes.flat
        alone[[label - 1 for faces in self.groups.faces for label in faces]] = False
        faces = [*self.groups.faces, *((row + 1,) for row in np.flatnonzero(alone).tolist())]
        return faces, self.groups.planes.followed_by(self.pairs.planes[alone])

    def of_pairs(self, name: str) -> Array:
        """A formation that the network does not declare is never believed."""
        return self.of(name) if name in self.network.formations else np.zeros(len(self.pairs))

    def of(self, name: str) -> Array:
        if name not in self._beliefs:
            self._beliefs[name] = np.clip(self._infer(self.network.formations[name]), 0, 1)
        return self._beliefs[name]

    def of_links(self, name: str) -> Array:
        """For each group, the belief that a formation holds on all the pairs that join it."""
        link, beliefs = inference.polynomial(self.network, name, (0, 1)), []
        for rows in self.groups.links:
            row_of: dict[Positions, int] = {tuple(self.pairs.faces[row].tolist()): row for row in rows}

            def probability(event: Event, row_of: dict[Positions, int] = row_of) -> float:
                row = event.faces[0] - 1 if len(event.faces) == 1 else row_of[event.faces]
                return self._probability(event.formation)[row]

            beliefs.append(inference.all_of_tree(link, [(a, b) for a, b in row_of], probability))
        return np.array(beliefs)

    @lazy
    def hypergraph(self) -> Hypergraph:
        edges = [edge for formation in self.network.formations.values() for edge in self._hyperedges(formation)]
        return Hypergraph(self.network.name, tuple(edges))

    def _infer(self, formation: Formation) -> Array:
        if formation.over == "group":
            return self._probability(formation.name) * self.of_links(formation.all[0])
        positions = tuple(range(SIZES[formation.over]))
        instances = self._instances(formation.over)

        def probability(event: Event) -> Array:
            """The event's probability in each instance: it is of the instance itself, of a face, or of a pair."""
            probabilities = self._probability(event.formation)
            if event.faces == positions:
                return probabilities
            if len(event.faces) == 1:
                return probabilities[instances.faces[:, event.faces[0]] - 1]
            return probabilities[instances.pairs[:, _PAIRS_OF_TRIPLE.index(event.faces)]]

        terms = inference.polynomial(self.network, formation.name, positions)
        return inference.expectation(terms, probability) + np.zeros(len(instances))

    def _instances(self, scope: str) -> Any:
        return self.pairs.planes if scope == "face" else getattr(self, f"{scope}s")

    def _probability(self, name: str) -> Array:
        """The probability of a formation where its parents allow it."""
        if name not in self._probabilities:
            formation = self.network.formations[name]
            probability = np.ones(len(self._instances(formation.over)))
            for test in formation.evidence:
                probability *= s_curve(self._value(test, formation.over), test.full, test.zero)
            self._probabilities[name] = probability
        return self._probabilities[name]

    def _value(self, test: Evidence, scope: str) -> Array:
        if (test.name, scope) not in self._values:
            instances = self._instances(scope)
            values = np.asarray(test.function(instances))
            if values.shape != (len(instances),) or values.dtype.kind not in "fiub" or np.isnan(values).any():
                raise InputError(
                    f"the compatibility function {test.name!r} must return {len(instances)} numbers, one a {scope} "
                    f"and none of them NaN; it returned {values.dtype} of shape {values.shape}"
                )
            self._values[test.name, scope] = values.astype(float)
        return self._values[test.name, scope]

    def _hyperedges(self, formation: Formation) -> Iterator[Hyperedge]:
        """Most triples are no formation at all, and those are left out."""
        scope, beliefs = formation.over, self.of(formation.name).tolist()
        faces, attributes = self._described(scope)
        findings = [self._findings(test, scope) for test in formation.evidence]
        for row in self._possible_triples if scope == "triple" else range(len(faces)):
            labels = tuple(faces[row])
            evidence = tuple(of_test[row] for of_test in findings)
            described = {name: values[row] for name, values in attributes.items()}
            every, some, none = self._basis(formation, row, labels)
            yield Hyperedge(formation.name, labels, beliefs[row], evidence, every, some, none, described)

    def _findings(self, test: Evidence, scope: str) -> list[Finding]:
        """One for each instance."""
        values = self._value(test, scope)
        certainties = s_curve(values, test.full, test.zero)
        return [
            Finding(test.name, value, certainty, test.full, test.zero)
            for value, certainty in zip(values.tolist(), certainties.tolist(), strict=True)
        ]

    @lazy
    def _possible_triples(self) -> list[int]:
        beliefs = [self.of(name) for name, formation in self.network.formations.items() if formation.over == "triple"]
        return np.flatnonzero(np.any(beliefs, axis=0)).tolist()

    def _basis(self, formation: Formation, row: int, labels: Positions) -> tuple[tuple[Key, ...], ...]:
        """The keys of a hyperedge's parents: those of `all`, of `any` and of `unless`."""
        if formation.over == "group":
            links = self.pairs.faces[self.groups.links[row]].tolist()
            return tuple((formation.all[0], tuple(pair)) for pair in links), (), ()
        roles = formation.all, formation.any, formation.unless
        return tuple(tuple(inference.parents(self.network, names, labels)) for names in roles)

    def _described(self, scope: str) -> tuple[list[Any], dict[str, list[Any]]]:
        """The labels and the attributes of each instance."""
        if scope == "pair":
            attributes = {name: getattr(self.pairs, name).tolist() for name in ("angle", "seam", "front", "step")}
            for name in ("seen_gap", "meeting_gap", "hidden_gap"):  # JSON has no infinity
                attributes[name] = [None if gap == np.inf else gap for gap in getattr(self.pairs, name).tolist()]
            return self.pairs.faces.tolist(), attributes
        if scope == "triple":
            return self.triples.faces.tolist(), {
                name: getattr(self.triples, name).tolist() for name in ("vertex", "reach")
            }
        planes = self.pairs.planes if scope == "face" else self.groups.planes
        faces = [(label + 1,) for label in range(len(planes))] if scope == "face" else self.groups.faces
        names = "centroid", "normal", "area", "rms", "noise"
        return faces, {name: getattr(planes, name).tolist() for name in names}
