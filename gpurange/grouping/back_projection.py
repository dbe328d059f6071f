"""From regions of the image to polygons on a plane: what was measured of a surface, and what was seen through it."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy import ndimage

from gpurange.geometry.contours import trace_contours
from gpurange.geometry.pixel_boxes import Box
from gpurange.geometry.projections import points_on_rays
from gpurange.grouping import parameters
from gpurange.grouping.host_scan import HostScan
from gpurange.grouping.planar_surfaces import Geometry, PlanarSurface, made_valid
from gpurange.grouping.planes import Planes, disparity_planes, pitch_at, view_of
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import MARGIN, Array


class _Residuals(NamedTuple):
    """A plane against the scan, over a window of the image."""

    plane_depth: Array
    sigmas_behind: Array
    """How far each return lies behind the plane."""


class BackProjector:
    """Projects regions of one scan along its lines of sight onto planes."""

    def __init__(self, scene: Scene) -> None:
        scan, (rows, cols) = HostScan.of(scene), scene.image.shape
        inside = np.s_[..., MARGIN : MARGIN + rows, MARGIN : MARGIN + cols]
        self.scene, self.central, self._pose = scene, scan.central, scene.image.pose
        self._rays_with_margin = np.moveaxis(scan.view_rays, 2, 0).copy()
        self.rays, self.depth = self._rays_with_margin[inside], scan.depth[0][inside]
        self._windows = ndimage.find_objects(scene.labels)

    def surface(self, faces: tuple[int, ...], plane: Planes) -> PlanarSurface:
        """With the area that its faces cover."""
        view = view_of(self.scene, plane.centroid[None], plane.normal[None])
        pitch = pitch_at(self.scene, view.distance[0])
        pixel_size = pitch / np.sqrt(view.cosine[0])  # the side of a square as large as a pixel's footprint
        surface = PlanarSurface(faces, plane, resolution=float(np.hypot(pixel_size, plane.noise)))
        surface.measured = surface.union([self._measured(surface, label) for label in faces])
        return surface

    def free_space(self, surface: PlanarSurface, within: Geometry) -> Geometry:
        """Where the sensor saw something behind the plane, so that there is no surface."""
        stride = int(np.ceil(np.sqrt(self.depth.size / parameters.MAX_FREE_SPACE_SAMPLES)))
        window = np.s_[0::stride, 0::stride]
        plane_depth, sigmas_behind = self._residuals(surface, window)
        free = sigmas_behind > parameters.OFF_PLANE_SIGMAS
        points = surface.to_2d(self._points(self.rays[:, *window][:, free], plane_depth[free]))
        margin = parameters.FREE_SPACE_MARGIN * stride * surface.resolution
        low, high = np.reshape(within.bounds, (2, 2)) + np.array([[-margin], [margin]])
        free[free] = ((points > low) & (points < high)).all(1)
        return self._back_projected(surface, free, window, plane_depth)

    def _measured(self, surface: PlanarSurface, label: int) -> Geometry:
        """A face, less any patch of it that is far from the plane, where the sensor did not see the plane at all."""
        window = self._windows[label - 1]
        plane_depth, sigmas_behind = self._residuals(surface, window)
        off_plane = ndimage.binary_opening(np.abs(sigmas_behind) > parameters.OFF_PLANE_SIGMAS, np.ones((2, 2)))
        mask = (self.scene.labels[window] == label) & ~off_plane & np.isfinite(plane_depth)
        return self._back_projected(surface, mask, window, plane_depth)

    def _residuals(self, surface: PlanarSurface, window: Box) -> _Residuals:
        plane, measured = surface.plane, self.depth[window]
        plane_depth = self._plane_depth(surface, self.rays[:, *window])
        view = view_of(self.scene, plane.centroid[None], plane.normal[None])
        # The plane's error is known at its centroid, and grows with the noise where it is farther away.
        growth = np.maximum(np.minimum(plane_depth, measured) / view.distance[0], 1) ** self.scene.noise.power
        sigma = np.maximum(plane.tolerance, plane.rms) * growth
        return _Residuals(plane_depth, (measured - plane_depth) * view.cosine[0] / sigma)

    def _back_projected(self, surface: PlanarSurface, mask: Array, window: Box, plane_depth: Array) -> Geometry:
        """The region that a mask over the window covers on the surface."""
        contours = trace_contours(mask.astype(np.int32))
        rings = np.flatnonzero(np.abs(contours.areas) > parameters.MAX_SPECK_PIXELS).tolist()
        if not rings:
            return shapely.Polygon()
        polygons = [contours.polygon(ring) for ring in rings]
        origin, stride = [[side.start + MARGIN] for side in window], window[0].step or 1
        pixels = (np.concatenate(polygons)[:, ::-1].T - 0.5) * stride + origin  # a corner is half a pixel off centre
        rays = np.array(
            [ndimage.map_coordinates(part, pixels, float, order=1, mode="nearest") for part in self._rays_with_margin]
        )
        nearest, farthest = plane_depth[mask].min(), plane_depth[mask].max()
        overshoot = (farthest - nearest) * parameters.DEPTH_OVERSHOOT + surface.resolution
        depth = np.clip(self._plane_depth(surface, rays), nearest - overshoot, farthest + overshoot)
        ring_of_vertex = np.repeat(range(len(rings)), [len(polygon) for polygon in polygons])
        on_plane = shapely.linearrings(surface.to_2d(self._points(rays, depth)), indices=ring_of_vertex)
        return _enclosed(surface, on_plane, is_outer=contours.areas[rings] > 0)

    def _plane_depth(self, surface: PlanarSurface, rays: Array) -> Array:
        """Infinite beyond the plane's horizon."""
        x, y, z = disparity_planes(self.scene, surface.plane.centroid[None], surface.plane.normal[None])[0]
        disparity = x * rays[0] + y * rays[1] + z * rays[2]
        with np.errstate(divide="ignore"):
            return 1 / np.maximum(disparity, 0) if self.central else -disparity

    def _points(self, rays: Array, depth: Array) -> Array:
        return points_on_rays(rays, self.central, depth).T @ self._pose[:3, :3].T + self._pose[:3, 3]


def _enclosed(surface: PlanarSurface, rings: Any, is_outer: Array) -> Geometry:
    """A hole is cut only from shells that are larger, since an island may lie inside it."""
    polygons = made_valid(shapely.polygons(rings))
    holes, pieces = shapely.STRtree(polygons[~is_outer]), []
    for shell in polygons[is_outer]:
        near = holes.geometries[holes.query(shell)]
        pieces.append(surface.difference(shell, surface.union(near[shapely.area(near) < shell.area])))
    return surface.union(pieces)
