"""What a format's module is given and what it hands back, and the checks that the formats share."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gpurange.common.arrays import as_numbers, check_size, positive
from gpurange.errors import InputError
from gpurange.geometry.projections import Pinhole, pair
from gpurange.geometry.sensor_pose import PoseLike, as_pose
from gpurange_kernels.runtime.language import Array

FilePath = str | os.PathLike[str]
METRE = 1000.0
DEFLATE_RATIO = 1032  # the most that one compressed byte can stand for
_FAR = 1e7


@dataclass(frozen=True)
class Options:
    """What the user said of a file; `gpurange.read` explains each."""

    camera: Pinhole | FilePath | None = None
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
    usual_unit: float | None = None
    """The format's convention, where it is not that of depth images and clouds."""
    camera: Pinhole | None = None
    pitch: tuple[float, float] | None = None
    invalid: tuple[float, ...] = ()
    viewpoint: Array | None = None
    """The sensor's position among the values, in their unit."""
    rotation: Array | None = None
    """With `shift`, it takes the scan to the file's own frame."""
    shift: Sequence[float] | Array | None = None
    """A cloud's is in its stored unit, a height map's in millimetres."""


def check_header(rows: int, cols: int, least_bytes: float, present: int) -> None:
    """Refuse, before anything is allocated, a size that is over the limit or that the file cannot hold."""
    check_size(rows, cols)
    if least_bytes > present:
        raise InputError(f"its header promises {cols} x {rows} points, but it is cut short; copy or export it again")


def require_camera(options: Options, what: str) -> None:
    """For a cloud that has no grid."""
    if options.camera is None:
        raise InputError(
            f"it is {what}, with no grid of rows and columns; export it organized, or give a camera to project it with"
        )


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


def organized(xyz: Array, rows: int, cols: int) -> Array:
    return xyz.reshape(rows, cols, 3) if min(rows, cols) > 1 else xyz


def viewpoint_above(xyz: Array) -> Array:
    """The viewpoint of a scanner that looks down the z axis with parallel rays."""
    return np.array([0, 0, _FAR * float(np.abs(xyz[np.isfinite(xyz)]).max(initial=1e-9))])
