"""Recognition, as a fixed sequence of stages over a whole batch of scans.

1. Foreground: tell the objects from the support that they rest on.
2. Features and evidence: test the rules on each object's faces. A rule file's result ends here.
3. Pose hypotheses: from the ways that parts lie on a support, and from point-pair voting.
4. ICP: refine them all, and keep the best.
5. Verification: rasterise those, and compare them with the scan both ways.
6. Selection: choose the fits that can all be true. Then 3 to 6 again on what is unexplained.

Each stage is one compiled call for all the regions or fits of the batch; see `ragged`. Only the decisions between them
are made a region at a time, in `search` and `select`. With taught parts, stage 2 runs only to shortlist in a large
library, or when a Detection's evidence is read.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gpurange.common.devices import resolve_device
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.recognition import parameters
from gpurange.recognition.box import Box
from gpurange.recognition.candidates import distinct_poses, worth_verifying
from gpurange.recognition.detection import Detection, Detections
from gpurange.recognition.fit_geometry import measure_fits
from gpurange.recognition.foreground import Foreground, find_foreground
from gpurange.recognition.hypotheses import Candidates, best_hypotheses
from gpurange.recognition.library import Library
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.pose_detections import detections_by_region, detections_of, poses_of_selected
from gpurange.recognition.region_image import RegionTables, region_images
from gpurange.recognition.regions import Region
from gpurange.recognition.resampling import PartSizes
from gpurange.recognition.resting_poses import resting_poses
from gpurange.recognition.rule_detections import detections_by_evidence
from gpurange.recognition.sample_points import find_sample_points
from gpurange.recognition.search import RegionSearch
from gpurange.recognition.select import count_common
from gpurange.recognition.verify import Fit, verify_candidates
from gpurange.segmentation.pipeline import segment_all
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_BATCH = 32  # scans, which bounds the memory


def recognize(
    scan: RangeImage | Scene,
    library: Library,
    *,
    config: Config | None = None,
    device: str = "auto",
    background: RangeImage | None = None,
    region: ArrayLike | None = None,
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
        A scan of the empty scene from the same sensor, which shows jigs and other fixtures. A belt, a table or a bin is
        found without one.
    region
        Two opposite corners of a box, in millimetres in the scan's frame. Only objects whose middle is in it are taken.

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
    return recognize_all([scan], library, config=config, device=device, background=background, region=region)[0]


def recognize_all(
    scans: Iterable[RangeImage | Scene],
    library: Library,
    *,
    config: Config | None = None,
    device: str = "auto",
    background: RangeImage | None = None,
    region: ArrayLike | None = None,
) -> list[Detections]:
    """`recognize` each scan, in batches. The results are the same as one at a time, and a GPU waits less often.

    Parameters
    ----------
    scans
        Range images or Scenes, of any sizes.
    library, config, device, background, region
        As for `recognize`.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> images = [examples.scan(examples.solid(name), seed=1).image for name in ("tunnel", "wedge")]
    >>> [found[0].name for found in gr.recognize_all(images, gr.Library.load(examples.RULES))]
    ['tunnel', 'wedge']
    """
    if not isinstance(library, Library):
        raise InputError(f"the library must be a Library, not {type(library).__name__}; read it with Library.load")
    if isinstance(scans, RangeImage | Scene):
        raise InputError("recognize_all takes a list of scans; for one, use recognize")
    if not isinstance(scans, Iterable):
        raise InputError(f"recognize_all takes a list of RangeImages or Scenes, not {type(scans).__name__}")
    target, results = resolve_device(device), []
    for foregrounds in foreground_batches(scans, library, config, target, background, region):
        results += recognize_foregrounds(foregrounds, library, target)
    return results


def foreground_batches(
    scans: Iterable[RangeImage | Scene],
    library: Library,
    config: Config | None,
    device: Device,
    background: RangeImage | None,
    region: ArrayLike | None,
) -> Iterator[list[Foreground]]:
    """Segmentation and stage 1, a batch at a time."""
    scans, box = list(scans), Box.of(region)
    for start in range(0, len(scans), _BATCH):
        scenes = _as_scenes(scans[start : start + _BATCH], config, device.name, background)
        yield find_foreground(scenes, device, library.longest, box)


def recognize_foregrounds(foregrounds: Sequence[Foreground], library: Library, device: Device) -> list[Detections]:
    """Stages 2 to 6, for a batch."""
    if library.taught:
        found = _detections_by_poses(foregrounds, library, device)
    else:
        found = [detections_by_evidence(foreground, library) for foreground in foregrounds]
    return [Detections(scan.image, _wanted(scan, some)) for scan, some in zip(foregrounds, found, strict=True)]


def _wanted(foreground: Foreground, found: list[Detection]) -> list[Detection]:
    if foreground.box is None:
        return found
    return [one for one in found if foreground.is_wanted(one.region, _middle(one))]


def compile_for_rivals(library: Library, device: Device) -> None:
    """Compile the stages that run only when two fits are about as good, which a warm-up scan may not bring about."""
    if library.taught:
        count_common(np.zeros(0, np.int32), np.zeros(0, np.int32))
        distinct_poses(library.model_tables(device), 0, [], parameters.POSE_ERROR)


def _middle(found: Detection) -> Array | None:
    """Of a posed part's bounding box, in the sensor's frame."""
    if found.overlay is None:
        return None
    return found.overlay.pose[:3] @ np.append(found.overlay.mesh.bounds.mean(0), 1)


def search_regions(
    regions: Sequence[tuple[Foreground, Region]], library: Library, device: Device
) -> list[RegionSearch]:
    """Stages 3 to 6, in rounds until no region has anything left to try. A round waits for the device twice."""
    if not regions:
        return []
    tables = library.model_tables(device)
    images = region_images(regions, PartSizes(tables.typical_view_area, float(library.longest)))
    on_host = RegionTables.of(images)
    on_device = on_host.upload(device)
    samples = find_sample_points(images, on_host)
    resting = resting_poses(on_host, samples, tables.rests).split()
    searches = [
        RegionSearch(i, images[i], points, resting[i], library, tables)
        for i, points in enumerate(samples.split(images))
    ]
    active = searches
    for _ in range(parameters.MOST_ROUNDS):
        proposals = {search: some for search in active if (some := search.propose())}
        if not (active := list(proposals)):
            break
        candidates = best_hypotheses([one for some in proposals.values() for one in some], on_device, tables)
        counts = [len(some) for some in proposals.values()]
        requests = worth_verifying(active, counts, candidates, tables)
        fits = verify_candidates(requests, on_host, on_device, samples, tables)
        _select(active, candidates.split(counts), zip(requests.regions.tolist(), fits, strict=True), tables)
    return searches


def _select(
    searches: list[RegionSearch], candidates: list[Candidates], fits: Iterable[tuple[int, Fit]], tables: ModelTables
) -> None:
    """Stage 6. Each fit comes with the index of its region."""
    by_region = defaultdict(list)
    for region, fit in fits:
        by_region[region].append(fit)
    for search, own in zip(searches, candidates, strict=True):
        search.add(own, by_region[search.index])
    # The best fit of each region is nearly always asked about, so those are measured in one call.
    measure_fits([(search.image, fit) for search in searches for fit in search.selector.plausible[:1]], tables)
    for search in searches:
        search.select()


def _detections_by_poses(foregrounds: Sequence[Foreground], library: Library, device: Device) -> list[list[Detection]]:
    regions = [(foreground, region) for foreground in foregrounds for region in foreground.regions]
    searches = search_regions(regions, library, device)
    poses, remaining = poses_of_selected(searches), iter(searches)
    by_scan = {scan: detections_by_region([next(remaining) for _ in scan.regions], poses) for scan in foregrounds}

    # With no background to show otherwise, pieces that stay unknown may be one part, so they get a try together.
    joined = [(scan, whole) for scan, found in by_scan.items() if (whole := _unknown_pieces(scan, found))]
    for search in search_regions(joined, library, device):
        if not search.image.is_crowd and _has_name(together := detections_of(search, poses_of_selected([search]))):
            found = by_scan[search.image.foreground]
            found[:] = [*filter(_has_name, found), together]
    return [sorted((one for some in found for one in some), key=_picking_order) for found in by_scan.values()]


def _has_name(detections: list[Detection]) -> bool:
    return any(one.name for one in detections)


def _unknown_pieces(foreground: Foreground, found: list[list[Detection]]) -> Region | None:
    """Those of a scan with no background as one region, if there are a few."""
    pieces = [region for region, some in zip(foreground.regions, found, strict=True) if some and not _has_name(some)]
    if foreground.has_background or not 1 < len(pieces) <= parameters.MOST_PIECES:
        return None
    return functools.reduce(Region.union, pieces)


def _picking_order(found: Detection) -> tuple[float, bool, float]:
    """Named parts first: the most visible; among equals those that are not seen edge on; and then the nearest."""
    if found.visible is None or found.overlay is None:
        return 1.0, False, 0.0
    return -round(found.visible / parameters.TIE_MARGIN), found.edge_on, found.overlay.pose.item(2, 3)


def _as_scenes(
    scans: list[RangeImage | Scene], config: Config | None, device: str, background: RangeImage | None
) -> list[Scene]:
    """Those that are not Scenes yet are segmented, as one batch."""
    for scan in scans:
        if isinstance(scan, Scene) and (background is not None or config not in (None, scan.config)):
            raise InputError(
                "a Scene is already segmented; give background= and config= to segment, or pass scene.image"
            )
    images = [scan for scan in scans if not isinstance(scan, Scene)]
    fresh = iter(segment_all(images, background=background, config=config, device=device) if images else ())
    return [scan if isinstance(scan, Scene) else next(fresh) for scan in scans]
