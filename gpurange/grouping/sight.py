"""A scan on the host, in the sensor's frame, as the compiled stages of grouping read it."""

from collections.abc import Hashable
from typing import NamedTuple, cast

import numpy as np

from gpurange.geometry.projections import Projection
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.device import CPU, to_host
from gpurange_kernels.runtime.language import MARGIN, Array, Vector


class Sight(NamedTuple):
    labels: Array
    depth: Array
    """(1, rows, cols) with a margin, NaN where there is no return."""
    rays: Array
    """(rows, cols, 3) with a margin, over which they carry on evenly."""
    central: bool

    @classmethod
    def of(cls, scene: Scene) -> "Sight":
        projection = cast(Hashable, scene.image.projection)
        frames, rays = Frames([scene.image], scene.config, CPU), _rays(projection, scene.image.shape)
        return cls(np.ascontiguousarray(scene.labels, np.int32), frames.depth, rays, frames.central)


@cached_per_sensor
def _rays(projection: Projection, shape: tuple[int, int]) -> Array:
    rays = np.ascontiguousarray(np.moveaxis(to_host(projection.rays(shape)), 0, 2))  # a pixel's in one cache line
    return np.pad(rays, ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)), "reflect", reflect_type="odd")


def depth_at(depth: Array, row: int, col: int) -> float:
    return np.float64(depth[0, np.uintp(row + MARGIN), np.uintp(col + MARGIN)])


def ray_at(rays: Array, row: int, col: int) -> Vector:
    y, x = np.uintp(row + MARGIN), np.uintp(col + MARGIN)
    return np.float64(rays[y, x, 0]), np.float64(rays[y, x, 1]), np.float64(rays[y, x, 2])


def point_on(ray: Vector, depth: float, central: bool) -> Vector:
    reach = depth if central else 1.0
    return ray[0] * reach, ray[1] * reach, ray[2] * depth
