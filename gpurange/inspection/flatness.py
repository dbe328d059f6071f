"""Gauging flatness: the least distance between two parallel planes that hold a face, without the scan's noise.

The peak to valley of the returns themselves would mostly be noise. So the returns are averaged in square cells, and the
face's form is the polynomial of the lowest degree that fits the cells, with any dents and burrs added to it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.geometry.motions import frame_about
from gpurange.inspection import parameters
from gpurange.inspection.deviation import AlignedScan
from gpurange.inspection.estimates import GAUSSIAN_MAD, Value, eroded, pixels_of, rays_of
from gpurange.inspection.features import PlaneFeature
from gpurange.inspection.planes import EDGE, fit_to_pixels, returns_on
from gpurange_kernels.runtime.language import Array

_MOST_CELLS = 600
_SMALLEST_CELL = 4  # pixels a side
_LOWEST_DEGREE, _HIGHEST_DEGREE = 2, 6
_CELLS_PER_TERM = 4  # the fewest, for a polynomial to be fitted
_LOCAL_SIGMAS = 5.0  # a cell that stands out by more is a dent or a burr, not noise
_OTHER_SURFACE_SIGMAS, _OTHER_SURFACE_PITCHES = 6, 3  # a return that is off the plane by their sum is not of the face
_REFITS = 3  # each without the cells that stood out from the last
_TILT_HALVINGS = 8


class _Form(NamedTuple):
    """A polynomial that is fitted to the cells' heights."""

    degree: int
    smooth: Array
    """Whether each cell lies on it. The others are dents and burrs."""
    noise: float
    """The standard deviation of a cell's height about it."""


def flatness(scan: AlignedScan, feature: PlaneFeature) -> Value | None:
    """None if the face is not seen."""
    face = pixels_of(scan, feature)
    if (usable := returns_on(scan, face, feature)) is None or (plane := fit_to_pixels(scan, usable, feature)) is None:
        return None

    # Each pixel's height over the fitted plane, and its place on it, scaled to run from about -1 to 1.
    rows, cols = np.nonzero(face)
    rays, point, normal = rays_of(scan, (rows, cols)), plane.best.point, plane.best.direction
    heights, places = np.full(face.shape, np.nan), np.zeros((*face.shape, 2))
    heights[rows, cols] = (rays.at(scan.window.depth[rows, cols]) - point) @ normal
    on_plane = (rays.at(rays.depth_of_plane(point, normal)) - point) @ frame_about(normal)[:2].T
    places[rows, cols] = (on_plane - on_plane.mean(0)) / np.ptp(on_plane, axis=0) * 2

    usable &= ~_beyond_rim(heights, face, scan)
    cell_heights, cell_places = _cell_means(np.where(usable, heights, np.nan), places, scan.window.sampling.sigma)
    if len(cell_heights) < _CELLS_PER_TERM * _terms(_LOWEST_DEGREE):
        return None
    # The form is read out to the edge of the face, but not where the sensor saw nothing.
    edge = ndimage.maximum_filter(usable, 2 * EDGE + 1) & face & ~eroded(face, 1)
    return _peak_to_valley(_fit_form(cell_heights, cell_places), cell_heights, cell_places, places[edge])


def _beyond_rim(heights: Array, face: Array, scan: AlignedScan) -> Array:
    """Where the face ends short of its nominal edge, the pixels that are of some other surface."""
    sampling = scan.window.sampling
    far = np.abs(heights) > _OTHER_SURFACE_SIGMAS * sampling.sigma + _OTHER_SURFACE_PITCHES * sampling.pitch
    if not far.any():
        return far
    pieces, _ = ndimage.label(ndimage.maximum_filter(far, 2 * EDGE + 1) | ~face)
    return np.isin(pieces, np.unique(pieces[~face]))


def _cell_means(heights: Array, places: Array, sigma: float) -> tuple[Array, Array]:
    """The mean height and place of each square of pixels that is mostly filled, without its outliers."""
    side = max(math.ceil(math.sqrt(np.count_nonzero(~np.isnan(heights)) / _MOST_CELLS)), _SMALLEST_CELL)
    rows, cols = (length // side for length in heights.shape)

    def by_cell(image: Array) -> Array:
        squares = image[: rows * side, : cols * side].reshape(rows, side, cols, side, -1)
        return squares.swapaxes(1, 2).reshape(rows * cols, side * side, -1)

    heights, places = by_cell(heights)[..., 0], by_cell(places)
    counts = np.count_nonzero(~np.isnan(heights), axis=1)
    filled = 2 * counts >= side * side
    heights, places, counts = heights[filled], places[filled], counts[filled]
    medians = np.sort(heights, axis=1)[np.arange(len(heights)), counts // 2]  # NaN is sorted last
    kept = np.abs(heights - medians[:, None]) <= parameters.OUTLIER_SIGMAS * sigma
    weights = kept / kept.sum(1, keepdims=True)
    return np.vecdot(weights, np.nan_to_num(heights)), np.einsum("cp,cpk->ck", weights, places)


def _fit_form(heights: Array, places: Array) -> _Form:
    """The noise and the outliers are those of the highest degree. The degree is then chosen by Schwarz's criterion."""
    degrees = [d for d in range(_LOWEST_DEGREE, _HIGHEST_DEGREE + 1) if _CELLS_PER_TERM * _terms(d) <= len(heights)]
    design, smooth = _monomials(places, degrees[-1]), np.ones(len(heights), bool)
    shrinkage = math.sqrt(1 - design.shape[1] / len(heights))  # of the residuals, since the fit follows some noise
    for _ in range(_REFITS):
        residuals = heights - design @ np.linalg.lstsq(design[smooth], heights[smooth])[0]
        noise = max(GAUSSIAN_MAD * float(np.median(np.abs(residuals))) / shrinkage, 1e-6)
        smooth = np.abs(residuals) < _LOCAL_SIGMAS * noise

    def cost(degree: int) -> float:
        terms = design[smooth, : _terms(degree)]
        misfit = heights[smooth] - terms @ np.linalg.lstsq(terms, heights[smooth])[0]
        return float(misfit @ misfit / noise**2 + terms.shape[1] * math.log(len(heights)))

    return _Form(min(degrees, key=cost), smooth, noise)


def _peak_to_valley(form: _Form, heights: Array, places: Array, edge_places: Array) -> Value:
    """Of the form, over the cells and the edge of the face."""
    cells, everywhere = len(heights), np.vstack([places, edge_places])
    design = _monomials(everywhere, form.degree)
    solver = np.linalg.pinv(design[:cells][form.smooth])  # from the smooth cells' heights to the coefficients
    coefficients = solver @ heights[form.smooth]

    # Take each term about its own best plane, and add the dents and burrs.
    linear = design[:, : _terms(1)]
    curved_terms = design - linear @ np.linalg.lstsq(linear[:cells], design[:cells])[0]
    surface = curved_terms @ coefficients
    surface[:cells] += np.where(form.smooth, 0, heights - design[:cells] @ coefficients)
    surface = _levelled(surface, everywhere)
    peak, valley = int(surface.argmax()), int(surface.argmin())

    # Their difference is linear in the cells' heights, so its noise is a cell's times the norm of those weights. An
    # extreme that is a dent or a burr brings the noise of its own cell as well.
    weights = (curved_terms[peak] - curved_terms[valley]) @ solver
    local_extremes = sum(index < cells and not form.smooth[index] for index in (peak, valley))
    sigma = form.noise * math.hypot(*weights, math.sqrt(local_extremes))
    return Value(float(surface[peak] - surface[valley]), parameters.EXTREME_SIGMAS * sigma)


def _levelled(surface: Array, places: Array) -> Array:
    """Tilted so that its peak to valley is least. That is convex in the tilt, so a shrinking grid of tilts finds it."""
    tilts, step = np.mgrid[-2:3, -2:3].reshape(2, -1).T @ places.T, float(np.ptp(surface)) / 4
    for _ in range(_TILT_HALVINGS):
        tilted = surface + step * tilts
        surface, step = tilted[np.ptp(tilted, axis=1).argmin()], step / 2
    return surface


def _terms(degree: int) -> int:
    """How many a polynomial in two variables has."""
    return (degree + 1) * (degree + 2) // 2


def _monomials(places: Array, degree: int) -> Array:
    """(n, terms), in order of degree."""
    u, v = (np.vander(place, degree + 1, increasing=True) for place in places.T)
    return np.column_stack([u[:, total - k] * v[:, k] for total in range(degree + 1) for k in range(total + 1)])
