"""What the scripts share: their command line, the standard frames, a limit on cores, and printing figures."""

import argparse
import contextlib
import os

from gpurange.synthetic import belts

SHAPE = belts.CAMERA_SHAPES["640x480"]
SENSOR = belts.standard_camera(SHAPE)


def parser_for(docstring):
    return argparse.ArgumentParser(description=docstring, formatter_class=argparse.RawDescriptionHelpFormatter)


@contextlib.contextmanager
def on_cores(count):
    """Threads and processes that start inside this keep to so many cores. Linux only."""
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, allowed[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def show(name, value, unit="", *, least=None, most=None):
    """Print a figure and, if it has a target, whether it meets it."""
    target = ""
    if least is not None:
        target = f"target >= {least}: {'met' if value >= least else 'MISSED'}"
    if most is not None:
        target = f"target <= {most}: {'met' if value <= most else 'MISSED'}"
    print(f"{name:66} {value:10.2f} {unit:10} {target}".rstrip(), flush=True)


def share(count, total):
    return f"{count} of {total} ({count / total:.1%})"
