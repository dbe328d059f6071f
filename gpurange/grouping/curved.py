"""The faces of a model that have no plane: each is a coarse mesh of its measured points."""

import numpy as np

from gpurange.grouping.model import ModelSurface
from gpurange.grouping.parameters import MAX_BRIDGE_STRIDES, MESH_STRIDE
from gpurange.grouping.planes import pitch_at
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array


def curved_surfaces(scene: Scene, labels: list[int]) -> list[ModelSurface]:
    if not labels:
        return []
    triangles, owners = _mesh(scene, labels)
    bounds, surfaces = np.searchsorted(owners, np.arange(len(scene.face_table) + 2)), []
    for label in labels:
        own = triangles[bounds[label] : bounds[label + 1]]
        normal = np.cross(own[:, 1] - own[:, 0], own[:, 2] - own[:, 0]).sum(0)
        toward_sensor = own if normal @ scene.face_table["normal"][label - 1] >= 0 else own[:, ::-1]
        surfaces.append(ModelSurface((label,), None, toward_sensor, np.empty((0, 3, 3)), (), ()))
    return surfaces


def _mesh(scene: Scene, labels: list[int]) -> tuple[Array, Array]:
    """Triangles and their faces, in rising order. One that straddles a border is kept unless that is a jump."""
    grid = scene.labels[::MESH_STRIDE, ::MESH_STRIDE]
    points = _smoothed(scene.image.points[::MESH_STRIDE, ::MESH_STRIDE], grid)
    at = np.arange(grid.size).reshape(grid.shape)
    halves = (at[:-1, :-1], at[1:, :-1], at[:-1, 1:]), (at[1:, 1:], at[:-1, 1:], at[1:, :-1])
    corners = np.concatenate([np.stack(half, axis=-1).reshape(-1, 3) for half in halves])
    low, owners, high = np.sort(grid.ravel()[corners]).T  # the median label is that of two corners, if any is
    wanted = np.flatnonzero(np.isin(owners, labels))
    wanted = wanted[np.argsort(owners[wanted], kind="stable")]
    triangles = points.reshape(-1, 3)[corners[wanted]]
    longest = np.linalg.norm(triangles - np.roll(triangles, 1, axis=1), axis=2).max(1)
    distance = np.linalg.norm(triangles[:, 0] - scene.image.pose[:3, 3], axis=1)
    longest_bridge = MAX_BRIDGE_STRIDES * MESH_STRIDE * pitch_at(scene, distance)
    kept = longest < np.where((low == high)[wanted], np.inf, longest_bridge)
    return triangles[kept], owners[wanted[kept]]


def _smoothed(points: Array, owner: Array) -> Array:
    """Each point averaged with opposite neighbours on its own face, which leaves the face's edge in place."""
    points = points.copy()
    for grid, labels in ((points, owner), (points.swapaxes(0, 1), owner.T)):
        mean = (grid[:-2] + grid[1:-1] + grid[2:]) / 3
        inner = (labels[:-2] == labels[1:-1]) & (labels[2:] == labels[1:-1]) & ~np.isnan(mean[..., 0])
        grid[1:-1][inner] = mean[inner]
    return points
