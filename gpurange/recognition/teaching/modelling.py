"""From a mesh to a Model."""

import dataclasses
import math

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from gpurange.errors import InputError
from gpurange.geometry.meshes import Mesh, triangle_areas
from gpurange.recognition.models import Model, directions
from gpurange.recognition.ppf import thinned
from gpurange.recognition.teaching import parameters
from gpurange.recognition.teaching.resting import find_rests, resting_directions
from gpurange.recognition.teaching.surveying import Survey
from gpurange.recognition.teaching.symmetries import find_symmetry
from gpurange_kernels.model_tables import GRID_MARGIN, UNSEEN
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_GRID_CELLS, _MOST_CELLS_A_SIDE = 200_000, 160
_EXACT_WITHIN = 3  # cells of the surface; farther ones take the sample of the nearest occupied cell
_FEWEST_TRIANGLES = 2000
_MOST_EXACT_TRIANGLES = 200_000  # so many hold a part far more closely than any scan of it does
_SURVEY_VIEWS, _CHECK_VIEWS = 24, 10


def whole_model(mesh: Mesh, error: float, device: Device) -> Model:
    """`error` is how far the model may depart from the mesh."""
    mesh = mesh.welded()
    corners = mesh.vertices[mesh.triangles]
    areas = triangle_areas(corners)
    centre = areas @ corners.mean(1) / areas.sum()  # which every symmetry leaves in place
    exact = Survey(Mesh(mesh.vertices - centre, mesh.triangles), directions(_CHECK_VIEWS), device)
    simple = simplified(exact, error)
    model = surveyed_model(Survey(simple, directions(_SURVEY_VIEWS), device), centre, error)
    ups = resting_directions(simple, error)
    symmetry = find_symmetry(model, exact.mesh, ups, device)
    kept = simplified(exact, error / 10, _MOST_EXACT_TRIANGLES)
    return dataclasses.replace(model, rests=find_rests(simple, ups, symmetry), symmetry=symmetry, exact=kept)


def simplified(survey: Survey, error: float, count: int = _FEWEST_TRIANGLES) -> Mesh:
    """The surveyed mesh with as few triangles as look the same, and no fewer than `count`."""
    mesh = survey.mesh
    scale = 1 / survey.pitch  # its thresholds are absolute
    while 1.5 * count < len(mesh.triangles):
        import fast_simplification  # only here, so that small meshes are taught with NumPy, SciPy and Numba alone

        vertices, triangles = fast_simplification.simplify(mesh.vertices * scale, mesh.triangles, target_count=count)
        simple = Mesh(vertices / scale, triangles) if len(triangles) else None
        if simple is not None and survey.difference(simple, error) <= parameters.SPOILT_BY_SIMPLIFYING:
            return simple
        count *= 2
    return mesh


def surveyed_model(
    survey: Survey, centre: Array, error: float, sample: int | None = None, walls: Array | None = None
) -> Model:
    """`walls` are (n, 6) further points and normals, which the mesh lacks."""
    surface, (low, high) = survey.surface(one_sided=sample is not None), survey.mesh.bounds
    if len(surface) < 100:
        raise InputError("it is too thin to be seen from any side; give a mesh of the part's surface")
    cell = max(float(np.prod(high - low) / _GRID_CELLS) ** (1 / 3), math.dist(low, high) / _MOST_CELLS_A_SIDE)
    surface = np.random.default_rng(0).permutation(surface)
    if walls is not None:
        surface = np.concatenate([surface, walls], dtype=np.float32)
    while len(samples := thinned(surface, cell)) >= UNSEEN:
        cell *= 1.15
    samples, corner = np.random.default_rng(0).permutation(samples), low - GRID_MARGIN * cell
    shape = np.ceil((high - low) / cell).astype(int) + 2 * GRID_MARGIN
    return Model(
        survey.mesh,
        centre,
        samples,
        _nearest_samples((samples[:, :3] - corner) / cell, shape),
        corner,
        cell,
        error,
        sample,
    )


def _nearest_samples(places: Array, shape: Array) -> Array:
    occupants = np.full(shape, -1)
    occupants[*np.clip(places.astype(int), 0, shape - 1).T] = np.arange(len(places))
    distances, nearest = ndimage.distance_transform_edt(occupants < 0, return_indices=True)
    grid, close = occupants[*nearest], distances <= _EXACT_WITHIN
    grid[close] = KDTree(places).query(np.argwhere(close) + 0.5)[1]
    return grid.astype(np.uint16)
