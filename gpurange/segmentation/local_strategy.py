"""The default strategy: cluster tiles into planar patches, and merge those that no edge parts.

Its finer limits:

- A rough or edge-on face needs more than `min_face_pixels`, since such groups are mostly stray returns.
- Gaps of 2 bins never split a face. Gaps of up to two tiles may be bridged too, and so may the corner at which two
  coplanar faces touch.
- A step between two large faces is found from about 4 standard deviations of the noise.
- A pipe needs a radius of about 10 standard deviations of the noise to be found as a cylinder.
- A texture that covers most of a scan and repeats within about 32 pixels is taken for noise.
- In a noise-free scan, four or more equal steps that are seen from the front are taken for quantisation if they are
  under 16 pitches high. In a height map they must also be under 12 pixels wide, under one pitch high, or one stored
  unit. A plane with only one to three terraces is taken for steps.
- A cloud whose x and y are rounded to about a pixel's pitch fits no exact grid. Its faces are found, but the areas of
  slanted ones can be a third low.
"""

from collections.abc import Callable

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.segmentation import oversegment, patch_sums
from gpurange.segmentation.boundaries import boundary_table
from gpurange.segmentation.faces import Faces, settle_patches
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.graph import Graph
from gpurange.segmentation.merge import merge_patches
from gpurange.segmentation.pairs import PairSums
from gpurange.segmentation.patch_sums import Patches
from gpurange.segmentation.resolution import binned
from gpurange_kernels import face_sums
from gpurange_kernels.grid import Grid
from gpurange_kernels.runtime.language import Array


def smoothed_scan(frames: Frames) -> Grid:
    """The image whose pixels get the final labels. Binning counts as a pass of smoothing, and removes the spikes."""
    is_binned = frames.resolutions[0].bin_size != (1, 1)
    grid = frames.grid if is_binned else oversegment.without_spikes(frames.device, frames.grid)
    return oversegment.smooth(frames.device, grid, frames.config.smoothing_passes - is_binned)


class LocalStrategy:
    """For frames that have one working resolution. The methods are called in their order here."""

    def __init__(self, frames: Frames) -> None:
        self.frames, self.device, self.resolution = frames, frames.device, frames.resolutions[0]
        self.is_binned = self.resolution.bin_size != (1, 1)
        self.noises = [survey.working_noise for survey in frames.surveys]
        self.least_pixels = frames.config.min_face_pixels / self.noises[0].binned

    def cluster(self) -> list[Graph]:
        device, frames = self.device, self.frames
        grid = frames.grid
        if self.is_binned:
            grid = binned(device, grid, self.resolution, device.upload(np.array(self.noises, np.float32)))
        passes = frames.config.smoothing_passes
        self.found = oversegment.find_patches(device, grid, self.least_pixels, passes, self.is_binned)
        patches = self.found.patches
        table, sums = patch_sums.sum_patches(device, patches)
        touching = patch_sums.read_borders(device, patches, patches.labels)
        self.table, sums = device.download_all(table, sums)
        return patch_sums.build_graphs(self.table, sums, patches.counts, self.noises, touching)

    def merge(self, graphs: list[Graph]) -> list[Array]:
        return [merge_patches(graph, self.least_pixels) for graph in graphs]

    def label(self, graphs: list[Graph], shapes: list[Array]) -> tuple[Patches, Array]:
        """The faces compete for every pixel once more, at the scan's own resolution."""
        device, found, groups = self.device, self.found, np.zeros(self.table.shape[:2], np.int32)
        for f, graph in enumerate(graphs):
            settle_patches(graph, shapes[f], self.least_pixels, self.table[f], groups[f])
        table, kept = device.upload(self.table), device.upload(groups)
        if self.is_binned:
            grid, smoothed = self.frames.grid, smoothed_scan(self.frames)
            labels, owners = oversegment.label_scan(device, smoothed, found, self.resolution.bin_size, table, kept)
            tiles = patch_sums.sum_tiles(device, grid)
            squares = patch_sums.sum_squares(device, grid, tiles)
            labelled = Patches(grid, labels, table, found.patches.counts, tiles, squares, owners)
        else:
            labels = oversegment.label_again(device, found, table, kept)
            labelled = found.patches._replace(labels=labels, table=table, owners=found.owners)
        # A sparse scan's returns are neighbours only on the working grid.
        self._bordering = found.patches._replace(table=table) if self.resolution.sparse else labelled
        del self.found
        return labelled, groups

    def finish(self, graphs: list[Graph], shapes: list[Array], faces: Faces) -> Callable[[int], Array]:
        """Returns what makes a frame's table of boundaries."""
        self._graphs, self._shapes, self._face_of = graphs, shapes, faces.of_patch
        return self._boundaries

    def _boundaries(self, f: int) -> Array:
        noise = self.noises[f] if self.resolution.sparse else self.frames.surveys[f].noise
        return boundary_table(self._graphs[f], self._shapes[f], self._face_of[f], noise, self._borders[f])

    @lazy
    def _borders(self) -> list[PairSums]:
        device, labels = self.device, self._bordering.labels
        faces = device.empty(labels.shape, np.int32)
        device.run(face_sums.write_faces, labels, device.upload(self._face_of), 0, faces)
        return patch_sums.read_borders(device, self._bordering, faces)
