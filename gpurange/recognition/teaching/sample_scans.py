"""From a sample scan to a Model of the side that it shows."""

import dataclasses

import numpy as np
from scipy import ndimage

from gpurange.errors import InputError
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.rasterizer import frame_about
from gpurange.recognition.canvas import FIRST_FACE, Canvas
from gpurange.recognition.foreground import Setting
from gpurange.recognition.models import Model
from gpurange.recognition.teaching.modelling import simplified, surveyed_model
from gpurange.recognition.teaching.resting import rest_on
from gpurange.recognition.teaching.surveying import Survey, directions
from gpurange_kernels.icp import UNSEEN
from gpurange_kernels.runtime.language import Array

_LONGEST_EDGE = 6.0  # cells; a longer one spans a jump
_LEAST_CELLS = 200
_OBLIQUE = 0.5  # the cosine of the views that sample its surface


def sample_canvas(setting: Setting, index: int) -> Canvas:
    """That of the largest object, where possible one that the frame does not cut."""
    regions = sorted(setting.regions(), key=lambda region: -np.count_nonzero(region.mask))
    whole = [r for r in regions if not r.at_edge and 10 * r.mask.sum() > regions[0].mask.sum()]
    canvas = Canvas(setting, (whole or regions)[0]) if regions else None
    if canvas is None or canvas.cells[FIRST_FACE:].sum() < _LEAST_CELLS:
        raise InputError(
            f"no object stands out from the background in scan {index}; give a scan that shows the whole part"
        )
    return canvas


def sample_model(canvas: Canvas, index: int) -> tuple[Model, Array]:
    """The model, in the frame of the scan's input, and the direction in which the sensor looked at it."""
    device, pose = canvas.setting.device, canvas.setting.image.pose
    surface = _surface(canvas)
    middle, turn = surface.vertices.mean(0), pose[:3, :3] @ canvas.turn.T
    sight = turn @ (middle / np.linalg.norm(middle) if canvas.screen.central else (0, 0, 1))
    mesh, error = Mesh((surface.vertices - middle) @ turn.T, surface.triangles), 0.75 * canvas.tolerance
    mesh = simplified(Survey(mesh, directions(3, 0.9) @ frame_about(sight), device), error)
    survey = Survey(mesh, directions(16, _OBLIQUE) @ frame_about(sight), device)
    model = surveyed_model(survey, turn @ middle + pose[:3, 3], error, index)
    centres = (np.moveaxis(np.indices(model.grid.shape), 0, 3) + 0.5) * model.cell + model.corner
    unseen = _unseen(canvas, np.moveaxis(centres @ turn + middle, 3, 0), model.cell)
    model = dataclasses.replace(model, grid=np.where(unseen, model.grid + UNSEEN, model.grid).astype(np.uint16))
    if canvas.floor is not None:
        floor = np.append(turn @ canvas.floor[:3], canvas.floor[3] - canvas.floor[:3] @ middle)
        model = dataclasses.replace(model, rests=rest_on(mesh, floor))
    return model, sight


def _surface(canvas: Canvas) -> Mesh:
    """Two triangles for each square of cells, wound to face the sensor, over points that are smoothed within faces."""
    on_face, points = canvas.faces >= FIRST_FACE, canvas.points.astype(float)
    patchy = ~on_face & (ndimage.uniform_filter(on_face.astype(float), 3) > 0.6)  # specks take a neighbour's point
    nearest = ndimage.distance_transform_edt(~on_face, return_distances=False, return_indices=True)
    points = np.where(patchy, canvas.screen.points(points[2][*nearest]), np.where(on_face, points, np.nan))
    mean = ndimage.uniform_filter(np.nan_to_num(points), (1, 3, 3))
    within = (ndimage.minimum_filter(canvas.faces, 3) == ndimage.maximum_filter(canvas.faces, 3)) & on_face
    vertices = np.where(within, mean, points).reshape(3, -1).T
    index = np.arange(len(vertices)).reshape(on_face.shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    triangles = np.concatenate([np.stack(corners, 2).reshape(-1, 3) for corners in ((a, b, c), (c, b, d))])
    edges = np.linalg.norm(vertices[triangles] - vertices[np.roll(triangles, 1, 1)], axis=2)
    triangles = triangles[(edges < _LONGEST_EDGE * canvas.cell).all(1)]
    return Mesh(vertices, triangles if canvas.screen.fx * canvas.screen.fy > 0 else triangles[:, ::-1])


def _unseen(canvas: Canvas, points: Array, cell: float) -> Array:
    """Whether (3, ...) points lie behind what the scan shows of the object, or behind a gap in it."""
    inside = canvas.faces > 0
    gaps = np.isnan(canvas.depth) & (ndimage.binary_fill_holes(inside) | canvas.setting.has_background)
    depth = np.where(inside, canvas.depth, np.inf)
    reach = 2 * int(cell / canvas.cell + 1) + 1
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    front = ndimage.minimum_filter(np.where(gaps, depth[*nearest], depth), reach)
    rows, cols = (
        np.clip(np.rint(place), 0, length - 1).astype(int)
        for place, length in zip(canvas.screen.project(points), front.shape, strict=True)
    )
    return points[2] > front[rows, cols] + cell
