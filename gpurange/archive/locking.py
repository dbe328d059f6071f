"""One run at a time in a folder.

An object store has no locks, so there a killed run holds the folder for 60 seconds.
"""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock

from gpurange.archive import places
from gpurange.errors import InputError

_LOCK = ".gpurange.lock"
_LEASE_SECONDS = 60


def exclusive(output: str) -> contextlib.AbstractContextManager[None]:
    local = places.local_path(output)
    return _leased(output) if local is None else _locked(local)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """The operating system lets go of it when the run is killed."""
    lock = filelock.FileLock(f"{folder}/{_LOCK}")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder}: another run is writing to it; wait for that, or choose another folder") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _leased(url: str) -> Iterator[None]:
    """An object store has no locks. Each run keeps renewing a file of its own, and gives way if it sees another's."""
    system, folder = places.located(url)
    leases, ended = f"{folder.rstrip('/')}/{_LOCK}", threading.Event()
    mine = f"{leases}/{uuid.uuid4().hex}"

    def renew() -> None:
        while not ended.wait(_LEASE_SECONDS / 6):
            with contextlib.suppress(OSError, InputError):  # the next attempt is still in time
                own_system, _ = places.located(url)  # one for each thread: an SFTP connection cannot be shared
                own_system.pipe_file(mine, b"%d" % time.time())

    system.makedirs(leases, exist_ok=True)
    system.pipe_file(mine, b"%d" % time.time())
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        system.invalidate_cache(leases)
        for lease in system.ls(leases, detail=False):
            if lease[-32:] != mine[-32:] and time.time() - int(system.cat_file(lease) or time.time()) < _LEASE_SECONDS:
                raise InputError(
                    f"{places.without_password(url)}: another run is writing to it; "
                    f"wait for that or, if it was killed, {_LEASE_SECONDS} seconds"
                )
        yield
    finally:
        ended.set()
        renewing.join()
        system.rm_file(mine)
