"""Four measures of how a scan differs from its references, pooled over a few pixels and held to their limits."""

import math
from typing import Annotated, NamedTuple

from gpurange_kernels.height_maps import FREE_SPACE, REFERENCES, PartImages, PartScans, ReferenceImages, is_shown
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import NAN, Array, Images, f32, pick, pixels, sqrt, unroll
from gpurange_kernels.runtime.records import Axes, In, Out

RELIEF_CAP, FORM_CAP = 4.0, 6.0
"""Standard deviations. No pixel counts for more, so a spike or a ghost return is judged by its area."""
_FORM_NOISE = 3.0  # times the relief's noise: whole surfaces agree less well than small windows
_SHADOW_WEIGHT = 6.0  # in pooling, an occluder's pixel cancels so many missing ones, which are its shadow
_MISSING = 0.25  # the measure `missing` from which a pixel counts as the part's, though it has no return on it
_POOL_SIGMA, _POOL_REACH = 2.7, 7  # pixels
_BELL = tuple(math.exp(-0.5 * (offset / _POOL_SIGMA) ** 2) for offset in range(-_POOL_REACH, _POOL_REACH + 1))
_POOL = tuple((i - _POOL_REACH, weight / sum(_BELL)) for i, weight in enumerate(_BELL))
_BINOMIAL = tuple((dy, dx, (2 - abs(dy)) * (2 - abs(dx)) / 16) for dy in (-1, 0, 1) for dx in (-1, 0, 1))


class Measures(NamedTuple):
    relief: float
    """The relief that no combination of good windows explains, in standard deviations."""
    form: float
    """The distance from the references' mean surface, in their standard deviations."""
    missing: float
    """The share of the pixels where the references have surface and the part has none."""
    extra: float
    """The share where the part has surface and the references have none."""


MeasureImages = Annotated[Array, Axes("parts", Measures, "rows", "cols")]


class Differences(NamedTuple):
    """Of each pixel, before pooling."""

    measures: MeasureImages
    nominal_depth: PartImages
    """The references' mean; NaN where fewer than half have one."""
    excess: PartImages
    """Millimetres along the ray; NaN where there is nothing to compare."""


class Maps(NamedTuple):
    measures: MeasureImages
    anomaly: PartImages
    deviation: PartImages


def _clamped(value: float, cap: float) -> float:
    return min(max(value, -cap), cap)


def _nearly_all(share: float) -> float:
    """The eighth power: 1 if all references agree, and next to nothing if a third do not."""
    fourth = (share * share) * (share * share)
    return fourth * fourth


def standardise_relief(
    residuals: In[PartImages], variances: In[PartImages], noise: float, scores: Out[PartImages]
) -> None:
    for part, y, x in pixels(scores):
        scores[part, y, x] = _clamped(residuals[part, y, x] / sqrt(variances[part, y, x] + noise * noise), RELIEF_CAP)


def measure_differences(
    scans: In[PartScans],
    references: In[ReferenceImages],
    relief_scores: In[PartImages],
    noise: float,
    differences: Out[Differences],
) -> None:
    """The relief's measure is left squared, for pooling."""
    for part, y, x in pixels(relief_scores):
        origin, count = scans.nearest_depth[part, y, x], f32(scans.references[part])
        seen, free, total, squares = 0.0, 0.0, 0.0, 0.0
        for k in unroll(range(REFERENCES)):
            depth = references[part * REFERENCES + k, y, x]
            offset = pick(is_number(depth), depth - origin, 0.0)
            seen, free = seen + pick(is_number(depth), 1.0, 0.0), free + pick(depth == FREE_SPACE, 1.0, 0.0)
            total, squares = total + offset, squares + offset * offset
        mean = total / max(seen, 1.0)
        variance = max(squares - mean * total, 0.0) / max(seen - 1.0, 1.0)
        spread = sqrt(variance + _FORM_NOISE * _FORM_NOISE * noise * noise)
        nominal = pick(is_shown(seen, count), origin + mean, NAN)

        # No return, and a return from the support behind, count alike. One from in front is an occluder.
        excess, inside = nominal - scans.depth[part, y, x], scans.inside[part, y, x] != 0
        seen_through = (not inside) & (excess < -FORM_CAP * spread)
        hidden = (not inside) & (excess > FORM_CAP * spread)
        absent = seen_through | (not is_number(scans.depth[part, y, x]))
        relief = 0.0
        for dy, dx, weight in unroll(_BINOMIAL):
            relief += weight * relief_scores[part, y + dy, x + dx]
        differences.measures[part, y, x] = Measures(
            relief=relief * relief,
            form=pick(inside & is_number(excess), _clamped(excess / spread, FORM_CAP), 0.0),
            missing=pick(absent, _nearly_all(seen / count), pick(hidden, -_SHADOW_WEIGHT, 0.0)),
            extra=_nearly_all(free / count),
        )
        differences.nominal_depth[part, y, x] = nominal
        differences.excess[part, y, x] = pick(inside | seen_through, excess, NAN)


def pool(images: In[Images], down: int, across: int, pooled: Out[Images]) -> None:
    """A Gaussian mean along the axis for which `down` or `across` is 1."""
    for i, y, x in pixels(images):
        total = 0.0
        for offset, weight in unroll(_POOL):
            total += weight * images[i, y + offset * down, x + offset * across]
        pooled[i, y, x] = total


def _slope(before: float, here: float, after: float) -> float:
    """The gentler of the steps to the two neighbours, since the other may be a jump; 0 with neither."""
    back, on = abs(here - before), abs(after - here)
    gentler = pick((back < on) | (not is_number(on)), back, on)
    return pick(is_number(gentler), gentler, 0.0)


def hold_to_limits(
    scans: In[PartScans],
    differences: In[Differences],
    pooled: In[MeasureImages],
    limits: Measures,
    pitches: In[Annotated[Array, Axes("parts", 2)]],
    maps: Out[Maps],
) -> None:
    """The anomaly is the greatest measure over its limit. The deviation is the excess along the nominal normal."""
    for part, y, x in pixels(maps.anomaly):
        nominal, local = differences.nominal_depth[part, y, x], pooled[part, y, x]
        on_part = pick(
            (scans.inside[part, y, x] != 0) | (differences.measures[part, y, x].missing > _MISSING), 1.0, 0.0
        )
        measures = Measures(
            on_part * sqrt(local.relief),
            on_part * abs(local.form),
            on_part * max(local.missing, 0.0),
            on_part * local.extra,
        )
        maps.measures[part, y, x] = measures
        maps.anomaly[part, y, x] = max(
            max(measures.relief / limits.relief, measures.form / limits.form),
            max(measures.missing / limits.missing, measures.extra / limits.extra),
        )

        total, weights = 0.0, 0.0
        for dy, dx, weight in unroll(_BINOMIAL):
            excess = differences.excess[part, y + dy, x + dx]
            alike = is_number(excess) & (scans.inside[part, y + dy, x + dx] == scans.inside[part, y, x])
            total, weights = total + pick(alike, weight * excess, 0.0), weights + pick(alike, weight, 0.0)
        down = _slope(differences.nominal_depth[part, y - 1, x], nominal, differences.nominal_depth[part, y + 1, x])
        across = _slope(differences.nominal_depth[part, y, x - 1], nominal, differences.nominal_depth[part, y, x + 1])
        down, across = down / pitches[part, 0], across / pitches[part, 1]
        deviation = total / (weights * sqrt(1.0 + down * down + across * across))
        maps.deviation[part, y, x] = pick(is_number(differences.excess[part, y, x]), deviation, NAN)
