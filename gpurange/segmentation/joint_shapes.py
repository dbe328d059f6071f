"""Merge neighbours that one curved primitive fits as well as their own shapes do.

That joins the strips of a thin pipe, which turn too fast for a quadratic, and the halves of a slightly wavy cone.
"""

import math

import numpy as np

from gpurange.segmentation.edge_evidence import Evidence, EvidenceTable, is_low_step, sum_between
from gpurange.segmentation.graph import Graph, cheapest_first, links, meets, members, pick_samples, unite
from gpurange.segmentation.group_geometry import allowance, plane_of, width_in_pitches, width_of
from gpurange.segmentation.parameters import (
    ARC_FLATNESS,
    FACET_COST,
    FACET_TILT,
    FEWEST_CURVED_PIXELS,
    FIT_SAMPLES,
    NARROW_STRIP,
    SHORTEST_JOINT,
    STRAY_SHARE,
)
from gpurange.segmentation.primitive_fits import (
    Indices,
    NormalEquations,
    Samples,
    guess_shape,
    normal_equations,
    refine,
    squared_distance,
)
from gpurange.segmentation.primitives import Shapes, fit_shapes, form_errors, seen_normal, shape_at
from gpurange.segmentation.shape_steps import forbid_steps
from gpurange_kernels.matrices import spread
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.shapes import CYLINDER, PLANE, Shape
from gpurange_kernels.vectors import dot

_ROUNDS = 4
_SAMPLES = FIT_SAMPLES // 3  # of each group


def merge_by_joint_shape(graph: Graph, shapes: Shapes, borders: EvidenceTable, strips: bool) -> None:
    """In rounds. A group merges once in a round, and after the first only pairs with a changed group are tried.

    Without `strips`, the first round tries only the pairs that have a curved primitive.
    """
    system, changed = normal_equations(), np.array([strips or shapes[g].shape.kind > PLANE for g in range(len(shapes))])
    picks = np.empty(2 * _SAMPLES, np.uint32)
    for _ in range(_ROUNDS):
        found, groups = links(graph), members(graph)
        (ends, totals, _), between = found, sum_between(graph, found, borders)
        costs = np.full(len(ends), np.inf)
        for link in range(len(ends)):
            a, b = ends[link, 0], ends[link, 1]
            worth_trying = (changed[a] or changed[b]) and meets(totals, link) and _is_seamless(graph, a, between[link])
            if worth_trying and _may_share_a_shape(graph, shapes, a, b):
                split = pick_samples(groups, a, _SAMPLES, picks, 0)
                both = picks[: pick_samples(groups, b, _SAMPLES, picks, split)]
                costs[link] = _cost(graph, shapes, a, b, both, split, system)
        forbid_steps(graph, shapes, found, costs)
        changed[:] = False
        for link in cheapest_first(costs):
            small, large = ends[link, 0], ends[link, 1]
            if not (changed[small] or changed[large]):
                unite(graph, small, large)
                changed[small] = changed[large] = True
        if not changed.any():
            break
        fit_shapes(graph, shapes)


@borrowing
def _is_seamless(graph: Graph, small: int, edge: Evidence) -> bool:
    """Whether a border is long for the smaller group's size, and no step."""
    return edge.contacts >= SHORTEST_JOINT * math.sqrt(graph.regions[small].moments.pixels) and not is_low_step(edge)


@borrowing
def _may_share_a_shape(graph: Graph, shapes: Shapes, a: int, b: int) -> bool:
    """Cheap tests that spare most pairs the fit. `a` is the smaller."""
    for g in (a, b):
        may_curve = shapes[g].shape.kind > PLANE or is_strip(graph, shapes, g)
        if not may_curve or 2 * graph.regions[g].moments.pixels < FEWEST_CURVED_PIXELS:
            return False
    curved, other_group = (b, a) if shapes[b].shape.kind > PLANE else (a, b)
    if shapes[curved].shape.kind > PLANE:
        plane = plane_of(graph, other_group)
        if dot(seen_normal(shapes, curved, plane.anchor), plane.axis) < FACET_TILT:
            return False
    if min(shapes[a].shape.kind, shapes[b].shape.kind) > PLANE:
        return shapes[a].sense == shapes[b].sense
    one, other = plane_of(graph, a).axis, plane_of(graph, b).axis
    if not dot(one, other) > 0.1:
        return False
    # A strip that is flatter than a cylinder with this curvature would make it is no facet of one.
    widths = width_of(graph, a), width_of(graph, b)
    curvature = 2 * math.acos(min(dot(one, other), 1.0)) / (widths[0] + widths[1])
    for g, breadth, normal in ((a, widths[0], one), (b, widths[1], other)):
        if (curvature * breadth**2 / ARC_FLATNESS) ** 2 > 2 * spread(graph.regions[g].moments.covariance, normal):
            return False
    return True


@borrowing
def is_strip(graph: Graph, shapes: Shapes, g: int) -> bool:
    """Whether a group is a plane so narrow that it may be a facet of a thin cylinder."""
    return shapes[g].shape.kind == PLANE and width_in_pitches(graph, g) < NARROW_STRIP


@borrowing
def _cost(graph: Graph, shapes: Shapes, a: int, b: int, both: Indices, split: int, system: NormalEquations) -> float:
    """The rise in misfit. Two curved faces may have their form error; two planes far less, or they are a crease."""
    samples, first, second = graph.samples, shape_at(shapes, a), shape_at(shapes, b)
    if first.kind == second.kind == PLANE:
        joint = guess_shape(samples, both, graph.regions[b].moments.centroid, CYLINDER, system)
    else:
        joint = first if second.kind == PLANE else second
    pixels_a, pixels_b = graph.regions[a].moments.pixels, graph.regions[b].moments.pixels
    form = form_errors(graph, b, both)[1] * (min(first.kind, second.kind) > PLANE)
    allowed_a, allowed_b = allowance(graph, pixels_a) + form, allowance(graph, pixels_b) + form
    if first.kind > PLANE and second.kind > PLANE:  # the larger's own shape may do, but for a few strays
        cost = _rise(samples, both[:split], first, second, allowed_a)
        if cost < 1:
            return cost
    joint = refine(samples, both, joint, 2, system)
    rise_a = _rise(samples, both[:split], first, joint, allowed_a)
    rise_b = _rise(samples, both[split:], second, joint, allowed_b)
    if not joint.radius > 0 or math.isnan(rise_a + rise_b):
        return math.inf
    if first.kind == second.kind == PLANE:
        return FACET_COST + (rise_a * pixels_a + rise_b * pixels_b) / (pixels_a + pixels_b)
    return max(rise_a, rise_b)


@borrowing
def _rise(samples: Samples, chosen: Indices, own: Shape, other: Shape, allowed: float) -> float:
    """In allowances. Each sample's is capped, so that a share of strays does not decide."""
    total = pixels = 0.0
    for s in chosen:
        rise = samples[s].trust * (squared_distance(samples, s, other) - squared_distance(samples, s, own)) / allowed
        total += min(rise, samples[s].moments.pixels * 0.5 / STRAY_SHARE)
        pixels += samples[s].moments.pixels
    return total / pixels
