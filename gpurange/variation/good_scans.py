"""What is kept of a part's good scans: a height map of each, and the limits that were learnt from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import ndimage

from gpurange.common.lazy import lazy
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.rasterizer import Rasterizer, Screen
from gpurange.variation.part_scan import PartScan
from gpurange_kernels.anomaly import Measures
from gpurange_kernels.height_maps import HeightMaps
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_LEVELS_PER_CELL = 128  # finer than any sensor's noise; more would only make the file larger
_HIGHEST_LEVEL = 65_535
_GUESSED_NOISE = 0.1  # pixel pitches, until it is measured
_SPARE_CELLS = 4  # round the largest silhouette


@dataclass(frozen=True, eq=False, repr=False)
class GoodScans:
    """Each scan as a height map along its own line of sight, in the frame of its `PartScan.centring`."""

    levels: Array
    """(scans, rows, cols) uint16. 0 is off the part."""
    corner: Array
    """The point of the first row and column at level 0, in millimetres."""
    cell: float
    """Millimetres from one row or column to the next."""
    level: float
    """Millimetres from one level to the next."""
    pitch: float
    """Of the sensor's pixels on the part, in millimetres."""
    noise: float
    """The standard deviation of the relief that good scans leave unexplained in each other, in millimetres."""
    limits: Measures
    models: Array
    """For each scan, `Placement.model`; or -1 where references are chosen without poses."""
    from_models: Array
    """(scans, 4, 4), from that model's frame to the map's."""

    def __len__(self) -> int:
        return len(self.levels)

    def __reduce__(self) -> tuple[Any, ...]:
        return GoodScans, tuple(getattr(self, field.name) for field in fields(self))  # not what is derived

    @classmethod
    def of(cls, scans: Sequence[PartScan], device: Device) -> "GoodScans":
        """With a guess at the noise, limits of 1 and no poses."""
        pitch = float(np.median([scan.pitch for scan in scans]))
        cell = max(float(np.median([min(scan.pitches) for scan in scans])), pitch / 2)
        bounds = np.array([(points.min(0), points.max(0)) for points in (scan.centred(scan.points) for scan in scans)])
        corner, far = bounds[:, 0].min(0) - _SPARE_CELLS * cell, bounds[:, 1].max(0) + _SPARE_CELLS * cell
        cols, rows, _ = np.ceil((far - corner) / cell).astype(int).tolist()
        level = max(cell / _LEVELS_PER_CELL, float(far[2] - corner[2]) / _HIGHEST_LEVEL)
        screen = Screen(False, 1 / cell, 1 / cell, -corner[0] / cell, -corner[1] / cell, (rows, cols))
        levels = np.zeros((len(scans), rows, cols), np.uint16)
        for scan, stored in zip(scans, levels, strict=True):
            rasterizer = Rasterizer([_surface(scan)], device)
            (depth,) = rasterizer.depths(rasterizer.draw(np.zeros(1, int), np.eye(4)[None], screen))
            stored[np.isfinite(depth)] = np.rint((depth[np.isfinite(depth)] - corner[2]) / level)
        return cls(
            levels,
            corner,
            cell,
            level,
            pitch,
            noise=_GUESSED_NOISE * pitch,
            limits=Measures(1.0, 1.0, 1.0, 1.0),
            models=np.full(len(scans), -1),
            from_models=np.tile(np.eye(4), (len(scans), 1, 1)),
        )

    def with_same_maps(self, **changes: Any) -> "GoodScans":
        """A copy that shares the tables which follow from the maps alone."""
        changed = replace(self, **changes)
        vars(changed).update(depths=self.depths, outside=self.outside, derived=self.derived)
        return changed

    def points(self, index: int) -> Array:
        """(n, 3): one map's, in millimetres."""
        rows, cols = np.nonzero(self.levels[index])
        steps = np.column_stack([cols, rows, self.levels[index, rows, cols]])
        return self.corner + steps * (self.cell, self.cell, self.level)

    @lazy
    def depths(self) -> HeightMaps:
        """float32, in cells."""
        return self.levels * np.float32(self.level / self.cell)

    @lazy
    def areas(self) -> Array:
        """Of the silhouettes, in square millimetres."""
        return np.count_nonzero(self.levels, (1, 2)) * self.cell**2

    @lazy
    def outside(self) -> Array:
        """(scans, rows, cols) float32: how many cells each cell lies beyond the silhouette; negative within it."""
        distance = ndimage.distance_transform_edt
        return np.array([np.where(on, 0.5 - distance(on), distance(~on) - 0.5) for on in self.levels > 0], np.float32)

    @lazy
    def derived(self) -> dict[Any, Any]:
        """Tables that other modules build from the maps, kept for as long as they are."""
        return {}

    def on(self, device: Device) -> HeightMaps:
        if device not in self.derived:
            self.derived[device] = device.upload_shared(self.depths)
        return self.derived[device]


def _surface(scan: PartScan) -> Mesh:
    """Two triangles for each square of the part's pixels."""
    index = np.where(scan.inside, scan.inside.cumsum().reshape(scan.inside.shape) - 1, -1)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[:-1, 1:], index[1:, 1:]
    triangles = np.concatenate([np.stack(corners, 2).reshape(-1, 3) for corners in ((a, b, c), (c, b, d))])
    return Mesh(scan.centred(scan.points), triangles[(triangles >= 0).all(1)])
