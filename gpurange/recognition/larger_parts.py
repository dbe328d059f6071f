"""Pose hypotheses for larger parts, of which a plain fit may be only the end that shows.

A corner of a large box is also a corner of a small one. The small one wins the vote, since less of it is hidden, and
would get the name unopposed. So each larger model's bounding box is laid into each corner of the fit's.
"""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.geometry.motions import rigid
from gpurange.recognition import parameters
from gpurange.recognition.doubts import is_alone
from gpurange.recognition.hypotheses import Proposal
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.region_image import RegionImage
from gpurange.recognition.verify import Fit, is_on_model
from gpurange_kernels.hypotheses import MOST_ROWS, SamplePoint
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns

_FACES_OF_A_BOX = 3  # that show at once
_QUARTER_TURNS = Rotation.create_group("O").as_matrix().round()


def larger_parts(region: int, image: RegionImage, tables: ModelTables, fit: Fit) -> list[Proposal]:
    """One search, if the fit lies among other things and shows no more faces than a box would."""
    if is_alone(image, fit) or np.sort(fit.explained)[-_FACES_OF_A_BOX:].sum() < parameters.WHOLE_VIEW * fit.area:
        return []
    own, tolerance = tables.models[fit.model], 2 * fit.assessment.tolerance
    box_to_scan = fit.pose @ own.box.pose
    points = fit.points[is_on_model(tables.surfaces, fit.model, fit.pose[None], fit.points, tolerance)]
    if not len(points):
        return []
    seen = np.ptp(columns(SamplePoint, points).point @ box_to_scan[:, :3], axis=0)
    least = np.minimum(seen, own.box.size) - tolerance
    models, poses = [], []
    for index, other in enumerate(tables.models):
        if other.radius > own.radius:
            placed = _in_corners(other, own.box.size, least, tolerance)
            models += [index] * len(placed)
            poses += placed
    if not models:
        return []
    in_scan = box_to_scan @ np.array(poses[:MOST_ROWS])
    return [Proposal(region, points, np.array(models[:MOST_ROWS]), in_scan, detailed=True)]


def _in_corners(model: Model, size: Array, least: Array, tolerance: float) -> list[Array]:
    """4 x 4 poses of a model in the frame of a box of this `size`, with which its own box then shares a corner.

    It must be at `least` so large along each axis, and as large as the box along one: otherwise their outlines differ.
    """
    excesses, poses = np.abs(_QUARTER_TURNS) @ model.box.size - size, []
    possible = (size + excesses >= least).all(1) & (np.abs(excesses) < tolerance).any(1)
    to_box = np.linalg.inv(model.box.pose)
    for turn, excess in zip(_QUARTER_TURNS[possible], excesses[possible].tolist(), strict=True):
        shifts = [(-abs(length) / 2, abs(length) / 2) if abs(length) > tolerance else (0.0,) for length in excess]
        poses += [rigid(turn, (x, y, z)) @ to_box for x, y, z in itertools.product(*shifts)]
    return poses
