"""Poses that put a solid in front of a sensor."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import rigid
from gpurange.geometry.projections import Projection
from gpurange.geometry.solids import Solid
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
    """The pose that turns a solid and centres it in a sensor's image, for `render`.

    Parameters
    ----------
    solid : Solid or Mesh
    camera : Pinhole, Orthographic or another projection
    shape : (rows, cols)
    rotate : three floats
        Degrees about x, then y, then z.
    distance : float, optional
        The depth of the centre of its bounding box, in millimetres. By default it is four times the box's diagonal
        from a parallel sensor, and from a central one far enough to fit the image however it is turned.
    pixel : (row, col), optional
        Where to centre it, in place of the middle of the image.

    Returns
    -------
    (4, 4) array
        The rigid motion from the solid's frame to the sensor's.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> nut = examples.solid("nut")
    >>> pose = gr.view(nut, gr.Pinhole(500, 500, 320, 240), (480, 640), rotate=(30, 0, 0), distance=600)
    >>> centre = pose[:3, :3] @ np.mean(nut.bounds, axis=0) + pose[:3, 3]
    >>> np.allclose(centre, (0, 0, 600))
    True
    """
    low, high = solid.bounds
    rays, diagonal = camera.rays(shape).astype(float), float(np.linalg.norm(high - low))
    row, col = pixel or (shape[0] // 2, shape[1] // 2)
    ray = rays[:, row, col]
    if camera.central:
        # The field of view at unit depth. The solid fits once its nearest point is diagonal / field away.
        field_height = float(np.linalg.norm(rays[:, 0, col] - rays[:, -1, col]))
        field_width = float(np.linalg.norm(rays[:, row, 0] - rays[:, row, -1]))
        field = min(field_height, field_width) or 1
        target = ray * (distance or diagonal * (0.5 + 1 / field))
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
    """`view` from a direction drawn uniformly from the sphere, at a uniform roll.

    Parameters
    ----------
    solid, camera, shape, distance, pixel
        As for `view`; `distance` is in millimetres.
    seed : int or numpy.random.Generator
        The same number gives the same pose. A generator gives a new one each time.

    Returns
    -------
    (4, 4) array
        The rigid motion from the solid's frame to the sensor's.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> gr.random_view(examples.solid("nut"), gr.Orthographic(1, 1), (128, 128), seed=7).shape
    (4, 4)
    """
    about_x, sine, about_z = np.random.default_rng(seed).uniform(-1, 1, 3)
    rotate = (180 * about_x, np.degrees(np.arcsin(sine)), 180 * about_z)
    return view(solid, camera, shape, rotate, distance=distance, pixel=pixel)
