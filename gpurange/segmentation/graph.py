"""Patches, their samples and their borders on the host, and the groups that merging makes of them."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.parameters import CURVED_PATCH, FEWEST_FOR_A_PLANE, MOST_SAG, WIDEST_TILT
from gpurange.segmentation.primitive_fits import Indices, Sample, Samples
from gpurange.segmentation.sorting import bucket
from gpurange_kernels.borders import Border
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import NoiseModel, distance_ratio, sight_at, slant_factor
from gpurange_kernels.patch_moments import PARTS, SUBPIXELS
from gpurange_kernels.patches import Patch, sum_units
from gpurange_kernels.region_moments import (
    Region,
    Regions,
    SumTable,
    fitted,
    joined,
    region_normal,
    summed,
)
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, In, InOut, width
from gpurange_kernels.tiles import plane_slope
from gpurange_kernels.union_find import Forest, Pairs, find_root
from gpurange_kernels.vectors import dot, double, times, unit


class PatchPlane(NamedTuple):
    """The plane of one patch's labelled pixels."""

    point: Vector
    normal: Vector
    variance: float
    """Of the pixels about it, or that of the noise if that is more."""


PatchPlanes = Annotated[Array, Axes("patches", PatchPlane)]
PatchTable = Annotated[Array, Axes("patches", Patch)]
PerPatch = Annotated[Array, Axes("patches")]
Borders = Annotated[Array, Axes("pairs", Border)]


class Graph(NamedTuple):
    """One frame. Index 0 is no patch. A group of patches is named by one of them, to which `parents` leads."""

    noise: NoiseModel
    samples: Samples
    patch_of: Annotated[Array, Axes("samples")]
    regions: Regions
    """A row for each patch; that of a group's name sums up the group."""
    planes: PatchPlanes
    parents: Forest
    pairs: Pairs
    """The patches that touch."""
    borders: Borders


def read_patches(
    sums: In[SumTable], patches: In[PatchTable], noise: NoiseModel
) -> tuple[Samples, Array, Regions, PatchPlanes]:
    """The samples, their patches, and the patches' regions and planes, from the device's fixed-point sums."""
    count = 0
    for row in range(len(patches) * PARTS):
        count += sums[row].pixels > 0
    samples: Samples = np.empty((count, width(Sample)))
    regions: Regions = np.zeros((len(patches), width(Region)))
    planes: PatchPlanes = np.zeros((len(patches), width(PatchPlane)))
    patch_of, end = np.empty(count, np.int64), 0
    for patch in range(1, len(patches)):
        start, units = end, sum_units(patches[patch])
        for row in range(patch * PARTS, (patch + 1) * PARTS):
            if sums[row].pixels > 0:
                samples[end].moments, patch_of[end] = summed(sums[row], units), patch
                end += 1
        if end > start:
            regions[patch], planes[patch] = _refit(samples[start:end], double(patches[patch].normal), noise)
    return samples, patch_of, regions, planes


@borrowing
def _refit(samples: Samples, normal: Vector, noise: NoiseModel) -> tuple[Region, PatchPlane]:
    """Sum a patch's samples into its region and its plane, and give them their normals and their trust."""
    moments = samples[0].moments
    for s in range(1, len(samples)):
        moments = joined(moments, samples[s].moments)
    region = fitted(noise, moments)
    own = region_normal(region)
    if moments.pixels >= FEWEST_FOR_A_PLANE and math.isfinite(own[2]):
        normal = own
    slant = slant_factor(noise.slant, dot(normal, region.fit.sight) ** 2)
    plane = PatchPlane(
        moments.centroid, normal, max(spread(moments.covariance, normal), slant * moments.pixels / moments.weight)
    )
    curved = plane.variance > CURVED_PATCH * slant * moments.pixels / moments.weight
    for s in range(len(samples)):
        part, facing = samples[s].moments, normal
        sight = sight_at(noise, part.centroid)
        if curved and part.pixels >= FEWEST_FOR_A_PLANE:
            own = times(unit(plane_slope(part.covariance, sight)), -1.0)
            facing = own if dot(own, normal) > WIDEST_TILT else normal
        variance = slant_factor(noise.slant, dot(facing, sight) ** 2) * part.pixels / part.weight
        if curved:
            # Moments cannot show a curve within a sample, so it is known no better than its own sag.
            most = MOST_SAG * noise.pixel_area * distance_ratio(noise, part.centroid)
            variance = max(variance, min(0.5 * spread(part.covariance, facing), most))
        samples[s].trust, samples[s].normal = part.pixels / variance, facing
    return region, plane


@borrowing
def unite(graph: Graph, small: int, large: int) -> None:
    graph.parents[small] = large
    graph.regions[large] = fitted(graph.noise, joined(graph.regions[large].moments, graph.regions[small].moments))


@borrowing
def adopt(graph: Graph, small: int, large: int, chosen: Indices) -> None:
    """Let a group have another's pixels, as strays that leave its shape alone."""
    graph.parents[small] = large
    graph.regions[large].moments.weight *= 1 + graph.regions[small].moments.pixels / graph.regions[large].moments.pixels
    graph.regions[large].moments.pixels += graph.regions[small].moments.pixels
    for s in chosen:
        graph.samples[s].trust = 0


@borrowing
def are_unchanged(graph: Graph, grown: Array, small: int, large: int) -> bool:
    """Whether a cost from the start of a round still holds: neither group has joined another, nor has `small` grown."""
    return graph.parents[small] == small and graph.parents[large] == large and not grown[small]


@borrowing
def by_size(graph: Graph, a: int, b: int) -> tuple[int, int]:
    """The groups of two patches, the smaller first."""
    a, b = find_root(graph.parents, a), find_root(graph.parents, b)
    return (a, b) if _is_smaller(graph, a, b) else (b, a)


@borrowing
def _is_smaller(graph: Graph, a: int, b: int) -> bool:
    surplus = graph.regions[a].moments.pixels - graph.regions[b].moments.pixels
    return (surplus < 0) | ((surplus == 0) & (b < a))


@borrowing
def flatten(graph: Graph) -> None:
    """Point each patch straight at its group's name."""
    for patch in range(len(graph.parents)):
        graph.parents[patch] = find_root(graph.parents, patch)


class Members(NamedTuple):
    """The samples of group g, but for strays, are order[starts[g] : starts[g + 1]]."""

    order: Indices
    starts: Array


def members(graph: Graph) -> Members:
    flatten(graph)
    groups = np.empty(len(graph.patch_of), np.int64)
    for s in range(len(groups)):
        groups[s] = graph.parents[graph.patch_of[s]] if graph.samples[s].trust > 0 else 0
    order, starts = bucket(groups, len(graph.parents))
    return Members(order, starts)


@borrowing
def pick_samples(groups: Members, g: int, most: int, picks: Indices, first: int) -> int:
    """Write up to `most` of a group's samples, evenly spread, to `picks` from `first` on. Returns where they end.

    The loops over links call this for each, since making an array would take as long as their fits.
    """
    start, total = groups.starts[g], groups.starts[g + 1] - groups.starts[g]
    count = min(total, most)
    stride = total / count
    for i in range(count):
        picks[first + i] = groups.order[start + int(i * stride + 1e-6)]
    return first + count


class Links(NamedTuple):
    """The pairs of groups that touch."""

    ends: Pairs
    """The smaller first."""
    totals: Borders
    """Their contacts, jumps and places."""
    of_border: Annotated[Array, Axes("pairs")]
    """Each border's link, or -1 if it lies within a group."""


def links(graph: Graph) -> Links:
    flatten(graph)
    parents, link_of, count = graph.parents, np.full(len(graph.pairs), -1), 0
    outer, smaller, larger = np.empty((3, len(link_of)), np.int64)
    for border in range(len(link_of)):
        a, b = parents[graph.pairs[border, 0]], parents[graph.pairs[border, 1]]
        swap = (a ^ b) * _is_smaller(graph, b, a)  # no branches here: they would be mispredicted half the time
        outer[count], smaller[count], larger[count] = border, a ^ swap, b ^ swap
        count += a != b
    ends, latest, found = np.empty((count, 2), np.int64), np.full(len(parents), -1), 0
    totals: Borders = np.empty((count, width(Border)))
    for index in bucket(smaller[:count], len(parents))[0]:
        a, b, border = smaller[index], larger[index], outer[index]
        if latest[b] < 0 or ends[latest[b], 0] != a:
            ends[found, 0], ends[found, 1], latest[b] = a, b, found
            totals[found] = Border(0, 0, 0, 0, (0, 0, 0))
            found += 1
        link_of[border] = link = latest[b]
        totals[link].contacts += graph.borders[border].contacts
        totals[link].jumps += graph.borders[border].jumps
        for k in range(3):
            totals[link].place[k] += graph.borders[border].place[k]
    return Links(ends[:found], totals[:found], link_of)


@borrowing
def meets(borders: Borders, row: int) -> bool:
    """Whether at least half of a border is no jump."""
    return borders[row].contacts >= borders[row].jumps


@host
def group_names(graph: InOut[Graph]) -> PerPatch:
    flatten(graph)
    return graph.parents.copy()


@borrowing
def meeting_place(noise: NoiseModel, borders: Borders, row: int) -> Vector:
    """The mean of the points where the two sides are in contact."""
    return times(double(borders[row].place), math.sqrt(noise.pixel_area) / (SUBPIXELS * borders[row].contacts))


def link_totals(link_of: Array, count: int, values: Array) -> Array:
    totals = np.zeros(count)
    for border in range(len(link_of)):
        if link_of[border] >= 0:
            totals[link_of[border]] += values[border]
    return totals


def cheapest_first(costs: Array) -> Array:
    """The indices of the costs below 1, in order to within 1/64."""
    steps = np.empty(len(costs), np.int64)
    for index in range(len(costs)):
        steps[index] = int(max(costs[index], 0.0) * 64) if costs[index] < 1 else 64
    order, starts = bucket(steps, 65)
    return order[: starts[64]]
