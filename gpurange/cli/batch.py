"""The command that works through an archive."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import gpurange as gr
from gpurange.cli.options import Background, Computing, Json, Reading, Report, library_of
from gpurange.cli.terminal import note, show, show_json

if TYPE_CHECKING:
    from gpurange.archive.summary import Summary

_LOG_SECONDS = 10


def batch(
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder or URL for the Parquet datasets.")],
    reading: Reading,
    computing: Computing,
    inputs: Annotated[list[str] | None, Argument(metavar="FILE_OR_FOLDER...", help="Also globs and URLs.")] = None,
    list_file: Annotated[str | None, Option("--list", metavar="FILE", help="Names inputs, one a line.")] = None,
    library: Annotated[str | None, Option(metavar="FILE|examples", help="Also recognise these parts.")] = None,
    group: Annotated[bool, Option("--group", help="Also store the relations between faces.")] = False,
    labels: Annotated[bool, Option("--labels", help="Also store each scan's label image.")] = False,
    background: Background = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Do again the inputs that failed.")] = False,
    workers: Annotated[int | None, Option(metavar="N", help="By default one a GPU, or else one a core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster instead.")] = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Process an archive into Parquet datasets. Run again, it does only what is missing."""
    if reading.index:
        raise gr.InputError("batch takes every scan of a file; leave out --index")
    with _progress() as progress, _failing_plainly():
        summary = gr.batch(
            inputs or [],
            output,
            library=None if library is None else library_of(library),
            group=group,
            labels=labels,
            list_file=list_file,
            retry_failed=retry_failed,
            workers=workers,
            scheduler=scheduler,
            background=None if background is None else reading.read_with_notes(background),
            config=computing.settings(),
            device=computing.device,
            progress=progress,
            report=report,
            **reading.options(),
        )
    for unit, count in sorted(summary.assumed.items()):
        note(f"No unit is stated for {count:,} of the scans, so {unit} are assumed; --scale sets another")
    if report is not None:
        note(f"Wrote {report}")
    if json:
        show_json(vars(summary) | {"failures": [failure._asdict() for failure in summary.failures]})
    else:
        _show(summary)
    if summary.errors:
        note(f"Every error is in {output}/scans. A changed file is done again; --retry-failed does the others too.")
        raise Exit(1)


def _show(summary: "Summary") -> None:
    from gpurange.report.formatting import clock
    from gpurange.report.tables import table

    rows = [
        ("inputs", f"{summary.inputs:,}" + (f" ({summary.reused:,} done before)" if summary.reused else "")),
        *([("passed over", f"{summary.passed_over:,} with other endings")] if summary.passed_over else []),
        ("scans", f"{summary.scans:,}"),
        ("devices", ", ".join(f"{name} {count:,}" for name, count in sorted(summary.devices.items()))),
        ("parts", f"{summary.parts.total():,}"),
        *((f"  {name}", f"{count:,}") for name, count in sorted(summary.parts.items())),
        ("unknowns", f"{summary.unknowns:,}"),
        ("errors", f"{summary.errors:,}"),
        ("time", clock(summary.seconds)),
    ]
    show(table(("", ""), rows))
    if summary.failures:
        show(" ")
        show(table(("failed", ">scan", "error"), summary.failures))


@contextlib.contextmanager
def _progress() -> Iterator[Callable[["Summary"], None]]:
    """One line that is rewritten in a terminal, and now and then a new one in a log."""
    from gpurange.report.formatting import clock

    terminal, began, shown = sys.stderr.isatty(), None, 0.0

    def update(summary: "Summary") -> None:
        nonlocal began, shown
        now, done = time.monotonic(), summary.finished - summary.reused
        began = began if done else now  # the rate leaves out the start of the workers
        left = summary.inputs - summary.finished
        if left and shown and now - shown < (0.2 if terminal else _LOG_SECONDS):
            return
        shown, line = now, f"{summary.finished:,} of {summary.inputs:,} inputs"
        line += f", {summary.errors:,} error{'s' * (summary.errors != 1)}"
        if began is not None and now > began:
            rate = done / (now - began)
            line += f", {rate:,.1f} a second, {clock(left / rate)} left"
        sys.stderr.write(f"\x1b[K{line}\r" if terminal else f"{line}\n")
        sys.stderr.flush()

    try:
        yield update
    except KeyboardInterrupt:
        note("Interrupted. What was finished is kept; the same command does the rest.")
        raise


@contextlib.contextmanager
def _failing_plainly() -> Iterator[None]:
    """A full disk or a lost cluster is not bad usage."""
    try:
        yield
    except (gr.InputError, gr.DeviceError):
        raise
    except gr.Error as error:
        note(f"error: {error}", "red")
        raise Exit(1) from None
