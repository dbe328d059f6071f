"""Survey a scan: measure its noise, and choose the resolution at which to cluster it.

A working pixel is a bin of the scan's pixels. It is as large as it must be to hold a return, to be about square, and to
span the noise that neighbouring pixels share.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange.segmentation.grid import padded
from gpurange.segmentation.noise_fit import Samples, Spectrum, Storage, fit_noise, noise_plateau
from gpurange.segmentation.parameters import (
    LEAST_FILL,
    LEAST_WORKING_SIDE,
    LONGEST_PIXEL,
    SHARED_NOISE_A_PIXEL,
    SHARED_NOISE_REACH,
)
from gpurange_kernels import resampling
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.noise_samples import (
    LAGS,
    LINES,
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
from gpurange_kernels.runtime.language import Array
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


class Resolution(NamedTuple):
    """Frames that are clustered together have the same."""

    bin_size: tuple[int, int]
    sparse: bool


Surveys = Annotated[Array, Axes("frames", Survey)]
Storages = Annotated[Array, Axes("frames", Storage)]
_NOISE = width(NoiseModel)


def survey(device: Device, grid: Grid, storages: Storages) -> list[Survey]:
    """This waits for the device. `grid.noise` is not read."""
    frames, (rows, cols) = len(grid.depth), grid.size
    count = min(max(rows * cols // _PIXELS_A_SAMPLE, _FEWEST_SAMPLES), MOST_SAMPLES)
    samples = device.empty((frames, count, width(NoiseSample)), np.float32)
    lines = device.empty((frames, LINES, width(Terraces)), np.float32)
    device.run(sample_noise, grid, samples)
    device.run(sample_terraces, grid, lines)
    table = np.empty((frames, width(Survey)), np.float32)
    samples, lines = device.download_all(samples, lines)
    _survey_frames(samples, lines, storages, grid.central, rows, cols, table)
    return [_unpacked(row) for row in table.tolist()]


def _unpacked(row: list[float]) -> Survey:
    tall, wide, down, across = map(int, row[2 * _NOISE :])
    return Survey(NoiseModel(*row[:_NOISE]), NoiseModel(*row[_NOISE : 2 * _NOISE]), (tall, wide), (down, across))


def survey_sparse(device: Device, grid: Grid, first: Survey, storages: Storages) -> Survey:
    """Survey one frame again, with its returns gathered into bins: tiles with few returns say nothing of the noise."""
    found, spacing = first, (1, 1)
    for _ in range(_MOST_GATHERINGS):
        spacing = _product(spacing, found.spacing)
        scan = grid._replace(noise=device.upload(np.array([first.noise], np.float32)))
        (found,) = survey(device, binned(device, scan, spacing, scan.noise), storages)
        if found.spacing == (1, 1):
            break
    noise = found.noise._replace(pixel_area=found.noise.pixel_area / math.prod(spacing))
    return Survey(noise, found.working_noise, _product(spacing, found.bin_size), spacing)


def _product(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    return a[0] * b[0], a[1] * b[1]


def halved(device: Device, grid: Grid, rays: Array, noise: Array) -> Grid:
    """`binned` for the usual case of depth cameras, 2 x 2 pixels with no gaps, whose `rays` are known beforehand."""
    size = grid.size[0] // 2, grid.size[1] // 2
    depth = device.empty((len(grid.depth), *padded(size)), np.float32)
    device.run(resampling.halve_depth, grid, depth)
    return Grid(depth, rays, grid.central, noise, size)


def binned(device: Device, grid: Grid, bin_size: tuple[int, int], noise: Array) -> Grid:
    """The scan in bins of so many rows and columns, where it has this table of noise."""
    size, frames = (-(-grid.size[0] // bin_size[0]), -(-grid.size[1] // bin_size[1])), len(grid.depth)
    depth = device.full((frames, *padded(size)), np.nan, np.float32)
    rays = device.full((frames, 3, *padded(size)), 0, np.float32)
    device.run(resampling.bin_returns, grid, bin_size, depth, rays)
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
        surveys[f] = Survey(noise, _binned_noise(noise, spectrum, bin_size), bin_size, _spacing(found, rows, cols))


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
