"""Large things above the floor that are support too: the walls of a bin, and a table or pallet that carries objects.

Being larger than any part is not enough, since a large stranger must be reported. A fixture also takes up much of the
view, and it surrounds its middle, or has something standing on it, or runs right across the view as a conveyor does.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.geometry.motions import frame_about
from gpurange.geometry.planes import PlaneFit, fit_plane
from gpurange.recognition.foreground.parameters import (
    BLANK_RIM,
    FEWEST_SAMPLES,
    LEAST_FIXTURE_SHARE,
    LEAST_SURROUNDED,
    LEVEL_COSINE,
    LOWEST_CONVEYOR,
    MOST_BOW,
    NARROW,
    ON_SUPPORT,
    PIXEL_CLEARANCE,
    RAIL_OFFSET,
    THICKEST_BOTTOM,
    WALL_ZONE,
)
from gpurange.recognition.foreground.samples import Samples, enclosed_by
from gpurange.recognition.foreground.support import FACING, Support
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array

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
    is_a_loaded_bin: bool = False
    """Whether they are a bin with flat sides that has something in it."""


NO_FIXTURES = Fixtures([], [])


def find_fixtures(samples: Samples, oversize: Array, floor: Support | None, central: bool, shakes: int) -> Fixtures:
    """`oversize` marks the labels of the faces that are above the floor, if any, and too large for a part.

    If the scan `shakes`, its rows were taken one after another.
    """
    labels: Array = np.where(np.isnan(samples.depths), 0, samples.labels)
    planes, found = {}, Fixtures([], [])
    for label in np.flatnonzero(oversize).tolist():
        points = samples.points[face := labels == label]
        plane = planes[label] = fit_plane(points, toward=-points.mean(0) if central else np.array(FACING.normal))
        if floor is not None and _is_flat(plane, points):
            area = _enclosed(face) | face
            is_loaded = _carries(plane, samples.points[area & ~face & (labels > 0)])
            is_table = is_loaded and area.mean() >= LEAST_FIXTURE_SHARE
            # Under a profiler, a carton that is wider than the laser line looks just like an empty conveyor.
            may_be_conveyor, top = central or is_loaded, area if is_loaded else face
            if is_table or (may_be_conveyor and _is_a_conveyor(plane, points, top, labels > 0, floor)):
                found.labels.append(label)
                found.decks.append(Deck(_as_support(plane), area, samples.strides))
    for deck in found.decks:
        sides = _faces_hanging_from(deck.area, deck.plane, samples.points, labels)
        legs = _faces_hanging_from(deck.area | _with_labels(labels, sides), deck.plane, samples.points, labels)
        found.labels.extend(sides + legs)

    planes = {label: plane for label, plane in planes.items() if label not in found.labels}
    by_column: Array = labels.T
    if shakes:  # what runs along the rows and out of the view is then no rail or wall, but has passed on the belt
        planes = {label: planes[label] for label in planes if not _runs_down(by_column == label, by_column > 0)}
    found.labels.extend(_guide_rails(labels, list(planes)) or _guide_rails(by_column, list(planes)))
    if set(planes) <= set(found.labels):
        return found
    return _with_any_bin(found, samples._replace(labels=labels), planes, oversize, floor)


def _with_any_bin(
    found: Fixtures, samples: Samples, planes: dict[int, PlaneFit], oversize: Array, floor: Support | None
) -> Fixtures:
    """Add the walls, rim and bottom of a bin, if the faces of these `planes` make one."""
    points, labels = samples.points, samples.labels
    candidates = _with_labels(labels, list(planes))
    if not (_surround_middle(candidates) or _surround_middle(_cropped(_closed(candidates)))):
        return found
    walls = _bin_faces(points, labels, planes, floor)
    if not walls:
        return found
    found.labels.extend(walls)
    ring = _with_labels(labels, walls)
    inside = _enclosed(_closed(ring)) & ~ring
    if floor is not None and (bottom := _bin_bottom(points, labels, ring, inside, floor)):
        found.labels.extend(bottom)
        plane = fit_plane(points[_with_labels(labels, bottom)], toward=floor.normal)
        found.decks.append(Deck(_as_support(plane), inside, samples.strides))

    contents = inside & (labels > 0) & ~oversize[labels] & ~_with_labels(labels, found.labels)
    if floor is not None:
        contents &= points @ floor.normal - floor.offset > PIXEL_CLEARANCE * floor.roughness
    has_flat_walls = all(_is_flat(planes[label], points[labels == label]) for label in walls if label in planes)
    return found._replace(is_a_loaded_bin=has_flat_walls and _count(contents) >= FEWEST_SAMPLES)


def _is_flat(plane: PlaneFit, points: Array) -> bool:
    return bool(plane.rms < MOST_BOW * np.ptp(points, axis=0).max())


def _runs_down(members: Array, faces: Array) -> bool:
    """Whether these samples reach from the top of the view to its bottom. `faces` are all that are on any face."""
    seen = np.flatnonzero(faces.any(1))
    rim = BLANK_RIM * len(members)
    fills_the_frame = seen[0] <= rim and seen[-1] >= len(members) - 1 - rim
    return bool(fills_the_frame and members[seen[:2]].any() and members[seen[-2:]].any())


def _is_a_conveyor(plane: PlaneFit, points: Array, top: Array, faces: Array, floor: Support) -> bool:
    """Whether a flat face is broad and level, crosses the view, and is too high to be a board on the floor.

    `top` marks its samples and those of its load.
    """
    crosses = _runs_down(top, faces) or _runs_down(top.T, faces.T)
    if not (crosses and top.mean() >= LEAST_FIXTURE_SHARE / 2 and plane.normal @ floor.normal > LEVEL_COSINE):
        return False
    breadth = np.sqrt(12 * np.linalg.eigvalsh(np.cov(points.T))[1])  # a uniform spread over b has a variance of b² / 12
    return bool(points.mean(0) @ floor.normal - floor.offset > LOWEST_CONVEYOR * breadth)


def _guide_rails(labels: Array, oversize: list[int]) -> list[int]:
    """The narrow faces that run right down the view, away from its middle, if there are some on either side."""
    places = {}  # across the view, from -0.5 to 0.5
    for label in oversize:
        if _runs_down(face := labels == label, labels > 0) and face.mean() < NARROW:
            places[label] = (np.nonzero(face)[1].mean() + 0.5) / labels.shape[1] - 0.5
    rails = [label for label, place in places.items() if abs(place) > RAIL_OFFSET]
    return rails if len({places[label] > 0 for label in rails}) == 2 else []


def _faces_hanging_from(members: Array, deck: Support, points: Array, labels: Array) -> list[int]:
    """The flat, steep faces below a deck that meet these samples at their upper ends.

    The side of an object on the floor ends at the object's own top, so it can only pass behind the deck or beside it.
    """
    heights, tolerance = points @ deck.normal - deck.offset, PIXEL_CLEARANCE * deck.roughness
    border = ndimage.binary_dilation(members, iterations=2) & (labels > 0)
    hanging = []
    for label in np.setdiff1d(labels[border], labels[heights > tolerance]).tolist():
        face = labels == label
        meets_at_its_top = heights[face & border].max() > heights[face].max() - tolerance
        if _count(face) >= 3 and meets_at_its_top and heights[face].mean() < 0:
            plane = fit_plane(points[face], toward=deck.normal)
            if plane.normal @ deck.normal < LEVEL_COSINE and _is_flat(plane, points[face]):
                hanging.append(label)
    return hanging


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


def _closed(members: Array) -> Array:
    """With the stretch of the frame's edge that they cut off, as the walls of a bin do that is partly in view."""
    closed = members.copy()
    touching = np.ones(members.shape, bool)
    touching[1:-1, 1:-1] = False
    rows, cols = np.nonzero(touching & members)
    if len(rows):
        box = np.s_[rows.min() : rows.max() + 1, cols.min() : cols.max() + 1]
        closed[box] |= touching[box]
    return closed


def _middle_of(members: Array) -> tuple[slice, slice]:
    """The middle half, in each direction, of their bounding box."""
    rows, cols = (np.flatnonzero(members.any(axis))[[0, -1]].tolist() for axis in (1, 0))
    rows, cols = (slice(first + (last - first) // 4, last + 1 - (last - first) // 4) for first, last in (rows, cols))
    return rows, cols


def _surround_middle(members: Array) -> bool:
    """Whether these samples show in most directions from the middle of their array."""
    rows, cols = np.nonzero(members)
    bearings = np.arctan2((rows + 0.5) / members.shape[0] - 0.5, (cols + 0.5) / members.shape[1] - 0.5)
    sectors = np.floor(bearings / _ANGLES[1]).astype(int) % len(_ANGLES)
    return _count(np.bincount(sectors)) >= LEAST_SURROUNDED * len(_ANGLES)


def _cropped(members: Array) -> Array:
    """To their bounding box."""
    return members[ndimage.find_objects(members.view(np.uint8))[0]] if members.any() else members


def _is_ring(members: Array, has_rim: bool) -> bool:
    """Whether these samples surround the middle of the view, and much of it.

    With a rim, which the corner of a room lacks, they may lie anywhere, and half as much will do if they run out of it.
    """
    closed = _closed(members) if has_rim else members
    count, inside = _count(members), _count(_enclosed(closed) & ~members)
    least = LEAST_FIXTURE_SHARE * members.size / (2 if _count(closed) > count else 1)
    return _surround_middle(_cropped(closed) if has_rim else members) and inside + count >= least and 4 * inside > count


def _bin_faces(points: Array, labels: Array, planes: dict[int, PlaneFit], floor: Support | None) -> list[int]:
    """Of the oversize faces, those of a bin whose rim and inner walls make a ring; and the small pieces of them."""
    up = np.array((floor or FACING).normal)
    plan = points @ frame_about(up)[:2].T
    outline = (plan[_with_labels(labels, list(planes))] @ _DIRECTIONS).max(0)
    width = (outline + np.roll(outline, len(outline) // 2)).min()

    def insets(members: Array) -> Array:
        """Distances, in plan, from the convex outline of the oversize faces."""
        return (outline - plan[members] @ _DIRECTIONS).min(1)

    middle = _middle_of(_with_labels(labels, list(planes)))
    contents = points[middle][labels[middle] > 0]
    lowest = np.quantile(contents @ up, 0.1) if len(contents) else np.inf
    reaches, walls, outer_walls, has_rim = {}, 0, [], False
    for label, plane in planes.items():
        face = labels == label
        if np.quantile(points[face] @ up, 0.9) < lowest:  # the flank of a large object, not a container
            continue
        inset = insets(face)
        facing_in = 10 * _count(_heights(plane, contents) < -PIXEL_CLEARANCE) < len(contents)
        level, narrow = plane.normal @ up > LEVEL_COSINE, np.quantile(inset, 0.9) < NARROW * width
        wall = facing_in and inset.mean() < WALL_ZONE * width and (floor is None or not level)
        if wall or (narrow and level):
            reaches[label], walls = inset.max(), walls + wall
            has_rim |= bool(narrow and level)
        elif narrow:
            outer_walls.append(label)
    # From straight above a bin shows only its rim. With no floor, that could be a large ring on its own.
    if not (walls or floor) or not _is_ring(_with_labels(labels, list(reaches)), has_rim):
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
    if not tolerance < lowest < THICKEST_BOTTOM * np.quantile(heights[ring], 0.9):
        return []
    counts = np.bincount(labels[inside])
    low = np.bincount(labels[inside & (heights < lowest + 2 * tolerance)], minlength=len(counts))
    return np.flatnonzero(low > 0.9 * counts).tolist()
