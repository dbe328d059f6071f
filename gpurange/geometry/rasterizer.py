"""Drawing meshes on a device. Rendering, teaching and verification all come through here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.projections import Orthographic, Pinhole, Projection
from gpurange_kernels import raster
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import cross, unit


class Screen(NamedTuple):
    """An ideal sensor. A point's column is fx * x / z + cx if it is central, and otherwise fx * x + cx."""

    central: bool
    fx: float
    fy: float
    cx: float
    cy: float
    shape: tuple[int, int]

    @classmethod
    def of(cls, projection: Projection, shape: tuple[int, int]) -> "Screen | None":
        """None unless the projection is itself ideal."""
        if isinstance(projection, Orthographic):
            return cls(False, 1 / projection.dx, 1 / projection.dy, 0, 0, shape)
        if isinstance(projection, Pinhole) and not projection.distorted:
            return cls(True, projection.fx, projection.fy, projection.cx, projection.cy, shape)
        return None

    @classmethod
    def around(cls, central: bool, places: Array, step: float) -> "Screen":
        """With square pixels, holding these (2, n) places on the plane z = 1 with a pixel to spare."""
        low, high = places.min(1) / step - 1, places.max(1) / step + 1
        cols, rows = (np.ceil(high - low) + 1).astype(int).tolist()
        return cls(central, 1 / step, 1 / step, -float(low[0]), -float(low[1]), (rows, cols))

    @property
    def lens(self) -> Array:
        return np.array([self.fx, self.fy, self.cx, self.cy], np.float32)

    def project(self, points: Array) -> tuple[Array, Array]:
        """The fractional rows and columns of (3, ...) points."""
        reach = np.maximum(points[2], 1e-12) if self.central else 1.0
        return points[1] / reach * self.fy + self.cy, points[0] / reach * self.fx + self.cx

    def points(self, depth: Array) -> Array:
        """(3, ..., rows, cols) for depths (..., rows, cols)."""
        rows, cols = (np.arange(length, dtype=depth.dtype) for length in self.shape)
        reach = depth if self.central else np.ones_like(depth)
        return np.stack([(cols - self.cx) / self.fx * reach, (rows[:, None] - self.cy) / self.fy * reach, depth])


class Drawing(NamedTuple):
    """(views, rows, cols) on the device. A depth is level / gain + near, and `raster.EMPTY` is nothing."""

    levels: Array
    near: float
    gain: float
    hits: Array
    """The triangle seen, if that was asked for."""


class Easel:
    """Meshes on a device, ready to be drawn. Each should lie round its own origin, for float32's sake."""

    def __init__(self, meshes: Sequence[Mesh], device: Device) -> None:
        self.device = device
        counts = np.array([(len(mesh.vertices), len(mesh.triangles)) for mesh in meshes], np.int32)
        self._counts = counts
        self._radii = np.array([np.linalg.norm(mesh.vertices, axis=1).max() for mesh in meshes])
        self._spans = device.upload(np.stack([counts.cumsum(0) - counts, counts], 2).reshape(-1, 4).astype(np.int32))
        self._vertices = device.upload(np.concatenate([mesh.vertices for mesh in meshes], dtype=np.float32))
        self._triangles = device.upload(np.concatenate([mesh.triangles for mesh in meshes], dtype=np.int32))

    def draw(self, meshes: Array, poses: Array, screen: Screen, *, identify: bool = False) -> Drawing:
        """One view for each index in `meshes`, at its pose (3 or 4 x 4, mesh to sensor)."""
        device, shape = self.device, (len(meshes), *screen.shape)
        near = float(np.float32((poses[:, 2, 3] - self._radii[meshes]).min()))
        gain = float(np.float32(raster.LEVELS / ((poses[:, 2, 3] + self._radii[meshes]).max() - near)))
        vertices, triangles = self._counts[meshes].max(0).tolist()
        which, corners = device.upload(meshes.astype(np.int32)), device.empty((len(meshes), vertices, 3), np.float32)
        placing = device.upload(poses[:, :3].astype(np.float32)), device.upload(screen.lens), screen.central
        device.run(raster.project_vertices, self._vertices, self._spans, which, *placing, corners)
        levels, hits = (device.full(size, raster.EMPTY, np.int32) for size in (shape, shape if identify else (1, 1, 1)))
        for second in (False, True)[: 1 + identify]:
            scope = self._triangles, self._spans, which, corners, triangles, screen.central
            device.run(raster.draw_triangles, *scope, near, gain, second, levels, hits)
        return Drawing(levels, near, gain, hits)

    def depths(self, drawing: Drawing) -> Array:
        """On the host, in millimetres, infinite where nothing is seen."""
        levels = self.device.download(drawing.levels)
        return np.where(levels == raster.EMPTY, np.inf, levels / drawing.gain + drawing.near)


def frame_about(direction: Array) -> Array:
    """A rotation whose rows are two unit vectors across a direction, and then the direction itself."""
    z = tuple((direction / np.linalg.norm(direction)).tolist())
    x = unit(cross((0, 1, 0) if abs(z[1]) < 0.9 else (1, 0, 0), z))
    return np.array([x, cross(z, x), z])
