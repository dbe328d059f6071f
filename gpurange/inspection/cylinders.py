"""Gauging a hole or a boss: one fit to the pixels at its rim and the returns on its wall, whichever the scan has.

The unknowns are the axis's offset (two), its tilt (two) and the radius. All steps are Gauss-Newton steps on a point's
distance from the cylinder. For a wall's return that distance is the residual. For a rim's pixel it gives the chance
that the ray was stopped, by a logistic curve whose width is the rim's blur, and the likelihood is maximised.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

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
from gpurange.inspection.features import CylinderFeature
from gpurange.inspection.rims import RimPixels, RimView, search_band
from gpurange_kernels.runtime.language import Array

_FEWEST_CROSSINGS = 10
_BLURS = (0.5, 0.25, 0.125)  # pixels: the widths of the logistic curve that are tried
_WRONG_SIDE = 0.02  # the chance that a pixel is on the wrong side of the rim however far from it, as a dropout is
_TILT = math.radians(3)  # the standard deviation of a prior, which holds an axis of which only the rim is seen
_SHARED_NOISE = 4.0  # returns on a wall that are worth one independent one, when they are weighed against the rim
_MOST_POINTS = 4000
_Z95 = 1.96


class _Wall(NamedTuple):
    """Returns on the wall. Points are in the cylinder's own frame."""

    points: Array
    nominal: Array
    """Where their rays meet the nominal wall. Derivatives are taken there, which the noise does not move."""
    sigmas: Array
    rows: Array
    cols: Array


class _System(NamedTuple):
    """Normal equations."""

    matrix: Array
    right: Array


def fit_cylinder_feature(scan: AlignedScan, feature: CylinderFeature) -> Estimate | None:
    """None if neither its rim nor its wall is seen."""
    view, pitch = RimView.of(scan, feature), scan.window.sampling.pitch
    rim = view.pixels() if view and view.is_seen else RimPixels(np.zeros((0, 3)), np.zeros(0, bool), np.zeros((0, 3)))
    frame, origin = frame_about(feature.direction), view.rim.point if view and len(rim.points) else feature.point
    rim = rim._replace(points=(rim.points - origin) @ frame.T, crossings=(rim.crossings - origin) @ frame.T)
    wall, band = _wall_returns(scan, feature, origin, frame), search_band(scan, feature)
    prior = np.diag([band**-2, band**-2, _TILT**-2, _TILT**-2, band**-2])
    nominal = np.array([0, 0, 0, 0, feature.radius])

    def solved(unknowns: Array, *systems: _System) -> Array:
        matrix = prior + sum(system.matrix for system in systems)
        return unknowns + np.linalg.solve(matrix, prior @ (nominal - unknowns) + sum(s.right for s in systems))

    # First find it roughly: by the rim if there is one, since a wall is often a narrow strip.
    unknowns, has_rim = nominal, len(rim.crossings) >= _FEWEST_CROSSINGS
    rough = rim.crossings if has_rim else wall.points
    for reach in np.geomspace(2 * band, 2 * pitch, 6):
        distances, slopes = _distances(rough, unknowns)
        weights = np.maximum(1 - (distances / reach) ** 2, 0) ** 2 / pitch**2
        unknowns = solved(unknowns, _System((slopes.T * weights) @ slopes, -(weights * distances) @ slopes))
    found = np.count_nonzero(
        np.abs(_distances(rough, unknowns)[0]) < pitch + 3 * scan.window.sampling.sigma * (not has_rim)
    )
    expected = parameters.LEAST_SEEN * feature.arc * feature.radius / pitch if has_rim else len(rough) / 2
    if found < max(expected, _FEWEST_CROSSINGS if has_rim else parameters.FEWEST_POINTS):
        return None

    near = (np.abs(_distances(rim.points, unknowns)[0]) < 2 * pitch) & has_rim
    points, outside = rim.points[near], rim.on_material[near] == feature.is_hole
    fits = []
    for blur in _BLURS if has_rim else _BLURS[:1]:
        for _ in range(3):
            at_rim, likelihood = _rim_system(points, outside, blur * pitch, unknowns)
            on_wall, scores = _wall_system(wall, unknowns, pitch)
            unknowns = solved(unknowns, at_rim, on_wall)
        fits.append((likelihood, unknowns, at_rim, on_wall, scores))
    _, unknowns, at_rim, on_wall, scores = max(fits, key=lambda fit: fit[0])

    influence = np.linalg.inv(prior + at_rim.matrix + on_wall.matrix)
    scatter = _Z95**2 * (prior + at_rim.matrix)
    if on_wall.matrix.any():
        scatter += score_covariance(scores, wall.rows, wall.cols, influence)
    covariance = influence @ scatter @ influence

    def cylinder_of(values: Array) -> Geometry:
        direction = frame[2] + values[2:4] @ frame[:2]
        return Geometry(origin + values[:2] @ frame[:2], direction / np.linalg.norm(direction), float(values[4]))

    errors = [cylinder_of(unknowns + error) for error in error_vectors(covariance)]
    return Estimate(cylinder_of(unknowns), errors, bool(np.linalg.eigvalsh(influence[2:4, 2:4]).max() < _TILT**2 / 2))


def _distances(points: Array, unknowns: Array) -> tuple[Array, Array]:
    """How far (n, 3) points lie outside the cylinder, and the (n, 5) derivatives of that by the unknowns."""
    levels = points[:, 2:]
    radial = points[:, :2] - unknowns[:2] - levels * unknowns[2:4]
    lengths = np.maximum(np.hypot(*radial.T), 1e-9)
    outward = radial / lengths[:, None]
    return lengths - unknowns[4], -np.column_stack([outward, outward * levels, np.ones(len(points))])


def _rim_system(points: Array, outside: Array, blur: float, unknowns: Array) -> tuple[_System, float]:
    """A step of Fisher scoring, and the log likelihood."""
    distances, slopes = _distances(points, unknowns)
    logistic = special.expit(distances / blur)
    chance = _WRONG_SIDE + (1 - 2 * _WRONG_SIDE) * logistic  # of being found outside
    rise = (1 - 2 * _WRONG_SIDE) * logistic * (1 - logistic) / blur
    weights = rise / (chance * (1 - chance))
    system = _System((slopes.T * weights * rise) @ slopes, (weights * (outside - chance)) @ slopes)
    return system, float(np.log(np.where(outside, chance, 1 - chance)).sum())


def _wall_system(wall: _Wall, unknowns: Array, pitch: float) -> tuple[_System, Array]:
    """A step of least squares without the outliers, and each return's term in its right side."""
    distances, slopes = _distances(wall.points, unknowns)[0], _distances(wall.nominal, unknowns)[1]
    near = np.abs(distances) < pitch + 3 * wall.sigmas
    if np.count_nonzero(near) < parameters.FEWEST_POINTS:
        return _System(np.zeros((5, 5)), np.zeros(5)), slopes
    sigmas = wall.sigmas * max(GAUSSIAN_MAD * float(np.median(np.abs(distances / wall.sigmas)[near])), 1.0)
    weights = (np.abs(distances) < parameters.OUTLIER_SIGMAS * sigmas) / (_SHARED_NOISE * sigmas**2)
    scores = -(weights * distances)[:, None] * slopes
    return _System((slopes.T * weights) @ slopes, scores.sum(0)), scores


def _wall_returns(scan: AlignedScan, feature: CylinderFeature, origin: Array, frame: Array) -> _Wall:
    window = scan.window
    rows, cols = np.nonzero(eroded(pixels_of(scan, feature), 1) & window.own & ~np.isnan(window.depth))
    rows, cols = (index[:: 1 + len(index) // _MOST_POINTS] for index in (rows, cols))
    rays = rays_of(scan, (rows, cols))
    points, nominal = ((rays.at(depth[rows, cols]) - origin) @ frame.T for depth in (window.depth, scan.nominal_depth))
    facing = np.abs(nominal[:, :2] @ (frame[:2] @ line_of_sight(scan, feature.point))) / feature.radius
    sigmas = window.sampling.sigma * np.sqrt(facing**2 + window.sampling.slant * (1 - facing**2))
    # By the nominal point, since a choice by the return's own height would be a choice of its noise.
    from_middle = np.abs(nominal[:, 2] + (origin - feature.point) @ frame[2])
    kept = (facing > parameters.LEAST_FACING) & (from_middle < feature.length / 2 - window.sampling.pitch)
    # Where there is no hole or no boss, the same rays end on the face at one of its ends.
    levels = np.abs(points[kept, 2] + (origin - feature.point) @ frame[2])
    kept &= 2 * np.count_nonzero(levels < feature.length / 2 - window.sampling.pitch) > len(levels)
    return _Wall(points[kept], nominal[kept], sigmas[kept], rows[kept], cols[kept])
