"""Robust statistics for the compiled stages. All take float32 arrays and pass over NaN."""

import numpy as np

from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, f32, i32

_QUARTILE_OF_MAGNITUDES = 0.3186  # of a standard normal variable


@borrowing
def count_between(values: Array, low: float, high: float) -> int:
    count, low, high = 0, f32(low), f32(high)
    for i in range(len(values)):
        count += (values[i] >= low) & (values[i] <= high)
    return count


@borrowing
def quantile(values: Array, share: float) -> float:
    """The value that this share of them do not exceed, or NaN. Bisection by counting vectorises; sorting does not."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    if low > high:
        return np.nan
    wanted = share * count_between(values, low, high)
    for _ in range(26):  # more than a float32's digits
        middle = (low + high) / 2
        if count_between(values, -np.inf, middle) >= wanted:
            high = middle
        else:
            low = middle
    return high


def spread_about(values: Array, centre: float) -> float:
    """The standard deviation of those near `centre`, or 0. Most of them may be outliers."""
    distances: Array = np.empty(len(values), np.float32)
    for i in range(len(values)):
        distances[i] = abs(values[i] - centre)
    spread = max(0.0, quantile(distances, 0.25) / _QUARTILE_OF_MAGNITUDES)
    total, count = 0.0, 1e-9
    for distance in distances:  # outliers have made that estimate too large, but lie beyond it
        if distance <= 3 * spread:
            total, count = total + distance**2, count + 1
    return min(spread, np.sqrt(total / count))


@borrowing
def mean_near(values: Array, centre: float, tolerance: float) -> float:
    """Of those within the tolerance of `centre`; NaN if there are none."""
    total, count = 0, 0
    middle, gain = f32(centre), f32(1024 / tolerance)  # in whole steps, so that the sum vectorises
    for i in range(len(values)):
        steps = (values[i] - middle) * gain
        near = abs(steps) <= f32(1024)
        total += i32(steps if near else f32(0))
        count += near
    return centre + total / (gain * count)


@borrowing
def lowest_level(heights: Array, tolerance: float, share: float) -> float:
    """The lowest height about which this share of them, and at least two, lie within the tolerance; or NaN.

    Objects may cover more of a scan than their support does, but they are higher.
    """
    least, lowest = max(share * count_between(heights, -np.inf, np.inf), 2.0), np.inf
    for height in heights:
        if height < lowest and count_between(heights, height, height + 2 * tolerance) >= least:
            lowest = height
    level = lowest + 0.9 * tolerance
    for _ in range(3):  # from the flank of that cluster to its middle
        level = mean_near(heights, level, tolerance)
    return level


def least_squares(terms: Array, targets: Array) -> Array:
    """The coefficients that best give (n,) targets from (n, k) terms. What the terms leave open is near 0."""
    size = terms.shape[1]
    system = np.zeros((size, size + 1))
    for n in range(len(targets)):
        for i in range(size):
            for j in range(i, size):
                system[i, j] += terms[n, i] * terms[n, j]
            system[i, size] += terms[n, i] * targets[n]
    for i in range(size):  # Gaussian elimination on the upper triangle of the normal equations
        system[i, i] = system[i, i] * (1 + 1e-12) + 1e-12
        for j in range(i + 1, size):
            for k in range(j, size + 1):
                system[j, k] -= system[i, k] * system[i, j] / system[i, i]
    coefficients = np.zeros(size)
    for i in range(size - 1, -1, -1):
        rest = system[i, size]
        for j in range(i + 1, size):
            rest -= system[i, j] * coefficients[j]
        coefficients[i] = rest / system[i, i]
    return coefficients
