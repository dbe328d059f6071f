"""A model of the scanned surfaces, and its mesh files."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpurange.common.extras import require
from gpurange.errors import InputError
from gpurange.geometry.meshes import triangle_areas
from gpurange.geometry.surfaces import Plane
from gpurange.image import RangeImage
from gpurange.io.writing import write_files
from gpurange_kernels.runtime.language import Array, Vector

SUFFIXES = (".ply", ".obj", ".glb")
_ALONG_AXIS = 0.98  # the cosine of 11°, which allows for a camera that was fitted to a cloud
_COLOURS = {"measured": (200, 205, 210), "inferred": (245, 140, 40)}
_PLY_VERTEX = np.dtype([("x", "<f8"), ("y", "<f8"), ("z", "<f8"), ("red", "u1"), ("green", "u1"), ("blue", "u1")])
_PLY_FACE = np.dtype([("count", "u1"), ("vertex_indices", "<i4", 3), ("inferred", "u1"), ("surface", "<i4")])
_PLY_HEADER = """\
ply
format binary_little_endian 1.0
comment unit: mm
element vertex {vertices}
property double x
property double y
property double z
property uchar red
property uchar green
property uchar blue
element face {faces}
property list uchar int vertex_indices
property uchar inferred
property int surface
end_header
"""


class Polygon(NamedTuple):
    """Rings of (n, 3) points. The outer one runs anticlockwise as the sensor sees it."""

    outer: Array
    holes: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class ModelSurface:
    """One face, or one group of faces. Millimetres, in the input's frame."""

    faces: tuple[int, ...]
    plane: Plane | None
    """None if it is curved; it then has no polygons and nothing inferred."""
    measured: Array = field(repr=False)
    """(n, 3, 3) triangles that the sensor saw, anticlockwise from its side."""
    inferred: Array = field(repr=False)
    """Those that it did not: behind other things, across gaps, and out to corners."""
    measured_polygons: tuple[Polygon, ...] = field(repr=False)
    inferred_polygons: tuple[Polygon, ...] = field(repr=False)

    @property
    def measured_area(self) -> float:
        return float(triangle_areas(self.measured).sum())

    @property
    def inferred_area(self) -> float:
        return float(triangle_areas(self.inferred).sum())


@dataclass(frozen=True, eq=False)
class Model:
    """The surfaces of one scan as triangles, from `Structure.model`. Millimetres, in the input's frame.

    Attributes
    ----------
    surfaces : tuple of ModelSurface
        One for each group or curved face, in the order of their labels. Each tells measured areas from inferred ones.
    up : (x, y, z)
        The direction that a .glb file shows as up: -y in a depth camera's frame, and +z in most others.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = np.zeros((60, 80))
    >>> heights[20:30, 20:40] = np.nan  # a plate, of which 10 x 20 mm gave no returns
    >>> (plate,) = gr.group(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)).model().surfaces
    >>> round(plate.measured_area), round(plate.inferred_area)
    (4600, 200)
    """

    surfaces: tuple[ModelSurface, ...]
    up: Vector = (0.0, 0.0, 1.0)

    def __repr__(self) -> str:
        return f"<Model: {len(self.surfaces)} surfaces>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """As .ply or .obj in millimetres, or as .glb in metres with y up. Inferred areas are orange."""
        write_files({Path(path): self.encoded(check_model_path(Path(path)))})

    def encoded(self, suffix: str) -> bytes:
        """The bytes of a file with this ending."""
        meshes = []
        for surface in self.surfaces:
            for kind, triangles in (("measured", surface.measured), ("inferred", surface.inferred)):
                if len(triangles):
                    vertices, indices = np.unique(triangles.reshape(-1, 3), axis=0, return_inverse=True)
                    meshes.append(_Mesh(kind, surface.faces[0], vertices, indices.reshape(-1, 3)))
        if not meshes:
            raise InputError("the scan has no surfaces, so there is no model to write; check its unit and its camera")
        return _ply(meshes) if suffix == ".ply" else _scene(meshes, suffix, self.up)


def upward(image: RangeImage) -> Vector:
    """Which way is up in the input's frame. No scan says so, but where its sensor looks shows the convention."""
    looks_along_z, at_origin = image.pose[2, 2], np.linalg.norm(image.pose[:3, 3]) < 1
    if looks_along_z > _ALONG_AXIS:  # a camera's optical frame
        return 0.0, -1.0, 0.0
    if looks_along_z < -_ALONG_AXIS and at_origin and image.projection.central:  # a camera's, as OpenGL has it
        return 0.0, 1.0, 0.0
    return 0.0, 0.0, 1.0  # a height map's, a laser scanner's, a robot's or a survey's


class _Mesh(NamedTuple):
    kind: str
    surface: int
    vertices: Array
    triangles: Array


def _ply(meshes: list[_Mesh]) -> bytes:
    """In doubles, which a scan in a surveyed frame needs and trimesh does not write."""
    vertices, triangles, first = [], [], 0
    for mesh in meshes:
        points, rows = np.empty(len(mesh.vertices), _PLY_VERTEX), np.empty(len(mesh.triangles), _PLY_FACE)
        points["x"], points["y"], points["z"] = mesh.vertices.T
        points["red"], points["green"], points["blue"] = _COLOURS[mesh.kind]
        rows["vertex_indices"], rows["surface"] = mesh.triangles + first, mesh.surface
        rows["count"], rows["inferred"] = 3, mesh.kind == "inferred"
        vertices.append(points)
        triangles.append(rows)
        first += len(points)
    header = _PLY_HEADER.format(vertices=first, faces=sum(map(len, triangles)))
    return b"".join([header.encode(), *(rows.tobytes() for rows in vertices + triangles)])


def _scene(meshes: list[_Mesh], suffix: str, up: Vector) -> bytes:
    """Each mesh is stored about its own middle, since glTF has only float32."""
    import trimesh

    scene, unit = trimesh.Scene(), 1000 if suffix == ".glb" else 1
    # glTF has y up. The turn is about x, so that left and right stay as they are.
    turn = np.array([(1, 0, 0), up, np.cross((1, 0, 0), up)]) if suffix == ".glb" else np.eye(3)
    for kind, surface, vertices, triangles in meshes:
        vertices = vertices @ turn.T
        name, middle = f"{kind}_{surface}", vertices.mean(0) / unit
        mesh = trimesh.Trimesh(vertices / unit - middle, triangles, vertex_colors=_COLOURS[kind], process=False)
        mesh.metadata["name"] = name
        scene.add_geometry(mesh, name, name, transform=trimesh.transformations.translation_matrix(middle))
    if suffix == ".glb":
        return scene.export(file_type="glb")
    return scene.export(file_type="obj", include_normals=False, header="unit: mm").encode()


def check_model_path(path: Path) -> str:
    """Its ending, if a model can be written there."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a model cannot be written in this format; end it in {', '.join(SUFFIXES)}")
    require("shapely", "a model", "model")
    return path.suffix.lower()
