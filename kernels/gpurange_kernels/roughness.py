"""The size of a scan's noise or of its quantisation steps, whichever shows, at each distance from the sensor.

Roughness is the median of the second differences that are not zero: 1.65 standard deviations of white noise, and
one step of terraced data. It is tabulated as (frames, BANDS), in millimetres a unit of `reach`.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import PerFrame
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
    Images,
    atomic_add,
    cells,
    f32,
    float_bits,
    i32,
    pick,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out

BANDS = 64
"""Four to an octave of depth, modulo 16 octaves. A parallel projection uses only the first."""
BINS = 128
"""Four to an octave, from 2**-16 pixel pitches up. The first holds the differences that are zero."""
_FIRST_BIN = (127 - 16) * 4
_SMALLEST = 2.0**-16
_LAG = 3  # pixels; nearer ones share much of a depth camera's noise
_ENOUGH = 200
_FLAT_RATIO = 4  # where fewer than one difference in this many is not zero, those are edges and not noise

PerBand = Annotated[Array, Axes("frames", BANDS)]
Histograms = Annotated[Array, Axes("frames", BANDS, BINS)]


class Roughness(NamedTuple):
    """What the thresholds of jumps and of background removal follow from."""

    table: PerBand
    spacing: PerFrame
    central: bool


def reach(depth: float, central: bool) -> float:
    """What turns the spacing of the rays into the pixel pitch."""
    return pick(central, depth, 1.0)


def band_of(depth: float, central: bool) -> int:
    return (float_bits(reach(depth, central)) >> 21) & (BANDS - 1)


def count_second_differences(
    depth: In[Images], spacing: In[PerFrame], central: bool, stride: int, histogram: InOut[Histograms]
) -> None:
    """Sample every `stride`th row and column into histogram: (frames, BANDS, BINS), zeroed."""
    for f, row, col in cells(
        depth.shape[0], (depth.shape[1] - 2 * MARGIN) // stride, (depth.shape[2] - 2 * MARGIN) // stride
    ):
        y, x = MARGIN + row * stride, MARGIN + col * stride
        centre = depth[f, y, x]
        for dy, dx in unroll(((0, _LAG), (_LAG, 0))):
            bend = (depth[f, y - dy, x - dx] - centre) + (depth[f, y + dy, x + dx] - centre)
            size = abs(bend) / (spacing[f] * reach(centre, central))
            if is_number(size):
                place = min(max((float_bits(size) >> 21) - _FIRST_BIN, 0), BINS - 1)
                atomic_add(histogram[f, band_of(centre, central), place], 1)


def accumulate_bins(histogram: InOut[Histograms]) -> None:
    for f, _, band in cells(histogram.shape[0], 1, BANDS):
        for place in range(1, BINS):
            histogram[f, band, place] += histogram[f, band, place - 1]


def _pooled(cumulative: Histograms, f: int, band: int, radius: int, place: int) -> int:
    total = 0
    for other in range(band + BANDS - radius, band + BANDS + radius + 1):
        total += cumulative[f, other & (BANDS - 1), place]
    return total


def _middle_of(place: int) -> float:
    return _SMALLEST * f32(1 << (place >> 2 & 15)) * pick(place < 64, 1.0, 65536.0) * (1.125 + 0.25 * f32(place & 3))


def find_medians(cumulative: In[Histograms], spacing: In[PerFrame], roughness: Out[PerBand]) -> None:
    """A band with few samples borrows those of its neighbours."""
    for f, _, band in cells(cumulative.shape[0], 1, BANDS):
        radius = 0
        while radius < BANDS // 2 - 1 and _pooled(cumulative, f, band, radius, BINS - 1) < _ENOUGH:
            radius = 2 * radius + 1
        zeros, total = _pooled(cumulative, f, band, radius, 0), _pooled(cumulative, f, band, radius, BINS - 1)
        place = i32(0)
        for bit in unroll((64, 32, 16, 8, 4, 2, 1)):
            if 2 * _pooled(cumulative, f, band, radius, place + bit - 1) < zeros + total:
                place += bit
        roughness[f, band] = pick((total - zeros) * _FLAT_RATIO > total, _middle_of(place) * spacing[f], 0.0)
