"""The other poses that a part must be tried in before it is failed.

A part may be symmetric but for a chamfer or a pin. Recognition can overlook so little and pose it the wrong way round,
and a good part would then show that feature as missing in one place and extra in another.
"""

import math
import weakref

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.geometry.motions import rigid
from gpurange.inspection import parameters
from gpurange.inspection.deviation import AlignedScan, views_of
from gpurange.inspection.nominal import NominalTables
from gpurange.inspection.windows import Window, upload_stack
from gpurange.recognition.hypotheses import align_points
from gpurange.recognition.model_tables import ModelTables
from gpurange.recognition.models import Model
from gpurange.recognition.teaching.resting import resting_directions
from gpurange.recognition.teaching.symmetries import self_fits
from gpurange_kernels import icp
from gpurange_kernels.misfit import WHOLE_PIXEL, sum_misfits
from gpurange_kernels.model_tables import UNSEEN
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import Array

_SPINS = 120  # turns about its axis, in which a nearly round part is tried
_SAME_TURN = 0.04  # radians
_MISFIT_SIGMAS = 4  # of the noise, within which a return fits the model
_UNDER_SUPPORT = 3.0  # pixels; a pose that puts the model deeper into the support cannot be
_NEARLY_ROUND = 0.7  # of a model's surface, that stays on it through a turn about its axis
_ON_SURFACE = 1.5  # cells of the model's grid, from the nearest sample point
_AXIS_REACHES = np.geomspace(
    0.3, 0.03, 8
)  # radii of the model: the scale of the weights in each round of the axis's fit
_SELF_FIT = icp.Schedule(points=1024, steps=6, first_reach=0.05, shrink=0.5, slack=1.0)
_DRAWN_PIXELS = 1 << 24  # at a time

_motions: weakref.WeakKeyDictionary[Model, Array] = weakref.WeakKeyDictionary()


def other_poses(model: Model, scan: AlignedScan, tables: NominalTables) -> list[Array]:
    """The near symmetries of a part's pose that fit its scan clearly better, if any. They are in the sensor's frame."""
    poses, sampling = scan.pose @ _near_symmetries(model), scan.window.sampling
    lowest = (sampling.up @ poses[:, :3, :3] @ model.extremes.T).min(1) + poses[:, :3, 3] @ sampling.up
    poses = poses[lowest >= min(lowest[0], sampling.floor) - _UNDER_SUPPORT * sampling.pitch]
    if len(poses) == 1:  # the first is the pose that it has
        return []
    misfits = _misfits(model, poses, scan.window, tables)
    best = np.argsort(misfits, kind="stable")[: parameters.OTHER_POSES]
    better = best[misfits[best] < misfits[0] - parameters.BETTER_POSE]
    return list(scan.window.to_sensor @ poses[better])


def _misfits(model: Model, poses: Array, window: Window, tables: NominalTables) -> Array:
    """For each pose, about how many of the window's pixels the model does not explain."""
    device, tolerance = tables.device, _MISFIT_SIGMAS * window.sampling.sigma + model.error
    stack, misfits = upload_stack([window], device), []
    batches = min(1 + len(poses) * math.prod(window.screen.shape) // _DRAWN_PIXELS, len(poses))
    for some in np.array_split(poses, batches):
        meshes = tables.mesh_rows([model] * len(some), exact=False)
        views, pixels = views_of(meshes, [window] * len(some), some[:, :3], model.radius, device)
        levels, _ = tables.rasterizer.draw_views(meshes, views, pixels)
        misfits.append(device.empty(len(some), np.int32))
        device.run(sum_misfits, stack, views, levels, float(tolerance), misfits[-1])
    return np.concatenate(device.download_all(*misfits)) / WHOLE_PIXEL


def _near_symmetries(model: Model) -> Array:
    """(n, 4, 4) motions after which the model nearly fits itself. The first is none at all."""
    if model not in _motions:
        motions = [np.eye(4)]
        if not len(model.symmetry.axes) and (axis := _axis_if_nearly_round(model)):
            motions = [_spin(*axis, angle) for angle in np.arange(_SPINS) * 2 * np.pi / _SPINS]
        for motion in _self_fits(model):
            known = np.array(motions)[:, None, :3, :3] @ (model.symmetries if len(model.symmetry.axes) else np.eye(3))
            if np.abs(known - motion[:3, :3]).max((2, 3)).min() > _SAME_TURN:
                motions.append(motion)
        _motions[model] = np.array(motions)
    return _motions[model]


def _self_fits(model: Model) -> list[Array]:
    """Candidates for near symmetries, each refined by ICP of the model with itself.

    The quarter turns of its box are always among them: a housing may differ inside and look the same from outside.
    """
    axes = np.linalg.eigh(np.cov(model.points.T))[1].T
    along = model.extremes @ axes.T
    middle = (along.min(0) + along.max(0)) / 2 @ axes
    quarters = [rigid(q, middle - q @ middle)[:3] for q in axes.T @ Rotation.create_group("O").as_matrix() @ axes]
    rotations = self_fits(model, resting_directions(model.mesh, model.error), CPU)
    turns = np.pad(rotations, ((0, 0), (0, 0), (0, 1)))  # as 3 x 4 poses with no shift
    rough = np.concatenate([turns, model.near_symmetries[:, :3], quarters])
    points = np.pad(model.samples, ((0, 0), (0, 1)))  # as rows of `SamplePoint`, none on an outline
    tables, rows = ModelTables([model], CPU), np.zeros(len(rough), int)
    poses, _ = align_points(tables, rows, rough, points[: _SELF_FIT.points], _SELF_FIT, model.cell)
    return [rigid(Rotation.from_matrix(pose[:, :3].astype(float)).as_matrix(), pose[:, 3]) for pose in poses]


def _spin(point: Array, direction: Array, angle: float) -> Array:
    turn = Rotation.from_rotvec(direction * angle).as_matrix()
    return rigid(turn, point - turn @ point)


def _axis_if_nearly_round(model: Model) -> tuple[Array, Array] | None:
    """A point on the axis, and its direction.

    A turn about the axis through the point a with the direction c moves a point p by c x (p - a). On a surface of
    revolution that is at right angles to the normal n, so c · (p x n) + m · n = 0, where m = a x c. This is solved for
    c and m by least squares, with ever less weight on the points of features that are not round.
    """
    points, normals = model.points.astype(float), model.normals.astype(float)
    moments, weights = np.cross(points, normals), np.ones(len(points))
    for reach in model.radius * _AXIS_REACHES:
        best_m = -np.linalg.lstsq((normals.T * weights) @ normals, (normals.T * weights) @ moments)[0]  # for each c
        slips = moments + normals @ best_m
        direction = np.linalg.eigh((slips.T * weights) @ slips)[1][:, 0]
        weights = 1 / (1 + (slips @ direction / reach) ** 2) ** 2
    point = np.cross(direction, best_m @ direction)

    # Check it: turn the sample points by a radian, and look up how far each then is from the nearest one.
    motion = _spin(point, direction, 1.0)
    moved = points @ motion[:3, :3].T + motion[:3, 3]
    cells = np.clip((moved - model.corner) / model.cell, 0, np.array(model.grid.shape) - 1).astype(int)
    misses = np.linalg.norm(moved - points[model.grid[*cells.T] % UNSEEN], axis=1)
    return (point, direction) if np.mean(misses < _ON_SURFACE * model.cell) >= _NEARLY_ROUND else None
