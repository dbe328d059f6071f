"""The range image: one depth a pixel, and the projection that makes points of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpurange.common.arrays import NO_RETURN_BEYOND, as_grid, finite, invalid_mask, namespace, positive, working_on
from gpurange.common.lazy import lazy
from gpurange.common.presentation import Tabular
from gpurange.errors import InputError
from gpurange.geometry import clouds
from gpurange.geometry.motions import rigid
from gpurange.geometry.projections import Orthographic, Pinhole, Projection, Spherical, pair, row_bands
from gpurange.geometry.sensor_pose import PoseLike, as_pose, as_viewpoint
from gpurange_kernels.runtime import memory
from gpurange_kernels.runtime.device import to_host
from gpurange_kernels.runtime.language import Array

_SATURATED = 65535
_TALLEST = 100  # widths of a height map; what stands higher is a wild return, or a code for none
_MOST_TURN = 400.0  # degrees; a scanner may overlap its start a little
_IDENTITY = np.eye(4)
_IDENTITY.flags.writeable = False


@dataclass(frozen=True)
class Source:
    """Where `gpurange.read` found a scan, its unit and its camera."""

    path: str
    index: int
    """Of the scan in a file of many."""
    unit: float
    """Millimetres a stored unit."""
    unit_from: str
    """ "option", "file", "camera file" or "assumed"."""
    camera_file: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class RangeImage(Tabular):
    """One scan: a depth for each pixel, and the projection that turns depths into points.

    Make it with `from_depth`, `from_height`, `from_points` or `gpurange.read`.

    Attributes
    ----------
    points : (rows, cols, 3) float64 array
        Millimetres in the input's frame, NaN where there is no return.
    valid : (rows, cols) bool array
        Where there is a return.
    projection : Pinhole, Orthographic, Spherical or GeneralGrid
        Each pixel's ray, in the sensor's frame.
    pose : (4, 4) float64 array
        The rigid transform from the sensor's frame to the input's, in millimetres.
    source : Source or None
        For an image from a file: its path, its unit and its camera file.

    Examples
    --------
    >>> image = RangeImage.from_depth(np.array([[800, 0]], "u2"), Pinhole(500, 500, 0, 0), scale=1)
    >>> image.shape, image.valid.tolist(), image.points[0, 0].tolist()
    ((1, 2), [[True, False]], [0.0, 0.0, 800.0])
    """

    samples: Array
    """(rows, cols) uint16 or float32, C-contiguous, our own copy, on the host or a GPU. Larger is farther."""
    scale: float
    """Millimetres a unit of `samples`."""
    projection: Projection
    pose: Array = field(default_factory=lambda: _IDENTITY)
    """4 x 4 float64, rigid, from the sensor's frame to the input's own."""
    source: Source | None = None

    @classmethod
    def from_depth(
        cls,
        depth: Any,
        camera: Pinhole | Spherical,
        *,
        scale: float,
        invalid: Any = None,
        along_ray: bool = False,
        copy: bool = True,
        pose: PoseLike | None = None,
    ) -> "RangeImage":
        """Make a range image from a depth camera's frame: x right, y down, z away.

        Parameters
        ----------
        depth : (rows, cols) array
            NumPy, CuPy or DLPack. No return is 0 or less, 65535, NaN, infinity or a masked pixel.
        camera : Pinhole or Spherical
            The intrinsics, in pixels; or a lidar's angles, and then the values are ranges.
        scale : float
            Millimetres per unit of `depth`.
        invalid : number or sequence of numbers, optional
            Further values that mean no return.
        along_ray : bool
            Whether the values are distances from the camera's centre instead of z.
        copy : bool
            With False the image may keep the array and change it, and you must not use it again.
        pose : (4, 4) array or path, optional
            The rigid transform, in millimetres, from the camera's frame to the frame in which results are
            wanted, such as a robot's. It may be a text, JSON or NPY file.

        Examples
        --------
        >>> RangeImage.from_depth(np.full((2, 2), 4000, "u2"), Pinhole(500, 500, 0, 0), scale=0.25).points[0, 0]
        array([   0.,    0., 1000.])
        """
        scale, (depth, mask) = positive(scale, "the scale"), as_grid(depth, "depth")
        if isinstance(camera, Spherical):
            _check_angles(camera, depth.shape)
        else:
            _pinhole(camera).check_shape(depth.shape)
        placement = _IDENTITY if pose is None else as_pose(pose)
        copy = copy or not (type(depth) is np.ndarray and depth.flags.writeable and depth.flags.aligned)
        is_counts = depth.dtype.kind == "u" and depth.dtype.itemsize <= 2
        if is_counts and type(depth) is np.ndarray and mask is None and invalid is None and not along_ray:
            samples = memory.copy(depth, np.uint16) if copy else depth.astype(np.uint16, order="C", copy=False)
            return cls(samples, scale, camera, placement)
        with working_on(depth) as xp:
            samples = depth.astype(np.uint16 if is_counts and not along_ray else np.float32, order="C", copy=copy)
            missing = invalid_mask(depth, mask, invalid)
            if samples.dtype == np.float32:
                missing = (samples == _SATURATED) | (samples > NO_RETURN_BEYOND) | missing
            xp.copyto(samples, samples.dtype.type(0), where=missing)
            if along_ray:
                samples /= xp.linalg.norm(xp.asarray(camera.rays(depth.shape)), axis=0)
        return cls(samples, scale, camera, placement)

    @classmethod
    def from_height(
        cls,
        heights: Any,
        *,
        pitch: tuple[float, float],
        scale: float,
        invalid: Any = None,
        pose: PoseLike | None = None,
    ) -> "RangeImage":
        """Make a range image from a height map seen from above, such as a laser profiler's.

        A pixel's point is x = col * dx, y = (rows - 1 - row) * dy, z = height * scale.

        Parameters
        ----------
        heights : (rows, cols) array
            NumPy, CuPy or DLPack. No return is NaN, infinity or a masked pixel; 0 and negative values are heights.
        pitch : (dx, dy)
            Millimetres from one column, and from one row, to the next.
        scale : float
            Millimetres per unit of `heights`.
        invalid : number or sequence of numbers, optional
            Further values that mean no return.
        pose : (4, 4) array or path, optional
            The rigid transform, in millimetres, from the frame above to the frame in which results are
            wanted, such as a robot's. It may be a text, JSON or NPY file.

        Examples
        --------
        >>> RangeImage.from_height([[0, -32768], [-5, 7]], pitch=(1, 2), scale=0.5, invalid=-32768).points[1, 0]
        array([ 0. ,  0. , -2.5])
        """
        scale, (heights, mask) = positive(scale, "the scale"), as_grid(heights, "height map")
        dx, dy = pair(pitch, "the pitch", "(dx, dy) in millimetres")
        with working_on(heights) as xp:
            values = heights.astype(np.result_type(heights.dtype, np.float32), order="C")
            missing = invalid_mask(heights, mask, invalid)
            if heights.dtype.kind == "f":
                missing = (values > NO_RETURN_BEYOND) | (values < -NO_RETURN_BEYOND) | missing
            xp.copyto(values, np.nan, where=missing)
            top = _reference_height(values, _TALLEST * max(values.shape) * max(dx, dy) / scale)
            samples = xp.subtract(top, values, out=values).astype(np.float32, copy=False)
        looking_down = rigid(np.diag([1.0, -1, -1]), (0, (len(samples) - 1) * dy, top * scale))
        return cls(samples, scale, Orthographic(dx, dy), _followed_by(looking_down, pose))

    @classmethod
    def from_points(
        cls,
        xyz: Any,
        *,
        scale: float,
        viewpoint: Any = None,
        camera: Pinhole | None = None,
        pose: PoseLike | None = None,
    ) -> "RangeImage":
        """Make a range image from a point cloud, fitting a projection to it.

        Parameters
        ----------
        xyz : (rows, cols, 3) or (points, 3) array
            NumPy, CuPy or DLPack. No return is NaN, infinity, a masked point or (0, 0, 0).
        scale : float
            Millimetres per unit of `xyz`.
        viewpoint : (3,) or (4, 4) array, optional
            The sensor's position or pose in the cloud's own frame and unit. By default it is the origin, unless the
            grid shows that it was seen from elsewhere.
        camera : Pinhole, optional
            A (points, 3) cloud is projected with it, each pixel taking its nearest point. Without one, such a cloud is
            put back on a grid at its own density, or refused if it was not seen from one place.
        pose : (4, 4) array or path, optional
            The rigid transform, in millimetres, from the cloud's frame to the frame in which results are
            wanted, such as a robot's. It may be a text, JSON or NPY file.

        Examples
        --------
        >>> row, col = np.mgrid[:48, :64]
        >>> wall = np.dstack([(col - 32) / 100, (row - 24) / 100, np.ones((48, 64))])  # in metres
        >>> RangeImage.from_points(wall, scale=1000).projection.fx
        100.0
        """
        scale = positive(scale, "the scale")
        sensor = None if viewpoint is None else as_viewpoint(viewpoint)
        samples, projection, own_pose = clouds.to_grid(xyz, scale, sensor, None if camera is None else _pinhole(camera))
        return cls(samples, scale, projection, _followed_by(own_pose, pose))

    def __repr__(self) -> str:
        return f"<RangeImage {self.shape[1]} x {self.shape[0]}, {self.projection}>"

    def __getstate__(self) -> dict[str, Any]:
        """Without `points` and `valid`, which are many times the size of the samples and are quickly made again."""
        return {name: value for name, value in vars(self).items() if name not in ("points", "valid")}

    @property
    def shape(self) -> tuple[int, int]:
        return self.samples.shape[0], self.samples.shape[1]

    @property
    def sample_bounds(self) -> tuple[float, float]:
        """A sample is a return when it lies strictly between these."""
        lowest = 0.0 if self.projection.central else -np.inf
        return lowest, float(_SATURATED) if self.samples.dtype == np.uint16 else np.inf

    @lazy
    def valid(self) -> Array:
        """(rows, cols) bool."""
        samples, (lowest, highest) = to_host(self.samples), self.sample_bounds
        return (samples > lowest) & (samples < highest)

    @lazy
    def points(self) -> Array:
        """(rows, cols, 3) float64 millimetres in the input's frame, NaN where not valid."""
        return self.points_at(np.where(self.valid, to_host(self.samples), np.float64(np.nan)) * self.scale)

    def points_at(self, depth: Array) -> Array:
        """The points, in the input's frame, that lie at these depths (millimetres) on this image's rays."""
        rays, points = to_host(self.projection.rays(self.shape)), np.empty((*self.shape, 3))
        for band in row_bands(self.shape):
            local = rays[:, band].astype(float)
            local[0 if self.projection.central else 2 :] *= depth[band]
            placed = self.pose[:3, :3] @ local.reshape(3, -1) + self.pose[:3, 3:]  # a NaN spreads to all three
            points[band] = placed.T.reshape(-1, self.shape[1], 3)
        return points


def _followed_by(own_pose: Array, pose: PoseLike | None) -> Array:
    return own_pose if pose is None else as_pose(pose) @ own_pose


def _check_angles(lidar: Spherical, shape: tuple[int, ...]) -> None:
    """A fitted Spherical may be degenerate, so only one that a user gives is checked."""
    angles = (lidar.azimuth, lidar.azimuth_step, lidar.elevation, lidar.elevation_step)
    _, azimuth_step, elevation, elevation_step = (finite(angle, "an angle of the lidar") for angle in angles)
    beams, firings = shape[::-1] if lidar.transposed else shape
    turn, last_elevation = abs(azimuth_step) * firings, elevation + elevation_step * (beams - 1)
    if not (azimuth_step and elevation_step) or turn > _MOST_TURN or max(abs(elevation), abs(last_elevation)) > 180:
        raise InputError(
            f"over {shape[1]} x {shape[0]} pixels the lidar would turn {turn:g} degrees, at elevations from "
            f"{elevation:g} to {last_elevation:g}; give its angles in degrees, with the steps for this resolution"
        )


def _pinhole(camera: Any) -> Pinhole:
    if not isinstance(camera, Pinhole):
        raise InputError(f"the camera is {camera!r}; give gpurange.Pinhole(fx, fy, cx, cy)")
    return camera


def _reference_height(heights: Array, reach: float) -> float:
    """The level that depths are measured from. Taken at a wild height, it would leave the others no float32 digits."""
    top = _highest(heights)
    if abs(top) <= reach:
        return top
    heights = to_host(heights)
    usual = _highest(heights[heights <= np.nanmedian(heights) + reach])
    return min(top, usual, key=abs)  # most of the map may be a negative code


def _highest(values: Array) -> float:
    """The greatest number, or 0 if there is none."""
    xp = namespace(values)  # CuPy's `fmax` cannot reduce, and its `nanmax` warns if there is no number
    top = float(np.fmax.reduce(values, axis=None) if xp is np else xp.fmax(values, -np.inf).max())
    return top if np.isfinite(top) else 0.0
