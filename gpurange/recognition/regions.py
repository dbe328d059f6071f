"""A set of a scan's pixels, held as a mask over the smallest window that it needs."""

from typing import NamedTuple

import numpy as np

from gpurange_kernels.runtime.language import Array


class Region(NamedTuple):
    """Some pixels of a frame, held as a mask over a window."""

    frame: tuple[int, int]
    window: tuple[slice, slice]
    mask: Array

    @classmethod
    def around(cls, frame: tuple[int, int], corner: tuple[int, int], mask: Array) -> "Region":
        """The pixels of a mask whose first lies at `corner`, in the smallest window that holds them."""
        rows, cols = (np.flatnonzero(mask.any(axis))[[0, -1]].tolist() for axis in (1, 0))
        window = (
            slice(corner[0] + rows[0], corner[0] + rows[1] + 1),
            slice(corner[1] + cols[0], corner[1] + cols[1] + 1),
        )
        return cls(frame, window, mask[rows[0] : rows[1] + 1, cols[0] : cols[1] + 1])

    def union(self, other: "Region") -> "Region":
        rows, cols = (
            slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(self.window, other.window, strict=True)
        )
        return Region(self.frame, (rows, cols), mask_in(self, (rows, cols)) | mask_in(other, (rows, cols)))

    @property
    def corner(self) -> tuple[int, int]:
        return self.window[0].start, self.window[1].start

    @property
    def at_edge(self) -> bool:
        return any(side.start == 0 or side.stop == length for side, length in zip(self.window, self.frame, strict=True))


def mask_in(region: Region, box: tuple[slice, slice]) -> Array:
    """A region's mask in another box of its frame."""
    mask = np.zeros([side.stop - side.start for side in box], bool)
    source, target = [], []
    for own, other in zip(region.window, box, strict=True):
        start = max(own.start, other.start)
        stop = max(min(own.stop, other.stop), start)
        source.append(slice(start - own.start, stop - own.start))
        target.append(slice(start - other.start, stop - other.start))
    mask[*target] = region.mask[*source]
    return mask
