"""Pairing sample points with a posed model's samples in host stages, as ICP does on the device."""

from typing import Annotated

import numpy as np

from gpurange.recognition.sample_points import Points
from gpurange_kernels.icp import Lookup, Pair, look_up, partner
from gpurange_kernels.model_tables import OrientedPoint, Surfaces
from gpurange_kernels.poses import Pose, direction_to_model, point_to_model
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.vectors import dot, minus

Pairs = Annotated[Array, Axes("points", Pair)]
_Lookups = Annotated[Array, Axes("points", Lookup)]


def pair_points(surfaces: Surfaces, model: int, pose: Pose, points: Points, reach: float) -> tuple[Array, Pairs]:
    """The indices of the points that lie within `reach` of the model's bounding sphere, and the Pair of each.

    A model's grid is seldom in the cache. In short loops the waits for memory overlap, which is several times faster.
    """
    layout, geometry = surfaces.layout[model], surfaces.geometry[model]
    near, count = np.empty(len(points), np.int64), 0
    for i in range(len(points)):
        offset = minus(points[i].point, pose.origin)
        near[count] = i
        count += dot(offset, offset) < (geometry.radius + reach) ** 2
    pairs: Pairs = np.empty((count, width(Pair)), np.float32)
    lookups: _Lookups = np.empty((count, width(Lookup)), np.int32)
    for i in range(count):
        sample = points[near[i]]
        scan = OrientedPoint(point_to_model(pose, sample.point), direction_to_model(pose, sample.normal))
        pairs[i].scan, lookups[i] = scan, look_up(layout, geometry, scan, sample.on_outline > 0.0)
    grid, samples, rows = surfaces.grid, surfaces.samples, np.empty(count, np.int64)
    for i in range(count):
        rows[i] = partner(grid, samples, layout.first_sample, lookups[i], pairs[i].scan.normal)
    for i in range(count):
        pairs[i].model = samples[rows[i]]
    return near[:count], pairs
