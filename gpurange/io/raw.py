"""What a format's module is given and what it hands back, and the checks that the formats share."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpurange.common.arrays import as_numbers, check_size, positive
from gpurange.errors import InputError
from gpurange.geometry.projections import Pinhole, Spherical, pair
from gpurange.geometry.sensor_pose import PoseLike, as_pose
from gpurange.io.depth_units import StatedUnit
from gpurange_kernels.runtime.language import Array

FilePath = str | os.PathLike[str]
METRE = 1000.0
DEFLATE_RATIO = 1032  # the most that one compressed byte can stand for
MOST_FIELDS = 9  # of a point: x, y and z, and perhaps a colour and a normal
_FAR = 1e7  # times the largest coordinate; from there, rays are as good as parallel


@dataclass(frozen=True)
class Options:
    """What the user said of a file; `gpurange.read` explains each."""

    camera: Pinhole | Spherical | FilePath | None = None
    scale: float | None = None
    pitch: tuple[float, float] | None = None
    invalid: Any = None
    along_ray: bool = False
    viewpoint: Any = None
    stream: str | None = None
    decimal: str | None = None
    pose: PoseLike | None = None
    """Kept as rows of numbers, so that a file is read once and a batch stores what it held."""

    def __post_init__(self) -> None:
        """What is wrong whatever the file; in a batch, such a slip would become an error row for every input."""
        if self.camera is not None and self.pitch is not None:
            raise InputError("both a camera and a pitch are given; give a camera for depths or a pitch for heights")
        if self.scale is not None:
            positive(self.scale, "the scale")
        if self.pitch is not None:
            pair(self.pitch, "the pitch", "(dx, dy) in millimetres")
        if self.invalid is not None:
            as_numbers(self.invalid, "invalid")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark is {self.decimal!r}; give '.' or ','")
        if self.pose is not None:
            object.__setattr__(self, "pose", tuple(map(tuple, as_pose(self.pose).tolist())))

    @classmethod
    def named(cls, given: Mapping[str, Any]) -> "Options":
        names = [field.name for field in dataclasses.fields(cls)]
        if unknown := given.keys() - names:
            raise InputError(f"{min(unknown)} is not an option; those for reading are {', '.join(names)}")
        return cls(**given)


@dataclass(frozen=True)
class Raw:
    """One scan as stored, with whatever else the file says of it."""

    values: Array
    kind: Literal["image", "heights", "cloud"] = "image"
    """An image is (rows, cols[, channels]) of depths, heights or x, y and z: the options and its channels tell."""
    unit: float | None = None
    """Millimetres a stored unit, if the file states it."""
    integer_unit: StatedUnit | None = None
    """A unit that the file states for its sensor's counts, and that floats therefore do not have."""
    usual_unit: float | None = None
    """The format's convention, where it is not that of depth images and clouds."""
    camera: Pinhole | None = None
    pitch: tuple[float, float] | None = None
    invalid: tuple[float, ...] = ()
    viewpoint: Array | None = None
    """The sensor's position, or its 4 x 4 pose, among the values and in their unit."""
    from_laser_scanner: bool = False
    """Whether the format is that of scanners, which see farther than cameras."""
    rotation: Array | None = None
    """With `shift`, it takes the scan to the file's own frame."""
    shift: Sequence[float] | Array | None = None
    """A cloud's is in its stored unit, a height map's in millimetres."""


def check_header(rows: int, cols: int, least_bytes: float, present: int) -> None:
    """Refuse, before anything is allocated, a size that is over the limit or that the file cannot hold."""
    check_size(rows, cols)
    if least_bytes > present:
        raise InputError(f"its header promises {cols} x {rows} points, but it is cut short; copy or export it again")


def choose(names: Sequence[str], likely: Sequence[str], options: Options, what: str) -> str:
    """The stream that the user named, or else the only likely one."""
    if options.stream is not None:
        if options.stream in names:
            return options.stream
        raise InputError(f"it has no {what} {options.stream!r}; choose a stream from: {', '.join(names)}")
    if len(likely or names) == 1:
        return (likely or names)[0]
    raise InputError(f"it holds more than one {what}; choose a stream from: {', '.join(likely or names)}")


def xyz_of(records: Array) -> Array:
    """(points, 3) from a structured array's x, y and z; a view where they lie side by side."""
    from numpy.lib.recfunctions import structured_to_unstructured

    names = {name.lower(): name for name in records.dtype.names or ()}
    if not names.keys() >= set("xyz"):
        raise InputError(f"its fields are {', '.join(names)}; export it with x, y and z")
    return structured_to_unstructured(np.asarray(records)[[names[axis] for axis in "xyz"]])


def is_point_list(array: Array, options: Options) -> bool:
    """Whether an array is rows of x, y and z, and perhaps an intensity, a colour or a normal, rather than an image."""
    if array.ndim != 2 or array.dtype.kind != "f":
        return False
    count, fields = array.shape
    if fields == 3:
        return count > 16
    is_said_to_be_an_image = options.pitch is not None or isinstance(options.camera, Spherical)  # of a few scan lines
    return 3 < fields <= MOST_FIELDS and count > 1000 and not is_said_to_be_an_image


def organized(xyz: Array, rows: int, cols: int) -> Array:
    """(rows, cols, 3), or else the list as it is: a single row or column is how formats store a cloud with no grid."""
    return xyz.reshape(rows, cols, 3) if min(rows, cols) > 1 else xyz


def viewpoint_above(xyz: Array) -> Array:
    """The viewpoint of a scanner that looks down the z axis with parallel rays."""
    return np.array([0, 0, _FAR * float(np.abs(xyz[np.isfinite(xyz)]).max(initial=1e-9))])
