"""The objects that can be named, and the rules that tell them apart."""

import math
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpurange.common.devices import resolve_device
from gpurange.common.lazy import lazy
from gpurange.common.presentation import Drawable
from gpurange.recognition.matching import Conditions
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.representation import Representation
from gpurange.recognition.rules import Rule
from gpurange.variation.good_scans import GoodScans
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array, Vector

_SIDES = {f"{sign}{axis}": float(f"{sign}1") * np.eye(3)["xyz".index(axis)] for axis in "xyz" for sign in "+-"}
_LISTED = 4  # a weight that more objects than this share is given once, for "the others"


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


@dataclass(frozen=True, repr=False)
class Library(Drawable):
    """What `recognize` knows. Make one with `teach`, or read one with `Library.load`.

    Attributes
    ----------
    objects
        The known objects. Each has a `name` and a `diameter` in millimetres.
    rules
        The evidence rules, written by hand or learnt.
    lookalikes
        The taught parts that cannot be told apart from some sides.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> "tunnel" in gr.Library.load(examples.RULES).names
    True
    """

    objects: tuple[KnownObject, ...]
    rules: tuple[Rule, ...]
    lookalikes: tuple[Lookalike, ...] = ()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Library":
        """Read a saved library or, if the name ends in .toml, a file of evidence rules."""
        from gpurange.recognition.library_files import read_library
        from gpurange.recognition.rule_files import read_rule_file

        return read_rule_file(path) if Path(path).suffix.lower() == ".toml" else read_library(path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as one file, by convention ending in .grlib. An earlier file stays until the new one is whole."""
        from gpurange.recognition.library_files import write_library

        write_library(self, path)

    @lazy
    def sha256(self) -> str:
        """A hash of its contents, which saving and loading do not change."""
        from gpurange.recognition.library_files import content_hash

        return content_hash(self)

    def prepare(self, device: str = "auto") -> None:
        """Build the tables that `recognize` otherwise builds when it first needs each."""
        if self.taught:
            self.model_tables(resolve_device(device)).prepare()

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.objects, self.rules, self.lookalikes)  # not what is on a device

    def __repr__(self) -> str:
        return f"<Library: {len(self.objects)} objects, {len(self.rules)} rules>"

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(known.name for known in self.objects)

    @lazy
    def weights(self) -> Array:
        """(objects, rules)."""
        return np.array([[rule.weights.get(name, 0.0) for rule in self.rules] for name in self.names])

    @lazy
    def conditions(self) -> Conditions:
        return Conditions.of(self.rules)

    @lazy
    def support(self) -> Array:
        """For each object, the sum of the squares of its positive weights."""
        return (np.maximum(self.weights, 0) ** 2).sum(1)

    @property
    def taught(self) -> bool:
        """Whether its objects have models, so that names are verified and come with poses."""
        return bool(self.objects[0].models)

    @lazy
    def longest(self) -> float:
        return max(known.diameter for known in self.objects)

    @lazy
    def by_merge_angle(self) -> dict[float, Array]:
        """The objects that have each."""
        angles = np.array([known.merge_angle for known in self.objects])
        return {angle: np.flatnonzero(angles == angle) for angle in angles.tolist()}

    @lazy
    def diameters(self) -> list[float]:
        """The objects', in order of size."""
        return sorted(known.diameter for known in self.objects)

    @lazy
    def confusable(self) -> Array:
        """(objects, objects) bool: each object itself, and its lookalikes."""
        pairs = np.eye(len(self.objects), dtype=bool)
        for alike in self.lookalikes:
            pairs[self.names.index(alike.part), self.names.index(alike.other)] = True
        return pairs | pairs.T

    @lazy
    def owners(self) -> Array:
        """The object that each model is of."""
        return np.repeat(np.arange(len(self.objects)), [len(known.models) for known in self.objects])

    def model_tables(self, device: Device) -> ModelTables:
        tables = vars(self).setdefault("_tables", {})  # two threads may both build one; either will do
        if device not in tables:
            tables[device] = ModelTables([model for known in self.objects for model in known.models], device)
        return tables[device]

    def summary(self) -> str:
        """The objects, and those that cannot be told apart."""
        parts = [_summary(known) for known in self.objects if known.models]
        return "\n".join([f"{len(self.objects)} objects: {', '.join(self.names)}", *parts, *map(str, self.lookalikes)])

    def describe(self) -> str:
        """The summary, then every rule in words with its weights."""
        lines = [self.summary()]
        for number, rule in enumerate(self.rules, 1):
            lines += [f"{number}. {rule.name}", f"    if {rule.describe()}", f"    then {self._weights_in_words(rule)}"]
        return "\n".join(lines)

    def _weights_in_words(self, rule: Rule) -> str:
        usual, count = Counter(rule.weights.get(name, 0.0) for name in self.names).most_common(1)[0]
        if not self.taught or not usual or count <= _LISTED:
            return ", ".join(f"{name} {weight:+g}" for name, weight in rule.weights.items())
        weights = sorted(((name, rule.weights.get(name, 0.0)) for name in self.names), key=lambda item: -item[1])
        listed = [f"{name} {weight:+g}" for name, weight in weights if weight != usual]
        return ", ".join([*listed, f"the others {usual:+g}"])

    def to_dict(self) -> dict[str, Any]:
        """`describe`, ready for JSON."""
        rules = [
            {"name": rule.name, "level": rule.level, "condition": rule.describe(), "weights": dict(rule.weights)}
            for rule in self.rules
        ]
        lookalikes = [vars(lookalike) for lookalike in self.lookalikes]
        parts = {known.name: _summary(known) for known in self.objects if known.models}
        return {
            "objects": list(self.names),
            "parts": parts,
            "lookalikes": lookalikes,
            "rules": rules,
            "sha256": self.sha256,
        }


def _summary(known: KnownObject) -> str:
    first, ways = known.models[0], sum(len(model.rests) for model in known.models)
    source = f"symmetry: {first.symmetry}"
    if first.sample is not None:
        inspected = f"inspected against {len(known.good_scans)} scans" if known.good_scans else "cannot be inspected"
        source = f"models from sample scans: {', '.join(str(model.sample) for model in known.models)}; {inspected}"
    facts = f"{known.diameter:.4g} mm across", f"ways to lie: {ways}", f"merge angle {known.merge_angle:g}°", source
    return f"{known.name}: {'; '.join([*facts, *map(str, known.left_out)])}"
