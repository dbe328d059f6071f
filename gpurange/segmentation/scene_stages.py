"""The images of one frame's stages, on the host, as the strategy that segmented it saw them."""

from typing import Protocol

import numpy as np

from gpurange.segmentation import stages, tables
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.local_strategy import smoothed_scan
from gpurange.segmentation.pairs import pair_keys
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.segment_parameters import LEAST_JUMP

_STEEPEST_CREASE = 3.0  # pitches of depth from one pixel to the next


class _Result(Protocol):
    @property
    def labels(self) -> Array: ...

    @property
    def boundary_table(self) -> Array: ...


class Stages:
    """Hoffman's."""

    def __init__(self, frames: Frames, index: int, result: _Result) -> None:
        self.frames, self.index, self.result = frames, index, result

    @property
    def smoothed(self) -> Array:
        return self._read(self.frames.smoothed)

    @property
    def jumps(self) -> Array:
        return self._read(self.frames.jumps) > 0

    @property
    def normals(self) -> Array:
        return self._read(self.frames.normals)

    def _read(self, images: Array) -> Array:
        return self.frames.crop(self.frames.device.download(images[self.index]))


class LocalStages(Stages):
    """The local strategy finds its jumps between faces. It needs no normal at each pixel, so those follow the rest."""

    def __init__(self, frames: Frames, index: int, result: _Result) -> None:
        alone = frames if len(frames.images) == 1 else frames.subset([f == index for f in range(len(frames.images))])
        super().__init__(alone, 0, result)

    @property
    def smoothed(self) -> Array:
        return self._read(smoothed_scan(self.frames).depth)

    @property
    def jumps(self) -> Array:
        """Where two faces meet only in part, or a return is in no face, the step in depth decides."""
        table, noise, depth = self.result.boundary_table, self.frames.noise_models[0], self.smoothed
        keys, is_jump = pair_keys(table["faces"]), table["kind"] == tables.JUMP
        only_jumps, only_meeting = np.setdiff1d(keys[is_jump], keys[~is_jump]), np.setdiff1d(keys, keys[is_jump])
        marked = np.zeros(depth.shape, bool)
        for labels, z, marks in (self.result.labels, depth, marked), (self.result.labels.T, depth.T, marked.T):
            rows, cols = np.nonzero((labels[:, :-1] != labels[:, 1:]) & ~np.isnan(z[:, :-1] + z[:, 1:]))
            pairs = pair_keys(np.sort(np.column_stack([labels[rows, cols], labels[rows, cols + 1]]), axis=1))
            ratio = z[rows, cols] ** 2 / noise.reference if noise.central else 1.0
            least = 2 * LEAST_JUMP * noise.level * ratio**noise.power + _STEEPEST_CREASE**2 * noise.pixel_area * ratio
            steep = (z[rows, cols + 1] - z[rows, cols]) ** 2 > least
            jump = np.isin(pairs, only_jumps) | (steep & ~np.isin(pairs, only_meeting))
            marks[rows[jump], cols[jump]] = marks[rows[jump], cols[jump] + 1] = True
        return marked

    @property
    def normals(self) -> Array:
        frames, jumps = self.frames, np.zeros(self.frames.shape, np.uint8)
        frames.crop(jumps)[0] = self.jumps
        depth = smoothed_scan(frames).depth
        points = stages.unproject(frames.device, depth, frames.rays, frames.central)
        return self._read(stages.fit_normals(frames.device, depth, points, frames.device.upload(jumps), frames.central))
