"""What every picture is made with: a scan's relief and colours for its regions."""

import weakref
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.config import Config
from gpurange.geometry.projections import row_bands
from gpurange.image import RangeImage
from gpurange.report.viewport import Viewport
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.device import CPU, to_host
from gpurange_kernels.runtime.language import Array

Colour = tuple[int, int, int]

PALETTE = np.frombuffer(
    bytes.fromhex("4f9de8 f59b3d 5cc46b e8595c b088e0 f2dc55 4fd1c8 f28fc2 b5d94a b9835a 6d6fe0 c94fb0 2f9a86 ffc9a3"),
    np.uint8,
).reshape(-1, 3)
NO_FACE, NO_RETURN = (104, 108, 118), (18, 18, 22)
PASSES = Config().smoothing_passes
_BORDER_BRIGHTNESS = 0.3
_LIGHT_OFFSET = np.array([0.3, 0.45, 0], np.float32)[:, None, None]  # so that opposite slopes differ
_OPTICAL_AXIS = np.array([0, 0, 1], np.float32)[:, None, None]
_RIGHT_UP_NEAR = np.array([127.4, -127.4, -127.4], np.float32)[:, None, None]  # colour levels, by the sensor's axes
_NEIGHBOUR_DISTANCES = (1, 3, 8)  # pixels; faces across a narrow gap count as neighbours too


class Relief(NamedTuple):
    """What pictures need of a scan's normals."""

    brightness: Array
    """(rows, cols) up to 1, lit from beside the sensor."""
    normals: Array
    """(rows, cols, 3) uint8: red is to the right, green is up and blue is toward the sensor. Black if unknown."""


_reliefs: weakref.WeakKeyDictionary[RangeImage, dict[int, Relief]] = weakref.WeakKeyDictionary()


def relief(image: RangeImage, passes: int) -> Relief:
    """After so many passes of smoothing. It is kept for as long as the image is."""
    if passes not in (known := _reliefs.setdefault(image, {})):
        frames = Frames([image], Config(smoothing_passes=passes), CPU)
        known[passes] = _lit(image, frames.crop(frames.normals[0]))
    return known[passes]


def scene_relief(scene: Scene) -> Relief:
    """After the smoothing and the jumps that made this scene."""
    return _lit(scene.image, scene.stage_images.normals)


def _lit(image: RangeImage, normals: Array) -> Relief:
    """`normals` is (3, rows, cols), in the sensor's frame."""
    rays, central = to_host(image.projection.rays(image.shape)), image.projection.central
    made = Relief(np.empty(image.shape, np.float32), np.empty((*image.shape, 3), np.uint8))
    for band in row_bands(image.shape):
        sight = rays[:, band] / np.linalg.norm(rays[:, band], axis=0) if central else _OPTICAL_AXIS
        light = sight + _LIGHT_OFFSET
        facing = -(normals[:, band] * light).sum(0) / np.linalg.norm(light, axis=0)
        made.brightness[band] = 0.5 + 0.5 * np.nan_to_num(facing, nan=0.4).clip(0, 1)
        colours = 127.5 + _RIGHT_UP_NEAR * normals[:, band]
        made.normals[band] = np.moveaxis(np.where(np.isnan(colours), NO_RETURN[0], colours), 0, 2)
    return made


def shaded(image: RangeImage, colours: Array, view: Viewport, lit: Relief | None = None) -> Array:
    """One colour, or one for each pixel of the view, laid on the relief. No return is black."""
    brightness = view.sample((lit or relief(image, PASSES)).brightness)
    pixels = np.empty((*view.shape, 3), np.uint8)
    np.multiply(colours, brightness[..., None], out=pixels, casting="unsafe")
    pixels[~view.sample(image.valid)] = NO_RETURN
    return pixels


def painted(image: RangeImage, labels: Array, colours: Array, view: Viewport) -> Array:
    """Region `n` in `colours[n - 1]`, with a dark border. `labels` has the view's shape."""
    pixels = shaded(image, np.vstack([NO_FACE, colours]).astype(np.uint8).take(labels, 0), view)
    border = borders(labels)
    pixels[border] = pixels[border] * _BORDER_BRIGHTNESS
    return pixels


def ramp(stops: Sequence[Colour], shares: Array) -> Array:
    """The colours that lie these shares, from 0 to 1, of the way along a scale."""
    places = np.linspace(0, 255, len(stops))
    table = np.column_stack([np.interp(np.arange(256), places, channel) for channel in zip(*stops, strict=True)])
    return table.astype(np.uint8).take((255 * shares).clip(0, 255).astype(np.uint8), 0)


def borders(labels: Array) -> Array:
    border = np.zeros(labels.shape, bool)
    border[:, 1:] = labels[:, 1:] != labels[:, :-1]
    border[1:] |= labels[1:] != labels[:-1]
    return border


def distinct_colours(labels: Array, count: int = 0) -> Array:
    """A palette index for each label, the largest region first: the least used that no neighbour has."""
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    colours, uses = np.full(len(sizes), -1), np.zeros(len(PALETTE))
    pairs, closeness = _neighbours(labels, len(sizes))
    starts = np.searchsorted(pairs[0], np.arange(len(sizes) + 1))
    for label in np.argsort(-sizes[1:], kind="stable") + 1:
        near = slice(starts[label], starts[label + 1])
        clashes = np.bincount(colours[pairs[1, near]] + 1, closeness[near], len(PALETTE) + 1)[1:]
        colours[label] = np.lexsort((uses, clashes))[0]
        uses[colours[label]] += sizes[label]
    return colours


def _neighbours(labels: Array, count: int) -> tuple[Array, Array]:
    """(2, n) pairs of labels, sorted and both ways round, and a weight that is greatest for those that touch."""
    keys, weights = [], []
    for distance in _NEIGHBOUR_DISTANCES:
        for a, b in ((labels[:, distance:], labels[:, :-distance]), (labels[distance:], labels[:-distance])):
            apart = (a != b) & (a > 0) & (b > 0)
            first, second = a[apart].astype(np.int64), b[apart].astype(np.int64)
            keys.append(np.unique(np.r_[first * count + second, second * count + first]))
            weights.append(np.full(len(keys[-1]), float(distance) ** -6))
    order = np.argsort(np.concatenate(keys))
    return np.array(np.divmod(np.concatenate(keys)[order], count)), np.concatenate(weights)[order]
