"""Gauging a flat face from the scan's returns on it: the plane that it lies in."""

import numpy as np

from gpurange.geometry.motions import frame_about
from gpurange.inspection import parameters
from gpurange.inspection.deviation import AlignedScan
from gpurange.inspection.estimates import (
    GAUSSIAN_MAD,
    Estimate,
    Geometry,
    eroded,
    error_vectors,
    line_of_sight,
    pixels_of,
    rays_of,
    score_covariance,
)
from gpurange.inspection.features import PlaneFeature
from gpurange_kernels.runtime.language import Array

EDGE = 2
"""Pixels along a face's edge, which may be of the next face or flying."""
_SMALL_FACE = 4 * parameters.FEWEST_POINTS  # pixels; a face with fewer inside its edge gives up only one pixel to it
_SHARP_SHARE = 0.8  # of the pixels along the edge of a sharp face, that lie on its plane
_SHARP_BIAS = 0.15  # standard deviations: the most by which their mean lies off it
_MOST_POINTS = 8000  # in one fit, which bounds its cost
_STEPS = 4  # of leaving outliers out and fitting again


def returns_on(scan: AlignedScan, face: Array, feature: PlaneFeature) -> Array | None:
    """The pixels to fit to, or None if the scan does not show enough of the face."""
    if abs(line_of_sight(scan, feature.point) @ feature.direction) < parameters.LEAST_FACING:
        return None
    inner = eroded(face, EDGE)
    if np.count_nonzero(inner) < _SMALL_FACE:
        inner = eroded(face, 1)
    usable = inner & scan.window.own & ~np.isnan(scan.window.depth)
    enough = max(parameters.FEWEST_POINTS, parameters.LEAST_SEEN * np.count_nonzero(inner))
    return usable if np.count_nonzero(usable) >= enough else None


def fit_plane_feature(scan: AlignedScan, feature: PlaneFeature) -> Estimate | None:
    """The least-squares plane of the face's returns, less those that are far from it. None if it is not seen."""
    face = pixels_of(scan, feature)
    if (inner := returns_on(scan, face, feature)) is None or (plane := fit_to_pixels(scan, inner, feature)) is None:
        return None
    # The pixels along the edge have the most leverage on the tilt, so they join in unless the sensor rounds edges off.
    edge = face & ~inner & scan.window.own & ~np.isnan(scan.window.depth)
    rows, cols = np.nonzero(edge)
    heights = (rays_of(scan, (rows, cols)).at(scan.window.depth[rows, cols]) - plane.best.point) @ plane.best.direction
    sigma = scan.window.sampling.sigma
    near = heights[np.abs(heights) < parameters.OUTLIER_SIGMAS * sigma]
    is_sharp = len(near) > _SHARP_SHARE * len(heights) and abs(near.mean()) < _SHARP_BIAS * sigma
    return fit_to_pixels(scan, inner | edge, feature) if is_sharp else plane


def fit_to_pixels(scan: AlignedScan, usable: Array, feature: PlaneFeature) -> Estimate | None:
    """Least squares on the returns' heights over the nominal face, without outliers. None if they are in a line."""
    stride = 1 + np.count_nonzero(usable) // _MOST_POINTS
    rows, cols = (index[::stride] for index in np.nonzero(usable))
    rays, frame = rays_of(scan, (rows, cols)), frame_about(feature.direction)
    offsets = rays.at(scan.window.depth[rows, cols]) - feature.point
    ones, heights = np.ones(len(rows)), offsets @ frame[2]
    terms = np.column_stack([ones, offsets @ frame[:2].T])  # 1, u and v of each return

    def plane_of(solution: Array) -> Geometry:
        """The one whose height is a + b u + c v at the place (u, v) on the nominal face."""
        normal = frame[2] - solution[1:] @ frame[:2]
        return Geometry(feature.point + solution[0] * frame[2], normal / np.linalg.norm(normal))

    solution = np.array([np.median(heights), 0, 0])
    for _ in range(_STEPS):
        # Noise moves a return along its ray, which would tilt a fit to the return's own place. Where the ray meets the
        # plane is free of that noise, and serves as an instrumental variable.
        plane = plane_of(solution)
        places = (rays.at(rays.depth_of_plane(plane.point, plane.direction)) - feature.point) @ frame[:2].T
        design, residuals = np.column_stack([ones, places]), heights - terms @ solution
        spread = max(GAUSSIAN_MAD * np.median(np.abs(residuals)), scan.window.sampling.sigma / 2)
        design *= (np.abs(residuals) < parameters.OUTLIER_SIGMAS * spread)[:, None]
        if np.linalg.matrix_rank(normal_matrix := design.T @ design) < 3:
            return None
        influence = np.linalg.inv(normal_matrix)
        solution = solution + influence @ (residuals @ design)
    scores = design * (heights - terms @ solution)[:, None]
    covariance = influence @ score_covariance(scores, rows, cols, influence) @ influence
    return Estimate(plane_of(solution), [plane_of(solution + error) for error in error_vectors(covariance)])
