"""Large things above the floor that are support too: the walls of a bin, and a table or pallet that carries objects.

Being larger than any part is not enough, since a large stranger must be reported. A fixture also takes up much of the
view, and either surrounds its middle or has something standing on it.
"""

from typing import NamedTuple

import numpy as np

from gpurange.geometry.motions import frame_about
from gpurange.geometry.planes import PlaneFit, fit_plane
from gpurange.recognition.foreground.samples import Samples, enclosed_by
from gpurange.recognition.foreground.support import FACING, Support
from gpurange.recognition.parameters import LEAST_FIXTURE_SHARE, MOST_BOW, ON_SUPPORT, PIXEL_CLEARANCE
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

_SECTORS, _LEAST_SECTORS = 16, 12  # round the middle of the view; a bin's walls show in most of them
_WALL_ZONE, _RIM_ZONE = 0.2, 0.08  # of a bin's width: how far in from its outline a sloping wall, and its rim, lie
_THICKEST_BOTTOM = 0.2  # of a bin's height
_LEVEL = 0.9  # the cosine to the floor beyond which a face is no wall
_ANGLES = np.arange(64) * np.pi / 32
_DIRECTIONS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


class Deck(NamedTuple):
    """A support above the floor: a table, a pallet, or the bottom of a bin."""

    plane: Support
    area: Array
    """The samples that are on it or on what it carries."""
    strides: tuple[int, int]

    def lies_under(self, row: int, col: int) -> bool:
        """Whether what this pixel shows is over it."""
        rows, cols = self.area.shape
        return bool(self.area[min(row // self.strides[0], rows - 1), min(col // self.strides[1], cols - 1)])


class Fixtures(NamedTuple):
    labels: list[int]
    """Of all their faces."""
    decks: list[Deck]


def find_fixtures(samples: Samples, oversize: Array, floor: Support | None, central: bool) -> Fixtures:
    """`oversize` marks the labels of the faces that are above the floor, if any, and too large for a part."""
    view = max(_count(~np.isnan(samples.depths)), samples.depths.size * 3 // 4)  # a black belt is part of it
    labels = np.where(np.isnan(samples.depths), 0, samples.labels)
    planes, found = {}, Fixtures([], [])
    for label in np.flatnonzero(oversize).tolist():
        points = samples.points[face := labels == label]
        plane = planes[label] = fit_plane(points, toward=-points.mean(0) if central else np.array(FACING.normal))
        if floor is not None and plane.rms < MOST_BOW * np.ptp(points, axis=0).max():
            area = _enclosed(face) | face
            large = _count(area) >= LEAST_FIXTURE_SHARE * view
            if large and _carries(plane, samples.points[area & ~face & (labels > 0)]):
                found.labels.append(label)
                found.decks.append(Deck(_as_support(planes.pop(label)), area, samples.strides))

    surrounded = _sectors(_with_labels(labels, list(planes))) >= _LEAST_SECTORS
    if surrounded and (walls := _bin_faces(samples.points, labels, planes, floor, view)):
        found.labels.extend(walls)
        ring = _with_labels(labels, walls)
        inside = _enclosed(ring) & ~ring
        if floor is not None and (bottom := _bin_bottom(samples.points, labels, ring, inside, floor)):
            found.labels.extend(bottom)
            plane = fit_plane(samples.points[_with_labels(labels, bottom)], toward=floor.normal)
            found.decks.append(Deck(_as_support(plane), inside, samples.strides))
    return found


def _count(members: Array) -> int:
    return int(np.count_nonzero(members))


def _with_labels(labels: Array, chosen: list[int]) -> Array:
    table = np.zeros(labels.max() + 1, bool)
    table[chosen] = True
    return table[labels]


def _as_support(plane: PlaneFit) -> Support:
    return Support(plane.normal, float(plane.offset), float(plane.rms))


@host
def _enclosed(members: Array) -> Array:
    return enclosed_by(members)


def _heights(plane: PlaneFit, points: Array) -> Array:
    """Over a face's plane, in the face's own roughnesses."""
    return (points @ plane.normal - plane.offset) / max(plane.rms, 1e-6 * abs(plane.offset), 1e-9)


def _carries(plane: PlaneFit, enclosed: Array) -> bool:
    heights = _heights(plane, enclosed)
    return _count(heights > PIXEL_CLEARANCE) > _count(heights < -PIXEL_CLEARANCE)


def _sectors(members: Array) -> int:
    """In how many directions from the middle of the view these samples show."""
    rows, cols = np.nonzero(members)
    bearings = np.arctan2(rows / members.shape[0] - 0.5, cols / members.shape[1] - 0.5)
    return _count(np.bincount(((bearings / np.pi + 1) * _SECTORS / 2).astype(int) % _SECTORS))


def _is_ring(members: Array, view: int) -> bool:
    """Whether these samples surround the middle of the view, and much of it."""
    count, inside = _count(members), _count(_enclosed(members) & ~members)
    return _sectors(members) >= _LEAST_SECTORS and inside + count >= LEAST_FIXTURE_SHARE * view and 4 * inside > count


def _bin_faces(
    points: Array, labels: Array, planes: dict[int, PlaneFit], floor: Support | None, view: int
) -> list[int]:
    """Of the oversize faces, those of a bin whose rim and inner walls make a ring; and the small pieces of them."""
    up = np.array((floor or FACING).normal)
    plan = points @ frame_about(up)[:2].T
    outline = (plan[_with_labels(labels, list(planes))] @ _DIRECTIONS).max(0)
    width = (outline + np.roll(outline, len(outline) // 2)).min()

    def insets(members: Array) -> Array:
        """Distances, in plan, from the convex outline of the oversize faces."""
        return (outline - plan[members] @ _DIRECTIONS).min(1)

    rows, cols = labels.shape
    middle = np.s_[rows // 4 : rows - rows // 4, cols // 4 : cols - cols // 4]
    contents = points[middle][labels[middle] > 0]
    lowest = np.quantile(contents @ up, 0.1) if len(contents) else np.inf
    reaches, walls, outer_walls = {}, 0, []
    for label, plane in planes.items():
        face = labels == label
        if np.quantile(points[face] @ up, 0.9) < lowest:  # the flank of a large object, not a container
            continue
        inset = insets(face)
        facing_in = 10 * _count(_heights(plane, contents) < -PIXEL_CLEARANCE) < len(contents)
        level, narrow = plane.normal @ up > _LEVEL, np.quantile(inset, 0.9) < _RIM_ZONE * width
        wall = facing_in and inset.mean() < _WALL_ZONE * width and (floor is None or not level)
        if wall or (narrow and level):
            reaches[label], walls = inset.max(), walls + wall
        elif narrow:
            outer_walls.append(label)
    # From straight above a bin shows only its rim. With no floor, that could be a large ring on its own.
    if not (walls or floor) or not _is_ring(_with_labels(labels, list(reaches)), view):
        return []

    # Parts that lean on a wall cut it into pieces. Those lie in its plane, and no farther in than it does.
    counts, found = np.bincount(labels.ravel()), {*reaches, *outer_walls}
    for label, reach in reaches.items():
        coplanar = (np.abs(_heights(planes[label], points)) < ON_SUPPORT) & (labels != label) & (labels > 0)
        within = np.bincount(labels[coplanar][np.abs(insets(coplanar)) <= reach], minlength=len(counts))
        found.update(np.flatnonzero(within > 0.9 * counts).tolist())
    return sorted(found)


def _bin_bottom(points: Array, labels: Array, ring: Array, inside: Array, floor: Support) -> list[int]:
    """The faces of the lowest level in a bin, if that is a little above the floor that the bin stands on."""
    heights, inside = points @ floor.normal - floor.offset, inside & (labels > 0)
    tolerance = PIXEL_CLEARANCE * floor.roughness
    lowest = np.quantile(heights[inside], 0.005) if inside.any() else 0.0  # a heap leaves little of it in view
    if not tolerance < lowest < _THICKEST_BOTTOM * np.quantile(heights[ring], 0.9):
        return []
    counts = np.bincount(labels[inside])
    low = np.bincount(labels[inside & (heights < lowest + 2 * tolerance)], minlength=len(counts))
    return np.flatnonzero(low > 0.9 * counts).tolist()
