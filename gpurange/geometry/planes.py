"""The least-squares plane of some points, on the host. Kernels fit along the line of sight instead: see `tiles`."""

from typing import NamedTuple

import numpy as np

from gpurange_kernels.runtime.language import Array


class PlaneFit(NamedTuple):
    """The plane `normal · x = offset`. Each field may have leading axes, for many planes."""

    normal: Array
    offset: Array
    rms: Array
    """The root mean square distance of the points from it."""


def plane_of_moments(centroid: Array, covariance: Array, toward: Array) -> PlaneFit:
    """The normal is the covariance's eigenvector of least eigenvalue, on the side of `toward`.

    `centroid` and `toward` are (..., 3), and `covariance` is (..., 3, 3).
    """
    variances, axes = np.linalg.eigh(covariance)
    normal = axes[..., 0]
    normal = np.where(np.vecdot(normal, toward)[..., None] < 0, -normal, normal)
    return PlaneFit(normal, np.vecdot(normal, centroid), np.sqrt(np.maximum(variances[..., 0], 0)))


def fit_plane(points: Array, toward: Array) -> PlaneFit:
    """The plane nearest to (n, 3) points, with its normal on the side of `toward`."""
    centroid = points.mean(0)
    offsets = points - centroid
    return plane_of_moments(centroid, offsets.T @ offsets / len(points), toward)
