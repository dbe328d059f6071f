"""The log, which the kernels share with `gpurange`."""

import logging

log = logging.getLogger("gpurange")


def announce_compiling(name: str, target: str) -> None:
    """The record's `compiling` attribute holds the name, by which a handler tells it from other warnings."""
    log.warning("gpurange: compiling %s for the %s (first use only)", name, target, extra={"compiling": name})
