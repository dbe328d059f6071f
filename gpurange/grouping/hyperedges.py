"""One formation over some faces, with its evidence and what it rests on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpurange.errors import InputError
from gpurange.grouping.parameters import CONNECTED, UNKNOWN
from gpurange_kernels.runtime.language import Array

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


def status_of(belief: float) -> str:
    return "connected" if belief >= CONNECTED else "unknown" if belief >= UNKNOWN else "unconnected"
