"""Finding the scan, its camera and its unit among the named arrays of an NPZ or MATLAB file."""

import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpurange.errors import InputError
from gpurange.geometry.projections import Pinhole
from gpurange.io.calibration import pinhole
from gpurange.io.depth_units import UNIT_KEYS, StatedUnit, unit_in
from gpurange.io.raw import Options, choose
from gpurange_kernels.runtime.language import Array

_SCAN = re.compile(r"depth|height|xyz|points|cloud|range|^z$", re.IGNORECASE)
_CAMERA = re.compile(r"^(cam_?)?k$|intrinsic|camera_?matrix", re.IGNORECASE)


class Contents(NamedTuple):
    scan: str
    """The name of the array that holds the scans."""
    camera: Pinhole | None
    integer_unit: StatedUnit | None
    """From a `depth_scale`, which describes the sensor's counts and not depths that were converted to floats."""


def find_contents(shapes: Mapping[str, tuple[int, ...]], load: Callable[[str], Array], options: Options) -> Contents:
    """Judge by the arrays' names and shapes, loading only the small ones. A field of a struct is named "a.b"."""
    field = {name: name.rpartition(".")[2] for name in shapes}
    scalars = [name for name, shape in shapes.items() if field[name] in UNIT_KEYS and math.prod(shape) == 1]
    matrices = [name for name, shape in shapes.items() if _CAMERA.search(field[name]) and shape == (3, 3)]
    grids = [name for name, shape in shapes.items() if len(shape) >= 2 and name not in matrices + scalars]
    if not grids:
        raise InputError("it holds no array with rows and columns; save the depths, heights or points in it")
    return Contents(
        choose(grids, [name for name in grids if _SCAN.search(field[name])], options, "array"),
        pinhole(load(matrices[0])) if len(matrices) == 1 else None,
        unit_in({field[name]: load(name).item() for name in scalars}),
    )
