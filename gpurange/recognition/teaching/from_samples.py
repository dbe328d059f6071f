"""Teaching a part from sample scans: check that they are of one thing, join them, and learn how they vary."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from gpurange.common.notices import log
from gpurange.image import RangeImage
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.known_objects import KnownObject, LeftOut
from gpurange.recognition.measuring import largest_faces
from gpurange.recognition.models import Model, directions
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.teaching import parameters
from gpurange.recognition.teaching.joining import Expected, join_samples
from gpurange.recognition.teaching.sample_scans import SampleView, part_scan, sample_region_image
from gpurange.recognition.teaching.simulation import Sensor
from gpurange.variation.learning import FEWEST_SCANS, Learner, more_sensitive
from gpurange.variation.part_scan import Placement
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_FEWEST_TO_OUTVOTE = 3
_DEFECTIVE = "it is too unlike the others to inspect against"
_DISAGREES = "it disagrees with all the others; if it shows another side of the part, give several scans of that side"
_OTHER_SIDE = "overlaps no other, and is taken for another side of the part; remove it if it shows another object"


class Samples(NamedTuple):
    known: KnownObject
    """Without its diameter, and with only the real scans as `views`."""
    sights: list[tuple[Model, Array]]
    """Each direction from which a model was seen, in its own frame."""
    sensor: Sensor


def study_samples(
    name: str, scans: Sequence[RangeImage], foreground_of: Callable[[RangeImage], Foreground], device: Device
) -> Samples:
    def view(index: int) -> SampleView:
        """Made anew when it is needed, since a hundred segmented frames may not fit in memory."""
        return SampleView(index, sample_region_image(foreground_of(scans[index]), index))

    sizes, supported, features, windows = [], [], [], []
    for image in (view(index).image for index in range(len(scans))):
        sizes.append(_size(image))
        supported.append(image.support is not None)
        features.append(largest_faces(image.foreground, image.region))
        windows.append(part_scan(image.foreground, image.region))

    odd = _odd_sizes(np.array(sizes), all(supported))
    usual = [index for index in range(len(scans)) if index not in odd]
    learner = Learner([windows[index] for index in usual], device)
    learnt = learner.learn()
    # A model is one good part, and another may be as far from the mean on the other side.
    diameter = max(sizes[index] for index in usual)
    part = Expected(diameter, variation=min(2 * learnt.scatter, parameters.MOST_VARIATION * diameter))
    assemblies = join_samples(view, usual, [*odd], part, device)
    placements = {
        index: Placement(assembly.views[0].index, motion)
        for assembly in assemblies
        for index, motion in assembly.scans.items()
    }
    learnt = more_sensitive(learner.learn([placements[index] for index in usual]), learnt)

    left_out = [LeftOut(index, reason) for index, reason in odd.items() if index not in placements]
    # A scan that joins no other is another side of the part, unless it looks like them and yet plainly differs.
    unjoined = {index for assembly in assemblies if len(assembly.scans) == 1 for index in assembly.scans}
    defective = {usual[i] for i in learnt.defective}
    assemblies = [assembly for assembly in assemblies if not assembly.scans.keys() <= unjoined & defective]
    left_out += [LeftOut(index, _DISAGREES if index in unjoined else _DEFECTIVE) for index in defective]
    for one in sorted(left_out):
        log.warning("gpurange: part %s: %s", name, one)
    if max(len(assembly.scans) for assembly in assemblies) >= FEWEST_SCANS:
        for index in sorted(unjoined - defective):
            log.warning("gpurange: part %s: scan %d %s", name, index, _OTHER_SIDE)
    known = KnownObject(
        name,
        models=tuple(assembly.model for assembly in assemblies),
        views=tuple(features[index] for index in sorted(placements.keys() - (unjoined & defective))),
        good_scans=learnt.good,
        left_out=tuple(sorted(left_out)),
    )
    sights = [(assembly.model, sight) for assembly in assemblies for sight in assembly.sights()]
    return Samples(known, sights, Sensor.like(assemblies[0].views[0].image.foreground))


def _size(image: RegionImage) -> float:
    """The greatest distance between two of an object's points, or their feet on the support.

    The feet stand in for what is hidden, so that a rod on its end is as long as one that lies.
    """
    points = image.points[:, image.faces >= FIRST_FACE].T.astype(float)
    points = points[np.argmax(points @ directions(100).T, 0)]
    if (support := image.support) is not None:
        points = np.vstack([points, points - np.outer(points @ support.normal - support.offset, support.normal)])
    return float(pdist(points).max())


def _odd_sizes(sizes: Array, supported: bool) -> dict[int, str]:
    """The scans whose objects are not of the others' size, and why. With no support, a small one may be an end view."""
    if len(sizes) < _FEWEST_TO_OUTVOTE:
        return {}
    smaller, larger = np.quantile(sizes, 0.25, method="higher"), np.quantile(sizes, 0.75, method="lower")
    odd = (sizes > parameters.SIZE_RATIO * larger) | (supported & (sizes < smaller / parameters.SIZE_RATIO))
    return {
        index: f"its object is {sizes[index]:.0f} mm across and does not fit the others, of {np.median(sizes):.0f} mm"
        for index in np.flatnonzero(odd).tolist()
    }
