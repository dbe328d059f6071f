"""Where a scan cannot tell a defect from something else: next to another object, and on a support that is black."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from gpurange.geometry.pixel_boxes import grown
from gpurange.inspection import parameters
from gpurange.inspection.comparison import Comparison, PlacedPart
from gpurange.inspection.windows import Window
from gpurange.recognition.regions import Region, mask_in
from gpurange.variation.part_scan import PartScan
from gpurange_kernels.foreground import OBJECT
from gpurange_kernels.runtime.language import Array

_DARK_SUPPORT = 0.3  # the share of the pixels beside a part that give returns, below which a hole might give none
_PATCH = 5  # pixels a side, of the smallest void that counts; rims and speckle lose fewer returns
_LEAST_FACING = 0.6  # a cosine: a surface that is steeper may return nothing by itself
_TRIED = 40  # about how many pixels of a void are tested for lying in a shadow
_SHADING_STRIDE = 2  # pixels between those that are tested for casting it
_CASTERS = 100  # about how many pixels of other objects are tested for casting a shadow
_SHADING_SIGMAS = 4  # by which, and by a pixel, what casts a shadow must be higher than it is far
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


def excess_of_neighbours(part: PlacedPart, window: Window, deviation: Array, anomaly: Array) -> Array | None:
    """The pixels of excess material that run on into another object, or None if no pixel fails so.

    Where parts touch or overlap, recognition gives some of one's pixels to the other.
    """
    if not (anomaly > 1).any():
        return None
    others = (part.foreground.classes[window.box] == OBJECT) & ~window.own
    others = ndimage.minimum_filter(others, 3, mode="constant")  # without specks
    if not others.any():
        return None
    excess = (deviation > 0) & (anomaly > parameters.DEFECT_EDGE)
    pieces, _ = ndimage.label(ndimage.maximum_filter(excess | others, 2 * _CONTACT + 1))
    return excess & np.isin(pieces, np.unique(pieces[others]))


def with_shadows_hidden(part: PlacedPart, scan: PartScan) -> PartScan:
    """The scan, with each pixel in another object's shadow at the depth of that object's top, as if it hid the pixel.

    A shadow is a void that reaches the object, and is no longer than its step is high. Objects are sought as far from
    the part as the part is long.
    """
    foreground, (rows, cols) = part.foreground, scan.window
    wide = grown(scan.window, max(scan.depth.shape), part.region.frame)
    others = (foreground.classes[wide] == OBJECT) & ~mask_in(part.region, wide)
    if not others.any():
        return scan
    depth = foreground.depth(wide)
    others = ndimage.minimum_filter(others & ~np.isnan(depth), 3, mode="constant")  # without specks
    voids, _ = ndimage.label(np.isnan(depth) | ndimage.maximum_filter(others, 2 * _CONTACT + 1))
    top, left = rows.start - wide[0].start, cols.start - wide[1].start
    own_voids = voids[top:, left:][: scan.depth.shape[0], : scan.depth.shape[1]]
    reached = np.argwhere(np.isnan(scan.depth) & np.isin(own_voids, np.unique(voids[others])))
    if not len(reached):
        return scan

    # A cone of 45 degrees spreads from each pixel of the objects. What is beneath any cone may be in a shadow.
    places, cones = (reached + np.array([top, left])) * scan.pitches, np.full(len(reached), np.inf)
    for caster in np.argwhere(others)[:: 1 + np.count_nonzero(others) // _CASTERS]:
        cones = np.minimum(cones, depth[*caster] + np.hypot(*(places - caster * scan.pitches).T))
    hidden = scan.depth.copy()
    hidden[*reached[cones < scan.nearest_depth()[*reached.T]].T] = depth[others].min()
    return dataclasses.replace(scan, depth=hidden)


def unexplained_void(window: Window, nominal_depth: Array, nominal_normal: Array) -> float:
    """The square millimetres, roughly, where the part may be missing without the scan showing it. Mostly 0.

    On a belt that the sensor sees, a hole or a broken corner shows the belt, and a patch with no returns is only glare
    or shadow. On a black belt they all look the same, so such a patch must keep its part from passing.
    """
    missing, beside = np.isnan(window.depth), np.isinf(nominal_depth)
    if np.count_nonzero(beside & ~missing) >= _DARK_SUPPORT * np.count_nonzero(beside):
        return 0.0
    void = missing & (np.abs(nominal_normal[..., 2]) > _LEAST_FACING)
    cores = ndimage.minimum_filter(void, _PATCH)
    rows, cols = (index[:: 1 + len(index) // _TRIED] for index in np.nonzero(cores))
    if not len(rows):
        return 0.0
    lit_share = (~_may_be_shaded(window, nominal_depth, rows, cols)).mean()
    return float(lit_share * np.count_nonzero(ndimage.maximum_filter(cores, _PATCH)) * window.sampling.pitch**2)


def _may_be_shaded(window: Window, nominal_depth: Array, rows: Array, cols: Array) -> Array:
    """Whether anything in the window rises over each of these pixels of the part by more than its distance from it.

    A light or a camera is at most 45 degrees from the line of sight, so a shadow is no longer than its step is high.
    """
    sampling, nearest = window.sampling, np.fmin(window.depth, nominal_depth)[::_SHADING_STRIDE, ::_SHADING_STRIDE]
    down = (_SHADING_STRIDE * np.arange(nearest.shape[0])[:, None] - rows[:, None, None]) * sampling.row_step
    across = (_SHADING_STRIDE * np.arange(nearest.shape[1]) - cols[:, None, None]) * sampling.col_step
    rises = nominal_depth[rows, cols][:, None, None] - nearest
    return (rises > np.hypot(down, across) + sampling.pitch + _SHADING_SIGMAS * sampling.sigma).any((1, 2))
