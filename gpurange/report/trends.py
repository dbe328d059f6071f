"""The spread and the drift of one measurement over a run, in memory that does not grow with the run.

The spread is the values' standard deviation, and Ppk is the distance from their mean to the nearer limit over three
times that. The drift is the least-squares change from the first scan to the last, with its 95% interval. A check is
drifting if that exceeds both the interval and a tenth of the tolerance band.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from gpurange.report.formatting import limits_text
from gpurange_kernels.runtime.language import Array

_STRETCHES = 120  # of the run, each of which is one mark on the chart
_FEWEST = 3  # values, for a spread and a drift
_NOTABLE_DRIFT = 0.1  # of the tolerance band
_CHART_REACH = 3  # widths of the tolerance band, beyond which a wild value is drawn at the chart's edge


class Chart(NamedTuple):
    """Percentages of a chart's width, and of its height from the top."""

    band: tuple[float, float]
    """The upper limit and the lower."""
    marks: list[tuple[float, float, float, float, bool]]
    """For each stretch: its place, its highest, mean and lowest value, and whether any is outside the limits."""
    line: tuple[float, float] | None
    """The drift, at the start and at the end."""


class Trend:
    """The values of one check on one kind of part, each with its moment: 0 at the run's start and 1 at its end.

    Examples
    --------
    >>> trend = Trend("block", "bore", "diameter", "mm", (15.8, 16.2))
    >>> trend.add(np.array([0, 0.5, 1]), np.array([16.0, 16.05, 16.1]), ["pass"] * 3)
    >>> trend.facts()["mean"], trend.facts()["drift"]
    ('16.050 mm', '+0.100 ± 0.000 mm over the run')
    """

    def __init__(self, part: str, check: str, measure: str, unit: str, limits: tuple[float, float]) -> None:
        self.part, self.check, self.measure, self.unit = part, check, measure, unit
        self.low, self.high = limits
        self.verdicts = Counter[str]()
        # The sums of the products of (1, moment, value less the upper limit), which are the normal equations.
        self._products = np.zeros((3, 3))
        self._counts, self._sums = np.zeros(_STRETCHES), np.zeros(_STRETCHES)
        self._least, self._greatest = np.full(_STRETCHES, np.inf), np.full(_STRETCHES, -np.inf)

    def add(self, moments: Array, values: Array, verdicts: Iterable[str]) -> None:
        """A value is NaN where the feature was not seen."""
        self.verdicts.update(verdicts)
        moments, values = moments[np.isfinite(values)], values[np.isfinite(values)]
        terms = np.array([np.ones(len(values)), moments, values - self.high])
        self._products += terms @ terms.T
        stretches = np.rint(moments * (_STRETCHES - 1)).astype(int)
        np.add.at(self._counts, stretches, 1)
        np.add.at(self._sums, stretches, values)
        np.minimum.at(self._least, stretches, values)
        np.maximum.at(self._greatest, stretches, values)

    def facts(self) -> dict[str, str]:
        count, unit = int(self._counts.sum()), {"°": "°", "": ""}.get(self.unit, f" {self.unit}")
        judged = ", ".join(f"{self.verdicts[verdict]:,} {verdict}" for verdict in ("pass", "fail", "unknown"))
        facts = {"verdicts": judged}
        if self.measure == "presence" or not count:
            return facts
        mean = self._sums.sum() / count
        facts |= {
            "limits": limits_text(self.low, self.high, self.unit),
            "mean": f"{mean:z.3f}{unit}",
            "range": f"{self._least.min():z.3f} to {self._greatest.max():z.3f}{unit}",
        }
        if count >= _FEWEST:
            deviation = math.sqrt(max(self._scatter()[1, 1], 0) / (count - 1))
            facts["spread"] = f"{deviation:.3f}{unit} standard deviation"
            # A flatness or a position cannot be too small, so its lower limit does not count.
            margin = self.high - mean if self.low <= 0 else min(self.high - mean, mean - self.low)
            facts |= {"Ppk": f"{margin / (3 * deviation):z.2f}"} if deviation > 1e-9 else {}
        if drift := self._drift():
            facts["drift"] = f"{drift.slope:+z.3f} ± {drift.uncertainty:.3f}{unit} over the run"
        return facts

    @property
    def is_drifting(self) -> bool:
        """Whether the drift is more than chance would give, and takes up a share of the tolerance that matters."""
        drift = self._drift()
        if drift is None or self.measure == "presence":
            return False
        return abs(drift.slope) > max(drift.uncertainty, _NOTABLE_DRIFT * (self.high - max(self.low, 0)))

    def chart(self) -> Chart | None:
        filled, low = np.flatnonzero(self._counts), max(self.low, 0)
        if self.measure == "presence" or not len(filled):
            return None
        band = self.high - low or 1
        bottom = max(min(low, self._least.min()), low - _CHART_REACH * band) - 0.1 * band
        top = min(max(self.high, self._greatest.max()), self.high + _CHART_REACH * band) + 0.1 * band

        def height(value: float) -> float:
            return round(100 * min(max((top - value) / (top - bottom), 0), 1), 1)

        marks = []
        for stretch in filled.tolist():
            least, greatest = self._least[stretch], self._greatest[stretch]
            mean, outside = self._sums[stretch] / self._counts[stretch], bool(least < self.low or greatest > self.high)
            marks.append(
                (round(100 * stretch / (_STRETCHES - 1), 1), height(greatest), height(mean), height(least), outside)
            )
        drift = self._drift()
        line = drift and (height(drift.start), height(drift.start + drift.slope))
        return Chart((height(self.high), height(low)), marks, line)

    def _scatter(self) -> Array:
        """The sums of the products of (moment, value) about their means."""
        count, sums = self._products[0, 0], self._products[0, 1:]
        return self._products[1:, 1:] - np.outer(sums, sums) / count

    def _drift(self) -> "_Line | None":
        """The least-squares line of the values on their moments."""
        if (count := self._products[0, 0]) < _FEWEST:
            return None
        (of_moments, of_both), (_, of_values) = self._scatter()
        if of_moments < 1e-9:  # all are from one scan
            return None
        slope = of_both / of_moments
        standard_error = math.sqrt(max(of_values - slope * of_both, 0) / (count - 2) / of_moments)
        start = self._sums.sum() / count - slope * self._products[0, 1] / count
        return _Line(start, slope, stdtrit(count - 2, 0.975) * standard_error)


class _Line(NamedTuple):
    start: float
    slope: float
    uncertainty: float
    """Of the slope, at 95% by Student's t."""
