"""Which patches to join (Hoffman, sections 3.4 and 5.4)."""

from collections.abc import Callable

import numpy as np

from gpurange.segmentation.hoffman import edges
from gpurange.segmentation.hoffman.graph import Graph, variance_along
from gpurange.segmentation.tables import PLANAR
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.union_find import connected_groups

_THIN = 3  # pixels of mean width
_FAINT = 0.6  # roughnesses, which is one standard deviation of white noise


def absorb_small(graph: Graph, least: int) -> Graph:
    """Join each patch under `least` pixels to the one that it touches most."""
    return _absorb(graph, lambda g, own, _other, lengths: (g.moments.pixels[own] < least) & (lengths[:, 0] > 0))


def absorb_strips(graph: Graph) -> Graph:
    """The blur of the normals along a crease makes a cluster of its own; join it to the side that it touches most."""

    def is_strip(g: Graph, own: Array, other: Array, lengths: Array) -> Array:
        pixels, outline = g.moments.pixels, np.bincount(own, lengths[:, 0])
        return (2 * pixels[own] < _THIN * outline[own]) & (pixels[own] <= pixels[other]) & (lengths[:, 0] > 0)

    return _absorb(graph, is_strip)


def merge_null_edges(graph: Graph, merge_angle: float) -> Graph:
    """Join each patch to a larger one that has the same direction, to within the angle or within the noise."""

    def is_null(g: Graph, own: Array, other: Array, lengths: Array) -> Array:
        m = g.moments
        alike = edges.angles_between(m.normal[own], m.normal[other]) <= merge_angle
        faint = variance_along(m.covariance[own], m.normal[other]) < (_FAINT * m.roughness[own]) ** 2
        return (alike | faint) & (m.pixels[own] <= m.pixels[other]) & ~edges.is_jump(lengths)

    return _absorb(graph, is_null)


def merge_curved(senses: Array, pairs: Array, classes: Array) -> Array:
    """Each patch's new label, after joining those of one curved sense that meet without a crease."""
    first, second = senses[pairs - 1].T
    joined = pairs[(first == second) & (first != PLANAR) & (classes <= edges.NORMAL)]
    return connected_groups(len(senses), joined - 1) + 1


def _absorb(graph: Graph, allowed: Callable[[Graph, Array, Array, Array], Array]) -> Graph:
    """In rounds, each patch joins its longest allowed contact. With one choice each, no patch bridges two others."""
    while True:
        own, other = np.concatenate([graph.pairs, graph.pairs[:, ::-1]]).T - 1
        lengths = np.concatenate([graph.lengths, graph.lengths])
        choices = np.flatnonzero(allowed(graph, own, other, lengths))
        if not len(choices):
            return graph
        choices = choices[np.lexsort((-lengths[choices, 0], own[choices]))]
        best = choices[np.diff(own[choices], prepend=-1) > 0]
        graph = graph.joined(np.column_stack([own[best], other[best]]) + 1)
