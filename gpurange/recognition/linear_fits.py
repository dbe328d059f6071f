"""How straight boundaries are in the image: the mean squared distance to the best line, in square pixels."""

import numpy as np

from gpurange.segmentation.hoffman.kmeans import cluster_samples
from gpurange_kernels.runtime.language import Array

_OUTLINE_CLUSTERS = 10
_LEAST_PIXELS = 5
_TANGENT_REACH = 4


def boundary_fits(patches: Array, count: int) -> Array:
    """(count, count) for the border between each two patches of an image that is -1 elsewhere; NaN without one."""
    pixels, pairs = [], []
    for step, first, second in (((0, 0.5), patches[:, :-1], patches[:, 1:]), ((0.5, 0), patches[:-1], patches[1:])):
        border = (first != second) & (first >= 0) & (second >= 0)
        pixels.append(np.argwhere(border) + step)
        pairs.append(np.minimum(first[border], second[border]) * count + np.maximum(first[border], second[border]))
    fits = line_errors(np.concatenate(pixels), np.concatenate(pairs), count * count, 1).reshape(count, count)
    return np.fmax(fits, fits.T)


def outline_fits(outline: Array, patches: Array, count: int) -> Array:
    """For each patch, the worst fit among its pieces of the outline; NaN without one. `patches` follows `outline`."""
    pieces, on_patch = _outline_pieces(outline), patches >= 0
    piece_count = pieces.max() + 1
    groups = (patches * piece_count + pieces)[on_patch]
    fits = line_errors(outline[on_patch], groups, count * piece_count, _LEAST_PIXELS)
    return np.fmax.reduce(fits.reshape(count, piece_count), 1)


def _outline_pieces(outline: Array) -> Array:
    """Number the runs of the outline that fall in one cluster of position and direction, which cuts it at corners."""
    tangents = np.roll(outline, -_TANGENT_REACH, 0) - np.roll(outline, _TANGENT_REACH, 0)
    directions = tangents / np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1)
    clusters = cluster_samples(np.hstack([outline, directions]), _OUTLINE_CLUSTERS)
    starts = clusters != np.roll(clusters, 1)
    return np.cumsum(starts) % max(starts.sum(), 1)


def line_errors(pixels: Array, groups: Array, count: int, least_pixels: int) -> Array:
    """One fit for each group from 0 to `count`; NaN for those with too few pixels."""
    sizes = np.bincount(groups, minlength=count)
    y, x = pixels.T.astype(float)
    shares = 1 / sizes[groups]
    mean_y, mean_x, yy, xx, xy = (np.bincount(groups, term * shares, count) for term in (y, x, y * y, x * x, x * y))
    yy, xx, xy = yy - mean_y**2, xx - mean_x**2, xy - mean_x * mean_y
    least_eigenvalue = (yy + xx) / 2 - np.hypot((yy - xx) / 2, xy)
    return np.where(sizes >= least_pixels, np.maximum(least_eigenvalue, 0), np.nan)
