"""Recognition: set the objects apart, represent each, weigh the evidence, and for taught parts fit and verify."""

from collections.abc import Iterator

import numpy as np

from gpurange.common.devices import resolve_device
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.recognition.detection import Detection, Detections
from gpurange.recognition.evidence import Verdict, evidence_for
from gpurange.recognition.foreground import Foreground, find_foreground
from gpurange.recognition.identifying import identify
from gpurange.recognition.library import Library
from gpurange.recognition.measuring import faces_of, nearest_labels, represent
from gpurange.recognition.representation import Representation
from gpurange.recognition.silhouettes import Region, find_silhouettes
from gpurange.recognition.touching import separate
from gpurange.segmentation.pipeline import segment
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import OBJECT
from gpurange_kernels.runtime.language import Array

_MOST_FACES = 256  # of one silhouette, the largest; pairs grow with the square


def recognize(
    scan: RangeImage | Scene,
    library: Library,
    *,
    config: Config | None = None,
    device: str = "auto",
    background: RangeImage | None = None,
) -> Detections:
    """Find the objects in a scan, and name each or say why it is unknown.

    Parameters
    ----------
    scan
        A range image, or a Scene that `segment` made of one. A Scene brings its own settings and background.
    library
        The known objects, from `teach` or `Library.load`. Only a taught library gives poses.
    config
        How to segment the scan.
    device
        "auto", "cpu", "cuda" or "cuda:1".
    background
        A scan of the empty scene from the same sensor. A flat belt or table is found without one.

    Returns
    -------
    Detections
        One Detection for each object, and none for an empty scan. Lengths are millimetres, in the scan's frame.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> image = examples.scan(examples.solid("tunnel"), seed=1).image
    >>> [found.name for found in gr.recognize(image, gr.Library.load(examples.RULES))]
    ['tunnel']
    """
    if not isinstance(library, Library):
        raise InputError(f"the library must be a Library, not {type(library).__name__}; read it with Library.load")
    if not isinstance(scan, Scene):
        scan = segment(scan, background=background, config=config, device=device)
    elif background is not None or config not in (None, scan.config):
        raise InputError("a Scene is already segmented; give background= and config= to segment, or pass scene.image")
    (foreground,) = find_foreground([scan], resolve_device(device), library.longest)
    if library.taught:
        return Detections(scan.image, identify(foreground, library))
    detections = []
    for region, seen in representations(foreground):
        groups = separate(seen, library)
        shares = _shares(scan, region, [group.faces for group in groups])
        detections += [_detection(*group, share, library) for group, share in zip(groups, shares, strict=True)]
    return Detections(scan.image, detections)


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
    )
