"""Where the faces round a posed model touch it: on its sides, or beneath it.

From above, a flange round a part's foot shows only as a jump down from the part, just like a neighbour that the part
hides, or whatever the part lies on. But the neighbour is clear of the part in space, and what it lies on is no higher
than its foot. Likewise, the floor of a blind hole is above the foot, and what shows through an open hole is not.
"""

import math
from typing import NamedTuple

import numpy as np

from gpurange.recognition.fit_geometry import geometry_of
from gpurange.recognition.mismatch import Contacts
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.stacks import is_walled_in
from gpurange.recognition.verify import Fit
from gpurange_kernels.foreground import Plane
from gpurange_kernels.model_tables import UNSEEN, Surfaces, grid_cell
from gpurange_kernels.poses import Poses, point_to_model, pose_at
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import dot, minus
from gpurange_kernels.verify import APART, BULGE, EDGE, HIDDEN, MATCH, ROUGH, UNTAUGHT, WITHIN


class _Foot(NamedTuple):
    """Two planes in the model's frame. A point is above the model's foot if it is above both.

    They differ if the model is tilted. What it lies on is then under the first at its low end, and under the second at
    its high end.
    """

    level: Plane
    """Through its lowest point, parallel to the support."""
    underside: Plane
    """The floor of the resting pose that is nearest to its own."""


class _Window(NamedTuple):
    """The cells round a fit."""

    outcomes: Array
    faces: Array
    points: Array
    cell: float
    tolerance: float


def find_contacts(image: RegionImage, tables: ModelTables, fit: Fit) -> Contacts:
    """A part on another object looks just like one object with a plinth. So, as with a stack, it is taken to lie on
    something only where that is to be expected: if it is tilted on its support, or in a bin."""
    up = (np.array([0.0, 0.0, -1.0]) if image.support is None else image.support.normal) @ fit.pose[:, :3]
    faces, points = image.faces[fit.window].copy(), image.points[:, *fit.window].copy()
    window = _Window(fit.outcomes, faces, points, image.cell, fit.assessment.tolerance)
    foot = _foot_of(tables.models[fit.model], up)
    side, beneath, below_foot = _count(tables.surfaces, fit.model, fit.pose[None], window, foot, len(image.cells))
    lies_on_others = tops_a_stack = False
    if image.support is not None and beneath.any():
        found = geometry_of(image, tables, fit)
        lies_on_others = math.isnan(found.lift) or is_walled_in(image, found.lift)
        tops_a_stack = lies_on_others and found.copies_beneath > 0
    return Contacts(side, beneath * lies_on_others, below_foot, tops_a_stack)


def _foot_of(model: Model, up: Array) -> _Foot:
    """A model from sample scans lacks its underside, so its outline is lowered onto the floor of the resting pose."""
    floor_up, offset = up, (model.extremes @ up).min()
    if len(model.rests):
        ups = model.rests["up"] @ model.symmetries  # (symmetries, rests, 3)
        symmetry, rest = np.unravel_index(np.argmax(ups @ up), ups.shape[:2])
        floor_up, offset = ups[symmetry, rest], model.rests["up"][rest] @ model.rests["middle"][rest]
    footprint = model.extremes - np.outer(model.extremes @ floor_up - offset, floor_up)
    return _Foot(
        level=Plane(tuple(up.tolist()), float((footprint @ up).min())),
        underside=Plane(tuple(floor_up.tolist()), float(offset)),
    )


@host
def _count(
    surfaces: Surfaces, model: int, poses: Poses, window: _Window, foot: _Foot, faces: int
) -> tuple[Array, Array, Array]:
    """The arrays of `Contacts`."""
    layout, geometry, pose = surfaces.layout[model], surfaces.geometry[model], pose_at(poses, 0)
    # The first cell with an outcome of its own lies two cells from the model's outline.
    reach = window.tolerance + geometry.cell + 2 * window.cell
    outcomes, side, beneath, below_foot = window.outcomes, np.zeros(faces), np.zeros(faces), np.zeros(faces)
    for y in range(1, outcomes.shape[0] - 1):
        for x in range(1, outcomes.shape[1] - 1):
            face, is_beside = window.faces[y, x], _is_next_to_explained(outcomes, y, x)
            if face < FIRST_FACE or not (is_beside or outcomes[y, x] == EDGE):
                continue
            point = point_to_model(pose, (window.points[0, y, x], window.points[1, y, x], window.points[2, y, x]))
            height = min(_height_over(foot.level, point), _height_over(foot.underside, point))
            below_foot[face] += height < -window.tolerance
            if is_beside and height <= window.tolerance:
                beneath[face] += 1
            elif is_beside:
                nearest = layout.first_sample + surfaces.grid[grid_cell(layout, geometry, point)] % UNSEEN
                offset = minus(point, surfaces.samples[nearest].point)
                # Sample scans from above miss the walls, which are then taken to drop straight to the floor.
                drop = dot(offset, foot.underside.normal) if outcomes[y, x] == UNTAUGHT else 0.0
                side[face] += dot(offset, offset) - drop * drop < reach * reach
    return side, beneath, below_foot


@borrowing
def _is_next_to_explained(outcomes: Array, y: int, x: int) -> bool:
    """Whether the model predicts nothing like a cell's return, but does that of one of its neighbours."""
    if outcomes[y, x] not in (APART, WITHIN, BULGE, HIDDEN, UNTAUGHT):
        return False
    neighbours = outcomes[y - 1, x], outcomes[y + 1, x], outcomes[y, x - 1], outcomes[y, x + 1]
    return EDGE in neighbours or ROUGH in neighbours or MATCH in neighbours


def _height_over(plane: Plane, point: Vector) -> float:
    return dot(point, plane.normal) - plane.offset
