"""What the scripts share: their command line, the standard frames, a limit on cores, judging poses, and printing."""

import argparse
import contextlib
import os

import numpy as np

from gpurange.geometry.mesh_rendering import scan_mesh
from gpurange.synthetic import belts
from gpurange_kernels.runtime.device import CPU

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


def depth_of(mesh, pose, image):
    """The depths at which an image's camera would see a posed mesh alone; infinite beside it."""
    return scan_mesh(mesh, pose, image.projection, image.shape, CPU).depth


def depth_agreement(mesh, pose, true_pose, image, distance):
    """Of the pixels that a mesh covers in either pose, the share whose depths are within `distance` millimetres.

    Poses that a symmetry relates, or that look the same from the camera, agree fully.
    """
    ours, true = depth_of(mesh, pose, image), depth_of(mesh, true_pose, image)
    both = np.isfinite(ours) & np.isfinite(true)
    return np.sum(np.abs(ours[both] - true[both]) < distance) / np.sum(np.isfinite(ours) | np.isfinite(true))


def show(name, value, unit=""):
    print(f"{name:66} {value:10.3f} {unit}".rstrip(), flush=True)


def show_share(name, count, total):
    print(f"{name:66} {count:6} of {total}", flush=True)


def share(count, total):
    return f"{count} of {total} ({count / total:.1%})"
