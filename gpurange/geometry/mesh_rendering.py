"""What any sensor sees of a mesh, and the mesh's smooth faces."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.projections import Projection
from gpurange.geometry.rasterizer import Rasterizer, Screen, frame_about
from gpurange.geometry.solids import rigid
from gpurange.geometry.surfaces import Plane
from gpurange_kernels.runtime.device import Device, to_host
from gpurange_kernels.runtime.language import Array

_SMOOTH = math.cos(math.radians(25))  # between two triangles of one face
_FLAT = math.cos(math.radians(0.5))
_FINER, _MOST_PIXELS = 3, 4096  # of the ideal screen that stands in for another sensor: times its pixels, and a side
_LEAST_COSINE = 0.1  # of a ray to that screen's axis


def scan_mesh(
    mesh: Mesh, pose: Array, camera: Projection, shape: tuple[int, int], device: Device
) -> tuple[Array, Array]:
    """(rows, cols): the depth, infinite where nothing is seen, and elsewhere the triangle."""
    centre = mesh.bounds.mean(0)
    centred, pose = Mesh(mesh.vertices - centre, mesh.triangles), pose @ rigid(np.eye(3), centre)
    if screen := Screen.of(camera, shape):
        return _drawn(centred, pose, screen, device)
    return _along_rays(centred, pose, to_host(camera.rays(shape)).astype(float), camera.central, device)


def _drawn(mesh: Mesh, pose: Array, screen: Screen, device: Device) -> tuple[Array, Array]:
    rasterizer = Rasterizer([mesh], device)
    drawing = rasterizer.draw(np.zeros(1, int), pose[None], screen, identify=True)
    return rasterizer.depths(drawing)[0], device.download(drawing.hits)[0]


def _along_rays(mesh: Mesh, pose: Array, rays: Array, central: bool, device: Device) -> tuple[Array, Array]:
    """A finer, ideal screen says which triangle each ray meets; the depth is where it meets that one's plane."""
    turn = frame_about(pose[:3, 3]) if central and pose[:3, 3].any() else np.eye(3)
    rays, pose = np.tensordot(turn, rays, 1), rigid(turn, (0, 0, 0)) @ pose
    vertices = mesh.vertices @ pose[:3, :3].T + pose[:3, 3]
    radius = float(np.linalg.norm(mesh.vertices, axis=1).max())
    places = rays[:2] / np.maximum(rays[2], 1e-9)
    low, high = _extent(vertices, central)
    rows, cols = np.nonzero(((places > low) & (places < high)).all(0) & (rays[2] > 0))
    depth, hits = np.full(rays.shape[1:], np.inf), np.zeros(rays.shape[1:], np.int32)
    if not len(rows):
        return depth, hits
    places, rays = places[:, rows, cols], rays[:, rows, cols]
    side = min(_FINER * max(int(np.ptp(rows)), int(np.ptp(cols)), 1), _MOST_PIXELS)
    screen = Screen.around(central, places, max(np.ptp(places, axis=1).max(), 1e-6 * radius) / side)
    cells = tuple(np.rint(screen.project(np.vstack([places, np.ones(len(rows))]))).astype(int))
    rough, triangles = (image[cells] for image in _drawn(mesh, pose, screen, device))
    met = np.isfinite(rough)
    rough, triangles, rays = rough[met] / rays[2, met], triangles[met], rays[:, met].T
    normals, start = mesh.normals[triangles] @ pose[:3, :3].T, rays * (0 if central else (1, 1, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        exact = ((vertices[mesh.triangles[triangles, 0]] - start) * normals).sum(1) / ((rays - start) * normals).sum(1)
    depth[rows[met], cols[met]] = np.where(np.abs(exact - rough) < 20 * radius / side, exact, rough)
    hits[rows[met], cols[met]] = triangles
    return depth, hits


def _extent(vertices: Array, central: bool) -> tuple[Array, Array]:
    reach = np.maximum(vertices[:, 2], _LEAST_COSINE * np.linalg.norm(vertices, axis=1)) if central else 1
    places = vertices[:, :2].T / reach
    return places.min(1)[:, None, None], places.max(1)[:, None, None]


class SmoothFaces:
    """A mesh's triangles, grouped into the faces that its sharp edges bound."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, count = mesh, len(mesh.triangles)
        _, places = np.unique(mesh.vertices, axis=0, return_inverse=True)
        corners = places.ravel()[mesh.triangles].astype(np.int64)
        ends = np.roll(corners, 1, 1)
        edges = (np.minimum(corners, ends) << 32 | np.maximum(corners, ends)).ravel()
        order = np.argsort(edges, kind="stable")
        shared = np.flatnonzero(np.diff(edges[order]) == 0)
        first, second = order[shared] // 3, order[shared + 1] // 3
        smooth = np.abs((mesh.normals[first] * mesh.normals[second]).sum(1)) > _SMOOTH
        links = sparse.coo_array((np.ones(smooth.sum()), (first[smooth], second[smooth])), (count, count))
        self.count, self.of_triangle = connected_components(links, directed=False)

    def truth(self, seen: Array, pose: Array, central: bool) -> tuple[str, Plane | None]:
        """The sense of the face that these visible triangles are of, and its plane if it is one."""
        centres = self.mesh.vertices[self.mesh.triangles[seen]].mean(1) @ pose[:3, :3].T + pose[:3, 3]
        normals = self.mesh.normals[seen] @ pose[:3, :3].T
        normals *= np.where(((normals * centres).sum(1) if central else normals[:, 2]) > 0, -1, 1)[:, None]
        if (normals @ normals[0] > _FLAT).all():
            return "planar", Plane(tuple(centres[0].tolist()), tuple(normals[0].tolist()))
        return "convex" if ((centres - centres.mean(0)) * normals).sum() > 0 else "concave", None
