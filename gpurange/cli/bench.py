"""The command that times every device."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from gpurange.cli.options import Computing, Json, Reading, library_of
from gpurange.cli.outputs import check_folder, check_not_input, save
from gpurange.cli.terminal import note, show, show_json
from gpurange.errors import InputError

if TYPE_CHECKING:
    from gpurange.synthetic.sensors import FrameSet

_SIZES = "128x128,640x480,1280x720"
_SIDES = range(32, 8193)


def bench(
    reading: Reading,
    computing: Computing,
    scans: Annotated[list[Path] | None, Argument(metavar="[SCAN]...", help="By default, generated ones.")] = None,
    sizes: Annotated[
        str | None, Option(metavar="WxH,...|all", help=f"Of the generated scans; by default {_SIZES}.")
    ] = None,
    batches: Annotated[str, Option(metavar="N,...", help="Frames a batch.")] = "1,16",
    library: Annotated[str | None, Option(metavar="FILE|examples", help="Also recognise, with this library.")] = None,
    seconds: Annotated[float, Option(metavar="S", help="How long to measure each figure.")] = 1.0,
    stages: Annotated[bool, Option("--stages", help="List every stage, for every input.")] = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Write a plot: .png, .svg or .pdf.")] = None,
    json: Json = False,
) -> None:
    """Check that the CPU and every GPU agree, then time them. Run it on an idle machine.

    A device whose labels, faces, names or poses differ from the CPU's is not timed, and the exit status is 1. Under
    kmeans the faces need only overlap by 0.8 on average. --sizes all adds 2448x2048 and a 3200x8000 height map, and
    takes a few gigabytes. A batch of over 16 million pixels is left out.

    "in all" is by the clock, from the sensor's array to results on the host. "kernels", "transfers" and "host stages"
    come from runs in which each call is timed alone, and "other" is the rest: Python, NumPy and waiting. On a GPU they
    overlap. "first call" is what compiling or loading added. "of bandwidth" compares a kernel's bytes per second with
    a large copy, and exceeds 100% where its images fit a cache.

    The JSON has software, devices, config and runs, each with its first_call, disagreement, batches and line.
    """
    from gpurange.benchmark import hardware, plotting, suite, tables
    from gpurange.common.devices import resolve_device
    from gpurange.report.tables import table
    from gpurange.stream.engine import EngineSettings

    if not 0 <= seconds <= 3600:
        raise InputError(f"--seconds is {seconds}; give a number from 0 to 3600")
    if scans and sizes:
        raise InputError("--sizes is for generated scans; leave it out, or give no scan")
    if plot is not None:
        plotting.check_plot_path(plot)
        check_folder(plot.parent)
        check_not_input(plot, *scans or ())
    batch_sizes = _batch_sizes(batches)
    settings = EngineSettings(computing.settings(), library_of(library) if library else None)
    devices = hardware.present_devices()
    if computing.device != "auto":
        devices = list(dict.fromkeys([devices[0], resolve_device(computing.device)]))
    frame_sets = _read(scans, reading) if scans else _generated(sizes or _SIZES)
    record = suite.run_benchmark(frame_sets, settings, devices, batch_sizes, seconds, note)
    if json:
        show_json(record)
    else:
        for summary in tables.summary_tables(record, stages):
            for part in (summary.title, table(summary.headings, summary.rows), " "):
                show(part)
    if plot is not None:
        save({plot: plotting.plot(record, plot.suffix)})
    for run in (failed := [run for run in record["runs"] if run["disagreement"]]):
        note(f"error: {run['input']} on {run['device']} was not timed: {run['disagreement']}, from the CPU's", "red")
    if failed:
        raise Exit(1)


def _batch_sizes(given: str) -> list[int]:
    if not re.fullmatch(r"[1-9][0-9]{0,3}(, *[1-9][0-9]{0,3})*", given):
        raise InputError(f"--batches is {given!r}; give whole numbers from 1 to 9999, such as 1,16")
    return sorted(set(map(int, given.split(","))))


def _read(scans: list[Path], reading: Reading) -> list["FrameSet"]:
    """Scans of one size make one set."""
    from gpurange.synthetic.sensors import FrameSet

    alike = defaultdict(list)
    for image in map(reading.read_with_notes, scans):
        alike[image.shape].append(image)
    return [FrameSet(f"{cols}x{rows}", images) for (rows, cols), images in alike.items()]


def _generated(given: str) -> Iterator["FrameSet"]:
    """Each is made only when its turn comes."""
    from gpurange.synthetic import belts

    if given == "all":
        return itertools.chain(
            _generated(",".join(belts.CAMERA_SHAPES)), map(belts.height_map, [belts.HEIGHT_MAP_SHAPE])
        )
    sizes = [re.fullmatch(r" *([0-9]{1,5})x([0-9]{1,5})", word) for word in given.split(",")]
    shapes = [(int(size[2]), int(size[1])) for size in sizes if size]
    if len(shapes) < len(sizes) or not all(side in _SIDES for shape in shapes for side in shape):
        raise InputError(
            f"--sizes is {given!r}; give all, or sizes such as 640x480 with sides from {_SIDES[0]} to {_SIDES[-1]}"
        )
    return map(belts.depth_frames, shapes)
