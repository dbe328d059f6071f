"""Comparison with good scans, for parts that were taught from them. `gpurange.variation` has the method."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from gpurange.geometry.motions import rigid
from gpurange.geometry.rasterizer import Rasterizer, Screen
from gpurange.inspection.ambiguities import with_shadows_hidden
from gpurange.inspection.comparison import Comparison, PlacedPart
from gpurange.recognition.teaching.assemblies import transformed
from gpurange.recognition.teaching.sample_scans import part_scan
from gpurange.variation.alignment import References, choose_references
from gpurange.variation.comparison import compare
from gpurange.variation.good_scans import GoodScans
from gpurange.variation.learning import FEWEST_SCANS
from gpurange.variation.part_scan import PartScan, Placement
from gpurange_kernels.height_maps import FEWEST_REFERENCES
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_OTHER_PITCH = 1.5  # a ratio; beyond it, the sensor's blur and noise are no longer those that the limits allow for
_ALL_IN_VIEW = 0.98  # of a part's image; with less, its centroid and its polar image are not those of a whole part
_TEACH_AGAIN = f"teach it again, from at least {FEWEST_SCANS} good scans for each way that it lies"


def compare_with_samples(parts: Sequence[PlacedPart], device: Device) -> list[Comparison]:
    """All the copies of one part go through the kernels together."""
    comparisons: dict[int, Comparison] = {}
    waiting: dict[GoodScans, list[tuple[int, PartScan, References]]] = defaultdict(list)
    for index, part in enumerate(parts):
        good, scan = part.known.good_scans, with_shadows_hidden(part, part_scan(part.foreground, part.region))
        if good is None:
            comparisons[index] = _not_compared(part, f"its library does not say how good parts vary; {_TEACH_AGAIN}")
        elif not 1 / _OTHER_PITCH < scan.pitch / good.pitch < _OTHER_PITCH:
            pitches = f"its pixels are {scan.pitch:.2g} mm apart, and those of its good scans {good.pitch:.2g} mm"
            comparisons[index] = _not_compared(part, f"{pitches}; teach it again with this sensor at this distance")
        elif len((references := _references(part, scan, good, device)).scans) < FEWEST_REFERENCES:
            comparisons[index] = _not_compared(part, f"too few good scans show it lying like this; {_TEACH_AGAIN}")
        else:
            waiting[good].append((index, scan, references))
    for good, copies in waiting.items():
        indices, scans, chosen = zip(*copies, strict=True)
        for index, scan, found in zip(indices, scans, compare(scans, chosen, good, device), strict=True):
            comparisons[index] = Comparison(
                scan.window,
                found.anomaly,
                found.deviation,
                found.coverage,
                parts[index].pose,
                nominal_depth=found.nominal_depth,
                pooled=True,
            )
    return [comparisons[index] for index in range(len(parts))]


def prepare_good_scans(good: GoodScans, device: Device) -> None:
    """Build its tables and the kernels, by comparing its first height map with itself."""
    inside = good.levels[0] > 0
    rows, cols = np.indices(inside.shape, np.float32) * good.cell
    depth = np.where(inside, good.levels[0] * np.float32(good.level), np.float32(np.nan))
    scan = PartScan(np.s_[:, :], np.stack([cols, rows, np.ones_like(rows)]), False, depth, inside)
    list(compare([scan], [choose_references(scan, good)], good, device))


def _references(part: PlacedPart, scan: PartScan, good: GoodScans, device: Device) -> References:
    assert part.model.sample is not None
    motion, *alternatives = rigid(np.eye(3), part.model.centre) @ np.linalg.inv([part.pose, *part.alternatives])
    placement = Placement(part.model.sample, motion, tuple(alternatives))
    is_partly_hidden = part.visible is not None and part.visible < _ALL_IN_VIEW
    hidden = _hidden_points(part, scan, device) if is_partly_hidden else None
    return choose_references(scan, good, placement, hidden=hidden)


def _hidden_points(part: PlacedPart, scan: PartScan, device: Device) -> Array:
    """(n, 3) in the sensor's frame: the posed model as the sensor would see it, where the scan has none of the part."""
    pose, seen = scan.centring @ part.pose, scan.centred(scan.points)
    vertices = transformed(pose, part.model.mesh.vertices)
    screen, rasterizer = Screen.around(False, vertices[:, :2].T, scan.pitch), Rasterizer([part.model.mesh], device)
    (depth,) = rasterizer.depths(rasterizer.draw(np.zeros(1, int), pose[None], screen))
    drawn = screen.points(depth)[:, np.isfinite(depth)].T
    gaps, _ = KDTree(seen[:, :2]).query(drawn[:, :2], distance_upper_bound=max(scan.pitches))
    return transformed(np.linalg.inv(scan.centring), drawn[np.isinf(gaps)])


def _not_compared(part: PlacedPart, objection: str) -> Comparison:
    blank = np.zeros(part.region.mask.shape, np.float32)
    return Comparison(part.region.window, blank, blank + np.nan, 0.0, part.pose, objection)
