"""Looking at a mesh from all round: its outer surface, and whether another mesh or pose looks the same."""

import numpy as np
from scipy import ndimage

from gpurange.common.lazy import lazy
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import frame_about
from gpurange.geometry.rasterizer import Rasterizer, Screen
from gpurange.recognition.teaching import parameters
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_PIXELS = 176


class Survey:
    """Parallel views of a mesh that lies round the origin, along these lines of sight."""

    def __init__(self, mesh: Mesh, sights: Array, device: Device) -> None:
        self.mesh, self.device = mesh, device
        self.pitch = 2 * float(np.linalg.norm(mesh.vertices, axis=1).max()) / (_PIXELS - 4)
        middle = (_PIXELS - 1) / 2
        self._screen = Screen(False, 1 / self.pitch, 1 / self.pitch, middle, middle, (_PIXELS, _PIXELS))
        self._turns = np.array([frame_about(sight) for sight in sights])

    def _views(self, mesh: Mesh, turns: Array, *, identify: bool = False) -> tuple[Array, Array]:
        rasterizer, poses = Rasterizer([mesh], self.device), np.pad(turns, ((0, 0), (0, 0), (0, 1)))
        batches = np.array_split(poses, min(len(mesh.vertices) * len(poses) // 4_000_000 + 1, len(poses)))
        drawings = [
            rasterizer.draw(np.zeros(len(some), int), some, self._screen, identify=identify) for some in batches
        ]
        hits = np.concatenate([self.device.download(drawing.hits) for drawing in drawings])
        return np.concatenate([rasterizer.depths(drawing) for drawing in drawings]), hits

    def surface(self, *, one_sided: bool) -> Array:
        """(n, 6) points that can be seen, and normals toward whoever sees them, however the triangles are wound."""
        depth, hits = self._views(self.mesh, self._turns, identify=True)
        found = []
        for turn, seen, triangles in zip(self._turns, depth, hits, strict=True):
            met = np.isfinite(seen)
            normals = self.mesh.normals[triangles[met]]
            facing = -normals @ turn[2]
            rows = np.hstack(
                [self._screen.points(np.where(met, seen, 0))[:, met].T @ turn, normals * np.sign(facing)[:, None]]
            )
            found.append(rows[(facing if one_sided else np.abs(facing)) > parameters.LEAST_FACING])
        return np.concatenate(found).astype(np.float32)

    @lazy
    def _ranges(self) -> tuple[Array, Array, int]:
        depth = self._views(self.mesh, self._turns)[0]
        low, high = (extreme(depth, (1, 3, 3)) for extreme in (ndimage.minimum_filter, ndimage.maximum_filter))
        return low, high, int(np.isfinite(depth).sum())

    def difference(self, other: Mesh, tolerance: float, rotation: Array | None = None) -> float:
        """The share of the pixels at which the other mesh, after a rotation, is not like this one."""
        low, high, pixels = self._ranges
        depth = self._views(other, self._turns if rotation is None else self._turns @ rotation)[0]
        return np.count_nonzero((depth < low - tolerance) | (depth > high + tolerance)) / max(pixels, 1)
