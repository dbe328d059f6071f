"""Which pixels of a scan a picture shows, and how large. A picture's pixels are square, though a scan's need not be."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.geometry.pixel_boxes import Box
from gpurange.geometry.projections import nearest_regular
from gpurange.image import RangeImage
from gpurange_kernels.runtime.language import Array

WHOLE: Box = np.s_[:, :]
SCREEN_SIDE = 1000  # pixels
LONGEST_SIDE = 4096  # pixels, of a picture for a screen
_NEARLY_SQUARE = 0.02  # pixels whose sides differ by less are drawn as they are
_AFFORDABLE_PIXELS = 1 << 22  # stretching may make a picture this large, or else as large as its scan


class Viewport(NamedTuple):
    """For each row of a picture the scan's row that it shows, and likewise for the columns.

    Examples
    --------
    >>> image = RangeImage.from_height(np.zeros((2, 4)), pitch=(1, 3), scale=1)
    >>> Viewport.of(image).rows
    array([0, 0, 0, 1, 1, 1])
    """

    rows: Array
    cols: Array
    window: Box
    """The part of the scan that is shown."""

    @classmethod
    def of(cls, image: RangeImage, side: int | None = None, window: Box = WHOLE) -> "Viewport":
        """At the scan's own resolution or, for a screen, enlarged by a whole factor to about `side` pixels."""
        rows, cols = (range(length)[part] for length, part in zip(image.shape, window, strict=True))
        aspect = pixel_aspect(image)
        size = np.array([len(rows) * max(aspect, 1), len(cols) * max(1 / aspect, 1)])
        size *= min(math.sqrt(max(len(rows) * len(cols), _AFFORDABLE_PIXELS) / size.prod()), 1)
        if side is not None:
            size *= min(max(round(side / size.max()), 1), LONGEST_SIDE / size.max())
        height, width = (max(round(length), 1) for length in size)
        return cls(_spread(rows, height), _spread(cols, width), np.s_[rows.start : rows.stop, cols.start : cols.stop])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.cols)

    def sample(self, values: Array) -> Array:
        """An image of the whole scan, as the picture shows it."""
        return values.take(self.rows, 0).take(self.cols, 1)

    def sample_window(self, window: Box, values: Array) -> tuple[Box, Array]:
        """The same for an image of some window of the scan: where in the picture it goes, and its values there."""
        place = []
        for axis, (shown, part) in enumerate(zip((self.rows, self.cols), window, strict=True)):
            place.append(slice(*np.searchsorted(shown, (part.start, part.stop)).tolist()))
            values = values.take(shown[place[axis]] - part.start, axis)
        return (place[0], place[1]), values


def pixel_aspect(image: RangeImage) -> float:
    """The height of a pixel over its width, in the middle of the scan."""
    projection = nearest_regular(image.projection)
    row, col = image.shape[0] / 2 + np.array([0, 1, 0]), image.shape[1] / 2 + np.array([0, 0, 1])
    middle, below, beside = np.transpose(np.broadcast_arrays(*projection.rays_at(row, col)))
    height, width = math.dist(middle, below), math.dist(middle, beside)
    return height / width if min(height, width) > 0 and abs(height / width - 1) > _NEARLY_SQUARE else 1.0


def _spread(indices: range, count: int) -> Array:
    """For each of `count` equal steps along these indices, the one under its middle."""
    return indices.start + (2 * np.arange(count) + 1) * len(indices) // (2 * count)
