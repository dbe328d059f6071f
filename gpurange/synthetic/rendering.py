"""The renderer: solids and meshes at poses to a range image and its true faces.

A mesh's true faces end at edges sharper than 25°. Triangles that reach behind a camera are left out. Under a distorted,
spherical or general projection, a mesh's outline is right to a sixth of a pixel.
"""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from gpurange.common.arrays import MAX_PIXELS
from gpurange.common.devices import resolve_device
from gpurange.common.lazy import lazy
from gpurange.errors import InputError
from gpurange.geometry.mesh_rendering import SmoothFaces, scan_mesh
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import rigid
from gpurange.geometry.projections import Projection
from gpurange.geometry.sensor_pose import as_rigid
from gpurange.geometry.solid_rendering import compiled, true_surface
from gpurange.geometry.solids import Solid
from gpurange.geometry.surfaces import Plane, Surface
from gpurange.image import RangeImage
from gpurange_kernels import raycast
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

Part = Solid | Mesh
_NOTHING = -1


@dataclass(frozen=True)
class TrueFace:
    """One connected, visible piece of a solid's surface, or of the table."""

    label: int
    sense: str
    surface: Surface | None
    """In the sensor's frame; None for a curved face of a mesh."""
    solid: int | None
    """Its solid's place in the list that was rendered; None for the table."""
    pixels: int


@dataclass(frozen=True, eq=False, repr=False)
class Rendering:
    """A synthetic scan and what it truly shows, as `render` returns it.

    Attributes
    ----------
    image : RangeImage
        The scan, with its noise and quantisation.
    depth : (rows, cols) array
        Millimetres before noise and quantisation, NaN where nothing is seen.
    labels : (rows, cols) int32 array
        The true faces. 0 is nothing, and face `n` is `faces[n - 1]`.
    faces : tuple of TrueFace
        Each has its `label`, `sense`, `surface`, `solid` and number of `pixels`.

    Examples
    --------
    >>> import gpurange as gr
    >>> table = gr.render([], [], gr.Orthographic(1, 1), (4, 6), table=500, device="cpu")
    >>> table.senses, table.faces[0].pixels, float(table.depth[0, 0])
    ({1: 'planar'}, 24, 500.0)
    """

    image: RangeImage
    depth: Array
    labels: Array
    faces: tuple[TrueFace, ...]

    def __repr__(self) -> str:
        return f"<Rendering {self.labels.shape[1]} x {self.labels.shape[0]}: {len(self.faces)} faces>"

    @lazy
    def senses(self) -> dict[int, str]:
        """From a label to "planar", "convex" or "concave"."""
        return {face.label: face.sense for face in self.faces}

    def mask(self, solid: int | None = 0) -> Array:
        """(rows, cols) bool: where that solid is seen, or for None the table."""
        return np.array([False, *(face.solid == solid for face in self.faces)])[self.labels]


def render(
    solids: Part | Sequence[Part],
    poses: ArrayLike,
    camera: Projection,
    shape: tuple[int, int],
    *,
    noise: float = 0.0,
    step: float = 0.0,
    table: Plane | float | None = None,
    seed: int | np.random.Generator = 0,
    device: str = "auto",
) -> Rendering:
    """Simulate a scan of solids or meshes, and give the true faces with it.

    Parameters
    ----------
    solids : Solid, Mesh, or a sequence of them
        In millimetres.
    poses : (4, 4) or (n, 4, 4) array
        For each solid, the rigid motion from its own frame to the sensor's (x right, y down, z away).
    camera : Pinhole, Orthographic or another projection
    shape : (rows, cols)
    noise : float
        The standard deviation of Gaussian noise in depth, in millimetres.
    step : float
        The millimetres to which depths are then rounded. 0 leaves them as they are.
    table : float or Plane, optional
        A plane behind the solids, or the depth in millimetres of one that faces the sensor.
    seed : int or numpy.random.Generator
        Of the noise.
    device : str
        "auto", "cpu", "cuda" or "cuda:1".

    Returns
    -------
    Rendering

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> wedge, camera, shape = examples.solid("wedge"), gr.Pinhole(200, 200, 79.5, 59.5), (120, 160)
    >>> pose = gr.view(wedge, camera, shape, distance=400)
    >>> scan = gr.render(wedge, pose, camera, shape, noise=0.2, table=500, device="cpu")
    >>> bool(scan.mask(0)[60, 80]), float(scan.depth[0, 0])
    (True, 500.0)
    """
    solids = [solids] if isinstance(solids, Part) else list(solids)
    placed = list(zip(solids, _checked_poses(poses, len(solids)), strict=True))
    _check_sensor(shape, noise, step)
    plane = table if table is None or isinstance(table, Plane) else Plane((0, 0, float(table)), (0, 0, -1))
    depth, hits = trace(placed, plane, camera, shape, resolve_device(device))
    measured = depth + np.random.default_rng(seed).normal(0, noise, shape)
    samples = np.round(measured / step) if step else measured
    image = RangeImage(samples.astype(np.float32), step or 1.0, camera)
    labels, faces = _true_faces(hits, placed, plane, camera.central)
    return Rendering(image, depth, labels, faces)


def _checked_poses(poses: ArrayLike, count: int) -> Array:
    matrices = np.asarray(poses, float)
    if matrices.size != 16 * count or (count and matrices.shape[-2:] != (4, 4)):
        raise InputError(f"{count} solids need {count} poses of 4 x 4, but the poses have shape {matrices.shape}")
    matrices = matrices.reshape(-1, 4, 4)
    for pose in matrices:
        as_rigid(pose, "a pose")
    return matrices


def _check_sensor(shape: tuple[int, int], noise: float, step: float) -> None:
    if len(shape) != 2 or min(shape) < 1 or shape[0] * shape[1] > MAX_PIXELS:
        raise InputError(f"the shape must be (rows, cols), from 1 pixel to {MAX_PIXELS // 10**6} million, not {shape}")
    for name, value in (("noise", noise), ("step", step)):
        if not 0 <= value < np.inf:
            raise InputError(f"{name} must be 0 or more millimetres, not {value}")


def trace(
    placed: list[tuple[Part, Array]], plane: Plane | None, camera: Projection, shape: tuple[int, int], device: Device
) -> tuple[Array, Array]:
    """The depth, and what is seen: every solid's sides and mesh's triangles are numbered in turn, then the table."""
    firsts = _first_numbers(placed)
    drawn, seen = np.full((1, *shape), np.inf, np.float32), np.full((1, *shape), _NOTHING, np.int32)
    for (part, pose), first in zip(placed, firsts, strict=False):
        if isinstance(part, Mesh):
            own, triangles = scan_mesh(part, pose, camera, shape, device)
            nearer = own < drawn[0]
            drawn[0, nearer], seen[0, nearer] = own[nearer], triangles[nearer] + first
    rays, depth, hits = map(device.upload, (camera.rays(shape), drawn, seen))
    for (part, pose), first in zip(placed, firsts, strict=False):
        if isinstance(part, Solid):
            model = compiled(part)
            view = np.linalg.inv(pose @ rigid(np.eye(3), model.centre))[None, :3].astype(np.float32)
            tables = model.uploaded(device, first)
            device.run(raycast.cast_solid, rays, camera.central, device.upload(view), tables, depth, hits)
    if plane:
        x, y, z = map(float, plane.normal)
        equation = raycast.PlaneEquation((x, y, z), float(np.dot(plane.normal, plane.point)))
        device.run(raycast.cast_plane, rays, camera.central, equation, firsts[-1], depth, hits)
    seen = device.download(hits)[0]
    return np.where(seen == _NOTHING, np.nan, device.download(depth)[0]), seen


def _first_numbers(placed: list[tuple[Part, Array]]) -> list[int]:
    """Of each part, and of the table."""
    counts = [len(part.triangles if isinstance(part, Mesh) else compiled(part).sides) for part, _ in placed]
    return np.cumsum([0, *counts]).tolist()


def _true_faces(
    hits: Array, placed: list[tuple[Part, Array]], plane: Plane | None, central: bool
) -> tuple[Array, tuple[TrueFace, ...]]:
    firsts = _first_numbers(placed)
    smooth = {index: SmoothFaces(part) for index, (part, _) in enumerate(placed) if isinstance(part, Mesh)}
    surface_of = np.append(np.arange(firsts[-1] + 1), _NOTHING)
    for index, groups in smooth.items():
        surface_of[firsts[index] : firsts[index + 1]] = firsts[index] + groups.of_triangle
    surfaces = surface_of[hits]

    def truth(number: int, seen: Array) -> tuple[str, Surface | None, int | None]:
        if number == firsts[-1]:
            return "planar", plane, None
        index = bisect.bisect_right(firsts, number) - 1
        part, pose = placed[index]
        if isinstance(part, Mesh):
            return *smooth[index].truth(np.unique(seen) - firsts[index], pose, central), index
        return *true_surface(*compiled(part).sides[number - firsts[index]], pose), index

    labels = np.zeros(hits.shape, np.int32)
    faces: list[TrueFace] = []
    for number, window in enumerate(ndimage.find_objects(surfaces + 1)):
        if window is None:
            continue
        pieces, _ = ndimage.label(surfaces[window] == number, np.ones((3, 3)))
        sense, surface, solid = truth(number, hits[window][pieces > 0])
        labels[window] += np.where(pieces, pieces + len(faces), 0)
        sizes = np.bincount(pieces.ravel())[1:].tolist()
        faces += [TrueFace(label, sense, surface, solid, size) for label, size in enumerate(sizes, len(faces) + 1)]
    return labels, tuple(faces)
