"""A few hundred points of each face: their covariance, and the plane that most of them lie on."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.geometry.contours import Pixel
from gpurange.grouping.host_scan import HostScan, back_projected, depth_at, view_ray_at
from gpurange.grouping.parameters import MAX_SAMPLES_PER_FACE, ROBUST_ITERATIONS, SAMPLES_PER_FACE, TUKEY_CUTOFF
from gpurange_kernels.matrices import added, adjugate, applied, outer, scaled
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, In, InOut, width
from gpurange_kernels.vectors import dot, minus, plus, times

_ZERO_VECTOR = (0.0, 0.0, 0.0)
_ZERO_MATRIX = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
_GOLDEN_RATIO = 40503  # its fractional part in 16 bits: the multiples spread evenly and never fall into step


class _Sample(NamedTuple):
    point: Vector
    """In the sensor's frame."""


class _Observation(NamedTuple):
    """One point's equation `plane · view_ray = disparity`, with both sides divided by the noise in its disparity."""

    view_ray: Vector
    disparity: float


class RobustPlane(NamedTuple):
    disparity: Vector
    """The plane, as `planes.disparity_planes` gives it."""
    inlier_share: float


_PerFace = Annotated[Array, Axes("faces")]
_Observations = Annotated[Array, Axes("points", _Observation)]
RobustPlanes = Annotated[Array, Axes("faces", RobustPlane)]


class Samples(NamedTuple):
    """The points of face `f` run from `starts[f]` to `ends[f]`. There is room for them up to `starts[f + 1]`."""

    points: Annotated[Array, Axes("points", _Sample)]
    starts: Annotated[Array, Axes("faces + 1")]
    ends: _PerFace


def sample_faces(scan: HostScan, pixels: Array) -> Samples:
    """`pixels` is the size of each face."""
    starts = np.r_[0, np.cumsum(np.minimum(pixels, MAX_SAMPLES_PER_FACE))]
    samples = Samples(np.empty((starts[-1], width(_Sample))), starts, ends=starts[:-1].copy())
    _take_samples(scan, pixels // SAMPLES_PER_FACE, samples)
    return samples


@host
def _take_samples(scan: In[HostScan], mean_strides: In[_PerFace], samples: InOut[Samples]) -> None:
    """At irregular strides through each face's runs of pixels, since regular ones could all fall in one column."""
    labels, depth, view_rays = scan.labels, scan.depth, scan.view_rays
    points, starts, ends = samples
    to_skip = np.zeros(len(mean_strides), np.int64)  # what is left of a face's stride when its run ends
    for row in range(labels.shape[0]):
        run_end = 0
        while run_end < labels.shape[1]:
            run_start, face = run_end, labels[row, run_end] - 1
            while run_end < labels.shape[1] and labels[np.uintp(row), np.uintp(run_end)] == face + 1:
                run_end += 1
            if face < 0:
                continue
            col = run_start + to_skip[face]
            while col < run_end and ends[face] < starts[face + 1]:
                index, pixel = ends[face], Pixel(row, col)
                z = depth_at(depth, pixel)
                points[index].point = back_projected(view_ray_at(view_rays, pixel), z, scan.central)
                ends[face] += not math.isnan(z)
                fraction = index * _GOLDEN_RATIO % 65536
                col += 1 + (fraction * 2 * mean_strides[face] >> 16)
            to_skip[face] = max(col - run_end, 0)


@host
def covariances(samples: In[Samples]) -> Array:
    """(faces, 3, 3), in the sensor's frame. They give each face's extent, and a curved face's plane."""
    points, starts, ends = samples
    found = np.zeros((len(ends), 3, 3))
    for face in range(len(ends)):
        weight, mean, scatter = 1 / max(ends[face] - starts[face], 1), _ZERO_VECTOR, _ZERO_MATRIX
        for index in range(starts[face], ends[face]):
            mean = plus(mean, times(points[index].point, weight))
        for index in range(starts[face], ends[face]):
            scatter = added(scatter, outer(minus(points[index].point, mean)))
        xx, xy, xz, yy, yz, zz = scaled(scatter, weight)
        found[face, 0], found[face, 1], found[face, 2] = (xx, xy, xz), (xy, yy, yz), (xz, yz, zz)
    return found


@host
def fit_robust_planes(
    samples: In[Samples], faces: In[_PerFace], central: bool, noise_power: int, noise: In[_PerFace]
) -> RobustPlanes:
    """For each of `faces`, the plane of most of its points. `noise` is along the line of sight, at unit distance.

    Unlike `geometry.planes`, this fits in disparity. Telling outliers from noise needs each residual in sigmas, and
    the noise is along the line of sight and grows across a large face.
    """
    points, starts, ends = samples
    planes: RobustPlanes = np.zeros((len(faces), width(RobustPlane)))
    observations: _Observations = np.empty((MAX_SAMPLES_PER_FACE, width(_Observation)))
    for row, face in enumerate(faces):
        count = ends[face] - starts[face]
        for index in range(count):
            observations[index] = _observation(points[starts[face] + index].point, central, noise_power, noise[row])
        planes[row] = _tukey_fit(observations, count)
    return planes


def _observation(point: Vector, central: bool, noise_power: int, unit_noise: float) -> _Observation:
    distance = math.sqrt(dot(point, point))
    sigma = unit_noise * (distance * distance if noise_power > 1 else distance if noise_power else 1.0)
    if central:  # the ray is point / distance, the disparity 1 / distance, and its noise sigma / distance²
        return _Observation(times(point, distance / sigma), distance / sigma)
    x, y, z = point
    return _Observation(times((x, y, 1.0), 1 / sigma), -z / sigma)


def _tukey_fit(observations: _Observations, count: int) -> RobustPlane:
    """Iteratively reweighted least squares, with the biweight (1 - (residual / cutoff)²)². The first round is plain."""
    plane, inliers = _ZERO_VECTOR, 0
    for iteration in range(ROBUST_ITERATIONS):
        normal_matrix, right_side, inliers = _ZERO_MATRIX, _ZERO_VECTOR, 0
        inverse_cutoff_squared = (iteration > 0) / TUKEY_CUTOFF**2
        for index in range(count):
            view_ray, disparity = observations[index]
            residual = dot(plane, view_ray) - disparity
            root_weight = max(1 - residual**2 * inverse_cutoff_squared, 0.0)
            weighted_ray = times(view_ray, root_weight)
            normal_matrix = added(normal_matrix, outer(weighted_ray))
            right_side = plus(right_side, times(weighted_ray, root_weight * disparity))
            inliers += root_weight > 0
        cofactors = adjugate(normal_matrix)
        determinant = dot(normal_matrix[:3], cofactors[:3])  # expanded along the first row
        plane = times(applied(cofactors, right_side), 1 / determinant)
    return RobustPlane(plane, inliers / max(count, 1))
