"""What a part can be taught from."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gpurange.errors import InputError
from gpurange.geometry.mesh_files import is_mesh_file
from gpurange.geometry.meshes import SCALE_REMEDY, Mesh
from gpurange.geometry.solids import Solid
from gpurange.image import RangeImage
from gpurange.io.formats import FORMATS
from gpurange.io.reading import read

Source = str | os.PathLike[str] | Mesh | Solid | RangeImage | Sequence[RangeImage]
_FEWEST_PIXELS = 16  # along a part whose unit was assumed


def resolve(parts: Mapping[str, Source], scale: float | None) -> dict[str, Mesh | Sequence[RangeImage]]:
    """Every file is read before any work begins, so that a bad one costs no time."""
    if not isinstance(parts, Mapping) or not parts:
        raise InputError('give the parts by name, as in {"bracket": "bracket.stl", "gland": [scan1, scan2]}')
    for name in parts:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"a part's name is {name!r}; give some text")
    return {name: _resolved(name, source, scale) for name, source in parts.items()}


def check_assumed_units(sources: Mapping[str, Mesh | Sequence[RangeImage]], pitch: float) -> None:
    """Stop at a mesh that a sensor of this pitch would hardly see, as happens when its file is in inches."""
    for name, source in sources.items():
        if isinstance(source, Mesh) and source.unit_from == "assumed":
            length = float(np.ptp(source.bounds, axis=0).max())
            if length < _FEWEST_PIXELS * pitch:
                raise InputError(
                    f"part {name}: its file states no unit, and in millimetres it would be {length:.3g} mm or "
                    f"{length / pitch:.2g} pixels long for this sensor; {SCALE_REMEDY}, as --mesh-scale in a command"
                )


def is_scan_file(path: Path) -> bool:
    """Rather than a mesh or a solid. A PLY with no faces is a scan."""
    return path.suffix.lower() in FORMATS and path.is_file() and not is_mesh_file(path)


def _loaded(path: Path, scale: float | None) -> Solid | Mesh | RangeImage:
    if path.suffix.lower() == ".toml":
        return Solid.load(path)
    return read(path, scale=scale) if is_scan_file(path) else Mesh.load(path, scale=scale)


def _resolved(name: str, source: Source, scale: float | None) -> Mesh | Sequence[RangeImage]:
    if isinstance(source, str | os.PathLike):
        source = _loaded(Path(source), scale)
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
