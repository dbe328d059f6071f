"""From planar patches to faces: merges by a common plane, a smooth bend, a common shape, and at null edges.

Every cost is scaled so that a merge is due below 1.
"""

import math

import numpy as np

from gpurange.segmentation.edge_evidence import EvidenceTable, rate_borders, sum_between
from gpurange.segmentation.graph import (
    Graph,
    adopt,
    cheapest_first,
    flatten,
    links,
    meets,
    members,
    unite,
)
from gpurange.segmentation.joint_shapes import is_strip, merge_by_joint_shape
from gpurange.segmentation.null_edges import merge_null_edges
from gpurange.segmentation.parameters import (
    MOST_WAVINESS,
    NARROW_REACH,
    ROUGH,
    SMALL_REACH,
    SPECK_REACH,
    STRAY,
    STRAY_SHARE,
)
from gpurange.segmentation.primitive_fits import (
    NO_SPREAD,
    misfit,
    scatter,
    thinned,
)
from gpurange.segmentation.primitives import (
    GroupShape,
    Shapes,
    allowance,
    fit_shapes,
    shape_at,
)
from gpurange.segmentation.smooth_merge import merge_bends, merge_planes, warped_plane_cost
from gpurange.segmentation.tables import FREE_FORM, PLANE
from gpurange_kernels.patch_moments import PARTS
from gpurange_kernels.region_moments import (
    merge_cost,
)
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import InOut, width
from gpurange_kernels.shapes import Shape, locate
from gpurange_kernels.union_find import find_root
from gpurange_kernels.vectors import dot

_SHAPE_ROUNDS = 2


def merge_patches(graph: InOut[Graph], least_pixels: float) -> Shapes:
    """Merge on the strongest evidence first. Returns the table of the groups' shapes."""
    borders = rate_borders(graph)
    merge_planes(graph, borders)
    merge_bends(graph, borders)
    shapes: Shapes = np.zeros((len(graph.parents), width(GroupShape)))
    fit_shapes(graph, shapes)
    merge_by_joint_shape(graph, shapes, np.ones(len(shapes), np.bool_))
    for _ in range(_SHAPE_ROUNDS):
        if not _merge_by_shape(graph, shapes, borders, least_pixels):
            break
        fit_shapes(graph, shapes)
    _return_strays(graph, shapes)
    merge_by_joint_shape(graph, shapes, _curved(shapes))
    merge_null_edges(graph, shapes, borders)
    if _merge_by_shape(graph, shapes, borders, least_pixels):
        fit_shapes(graph, shapes)
    return shapes


def _curved(shapes: Shapes) -> Array:
    return np.array([shapes[g].shape.kind > PLANE for g in range(len(shapes))])


def _merge_by_shape(graph: Graph, shapes: Shapes, borders: EvidenceTable, least_pixels: float) -> bool:
    """Give each group to the larger neighbour on whose shape it lies, and say whether any was given."""
    found, (order, starts) = links(graph), members(graph)
    (ends, totals, link_of), between = found, sum_between(graph, found, borders)
    outlines, longest = np.zeros(len(shapes)), _longest_borders(graph, link_of, len(ends))
    for link in range(len(ends)):
        outlines[ends[link, 0]] += totals[link].contacts
    costs, strays = np.full(len(ends), np.inf), np.zeros(len(ends), np.bool_)
    for link in range(len(ends)):
        small, large = ends[link, 0], ends[link, 1]
        if totals[link].contacts > 0:
            chosen = thinned(order[starts[small] : starts[small + 1]], 16)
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
                adopt(graph, small, large, order[starts[small] : starts[small + 1]])
            else:
                unite(graph, small, large)
    return merged


def _return_strays(graph: Graph, shapes: Shapes) -> None:
    """Move each patch that lies on no shape of its own group to a neighbour on whose curved shape it does lie.

    Where two surfaces touch tangentially, a strip of one may have joined the other before either had a shape.
    """
    flatten(graph)
    off_shape, kept = np.zeros(len(shapes), np.bool_), np.zeros(len(shapes), np.int64)
    for patch in range(1, len(shapes)):
        g = graph.parents[patch]
        kind = shapes[g].shape.kind
        off_shape[patch] = patch != g and (
            kind == FREE_FORM or (kind > PLANE and not _lies_on(graph, shapes, patch, g))
        )
    for s in range(len(graph.samples)):
        kept[graph.parents[graph.patch_of[s]]] += graph.samples[s].trust > 0
    moved, refit = bool(off_shape.any()), False
    while moved:
        moved = False
        for border in range(len(graph.pairs)):
            for side in range(2):
                patch, other = graph.pairs[border, side], graph.parents[graph.pairs[border, 1 - side]]
                g = graph.parents[patch]
                if not off_shape[patch] or shapes[other].shape.kind <= PLANE or kept[g] <= 2 * PARTS:
                    continue
                if meets(graph.borders, border) and _lies_on(graph, shapes, patch, other):
                    graph.parents[patch], off_shape[patch], moved = other, False, True
                    for s in range(np.searchsorted(graph.patch_of, patch), np.searchsorted(graph.patch_of, patch + 1)):
                        kept[g] -= graph.samples[s].trust > 0
                        graph.samples[s].trust = 0
                    if shapes[g].shape.kind == FREE_FORM:  # what is left may be a primitive
                        shapes[g].fitted_at = shapes[g].chosen_at = 0
                        refit = True
    if refit:
        fit_shapes(graph, shapes)


@borrowing
def _lies_on(graph: Graph, shapes: Shapes, patch: int, g: int) -> bool:
    plane = graph.planes[patch]
    distance, normal = locate(shape_at(shapes, g), plane.point, NO_SPREAD)
    parallel = abs(dot(normal, plane.normal)) > math.cos(MOST_WAVINESS)
    return parallel and distance**2 < STRAY * shapes[g].roughness * plane.variance


def _longest_borders(graph: Graph, link_of: Array, count: int) -> Array:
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
    return kind == FREE_FORM or (kind == PLANE and shapes[g].roughness > STRAY / 3)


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

    To what noise and the two groups' own misfits explain, add what a narrow, small or rough group is allowed because it
    is a rounded edge or a blemish rather than a face. Its width is about pixels / outline.
    """
    pixels, scatter = graph.regions[small].moments.pixels, shapes[small].scatter
    misfit = shapes[large].scatter if _is_local(shapes, large) else shapes[large].roughness
    slight = (NARROW_REACH * (outline / pixels) ** 2 + SMALL_REACH / pixels) * min(scatter, STRAY / 3)
    return 3 * allowance(graph, pixels) + misfit + 0.5 * scatter + slight + SPECK_REACH * (pixels < least_pixels)
