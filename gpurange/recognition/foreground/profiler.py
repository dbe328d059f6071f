"""The support in a height map, as a belt that has run under a line profiler: its motion and its cross-section."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpurange.geometry.projections import Orthographic
from gpurange.image import RangeImage
from gpurange.recognition.foreground.belt import Motion, fit_motion, noise_within_profiles, sample_profiles
from gpurange.recognition.foreground.cross_section import fit_section, sample_columns
from gpurange.recognition.foreground.parameters import FINEST_NOISE, ON_SUPPORT, STRAY_SHARE
from gpurange.recognition.foreground.ribs import Rib
from gpurange.recognition.foreground.robust import count_between
from gpurange.recognition.foreground.steps import raise_flush_columns
from gpurange.recognition.foreground.stored_depths import StoredDepths
from gpurange.segmentation.noise import Noise
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array


class Belt(NamedTuple):
    motion: Motion
    section: Array
    """(cols,) heights in millimetres. All are NaN if the scan shows no belt."""
    is_even: Array
    """(cols,) whether each column is at that height from end to end, as a guide rail is."""
    is_flush: Array
    """(cols,) whether each has its height from the columns beside it. See `raise_flush_columns`."""
    pitch: float
    """Millimetres from one column to the next."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeltWindow(RangeImage):
    """A stretch of an endless height map, whose belt has been fitted in the light of the earlier stretches."""

    belt: Belt
    cleats: tuple[Rib, ...]
    """One of each kind of rib that has passed at a steady pitch."""


def fit_belt(image: RangeImage, noise: Noise, longest: float) -> Belt:
    """`longest` is the size of the largest known part, in millimetres."""
    if isinstance(image, BeltWindow):
        return image.belt
    projection = getattr(image.projection, "nearest", image.projection)
    dx, dy = (projection.dx, projection.dy) if isinstance(projection, Orthographic) else (noise.pitch, noise.pitch)
    least_noise = min(noise.sigma, max(noise.step / 2, FINEST_NOISE * noise.pitch))
    pitch = float(abs(dx)), float(abs(dy))
    return _fit_belt(_float_depths(image), (least_noise, noise.sigma), pitch, float(longest))


def _float_depths(image: RangeImage) -> StoredDepths:
    """Height maps are nearly always stored as float32, so the belt's stages are compiled for that alone."""
    scan = StoredDepths.of(image)
    return scan if scan.values.dtype == np.float32 else scan._replace(values=scan.values.astype(np.float32))


@host
def _fit_belt(
    scan: StoredDepths, noise_bounds: tuple[float, float], pitch: tuple[float, float], longest: float
) -> Belt:
    least_noise, noise_as_an_image = noise_bounds
    noise, width = max(noise_within_profiles(scan, noise_as_an_image), least_noise), pitch[0] * scan.values.shape[1]
    heights, profile_columns = sample_profiles(scan)
    for _ in range(2):
        motion = fit_motion(heights.copy(), noise, width)
        columns = sample_columns(scan, motion, longest / pitch[1])
        section = fit_section(columns, motion, pitch)
        if not _blank_unsupported(heights, profile_columns, section):
            break
    is_even, tolerance = np.empty(len(section), np.bool_), 2 * ON_SUPPORT * motion.spread
    is_flush = raise_flush_columns(section, columns.heights, motion.travel, ON_SUPPORT * motion.spread)
    for x in range(len(section)):
        near = count_between(columns.heights[x], section[x] - tolerance, section[x] + tolerance)
        is_even[x] = near > (1 - 2 * STRAY_SHARE) * columns.heights.shape[1]
    return Belt(motion, section, is_even, is_flush, pitch[0])


def _blank_unsupported(heights: Array, columns: Array, section: Array) -> bool:
    """Columns without a support show only parts, which may have misled the offsets. Returns whether to fit again."""
    supported, blanked = False, False
    for j in range(len(columns)):
        if np.isnan(section[columns[j]]):
            for y in range(len(heights)):
                blanked |= not np.isnan(heights[y, j])
                heights[y, j] = np.nan
        else:
            supported = True
    return supported and blanked
