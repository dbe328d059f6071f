"""What a part can be taught from."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpurange.errors import InputError
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.solids import Solid
from gpurange.image import RangeImage

Source = str | os.PathLike[str] | Mesh | Solid | RangeImage | Sequence[RangeImage]


def resolve(parts: Mapping[str, Source], scale: float | None) -> dict[str, Mesh | Sequence[RangeImage]]:
    """Every file is read before any work begins, so that a bad one costs no time."""
    if not isinstance(parts, Mapping) or not parts:
        raise InputError('give the parts by name, as in {"bracket": "bracket.stl", "gland": [scan1, scan2]}')
    for name in parts:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a part's name is {name!r}; give some text")
    return {name: _resolved(name, source, scale) for name, source in parts.items()}


def _resolved(name: str, source: Source, scale: float | None) -> Mesh | Sequence[RangeImage]:
    if isinstance(source, str | os.PathLike):
        source = Solid.load(source) if Path(source).suffix.lower() == ".toml" else Mesh.load(source, scale=scale)
    if isinstance(source, Solid):
        return Mesh.of(source)
    if isinstance(source, Mesh):
        return source
    if hasattr(source, "vertices") and hasattr(source, "faces"):  # as trimesh has them
        return Mesh(source.vertices * (scale or 1), source.faces)
    scans = [source] if isinstance(source, RangeImage) else source
    if not (isinstance(scans, Sequence) and scans and all(isinstance(scan, RangeImage) for scan in scans)):
        raise InputError(
            f"part {name} is a {type(source).__name__} that cannot be taught; "
            "give a mesh file, a Mesh, a Solid, or a list of one or more scans from gpurange.read"
        )
    return scans
