"""What parts lie on in a factory: a running belt under a line profiler, and an open bin."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.projections import Orthographic
from gpurange.geometry.solids import Primitive, Solid
from gpurange.image import RangeImage
from gpurange.synthetic.belts import Belt
from gpurange.synthetic.sensors import Sensor
from gpurange_kernels.runtime.language import Array

_STANDOFF = 1000.0  # millimetres from the renderer's sensor to the belt


@dataclass(frozen=True)
class Profiler:
    """A belt that runs under a laser line. Each row of a scan is one profile. Lengths are millimetres.

    Examples
    --------
    >>> profiler = Profiler(shape=(100, 200))
    >>> block = np.zeros(profiler.shape)
    >>> block[30:60, 80:120] = 10
    >>> heights = profiler.measure(block, np.random.default_rng(0))
    >>> round(heights[45, 100] - heights[45, 70]), bool(np.isnan(heights[62, 100]))
    (10, True)
    """

    shape: tuple[int, int] = (320, 400)
    pitch: tuple[float, float] = (0.5, 0.75)
    noise: float = 0.03
    crown: float = 1.5
    """How much higher the belt's middle is than its edges; negative if it sags."""
    unevenness: float = 0.04
    """The standard deviation of the belt's own smooth waves."""
    rail_height: float = 18.0
    """Of the guide rail along each side, which takes up a twentieth of the width and stands still. 0 is none."""
    shake: float = 0.04
    """The standard deviation of the sensor's vibration, which is new in each profile and moves everything."""
    bounce: float = 0.25
    """The amplitude by which the belt, and what is on it, rises and falls."""
    bounce_length: float = 40.0
    camera_angle: float = 25.0
    """Degrees between the laser and its camera, which cannot see the belt just after a part. 0 gives no shadows."""
    black: bool = False
    """Whether the belt itself returns nothing."""

    @property
    def belt(self) -> Belt:
        """For placing parts: see `Belt.place`."""
        return Belt(Sensor(Orthographic(*self.pitch), self.shape, self.noise), _STANDOFF)

    def heights_of(self, parts: Sequence[Mesh], poses: ArrayLike) -> Array:
        """True heights over a flat belt of parts at the poses that `belt.place` gives; 0 where there is none."""
        return np.round(_STANDOFF - self.belt.depth(parts, poses).astype(float), 3)

    def measure(self, parts: Array, random: np.random.Generator) -> Array:
        """The measured heights, NaN where there is no return, from the parts' true heights over the belt."""
        rows, cols = parts.shape
        across, along = np.linspace(-1, 1, cols), np.arange(rows)[:, None] * self.pitch[1]
        waves = ndimage.zoom(random.normal(size=(rows // 60 + 2, cols // 60 + 2)), 60)[:rows, :cols]
        heights = self.crown * (1 - across**2) + self.unevenness * waves
        pieces, count = ndimage.label(parts > 0)
        if count:  # a part is rigid, and rests on the highest point of the belt under it
            seats = np.append(0, ndimage.maximum(heights, pieces, np.arange(1, count + 1)))
            heights = np.where(pieces > 0, seats[pieces] + parts, heights)
        heights += self.bounce * np.sin(2 * np.pi * (along / self.bounce_length + random.random()))
        rails = (np.abs(across) > 0.9) & (parts < self.rail_height)
        heights = np.where(rails, self.rail_height, heights)
        unseen = (pieces == 0) & ~rails & self.black
        if self.camera_angle:
            line_of_sight = heights + along / math.tan(math.radians(self.camera_angle))
            unseen |= line_of_sight < np.maximum.accumulate(line_of_sight)
        heights += random.normal(0, self.shake, (rows, 1)) + random.normal(0, self.noise, heights.shape)
        return np.where(unseen, np.nan, heights)

    def image(self, heights: Array) -> RangeImage:
        """The range image of measured heights."""
        return RangeImage.from_height(heights, pitch=self.pitch, scale=1)


def open_bin(length: float, width: float, height: float, wall: float) -> Solid:
    """A box with no lid, standing on z = 0. Its outer sizes, and the thickness of its walls and floor, in millimetres.

    Examples
    --------
    >>> np.ptp(open_bin(300, 200, 90, wall=5).bounds, axis=0).tolist()
    [300.0, 200.0, 90.0]
    """
    outside = Primitive("box", (length, width, height), at=(0, 0, height / 2))
    inside = Primitive("box", (length - 2 * wall, width - 2 * wall, height), at=(0, 0, height / 2 + wall), cut=True)
    return Solid("bin", (outside, inside))
