"""Pose hypotheses for parts that lie on the support and touch each other, from the corners of their joint footprint.

The part at the end of a row, or at a corner of a block of parts, makes the convex hull there. So over the directions
of that corner, the whole footprint has the part's own support function (see `resting_poses`), moved by the part's
position. Like parts have their tops in one plane, where point pairs say little and this is needed most.
"""

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.hypotheses import Proposal
from gpurange.recognition.models import yaws as turns_about_z
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.resting_poses import YAWS, RestTable
from gpurange.recognition.sample_points import Points, SamplePoints
from gpurange_kernels.hypotheses import SamplePoint
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns
from gpurange_kernels.vectors import perpendicular

_ANGLES = np.arange(YAWS) * 2 * np.pi / YAWS
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_TURNS = turns_about_z(YAWS).mT
_LEVEL_POINT = 0.95  # a cosine, which allows for the noise in one point's normal
_QUARTER = np.arange(-YAWS // 8, YAWS // 8 + 1)  # the directions within 45° of one
_CORNER_FITS = np.linalg.pinv(_DIRECTIONS[(np.arange(YAWS)[:, None] + _QUARTER) % YAWS]).mT
"""For a corner in each direction, what solves the least-squares problem of `_at_corner`."""


def corner_poses(
    region: int, image: RegionImage, samples: SamplePoints, unexplained: Array, rests: RestTable
) -> list[Proposal]:
    """A search at each end of the `unexplained` sample points, for each resting pose that is as high as they are.

    There are none unless they lie on level faces that are too large for one such part.
    """
    if image.support is None:
        return []
    points = samples.points[unexplained]
    up, positions = image.support.normal, columns(SamplePoint, points).point.astype(float)
    height = (positions @ up).max() - image.support.offset
    as_high = np.flatnonzero(np.abs(rests.heights - height) < 2 * image.tolerance)
    level_area = _level_area(image, points, samples.faces[unexplained]) if len(as_high) else 0.0
    likely = as_high[rests.areas[as_high] < level_area].tolist()
    if not likely:
        return []
    first = np.array(perpendicular(tuple(up.tolist())))
    axes = np.array([first, np.cross(up, first), up])
    on_support = positions @ axes[:2].T
    hull = on_support[(on_support @ _DIRECTIONS.T).argmax(0)]
    reaches = np.vecdot(hull, _DIRECTIONS)
    ends = _ends(hull, reaches)

    proposals = []
    for rest in likely:
        allowed = image.tolerance + parameters.POSE_ERROR * rests.radii[rest]
        for corner in _corners(ends, allowed):
            yaws, middles = _at_corner(reaches, corner, rests.reaches[rest], rests.yaws[rest], allowed)
            if not len(yaws):
                continue
            poses = _poses(rests, rest, yaws, middles)
            poses[:, 2, 3] += image.support.offset
            distances = np.linalg.norm(on_support[:, None] - middles, axis=2).min(1)
            near = points[distances < rests.reaches[rest].max() + allowed][: parameters.MIDDLE_ICP.points]
            if len(near):
                models = np.full(len(poses), rests.models[rest])
                proposals.append(Proposal(region, near, models, axes.T @ poses, detailed=True))
    return proposals


def _level_area(image: RegionImage, points: Points, faces: Array) -> float:
    """The area, in square millimetres, of the faces on which most of these points face up."""
    assert image.support is not None
    facing_up = columns(SamplePoint, points).normal @ image.support.normal > _LEVEL_POINT
    is_level = np.bincount(faces, facing_up - 0.5, len(image.cells)) > 0
    return float((image.cells * is_level)[FIRST_FACE:].sum()) * image.cell**2


def _ends(hull: Array, reaches: Array) -> Array:
    """(2, YAWS): how far each point of the `hull`, the farthest in its direction, is from the footprint's two ends."""
    longest = int((reaches + np.roll(reaches, YAWS // 2)).argmax())
    return np.linalg.norm(hull - hull[[longest, longest - YAWS // 2], None], axis=2)


def _corners(ends: Array, allowed: float) -> list[int]:
    """The direction in which each end of the footprint points: the mean of those in which it is the farthest."""
    outward = (ends < allowed) @ _DIRECTIONS
    return list((outward @ _DIRECTIONS.T).argmax(1).tolist())


def _at_corner(reaches: Array, corner: int, own: Array, yaw_count: int, allowed: float) -> tuple[Array, Array]:
    """The yaws at which a part fills a corner of the footprint and stays within it, and where its middle then is.

    `reaches` is the footprint's support function, and `own` the part's about its middle, twice round. A part whose
    middle is at m reaches own + m · d in the direction d, so m is a linear least-squares fit over the corner.
    """
    arc = (corner + _QUARTER) % YAWS
    spare = reaches - own[np.arange(yaw_count)[:, None] + np.arange(YAWS)]
    middles = spare[:, arc] @ _CORNER_FITS[corner]
    gaps = spare - middles @ _DIRECTIONS.T
    errors = np.abs(gaps[:, arc]).max(1)
    yaws = np.flatnonzero((errors < allowed) & (gaps.min(1) > -allowed))
    return yaws, middles[yaws]


def _poses(rests: RestTable, rest: int, yaws: Array, middles: Array) -> Array:
    """(n, 3, 4), from the model to a frame whose plane z = 0 is the support."""
    poses = np.zeros((len(yaws), 3, 4))
    poses[:, :, :3] = rotations = _TURNS[yaws] @ rests.frames[rest]
    poses[:, :2, 3] = middles
    poses[:, :, 3] -= rotations @ rests.middles[rest]
    return poses
