"""Steps between two curved primitives, as at the shoulder of a shaft.

The planes of the patches on either side seldom show a low one. They are facets, and two that lie at different angles
round the axis cross each other even where the surfaces do not. The primitives are smooth, so they show the step.
"""

import math

import numpy as np

from gpurange.segmentation.graph import Borders, Graph, Links, meeting_place
from gpurange.segmentation.parameters import BEND_STEP
from gpurange.segmentation.primitive_fits import NO_SPREAD
from gpurange.segmentation.primitives import Shapes, shape_at
from gpurange.segmentation.tables import CONCAVE
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.shapes import PLANE, locate
from gpurange_kernels.vectors import plus, times


def forbid_steps(graph: Graph, shapes: Shapes, found: Links, costs: Array) -> None:
    """Give an infinite cost to each link that is due to merge two curved primitives with a step between them.

    The step is a mean along the link, weighted by length / variance, since a patch that straddles it shows nothing.
    It counts in the standard deviation that these weights give: the root of the variances' harmonic mean.
    """
    weights, weighted_steps = np.zeros(len(costs)), np.zeros(len(costs))
    for border in range(len(found.of_border)):
        link = found.of_border[border]
        if link >= 0 and costs[link] < 1:
            small, large = found.ends[link, 0], found.ends[link, 1]
            if min(shapes[small].shape.kind, shapes[large].shape.kind) > PLANE:
                place = _place_of(graph, border)
                weight = _length(graph.borders, border) / _variance_beside(graph, shapes, border)
                weights[link] += weight
                weighted_steps[link] += weight * (_height(shapes, large, place) - _height(shapes, small, place))
    for link in range(len(costs)):
        if weights[link] > 0:
            step, variance = weighted_steps[link] / weights[link], _length(found.totals, link) / weights[link]
            if step**2 > BEND_STEP**2 * variance:
                costs[link] = math.inf


@borrowing
def _length(borders: Borders, row: int) -> int:
    return borders[row].contacts + borders[row].jumps


@borrowing
def _place_of(graph: Graph, border: int) -> Vector:
    """Where two patches meet; or halfway between them, if their border is all jumps."""
    if graph.borders[border].contacts > 0:
        return meeting_place(graph.noise, graph.borders, border)
    first, second = graph.pairs[border, 0], graph.pairs[border, 1]
    return times(plus(graph.planes[first].point, graph.planes[second].point), 0.5)


@borrowing
def _variance_beside(graph: Graph, shapes: Shapes, border: int) -> float:
    """Of the points of a border's two patches about their own groups' primitives, summed, in mm².

    So form error is no step: where it takes the primitives of a continuous surface apart, it takes the patches off
    them by as much.
    """
    variance = 0.0
    for side in range(2):
        patch = graph.pairs[border, side]
        variance += graph.planes[patch].variance + _height(shapes, graph.parents[patch], graph.planes[patch].point) ** 2
    return variance


@borrowing
def _height(shapes: Shapes, g: int, point: Vector) -> float:
    """Of a point over a group's primitive, toward the sensor."""
    distance = locate(shape_at(shapes, g), point, NO_SPREAD)[0]
    return -distance if shapes[g].sense == CONCAVE else distance
