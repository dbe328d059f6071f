"""Whether some process still has a file open for writing."""

import errno
import functools
import os
import signal
import sys
from pathlib import Path

_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "fuse", "9p", "virtiofs", "ceph")


def is_open_for_writing(path: Path) -> bool | None:
    """None where the system cannot tell: on a network share, for another user's file, and anywhere but on Linux."""
    if sys.platform != "linux":
        return None
    import fcntl

    try:
        with path.open("rb") as file:
            if _is_on_a_network(os.fstat(file.fileno()).st_dev):  # the writer may be on another machine
                return None
            # Linux grants a read lease only on a file with no writer. Should one arrive before the file is closed
            # here, the lease's signal would end this process, so it is changed to one that is ignored.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return True if error.errno == errno.EAGAIN else None
    return False


@functools.cache
def _is_on_a_network(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    for mount in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        place, _, file_system = mount.partition(" - ")
        if place.split()[2] == number:
            return file_system.startswith(_NETWORK_FILE_SYSTEMS)
    return False
