"""A batch of range images on a device, and the images that the stages derive from it, each when first needed."""

import itertools
from collections.abc import Sequence
from typing import cast

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.config import Config
from gpurange.geometry.projections import Orthographic, Pinhole, Projection
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.image import RangeImage
from gpurange.segmentation import stages
from gpurange.segmentation.background import remove_background
from gpurange.segmentation.grid import padded
from gpurange.segmentation.noise import Noise
from gpurange.segmentation.resolution import Resolution, Survey, binned, halved, survey, survey_enlarged, survey_sparse
from gpurange_kernels import face_sums, points
from gpurange_kernels.grid import Grid
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.runtime import memory
from gpurange_kernels.runtime.device import Device, to_host
from gpurange_kernels.runtime.language import MARGIN, Array
from gpurange_kernels.runtime.records import width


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
        """Once they are segmented: (frames, rows, cols) face labels on the device, with no margin."""
        self.most_faces = 0

    def subset(self, chosen: Sequence[bool]) -> "Frames":
        part = Frames(list(itertools.compress(self.images, chosen)), self.config, self.device, self.background)
        vars(part)["surveys"] = list(itertools.compress(self.surveys, chosen))
        return part

    def crop(self, image: Array) -> Array:
        """A view of a device image without its margin."""
        rows, cols = self.images[0].shape
        return image[..., MARGIN : MARGIN + rows, MARGIN : MARGIN + cols]

    @lazy
    def rays(self) -> Array:
        return self._rays(halve=False)

    @lazy
    def depth(self) -> Array:
        """Millimetres, NaN where there is no return, and on the background if there is a scan of it."""
        if self.background is not None:
            remove_background(self.device, self._scanned, self._load([self.background]), self.noise, self.config)
        return self._scanned

    @lazy
    def _scanned(self) -> Array:
        return self._load(self.images)

    @lazy
    def surveys(self) -> list[Survey]:
        """On the host: each frame's noise and working resolution, from before any background is removed."""
        storages = np.array([(image.scale, image.samples.dtype == np.uint16) for image in self.images], np.float32)
        unknown = self.device.empty((len(self.images), width(NoiseModel)), np.float32)
        grid = Grid(self._scanned, self.rays, self.central, unknown, self.images[0].shape)
        found = survey(self.device, grid, storages)
        for f, first in enumerate(found):
            if first.spacing == first.enlargement == (1, 1):
                continue
            rays = self.rays[f : f + 1] if len(self.rays) > 1 else self.rays
            alone = grid._replace(depth=grid.depth[f : f + 1], rays=rays)
            survey_again = survey_enlarged if first.spacing == (1, 1) else survey_sparse
            found[f] = survey_again(self.device, alone, first, storages[f : f + 1])
        return found

    @lazy
    def resolutions(self) -> list[Resolution]:
        return [Resolution.of(found) for found in self.surveys]

    @lazy
    def noise(self) -> Array:
        """A `NoiseModel` for each frame, on the device."""
        return self._noise_tables[0]

    @lazy
    def _noise_tables(self) -> Array:
        """Those of the scan and of the working grid, which are uploaded together."""
        tables = self.noise_models, [found.working_noise for found in self.surveys]
        return self.device.upload(np.array(tables, np.float32))

    @property
    def noise_models(self) -> list[NoiseModel]:
        return [found.noise for found in self.surveys]

    @lazy
    def grid(self) -> Grid:
        return Grid(self.depth, self.rays, self.central, self.noise, self.images[0].shape)

    @property
    def working_grid(self) -> Grid:
        """The scan at the frames' working resolution, if they have the same."""
        resolution = self.resolutions[0]
        if resolution.bin_size == (1, 1):
            return self.grid
        if resolution.bin_size == (2, 2) and not resolution.sparse:
            return halved(self.device, self.grid, self._rays(halve=True), self._noise_tables[1])
        return binned(self.device, self.grid, resolution, self._noise_tables[1])

    @lazy
    def host_labels(self) -> Array:
        """`labels` on the host, as int32. From a GPU they come as `compact_labels`."""
        return self.labels if isinstance(self.labels, np.ndarray) else memory.copy(self.compact_labels, np.int32)

    @lazy
    def compact_labels(self) -> Array:
        """`labels` on the host, in one byte a pixel if no frame has too many faces for that."""
        return self.device.download(self._narrowed_labels())

    def download_with_labels(self, array: Array) -> Array:
        """Download another array of the device. `host_labels` come in the same wait, unless they are here already."""
        if isinstance(self.labels, np.ndarray) or "compact_labels" in vars(self):
            return self.device.download(array)
        array, vars(self)["compact_labels"] = self.device.download_all(array, self._narrowed_labels())
        return array

    def _narrowed_labels(self) -> Array:
        labels = cast(Array, self.labels)
        if self.most_faces > np.iinfo(np.uint8).max:
            return labels
        narrow = self.device.empty(labels.shape, np.uint8)
        self.device.run(face_sums.narrow_labels, labels, narrow)
        return narrow

    @lazy
    def smoothed(self) -> Array:
        return stages.smooth(self.device, self.depth, self.config.smoothing_passes)

    @lazy
    def jumps(self) -> Array:
        """uint8, 1 on either side of a jump edge."""
        return stages.find_jumps(self.device, self.smoothed, self.noise)

    @lazy
    def points(self) -> Array:
        """Those of `smoothed`."""
        return stages.unproject(self.device, self.smoothed, self.rays, self.central)

    @lazy
    def normals(self) -> Array:
        return stages.fit_normals(self.device, self.smoothed, self.points, self.jumps, self.central)

    def noise_of(self, index: int) -> Noise:
        return Noise.of(self.surveys[index].noise)

    def _rays(self, halve: bool) -> Array:
        shape = self.images[0].shape
        if len(set(self._projections)) == 1:
            return _device_rays(self._projections[0], shape, halve, self.device)
        with self.device.current():
            return self.device.xp.concatenate([_device_rays(p, shape, halve, self.device) for p in self._projections])

    def _load(self, images: Sequence[RangeImage]) -> Array:
        depth = self.device.empty((len(images), *self.shape[1:]), np.float32)
        for index, image in enumerate(images):
            samples = self.device.upload(image.samples)
            self.device.run(points.load_depth, samples, float(image.scale), *image.sample_bounds, index, depth)
        return depth


def is_separable(projection: Projection) -> bool:
    """Whether a ray's x follows from its column alone, and its y from its row."""
    return isinstance(projection, Orthographic) or (isinstance(projection, Pinhole) and not projection.distorted)


@cached_per_sensor
def _device_rays(projection: Projection, shape: tuple[int, int], halve: bool, device: Device) -> Array:
    """As kernels take them; with `halve`, the mean ray of each 2 x 2 pixels."""
    rows, cols = size = (shape[0] // 2, shape[1] // 2) if halve else shape

    def at_size(rays: Array, axes: tuple[int, ...]) -> Array:
        for axis in axes if halve else ():
            even = np.arange(0, rays.shape[axis] - 1, 2)
            rays = 0.5 * (rays.take(even, axis) + rays.take(even + 1, axis))
        return rays

    if is_separable(projection):
        terms = np.zeros((1, 3, 2, max(padded(size))), np.float32)
        terms[0, ::2, 0, MARGIN : MARGIN + cols] = at_size(projection.rays((1, shape[1])), (2,))[::2, 0]
        terms[0, 1, 1, MARGIN : MARGIN + rows] = at_size(projection.rays((shape[0], 1)), (1,))[1, :, 0]
        return device.upload_shared(terms)
    rays = np.zeros((1, 3, *padded(size)), np.float32)
    rays[0, :, MARGIN : MARGIN + rows, MARGIN : MARGIN + cols] = at_size(to_host(projection.rays(shape)), (2, 1))
    return device.upload_shared(rays)
