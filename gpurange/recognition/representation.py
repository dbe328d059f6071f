"""What the rules see of an object: features of its silhouette, of each patch and of each pair of patches.

A feature that does not apply, such as the jump gap of patches with no jump between them, is NaN and meets no bound.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange.segmentation.tables import CONCAVE, CONVEX, FREE_FORM
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, columns


class SilhouetteFeatures(NamedTuple):
    perimeter: float
    holes: float
    hull_gaps: float
    span: float
    height: float
    length: float
    width: float
    """The last three are of its footprint on the support."""


class PatchFeatures(NamedTuple):
    """A patch is a face, or several that were merged."""

    sense: float
    area: float
    span: float
    outline_fit: float
    surface: float
    radius: float
    height: float


class PairFeatures(NamedTuple):
    adjacent: float
    jump: float
    normal_angle: float
    min_distance: float
    max_distance: float
    boundary_angle: float
    boundary_fit: float
    jump_gap: float


Silhouette = Annotated[Array, Axes(SilhouetteFeatures)]
Patches = Annotated[Array, Axes("patches", PatchFeatures)]
Pairs = Annotated[Array, Axes("patches", "patches", PairFeatures)]

_UNITS = {
    " mm": ("perimeter", "span", "height", "length", "width", "radius", "min_distance", "max_distance", "jump_gap"),
    " mm²": ("area",),
    " px²": ("outline_fit", "boundary_fit"),
    "°": ("normal_angle", "boundary_angle"),
}
_UNIT_OF = {name: unit for unit, names in _UNITS.items() for name in names}
SILHOUETTE_FEATURES, PATCH_FEATURES, PAIR_FEATURES = (
    {name: _UNIT_OF.get(name, "") for name in record._fields}
    for record in (SilhouetteFeatures, PatchFeatures, PairFeatures)
)
"""The names that rules use, each with its unit."""
_DOMINANT = 5  # a patch this many times larger than another keeps its sense when they merge


class Representation(NamedTuple):
    silhouette: Silhouette
    patches: Patches
    pairs: Pairs
    """Symmetric. A patch's greatest distance to itself is its span."""
    faces: Array
    """Labels in the scene."""
    patch_of: Array
    """The patch that each of `faces` lies in."""

    @property
    def whole(self) -> Any:
        return columns(SilhouetteFeatures, self.silhouette)

    @property
    def patch(self) -> Any:
        """`PatchFeatures` whose fields are views, with a number for each patch."""
        return columns(PatchFeatures, self.patches)

    @property
    def pair(self) -> Any:
        """`PairFeatures` whose fields are (patches, patches) views."""
        return columns(PairFeatures, self.pairs)

    def merged(self, angle: float) -> "Representation":
        """Under the hypothesis of an object none of whose edges is flatter than `angle` degrees."""
        if not angle:
            return self
        patches, pairs = self.patches.copy(), self.pairs.copy()
        kept, renumbered = np.unique(merge_flat_pairs(patches, pairs, float(angle)), return_inverse=True)
        return Representation(
            self.silhouette, patches[kept], pairs[kept][:, kept], self.faces, renumbered[self.patch_of]
        )

    def without(self, faces: Array) -> "Representation":
        """What is left when the patches of these faces go. The silhouette was not the remainder's, so it goes too."""
        kept = np.setdiff1d(self.patch_of, self.patch_of[np.isin(self.faces, faces)])
        left = np.isin(self.patch_of, kept)
        patch_of = np.searchsorted(kept, self.patch_of[left])
        unknown = np.full_like(self.silhouette, np.nan)
        return Representation(unknown, self.patches[kept], self.pairs[kept][:, kept], self.faces[left], patch_of)

    def faces_in(self, patches: Array) -> Array:
        return self.faces[np.isin(self.patch_of, patches)]


@host
def merge_flat_pairs(patches: Patches, pairs: Pairs, angle: float) -> Array:
    """Merge in place, the flattest boundary first, and return the row that each patch ended up in."""
    rows = np.arange(len(patches))
    while True:
        flattest, first, second = angle, -1, -1
        for p in range(len(rows)):
            for q in range(p + 1, len(rows)):
                mergeable = rows[p] == p and rows[q] == q and pairs[p, q].jump == 0
                if mergeable and abs(pairs[p, q].boundary_angle) < flattest:
                    flattest, first, second = abs(pairs[p, q].boundary_angle), p, q
        if first < 0:
            return rows
        patches[first] = _joined_patches(patches[first], patches[second], pairs[first, second])
        pairs[first, first].max_distance = patches[first].span
        for other in range(len(rows)):
            if rows[other] == second:
                rows[other] = first
            elif other != first:
                pairs[first, other] = _joined_pairs(pairs[first, other], pairs[second, other])
                pairs[other, first] = _joined_pairs(pairs[other, first], pairs[other, second])


def _joined_patches(a: PatchFeatures, b: PatchFeatures, between: PairFeatures) -> PatchFeatures:
    if a.area > _DOMINANT * b.area:
        sense, surface, radius = a.sense, a.surface, a.radius
    elif b.area > _DOMINANT * a.area:
        sense, surface, radius = b.sense, b.surface, b.radius
    else:
        sense, surface, radius = float(CONVEX if between.boundary_angle > 0 else CONCAVE), float(FREE_FORM), np.nan
    return PatchFeatures(
        sense=sense,
        area=a.area + b.area,
        span=max(a.span, b.span, between.max_distance),
        outline_fit=np.fmax(a.outline_fit, b.outline_fit),
        surface=surface,
        radius=radius,
        height=a.height + (b.height - a.height) * b.area / (a.area + b.area),
    )


def _joined_pairs(a: PairFeatures, b: PairFeatures) -> PairFeatures:
    return PairFeatures(
        adjacent=np.fmax(a.adjacent, b.adjacent),
        jump=np.fmax(a.jump, b.jump),
        normal_angle=_mean_of_known(a.normal_angle, b.normal_angle),
        min_distance=min(a.min_distance, b.min_distance),
        max_distance=np.fmax(a.max_distance, b.max_distance),
        boundary_angle=_mean_of_known(a.boundary_angle, b.boundary_angle),
        boundary_fit=np.fmax(a.boundary_fit, b.boundary_fit),
        jump_gap=np.fmax(a.jump_gap, b.jump_gap),
    )


def _mean_of_known(a: float, b: float) -> float:
    return (np.fmin(a, b) + np.fmax(a, b)) / 2
