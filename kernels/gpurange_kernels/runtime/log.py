"""The log, which the kernels share with `gpurange`."""

import functools
import logging

log = logging.getLogger("gpurange")


def announce_compiling(name: str, target: str) -> None:
    """The record's `compiling` attribute holds the name, by which a handler tells it from other warnings."""
    log.warning("gpurange: compiling %s for the %s (first use only)", name, target, extra={"compiling": name})


@functools.cache
def say_that_nothing_is_kept(setting: str) -> None:
    """The record's `unwritable` attribute holds the name of the environment variable that chooses the folder."""
    message = "gpurange: compiled code cannot be kept for the next run; set %s to a writable folder"
    log.warning(message, setting, extra={"unwritable": setting})
