"""What `recognize` returns."""

import abc
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.common.presentation import Tabular, described_fields
from gpurange.geometry.mesh_rendering import scan_mesh
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.projections import Projection
from gpurange.image import RangeImage
from gpurange.recognition.regions import Region
from gpurange.recognition.rules import Rule
from gpurange.recognition.symmetry import Symmetry
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import Array


@dataclass(frozen=True)
class Evidence:
    """A rule that fired, and its weight for the object in question, from -1 (refutes) to 1 (major evidence).

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> image = examples.scan(examples.solid("tunnel"), seed=1).image
    >>> gr.recognize(image, gr.Library.load(examples.RULES))[0].evidence[0].weight
    1.0
    """

    rule: Rule
    weight: float
    faces: tuple[int, ...]
    """The labels of the faces that satisfied it."""

    def __repr__(self) -> str:
        return f"<Evidence {self.weight:+g}: {self.rule.name}>"

    def __str__(self) -> str:
        return f"{self.weight:+g} {self.rule.name}: {self.rule.describe()}"

    def to_dict(self) -> dict[str, Any]:
        return described_fields(self)


class Overlay(NamedTuple):
    """What it takes to draw a part where it was found."""

    mesh: Mesh
    pose: Array
    """From the mesh to the sensor."""
    projection: Projection


class BestFit(NamedTuple):
    """The part that comes nearest to an object which has no name."""

    name: str
    pose: Array
    """4 x 4, model to scan."""
    sample: int | None
    """For a part taught from scans, the one whose frame is the model's."""
    share: float
    """Of the object's surface, that lies within the noise of that part."""
    runner_up: str | None
    runner_up_share: float
    """The same for the best of the other parts, or 0 if none came near."""


class Explanation(NamedTuple):
    """The fields of a Detection that decide nothing when a model's fit gives the name."""

    runner_up: str | None
    similarity: float
    evidence: tuple[Evidence, ...]
    faces: tuple[int, ...]


class Deferred(abc.ABC):
    """It may stand for each field of the Explanation, which is then made when one of them is first read."""

    __slots__ = ()

    @abc.abstractmethod
    def explain(self) -> Explanation: ...


@dataclass(frozen=True, eq=False)
class Detection(Tabular):
    """One object in a scan. Lengths are millimetres, in the scan's frame.

    If it is unknown, `similarity` and `evidence` are those of `runner_up`.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> image = examples.scan(examples.solid("tunnel"), seed=1).image
    >>> (found,) = gr.recognize(image, gr.Library.load(examples.RULES))
    >>> found.name, found.reason, found.mask.shape == image.shape
    ('tunnel', None, True)
    """

    name: str | None
    """None when unknown."""
    reason: str | None
    """Why it is unknown; None when it is named."""
    runner_up: str | None
    """The most similar object that was not chosen, if any evidence favours one."""
    similarity: float
    """From -1 to 1."""
    evidence: tuple[Evidence, ...]
    """The rules that fired for or against it, the most favourable first."""
    faces: tuple[int, ...]
    """Labels in the scene."""
    region: Region = field(repr=False)
    pose: Array | None = None
    """4 x 4, model to scan; None when unknown, and without a model frame, as with a rule file."""
    symmetry: Symmetry | None = None
    """The rotations of the part that give poses just like this one; None without a pose."""
    sample: int | None = None
    """For a part taught from scans, the one whose frame is the model's."""
    mismatch: float | None = None
    """The share of the pixels that disagree with the posed model; for an unknown, with that of `runner_up`."""
    visible: float | None = None
    """The share of the posed part that nothing hides; None without a pose."""
    alternatives: tuple[Array, ...] = ()
    """Other 4 x 4 poses, not related to `pose` by a symmetry, that this scan cannot rule out."""
    best_fit: BestFit | None = field(default=None, repr=False)
    """For an object that no taught part fits, the one that fits most of it. None if it is unknown for another reason:
    cut off, ambiguous, or too little seen."""
    by_rules: bool = field(default=False, repr=False)
    """Whether the evidence decided, as with a rule file. Otherwise the fit of a model did."""
    edge_on: bool = field(default=False, repr=False)
    """Whether the posed part turns little of itself to the sensor, as a washer that stands on its rim does."""
    overlay: Overlay | None = field(default=None, repr=False)
    image: RangeImage | None = field(default=None, repr=False)
    """The scan that it was found in."""

    def __repr__(self) -> str:
        if self.name is None:
            return f"<{type(self).__name__} unknown: {self.reason}>"
        if self.position is None or self.mismatch is None:
            return f"<{type(self).__name__} {self.name!r}: similarity {self.similarity:.2f}, {len(self.faces)} faces>"
        place = ", ".join(f"{length:z.1f}" for length in self.position)
        return f"<{type(self).__name__} {self.name!r} at ({place}) mm, {self.mismatch:.1%} mismatch>"

    def __getstate__(self) -> dict[str, Any]:
        """With the Explanation itself, since what makes it holds the library."""
        _ = self.evidence
        return vars(self)

    @property
    def position(self) -> Array | None:
        """(x, y, z) of the CAD model's origin, or of the middle of a part taught from scans; None without a pose."""
        if self.pose is None:
            return None
        if self.sample is None or self.overlay is None or self.image is None:
            return self.pose[:3, 3]
        return (self.image.pose @ self.overlay.pose)[:3, 3]  # `pose` is only the motion from where the sample lay

    @property
    def outline(self) -> Array:
        """(rows, cols) bool: the border of the posed model's image, hidden parts too. All False without a pose."""
        if self.overlay is None:
            return np.zeros(self.region.frame, bool)
        mesh, pose, projection = self.overlay
        covered = np.isfinite(scan_mesh(mesh, pose, projection, self.region.frame, CPU)[0])
        return covered & ~ndimage.binary_erosion(covered, border_value=1)

    @property
    def mask(self) -> Array:
        """(rows, cols) bool. It is made anew each time, so that a Detection which is kept stays small."""
        mask = np.zeros(self.region.frame, bool)
        mask[self.region.window] = self.region.mask
        return mask

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. In place of the mask it has `pixels` and `box`, [top, left, bottom, right] inclusive."""
        return described_fields(self)


def as_it_stands(found: Detection) -> tuple[Any, ...]:
    """For a pickler that sends the library by reference: a reduction that leaves a deferred Explanation unmade."""
    return object.__new__, (Detection,), vars(found)


def _explained_on_first_use(name: str) -> property:
    def get(found: Detection) -> Any:
        if isinstance(value := vars(found)[name], Deferred):
            vars(found).update(value.explain()._asdict())
        return vars(found)[name]

    def set_once(found: Detection, value: Any) -> None:  # only the frozen class's __init__ gets here
        vars(found)[name] = value

    return property(get, set_once)


for _name in Explanation._fields:
    setattr(Detection, _name, _explained_on_first_use(_name))


class Detections(Tabular, list[Detection]):
    """The objects of one scan: a list of Detection, which can also draw itself. `image` is the scan.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> image = examples.scan(examples.solid("tunnel"), seed=1).image
    >>> detections = gr.recognize(image, gr.Library.load(examples.RULES))
    >>> len(detections), detections.image is image
    (1, True)
    """

    def __init__(self, image: RangeImage, detections: Iterable[Detection]) -> None:
        super().__init__(found if found.image is image else replace(found, image=image) for found in detections)
        self.image = image
