"""ASTM E57, through pye57. A structured scan gives each point's row and column. Lengths are always in metres."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gpurange.common.arrays import check_size
from gpurange.common.extras import require
from gpurange.io.raw import METRE, Options, Raw
from gpurange_kernels.runtime.language import Array

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ", "cartesianInvalidState"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation", "sphericalInvalidState"]
_INDICES = ["rowIndex", "columnIndex"]


def scans(path: Path, options: Options) -> Iterator[Raw]:
    with require("pye57", "reading it", "e57").E57(str(path)) as file:
        for index in range(file.scan_count):
            header = file.get_header(index)
            check_size(1, header.point_count)
            system = _CARTESIAN if _CARTESIAN[0] in header.point_fields else _SPHERICAL
            fields = _read(file, header, [name for name in system + _INDICES if name in header.point_fields])
            xyz = _cartesian(fields, system)
            values = _on_grid(xyz, fields, header.node) if _is_structured(fields) else np.column_stack(xyz)
            yield Raw(
                values, "cloud", METRE, rotation=_rotation(header.node), shift=_child(header.node, "translation", "xyz")
            )


def _read(file: Any, header: Any, names: list[str]) -> dict[str, Array]:
    fields, buffers = file.make_buffers(names, header.point_count)
    reader = header.points.reader(buffers)
    try:
        if reader.read() != header.point_count:
            raise ValueError("fewer points than its header promises")
    finally:
        reader.close()
    return fields


def _is_structured(fields: dict[str, Array]) -> bool:
    """A list of points may have the fields for row and column too, with one value throughout."""
    return all(name in fields and np.ptp(fields[name]) > 0 for name in _INDICES)


def _cartesian(fields: dict[str, Array], system: list[str]) -> list[Array]:
    xyz = [fields[name] for name in system[:3]]
    if system is _SPHERICAL:
        distance, azimuth, elevation = xyz
        level = distance * np.cos(elevation)
        xyz = [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
    if system[3] in fields:
        xyz[0][fields[system[3]] != 0] = np.nan  # 1 is a direction with no range
    return xyz


def _on_grid(xyz: list[Array], fields: dict[str, Array], scan: Any) -> Array:
    indices, shape = [], []
    for name, axis in zip(_INDICES, ("row", "column"), strict=True):
        index = fields[name].astype(np.int32)
        bounds = [f"indexBounds/{axis}{end}" for end in ("Minimum", "Maximum")]
        ends = [int(index.min()), int(index.max()), *(scan[key].value() for key in bounds if scan.isDefined(key))]
        indices.append(index - min(ends))
        shape.append(max(ends) - min(ends) + 1)
    check_size(*shape)
    cells, grid = indices[0] * shape[1] + indices[1], np.full((3, shape[0] * shape[1] + 1), np.nan)
    cells[np.isnan(xyz[0])] = -1  # the spare cell
    for plane, values in zip(grid, xyz, strict=True):
        plane[cells[::-1]] = values[::-1]  # backwards, so that a pixel's first return is written last
    return np.moveaxis(grid[:, :-1].reshape(3, *shape), 0, -1)


def _child(scan: Any, part: str, names: str) -> Array | None:
    if not scan.isDefined(f"pose/{part}"):
        return None
    return np.array([scan[f"pose/{part}/{name}"].value() for name in names], float)


def _rotation(scan: Any) -> Array | None:
    quaternion = _child(scan, "rotation", "xyzw")
    if quaternion is None or not quaternion.any():
        return None
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(quaternion).as_matrix()
