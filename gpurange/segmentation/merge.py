"""From planar patches to faces: merges by a common plane, by a smooth bend, and by a neighbour's shape.

Every cost is scaled so that a merge is due below 1.
"""

import math

import numpy as np

from gpurange.segmentation.graph import (
    Borders,
    Graph,
    adopt,
    by_size,
    cheapest_first,
    flatten,
    link_totals,
    links,
    meeting_place,
    meets,
    members,
    unite,
)
from gpurange.segmentation.joint_shapes import is_strip, merge_by_joint_shape, width_of
from gpurange.segmentation.null_edges import merge_null_edges, rate_borders
from gpurange.segmentation.parameters import (
    BEND_SHARE,
    BEND_TOLERANCE,
    LARGE_PATCH,
    MOST_WAVINESS,
    NARROW_REACH,
    ROUGH,
    SMALL_REACH,
    SPECK_REACH,
    STRAY,
    STRAY_SHARE,
    UNLIKE_WIDTHS,
    WORST_KINK,
)
from gpurange.segmentation.primitive_fits import (
    NO_SPREAD,
    Indices,
    NormalEquations,
    fit_quadratic,
    mean_frame,
    misfit,
    monomials,
    normal_equations,
    scatter,
    thinned,
)
from gpurange.segmentation.primitives import (
    GroupShape,
    Shapes,
    allowance,
    fit_shapes,
    plane_of,
    shape_at,
    waviness,
)
from gpurange.segmentation.tables import FREE_FORM, PLANE
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import fit_tolerance
from gpurange_kernels.patch_moments import PARTS
from gpurange_kernels.region_moments import (
    merge_cost,
)
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import InOut, width
from gpurange_kernels.shapes import Shape, locate
from gpurange_kernels.union_find import find_root
from gpurange_kernels.vectors import dot, minus

_SHAPE_ROUNDS = 2


def merge_patches(graph: InOut[Graph], least_pixels: float) -> Shapes:
    """Merge on the strongest evidence first. Returns the table of the groups' shapes."""
    _merge_coplanar(graph)
    _merge_smooth(graph)
    shapes: Shapes = np.zeros((len(graph.parents), width(GroupShape)))
    fit_shapes(graph, shapes)
    merge_by_joint_shape(graph, shapes, np.ones(len(shapes), np.bool_))
    for _ in range(_SHAPE_ROUNDS):
        if not _merge_by_shape(graph, shapes, least_pixels):
            break
        fit_shapes(graph, shapes)
    _return_strays(graph, shapes)
    merge_by_joint_shape(graph, shapes, _curved(shapes))
    if merge_null_edges(graph, shapes, rate_borders(graph)):
        fit_shapes(graph, shapes)
    if _merge_by_shape(graph, shapes, least_pixels):
        fit_shapes(graph, shapes)
    return shapes


def _curved(shapes: Shapes) -> Array:
    return np.array([shapes[g].shape.kind > PLANE for g in range(len(shapes))])


def _merge_coplanar(graph: Graph) -> None:
    costs = np.empty(len(graph.pairs))
    for _ in range(2):
        for border in range(len(costs)):
            a, b = by_size(graph, graph.pairs[border, 0], graph.pairs[border, 1])
            costs[border] = (
                merge_cost(graph.regions[a], graph.regions[b]) if a != b and meets(graph.borders, border) else math.inf
            )
        for border in cheapest_first(costs):
            a, b = by_size(graph, graph.pairs[border, 0], graph.pairs[border, 1])
            if a != b and merge_cost(graph.regions[a], graph.regions[b]) < 1:
                unite(graph, a, b)


def _merge_smooth(graph: Graph) -> None:
    """Merge groups whose border is, on the whole, a smooth bend: so one doubtful stretch does not bridge a crease."""
    lengths, kinks = _rate_borders(graph)
    merged = True
    while merged:
        ends, _, link_of = links(graph)
        costs = link_totals(link_of, len(ends), kinks) / link_totals(link_of, len(ends), lengths)
        grown, merged = np.zeros(len(graph.parents), np.bool_), False
        for link in cheapest_first(costs):
            small, large = ends[link, 0], ends[link, 1]
            if graph.parents[small] == small and graph.parents[large] == large and not grown[small]:
                unite(graph, small, large)
                grown[large] = merged = True


def _rate_borders(graph: Graph) -> tuple[Array, Array]:
    """Each border's length, or 0 if it has too little to say; and that times its kink."""
    (ends, totals, link_of), (order, starts) = links(graph), members(graph)
    kinks, system = np.full(len(ends), np.nan), normal_equations()
    for link in range(len(ends)):
        small, large = ends[link, 0], ends[link, 1]
        if totals[link].contacts < 3 or graph.regions[small].moments.pixels < 12:
            continue
        kinks[link] = min(WORST_KINK, _ripple(graph, small, large, totals, link))
        broad = graph.regions[large].moments.pixels > LARGE_PATCH
        if broad and width_of(graph, large) > UNLIKE_WIDTHS * width_of(graph, small):
            continue  # or the first strip of a fillet would chain the rest to the plane beside it
        if kinks[link] > 0.5 and dot(plane_of(graph, small).axis, plane_of(graph, large).axis) > 0:
            first = thinned(order[starts[small] : starts[small + 1]], 9)
            both = np.concatenate((first, thinned(order[starts[large] : starts[large + 1]], 9)))
            kinks[link] = min(kinks[link], _kink(graph, small, large, both, len(first), system))
    lengths, weighted = np.zeros(len(link_of)), np.zeros(len(link_of))
    for border in range(len(link_of)):
        if link_of[border] >= 0 and kinks[link_of[border]] >= 0:
            lengths[border] = graph.borders[border].contacts
            weighted[border] = lengths[border] * kinks[link_of[border]]
    return lengths, weighted


@borrowing
def _kink(graph: Graph, a: int, b: int, both: Indices, split: int, system: NormalEquations) -> float:
    """How much worse one quadratic fits two groups than their own planes do. `both` has the samples of each."""
    samples = graph.samples
    frame = mean_frame(samples, both)
    quadratic = fit_quadratic(samples, both, frame, system)
    worst = 0.0
    for group, chosen in ((a, both[:split]), (b, both[split:])):
        _, anchor, normal, _, _ = plane_of(graph, group)
        tilt, worse, pixels = dot(normal, frame.normal), 0.0, 0.0
        if not tilt > 0.7:
            return math.inf
        for s in chosen:
            terms, height = monomials(samples, s, frame)
            for k in range(6):
                height -= quadratic[k] * terms[k]
            off_plane = dot(normal, minus(samples[s].moments.centroid, anchor))
            worse += samples[s].trust * ((height * tilt) ** 2 - off_plane**2)
            pixels += samples[s].moments.pixels
        base, shared, chance = BEND_TOLERANCE
        tolerance = fit_tolerance(graph.noise, graph.regions[group].moments.pixels, base, shared, chance)
        worst = max(worst, worse / pixels / (BEND_SHARE * tolerance))
    return worst


@borrowing
def _ripple(graph: Graph, a: int, b: int, totals: Borders, link: int) -> float:
    """The cost of taking two groups for one plane that the sensor has bent: they must meet, and at a small angle."""
    if not meets(totals, link):
        return math.inf
    place = meeting_place(graph.noise, totals, link)
    (_, p, m, _, _), (_, q, n, _, _) = plane_of(graph, a), plane_of(graph, b)
    step = dot(m, minus(place, p)) - dot(n, minus(place, q))
    variance = spread(graph.regions[a].moments.covariance, m) + spread(graph.regions[b].moments.covariance, n)
    return max((2 - 2 * dot(m, n)) / waviness(graph) ** 2, step * step / (2 * variance))


def _merge_by_shape(graph: Graph, shapes: Shapes, least_pixels: float) -> bool:
    """Give each group to the larger neighbour on whose shape it lies, and say whether any was given."""
    (ends, totals, link_of), (order, starts) = links(graph), members(graph)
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
                flat = min(
                    _ripple(graph, small, large, totals, link), merge_cost(graph.regions[small], graph.regions[large])
                )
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
