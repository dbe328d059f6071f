"""Merge across null edges: borders with no jump, no crease and no clear change of curvature (after Hoffman, 5.4).

The evidence comes from the planes of the small patches on either side of a border, so it does not depend on whether
either group is an ideal plane or primitive.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.graph import Graph, Links, cheapest_first, links, meeting_place, meets, unite
from gpurange.segmentation.joint_shapes import width_of
from gpurange.segmentation.parameters import FLAT_ARC, FORM_ERROR, LIKE_CURVATURE, NULL_BEND, NULL_STEP, NULL_TURN
from gpurange.segmentation.primitives import Shapes, plane_of, waviness
from gpurange_kernels.matrices import spread
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.shapes import FREE_FORM, PLANE
from gpurange_kernels.vectors import dot, minus


class Evidence(NamedTuple):
    """Sums over the pixels at which patches meet."""

    contacts: float
    turn: float
    """The angle between their normals, in radians: positive where convex."""
    unsigned_turn: float
    step: float
    """The height of one plane over the other, in standard deviations."""


EvidenceTable = Annotated[Array, Axes("rows", Evidence)]


def rate_borders(graph: Graph) -> EvidenceTable:
    """For each border. The step is that of its first patch."""
    table: EvidenceTable = np.zeros((len(graph.pairs), width(Evidence)))
    for border in range(len(table)):
        contacts = float(graph.borders[border].contacts)
        if contacts > 0:
            first, second = graph.pairs[border, 0], graph.pairs[border, 1]
            a, b, place = graph.planes[first], graph.planes[second], meeting_place(graph.noise, graph.borders, border)
            change = minus(a.normal, b.normal)
            turn = math.copysign(math.sqrt(dot(change, change)), dot(change, minus(a.point, b.point)))
            step = dot(b.normal, minus(place, b.point)) - dot(a.normal, minus(place, a.point))
            step /= math.sqrt(a.variance + b.variance)
            table[border] = Evidence(contacts, contacts * turn, contacts * abs(turn), contacts * step)
    return table


def merge_null_edges(graph: Graph, shapes: Shapes, borders: EvidenceTable) -> bool:
    """Returns whether any groups were merged."""
    any_merged, merged = False, True
    while merged:
        found = links(graph)
        between, within = _gather(graph, found, borders)
        costs = np.full(len(found.ends), np.inf)
        for link in range(len(costs)):
            small, large = found.ends[link, 0], found.ends[link, 1]
            if meets(found.totals, link) and between[link].contacts >= 3:
                costs[link] = _cost(graph, shapes, small, large, between[link], within)
        grown, merged = np.zeros(len(graph.parents), np.bool_), False
        for link in cheapest_first(costs):
            small, large = found.ends[link, 0], found.ends[link, 1]
            if graph.parents[small] == small and graph.parents[large] == large and not grown[small]:
                unite(graph, small, large)
                grown[large] = merged = any_merged = True
    return any_merged


def _gather(graph: Graph, found: Links, borders: EvidenceTable) -> tuple[EvidenceTable, EvidenceTable]:
    """The evidence on each link between two groups, and that of the borders within each group."""
    between: EvidenceTable = np.zeros((len(found.ends), width(Evidence)))
    within: EvidenceTable = np.zeros((len(graph.parents), width(Evidence)))
    for border in range(len(borders)):
        link, group = found.of_border[border], graph.parents[graph.pairs[border, 0]]
        if link < 0:
            within[group] = _added(within[group], borders[border], 0.0)
        else:
            between[link] = _added(between[link], borders[border], 1.0 if group == found.ends[link, 0] else -1.0)
    return between, within


def _added(a: Evidence, b: Evidence, side: float) -> Evidence:
    return Evidence(a.contacts + b.contacts, a.turn + b.turn, a.unsigned_turn + b.unsigned_turn, a.step + side * b.step)


@borrowing
def _cost(graph: Graph, shapes: Shapes, small: int, large: int, edge: Evidence, within: EvidenceTable) -> float:
    """The clearest of a jump, a crease and a change of curvature, each over what would be no edge.

    A group's curvature, in radians a pixel, is Σ length · turn over its inner borders, divided by its pixels.
    """
    jump = abs(edge.step) / edge.contacts / NULL_STEP

    kinds = shapes[small].shape.kind, shapes[large].shape.kind
    textures = _texture(within[small]), _texture(within[large])
    texture = 0.0 if min(kinds) > PLANE else 0.5 * (textures[0] + textures[1])  # two primitives are both clear
    crease = max(abs(edge.turn), 0.5 * edge.unsigned_turn) / edge.contacts
    crease /= max(NULL_TURN, waviness(graph)) + texture

    pixels = graph.regions[small].moments.pixels
    one, other = within[small].turn / pixels, within[large].turn / graph.regions[large].moments.pixels
    breadth = min(pixels / edge.contacts, 2 * math.sqrt(pixels))
    bend = abs(one - other) * breadth / max(NULL_BEND, waviness(graph))
    if min(kinds) == FREE_FORM and one * other > 0:
        bend = min(bend, (max(one / other, other / one) - 1) / (LIKE_CURVATURE - 1))
    if _is_flat(graph, shapes, small) and _is_flat(graph, shapes, large):
        change = minus(plane_of(graph, small).axis, plane_of(graph, large).axis)
        tilt = math.sqrt(dot(change, change)) / max(FLAT_ARC, waviness(graph))
        # Between two planes the tilt decides, since a rounded crease may turn little at the border itself.
        bend = tilt if min(kinds) == PLANE else min(bend, tilt)
    return max(jump, crease, bend)


@borrowing
def _is_flat(graph: Graph, shapes: Shapes, g: int) -> bool:
    """A plane, or a free-form group that curves only at its rim, as a floor does that runs into a blurred wall."""
    if shapes[g].shape.kind != FREE_FORM:
        return shapes[g].shape.kind == PLANE
    variance = spread(graph.regions[g].moments.covariance, plane_of(graph, g).axis)
    return variance < (3 * FORM_ERROR * width_of(graph, g)) ** 2


def _texture(inner: Evidence) -> float:
    """The usual turn from one patch of a group to the next."""
    return inner.unsigned_turn / max(inner.contacts, 1.0)
