"""Giving rows and columns to points on an image plane: by their scan lines if they have any, or else by even bins."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial import KDTree

from gpurange_kernels.runtime.language import Array

_LINE_CONTRAST = 4.0  # the gaps between scan lines are this many times those within them
_FEWEST_LINES = 4
_FINEST_GAP = 2e-6  # of the scan's span; anything less is float32 rounding
_SPARSEST_LINE = 1.5  # the spacing of the points on a scan line, in spacings of the lines
_MOST_HOLES = 0.3  # in any grid
_MOST_HOLES_IN_BINS = 0.08  # at which bins are wide enough
_LEAST_KEPT = 0.25  # random points fill all but 8% of their bins when 36% of them are kept
_LEAST_KEPT_ON_LINES = 0.7
_NEIGHBOUR_SAMPLE = 20_000


class Cells(NamedTuple):
    """Each point's pixel."""

    row: Array
    col: Array
    steps: tuple[float, float]
    """From one row, and from one column, to the next, in the image plane's unit."""
    lined_axes: int
    """How many of the two directions follow the sensor's own scan lines."""

    @property
    def shape(self) -> tuple[int, int]:
        return int(self.row.max()) + 1, int(self.col.max()) + 1


class _Axis(NamedTuple):
    number: Array
    """Of each point's row, or column."""
    step: float


class _Occupancy(NamedTuple):
    kept: float
    """Filled pixels per point."""
    holes: Array
    """Along rows and along columns: the share of steps from one filled pixel to the next that skip an empty one."""


def on_scan_lines(u: Array, v: Array) -> Cells | None:
    """Pixels that follow the scan lines on which the points lie, across (u) or down (v); None if there are none.

    Lines both ways are the sensor's own grid. Along lines that run one way only, such as a lidar's rings, the points
    are binned.
    """
    cols, rows = _scan_lines(u), _scan_lines(v)
    if cols and rows and _is_filled(_occupancy(cols, rows)):
        return Cells(rows.number, cols.number, (rows.step, cols.step), lined_axes=2)
    for lines, along in ((rows, u), (cols, v)):
        if lines and (bins := _along_lines(along, lines)):
            row, col = (lines, bins) if lines is rows else (bins, lines)
            return Cells(row.number, col.number, (row.step, col.step), lined_axes=1)
    return None


def in_bins(u: Array, v: Array) -> Cells | None:
    """The finest pixels that the points nearly fill; None if they lie on curves or in clumps, and fill none."""
    offsets = neighbour_offsets(u, v)  # in a sample, whose spacing is wider by the root of its thinning
    spacing = float(np.median(np.hypot(*offsets.T))) * math.sqrt(len(offsets) / len(u))
    widths = np.full(2, max(spacing, _FINEST_GAP * max(np.ptp(u), np.ptp(v))) or 1.0)
    while (widths < (np.ptp(u), np.ptp(v))).all():
        cols, rows = _binned(u, widths[0]), _binned(v, widths[1])
        kept, holes = _occupancy(cols, rows)
        if holes.max() <= _MOST_HOLES_IN_BINS or kept < _LEAST_KEPT:
            cells = Cells(rows.number, cols.number, (rows.step, cols.step), lined_axes=0)
            return cells if holes.max() <= _MOST_HOLES else None
        # Pixels stay square unless the points are clearly farther apart one way.
        is_oblong = holes.max() > _MOST_HOLES and holes.max() > 2 * holes.min()
        widths[holes.argmax() if is_oblong else slice(None)] *= _growth(holes.max())
    return None


def neighbour_offsets(u: Array, v: Array) -> Array:
    """(n, 2) steps from each of a sample of the points to the nearest other in that sample."""
    sample = random_sample(np.column_stack([u, v]), _NEIGHBOUR_SAMPLE)
    return sample[KDTree(sample, balanced_tree=False).query(sample, 2)[1][:, 1]] - sample


def random_sample(rows: Array, count: int) -> Array:
    """At most this many of the rows, the same every time."""
    return rows if len(rows) <= count else rows[np.random.default_rng(0).choice(len(rows), count, replace=False)]


def _scan_lines(values: Array) -> _Axis | None:
    """Number the lines on which the values cluster, leaving room for missing ones; None if they are spread evenly.

    Sorted values on n lines have n - 1 wide gaps and many tiny ones, so the nth widest gap is many times the 2nth.
    Among evenly or randomly spread values the two are alike.
    """
    ordered = np.sort(values)
    gaps = np.diff(ordered)
    widest = np.maximum(np.sort(gaps)[::-1], _FINEST_GAP * (ordered[-1] - ordered[0]))
    counts = np.arange(_FEWEST_LINES, len(values) // 4)
    counts = counts[widest[counts] > _LINE_CONTRAST * widest[2 * counts]]
    if not len(counts):
        return None
    usual_gap = widest[counts[-1] // 2]
    starts = np.r_[0, np.flatnonzero(gaps > usual_gap / 3) + 1]
    steps = np.diff(np.add.reduceat(ordered, starts) / np.diff(starts, append=len(values)))
    # A step is judged by its neighbours, since a lidar's beams are often closer together near the horizon.
    lines_per_step = np.maximum(np.rint(steps / median_filter(steps, 5, mode="mirror")), 1)
    numbers = np.r_[0, np.cumsum(lines_per_step)].astype(np.int64)
    return _Axis(numbers[np.searchsorted(ordered[starts], values, "right") - 1], float(np.median(steps)))


def _along_lines(values: Array, lines: _Axis) -> _Axis | None:
    """Bins along the lines, as wide as their points are apart; None unless those are as close as the lines are."""
    span = np.ptp(values)
    gaps = np.diff(np.sort(values + 2 * span * lines.number))  # the lines laid end to end
    width = float(np.median(gaps))
    while _FINEST_GAP * span < width <= _SPARSEST_LINE * lines.step:
        occupancy = _occupancy(bins := _binned(values, width), lines)
        if occupancy.holes[0] <= _MOST_HOLES_IN_BINS or occupancy.kept < _LEAST_KEPT_ON_LINES:
            return bins if _is_filled(occupancy) else None
        width *= _growth(occupancy.holes[0])
    return None


def _binned(values: Array, width: float) -> _Axis:
    return _Axis(np.rint((values - values.min()) / width).astype(np.int64), width)


def _growth(holes: float) -> float:
    """The factor by which to widen bins: boldly while most are empty."""
    return 1.3 if holes > 0.5 else 1.08


def _is_filled(occupancy: _Occupancy) -> bool:
    """Lines with many holes are only the steps to which coordinates were rounded, and not a sensor's."""
    return occupancy.holes.max() <= _MOST_HOLES and occupancy.kept >= _LEAST_KEPT


def _occupancy(cols: _Axis, rows: _Axis) -> _Occupancy:
    """From the sorted numbers of the filled pixels, since the image itself may be far too large to hold."""
    stride = int(max(cols.number.max(), rows.number.max())) + 1
    by_row = np.sort(rows.number * stride + cols.number)
    by_row = by_row[np.diff(by_row, prepend=-1) > 0]
    by_col = np.sort(by_row % stride * stride + by_row // stride)
    steps = [np.diff(filled)[np.diff(filled // stride) == 0] for filled in (by_row, by_col)]
    holes = [np.mean(step > 1) if len(step) else 1.0 for step in steps]
    return _Occupancy(len(by_row) / len(cols.number), np.array(holes))
