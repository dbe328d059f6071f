"""Where the faces round a posed model touch it: on its sides, or beneath it.

From above, a flange round a part's foot shows only as a jump down from the part, just like a neighbour that the part
hides, or whatever the part lies on. But the neighbour is clear of the part in space, and what it lies on is no higher
than its foot. Likewise, the floor of a blind hole is above the foot, and what shows through an open hole is not.
"""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.fit_geometry import geometry_of
from gpurange.recognition.mismatch import Contacts
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.verify import Fit
from gpurange_kernels.foreground import Plane
from gpurange_kernels.model_tables import UNSEEN, Surfaces, grid_cell
from gpurange_kernels.poses import Poses, point_to_model, pose_at
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import dot, minus
from gpurange_kernels.verify import APART, BULGE, EDGE, HIDDEN, MATCH, ROUGH, WITHIN


class _Foot(NamedTuple):
    """Two planes in the model's frame, which are the same unless it is tilted. Its foot is the higher at each place."""

    level: Plane
    """Through its lowest point, parallel to the support."""
    underside: Plane
    """The side that it would come to rest on."""


class _Window(NamedTuple):
    """The cells round a fit."""

    outcomes: Array
    faces: Array
    points: Array
    cell: float
    tolerance: float


def find_contacts(image: RegionImage, tables: ModelTables, fit: Fit) -> Contacts:
    model = tables.models[fit.model]
    up = (np.array([0.0, 0.0, -1.0]) if image.support is None else image.support.normal) @ fit.pose[:, :3]
    foot = _Foot(_plane_under(model, up), _plane_under(model, _nearest_resting_direction(model, up)))
    faces, points = image.faces[fit.window].copy(), image.points[:, *fit.window].copy()
    window = _Window(fit.outcomes, faces, points, image.cell, fit.assessment.tolerance)
    contacts = _count(tables.surfaces, fit.model, fit.pose[None], window, foot, len(image.cells))
    if not contacts.beneath.any():
        return contacts
    found = geometry_of(image, tables, fit)
    return contacts._replace(tops_a_stack=found.copies_beneath > 0 and found.lift == 0)


def _plane_under(model: Model, up: Array) -> Plane:
    return Plane(tuple(up.tolist()), float((model.extremes @ up).min()))


def _nearest_resting_direction(model: Model, up: Array) -> Array:
    """Of the ways up in which the model can lie on a floor, the nearest to `up`; or that itself if none is known."""
    directions = (model.rests["up"] @ model.symmetries).reshape(-1, 3)
    return directions[np.argmax(directions @ up)] if len(directions) else up


@host
def _count(surfaces: Surfaces, model: int, poses: Poses, window: _Window, foot: _Foot, faces: int) -> Contacts:
    layout, geometry, pose = surfaces.layout[model], surfaces.geometry[model], pose_at(poses, 0)
    # The first cell with an outcome of its own lies two cells from the model's outline.
    reach = window.tolerance + geometry.cell + 2 * window.cell
    outcomes, contacts = window.outcomes, Contacts(np.zeros(faces), np.zeros(faces), np.zeros(faces), False)
    for y in range(1, outcomes.shape[0] - 1):
        for x in range(1, outcomes.shape[1] - 1):
            face, is_beside = window.faces[y, x], _is_next_to_explained(outcomes, y, x)
            if face < FIRST_FACE or not (is_beside or outcomes[y, x] == EDGE):
                continue
            point = point_to_model(pose, (window.points[0, y, x], window.points[1, y, x], window.points[2, y, x]))
            height = min(_height_over(foot.level, point), _height_over(foot.underside, point))
            contacts.sunk[face] += height < -window.tolerance
            if is_beside and height <= window.tolerance:
                contacts.beneath[face] += 1
            elif is_beside:
                nearest = layout.first_sample + surfaces.grid[grid_cell(layout, geometry, point)] % UNSEEN
                offset = minus(point, surfaces.samples[nearest].point)
                contacts.side[face] += dot(offset, offset) < reach * reach
    return contacts


@borrowing
def _is_next_to_explained(outcomes: Array, y: int, x: int) -> bool:
    """Whether the model does not explain a cell, but does one of its neighbours."""
    if outcomes[y, x] not in (APART, WITHIN, BULGE, HIDDEN):
        return False
    neighbours = outcomes[y - 1, x], outcomes[y + 1, x], outcomes[y, x - 1], outcomes[y, x + 1]
    return EDGE in neighbours or ROUGH in neighbours or MATCH in neighbours


def _height_over(plane: Plane, point: Vector) -> float:
    return dot(point, plane.normal) - plane.offset
