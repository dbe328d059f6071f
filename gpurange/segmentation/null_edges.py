"""Merge across null edges: borders with no jump, no crease and no clear change of curvature (after Hoffman, 5.4)."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.segmentation.edge_evidence import Evidence, EvidenceTable, is_low_step, step_cost, sum_between, sum_within
from gpurange.segmentation.graph import Graph, are_unchanged, cheapest_first, links, meets, unite
from gpurange.segmentation.group_geometry import filled_width, null_turn, off_plane, plane_of, waviness
from gpurange.segmentation.parameters import (
    ARC_FLATNESS,
    CLEAR_CURVE,
    CLEAR_PRIMITIVE,
    DOMINANT_PRIMITIVE,
    FEWEST_CONTACTS,
    FLAT_ARC,
    FORM_ERROR,
    MOST_WAVINESS,
    NULL_BEND,
    SURE_CREASE,
)
from gpurange.segmentation.primitives import Shapes, fit_shapes
from gpurange.segmentation.shape_steps import forbid_steps
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.shapes import FREE_FORM, PLANE
from gpurange_kernels.vectors import dot, minus


class Side(NamedTuple):
    """What the tests know of the group on one side of a border."""

    kind: int
    """That of its shape; but PLANE if it is about flat, and FREE_FORM if its primitive is not clear."""
    pixels: float
    texture: float
    """The mean turn from one of its patches to the next, in radians."""
    curvature: float
    """In radians a pixel: Σ length · turn over its inner borders, divided by its pixels."""
    unsigned_curvature: float
    """The same of the turns' sizes, so that ridges and valleys do not cancel."""


def merge_null_edges(graph: Graph, shapes: Shapes, borders: EvidenceTable) -> None:
    """In rounds, with the shapes fitted anew after each."""
    merged = True
    while merged:
        found = links(graph)
        between, within = sum_between(graph, found, borders), sum_within(graph, found, borders)
        costs = np.full(len(found.ends), np.inf)
        for link in range(len(costs)):
            small, large = found.ends[link, 0], found.ends[link, 1]
            if meets(found.totals, link) and between[link].contacts >= FEWEST_CONTACTS:
                costs[link] = _cost(graph, shapes, small, large, between[link], within)
        forbid_steps(graph, shapes, found, costs)
        grown, merged = np.zeros(len(graph.parents), np.bool_), False
        for link in cheapest_first(costs):
            small, large = found.ends[link, 0], found.ends[link, 1]
            if are_unchanged(graph, grown, small, large):
                unite(graph, small, large)
                grown[large] = merged = True
        if merged:
            fit_shapes(graph, shapes)


@borrowing
def _cost(graph: Graph, shapes: Shapes, small: int, large: int, edge: Evidence, within: EvidenceTable) -> float:
    """The clearest of a jump, a crease and a change of curvature, each over what would be no edge."""
    jump = step_cost(edge, False)
    turn = max(abs(edge.turn), 0.5 * edge.unsigned_turn) / edge.contacts
    if jump >= 1 or is_low_step(edge):
        return math.inf
    one, other = _side(graph, shapes, small, within[small]), _side(graph, shapes, large, within[large])
    texture = 0.5 * (one.texture + other.texture)

    if one.kind == other.kind == PLANE:
        # The tilt between the whole planes counts too, since a rounded crease may turn little at the border itself.
        change = minus(plane_of(graph, small).axis, plane_of(graph, large).axis)
        tilt = math.sqrt(dot(change, change)) / max(FLAT_ARC, waviness(graph))
        return max(step_cost(edge, True), turn / (null_turn(graph) + texture), tilt)

    # A curve turns at every border between its planar patches: across it by up to twice the mean over all directions.
    # Two primitives get no such allowance, since a common shape would have merged them already.
    faceting = 0.0 if min(one.kind, other.kind) > PLANE else 2 * texture
    greatest = SURE_CREASE if PLANE not in (one.kind, other.kind) else MOST_WAVINESS
    crease = turn / min(null_turn(graph) + faceting, greatest)
    return max(jump, crease, _curvature_change(graph, one, other, edge.contacts, texture))


@borrowing
def _curvature_change(graph: Graph, small: Side, large: Side, contacts: float, texture: float) -> float:
    """Between two groups of which at least one is curved. A change is clear only between two surfaces that are."""
    if PLANE not in (small.kind, large.kind):
        if large.kind == FREE_FORM:
            return 0.0
        if small.kind == FREE_FORM:
            return math.inf if large.pixels > DOMINANT_PRIMITIVE * small.pixels else 0.0

    # The angle by which the normals of the two part, across the smaller group.
    angle = abs(small.curvature - large.curvature) * _breadth(small, contacts)
    if PLANE in (small.kind, large.kind):  # or by which the curve would have turned across the flat group
        flat, curved = (small, large) if small.kind == PLANE else (large, small)
        angle = max(angle, 0.5 * (curved.unsigned_curvature - flat.unsigned_curvature) * _breadth(flat, contacts))
    # Any single patch of a free-form surface is flat, and differs from it by about one turn.
    faceting = texture if FREE_FORM in (small.kind, large.kind) else 0.0
    return angle / (max(NULL_BEND, waviness(graph)) + faceting)


def _breadth(side: Side, contacts: float) -> float:
    """How many pixels a group reaches from a border of this length."""
    return min(side.pixels / contacts, 2 * math.sqrt(side.pixels))


@borrowing
def _side(graph: Graph, shapes: Shapes, g: int, inner: Evidence) -> Side:
    kind, moments, variance = int(shapes[g].shape.kind), graph.regions[g].moments, off_plane(graph, g)
    in_noise = variance * moments.weight / moments.pixels
    # A sensor's waves turn to either side. A free-form group may curve only at its rim, as a floor does that runs into
    # a blurred wall. A fillet round a boss is low for its diameter, but not for the width of its band.
    flat_share = max(2 * waviness(graph) / ARC_FLATNESS, 3 * FORM_ERROR * (kind == FREE_FORM))
    if kind == PLANE or in_noise < CLEAR_CURVE or variance < (flat_share * filled_width(graph, g)) ** 2:
        kind = PLANE
    elif in_noise < CLEAR_PRIMITIVE * shapes[g].roughness:
        kind = FREE_FORM
    return Side(
        kind=kind,
        pixels=moments.pixels,
        texture=inner.unsigned_turn / max(inner.contacts, 1.0),
        curvature=inner.turn / moments.pixels,
        unsigned_curvature=inner.unsigned_turn / moments.pixels,
    )
