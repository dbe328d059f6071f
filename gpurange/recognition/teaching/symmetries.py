"""Finding the rotations after which a part looks the same from every side."""

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.geometry.meshes import Mesh, triangle_areas
from gpurange.geometry.motions import frame_about
from gpurange.recognition.hypotheses import align_points
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model, directions, yaws
from gpurange.recognition.symmetry import Symmetry
from gpurange.recognition.teaching import parameters
from gpurange.recognition.teaching.surveying import Survey
from gpurange_kernels.icp import Schedule
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_ODD_TURNS = (1.0, 2.5)  # radians, which no finite symmetry has both of
_YAWS = yaws(72)
_MOST_SIDES, _MOST_FAILURES = 30, 12
_SELF_FITS = (
    (Schedule(points=128, steps=3, first_reach=0.1, shrink=0.35, slack=1.0), 0.9),
    (Schedule(points=2048, steps=4, first_reach=0.02, shrink=0.1, slack=1.0), 0.96),
)
"""Each with the share of the best score that goes on."""
_SAME = 0.05  # radians


def find_symmetry(model: Model, exact: Mesh, ups: Array, device: Device) -> Symmetry:
    """`exact` is the mesh before it was simplified, and `ups` are the ways it rests, which a symmetry permutes."""
    survey = Survey(model.mesh, directions(10), device)

    def holds(rotation: Array) -> bool:
        return survey.difference(model.mesh, 2 * model.error + survey.pitch / 4, rotation) <= parameters.ASYMMETRY

    axes = [axis for axis in _principal_axes(exact) if all(holds(_about(axis, turn)) for turn in _ODD_TURNS)]
    if axes:
        flip = _about(frame_about(axes[0])[0], np.pi)
        rotations = [np.eye(3), flip] if len(axes) == 1 and holds(flip) else [np.eye(3)]
        return Symmetry(np.array(rotations), np.eye(3) if len(axes) > 1 else np.array(axes), model.centre)
    rotations, failed = [np.eye(3)], list[Array]()
    for rotation in self_fits(model, ups, device):
        if np.abs(np.array(rotations + failed) - rotation).max((1, 2)).min() > _SAME:
            (rotations if holds(rotation) else failed).append(rotation)
        if len(failed) == _MOST_FAILURES:
            break
    return Symmetry(np.array(rotations), centre=model.centre)


def _about(axis: Array, turn: float) -> Array:
    return Rotation.from_rotvec(axis * turn).as_matrix()


def _principal_axes(mesh: Mesh) -> Array:
    """Of the surface, each with its largest component positive."""
    corners = mesh.vertices[mesh.triangles]
    areas = triangle_areas(corners)
    points = (corners.sum(1), corners[:, 0], corners[:, 1], corners[:, 2])
    axes = np.linalg.eigh(np.sum([(point.T * areas) @ point for point in points], 0))[1].T
    return axes * np.sign(axes[range(3), np.abs(axes).argmax(1)])[:, None]


def self_fits(model: Model, ups: Array, device: Device) -> Array:
    """The rotations that take the broadest side to a like one and then fit the model to itself, the best first."""
    heights = model.mesh.vertices @ ups.T
    extents = np.stack([heights.min(0), heights.max(0)], 1)
    alike = ups[np.abs(extents - extents[0]).max(1) < model.cell][:_MOST_SIDES]
    turns = np.concatenate([frame_about(up).T @ _YAWS @ frame_about(ups[0]) for up in alike])
    tables, poses = ModelTables([model], device), np.pad(turns, ((0, 0), (0, 0), (0, 1)))
    points = np.pad(model.samples, ((0, 0), (0, 1)))
    for schedule, margin in _SELF_FITS:
        poses, scores = align_points(
            tables, np.zeros(len(poses), int), poses, points[: schedule.points], schedule, model.cell
        )
        order = np.argsort(-scores, kind="stable")
        poses = poses[order[scores[order] >= margin * scores.max()][:600]]
    return Rotation.from_matrix(poses[:, :, :3].astype(float)).as_matrix()
