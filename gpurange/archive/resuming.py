"""What is left to do in a folder that holds results.

An input is done again if its size or time has changed, or those of the camera file that was found beside it; if it
could not be opened or fetched before; or if one of its shard's files or label images is gone. A camera file that
appears later changes nothing, but `retry_failed` takes the inputs that lacked one.
"""

import functools
from collections.abc import Callable

import pyarrow as pa

from gpurange.archive import places
from gpurange.archive.store import Store
from gpurange.archive.summary import COUNTED, COUNTED_OF_OBJECTS, Summary
from gpurange.common.notices import log

_COLUMNS = [*COUNTED, "stamp", "camera_file", "camera_stamp", "labels", "faces", "parts", "unknowns"]


def skip_finished(stamps: dict[str, str], store: Store, summary: Summary, *, retry_failed: bool) -> dict[str, set[str]]:
    """Take the inputs that are done out of `stamps`, and count them in `summary`. The store is only read.

    An input that cannot be found keeps its rows: a disk that is not mounted must not cost results.

    Returns
    -------
    dict
        For each shard that has any, the stored paths whose rows are out of date or incomplete.
    """
    input_of = {places.without_password(name): name for name in stamps}
    stamp_now, label_images = functools.lru_cache(maxsize=1024)(places.stamp_of), functools.cache(store.label_images)
    outdated_by_shard = {}
    for shard in store.shards():
        scans = store.read("scans", shard, _COLUMNS)
        lost = store.lost_datasets(shard, scans)
        given, outdated = {}, set()
        for row in scans.to_pylist():
            if (name := input_of.get(places.without_password(row["path"]))) not in stamps:
                continue
            given[row["path"]] = name
            incomplete = lost or (row["labels"] and row["labels"] not in label_images())
            again = incomplete or (retry_failed and row["error"]) or _has_changed(row, name, stamps[name], stamp_now)
            if again and stamps[name] != places.MISSING:
                outdated.add(row["path"])
        if lost:
            _warn_of_loss(store, shard, lost, len(set(scans["path"].to_pylist()) - outdated))
        if done := given.keys() - outdated:
            _count(summary, scans, _objects(store, shard, scans, done) if "detections" not in lost else [], done)
        for path in done:
            stamps.pop(given[path], None)
        if outdated:
            outdated_by_shard[shard] = outdated
    summary.reused = summary.finished
    return outdated_by_shard


def _has_changed(row: dict, name: str, stamp: str, stamp_now: Callable[[str], str]) -> bool:
    """Whether the input, or the camera file that was found beside it, is no longer the one that gave this row."""
    if stamp != row["stamp"]:
        return True
    if not row["camera_stamp"]:
        return False
    camera = row["camera_file"]
    if places.without_password(name) != name:  # it lies beside the scan, and needs the same password
        camera = places.renamed(name, camera.partition("::")[0].rpartition("/")[2])
    return stamp_now(camera) not in (row["camera_stamp"], places.MISSING)


def _objects(store: Store, shard: str, scans: pa.Table, paths: set[str]) -> list[dict]:
    if not any(scans["parts"].to_pylist()) and not any(scans["unknowns"].to_pylist()):
        return []
    objects = store.read("detections", shard, COUNTED_OF_OBJECTS).to_pylist()  # version 1 lacks `verdict`
    return [found for found in objects if found["path"] in paths]


def _count(summary: Summary, scans: pa.Table, objects: list[dict], paths: set[str]) -> None:
    chosen = [path in paths for path in scans["path"].to_pylist()]
    summary.count(scans.select(COUNTED).filter(chosen).to_pydict(), objects)


def _warn_of_loss(store: Store, shard: str, datasets: set[str], out_of_reach: int) -> None:
    files = " and ".join(f"{name}/{shard}.parquet" for name in sorted(datasets))
    rest = f", but for {out_of_reach} that are not given or not found" if out_of_reach else ""
    log.warning("gpurange: %s has lost %s, whose inputs are to be done again%s", store.name, files, rest)
