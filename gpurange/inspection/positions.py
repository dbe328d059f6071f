"""Gauging the position of a hole or a boss, relative to the rest of its part.

The part's pose was fitted to the feature too, so a displaced feature has pulled the pose after it. That pull is undone.
"""

import numpy as np

from gpurange.geometry.motions import frame_about
from gpurange.inspection.deviation import AlignedScan
from gpurange.inspection.estimates import Z_95, Estimate, Value, cluster_sums, error_vectors
from gpurange.inspection.features import CylinderFeature
from gpurange.inspection.rims import search_band
from gpurange_kernels.alignment import RIM_SIGMA, Constraint
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns

_SHIFT = slice(3, 6)  # the places of the shift among the six unknowns of a rigid fit, after those of the turn
_OWN_REACH = 3  # pixels from a feature's nominal wall, within which a constraint is its own
_SHARED_NOISE = 2.0  # constraints on a surface that are worth one independent one


def position(scan: AlignedScan, feature: CylinderFeature, found: Estimate) -> Value:
    """The distance of the fitted axis from the nominal one.

    The error of a distance from a point is at most that of the point, so the uncertainty is the point's.
    """
    shift, shift_errors = _shift_without(scan, feature, found.best.point)
    across = frame_about(feature.direction)[:2]
    offset = found.best.point + shift - feature.point
    errors = np.array([*(moved.point - found.best.point for moved in found.errors), *shift_errors])
    return Value(float(np.linalg.norm(across @ offset)), float(np.linalg.norm(errors @ across.T)))


def _shift_without(scan: AlignedScan, feature: CylinderFeature, pivot: Array) -> tuple[Array, Array]:
    """How far `pivot` moves when the part is aligned on the rest of its surface, and the (3, 3) errors of that at 95%.

    Alignment was linear least squares (see `rigid_fit`), so it is solved again without the feature's own constraints.
    """
    constraints = columns(Constraint, scan.constraints.T.astype(float))
    pitch, band = scan.window.sampling.pitch, search_band(scan, feature)
    offsets = constraints.point - feature.point
    from_wall = np.linalg.norm(np.cross(offsets, feature.direction), axis=1) - feature.radius
    near_wall = np.abs(from_wall) < min(band, _OWN_REACH * pitch)
    between_ends = np.abs(offsets @ feature.direction) < feature.length / 2 + band
    used = (constraints.weight > 0) & ~(near_wall & between_ends)

    # Turns are about the pivot, so that the last three unknowns are its shift.
    levers = np.cross(constraints.point[used] - pivot, constraints.direction[used]) / np.abs(offsets).max()
    jacobian = np.hstack([levers, constraints.direction[used]])
    # No return counts for more than a rim's pixel. Under a precise sensor one slanting face, itself a little off its
    # drawing, would otherwise outweigh the whole outline.
    weights = np.minimum(constraints.weight[used], (RIM_SIGMA * pitch) ** -2)
    influence = np.linalg.pinv((jacobian.T * weights) @ jacobian, rtol=1e-7, hermitian=True)
    step = -(influence @ ((weights * constraints.residual[used]) @ jacobian))

    # A rim that runs along a column or a row is rounded alike all along, so those errors add before they are squared.
    scores, lines = jacobian * np.sqrt(weights)[:, None], constraints.line[used]
    of_surfaces = scores[lines == 0]
    of_lines = cluster_sums(scores[lines != 0], np.unique(lines[lines != 0], return_inverse=True)[1])
    covariance = influence @ (_SHARED_NOISE * of_surfaces.T @ of_surfaces + of_lines.T @ of_lines) @ influence
    return step[_SHIFT], Z_95 * error_vectors(covariance[_SHIFT, _SHIFT])
