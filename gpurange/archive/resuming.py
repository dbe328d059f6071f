"""What is left to do in a folder that holds results."""

import functools

from gpurange.archive import places
from gpurange.archive.store import Store
from gpurange.archive.summary import COUNTED, Summary


def strike_off(stamps: dict[str, str], store: Store, summary: Summary, *, retry_failed: bool) -> None:
    """Take the inputs that are done out of `stamps`, and the rows that are out of date out of the store.

    An input that cannot be found keeps its rows: a disk that is not mounted must not cost results.
    """
    camera_now = functools.lru_cache(maxsize=1024)(places.stamp_of)
    for shard in store.shards():
        scans = store.read("scans", shard, [*COUNTED, "stamp", "camera_file", "camera_stamp", "parts", "unknowns"])
        columns, outdated = scans.to_pydict(), set()
        facts = (columns[name] for name in ("path", "stamp", "error", "camera_file", "camera_stamp"))
        for path, stamp, error, camera, camera_stamp in zip(*facts, strict=True):
            if (now := stamps.get(path, places.MISSING)) != places.MISSING:
                recalibrated = camera_stamp and camera_now(camera) not in (camera_stamp, places.MISSING)
                if now != stamp or recalibrated or (error and retry_failed):
                    outdated.add(path)
        done = (stamps.keys() & columns["path"]) - outdated
        if done:
            any_objects = any(columns["parts"]) or any(columns["unknowns"])
            objects = store.read("detections", shard, ["path", "name"]).to_pylist() if any_objects else []
            kept = scans.select(COUNTED).filter([path in done for path in columns["path"]])
            summary.count(kept.to_pydict(), [found["name"] for found in objects if found["path"] in done])
        for path in done:
            del stamps[path]
        if outdated:
            store.remove(shard, outdated)
    summary.reused = summary.finished
