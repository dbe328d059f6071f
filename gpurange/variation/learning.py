"""Learning how good scans vary, by comparing each with the others."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy import special

from gpurange.variation.alignment import choose_references
from gpurange.variation.comparison import Variation, compare
from gpurange.variation.good_scans import GoodScans
from gpurange.variation.part_scan import PartScan, Placement
from gpurange_kernels.anomaly import FORM_CAP, RELIEF_CAP, Measures
from gpurange_kernels.height_maps import FEWEST_REFERENCES
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

FEWEST_SCANS = 5
"""That show the part lying in the same way."""
_MOST_PIXELS, _FEWEST_KEPT = 10_000_000, 20  # of all the scans kept; it bounds the library's size and teaching's time
_SCANS_FOR_NOISE = 8
_SCATTER_QUANTILE = 0.95
_NOISE_PER_MEDIAN = 2.0  # of the residuals' sizes; 1.48 would be one standard deviation
_LEAST_NOISE = 0.02  # pixel pitches: what resampling does to a scan that has none
_FALSE_ALARMS = 0.002  # for each measure, if its peaks were normally distributed
_TAIL = 0.99  # the quantile of the peaks that no limit is below: of 100, the second highest
_LEAST_SPREAD = 0.1  # of the median peak
_OUTLYING = 4.0  # times the usual excess over the median peak
_LOWEST_LIMITS = Measures(relief=1.0, form=1.5, missing=0.2, extra=0.2)  # 0.15 is a line one pixel wide
_HIGHEST_LIMITS = Measures(relief=0.8 * RELIEF_CAP, form=0.85 * FORM_CAP, missing=0.85, extra=0.85)
_CLEARLY_LOOSER = 1.1  # a ratio of limits, as a geometric mean over the measures
_BY_CHANCE = 0.01  # how often two equally good ways of choosing references may seem to differ
_PLAINLY_BAD = 1.5  # the score from which a sample is not taken for a good part


class Learnt(NamedTuple):
    good: GoodScans | None
    """None if too few of the scans show the part from the same side."""
    defective: tuple[int, ...] = ()
    """The scans that were left out because they would plainly fail."""
    scatter: float = 0.0
    """Millimetres from the mean good surface within which 95% of a typical good scan lies."""
    peaks: Mapping[int, Array] = MappingProxyType({})
    """For each sound scan, by its place among those kept, the greatest of each measure when it was left out."""


class Learner:
    """Makes the height maps and measures the noise once, for learning with poses and without."""

    def __init__(self, scans: Sequence[PartScan], device: Device) -> None:
        room = max(_MOST_PIXELS // max(scan.depth.size for scan in scans), _FEWEST_KEPT)
        self.numbers = np.unique(np.linspace(0, len(scans) - 1, min(room, len(scans))).round().astype(int))
        """Which of the scans are kept: all, or as many as there is room for, evenly spread."""
        self.scans, self.device = [scans[number] for number in self.numbers], device
        self.good = self._with_noise(GoodScans.of(self.scans, device)) if len(scans) >= FEWEST_SCANS else None

    def learn(self, placements: Sequence[Placement] | None = None) -> Learnt:
        """A limit for each measure that a further good scan will seldom pass. `placements` are of all the scans."""
        good, kept = self.good, [placements[number] for number in self.numbers] if placements else None
        if good is None:
            return Learnt(None)
        if kept:
            from_models = [
                scan.centring @ np.linalg.inv(one.motion) for scan, one in zip(self.scans, kept, strict=True)
            ]
            good = good.with_same_maps(models=np.array([one.model for one in kept]), from_models=np.array(from_models))
        peaks, scatters = {}, []
        for i, found in self._leave_each_out(range(len(good)), good, kept):
            assert found.measures is not None
            peaks[i], deviations = found.measures.max((1, 2)), found.deviation[np.isfinite(found.deviation)]
            scatters.append(np.quantile(np.abs(deviations), _SCATTER_QUANTILE) if len(deviations) else 0.0)
        if len(peaks) < FEWEST_SCANS:
            return Learnt(None)

        limits = _predicted_limits(np.array([*peaks.values()]))
        defective = [i for i, peak in peaks.items() if (peak > _PLAINLY_BAD * limits).any()]
        # Dust and glints give real peaks a long tail, which many scans show better than any formula.
        peaks = {i: peak for i, peak in peaks.items() if i not in defective}
        tail = np.quantile([*peaks.values()], _TAIL, axis=0, method="lower")
        limits = np.clip(tail, limits, _HIGHEST_LIMITS)
        sound = {name: np.delete(getattr(good, name), defective, 0) for name in ("levels", "models", "from_models")}
        good = dataclasses.replace(good, limits=Measures(*limits.tolist()), **sound)
        return Learnt(good, tuple(self.numbers[defective].tolist()), float(np.median(scatters)), peaks)

    def _leave_each_out(
        self, indices: Sequence[int], good: GoodScans, placements: Sequence[Placement] | None = None
    ) -> Iterator[tuple[int, Variation]]:
        """Each of these scans that has enough others like it, compared with those."""
        chosen = {i: choose_references(self.scans[i], good, placements[i] if placements else None, i) for i in indices}
        chosen = {i: references for i, references in chosen.items() if len(references.scans) >= FEWEST_REFERENCES}
        if chosen:
            compared = compare(
                [self.scans[i] for i in chosen], [*chosen.values()], good, self.device, for_learning=True
            )
            yield from zip(chosen, compared, strict=True)

    def _with_noise(self, good: GoodScans) -> GoodScans:
        """With the noise measured, as the relief that the others leave unexplained in a few of the scans."""
        some = range(0, len(good), math.ceil(len(good) / _SCANS_FOR_NOISE))
        residuals = [one.relief_residual for _, one in self._leave_each_out(some, good)]
        medians = [np.median(np.abs(one[one != 0])) for one in residuals if one is not None and one.any()]
        noise = max(_NOISE_PER_MEDIAN * float(np.median(medians or [0.0])), _LEAST_NOISE * good.pitch)
        return good.with_same_maps(noise=noise)


def more_sensitive(by_pose: Learnt, by_appearance: Learnt) -> Learnt:
    """Poses win unless they are clearly worse, since they also show a feature that is absent altogether.

    Their limits must be looser, and the scans' own peaks higher too. From ten scans, two limits differ by a quarter by
    chance alone, and always taking the lower would fail good parts.
    """
    if by_pose.good is None or by_appearance.good is None:
        return by_appearance if by_pose.good is None else by_pose
    looser = np.exp(np.log(np.divide(by_pose.good.limits, by_appearance.good.limits)).mean())
    return by_appearance if looser > _CLEARLY_LOOSER and _has_higher_peaks(by_pose, by_appearance) else by_pose


def _has_higher_peaks(one: Learnt, other: Learnt) -> bool:
    """A paired, one-sided t test. A scan's difference is the mean over the measures, each in units of its limit."""
    assert other.good is not None
    scans = sorted(one.peaks.keys() & other.peaks.keys())
    if len(scans) < FEWEST_SCANS:
        return False
    differences = np.mean([(one.peaks[i] - other.peaks[i]) / other.good.limits for i in scans], 1)
    standard_error = differences.std(ddof=1) / math.sqrt(len(scans))
    return bool(differences.mean() > special.stdtrit(len(scans) - 1, 1 - _BY_CHANCE) * standard_error)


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
