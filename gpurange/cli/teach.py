"""`gpurange teach`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import gpurange as gr
from gpurange.cli.options import Background, Computing, Json, Reading
from gpurange.cli.outputs import check_folder
from gpurange.cli.terminal import note, show, show_json
from gpurange.errors import InputError

if TYPE_CHECKING:
    from gpurange.recognition.teaching.sources import Source


def teach(
    parts: Annotated[
        list[Path], Argument(metavar="MESH_OR_FOLDER...", help="Meshes, solids' TOML files, scans or folders of scans.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="LIBRARY", help="The library to write: NAME.grlib.")],
    reading: Reading,
    computing: Computing,
    like: Annotated[Path | None, Option(metavar="SCAN", help="Any scan from the sensor that will be used.")] = None,
    background: Background = None,
    mesh_scale: Annotated[float | None, Option(metavar="S", help="Millimetres a unit of the mesh files.")] = None,
    add: Annotated[bool, Option("--add", help="Add the parts to the library that is there.")] = False,
    replace: Annotated[bool, Option("--replace", help="Overwrite the library that is there.")] = False,
    json: Json = False,
) -> None:
    """Make a library of parts, each named after its file or folder.

    A folder of scans is one part. Any other folder is searched for meshes, solids and folders of scans.
    The options for reading apply to --like and to the sample scans. Where there is no scan, --scale means --mesh-scale.
    """
    from gpurange.recognition.teaching.sources import is_scan_file
    from gpurange.report.formatting import counted

    _check_output(output, add, replace)
    earlier = gr.Library.load(output) if add and output.exists() else None
    like_scan, empty = (None if path is None else reading.read_with_notes(path) for path in (like, background))
    places: dict[str, Path] = {}
    for place in (found for path in parts for found in _parts_in(path)):
        name = place.absolute().name if place.is_dir() else place.stem
        if places.setdefault(name, place) != place:
            raise InputError(f"{places[name]} and {place} would both be named {name}; rename one")
    # With no scan for it to be of, --scale can only mean the meshes.
    only_meshes = like is None and not any(place.is_dir() or is_scan_file(place) for place in places.values())
    scale = reading.scale if mesh_scale is None and only_meshes else mesh_scale
    sources = {name: _source(place, reading, scale) for name, place in places.items()}
    config, device = computing.settings(), computing.device
    library = gr.teach(
        sources, like=like_scan, library=earlier, background=empty, config=config, device=device, progress=note
    )
    library.save(output)
    note(f"Wrote {output}, with {counted(len(library.objects), 'part')}; gpurange info describes it")
    if json:
        show_json(library.to_dict())
    else:
        show(library.summary())


def _check_output(output: Path, add: bool, replace: bool) -> None:
    check_folder(output.parent)
    if output.suffix.lower() != ".grlib" or output.is_dir():
        raise InputError(f"{output}: a library is a file whose name ends in .grlib; give another name")
    if add and replace:
        raise InputError("both --add and --replace are given; give one")
    if output.exists() and not (add or replace):
        raise InputError(f"{output}: it exists; give --add to add these parts to it, or --replace to start afresh")


def _parts_in(path: Path) -> Iterator[Path]:
    """A folder that holds a mesh, a solid or another folder is a collection; any other is one part's scans."""
    if not path.is_dir():
        yield path
        return
    entries = _entries(path)
    inner = [entry for entry in entries if entry.is_dir() or _is_model(entry)]
    if not inner and not _scans_in(path):
        raise InputError(f"{path}: it holds no meshes and no scans; give a folder of either")
    yield from (found for entry in inner for found in _parts_in(entry)) if inner else [path]


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _is_model(path: Path) -> bool:
    from gpurange.geometry.mesh_files import is_mesh_file

    return path.suffix.lower() == ".toml" or is_mesh_file(path)


def _scans_in(folder: Path) -> list[Path]:
    from gpurange.io.formats import has_scan_ending

    return [entry for entry in _entries(folder) if has_scan_ending(entry.name)]


def _source(place: Path, reading: Reading, scale: float | None) -> "Source":
    from gpurange.recognition.teaching.sources import is_scan_file

    if place.is_dir():
        return [reading.read_with_notes(scan) for scan in _scans_in(place)]
    if is_scan_file(place):
        return reading.read_with_notes(place)
    if place.suffix.lower() == ".toml":
        return place
    mesh = gr.Mesh.load(place, scale=scale)
    if mesh.unit_from == "assumed":
        reading.note_once(
            place, "it states no unit, so millimetres are assumed for such meshes; --mesh-scale sets another"
        )
    return mesh
