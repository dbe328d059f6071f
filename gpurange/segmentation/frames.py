"""A batch of range images on a device, and the images that the stages derive from it, each when first needed."""

import itertools
from collections.abc import Sequence

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.config import Config
from gpurange.geometry.projections import Orthographic, Pinhole, Projection
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.image import RangeImage
from gpurange.segmentation import stages
from gpurange.segmentation.background import remove_background
from gpurange.segmentation.grid import measured, padded
from gpurange.segmentation.noise import Noise
from gpurange_kernels import points
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.roughness import Roughness
from gpurange_kernels.runtime.device import Device, to_host
from gpurange_kernels.runtime.language import MARGIN, Array


class Frames:
    """Images of one shape, with one kind of projection. Device images are (frames, [3,] rows, cols), with a margin."""

    def __init__(
        self, images: Sequence[RangeImage], config: Config, device: Device, background: RangeImage | None = None
    ) -> None:
        self.images, self.config, self.device, self.background = images, config, device, background
        self._projections: list[Projection] = [image.projection for image in images]
        self.central = images[0].projection.central
        self.shape = (len(images), *padded(images[0].shape))
        self.labels: Array | None = None
        """The faces' labels, without a margin, if segmenting has left them on the device."""

    def subset(self, chosen: Sequence[bool]) -> "Frames":
        return Frames(list(itertools.compress(self.images, chosen)), self.config, self.device, self.background)

    def crop(self, image: Array) -> Array:
        """A view of a device image without its margin."""
        rows, cols = self.images[0].shape
        return image[..., MARGIN : MARGIN + rows, MARGIN : MARGIN + cols]

    @lazy
    def rays(self) -> Array:
        shape = self.images[0].shape
        if len(set(self._projections)) == 1:
            return _device_rays(self._projections[0], shape, self.device)
        with self.device.current():
            return self.device.xp.concatenate([_device_rays(p, shape, self.device) for p in self._projections])

    @lazy
    def spacing(self) -> Array:
        """(frames,) the typical distance between neighbouring rays: the pixel pitch, at unit depth if central."""
        return self.device.upload(np.array([_spacing(p, self.images[0].shape) for p in self._projections], np.float32))

    @lazy
    def depth(self) -> Array:
        """Millimetres, NaN where there is no return, and on the background if there is a scan of it."""
        depth = self._load(self.images)
        if self.background is not None:
            rough = stages.measure_roughness(self.device, depth, self.spacing, self.central)
            remove_background(self.device, depth, self._load([self.background]), rough, self.config)
        return depth

    @lazy
    def roughness(self) -> Roughness:
        return stages.measure_roughness(self.device, self.depth, self.spacing, self.central)

    @lazy
    def grid(self) -> Grid:
        units = [image.scale * (image.samples.dtype == np.uint16) for image in self.images]
        return measured(self.device, self.depth, self.rays, self.central, self.images[0].shape, units)

    @lazy
    def noise_models(self) -> list[NoiseModel]:
        """On the host. This waits for the device."""
        return [NoiseModel(*row) for row in self.device.download(self.grid.noise)]

    @lazy
    def smoothed(self) -> Array:
        return stages.smooth(self.device, self.depth, self.config.smoothing_passes)

    @lazy
    def jumps(self) -> Array:
        """uint8, 1 on either side of a jump edge."""
        return stages.find_jumps(self.device, self.smoothed, self.roughness)

    @lazy
    def points(self) -> Array:
        """Those of `smoothed`."""
        return stages.unproject(self.device, self.smoothed, self.rays, self.central)

    @lazy
    def normals(self) -> Array:
        return stages.fit_normals(self.device, self.smoothed, self.points, self.jumps, self.central)

    def noise_of(self, index: int) -> Noise:
        return Noise.of(self.noise_models[index])

    def _load(self, images: Sequence[RangeImage]) -> Array:
        depth = self.device.full((len(images), *self.shape[1:]), np.nan, np.float32)
        for index, image in enumerate(images):
            samples = self.device.upload(image.samples)
            self.device.run(points.load_depth, samples, float(image.scale), *image.sample_bounds, index, depth)
        return depth


def is_separable(projection: Projection) -> bool:
    """Whether a ray's x follows from its column alone, and its y from its row."""
    return isinstance(projection, Orthographic) or (isinstance(projection, Pinhole) and not projection.distorted)


@cached_per_sensor
def _device_rays(projection: Projection, shape: tuple[int, int], device: Device) -> Array:
    if is_separable(projection):
        terms = np.zeros((1, 3, 2, max(padded(shape))), np.float32)
        terms[0, ::2, 0, MARGIN : MARGIN + shape[1]] = projection.rays((1, shape[1]))[::2, 0]
        terms[0, 1, 1, MARGIN : MARGIN + shape[0]] = projection.rays((shape[0], 1))[1, :, 0]
        return device.upload_shared(terms)
    rays = np.zeros((1, 3, *padded(shape)), np.float32)
    rays[0, :, MARGIN : MARGIN + shape[0], MARGIN : MARGIN + shape[1]] = to_host(projection.rays(shape))
    return device.upload_shared(rays)


@cached_per_sensor
def _spacing(projection: Projection, shape: tuple[int, int]) -> float:
    """The geometric mean of the median steps along the middle row and column."""
    rays = to_host(projection.rays(shape))
    lines = [line for line in (rays[:, shape[0] // 2], rays[:, :, shape[1] // 2]) if line.shape[1] > 1]
    steps = [np.median(np.linalg.norm(np.diff(line.astype(float)), axis=0)) for line in lines]
    return float(np.prod(steps) ** (1 / max(len(steps), 1)))
