"""Reading in another process, so that a damaged file which crashes a C or C++ decoder costs only that file."""

import contextlib
import multiprocessing
import signal
import sys
from collections.abc import Generator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gpurange.errors import Error, InputError, in_words
from gpurange.image import RangeImage
from gpurange.io.raw import Options
from gpurange.io.reading import scans_or_errors

_ENDED = (EOFError, ConnectionError)


class ReaderProcess:
    """It starts at the first file, and again after a crash. It ends with the process that made it."""

    def __init__(self) -> None:
        self._process: Any = None

    def scans_or_errors(self, path: Path, options: Options) -> Generator[RangeImage | Exception, None, None]:
        """As the function of that name. One file may be open at a time."""
        if self._process is None or not self._process.is_alive():
            self._start()
        try:
            self._connection.send((path, options))
            while (scan := self._connection.recv()) is not None:
                wants_more = False
                try:
                    yield scan
                    wants_more = True
                finally:
                    with contextlib.suppress(*_ENDED):  # the next `recv` or file will find that it has ended
                        self._connection.send(wants_more)
        except _ENDED:
            self._process.join()
            yield InputError(f"its reader crashed (exit status {self._process.exitcode}); copy or export it again")

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would inherit other threads' locks, and CUDA's state
        self._connection, theirs = context.Pipe()
        with theirs:
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()


def _serve(connection: Connection) -> None:
    """For each file: send a scan and wait to be asked for the next, and send None after the last."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    sys.stdout = sys.stderr  # OpenEXR prints its warnings, and the parent's standard output may be its results
    with contextlib.suppress(*_ENDED):
        while True:
            with contextlib.closing(scans_or_errors(*connection.recv())) as scans:
                for scan in scans:
                    # A library's own exception may not survive pickling.
                    connection.send(scan if isinstance(scan, RangeImage | Error) else Error(in_words(scan)))
                    if not connection.recv():
                        break
                else:
                    connection.send(None)
