"""Filters that keep planes of any slope, and jumps, as they are."""

from gpurange_kernels.grid import Grid
from gpurange_kernels.margins import fill_margin, inside
from gpurange_kernels.noise import depth_ratio, variance_at
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import MARGIN, NAN, Images, cells, pick, pixels, sqrt, unroll
from gpurange_kernels.runtime.records import In, Out
from gpurange_kernels.segment_parameters import OUTLIER, SPIKE

_LINES = ((0, 1), (1, 0), (1, 1), (1, -1))


def remove_spikes(grid: In[Grid], cleaned: Out[Images]) -> None:
    """Drop a pixel that lies far beyond all but two of its neighbours, and farther than noise explains.

    A face's corner has three neighbours on the face, and a ridge's crest lies in line with two.
    """
    rows, cols = inside(cleaned)
    for f, row, col in cells(len(cleaned), rows + 1, cols):
        if row == rows:
            fill_margin(cleaned, f, (rows, cols), col, cols, NAN)
        else:
            cleaned[f, MARGIN + row, MARGIN + col] = _unless_spike(grid, f, MARGIN + row, MARGIN + col)


def replace_spikes(grid: In[Grid], substitutes: In[Images], cleaned: Out[Images]) -> None:
    """`remove_spikes`, for pixels that are labelled already and so must keep a depth. The margin is left alone."""
    for f, y, x in pixels(cleaned):
        z = _unless_spike(grid, f, y, x)
        cleaned[f, y, x] = pick(is_number(z), z, substitutes[f, y, x])


def _unless_spike(grid: Grid, f: int, y: int, x: int) -> float:
    z = grid.depth[f, y, x]
    limit = SPIKE * sqrt(variance_at(grid.noise[f], depth_ratio(grid.noise[f], z)))
    farther, nearer, in_line = 0.0, 0.0, False
    for dy, dx in unroll(_LINES):
        one, other = grid.depth[f, y + dy, x + dx] - z, grid.depth[f, y - dy, x - dx] - z
        farther += pick(one > limit, 1.0, 0.0) + pick(other > limit, 1.0, 0.0)
        nearer += pick(one < -limit, 1.0, 0.0) + pick(other < -limit, 1.0, 0.0)
        in_line = in_line | (abs(one + other) < limit)
    return pick(in_line | (max(farther, nearer) < 6.0), z, NAN)


def smooth_within_noise(grid: In[Grid], smoothed: Out[Images]) -> None:
    """Average each pixel with those opposite pairs of neighbours that lie in line with it."""
    rows, cols = inside(smoothed)
    for f, row, col in cells(len(smoothed), rows + 1, cols):
        if row == rows:
            fill_margin(smoothed, f, (rows, cols), col, cols, NAN)
        else:
            smoothed[f, MARGIN + row, MARGIN + col] = _mean_in_line(grid, f, MARGIN + row, MARGIN + col)


def _mean_in_line(grid: Grid, f: int, y: int, x: int) -> float:
    z = grid.depth[f, y, x]
    limit = OUTLIER * variance_at(grid.noise[f], depth_ratio(grid.noise[f], z))
    total, count = 0.0, 1.0
    for dy, dx in unroll(_LINES):
        bend = (grid.depth[f, y + dy, x + dx] - z) + (grid.depth[f, y - dy, x - dx] - z)
        straight = bend * bend < limit
        total += pick(straight, bend, 0.0)
        count += pick(straight, 2.0, 0.0)
    return z + total / count
