"""The Bayesian attributed hypergraph: every formation that was weighed, with its evidence and what it rests on."""

import itertools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gpurange.common.lazy import lazy
from gpurange.errors import InputError
from gpurange.grouping import hypergraph_files
from gpurange.grouping.hyperedges import Hyperedge, Key, status_of
from gpurange.grouping.wording import in_words, rival_in_words
from gpurange.io.writing import write_files

_DOUBTFUL = 0.95  # evidence that is surer than this is not worth naming


class Doubt(NamedTuple):
    """One thing that holds a belief down."""

    certainty: float
    """From 0 to 1: the belief can be no higher than this on its account."""
    words: str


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

    def doubts(self, formation: str, faces: Iterable[int]) -> list[Doubt]:
        """The evidence that holds a belief down, in words and millimetres, the weakest first."""
        key = formation, tuple(faces)
        if key not in self:
            raise InputError(f"there is no {formation!r} over the faces {key[1]}; check the name against the network")
        return sorted(dict.fromkeys(self._doubts(self[key])), key=lambda doubt: doubt.certainty)

    def explain(self, formation: str, faces: Iterable[int]) -> str:
        """A belief, and a line for each of its `doubts`."""
        faces = tuple(faces)
        lines = [f"{words} (certainty {certainty:.2f})" for certainty, words in self.doubts(formation, faces)]
        edge = self[formation, faces]
        return "\n  ".join([f"{edge}: {edge.belief:.2f}", *(lines or ["no evidence holds it down"])])

    def to_dot(self, faces: Iterable[int] | None = None) -> str:
        """For Graphviz: all of it, or the network instance of some faces."""
        chosen = None if faces is None else tuple(sorted(faces))
        if chosen is not None and chosen not in self.instances:
            raise InputError(f"the faces {chosen} are no pair, triple or group; give one of the keys of .instances")
        edges = self.hyperedges if chosen is None else self.instances[chosen]
        return hypergraph_files.hyperedges_dot(self.network, edges)

    def connections_to_dot(self) -> str:
        """For Graphviz: the faces, and the connections between neighbours."""
        return hypergraph_files.connections_dot(self.network, self._by_key, self.connections)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As .json, which `load` reads back whole, or as .dot."""
        write_files({Path(path): self.encoded(hypergraph_files.check_hypergraph_path(Path(path)))})

    def encoded(self, suffix: str) -> bytes:
        """The bytes of a file with this ending."""
        return (self.to_dot() if suffix == ".dot" else hypergraph_files.to_json(self.network, self.hyperedges)).encode()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Hypergraph":
        """Read a .json file that `save` wrote, in this release or an earlier one."""
        return cls(*hypergraph_files.read(Path(path)))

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

    def _doubts(self, edge: Hyperedge) -> Iterator[Doubt]:
        """From its own evidence, from the parents that it needs, and from those that rule it out."""
        for finding in edge.evidence:
            if finding.certainty < _DOUBTFUL:
                yield Doubt(finding.certainty, in_words(edge, finding))
        lacking = edge.any if all(self[key].belief < _DOUBTFUL for key in edge.any) else ()
        for key in itertools.chain(edge.all, lacking):
            if self[key].belief < _DOUBTFUL:
                yield from self._doubts(self[key])
        for rival in map(self.__getitem__, edge.unless):
            if 1 - rival.belief < _DOUBTFUL:
                yield Doubt(1 - rival.belief, rival_in_words(rival))
