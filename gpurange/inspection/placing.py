"""Which of a scan's objects are inspected, as which part, and with which pixels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.geometry.mesh_rendering import scan_mesh
from gpurange.geometry.motions import rigid
from gpurange.geometry.pixel_boxes import are_near, grown
from gpurange.inspection import parameters
from gpurange.inspection.comparison import Comparison, PlacedPart
from gpurange.recognition.detection import BestFit, Detection
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.library import Library
from gpurange.recognition.regions import Region, mask_in
from gpurange_kernels.foreground import OBJECT
from gpurange_kernels.runtime.device import CPU

_SURROUNDED = 0.8  # of the returns round a piece, that are a part's if the piece stands on it
_NEAR = 2  # pixels; the rim of a feature may have no returns


class Subject(NamedTuple):
    """An object of a scan."""

    found: Detection
    part: PlacedPart | None
    """None if it cannot be taken for any part."""


def subjects_of(detections: list[Detection], foreground: Foreground, library: Library) -> list[Subject]:
    """The objects in the order given, less those that are pieces of a part."""
    subjects = [Subject(found, _placed(found, foreground, library)) for found in detections]
    pieces = set()
    for index, (piece, placed) in enumerate(subjects):
        if placed is None and (owner := _owner_of(piece.region, subjects, foreground)) is not None:
            found, part = subjects[owner]
            assert part is not None
            whole = part.region.union(piece.region)
            found = replace(found, region=whole, faces=tuple(sorted({*found.faces, *piece.faces})))
            subjects[owner] = Subject(found, part._replace(region=whole))
            pieces.add(index)
    return [subject for index, subject in enumerate(subjects) if index not in pieces]


def visible_share(part: PlacedPart, comparison: Comparison) -> float:
    """The share of a good part's image that no other object lies in front of. Its own defects do not hide it."""
    foreground, image = part.foreground, part.scene.image
    window, nominal = comparison.window, comparison.nominal_depth
    if nominal is None:  # it was not compared
        window = slice(0, image.shape[0]), slice(0, image.shape[1])
        nominal, _ = scan_mesh(part.model.mesh, comparison.pose, image.projection, image.shape, CPU)
    expected = np.isfinite(nominal)
    of_others = (foreground.classes[window] == OBJECT) & ~mask_in(part.region, window)
    hidden = of_others & (foreground.depth(window) < nominal)
    return 1 - float(hidden[expected].mean()) if expected.any() else 1.0


def _placed(found: Detection, foreground: Foreground, library: Library) -> PlacedPart | None:
    name, pose, sample = found.name, found.pose, found.sample
    if (best := found.best_fit) and name is None and _is_damaged_part(best) and not foreground.on_edge(found.region):
        name, pose, sample = best.name, best.pose, best.sample
    if name is None or pose is None:
        return None
    known = library.objects[library.names.index(name)]
    model = next(model for model in known.models if model.sample == sample)
    poses = np.array([pose, *found.alternatives]) @ rigid(np.eye(3), model.centre)
    to_sensor, *alternatives = np.linalg.solve(foreground.image.pose, poses)
    return PlacedPart(foreground, found.region, known, model, to_sensor, found.visible, tuple(alternatives))


def _is_damaged_part(best: BestFit) -> bool:
    """Whether most of an object that recognition refused fits one part, and no other nearly as well."""
    return best.share >= parameters.LEAST_MATCH and best.runner_up_share < parameters.RIVAL_MATCH * best.share


def _owner_of(piece: Region, subjects: list[Subject], foreground: Foreground) -> int | None:
    """The part that an unknown object is a piece of, if any.

    Recognition sets apart what its model does not explain, but a boss that should not be there must fail its part.
    Among other parts, a piece may as well be a glimpse of one of them, so there it must stand on the part.
    """
    pixels, reach = np.count_nonzero(piece.mask), None
    for index, (_, part) in enumerate(subjects):
        if part is None or not are_near(part.region.window, piece.window, _NEAR):
            continue
        reach = reach or _surroundings(piece)
        touching = mask_in(part.region, reach.window) & reach.mask
        if not touching.any() or pixels > parameters.LARGEST_FRAGMENT * np.count_nonzero(part.region.mask):
            continue
        if _is_only_part(part, foreground):
            return index
        depth = foreground.depth(reach.window)
        surrounded = np.count_nonzero(touching) > _SURROUNDED * np.count_nonzero(reach.mask & ~np.isnan(depth))
        if surrounded and np.nanmedian(depth[mask_in(piece, reach.window)]) < np.nanmedian(depth[touching]):
            return index
    return None


def _is_only_part(part: PlacedPart, foreground: Foreground) -> bool:
    """Whether it is nearly all of a set of pixels that stands apart from the others."""
    for apart in foreground.regions:
        if are_near(apart.window, part.region.window, _NEAR):
            own = np.count_nonzero(mask_in(part.region, apart.window) & apart.mask)
            if own * (1 + parameters.LARGEST_FRAGMENT) >= np.count_nonzero(apart.mask):
                return True
    return False


def _surroundings(region: Region) -> Region:
    """The pixels just outside it."""
    window = grown(region.window, _NEAR + 1, region.frame)
    mask = mask_in(region, window)
    return Region(region.frame, window, ndimage.maximum_filter(mask, 2 * _NEAR + 3) & ~mask)
