"""The signed deviation of a scan from its nominal surface, with the noise filtered out, and each pixel's score.

A return's deviation is its distance from the surface that the sensor would see of a perfect part, in which each jump
is closed by a wall along the line of sight. Mostly that is the distance from the tangent plane at the same pixel. Near
a rim it is the distance across to the rim, so a hole that is 1 mm too wide deviates by 0.5 mm however deep it is, and a
flying pixel, which lies on that wall, does not deviate at all.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.nominal import NominalImages, Windows, normal_variance, squared_facing
from gpurange_kernels.rays import point_on_ray, ray_step
from gpurange_kernels.runtime.language import (
    INF,
    MARGIN,
    NAN,
    Array,
    Images,
    atomic_add,
    cells,
    f32,
    float_bits,
    i32,
    pick,
    pixels,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.vectors import dot, minus

NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1))
TAPS = ((-3, 1 / 15), (-2, 2 / 15), (-1, 3 / 15), (0, 3 / 15), (1, 3 / 15), (2, 2 / 15), (3, 1 / 15))
"""The noise filter along one axis: offsets in pixels, and weights."""
WHITE_GAIN = sum(weight * weight for _, weight in TAPS) ** 2
"""The share of the variance that the filter leaves of noise that is independent from pixel to pixel."""
BINS, FIRST_OCTAVE = 80, -12
"""Of a histogram of squares, four to an octave from 2**FIRST_OCTAVE."""
_BIN_SHIFT = 21  # leaves a float32's exponent and two bits of its mantissa, which count quarters of an octave
_FIRST_BIN = (127 + FIRST_OCTAVE) * 4
_LAG = 6  # pixels between two filtered values that share next to no noise
_MEDIAN_SQUARE = 0.455  # of a standard Gaussian
_MOST_GAIN = 4.0  # a surface that is rougher than this allows is at fault, not the sensor
_FEWEST_PAIRS, _UNMEASURED_GAIN = 30, 0.5  # with fewer differences, the noise is taken to be well correlated
_HIDING_SIGMAS = 4.0  # by which another object's return must lie in front of the part to hide it
_FLYING_SIGMAS, _FLYING_SLOPE = 4.0, 1.5  # the noise and the slope that a return may differ from its neighbour by
_SHARP_SIGMAS = 3.5  # by which the fine filter must differ from the wide one to be taken instead
_CLEARLY_NEARER = 0.8  # of the distance from the tangent plane; on a curved face the next pixel's plane is a bit nearer
_FARTHEST_RIM = 200  # pixels
_LEAST_FACING = 0.09  # squared cosine; a sensor is not expected to see a steeper surface
_RIM_LIMIT = 1.25  # pixels; rounding alone puts a rim up to one pixel out


class Distance(NamedTuple):
    """A return's signed distance from the nominal surface: positive for excess material, NaN if it is not compared."""

    value: float
    weight: float
    """One over its variance. It is 0 where the nearest surface is a rim's wall."""


class Weighted(NamedTuple):
    total: float
    weight: float


class Limits(NamedTuple):
    """What a part is held to: max(tolerance, sigmas * noise + chord error) + mesh_error at each pixel."""

    tolerance: float
    sigmas: float
    mesh_error: float


class Counts(NamedTuple):
    expected: int
    """The pixels at which the sensor would see a perfect part."""
    compared: int


Distances = Annotated[Array, Axes("frames", Distance, "rows", "cols")]
WeightedImages = Annotated[Array, Axes("frames", Weighted, "rows", "cols")]
Histograms = Annotated[Array, Axes("frames", 2, BINS)]
PerPart = Annotated[Array, Axes("frames")]


def measure_distances(windows: In[Windows], nominal: In[NominalImages], distances: Out[Distances]) -> None:
    """The distance from the tangent plane. Beside the nominal outline, it is the height over the support."""
    for f, y, x in pixels(windows.depth):
        sampling, ray, here = windows.sampling[f], windows.rays[f, y, x].numbers, nominal[f, y, x]
        central, depth, own = sampling.central > 0.0, windows.depth[f, y, x], windows.own[f, y, x] > 0
        value = (depth - here.depth) * dot(ray_step(ray, central), here.normal)
        # Where the next pixel's surface leaves this plane, as at an edge, the return may be of either.
        point, relief = point_on_ray(ray, central, here.depth), 0.0
        for dy, dx in unroll(NEIGHBOURS):
            beside = point_on_ray(windows.rays[f, y + dy, x + dx].numbers, central, nominal[f, y + dy, x + dx].depth)
            relief = max(relief, min(sampling.pitch, abs(dot(minus(beside, point), here.normal))))
        variance = normal_variance(sampling, squared_facing(ray, central, here.normal)) + relief * relief
        hidden = (not own) & (value > _HIDING_SIGMAS * sqrt(variance))
        on_part = here.depth < INF
        height = max(dot(point_on_ray(ray, central, depth), sampling.up) - sampling.floor, 0.0)
        value = pick(on_part, pick(hidden, NAN, value), pick(own, height, NAN))
        distances[f, y, x] = Distance(value, pick(on_part & (value == value), 1.0 / variance, 0.0))


def _is_flying(windows: Windows, f: int, y: int, x: int) -> bool:
    """Whether the return continues neither of its neighbours, along its row or along its column."""
    sampling, depth = windows.sampling[f], windows.depth[f, y, x]
    down = _FLYING_SIGMAS * sampling.sigma + _FLYING_SLOPE * sampling.row_step
    across = _FLYING_SIGMAS * sampling.sigma + _FLYING_SLOPE * sampling.col_step
    in_column = abs(windows.depth[f, y - 1, x] - depth) < down or abs(windows.depth[f, y + 1, x] - depth) < down
    in_row = abs(windows.depth[f, y, x - 1] - depth) < across or abs(windows.depth[f, y, x + 1] - depth) < across
    return not (in_column and in_row)


def _distance_to_rim(windows: Windows, nominal: NominalImages, f: int, y: int, x: int, to_plane: float) -> float:
    """The distance from this return to the nominal surface at some other pixel, sought in eight directions.

    It is the greater of the distance across the line of sight and the height over that surface. It is 0 if the next
    pixel's surface reaches the return, and infinite if none is clearly nearer than `to_plane`.
    """
    sampling, side = windows.sampling[f], pick(to_plane > 0.0, 1.0, -1.0)
    central, shortest_step = sampling.central > 0.0, min(sampling.row_step, sampling.col_step)
    point = point_on_ray(windows.rays[f, y, x].numbers, central, windows.depth[f, y, x])
    bound = min(_CLEARLY_NEARER * abs(to_plane), f32(_FARTHEST_RIM) * shortest_step)
    found, k = pick(to_plane == INF, bound, INF), 1
    while (f32(k) - 0.5) * shortest_step < min(bound, found):
        for direction in range(9):
            dy, dx = direction // 3 - 1, direction % 3 - 1
            down, across = f32(dy) * sampling.row_step, f32(dx) * sampling.col_step
            lateral, row, col = (f32(k) - 0.5) * sqrt(down * down + across * across), y + k * dy, x + k * dx
            inside = min(row, col) >= 0 and row < windows.depth.shape[1] and col < windows.depth.shape[2]
            if inside and lateral > 0.0 and lateral < min(bound, found):
                there = nominal[f, row, col]
                surface = point_on_ray(windows.rays[f, row, col].numbers, central, there.depth)
                height = pick(there.depth == INF, INF, dot(minus(point, surface), there.normal))
                distance = max(lateral, side * height)
                if distance < min(bound, found):
                    found = pick((k == 1) & (distance == lateral), 0.0, distance)
        k += 1 + k // 8  # strides grow, which keeps the distance right to an eighth
    return found


def measure_rims(windows: In[Windows], nominal: In[NominalImages], distances: InOut[Distances]) -> None:
    """Put the distance to a rim in place of that from the tangent plane, where it is the shorter."""
    for f, y, x in pixels(windows.depth):
        sampling, to_plane = windows.sampling[f], distances[f, y, x].value
        if _CLEARLY_NEARER * abs(to_plane) > 0.5 * min(sampling.row_step, sampling.col_step):
            lateral = _distance_to_rim(windows, nominal, f, y, x, to_plane)
            if lateral < INF:
                lateral = pick(_is_flying(windows, f, y, x), 0.0, lateral)
                distances[f, y, x] = Distance(pick(to_plane > 0.0, lateral, -lateral), 0.0)


def remove_spikes(distances: In[Distances], clean: Out[Distances], terms: Out[WeightedImages]) -> None:
    """Hold each value between the second least and the second greatest of its neighbours'.

    A lone wild return goes, and a scratch that is one pixel wide stays. `terms` are the noise filter's input.
    """
    for f, y, x in cells(clean.shape[0], clean.shape[2] - 2 * MARGIN, clean.shape[3] - 2 * MARGIN):
        row, col = y + MARGIN, x + MARGIN
        least, second_least, greatest, second_greatest = INF, INF, -INF, -INF
        for dy, dx in unroll(NEIGHBOURS):
            beside = distances[f, row + dy, col + dx].value
            low, high = pick(beside == beside, beside, INF), pick(beside == beside, beside, -INF)
            second_least, least = min(second_least, max(least, low)), min(least, low)
            second_greatest, greatest = max(second_greatest, min(greatest, high)), max(greatest, high)
        here = distances[f, row, col]
        supported = (here.value == here.value) & (second_least <= second_greatest)
        value = min(max(here.value, second_least), second_greatest)
        clean[f, row, col] = Distance(pick(supported, value, NAN), here.weight)
        terms[f, row, col] = Weighted(pick(supported, value * here.weight, 0.0), pick(supported, here.weight, 0.0))


def filter_along(terms: In[WeightedImages], dy: int, dx: int, sums: Out[WeightedImages]) -> None:
    """One of the noise filter's two passes. Margins are zero."""
    for f, y, x in cells(sums.shape[0], sums.shape[2] - 2 * MARGIN, sums.shape[3] - 2 * MARGIN):
        total, weight = 0.0, 0.0
        for offset, tap in unroll(TAPS):
            row, col = y + MARGIN + offset * dy, x + MARGIN + offset * dx
            total, weight = total + tap * terms[f, row, col].total, weight + tap * terms[f, row, col].weight
        sums[f, y + MARGIN, x + MARGIN] = Weighted(total, weight)


def count_differences(filtered: In[WeightedImages], histograms: InOut[Histograms]) -> None:
    """Histograms, down and across, of squared second differences of the filtered values, in variances of one pixel.

    These hold the noise that the filter left, but next to nothing of a tilt, a bow or a wave of the part.
    """
    for f, i, j in cells(  # every third row and column
        filtered.shape[0], (filtered.shape[2] - 2 * MARGIN + 2) // 3, (filtered.shape[3] - 2 * MARGIN + 2) // 3
    ):
        y, x = MARGIN + 3 * i, MARGIN + 3 * j
        here = filtered[f, y, x]
        for axis in unroll(range(2)):
            before = filtered[f, y - _LAG * (1 - axis), x - _LAG * axis]
            after = filtered[f, y + _LAG * (1 - axis), x + _LAG * axis]
            lightest = min(here.weight, min(before.weight, after.weight))
            if lightest > 0.5 * max(here.weight, max(before.weight, after.weight)):  # all three are well measured
                difference = before.total / before.weight - 2.0 * here.total / here.weight + after.total / after.weight
                square = difference * difference / (1.0 / before.weight + 4.0 / here.weight + 1.0 / after.weight)
                atomic_add(
                    histograms[f, axis, min(max((float_bits(square) >> _BIN_SHIFT) - _FIRST_BIN, 0), BINS - 1)], 1
                )


def estimate_gains(
    histograms: In[Histograms], bin_middles: In[Annotated[Array, Axes(BINS)]], gains: Out[PerPart]
) -> None:
    """The share of the noise's variance that the filter leaves, from the greater of the two histograms' medians."""
    for _, _row, f in cells(1, 1, len(gains)):
        gain = f32(WHITE_GAIN)
        for axis in range(2):
            pairs, below, median = 0, 0, 0
            for k in range(BINS):
                pairs += histograms[f, axis, k]
            while median < BINS - 1 and 2 * (below + histograms[f, axis, median]) < pairs:
                below, median = below + histograms[f, axis, median], median + 1
            gain = max(gain, pick(pairs < _FEWEST_PAIRS, _UNMEASURED_GAIN, bin_middles[median] / _MEDIAN_SQUARE))
        gains[f] = min(gain, _MOST_GAIN)


class Filtered(NamedTuple):
    clean: Distances
    terms: WeightedImages
    sums: WeightedImages
    gains: PerPart


def score_pixels(
    windows: In[Windows],
    nominal: In[NominalImages],
    filtered: In[Filtered],
    limits: In[Annotated[Array, Axes("frames", Limits)]],
    deviation: Out[Images],
    anomaly: Out[Images],
) -> None:
    """The deviation is the filtered distance, or the mean of 3 x 3 pixels where that shows more than noise can."""
    for f, y, x in pixels(anomaly):
        here, wide, gain, held = filtered.clean[f, y, x], filtered.sums[f, y, x], filtered.gains[f], limits[f]
        total, weight = filtered.terms[f, y, x].total, filtered.terms[f, y, x].weight
        for dy, dx in unroll(NEIGHBOURS):
            total += filtered.terms[f, y + dy, x + dx].total
            weight += filtered.terms[f, y + dy, x + dx].weight
        coarse, coarse_sigma = wide.total / (wide.weight + 1e-12), sqrt(gain / (wide.weight + 1e-12))
        # A filter of 3 x 3 pixels lies about halfway, on a log scale, between no filter and the wide one.
        fine, fine_sigma = total / (weight + 1e-12), sqrt(9.0 * max(gain, sqrt(gain)) / (weight + 1e-12))
        sharp = abs(fine - coarse) > _SHARP_SIGMAS * fine_sigma
        value, noise = pick(sharp, fine, coarse), held.sigmas * pick(sharp, fine_sigma, coarse_sigma)
        displaced_rim = (here.weight == 0.0) & (abs(here.value) > 0.0)
        least = _RIM_LIMIT * min(windows.sampling[f].row_step, windows.sampling[f].col_step)
        least = max(least, held.sigmas * sqrt(gain) * windows.sampling[f].sigma)
        value, noise = pick(displaced_rim, here.value, value), pick(displaced_rim, least, noise)
        limit = max(held.tolerance, noise + nominal[f, y, x].chord_error) + held.mesh_error
        compared = (here.value == here.value) & (displaced_rim | (nominal[f, y, x].depth < INF))
        deviation[f, y, x] = pick(compared, value, NAN)
        anomaly[f, y, x] = pick(compared, abs(value) / limit, 0.0)


def count_coverage(
    windows: In[Windows],
    nominal: In[NominalImages],
    deviation: In[Images],
    counts: InOut[Annotated[Array, Axes("frames", Counts)]],
) -> None:
    for f, _, x in cells(deviation.shape[0], 1, deviation.shape[2]):
        central, expected, compared = windows.sampling[f].central > 0.0, 0, 0
        for y in range(MARGIN, MARGIN + i32(windows.sampling[f].rows)):
            facing = squared_facing(windows.rays[f, y, x].numbers, central, nominal[f, y, x].normal) > _LEAST_FACING
            expected += pick(facing, 1, 0)
            compared += pick(facing & (deviation[f, y, x] == deviation[f, y, x]), 1, 0)
        atomic_add(counts[f].expected, expected)
        atomic_add(counts[f].compared, compared)
