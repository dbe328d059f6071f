"""The default strategy: cluster tiles into planar patches, and merge those that no edge parts.

Its finer limits:

- A rough, free-form or edge-on face needs more than `min_face_pixels`, since such groups are mostly stray returns.
- Gaps of 2 bins never split a face. Gaps of up to two tiles may be bridged too, and so may the corner at which two
  coplanar faces touch.
- A pipe needs a radius of about 10 standard deviations of the noise to be found as a cylinder.
- A texture that covers most of a scan and repeats within about 32 pixels is taken for noise. So are waves of up to
  about 60 pixels, if they are alike along both axes and under 14 times the finest noise, as a stereo camera's are.
- In a noise-free scan, four or more equal steps that are seen from the front are taken for quantisation if they are
  under 16 pitches high. In a height map they must also be under 12 pixels wide, under one pitch high, or one stored
  unit. A plane with only one to three terraces is taken for steps.
- A cloud whose x and y are rounded to a pixel's pitch fits no exact grid. The areas of its faces can be 5% off, and
  more under coarser rounding.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.segmentation import oversegment, patch_sums
from gpurange.segmentation.boundaries import boundary_tables
from gpurange.segmentation.faces import Faces, Groups, list_groups, no_groups, settle_patches
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.merge import merge_patches
from gpurange.segmentation.pairs import PairTables, sorted_pairs
from gpurange.segmentation.patch_sums import Patches, build_graph
from gpurange_kernels import face_sums
from gpurange_kernels.face_sums import Surfaces
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseTable
from gpurange_kernels.patches import PatchTables
from gpurange_kernels.region_moments import MomentSums
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, InOut, Out, width


def smoothed_scan(frames: Frames) -> Grid:
    """The image whose pixels get the final labels. Binning counts as a pass of smoothing, and removes the spikes."""
    is_binned = frames.resolutions[0].bin_size != (1, 1)
    grid = frames.grid if is_binned else oversegment.without_spikes(frames.device, frames.grid)
    return oversegment.smooth(frames.device, grid, frames.config.smoothing_passes - is_binned)


class PatchSums(NamedTuple):
    """A batch's patches on the host. A frame uses as many rows of each table as it has patches."""

    counts: Annotated[Array, Axes("frames")]
    patches: PatchTables
    parts: Annotated[Array, Axes("frames", "parts", MomentSums)]
    borders: PairTables
    noise: NoiseTable
    """Of the working grid."""


class LocalStrategy:
    """For frames that have one working resolution. The methods are called in their order here.

    Each host stage is one compiled call for the whole batch, since threads that feed a GPU compete for the interpreter.
    """

    def __init__(self, frames: Frames) -> None:
        self.frames, self.device, self.resolution = frames, frames.device, frames.resolutions[0]
        self.is_binned = self.resolution.bin_size != (1, 1)
        self.noise = np.array([survey.working_noise for survey in frames.surveys])
        pixels_a_bin = frames.surveys[0].working_noise.binned * self.resolution.copies
        self.least_pixels = frames.config.min_face_pixels / pixels_a_bin

    def cluster(self) -> None:
        device, frames = self.device, self.frames
        grid, passes = frames.working_grid, frames.config.smoothing_passes
        self.found = oversegment.find_patches(device, grid, self.least_pixels, passes, self.is_binned)
        patches = self.found.patches
        moments = patch_sums.sum_patches(device, patches)
        borders, (table, parts) = patch_sums.sum_borders(device, patches, patches.labels, also_fetch=moments)
        parts = parts.reshape(len(table), -1, width(MomentSums))
        self.sums = PatchSums(np.array(patches.counts), table, parts, borders, self.noise)

    def merge(self) -> Groups:
        groups = no_groups(self.found.patches.counts)
        merge_frames(self.sums, self.least_pixels, groups)
        return groups

    def label(self, surfaces: Surfaces) -> Patches:
        """The faces compete for every pixel once more, at the scan's own resolution."""
        device, found, kept = self.device, self.found, surfaces.of_patch
        table = device.upload(self.sums.patches)
        if self.is_binned:
            grid, smoothed = self.frames.grid, smoothed_scan(self.frames)
            labels, owners = oversegment.label_scan(device, smoothed, found, self.resolution.bin_size, table, kept)
            tiles, squares = patch_sums.sum_tiles(device, grid)
            labelled = Patches(grid, labels, table, found.patches.counts, tiles, squares, owners)
        else:
            labels = oversegment.label_again(device, found, table, kept)
            labelled = found.patches._replace(labels=labels, table=table, owners=found.owners)
        # A sparse scan's returns are neighbours only on the working grid.
        self._bordering = found.patches._replace(table=table) if self.resolution.sparse else labelled
        del self.found, self.sums
        return labelled

    def finish(self, groups: Groups, faces: Faces) -> Callable[[int], Array]:
        """Returns what makes a frame's table of boundaries."""
        self._groups, self._face_of = groups, faces.of_patch
        return self._boundaries

    def _boundaries(self, f: int) -> Array:
        return self._boundary_tables[f]

    @lazy
    def _boundary_tables(self) -> list[Array]:
        device, labels = self.device, self._bordering.labels
        faces = device.empty(labels.shape, np.int32)
        device.run(face_sums.write_faces, labels, device.upload(self._face_of), 0, faces)
        borders, _ = patch_sums.sum_borders(device, self._bordering, faces)
        noise = self.noise if self.resolution.sparse else np.array(self.frames.noise_models)
        return boundary_tables(self._groups, self._face_of, noise, borders)


@host
def merge_frames(sums: InOut[PatchSums], least_pixels: float, groups: Out[Groups]) -> None:
    """Merge each frame's patches into groups, and give the patches their planes for the last labelling."""
    for f in range(len(sums.counts)):
        patches = sums.patches[f, : sums.counts[f] + 1]
        graph = build_graph(sums.parts[f, :], patches, sums.noise[f], sorted_pairs(sums.borders, f))
        shapes = merge_patches(graph, least_pixels)
        settle_patches(graph, shapes, least_pixels, patches, groups.names[f])
        list_groups(graph, shapes, groups, f)
