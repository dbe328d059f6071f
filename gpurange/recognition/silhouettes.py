"""The silhouettes of a scan: what stands apart from the background, and the features of its shape."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

_CHORD = 3  # pixels; single steps would overstate a slanting outline by up to 8%


class Region(NamedTuple):
    """Some pixels of a frame, held as a mask over a window."""

    frame: tuple[int, int]
    window: tuple[slice, slice]
    mask: Array

    @classmethod
    def around(cls, frame: tuple[int, int], corner: tuple[int, int], mask: Array) -> "Region":
        """The pixels of a mask whose first lies at `corner`, in the smallest window that holds them."""
        rows, cols = (np.flatnonzero(mask.any(axis))[[0, -1]].tolist() for axis in (1, 0))
        window = (
            slice(corner[0] + rows[0], corner[0] + rows[1] + 1),
            slice(corner[1] + cols[0], corner[1] + cols[1] + 1),
        )
        return cls(frame, window, mask[rows[0] : rows[1] + 1, cols[0] : cols[1] + 1])

    @property
    def corner(self) -> tuple[int, int]:
        return self.window[0].start, self.window[1].start

    @property
    def at_edge(self) -> bool:
        return any(side.start == 0 or side.stop == length for side, length in zip(self.window, self.frame, strict=True))


def find_silhouettes(foreground: Array) -> list[Region]:
    """The connected pieces in reading order, bridging gaps of up to two pixels."""
    closed = ~_grown(~_grown(np.pad(foreground, 2)))
    pieces, _ = ndimage.label(closed, np.ones((3, 3)))
    return [
        Region(foreground.shape, window, pieces[window] == label)
        for label, window in enumerate(ndimage.find_objects(pieces), 1)
    ]


def _grown(mask: Array) -> Array:
    """Dilated by 3 x 3, less its outermost pixels."""
    tall = mask[:-2] | mask[1:-1] | mask[2:]
    return tall[:, :-2] | tall[:, 1:-1] | tall[:, 2:]


def silhouette_features(mask: Array, outline: Array, least_pixels: int) -> Array:
    """Perimeter, holes and gaps within the convex hull. `outline` is the traced border as (n, 2) millimetres."""
    perimeter = np.linalg.norm(np.roll(outline, _CHORD, 0) - outline, axis=1).sum() / _CHORD
    around, _ = ndimage.label(~np.pad(mask, 1))  # the outside is label 1
    gaps, _ = ndimage.label(_convex_hull(mask) & ~mask)
    holes, hull_gaps = np.bincount(around.ravel())[2:], np.bincount(gaps.ravel())[1:]
    return np.array([perimeter, (holes >= least_pixels).sum(), (hull_gaps >= least_pixels).sum()])


def _convex_hull(mask: Array) -> Array:
    """For a mask with a pixel in every row."""
    cols = np.arange(mask.shape[1])
    left, right = _lower_envelope(mask.argmax(1)), _lower_envelope(mask[:, ::-1].argmax(1))
    return (cols >= left[:, None] - 1e-9) & (cols[::-1] >= right[:, None] - 1e-9)


@host
def _lower_envelope(values: Array) -> Array:
    """The greatest convex sequence that nowhere exceeds `values`."""
    corners, count = np.zeros(len(values), np.int64), 0
    for i in range(len(values)):
        while count > 1:
            a, b = corners[count - 2], corners[count - 1]
            if (values[b] - values[a]) * (i - a) < (values[i] - values[a]) * (b - a):
                break
            count -= 1
        corners[count], count = i, count + 1
    envelope = np.full(len(values), float(values[0]))
    for k in range(1, count):
        a, b = corners[k - 1], corners[k]
        for i in range(a, b + 1):
            envelope[i] = values[a] + (values[b] - values[a]) * (i - a) / (b - a)
    return envelope


def trace_outline(mask: Array) -> Array:
    """(n, 2) rows and columns, clockwise round the outside of one connected piece."""
    padded = np.pad(mask, 1)
    path = _trace(padded.ravel(), padded.shape[1], int(padded.argmax()))
    return np.stack(np.divmod(path, padded.shape[1]), 1) - 1


@host
def _trace(mask: Array, cols: int, start: int) -> Array:
    steps = (1, cols + 1, cols, cols - 1, -1, -cols - 1, -cols, -cols + 1)
    path, here, heading = [start], start, 7
    while True:
        heading, turns = (heading + 6) % 8, 0
        while turns < 8 and not mask[here + steps[heading]]:
            heading, turns = (heading + 1) % 8, turns + 1
        if turns == 8:
            return np.array(path)
        if here == start and len(path) > 1 and here + steps[heading] == path[1]:
            return np.array(path[:-1])
        here += steps[heading]
        path.append(here)
