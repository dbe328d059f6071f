"""Triangle meshes, from files and from solids."""

import math
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.arrays import positive
from gpurange.common.lazy import lazy
from gpurange.errors import InputError
from gpurange.geometry.solids import Primitive, Solid
from gpurange_kernels.runtime.language import Array

MESH_SUFFIXES = (".stl", ".ply", ".obj", ".glb")
MOST_TRIANGLES = 10_000_000
_PLAUSIBLE = (1.0, 20_000.0)  # millimetres across, for a part whose file states no unit
_METRE = 1000.0
_SEGMENTS = 96  # round a circle: the chords stay within 0.06% of its radius
_HEADER, _STL_HEADER = 1 << 16, 84  # bytes


@dataclass(frozen=True, eq=False, repr=False)
class Mesh:
    """A surface of triangles. It need not be closed, welded or consistently wound. `load` reads one from a file.

    Parameters
    ----------
    vertices : array
        (n, 3), in millimetres. Those that are unused or not finite are dropped, the latter with their triangles.
    triangles : array
        (m, 3) indices into `vertices`.
    unit_from : str
        Who said what unit its file was in: "option", "file" or "assumed".

    Examples
    --------
    >>> corners = np.array([[0, 0, 0], [60, 0, 0], [60, 40, 0], [0, 40, 0]])
    >>> Mesh(corners, np.array([[0, 1, 2], [0, 2, 3]]))
    <Mesh: 2 triangles, 60 x 40 x 0 mm>
    """

    vertices: Array
    triangles: Array
    unit_from: str = "option"

    def __post_init__(self) -> None:
        vertices, triangles = np.asarray(self.vertices, float), np.asarray(self.triangles)
        if not triangles.size:
            raise InputError("it has no triangles; give a mesh, or an organized scan of the part")
        if vertices.shape[1:] != (3,) or triangles.shape[1:] != (3,) or triangles.dtype.kind not in "iu":
            raise InputError("a mesh needs (n, 3) vertices, and (m, 3) whole numbers for its triangles")
        _check_count(len(triangles))
        if triangles.min() < 0 or triangles.max() >= len(vertices):
            raise InputError(f"its triangles name vertices beyond the {len(vertices)} that it has; export it again")
        triangles = triangles[np.isfinite(vertices).all(1)[triangles].all(1)]
        used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0
        object.__setattr__(self, "vertices", vertices[used])
        object.__setattr__(self, "triangles", (np.cumsum(used) - 1).astype(np.int32)[triangles])
        if not self.normals.any():
            raise InputError("none of its triangles has an area; export it again")

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, scale: float | None = None) -> "Mesh":
        """Read an STL, PLY, OBJ or GLB file. `scale` is millimetres a unit: by default 1, or 1000 for a GLB."""
        try:
            return _read(Path(path), None if scale is None else positive(scale, "the scale"))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except OSError as error:
            raise InputError(f"{path}: it cannot be read ({error.strerror}); check the path") from None

    @classmethod
    def of(cls, solid: Solid) -> "Mesh":
        """The surface of a solid."""
        whole = _manifold(solid.primitives[0])
        for primitive in solid.primitives[1:]:
            whole = whole - _manifold(primitive) if primitive.cut else whole + _manifold(primitive)
        surface = whole.to_mesh64()
        return cls(np.array(surface.vert_properties)[:, :3], np.array(surface.tri_verts, np.int64))

    def __repr__(self) -> str:
        size = " x ".join(f"{side:.4g}" for side in np.ptp(self.bounds, axis=0))
        return f"<Mesh: {len(self.triangles)} triangles, {size} mm>"

    @lazy
    def bounds(self) -> Array:
        """(2, 3): the least and greatest corner of the box that holds it."""
        return np.array([self.vertices.min(0), self.vertices.max(0)])

    @lazy
    def normals(self) -> Array:
        """(m, 3) unit vectors by the winding; 0 for a triangle with no area."""
        a, b, c = (self.vertices[corner] for corner in self.triangles.T)
        normals = np.cross(b - a, c - a)
        return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)

    def welded(self) -> "Mesh":
        """With one vertex in each place, so that triangles that touch share them."""
        places = np.round((self.vertices - self.bounds[0]) / math.dist(*self.bounds) * 2**20).astype(np.int64)
        _, first, index = np.unique(places @ (1 << 42, 1 << 21, 1), return_index=True, return_inverse=True)
        triangles = index[self.triangles]
        return Mesh(self.vertices[first], triangles[(triangles != np.roll(triangles, 1, 1)).all(1)], self.unit_from)


def is_mesh_file(path: Path) -> bool:
    """By its ending, and for a PLY by whether it has faces: one with none is a scan."""
    if path.suffix.lower() != ".ply":
        return path.suffix.lower() in MESH_SUFFIXES
    with path.open("rb") as file:
        return _declared_triangles(file.read(_HEADER), ".ply") > 0


def _check_count(triangles: int) -> None:
    if triangles > MOST_TRIANGLES:
        raise InputError(f"it has {triangles:,} triangles, more than {MOST_TRIANGLES:,}; export it more coarsely")


def _read(path: Path, scale: float | None) -> Mesh:
    import trimesh

    suffix = path.suffix.lower()
    if suffix not in MESH_SUFFIXES:
        raise InputError(f"it is not a mesh in a known format; export it as one of {', '.join(MESH_SUFFIXES)}")
    with path.open("rb") as file:
        _check_count(_declared_triangles(file.read(_HEADER), suffix))
        file.seek(0)
        try:
            loaded = trimesh.load_mesh(file, suffix[1:], process=False, skip_materials=True)
        except Exception as error:  # trimesh's parsers raise whatever a damaged file leads them to
            raise InputError(f"it is not a readable {suffix[1:].upper()} file ({error}); export it again") from None
    unit, origin = (scale, "option") if scale else (_METRE, "file") if suffix == ".glb" else (1.0, "assumed")
    mesh = Mesh(np.asarray(loaded.vertices) * unit, np.asarray(loaded.faces), origin)
    if not scale and not _PLAUSIBLE[0] <= (size := np.ptp(mesh.bounds, axis=0).max()) <= _PLAUSIBLE[1]:
        raise InputError(
            f"in {'metres, the unit of GLB,' if suffix == '.glb' else 'millimetres'} the part would be {size:.3g} mm "
            "long; give the scale in millimetres a stored unit (1 for millimetres, 25.4 for inches, 1000 for metres)"
        )
    return mesh


def _declared_triangles(start: bytes, suffix: str) -> int:
    """By the header; 0 where the format has no count there."""
    if suffix == ".ply" and (found := re.search(rb"^element face (\d{1,18})", start, re.MULTILINE)):
        return int(found[1])
    if suffix == ".stl" and len(start) >= _STL_HEADER and b"\0" in start:
        return struct.unpack_from("<I", start, _STL_HEADER - 4)[0]
    return 0


def _manifold(primitive: Primitive) -> Any:
    from manifold3d import Manifold

    if primitive.shape == "box":
        shape = Manifold.cube(primitive.size, center=True)
    elif primitive.shape == "sphere":
        shape = Manifold.sphere(primitive.radii[0], _SEGMENTS)
    else:
        shape = Manifold.cylinder(primitive.size[2], *primitive.radii, _SEGMENTS, center=True)
    return shape.transform(primitive.pose[:3])
