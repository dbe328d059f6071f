"""A batch's label image on the device, and the tables that the host asks of it."""

from collections.abc import Callable, Sequence

import numpy as np

from gpurange.segmentation import stages
from gpurange.segmentation.components import find_components
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.hoffman.clustering import Clusters
from gpurange.segmentation.hoffman.graph import Moments
from gpurange.segmentation.pairs import PairSums, sum_over_pairs
from gpurange_kernels import areas, bending, boundary_sums, components, patch_sums
from gpurange_kernels.kmeans_features import ZScore
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns, width

_AREA_PASSES = 20


class Patches:
    """Starts as the connected components of the clusters. Each method returns a list with one item a frame."""

    def __init__(self, frames: Frames, clusters: Clusters) -> None:
        self.frames, self.device, self._scores = frames, frames.device, clusters.scores
        self.labels, counts = find_components(self.device, clusters.image)
        self.counts: list[int] = self.device.download(counts).tolist()
        self._origins = columns(ZScore, self.device.download(clusters.scores)).mean[:, :3].astype(float)
        self._units = self._fixed_point_units()

    def _fixed_point_units(self) -> Array:
        """Steps a millimetre, as many as let a whole frame's squares add up in an int64 with room to spare."""
        frames = self.frames
        extents = self.device.full(frames.shape[0], 0, np.int32)
        self.device.run(patch_sums.find_extents, frames.grid, self._scores, extents)
        extent = np.sqrt(self.device.download(extents).view(np.float32))
        steps = 2.0**30 / np.sqrt(frames.shape[1] * frames.shape[2])
        return (steps / np.where(extent > 0, extent, 1)).astype(np.float32)

    def relabel(self, new_labels: Sequence[Array]) -> None:
        """Give label `n` of each frame the label `new_labels[frame][n - 1]`, which may be 0."""
        table = np.zeros((len(self.counts), max(self.counts) + 1), np.int32)
        for row, labels in zip(table, new_labels, strict=True):
            row[1 : len(labels) + 1] = labels
        self.device.run(components.relabel, self.device.upload(table), self.labels)
        self.counts = table.max(axis=1).tolist()

    def moments(self, depth: Array) -> list[Moments]:
        frames, units = self.frames, self.device.upload(self._units)
        arguments = frames.grid._replace(depth=depth), frames.normals, frames.roughness.table, self._scores, units
        sums = self._sum(patch_sums.sum_patches, width(patch_sums.PatchSums), *arguments)
        return list(map(Moments, sums, self._origins, self._units.tolist()))

    def areas(self) -> list[Array]:
        """(patches, 2): the area, and the summed squared distance of the points to their smoothed surface."""
        frames, device = self.frames, self.device
        depth, buffers = frames.smoothed, [device.full(frames.shape, np.nan, np.float32) for _ in range(2)]
        for index in range(_AREA_PASSES):
            device.run(areas.smooth_patches, self.labels, depth, buffers[index % 2])
            depth = buffers[index % 2]
        points = stages.unproject(device, depth, frames.rays, frames.central)
        arguments = frames.grid, frames.normals, frames.spacing
        sums = self._sum(areas.sum_areas, width(areas.AreaSums), points, *arguments, device.upload(self._units))
        return [table / unit**2 for table, unit in zip(sums, self._units.tolist(), strict=True)]

    def boundaries(self) -> list[PairSums]:
        frames = self.frames
        arguments = frames.jumps, frames.depth, frames.points, frames.normals
        return self._sum_pairs(boundary_sums.sum_boundaries, width(boundary_sums.BoundarySums), *arguments)

    def warps(self) -> list[PairSums]:
        return self._sum_pairs(boundary_sums.count_warps, width(boundary_sums.WarpCounts), self.frames.points)

    def normal_differences(self) -> Array:
        """A host image, with its margin."""
        image = self.device.full(self.frames.shape, 0, np.float32)
        self.device.run(bending.compare_normals, self.labels, self.frames.points, self.frames.normals, image)
        return self.device.download(image)

    def _sum(self, kernel: Callable[..., None], fields: int, *arguments: object) -> list[Array]:
        sums = self.device.full((len(self.counts), max(self.counts) + 1, fields), 0, np.int64)
        self.device.run(kernel, self.labels, *arguments, sums)
        return [table[1 : count + 1] for table, count in zip(self.device.download(sums), self.counts, strict=True)]

    def _sum_pairs(self, kernel: Callable[..., None], fields: int, *arguments: object) -> list[PairSums]:
        frames, expected = len(self.counts), 3 * max(self.counts)  # the most that a planar graph has
        return sum_over_pairs(
            self.device, kernel, self.labels, *arguments, frames=frames, fields=fields, expected=expected
        )
