"""`gpurange watch`."""

import contextlib
import datetime
import math
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gpurange as gr
from gpurange.cli.options import (
    Background,
    Computing,
    Inspect,
    Inspecting,
    LibraryFile,
    Reading,
    Region,
    library_of,
    region_of,
)
from gpurange.cli.terminal import note
from gpurange.errors import InputError, in_words

if TYPE_CHECKING:
    from gpurange.stream.engine import Result

_SETTLE_HELP = "How long a file must stay unchanged where nothing else shows that it is complete."


def watch(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where the sensor writes its scans.")],
    library: LibraryFile,
    reading: Reading,
    computing: Computing,
    inspecting: Inspecting,
    inspect: Inspect = False,
    background: Background = None,
    region: Region = None,
    settle: Annotated[float, Option(metavar="SECONDS", help=_SETTLE_HELP)] = 5.0,
    skip_existing: Annotated[bool, Option("--skip-existing", help="Leave out the files already there.")] = False,
) -> None:
    """Print a line of JSON for each scan that arrives in a folder."""
    from gpurange.io.raw import Options
    from gpurange.report.records import to_json
    from gpurange.stream.watching import FolderWatcher

    if reading.index:
        raise InputError("watch takes every scan of a file; leave out --index")
    if not 0 <= settle < math.inf:
        raise InputError(f"--settle is {settle}; give a number of seconds")
    watcher = FolderWatcher(folder, Options.named(reading.options()), settle, skip_existing)
    line = gr.Pipeline(
        library_of(library),
        config=computing.settings(),
        device=computing.device,
        background=None if background is None else reading.read_with_notes(background),
        region=region_of(region),
        inspect=inspect,
        convert=_raise,
        **inspecting.options(),
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a container is stopped as Ctrl-C stops a command
    note(f"Watching {folder} on {line.device}; Ctrl-C stops it")
    with line, contextlib.suppress(KeyboardInterrupt):
        for result in line.map(watcher):
            if result.scene is not None:
                reading.note_assumptions(result.id.path, result.scene.image)
            sys.stdout.write(to_json(_record(result), one_line=True))
            sys.stdout.flush()


def _raise(error: Exception) -> "gr.RangeImage":
    """The watcher gives an error in place of a scan that cannot be read. Raised here, it becomes the result's."""
    raise error


def _record(result: "Result") -> dict[str, Any]:
    file = result.id
    return {
        "path": str(file.path),
        "index": file.scan,
        "time": datetime.datetime.fromtimestamp(file.modified, datetime.UTC).isoformat(timespec="milliseconds"),
        "status": "ok" if result.error is None else "error",
        "error": None if result.error is None else in_words(result.error),
        "detections": [found.to_dict() for found in result.detections],
    }
