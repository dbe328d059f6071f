"""Survey a scan: measure its noise, and choose the resolution at which to cluster it.

A working pixel is a bin of the scan's pixels. It is as large as it must be to hold a return, to be about square, to
span the copies of one pixel in an enlarged scan, and to span the noise that neighbouring pixels share.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange.segmentation.grid import padded
from gpurange.segmentation.noise_fit import Samples, Spectrum, Storage, fit_noise, noise_plateau
from gpurange.segmentation.parameters import (
    FEWEST_COPY_SAMPLES,
    LEAST_COPY_SHARE,
    LEAST_ENLARGEMENT,
    LEAST_FILL,
    LEAST_WORKING_SIDE,
    LONGEST_PIXEL,
    SHARED_NOISE_A_PIXEL,
    SHARED_NOISE_REACH,
    UNEVEN_COPIES,
)
from gpurange_kernels import resampling
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.noise_samples import (
    LAGS,
    LINES,
    MOST_COPIES,
    MOST_SAMPLES,
    WIDEST_SPACING,
    NoiseSample,
    NoiseSamples,
    TerraceLines,
    Terraces,
    sample_noise,
    sample_terraces,
)
from gpurange_kernels.runtime.device import Device, borrowing, host
from gpurange_kernels.runtime.language import MARGIN, Array
from gpurange_kernels.runtime.records import Axes, In, Out, width
from gpurange_kernels.tiles import TILE

_FEWEST_SAMPLES, _PIXELS_A_SAMPLE = 256, 64
_MOST_GATHERINGS = 2


class Survey(NamedTuple):
    noise: NoiseModel
    working_noise: NoiseModel
    """Of the binned scan."""
    bin_size: tuple[int, int]
    """The rows and columns of a working pixel."""
    spacing: tuple[int, int]
    """The usual rows and columns from one return to the next."""
    enlargement: tuple[float, float]
    """The mean rows and columns that are copies of one measured pixel; 1 unless the scan was enlarged that way."""


class Resolution(NamedTuple):
    """Frames that are clustered together have the same."""

    bin_size: tuple[int, int]
    sparse: bool
    copies: int = 1
    """The pixels of an enlarged scan that are gathered into one, before any binning for the noise."""

    @classmethod
    def of(cls, found: Survey) -> "Resolution":
        return cls(found.bin_size, found.spacing != (1, 1), math.prod(_bin_of_copies(found.enlargement)))


Surveys = Annotated[Array, Axes("frames", Survey)]
Storages = Annotated[Array, Axes("frames", Storage)]
_NOISE = width(NoiseModel)


def survey(device: Device, grid: Grid, storages: Storages, uneven: bool = False) -> list[Survey]:
    """This waits for the device. `grid.noise` is not read. `uneven` is as for `sample_noise`."""
    frames, (rows, cols) = len(grid.depth), grid.size
    count = min(max(rows * cols // _PIXELS_A_SAMPLE, _FEWEST_SAMPLES), MOST_SAMPLES)
    samples = device.empty((frames, count, width(NoiseSample)), np.float32)
    lines = device.empty((frames, LINES, width(Terraces)), np.float32)
    device.run(sample_noise, grid, uneven, samples)
    device.run(sample_terraces, grid, lines)
    table = np.empty((frames, width(Survey)), np.float32)
    samples, lines = device.download_all(samples, lines)
    _survey_frames(samples, lines, storages, grid.central, rows, cols, table)
    return [_unpacked(row) for row in table.tolist()]


def _unpacked(row: list[float]) -> Survey:
    noise, working_noise = NoiseModel(*row[:_NOISE]), NoiseModel(*row[_NOISE : 2 * _NOISE])
    tall, wide, down, across, copied_rows, copied_cols = row[2 * _NOISE :]
    return Survey(noise, working_noise, (int(tall), int(wide)), (int(down), int(across)), (copied_rows, copied_cols))


def survey_sparse(device: Device, grid: Grid, first: Survey, storages: Storages) -> Survey:
    """Survey one frame again, with its returns gathered into bins: tiles with few returns say nothing of the noise."""
    found, spacing = first, (1, 1)
    for _ in range(_MOST_GATHERINGS):
        spacing = _product(spacing, found.spacing)
        scan = grid._replace(noise=device.upload(np.array([first.noise], np.float32)))
        gathered = binned(device, scan, Resolution(spacing, sparse=True), scan.noise)
        (found,) = survey(device, gathered, storages, uneven=True)
        if found.spacing == (1, 1):
            break
    noise = found.noise._replace(pixel_area=found.noise.pixel_area / math.prod(spacing))
    return Survey(noise, found.working_noise, _product(spacing, found.bin_size), spacing, (1.0, 1.0))


def survey_enlarged(device: Device, grid: Grid, first: Survey, storages: Storages) -> Survey:
    """Survey one frame again, with the copies of each pixel gathered into a bin: on a slope they are stairs.

    Each of k copies lies beside the measured point, with a variance of (k² - 1) / 12 pixel areas. If k is no whole
    number, the bins' middles are also off by as much as rounding to a pixel leaves.
    """
    gathered = _bin_of_copies(first.enlargement)
    scan = grid._replace(noise=device.upload(np.array([first.noise], np.float32)))
    (found,) = survey(device, binned(device, scan, Resolution(gathered, sparse=False), scan.noise), storages)
    pixel_area, working_noise = first.noise.pixel_area, found.working_noise
    if any(abs(factor - round(factor)) > UNEVEN_COPIES for factor in first.enlargement):
        working_noise = _with_lateral_error(working_noise, pixel_area / 12)
    noise = found.noise._replace(
        pixel_area=pixel_area,
        # A bin may straddle the copies of four pixels and average their noise, which the first survey saw whole.
        level=min(max(first.noise.level, found.noise.level), 4 * found.noise.level),
        correlated=1 - (1 - found.noise.correlated) / math.prod(gathered),
    )
    noise = _with_lateral_error(noise, pixel_area * (max(first.enlargement) ** 2 - 1) / 12)
    return Survey(noise, working_noise, _product(gathered, found.bin_size), (1, 1), first.enlargement)


def _bin_of_copies(enlargement: tuple[float, float]) -> tuple[int, int]:
    """Where only some pixels have a copy, a bin would lose detail."""
    tall, wide = (math.ceil(factor - UNEVEN_COPIES) if factor > 2 - UNEVEN_COPIES else 1 for factor in enlargement)
    return tall, wide


def _with_lateral_error(noise: NoiseModel, variance: float) -> NoiseModel:
    """A sideways error with this variance in mm² adds variance · tan² θ along the line of sight."""
    return noise._replace(slant=noise.slant + variance / noise.level)


def _product(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    return a[0] * b[0], a[1] * b[1]


def halved(device: Device, grid: Grid, rays: Array, noise: Array) -> Grid:
    """`binned` for the usual case of depth cameras, 2 x 2 pixels with no gaps, whose `rays` are known beforehand."""
    size = grid.size[0] // 2, grid.size[1] // 2
    depth = device.empty((len(grid.depth), *padded(size)), np.float32)
    device.run(resampling.halve_depth, grid, depth)
    return Grid(depth, rays, grid.central, noise, size)


def binned(device: Device, grid: Grid, resolution: Resolution, noise: Array) -> Grid:
    """The scan in bins, where it has this table of noise.

    Where returns fall at random, a third of the bins get none, and the patches of a curved face would be too small to
    merge. So an empty bin of a sparse scan takes a return from up to half a bin away.
    """
    bin_size = tall, wide = resolution.bin_size
    reach = (min(tall // 2, MARGIN), min(wide // 2, MARGIN)) if resolution.sparse else (0, 0)
    size, frames = (-(-grid.size[0] // tall), -(-grid.size[1] // wide)), len(grid.depth)
    depth = device.full((frames, *padded(size)), np.nan, np.float32)
    rays = device.full((frames, 3, *padded(size)), 0, np.float32)
    device.run(resampling.bin_returns, grid, bin_size, reach, depth, rays)
    return Grid(depth, rays, grid.central, noise, size)


@host
def _survey_frames(
    samples: In[NoiseSamples],
    lines: In[TerraceLines],
    storages: In[Storages],
    central: bool,
    rows: int,
    cols: int,
    surveys: Out[Surveys],
) -> None:
    for f in range(len(surveys)):
        taken: Annotated[Any, Axes("samples", NoiseSample)] = samples[f, :]
        found = taken[taken.returns > 0, :]
        noise, spectrum = fit_noise(found, lines[f, :], central, storages[f])
        tall, wide = _square_bin(found, rows, cols)
        blur = _noise_bin(noise, spectrum, min(rows, cols))
        bin_size = max(tall, blur), max(wide, blur)
        working_noise = _binned_noise(noise, spectrum, bin_size)
        surveys[f] = Survey(noise, working_noise, bin_size, _spacing(found, rows, cols), _enlargement(found))


def _enlargement(samples: Samples) -> tuple[float, float]:
    """Samples on noise-free surfaces, whose lines are equal without end along an axis, say nothing."""
    counts = np.zeros((2, MOST_COPIES + 2))
    for s in range(len(samples)):
        down, across = int(samples[s].axes[0].copies), int(samples[s].axes[1].copies)
        if down > 0 and across > 0:
            counts[0, down] += 1
            counts[1, across] += 1
    return _copies_a_pixel(counts[0]), _copies_a_pixel(counts[1])


@borrowing
def _copies_a_pixel(counts: Array) -> float:
    """From the samples in runs of each length. Enlarged by a factor from k to k + 1, nearly all runs have those two.

    Samples fall on a run in proportion to its length, so the factor is their harmonic mean.
    """
    total = 0.0
    for length in range(len(counts)):
        total += counts[length]
    for length in range(1, len(counts) - 1):
        both = counts[length] + counts[length + 1]
        if total >= FEWEST_COPY_SAMPLES and both >= LEAST_COPY_SHARE * total:
            factor = both / (counts[length] / length + counts[length + 1] / (length + 1))
            return factor if factor > LEAST_ENLARGEMENT else 1.0
    return 1.0


def _spacing(samples: Samples, rows: int, cols: int) -> tuple[int, int]:
    """Three quarters of the returns have a neighbour this near. Dense places count for more than speckle."""
    weights, fill, total = np.zeros((2, WIDEST_SPACING + 1)), 0.0, 1e-9
    for s in range(len(samples)):
        fill, total = fill + samples[s].returns ** 2 / TILE**2, total + samples[s].returns
        for axis in range(2):
            weights[axis, int(samples[s].axes[axis].spacing)] += samples[s].returns
    down, across = _upper_quartile(weights[0]), _upper_quartile(weights[1])
    scattered = down == across == 1 and 0 < fill / total < LEAST_FILL and min(rows, cols) >= 4 * TILE
    return (1, 2) if scattered else (down, across)


@borrowing
def _upper_quartile(weights: Array) -> int:
    """Of the spacings from 1 on."""
    total = below = 0.0
    for spacing in range(1, len(weights)):
        total += weights[spacing]
    for spacing in range(1, len(weights)):
        below += weights[spacing]
        if below >= 0.75 * total:
            return spacing
    return 1


@borrowing
def _square_bin(samples: Samples, rows: int, cols: int) -> tuple[int, int]:
    """Bin along the finer axis until a pixel's sides are within 2 : 1, but leave a few tiles."""
    down = across = 0.0
    for s in range(len(samples)):
        down, across = down + samples[s].axes[0].pitch, across + samples[s].axes[1].pitch
    if not min(down, across) > 0 or max(down, across) <= (1.01 * LONGEST_PIXEL) ** 2 * min(down, across):
        return 1, 1
    factor = math.ceil(math.sqrt(max(down, across) / min(down, across)) / 2.01)
    factor = max(min(factor, (rows if down < across else cols) // (8 * TILE)), 1)
    return (factor, 1) if down < across else (1, factor)


@borrowing
def _noise_bin(noise: NoiseModel, spectrum: Spectrum, side: int) -> int:
    """1, 2 or 4 pixels: as far as neighbours share their noise, if it is large enough to hide any detail.

    Noise that is shared along one axis only, as a profiler's shake is, hides none.
    """
    down, across = noise_plateau(spectrum, 0, noise.pixel_area), noise_plateau(spectrum, 1, noise.pixel_area)
    shared = math.sqrt(max(min(down, across) - noise.fine * noise.level, 0.0) / noise.pixel_area)
    reach = math.sqrt(_half_lag(spectrum[0], down) * _half_lag(spectrum[1], across))
    size, largest = 1, min(1 + shared / SHARED_NOISE_A_PIXEL, side / LEAST_WORKING_SIDE)
    while 2 * size <= largest and reach >= SHARED_NOISE_REACH * size**3:
        size *= 2
    return size


@borrowing
def _half_lag(variances: Array, plateau: float) -> float:
    """The lag, in pixels, at which one axis's variances reach half their plateau."""
    for level in range(LAGS):
        if variances[level] >= 0.5 * plateau:
            before = variances[level - 1] if level else 0.0
            return 2.0 ** (level - (variances[level] - 0.5 * plateau) / (variances[level] - before)) if before else 1.0
    return 1.0


@borrowing
def _binned_noise(noise: NoiseModel, spectrum: Spectrum, bin_size: tuple[int, int]) -> NoiseModel:
    """A bin of n pixels has 1 / n of the white noise, and a tile of bins spans more of the noise that pixels share."""
    pixels = bin_size[0] * bin_size[1]
    if pixels == 1:
        return noise
    fine = noise.fine * noise.level
    averaged = min(fine, min(spectrum[0, 0], spectrum[1, 0])) * (1 - 1 / pixels)
    least = max(noise.step**2 / 12, noise.floor)
    level, index = max(noise.level - averaged, least), min(int(math.log2(min(bin_size))), LAGS - 2)
    spanned = (spectrum[0, index] + spectrum[1, index] + spectrum[0, index + 1] + spectrum[1, index + 1]) / 4
    fine = min(max(max(spanned, fine) - averaged, least), level)
    return NoiseModel(
        level=level,
        power=noise.power,
        slant=noise.slant,
        reference=noise.reference,
        pixel_area=noise.pixel_area * pixels,
        step=noise.step,
        correlated=min(max(1 - fine / level, 0.5 * noise.correlated), 1.0),
        fine=fine / level,
        binned=float(pixels),
        central=noise.central,
        floor=noise.floor,
    )
