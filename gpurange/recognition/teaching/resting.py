"""The ways in which a part can lie on a floor."""

import math

import numpy as np
from scipy.spatial import ConvexHull

from gpurange.geometry.meshes import Mesh, triangle_areas
from gpurange.recognition.footprints import Footprint
from gpurange.recognition.models import REST
from gpurange.recognition.symmetry import Symmetry
from gpurange.recognition.teaching import parameters
from gpurange_kernels.runtime.language import Array

_MOST_FACETS = 3000


def resting_directions(mesh: Mesh, error: float) -> Array:
    """(n, 3): the floor's normal for each side of the hull on which the part would stay, the broadest side first.

    The part may be solid or hollow and its mesh open, so several centres of mass are tried. Each may overhang a side by
    the `error` of the mesh, in millimetres.
    """
    size = math.dist(*mesh.bounds)
    jitter = np.random.default_rng(0).normal(0, 1e-6 * size, mesh.vertices.shape)  # a flat mesh has no hull
    hull = ConvexHull(mesh.vertices + jitter)
    corners = hull.points[hull.simplices]
    areas = triangle_areas(corners)
    broad = np.argsort(-areas, kind="stable")[:_MOST_FACETS]
    normals, offsets, areas = hull.equations[broad, :3], hull.equations[broad, 3], areas[broad]
    cosines, stable = normals @ normals.T, np.zeros(len(normals), bool)
    for centre in (np.zeros(3), _centre_of_volume(corners, np.abs), _centre_of_volume(mesh.vertices[mesh.triangles])):
        depths = -(normals @ centre + offsets)
        stable |= (depths[:, None] * cosines - depths).max(1) < error
    breadths, ups = np.where(stable | ~stable.any(), (cosines > parameters.ONE_SIDE) @ areas, 0), []
    while breadths.any():
        ups.append(-normals[side := breadths.argmax()])
        breadths[cosines[side] > parameters.SAME_WAY] = 0
    return np.array(ups)


def _centre_of_volume(corners: Array, sign: np.ufunc = np.positive) -> Array:
    volumes = sign(np.linalg.det(corners))
    return volumes @ corners.sum(1) / 4 / volumes.sum() if volumes.sum() else np.zeros(3)


def find_rests(mesh: Mesh, ups: Array, symmetry: Symmetry) -> Array:
    """A row of `REST` for each direction that no symmetry makes of an earlier one."""
    kept: list[Array] = []
    for up in ups:
        if not kept or np.cos(symmetry.angles(up, np.array(kept)).min()) <= parameters.SAME_WAY:
            kept.append(up)
    return np.concatenate([rest_on(mesh, np.append(up, (mesh.vertices @ up).min())) for up in kept])


def rest_on(mesh: Mesh, floor: Array) -> Array:
    return np.array([(floor[:3], *Footprint.of(mesh.vertices, floor))], REST)
