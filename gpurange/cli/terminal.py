"""Results go to standard output; progress, notes and errors go to standard error."""

import contextlib
import functools
import io
import logging
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import typer

from gpurange.common.notices import Notices
from gpurange.errors import DeviceError, InputError

if TYPE_CHECKING:
    from rich.console import Console

_UNWRAPPED = 10_000  # columns, for output that is not going to a terminal
_FAILURE, _BAD_INPUT = 1, 2


def show(result: Any) -> None:
    """Print a table, or some text."""
    from gpurange.report.tables import text

    console = _console()
    with console.capture() as captured:
        console.print(text(result) if isinstance(result, str) else result)
    sys.stdout.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def show_json(record: dict[str, Any]) -> None:
    from gpurange.report.records import to_json

    sys.stdout.write(to_json(record))


def note(message: str, style: str = "") -> None:
    from gpurange.report.tables import text

    _console(stderr=True).print(text(message, style), soft_wrap=True)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with its progress shown and its expected errors turned into a message and an exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            with _showing_progress():
                command(**arguments)
        except (InputError, DeviceError) as error:
            note(f"error: {error}", "red")
            raise typer.Exit(_BAD_INPUT) from None
        except MemoryError:
            note("error: out of memory; cut the scan into strips, or use a machine or GPU with more", "red")
            raise typer.Exit(_FAILURE) from None

    return run


class _Progress(Notices):
    """On a terminal, the kernels share one line."""

    def show_progress(self, kernel: str) -> None:
        if sys.stderr.isatty():
            sys.stderr.write(f"\x1b[K  compiling {self.compiled}: {kernel}\r")
        else:
            super().show_progress(kernel)

    def say(self, message: str) -> None:
        note(message[:1].upper() + message[1:], "yellow")


@contextlib.contextmanager
def _showing_progress() -> Iterator[None]:
    handlers = {"gpurange": _Progress(), "tifffile": logging.NullHandler()}  # our own error says what tifffile logs
    for name, handler in handlers.items():
        logging.getLogger(name).addHandler(handler)
    try:
        yield
    finally:
        for name, handler in handlers.items():
            logging.getLogger(name).removeHandler(handler)


def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    if sys.stderr.isatty():
        sys.stderr.write("\x1b[K")  # the progress line
        sys.stderr.flush()
    return Console(stderr=stderr, width=None if (sys.stderr if stderr else sys.stdout).isatty() else _UNWRAPPED)
