"""Whether two devices found the same things in a frame."""

import numpy as np

from gpurange.inspection.results import Inspection
from gpurange.stream.engine import Result
from gpurange_kernels.runtime.language import Array

MIN_FACE_AGREEMENT = 0.8
"""Under "kmeans", where cuML and scikit-learn round differently and a few small faces may come or go."""
_POSE_TOLERANCE = 1e-3


def overlap_table(first: Array, second: Array) -> Array:
    """The pixels that each label of one image (rows) shares with each label of another (columns), 0 included."""
    table = np.zeros((first.max() + 1, second.max() + 1), int)
    np.add.at(table, (first, second), 1)
    return table


def face_agreement(first: Array, second: Array) -> float:
    """How alike two label images are, from 0 to 1, whatever their numbering.

    Each region scores its best intersection over union with a region of the other image. The result is the mean score
    of the image that does worse. Regions count alike whatever their size, so that a large floor hides nothing.

    >>> face_agreement(np.array([1, 1, 2, 2]), np.array([2, 2, 1, 1])), face_agreement(np.arange(4), np.ones(4, int))
    (1.0, 0.25)
    """
    shared = overlap_table(first, second)
    shared = shared[shared.any(axis=1)][:, shared.any(axis=0)]
    union = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0, keepdims=True) - shared
    scores = shared / union
    return float(min(scores.max(axis=1).mean(), scores.max(axis=0).mean()))


def first_difference(ours: Result, theirs: Result, *, exact: bool) -> str | None:
    """Which of "labels", "faces", "names", "verdicts" and "poses" differ first.

    Unless `exact`, faces need only be alike.
    """
    assert ours.scene
    assert theirs.scene
    if not exact:
        return None if face_agreement(ours.scene.labels, theirs.scene.labels) >= MIN_FACE_AGREEMENT else "faces"
    if not np.array_equal(ours.scene.labels, theirs.scene.labels):
        return "labels"
    our_faces, their_faces = ours.scene.face_table, theirs.scene.face_table
    for column in our_faces.dtype.names or ():
        if not np.array_equal(our_faces[column], their_faces[column], equal_nan=True):
            return "faces"
    if [found.name for found in ours.detections] != [found.name for found in theirs.detections]:
        return "names"
    if _verdicts(ours) != _verdicts(theirs):
        return "verdicts"
    return None if np.allclose(_poses(ours), _poses(theirs), atol=_POSE_TOLERANCE) else "poses"


def _verdicts(result: Result) -> list[str]:
    return [found.verdict for found in result.detections if isinstance(found, Inspection)]


def _poses(result: Result) -> list[Array]:
    return [found.pose for found in result.detections if found.pose is not None]
