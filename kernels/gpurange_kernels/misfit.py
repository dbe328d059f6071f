"""How badly each of many drawn poses of a model fits one window of a scan."""

from typing import Annotated

from gpurange_kernels.nominal import Windows, screen_cell
from gpurange_kernels.raster import EMPTY, Buffers, ViewOptics, Views
from gpurange_kernels.runtime.language import INF, MARGIN, Array, block_sum, blocks, f32, i32, lanes, pick
from gpurange_kernels.runtime.records import Axes, In, Out

WHOLE_PIXEL = 256
"""The misfit of a pixel that no rounding of a rim can explain."""
_NEAR_MISS = 0.125  # of that, for one that the next pixel's depth would explain


def _drawn_depth(optics: ViewOptics, level: int) -> float:
    return pick(level == EMPTY, INF, f32(level) / optics.gain + optics.near)


def _share(gap: float, tolerance: float) -> float:
    """0 within half the tolerance, rising to 1 at one and a half."""
    return min(max(gap / tolerance - 0.5, 0.0), 1.0)


def sum_misfits(
    window: In[Windows],
    views: In[Views],
    levels: In[Buffers],
    tolerance: float,
    misfits: Out[Annotated[Array, Axes("views")]],
) -> None:
    """`window` is a stack of one. What hides the part, and what lies beside it, counts for nothing."""
    for index in blocks(len(misfits)):
        view, optics, mine = views.layout[index], views.optics[index], 0
        for row in lanes(i32(window.sampling[0].rows)):
            for x in range(MARGIN, MARGIN + i32(window.sampling[0].cols)):
                ray, own = window.rays[0, row + MARGIN, x].numbers, window.own[0, row + MARGIN, x] > 0
                seen, cell = window.depth[0, row + MARGIN, x] * ray[2], screen_cell(view, optics, ray)
                if cell > view.cols and cell < (view.rows - 1) * view.cols - 1 and seen == seen:
                    drawn = _drawn_depth(optics, levels[view.first_pixel + cell])
                    plain = _share(pick(own, abs(seen - drawn), seen - drawn), tolerance)
                    if plain > 0.0:
                        nearest, farthest = INF, -INF
                        for k in range(9):
                            level = levels[view.first_pixel + cell + (k // 3 - 1) * view.cols + k % 3 - 1]
                            nearest = min(nearest, _drawn_depth(optics, level))
                            farthest = max(farthest, _drawn_depth(optics, level))
                        beyond = _share(max(pick(own, nearest - seen, 0.0), seen - farthest), tolerance)
                        mine += i32(f32(WHOLE_PIXEL) * max(beyond, _NEAR_MISS * plain))
        total = block_sum(mine)
        for _ in lanes(1):
            misfits[index] = total
