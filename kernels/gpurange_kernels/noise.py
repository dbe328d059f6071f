"""The noise table: a float32 row for each frame.

The variance along the sight line is LEVEL * (distance² / REFERENCE) ** POWER * (1 + SLANT * tan²).
"""

from gpurange_kernels.runtime.language import Array, Vector, f32, pick
from gpurange_kernels.vectors import dot

LEVEL, POWER, SLANT, REFERENCE = range(4)
PIXEL_AREA, STEP = range(4, 6)
"""At the reference distance."""
CORRELATED, FINE = range(6, 8)
"""Shares of LEVEL: what neighbouring pixels have in common, and what a tile's own plane leaves."""
BINNED, NOISE_COLUMNS = range(8, 10)
"""The number of the scan's pixels that each pixel stands for."""
FLOOR = 0.02**2
"""The least variance, in pixel areas: noise-free data still needs a tolerance."""


def distance_ratio(noise: Array, f: int, central: bool, point: Vector) -> float:
    """The squared distance of a point over the reference's; 1 under a parallel projection."""
    return pick(central, f32(dot(point, point)) / noise[f, REFERENCE], 1.0)


def depth_ratio(noise: Array, f: int, central: bool, depth: float) -> float:
    """Near enough to `distance_ratio` for a filter's threshold."""
    return pick(central, depth * depth * (1.0 / noise[f, REFERENCE]), 1.0)


def growth(power: float, ratio: float) -> float:
    return pick(power > 0.5, ratio, 1.0) * pick(power > 1.5, ratio, 1.0)


def variance_at(noise: Array, f: int, ratio: float) -> float:
    """Of a surface that faces the sensor."""
    return max(noise[f, LEVEL] * growth(noise[f, POWER], ratio), FLOOR * noise[f, PIXEL_AREA] * ratio)


def leeway(noise: Array, f: int, pixels: float, base: float, shared: float, chance: float) -> float:
    """By how many variances a surface's mean squared error may rise under another model that is just as true.

    Noise that neighbours share does not average out, a few pixels fit their own model by chance, and sensors warp
    a large face.
    """
    warp = 1.5e-4 * min(f32(pixels) * noise[f, BINNED], 1e5)
    return base + shared * noise[f, CORRELATED] + chance / pixels + warp
