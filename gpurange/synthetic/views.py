"""Poses that put a solid in front of a sensor."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.projections import Projection
from gpurange.geometry.solids import Solid, rigid
from gpurange_kernels.runtime.language import Array


def view(
    solid: Solid | Mesh,
    camera: Projection,
    shape: tuple[int, int],
    rotate: ArrayLike = (0, 0, 0),
    *,
    distance: float | None = None,
    pixel: tuple[int, int] | None = None,
) -> Array:
    """The 4 x 4 pose that turns a solid by `rotate` (degrees about x, then y, then z) and centres it in the image.

    `pixel` is another (row, col) to centre it on. `distance` is its depth; by default it is four times the solid's
    diagonal from a parallel sensor, and from a central one far enough to fit the image however it is turned.
    """
    low, high = solid.bounds
    rays, diagonal = camera.rays(shape).astype(float), float(np.linalg.norm(high - low))
    row, col = pixel or (shape[0] // 2, shape[1] // 2)
    ray = rays[:, row, col]
    if camera.central:
        field = min(
            np.linalg.norm(rays[:, 0, col] - rays[:, -1, col]), np.linalg.norm(rays[:, row, 0] - rays[:, row, -1])
        )
        target = ray * (distance or diagonal * (0.5 + 1 / (float(field) or 1)))
    else:
        target = np.array([ray[0], ray[1], distance or 4 * diagonal])
    rotation = Rotation.from_euler("xyz", np.asarray(rotate, float), degrees=True).as_matrix()
    return rigid(rotation, target - rotation @ (low + high) / 2)


def random_view(
    solid: Solid | Mesh,
    camera: Projection,
    shape: tuple[int, int],
    seed: int | np.random.Generator = 0,
    *,
    distance: float | None = None,
    pixel: tuple[int, int] | None = None,
) -> Array:
    """`view` from a direction drawn uniformly from the sphere, at a uniform roll."""
    about_x, sine, about_z = np.random.default_rng(seed).uniform(-1, 1, 3)
    rotate = (180 * about_x, np.degrees(np.arcsin(sine)), 180 * about_z)
    return view(solid, camera, shape, rotate, distance=distance, pixel=pixel)
