"""The noise model that every threshold of the segmenter is a multiple of."""

from typing import Annotated, NamedTuple, TypeVar

from gpurange_kernels.points import sight_line
from gpurange_kernels.runtime.language import Array, Vector, f32, pick, sqrt
from gpurange_kernels.runtime.records import Axes
from gpurange_kernels.segment_parameters import LARGEST_WARP, SENSOR_WARP
from gpurange_kernels.vectors import dot

Cosines = TypeVar("Cosines", float, Array)


class NoiseModel(NamedTuple):
    """The variance along the line of sight: level · (distance² / reference)^power · (1 + slant · tan² θ).

    θ is the angle between the surface's normal and the line of sight.
    """

    level: float
    """mm²."""
    power: float
    slant: float
    reference: float
    """The scan's typical squared distance in mm²; 1 under a parallel projection."""
    pixel_area: float
    """mm² across the line of sight, at the reference distance."""
    step: float
    """The quantisation in mm, at the reference distance."""
    correlated: float
    """The share of `level` that neighbouring pixels have in common."""
    fine: float
    """The share of `level` that is left about a tile's own plane."""
    binned: float
    """How many of the scan's pixels each pixel stands for."""
    central: float
    """1 if the rays meet in a point, and 0 if they are parallel."""
    floor: float
    """The least variance in mm², at the reference distance: noise-free data still needs a tolerance."""


NoiseTable = Annotated[Array, Axes("frames", NoiseModel)]


def sight_at(noise: NoiseModel, point: Vector) -> Vector:
    return sight_line(point, noise.central > 0.0)


def distance_ratio(noise: NoiseModel, point: Vector) -> float:
    """The squared distance of a point over the reference's; 1 under a parallel projection."""
    return pick(noise.central > 0.0, f32(dot(point, point)) / noise.reference, 1.0)


def depth_ratio(noise: NoiseModel, depth: float) -> float:
    """Near enough to `distance_ratio` for a filter's threshold."""
    return pick(noise.central > 0.0, depth * depth * (1.0 / noise.reference), 1.0)


def growth(power: float, ratio: float) -> float:
    """ratio^power, for a power of 0, 1 or 2."""
    return pick(power > 0.5, ratio, 1.0) * pick(power > 1.5, ratio, 1.0)


def variance_at(noise: NoiseModel, ratio: float) -> float:
    """Of a surface that faces the sensor, at this `distance_ratio`."""
    return max(noise.level * growth(noise.power, ratio), noise.floor * ratio)


def frontal_variance(noise: NoiseModel, point: Vector) -> float:
    return variance_at(noise, distance_ratio(noise, point))


def slant_factor(slant: float, squared_cosine: Cosines) -> Cosines:
    """The variance across a slanted surface, over that of one which faces the sensor.

    Along the line of sight the variance grows by 1 + slant · tan², and cos² of that lies along the normal.
    """
    return squared_cosine + slant * (1.0 - squared_cosine)


def variance_across(noise: NoiseModel, point: Vector, normal: Vector) -> float:
    """Along the unit normal of a surface, at this point of it."""
    cosine = dot(normal, sight_at(noise, point))
    return frontal_variance(noise, point) * slant_factor(noise.slant, cosine * cosine)


def fit_tolerance(noise: NoiseModel, pixels: float, base: float, shared: float, chance: float) -> float:
    """By how many variances a surface's mean squared error may rise under another model that is just as true.

    Noise that neighbours share does not average out, a few pixels fit their own model by chance, and sensors warp
    a large face.
    """
    warp = min(SENSOR_WARP * f32(pixels) * noise.binned, LARGEST_WARP)
    return base + shared * noise.correlated * noise.correlated + chance / pixels + warp


def quantisation_at(noise: NoiseModel, ratio: float) -> float:
    """The step between stored depths, at this `distance_ratio`."""
    return noise.step * sqrt(growth(noise.power, ratio))


def roughness_at(noise: NoiseModel, ratio: float) -> float:
    """The usual size of a second difference: 1.65 standard deviations, or one step of coarsely quantised depths."""
    return max(1.65 * sqrt(variance_at(noise, ratio)), quantisation_at(noise, ratio))


def pitch_at(noise: NoiseModel, ratio: float) -> float:
    return sqrt(noise.pixel_area * ratio)
