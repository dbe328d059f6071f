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
_COARSE = 4  # pixels between the rays with which the rim's neighbourhood is found


class RimPixels(NamedTuple):
    """The pixels next to a rim. Points are in the model's frame."""

    points: Array
    """(n, 3): where each ray passes the rim."""
    on_material: Array
    """Whether it was stopped there."""
    crossings: Array
    """(m, 3): the points halfway between neighbours of which one was stopped and one was not."""


def search_band(scan: AlignedScan, feature: CylinderFeature) -> float:
    """Millimetres from the nominal surface within which the true one is looked for."""
    pitch = scan.window.sampling.pitch
    return max(min(0.7 * feature.radius, max(10 * pitch, 0.3 * feature.radius)), 2 * pitch)


class RimView:
    """The pixels round a rim that faces the sensor, and how far below the rim each return lies."""

    def __init__(self, scan: AlignedScan, feature: CylinderFeature, rim: Rim, box: Box) -> None:
        self.feature, self.rim, self.sampling = feature, rim, scan.window.sampling
        self.rays, self.band, self.own = rays_of(scan, box), search_band(scan, feature), scan.window.own[box]
        descent, level = -(self.rays.step @ rim.normal), self.rays.depth_of_plane(*rim)
        self.nominal_drop, drop = ((depth[box] - level) * descent for depth in (scan.nominal_depth, scan.window.depth))
        self.inset = _inset(self.rays.at(level), feature)

        # The face round the rim may be higher or lower than its nominal, which in a tilted view moves the rim sideways.
        self.surround = (self.inset > self.sampling.pitch) & (self.inset < self.band + self.sampling.pitch)
        self.surround &= (self.nominal_drop < self.sampling.pitch) & ~self._is_above(
            self.nominal_drop, self.sampling.pitch
        )
        self.seen = self.surround & self.own & ~np.isnan(drop)
        offsets = (drop - self.nominal_drop)[self.seen] if self.seen.any() else np.zeros(1)
        offset = float(np.median(offsets))
        spread = GAUSSIAN_MAD * float(np.median(np.abs(offsets - offset)))
        self.drop, self.level, self.descent = drop - offset, level + offset / descent, descent
        self.least_drop = min(max(4 * spread, self.sampling.pitch / 2), feature.length / 2)
        """A return that lies lower than this has passed the rim."""

    @classmethod
    def of(cls, scan: AlignedScan, feature: CylinderFeature) -> "RimView | None":
        """None if no rim faces the sensor."""
        for rim in feature.rims:
            if -line_of_sight(scan, rim.point) @ rim.normal > _LEAST_FACING:
                rays = rays_of(scan, np.s_[::_COARSE, ::_COARSE])
                distances = np.linalg.norm(_radial(rays.at(rays.depth_of_plane(*rim)), feature), axis=2)
                sampling = scan.window.sampling
                step = _COARSE * max(sampling.row_step, sampling.col_step) / _LEAST_FACING
                near = np.nonzero(distances < feature.radius + search_band(scan, feature) + step / 2)
                if len(near[0]):
                    rows, cols = (slice(_COARSE * max(i.min() - 1, 0), _COARSE * (i.max() + 1) + 1) for i in near)
                    return cls(scan, feature, rim, (rows, cols))
        return None

    @property
    def is_seen(self) -> bool:
        return bool(np.count_nonzero(self.seen) >= max(parameters.LEAST_SEEN * np.count_nonzero(self.surround), 8))

    def _is_above(self, drop: Array, allowance: float) -> Array:
        return -drop > _STEEPEST_CHAMFER * np.maximum(self.inset + self.sampling.pitch, 0) + allowance

    def presence(self) -> float | None:
        """Whether the hole is open, or the boss stands, over most of its section. None if that is hidden."""
        feature, clear = self.feature, min(self.sampling.pitch, self.feature.radius / 2)
        visible = self.own | (self.drop > -self.least_drop)
        if feature.is_hole:
            section = (self.inset < -clear) & (self.nominal_drop > self.least_drop)
            filled = visible & (self.drop < np.minimum(self.nominal_drop, feature.length) / 2)
            agreeing, judged = ~filled & (visible | np.isnan(self.drop)), visible | np.isnan(self.drop)
            judged &= self.is_seen  # a hole often gives no returns, but so does a shadow that covers its surround
        else:
            # `drop` is from the level of whatever stands there, which for a missing boss is the face below it.
            below = self.drop + (self.level - self.rays.depth_of_plane(*self.rim)) * self.descent
            section = (self.inset > clear) & (np.abs(self.nominal_drop) < feature.length / 2)
            agreeing, judged = below < feature.length / 2, self.own | (below > 0)
        count = np.count_nonzero(section & judged)
        if count < max(parameters.LEAST_SEEN * np.count_nonzero(section), 1):
            return None
        return float(2 * np.count_nonzero(section & judged & agreeing) > count)

    def pixels(self) -> RimPixels:
        feature, drop, missing = self.feature, self.drop, np.isnan(self.drop)
        at_top = self.rays.at(self.level)
        below_top = self.rays.at(self.level + self.least_drop / self.descent)
        beside_missing = np.logical_or.reduce(neighbourhood(missing, False))
        # Where the wall gives returns, a ray that passes the rim may end on it just below, and seem to have been
        # stopped. There the test is whether it passes the wall at the depth of `least_drop`.
        approach = (_inset(below_top, feature) - _inset(at_top, feature)) / self.least_drop
        points = np.where(((approach > 0) & ~beside_missing)[..., None], below_top, at_top)
        stopped = (drop < self.least_drop) & ~self._is_above(drop, self.least_drop)
        passed = (drop >= self.least_drop) | missing

        # A flying pixel belongs to the surface that it is nearer to. Beside a wall that is too steep to give
        # returns, it cannot be told from a stray return of that wall.
        deepest = np.fmax.reduce(neighbourhood(drop, np.nan))
        wall_is_hidden = approach * feature.length < self.sampling.pitch / 2
        nearer_to_top = passed & wall_is_hidden & (2 * drop < deepest)
        stopped, passed = stopped | nearer_to_top, passed & ~nearer_to_top
        doubtful = passed & ~missing & beside_missing & (approach < _RETURNING_WALL)

        on_arc = feature.covers(points)
        stopped, passed = stopped & on_arc, passed & on_arc

        inset, crossed, crossings = _inset(points, feature), np.zeros(drop.shape, bool), []
        ahead, behind, everywhere = slice(1, None), slice(-1), slice(None)
        for first, second in ((ahead, behind), (behind, ahead)):
            for on, off in (((first, everywhere), (second, everywhere)), ((everywhere, first), (everywhere, second))):
                pairs = stopped[on] & passed[off] & (inset[on] > inset[off]) & (np.abs(inset[on]) < self.band)
                crossings.append((points[on][pairs] + points[off][pairs]) / 2)
                crossed[on] |= pairs
                crossed[off] |= pairs
        chosen = np.logical_or.reduce(neighbourhood(crossed, False)) & (stopped | passed) & ~doubtful
        return RimPixels(points[chosen], stopped[chosen], np.concatenate(crossings))


def _radial(points: Array, feature: CylinderFeature) -> Array:
    offsets = points - feature.point
    return offsets - (offsets @ feature.direction)[..., None] * feature.direction


def _inset(points: Array, feature: CylinderFeature) -> Array:
    """How far points lie from the nominal cylinder, positive on the side of the material."""
    radial = _radial(points, feature)
    return (np.sqrt(np.vecdot(radial, radial)) - feature.radius) * (1 if feature.is_hole else -1)
