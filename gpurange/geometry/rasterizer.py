"""Drawing meshes on a device. Rendering, teaching and verification all come through here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpurange.geometry.meshes import Mesh, triangle_areas
from gpurange.geometry.pixel_boxes import Box
from gpurange.geometry.projections import Orthographic, Pinhole, Projection
from gpurange.geometry.topology import component_labels
from gpurange_kernels import raster
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import pack_fields

_BANDS_PER_SQUARE_RADIUS, _MOST_BANDS = 48, 32  # so that one GPU thread draws about a hundred pixels
_LEAST_COSINE = 0.1  # between a ray and the axis of a screen that is to hold it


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

    def cropped(self, box: Box) -> "Screen":
        """The screen of just these pixels."""
        rows, cols = (range(length)[side] for length, side in zip(self.shape, box, strict=True))
        return self._replace(cx=self.cx - cols.start, cy=self.cy - rows.start, shape=(len(rows), len(cols)))

    @property
    def lens(self) -> raster.Lens:
        return raster.Lens(float(self.fx), float(self.fy), float(self.cx), float(self.cy), float(self.central))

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


class Rasterizer:
    """Meshes on a device, ready to be drawn. Each should lie round its own origin, for float32's sake."""

    def __init__(self, meshes: Sequence[Mesh], device: Device, *, from_outside: bool = False) -> None:
        """If they are only seen `from_outside`, the backs of closed meshes need not be drawn."""
        self.device = device
        self.radii = np.array([np.linalg.norm(mesh.vertices, axis=1).max() for mesh in meshes])
        bands = [_bands(mesh, radius) for mesh, radius in zip(meshes, self.radii, strict=True)]
        self._vertices, self._bands = np.array([len(mesh.vertices) for mesh in meshes]), np.array([*map(len, bands)])
        layout = pack_fields(
            raster.MeshLayout,
            np.int32,
            first_vertex=starts_of(self._vertices),
            vertices=self._vertices,
            first_triangle=starts_of(np.array([len(mesh.triangles) for mesh in meshes])),
            first_band=starts_of(self._bands),
            bands=self._bands,
            winding=[_winding(mesh) if from_outside else 0 for mesh in meshes],
        )
        self._meshes = raster.Meshes(
            layout=device.upload_shared(layout),
            vertices=device.upload_shared(np.concatenate([mesh.vertices for mesh in meshes], dtype=np.float32)),
            triangles=device.upload_shared(np.concatenate([mesh.triangles for mesh in meshes], dtype=np.int32)),
            bands=device.upload_shared(np.concatenate(bands)),
        )

    def draw(self, meshes: Array, poses: Array, screen: Screen, *, identify: bool = False) -> Drawing:
        """One view on the same screen for each index in `meshes`, at its pose (3 or 4 x 4, mesh to sensor)."""
        device, count, (rows, cols) = self.device, len(meshes), screen.shape
        near = float(np.float32((poses[:, 2, 3] - self.radii[meshes]).min()))
        gain = float(np.float32(raster.LEVELS / ((poses[:, 2, 3] + self.radii[meshes]).max() - near)))
        firsts = np.arange(count) * rows * cols
        layout = pack_fields(raster.ViewLayout, np.int32, mesh=meshes, first_pixel=firsts, rows=rows, cols=cols)
        optics = pack_fields(raster.ViewOptics, np.float32, lens=screen.lens, near=np.full(count, near), gain=gain)
        views = raster.Views(*map(device.upload, (layout, optics, poses[:, :3].astype(np.float32))))
        levels, hits = self.draw_views(meshes, views, count * rows * cols, identify=identify)
        with device.current():
            hits = hits.reshape((count, rows, cols) if identify else (1, 1, 1))
            return Drawing(levels.reshape(count, rows, cols), near, gain, hits)

    def draw_views(
        self, meshes: Array, views: raster.Views, pixels: int, *, identify: bool = False
    ) -> tuple[Array, Array]:
        """The flat buffers of levels and, with `identify`, of triangles. `meshes` are the views', on the host."""
        device = self.device
        corners = device.empty((len(meshes), int(self._vertices[meshes].max()), 3), np.float32)
        device.run(raster.project_vertices, self._meshes, views, corners)
        levels = device.full(pixels, raster.EMPTY, np.int32)
        hits = device.full(pixels, raster.EMPTY, np.int32) if identify else device.empty(1, np.int32)
        most_bands = int(self._bands[meshes].max())
        for second_pass in (False, True)[: 1 + identify]:
            device.run(raster.draw_triangles, self._meshes, views, corners, most_bands, second_pass, levels, hits)
        return levels, hits

    def depths(self, drawing: Drawing) -> Array:
        """On the host, in millimetres, infinite where nothing is seen."""
        levels = self.device.download(drawing.levels)
        return np.where(levels == raster.EMPTY, np.inf, levels / drawing.gain + drawing.near)


def on_image_plane(points: Array, central: bool) -> Array:
    """The (2, ...) x and y at which (3, ...) points or rays fall on the plane z = 1.

    Those that lie far to the side of a central sensor, or behind it, are pulled in, so that a screen can hold them.
    """
    if not central:
        return points[:2]
    return points[:2] / np.maximum(points[2], _LEAST_COSINE * np.linalg.norm(points, axis=0))


def starts_of(lengths: Array) -> Array:
    """Where each of some pieces begins when they lie end to end."""
    return lengths.cumsum() - lengths


def _winding(mesh: Mesh) -> int:
    """1 if the mesh is closed and its normals all point outward, -1 if they all point inward, and otherwise 0.

    In a closed mesh each edge is run once in each direction. The sign of a body's volume then gives its winding.
    """
    starts, ends = mesh.triangles.astype(np.int64), np.roll(mesh.triangles, -1, 1).astype(np.int64)
    if not np.array_equal(np.sort(starts << 32 | ends, None), np.sort(ends << 32 | starts, None)):
        return 0
    volumes = np.linalg.det(mesh.vertices[mesh.triangles])
    body_of_vertex = component_labels(np.column_stack([starts.ravel(), ends.ravel()]), len(mesh.vertices))
    body_volumes = np.bincount(body_of_vertex[starts[:, 0]], volumes)
    are_wound_alike = (body_volumes * volumes.sum() >= 0).all()
    return int(np.sign(volumes.sum())) if are_wound_alike else 0


def _bands(mesh: Mesh, radius: float) -> Array:
    """A table of `raster.Band`, which splits each triangle by its area."""
    areas = triangle_areas(mesh.vertices.astype(np.float32)[mesh.triangles])
    counts = np.minimum(1 + areas * (_BANDS_PER_SQUARE_RADIUS / max(radius**2, 1e-30)), _MOST_BANDS).astype(np.int32)
    triangles = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    first_rows = np.arange(len(triangles)) - starts_of(counts)[triangles]
    return pack_fields(raster.Band, np.int32, triangle=triangles, first_row=first_rows, bands=counts[triangles])
