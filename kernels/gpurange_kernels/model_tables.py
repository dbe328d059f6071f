"""The surfaces of taught parts as kernels read them: oriented samples, and a grid that names the nearest one."""

from typing import Annotated, NamedTuple

from gpurange_kernels.runtime.language import Array, Vector, f32, i32
from gpurange_kernels.runtime.records import Axes
from gpurange_kernels.vectors import minus, times

UNSEEN = 1 << 15
"""Added to a grid cell that the sample scans, from which the model was made, could not see into."""
GRID_MARGIN = 4
"""Cells between a model's bounding box and its grid's."""


class OrientedPoint(NamedTuple):
    point: Vector
    normal: Vector


OrientedPoints = Annotated[Array, Axes("points", OrientedPoint)]


class ModelLayout(NamedTuple):
    first_sample: int
    samples: int
    first_cell: int
    cells: tuple[int, int, int]
    """Of the grid, along x, y and z."""
    partial: int
    """1 for a model made from sample scans, whose grid has UNSEEN cells."""


class ModelGeometry(NamedTuple):
    """Millimetres, in the model's frame."""

    corner: Vector
    """The grid's least."""
    cell: float
    radius: float
    error: float
    """How far the model may lie from the part's true surface."""
    markers: tuple[Vector, Vector]
    """Two unit vectors that fix its orientation. One that a continuous symmetry would move is zero."""


class Surfaces(NamedTuple):
    """Models end to end, and after them a coarse copy of each, which is small enough to stay in the cache."""

    layout: Annotated[Array, Axes("models", ModelLayout)]
    geometry: Annotated[Array, Axes("models", ModelGeometry)]
    samples: OrientedPoints
    grid: Annotated[Array, Axes("cells")]
    """uint16: each cell's nearest sample, numbered within its model, perhaps plus UNSEEN."""


def clamped_index(offset: float, count: int) -> int:
    return i32(min(max(offset, 0.0), f32(count - 1)))


def grid_cell(layout: ModelLayout, geometry: ModelGeometry, point: Vector) -> int:
    """The place in `Surfaces.grid` of a point, or of the nearest point that the model's grid covers."""
    x, y, z = times(minus(point, geometry.corner), 1.0 / geometry.cell)
    column = clamped_index(x, layout.cells[0]) * layout.cells[1] + clamped_index(y, layout.cells[1])
    return i32(layout.first_cell + column * layout.cells[2] + clamped_index(z, layout.cells[2]))
