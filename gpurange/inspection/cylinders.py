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
    Z_95,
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
from gpurange_kernels.noise import slant_factor
from gpurange_kernels.runtime.language import Array

# The places of the unknowns in their vector. The axis passes through offset + z * tilt at the level z.
_OFFSET, _TILT, _RADIUS = slice(0, 2), slice(2, 4), 4

_FEWEST_CROSSINGS = 10  # of a rim, for it to be fitted
_BLURS = (0.5, 0.25, 0.125)  # pixels: the widths of the logistic curve that are tried
_WRONG_SIDE = 0.02  # the chance that a pixel is on the wrong side of the rim however far from it, as a dropout is
_TILT_SIGMA = math.radians(3)  # of the prior, which holds an axis of which only the rim is seen
_SHARED_NOISE = 4.0  # returns on a wall that are worth one independent one, when they are weighed against the rim
_NEAR_SIGMAS = 3.0  # a return is near the wall if it is within a pixel and this many standard deviations of it
_LAST_REACH = 2.0  # pixels from the cylinder: where the coarse fit's weights end, and the fine fit's rim pixels lie
_COARSE_STEPS, _STEPS_PER_BLUR = 6, 3
_MOST_POINTS = 4000  # of a wall, which bounds the cost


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


class _Prior(NamedTuple):
    """A weak Gaussian prior about the nominal cylinder. It holds the unknowns that the scan leaves free."""

    mean: Array
    precision: Array

    def step(self, unknowns: Array, *systems: _System) -> Array:
        """The unknowns after one Gauss-Newton step on these systems and the prior."""
        matrix = self.precision + sum(system.matrix for system in systems)
        right = self.precision @ (self.mean - unknowns) + sum(system.right for system in systems)
        return unknowns + np.linalg.solve(matrix, right)


class _Fit(NamedTuple):
    """The unknowns, and the terms of the last step to them."""

    unknowns: Array
    at_rim: _System
    rim_likelihood: float
    on_wall: _System
    wall_scores: Array


def fit_cylinder_feature(scan: AlignedScan, feature: CylinderFeature) -> Estimate | None:
    """None if neither its rim nor its wall is seen."""
    sampling, band = scan.window.sampling, search_band(scan, feature)

    # The fit's frame has z along the nominal axis, and its origin at the rim if that is seen.
    view = RimView.of(scan, feature)
    rim = view.pixels() if view and view.is_seen else RimPixels.none()
    frame, origin = frame_about(feature.direction), view.rim.point if view and len(rim.points) else feature.point
    rim = rim._replace(points=(rim.points - origin) @ frame.T, crossings=(rim.crossings - origin) @ frame.T)
    wall = _wall_returns(scan, feature, origin, frame)
    prior = _Prior(
        mean=np.array([0, 0, 0, 0, feature.radius]),
        precision=np.diag([band**-2, band**-2, _TILT_SIGMA**-2, _TILT_SIGMA**-2, band**-2]),
    )

    # Find it coarsely: by the rim if there is one, since a wall is often a narrow strip.
    has_rim = len(rim.crossings) >= _FEWEST_CROSSINGS
    if has_rim:
        points, near = rim.crossings, sampling.pitch
        needed = max(parameters.LEAST_SEEN * feature.arc * feature.radius / sampling.pitch, _FEWEST_CROSSINGS)
    else:
        points, near = wall.points, sampling.pitch + _NEAR_SIGMAS * sampling.sigma
        needed = max(len(points) / 2, parameters.FEWEST_POINTS)
    unknowns = _coarse_fit(points, prior, band, sampling.pitch)
    if np.count_nonzero(np.abs(_distances(points, unknowns)[0]) < near) < needed:
        return None

    # Refine it on rim and wall together, with ever sharper rims, and take the blur that is likeliest.
    at_rim = (np.abs(_distances(rim.points, unknowns)[0]) < _LAST_REACH * sampling.pitch) & has_rim
    rim_points, outside = rim.points[at_rim], rim.on_material[at_rim] == feature.is_hole
    fits = []
    for blur in _BLURS if has_rim else _BLURS[:1]:
        for _ in range(_STEPS_PER_BLUR):
            rim_system, likelihood = _rim_system(rim_points, outside, blur * sampling.pitch, unknowns)
            wall_system, scores = _wall_system(wall, unknowns, sampling.pitch)
            unknowns = prior.step(unknowns, rim_system, wall_system)
        fits.append(_Fit(unknowns, rim_system, likelihood, wall_system, scores))
    return _estimate(max(fits, key=lambda fit: fit.rim_likelihood), prior, wall, origin, frame)


def _coarse_fit(points: Array, prior: _Prior, band: float, pitch: float) -> Array:
    """Reweighted least squares with Tukey's biweight, whose reach shrinks from the search band to a few pixels."""
    unknowns = prior.mean
    for reach in np.geomspace(2 * band, _LAST_REACH * pitch, _COARSE_STEPS):
        distances, jacobian = _distances(points, unknowns)
        weights = np.maximum(1 - (distances / reach) ** 2, 0) ** 2 / pitch**2
        unknowns = prior.step(unknowns, _System((jacobian.T * weights) @ jacobian, -(weights * distances) @ jacobian))
    return unknowns


def _estimate(fit: _Fit, prior: _Prior, wall: _Wall, origin: Array, frame: Array) -> Estimate:
    """The cylinder in the model's frame, with its errors.

    Their covariance is H⁻¹ S H⁻¹, where H is the normal matrix and S is the covariance of the right side. A rim's
    pixels are independent, so their part of S is their part of H. The wall's part is measured from its residuals.
    """
    influence = np.linalg.inv(prior.precision + fit.at_rim.matrix + fit.on_wall.matrix)
    scatter = Z_95**2 * (prior.precision + fit.at_rim.matrix)
    if fit.on_wall.matrix.any():
        scatter += score_covariance(fit.wall_scores, wall.rows, wall.cols, influence)

    def cylinder_of(unknowns: Array) -> Geometry:
        point, direction = origin + unknowns[_OFFSET] @ frame[:2], frame[2] + unknowns[_TILT] @ frame[:2]
        return Geometry(point, direction / np.linalg.norm(direction), float(unknowns[_RADIUS]))

    errors = [cylinder_of(fit.unknowns + error) for error in error_vectors(influence @ scatter @ influence)]
    # The scan shows the direction if it halves the prior's variance of the tilt, whichever way that is.
    has_direction = bool(np.linalg.eigvalsh(influence[_TILT, _TILT]).max() < _TILT_SIGMA**2 / 2)
    return Estimate(cylinder_of(fit.unknowns), errors, has_direction)


def _distances(points: Array, unknowns: Array) -> tuple[Array, Array]:
    """How far (n, 3) points lie outside the cylinder, and the (n, 5) derivatives of that by the unknowns."""
    levels = points[:, 2:]
    radial = points[:, :2] - unknowns[_OFFSET] - levels * unknowns[_TILT]
    lengths = np.maximum(np.hypot(*radial.T), 1e-9)
    outward = radial / lengths[:, None]
    return lengths - unknowns[_RADIUS], -np.column_stack([outward, outward * levels, np.ones(len(points))])


def _rim_system(points: Array, outside: Array, blur: float, unknowns: Array) -> tuple[_System, float]:
    """A step of Fisher scoring, and the log likelihood.

    A pixel at the distance d is found outside with the chance p(d). Let y be 1 if it was, and J the derivatives of d.
    Its score is p' (y - p) / (p (1 - p)) J, and its information is p'² / (p (1 - p)) J J'.
    """
    distances, jacobian = _distances(points, unknowns)
    logistic = special.expit(distances / blur)
    chance = _WRONG_SIDE + (1 - 2 * _WRONG_SIDE) * logistic  # p
    rise = (1 - 2 * _WRONG_SIDE) * logistic * (1 - logistic) / blur  # p'
    weights = rise / (chance * (1 - chance))
    system = _System((jacobian.T * weights * rise) @ jacobian, (weights * (outside - chance)) @ jacobian)
    return system, float(np.log(np.where(outside, chance, 1 - chance)).sum())


def _wall_system(wall: _Wall, unknowns: Array, pitch: float) -> tuple[_System, Array]:
    """A step of least squares without the outliers, and each return's term in its right side."""
    distances, jacobian = _distances(wall.points, unknowns)[0], _distances(wall.nominal, unknowns)[1]
    near = np.abs(distances) < pitch + _NEAR_SIGMAS * wall.sigmas
    if np.count_nonzero(near) < parameters.FEWEST_POINTS:
        return _System(np.zeros((5, 5)), np.zeros(5)), jacobian
    roughness = GAUSSIAN_MAD * float(np.median(np.abs(distances / wall.sigmas)[near]))  # 1 if there is only noise
    sigmas = wall.sigmas * max(roughness, 1.0)
    weights = (np.abs(distances) < parameters.OUTLIER_SIGMAS * sigmas) / (_SHARED_NOISE * sigmas**2)
    scores = -(weights * distances)[:, None] * jacobian
    return _System((jacobian.T * weights) @ jacobian, scores.sum(0)), scores


def _wall_returns(scan: AlignedScan, feature: CylinderFeature, origin: Array, frame: Array) -> _Wall:
    window = scan.window
    rows, cols = np.nonzero(eroded(pixels_of(scan, feature), 1) & window.own & ~np.isnan(window.depth))
    rows, cols = (index[:: 1 + len(index) // _MOST_POINTS] for index in (rows, cols))
    rays = rays_of(scan, (rows, cols))
    points, nominal = ((rays.at(depth[rows, cols]) - origin) @ frame.T for depth in (window.depth, scan.nominal_depth))
    # The noise along the normal follows the cosine to the line of sight, as in the kernels' `normal_variance`.
    facing = np.abs(nominal[:, :2] @ (frame[:2] @ line_of_sight(scan, feature.point))) / feature.radius
    sigmas = window.sampling.sigma * np.sqrt(slant_factor(window.sampling.slant, facing**2))

    def is_between_ends(some: Array) -> Array:
        from_middle = np.abs(some[:, 2] + (origin - feature.point) @ frame[2])
        return from_middle < feature.length / 2 - window.sampling.pitch

    # Returns are chosen by their nominal points, since a choice by a return's own level would favour some of its noise.
    kept = (facing > parameters.LEAST_FACING) & is_between_ends(nominal)
    if 2 * np.count_nonzero(is_between_ends(points[kept])) <= np.count_nonzero(kept):
        kept[:] = False  # there is no hole or no boss, and the same rays end on the face at one of its ends
    return _Wall(points[kept], nominal[kept], sigmas[kept], rows[kept], cols[kept])
