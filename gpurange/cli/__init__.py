"""The `gpurange` command. Its modules import the library only inside a command, so that --help answers at once."""

import atexit
import gc
from typing import Annotated

import typer

from gpurange.cli.batch import batch
from gpurange.cli.bench import bench
from gpurange.cli.compile import compile
from gpurange.cli.demo import demo
from gpurange.cli.group import group
from gpurange.cli.info import info
from gpurange.cli.inspect import inspect
from gpurange.cli.options import with_option_groups
from gpurange.cli.render import render
from gpurange.cli.scans import recognize, segment
from gpurange.cli.teach import teach
from gpurange.cli.terminal import with_messages
from gpurange.cli.watch import watch

_OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for _command in (demo, segment, teach, recognize, inspect, group, watch, batch, render, bench, info, compile):
    app.command()(with_messages(with_option_groups(_command)))


def _show_version(wanted: bool) -> None:
    if wanted:
        from gpurange.report.records import version

        typer.echo(f"gpurange {version()}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find faces, parts and defects in range images, on the CPU or on CUDA."""


def main() -> None:
    # Importing Numba makes half a million objects that live to the end. Searching them for cycles, as they are made and
    # again at exit, would take a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    app(prog_name="gpurange")
