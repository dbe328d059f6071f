"""What the rules see of an object: features of its silhouette, of each patch and of each pair of patches.

A feature that does not apply, such as the jump gap of patches with no jump between them, is NaN and meets no bound.
"""

from typing import NamedTuple

import numpy as np

from gpurange.segmentation.tables import CONCAVE, CONVEX, FREE_FORM
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

# In the order of their columns, each with its unit.
SILHOUETTE_FEATURES = {
    "perimeter": " mm",
    "holes": "",
    "hull_gaps": "",
    "span": " mm",
    "height": " mm",
    "length": " mm",
    "width": " mm",
}
PATCH_FEATURES = {
    "sense": "",
    "area": " mm²",
    "span": " mm",
    "outline_fit": " px²",
    "surface": "",
    "radius": " mm",
    "height": " mm",
}
PAIR_FEATURES = {
    "adjacent": "",
    "jump": "",
    "normal_angle": "°",
    "min_distance": " mm",
    "max_distance": " mm",
    "boundary_angle": "°",
    "boundary_fit": " px²",
    "jump_gap": " mm",
}
WHOLE_SPAN = list(SILHOUETTE_FEATURES).index("span")
SENSE, AREA, SPAN, OUTLINE_FIT, SURFACE, RADIUS, HEIGHT = range(len(PATCH_FEATURES))
ADJACENT, JUMP, NORMAL_ANGLE, MIN_DISTANCE, MAX_DISTANCE, BOUNDARY_ANGLE, BOUNDARY_FIT, JUMP_GAP = range(
    len(PAIR_FEATURES)
)
_DOMINANT = 5  # a patch this many times larger than another keeps its sense when they merge


class Representation(NamedTuple):
    silhouette: Array
    patches: Array
    """(patches, features)."""
    pairs: Array
    """(patches, patches, features), symmetric. A patch's greatest distance to itself is its span."""
    faces: Array
    """Labels in the scene."""
    patch_of: Array
    """The patch that each of `faces` lies in."""

    def merged(self, angle: float) -> "Representation":
        """Under the hypothesis of an object none of whose edges is flatter than `angle` degrees."""
        patches, pairs = self.patches.copy(), self.pairs.copy()
        kept, renumbered = np.unique(_merge_flat_pairs(patches, pairs, float(angle)), return_inverse=True)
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
def _merge_flat_pairs(patches: Array, pairs: Array, angle: float) -> Array:
    """Merge in place, the flattest boundary first, and return the row that each patch ended up in."""
    rows = np.arange(len(patches))
    while True:
        flattest, first, second = angle, -1, -1
        for p in range(len(rows)):
            for q in range(p + 1, len(rows)):
                mergeable = rows[p] == p and rows[q] == q and pairs[p, q, JUMP] == 0
                if mergeable and abs(pairs[p, q, BOUNDARY_ANGLE]) < flattest:
                    flattest, first, second = abs(pairs[p, q, BOUNDARY_ANGLE]), p, q
        if first < 0:
            return rows
        _join_patches(patches[first], patches[second], pairs[first, second])
        pairs[first, first, MAX_DISTANCE] = patches[first, SPAN]
        for other in range(len(rows)):
            if rows[other] == second:
                rows[other] = first
            elif other != first:
                _join_pairs(pairs[first, other], pairs[second, other])
                _join_pairs(pairs[other, first], pairs[other, second])


def _join_patches(kept: Array, other: Array, between: Array) -> None:
    if other[AREA] > _DOMINANT * kept[AREA]:
        kept[SENSE], kept[SURFACE], kept[RADIUS] = other[SENSE], other[SURFACE], other[RADIUS]
    elif kept[AREA] <= _DOMINANT * other[AREA]:
        kept[SENSE] = CONVEX if between[BOUNDARY_ANGLE] > 0 else CONCAVE
        kept[SURFACE], kept[RADIUS] = FREE_FORM, np.nan
    kept[HEIGHT] += (other[HEIGHT] - kept[HEIGHT]) * other[AREA] / (kept[AREA] + other[AREA])
    kept[AREA] += other[AREA]
    kept[SPAN] = max(kept[SPAN], other[SPAN], between[MAX_DISTANCE])
    kept[OUTLINE_FIT] = np.fmax(kept[OUTLINE_FIT], other[OUTLINE_FIT])


def _join_pairs(kept: Array, other: Array) -> None:
    for column in (ADJACENT, JUMP, MAX_DISTANCE, BOUNDARY_FIT, JUMP_GAP):
        kept[column] = np.fmax(kept[column], other[column])
    for column in (NORMAL_ANGLE, BOUNDARY_ANGLE):  # the mean of those that apply
        kept[column] = (np.fmin(kept[column], other[column]) + np.fmax(kept[column], other[column])) / 2
    kept[MIN_DISTANCE] = min(kept[MIN_DISTANCE], other[MIN_DISTANCE])
