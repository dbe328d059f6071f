"""The steps of the foreground stage. Each is one kernel or compiled call for all the scenes of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.background import NO_EMPTY_SCENE, EmptyScene, prepare_background
from gpurange.recognition.foreground.classifying import classify
from gpurange.recognition.foreground.cleats import remove_cleats
from gpurange.recognition.foreground.fitting import (
    FittedSupports,
    Outcome,
    fit_supports,
    oversize_among,
    supports_under,
)
from gpurange.recognition.foreground.fixtures import NO_FIXTURES, Fixtures, find_fixtures
from gpurange.recognition.foreground.parameters import SUPPORT_SAMPLES
from gpurange.recognition.foreground.profiler import BeltWindow, fit_belt
from gpurange.recognition.foreground.regions import View, find_regions
from gpurange.recognition.foreground.samples import sample_batch
from gpurange.recognition.foreground.steps import extend_objects_to_rails
from gpurange.recognition.foreground.support import Support
from gpurange.recognition.regions import Region
from gpurange.segmentation.batches import download_with_labels, images_on_device
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import Rows, Scans
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns


class DividedScan(NamedTuple):
    """One frame's share of the results."""

    fits: FittedSupports
    frame: int
    """Its place in `fits`."""
    outcome: Outcome
    fixtures: Fixtures
    shake: Array
    padded_classes: Array
    view: View
    regions: list[Region]
    supports: dict[tuple[int, int, int, int], Support | None]
    """Under each region, by its window's first row, row stop, first column and column stop."""


def divide_batch(scenes: Sequence[Scene], device: Device, longest: float) -> list[DividedScan]:
    """For scenes that were segmented together. It waits for the device twice, and once more if there may be a bin."""
    scans, background = Scans(*images_on_device(scenes, device)), scenes[0].background
    empty = None if background is None else prepare_background(background, device)

    # Sample each scan on the device, and fit its support on the host.
    sampled = sample_batch(scans, SUPPORT_SAMPLES, device)
    belts = [] if scans.central else [fit_belt(scene.image, scene.noise, longest) for scene in scenes]
    grids, labels = download_with_labels(scenes, device, sampled.grids)
    on_host = NO_EMPTY_SCENE if empty is None else empty.on_host
    fits, outcomes = fit_supports(scenes, belts, sampled._replace(grids=grids), on_host, longest)
    fixtures = _add_fixtures(scans, fits, outcomes, on_host, longest, device)

    # Classify the pixels on the device, and join the objects' on the host.
    classes, counts = classify(scans, fits, None if empty is None else empty.bounds, device)
    if not scans.central:
        extend_objects_to_rails(classes, counts, labels, fits.rims)
    for f, (scene, belt) in enumerate(zip(scenes, belts, strict=False)):
        if empty is not None and empty.cleats:
            remove_cleats(classes[f], counts[f], scene, belt, empty.cleats, 0.0)
        elif isinstance(scene.image, BeltWindow) and scene.image.cleats:
            # Parts too may come at a steady pitch, so a stream's cleats must be broader than any of them.
            remove_cleats(classes[f], counts[f], scene, belt, scene.image.cleats, longest)
    found = find_regions(classes, counts, labels, scenes[0].config.min_face_pixels)

    shake = columns(Rows, fits.tables.rows).shake
    divided = [
        DividedScan(fits, f, outcomes[f], fixtures.get(f, NO_FIXTURES), shake[f], classes[f], View(*view), [], {})
        for f, view in enumerate(found.views.tolist())
    ]
    supports, shape, start = supports_under(fits, found.windows), scenes[0].image.shape, 0
    for (f, top, row_stop, left, col_stop), support in zip(found.windows.tolist(), supports, strict=True):
        stop = start + (row_stop - top) * (col_stop - left)
        mask, start = found.masks[start:stop].reshape(row_stop - top, col_stop - left), stop
        divided[f].regions.append(Region(shape, (slice(top, row_stop), slice(left, col_stop)), mask))
        divided[f].supports[top, row_stop, left, col_stop] = support
    return divided


def _add_fixtures(
    scans: Scans, fits: FittedSupports, outcomes: list[Outcome], empty: EmptyScene, longest: float, device: Device
) -> dict[int, Fixtures]:
    """Make the faces of bins and tables support, in the tables. Returns those of each frame that may have any."""
    chosen, fixtures = [f for f, outcome in enumerate(outcomes) if outcome.has_oversize_faces], {}
    if not chosen:
        return {}
    dense = sample_batch(scans, 2 * SUPPORT_SAMPLES, device)  # the rim of a bin is narrow
    dense, (_, rows, cols) = dense._replace(grids=device.download(dense.grids)), scans.labels.shape
    for f, floor in zip(chosen, supports_under(fits, np.array([(f, 0, rows, 0, cols) for f in chosen])), strict=True):
        samples, oversize = oversize_among(fits, dense, f, empty, longest)
        fixtures[f] = find_fixtures(samples, oversize, floor, scans.central, outcomes[f].shakes)
        clearances = fits.tables.clearances[f]  # the labels beyond these are the background's
        clearances[[label for label in fixtures[f].labels if label < len(clearances)]] = np.inf
    return fixtures
