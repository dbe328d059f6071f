"""What the fits of gauging share: the scan in the model's frame, and estimates that carry their uncertainty."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from gpurange.inspection.deviation import AlignedScan
from gpurange.inspection.features import Feature
from gpurange_kernels.runtime.language import Array

GAUSSIAN_MAD = 1.4826
"""A Gaussian's standard deviation over its median absolute deviation."""
Z_95 = 1.96
"""The standard deviations to either side that hold 95% of a Gaussian."""
_CLUSTERS = 24  # fewer make the variance itself uncertain; more are too small to hold the noise's correlation
_SMALLEST_CLUSTER = 5  # pixels a side


class Geometry(NamedTuple):
    """A plane through a point with a normal, or an axis through a point with a direction and a radius."""

    point: Array
    direction: Array
    radius: float = 0.0


class Estimate(NamedTuple):
    best: Geometry
    errors: list[Geometry]
    """`best`, moved to the end of the 95% interval of each of some independent errors."""
    has_direction: bool = True
    """False for a cylinder of which only the rim is seen. Its direction is then the nominal one."""


class Value(NamedTuple):
    value: float
    uncertainty: float
    """Half of the 95% interval."""


def propagate(function: Callable[..., float], *estimates: Estimate) -> Value:
    """A function of independent estimates. The changes that their errors make in it add in squares."""
    best = [estimate.best for estimate in estimates]
    value = function(*best)
    changes = [
        function(*best[:index], moved, *best[index + 1 :]) - value
        for index, estimate in enumerate(estimates)
        for moved in estimate.errors
    ]
    return Value(float(value), math.hypot(*changes))


def error_vectors(covariance: Array) -> Array:
    """Rows that are independent errors of one standard deviation, and together have this covariance."""
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.sqrt(np.maximum(variances, 0))).T


def score_covariance(scores: Array, rows: Array, cols: Array, influence: Array) -> Array:
    """The covariance of the sum of (pixels, unknowns) scores, widened so that one standard deviation is a 95% interval.

    A score is a pixel's term in the normal equations. Neighbours share noise, so scores are summed over clusters of
    pixels, and the scatter of those sums is taken: the cluster-robust, or sandwich, estimator. Clusters are squares, or
    bands of rows if those give the greater variance, as under a profiler that shakes. `influence` is the inverse of
    the normal matrix.
    """
    rows, cols, unknowns = rows - rows.min(), cols - cols.min(), scores.shape[1]

    def square_numbers(side: int) -> Array:
        return rows // side * (cols.max() + 1) + cols // side

    area = (
        len(np.unique(square_numbers(_SMALLEST_CLUSTER))) * _SMALLEST_CLUSTER**2
    )  # the pixels may be a thinned sample
    squares = square_numbers(max(round(math.sqrt(area / _CLUSTERS)), _SMALLEST_CLUSTER))
    bands = rows // max((rows.max() + 1) // _CLUSTERS, 1)
    candidates = []
    for clusters in (squares, bands):
        sums, sizes = cluster_sums(scores, clusters), np.bincount(clusters).astype(float)
        count = sizes.sum() ** 2 / (sizes**2).sum()  # the effective number of clusters
        freedom = max(count - unknowns, 1.0)  # degrees of freedom, after the fit
        students_t = special.stdtrit(max(freedom, 3.0), 0.975)  # in place of Z_95, as the variance is an estimate
        candidates.append(sums.T @ sums * count / freedom * students_t**2)
    return max(candidates, key=lambda covariance: float(np.trace(influence @ covariance)))


def cluster_sums(scores: Array, clusters: Array) -> Array:
    """(clusters, unknowns) sums of (pixels, unknowns) scores, given each pixel's cluster."""
    return np.stack([np.bincount(clusters, column) for column in scores.T], 1)


class Rays(NamedTuple):
    """Some pixels' rays in the model's frame. The point at a depth is start + depth * step; both are (..., 3)."""

    start: Array
    step: Array

    def at(self, depth: Array) -> Array:
        return self.start + depth[..., None] * self.step

    def depth_of_plane(self, point: Array, normal: Array) -> Array:
        return (point - self.start) @ normal / (self.step @ normal)


def rays_of(scan: AlignedScan, index: Sequence[slice | Array]) -> Rays:
    rays, rotation = np.moveaxis(scan.window.rays[:, *index], 0, -1).astype(float), scan.pose[:3, :3]
    origin = -scan.pose[:3, 3] @ rotation
    if scan.window.sampling.central:
        return Rays(np.broadcast_to(origin, rays.shape), rays @ rotation)
    return Rays(origin + rays[..., :2] @ rotation[:2], np.broadcast_to(rotation[2], rays.shape))


def line_of_sight(scan: AlignedScan, point: Array) -> Array:
    """The unit vector from the sensor toward a point, in the model's frame."""
    rotation = scan.pose[:3, :3]
    sight = point + scan.pose[:3, 3] @ rotation if scan.window.sampling.central else rotation[2]
    return sight / np.linalg.norm(sight)


def pixels_of(scan: AlignedScan, feature: Feature) -> Array:
    """Where in the window a good part would show the feature."""
    return np.isin(scan.triangles, feature.triangles, kind="table")


def eroded(mask: Array, pixels: int) -> Array:
    """By a square that reaches so many pixels to each side."""
    for _ in range(pixels):
        mask = np.logical_and.reduce(neighbourhood(mask, False))
    return mask


def neighbourhood(image: Array, beyond: float) -> list[Array]:
    """The image's nine shifts by up to a pixel."""
    rows, cols = image.shape
    padded = np.full((rows + 2, cols + 2), beyond, image.dtype)
    padded[1:-1, 1:-1] = image
    return [padded[y : y + rows, x : x + cols] for y in range(3) for x in range(3)]
