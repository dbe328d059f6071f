"""Triangle meshes, from files and from solids."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.arrays import positive
from gpurange.common.lazy import lazy
from gpurange.errors import InputError
from gpurange.geometry.mesh_files import STEP_SUFFIXES, check_triangle_count, read_mesh
from gpurange.geometry.solids import Primitive, Solid
from gpurange_kernels.runtime.language import Array

SCALE_REMEDY = "give the scale in millimetres a stored unit (1 for millimetres, 25.4 for inches, 1000 for metres)"
_PLAUSIBLE = (1.0, 20_000.0)  # millimetres across, for a part whose file states no unit
_SEGMENTS = 96  # round a circle: the chords stay within 0.06% of its radius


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
        Where the unit of its file came from: "option", "file" or "assumed".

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
        check_triangle_count(len(triangles))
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
        """Read a part from an STL, PLY, OBJ, GLB, 3MF or STEP file. Several bodies in a file are one part.

        Parameters
        ----------
        path : str or path
        scale : float, optional
            Millimetres per stored unit. By default a STEP or 3MF file's own unit, metres for GLB, and otherwise
            millimetres. A STEP file takes none.

        Examples
        --------
        >>> import tempfile, trimesh
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = trimesh.creation.box((4, 2, 1)).export(f"{folder}/inches.stl")
        ...     Mesh.load(f"{folder}/inches.stl", scale=25.4)
        <Mesh: 12 triangles, 101.6 x 50.8 x 25.4 mm>
        """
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
        # Places are rounded to a millionth of the diagonal, and their three coordinates packed into one integer.
        places = np.round((self.vertices - self.bounds[0]) / math.dist(*self.bounds) * 2**20).astype(np.int64)
        _, first, index = np.unique(places @ (1 << 42, 1 << 21, 1), return_index=True, return_inverse=True)
        triangles = index[self.triangles]
        return Mesh(self.vertices[first], triangles[(triangles != np.roll(triangles, 1, 1)).all(1)], self.unit_from)


def triangle_areas(corners: Array) -> Array:
    """Of (n, 3, 3) triangles."""
    a, b, c = corners.swapaxes(0, 1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2


def _read(path: Path, scale: float | None) -> Mesh:
    suffix = path.suffix.lower()
    if scale and suffix in STEP_SUFFIXES:
        raise InputError("a STEP file always states its unit; leave the scale out")
    stored = read_mesh(path)
    unit, unit_from = (scale, "option") if scale else (stored.unit, "file") if stored.unit else (1.0, "assumed")
    mesh = Mesh(stored.vertices * unit, stored.triangles, unit_from)
    # Many programs write a GLB in millimetres, though the format says metres.
    is_doubtful = not scale and (unit_from == "assumed" or suffix == ".glb")
    if is_doubtful and not _PLAUSIBLE[0] <= (size := np.ptp(mesh.bounds, axis=0).max()) <= _PLAUSIBLE[1]:
        raise InputError(
            f"in {'metres, the unit of GLB,' if suffix == '.glb' else 'millimetres'} the part would be {size:.3g} mm "
            f"long; {SCALE_REMEDY}"
        )
    return mesh


def _manifold(primitive: Primitive) -> Any:
    from manifold3d import Manifold

    if primitive.shape == "box":
        shape = Manifold.cube(primitive.size, center=True)
    elif primitive.shape == "sphere":
        shape = Manifold.sphere(primitive.radii[0], _SEGMENTS)
    else:
        shape = Manifold.cylinder(primitive.size[2], *primitive.radii, _SEGMENTS, center=True)
    return shape.transform(primitive.pose[:3])
