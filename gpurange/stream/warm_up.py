"""Frames on which to compile the kernels before the first real one."""

import numpy as np
from scipy import ndimage

from gpurange.geometry.projections import Pinhole
from gpurange.image import RangeImage


def practice_frames() -> list[RangeImage]:
    """A dome, a roof and a block on a belt: with a depth camera's blurred noise, and as a sharp height map."""
    y, x = np.mgrid[-104:104, -104:104].astype(float)
    dome = np.sqrt(np.maximum(18**2 - (x + 50) ** 2 - y**2, 0))
    roof = np.where((abs(x) < 18) & (abs(y) < 25), 28 - abs(x), 0)
    block = 15 * ((abs(x - 50) < 15) & (abs(y) < 25))
    heights, noise = dome + roof + block, np.random.default_rng(0).normal(0, 1, x.shape)
    depth = np.rint(10 * (500 - heights + 4 * ndimage.gaussian_filter(noise, 1.5))).astype(np.uint16)
    return [
        RangeImage.from_depth(depth, Pinhole(500, 500, 103.5, 103.5), scale=0.1),
        RangeImage.from_height(heights + 0.1 * noise, pitch=(1, 1), scale=1),
    ]
