"""The rim of a hole or a boss in a scan. Seen along its axis, a cylinder shows nothing else.

No single pixel says where a rim is, only on which side of it the pixel's ray passed. But a circle cuts a hundred
pixels, each at another offset, and together they locate it to a small part of one.
"""

from typing import NamedTuple

import numpy as np

from gpurange.geometry.pixel_boxes import Box
from gpurange.inspection import parameters
from gpurange.inspection.deviation import AlignedScan
from gpurange.inspection.estimates import GAUSSIAN_MAD, line_of_sight, neighbourhood, rays_of
from gpurange.inspection.features import CylinderFeature, Rim
from gpurange_kernels.runtime.language import Array

_LEAST_FACING = 0.35  # a cosine; at a more grazing view, a small error in the rim's height moves it far
_STEEPEST_CHAMFER = 1.8  # its rise over its run; what stands higher next to a rim hides it
_RETURNING_WALL = 0.25  # the tangent of the angle between a ray and a wall, from which sensors see the wall
_FEWEST_SURROUNDING = 8  # returns on the face round a rim, for the rim to count as seen
_PASSING_SIGMAS = 4  # of that face's returns, by which a return must lie below the rim to have passed it
_BAND_PIXELS, _LEAST_BAND_PIXELS = 10, 2
_BAND_RADII = 0.3, 0.7  # the least and the most
_COARSE = 4  # pixels between the rays with which the rim's neighbourhood is found


class RimPixels(NamedTuple):
    """The pixels next to a rim. Points are in the model's frame."""

    points: Array
    """(n, 3): where each ray passes the rim."""
    on_material: Array
    """Whether it was stopped there."""
    crossings: Array
    """(m, 3): the points halfway between neighbours of which one was stopped and one was not."""

    @classmethod
    def none(cls) -> "RimPixels":
        return cls(np.zeros((0, 3)), np.zeros(0, bool), np.zeros((0, 3)))


def search_band(scan: AlignedScan, feature: CylinderFeature) -> float:
    """Millimetres from the nominal surface within which the true one is looked for."""
    pitch = scan.window.sampling.pitch
    least, most = (share * feature.radius for share in _BAND_RADII)
    return max(min(max(_BAND_PIXELS * pitch, least), most), _LEAST_BAND_PIXELS * pitch)


class RimView:
    """The pixels round a rim that faces the sensor, and how far below the rim each return lies.

    Attributes
    ----------
    inset : image
        How far from the nominal cylinder each ray crosses the rim's plane, positive on the side of the material.
    surround, seen : images of bool
        The pixels that should show the face in which the rim lies, and those of them that have the part's returns.
    rim_depth : image
        The depth at which each ray reaches the measured height of that face.
    descent : image
        How far each ray goes down, along the rim's normal, for each unit of depth.
    drop, nominal_drop : images
        How far each return lies below the measured face, and how far a good part's lies below the nominal one.
    least_drop : float
        A return that lies lower than this has passed the rim.
    """

    def __init__(self, scan: AlignedScan, feature: CylinderFeature, rim: Rim, box: Box) -> None:
        self.feature, self.rim, self.pitch = feature, rim, scan.window.sampling.pitch
        self.rays, self.band, self.own = rays_of(scan, box), search_band(scan, feature), scan.window.own[box]
        self.descent, plane_depth = -(self.rays.step @ rim.normal), self.rays.depth_of_plane(rim.point, rim.normal)
        self.inset = _inset(self.rays.at(plane_depth), feature)
        self.nominal_drop = (scan.nominal_depth[box] - plane_depth) * self.descent
        drop = (scan.window.depth[box] - plane_depth) * self.descent

        beside_rim = (self.inset > self.pitch) & (self.inset < self.band + self.pitch)
        at_its_height = (self.nominal_drop < self.pitch) & ~self._is_above(self.nominal_drop, self.pitch)
        self.surround = beside_rim & at_its_height
        self.seen = self.surround & self.own & ~np.isnan(drop)

        # The face round the rim may be higher or lower than its nominal, which in a tilted view moves the rim sideways.
        offsets = (drop - self.nominal_drop)[self.seen] if self.seen.any() else np.zeros(1)
        offset = float(np.median(offsets))
        sigma = GAUSSIAN_MAD * float(np.median(np.abs(offsets - offset)))
        self.drop, self.rim_depth = drop - offset, plane_depth + offset / self.descent
        self.least_drop = min(max(_PASSING_SIGMAS * sigma, self.pitch / 2), feature.length / 2)

    @classmethod
    def of(cls, scan: AlignedScan, feature: CylinderFeature) -> "RimView | None":
        """None if no rim faces the sensor."""
        for rim in feature.rims:
            faces_sensor = -line_of_sight(scan, rim.point) @ rim.normal > _LEAST_FACING
            if faces_sensor and (box := _box_round(scan, feature, rim)):
                return cls(scan, feature, rim, box)
        return None

    @property
    def is_seen(self) -> bool:
        needed = max(parameters.LEAST_SEEN * np.count_nonzero(self.surround), _FEWEST_SURROUNDING)
        return bool(np.count_nonzero(self.seen) >= needed)

    def _is_above(self, drop: Array, allowance: float) -> Array:
        """Whether a point stands higher over the rim than a chamfer could."""
        return -drop > _STEEPEST_CHAMFER * np.maximum(self.inset + self.pitch, 0) + allowance

    def presence(self) -> float | None:
        """1 if the hole is open, or the boss stands, over most of its cross-section, or else 0. None if hidden."""
        feature, margin = self.feature, min(self.pitch, self.feature.radius / 2)
        if feature.is_hole:
            section = (self.inset < -margin) & (self.nominal_drop > self.least_drop)
            unhidden, missing = self.own | (self.drop > -self.least_drop), np.isnan(self.drop)
            # A hole often gives no returns, but so does a shadow that covers the face round it too.
            judged = (unhidden | missing) & self.is_seen
            present = missing | (self.drop >= np.minimum(self.nominal_drop, feature.length) / 2)
        else:
            section = (self.inset > margin) & (np.abs(self.nominal_drop) < feature.length / 2)
            # `drop` is from the height of whatever stands there, which for a missing boss is the face below it.
            plane_depth = self.rays.depth_of_plane(self.rim.point, self.rim.normal)
            below_nominal = self.drop + (self.rim_depth - plane_depth) * self.descent
            judged, present = self.own | (below_nominal > 0), below_nominal < feature.length / 2
        count = np.count_nonzero(section & judged)
        if count < max(parameters.LEAST_SEEN * np.count_nonzero(section), 1):
            return None
        return float(2 * np.count_nonzero(section & judged & present) > count)

    def pixels(self) -> RimPixels:
        """Sort the rays into those that the material stopped and those that passed, and keep the ones at the border."""
        feature, drop, missing = self.feature, self.drop, np.isnan(self.drop)
        stopped = (drop < self.least_drop) & ~self._is_above(drop, self.least_drop)
        passed = (drop >= self.least_drop) | missing

        # Where the wall gives returns, a ray that passes the rim may end on it just below, and seem to have been
        # stopped. There the test is whether it passes the wall at the depth of `least_drop`. `approach` is the tangent
        # of the angle at which a ray nears the wall.
        at_top = self.rays.at(self.rim_depth)
        below_top = self.rays.at(self.rim_depth + self.least_drop / self.descent)
        approach = (_inset(below_top, feature) - _inset(at_top, feature)) / self.least_drop
        beside_missing = np.logical_or.reduce(neighbourhood(missing, False))
        points = np.where(((approach > 0) & ~beside_missing)[..., None], below_top, at_top)

        # A flying pixel belongs to the surface that it is nearer to. Beside a wall that is too steep to give
        # returns, it cannot be told from a stray return of that wall.
        deepest = np.fmax.reduce(neighbourhood(drop, np.nan))
        wall_is_hidden = approach * feature.length < self.pitch / 2
        nearer_to_top = passed & wall_is_hidden & (2 * drop < deepest)
        stopped, passed = stopped | nearer_to_top, passed & ~nearer_to_top
        doubtful = passed & ~missing & beside_missing & (approach < _RETURNING_WALL)

        on_arc = feature.covers(points)
        stopped, passed = stopped & on_arc, passed & on_arc
        crossings, crossed = self._crossings(points, stopped, passed)
        chosen = np.logical_or.reduce(neighbourhood(crossed, False)) & (stopped | passed) & ~doubtful
        return RimPixels(points[chosen], stopped[chosen], crossings)

    def _crossings(self, points: Array, stopped: Array, passed: Array) -> tuple[Array, Array]:
        """The points halfway from a stopped pixel to a neighbour that passed, and a mask of those pixels."""
        inset, crossed, crossings = _inset(points, self.feature), np.zeros(stopped.shape, bool), []
        above, below, left, right = np.s_[:-1, :], np.s_[1:, :], np.s_[:, :-1], np.s_[:, 1:]
        for on, off in ((below, above), (right, left), (above, below), (left, right)):
            pairs = stopped[on] & passed[off] & (inset[on] > inset[off]) & (np.abs(inset[on]) < self.band)
            crossings.append((points[on][pairs] + points[off][pairs]) / 2)
            crossed[on] |= pairs
            crossed[off] |= pairs
        return np.concatenate(crossings), crossed


def _box_round(scan: AlignedScan, feature: CylinderFeature, rim: Rim) -> Box | None:
    """The pixels whose rays cross the rim's plane inside it or within the search band, from a coarse grid of rays."""
    sampling, rays = scan.window.sampling, rays_of(scan, np.s_[::_COARSE, ::_COARSE])
    on_plane = rays.at(rays.depth_of_plane(rim.point, rim.normal))
    widest_step = _COARSE * max(sampling.row_step, sampling.col_step) / _LEAST_FACING
    near = np.nonzero(feature.cylinder.distances(on_plane) < search_band(scan, feature) + widest_step / 2)
    if not len(near[0]):
        return None
    rows, cols = (slice(_COARSE * max(index.min() - 1, 0), _COARSE * (index.max() + 1) + 1) for index in near)
    return rows, cols


def _inset(points: Array, feature: CylinderFeature) -> Array:
    """How far points lie from the nominal cylinder, positive on the side of the material."""
    return feature.cylinder.distances(points) * (1 if feature.is_hole else -1)
