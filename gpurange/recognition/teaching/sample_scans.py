"""From a sample scan to a Model of the side that it shows."""

import dataclasses

import numpy as np
from scipy import ndimage

from gpurange.errors import InputError
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.rasterizer import frame_about
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.models import Model, directions
from gpurange.recognition.region_image import FIRST_FACE, RegionImage
from gpurange.recognition.teaching.modelling import simplified, surveyed_model
from gpurange.recognition.teaching.resting import rest_on
from gpurange.recognition.teaching.surveying import Survey
from gpurange_kernels.model_tables import UNSEEN
from gpurange_kernels.runtime.language import Array

_LONGEST_EDGE = 6.0  # cells; a longer one spans a jump
_LEAST_CELLS = 200
_OBLIQUE = 0.5  # the cosine of the views that sample its surface


def sample_region_image(foreground: Foreground, index: int) -> RegionImage:
    """That of the largest object, where possible one that the frame does not cut."""
    regions = sorted(foreground.regions, key=lambda region: -np.count_nonzero(region.mask))
    whole = [r for r in regions if not r.at_edge and 10 * r.mask.sum() > regions[0].mask.sum()]
    region_image = RegionImage(foreground, (whole or regions)[0]) if regions else None
    if region_image is None or region_image.cells[FIRST_FACE:].sum() < _LEAST_CELLS:
        raise InputError(
            f"no object stands out from the background in scan {index}; give a scan that shows the whole part"
        )
    return region_image


def sample_model(region_image: RegionImage, index: int) -> tuple[Model, Array]:
    """The model, in the frame of the scan's input, and the direction in which the sensor looked at it."""
    device, pose = region_image.foreground.device, region_image.foreground.image.pose
    surface = _surface(region_image)
    middle, turn = surface.vertices.mean(0), pose[:3, :3] @ region_image.turn.T
    sight = turn @ (middle / np.linalg.norm(middle) if region_image.screen.central else (0, 0, 1))
    mesh, error = Mesh((surface.vertices - middle) @ turn.T, surface.triangles), 0.75 * region_image.tolerance
    mesh = simplified(Survey(mesh, directions(3, 0.9) @ frame_about(sight), device), error)
    survey = Survey(mesh, directions(16, _OBLIQUE) @ frame_about(sight), device)
    model = surveyed_model(survey, turn @ middle + pose[:3, 3], error, index)
    centres = (np.moveaxis(np.indices(model.grid.shape), 0, 3) + 0.5) * model.cell + model.corner
    unseen = _unseen(region_image, np.moveaxis(centres @ turn + middle, 3, 0), model.cell)
    model = dataclasses.replace(model, grid=np.where(unseen, model.grid + UNSEEN, model.grid).astype(np.uint16))
    if (support := region_image.support) is not None:
        floor = np.append(turn @ support.normal, support.offset - support.normal @ middle)
        model = dataclasses.replace(model, rests=rest_on(mesh, floor))
    return model, sight


def _surface(region_image: RegionImage) -> Mesh:
    """Two triangles for each square of cells, wound to face the sensor, over points that are smoothed within faces."""
    on_face, points = region_image.faces >= FIRST_FACE, region_image.points.astype(float)
    patchy = ~on_face & (ndimage.uniform_filter(on_face.astype(float), 3) > 0.6)  # specks take a neighbour's point
    nearest = ndimage.distance_transform_edt(~on_face, return_distances=False, return_indices=True)
    points = np.where(patchy, region_image.screen.points(points[2][*nearest]), np.where(on_face, points, np.nan))
    mean = ndimage.uniform_filter(np.nan_to_num(points), (1, 3, 3))
    within = (ndimage.minimum_filter(region_image.faces, 3) == ndimage.maximum_filter(region_image.faces, 3)) & on_face
    vertices = np.where(within, mean, points).reshape(3, -1).T
    index = np.arange(len(vertices)).reshape(on_face.shape)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    triangles = np.concatenate([np.stack(corners, 2).reshape(-1, 3) for corners in ((a, b, c), (c, b, d))])
    edges = np.linalg.norm(vertices[triangles] - vertices[np.roll(triangles, 1, 1)], axis=2)
    triangles = triangles[(edges < _LONGEST_EDGE * region_image.cell).all(1)]
    return Mesh(vertices, triangles if region_image.screen.fx * region_image.screen.fy > 0 else triangles[:, ::-1])


def _unseen(region_image: RegionImage, points: Array, cell: float) -> Array:
    """Whether (3, ...) points lie behind what the scan shows of the object, or behind a gap in it."""
    inside = region_image.faces > 0
    gaps = np.isnan(region_image.depth) & (ndimage.binary_fill_holes(inside) | region_image.foreground.has_background)
    depth = np.where(inside, region_image.depth, np.inf)
    reach = 2 * int(cell / region_image.cell + 1) + 1
    nearest = ndimage.distance_transform_edt(~inside, return_distances=False, return_indices=True)
    front = ndimage.minimum_filter(np.where(gaps, depth[*nearest], depth), reach)
    rows, cols = (
        np.clip(np.rint(place), 0, length - 1).astype(int)
        for place, length in zip(region_image.screen.project(points), front.shape, strict=True)
    )
    return points[2] > front[rows, cols] + cell
