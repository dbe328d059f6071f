"""What the merges ask about a group of patches, all of it from the group's moments and the noise."""

import math

from gpurange.segmentation.graph import Graph
from gpurange.segmentation.parameters import MOST_WAVINESS, NULL_TURN, SHAPE_TOLERANCE, WAVINESS
from gpurange.segmentation.primitive_fits import crosswise_variance
from gpurange_kernels.matrices import spread, trace
from gpurange_kernels.noise import distance_ratio, fit_tolerance, pitch_at
from gpurange_kernels.region_moments import region_normal
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.shapes import PLANE, Shape
from gpurange_kernels.vectors import dot


@borrowing
def allowance(graph: Graph, pixels: float) -> float:
    """The difference between two misfits that is no evidence for either shape."""
    base, shared, chance = SHAPE_TOLERANCE
    return fit_tolerance(graph.noise, pixels, base, shared, chance)


@borrowing
def waviness(graph: Graph) -> float:
    """The angle, in radians, by which the sensor bends what is flat. It follows the noise that pixels share."""
    noise = graph.noise
    shared = noise.level * noise.correlated / (noise.pixel_area / noise.binned)
    return min(WAVINESS * math.sqrt(shared), MOST_WAVINESS)


@borrowing
def null_turn(graph: Graph) -> float:
    """The turn between two neighbouring planes, in radians, below which there is no crease."""
    return max(NULL_TURN, waviness(graph))


@borrowing
def off_plane(graph: Graph, g: int) -> float:
    """The mean squared distance of a group's points from its own plane, in mm²."""
    return max(spread(graph.regions[g].moments.covariance, region_normal(graph.regions[g])), 0.0)


@borrowing
def plane_of(graph: Graph, g: int) -> Shape:
    return Shape(PLANE, graph.regions[g].moments.centroid, region_normal(graph.regions[g]), 0.0, 0.0)


@borrowing
def filled_width(graph: Graph, g: int) -> float:
    """In mm: `width_of`, but about that of the band itself if a group is a ring or an L, and not of what it encloses.

    A w x l rectangle has trace C = (w² + l²) / 12, so its area over √(12 trace C) equals its `width_of`.
    """
    region = graph.regions[g]
    facing = abs(dot(region_normal(region), region.fit.sight))
    area = region.moments.pixels * _pitch_of(graph, g) ** 2 / facing
    return min(width_of(graph, g), area / math.sqrt(12 * trace(region.moments.covariance)))


@borrowing
def _pitch_of(graph: Graph, g: int) -> float:
    return pitch_at(graph.noise, distance_ratio(graph.noise, graph.regions[g].moments.centroid))


@borrowing
def width_in_pitches(graph: Graph, g: int) -> float:
    return width_of(graph, g) / _pitch_of(graph, g)


@borrowing
def width_of(graph: Graph, g: int) -> float:
    """In mm. The variance across a strip is its width² / 12."""
    return math.sqrt(12 * crosswise_variance(graph.regions[g].moments.covariance))
