"""Detections from the evidence alone, as a rule file gives them: Hoffman's method, with no poses to verify.

Departures from chapter 6 of his thesis:

- Spans and distances use each face's border as well as a grid, about 1,000 points in all, and outlying depths are
  replaced. His grid misses corners by up to four pixels, and one flying pixel would set a greatest distance.
- The perimeter is measured in chords of three pixels, since single steps overstate a slanting edge by up to 8%.
- The outline's direction comes from a chord along the traced outline, and pieces under five pixels are left unfitted.
  That keeps the two sides of a thin part apart.
- A missing fit meets no bound, where his is -1. A face with no outline should not pass as straight.
- The sign of a normal angle is taken at the centroids, since remote faces have no adjacent pixels.
- A scan may hold any number of silhouettes, each with its 256 largest faces.
- With a `diameter`, naming an object removes only the evidence that one copy can span, and the faces that convex edges
  join to it. Leftover faces go to the nearest object that can hold them, and the rest are one unknown object.

The tests reproduce his Theorems 1 to 3 (the second without its strict signs), the similarities that the legible weights
allow, and most of Table 6-3. For the merged cup that table has spans of 3.031 and 4.028 and a boundary angle of 79.45,
but his own update rules give 3.202, 4.139 and 96.52, which the tests hold.

Limits: a part is rejected if it is seen square on to one plain face, or if its telling faces are hidden. Faces of two
touching parts can pair up as evidence for a third. Mirror images have the same features.
"""

from collections.abc import Iterator

import numpy as np

from gpurange.recognition.detection import Detection
from gpurange.recognition.evidence import Verdict, evidence_for
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import faces_of, nearest_labels, represent
from gpurange.recognition.regions import Region
from gpurange.recognition.representation import Representation
from gpurange.recognition.silhouettes import find_silhouettes
from gpurange.recognition.touching import separate
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import OBJECT
from gpurange_kernels.runtime.language import Array

_MOST_FACES = 256  # of one silhouette, the largest; pairs grow with the square


def detections_by_evidence(foreground: Foreground, library: Library) -> list[Detection]:
    detections = []
    for region, seen in representations(foreground):
        groups = separate(seen, library)
        shares = _shares(foreground.scene, region, [group.faces for group in groups])
        for group, share in zip(groups, shares, strict=True):
            detections.append(_detection(group.verdict, group.faces, share, library))
    return detections


def representations(foreground: Foreground) -> Iterator[tuple[Region, Representation]]:
    """Each silhouette that holds the greater part of a face, and what the rules see of it."""
    for region in find_silhouettes(foreground.classes == OBJECT):
        if len(faces := faces_of(foreground.scene, region, _MOST_FACES)):
            yield region, represent(foreground, region, faces)


def _shares(scene: Scene, region: Region, faces: list[Array]) -> list[Region]:
    """Divide a silhouette among the objects that have these faces."""
    if len(faces) == 1:
        return [region]
    owner_of = np.zeros(len(scene.face_table) + 1, int)
    for owner, labels in enumerate(faces, 1):
        owner_of[labels] = owner
    owners = nearest_labels(owner_of[scene.labels[region.window]])
    return [region._replace(mask=region.mask & (owners == owner)) for owner in range(1, len(faces) + 1)]


def _detection(verdict: Verdict, faces: Array, region: Region, library: Library) -> Detection:
    best, reason = verdict.ranking[0], verdict.objection
    if reason and region.at_edge:
        reason += "; it reaches the edge of the scan, so it may be cut off or include the background"
    others = verdict.ranking[0 if reason else 1 :]
    return Detection(
        name=None if reason else library.names[best],
        reason=reason,
        runner_up=library.names[others[0]] if len(others) and verdict.similarities[others[0]] > 0 else None,
        similarity=float(verdict.similarities[best]),
        evidence=evidence_for(best, verdict.seen, library),
        faces=tuple(faces.tolist()),
        region=region,
        by_rules=True,
    )
