"""The scans that a sensor writes into a folder: each once, and only when it is complete.

The folder is polled, because a network share announces no changes. A file counts as complete when nothing has it open
for writing, it has stopped changing, and it reads without error.

Only Linux can tell that a file is open for writing, and only on a local disk, for the user's own files or as root. A
file that does not read, or whose camera file is not there yet, gives an error once it has not changed for the settling
time. A file that is renamed or touched is not taken again. One that is overwritten, or gains further scans, is taken
again for the scans that are new.
"""

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.io.formats import has_scan_ending
from gpurange.io.raw import Options
from gpurange.io.reading import scans_or_errors
from gpurange.stream.open_files import is_open_for_writing
from gpurange.stream.reader_process import ReaderProcess
from gpurange_kernels.runtime.device import to_host

_POLL_SECONDS = 0.05
_POLLING_SHARE = 0.2  # of one core, at most; a folder of very many files is polled less often
_STATE_THEIR_LENGTH = (".png", ".pgm", ".pfm", ".tif", ".tiff", ".exr", ".npy", ".npz", ".pcd", ".ply", ".e57", ".x3p")
# These go through large C or C++ decoders. The others are read here, which spares each scan a copy between processes.
_READ_IN_ANOTHER_PROCESS = (".tif", ".tiff", ".exr", ".mat", ".pcd", ".e57")
_MOST_VANISHED = 100_000  # files that are remembered after they have gone, as they do while a share is not mounted


class ScanFile(NamedTuple):
    path: Path
    scan: int
    """Its index in the file."""
    modified: float
    """The file's time, in seconds since 1970."""


class _Stamp(NamedTuple):
    """What changes when a file is written. The inode follows it through a rename."""

    modified_ns: int
    size: int
    inode: int


@dataclass
class _File:
    stamp: _Stamp
    unchanged_since: float
    """By `time.monotonic`: the file's own time may come from another machine's clock."""
    next_try: float
    """After how many seconds without change it is next looked at."""
    finished: bool = False
    reported: dict[int, bytes] = field(default_factory=dict)
    """By index, a digest of each scan or error that was given out, so that a file which grows repeats none."""


class FolderWatcher:
    """Polls a folder and those under it.

    Parameters
    ----------
    folder : Path
    options : Options
        How to read the scans.
    settle : float
        Seconds that a file must stay unchanged if it cannot be known to be complete, and before it counts as damaged.
    skip_existing : bool
        Leave out the files that are there now, unless they change.
    """

    def __init__(self, folder: Path, options: Options, settle: float, skip_existing: bool = False) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: it is not a folder; give the one that the sensor writes into")
        self._folder, self._options, self._settle = folder, options, settle
        self._reader = ReaderProcess()
        self._files: dict[Path, _File] = {}
        self._present: dict[Path, _Stamp] = {}
        if skip_existing:
            self._list()
            for file in self._files.values():
                file.finished = True

    def __iter__(self) -> Iterator[tuple[ScanFile, RangeImage | Exception]]:
        """Without end: each completed scan, or what is wrong with it."""
        while True:
            started = time.monotonic()
            self._list()
            listing_seconds = time.monotonic() - started
            yield from self._completed()
            time.sleep(max(_POLL_SECONDS, listing_seconds / _POLLING_SHARE))

    def poll(self) -> list[tuple[ScanFile, RangeImage | Exception]]:
        """Those that have been completed since the last call, the oldest first."""
        self._list()
        return list(self._completed())

    def _list(self) -> None:
        before, self._present, now = self._present, dict(_stamps_under(self._folder)), time.monotonic()
        just_vanished = {stamp: path for path, stamp in before.items() if path not in self._present}
        for path, stamp in self._present.items():
            if stamp in just_vanished:  # renamed
                self._files[path] = self._files.pop(just_vanished.pop(stamp))
            if (known := self._files.get(path)) is None or known.stamp != stamp:
                self._files[path] = _File(stamp, now, _POLL_SECONDS, reported=known.reported if known else {})
        if len(self._files) > len(self._present) + 2 * _MOST_VANISHED:
            for path in [path for path in self._files if path not in self._present][:-_MOST_VANISHED]:
                del self._files[path]

    def _completed(self) -> Iterator[tuple[ScanFile, RangeImage | Exception]]:
        waiting = [path for path in self._present if not self._files[path].finished]
        for path in sorted(waiting, key=lambda path: (self._present[path].modified_ns, path)):
            file = self._files[path]
            if (age := time.monotonic() - file.unchanged_since) < file.next_try:
                continue
            settled, is_open = age >= self._settle, is_open_for_writing(path)
            would_show_a_cut = is_open is False and path.suffix.lower() in _STATE_THEIR_LENGTH
            if not is_open and (settled or would_show_a_cut):
                file.next_try = min(2 * age, self._settle)
                yield from self._read(path, file, settled)

    def _read(self, path: Path, file: _File, settled: bool) -> Iterator[tuple[ScanFile, RangeImage | Exception]]:
        """Until a file has settled, an error may mean only that its rest, or its camera file, is yet to come."""
        read = self._reader.scans_or_errors if path.suffix.lower() in _READ_IN_ANOTHER_PROCESS else scans_or_errors
        with contextlib.closing(read(path, self._options)) as scans:
            for index, scan in enumerate(scans):
                if _stamp_of(path) != file.stamp or (isinstance(scan, Exception) and not settled):
                    return
                if file.reported.get(index) != (digest := _digest(scan)):
                    file.reported[index] = digest
                    yield ScanFile(path, index, file.stamp.modified_ns / 1e9), scan
        file.finished = True


def _stamps_under(folder: Path) -> Iterator[tuple[Path, _Stamp]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if has_scan_ending(name)):
            if stamp := _stamp_of(path):
                yield path, stamp


def _stamp_of(path: Path) -> _Stamp | None:
    """None for what has gone, and for a pipe, which would never end."""
    with contextlib.suppress(OSError):
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            return _Stamp(status.st_mtime_ns, status.st_size, status.st_ino)
    return None


def _digest(scan: RangeImage | Exception) -> bytes:
    content = str(scan).encode(errors="replace") if isinstance(scan, Exception) else to_host(scan.samples).tobytes()
    return hashlib.sha256(content).digest()
