"""The first merges, made before any group has a shape: patches that share a plane, and then those on a smooth bend.

Every cost is scaled so that a merge is due below 1.
"""

import math

import numpy as np

from gpurange.segmentation.edge_evidence import EvidenceTable, is_low_step, step_cost, sum_between
from gpurange.segmentation.graph import (
    Borders,
    Graph,
    Links,
    are_unchanged,
    by_size,
    cheapest_first,
    link_totals,
    links,
    meeting_place,
    meets,
    members,
    pick_samples,
    unite,
)
from gpurange.segmentation.group_geometry import null_turn, off_plane, plane_of, width_in_pitches, width_of
from gpurange.segmentation.parameters import (
    ARC_FLATNESS,
    BEND_SAMPLES,
    BEND_SHARE,
    BEND_STEP,
    BEND_TOLERANCE,
    BROAD_GROUP,
    FEWEST_CONTACTS,
    FEWEST_PIXELS,
    FLAT_ARC,
    UNLIKE_CURVATURE,
    WIDEST_TILT,
    WORST_KINK,
)
from gpurange.segmentation.primitive_fits import (
    Indices,
    NormalEquations,
    fit_quadratic,
    height_over,
    mean_frame,
    normal_equations,
)
from gpurange_kernels.noise import fit_tolerance
from gpurange_kernels.region_moments import merge_cost
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import dot, minus


def merge_planes(graph: Graph, borders: EvidenceTable) -> None:
    """Merge patches that one plane fits within the noise, and then groups that form one slightly warped plane.

    Planes are completed before bends are merged. Otherwise each piece of a plane could join the bend beside it.
    """
    costs = np.empty(len(graph.pairs))
    for _ in range(2):
        for border in range(len(costs)):
            a, b = by_size(graph, graph.pairs[border, 0], graph.pairs[border, 1])
            # A plane that slopes across a low step would fit both sides nearly as well as their own.
            joined = a != b and meets(graph.borders, border) and step_cost(borders[border], True) < 1
            costs[border] = merge_cost(graph.regions[a], graph.regions[b]) if joined else math.inf
        for border in cheapest_first(costs):
            a, b = by_size(graph, graph.pairs[border, 0], graph.pairs[border, 1])
            if a != b and merge_cost(graph.regions[a], graph.regions[b]) < 1:
                unite(graph, a, b)

    for _ in range(2):
        found = links(graph)
        between, costs = sum_between(graph, found, borders), np.full(len(found.ends), np.inf)
        for link in range(len(costs)):
            if _is_informative(graph, found.ends[link, 0], found.totals, link):
                costs[link] = warped_plane_cost(graph, found, between, link)
        for link in cheapest_first(costs):
            a, b = by_size(graph, found.ends[link, 0], found.ends[link, 1])
            if a != b and warped_plane_cost(graph, found, between, link) < 1:
                unite(graph, a, b)


@borrowing
def warped_plane_cost(graph: Graph, found: Links, between: EvidenceTable, link: int) -> float:
    """The cost of taking a link's groups, as they are now, for one slightly warped plane.

    Their whole planes must meet with no step and at a small angle. So must the patches along their border, since a
    bowed group's plane would hide a step.
    """
    a, b = by_size(graph, found.ends[link, 0], found.ends[link, 1])
    edge, limit = between[link], null_turn(graph)
    squared_tilt = 2 - 2 * dot(plane_of(graph, a).axis, plane_of(graph, b).axis)
    if not (squared_tilt < limit**2 and edge.contacts > 0):
        return math.inf
    whole = max(squared_tilt / limit**2, 0.5 * _squared_step(graph, a, b, found.totals, link))
    # A blurred step shows as a turn. The patches on both sides may be warped.
    turn = edge.unsigned_turn / edge.contacts / (2 * limit)
    return max(whole, step_cost(edge, True) ** 2, turn**2)


@borrowing
def _squared_step(graph: Graph, a: int, b: int, totals: Borders, link: int) -> float:
    """The height of one group's plane over the other's at their border, squared, over the sum of their variances."""
    if not meets(totals, link):
        return math.inf
    place, one, other = meeting_place(graph.noise, totals, link), plane_of(graph, a), plane_of(graph, b)
    step = dot(one.axis, minus(place, one.anchor)) - dot(other.axis, minus(place, other.anchor))
    return step * step / (off_plane(graph, a) + off_plane(graph, b))


@borrowing
def _is_informative(graph: Graph, small: int, totals: Borders, link: int) -> bool:
    return totals[link].contacts >= FEWEST_CONTACTS and graph.regions[small].moments.pixels >= FEWEST_PIXELS


def merge_bends(graph: Graph, borders: EvidenceTable) -> None:
    """Merge groups whose border is, on the whole, a smooth bend: so one doubtful stretch does not bridge a crease."""
    lengths, kinks = _rate_kinks(graph, borders)
    merged = True
    while merged:
        ends, _, link_of = links(graph)
        costs = link_totals(link_of, len(ends), kinks) / link_totals(link_of, len(ends), lengths)
        grown, merged = np.zeros(len(graph.parents), np.bool_), False
        for link in cheapest_first(costs):
            small, large = ends[link, 0], ends[link, 1]
            if are_unchanged(graph, grown, small, large) and not _differ_in_curvature(graph, small, large):
                unite(graph, small, large)
                grown[large] = merged = True


@borrowing
def _differ_in_curvature(graph: Graph, small: int, large: int) -> bool:
    """Whether one group is broad and far flatter than the other. Without this test a fillet would join its planes."""
    ratio = _greatest_curvature(graph, small) / _greatest_curvature(graph, large)
    flatter = large if ratio > 1 else small
    return max(ratio, 1 / ratio) > UNLIKE_CURVATURE and width_in_pitches(graph, flatter) > BROAD_GROUP


@borrowing
def _greatest_curvature(graph: Graph, g: int) -> float:
    """That a group can have, in 1 / mm, if all its distance from its plane is due to it."""
    return ARC_FLATNESS * math.sqrt(off_plane(graph, g)) / width_of(graph, g) ** 2


def _rate_kinks(graph: Graph, borders: EvidenceTable) -> tuple[Array, Array]:
    """Each border's length, or 0 if it has too little to say; and that times its kink: its cost as a smooth bend."""
    found, groups, picks = links(graph), members(graph), np.empty(2 * BEND_SAMPLES, np.uint32)
    (ends, totals, link_of), between = found, sum_between(graph, found, borders)
    kinks, system = np.full(len(ends), np.nan), normal_equations()
    for link in range(len(ends)):
        small, large = ends[link, 0], ends[link, 1]
        if not (_is_informative(graph, small, totals, link) and meets(totals, link)):
            continue
        # A quadratic sees only the middles of the samples, so it could slope across a step.
        cosine = dot(plane_of(graph, small).axis, plane_of(graph, large).axis)
        step = _squared_step(graph, small, large, totals, link) / BEND_STEP**2
        if cosine > math.cos(FLAT_ARC):
            step = max(step, step_cost(between[link], True) ** 2)
        kinks[link] = WORST_KINK
        if step < WORST_KINK and cosine > 0 and not is_low_step(between[link]):
            split = pick_samples(groups, small, BEND_SAMPLES, picks, 0)
            both = picks[: pick_samples(groups, large, BEND_SAMPLES, picks, split)]
            kinks[link] = min(WORST_KINK, max(_quadratic_cost(graph, small, large, both, split, system), step))
    lengths, weighted = np.zeros(len(link_of)), np.zeros(len(link_of))
    for border in range(len(link_of)):
        if link_of[border] >= 0 and kinks[link_of[border]] >= 0:
            lengths[border] = graph.borders[border].contacts
            weighted[border] = lengths[border] * kinks[link_of[border]]
    return lengths, weighted


@borrowing
def _quadratic_cost(graph: Graph, a: int, b: int, both: Indices, split: int, system: NormalEquations) -> float:
    """How much worse one quadratic fits two groups than their own planes do. `both` has the samples of each."""
    samples = graph.samples
    frame = mean_frame(samples, both)
    quadratic = fit_quadratic(samples, both, frame, system)
    worst = 0.0
    for group, chosen in ((a, both[:split]), (b, both[split:])):
        _, anchor, normal, _, _ = plane_of(graph, group)
        tilt, worse, pixels = dot(normal, frame.normal), 0.0, 0.0
        if not tilt > WIDEST_TILT:
            return math.inf
        for s in chosen:
            height = height_over(samples, s, frame, quadratic)
            from_plane = dot(normal, minus(samples[s].moments.centroid, anchor))
            worse += samples[s].trust * ((height * tilt) ** 2 - from_plane**2)
            pixels += samples[s].moments.pixels
        base, shared, chance = BEND_TOLERANCE
        tolerance = fit_tolerance(graph.noise, graph.regions[group].moments.pixels, base, shared, chance)
        worst = max(worst, worse / pixels / (BEND_SHARE * tolerance))
    return worst
