"""The objects that can be named, and the rules that tell them apart."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.devices import resolve_device
from gpurange.common.lazy import lazy
from gpurange.common.presentation import Drawable
from gpurange.recognition.known_objects import Contents, KnownObject, Lookalike
from gpurange.recognition.library_files import content_hash, read_library, write_library
from gpurange.recognition.matching import Conditions
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.rule_files import read_rule_file
from gpurange.recognition.rules import Rule
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_LISTED = 4  # a weight that more objects than this share is given once, for "the others"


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
        return cls(*(read_rule_file(path) if Path(path).suffix.lower() == ".toml" else read_library(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as one file, by convention ending in .grlib. An earlier file stays until the new one is whole."""
        write_library(self._contents, path)

    @lazy
    def sha256(self) -> str:
        """A hash of its contents, which saving and loading do not change."""
        return content_hash(self._contents)

    def prepare(self, device: str = "auto") -> None:
        """Build the tables that `recognize` otherwise builds when it first needs each."""
        if self.taught:
            self.model_tables(resolve_device(device)).prepare()

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self.objects, self.rules, self.lookalikes)  # not what is on a device

    def __repr__(self) -> str:
        return f"<Library: {len(self.objects)} objects, {len(self.rules)} rules>"

    @property
    def _contents(self) -> Contents:
        return Contents(self.objects, self.rules, self.lookalikes)

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(known.name for known in self.objects)

    @lazy
    def weights(self) -> Array:
        """(objects, rules)."""
        return self._contents.weights()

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
    def merges_faces(self) -> bool:
        """Whether any object has a merge angle, and so needs the boundaries between faces."""
        return any(self.by_merge_angle)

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

    @lazy
    def derived(self) -> dict[Any, Any]:
        """Tables that are built from it, and kept for as long as it is. A key holds the builder of its table."""
        return {}

    def model_tables(self, device: Device) -> ModelTables:
        key = ModelTables, device
        if key not in self.derived:  # two threads may both build one; either will do
            self.derived[key] = ModelTables([model for known in self.objects for model in known.models], device)
        return self.derived[key]

    def summary(self) -> str:
        """The objects, and those that cannot be told apart."""
        parts = [_summary(known) for known in self.objects if known.models]
        count = "1 object" if len(self.objects) == 1 else f"{len(self.objects)} objects"
        return "\n".join([f"{count}: {', '.join(self.names)}", *parts, *map(str, self.lookalikes)])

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
    merging = [f"merge angle {known.merge_angle:g}°"] if known.merge_angle else []  # only 0.1.0 learnt one
    facts = f"{known.diameter:.4g} mm across", f"ways to lie: {ways}", *merging, source
    return f"{known.name}: {'; '.join([*facts, *map(str, known.left_out)])}"
