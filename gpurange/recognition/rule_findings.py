"""Detections from the evidence alone, as a rule file gives them: Hoffman's method, with no poses to verify."""

from collections.abc import Iterator

import numpy as np

from gpurange.recognition.detection import Detection
from gpurange.recognition.evidence import Verdict, evidence_for
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import faces_of, nearest_labels, represent
from gpurange.recognition.representation import Representation
from gpurange.recognition.silhouettes import Region, find_silhouettes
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
