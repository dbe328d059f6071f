"""A region is a set of tiles summed up by its weighted moments. Its points weigh 1 / noise variance."""

from gpurange_kernels.matrices import Symmetric, added, adjugate, applied, outer, scaled, spread
from gpurange_kernels.noise import PIXEL_AREA, SLANT, distance_ratio, leeway, variance_at
from gpurange_kernels.points import sight_line
from gpurange_kernels.runtime.language import Array, Vector, atomic_add, f64, i64, pick, sqrt, unroll
from gpurange_kernels.tiles import Moments, centred, plane_slope
from gpurange_kernels.vectors import dot, double, minus, plus, set_triple, times, triple_at, unit

Region = tuple[float, float, Vector, Symmetric]
"""Pixels, weight, centroid, covariance."""
Fit = tuple[Vector, float, float]
"""A region's sight line, its own plane's squared error along that, and the rise in this that noise would explain."""

# Columns of a table of regions: the Region, then its Fit. Fixed-point sums have the columns of a Region.
PIXELS, WEIGHT, CENTROID, COVARIANCE, SUMS = 0, 1, 2, 5, 11
SIGHT, ERROR, TOLERANCE, REGION_COLUMNS = 11, 14, 15, 16
_FIXED_POINT = 2.0**50
_LARGEST = 2.0**62


def region_of(noise: Array, f: int, central: bool, moments: Moments) -> Region:
    """In float32, which suffices for a few tiles."""
    count, centroid, covariance = moments
    return count, count / variance_at(noise, f, distance_ratio(noise, f, central, centroid)), centroid, covariance


def widened(region: Region) -> Region:
    pixels, weight, centroid, (xx, xy, xz, yy, yz, zz) = region
    return f64(pixels), f64(weight), double(centroid), (f64(xx), f64(xy), f64(xz), f64(yy), f64(yz), f64(zz))


def region_at(regions: Array, r: int) -> Region:
    xx, xy, xz = triple_at(regions, r, COVARIANCE)
    yy, yz, zz = triple_at(regions, r, COVARIANCE + 3)
    return regions[r, PIXELS], regions[r, WEIGHT], triple_at(regions, r, CENTROID), (xx, xy, xz, yy, yz, zz)


def set_moments(regions: Array, r: int, region: Region) -> None:
    regions[r, PIXELS], regions[r, WEIGHT], centroid, covariance = region
    set_triple(regions, r, CENTROID, centroid)
    for k in unroll(range(6)):
        regions[r, COVARIANCE + k] = covariance[k]


def own_fit(region: Region, noise: Array, f: int, central: bool) -> Fit:
    pixels, weight, centroid, covariance = region
    sight = sight_line(centroid, central)
    slope = plane_slope(covariance, sight)
    # A few pixels may show any slant, and must not earn a tolerance by it.
    variance = pixels / weight * (1.0 + noise[f, SLANT] * min(dot(slope, slope) - 1.0, 0.5 * pixels))
    error = spread(covariance, slope)
    return sight, error, variance * leeway(noise, f, pixels, 0.6, 2.5, 20.0) + 0.25 * error


def fit_at(regions: Array, r: int) -> Fit:
    return triple_at(regions, r, SIGHT), regions[r, ERROR], regions[r, TOLERANCE]


def set_region(regions: Array, r: int, region: Region, noise: Array, f: int, central: bool) -> None:
    sight, regions[r, ERROR], regions[r, TOLERANCE] = own_fit(region, noise, f, central)
    set_triple(regions, r, SIGHT, sight)
    set_moments(regions, r, region)


def region_normal(regions: Array, r: int) -> Vector:
    """Toward the sensor."""
    return times(unit(plane_slope(region_at(regions, r)[3], triple_at(regions, r, SIGHT))), -1.0)


def joined(a: Region, b: Region) -> Region:
    weight = a[1] + b[1]
    share = b[1] / weight
    step = minus(b[2], a[2])
    within = added(scaled(a[3], 1.0 - share), scaled(b[3], share))
    return (
        a[0] + b[0],
        weight,
        plus(a[2], times(step, share)),
        added(within, scaled(outer(step), share * (1.0 - share))),
    )


def rise(region: Region, fit: Fit, point: Vector, normal: Vector) -> float:
    """How much worse than its own plane another fits a region, in tolerances. The normal may have any length."""
    sight, own_error, tolerance = fit
    offset, facing = dot(normal, minus(region[2], point)), dot(normal, sight)
    return (spread(region[3], normal) + offset * offset - own_error * facing * facing) / (tolerance * facing * facing)


def merge_cost(regions: Array, a: int, b: int) -> float:
    """The larger rise of two regions under their joint plane. They may merge if it is below 1."""
    first, second, first_fit, second_fit = (
        region_at(regions, a),
        region_at(regions, b),
        fit_at(regions, a),
        fit_at(regions, b),
    )
    _, _, centroid, covariance = joined(first, second)
    normal = applied(adjugate(covariance), plus(times(first_fit[0], first[1]), times(second_fit[0], second[1])))
    one, other = rise(first, first_fit, centroid, normal), rise(second, second_fit, centroid, normal)
    return pick(one > other, one, other)


def reach_of(noise: Array, f: int, central: bool, point: Vector, diagonal: float) -> float:
    """The image's diagonal in millimetres at this point: the unit of length of sums about it."""
    return f64(sqrt(noise[f, PIXEL_AREA] * distance_ratio(noise, f, central, point)) * diagonal)


def add_to_sums(sums: Array, row: int, part: Region, weight: float, origin: Vector, reach: float) -> None:
    """Add in fixed point, so that the order does not matter; relative to a whole of about this weight and place."""
    share, inverse = part[1] / weight * _FIXED_POINT, 1.0 / reach
    offset = minus(part[2], origin)
    first, second = times(offset, share * inverse), scaled(added(part[3], outer(offset)), share * inverse * inverse)
    atomic_add(sums[row, 0], i64(part[0]))
    atomic_add(sums[row, 1], _fixed(share))
    for k in unroll(range(3)):
        atomic_add(sums[row, 2 + k], _fixed(first[k]))
    for k in unroll(range(6)):
        atomic_add(sums[row, 5 + k], _fixed(second[k]))


def _fixed(value: float) -> int:
    return i64(pick(abs(value) < _LARGEST, value, f64(0.0)))


def summed(sums: Array, row: int, weight: float, origin: Vector, reach: float) -> Region:
    """What `add_to_sums` gathered with the same weight, origin and reach."""
    share = f64(max(sums[row, 1], i64(1)))
    first = times((f64(sums[row, 2]), f64(sums[row, 3]), f64(sums[row, 4])), reach)
    second = (
        f64(sums[row, 5]),
        f64(sums[row, 6]),
        f64(sums[row, 7]),
        f64(sums[row, 8]),
        f64(sums[row, 9]),
        f64(sums[row, 10]),
    )
    centroid, covariance = centred(share, origin, first, scaled(second, reach * reach))
    return f64(sums[row, 0]), share / _FIXED_POINT * weight, centroid, covariance
