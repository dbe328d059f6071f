"""The window of a scan round one part."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.common.lazy import lazy
from gpurange.geometry.motions import frame_about, rigid
from gpurange.geometry.pixel_boxes import Box
from gpurange.geometry.projections import points_on_rays
from gpurange_kernels.runtime.language import Array

MARGIN = 10
"""Pixels round the part, in which material that is missing from its rim shows."""
_PIXELS_FOR_PITCH = 500
_AXIS_STRIDE = 7  # one point in so many is enough to find the direction of a part's length


class Placement(NamedTuple):
    """Where recognition puts a scan's part."""

    model: int
    """Which of the part's models it fits, by that model's `sample`."""
    motion: Array
    """4 x 4, from the sensor's frame to the model's."""
    alternatives: tuple[Array, ...] = ()
    """Other such motions, if the scan leaves the pose open."""


@dataclass(frozen=True, eq=False)
class PartScan:
    """Millimetres, in the sensor's frame."""

    window: Box
    """Of the whole scan."""
    rays: Array
    """(3, rows, cols), as `Projection.rays` gives them."""
    central: bool
    depth: Array
    """(rows, cols): every return, on the part or not, and NaN where there is none."""
    inside: Array
    """(rows, cols) bool: the part's returns."""

    def points_at(self, rows: Array, cols: Array, depth: Array | None = None) -> Array:
        """(n, 3): the points of these pixels, at their own depths unless others are given."""
        depth = self.depth[rows, cols] if depth is None else depth
        return np.ascontiguousarray(points_on_rays(self.rays[:, rows, cols].astype(float), self.central, depth).T)

    @lazy
    def points(self) -> Array:
        """(n, 3): the part's."""
        return self.points_at(*np.nonzero(self.inside))

    @lazy
    def pitches(self) -> tuple[float, float]:
        """From one row and from one column to the next, square to the line of sight, at the part's distance."""
        rows, cols = np.nonzero(self.inside[:-1, :-1])
        rows, cols = (index[:: len(index) // _PIXELS_FOR_PITCH + 1] for index in (rows, cols))
        depth, here = self.depth[rows, cols], self.points_at(rows, cols)
        down, across = (
            float(np.median(np.linalg.norm(self.points_at(rows + dy, cols + dx, depth) - here, axis=1)))
            for dy, dx in ((1, 0), (0, 1))
        )
        return down, across

    @property
    def pitch(self) -> float:
        return math.sqrt(math.prod(self.pitches))

    @property
    def area(self) -> float:
        """Of the part's silhouette, in square millimetres."""
        return len(self.points) * self.pitch**2

    @lazy
    def centring(self) -> Array:
        """4 x 4, to a frame at the part's centroid whose z is the line of sight and whose x lies along its length."""
        centroid = self.points.mean(0)
        turn = frame_about(centroid) if self.central else np.eye(3)
        across = (self.points[::_AXIS_STRIDE] - centroid) @ turn[:2].T
        cosine, sine = np.linalg.eigh(across.T @ across)[1][:, 1]  # the silhouette's principal axis
        rotation = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]) @ turn
        return rigid(rotation, -rotation @ centroid)

    def centred(self, points: Array) -> Array:
        """(n, 3) points in the frame of `centring`."""
        return points @ self.centring[:3, :3].T + self.centring[:3, 3]

    def nearest_depth(self) -> Array:
        """(rows, cols): the depth of the part's nearest pixel."""
        nearest = ndimage.distance_transform_edt(~self.inside, return_distances=False, return_indices=True)
        return self.depth[*nearest]
