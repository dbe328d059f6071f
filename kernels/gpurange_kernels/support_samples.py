"""A coarse grid of each frame's returns, from which the host fits the support."""

from typing import Annotated, NamedTuple

from gpurange_kernels.foreground import Scans
from gpurange_kernels.points import is_number, ray_at
from gpurange_kernels.runtime.language import INF, MARGIN, Array, Vector, cells, f32, i32, pick
from gpurange_kernels.runtime.records import Axes, In, Out

WIDEST_DROPOUT = 2
"""Pixels. A surface goes on across so many missing returns, as a face does."""


class Sample(NamedTuple):
    depth: float
    """Millimetres, or NaN."""
    ray: Vector
    label: float
    """The face that it is on, or 0."""
    row: float
    col: float
    gap_down: float
    gap_across: float
    """See `_gap_between`; toward the next sample in its column, and in its row."""


SampleGrids = Annotated[Array, Axes("frames", "sample_rows", "sample_cols", Sample)]


def _pixel_of(scans: Scans, f: int, i: int, j: int, down: int, across: int) -> tuple[int, int]:
    """Of sample (i, j): the middle of its block of pixels, or the first return near that. A dark belt gives few."""
    top, left = i32(i * down + down // 2), i32(j * across + across // 2)
    for dy in range(WIDEST_DROPOUT + 1):
        for dx in range(WIDEST_DROPOUT + 1):
            if is_number(scans.depth[f, top + dy + MARGIN, left + dx + MARGIN]):
                return i32(top + dy), i32(left + dx)
    return top, left


def _gap_between(scans: Scans, f: int, start: tuple[int, int], end: tuple[int, int], dy: int, dx: int) -> float:
    """By how many millimetres the scan is deeper between two samples than at both, over more than a dropout's width.

    It is infinite across missing returns. Two samples on one face have no gap between them.
    """
    y, x = start
    label, gap = scans.labels[f, y, x], 0.0
    if label > 0 and label == scans.labels[f, end[0], end[1]]:
        return gap
    deepest = max(scans.depth[f, y + MARGIN, x + MARGIN], scans.depth[f, end[0] + MARGIN, end[1] + MARGIN])
    for first in range(1, (end[0] - y) * dy + (end[1] - x) * dx - WIDEST_DROPOUT):
        shallowest = INF
        for step in range(first, first + WIDEST_DROPOUT + 1):
            depth = scans.depth[f, y + step * dy + MARGIN, x + step * dx + MARGIN]
            shallowest = min(shallowest, pick(is_number(depth), depth, INF))
        gap = max(gap, shallowest - deepest)
    return gap


def take_samples(scans: In[Scans], down: int, across: int, samples: Out[SampleGrids]) -> None:
    """`down` and `across` are the pixels from one sample to the next."""
    for f, i, j in cells(samples.shape[0], samples.shape[1], samples.shape[2]):
        pixel = _pixel_of(scans, f, i, j, down, across)
        below = _pixel_of(scans, f, min(i + 1, samples.shape[1] - 1), j, down, across)
        beside = _pixel_of(scans, f, i, min(j + 1, samples.shape[2] - 1), down, across)
        y, x = pixel
        samples[f, i, j] = Sample(
            depth=scans.depth[f, y + MARGIN, x + MARGIN],
            ray=ray_at(scans.rays, f, y + MARGIN, x + MARGIN),
            label=f32(scans.labels[f, y, x]),
            row=f32(y),
            col=f32(x),
            gap_down=_gap_between(scans, f, pixel, below, 1, 0),
            gap_across=_gap_between(scans, f, pixel, beside, 0, 1),
        )
