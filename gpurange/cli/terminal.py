"""Results go to standard output; progress, notes and errors go to standard error."""

import contextlib
import functools
import io
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import typer

from gpurange.common.notices import Notices
from gpurange.errors import DeviceError, InputError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress, TaskID

_UNWRAPPED = 10_000  # columns, for output that is not going to a terminal
_FAILURE, _BAD_INPUT = 1, 2


def show(result: Any) -> None:
    """Print a table, or some text."""
    from gpurange.report.tables import text

    _hide_progress()
    console = _console()
    with console.capture() as captured:
        console.print(text(result) if isinstance(result, str) else result)
    sys.stdout.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def show_tables(*listings: tuple[Sequence[str], Iterable[Sequence[Any]]]) -> None:
    """Print tables, each given as its headings and its rows, with an empty line between them."""
    from gpurange.report.tables import table

    for number, (headings, rows) in enumerate(listings):
        if number:
            show("")
        show(table(headings, rows))


def show_json(record: dict[str, Any]) -> None:
    from gpurange.report.records import to_json

    _hide_progress()
    sys.stdout.write(to_json(record))


def note(message: str, style: str = "") -> None:
    """Print a line on standard error, above any progress bar."""
    from gpurange.report.tables import text

    _console(stderr=True).print(text(message, style), soft_wrap=True)


@functools.cache
def progress_bars() -> "Progress":
    """The running command's bars. They appear on a terminal only, from the first `redraw_progress` on."""
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        BarColumn(bar_width=20),
        TextColumn("{task.description}", markup=False),
        console=_console(stderr=True),
        transient=True,
        auto_refresh=False,  # a thread that redraws would disturb the timings of `bench`
        redirect_stdout=False,
        redirect_stderr=False,
    )


def redraw_progress() -> bool:
    """Returns False if standard error is no terminal, so that the caller can log a line instead."""
    bars = progress_bars()
    if bars.console.is_interactive:
        bars.start()
        bars.refresh()
    return bars.console.is_interactive


def _hide_progress() -> None:
    if progress_bars.cache_info().currsize:  # a command with no bars need not import them
        progress_bars().live.stop()


def with_messages(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with its progress shown and its expected errors turned into a message and an exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        _console.cache_clear()  # an earlier command of this process may have had other streams
        progress_bars.cache_clear()
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            with _showing_notices():
                command(**arguments)
            sys.stdout.flush()
        except (InputError, DeviceError) as error:
            note(f"error: {error}", "red")
            raise typer.Exit(_BAD_INPUT) from None
        except MemoryError:
            note("error: out of memory; cut the scan into strips, or use a machine or GPU with more", "red")
            raise typer.Exit(_FAILURE) from None
        except BrokenPipeError:  # as under `| head`, which Typer ends quietly
            raise
        except OSError as error:  # such as a full disk under standard output or a temporary folder
            _drop_unwritten_output()
            note(f"error: {error}", "red")
            raise typer.Exit(_FAILURE) from None

    return run


def _drop_unwritten_output() -> None:
    """Otherwise Python tries to write it again as it exits, and prints that failure too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _TerminalNotices(Notices):
    """On a terminal, the kernels that are compiled share one progress bar."""

    _task: "TaskID | None" = None

    def show_progress(self, kernel: str) -> None:
        if self._task is None:
            self._task = progress_bars().add_task("", total=None)
        progress_bars().update(self._task, description=f"compiling {self.compiled}: {kernel}")
        if not redraw_progress():
            super().show_progress(kernel)

    def say(self, message: str) -> None:
        note(message[:1].upper() + message[1:], "yellow")


@contextlib.contextmanager
def _showing_notices() -> Iterator[None]:
    # What tifffile logs is also in the error that reading raises.
    handlers = {"gpurange": _TerminalNotices(), "tifffile": logging.NullHandler()}
    for name, handler in handlers.items():
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name, handler in handlers.items():
            logging.getLogger(name).removeHandler(handler)
        _hide_progress()


@functools.cache
def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, width=None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED)
