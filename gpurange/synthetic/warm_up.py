"""Small scans of every kind that the kernels are compiled for."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import frame_about
from gpurange.geometry.projections import Orthographic, Pinhole
from gpurange.image import RangeImage
from gpurange.synthetic.belts import Belt
from gpurange.synthetic.patterns import dome_roof_and_block
from gpurange.synthetic.sensors import Sensor, centred_pinhole
from gpurange_kernels.runtime.language import Array

_SHAPE = (208, 208)
_DISTANCE = 500  # pixel pitches, from a sensor to the ground
_OBJECT_PIXELS = 70  # across an object


class WarmUpScan(NamedTuple):
    image: RangeImage
    background: RangeImage
    """The ground alone, from the same sensor."""


def scans_of_shapes(size: float = _OBJECT_PIXELS) -> list[WarmUpScan]:
    """Domes, roofs and blocks of up to `size` millimetres, some apart and some touching, beside a rail."""
    pitch, apart = size / _OBJECT_PIXELS, dome_roof_and_block()
    touching = np.maximum(apart, np.roll(apart, (12, 24), axis=(0, 1)))
    heights = pitch * np.maximum(np.roll(apart, -45, axis=0), np.roll(touching, 35, axis=0))
    heights[:, :10] = 8 * pitch
    return _from_each_sensor(pitch, lambda belt: belt.distance - heights)


def scans_of_a_part(part: Mesh, up: ArrayLike) -> list[WarmUpScan]:
    """Copies of a part: one apart, one out of shape, and two that touch. `up` points away from the ground."""
    size = float(np.linalg.norm(np.ptp(part.bounds, axis=0)))
    # A copy that is shifted by nearly the longest chord of its footprint overlaps the original at the tip.
    footprint = part.vertices @ frame_about(np.asarray(up, float))[:2].T
    one_end = footprint[np.linalg.norm(footprint - footprint.mean(axis=0), axis=1).argmax()]
    along, across = footprint[np.linalg.norm(footprint - one_end, axis=1).argmax()] - one_end
    chord_yaw, half_shift = -math.degrees(math.atan2(across, along)), 0.47 * math.hypot(along, across)
    out_of_shape = Mesh(part.vertices * (1.12, 0.88, 1.06), part.triangles)
    copies = [  # each with its yaw in degrees, x and y
        (part, 20, -0.7 * size, 0.7 * size),
        (out_of_shape, 65, 0.7 * size, 0.7 * size),
        (part, chord_yaw, -half_shift, -0.6 * size),
        (part, chord_yaw, half_shift, -0.6 * size),
    ]

    def true_depths(belt: Belt) -> Array:
        poses = [belt.place(mesh, up, yaw, x, y) for mesh, yaw, x, y in copies]
        return belt.depth([mesh for mesh, *_ in copies], poses)

    return _from_each_sensor(size / _OBJECT_PIXELS, true_depths)


def _from_each_sensor(pitch: float, true_depths: Callable[[Belt], Array]) -> list[WarmUpScan]:
    """Between them the sensors have both number types, central and parallel rays, a lens, blurred noise and gaps."""
    camera, random = centred_pinhole(_DISTANCE, _SHAPE), np.random.default_rng(0)
    with_lens = Pinhole(camera.fx, camera.fy, camera.cx, camera.cy, distortion=(0.05, 0, 0, 0, 0))
    sensors = [
        Sensor(camera, _SHAPE, noise=0.75 * pitch, noise_blur=1.5, step=0.1 * pitch, dropout=0.01),
        Sensor(centred_pinhole(1.01 * _DISTANCE, _SHAPE), _SHAPE, noise=0.1 * pitch, step=0.05 * pitch),
        Sensor(with_lens, _SHAPE, noise=0.1 * pitch),
        Sensor(Orthographic(pitch, pitch), _SHAPE, noise=0.1 * pitch),
        Sensor(Orthographic(pitch, pitch), _SHAPE, noise=0.1 * pitch, dropout=0.6),
    ]
    scans = []
    for sensor in sensors:
        belt = Belt(sensor, _DISTANCE * pitch)
        truths = [true_depths(belt), np.full(_SHAPE, belt.distance)]
        if isinstance(sensor.projection, Orthographic):  # a profiler measures heights
            truths = [belt.distance - depths for depths in truths]
        scans.append(WarmUpScan(*(sensor.scan(truth, random) for truth in truths)))
    return scans
