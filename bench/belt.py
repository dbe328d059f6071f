"""What the benchmarks of the line and the archive share: frames of a belt, cores, and a way to print figures."""

import contextlib
import os

import gpurange as gr
from gpurange.benchmark import scenes

SHAPE, SCALE = scenes.SIZES["640x480"], scenes.SCALE
CAMERA = scenes.camera_for(SHAPE)
CORES = sorted(os.sched_getaffinity(0))


def depth_frames(count=10):
    return scenes.depth_frames(SHAPE, count).frames


def image_of(depth):
    return gr.RangeImage.from_depth(depth, CAMERA, scale=SCALE)


@contextlib.contextmanager
def on_cores(count):
    """Threads and processes that start inside this keep to so many cores."""
    os.sched_setaffinity(0, CORES[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def show(name, value, unit="", *, least=None, most=None):
    target = ""
    if least is not None or most is not None:
        met = value >= least if most is None else value <= most
        target = f"target {f'>= {least}' if most is None else f'<= {most}'}: {'met' if met else 'MISSED'}"
    print(f"{name:58} {value:10.2f} {unit:10} {target}".rstrip(), flush=True)
