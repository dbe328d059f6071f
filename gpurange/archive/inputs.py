"""From files, folders, globs and a list file to the inputs of a run.

A folder gives the files under it that have a scan's ending, and each ROS 2 recording. Links are followed. Hidden files,
.txt files and results are left out. A file that has exactly a glob's name is taken as it is. A path that does not exist
is refused on the command line, and gets an error row if it is in a list. A list in UTF-16 needs its byte-order mark.
Padding and quotes round a name in a list are ignored.
"""

import glob
import itertools
import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from gpurange.archive import places
from gpurange.archive.settings import MANIFEST
from gpurange.archive.store import OURS
from gpurange.common.text import decode, has_byte_order_mark
from gpurange.errors import InputError
from gpurange.io.formats import SCAN_ENDINGS, has_scan_ending


class Inputs:
    """Each input once, in a repeatable order, with its stamp."""

    def __init__(self, given: Iterable[str], list_file: str | None) -> None:
        self.stamps: dict[str, str] = {}
        self.passed_over = 0
        """Files in the folders whose endings are not those of scans."""
        self._folders: set[tuple[int, int]] = set()
        for path in given:
            if not self._add(path) and not self._add_matches(path):
                shown = places.without_password(path)
                raise InputError(f"{shown}: there is no such file or folder, and none matches it; check the path")
        for path in _lines(list_file) if list_file else ():
            bare = path.strip().strip('"')  # PowerShell pads its tables, and Explorer's "Copy as path" adds quotes
            if bare and not self._add(path) and (bare == path or not self._add(bare)):
                self.stamps[places.name_of(bare)] = places.MISSING
        if not self.stamps:
            endings = " ".join(SCAN_ENDINGS)
            raise InputError(f"no scans were found; name files, or folders of files that end in {endings}")

    def _add(self, path: str) -> bool:
        name = places.name_of(path)
        if (stamp := places.stamp_of(name)) == places.MISSING:
            return False
        if (local := places.local_path(name)) is None:
            self._add_remote(name, stamp)
        elif Path(local).is_dir():
            self._walk(local)
        elif Path(local).is_file():
            self.stamps[name] = stamp
        else:
            raise InputError(f"{path}: it is a pipe or a device; name files and folders")
        return True

    def _add_matches(self, pattern: str) -> bool:
        if (local := places.local_path(pattern)) is not None:
            matches = sorted(glob.glob(local, recursive=True))  # noqa: PTH207 (the pattern may be absolute)
            return any([self._add(match) for match in matches if not _among_results(match)])  # noqa: C419
        system, path = places.located(pattern)
        found = {match: facts for match, facts in system.glob(path, detail=True).items() if facts["type"] == "file"}
        self.stamps |= {_sibling(pattern, path, match): places.remote_stamp(found[match]) for match in sorted(found)}
        return bool(found)

    def _add_remote(self, name: str, stamp: str) -> None:
        system, path = places.located(name)
        if not system.isdir(path):
            self.stamps[name] = stamp
            return
        files = system.find(path, detail=True)
        outputs = [posixpath.dirname(file) for file in files if posixpath.basename(file) == MANIFEST]
        results = tuple(f"{posixpath.join(folder, name)}/" for folder in outputs for name in OURS)
        for file in sorted(file for file in files if not f"{file}/".startswith(results)):
            if self._is_scan(posixpath.basename(file)):
                self.stamps[_sibling(name, path, file)] = places.remote_stamp(files[file])

    def _walk(self, folder: str) -> None:
        try:
            status = Path(folder).stat()
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            raise InputError(f"{folder}: it cannot be listed ({error.strerror}); check its permissions") from error
        if (status.st_dev, status.st_ino) in self._folders:  # a loop of links
            return
        if MANIFEST in entries:  # results, which may share a folder with their scans
            entries = {name: entry for name, entry in entries.items() if name not in OURS}
        self._folders.add((status.st_dev, status.st_ino))
        if places.is_recording(folder):
            self.stamps[places.name_of(folder)] = places.stamp_of(folder)
            return
        for name in sorted(name for name in entries if not name.startswith(".") and name != "lost+found"):
            self._add_entry(entries.pop(name))

    def _add_entry(self, entry: os.DirEntry[str]) -> None:
        try:
            if entry.is_dir():
                self._walk(entry.path)
            elif self._is_scan(entry.name):
                status = entry.stat()
                if entry.is_file():
                    self.stamps[places.name_of(entry.path)] = places.local_stamp(status)
        except OSError:  # a link to nowhere
            self.stamps[places.name_of(entry.path)] = places.MISSING

    def _is_scan(self, name: str) -> bool:
        known = has_scan_ending(name)
        self.passed_over += not known
        return known


def _among_results(path: str) -> bool:
    """Whether it is a label image of some run."""
    above = Path(path).absolute().parents
    return len(above) > 2 and above[1].name == "labels" and (above[2] / MANIFEST).exists()


def _sibling(url: str, path: str, other: str) -> str:
    """The URL of another path in the same file system. `path` is what fsspec made of `url`."""
    inner, chain, outer = url.partition("::")
    return inner.rstrip("/").removesuffix(path.strip("/")) + other.lstrip("/") + chain + outer


def _lines(list_file: str) -> list[str]:
    """The names in a list. Without a byte-order mark they are bytes, as the file system's names are."""
    system, path = places.located(list_file)
    shown = places.without_password(list_file)
    try:
        with system.open(path) as file:
            content = file.read()
        if has_byte_order_mark(content):
            content = os.fsencode(decode(content, "surrogateescape"))
    except (OSError, UnicodeError, InputError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{shown}: the list cannot be read ({cause}); check the file") from error
    names = [name for name in (content.split(b"\0") if b"\0" in content else content.splitlines()) if name]
    # Split at its NULs, UTF-16 falls into single characters, and one of those may be "/".
    if b"\0" in content and any(len(first) == len(second) == 1 for first, second in itertools.pairwise(names)):
        raise InputError(f"{shown}: the list seems to be UTF-16 without a byte-order mark; save it as UTF-8 text")
    return [os.fsdecode(name) for name in names]
