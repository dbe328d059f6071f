"""Simulated scans of a model, as a given sensor would take them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from gpurange.config import Config
from gpurange.geometry.motions import frame_about, rigid
from gpurange.geometry.projections import Orthographic, Pinhole
from gpurange.geometry.surfaces import Plane
from gpurange.image import RangeImage
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.models import Model, directions
from gpurange.recognition.regions import Region
from gpurange.recognition.teaching import parameters
from gpurange.segmentation.pipeline import segment
from gpurange.synthetic.rendering import trace
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_PIXELS_ACROSS = (60, 160, 300)  # a part: at the least, with no sensor given, and at the most
_USUAL_NOISE = 0.2  # pixel pitches
_USUAL_TILTS = (0.0, 15.0, 35.0)
_RESTING_VIEWS, _FREE_VIEWS, _SAMPLE_VIEWS = 32, 32, 8
_MOST_VIEWS_A_REST = 8
_NEAR_SAMPLE = 0.75  # the cosine of the views of a sample scan's model to the scan's own
_ROOM = 1.3


class Sensor(NamedTuple):
    """What matters of a sensor, at the distance of the parts."""

    pitch: float
    sigma: float
    distance: float | None = None
    """None for parallel rays."""
    correlated: float = 0.0
    tilt: float | None = None
    """Degrees from the floor's normal, if that is known."""

    @classmethod
    def like(cls, foreground: Foreground) -> "Sensor":
        noise, shape, tilt = foreground.scene.noise, foreground.image.shape, None
        if (support := foreground.support_near(Region.around(shape, (0, 0), np.ones(shape, bool)))) is not None:
            sight = foreground.rays[:, *np.array(shape) // 2] if foreground.central else np.eye(3)[2]
            tilt = float(np.degrees(np.arccos(np.minimum(abs(support.normal @ sight) / np.linalg.norm(sight), 1))))
        return cls(noise.pitch, noise.sigma, noise.distance, noise.correlated, tilt)

    @classmethod
    def usual(cls, size: float) -> "Sensor":
        return cls(size / _PIXELS_ACROSS[1], _USUAL_NOISE * size / _PIXELS_ACROSS[1])

    def allowance(self, size: float) -> float:
        """How far a model may depart from its part without this sensor's telling."""
        return float(np.clip(math.hypot(self.sigma, self.pitch / 4), 0.001 * size, 0.003 * size))


class SimulatedScan(NamedTuple):
    foreground: Foreground
    region: Region
    side: Array
    """The unit vector toward the sensor, in the model's frame."""


def simulate_scans(
    model: Model, sight: Array | None, sensor: Sensor, config: Config, device: Device, every: int = 1
) -> Iterator[SimulatedScan]:
    """Lying in each way that it can, and afloat in every direction or in those near a sample scan's line of `sight`.

    After the first view of each way of lying, only `every` nth is made.
    """
    rng = np.random.default_rng(0)
    most = _RESTING_VIEWS if sight is None else _SAMPLE_VIEWS
    stances: list[tuple[Array, np.void | None]] = []
    for index in range(min(most, _MOST_VIEWS_A_REST * len(model.rests))):
        rest = model.rests[index % len(model.rests)]
        tilt = _USUAL_TILTS[index // len(model.rests) % 3] if sensor.tilt is None else sensor.tilt + rng.uniform(-5, 5)
        turn = Rotation.from_euler("zx", (rng.uniform(0, 360), min(tilt, 65)), degrees=True).as_matrix()
        stances.append((turn @ frame_about(-rest["up"]), rest))
    sights = directions(_FREE_VIEWS) if sight is None else directions(most, _NEAR_SAMPLE) @ frame_about(sight)
    firsts = min(len(model.rests), len(stances))
    stances += [(frame_about(line), None) for line in sights]
    for turn, lying in stances[:firsts] + stances[firsts::every]:
        image = _scan(model, turn, lying, sensor, rng, device)
        foreground = Foreground(segment(image, config=config, device=device.name), device)
        if regions := foreground.regions:
            yield SimulatedScan(foreground, max(regions, key=lambda region: region.mask.sum()), -turn[2])


def _scan(
    model: Model, turn: Array, rest: np.void | None, sensor: Sensor, rng: np.random.Generator, device: Device
) -> RangeImage:
    size = 2 * model.radius
    pitch = float(np.clip(sensor.pitch, size / _PIXELS_ACROSS[2], size / _PIXELS_ACROSS[0]))
    side, distance = int(_ROOM * size / pitch), max(sensor.distance or 0, 3 * size)
    focal, middle = distance / pitch, (side - 1) / 2
    camera = Pinhole(focal, focal, middle, middle) if sensor.distance else Orthographic(pitch, pitch)
    place = np.array([0, 0, distance] if sensor.distance else [middle * pitch, middle * pitch, distance])
    floor = None if rest is None else Plane(tuple(turn @ rest["middle"] + place), tuple(turn @ rest["up"]))
    depth = trace([(model.mesh, rigid(turn, place))], floor, camera, (side, side), device)[0]
    slopes = [
        np.pad(np.abs(np.diff(depth, axis=0)), ((1, 1), (0, 0))),
        np.pad(np.abs(np.diff(depth)), ((0, 0), (1, 1))),
    ]
    slope = np.hypot(np.fmin(slopes[0][1:], slopes[0][:-1]), np.fmin(slopes[1][:, 1:], slopes[1][:, :-1])) / pitch
    shared = ndimage.gaussian_filter(rng.normal(size=depth.shape), 0.5 + 2 * sensor.correlated**2)
    noisy = depth + shared / shared.std() * sensor.sigma * (1 + slope**2) ** 0.25
    return RangeImage(np.where(slope < parameters.STEEPEST_SLOPE, noisy, np.nan).astype(np.float32), 1.0, camera)
