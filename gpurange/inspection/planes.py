"""Gauging a flat face from the scan's returns on it: where it is, and how flat."""

import math

import numpy as np
from scipy import ndimage

from gpurange.geometry.motions import frame_about
from gpurange.inspection import parameters
from gpurange.inspection.deviation import AlignedScan
from gpurange.inspection.estimates import (
    GAUSSIAN_MAD,
    Estimate,
    Geometry,
    Value,
    eroded,
    error_vectors,
    line_of_sight,
    pixels_of,
    rays_of,
    score_covariance,
)
from gpurange.inspection.features import PlaneFeature
from gpurange_kernels.runtime.language import Array

_EDGE = 2  # pixels along a face's edge, which may be of the next face or flying
_SHARP_SHARE, _SHARP_BIAS = 0.8, 0.15  # of those pixels that lie on a sharp face, and their greatest mean, in sigmas
_MOST_POINTS = 8000
_MOST_CELLS, _SMALLEST_CELL = 600, 4  # pixels a side
_HIGHEST_DEGREE = 6
_CELLS_A_TERM = 4
_LOCAL_SIGMAS = 5.0  # a cell that stands out by more is a dent or a burr, not noise


def _returns_on(scan: AlignedScan, face: Array, feature: PlaneFeature) -> Array | None:
    """The pixels to fit to, or None if the scan does not show enough of the face."""
    if abs(line_of_sight(scan, feature.point) @ feature.direction) < parameters.LEAST_FACING:
        return None
    inner = eroded(face, _EDGE)
    if np.count_nonzero(inner) < 4 * parameters.FEWEST_POINTS:
        inner = eroded(face, 1)
    usable = inner & scan.window.own & ~np.isnan(scan.window.depth)
    enough = max(parameters.FEWEST_POINTS, parameters.LEAST_SEEN * np.count_nonzero(inner))
    return usable if np.count_nonzero(usable) >= enough else None


def fit_plane_feature(scan: AlignedScan, feature: PlaneFeature) -> Estimate | None:
    """The least-squares plane of the face's returns, less those that are far from it. None if it is not seen."""
    face = pixels_of(scan, feature)
    if (inner := _returns_on(scan, face, feature)) is None or (plane := _fit(scan, inner, feature)) is None:
        return None
    # The pixels along the edge have the most leverage on the tilt, so they join in unless the sensor rounds edges off.
    edge = face & ~inner & scan.window.own & ~np.isnan(scan.window.depth)
    rows, cols = np.nonzero(edge)
    heights = (rays_of(scan, (rows, cols)).at(scan.window.depth[rows, cols]) - plane.best.point) @ plane.best.direction
    sigma = scan.window.sampling.sigma
    near = heights[np.abs(heights) < parameters.OUTLIER_SIGMAS * sigma]
    is_sharp = len(near) > _SHARP_SHARE * len(heights) and abs(near.mean()) < _SHARP_BIAS * sigma
    return _fit(scan, inner | edge, feature) if is_sharp else plane


def _fit(scan: AlignedScan, usable: Array, feature: PlaneFeature) -> Estimate | None:
    stride = 1 + np.count_nonzero(usable) // _MOST_POINTS
    rows, cols = (index[::stride] for index in np.nonzero(usable))
    rays, frame = rays_of(scan, (rows, cols)), frame_about(feature.direction)
    heights = (rays.at(scan.window.depth[rows, cols]) - feature.point) @ frame[2]

    def plane_of(solution: Array) -> Geometry:
        """The one whose height is a + b u + c v at the place (u, v) on the nominal face."""
        normal = frame[2] - solution[1:] @ frame[:2]
        return Geometry(feature.point + solution[0] * frame[2], normal / np.linalg.norm(normal))

    solution = np.array([np.median(heights), 0, 0])
    returns = np.column_stack(
        [np.ones(len(rows)), (rays.at(scan.window.depth[rows, cols]) - feature.point) @ frame[:2].T]
    )
    for _ in range(4):
        # Noise moves a return along its ray, which would tilt a fit to the return's own place. Where the ray meets the
        # plane is free of that noise.
        places = (rays.at(rays.depth_of_plane(*plane_of(solution)[:2])) - feature.point) @ frame[:2].T
        design, residuals = np.column_stack([returns[:, 0], places]), heights - returns @ solution
        spread = max(GAUSSIAN_MAD * np.median(np.abs(residuals)), scan.window.sampling.sigma / 2)
        design *= (np.abs(residuals) < parameters.OUTLIER_SIGMAS * spread)[:, None]
        if np.linalg.matrix_rank(normal_matrix := design.T @ design) < 3:
            return None
        influence = np.linalg.inv(normal_matrix)
        solution = solution + influence @ (residuals @ design)
    scores = design * (heights - returns @ solution)[:, None]
    covariance = influence @ score_covariance(scores, rows, cols, influence) @ influence
    return Estimate(plane_of(solution), [plane_of(solution + error) for error in error_vectors(covariance)])


def flatness(scan: AlignedScan, feature: PlaneFeature) -> Value | None:
    """The least distance between two parallel planes that hold the face, less its noise. None if it is not seen.

    The face's form is the polynomial of the lowest degree that the noise allows, with any dents and burrs added.
    """
    face = pixels_of(scan, feature)
    if (usable := _returns_on(scan, face, feature)) is None or (plane := _fit(scan, usable, feature)) is None:
        return None
    rows, cols = np.nonzero(face)
    rays, (point, normal, _) = rays_of(scan, (rows, cols)), plane.best
    heights, places = np.full(face.shape, np.nan), np.zeros((*face.shape, 2))
    heights[rows, cols] = (rays.at(scan.window.depth[rows, cols]) - point) @ normal
    flat = (rays.at(rays.depth_of_plane(point, normal)) - point) @ frame_about(normal)[:2].T
    places[rows, cols] = (flat - flat.mean(0)) / np.ptp(flat, axis=0) * 2

    usable &= ~_beyond_rim(heights, face, scan)
    cell_heights, cell_places = _cell_means(np.where(usable, heights, np.nan), places, scan.window.sampling.sigma)
    if len(cell_heights) < _CELLS_A_TERM * _terms(2):
        return None
    # The form is read out to the edge of the face, but not where the sensor saw nothing.
    edge = ndimage.maximum_filter(usable, 2 * _EDGE + 1) & face & ~eroded(face, 1)
    return _peak_to_valley(cell_heights, cell_places, places[edge])


def _beyond_rim(heights: Array, face: Array, scan: AlignedScan) -> Array:
    """Where the face ends short of its nominal edge, the pixels that are of some other surface."""
    sampling = scan.window.sampling
    far = np.abs(heights) > 6 * sampling.sigma + 3 * sampling.pitch
    if not far.any():
        return far
    pieces, _ = ndimage.label(ndimage.maximum_filter(far, 2 * _EDGE + 1) | ~face)
    return np.isin(pieces, np.unique(pieces[~face]))


def _cell_means(heights: Array, places: Array, sigma: float) -> tuple[Array, Array]:
    """The mean height and place of each square of pixels that is mostly filled, without its wild returns."""
    side = max(math.ceil(math.sqrt(np.count_nonzero(~np.isnan(heights)) / _MOST_CELLS)), _SMALLEST_CELL)
    rows, cols = (length // side for length in heights.shape)

    def by_cell(image: Array) -> Array:
        squares = image[: rows * side, : cols * side].reshape(rows, side, cols, side, -1)
        return squares.swapaxes(1, 2).reshape(rows * cols, side * side, -1)

    heights, places = by_cell(heights)[..., 0], by_cell(places)
    counts = np.count_nonzero(~np.isnan(heights), axis=1)
    filled = 2 * counts >= side * side
    heights, places, counts = heights[filled], places[filled], counts[filled]
    medians = np.sort(heights, axis=1)[np.arange(len(heights)), counts // 2]
    kept = np.abs(heights - medians[:, None]) <= parameters.OUTLIER_SIGMAS * sigma
    weights = kept / kept.sum(1, keepdims=True)
    return np.vecdot(weights, np.nan_to_num(heights)), np.einsum("cp,cpk->ck", weights, places)


def _terms(degree: int) -> int:
    return (degree + 1) * (degree + 2) // 2


def _monomials(places: Array, degree: int) -> Array:
    """(n, terms), in order of degree."""
    u, v = (np.vander(place, degree + 1, increasing=True) for place in places.T)
    return np.column_stack([u[:, total - k] * v[:, k] for total in range(degree + 1) for k in range(total + 1)])


def _levelled(form: Array, places: Array) -> Array:
    """Tilted so that its peak to valley is least. That is convex in the tilt, so a shrinking grid of tilts finds it."""
    grid, step = np.mgrid[-2:3, -2:3].reshape(2, -1).T @ places.T, float(np.ptp(form)) / 4
    for _ in range(8):
        tilted = form + step * grid
        form, step = tilted[np.ptp(tilted, axis=1).argmin()], step / 2
    return form


def _peak_to_valley(heights: Array, places: Array, edge_places: Array) -> Value:
    degrees = [d for d in range(2, _HIGHEST_DEGREE + 1) if _CELLS_A_TERM * _terms(d) <= len(heights)]
    design = _monomials(np.vstack([places, edge_places]), degrees[-1])
    at_cells, smooth = design[: len(heights)], np.ones(len(heights), bool)
    for _ in range(3):
        residuals = heights - at_cells @ np.linalg.lstsq(at_cells[smooth], heights[smooth])[0]
        freedom = math.sqrt(1 - at_cells.shape[1] / len(heights))
        noise = max(GAUSSIAN_MAD * float(np.median(np.abs(residuals))) / freedom, 1e-6)
        smooth = np.abs(residuals) < _LOCAL_SIGMAS * noise

    def cost(degree: int) -> float:
        """Schwarz's information criterion."""
        terms = at_cells[smooth, : _terms(degree)]
        misfit = heights[smooth] - terms @ np.linalg.lstsq(terms, heights[smooth])[0]
        return float(misfit @ misfit / noise**2 + terms.shape[1] * math.log(len(heights)))

    design = design[:, : _terms(min(degrees, key=cost))]
    at_cells, solver = design[: len(heights)], np.linalg.pinv(design[: len(heights)][smooth])
    plane_part = np.linalg.lstsq(at_cells[:, :3], at_cells)[0]  # of each term, to take the form about its own plane
    form_terms = design - design[:, :3] @ plane_part
    coefficients = solver @ heights[smooth]
    form = form_terms @ coefficients
    form[: len(heights)] += np.where(smooth, 0, heights - at_cells @ coefficients)

    form = _levelled(form, design[:, 1:3])
    peak, valley = int(form.argmax()), int(form.argmin())
    local_extremes = sum(index < len(heights) and not smooth[index] for index in (peak, valley))
    gain = math.hypot(*(form_terms[peak] - form_terms[valley]) @ solver, math.sqrt(local_extremes))
    # Peak and valley are picked where the noise favours them, and next cells share some noise: hence more than 1.96.
    return Value(float(form[peak] - form[valley]), parameters.EXTREME_SIGMAS * noise * gain)
