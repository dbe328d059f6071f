"""Give a group to a larger neighbour on whose shape it lies, as a piece of that face or as a blemish on it."""

import numpy as np

from gpurange.segmentation.edge_evidence import EvidenceTable, is_low_step, sum_between
from gpurange.segmentation.graph import Graph, adopt, cheapest_first, links, meets, members, pick_samples, unite
from gpurange.segmentation.group_geometry import allowance
from gpurange.segmentation.joint_shapes import is_strip
from gpurange.segmentation.parameters import (
    ABSORB_SAMPLES,
    NARROW_REACH,
    ROUGH,
    ROUGHEST_FACE,
    SMALL_REACH,
    SPECK_REACH,
    STRAY,
    STRAY_SHARE,
)
from gpurange.segmentation.primitive_fits import misfit, scatter
from gpurange.segmentation.primitives import Shapes, shape_at
from gpurange.segmentation.smooth_merge import warped_plane_cost
from gpurange_kernels.region_moments import merge_cost
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.shapes import FREE_FORM, PLANE, Shape
from gpurange_kernels.union_find import find_root


def absorb_groups(graph: Graph, shapes: Shapes, borders: EvidenceTable, least_pixels: float) -> bool:
    """One round, which says whether any group was absorbed. The shapes are left as they were."""
    found, groups, picks = links(graph), members(graph), np.empty(ABSORB_SAMPLES, np.uint32)
    (ends, totals, link_of), between = found, sum_between(graph, found, borders)
    outlines, longest = np.zeros(len(shapes)), _longest_borders(graph, link_of, len(ends))
    for link in range(len(ends)):
        outlines[ends[link, 0]] += totals[link].contacts
    costs, strays = np.full(len(ends), np.inf), np.zeros(len(ends), np.bool_)
    for link in range(len(ends)):
        small, large = ends[link, 0], ends[link, 1]
        # A real surface leaves its primitive by some form error, which would hide a low step.
        if totals[link].contacts > 0 and not (shapes[large].shape.kind > PLANE and is_low_step(between[link])):
            chosen = picks[: pick_samples(groups, small, ABSORB_SAMPLES, picks, 0)]
            shape = _shape_along(graph, shapes, large, longest[link])
            excess = misfit(graph.samples, chosen, shape) - scatter(graph.samples, chosen)
            costs[link] = excess / _reach(graph, shapes, small, large, outlines[small], least_pixels)
            # A clean flank that is a good share of a strip is no blemish: together they may be a thin cylinder.
            share = graph.regions[small].moments.pixels / graph.regions[large].moments.pixels
            flank = share > 2 * STRAY_SHARE and shapes[small].scatter < ROUGH and is_strip(graph, shapes, large)
            strays[link] = excess > STRAY and not (flank and meets(totals, link))
            if shapes[small].shape.kind == PLANE and shapes[large].shape.kind == PLANE and meets(totals, link):
                warped = warped_plane_cost(graph, found, between, link)
                flat = min(warped, merge_cost(graph.regions[small], graph.regions[large]))
                if flat < min(costs[link], 1.0):
                    costs[link], strays[link] = flat, False
    merged = False
    for link in cheapest_first(costs):
        small, large = ends[link, 0], ends[link, 1]
        if graph.parents[small] == small and graph.parents[large] == large:
            merged = True
            if strays[link]:
                adopt(graph, small, large, groups.order[groups.starts[small] : groups.starts[small + 1]])
            else:
                unite(graph, small, large)
    return merged


def _longest_borders(graph: Graph, link_of: Array, count: int) -> Array:
    """For each link, the border between two patches that has the most contacts."""
    longest, lengths = np.zeros(count, np.int64), np.zeros(count)
    for border in range(len(link_of)):
        link = link_of[border]
        if link >= 0 and graph.borders[border].contacts > lengths[link]:
            longest[link], lengths[link] = border, graph.borders[border].contacts
    return longest


@borrowing
def _is_local(shapes: Shapes, g: int) -> bool:
    """Whether a group's patches say more about its border than its shape does."""
    kind = shapes[g].shape.kind
    return kind == FREE_FORM or (kind == PLANE and shapes[g].roughness > ROUGHEST_FACE)


@borrowing
def _shape_along(graph: Graph, shapes: Shapes, g: int, border: int) -> Shape:
    """A group's shape, or the plane of its patch at this border."""
    if not _is_local(shapes, g):
        return shape_at(shapes, g)
    a, b = graph.pairs[border, 0], graph.pairs[border, 1]
    patch = a if find_root(graph.parents, a) == g else b
    plane = graph.planes[patch]
    return Shape(PLANE, plane.point, plane.normal, 0.0, 0.0)


@borrowing
def _reach(graph: Graph, shapes: Shapes, small: int, large: int, outline: float, least_pixels: float) -> float:
    """How many variances off a neighbour's shape a group may lie, and still be part of it.

    It is the sum of three terms, whose factors are tuned:
    - What noise explains. That is three allowances and not one, since the shape was fitted without this group and is
      extended to it.
    - What the surfaces explain: the neighbour's misfit to its own shape, and half of the group's own scatter.
    - What a narrow, small or rough group is allowed because it is a rounded edge or a blemish rather than a face. Its
      width is about pixels / outline.
    """
    pixels, scatter = graph.regions[small].moments.pixels, shapes[small].scatter
    own_misfit = shapes[large].scatter if _is_local(shapes, large) else shapes[large].roughness
    slight = (NARROW_REACH * (outline / pixels) ** 2 + SMALL_REACH / pixels) * min(scatter, ROUGHEST_FACE)
    return 3 * allowance(graph, pixels) + own_misfit + 0.5 * scatter + slight + SPECK_REACH * (pixels < least_pixels)
