"""Lining up the rings of a spinning lidar.

Its beams fire together but point to different azimuths, so a column of the stored grid is no vertical line in space.
Some drivers also store the rings in firing order rather than by elevation. Either way, neighbouring pixels are then not
neighbouring rays, which every later stage takes them to be.
"""

import numpy as np

from gpurange.common.arrays import namespace
from gpurange.geometry.camera_fit import SensorFit
from gpurange.geometry.projections import Spherical
from gpurange_kernels.runtime.device import to_host
from gpurange_kernels.runtime.language import Array

_MEASURED_COLUMNS = 128
_FEWEST_RETURNS = 4  # in a ring, to measure it
_MOST_SCATTER = 0.5  # pixels from a ring's own line; a grid with more is no lidar's
_STAGGERED = 0.2  # the share of rings that are out of line with the next; a slow drift is no stagger
_OUT_OF_LINE, _FAR_OUT_OF_LINE = 0.75, 2.0  # columns from one ring to the next; one of the latter is a stagger


def destaggered(xyz: Array, scale: float, fit: SensorFit) -> Array | None:
    """The cloud with its rings in order of elevation, each shifted by whole columns; None if they are so already."""
    lidar = fit.projection
    if not isinstance(lidar, Spherical) or not lidar.azimuth_step:
        return None
    rings = xyz.swapaxes(0, 1) if lidar.transposed else xyz
    if (measured := _ring_angles(rings, scale, fit, lidar.azimuth_step)) is None:
        return None
    offsets, elevations = measured
    rising = np.diff(elevations) * np.sign(lidar.elevation_step) > 0
    order, steps = np.arange(len(rings)), np.abs(np.diff(offsets))
    if np.mean(~rising) > _STAGGERED:
        order = np.argsort(elevations * (np.sign(lidar.elevation_step) or 1), kind="stable")
    elif np.mean(steps > _OUT_OF_LINE) <= _STAGGERED and steps.max() <= _FAR_OUT_OF_LINE:
        return None

    xp, cols = namespace(xyz), rings.shape[1]
    shifts = np.rint(offsets - offsets.min()).astype(int)
    is_full_turn = abs(abs(360 / lidar.azimuth_step) - cols) < 1
    width = cols if is_full_turn else cols + shifts.max()
    lined_up = xp.full((len(rings), width, 3), np.nan, np.result_type(xyz.dtype, np.float32))
    for row, ring in enumerate(order):
        lined_up[row, (xp.arange(cols) + int(shifts[ring])) % width] = rings[ring]
    return lined_up.swapaxes(0, 1) if lidar.transposed else lined_up


def _ring_angles(rings: Array, scale: float, fit: SensorFit, step: float) -> tuple[Array, Array] | None:
    """Each ring's azimuth offset in columns, and its elevation in degrees; None unless each ring has one of each."""
    stride = max(rings.shape[1] // _MEASURED_COLUMNS, 1)
    points = to_host(rings[:, ::stride]).astype(float)
    points[~points.any(2)] = np.nan
    x, y, z = np.moveaxis((points * scale - fit.origin) @ fit.axes, 2, 0)
    seen = np.isfinite(x + y + z).sum(1) >= _FEWEST_RETURNS
    if seen.sum() < 4:
        return None
    x, y, z = x[seen], y[seen], z[seen]
    # Angles as unit complex numbers, so that those on both sides of 180 degrees average rightly.
    start = np.exp(1j * (np.arctan2(x, z) - np.radians(step) * np.arange(0, rings.shape[1], stride)))
    ring_start = np.nansum(start, axis=1)
    elevation = np.degrees(np.arctan2(y, np.hypot(x, z)))
    ring_elevation = np.nanmedian(elevation, axis=1)
    across = np.nanmedian(np.abs(np.angle(start / ring_start[:, None], deg=True))) / abs(step)
    down = np.nanmedian(np.abs(elevation - ring_elevation[:, None])) / np.ptp(ring_elevation) * len(rings)
    offsets = np.angle(ring_start / ring_start.sum(), deg=True) / step
    if not (across < _MOST_SCATTER and down < _MOST_SCATTER and np.ptp(offsets) < rings.shape[1]):
        return None
    every, known = np.arange(len(rings)), np.flatnonzero(seen)
    return np.interp(every, known, offsets), np.interp(every, known, ring_elevation)
