"""Where the faces beside a posed model touch its sides.

From above, a flange round a part's foot shows only as a jump down from the part, just like a neighbour that the part
hides, or a spacer under it. But the neighbour is clear of the part in space, and the spacer is no higher than its foot.
"""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.verify import Fit
from gpurange_kernels.model_tables import UNSEEN, Surfaces, grid_cell
from gpurange_kernels.poses import Poses, point_to_model, pose_at
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import dot, minus
from gpurange_kernels.verify import APART, EDGE, WITHIN


class _Touching(NamedTuple):
    """What a point must do to touch a side. Millimetres."""

    up: Vector
    least_height: float
    """Along `up`: just above the model's foot."""
    reach: float
    """From the model's nearest sample."""


class _Window(NamedTuple):
    """The cells round a fit."""

    outcomes: Array
    faces: Array
    points: Array


def side_contacts(image: RegionImage, tables: ModelTables, fit: Fit) -> Array:
    """For each face, the length in cells along which it touches the model above the model's foot."""
    model, tolerance = tables.models[fit.model], fit.assessment.tolerance
    up = np.array([0.0, 0.0, -1.0]) if image.support is None else image.support.normal
    foot = float((model.extremes @ (up @ fit.pose[:, :3])).min() + up @ fit.pose[:, 3])
    # The first cell with an outcome of its own lies two cells from the model's outline.
    touching = _Touching(tuple(up.tolist()), foot + tolerance, tolerance + model.cell + 2 * image.cell)
    window = _Window(fit.outcomes, image.faces[fit.window].copy(), image.points[:, *fit.window].copy())
    return _count(tables.surfaces, fit.model, fit.pose[None], window, touching, len(image.cells))


@host
def _count(surfaces: Surfaces, model: int, poses: Poses, window: _Window, touching: _Touching, faces: int) -> Array:
    layout, geometry, pose = surfaces.layout[model], surfaces.geometry[model], pose_at(poses, 0)
    outcomes, contacts = window.outcomes, np.zeros(faces)
    for y in range(1, outcomes.shape[0] - 1):
        for x in range(1, outcomes.shape[1] - 1):
            if window.faces[y, x] < FIRST_FACE or outcomes[y, x] not in (APART, WITHIN):
                continue
            if EDGE not in (outcomes[y - 1, x], outcomes[y + 1, x], outcomes[y, x - 1], outcomes[y, x + 1]):
                continue
            point = (window.points[0, y, x], window.points[1, y, x], window.points[2, y, x])
            on_model = point_to_model(pose, point)
            nearest = layout.first_sample + surfaces.grid[grid_cell(layout, geometry, on_model)] % UNSEEN
            offset = minus(on_model, surfaces.samples[nearest].point)
            if dot(point, touching.up) > touching.least_height and dot(offset, offset) < touching.reach**2:
                contacts[window.faces[y, x]] += 1
    return contacts
