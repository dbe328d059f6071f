"""The command that works through an archive."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import gpurange as gr
from gpurange.cli.options import (
    Background,
    Computing,
    Inspect,
    Inspecting,
    Json,
    Reading,
    Region,
    Report,
    library_of,
    region_of,
)
from gpurange.cli.terminal import note, progress_bars, redraw_progress, show_json, show_tables

if TYPE_CHECKING:
    from gpurange.archive.summary import Summary

_VERDICTS = ("pass", "fail", "unknown")
_LOG_SECONDS = 10  # between lines of progress, when standard error is no terminal


def batch(
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder or URL for the Parquet datasets.")],
    reading: Reading,
    computing: Computing,
    inspecting: Inspecting,
    inputs: Annotated[list[str] | None, Argument(metavar="FILE_OR_FOLDER...", help="Also globs and URLs.")] = None,
    list_file: Annotated[str | None, Option("--list", metavar="FILE", help="Names inputs, one a line.")] = None,
    library: Annotated[str | None, Option(metavar="FILE|examples", help="Also recognise these parts.")] = None,
    inspect: Inspect = False,
    group: Annotated[bool, Option("--group", help="Also store the relations between faces.")] = False,
    labels: Annotated[bool, Option("--labels", help="Also store each scan's label image.")] = False,
    background: Background = None,
    region: Region = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Do again the inputs that failed.")] = False,
    workers: Annotated[int | None, Option(metavar="N", help="By default one a core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster instead.")] = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Process an archive into Parquet datasets. Run again, it does only what is missing."""
    if reading.index:
        raise gr.InputError("batch takes every scan of a file; leave out --index")
    with _progress() as progress, _failures_as_status_1():
        summary = gr.batch(
            inputs or [],
            output,
            library=None if library is None else library_of(library),
            inspect=inspect,
            group=group,
            labels=labels,
            list_file=list_file,
            retry_failed=retry_failed,
            workers=workers,
            scheduler=scheduler,
            background=None if background is None else reading.read_with_notes(background),
            region=region_of(region),
            config=computing.settings(),
            device=computing.device,
            progress=progress,
            report=report,
            **inspecting.options(),
            **reading.options(),
        )
    for unit, count in sorted(summary.assumed.items()):
        note(f"No unit is stated for {count:,} of the scans, so {unit} are assumed; --scale sets another")
    if report is not None:
        note(f"Wrote {report}")
    if json:
        show_json(vars(summary) | {"failures": [failure._asdict() for failure in summary.failures]})
    else:
        _show_summary(summary, has_library=library is not None)
    if summary.errors:
        from gpurange.archive.places import without_password

        folder = without_password(output)
        note(f"Every error is in {folder}/scans. A changed file is done again; --retry-failed does the others too.")
        raise Exit(1)


def _show_summary(summary: "Summary", *, has_library: bool) -> None:
    from gpurange.report.formatting import clock, yield_text

    objects = [
        ("parts", f"{summary.parts.total():,}"),
        *((f"  {name}", f"{count:,}") for name, count in sorted(summary.parts.items())),
        ("unknowns", f"{summary.unknowns:,}"),
    ]
    if summary.verdicts:
        objects += [(f"verdict {verdict}", f"{summary.verdicts[verdict]:,}") for verdict in _VERDICTS]
        objects.append(("yield", yield_text(summary.verdicts)))
    rows = [
        ("inputs", f"{summary.inputs:,}" + (f" ({summary.reused:,} done before)" if summary.reused else "")),
        *([("passed over", f"{summary.passed_over:,} with other endings")] if summary.passed_over else []),
        ("scans", f"{summary.scans:,}"),
        ("devices", ", ".join(f"{name} {count:,}" for name, count in sorted(summary.devices.items()))),
        *(objects if has_library else []),
        ("errors", f"{summary.errors:,}"),
        ("time", clock(summary.seconds)),
    ]
    failures = [(("failed", ">scan", "error"), summary.failures)] if summary.failures else []
    show_tables((("", ""), rows), *failures)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[["Summary"], None]]:
    """A bar on a terminal, and now and then a line in a log.

    Rich takes the rate over the last half minute, from the first result on, so the start of the workers is left out.
    """
    from gpurange.report.formatting import clock

    bars, logged_at = progress_bars(), -math.inf
    bars.add_task("", total=None)
    task = bars.tasks[-1]

    def update(summary: "Summary") -> None:
        nonlocal logged_at
        bars.update(task.id, total=summary.inputs - summary.reused, completed=summary.finished - summary.reused)
        errors = "1 error" if summary.errors == 1 else f"{summary.errors:,} errors"
        line = f"{summary.finished:,} of {summary.inputs:,} inputs, {errors}"
        if task.speed:
            line += f", {task.speed:,.1f} a second"
        if task.time_remaining is not None:
            line += f", {clock(task.time_remaining)} left"
        bars.update(task.id, description=line)
        if not redraw_progress() and (task.finished or time.monotonic() >= logged_at + _LOG_SECONDS):
            note(line)
            logged_at = time.monotonic()

    try:
        yield update
    except KeyboardInterrupt:
        note("Interrupted. What was finished is kept; the same command does the rest.")
        raise


@contextlib.contextmanager
def _failures_as_status_1() -> Iterator[None]:
    """A full disk or a lost cluster is not bad usage."""
    try:
        yield
    except (gr.InputError, gr.DeviceError):
        raise
    except gr.Error as error:
        note(f"error: {error}", "red")
        raise Exit(1) from None
