"""A coarse grid of a scan's returns, on the host. The support is fitted to these."""

from typing import NamedTuple

import numpy as np

from gpurange.image import RangeImage
from gpurange.recognition.foreground.robust import quantile
from gpurange_kernels.runtime.device import borrowing, host, to_host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import dot, minus

WIDEST_DROPOUT = 2
"""Pixels. A surface goes on across so many missing returns, as a face does."""


class StoredDepths(NamedTuple):
    """A scan's depths as they are stored."""

    values: Array
    scale: float
    lowest: float
    highest: float
    """A value is a return only between these two."""

    @classmethod
    def of(cls, image: RangeImage) -> "StoredDepths":
        return cls(to_host(image.samples), float(image.scale), *image.sample_bounds)


class Samples(NamedTuple):
    """Each array is (sample rows, sample columns, ...)."""

    points: Array
    """Millimetres in the sensor's frame, with a profiler's shake taken out; NaN where there is no return."""
    depths: Array
    rays: Array
    labels: Array
    """The face that each is on, or 0."""
    rows: Array
    cols: Array
    """Each one's pixel."""
    strides: tuple[int, int]
    """Sample (i, j) is at or just after pixel (i, j) * strides + strides // 2."""


@borrowing
def depth_at(scan: StoredDepths, y: int, x: int) -> float:
    """Millimetres, or NaN."""
    value = scan.values[y, x]
    return value * scan.scale if scan.lowest < value < scan.highest else np.nan


@borrowing
def point_of(samples: Samples, i: int, j: int) -> Vector:
    return samples.points[i, j, 0], samples.points[i, j, 1], samples.points[i, j, 2]


@borrowing
def _first_return(scan: StoredDepths, top: int, left: int) -> tuple[int, int]:
    """A pixel with a return near this one, if there is any: a dark belt gives few."""
    rows, cols = scan.values.shape
    for y in range(top, min(top + WIDEST_DROPOUT + 1, rows)):
        for x in range(left, min(left + WIDEST_DROPOUT + 1, cols)):
            if scan.lowest < scan.values[y, x] < scan.highest:
                return y, x
    return top, left


@host
def take_samples(scan: StoredDepths, rays: Array, central: bool, labels: Array, shake: Array, most: int) -> Samples:
    """At most `most` along each side. `shake` is each row's height, which is taken out."""
    rows, cols = scan.values.shape
    down, across = -(-rows // most), -(-cols // most)
    shape = -(-(rows - down // 2) // down), -(-(cols - across // 2) // across)
    points, faces = np.empty((shape[0], shape[1], 3)), np.empty(shape, np.int32)
    depths, sample_rays = np.empty(shape, np.float32), np.empty((shape[0], shape[1], 3), np.float32)
    sample_rows, sample_cols = np.empty(shape, np.int32), np.empty(shape, np.int32)
    for i in range(shape[0]):
        for j in range(shape[1]):
            y, x = _first_return(scan, i * down + down // 2, j * across + across // 2)
            depths[i, j] = depth = depth_at(scan, y, x) + shake[y]
            for axis in range(3):
                sample_rays[i, j, axis] = rays[axis, y, x]
            reach = depth if central else depth * 0 + 1
            points[i, j, 0], points[i, j, 1] = rays[0, y, x] * reach, rays[1, y, x] * reach
            points[i, j, 2] = rays[2, y, x] * depth
            faces[i, j], sample_rows[i, j], sample_cols[i, j] = labels[y, x], y, x
    return Samples(points, depths, sample_rays, faces, sample_rows, sample_cols, (down, across))


def spacing_of(samples: Samples) -> float:
    """The least of the median distances between neighbouring samples, along the middle column and row; or 0."""
    rows, cols = samples.labels.shape
    down, across = np.full(rows, np.nan, np.float32), np.full(cols, np.nan, np.float32)
    for i in range(1, rows):
        step = minus(point_of(samples, i, cols // 2), point_of(samples, i - 1, cols // 2))
        down[i] = np.sqrt(dot(step, step))
    for j in range(1, cols):
        step = minus(point_of(samples, rows // 2, j), point_of(samples, rows // 2, j - 1))
        across[j] = np.sqrt(dot(step, step))
    return np.nan_to_num(min(quantile(down, 0.5), quantile(across, 0.5)))


def extents(samples: Samples, groups: Array, count: int) -> Array:
    """Nearly the greatest distance between two samples of each of `count` groups. A negative group is none."""
    ends, farthest, lengths = np.full((count, 3), np.nan), np.empty((count, 3)), np.zeros(count)
    for _ in range(2):  # from any sample to the one farthest from it, and from that to the farthest again
        for i in range(groups.shape[0]):
            for j in range(groups.shape[1]):
                group, (x, y, z) = groups[i, j], point_of(samples, i, j)
                if group < 0:
                    continue
                if np.isnan(ends[group, 0]):
                    ends[group, 0], ends[group, 1], ends[group, 2] = x, y, z
                squared = (x - ends[group, 0]) ** 2 + (y - ends[group, 1]) ** 2 + (z - ends[group, 2]) ** 2
                if squared >= lengths[group] ** 2 * (1 - 1e-12):
                    lengths[group] = np.sqrt(squared)
                    farthest[group, 0], farthest[group, 1], farthest[group, 2] = x, y, z
        ends, farthest = farthest, ends
    return lengths


def enclosed_by(members: Array) -> Array:
    """The samples that lie between two members in their row or in their column."""
    enclosed = np.zeros(members.shape, np.bool_)
    last_in_column = np.full(members.shape[1], members.shape[0])
    for i in range(members.shape[0]):
        last_in_row = members.shape[1]
        for j in range(members.shape[1]):
            if members[i, j]:
                for between in range(last_in_row + 1, j):
                    enclosed[i, between] = True
                for between in range(last_in_column[j] + 1, i):
                    enclosed[between, j] = True
                last_in_row, last_in_column[j] = j, i
    return enclosed
