"""The folder of results. Only the run's own process writes rows, so a task that Dask runs twice doubles none.

A shard is a file of the same name in each dataset. Its files are first written whole to a hidden folder; a mark then
commits them together, and they are moved into place. At every moment, a row in `scans` has all its other rows.
Opening the folder completes a marked shard and discards any other.

Rows are stored at least every 30 seconds. Each dataset has an empty.parquet, so that it opens even with no rows.
"""

import contextlib
import json
import os
import posixpath
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from gpurange.archive import places
from gpurange.archive.locking import exclusive
from gpurange.archive.rows import SCHEMAS, Tables
from gpurange.archive.settings import MANIFEST, differ_only_in_release, differences, parse_manifest
from gpurange.errors import Error, InputError

_DRAFTS = ".gpurange-drafts"
_FOLDERS = (*SCHEMAS, "labels")
OURS = (*_FOLDERS, MANIFEST, _DRAFTS)
_MARK = "committed"
_SHARD = re.compile(r"([0-9a-f]{32})\.parquet")
_LABELS = re.compile(r"labels/\w+/[\w-]+\.\w+")
_WRITTEN_WITH = b"gpurange.datasets"  # in the metadata of a `scans` file: the datasets that its shard has files in
_EMPTY = "empty"  # a shard with no rows, so that readers always find the columns


class Store:
    def __init__(self, output: str) -> None:
        self.name, self._output = places.without_password(output), output
        self._system, folder = places.located(output)
        self._folder = folder.rstrip("/")

    @contextlib.contextmanager
    def opened(self, settings: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for this run, and put right what a killed one left."""
        with contextlib.ExitStack() as stack:
            try:
                self._check(settings)  # before anything is written, and again when no other run can interfere
                self._system.makedirs(self._folder, exist_ok=True)
                stack.enter_context(exclusive(self._output))
                self._prepare(settings, fresh=not self._check(settings))
            except InputError:
                raise
            except (OSError, NotImplementedError, ValueError) as error:  # the last two from read-only stores
                raise InputError(f"{self.name}: it cannot be written ({_why(error)}); choose another folder") from error
            yield

    def other_release(self, settings: dict[str, Any]) -> str | None:
        """The version of gpurange that made the folder's results, if that is all that differs from these settings."""
        stored = self.manifest()
        if stored is None or not differ_only_in_release(stored, settings) or not self._holds_results():
            return None
        return stored["version"]

    def is_interrupted(self) -> bool:
        """Whether a shard was committed, and not yet wholly moved into place."""
        return any(name.endswith(_MARK) for name in self._names(_DRAFTS))

    def label_images(self) -> set[str]:
        """Their paths within the folder."""
        return {"/".join(file.split("/")[-3:]) for file in self._system.find(self._path("labels"))}

    def lost_datasets(self, shard: str, scans: pa.Table) -> set[str]:
        """Those from which this shard's file has been deleted, given its rows in `scans`."""
        written = set((scans.schema.metadata or {}).get(_WRITTEN_WITH, b"").decode().split())
        # The counts serve for shards of 0.1.0, which have no such metadata.
        counts = {"faces": ["faces"], "detections": ["parts", "unknowns"]}
        written |= {name for name in counts if any(pc.sum(scans[count]).as_py() for count in counts[name])}
        return {name for name in written if not self._system.exists(self._file(name, shard))}

    def shards(self, dataset: str = "scans") -> list[str]:
        return sorted(found[1] for name in self._names(dataset) if (found := _SHARD.fullmatch(name)))

    def read(self, dataset: str, shard: str, columns: list[str] | None = None) -> pa.Table:
        try:
            return pq.ParquetFile(pa.BufferReader(self._system.cat_file(self._file(dataset, shard)))).read(columns)
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{self._file(dataset, shard)}: it cannot be read ({_why(error)}); "
                "delete the file of this name from scans, and its inputs will be done again"
            ) from error

    def add(self, tables: Tables) -> None:
        filled = {name: table for name, table in tables.items() if table.num_rows}
        filled["scans"] = filled["scans"].replace_schema_metadata({_WRITTEN_WITH: " ".join(sorted(filled))})
        self._commit(uuid.uuid4().hex, filled)

    def remove(self, shard: str, paths: Collection[str]) -> None:
        """Take these inputs' rows and label images out of a shard."""
        unwanted, kept, labels = pa.array(paths, pa.string()), {}, list[str]()
        for name in (name for name in SCHEMAS if self._system.exists(self._file(name, shard))):
            table = self.read(name, shard)
            going = pc.is_in(table["path"], unwanted)
            kept[name] = table.filter(pc.invert(going))
            labels += table.filter(going)["labels"].drop_null().to_pylist() if name == "scans" else []
        self._commit(shard, kept)
        with self._writing():
            files = [] if kept["scans"].num_rows else [self._file(name, shard) for name in kept]
            self._delete(files + [self._path(label) for label in labels if _LABELS.fullmatch(label)])

    def put(self, relative: str, content: bytes) -> None:
        """One file, whole or not at all. Workers write label images with this."""
        draft, file = self._path(_DRAFTS, uuid.uuid4().hex), self._path(relative)
        with self._writing():
            self._write(draft, content)
            self._system.makedirs(posixpath.dirname(file), exist_ok=True)
            self._move(draft, file)

    def is_visible(self) -> bool:
        return self._system.exists(self._path(MANIFEST))

    def manifest(self) -> dict[str, Any] | None:
        self._system.invalidate_cache()
        if not self.is_visible():
            return None
        try:
            return parse_manifest(self.name, self._system.cat_file(self._path(MANIFEST)))
        except OSError as error:
            raise InputError(
                f"{self.name}: its {MANIFEST} cannot be read ({_why(error)}); check your access"
            ) from error

    def _check(self, settings: dict[str, Any]) -> bool:
        """Whether it has these settings already. One that holds only errors, from a forgotten option, may change."""
        if (stored := self.manifest()) is None:
            for name in _FOLDERS:
                if self._system.exists(self._path(name)):
                    raise InputError(f"{self.name}: it holds a {name!r} that no run made; choose another folder")
            return False
        changes = differences(stored, settings)
        if changes and self._holds_results():
            raise InputError(
                f"{self.name}: it holds results of other settings ({'; '.join(changes)}); "
                "give the same settings, or choose another folder"
            )
        return not changes

    def _holds_results(self) -> bool:
        statuses = (self.read("scans", shard, ["status"])["status"].to_pylist() for shard in self.shards())
        return self.is_interrupted() or any("ok" in some for some in statuses)

    def _prepare(self, settings: dict[str, Any], *, fresh: bool) -> None:
        self._system.makedirs(self._path(_DRAFTS), exist_ok=True)
        drafts = self._names(_DRAFTS)
        for shard in (name.partition(".")[0] for name in drafts if name.endswith(_MARK)):
            self._publish(shard, [name for name in SCHEMAS if f"{shard}.{name}" in drafts])
        self._delete(self._path(_DRAFTS, name) for name in self._names(_DRAFTS))
        valid = set() if fresh else set(self.shards())  # a shard that is gone from `scans` is done again
        self._delete(self._file(name, shard) for name in SCHEMAS for shard in self.shards(name) if shard not in valid)
        if fresh:
            self.put(MANIFEST, json.dumps(settings, indent=2).encode() + b"\n")
        if not all(self._system.exists(self._file(name, _EMPTY)) for name in SCHEMAS):
            self._commit(_EMPTY, {name: schema.empty_table() for name, schema in SCHEMAS.items()})

    def _names(self, folder: str) -> list[str]:
        return [posixpath.basename(file) for file in self._system.find(self._path(folder))]

    def _delete(self, files: Iterable[str]) -> None:
        for file in files:
            with contextlib.suppress(FileNotFoundError):
                self._system.rm_file(file)

    def _commit(self, shard: str, tables: Tables) -> None:
        with self._writing():
            for name, table in tables.items():
                pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd")
                self._write(self._path(_DRAFTS, f"{shard}.{name}"), sink.getvalue().to_pybytes())
            self._write(self._path(_DRAFTS, f"{shard}.{_MARK}"), b"")
            self._publish(shard, [name for name in SCHEMAS if name in tables])

    def _publish(self, shard: str, datasets: list[str]) -> None:
        """A new shard only adds rows, so `scans` moves last; one that replaces another only takes some out."""
        replacing = self._system.exists(self._file("scans", shard))
        for name in sorted(datasets, key=lambda name: (name == "scans") != replacing):
            self._system.makedirs(self._path(name), exist_ok=True)
            self._move(self._path(_DRAFTS, f"{shard}.{name}"), self._file(name, shard))
        self._system.rm_file(self._path(_DRAFTS, f"{shard}.{_MARK}"))

    def _write(self, file: str, content: bytes) -> None:
        with self._system.open(file, "wb") as stream:
            stream.write(content)
            if isinstance(self._system, LocalFileSystem):  # or a power cut could leave a file with a name and no data
                stream.flush()
                os.fsync(stream.fileno())

    def _move(self, source: str, target: str) -> None:
        if isinstance(self._system, LocalFileSystem):
            os.replace(source, target)  # noqa: PTH105
            return
        try:  # an object store can only copy, and its `mv` takes a name for a pattern
            self._system.cp_file(source, target)
        except NotImplementedError:  # a file server can only rename, and SMB not onto a name that is taken
            if self._system.exists(target):
                self._system.rm_file(target)
            self._system.mv(source, target)
        else:
            self._system.rm_file(source)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Error(
                f"{self.name}: it cannot be written ({_why(error)}); what was finished is kept, so mend it and rerun"
            ) from error

    def _path(self, *parts: str) -> str:
        return posixpath.join(self._folder or "/", *parts)

    def _file(self, dataset: str, shard: str) -> str:
        return self._path(dataset, f"{shard}.parquet")


def _why(error: Exception) -> str:
    return getattr(error, "strerror", None) or places.without_password(str(error)) or "the store takes no new files"
