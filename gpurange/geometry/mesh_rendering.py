"""What any sensor sees of a mesh, and the mesh's smooth faces."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import frame_about, rigid
from gpurange.geometry.pixel_boxes import Box
from gpurange.geometry.projections import Projection
from gpurange.geometry.rasterizer import Rasterizer, Screen, on_image_plane
from gpurange.geometry.surfaces import Plane
from gpurange.geometry.topology import Topology
from gpurange_kernels.runtime.device import Device, to_host
from gpurange_kernels.runtime.language import Array

_SMOOTH_BEND = math.radians(25)  # between two triangles of one face; a coarse cylinder's are within it
_FLAT_COSINE = math.cos(math.radians(0.5))  # between the triangles of a planar face, whose vertices are rounded
_OVERSAMPLING = 3  # pixels of the ideal screen that stands in for another sensor, to each of that sensor's
_MOST_PIXELS = 4096  # along a side of that screen
_MOST_CORRECTION = 20  # radii of the mesh over the screen's side; more means that the ray grazes its triangle's plane


class MeshScan(NamedTuple):
    """Images of (rows, cols)."""

    depth: Array
    """Infinite where nothing is seen."""
    triangles: Array
    """The index of the triangle seen, where there is one."""


def scan_mesh(
    mesh: Mesh,
    pose: Array,
    camera: Projection,
    shape: tuple[int, int],
    device: Device,
    window: Box = np.s_[:, :],
) -> MeshScan:
    """`pose` is 4 x 4, from the mesh's frame to the sensor's. Only the `window` of the image is rendered."""
    centre = mesh.bounds.mean(0)
    centred, pose = Mesh(mesh.vertices - centre, mesh.triangles), pose @ rigid(np.eye(3), centre)
    if screen := Screen.of(camera, shape):
        return _drawn(centred, pose, screen.cropped(window), device)
    return _along_rays(centred, pose, to_host(camera.rays(shape))[:, *window].astype(float), camera.central, device)


def _drawn(mesh: Mesh, pose: Array, screen: Screen, device: Device) -> MeshScan:
    rasterizer = Rasterizer([mesh], device)
    drawing = rasterizer.draw(np.zeros(1, int), pose[None], screen, identify=True)
    return MeshScan(rasterizer.depths(drawing)[0], device.download(drawing.hits)[0])


def _along_rays(mesh: Mesh, pose: Array, rays: Array, central: bool, device: Device) -> MeshScan:
    """A finer, ideal screen says which triangle each ray meets; the depth is where it meets that one's plane."""
    # Turn the sensor toward the mesh, and keep the rays that cross the plane z = 1 within the mesh's extent.
    turn = frame_about(pose[:3, 3]) if central and pose[:3, 3].any() else np.eye(3)
    rays, pose = np.tensordot(turn, rays, 1), rigid(turn, (0, 0, 0)) @ pose
    vertices = mesh.vertices @ pose[:3, :3].T + pose[:3, 3]
    radius = float(np.linalg.norm(mesh.vertices, axis=1).max())
    crossings = rays[:2] / np.maximum(rays[2], 1e-9)
    places = on_image_plane(vertices.T, central)
    low, high = places.min(1)[:, None, None], places.max(1)[:, None, None]
    rows, cols = np.nonzero(((crossings > low) & (crossings < high)).all(0) & (rays[2] > 0))
    scan = MeshScan(np.full(rays.shape[1:], np.inf), np.zeros(rays.shape[1:], np.int32))
    if not len(rows):
        return scan

    # Draw the mesh, and read the screen's nearest pixel to each ray.
    crossings, rays = crossings[:, rows, cols], rays[:, rows, cols]
    side = min(_OVERSAMPLING * max(int(np.ptp(rows)), int(np.ptp(cols)), 1), _MOST_PIXELS)
    screen = Screen.around(central, crossings, max(np.ptp(crossings, axis=1).max(), 1e-6 * radius) / side)
    pixels = tuple(np.rint(screen.project(np.vstack([crossings, np.ones(len(rows))]))).astype(int))
    drawn = _drawn(mesh, pose, screen, device)
    hit = np.isfinite(drawn.depth[pixels])
    approximate, triangles, rays = drawn.depth[pixels][hit] / rays[2, hit], drawn.triangles[pixels][hit], rays[:, hit].T

    # The ray start + t step meets the plane through a vertex at t = (vertex - start) · normal / (step · normal).
    normals, start = mesh.normals[triangles] @ pose[:3, :3].T, rays * (0 if central else (1, 1, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        exact = np.vecdot(vertices[mesh.triangles[triangles, 0]] - start, normals) / np.vecdot(rays - start, normals)
    plausible = np.abs(exact - approximate) < _MOST_CORRECTION * radius / side
    scan.depth[rows[hit], cols[hit]] = np.where(plausible, exact, approximate)
    scan.triangles[rows[hit], cols[hit]] = triangles
    return scan


class SmoothFaces:
    """A mesh's triangles, grouped into the faces that its sharp edges bound."""

    def __init__(self, mesh: Mesh) -> None:
        places, welded = np.unique(mesh.vertices, axis=0, return_inverse=True)
        topology = Topology(Mesh(places, welded.ravel()[mesh.triangles]))
        self.mesh, self.of_triangle = mesh, topology.components(topology.bends < _SMOOTH_BEND)

    def truth(self, seen: Array, pose: Array, central: bool) -> tuple[str, Plane | None]:
        """The sense of the face that these visible triangles are of, and its plane if it is one.

        The plane is not fitted: it is that of a triangle, and so exact.
        """
        centres = self.mesh.vertices[self.mesh.triangles[seen]].mean(1) @ pose[:3, :3].T + pose[:3, 3]
        normals = self.mesh.normals[seen] @ pose[:3, :3].T
        faces_away = (np.vecdot(normals, centres) if central else normals[:, 2]) > 0
        normals[faces_away] *= -1
        if (normals @ normals[0] > _FLAT_COSINE).all():
            return "planar", Plane(tuple(centres[0].tolist()), tuple(normals[0].tolist()))
        diverging = np.vecdot(centres - centres.mean(0), normals).sum() > 0
        return "convex" if diverging else "concave", None
