"""A region is a set of points summed up by its weighted moments. Each point weighs 1 / its noise variance."""

from typing import Annotated, NamedTuple

from gpurange_kernels.matrices import Symmetric, added, adjugate, applied, outer, scaled, spread
from gpurange_kernels.noise import NoiseModel, fit_tolerance, frontal_variance, sight_at
from gpurange_kernels.runtime.language import Array, Vector, atomic_add, f64, i64, pick, unroll
from gpurange_kernels.runtime.records import Axes
from gpurange_kernels.segment_parameters import (
    OWN_ERROR_TOLERANCE,
    PLANE_TOLERANCE,
    PLANE_TOLERANCE_CHANCE,
    PLANE_TOLERANCE_SHARED,
)
from gpurange_kernels.tiles import Moments, centred, plane_slope
from gpurange_kernels.vectors import dot, double, minus, plus, times, unit


class WeightedMoments(NamedTuple):
    pixels: float
    weight: float
    centroid: Vector
    covariance: Symmetric


class OwnPlane(NamedTuple):
    """How well a region's own least-squares plane fits it."""

    sight: Vector
    """The line of sight at its centroid."""
    error: float
    """The mean squared distance along that line, in mm²."""
    tolerance: float
    """The rise in that error that noise would explain."""


class Region(NamedTuple):
    moments: WeightedMoments
    fit: OwnPlane


class MomentSums(NamedTuple):
    """In fixed point, so that the order in which threads add to them does not matter."""

    pixels: int
    weight: int
    first: tuple[int, int, int]
    second: tuple[int, int, int, int, int, int]


class SumUnits(NamedTuple):
    """What `MomentSums` are relative to: a whole of about this weight, place and size."""

    weight: float
    origin: Vector
    length: float


Regions = Annotated[Array, Axes("regions", Region)]
SumTable = Annotated[Array, Axes("rows", MomentSums)]
_FIXED_POINT = 2.0**50
_LARGEST = 2.0**62


def weighted(noise: NoiseModel, moments: Moments) -> WeightedMoments:
    """In float32, which suffices for a few tiles."""
    weight = moments.pixels / frontal_variance(noise, moments.centroid)
    return WeightedMoments(moments.pixels, weight, moments.centroid, moments.covariance)


def widened(moments: WeightedMoments) -> WeightedMoments:
    """In float64."""
    xx, xy, xz, yy, yz, zz = moments.covariance
    covariance = f64(xx), f64(xy), f64(xz), f64(yy), f64(yz), f64(zz)
    return WeightedMoments(f64(moments.pixels), f64(moments.weight), double(moments.centroid), covariance)


def fitted(noise: NoiseModel, moments: WeightedMoments) -> Region:
    pixels, weight, centroid, covariance = moments
    sight = sight_at(noise, centroid)
    slope = plane_slope(covariance, sight)
    # A few pixels may show any slant, and must not earn a tolerance by it.
    variance = pixels / weight * (1.0 + noise.slant * min(dot(slope, slope) - 1.0, 0.5 * pixels))
    error = spread(covariance, slope)
    variances = fit_tolerance(noise, pixels, PLANE_TOLERANCE, PLANE_TOLERANCE_SHARED, PLANE_TOLERANCE_CHANCE)
    tolerance = variance * variances + OWN_ERROR_TOLERANCE * error
    return Region(moments, OwnPlane(sight, error, tolerance))


def region_normal(region: Region) -> Vector:
    """Toward the sensor."""
    return times(unit(plane_slope(region.moments.covariance, region.fit.sight)), -1.0)


def joined(a: WeightedMoments, b: WeightedMoments) -> WeightedMoments:
    """The moments of two sets together: the mean of their covariances, plus that of their centroids."""
    weight = a.weight + b.weight
    share = b.weight / weight
    step = minus(b.centroid, a.centroid)
    within = added(scaled(a.covariance, 1.0 - share), scaled(b.covariance, share))
    between = scaled(outer(step), share * (1.0 - share))
    return WeightedMoments(a.pixels + b.pixels, weight, plus(a.centroid, times(step, share)), added(within, between))


def rise(region: Region, point: Vector, normal: Vector) -> float:
    """How much worse than its own plane another fits a region, in tolerances. The normal may have any length.

    With covariance C, centroid c and line of sight d, the other's error is (n' C n + (n · (c - point))²) / (n · d)².
    """
    offset, facing = dot(normal, minus(region.moments.centroid, point)), dot(normal, region.fit.sight)
    excess = spread(region.moments.covariance, normal) + offset * offset - region.fit.error * facing * facing
    return excess / (region.fit.tolerance * facing * facing)


def merge_cost(a: Region, b: Region) -> float:
    """The larger rise of two regions under their joint plane. They may merge if it is below 1."""
    both = joined(a.moments, b.moments)
    sight = plus(times(a.fit.sight, a.moments.weight), times(b.fit.sight, b.moments.weight))
    normal = applied(adjugate(both.covariance), sight)
    one, other = rise(a, both.centroid, normal), rise(b, both.centroid, normal)
    return pick(one > other, one, other)


def add_to_sums(sums: SumTable, row: int, part: WeightedMoments, units: SumUnits) -> None:
    share, inverse = part.weight / units.weight * _FIXED_POINT, 1.0 / units.length
    offset = minus(part.centroid, units.origin)
    first = times(offset, share * inverse)
    second = scaled(added(part.covariance, outer(offset)), share * inverse * inverse)
    atomic_add(sums[row].pixels, i64(part.pixels))
    atomic_add(sums[row].weight, _fixed(share))
    for k in unroll(range(3)):
        atomic_add(sums[row].first[k], _fixed(first[k]))
    for k in unroll(range(6)):
        atomic_add(sums[row].second[k], _fixed(second[k]))


def _fixed(value: float) -> int:
    return i64(pick(abs(value) < _LARGEST, value, f64(0.0)))


def summed(sums: MomentSums, units: SumUnits) -> WeightedMoments:
    """What `add_to_sums` gathered in the same units."""
    share = f64(max(sums.weight, i64(1)))
    xx, xy, xz, yy, yz, zz = sums.second
    second = scaled((f64(xx), f64(xy), f64(xz), f64(yy), f64(yz), f64(zz)), units.length * units.length)
    centroid, covariance = centred(share, units.origin, times(double(sums.first), units.length), second)
    return WeightedMoments(f64(sums.pixels), share / _FIXED_POINT * units.weight, centroid, covariance)
