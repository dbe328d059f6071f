"""Hoffman's method: cluster a whole frame's pixels, then classify and merge the patches."""

from collections.abc import Callable

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.planes import plane_of_moments
from gpurange.segmentation import oversegment, patch_sums, tables
from gpurange.segmentation.faces import Faces, Groups, list_groups, no_groups
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.graph import Graph, group_names
from gpurange.segmentation.hoffman import edges, merging, senses, trend
from gpurange.segmentation.hoffman.clustering import cluster_pixels
from gpurange.segmentation.hoffman.patches import LabelImage, find_patches, sum_again
from gpurange.segmentation.pairs import PairSums
from gpurange.segmentation.patch_sums import Patches
from gpurange.segmentation.primitives import Shapes, fit_given_senses
from gpurange_kernels import filters
from gpurange_kernels.areas import AreaSums
from gpurange_kernels.face_sums import Surfaces
from gpurange_kernels.grid import Grid
from gpurange_kernels.region_moments import Region
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import In, InOut, columns

_AS_MATRIX = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]


class HoffmanStrategy:
    """The methods are called in their order here."""

    def __init__(self, frames: Frames) -> None:
        self.frames, self.device, self.config = frames, frames.device, frames.config

    def cluster(self) -> None:
        self.patches, self.graphs = find_patches(self.frames, cluster_pixels(self.frames))

    def merge(self) -> Groups:
        graphs, groups = self.graphs, no_groups(self.patches.counts)
        least, angle = self.config.min_face_pixels, self.config.merge_angle
        for graph in graphs:
            merging.absorb_small(graph, least)
            merging.merge_null_edges(graph, angle)
            merging.absorb_strips(graph)
        image, names = label_groups(self.frames, self.patches, graphs, least)
        regions = [graph.regions[kept] for graph, kept in zip(graphs, names, strict=True)]
        found, boundaries, warps = classify(image, regions), image.boundaries(), image.warps()
        for f, graph in enumerate(graphs):
            classes = edges.classify(boundaries[f], warps[f], _normals(regions[f]), angle)
            merging.join_pairs(graph, names[f][merging.curved_pairs(found[f], boundaries[f].pairs, classes) - 1])
        # His smoothing moves each pixel up or down a slope, so the primitives are fitted to the scan's own depths.
        for f, graph in enumerate(sum_again(self.frames, self.patches, graphs, self._own_depths)):
            sense_of = np.zeros(len(graph.parents), np.int64)
            sense_of[group_names(graph)[names[f]]] = found[f]
            groups.names[f, : len(graph.parents)] = group_names(graph)
            _list_groups(graph, fit_given_senses(graph, sense_of), groups, f)
        return groups

    def label(self, surfaces: Surfaces) -> Patches:
        """Pixels keep their patches. Faces are measured on the scan's depths, spikes and all."""
        grid = self.frames.grid
        tiles, squares = patch_sums.sum_tiles(self.device, grid)
        return self.patches._replace(grid=grid, tiles=tiles, squares=squares)

    def finish(self, groups: Groups, faces: Faces) -> Callable[[int], Array]:
        """Areas are his sums of triangles. His patches are not planar, so a free-form face's rms is about those too."""
        self._faces = LabelImage.of(self.frames, self.patches, faces.of_patch)
        for table, sums in zip(faces.tables, self._faces.areas(), strict=True):
            area, residual = columns(AreaSums, sums)
            table["area"] = area
            table["rms"] = np.where(
                table["surface"] == tables.FREE_FORM, np.sqrt(residual / table["pixels"]), table["rms"]
            )
        return self._boundaries

    def _boundaries(self, f: int) -> Array:
        boundaries, warps = self._borders
        return edges.boundary_table(boundaries[f], warps[f], self.config.merge_angle)

    @lazy
    def _borders(self) -> tuple[list[PairSums], list[PairSums]]:
        denoised = oversegment.smooth(self.device, self._own_depths, self.config.smoothing_passes)
        return self._faces.boundaries(denoised.depth), self._faces.warps()

    @lazy
    def _own_depths(self) -> Grid:
        """The scan, with the smoothed depths in place of its spikes."""
        frames, depth = self.frames, self.device.full(self.frames.shape, np.nan, np.float32)
        self.device.run(filters.replace_spikes, frames.grid, frames.smoothed, depth)
        return frames.grid._replace(depth=depth)


@host
def _list_groups(graph: In[Graph], shapes: In[Shapes], groups: InOut[Groups], f: int) -> None:
    list_groups(graph, shapes, groups, f)


def label_groups(frames: Frames, patches: Patches, graphs: list[Graph], least: int) -> tuple[LabelImage, list[Array]]:
    """An image of the groups that have at least so many pixels, and for each frame the name of each label's group."""
    label_of, names = np.zeros((len(graphs), max(patches.counts) + 1), np.int32), []
    for row, graph in zip(label_of, graphs, strict=True):
        groups = group_names(graph)
        kept = (groups == np.arange(len(groups))) & (columns(Region, graph.regions).moments.pixels >= max(least, 1))
        row[: len(groups)] = (np.cumsum(kept) * kept)[groups]
        names.append(np.flatnonzero(kept))
    return LabelImage.of(frames, patches, label_of), names


def classify(image: LabelImage, regions: list[Array]) -> list[Array]:
    """The sense of each label, which has this row of each frame's `regions`."""
    frames = image.frames
    labels, points = frames.device.download_all(image.labels, frames.points)
    differences = image.normal_differences()
    return [
        senses.decide(
            *trend.trends(labels[f], points[f], count, frames.central),
            senses.planarity(np.linalg.eigvalsh(columns(Region, regions[f]).moments.covariance[:, _AS_MATRIX])),
            senses.median_signs(labels[f], differences[f], count),
        )
        for f, count in enumerate(image.counts)
    ]


def _normals(regions: Array) -> Array:
    moments, fit = columns(Region, regions)
    return plane_of_moments(moments.centroid, moments.covariance[:, _AS_MATRIX], toward=-fit.sight).normal
