"""A coarse grid of a scan's returns, on the host. The support is fitted to these."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.robust import quantile
from gpurange_kernels.foreground import Scans
from gpurange_kernels.runtime.device import Device, borrowing
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import width
from gpurange_kernels.support_samples import Sample, SampleGrids, take_samples
from gpurange_kernels.vectors import dot, minus


class SampledBatch(NamedTuple):
    grids: SampleGrids
    strides: tuple[int, int]
    """Sample (i, j) is at or just after pixel (i, j) * strides + strides // 2."""
    central: bool


class Samples(NamedTuple):
    """Of one frame. Each array is (sample rows, sample columns, ...)."""

    points: Array
    """Millimetres in the sensor's frame, with a profiler's shake taken out; NaN where there is no return."""
    depths: Array
    rays: Array
    labels: Array
    """The face that each is on, or 0."""
    rows: Array
    cols: Array
    """Each one's pixel."""
    gaps: Array
    """Toward the next sample down, and across: by how much the scan is deeper between the two than at both."""
    strides: tuple[int, int]


def sample_batch(scans: Scans, most: int, device: Device) -> SampledBatch:
    """Queue the sampling of a batch, at most `most` along each side. The grids are on the device."""
    count, rows, cols = scans.labels.shape
    down, across = -(-rows // most), -(-cols // most)
    shape = -(-(rows - down // 2) // down), -(-(cols - across // 2) // across)
    grids = device.empty((count, *shape, width(Sample)), np.float32)
    device.run(take_samples, scans, down, across, grids)
    return SampledBatch(grids, (down, across), scans.central)


def samples_of(batch: SampledBatch, f: int, shake: Array) -> Samples:
    """`shake` is each row's height, which is taken out."""
    _, rows, cols, _ = batch.grids.shape
    points, rays = np.empty((rows, cols, 3)), np.empty((rows, cols, 3), np.float32)
    depths, gaps = np.empty((rows, cols), np.float32), np.empty((rows, cols, 2), np.float32)
    labels = np.empty((rows, cols), np.int32)
    pixel_rows, pixel_cols = np.empty((rows, cols), np.int32), np.empty((rows, cols), np.int32)
    for i in range(rows):
        for j in range(cols):
            sample = batch.grids[f, i, j]
            depths[i, j] = depth = np.float64(sample.depth) + shake[int(sample.row)]
            reach = depth if batch.central else depth * 0 + 1
            x, y, z = sample.ray
            rays[i, j, 0], rays[i, j, 1], rays[i, j, 2] = x, y, z
            points[i, j, 0], points[i, j, 1], points[i, j, 2] = x * reach, y * reach, z * depth
            labels[i, j], pixel_rows[i, j], pixel_cols[i, j] = sample.label, sample.row, sample.col
            gaps[i, j, 0], gaps[i, j, 1] = sample.gap_down, sample.gap_across
    return Samples(points, depths, rays, labels, pixel_rows, pixel_cols, gaps, batch.strides)


@borrowing
def point_of(samples: Samples, i: int, j: int) -> Vector:
    return samples.points[i, j, 0], samples.points[i, j, 1], samples.points[i, j, 2]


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
