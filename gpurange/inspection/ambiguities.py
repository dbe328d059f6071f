"""Where a scan cannot tell a defect from something else: next to another object, and on a support that is black."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from gpurange.inspection import parameters
from gpurange.inspection.comparison import Comparison, PlacedPart
from gpurange.inspection.windows import Window
from gpurange.recognition.silhouettes import Region, mask_in
from gpurange_kernels.foreground import OBJECT
from gpurange_kernels.runtime.language import Array

_DARK_SUPPORT = 0.3  # the share of the pixels beside a part that give returns, below which a hole might give none
_PATCH = 5  # pixels a side; rims and speckle lose fewer
_LEAST_FACING = 0.6  # a cosine: a surface that is steeper may return nothing by itself
_TRIED = 40  # pixels, that are tested for lying in a shadow
_CONTACT = 3  # pixels, across which excess material is taken to continue into another object
_COVERED = 0.1  # of a part's outline


def is_under_unknown(part: PlacedPart, comparison: Comparison, unknowns: Sequence[Region]) -> bool:
    """Whether an object that fits no part covers much of this one. It may be a piece of it that should not be there."""
    if comparison.nominal_depth is None or not unknowns or comparison.coverage > 1 - _COVERED:
        return False
    outline = np.isfinite(comparison.nominal_depth)
    hidden = outline & np.isnan(comparison.deviation)
    covered = sum(np.count_nonzero(hidden & mask_in(region, comparison.window)) for region in unknowns)
    return bool(covered > _COVERED * np.count_nonzero(outline))


def of_neighbours(part: PlacedPart, window: Window, deviation: Array, anomaly: Array) -> Array | None:
    """The pixels of excess material that run on into another object, or None if no pixel fails so.

    Where parts touch or overlap, recognition gives some of one's pixels to the other.
    """
    if not (anomaly > 1).any():
        return None
    others = (part.foreground.classes[window.box] == OBJECT) & ~window.own
    if not (others := ndimage.minimum_filter(others, 3, mode="constant")).any():  # without specks
        return None
    excess = (deviation > 0) & (anomaly > parameters.DEFECT_EDGE)
    pieces, _ = ndimage.label(ndimage.maximum_filter(excess | others, 2 * _CONTACT + 1))
    return excess & np.isin(pieces, np.unique(pieces[others]))


def unexplained_void(window: Window, nominal_depth: Array, nominal_normal: Array) -> float:
    """The square millimetres, roughly, where the part may be missing without the scan showing it. Mostly 0.

    On a belt that the sensor sees, a hole or a broken corner shows the belt, and a patch with no returns is only glare
    or shadow. On a black belt they all look the same, so such a patch must keep its part from passing.
    """
    missing, beside = np.isnan(window.depth), np.isinf(nominal_depth)
    if np.count_nonzero(beside & ~missing) >= _DARK_SUPPORT * np.count_nonzero(beside):
        return 0.0
    void = missing & (np.abs(nominal_normal[..., 2]) > _LEAST_FACING)
    rows, cols = np.nonzero(cores := ndimage.minimum_filter(void, _PATCH))
    rows, cols = (index[:: 1 + len(index) // _TRIED] for index in (rows, cols))
    if not len(rows):
        return 0.0

    # A light or a camera is at most 45 degrees from the line of sight, so a shadow is no longer than its step is high.
    sampling, nearest = window.sampling, np.fmin(window.depth, nominal_depth)[::2, ::2]
    down = (2 * np.arange(nearest.shape[0])[:, None] - rows[:, None, None]) * sampling.row_step
    across = (2 * np.arange(nearest.shape[1]) - cols[:, None, None]) * sampling.col_step
    rises = nominal_depth[rows, cols][:, None, None] - nearest
    lit = ~(rises > np.hypot(down, across) + sampling.pitch + 4 * sampling.sigma).any((1, 2))
    return float(lit.mean() * np.count_nonzero(ndimage.maximum_filter(cores, _PATCH)) * sampling.pitch**2)
