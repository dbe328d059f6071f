"""Parts on a conveyor belt, under a camera or a profiler, and the standard frames that the benchmarks use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import frame_about, rigid
from gpurange.geometry.projections import Orthographic
from gpurange.geometry.surfaces import Plane
from gpurange.synthetic.parts import stepped_parts
from gpurange.synthetic.rendering import Part, trace
from gpurange.synthetic.sensors import FrameSet, Sensor, centred_pinhole
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import Array

CAMERA_SHAPES = {"128x128": (128, 128), "640x480": (480, 640), "1280x720": (720, 1280), "2448x2048": (2048, 2448)}
HEIGHT_MAP_SHAPE = (8000, 3200)
PARTS_IN_VIEW = 3

# The standard belt and its sensors, in millimetres.
_DISTANCE = 740.0
_WIDTH = 790.0
_NOISE = 0.5
_STEP = 0.25

_SEED = 20_270_102
_PIXELS_IN_ALL = 1 << 22  # of a set's frames by default, unless one frame has more


@dataclass(frozen=True)
class Belt:
    """A flat belt under a sensor. Its own frame has z up, and its origin in the middle of the view."""

    sensor: Sensor
    distance: float
    """Millimetres from the sensor to the belt's origin."""
    tilt: float = 0.0
    """Degrees by which the sensor leans from looking straight down, about its x axis."""

    @property
    def pose(self) -> Array:
        """4 x 4, from the belt's frame to the sensor's."""
        projection, (rows, cols) = self.sensor.projection, self.sensor.shape
        x, y = 0.0, 0.0
        if isinstance(projection, Orthographic):  # its axis passes through the first pixel
            x, y = projection.dx * (cols - 1) / 2, projection.dy * (rows - 1) / 2
        return rigid(Rotation.from_euler("x", 180 - self.tilt, degrees=True).as_matrix(), (x, y, self.distance))

    def place(self, part: Mesh, up: ArrayLike, yaw: float, x: float, y: float) -> Array:
        """The 4 x 4 pose, in the sensor's frame, of a part that rests on the belt.

        `up` is the unit vector of the part's own frame that points away from the belt, and the part is turned about it
        by `yaw` degrees. The centre of its bounding box is over (`x`, `y`), in millimetres.
        """
        up, centre = np.asarray(up, float), part.bounds.mean(0)
        rotation = Rotation.from_euler("z", yaw, degrees=True).as_matrix() @ frame_about(up)
        centre_height = -((part.vertices - centre) @ up).min()
        return self.pose @ rigid(rotation, np.array([x, y, centre_height]) - rotation @ centre)

    def depth(self, parts: Sequence[Mesh], poses: ArrayLike) -> Array:
        """(rows, cols) true depths of the belt with these parts at these poses, in millimetres."""
        surface = Plane(point=tuple(self.pose[:3, 3]), normal=tuple(self.pose[:3, 2]))
        placed: list[tuple[Part, Array]] = list(zip(parts, np.asarray(poses, float).reshape(-1, 4, 4), strict=True))
        depth, _ = trace(placed, surface, self.sensor.projection, self.sensor.shape, CPU)
        return depth


def standard_camera(shape: tuple[int, int]) -> Sensor:
    """A depth camera that sees the standard belt's width, whatever its (rows, cols)."""
    focal_length = shape[1] * _DISTANCE / _WIDTH
    return Sensor(centred_pinhole(focal_length, shape), shape, noise=_NOISE, step=_STEP)


def depth_frames(shape: tuple[int, int], count: int | None = None) -> FrameSet:
    """uint16 depths of three parts abreast. By default, as many frames, up to ten, as are quick to make."""
    rows, cols = shape
    count = count or min(max(_PIXELS_IN_ALL // math.prod(shape), 1), 10)
    belt, random = Belt(standard_camera(shape), _DISTANCE), np.random.default_rng(_SEED)
    frames = [belt.sensor.measure(_parts_abreast(belt, number, random), random) for number in range(count)]
    return FrameSet(f"{cols}x{rows}", frames, belt.sensor)


def height_map(shape: tuple[int, int] = HEIGHT_MAP_SHAPE) -> FrameSet:
    """uint16 heights of a long stretch of the belt, on which a row of parts recurs under fresh noise."""
    (rows, cols), random = shape, np.random.default_rng(_SEED)
    projection = Orthographic(_WIDTH / cols, _WIDTH / cols)
    one_row = _parts_abreast(Belt(Sensor(projection, (cols // 2, cols), noise=0), _DISTANCE), 0, random)
    heights = np.resize(2 * _DISTANCE - one_row, shape)  # the belt is at a height of _DISTANCE, so counts are positive
    profiler = Sensor(projection, shape, noise=_NOISE, step=_STEP)
    return FrameSet(f"{cols}x{rows} heights", [profiler.measure(heights, random)], profiler)


def _parts_abreast(belt: Belt, first_part: int, random: np.random.Generator) -> Array:
    """True depths of three stepped parts, side by side across the belt, at random yaws."""
    rows, cols = belt.sensor.shape
    length_in_view = _WIDTH * rows / cols
    catalogue = list(stepped_parts().values())
    parts = [catalogue[(first_part + 3 * place) % len(catalogue)] for place in range(PARTS_IN_VIEW)]
    poses = []
    for part, x in zip(parts, np.linspace(-0.3, 0.3, PARTS_IN_VIEW) * _WIDTH, strict=True):
        y = random.uniform(-0.1, 0.1) * length_in_view
        poses.append(belt.place(part, up=(0, 0, -1), yaw=random.uniform(0, 360), x=x, y=y))
    return belt.depth(parts, poses)
