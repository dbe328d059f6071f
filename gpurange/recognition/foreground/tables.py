"""The supports of a batch as one set of tables, which the host fills and the kernels read."""

import math
from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.relief import Relief
from gpurange.recognition.foreground.support import Surface
from gpurange_kernels.foreground import (
    Clearances,
    FrameSupport,
    FrameSupports,
    Grids,
    Level,
    Plane,
    Row,
    Rows,
    Sections,
)
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import width


class TableSizes(NamedTuple):
    frames: int
    pixels: tuple[int, int]
    samples: tuple[int, int]
    """Rows and columns."""
    labels: int
    """One more than the most faces in a frame."""

    def shapes(self) -> list[tuple[int, ...]]:
        """Those of the fields of `SupportTables`."""
        rows, cols = self.pixels
        one_frame = [(width(FrameSupport),), (width(Level), *self.samples), (cols,), (width(Row), rows), (self.labels,)]
        return [(self.frames, *shape) for shape in one_frame]


class SupportTables(NamedTuple):
    """Views of one float32 array, so that they reach the device in one copy."""

    frames: FrameSupports
    grids: Grids
    """The relief: at each sample, the height of the waves, and the roughness."""
    sections: Sections
    rows: Rows
    clearances: Clearances

    @classmethod
    def within(cls, numbers: Array, shapes: list[tuple[int, ...]]) -> "SupportTables":
        """`numbers` is on the host or a device, and holds the tables end to end."""
        views, start = [], 0
        for shape in shapes:
            stop = start + math.prod(shape)
            views.append(numbers[start:stop].reshape(shape))
            start = stop
        return cls(*views)


def store_surface(surface: Surface, tables: SupportTables, f: int) -> None:
    tables.frames[f].plane = surface.plane
    for x in range(len(surface.section)):
        tables.sections[f, x] = surface.section[x]
    for y in range(len(surface.offsets)):
        tables.rows[f, y] = Row(surface.offsets[y], surface.shake[y])
    for i in range(surface.relief.waves.shape[0]):
        for j in range(surface.relief.waves.shape[1]):
            tables.grids[f, i, j] = Level(surface.relief.waves[i, j], surface.relief.roughness[i, j])


def both_fields(table: Array) -> tuple[Array, Array]:
    """Of one frame's `Row`s or `Level`s. Unlike plain unpacking, this lets Numba see that each is contiguous."""
    return table[0], table[1]


def stored_surface(tables: SupportTables, f: int, level: Array) -> Surface:
    """The reverse of `store_surface`, without the standing faces. `level` becomes the relief's."""
    (x, y, z), offset = tables.frames[f].plane
    plane = Plane((np.float64(x), np.float64(y), np.float64(z)), np.float64(offset))
    (waves, roughness), (offsets, shake) = both_fields(tables.grids[f]), both_fields(tables.rows[f])
    return Surface(plane, tables.sections[f], offsets, shake, Relief(waves, roughness, level, np.zeros(0, np.bool_)))
