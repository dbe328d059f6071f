"""The silhouettes of a scan: what stands apart from the background, and the features of its shape."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from gpurange.geometry.contours import trace_outline as trace_outline
from gpurange_kernels.runtime.language import Array

_CHORD = 3  # pixels; single steps would overstate a slanting outline by up to 8%
_ROUNDING = 1e-9  # pixels; a pixel exactly on the hull is inside it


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

    def union(self, other: "Region") -> "Region":
        rows, cols = (
            slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(self.window, other.window, strict=True)
        )
        return Region(self.frame, (rows, cols), mask_in(self, (rows, cols)) | mask_in(other, (rows, cols)))

    @property
    def corner(self) -> tuple[int, int]:
        return self.window[0].start, self.window[1].start

    @property
    def at_edge(self) -> bool:
        return any(side.start == 0 or side.stop == length for side, length in zip(self.window, self.frame, strict=True))


def mask_in(region: Region, box: tuple[slice, slice]) -> Array:
    """A region's mask in another box of its frame."""
    mask = np.zeros([side.stop - side.start for side in box], bool)
    source, target = [], []
    for own, other in zip(region.window, box, strict=True):
        start = max(own.start, other.start)
        stop = max(min(own.stop, other.stop), start)
        source.append(slice(start - own.start, stop - own.start))
        target.append(slice(start - other.start, stop - other.start))
    mask[*target] = region.mask[*source]
    return mask


def find_silhouettes(foreground: Array) -> list[Region]:
    """The connected pieces in reading order, bridging gaps of up to two pixels."""
    closed = ~_dilated(~_dilated(np.pad(foreground, 2)))
    pieces, _ = ndimage.label(closed, np.ones((3, 3)))
    return [
        Region(foreground.shape, window, pieces[window] == label)
        for label, window in enumerate(ndimage.find_objects(pieces), 1)
    ]


def _dilated(mask: Array) -> Array:
    """By a 3 x 3 square, less the outermost pixels."""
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
    """The pixels whose centres lie in the convex hull of a mask that has a pixel in every row."""
    rows, cols = np.arange(mask.shape[0]), np.arange(mask.shape[1])
    # Only each row's ends matter. Taking the right end one pixel further gives even a thin mask a hull with an area.
    starts, stops = mask.argmax(1), len(cols) - mask[:, ::-1].argmax(1)
    ends = np.column_stack([np.tile(rows, 2), np.concatenate([starts, stops])])
    vertices = np.sort(ConvexHull(ends).vertices) if len(rows) > 1 else np.arange(2)
    left = np.interp(rows, *ends[vertices[vertices < len(rows)]].T)
    right = np.interp(rows, *ends[vertices[vertices >= len(rows)]].T) - 1
    return (cols >= left[:, None] - _ROUNDING) & (cols <= right[:, None] + _ROUNDING)
