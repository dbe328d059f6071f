"""Comparing scans of a part with its good scans, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpurange.variation.alignment import References
from gpurange.variation.good_scans import GoodScans
from gpurange.variation.part_scan import PartScan
from gpurange_kernels import anomaly, height_maps, relief
from gpurange_kernels.height_maps import REFERENCES, PartScans
from gpurange_kernels.relief import BORDER, STRIDE
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import pack_fields, width

_BATCH_PIXELS = 1 << 20  # about 250 MB of working images
_STEEPEST_PITCHES, _STEEPEST_NOISES = 1.25, 10.0  # where relief saturates: at a slope of about 40°, but above the noise
_LEAST_ON_PART = 0.2  # of a window's pixels


class Variation(NamedTuple):
    """How one scan differs from the good ones. The images cover its `PartScan`."""

    anomaly: Array
    """The greatest of the four measures, each over its limit."""
    deviation: Array
    """Millimetres from the mean good surface along its normal, positive for excess; NaN where not compared."""
    nominal_depth: Array
    """Of the mean good surface; NaN beside it."""
    coverage: float
    measures: Array | None = None
    """(4, rows, cols), in the order of `Measures`. This and the next are given only `for_learning`."""
    relief_residual: Array | None = None
    """Millimetres; 0 where not compared."""


def compare(
    scans: Sequence[PartScan],
    chosen: Sequence[References],
    good: GoodScans,
    device: Device,
    *,
    for_learning: bool = False,
) -> Iterator[Variation]:
    """Each scan against the references that were chosen for it, of which it needs `FEWEST_REFERENCES`."""
    size = max(_BATCH_PIXELS // int(np.max([scan.depth.shape for scan in scans], 0).prod()), 1)
    for start in range(0, len(scans), size):
        yield from _compare_batch(scans[start : start + size], chosen[start : start + size], good, device, for_learning)


def _compare_batch(
    scans: Sequence[PartScan], chosen: Sequence[References], good: GoodScans, device: Device, for_learning: bool
) -> Iterator[Variation]:
    stacked = _stack(scans, chosen)
    parts = PartScans(*map(device.upload, stacked))

    references = _resample_references(parts, chosen, good, device)
    residuals, scores = _explain_relief(parts, references, _place_windows(stacked), good, device)
    differences = _measure_differences(parts, references, scores, good.noise, device)
    maps = _hold_to_limits(parts, differences, np.array([scan.pitches for scan in scans], np.float32), good, device)

    wanted = {"anomaly": maps.anomaly, "deviation": maps.deviation, "nominal_depth": differences.nominal_depth}
    if for_learning:
        wanted |= {"measures": maps.measures, "relief_residual": residuals}
    stacks = dict(zip(wanted, device.download_all(*wanted.values()), strict=True))
    for i, (scan, some) in enumerate(zip(scans, chosen, strict=True)):
        rows, cols = scan.depth.shape
        own = np.s_[i, ..., BORDER : BORDER + rows, BORDER : BORDER + cols]
        images = {name: stack[own].copy() for name, stack in stacks.items()}
        compared_area = np.count_nonzero(np.isfinite(images["deviation"])) * scan.pitch**2
        yield Variation(**images, coverage=min(compared_area / float(np.median(good.areas[some.scans])), 1.0))


def _stack(scans: Sequence[PartScan], chosen: Sequence[References]) -> PartScans:
    """On the host, with a border, and with room for every window that touches a scan."""
    tiles = -(-np.max([scan.depth.shape for scan in scans], 0) // STRIDE) + 1
    shape = len(scans), *(tiles * STRIDE + 2 * BORDER).tolist()
    stacked = PartScans(
        rays=np.zeros((shape[0], 3, *shape[1:]), np.float32),
        references=np.array([len(references.scans) for references in chosen], np.int32),
        central=np.array([scan.central for scan in scans], np.uint8),
        depth=np.full(shape, np.nan, np.float32),
        inside=np.zeros(shape, np.uint8),
        nearest_depth=np.full(shape, np.nan, np.float32),
    )
    for i, scan in enumerate(scans):
        rows, cols = (slice(BORDER, BORDER + length) for length in scan.depth.shape)
        stacked.rays[i, :, rows, cols], stacked.depth[i, rows, cols] = scan.rays, scan.depth
        stacked.inside[i, rows, cols], stacked.nearest_depth[i, rows, cols] = scan.inside, scan.nearest_depth()
    return stacked


def _place_windows(stacked: PartScans) -> tuple[Array, Array]:
    """A table of the windows that are on a part, and the number of the one at each place of the grid, or -1."""
    inner, counts = stacked.inside[:, BORDER:-BORDER, BORDER:-BORDER], stacked.references
    # Count the part's pixels in squares of STRIDE a side. A window is two by two of those.
    tiles = inner.reshape(len(inner), -1, STRIDE, inner.shape[2]).sum(2, np.int32)
    tiles = tiles.reshape(*tiles.shape[:2], -1, STRIDE).sum(3)
    on_part = tiles[:, :-1, :-1] + tiles[:, 1:, :-1] + tiles[:, :-1, 1:] + tiles[:, 1:, 1:]
    needed = np.minimum(_LEAST_ON_PART * relief.AREA, on_part.max((1, 2), keepdims=True))  # even a tiny part gets one
    part, row, col = np.nonzero(on_part >= needed)
    numbers = np.full(on_part.shape, -1, np.int32)
    numbers[part, row, col] = np.arange(len(part))
    top, left = BORDER + row * STRIDE, BORDER + col * STRIDE
    return pack_fields(relief.Window, np.int32, part=part, top=top, left=left, references=counts[part]), numbers


def _resample_references(parts: PartScans, chosen: Sequence[References], good: GoodScans, device: Device) -> Array:
    indices, motions = np.zeros((len(chosen), REFERENCES), np.int32), np.zeros((len(chosen), REFERENCES, 3, 4), "f4")
    for i, references in enumerate(chosen):
        count = len(references.scans)
        indices[i, :count], motions[i, :count] = references.scans, references.motions
    depths = device.full((indices.size, *parts.depth.shape[1:]), np.nan, np.float32)
    tables = device.upload(indices.ravel()), device.upload(motions.reshape(-1, 3, 4))
    device.run(height_maps.resample_references, good.on(device), parts, *tables, depths)
    return depths


def _explain_relief(
    parts: PartScans, references: Array, placed: tuple[Array, Array], good: GoodScans, device: Device
) -> tuple[Array, Array]:
    """The relief that the references leave unexplained: in millimetres, and in standard deviations."""
    shape, steepest = parts.depth.shape, max(_STEEPEST_PITCHES * good.pitch, _STEEPEST_NOISES * good.noise)
    shown = device.full(shape, np.nan, np.float32)
    device.run(height_maps.keep_shown, parts, references, shown)
    blurred = device.full(shape, np.nan, np.float32)
    device.run(height_maps.blur_like_references, shown, blurred)
    reliefs = relief.Relief(device.empty(shape, np.float32), device.empty(references.shape, np.float32))
    device.run(relief.find_relief, blurred, steepest, reliefs.scan)
    device.run(relief.find_relief, references, steepest, reliefs.references)

    windows, numbers = map(device.upload, placed)
    matches = device.full((len(windows), REFERENCES, relief.SHIFTS), relief.UNMATCHED, np.int32)
    device.run(relief.match_windows, reliefs, windows, matches)
    misfits = device.empty((len(windows), width(relief.Misfit), relief.AREA), np.float32)
    device.run(relief.fit_windows, reliefs, windows, matches, good.noise, misfits)

    residuals, variances, scores = (device.full(shape, 0, np.float32) for _ in range(3))
    device.run(relief.blend_windows, numbers, misfits, residuals, variances)
    device.run(anomaly.standardise_relief, residuals, variances, good.noise, scores)
    return residuals, scores


def _measure_images(shape: tuple[int, ...], device: Device) -> Array:
    return device.full((shape[0], width(anomaly.Measures), *shape[1:]), 0, np.float32)


def _measure_differences(
    parts: PartScans, references: Array, relief_scores: Array, noise: float, device: Device
) -> anomaly.Differences:
    shape = parts.depth.shape
    differences = anomaly.Differences(
        _measure_images(shape, device), device.full(shape, np.nan, np.float32), device.full(shape, np.nan, np.float32)
    )
    device.run(anomaly.measure_differences, parts, references, relief_scores, noise, differences)
    return differences


def _hold_to_limits(
    parts: PartScans, differences: anomaly.Differences, pitches: Array, good: GoodScans, device: Device
) -> anomaly.Maps:
    shape = parts.depth.shape
    along_rows, pooled, planes = _measure_images(shape, device), _measure_images(shape, device), (-1, *shape[1:])
    device.run(anomaly.pool, differences.measures.reshape(planes), 0, 1, along_rows.reshape(planes))
    device.run(anomaly.pool, along_rows.reshape(planes), 1, 0, pooled.reshape(planes))
    maps = anomaly.Maps(_measure_images(shape, device), *(device.full(shape, 0, np.float32) for _ in range(2)))
    device.run(anomaly.hold_to_limits, parts, differences, pooled, good.limits, device.upload(pitches), maps)
    return maps
