"""Polygons with holes, drawn on the plane of a face or of a group."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from gpurange.common.lazy import lazy
from gpurange.geometry.contours import trace_contours
from gpurange.grouping.planes import Planes, levels, viewing
from gpurange.grouping.sight import Sight
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import MARGIN, Array

Region = Any
"""A Shapely geometry."""

_SIGHT_SAMPLES = 100_000
_SIGMAS = 4.0
_OVERSHOOT = 0.25  # of a region's range of depths: its outline is held within this, where the plane is edge-on
_SPECK = 2  # pixels; a hole or an island no larger is overlooked


@dataclass(eq=False)
class Sheet:
    """One flat surface. Its regions are in millimetres along `axes`, from `plane.centroid`."""

    faces: tuple[int, ...]
    plane: Planes
    """A single row."""
    grain: float
    """The size of a pixel on it, or of its noise."""
    measured: Region = None
    anchors: list[Region] = field(default_factory=list)
    """The lines and points, shared with other sheets, that it is extended to."""
    cuts: list[Region] = field(default_factory=list)
    """What lies beyond those lines."""

    @lazy
    def axes(self) -> Array:
        """(2, 3), right-handed with the normal."""
        first = np.cross(self.plane.normal, np.eye(3)[np.abs(self.plane.normal).argmin()])
        return np.array([first, np.cross(self.plane.normal, first)]) / np.linalg.norm(first)

    def flat(self, points: Array) -> Array:
        return (points - self.plane.centroid) @ self.axes.T

    def placed(self, flat: Array) -> Array:
        return self.plane.centroid + flat @ self.axes

    def union(self, regions: Any) -> Region:
        """Like `minus` and `overlap`, it rounds to a fine grid: in floating point, GEOS fails on some slivers."""
        return _areas(shapely.union_all(regions, grid_size=self._grid))

    def minus(self, region: Region, *others: Region) -> Region:
        for other in others:
            region = _areas(shapely.difference(region, other, grid_size=self._grid))
        return region

    def overlap(self, first: Region, second: Region) -> Region:
        return _areas(shapely.intersection(first, second, grid_size=self._grid))

    @property
    def _grid(self) -> float:
        return 2.0 ** np.floor(np.log2(self.grain / 1000))


class Projector:
    """Throws regions of the image onto sheets."""

    def __init__(self, scene: Scene) -> None:
        sight, (rows, cols) = Sight.of(scene), scene.image.shape
        inside = np.s_[..., MARGIN : MARGIN + rows, MARGIN : MARGIN + cols]
        self.scene, self.central, self._pose = scene, sight.central, scene.image.pose
        self._rays_with_margin = np.moveaxis(sight.rays, 2, 0).copy()
        self.rays, self.depth = self._rays_with_margin[inside], sight.depth[0][inside]
        self._boxes = ndimage.find_objects(scene.labels)

    def sheet(self, faces: tuple[int, ...], plane: Planes) -> Sheet:
        noise, (distance, facing) = self.scene.noise, viewing(self.scene, plane.centroid[None], plane.normal[None])
        pitch = noise.pitch * (distance[0] / noise.distance if noise.distance else 1)
        sheet = Sheet(faces, plane, float(np.hypot(pitch / np.sqrt(facing[0]), plane.noise)))
        sheet.measured = sheet.union([self._piece(sheet, label) for label in faces])
        return sheet

    def seen_through(self, sheet: Sheet, within: Region) -> Region:
        """Where the sensor saw something behind the sheet's plane, so that there is no surface."""
        stride = int(np.ceil(np.sqrt(self.depth.size / _SIGHT_SAMPLES)))
        window = np.s_[0::stride, 0::stride]
        depth, behind = self._compared(sheet, window)
        clear = behind > _SIGMAS
        flat = sheet.flat(self._points(self.rays[:, *window][:, clear], depth[clear]))
        margin = 4 * stride * sheet.grain
        low, high = np.reshape(within.bounds, (2, 2)) + np.array([[-margin], [margin]])
        clear[clear] = ((flat > low) & (flat < high)).all(1)
        return self._thrown(sheet, clear, window, depth)

    def _piece(self, sheet: Sheet, label: int) -> Region:
        """A face, less any patch of it that is far from the plane, where the sensor did not see the plane at all."""
        window = self._boxes[label - 1]
        depth, behind = self._compared(sheet, window)
        astray = ndimage.binary_opening(np.abs(behind) > _SIGMAS, np.ones((2, 2)))
        return self._thrown(sheet, (self.scene.labels[window] == label) & ~astray & np.isfinite(depth), window, depth)

    def _compared(self, sheet: Sheet, window: tuple[slice, slice]) -> tuple[Array, Array]:
        """The plane's depth in a window of the image, and how many sigmas the returns lie behind it."""
        plane, measured, depth = sheet.plane, self.depth[window], self._depth_on(sheet, self.rays[:, *window])
        distance, facing = viewing(self.scene, plane.centroid[None], plane.normal[None])
        growth = np.maximum(np.minimum(depth, measured) / distance[0], 1) ** self.scene.noise.power
        return depth, (measured - depth) * facing[0] / (np.maximum(plane.tolerance, plane.rms) * growth)

    def _thrown(self, sheet: Sheet, mask: Array, window: tuple[slice, slice], depth: Array) -> Region:
        """The region that a mask over the window covers on the sheet, whose depths there are given."""
        contours = trace_contours(mask.astype(np.int32))
        rings = np.flatnonzero(np.abs(contours.areas) > _SPECK).tolist()
        if not rings:
            return shapely.Polygon()
        polygons, first = [contours.polygon(ring) for ring in rings], [[side.start + MARGIN] for side in window]
        pixels = (np.concatenate(polygons)[:, ::-1].T - 0.5) * (window[0].step or 1) + first
        rays = np.array(
            [ndimage.map_coordinates(part, pixels, float, order=1, mode="nearest") for part in self._rays_with_margin]
        )
        low, high = depth[mask].min(), depth[mask].max()
        room = (high - low) * _OVERSHOOT + sheet.grain
        flat = sheet.flat(self._points(rays, np.clip(self._depth_on(sheet, rays), low - room, high + room)))
        ring_of = np.repeat(range(len(rings)), [len(polygon) for polygon in polygons])
        return _enclosed(sheet, shapely.linearrings(flat, indices=ring_of), contours.areas[rings] > 0)

    def _depth_on(self, sheet: Sheet, rays: Array) -> Array:
        """Infinite beyond the plane's horizon."""
        x, y, z = levels(self.scene, sheet.plane.centroid[None], sheet.plane.normal[None])[0]
        nearness = x * rays[0] + y * rays[1] + z * rays[2]
        with np.errstate(divide="ignore"):
            return 1 / np.maximum(nearness, 0) if self.central else -nearness

    def _points(self, rays: Array, depth: Array) -> Array:
        points = rays * depth if self.central else np.array([rays[0], rays[1], depth])
        return points.T @ self._pose[:3, :3].T + self._pose[:3, 3]


def _enclosed(sheet: Sheet, rings: Any, outer: Array) -> Region:
    """A hole is cut only from shells that are larger, since an island may lie inside it."""
    areas = mended(shapely.polygons(rings))
    holes, pieces = shapely.STRtree(areas[~outer]), []
    for shell in areas[outer]:
        near = holes.geometries[holes.query(shell)]
        pieces.append(sheet.minus(shell, sheet.union(near[shapely.area(near) < shell.area])))
    return sheet.union(pieces)


def mended(region: Region) -> Region:
    return shapely.make_valid(region, method="structure", keep_collapsed=False)


def _areas(region: Region) -> Region:
    """Without the lines and points that cutting leaves."""
    if region.geom_type in ("Polygon", "MultiPolygon"):
        return region
    return shapely.MultiPolygon(parts(region))


def parts(region: Region) -> list[Region]:
    return [part for part in shapely.get_parts(shapely.get_parts(region)) if part.area > 0]
