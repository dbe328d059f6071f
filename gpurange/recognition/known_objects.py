"""What a library holds, apart from what it can do: the plain records that its files are read into."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpurange.recognition.models import Model
from gpurange.recognition.representation import Representation
from gpurange.recognition.rules import Rule
from gpurange.variation.good_scans import GoodScans
from gpurange_kernels.runtime.language import Array, Vector

_SIDES = {f"{sign}{axis}": float(f"{sign}1") * np.eye(3)["xyz".index(axis)] for axis in "xyz" for sign in "+-"}


class LeftOut(NamedTuple):
    """A sample scan that was not used."""

    scan: int
    """Its index in the list that was taught."""
    reason: str

    def __str__(self) -> str:
        return f"scan {self.scan} was left out: {self.reason}"


@dataclass(frozen=True)
class KnownObject:
    name: str
    merge_angle: float = 0.0
    """Degrees. Under this object's hypothesis, faces that meet at a flatter boundary are one."""
    diameter: float = math.inf
    """The greatest distance between two of its points, in millimetres. It separates objects that touch."""
    models: tuple[Model, ...] = ()
    """A taught part's: one of the whole, or one for each set of sample scans that overlap."""
    views: tuple[Representation, ...] = field(default=(), repr=False, compare=False)
    """What its rules were learnt from, kept so that they can be learnt again when a part is added."""
    good_scans: GoodScans | None = field(default=None, repr=False)
    """What it is inspected against, if it was taught from enough scans."""
    left_out: tuple[LeftOut, ...] = ()


@dataclass(frozen=True)
class Lookalike:
    """From some sides, `part` cannot be told from `other`, and is reported as unknown."""

    part: str
    other: str
    sides: tuple[Vector, ...]
    """Unit vectors from `part` toward the sensor, in its model's frame."""
    tried: int
    """The number of views of `part` that were tried."""

    def __str__(self) -> str:
        axes = dict.fromkeys(max(_SIDES, key=lambda name: np.dot(_SIDES[name], side)) for side in self.sides)
        where = "any side tried" if len(self.sides) == self.tried else f"about {', '.join(sorted(axes))}"
        share = f"{len(self.sides)} of {self.tried} views"
        return f"{self.part} cannot be told from {self.other} when seen from {where} ({share})"


class Contents(NamedTuple):
    objects: tuple[KnownObject, ...]
    rules: tuple[Rule, ...]
    lookalikes: tuple[Lookalike, ...] = ()

    def weights(self) -> Array:
        """(objects, rules)."""
        return np.array([[rule.weights.get(known.name, 0.0) for rule in self.rules] for known in self.objects])
