"""The per-pixel stages, from device images to device images: (frames, [3,] rows, cols), with a margin."""

import math

import numpy as np

from gpurange.segmentation.components import find_components
from gpurange_kernels import jumps, normals, points, smoothing
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import MARGIN, Array

_SHORTEST_EDGE = 5  # pixels
_SAMPLES = 16384


def sampling_stride(shape: tuple[int, ...]) -> int:
    """Rows and columns between the pixels that a statistic of a whole frame looks at."""
    rows, cols = (length - 2 * MARGIN for length in shape[-2:])
    return max(min(math.isqrt(rows * cols // _SAMPLES), rows, cols), 1)


def smooth(device: Device, depth: Array, passes: int) -> Array:
    buffers = [device.empty(depth.shape, np.float32) for _ in range(min(passes, 2))]
    for index in range(passes):
        device.run(smoothing.smooth, depth, buffers[index % 2])
        depth = buffers[index % 2]
    return depth


def find_jumps(device: Device, depth: Array, noise: Array) -> Array:
    """uint8: strong edges of some length, grown along the weak ones, with their gaps filled."""
    strong, weak = (device.full(depth.shape, 0, np.uint8) for _ in range(2))
    device.run(jumps.compare_steps, depth, noise, strong, weak)
    seeds = find_components(device, strong, diagonal=True, min_pixels=_SHORTEST_EDGE).labels
    candidates = find_components(device, weak, diagonal=True).labels
    seeded = device.full((len(depth), depth[0].size // 4 + 1), 0, np.int32)  # 2 x 2 pixels hold one component at most
    device.run(jumps.flag_seeded, seeds, candidates, seeded)
    device.run(jumps.keep_seeded, candidates, seeded, strong)
    device.run(jumps.fill_gaps, strong, depth, weak)
    return weak


def unproject(device: Device, depth: Array, rays: Array, central: bool) -> Array:
    image = _vector_image(device, depth)
    device.run(points.unproject, depth, rays, central, image)
    return image


def fit_normals(device: Device, depth: Array, surface: Array, edges: Array, central: bool) -> Array:
    """`surface` holds the points of `depth`."""
    open_, image = device.full(depth.shape, 0, np.float32), _vector_image(device, depth)
    device.run(normals.mark_open, depth, edges, open_)
    device.run(normals.fit_normals, surface, open_, central, image)
    return image


def _vector_image(device: Device, like: Array) -> Array:
    return device.full((len(like), 3, *like.shape[1:]), np.nan, np.float32)
