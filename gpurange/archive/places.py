"""The one name under which each input is recorded: an absolute path, or a URL that fsspec opens.

Parquet's text is UTF-8, so a local path that is not becomes a percent-encoded file:// URL.
"""

import contextlib
import os
import posixpath
import re
import stat
import tempfile
import urllib.parse
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from gpurange.errors import InputError
from gpurange.io.camera_search import sidecar

MISSING = ""
"""The stamp of what cannot be found."""
_URL = re.compile(r"([a-z0-9+]+::)*[a-z][a-z0-9+]*://", re.IGNORECASE)
_PASSWORD = re.compile(r"(://[^/:@\s]*):[^/\s]*@")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "updated", "CRC", "created")


class FetchError(InputError):
    """A remote file could not be copied here."""


def name_of(path: str) -> str:
    if (local := local_path(path)) is None:
        return path
    absolute = os.path.abspath(local)  # noqa: PTH100 (links keep their own names)
    return Path(absolute).as_uri() if _NOT_UTF8.search(absolute) else absolute


def without_password(text: str) -> str:
    """For whatever is stored or shown: sftp://me:secret@host/scans becomes sftp://me@host/scans."""
    return _PASSWORD.sub(r"\1@", text)


def local_path(name: str) -> str | None:
    """None for what is not on this machine's file system."""
    if name.startswith("file://"):
        return os.fsdecode(urllib.parse.unquote_to_bytes(os.fsencode(name.removeprefix("file://"))))
    return None if _URL.match(name) else name


def located(name: str) -> tuple[Any, str]:
    """The file system, and the path in it."""
    if (local := local_path(name)) is not None:
        return LocalFileSystem(), local
    try:
        return fsspec.url_to_fs(name)
    except Exception as error:  # each driver has its own errors for a host or a login that fails
        message = f"{name}: it cannot be opened ({error}); check the address, and fsspec's driver"
        raise InputError(without_password(message)) from error


def stamp_of(name: str) -> str:
    """Text that changes when the file does: its size in bytes first."""
    try:
        if (local := local_path(name)) is None:
            system, path = located(name)
            return remote_stamp(system.info(path))
        status = Path(local).stat()
        if not stat.S_ISDIR(status.st_mode):
            return local_stamp(status)
        files = [file.stat() for file in Path(local).iterdir()] if is_recording(local) else []
        return f"{sum(file.st_size for file in files)} {max((file.st_mtime_ns for file in files), default=0)}"
    except OSError:
        return MISSING


def size_in(stamp: str) -> int:
    """The bytes of the file with this stamp; 0 if it is missing."""
    return int(stamp.partition(" ")[0] or 0)


def modified(name: str, stamp: str) -> datetime | None:
    """When the file with this stamp was written; None in a store that keeps no times."""
    if local_path(name) is not None:
        return datetime.fromtimestamp(int(stamp.split()[1]) / 1e9, UTC) if stamp != MISSING else None
    system, path = located(name)
    try:
        return system.modified(path)
    except (NotImplementedError, OSError):
        return None


def is_recording(folder: str) -> bool:
    """A ROS 2 recording is a folder, and one input."""
    return Path(folder, "metadata.yaml").is_file() and any(
        file.suffix in (".db3", ".mcap", ".zstd") for file in Path(folder).iterdir()
    )


def local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


def remote_stamp(facts: dict[str, Any]) -> str:
    version = next((facts[key] for key in _VERSION_KEYS if facts.get(key)), "")
    return f"{facts.get('size') or 0} {version.timestamp() if isinstance(version, datetime) else version}"


@contextlib.contextmanager
def fetched(name: str) -> Iterator[Path]:
    """A local file to read. Of a remote one it is a passing copy, with the scan's own camera file beside it."""
    if (local := local_path(name)) is not None:
        yield Path(local)
        return
    system, path = located(name)
    with tempfile.TemporaryDirectory(prefix="gpurange-") as folder:
        copy = Path(folder, posixpath.basename(path))
        try:
            system.get_file(path, str(copy))
            if system.exists(camera := path + sidecar(copy).suffix):
                system.get_file(camera, str(sidecar(copy)))
        except OSError as error:
            raise FetchError(f"it cannot be fetched ({error!r}); check the address and your access to it") from error
        yield copy


def renamed(url: str, file: str) -> str:
    """The URL of another file in the same folder."""
    inner, chain, outer = url.partition("::")
    return f"{inner.rpartition('/')[0]}/{file}{chain}{outer}"
