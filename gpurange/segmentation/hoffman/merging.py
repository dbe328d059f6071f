"""Which patches to join (Hoffman, sections 3.4 and 5.4)."""

import math

import numpy as np

from gpurange.segmentation.graph import Graph, Pairs, by_size, links, meets, unite
from gpurange.segmentation.hoffman import edges
from gpurange.segmentation.tables import PLANAR
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import distance_ratio, roughness_at
from gpurange_kernels.region_moments import region_normal
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import In, InOut
from gpurange_kernels.vectors import dot

_THIN = 3  # pixels of mean width
_FAINT = 0.6  # roughnesses, which is one standard deviation of white noise
_SMALL, _NULL, _STRIP = range(3)


def absorb_small(graph: Graph, least: int) -> None:
    """Join each patch under `least` pixels to the one that it touches most."""
    _absorb(graph, _SMALL, float(least))


def merge_null_edges(graph: Graph, merge_angle: float) -> None:
    """Join each patch to a larger one that has the same direction, to within the angle or within the noise."""
    _absorb(graph, _NULL, math.cos(math.radians(merge_angle)))


def absorb_strips(graph: Graph) -> None:
    """The blur of the normals along a crease makes a cluster of its own; join it to the side that it touches most."""
    _absorb(graph, _STRIP, float(_THIN))


def curved_pairs(senses: Array, pairs: Array, classes: Array) -> Array:
    """Those of these pairs of labels that have one curved sense, and meet without a crease."""
    first, second = senses[pairs - 1].T
    return pairs[(first == second) & (first != PLANAR) & (classes <= edges.NORMAL)]


@host
def join_pairs(graph: InOut[Graph], pairs: In[Pairs]) -> None:
    _join(graph, pairs)


@borrowing
def _join(graph: Graph, pairs: Pairs) -> None:
    for i in range(len(pairs)):
        small, large = by_size(graph, pairs[i, 0], pairs[i, 1])
        if small != large:
            unite(graph, small, large)


@host
def _absorb(graph: InOut[Graph], rule: int, limit: float) -> None:
    """In rounds, each patch joins its longest allowed contact. With one choice each, no patch bridges two others."""
    while True:
        ends, totals, _ = links(graph)
        outlines, longest = np.zeros(len(graph.parents)), np.full(len(graph.parents), -1.0)
        choices = np.zeros((len(graph.parents), 2), np.int64)
        for link in range(len(ends)):
            for side in range(2):
                outlines[ends[link, side]] += totals[link].contacts
        for link in range(len(ends)):
            for side in range(2 if rule == _SMALL else 1):
                own, other, contacts = ends[link, side], ends[link, 1 - side], totals[link].contacts
                pixels = graph.regions[own].moments.pixels
                if rule == _NULL:
                    allowed = meets(totals, link) and _is_alike(graph, own, other, limit)
                else:
                    allowed = contacts > 0 and (
                        pixels < limit if rule == _SMALL else 2 * pixels < limit * outlines[own]
                    )
                if allowed and contacts >= longest[own]:
                    longest[own], choices[own, 0], choices[own, 1] = contacts, own, other
        if longest.max() < 0:
            return
        _join(graph, choices)


@borrowing
def _is_alike(graph: Graph, own: int, other: int, least_cosine: float) -> bool:
    moments, normal = graph.regions[own].moments, region_normal(graph.regions[other])
    roughness = roughness_at(graph.noise, distance_ratio(graph.noise, moments.centroid))
    faint = spread(moments.covariance, normal) < (_FAINT * roughness) ** 2
    return faint or dot(region_normal(graph.regions[own]), normal) >= least_cosine
