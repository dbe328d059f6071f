"""Hoffman's method, in its order."""

import functools

import numpy as np

from gpurange.geometry.planes import plane_of_moments
from gpurange.segmentation import tables
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.hoffman import edges, merging, senses, trend
from gpurange.segmentation.hoffman.clustering import cluster_pixels
from gpurange.segmentation.hoffman.graph import Graph, Moments, variance_along
from gpurange.segmentation.hoffman.patches import Patches
from gpurange_kernels.areas import AreaSums
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns


def segment_frames(frames: Frames) -> list[tables.Segmentation]:
    config = frames.config
    patches = Patches(frames, cluster_pixels(frames))
    graphs = [merging.absorb_small(graph, config.min_face_pixels) for graph in read_graphs(patches)]
    graphs = [merging.absorb_strips(merging.merge_null_edges(graph, config.merge_angle)) for graph in graphs]
    patches.relabel([_without_specks(graph, config.min_face_pixels) for graph in graphs])
    return _tabulate(patches, _merge_curved(patches))


def read_graphs(patches: Patches) -> list[Graph]:
    return [
        Graph(moments, boundaries.pairs, edges.lengths_of(boundaries), np.arange(1, len(moments.sums) + 1))
        for moments, boundaries in zip(patches.moments(patches.frames.smoothed), patches.boundaries(), strict=True)
    ]


def classify(patches: Patches, moments: list[Moments]) -> list[Array]:
    """The sense of each patch."""
    frames = patches.frames
    labels, points = frames.device.download(patches.labels), frames.device.download(frames.points)
    differences = patches.normal_differences()
    return [
        senses.decide(
            *trend.trends(labels[f], points[f], count, frames.central),
            senses.planarity(np.linalg.eigvalsh(moments[f].covariance)),
            senses.median_signs(labels[f], differences[f], count),
        )
        for f, count in enumerate(patches.counts)
    ]


def _without_specks(graph: Graph, least: int) -> Array:
    """New labels that leave out the small patches which had no neighbour to join."""
    kept = graph.moments.pixels >= least
    return (np.cumsum(kept) * kept)[graph.labels - 1]


def _merge_curved(patches: Patches) -> list[Array]:
    """Returns the senses of the merged patches."""
    moments = patches.moments(patches.frames.smoothed)
    new_labels, merged_senses = [], []
    for m, sense, boundaries, warps in zip(
        moments, classify(patches, moments), patches.boundaries(), patches.warps(), strict=True
    ):
        classes = edges.classify(boundaries, warps, m.normal, patches.frames.config.merge_angle)
        new_labels.append(merging.merge_curved(sense, boundaries.pairs, classes))
        merged_senses.append(sense[np.unique(new_labels[-1], return_index=True)[1]])
    patches.relabel(new_labels)
    return merged_senses


def _tabulate(patches: Patches, face_senses: list[Array]) -> list[tables.Segmentation]:
    frames = patches.frames
    faces = map(
        _face_table, patches.moments(frames.depth), patches.moments(frames.smoothed), patches.areas(), face_senses
    )
    borders = zip(patches.boundaries(), patches.warps(), strict=True)
    boundaries = [functools.partial(edges.boundary_table, *sums, frames.config.merge_angle) for sums in borders]
    labels = [image.copy() for image in frames.crop(frames.device.download(patches.labels))]
    return list(map(tables.Segmentation, labels, faces, boundaries))


def _face_table(measured: Moments, smoothed: Moments, areas: Array, face_senses: Array) -> Array:
    """Planes are fitted to the smoothed points, which have no lone outliers, and judged on the measured ones."""
    faces, planar = np.zeros(len(face_senses), tables.FACE), face_senses == tables.PLANAR
    axes = plane_of_moments(smoothed.centroid, smoothed.covariance, toward=smoothed.normal).normal
    offsets = np.vecdot(measured.centroid - smoothed.centroid, axes)
    off_plane = np.maximum(variance_along(measured.covariance, axes), 0) + offsets**2
    faces["label"], faces["sense"], faces["pixels"] = np.arange(1, len(faces) + 1), face_senses, measured.pixels
    faces["surface"], faces["area"] = np.where(planar, tables.PLANE, tables.FREE_FORM), columns(AreaSums, areas).area
    faces["rms"] = np.sqrt(np.where(planar, off_plane, columns(AreaSums, areas).residual / measured.pixels))
    faces["centroid"], faces["normal"] = measured.centroid, measured.normal
    faces["anchor"][planar], faces["axis"][planar] = smoothed.centroid[planar], axes[planar]
    return faces
