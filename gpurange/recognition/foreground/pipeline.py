"""The foreground of each scan, as the later stages see it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.ray_cache import cached_per_sensor
from gpurange.recognition.box import Box
from gpurange.recognition.foreground.batch import DividedScan, divide_batch
from gpurange.recognition.foreground.fitting import supports_under
from gpurange.recognition.foreground.parameters import LEAST_FIXTURE_SHARE, SUPPORT_SAMPLES, WALL_ZONE
from gpurange.recognition.foreground.regions import View
from gpurange.recognition.foreground.stored_depths import StoredDepths
from gpurange.recognition.foreground.support import Support
from gpurange.recognition.regions import Region
from gpurange.segmentation.batches import batch_of
from gpurange.segmentation.scene import Scene
from gpurange_kernels.foreground import VOID
from gpurange_kernels.runtime.device import CPU, Device, to_host
from gpurange_kernels.runtime.language import MARGIN, Array

Index = tuple[slice | Array, ...]


def find_foreground(
    scenes: Sequence[Scene], device: Device = CPU, longest: float = math.inf, box: Box | None = None
) -> list["Foreground"]:
    """One Foreground for each scene.

    `longest` is the size of the largest known part, in millimetres; infinite if a rule file does not say. With a
    `box`, only objects in it are wanted.
    """
    foregrounds = [Foreground(scene, device, longest, box) for scene in scenes]
    batches = defaultdict(list)
    for foreground in foregrounds:
        batches[batch_of(foreground.scene)].append(foreground)
    for batch in batches.values():
        for one, divided in zip(batch, divide_batch([one.scene for one in batch], device, float(longest)), strict=True):
            one._divided = divided
            if math.isinf(longest):
                one._divided = _with_any_bin(one, divided)
    return foregrounds


def _with_any_bin(foreground: "Foreground", divided: DividedScan) -> DividedScan:
    """Where the parts' sizes are unknown, a bin is known by filling much of the view, and by holding smaller things."""
    largest = max(divided.regions, key=lambda region: region.mask.size, default=None)
    if largest is None or largest.mask.size < LEAST_FIXTURE_SHARE * math.prod(largest.frame):
        return divided
    longest = (1 - 2 * WALL_ZONE) * min(largest.mask.shape) * foreground.scene.noise.pitch
    (trial,) = divide_batch([foreground.scene], foreground.device, longest)
    return trial if trial.fixtures.is_a_loaded_bin else divided


class Foreground:
    """A scene, divided into objects and what they rest on. All is on the host, in millimetres, in the sensor's frame.

    Attributes
    ----------
    scene, image, device
        The faces, the scan, and where its kernels run.
    central : bool
        Whether a point is depth * ray.
    """

    def __init__(self, scene: Scene, device: Device = CPU, longest: float = math.inf, box: Box | None = None) -> None:
        self._longest, self.box = longest, box
        self.scene, self.device, self.image, self.central = scene, device, scene.image, scene.image.projection.central

    @lazy
    def _divided(self) -> DividedScan:
        """`find_foreground` sets this for a whole batch at once."""
        return divide_batch([self.scene], self.device, float(self._longest))[0]

    @property
    def has_background(self) -> bool:
        """Whether a support was seen, so that a gap in the returns is a dropout and not empty space."""
        if self._divided.outcome.has_support:
            return True
        return self.scene.background is not None and bool(self.scene.background.valid.any())

    @lazy
    def rays(self) -> Array:
        """(3, rows, cols)."""
        return _host_rays(self.image.projection, self.image.shape)

    @lazy
    def stored(self) -> StoredDepths:
        """The scan's depths, with their spikes and shake."""
        return StoredDepths.of(self.image)

    @property
    def shake(self) -> Array:
        """(rows,) float32 millimetres to add to the stored depths. They are 0 under a camera."""
        return self._divided.shake

    @property
    def padded_classes(self) -> Array:
        """`classes` with a margin, C-contiguous."""
        return self._divided.padded_classes

    @lazy
    def classes(self) -> Array:
        """(rows, cols) VOID, SUPPORT or OBJECT. A spike is VOID."""
        rows, cols = self.image.shape
        return self.padded_classes[MARGIN : MARGIN + rows, MARGIN : MARGIN + cols]

    @lazy
    def regions(self) -> list[Region]:
        """The sets of object pixels that stand apart, in reading order, less those that are far outside the box."""
        regions = self._divided.regions
        if self.box is None:
            return regions
        return [one for one in regions if self.box.meets(self._in_input_frame(self._points_of(one)), self._longest)]

    def is_wanted(self, region: Region, middle: Array | None) -> bool:
        """Whether an object's middle, in the sensor's frame, lies in the box.

        The middle of an unknown object is anywhere from that of its visible surface to halfway down to its support.
        """
        if self.box is None:
            return True
        if middle is not None:
            return self.box.meets(self._in_input_frame(middle[None]))
        points, support = self._points_of(region), self.support_near(region)
        seen = (points.min(0) + points.max(0)) / 2
        height = 0.0 if support is None else (points @ support.normal).max() - support.offset
        lowest = (
            seen if support is None else seen - (seen @ support.normal - support.offset - height / 2) * support.normal
        )
        return self.box.meets(self._in_input_frame(np.array([seen, lowest])))

    def _points_of(self, region: Region) -> Array:
        """(n, 3): at most a few thousand of a region's returns."""
        rows, cols = np.nonzero(region.mask & (self.classes[region.window] != VOID))
        every = len(rows) // SUPPORT_SAMPLES**2 + 1
        return self.points((rows[::every] + region.corner[0], cols[::every] + region.corner[1])).T

    def _in_input_frame(self, points: Array) -> Array:
        return points @ self.image.pose[:3, :3].T + self.image.pose[:3, 3]

    def depth(self, index: Index) -> Array:
        """Float32 depths at these pixels, without a profiler's shake. NaN where there is no return, or a spike."""
        depth = self.stored.values[index] * np.float32(self.stored.scale)
        if self._divided.outcome.shakes:
            depth += np.broadcast_to(self.shake[:, None], self.image.shape)[index]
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
        divided, (rows, cols) = self._divided, region.window
        for deck in divided.fixtures.decks:
            if deck.lies_under((rows.start + rows.stop) // 2, (cols.start + cols.stop) // 2):
                return deck.plane
        window = rows.start, rows.stop, cols.start, cols.stop
        if window not in divided.supports:
            (divided.supports[window],) = supports_under(divided.fits, np.array([(divided.frame, *window)]))
        return divided.supports[window]

    def on_edge(self, region: Region) -> int:
        """How many of its pixels lie on the edge of the view, which a rim with no returns brings inside the frame."""
        (rows, cols), mask, view = region.window, region.mask, self._divided.view
        if not self.has_background:  # a rim cannot then be told from empty space
            view = View(0, region.frame[0] - 1, 0, region.frame[1] - 1)
        reached = rows.start <= view.top, rows.stop > view.bottom, cols.start <= view.left, cols.stop > view.right
        if not any(reached):
            return 0
        return int(sum(map(np.count_nonzero, compress((mask[0], mask[-1], mask[:, 0], mask[:, -1]), reached))))


@cached_per_sensor
def _host_rays(projection: Any, shape: tuple[int, int]) -> Array:
    return np.ascontiguousarray(to_host(projection.rays(shape)))
