"""How a grid of depths maps to points in the sensor's frame, which is right-handed and has z away."""

import math
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from gpurange.common.arrays import check_size, finite, positive
from gpurange.errors import InputError
from gpurange.geometry.lens import COEFFICIENTS, Lens, distort, undistort
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange_kernels.runtime.language import Array

_SCATTERED = 0.1  # of the image's diagonal: the `GeneralGrid.miss` beyond which rays are in no order
_BAND_PIXELS = 1 << 15  # temporaries of this size stay in the cache


class Projection(Protocol):
    """Hashable; equal projections give equal rays."""

    @property
    def central(self) -> bool:
        """Whether a point is depth * ray, with the sensor at the origin, rather than (ray x, ray y, depth)."""

    def rays(self, shape: tuple[int, int]) -> Array:
        """(3, rows, cols) float32, finite, not to be written to. A parallel projection's third plane is 1."""


class Regular:
    """A projection whose rays follow from a formula."""

    central: ClassVar[bool]

    def rays_at(self, row: Array, col: Array) -> tuple[Array, Array, Array | float]:
        """The three components of the rays at these pixels, each broadcastable to their common shape."""
        raise NotImplementedError

    def rays(self, shape: tuple[int, int]) -> Array:
        rays, cols = np.empty((3, *shape), np.float32), np.arange(shape[1], dtype=float)
        for band in row_bands(shape):
            rows = np.arange(band.start, band.stop, dtype=float)[:, None]
            rays[0, band], rays[1, band], rays[2, band] = self.rays_at(rows, cols)
        return rays


@dataclass(frozen=True)
class Pinhole(Regular):
    """A camera's intrinsics, in pixels. Its frame has x right, y down and z away, and depth is z.

    Parameters
    ----------
    fx, fy : float
        The focal lengths.
    cx, cy : float
        The principal point. The first pixel's centre is (0, 0).
    distortion : tuple of float
        In OpenCV's order: k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, or a fisheye's k1 to k4.
    lens : str
        The model that `distortion` belongs to: "brown" or "fisheye".
    size : (int, int), optional
        The (width, height) at which it was calibrated. An image of another size is refused.

    Examples
    --------
    >>> camera = Pinhole(525, 525, 319.5, 239.5, size=(640, 480))
    >>> camera.project(100, 0, 1050)  # the row and column of a point, given in millimetres
    (239.5, 369.5)
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    _: KW_ONLY
    lens: Lens = "brown"
    size: tuple[int, int] | None = field(default=None, compare=False)
    central: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for name in ("fx", "fy", "cx", "cy"):
            object.__setattr__(self, name, finite(getattr(self, name), f"the camera's {name}"))
        if self.fx == 0 or self.fy == 0:
            raise InputError("the camera's focal length is 0, as in an uncalibrated camera; give fx and fy in pixels")
        object.__setattr__(self, "distortion", _checked_distortion(self.distortion, self.lens))
        if self.size is not None:
            width, height = (round(length) for length in pair(self.size, "the camera's size", "(width, height)"))
            check_size(height, width)
            object.__setattr__(self, "size", (width, height))

    @property
    def distorted(self) -> bool:
        return bool(self.distortion) or self.lens != "brown"

    @property
    def frame(self) -> tuple[int, int]:
        """(rows, cols): its size, or else the size that has the principal point in the middle."""
        cols, rows = self.size or (round(2 * self.cx + 1), round(2 * self.cy + 1))
        return rows, cols

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if self.size is not None and self.size != shape[::-1]:
            raise InputError(
                f"the camera is calibrated for {self.size[0]} x {self.size[1]} pixels, "
                f"but the image is {shape[1]} x {shape[0]}; give the camera for this resolution"
            )

    def rays_at(self, row: Array, col: Array) -> tuple[Array, Array, float]:
        x, y = (col - self.cx) / self.fx, (row - self.cy) / self.fy
        if self.distorted:
            u, v = np.broadcast_arrays(x, y)
            x, y = undistort(u, v, self.lens, self.distortion)
        return x, y, 1.0

    def rays(self, shape: tuple[int, int]) -> Array:
        return _undistorted_rays(self, shape) if self.distorted else super().rays(shape)

    def project(self, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
        """The fractional (row, col) at which points in front of the camera appear."""
        u, v = distort(x / z, y / z, self.lens, self.distortion) if self.distorted else (x / z, y / z)
        return v * self.fy + self.cy, u * self.fx + self.cx


@dataclass(frozen=True)
class Orthographic(Regular):
    """Parallel rays, as of a height map or a line profiler. Pixel (0, 0) looks along the z axis.

    Parameters
    ----------
    dx, dy : float
        Millimetres from one column, and from one row, to the next. Negative where they are stored in mirrored order.

    Examples
    --------
    >>> Orthographic(0.5, 2).rays((4, 6))[:2, 3, 5].tolist()  # x and y of the last pixel
    [2.5, 6.0]
    """

    dx: float
    dy: float
    central: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name in ("dx", "dy"):
            object.__setattr__(self, name, finite(getattr(self, name), f"the pitch {name}"))
        if self.dx == 0 or self.dy == 0:
            raise InputError("the pitch is 0; give the millimetres from one pixel to the next")

    def rays_at(self, row: Array, col: Array) -> tuple[Array, Array, float]:
        return col * self.dx, row * self.dy, 1.0


@dataclass(frozen=True)
class Spherical(Regular):
    """A scanner that turns about the y axis. Rays are unit vectors, so depth is range.

    Parameters
    ----------
    azimuth, azimuth_step : float
        Degrees from z toward x: of pixel (0, 0), and from one column to the next.
    elevation, elevation_step : float
        Degrees toward y: of pixel (0, 0), and from one row to the next.
    transposed : bool
        Whether the azimuth changes from row to row instead, and the elevation from column to column.

    Examples
    --------
    >>> scanner = Spherical(azimuth=0, azimuth_step=1, elevation=0, elevation_step=1)
    >>> scanner.rays((1, 91))[:, 0, 90].round(6).tolist()  # a quarter turn on
    [1.0, 0.0, 0.0]
    """

    azimuth: float
    azimuth_step: float
    elevation: float
    elevation_step: float
    transposed: bool = False
    central: ClassVar[bool] = True

    def rays_at(self, row: Array, col: Array) -> tuple[Array, Array, Array]:
        turn, tilt = (row, col) if self.transposed else (col, row)
        azimuth = np.radians(self.azimuth + turn * self.azimuth_step)
        elevation = np.radians(self.elevation + tilt * self.elevation_step)
        return np.cos(elevation) * np.sin(azimuth), np.sin(elevation), np.cos(elevation) * np.cos(azimuth)


@dataclass(frozen=True, eq=False)
class GeneralGrid:
    """Rays taken from a cloud's own points, where no formula reproduces them. It equals only itself.

    Attributes
    ----------
    measured : array
        (3, rows, cols) float32 rays, on the device of the cloud.
    nearest : Pinhole, Orthographic or Spherical
        The projection, in the same frame, that fits best. It supplies the rays of pixels with no return.
    miss : float
        The root mean square distance from the points to the rays of `nearest`, in pixels.

    Examples
    --------
    >>> import gpurange as gr
    >>> y, x = np.indices((40, 60), float)
    >>> z = 50 + 5 * np.sin(x / 5) * np.cos(y / 7)
    >>> points = np.dstack([x, y + 2 * np.sin(y / 4), z])  # profiles from a belt whose speed varies
    >>> type(gr.RangeImage.from_points(points, scale=1).projection).__name__
    'GeneralGrid'
    """

    measured: Array = field(repr=False)
    nearest: Regular
    miss: float

    @property
    def central(self) -> bool:
        return self.nearest.central

    @property
    def scattered(self) -> bool:
        """Whether its rays are too disordered to be those of a sensor in this place."""
        return self.miss > _SCATTERED * math.hypot(*self.measured.shape[1:])

    def rays(self, shape: tuple[int, int]) -> Array:
        return self.measured


def nearest_regular(projection: Projection) -> Regular:
    """The projection itself or, for a GeneralGrid, the formula that fits it best."""
    nearest = projection.nearest if isinstance(projection, GeneralGrid) else projection
    assert isinstance(nearest, Regular)
    return nearest


def points_on_rays(rays: Array, central: bool, depth: Array) -> Array:
    """The (3, ...) points at these depths on (3, ...) rays, as a projection gives them."""
    return rays * depth if central else np.stack([rays[0], rays[1], depth])


def row_bands(shape: tuple[int, int]) -> list[slice]:
    """An image's rows, in bands that are small enough to work on in the CPU's cache."""
    step = max(_BAND_PIXELS // shape[1], 1)
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def pair(value: object, what: str, form: str) -> tuple[float, float]:
    """Two positive numbers."""
    if not isinstance(value, tuple | list | np.ndarray) or np.shape(value) != (2,):
        raise InputError(f"{what} is {value!r}; give two numbers, {form}")
    return positive(value[0], what), positive(value[1], what)


@cached_per_sensor
def _undistorted_rays(camera: Pinhole, shape: tuple[int, int]) -> Array:
    rays = Regular.rays(camera, shape)
    rays.flags.writeable = False
    return rays


def _checked_distortion(given: tuple[float, ...], lens: str) -> tuple[float, ...]:
    if lens not in COEFFICIENTS:
        raise InputError(f"the lens model is {lens!r}; give one of {', '.join(COEFFICIENTS)}")
    values = [finite(value, "a distortion coefficient") for value in np.ravel(() if given is None else given)]
    while values and values[-1] == 0:
        values.pop()
    if len(values) > COEFFICIENTS[lens]:
        raise InputError(
            f"the {lens} lens model has {COEFFICIENTS[lens]} coefficients, not {len(values)}; "
            "calibrate without a tilted sensor, or undistort the scan first"
        )
    return tuple(values)
