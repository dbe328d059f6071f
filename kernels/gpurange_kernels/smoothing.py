"""Nearest-neighbour smoothing, which lowers noise and keeps edges (Hoffman, section 2.2)."""

import numpy as np

from gpurange_kernels.margins import fill_margin, inside
from gpurange_kernels.runtime.language import MARGIN, NAN, Images, cells, local, pick, unroll
from gpurange_kernels.runtime.records import In, Out

_RING = tuple(enumerate((dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx))
_SORTING_NETWORK = (
    *((0, 2), (1, 3), (4, 6), (5, 7), (0, 4), (1, 5), (2, 6), (3, 7), (0, 1), (2, 3)),
    *((4, 5), (6, 7), (2, 4), (3, 5), (1, 4), (3, 6), (1, 2), (5, 6)),
)
"""For eight values, but that it leaves the middle two in either order."""
TIE = 1 / 64
"""Steps up and down that match this closely are a tie. On a clean slope, rounding would otherwise pick the side."""


def _nearer(below: float, above: float) -> float:
    """Of two ordered steps, the one nearer to zero; their mean if they tie."""
    lean = below + above
    return pick(abs(lean) < TIE * above, 0.5 * lean, pick(lean > 0.0, below, above))


def smooth(depth: In[Images], smoothed: Out[Images]) -> None:
    """Replace each depth by the mean of the five of its eight neighbours that are nearest to it.

    The pixel stands in for a neighbour with no return, so that at an outline the five need not reach across a jump.
    """
    rows, cols = inside(smoothed)
    for f, pair, col in cells(len(smoothed), rows // 2 + 1, cols):
        if 2 * pair == rows:
            fill_margin(smoothed, f, (rows, cols), col, cols, NAN)
        else:
            for k in unroll((0, 1)):  # two rows share their loads, and fill each other's waits
                y = MARGIN + 2 * pair + k
                smoothed[f, y, MARGIN + col] = _mean(depth, f, y, MARGIN + col)


def _mean(depth: Images, f: int, y: int, x: int) -> float:
    centre, steps = depth[f, y, x], local(8, np.float32)
    for i, (dy, dx) in unroll(_RING):
        beside = depth[f, y + dy, x + dx]
        steps[i] = pick(beside == beside, beside - centre, 0.0)
    for i, j in unroll(_SORTING_NETWORK):
        a, b = steps[i], steps[j]
        steps[i], steps[j] = pick(a < b, a, b), pick(b < a, a, b)
    # The five nearest are consecutive in sorted order: 3 and 4, and one each of (0, 5), (1, 6) and (2, 7).
    total = steps[3] + steps[4]
    for i in unroll(range(3)):
        total += _nearer(steps[i], steps[i + 5])
    return centre + 0.2 * total
