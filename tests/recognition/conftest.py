"""A few parts, one library of them, and scans with known truth."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive


def box(*size, at=(0, 0, 0), cut=False):
    return Primitive("box", size, at=at, cut=cut)


def cylinder(radius, height, at=(0, 0, 0), cut=False):
    return Primitive("cylinder", (2 * radius, 2 * radius, height), (radius, radius), at=at, cut=cut)


class Cell:
    """A belt under a tilted camera or a profiler. Every solid stands on z = 0."""

    shape, camera = (200, 280), gr.Pinhole(600, 600, 139.5, 99.5)
    solids = {  # noqa: RUF012
        name: gr.Solid(name, primitives)
        for name, primitives in {
            "crank": (box(60, 16, 12, at=(0, 0, 6)), box(14, 30, 12, at=(23, 20, 6)), cylinder(6, 26, (-22, 0, 13))),
            "bush": (cylinder(20, 8, (0, 0, 4)), cylinder(13, 28, (0, 0, 14)), cylinder(7, 60, cut=True)),
            "shim": (
                box(56, 36, 1, at=(0, 0, 0.5)),
                cylinder(6, 4, (12, 5, 0), cut=True),
                box(16, 16, 4, at=(-24, -14, 0), cut=True),
            ),
            "block": (box(44, 30, 20, at=(0, 0, 10)),),
            "socket": (box(44, 30, 20, at=(0, 0, 10)), cylinder(9, 16, cut=True)),
        }.items()
    }

    def scan(self, *placed, camera=None, tilt=20, scale=1, seed=0, belt=True):
        """Of (solid, mesh or name, x, y, yaw): the image, and each pose in its frame."""
        camera = camera or self.camera
        middle = (0, 0) if camera.central else np.multiply(self.shape[::-1], (camera.dx, camera.dy)) / 2
        view = rigid(Rotation.from_euler("x", 180 - tilt, degrees=True).as_matrix(), (*middle, 400 * scale))
        poses = [
            view @ rigid(Rotation.from_euler("z", yaw, degrees=True).as_matrix(), (x, y, 0)) for _, x, y, yaw in placed
        ]
        parts = [self.solids[part] if isinstance(part, str) else part for part, *_ in placed]
        table = gr.Plane(tuple(view[:3, 3]), tuple(view[:3, 2])) if belt else None
        return gr.render(parts, poses, camera, self.shape, noise=0.1 * scale, table=table, seed=seed).image, poses

    def mesh(self, name, scale=1):
        mesh = gr.Mesh.of(self.solids[name])
        return gr.Mesh(mesh.vertices * scale, mesh.triangles)

    def error(self, name, found, true):
        """The farthest that a pose puts a vertex from where the true one does."""
        vertices = self.mesh(name).vertices
        return np.linalg.norm(vertices @ (found - true)[:3, :3].T + (found - true)[:3, 3], axis=1).max()


@pytest.fixture(scope="session")
def cell():
    return Cell()


@pytest.fixture(scope="session")
def library(cell):
    return gr.teach(cell.solids, like=cell.scan()[0])
