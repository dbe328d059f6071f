"""The Bayesian attributed hypergraph: every formation that was weighed, with its evidence and what it rests on."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.errors import InputError
from gpurange.grouping.parameters import CONNECTED, UNKNOWN
from gpurange_kernels.runtime.language import Array

_DOUBTFUL = 0.95  # evidence that is surer than this is not worth naming
_MOST_PARENTS = 24  # a table has 2 ** parents entries

Key = tuple[str, tuple[int, ...]]
"""A formation's name and the labels of its faces, rising."""


class Finding(NamedTuple):
    """The value of one compatibility function, and the certainty that its S-curve makes of it."""

    function: str
    value: float
    certainty: float
    full: float
    zero: float

    def __str__(self) -> str:
        value = f"{self.value:.3g}" if math.isfinite(self.value) else "unbounded"
        return f"{self.function} is {value}, which gives {self.certainty:.2f} (1 at {self.full:g}, 0 at {self.zero:g})"


@dataclass(frozen=True)
class Hyperedge:
    """One formation over some faces. There is one of each, however many network instances share it.

    Attributes
    ----------
    formation : str
        Its name in the network, such as "corner".
    faces : tuple of int
        Their labels, rising.
    belief : float
        From 0 to 1, the probability that it holds, given all the evidence on it and its ancestors.
    evidence : tuple of Finding
        The value and the certainty of each of its own compatibility functions.
    all, any, unless : tuple of (str, tuple of int)
        The keys of its parents: all must hold, at least one must, and none may.
    attributes : mapping
        What was measured of the faces, such as a pair's `angle`. Millimetres and degrees; borders are in pixels.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = -abs(np.indices((60, 80))[1] - 39.5)  # a roof
    >>> structure = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    >>> ridge = structure.hypergraph["corner", (1, 2)]
    >>> ridge.unless, round(ridge.attributes["angle"])
    ((('occlusion', (1, 2)),), 90)
    """

    formation: str
    faces: tuple[int, ...]
    belief: float
    evidence: tuple[Finding, ...]
    all: tuple[Key, ...]
    any: tuple[Key, ...]
    unless: tuple[Key, ...]
    attributes: Mapping[str, Any] = field(hash=False)
    states: ClassVar = (False, True)

    def __str__(self) -> str:
        return f"{self.formation} of face{'s' * (len(self.faces) > 1)} {', '.join(map(str, self.faces))}"

    @property
    def key(self) -> Key:
        return self.formation, self.faces

    @property
    def basis(self) -> tuple[Key, ...]:
        """Its parents."""
        return tuple(dict.fromkeys(self.all + self.any + self.unless))

    @property
    def probability(self) -> float:
        """That it holds, where its parents allow it."""
        return math.prod((finding.certainty for finding in self.evidence), start=1.0)

    @property
    def table(self) -> Array:
        """The probability that it holds, with an axis of the two `states` for each parent in `basis`."""
        basis = self.basis
        if len(basis) > _MOST_PARENTS:
            raise InputError(
                f"the table of a {self.formation} with {len(basis)} parents is too large; use .probability"
            )
        holds = dict(zip(basis, np.indices((2,) * len(basis), bool, sparse=True), strict=True))
        table = np.full((2,) * len(basis), self.probability)
        for allowed in (*(holds[key] for key in self.all), *(~holds[key] for key in self.unless)):
            table *= allowed
        return table * (sum(holds[key] for key in self.any) > 0) if self.any else table


@dataclass(frozen=True)
class Hypergraph:
    """Every formation that was weighed in one scan. Index it by a formation and its faces, in any order.

    Attributes
    ----------
    network : str
        The name of the network.
    hyperedges : tuple of Hyperedge
        Parents first.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = -abs(np.indices((60, 80))[1] - 39.5)  # a roof
    >>> structure = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    >>> print(structure.hypergraph["corner", (2, 1)])
    corner of faces 1, 2
    >>> structure.hypergraph.connections
    {(1, 2): 'connected'}
    """

    network: str
    hyperedges: tuple[Hyperedge, ...] = field(repr=False)

    def __len__(self) -> int:
        return len(self.hyperedges)

    def __iter__(self) -> Iterator[Hyperedge]:
        return iter(self.hyperedges)

    def __contains__(self, key: Key) -> bool:
        return (key[0], tuple(sorted(key[1]))) in self._by_key

    def __getitem__(self, key: Key) -> Hyperedge:
        return self._by_key[key[0], tuple(sorted(key[1]))]

    @lazy
    def instances(self) -> dict[tuple[int, ...], tuple[Hyperedge, ...]]:
        """The Bayesian network of each pair, triple and group: its own hyperedges and all that they rest on."""
        own: dict[tuple[int, ...], list[Key]] = {}
        for edge in self:
            if len(edge.faces) > 1:
                own.setdefault(edge.faces, []).append(edge.key)
        return {faces: self._ancestry(keys) for faces, keys in own.items()}

    @lazy
    def connections(self) -> dict[tuple[int, ...], str]:
        """Whether each pair of neighbours is "connected", "unknown" or "unconnected"."""
        joined: dict[tuple[int, ...], float] = {edge.faces: 0.0 for edge in self if len(edge.faces) == 2}
        for edge in self:
            if edge.formation in ("corner", "continuous"):
                joined[edge.faces] = max(joined.get(edge.faces, 0.0), edge.belief)
        return {faces: status_of(belief) for faces, belief in joined.items()}

    def explain(self, formation: str, faces: Iterable[int]) -> str:
        """A belief, and a line for each piece of evidence that holds it down, the weakest first."""
        key = formation, tuple(faces)
        if key not in self:
            raise InputError(f"there is no {formation!r} over the faces {key[1]}; check the name against the network")
        causes = sorted(dict.fromkeys(self._causes(self[key])), key=lambda cause: cause[0])
        lines = [words for _, words in causes] or ["no evidence holds it down"]
        return "\n  ".join([f"{self[key]}: {self[key].belief:.2f}", *lines])

    def to_dot(self, faces: Iterable[int] | None = None) -> str:
        """For Graphviz: all of it, or the network instance of some faces."""
        from gpurange.grouping.hypergraph_files import hyperedges_dot

        chosen = None if faces is None else tuple(sorted(faces))
        if chosen is not None and chosen not in self.instances:
            raise InputError(f"the faces {chosen} are no pair, triple or group; give one of the keys of .instances")
        return hyperedges_dot(self.network, self.hyperedges if chosen is None else self.instances[chosen])

    def connections_to_dot(self) -> str:
        """For Graphviz: the faces, and the connections between neighbours."""
        from gpurange.grouping.hypergraph_files import connections_dot

        return connections_dot(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As .json, which `load` reads back whole, or as .dot."""
        from gpurange.grouping.hypergraph_files import encoded
        from gpurange.io.writing import write_files

        write_files({Path(path): encoded(self, Path(path))})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Hypergraph":
        """Read a .json file that `save` wrote, in this release or an earlier one."""
        from gpurange.grouping.hypergraph_files import read

        return read(Path(path))

    @lazy
    def _by_key(self) -> dict[Key, Hyperedge]:
        return {edge.key: edge for edge in self}

    def _ancestry(self, keys: Iterable[Key]) -> tuple[Hyperedge, ...]:
        found: dict[Key, Hyperedge] = {}

        def visit(key: Key) -> None:
            if key not in found:
                for parent in self._by_key[key].basis:
                    visit(parent)
                found[key] = self._by_key[key]

        for key in keys:
            visit(key)
        return tuple(found.values())

    def _causes(self, edge: Hyperedge) -> Iterator[tuple[float, str]]:
        yield from ((f.certainty, f"{edge}: {f}") for f in edge.evidence if f.certainty < _DOUBTFUL)
        lacking = edge.any if all(self[key].belief < _DOUBTFUL for key in edge.any) else ()
        for key in itertools.chain(edge.all, lacking):
            if self[key].belief < _DOUBTFUL:
                yield from self._causes(self[key])
        for rival in map(self.__getitem__, edge.unless):
            if 1 - rival.belief < _DOUBTFUL:
                reasons = "".join(f"; {finding}" for finding in rival.evidence)
                yield 1 - rival.belief, f"{rival} rules it out with belief {rival.belief:.2f}{reasons}"


def status_of(belief: float) -> str:
    return "connected" if belief >= CONNECTED else "unknown" if belief >= UNKNOWN else "unconnected"
