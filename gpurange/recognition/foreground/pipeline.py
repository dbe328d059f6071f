"""The foreground of a batch: fit each support on the host, classify the pixels on the device, and join the objects'."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.recognition.box import Box
from gpurange.recognition.foreground.background import prepare_background
from gpurange.recognition.foreground.classifying import classify
from gpurange.recognition.foreground.fitting import fit_support
from gpurange.recognition.foreground.regions import find_regions
from gpurange.recognition.foreground.samples import StoredDepths
from gpurange.recognition.foreground.support import Support, support_under
from gpurange.recognition.silhouettes import Region
from gpurange.segmentation.batches import batch_of
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import VOID
from gpurange_kernels.runtime.device import CPU, Device, to_host
from gpurange_kernels.runtime.language import MARGIN, Array

_MOST_POINTS = 4000
Index = tuple[slice | Array, ...]


def find_foreground(
    scenes: Sequence[Scene], device: Device = CPU, longest: float = math.inf, box: Box | None = None
) -> list["Foreground"]:
    """One Foreground for each scene.

    `longest` is the size of the largest known part, in millimetres. With a `box`, only objects in it are wanted.
    """
    foregrounds = [Foreground(scene, device, longest, box) for scene in scenes]
    _classify_all(foregrounds, device)
    return foregrounds


def _classify_all(foregrounds: Sequence["Foreground"], device: Device) -> None:
    """With one wait for the device."""
    batches = [list(batch) for _, batch in itertools.groupby(foregrounds, lambda one: batch_of(one.scene))]
    queued = [classify([one.scene for one in batch], [one._fit for one in batch], device) for batch in batches]
    arrays = device.download_all(*itertools.chain.from_iterable(queued))
    for batch, classes, counts in zip(batches, arrays[::2], arrays[1::2], strict=True):
        for one, *classified in zip(batch, classes, counts, strict=True):
            vars(one)["_classified"] = classified


class Foreground:
    """A scene, divided into objects and what they rest on. All is on the host, in millimetres, in the sensor's frame.

    Attributes
    ----------
    scene, image, device
        The faces, the scan, and where its kernels run.
    central, rays
        Whether a point is depth * ray, and the (3, rows, cols) rays.
    has_background : bool
        Whether a support was seen, so that a gap in the returns is a dropout and not empty space.
    """

    def __init__(self, scene: Scene, device: Device = CPU, longest: float = math.inf, box: Box | None = None) -> None:
        self._longest, self._box = longest, box
        self.scene, self.device, self.image = scene, device, scene.image
        self.central, self.rays = scene.image.projection.central, _host_rays(scene.image.projection, scene.image.shape)
        self._scan = StoredDepths.of(scene.image)
        empty = None if scene.background is None else prepare_background(scene.background, device).labels
        self._fit = fit_support(scene, self._scan, self.rays, float(longest), empty)
        surface = self._fit.surface
        self._shake = surface.shake if surface is not None and surface.shake.any() else None
        self.has_background = surface is not None or (scene.background is not None and scene.background.valid.any())

    @lazy
    def _classified(self) -> list[Array]:
        _classify_all([self], self.device)
        return self._classified

    @lazy
    def classes(self) -> Array:
        """(rows, cols) VOID, SUPPORT or OBJECT. A spike is VOID."""
        rows, cols = self.image.shape
        return self._classified[0][MARGIN : MARGIN + rows, MARGIN : MARGIN + cols]

    @lazy
    def regions(self) -> list[Region]:
        """The sets of object pixels that stand apart, in reading order, less those that are far outside the box."""
        classes, counts = self._classified
        regions = find_regions(classes, counts, self.scene.labels, self.scene.config.min_face_pixels)
        if self._box is None:
            return regions
        return [one for one in regions if self._box.meets(self._in_input_frame(self._points_of(one)), self._longest)]

    def is_wanted(self, region: Region, middle: Array | None) -> bool:
        """Whether an object's middle, in the sensor's frame, lies in the box.

        The middle of an unknown object is anywhere from that of its visible surface to halfway down to its support.
        """
        if self._box is None:
            return True
        if middle is not None:
            return self._box.meets(self._in_input_frame(middle[None]))
        points, support = self._points_of(region), self.support_near(region)
        seen = (points.min(0) + points.max(0)) / 2
        height = 0.0 if support is None else (points @ support.normal).max() - support.offset
        lowest = (
            seen if support is None else seen - (seen @ support.normal - support.offset - height / 2) * support.normal
        )
        return self._box.meets(self._in_input_frame(np.array([seen, lowest])))

    def _points_of(self, region: Region) -> Array:
        """(n, 3): at most a few thousand of a region's returns."""
        rows, cols = np.nonzero(region.mask & (self.classes[region.window] != VOID))
        every = len(rows) // _MOST_POINTS + 1
        return self.points((rows[::every] + region.corner[0], cols[::every] + region.corner[1])).T

    def _in_input_frame(self, points: Array) -> Array:
        return points @ self.image.pose[:3, :3].T + self.image.pose[:3, 3]

    def depth(self, index: Index) -> Array:
        """Float32 depths at these pixels, without a profiler's shake. NaN where there is no return, or a spike."""
        depth = self._scan.values[index] * np.float32(self._scan.scale)
        if self._shake is not None:
            depth += np.broadcast_to(self._shake[:, None], self.image.shape)[index]
        depth[self.classes[index] == VOID] = np.nan
        return depth

    def points(self, index: Index) -> Array:
        """(3, ...) float32: the points of `depth`."""
        depth = self.depth(index)
        points = self.rays[:, *index] * (depth if self.central else depth * 0 + 1)
        if not self.central:
            points[2] = depth
        return points

    def support_near(self, region: Region) -> Support | None:
        """The plane that a region would lie on, or None if none shows about it."""
        samples, surface, fixtures = self._fit
        rows, cols = region.window
        for deck in fixtures.decks:
            if deck.lies_under((rows.start + rows.stop) // 2, (cols.start + cols.stop) // 2):
                return deck.plane
        return (
            None if surface is None else support_under(surface, samples, (rows.start, rows.stop, cols.start, cols.stop))
        )

    def on_edge(self, region: Region) -> int:
        """How many of its pixels lie on the edge of the view, which a rim with no returns brings inside the frame."""
        count = 0
        for mask, side, (first, last) in zip((region.mask, region.mask.T), region.window, self._view, strict=True):
            count += np.count_nonzero(mask[0]) * (side.start <= first) + np.count_nonzero(mask[-1]) * (side.stop > last)
        return int(count)

    @lazy
    def _view(self) -> list[tuple[int, int]]:
        """The first and last row, and column. With no background, a rim cannot be told from empty space."""
        if not self.has_background:
            return [(0, length - 1) for length in self.image.shape]
        return [
            (_blank_lines(lines), len(lines) - 1 - _blank_lines(lines[::-1]))
            for lines in (self.classes, self.classes.T)
        ]


@cached_per_sensor
def _host_rays(projection: Any, shape: tuple[int, int]) -> Array:
    return np.ascontiguousarray(to_host(projection.rays(shape)))


def _blank_lines(classes: Array) -> int:
    return next((index for index, line in enumerate(classes) if line.any()), 0)
