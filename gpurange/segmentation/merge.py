"""From planar patches to the groups that become faces. Each step scales its costs so that a merge is due below 1."""

import numpy as np

from gpurange.segmentation.absorb import absorb_groups
from gpurange.segmentation.edge_evidence import rate_borders
from gpurange.segmentation.graph import Graph
from gpurange.segmentation.joint_shapes import merge_by_joint_shape
from gpurange.segmentation.null_edges import merge_null_edges
from gpurange.segmentation.primitives import GroupShape, Shapes, fit_shapes
from gpurange.segmentation.smooth_merge import merge_bends, merge_planes
from gpurange_kernels.runtime.records import InOut, width


def merge_patches(graph: InOut[Graph], least_pixels: float) -> Shapes:
    """Merge on the strongest evidence first. Returns the table of the groups' shapes."""
    borders = rate_borders(graph)

    # Patches that one plane fits, and then those that one quadratic fits.
    merge_planes(graph, borders)
    merge_bends(graph, borders)

    # Groups that one sphere, cylinder or cone fits, and those that lie on a larger neighbour's shape.
    shapes: Shapes = np.zeros((len(graph.parents), width(GroupShape)))
    fit_shapes(graph, shapes)
    merge_by_joint_shape(graph, shapes, borders, True)
    for _ in range(2):
        if not absorb_groups(graph, shapes, borders, least_pixels):
            break
        fit_shapes(graph, shapes)
    merge_by_joint_shape(graph, shapes, borders, False)

    # Whatever no jump, crease or clear change of curvature parts, and what lies on the larger faces that result.
    merge_null_edges(graph, shapes, borders)
    absorb_groups(graph, shapes, borders, least_pixels)
    fit_shapes(graph, shapes, True)
    return shapes
