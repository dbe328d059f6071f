"""Background removal against a scan of the empty scene (Hoffman, section 2.3)."""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import PerFrame
from gpurange_kernels.noise import NoiseModel, NoiseTable, depth_ratio, pitch_at, roughness_at
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import MARGIN, NAN, Array, Images, cells, pick, pixels, u8, unroll
from gpurange_kernels.runtime.records import Axes, In, InOut, Out

_TOLERANCE = 1.5  # roughnesses: 2.5 standard deviations, as in the thesis
_LEAST_TOLERANCE = 1 / 16  # pixel pitches


class Offset(NamedTuple):
    offset: float
    """How far a pixel lies behind the one reference frame."""
    tolerance: float


Offsets = Annotated[Array, Axes("frames", Offset, "rows", "cols")]


def _tolerance(noise: NoiseModel, depth: float) -> float:
    ratio = depth_ratio(noise, depth)
    return max(_TOLERANCE * roughness_at(noise, ratio), _LEAST_TOLERANCE * pitch_at(noise, ratio))


def sample_offsets(
    depth: In[Images], reference: In[Images], noise: In[NoiseTable], stride: int, samples: Out[Offsets]
) -> None:
    for f, row, col in cells(samples.shape[0], samples.shape[2], samples.shape[3]):
        y, x = MARGIN + row * stride, MARGIN + col * stride
        samples[f, row, col].offset = depth[f, y, x] - reference[0, y, x]
        samples[f, row, col].tolerance = _tolerance(noise[f], depth[f, y, x])


def mark_foreground(
    raw: In[Images],
    depth: In[Images],
    reference: In[Images],
    shifts: In[PerFrame],
    noise: In[NoiseTable],
    foreground: Out[Images],
) -> None:
    """A return is foreground unless it matches the shifted reference."""
    for f, y, x in pixels(depth):
        z = depth[f, y, x]
        empty, tolerance = reference[0, y, x] + shifts[f], _tolerance(noise[f], z)
        # Smoothing drags the background in the notches of an outline toward the object.
        at_step = False
        for dy in unroll(range(-2, 3)):
            for dx in unroll(range(-2, 3)):
                at_step = at_step | (empty - raw[f, y + dy, x + dx] > 6.0 * tolerance)
        dragged = at_step & (abs(raw[f, y, x] - empty) < 3.0 * tolerance)
        matches = (abs(z - empty) < tolerance) | dragged
        foreground[f, y, x] = u8(pick(matches, False, is_number(z)))


def keep_labelled(labels: In[Images], depth: InOut[Images]) -> None:
    for f, y, x in pixels(depth):
        depth[f, y, x] = pick(labels[f, y, x] > 0, depth[f, y, x], NAN)
