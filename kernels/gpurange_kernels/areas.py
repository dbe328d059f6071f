"""Surface area: smooth each patch by itself, then add two triangles a pixel (Hoffman, section 2.6)."""

from typing import Annotated, NamedTuple

from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import depth_ratio, pitch_at
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
    Images,
    Vector,
    atomic_add,
    cells,
    i64,
    pick,
    pixels,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.tiles import grid_point
from gpurange_kernels.vectors import VectorImages, cross, dot, minus, times, vector_at


class AreaSums(NamedTuple):
    area: int
    """Of the smoothed points."""
    residual: int
    """The squared distance of the measured points to them."""


AreaTables = Annotated[Array, Axes("frames", "labels", AreaSums)]
STEPS = 4096.0
"""Of fixed point, in a pixel area or a noise variance."""


def smooth_patches(labels: In[Images], depth: In[Images], smoothed: Out[Images]) -> None:
    """A 3 x 3 Gaussian made of four 1-2-1 "molecules", each used only where both its ends are in the patch."""
    for f, y, x in pixels(depth):
        label, centre = labels[f, y, x], depth[f, y, x]
        bend, weights = 0.0, 0.0
        for dy, dx, weight in unroll(((0, 1, 2.0), (1, 0, 2.0), (1, 1, 1.0), (1, -1, 1.0))):
            whole = (labels[f, y - dy, x - dx] == label) & (labels[f, y + dy, x + dx] == label)
            ends = (depth[f, y - dy, x - dx] - centre) + (depth[f, y + dy, x + dx] - centre)
            bend += pick(whole, weight * ends, 0.0)
            weights += pick(whole, 4.0 * weight, 0.0)
        smoothed[f, y, x] = centre + bend / pick(weights > 0.0, weights, 1.0)


def _half_diagonal(labels: Images, points: VectorImages, f: int, y: int, x: int, dy: int, dx: int) -> Vector:
    """From a pixel's centre to its corner. Where the patch ends, the opposite half is continued."""
    if labels[f, y + dy, x + dx] == labels[f, y, x]:
        return times(minus(vector_at(points, f, y + dy, x + dx), vector_at(points, f, y, x)), 0.5)
    if labels[f, y - dy, x - dx] == labels[f, y, x]:
        return times(minus(vector_at(points, f, y, x), vector_at(points, f, y - dy, x - dx)), 0.5)
    return 0.0, 0.0, 0.0


def _triangle(a: Vector, b: Vector, c: Vector) -> float:
    normal = cross(minus(b, a), minus(c, a))
    return 0.5 * sqrt(dot(normal, normal))


def _pixel_area(labels: Images, points: VectorImages, f: int, y: int, x: int, facing: float) -> float:
    """Where the patch is too thin to have both diagonals, the pixel is taken to be `facing` the sensor."""
    a, b = _half_diagonal(labels, points, f, y, x, -1, -1), _half_diagonal(labels, points, f, y, x, -1, 1)
    c, d = _half_diagonal(labels, points, f, y, x, 1, -1), _half_diagonal(labels, points, f, y, x, 1, 1)
    area = _triangle(a, b, c) + _triangle(b, c, d)
    return pick((dot(a, a) > 0.0) & (dot(b, b) > 0.0), area, facing)


def sum_areas(
    labels: In[Images],
    points: In[VectorImages],
    grid: In[Grid],
    normals: In[VectorImages],
    sums: InOut[AreaTables],
) -> None:
    for f, _, y in cells(labels.shape[0], 1, labels.shape[1]):
        area, residual = 0.0, 0.0
        for x in range(MARGIN, labels.shape[2] - MARGIN):
            label = labels[f, y, x]
            if label > 0:
                pitch = pitch_at(grid.noise[f], depth_ratio(grid.noise[f], grid.depth[f, y, x]))
                area += _pixel_area(labels, points, f, y, x, pitch * pitch)
                error = minus(grid_point(grid, f, y, x), vector_at(points, f, y, x))
                distance = dot(error, vector_at(normals, f, y, x))
                residual += distance * distance
                if labels[f, y, x + 1] != label:
                    atomic_add(sums[f, label].area, i64(area / grid.noise[f].pixel_area * STEPS))
                    atomic_add(sums[f, label].residual, i64(min(residual / grid.noise[f].level * STEPS, 1e16)))
                    area, residual = 0.0, 0.0
