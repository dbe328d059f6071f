"""Pose hypotheses for larger parts, of which a plain fit may be only the end that shows.

A corner of a large box is also a corner of a small one. The small one wins the vote, since less of it is hidden, and
would get the name unopposed. So each larger model's bounding box is laid into each corner of the fit's.
"""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.recognition import parameters
from gpurange.recognition.hypotheses import Proposal
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.verify import Fit, is_on_model
from gpurange_kernels.hypotheses import MOST_ROWS, SamplePoint
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns

_FACES_OF_A_BOX = 3  # that show at once
_QUARTER_TURNS = Rotation.create_group("O").as_matrix().round()
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


def larger_parts(region: int, image: RegionImage, tables: ModelTables, fit: Fit) -> list[Proposal]:
    """One search, for a fit among other things, if it lies chiefly on no more faces than a box would show."""
    if np.sort(fit.explained)[-_FACES_OF_A_BOX:].sum() < parameters.ALONE * fit.area:
        return []
    own, tolerance = tables.models[fit.model], 2 * fit.assessment.tolerance
    larger = [index for index, other in enumerate(tables.models) if other.radius > own.radius]
    points = fit.points[is_on_model(tables.surfaces, fit.model, fit.pose[None], fit.points, tolerance)]
    if not larger or not len(points):
        return []
    box_to_scan = fit.pose @ own.box.pose
    seen = np.ptp(columns(SamplePoint, points).point @ box_to_scan[:, :3], axis=0)
    least = np.minimum(seen, own.box.size) - tolerance
    models, poses = in_box_corners(tables, np.array(larger), own.box.size, least, tolerance)
    if not len(models):
        return []
    return [Proposal(region, points, models[:MOST_ROWS], box_to_scan @ poses[:MOST_ROWS], detailed=True)]


def in_box_corners(
    tables: ModelTables, models: Array, size: Array, least: Array, tolerance: float
) -> tuple[Array, Array]:
    """Models and their 4 x 4 poses in the frame of a box of this `size`, with which theirs share a corner.

    A model must then be at `least` so large along each axis, and as large as the box along one: otherwise no two of
    its outlines could be the same.
    """
    boxes = [tables.models[model].box for model in models.tolist()]
    sizes = np.einsum("tij,mj->mti", np.abs(_QUARTER_TURNS), [box.size for box in boxes])
    is_equal = np.abs(sizes - size) < tolerance
    is_possible = (sizes >= least).all(2) & is_equal.any(2)
    is_repeat = (is_equal[:, :, None] & (_CORNERS < 0)).any(3)  # where the sizes are equal, both ends are one place
    which, turn, corner = np.nonzero(is_possible[:, :, None] & ~is_repeat)
    poses = np.tile(np.eye(4), (len(which), 1, 1))
    poses[:, :3, :3] = _QUARTER_TURNS[turn]
    poses[:, :3, 3] = _CORNERS[corner] * (sizes - size)[which, turn] * ~is_equal[which, turn]
    return models[which], poses @ np.linalg.inv([box.pose for box in boxes])[which]
