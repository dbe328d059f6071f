"""Measure a scan's noise from samples of the scan: its level, growth, quantisation and correlation."""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import PerFrame
from gpurange_kernels.grid import Grid
from gpurange_kernels.histograms import HISTOGRAM_BINS, clear_histograms, dispersion, quantile, tallied, tally
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import FLOOR, NoiseTable, depth_ratio, growth
from gpurange_kernels.points import is_number, sight_line
from gpurange_kernels.runtime.language import (
    INF,
    MARGIN,
    NAN,
    Array,
    Images,
    atomic_add,
    barrier,
    blocks,
    f32,
    i32,
    lanes,
    local,
    pick,
    scratch,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, width
from gpurange_kernels.tiles import TILE, TILE_MARGIN, TILE_PIXELS, footprint_at, plane_slope, sum_tile
from gpurange_kernels.vectors import dot

_SAMPLES, _BLOCKS, _LINES = 1024, 256, 24
_SLANTS = 4
_WILD = 10.0**2  # pixel areas of residual
_LAWS = 3 * _SLANTS
_STEPS, _NEAR, _FAR = range(3)


class TileSample(NamedTuple):
    area: float
    """Of a pixel, or 0 if there is no sample."""
    distance: float
    """Squared."""
    residual: float
    """The variance about the tile's plane."""
    tangent: float
    """Of the plane's slant, squared."""


TileSamples = Annotated[Array, Axes("samples", TileSample)]


def measure_noise_table(grid: InOut[Grid], units: In[PerFrame]) -> None:
    """`units` holds each frame's depth a count, or 0 if it was not stored in whole counts. `binned` is given."""
    samples: TileSamples = scratch((_SAMPLES, width(TileSample)), f32)
    places = scratch(_SAMPLES, i32)
    histograms, scores, changes = scratch((_LAWS, HISTOGRAM_BINS), i32), scratch(_LAWS, f32), scratch(1, i32)
    for f in blocks(grid.depth.shape[0]):
        clear_histograms(histograms)
        for s in lanes(_SAMPLES):
            places[s] = _sample(grid, f, s, samples)
        barrier()
        for _ in lanes(1):
            grid.noise[f].central = pick(grid.central, 1.0, 0.0)
            _set_reference(samples, f, grid.noise)
        barrier()
        _choose_law(samples, grid.central, f, histograms, scores, grid.noise)
        clear_histograms(histograms)
        for _ in lanes(1):
            changes[0] = 0
        barrier()
        for line in lanes(pick(grid.noise[f].binned > 1.0, 0, _LINES)):  # averaging has hidden the steps
            atomic_add(changes[0], _tally_steps(grid.depth, grid.noise, f, line, histograms))
        _tally_ripples(grid.depth, samples, places, grid.noise, f, histograms)
        barrier()
        for _ in lanes(1):
            _set_level(histograms, changes[0], units[f], f, grid.noise)
        barrier()


def _sample(grid: Grid, f: int, s: int, samples: TileSamples) -> int:
    """Fit the first tile with returns in the s-th stretch of the image, and return its number."""
    depth, rays, central = grid.depth, grid.rays, grid.central
    rows, cols = depth.shape[1] // TILE - 2 * TILE_MARGIN, depth.shape[2] // TILE - 2 * TILE_MARGIN
    stretch = (rows * cols + _SAMPLES - 1) // _SAMPLES
    samples[s].area = 0.0
    for attempt in range(0, stretch, max(stretch // 32, 1)):
        tile = s * stretch + (s * 7 + attempt) % stretch  # staggered, so that the samples do not line up
        ty, tx = TILE_MARGIN + tile // cols, TILE_MARGIN + tile % cols
        if tile < rows * cols and is_number(depth[f, ty * TILE + 1 + (s & 1), tx * TILE + 1]):
            count, centroid, covariance = sum_tile(grid, f, ty, tx)
            slope, distance = (
                plane_slope(covariance, sight_line(centroid, central)),
                pick(central, dot(centroid, centroid), 1.0),
            )
            area = footprint_at(rays, central, f, ty * TILE, tx * TILE) * distance
            if count >= 7.0 and is_number(slope[2]) and area > 0.0:
                samples[s].area, samples[s].distance, samples[s].tangent = area, distance, dot(slope, slope) - 1.0
                samples[s].residual = spread(covariance, slope) * count / (count - 3.0)
                return i32(ty * (depth.shape[2] // TILE) + tx)
    return i32(0)


def _set_reference(samples: TileSamples, f: int, noise: NoiseTable) -> None:
    """Measure against the scan's own typical distance and pixel, so that no unit of length matters."""
    count, nearness, footprint, wild = 0.0, 0.0, 0.0, 0.0
    for s in range(_SAMPLES):
        if samples[s].area > 0.0:
            count += 1.0
            wild += pick(samples[s].residual > _WILD * samples[s].area, 1.0, 0.0)
            nearness += 1.0 / samples[s].distance
            footprint += samples[s].area / samples[s].distance
    noise[f].reference = pick(count > 0.0, count / nearness, 1.0)
    noise[f].pixel_area = pick(count > 0.0, footprint / nearness, 1.0)
    if wild > 0.9 * count:  # the tiles' slopes are then the noise's own doing, and excuse none of it
        for s in range(_SAMPLES):
            samples[s].tangent = 0.0


def _slant_of(law: int) -> float:
    step = law % _SLANTS
    return pick(step == 0, 0.04, pick(step == 1, 0.12, pick(step == 2, 0.35, 1.0)))


def _expected(samples: TileSamples, s: int, noise: NoiseTable, f: int, power: float, slant: float) -> float:
    """A sample's variance under a law whose level is one pixel area."""
    return (
        noise[f].pixel_area
        * growth(power, samples[s].distance / noise[f].reference)
        * (1.0 + slant * samples[s].tangent)
    )


def _choose_law(
    samples: TileSamples, central: bool, f: int, histograms: Array, scores: Array, noise: NoiseTable
) -> None:
    """The law under which the tiles' residuals are most alike. `fine` holds their median, in pixel areas, for now."""
    for s in lanes(_SAMPLES):
        if samples[s].area > 0.0:
            for law in unroll(range(_LAWS)):
                tally(
                    histograms,
                    law,
                    samples[s].residual / _expected(samples, s, noise, f, f32(law // _SLANTS), _slant_of(law)),
                )
    barrier()
    for row in lanes(_LAWS):
        # Where the scan cannot tell, assume triangulation, and a moderate growth with slant.
        unusual = f32(abs(row // _SLANTS - pick(central, 2, 0))) + f32(abs(row % _SLANTS - 1))
        scores[row] = dispersion(histograms, row) * (1.0 + 0.01 * unusual) + 8.0 * unusual
    barrier()
    for _ in lanes(1):
        best = 0
        for other in range(_LAWS):
            best = pick(scores[other] < scores[best], other, best)
        noise[f].power, noise[f].slant, noise[f].fine = (
            f32(best // _SLANTS),
            _slant_of(best),
            quantile(histograms, best, 0.5),
        )
    barrier()


def _tally_steps(depth: Images, noise: NoiseTable, f: int, line: int, histograms: Array) -> int:
    """Walk a row or column. A step after a flat run is quantisation if it repeats, as a stair or as a dither.

    Returns the number of all steps after flat runs.
    """
    down = line % 2
    length, breadth = depth.shape[2 - down] - 2 * MARGIN, depth.shape[1 + down] - 2 * MARGIN
    position = MARGIN + (line + 1) * breadth // (_LINES + 1)
    last, run, repeats, changes = 0.0, 0, 0, 0
    for i in range(MARGIN, MARGIN + length):
        y, x = pick(down == 0, position, i), pick(down == 0, i, position)
        step = depth[f, y + down, x + 1 - down] - depth[f, y, x]
        run += 1
        if abs(step) > 0.0:
            alike = abs(abs(step) - abs(last)) < 0.25 * abs(step)
            repeats = pick(alike & ((step * last > 0.0) | (run <= 2)), repeats + 1, pick(alike, repeats, 0))
            if (repeats >= 2) & (run > 1):
                ratio, size = depth_ratio(noise[f], depth[f, y, x]), step * step / noise[f].pixel_area
                if size < 16.0 * 16.0 * ratio:  # a higher one is a real stair
                    tally(histograms, _STEPS, size / growth(noise[f].power, ratio))
            changes += pick(run > 1, 1, 0)
            last, run = step, 0
    return i32(changes)


def _tally_ripples(
    depth: Images, samples: TileSamples, places: Array, noise: NoiseTable, f: int, histograms: Array
) -> None:
    """How the mean depths of 4 x 4 tiles, side by side and at twice that spacing, scatter about a quadratic."""
    cols = depth.shape[2] // TILE
    for block in lanes(_BLOCKS):
        s = block * (_SAMPLES // _BLOCKS)
        if samples[s].area > 0.0:
            expected = _expected(samples, s, noise, f, noise[f].power, noise[f].slant)
            for stride in range(1, 3):
                top, left = places[s] // cols - stride, places[s] % cols - stride
                if (top + 3 * stride) * TILE < depth.shape[1] and left + 3 * stride < cols:
                    ripple = _ripple(depth, f, top, left, stride, 10.0 * noise[f].fine * expected) / expected
                    if ripple < 60.0 * noise[f].fine:  # or it lies across an edge
                        tally(histograms, _NEAR + stride - 1, ripple)


def _middle_depth(depth: Images, f: int, ty: int, tx: int, base: float, roughest: float) -> float:
    """From pairs of opposite pixels, so that holes on a slope do not shift it. NaN if the pairs disagree."""
    total, squares, count = 0.0, 0.0, 0.0
    for i, j in unroll(TILE_PIXELS[:8]):
        pair = (depth[f, ty * TILE + i, tx * TILE + j] - base) + (depth[f, ty * TILE + 3 - i, tx * TILE + 3 - j] - base)
        count += pick(is_number(pair), 1.0, 0.0)
        pair = pick(is_number(pair), pair, 0.0)
        total, squares = total + pair, squares + pair * pair
    mean = total / count
    return pick(squares / count - mean * mean <= roughest + 1e-6 * squares, 0.5 * mean, NAN)


# Orthonormal polynomials on four points: constant, linear, quadratic and cubic.
_POLYNOMIALS = tuple(
    tuple(value / sum(v * v for v in row) ** 0.5 for value in row)
    for row in ((1, 1, 1, 1), (-3, -1, 1, 3), (1, -1, -1, 1), (-1, 3, -3, 1))
)


def _ripple(depth: Images, f: int, top: int, left: int, stride: int, roughest: float) -> float:
    """The mean square of the ten coefficients above the second degree."""
    base = _middle_depth(depth, f, top + stride, left + stride, 0.0, INF)
    row, across = local(4, f32), local((4, 4), f32)
    for i in range(4):
        for j in range(4):
            row[j] = _middle_depth(depth, f, top + i * stride, left + j * stride, base, roughest)
        for degree, (a, b, c, d) in unroll(enumerate(_POLYNOMIALS)):
            across[i, degree] = a * row[0] + b * row[1] + c * row[2] + d * row[3]
    total = 0.0
    for degree, (a, b, c, d) in unroll(enumerate(_POLYNOMIALS)):
        for k in range(3 - degree, 4):
            coefficient = a * across[0, k] + b * across[1, k] + c * across[2, k] + d * across[3, k]
            total += coefficient * coefficient
    return total / 10.0


def _set_level(histograms: Array, changes: int, unit: float, f: int, noise: NoiseTable) -> None:
    area, fine, steps = noise[f].pixel_area, noise[f].fine, tallied(histograms, _STEPS)
    step = max(pick(steps >= 8 and steps * 4 >= changes, quantile(histograms, _STEPS, 0.5), 0.0), unit * unit / area)
    near, far = min(quantile(histograms, _NEAR, 0.4), 5.0 * fine), quantile(histograms, _FAR, 0.4)
    near = pick(tallied(histograms, _NEAR) >= 12, near, 0.0)
    # Noise levels off with distance, while shape grows ever faster.
    shared = max(near, pick(far < 10.0 * near and tallied(histograms, _FAR) >= 12, min(far, 6.0 * near), 0.0))
    # The factors undo the low quantiles; a sixteenth of white noise shows in the tiles' means.
    level = max(max(0.95 * fine + 1.2 * shared, step / 12.0), FLOOR)
    noise[f].level, noise[f].step = level * area, sqrt(step * area)
    noise[f].correlated, noise[f].fine = max(1.0 - 0.95 * fine / level, 0.0), max(fine, step / 12.0) / level
