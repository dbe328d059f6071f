"""Silhouettes, as evidence rules see them: the connected pieces of the foreground, and the features of their shape."""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from gpurange.recognition.regions import Region
from gpurange_kernels.runtime.language import Array

_CHORD = 3  # pixels; single steps would overstate a slanting outline by up to 8%
_ROUNDING = 1e-9  # pixels; a pixel exactly on the hull is inside it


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
