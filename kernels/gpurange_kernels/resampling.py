"""From a scan's own grid to a coarser one, and back."""

from gpurange_kernels.components import LabelMaps
from gpurange_kernels.grid import Grid
from gpurange_kernels.margins import fill_margin
from gpurange_kernels.noise import NoiseModel, depth_ratio, variance_at
from gpurange_kernels.patches import kept_owner
from gpurange_kernels.points import Rays, is_number, ray_at
from gpurange_kernels.runtime.language import INF, MARGIN, NAN, Images, cells, f32, i32, pick, unroll
from gpurange_kernels.runtime.records import In, Out
from gpurange_kernels.segment_parameters import STEEPEST_BIN
from gpurange_kernels.tiles import TILE, PerTile
from gpurange_kernels.vectors import plus, times


def _same_surface(noise: NoiseModel, one: float, other: float, squared_pixels: float) -> bool:
    """Whether two depths, so many pixels apart, lie on one side of any jump."""
    ratio = depth_ratio(noise, one)
    limit = STEEPEST_BIN * (variance_at(noise, ratio) + squared_pixels * noise.pixel_area * ratio)
    return (one - other) * (one - other) < limit


def halve_depth(grid: In[Grid], halved: Out[Images]) -> None:
    """The depth amid each 2 x 2 pixels, from those of its diagonals that cross no jump."""
    rows, cols = grid.size[0] // 2, grid.size[1] // 2
    for f, row, col in cells(len(halved), rows + 1, cols):
        if row == rows:
            fill_margin(halved, f, (rows, cols), col, cols, NAN)
        else:
            y, x = MARGIN + 2 * row, MARGIN + 2 * col
            total, count = 0.0, 0.0
            for k in unroll((0, 1)):
                one, other = grid.depth[f, y, x + k], grid.depth[f, y + 1, x + 1 - k]
                joined = _same_surface(grid.noise[f], one, other, 2.0)
                total += pick(joined, one + other, 0.0)
                count += pick(joined, 2.0, 0.0)
            halved[f, MARGIN + row, MARGIN + col] = total / count


def bin_returns(
    grid: In[Grid], bin_size: tuple[int, int], reach: tuple[int, int], depth: Out[Images], rays: Out[Rays]
) -> None:
    """Average the returns of each bin that lie on the surface of its most central one.

    The mean gets a ray of its own, so it stays on the surface however the returns are spread. An empty bin takes the
    nearest return within `reach` rows and columns of it.
    """
    tall, wide = bin_size
    for f, row, col in cells(depth.shape[0], (grid.size[0] + tall - 1) // tall, (grid.size[1] + wide - 1) // wide):
        top, left = MARGIN + row * tall, MARGIN + col * wide
        bottom, right = min(top + tall, MARGIN + grid.size[0]), min(left + wide, MARGIN + grid.size[1])
        y, x = _central_return(grid.depth, f, (top, bottom), (left, right))
        if not is_number(grid.depth[f, y, x]):
            y, x = _central_return(
                grid.depth, f, (top - reach[0], bottom + reach[0]), (left - reach[1], right + reach[1])
            )
            top, bottom, left, right = y, y + 1, x, x + 1
        centre, ray = grid.depth[f, y, x], ray_at(grid.rays, f, y, x)
        count, rise, weight, turn = 0.0, 0.0, 0.0, (0.0, 0.0, 0.0)
        for v in range(top, bottom):
            for u in range(left, right):
                z, other = grid.depth[f, v, u], ray_at(grid.rays, f, v, u)
                if _same_surface(grid.noise[f], centre, z, f32((v - y) * (v - y) + (u - x) * (u - x))):
                    share = pick(grid.central, z, 1.0)
                    count, rise, weight = count + 1.0, rise + (z - centre), weight + share
                    turn = plus(turn, times((other[0] - ray[0], other[1] - ray[1], other[2] - ray[2]), share))
        depth[f, MARGIN + row, MARGIN + col] = pick(count > 0.0, centre + rise / count, NAN)
        mean = plus(ray, times(turn, pick(count > 0.0, 1.0 / weight, 0.0)))
        for k in unroll(range(3)):
            rays[f, k, MARGIN + row, MARGIN + col] = mean[k]


def _central_return(depth: Images, f: int, rows: tuple[int, int], cols: tuple[int, int]) -> tuple[int, int]:
    """The row and column of the return nearest to the middle of these ranges; with none, of the middle itself."""
    (top, bottom), (left, right) = rows, cols
    nearest, y, x = INF, (top + bottom) // 2, (left + right) // 2
    for v in range(top, bottom):
        for u in range(left, right):
            off_centre = f32(abs(2 * v + 1 - top - bottom) + abs(2 * u + 1 - left - right))
            if is_number(depth[f, v, u]) and off_centre < nearest:
                nearest, y, x = off_centre, v, u
    return y, x


def _binned(pixel: int, size: int) -> int:
    """pixel // size, by a product, which vectorises."""
    return i32((f32(max(pixel, 0)) + 0.5) * (1.0 / f32(size)))


def enlarge_owners(
    labels: In[Images], owners: In[PerTile], kept: In[LabelMaps], bin_size: tuple[int, int], enlarged: Out[PerTile]
) -> None:
    """Give each tile of the scan to the patch that labels its middle on the coarse grid, or else owns it there."""
    tall, wide = bin_size
    for f, ty, tx in cells(enlarged.shape[0], enlarged.shape[1], enlarged.shape[2]):
        y = min(MARGIN + _binned(TILE * ty + TILE // 2 - MARGIN, tall), labels.shape[1] - 1)
        x = min(MARGIN + _binned(TILE * tx + TILE // 2 - MARGIN, wide), labels.shape[2] - 1)
        label = labels[f, y, x]
        enlarged[f, ty, tx] = label if kept[f, label] > 0 else kept_owner(labels, owners, kept, f, y // TILE, x // TILE)
