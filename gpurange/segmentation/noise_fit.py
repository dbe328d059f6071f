"""Fit the noise model to a scan's samples, on the host. Variances here are in mm² at the reference distance."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange.segmentation.parameters import (
    ARITHMETIC_ERROR,
    HIGHEST_CAMERA_STEP,
    LEAST_INLIERS,
    NARROW_TERRACE,
    ONE_AXIS_GROWTH,
    PLATEAU_GROWTH,
    POSITION_ERROR,
    PRECISE_SENSOR,
    REAL_NOISE,
    SLOWED_GROWTH,
    SMOOTH_GROWTH,
    STEEP_GROWTH,
    STEEPEST_NOISE,
    STRONGEST_WAVES,
    USUAL_LAG,
    USUAL_LAW_MARGIN,
    USUAL_LAW_SHARE,
    WHITE_SCATTER,
)
from gpurange_kernels.noise import NoiseModel, growth
from gpurange_kernels.noise_samples import LAGS, NoiseSample, Terraces
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes

Samples = Annotated[Any, Axes("samples", NoiseSample)]
Lines = Annotated[Array, Axes("lines", Terraces)]
Spectrum = Annotated[Array, Axes(2, LAGS)]
"""Down and across: the variance of the noise that is independent 1, 2, 4, ... pixels apart; 0 where it is unknown."""
Histogram = Annotated[Array, Axes("bins")]
"""Of variances in pixel areas. Bins are a quarter of an octave wide, and the first holds the zeros."""

_SLANTS = (0.04, 0.12, 0.35, 1.0)  # the laws that are tried, with powers of 0, 1 and 2
_USUAL_SLANT = 1
_BINS, _LOWEST_OCTAVE = 320, -56
_BIN_VALUES = np.array([0.0] + [2.0 ** (_LOWEST_OCTAVE + b // 4) * (1.125 + b % 4 / 4) for b in range(1, _BINS)])
_FEWEST = 24  # samples, for a statistic
_ROUNDING = 2.0**-22  # of a depth: the error of a few operations in float32


class Storage(NamedTuple):
    """How a scan's depths were stored."""

    scale: float
    """Millimetres a unit."""
    whole: float
    """1 if they are known to be whole units, otherwise 0."""


class Law(NamedTuple):
    """How the noise grows: see `NoiseModel`."""

    power: float
    slant: float
    reference: float
    pixel_area: float
    steepest: float
    """The greatest squared tangent that a tile's slant is believed to have."""


def fit_noise(samples: Samples, lines: Lines, central: bool, storage: Storage) -> tuple[NoiseModel, Spectrum]:
    """The level is the largest of three: the plateau of the spectrum, step² / 12, and the floor.

    The floor is what float32 can resolve. Only a scan with no noise of its own is given a tolerance by its pitch.
    """
    law, fine = _choose_law(samples, central)
    step, floor = _quantisation(lines, law, central, storage), _floor(samples, law, POSITION_ERROR)
    if fine < PLATEAU_GROWTH * floor and _has_own_noise(samples, law, step):  # under more noise no floor matters
        floor = _floor(samples, law, ARITHMETIC_ERROR)
    least = max(step * step / 12, floor)
    spectrum = _spectrum(samples, law, least)
    down, across = noise_plateau(spectrum, 0, law.pixel_area), noise_plateau(spectrum, 1, law.pixel_area)
    plateau = max(0.5 * (down + across), max(down, across) - min(down, across))  # a profiler shakes along one axis only
    coarseness = max(fine / (PRECISE_SENSOR**2 * law.pixel_area), 1.0)
    plateau = min(plateau, max(2 * min(down, across), ONE_AXIS_GROWTH * coarseness * max(fine, least)))
    level = max(fine + max(plateau - WHITE_SCATTER * fine, 0.0), least)
    model = NoiseModel(
        level=level,
        power=law.power,
        slant=law.slant,
        reference=law.reference,
        pixel_area=law.pixel_area,
        step=step,
        correlated=1 - fine / level if level > floor else 0.0,
        fine=max(fine, least) / level,
        binned=1.0,
        central=1.0 if central else 0.0,
        floor=floor,
    )
    return model, spectrum


def _expected(distances: Array, tangents: Array, law: Law) -> Array:
    """The samples' variances under a law whose level is one pixel area."""
    variances, per_reference = np.empty(len(distances)), 1 / law.reference
    for s in range(len(variances)):
        slanted = 1 + law.slant * min(tangents[s], law.steepest)
        variances[s] = law.pixel_area * growth(law.power, distances[s] * per_reference) * slanted
    return variances


def _histogram(sizes: Array, expected: Array) -> Histogram:
    """Of those of the ratios that are finite. Their bins are found in a loop of its own, which vectorises."""
    bins, counts = np.empty(len(sizes), np.uint32), np.zeros(_BINS + 1, np.int32)
    for s in range(len(sizes)):
        ratio = abs(sizes[s] / expected[s])
        quarter_octaves = (int(np.float32(ratio).view(np.int32)) >> 21) - 4 * (127 + _LOWEST_OCTAVE)
        bins[s] = min(max(quarter_octaves, 0), _BINS - 1) if ratio < math.inf else _BINS
    for s in range(len(bins)):
        counts[bins[s]] += 1
    return counts[:_BINS]


@borrowing
def _quantile_bin(histogram: Histogram, rank: float) -> int:
    for index in range(_BINS):
        rank -= histogram[index]
        if rank < 0:
            return index
    return 0


def _choose_law(samples: Samples, central: bool) -> tuple[Law, float]:
    """The law under which the samples are most alike, and the variance about a tile's plane under it."""
    count = nearness = footprint = fitted = wild = 0.0
    for s in range(len(samples)):
        if samples[s].area > 0:
            count, nearness = count + 1, nearness + 1 / samples[s].distance
            footprint += samples[s].area / samples[s].distance
            fitted += samples[s].residual >= 0
            wild += samples[s].residual > 10.0**2 * samples[s].area
    reference, pixel_area = (count / nearness, footprint / nearness) if count else (1.0, 1.0)
    steepest = 0.0 if wild > 0.9 * fitted else math.inf  # the tiles' slopes are then the noise's own doing
    sizes = np.array([_noise_size(samples, s) for s in range(len(samples))])
    best, least = Law(0.0, _SLANTS[_USUAL_SLANT], reference, pixel_area, steepest), math.inf
    distances, tangents = samples.distance.copy(), samples.tangent.copy()
    for power in range(3 if central else 1):
        for index in range(len(_SLANTS)):
            law, dispersion = Law(float(power), _SLANTS[index], reference, pixel_area, steepest), 0.0
            histogram = _histogram(sizes, _expected(distances, tangents, law))
            middle = _median_bin(histogram)
            for other in range(_BINS):
                dispersion += histogram[other] * min(abs(other - middle), 10)  # capped, so that edges weigh little
            unusual = abs(power - 2 * central) + abs(index - _USUAL_SLANT)  # most cameras triangulate
            score = dispersion * (1 + USUAL_LAW_SHARE * unusual) + USUAL_LAW_MARGIN * unusual
            if score < least:
                best, least = law, score
    for s in range(len(samples)):
        sizes[s] = samples[s].residual
    return best, _BIN_VALUES[_median_bin(_histogram(sizes, _expected(distances, tangents, best)))] * pixel_area


@borrowing
def _noise_size(samples: Samples, s: int) -> float:
    """A tile's residual, and a little of the differences at 4 and 8 pixels: they decide where shared noise is large."""
    size = float(samples[s].residual)
    for axis in range(2):
        for level in range(2, 4):
            excess = samples[s].axes[axis].differences[level] - 6 * samples[s].residual  # more than white noise gives
            size += 0.05 * excess if excess > 0 else 0.0
    return size


@borrowing
def _median_bin(histogram: Histogram) -> int:
    return _quantile_bin(histogram, _total(histogram) / 2)


@borrowing
def _total(histogram: Histogram) -> int:
    count = 0
    for index in range(_BINS):
        count += histogram[index]
    return count


def _quantisation(lines: Lines, law: Law, central: bool, storage: Storage) -> float:
    """The step at the reference distance: one that repeats along the lines, or else the stored unit."""
    sizes, count, steps, repeats = np.empty(len(lines)), 0, 0.0, 0.0
    for index in range(len(lines)):
        line = lines[index]
        steps += line.steps
        if line.repeats > 0:
            ratio = line.depth**2 / law.reference if central else 1.0
            pitches = line.size / math.sqrt(law.pixel_area * ratio)
            narrow = line.repeated_pixels < NARROW_TERRACE * line.repeats
            # A camera's depths may be much coarser than its pixels, but a height map's are finer.
            low = pitches < (HIGHEST_CAMERA_STEP if central or narrow else 1.0)
            if low or abs(line.size / storage.scale - 1) < 0.01:
                sizes[count] = line.size / math.sqrt(growth(law.power, ratio))
                count, repeats = count + 1, repeats + line.repeats
    repeated = _middle_value(sizes[:count]) if repeats >= 5 and 4 * repeats >= steps else 0.0
    return max(repeated, storage.scale * storage.whole)


@borrowing
def _middle_value(values: Array) -> float:
    for value in values:
        below = same = 0
        for other in values:
            below, same = below + (other < value), same + (other == value)
        if 2 * below <= len(values) <= 2 * (below + same):
            return value
    return 0.0


@borrowing
def _floor(samples: Samples, law: Law, position_error: float) -> float:
    """What rounding leaves in the depths, or what the scene's slopes make of a sideways error of so many pitches."""
    count = relief = magnitude = 0.0
    for s in range(len(samples)):
        count, magnitude = count + 1, magnitude + abs(samples[s].depth)
        relief += min(samples[s].tangent, 1.0)
    if count == 0:
        return position_error**2 * law.pixel_area
    rounding = _ROUNDING * max(magnitude / count, 16 * math.sqrt(law.pixel_area))
    return max(rounding**2, position_error**2 * law.pixel_area * min(3 * relief / count, 1.0))


def _has_own_noise(samples: Samples, law: Law, step: float) -> bool:
    """Whether the scan shows more noise than rounding its depths would leave in a perfect one."""
    stored = max(step * step / 12, _floor(samples, law, 0.0))
    spectrum = _spectrum(samples, law, stored)
    down, across = noise_plateau(spectrum, 0, law.pixel_area), noise_plateau(spectrum, 1, law.pixel_area)
    return min(down, across) > REAL_NOISE * stored


def _spectrum(samples: Samples, law: Law, least: float) -> Spectrum:
    """Each axis is measured up to the first lag that spans too many edges."""
    expected = _expected(samples.distance.copy(), samples.tangent.copy(), law)
    differences, spectrum, dithered = np.empty(len(samples)), np.zeros((2, LAGS)), False
    for axis in range(2):
        for level in range(LAGS):
            for s in range(len(samples)):
                differences[s] = samples[s].axes[axis].differences[level]
            histogram = _histogram(differences, expected)
            # Repeated pixels and quantisation leave many differences of 0. Clean faces between steps leave nearly all.
            dithered = histogram[0] < 0.7 * _total(histogram) if level == 0 else dithered
            if _total(histogram) >= _FEWEST:
                variance, inliers = _robust_variance(histogram, least / law.pixel_area, dithered)
                if inliers < LEAST_INLIERS:
                    break
                spectrum[axis, level] = variance * law.pixel_area
    return spectrum


@borrowing
def _robust_variance(histogram: Histogram, least: float, past_zeros: bool) -> tuple[float, float]:
    """A trimmed mean of squares, starting from the lowest; and the share within three standard deviations."""
    count, skipped = _total(histogram), histogram[0] * past_zeros
    lowest = _BIN_VALUES[_quantile_bin(histogram, skipped + 0.15 * (count - skipped))]
    variance, inliers = max(lowest / 0.036, least), 0  # 15% of a normal variable's squares are under 0.036 variances
    for _ in range(4):
        total, kept, inliers, index = 0.0, 0, 0, 0
        while index < _BINS and _BIN_VALUES[index] < 9 * variance:
            if _BIN_VALUES[index] < 5.5 * variance:
                total, kept = total + histogram[index] * _BIN_VALUES[index], kept + histogram[index]
            inliers, index = inliers + histogram[index], index + 1
        variance = max(total / max(kept, 1) / 0.878, least)  # what that cut leaves of a normal variable's variance
    return variance, inliers / count


@borrowing
def noise_plateau(spectrum: Spectrum, axis: int, pixel_area: float) -> float:
    """The noise's whole variance, as one axis shows it."""
    return max(_levelled_variance(spectrum, axis, pixel_area), _wave_variance(spectrum))


@borrowing
def _wave_variance(spectrum: Spectrum) -> float:
    """That of the waves which stereo matching leaves on every surface, or 0 if there are none.

    They are alike along both axes. Their variance climbs steeply with the lag and then slows, whereas that of a smooth
    shape goes on climbing. It never becomes level, since by then the differences span the scene's edges.
    """
    finest, waves = min(spectrum[0, 0], spectrum[1, 0]), 0.0
    for level in range(2, LAGS):
        down, across, variance = spectrum[0, level], spectrum[1, level], _of_both_axes(spectrum, level)
        previous, earlier = _of_both_axes(spectrum, level - 1), _of_both_axes(spectrum, level - 2)
        slows = previous > STEEP_GROWTH * earlier and variance < SLOWED_GROWTH * previous
        if slows and max(down, across) < PLATEAU_GROWTH * min(down, across) and variance < STRONGEST_WAVES * finest:
            waves = max(waves, variance)
    return waves


@borrowing
def _of_both_axes(spectrum: Spectrum, level: int) -> float:
    return math.sqrt(spectrum[0, level] * spectrum[1, level])


@borrowing
def _levelled_variance(spectrum: Spectrum, axis: int, pixel_area: float) -> float:
    """The highest of one axis's variances at which, or after which, their growth with the lag levels off."""
    variances, finest = spectrum[axis], min(spectrum[0, 0], spectrum[1, 0])
    plateau, levelled = 0.0, False
    for level in range(1, LAGS):
        variance, lag = variances[level], 1 << level
        flat_after = level + 1 < LAGS and 0 < variances[level + 1] <= math.sqrt(PLATEAU_GROWTH) * variance
        if levelled and lag > USUAL_LAG and not (flat_after and variance > PLATEAU_GROWTH**2 * plateau):
            break
        if variance > (STEEPEST_NOISE * lag) ** 2 * pixel_area and variance > SMOOTH_GROWTH * finest:
            break
        levels_here = 0 < variance <= PLATEAU_GROWTH * variances[level - 1]
        if levels_here or (level + 1 < LAGS and 0 < variances[level + 1] <= PLATEAU_GROWTH * variance):
            plateau, levelled = max(plateau, variance), levelled or levels_here
    return plateau
