"""Learning how good scans vary, by comparing each with the others."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from gpurange.variation.alignment import References, choose_references
from gpurange.variation.comparison import Variation, compare
from gpurange.variation.good_scans import GoodScans
from gpurange.variation.part_scan import PartScan
from gpurange_kernels.anomaly import FORM_CAP, RELIEF_CAP, Measures
from gpurange_kernels.height_maps import FEWEST_REFERENCES
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

FEWEST_SCANS = 5
"""That show the part lying in the same way."""
_MOST_PIXELS, _FEWEST_KEPT = 10_000_000, 20  # of all the scans kept; it bounds the library's size and teaching's time
_SCANS_FOR_NOISE = 8
_NOISE_A_MEDIAN = 2.0  # of the residuals' sizes; 1.48 would be one standard deviation
_LEAST_NOISE = 0.02  # pixel pitches: what resampling does to a scan that has none
_FALSE_ALARMS = 0.002  # for each measure, if its peaks were normally distributed
_TAIL, _BEYOND_TAIL = 0.99, 1.05  # a quantile of the peaks (of 100, the second highest), and a factor on it
_LEAST_SPREAD = 0.1  # of the median peak
_OUTLYING = 4.0  # times the usual excess over the median peak
_LOWEST_LIMITS = Measures(relief=1.0, form=1.5, missing=0.2, extra=0.2)  # 0.15 is a line one pixel wide
_HIGHEST_LIMITS = Measures(relief=0.8 * RELIEF_CAP, form=0.85 * FORM_CAP, missing=0.85, extra=0.85)
_PLAINLY_BAD = 1.5  # the score from which a sample is not taken for a good part


class Learnt(NamedTuple):
    good: GoodScans | None
    """None if too few of the scans show the part from the same side."""
    defective: tuple[int, ...] = ()
    """The scans that were left out because they would plainly fail."""
    scatter: float = 0.0
    """Millimetres from the mean good surface within which 95% of a typical good scan lies."""


def learn_variation(scans: Sequence[PartScan], device: Device) -> Learnt:
    """The height maps, the noise, and a limit for each measure that a further good scan will seldom pass."""
    room = max(_MOST_PIXELS // max(scan.depth.size for scan in scans), _FEWEST_KEPT)
    numbers = np.unique(np.linspace(0, len(scans) - 1, min(room, len(scans))).round().astype(int))
    scans = [scans[number] for number in numbers]
    if len(scans) < FEWEST_SCANS:
        return Learnt(None)
    good = GoodScans.of(scans, device)
    good = _with_noise(scans, good, device)
    peaks, scatters = {}, []
    for i, found in _leave_each_out(scans, range(len(scans)), good, device):
        assert found.measures is not None
        peaks[i], deviations = found.measures.max((1, 2)), found.deviation[np.isfinite(found.deviation)]
        scatters.append(np.quantile(np.abs(deviations), 0.95) if len(deviations) else 0.0)
    if len(peaks) < FEWEST_SCANS:
        return Learnt(None)
    limits = _predicted_limits(np.array([*peaks.values()]))
    defective = [i for i, peak in peaks.items() if (peak > _PLAINLY_BAD * limits).any()]
    # Dust and glints give real peaks a long tail, which many scans show better than any formula.
    tail = np.quantile([peak for i, peak in peaks.items() if i not in defective], _TAIL, axis=0, method="lower")
    limits = np.clip(_BEYOND_TAIL * tail, limits, _HIGHEST_LIMITS)
    good = dataclasses.replace(good, levels=np.delete(good.levels, defective, 0), limits=Measures(*limits.tolist()))
    return Learnt(good, tuple(numbers[defective].tolist()), float(np.median(scatters)))


def _leave_each_out(
    scans: Sequence[PartScan], numbers: Sequence[int], good: GoodScans, device: Device
) -> Iterator[tuple[int, Variation]]:
    """Each of these scans that has enough others like it, compared with those."""
    chosen: dict[int, References] = {i: choose_references(scans[i], good, without=i) for i in numbers}
    chosen = {i: references for i, references in chosen.items() if len(references.scans) >= FEWEST_REFERENCES}
    if chosen:
        compared = compare([scans[i] for i in chosen], [*chosen.values()], good, device, for_learning=True)
        yield from zip(chosen, compared, strict=True)


def _with_noise(scans: Sequence[PartScan], good: GoodScans, device: Device) -> GoodScans:
    some = range(0, len(scans), math.ceil(len(scans) / _SCANS_FOR_NOISE))
    residuals = [one.relief_residual for _, one in _leave_each_out(scans, some, good, device)]
    medians = [np.median(np.abs(one[one != 0])) for one in residuals if one is not None and one.any()]
    noise = max(_NOISE_A_MEDIAN * float(np.median(medians or [0.0])), _LEAST_NOISE * good.pitch)
    measured = dataclasses.replace(good, noise=noise)
    vars(measured).update(
        depths=good.depths, outside=good.outside, derived=good.derived
    )  # they follow from the maps alone
    return measured


def _predicted_limits(peaks: Array) -> Array:
    """A one-sided prediction limit for each column of (scans, measures) peaks, by Student's t.

    The peaks are skewed, so their spread is taken from those above the median. A defective part among the samples must
    not loosen the limit, so each counts for no more than a few times what is usual.
    """
    median, count = np.median(peaks, 0), len(peaks)
    excess = np.sort(peaks - median, 0)[(count + 1) // 2 :]
    usual = np.maximum(np.median(excess, 0), _LEAST_SPREAD * median)
    spread = np.maximum(np.sqrt((np.minimum(excess, _OUTLYING * usual) ** 2).mean(0)), _LEAST_SPREAD * median)
    factor = special.stdtrit(count - 1, 1 - _FALSE_ALARMS) * math.sqrt(1 + 1 / count)
    return np.clip(median + factor * spread, _LOWEST_LIMITS, _HIGHEST_LIMITS)
