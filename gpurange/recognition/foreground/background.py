"""A scan of the empty scene, prepared for comparing with other scans.

It only tells fixtures from objects. The support is still fitted to each scan itself, whose shake is its own.
"""

import weakref
from typing import NamedTuple

import numpy as np

from gpurange.image import RangeImage
from gpurange.recognition.foreground.parameters import LEAST_SUPPORT_SHARE, ON_SUPPORT
from gpurange.recognition.foreground.profiler import fit_belt
from gpurange.recognition.foreground.ribs import Rib, find_ribs
from gpurange.recognition.foreground.robust import lowest_level, quantile, spread_about
from gpurange.recognition.foreground.samples import Samples
from gpurange.recognition.foreground.stored_depths import StoredDepths
from gpurange.segmentation.pipeline import segment
from gpurange_kernels.foreground import BackgroundFit
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array


class EmptyScene(NamedTuple):
    depth: Array
    """(rows, cols) float32 millimetres, with its shake taken out."""
    labels: Array
    """Its faces."""


NO_EMPTY_SCENE = EmptyScene(np.empty((0, 0), np.float32), np.empty((0, 0), np.int32))


class Background(NamedTuple):
    on_host: EmptyScene
    bounds: Array
    """(2, rows, cols) on the device: the least and the greatest depth about each pixel, since edges flicker."""
    cleats: list[Rib]
    """The ribs across its belt."""


_prepared: weakref.WeakKeyDictionary[RangeImage, dict[str, Background]] = weakref.WeakKeyDictionary()


def prepare_background(image: RangeImage, device: Device) -> Background:
    """It is kept for as long as the image lives."""
    by_device = _prepared.setdefault(image, {})
    if device.name not in by_device:
        by_device[device.name] = _prepare(image, device)
    return by_device[device.name]


def _prepare(image: RangeImage, device: Device) -> Background:
    scan, scene, cleats = StoredDepths.of(image), segment(image, device=device.name), []
    depth = np.where(image.valid, scan.values * np.float32(scan.scale), np.float32(np.nan))
    if not image.projection.central:
        belt = fit_belt(image, scene.noise, 0.0)
        if np.isfinite(belt.section).any():
            depth += belt.motion.shake[:, None]
            cleats = find_ribs(belt.motion)
    bounds = np.array([_over_neighbours(extreme, depth) for extreme in (np.fmin, np.fmax)])
    for cleat in cleats:  # it will have moved on, and a part may be in its place
        bounds[:, cleat.blurred_rows] = np.nan
    return Background(EmptyScene(depth, scene.labels.copy()), device.upload_shared(bounds), cleats)


def _over_neighbours(extreme: np.ufunc, depth: Array) -> Array:
    """Over 3 x 3 pixels."""
    padded = np.pad(depth, 1, constant_values=np.nan)
    tall = extreme(extreme(padded[:-2], padded[1:-1]), padded[2:])
    return extreme(extreme(tall[:, :-2], tall[:, 1:-1]), tall[:, 2:])


def compare_with_background(
    samples: Samples, central: bool, empty: EmptyScene, noise: float, travel: float
) -> BackgroundFit:
    """How much nearer the sensor the scene has moved as a whole, and how much two scans of it differ."""
    if not empty.depth.size:
        return BackgroundFit(0.0, 0.0, 1.0, 0.0)
    rows, cols = samples.labels.shape
    rises, changes = np.empty(rows * cols, np.float32), np.full(rows * cols, np.nan, np.float32)
    total, count = 0.0, 1e-9
    for i in range(rows):
        for j in range(cols):
            y, x, n = samples.rows[i, j], samples.cols[i, j], i * cols + j
            depth = samples.depths[i, j]
            rises[n] = empty.depth[y, x] - depth
            if j > 0 and np.isfinite(rises[n]):
                changes[n], total, count = (rises[n] - rises[n - 1]) / np.sqrt(2), total + depth, count + 1
    spread = max(np.sqrt(2) * noise, spread_about(changes, 0.0))
    shift = lowest_level(rises, ON_SUPPORT * spread, LEAST_SUPPORT_SHARE)
    if np.isnan(shift):  # the belt has swollen differently in the two scans, so that they share no one level
        shift = np.nan_to_num(quantile(rises, LEAST_SUPPORT_SHARE))
    spread = min(max(spread, spread_about(rises, shift)), 4 * spread)  # waves count, but objects must not
    return BackgroundFit(shift, ON_SUPPORT * spread, total / count if central else np.inf, np.float64(travel))


def with_background_faces(samples: Samples, faces: int, empty: EmptyScene, fit: BackgroundFit) -> tuple[Samples, int]:
    """Segmenting has left the background out, so the samples that show it take their faces from its own scan.

    Those are numbered after the scan's own `faces`. Returns the samples, and the last label.
    """
    if not empty.labels.size:
        return samples, faces
    points, depths, rays, labels, rows, cols, gaps, strides = samples
    labels, last = labels.copy(), faces
    for i in range(labels.shape[0]):
        for j in range(labels.shape[1]):
            face, rise = empty.labels[rows[i, j], cols[i, j]], empty.depth[rows[i, j], cols[i, j]] - depths[i, j]
            tolerance = fit.tolerance * max(depths[i, j] / fit.distance, 1.0) ** 2 + fit.travel
            if labels[i, j] == 0 and face > 0 and abs(rise - fit.shift) < tolerance:
                labels[i, j] = faces + face
                last = max(last, faces + face)
    return Samples(points, depths, rays, labels, rows, cols, gaps, strides), last
