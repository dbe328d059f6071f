"""Simulated sensors: from true distances to the array that a depth camera or a line profiler would deliver."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.geometry.projections import Orthographic, Pinhole
from gpurange.image import RangeImage
from gpurange_kernels.runtime.language import Array


@dataclass(frozen=True)
class Sensor:
    """A depth camera, if its projection is a `Pinhole`, or a profiler that delivers height maps."""

    projection: Pinhole | Orthographic
    shape: tuple[int, int]
    """(rows, cols)."""
    noise: float
    """The standard deviation of its Gaussian noise, in millimetres."""
    step: float | None = None
    """Millimetres a count of its uint16 frames. Without a step, frames are float32 millimetres."""
    noise_blur: float = 0.0
    """Neighbours share their noise over a Gaussian with this standard deviation, in pixels."""
    max_slope: float = math.inf
    """A surface that rises by more than these millimetres a pixel gives no return."""
    dropout: float = 0.0
    """The share of pixels that give no return at random."""

    def measure(self, truth: Array, random: np.random.Generator) -> Array:
        """A frame, from a camera's true depths or a profiler's true heights in millimetres. No return is 0."""
        noise = random.normal(size=truth.shape)
        if self.noise_blur:
            noise = ndimage.gaussian_filter(noise, self.noise_blur)
            noise /= noise.std()
        measured = truth + self.noise * noise
        if math.isfinite(self.max_slope):
            measured[np.hypot(*np.gradient(truth)) > self.max_slope] = 0
        if self.dropout:
            measured[random.random(truth.shape) < self.dropout] = 0
        if self.step is None:
            return measured.astype(np.float32)
        return np.rint(measured / self.step).astype(np.uint16)

    def image(self, frame: Array) -> RangeImage:
        """The range image of one of its frames."""
        scale = self.step or 1.0
        if isinstance(self.projection, Pinhole):
            return RangeImage.from_depth(frame, self.projection, scale=scale)
        can_miss = self.dropout > 0 or math.isfinite(self.max_slope)
        pitch = self.projection.dx, self.projection.dy
        return RangeImage.from_height(frame, pitch=pitch, scale=scale, invalid=0 if can_miss else None)

    def scan(self, truth: Array, random: np.random.Generator) -> RangeImage:
        """`measure`, as a range image."""
        return self.image(self.measure(truth, random))


class FrameSet(NamedTuple):
    """Frames of one size: a sensor's raw arrays or, without a sensor, range images that were read from files."""

    name: str
    frames: list[Array] | list[RangeImage]
    sensor: Sensor | None = None

    def convert(self, frame: Array | RangeImage) -> RangeImage:
        """What a Pipeline takes as `convert`."""
        if isinstance(frame, RangeImage):
            return frame
        assert self.sensor is not None
        return self.sensor.image(frame)

    def image(self, index: int = 0) -> RangeImage:
        """A frame as a range image. After the last frame, the first comes again."""
        return self.convert(self.frames[index % len(self.frames)])


def centred_pinhole(focal_length: float, shape: tuple[int, int]) -> Pinhole:
    """A camera with square pixels, whose axis passes through the middle of a (rows, cols) image."""
    rows, cols = shape
    return Pinhole(focal_length, focal_length, (cols - 1) / 2, (rows - 1) / 2)
