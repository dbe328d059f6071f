"""Filters that keep planes of any slope, and jumps, as they are."""

from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import depth_ratio, variance_at
from gpurange_kernels.points import Rays, is_number
from gpurange_kernels.runtime.language import INF, MARGIN, Images, cells, f32, local, pick, pixels, unroll
from gpurange_kernels.runtime.records import In, Out

_RING = tuple((dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx)
_SPIKE = 3.0  # times the range of the middle four neighbours
_STRAIGHT = 10.0**2  # variances of a pixel; its second difference has six


def remove_spikes(depth: In[Images], cleaned: Out[Images]) -> None:
    """Pull back a pixel that lies far beyond all but two of its neighbours. A face's corner has three."""
    for f, y, x in pixels(depth):
        z = depth[f, y, x]
        low, high = local(3, f32), local(3, f32)
        for k in unroll(range(3)):
            low[k], high[k] = INF, -INF
        for dy, dx in unroll(_RING):
            step = pick(is_number(depth[f, y + dy, x + dx]), depth[f, y + dy, x + dx] - z, 0.0)
            down, up = step, step
            for k in unroll(range(3)):
                low[k], down = pick(down < low[k], down, low[k]), pick(low[k] > down, low[k], down)
                high[k], up = pick(up > high[k], up, high[k]), pick(high[k] < up, high[k], up)
        pull = pick(low[2] > 0.0, low[2], pick(high[2] < 0.0, high[2], 0.0))
        cleaned[f, y, x] = z + pick(abs(pull) > _SPIKE * (high[2] - low[2]), pull, 0.0)


def smooth_within_noise(grid: In[Grid], smoothed: Out[Images]) -> None:
    """Average each pixel with those opposite pairs of neighbours that lie in line with it."""
    for f, y, x in pixels(smoothed):
        z = grid.depth[f, y, x]
        limit = _STRAIGHT * variance_at(grid.noise[f], depth_ratio(grid.noise[f], z))
        total, count = 0.0, 1.0
        for dy, dx in unroll(((0, 1), (1, 0), (1, 1), (1, -1))):
            bend = (grid.depth[f, y + dy, x + dx] - z) + (grid.depth[f, y - dy, x - dx] - z)
            straight = bend * bend < limit
            total += pick(straight, bend, 0.0)
            count += pick(straight, 2.0, 0.0)
        smoothed[f, y, x] = z + total / count


def halve_depth(grid: In[Grid], halved: Out[Images]) -> None:
    """The depth amid each 2 x 2 pixels, from those of its diagonals that cross no jump."""
    for f, row, col in cells(halved.shape[0], grid.size[0] // 2, grid.size[1] // 2):
        y, x = MARGIN + 2 * row, MARGIN + 2 * col
        total, count = 0.0, 0.0
        for k in unroll((0, 1)):
            one, other = grid.depth[f, y, x + k], grid.depth[f, y + 1, x + 1 - k]
            ratio = depth_ratio(grid.noise[f], one)
            joined = (one - other) * (one - other) < 50.0 * (
                variance_at(grid.noise[f], ratio) + 2.0 * grid.noise[f].pixel_area * ratio
            )
            total += pick(joined, one + other, 0.0)
            count += pick(joined, 2.0, 0.0)
        halved[f, MARGIN + row, MARGIN + col] = total / count


def halve_rays(rays: In[Rays], rows: int, cols: int, halved: Out[Rays]) -> None:
    """Likewise; for separable rays, `rows` is 2 and `cols` the longer side."""
    for plane, row, col in cells(3 * rays.shape[0], rows, cols):
        r, k, x, apart = plane // 3, plane % 3, MARGIN + 2 * col, pick(rays.shape[2] == 2, 0, 1)
        y = row + apart * (MARGIN + row)
        total = (rays[r, k, y, x] + rays[r, k, y, x + 1]) + (rays[r, k, y + apart, x] + rays[r, k, y + apart, x + 1])
        halved[r, k, row + apart * MARGIN, MARGIN + col] = 0.25 * total
