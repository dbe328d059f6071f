"""Patches, their samples and their borders on the host, and the groups that merging makes of them."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.segmentation.primitive_fits import SAMPLE_AREA, SAMPLE_COLUMNS, SAMPLE_NORMAL, TRUST
from gpurange_kernels.borders import CONTACTS, PLACE
from gpurange_kernels.noise import PIXEL_AREA, SLANT
from gpurange_kernels.patch_moments import AREA, BINS, SUBPIXELS
from gpurange_kernels.patches import NORMAL, ORIGIN, PATCH_WEIGHT
from gpurange_kernels.points import sight_line
from gpurange_kernels.region_moments import (
    CENTROID,
    PIXELS,
    REGION_COLUMNS,
    WEIGHT,
    joined,
    reach_of,
    region_at,
    region_normal,
    set_moments,
    set_region,
    summed,
)
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector, f32, f64
from gpurange_kernels.union_find import find_root
from gpurange_kernels.vectors import dot, double, set_triple, times, triple_at


class Graph(NamedTuple):
    """One frame. Index 0 is no patch. A group of patches is named by one of them, to which `parent` leads."""

    noise: Array
    """(1, NOISE_COLUMNS)."""
    central: bool
    samples: Array
    patch_of: Array
    """For each sample."""
    regions: Array
    """A row for each patch; that of a group's name sums up the group."""
    parent: Array
    pairs: Array
    """(n, 2) patches that touch."""
    borders: Array
    """(n, BORDER_COLUMNS)."""


@host
def read_patches(
    bins: Array, patches: Array, noise: Array, central: bool, diagonal: float
) -> tuple[Array, Array, Array]:
    """The samples, their patches and the regions, from the device's fixed-point sums."""
    count = 0
    for row in range(len(patches) * BINS):
        count += bins[row, PIXELS] > 0
    samples, patch_of = np.empty((count, SAMPLE_COLUMNS)), np.empty(count, np.int64)
    regions, end = np.zeros((len(patches), REGION_COLUMNS)), 0
    for patch in range(1, len(patches)):
        start, origin, weight = end, triple_at(patches, patch, ORIGIN), f64(patches[patch, PATCH_WEIGHT])
        reach = reach_of(noise, 0, central, origin, f32(diagonal))
        for row in range(patch * BINS, (patch + 1) * BINS):
            if bins[row, PIXELS] > 0:
                set_moments(samples, end, summed(bins, row, weight, double(origin), reach))
                samples[end, SAMPLE_AREA] = bins[row, AREA] * noise[0, PIXEL_AREA] / SUBPIXELS
                patch_of[end] = patch
                end += 1
        if end > start:
            _refit(samples[start:end], double(triple_at(patches, patch, NORMAL)), regions, patch, noise, central)
    return samples, patch_of, regions


@borrowing
def _refit(samples: Array, normal: Vector, regions: Array, patch: int, noise: Array, central: bool) -> None:
    """Sum a patch's samples into its region, and give them its plane's normal."""
    region = region_at(samples, 0)
    for s in range(1, len(samples)):
        region = joined(region, region_at(samples, s))
    set_region(regions, patch, region, noise, 0, central)
    fitted = region_normal(regions, patch)
    if region[0] >= 16 and math.isfinite(fitted[2]):  # or the pixels that it has kept may lie in a line
        normal = fitted
    for s in range(len(samples)):
        facing = dot(normal, sight_line(triple_at(samples, s, CENTROID), central)) ** 2
        samples[s, TRUST] = samples[s, WEIGHT] / (facing + noise[0, SLANT] * (1 - facing))
        set_triple(samples, s, SAMPLE_NORMAL, normal)


@borrowing
def unite(graph: Graph, small: int, large: int) -> None:
    graph.parent[small] = large
    region = joined(region_at(graph.regions, large), region_at(graph.regions, small))
    set_region(graph.regions, large, region, graph.noise, 0, graph.central)


@borrowing
def adopt(graph: Graph, small: int, large: int, chosen: Array) -> None:
    """Let a group have another's pixels, as strays that leave its shape alone."""
    graph.parent[small] = large
    graph.regions[large, WEIGHT] *= 1 + graph.regions[small, PIXELS] / graph.regions[large, PIXELS]
    graph.regions[large, PIXELS] += graph.regions[small, PIXELS]
    for s in chosen:
        graph.samples[s, TRUST] = 0


@borrowing
def by_size(graph: Graph, a: int, b: int) -> tuple[int, int]:
    """The groups of two patches, the smaller first."""
    a, b = find_root(graph.parent, a), find_root(graph.parent, b)
    return (a, b) if (graph.regions[a, PIXELS], b) < (graph.regions[b, PIXELS], a) else (b, a)


def _bucket(keys: Array, count: int) -> tuple[Array, Array]:
    """Indices in the order of their keys, and where each key's run starts."""
    starts, order = np.zeros(count + 2, np.int64), np.empty(len(keys), np.uint32)
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, count + 2):
        starts[key] += starts[key - 1]
    for index in range(len(keys)):
        order[starts[keys[index] + 1]] = index
        starts[keys[index] + 1] += 1
    return order, starts


def members(graph: Graph) -> tuple[Array, Array]:
    """The samples of group g, but for strays, are order[starts[g] : starts[g + 1]]."""
    groups = np.empty(len(graph.patch_of), np.int64)
    for s in range(len(groups)):
        groups[s] = find_root(graph.parent, graph.patch_of[s]) if graph.samples[s, TRUST] > 0 else 0
    return _bucket(groups, len(graph.parent))


def links(graph: Graph) -> tuple[Array, Array, Array]:
    """The pairs of groups that touch, the smaller first; their summed borders; and each border's link, or -1."""
    count = len(graph.pairs)
    smaller, larger = np.empty(count, np.int64), np.empty(count, np.int64)
    for border in range(count):
        smaller[border], larger[border] = by_size(graph, graph.pairs[border, 0], graph.pairs[border, 1])
    ends, link_of, latest, found = np.empty((count, 2), np.int64), np.full(count, -1), np.full(len(graph.parent), -1), 0
    for border in _bucket(smaller, len(graph.parent))[0]:
        a, b = smaller[border], larger[border]
        if a != b:
            if latest[b] < 0 or ends[latest[b], 0] != a:
                ends[found, 0], ends[found, 1], latest[b] = a, b, found
                found += 1
            link_of[border] = latest[b]
    totals = np.zeros((found, graph.borders.shape[1]))
    for border in range(count):
        if link_of[border] >= 0:
            for column in range(totals.shape[1]):
                totals[link_of[border], column] += graph.borders[border, column]
    return ends[:found], totals, link_of


@borrowing
def meeting_place(noise: Array, borders: Array, row: int) -> Vector:
    """The mean of the points where the two sides are in contact."""
    return times(
        double(triple_at(borders, row, PLACE)), math.sqrt(noise[0, PIXEL_AREA]) / (SUBPIXELS * borders[row, CONTACTS])
    )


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
    order, starts = _bucket(steps, 65)
    return order[: starts[64]]
