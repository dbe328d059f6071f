"""From stored samples to depths, and from depths to points in the sensor's frame (x right, y down, z away).

`rays` is (1 or frames, 3, rows, cols). Under a central projection a point is depth * ray; under a parallel one it
is (ray x, ray y, depth). Where a ray is a term for its column plus a term for its row, as for an undistorted camera
or a height map, `rays` has just two rows, which hold those terms: most kernels would otherwise wait on memory for it.
"""

from typing import Annotated

from gpurange_kernels.margins import fill_margin
from gpurange_kernels.runtime.language import INF, MARGIN, NAN, Array, Images, Vector, cells, f32, pick, pixels, sqrt
from gpurange_kernels.runtime.records import Axes, In, Out
from gpurange_kernels.vectors import VectorImages

Rays = Annotated[Array, Axes("frames", 3, "rows", "cols")]
StoredImage = Annotated[Array, Axes("rows", "cols")]


def load_depth(
    samples: In[StoredImage], scale: float, lowest: float, highest: float, frame: int, depth: Out[Images]
) -> None:
    """Scale one frame's samples into the batch; those not strictly between the bounds are no return."""
    rows, cols = samples.shape
    for _, y, x in cells(1, rows + 1, cols):
        if y == rows:
            fill_margin(depth, frame, (rows, cols), x, cols, NAN)
        else:
            value = f32(samples[y, x])
            depth[frame, y + MARGIN, x + MARGIN] = pick((value > lowest) & (value < highest), value * scale, NAN)


def is_number(value: float) -> bool:
    return abs(value) < INF


def ray_at(rays: Rays, f: int, y: int, x: int) -> Vector:
    r, separable = min(f, rays.shape[0] - 1), rays.shape[2] == 2
    row, term = pick(separable, 0, y), pick(separable, y, 0)  # a full image's margin supplies a term of 0
    return (
        rays[r, 0, row, x] + rays[r, 0, 1, term],
        rays[r, 1, row, x] + rays[r, 1, 1, term],
        rays[r, 2, row, x] + rays[r, 2, 1, term],
    )


def point_at(depth: Images, rays: Rays, central: bool, f: int, y: int, x: int) -> Vector:
    """All NaN where there is no return."""
    z, ray = depth[f, y, x], ray_at(rays, f, y, x)
    reach = pick(central, z, z * 0.0 + 1.0)
    return ray[0] * reach, ray[1] * reach, ray[2] * z


def sight_line(point: Vector, central: bool) -> Vector:
    """The unit direction in which the sensor looks at a point."""
    x, y, z = point
    inverse = 1.0 / sqrt(x * x + y * y + z * z)
    return pick(central, x * inverse, 0.0), pick(central, y * inverse, 0.0), pick(central, z * inverse, 1.0)


def unproject(depth: In[Images], rays: In[Rays], central: bool, points: Out[VectorImages]) -> None:
    for f, y, x in pixels(depth):
        points[f, 0, y, x], points[f, 1, y, x], points[f, 2, y, x] = point_at(depth, rays, central, f, y, x)
