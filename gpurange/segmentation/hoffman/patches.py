"""From clusters to the graph of patches, and the measurements that only Hoffman's tests need."""

from collections.abc import Callable

import numpy as np

from gpurange.segmentation import patch_sums, stages
from gpurange.segmentation.components import find_components
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.graph import Graph, PatchTable, group_names, read_patches
from gpurange.segmentation.hoffman import merging
from gpurange.segmentation.hoffman.clustering import Clusters
from gpurange.segmentation.pairs import PairSums, sum_over_pairs
from gpurange.segmentation.patch_sums import Patches, build_graph
from gpurange_kernels import areas, bending, boundary_sums, face_sums
from gpurange_kernels.borders import Border
from gpurange_kernels.grid import Grid
from gpurange_kernels.kmeans_features import ZScore
from gpurange_kernels.matrices import added, outer, scaled
from gpurange_kernels.noise import NoiseModel, distance_ratio
from gpurange_kernels.patches import Patch, patch_of
from gpurange_kernels.region_moments import MomentSums, Regions, SumTable, WeightedMoments, fitted
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import In, InOut, columns, pack_fields, width

_AREA_PASSES = 20


def find_patches(frames: Frames, clusters: Clusters) -> tuple[Patches, list[Graph]]:
    """The connected pieces of the clusters, and their graphs. They are summed on the smoothed depths."""
    device, grid = frames.device, frames.grid._replace(depth=frames.smoothed)
    labels, totals = find_components(device, clusters.image)
    totals, scores = device.download_all(totals, clusters.scores)
    counts, (tiles, squares) = totals.tolist(), patch_sums.sum_tiles(device, grid)
    noises = [survey.noise for survey in frames.surveys]
    # A patch is summed about its own centroid and axes. A first pass finds them, about those of the whole frame.
    table = np.repeat(_whole_frames(frames, scores)[:, None], max(counts) + 1, axis=1)
    patches = Patches(grid, labels, device.upload(table), counts, tiles, squares)
    sums = device.download(patch_sums.sum_patches(device, patches)[1]).reshape(len(counts), -1, width(MomentSums))
    for f, count in enumerate(counts):
        _describe_patches(sums[f], noises[f], table[f, : count + 1])
    patches = patches._replace(table=device.upload(table))
    sums = device.download(patch_sums.sum_patches(device, patches)[1]).reshape(sums.shape)
    touching = [PairSums(pairs, _as_borders(sums)) for pairs, sums in LabelImage(frames, labels, counts).boundaries()]
    return patches, [
        frame_graph(sums[f], table[f, : count + 1], noises[f], touching[f]) for f, count in enumerate(counts)
    ]


def sum_again(frames: Frames, patches: Patches, graphs: list[Graph], grid: Grid) -> list[Graph]:
    """The same patches and groups, summed on other depths."""
    tiles, squares = patch_sums.sum_tiles(frames.device, grid)
    moments = patch_sums.sum_patches(frames.device, patches._replace(grid=grid, tiles=tiles, squares=squares))
    table, sums = frames.device.download_all(*moments)
    sums, again = sums.reshape(len(graphs), -1, width(MomentSums)), []
    for f, graph in enumerate(graphs):
        rows = np.arange(len(graph.parents))
        again.append(frame_graph(sums[f], table[f, : len(rows)], graph.noise, PairSums(graph.pairs, graph.borders)))
        merging.join_pairs(again[f], np.column_stack([rows, group_names(graph)]))
    return again


@host
def frame_graph(sums: In[SumTable], patches: In[PatchTable], noise: NoiseModel, touching: In[PairSums]) -> Graph:
    return build_graph(sums, patches, noise, touching)


def _whole_frames(frames: Frames, scores: Array) -> Array:
    """One `Patch` for each frame, from its z-scores."""
    score, noises = columns(ZScore, scores), [survey.noise for survey in frames.surveys]
    spreads = np.divide(1, score.inverse_spread, out=np.zeros_like(score.mean), where=score.inverse_spread > 0)
    size = np.maximum(spreads[:, :3].max(axis=1), np.sqrt([noise.pixel_area for noise in noises]))
    weight = frames.shape[1] * frames.shape[2] / np.array([noise.level for noise in noises])
    axes = {"normal": (0, 0, -1), "lengthwise": np.outer(1 / size, (1, 0, 0)), "crosswise": (0, 0, 0)}
    return pack_fields(Patch, np.float32, origin=score.mean[:, :3], weight=weight, misfit=0, pixels=0, **axes)


@host
def _describe_patches(sums: In[SumTable], noise: NoiseModel, table: InOut[PatchTable]) -> None:
    regions: Regions = read_patches(sums, table, noise)[2]
    for patch in range(1, len(regions)):
        pixels, weight, centroid, covariance = regions[patch].moments
        # A pixel is a small square across the line of sight, which gives a plane to a patch that is only a line.
        across = added((1.0, 0.0, 0.0, 1.0, 0.0, 1.0), scaled(outer(regions[patch].fit.sight), -1.0))
        covariance = added(covariance, scaled(across, noise.pixel_area * distance_ratio(noise, centroid) / 12))
        table[patch] = patch_of(fitted(noise, WeightedMoments(pixels, weight, centroid, covariance)))


def _as_borders(boundaries: Array) -> Array:
    sums = columns(boundary_sums.BoundarySums, boundaries)
    return pack_fields(
        Border, np.int64, contacts=sums.touching, ridges=0, jumps=sums.jumping, gap=sums.gap, place=(0,) * 3
    )


class LabelImage:
    """A batch's labels on the device, from 1 to each frame's count. Methods return a list with one item a frame."""

    def __init__(self, frames: Frames, labels: Array, counts: list[int]) -> None:
        self.frames, self.device, self.labels, self.counts = frames, frames.device, labels, counts

    @classmethod
    def of(cls, frames: Frames, patches: Patches, label_of: Array) -> "LabelImage":
        """`label_of` is (frames, patches)."""
        labels = frames.device.empty(patches.labels.shape, np.int32)
        frames.device.run(face_sums.write_faces, patches.labels, frames.device.upload(label_of), 0, labels)
        return cls(frames, labels, label_of.max(axis=1).tolist())

    def areas(self) -> list[Array]:
        """A row of `AreaSums` for each label, in mm²."""
        frames, device = self.frames, self.device
        depth, buffers = frames.smoothed, [device.full(frames.shape, np.nan, np.float32) for _ in range(2)]
        for index in range(_AREA_PASSES):
            device.run(areas.smooth_patches, self.labels, depth, buffers[index % 2])
            depth = buffers[index % 2]
        points = stages.unproject(device, depth, frames.rays, frames.central)
        sums = device.full((len(self.counts), max(self.counts) + 1, width(areas.AreaSums)), 0, np.int64)
        device.run(areas.sum_areas, self.labels, points, frames.grid, frames.normals, sums)
        units = [np.array([s.noise.pixel_area, s.noise.level]) / areas.STEPS for s in frames.surveys]
        tables = zip(device.download(sums), self.counts, units, strict=True)
        return [table[1 : count + 1] * unit for table, count, unit in tables]

    def boundaries(self, depth: Array | None = None) -> list[PairSums]:
        """Gaps are measured on `depth`, or else on the smoothed depths."""
        frames = self.frames
        arguments = frames.jumps, frames.smoothed if depth is None else depth, frames.points, frames.normals
        return self._sum_pairs(boundary_sums.sum_boundaries, width(boundary_sums.BoundarySums), *arguments)

    def warps(self) -> list[PairSums]:
        return self._sum_pairs(boundary_sums.count_warps, width(boundary_sums.WarpCounts), self.frames.points)

    def normal_differences(self) -> Array:
        """A host image, with its margin."""
        image = self.device.full(self.frames.shape, 0, np.float32)
        self.device.run(bending.compare_normals, self.labels, self.frames.points, self.frames.normals, image)
        return self.device.download(image)

    def _sum_pairs(self, kernel: Callable[..., None], fields: int, *arguments: object) -> list[PairSums]:
        frames, expected = len(self.counts), 3 * max(self.counts)  # the most that a planar graph has
        return sum_over_pairs(
            self.device, kernel, self.labels, *arguments, frames=frames, fields=fields, expected=expected
        )
