"""Solids: boxes, spheres, cylinders and cones, added and cut in order, and the TOML files that describe them.

Sides may be flush: a flush cut is open, and flush sides are one face. Walls thinner than 1/20,000 of the solid's
diagonal vanish.
"""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from gpurange.common.toml_fields import Fields
from gpurange.geometry.motions import rigid
from gpurange_kernels.runtime.language import Array, Vector

_DIMENSIONS = {
    "box": ("size",),
    "sphere": ("radius",),
    "cylinder": ("radius", "height"),
    "cone": ("radius", "top_radius", "height"),
}


@dataclass(frozen=True)
class Primitive:
    """A convex shape centred on `at`. Before it is rotated, the axis of a cylinder or cone is z."""

    shape: str
    size: Vector
    """Of its bounding box."""
    radii: tuple[float, float] = (0.0, 0.0)
    """At the bottom and the top. Both are a sphere's radius, and 0 for a box."""
    at: Vector = (0.0, 0.0, 0.0)
    rotate: Vector = (0.0, 0.0, 0.0)
    """Degrees about the solid's x, then y, then z."""
    cut: bool = False

    @property
    def pose(self) -> Array:
        """4 x 4, primitive to solid."""
        return rigid(Rotation.from_euler("xyz", self.rotate, degrees=True).as_matrix(), self.at)


@dataclass(frozen=True)
class Solid:
    """A part to render or to teach, made by constructive solid geometry. Make it with `load`.

    Attributes
    ----------
    name : str
        By default, the file's.
    primitives : tuple of Primitive
        Boxes, spheres, cylinders and cones, in millimetres. Each is added to, or cut from, all those before it.

    Examples
    --------
    >>> import pathlib, tempfile, gpurange as gr
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "block.toml")
    ...     _ = path.write_text('primitive = [{ shape = "box", size = [60, 40, 10] }]')
    ...     block = gr.Solid.load(path)
    >>> block.name, block.bounds[1].tolist()
    ('block', [30.0, 20.0, 5.0])
    """

    name: str
    primitives: tuple[Primitive, ...]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Solid":
        """Read a TOML file of `[[primitive]]` tables."""
        file = Fields.read(path)
        file.allow(("name", "primitive"))
        entries = file.entries("primitive", "shape")
        primitives = tuple(_primitive(entry) for entry in entries)
        if primitives[0].cut:
            entries[0].fail("cut", "has nothing to cut from; put the added primitives first")
        return cls(file.text("name", Path(path).stem), primitives)

    @property
    def bounds(self) -> Array:
        """(2, 3): the least and greatest corner of a box that holds the solid."""
        added = [primitive for primitive in self.primitives if not primitive.cut]
        centres = np.array([primitive.at for primitive in added])
        half_sizes = np.array([np.abs(primitive.pose[:3, :3]) @ primitive.size for primitive in added]) / 2
        return np.array([(centres - half_sizes).min(0), (centres + half_sizes).max(0)])


def _primitive(fields: Fields) -> Primitive:
    fields.allow(("shape", "size", "radius", "top_radius", "height", "at", "rotate", "cut"))
    shape = fields.choice("shape", _DIMENSIONS)
    fields.allow(("shape", *_DIMENSIONS[shape], "at", "rotate", "cut"))
    at, rotate, cut = fields.vector("at", [0, 0, 0]), fields.vector("rotate", [0, 0, 0]), fields.flag("cut")
    if shape == "box":
        if min(size := fields.vector("size")) <= 0:
            fields.fail("size", f"must be positive along x, y and z, not {list(size)}")
        return Primitive(shape, size, (0.0, 0.0), at, rotate, cut)
    radius = fields.length("radius")
    top_radius = fields.number("top_radius", 0) if shape == "cone" else radius
    if top_radius < 0:
        fields.fail("top_radius", f"must be 0 or more, not {top_radius:g}")
    width = 2 * max(radius, top_radius)
    height = width if shape == "sphere" else fields.length("height")
    return Primitive(shape, (width, width, height), (radius, top_radius), at, rotate, cut)
