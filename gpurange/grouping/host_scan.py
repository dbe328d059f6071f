"""A scan on the host, in the sensor's frame, as the compiled stages of grouping read it."""

from typing import Annotated, NamedTuple

import numpy as np

from gpurange.geometry.contours import Image, Pixel
from gpurange.geometry.projections import Projection
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.device import CPU, to_host
from gpurange_kernels.runtime.language import MARGIN, Array, Images, Vector
from gpurange_kernels.runtime.records import Axes

ViewRays = Annotated[Array, Axes("rows", "cols", 3)]


class HostScan(NamedTuple):
    labels: Image
    depth: Images
    """One frame with a margin, NaN where there is no return."""
    view_rays: ViewRays
    """Each pixel's line of sight, extrapolated over a margin."""
    central: bool
    """Whether the lines of sight pass through one point. Otherwise they are parallel."""

    @classmethod
    def of(cls, scene: Scene) -> "HostScan":
        frames = Frames([scene.image], scene.config, CPU)
        view_rays = _padded_rays(scene.image.projection, scene.image.shape)
        return cls(np.ascontiguousarray(scene.labels, np.int32), frames.depth, view_rays, frames.central)


@cached_per_sensor
def _padded_rays(projection: Projection, shape: tuple[int, int]) -> Array:
    rays = np.ascontiguousarray(np.moveaxis(to_host(projection.rays(shape)), 0, 2))  # a pixel's in one cache line
    return np.pad(rays, ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)), "reflect", reflect_type="odd")


def depth_at(depth: Images, pixel: Pixel) -> float:
    return np.float64(depth[0, np.uintp(pixel.row + MARGIN), np.uintp(pixel.col + MARGIN)])


def view_ray_at(view_rays: ViewRays, pixel: Pixel) -> Vector:
    y, x = np.uintp(pixel.row + MARGIN), np.uintp(pixel.col + MARGIN)
    return np.float64(view_rays[y, x, 0]), np.float64(view_rays[y, x, 1]), np.float64(view_rays[y, x, 2])


def back_projected(view_ray: Vector, depth: float, central: bool) -> Vector:
    """The point at a depth on a line of sight. Of a parallel sensor's ray, x and y are a position."""
    scale = depth if central else 1.0
    return view_ray[0] * scale, view_ray[1] * scale, view_ray[2] * depth
