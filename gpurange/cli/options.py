"""The options that commands share. A command takes a whole group by having a parameter of the group's type."""

import contextlib
import dataclasses
import functools
import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gpurange as gr
from gpurange.cli.outputs import check_folder, check_report
from gpurange.cli.terminal import note
from gpurange.errors import InputError

if TYPE_CHECKING:
    from gpurange.config import Config
    from gpurange.geometry.projections import Pinhole
    from gpurange.image import RangeImage
    from gpurange.recognition.library import Library

Scan = Annotated[Path, Argument(metavar="SCAN", help="A depth image, organized cloud, height map or recording.")]
Background = Annotated[
    Path | None, Option(metavar="SCAN", help="A scan of the empty scene; what matches it is left out.")
]
Region = Annotated[
    str | None, Option(metavar="x0,y0,z0,x1,y1,z1", help="Take only the objects whose middle is in this box, in mm.")
]
Camera = Annotated[
    str | None,
    Option(metavar="FILE|fx,fy,cx,cy", help="The depth camera. Write FILE#NAME for one of several in a file."),
]
Pitch = Annotated[str | None, Option(metavar="dx,dy", help="Millimetres between a height map's columns and rows.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a page to explore in a browser, offline.")]
LibraryFile = Annotated[str, Option(metavar="FILE|examples", help="A library or rules, or the example rules.")]
Inspect = Annotated[bool, Option("--inspect", help="Also pass or fail each part.")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of a table.")]


@dataclass(frozen=True)
class Reading:
    """How to read a scan."""

    camera: Camera = None
    pitch: Pitch = None
    scale: Annotated[float | None, Option(metavar="S", help="Millimetres a stored unit: 1000 for metres.")] = None
    invalid: Annotated[str | None, Option(metavar="V[,V...]", help="Stored values that mean no return.")] = None
    along_ray: Annotated[bool, Option("--along-ray", help="Depths are distances from the camera, not z.")] = False
    viewpoint: Annotated[str | None, Option(metavar="x,y,z", help="Where a cloud's sensor stood.")] = None
    stream: Annotated[str | None, Option(metavar="NAME", help="The topic, array or layer to read.")] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark of a CSV grid.")] = None
    pose: Annotated[
        Path | None, Option(metavar="FILE", help="A 4 x 4 matrix in millimetres, to the frame of the results.")
    ] = None
    index: Annotated[int, Option(metavar="N", help="Which scan of a file of many, from 0.")] = 0

    def options(self) -> dict[str, Any]:
        """Those of `gpurange.read_all`."""
        return {
            "camera": camera_of(self.camera),
            "scale": self.scale,
            "pitch": pitch_of(self.pitch),
            "invalid": numbers(self.invalid, "--invalid", "numbers"),
            "along_ray": self.along_ray,
            "viewpoint": numbers(self.viewpoint, "--viewpoint", "x,y,z", 3),
            "stream": self.stream,
            "decimal": self.decimal,
            "pose": self.pose,
        }

    def read(self, path: Path, *, index: int | None = None) -> "RangeImage":
        with contextlib.redirect_stdout(sys.stderr):  # OpenEXR prints its warnings
            return gr.read(path, index=self.index if index is None else index, **self.options())

    def read_with_notes(self, path: Path, *, index: int | None = None) -> "RangeImage":
        """`read`, telling the user what was assumed or found."""
        image = self.read(path, index=index)
        self.note_assumptions(path, image)
        return image

    def note_assumptions(self, path: Path, image: "RangeImage") -> None:
        from gpurange.io.units import describe

        if image.source and image.source.camera_file and self.camera is None:
            self.note_once(path, f"using the camera file {image.source.camera_file}")
        if image.source and image.source.unit_from == "assumed":
            unit = describe(image.source.unit)
            self.note_once(path, f"it states no unit, so {unit} are assumed for such scans; --scale sets another")
        if isinstance(image.projection, gr.GeneralGrid) and image.projection.scattered:
            note(f"{path}: its grid fits no sensor, so faces may be wrong; --viewpoint says where the sensor stood")

    def note_once(self, path: Path, message: str) -> None:
        """Say this of the first file for which it holds, and not of each."""
        if message not in self._noted:
            self._noted.add(message)
            note(f"{path}: {message}")

    @functools.cached_property
    def _noted(self) -> set[str]:
        return set()


@dataclass(frozen=True)
class Computing:
    """How and where to compute."""

    config: Annotated[str | None, Option(metavar="FILE|hoffman", help="A TOML file of settings, or Hoffman's.")] = None
    device: Device = "auto"

    def settings(self) -> "Config":
        if self.config == "hoffman":
            return gr.Config.hoffman()
        return gr.Config() if self.config is None else gr.Config.load(self.config)


@dataclass(frozen=True)
class Inspecting:
    """What parts that were taught from CAD are held to."""

    tolerance: Annotated[
        float | None, Option(metavar="MM", help="Allowed deviation; by default the least that the noise can show.")
    ] = None
    checks: Annotated[str | None, Option(metavar="FILE", help="A TOML file of dimensions to gauge.")] = None

    def options(self) -> dict[str, Any]:
        """Those of `gpurange.inspect`."""
        return dataclasses.asdict(self)


@dataclass(frozen=True)
class Writing:
    """Where the results go. A place that cannot be written is refused before the command starts."""

    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Save labels, pictures and JSON here.")
    ] = None
    report: Report = None
    json: Json = False

    def __post_init__(self) -> None:
        check_folder(self.output)
        check_report(self.report)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with each parameter that is a group spread into the group's options."""
    parameters = inspect.signature(command).parameters.values()
    groups = {p.name: p.annotation for p in parameters if p.annotation in (Reading, Computing, Inspecting, Writing)}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in dataclasses.fields(group)})
        command(**arguments)

    spread = [
        member.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for p in parameters
        for member in (inspect.signature(p.annotation).parameters.values() if p.name in groups else [p])
    ]
    run.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return run


def numbers(given: str | None, option: str, form: str, *counts: int) -> tuple[float, ...] | None:
    if given is None:
        return None
    values = _parsed(given)
    if values is None or (counts and (len(values) not in counts or not all(map(math.isfinite, values)))):
        raise InputError(f"{option} is {given!r}; give {form}, with commas between and decimal points")
    return values


def camera_of(given: str | None) -> "Pinhole | str | None":
    if given is None or _parsed(given) is None:
        return given
    fx, fy, cx, cy = numbers(given, "--camera", "a camera file or fx,fy,cx,cy", 4) or ()
    return gr.Pinhole(fx, fy, cx, cy)


def region_of(text: str | None) -> list[tuple[float, ...]] | None:
    bounds = numbers(text, "--region", "x0,y0,z0,x1,y1,z1")  # inf is allowed
    if bounds is not None and len(bounds) != 6:
        raise InputError(f"--region is {text!r}; give six numbers, x0,y0,z0,x1,y1,z1")
    return None if bounds is None else [tuple(bounds[:3]), tuple(bounds[3:])]


def pitch_of(given: str | None) -> tuple[float, float] | None:
    steps = numbers(given, "--pitch", "dx,dy in millimetres", 1, 2)
    return (steps[0], steps[-1]) if steps else None


def library_of(given: str) -> "Library":
    if given == "examples":
        from gpurange.synthetic.examples import RULES

        return gr.Library.load(RULES)
    return gr.Library.load(given)


def _parsed(given: str) -> tuple[float, ...] | None:
    try:
        return tuple(float(word) for word in given.split(","))
    except ValueError:
        return None
