"""All the models of a library, end to end as the kernels and the host stages take them."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.rasterizer import Rasterizer, starts_of
from gpurange.recognition.models import Model
from gpurange.recognition.ppf import upload_pairs
from gpurange.recognition.ragged import Ragged
from gpurange.recognition.resting_poses import RestTable, rest_table
from gpurange.recognition.symmetry import SymmetryTable
from gpurange_kernels.model_tables import UNSEEN, ModelGeometry, ModelLayout, Surfaces
from gpurange_kernels.ppf import PairTables
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, pack_fields


class Floor(NamedTuple):
    """The plane `up · x = offset` on which a resting pose lies, in the model's frame."""

    up: Vector
    offset: float
    height: float
    """Of the model above it."""


Floors = Annotated[Array, Axes("rests", Floor)]


class ModelTables:
    """Any thread may use them."""

    def __init__(self, models: Sequence[Model], device: Device) -> None:
        self.models, self.device = models, device
        self.surfaces = _surfaces([*models, *map(_coarse, models)])
        """On the host."""
        self.device_surfaces = Surfaces(*map(device.upload_shared, self.surfaces))
        self.centres = np.array([model.centre for model in models], float)
        self.rasterizer = Rasterizer([model.mesh for model in models], device, from_outside=True)

    @lazy
    def pairs(self) -> PairTables:
        return upload_pairs([model.pairs for model in self.models], self.device)

    @lazy
    def rests(self) -> RestTable:
        return rest_table(self.models)

    @lazy
    def extremes(self) -> Array:
        """(models, n, 3): each model's `extremes`, repeated to one length."""
        return _padded([model.extremes for model in self.models])

    @lazy
    def symmetries(self) -> Array:
        """(models, n, 3, 3), likewise."""
        return _padded([model.symmetries for model in self.models])

    @lazy
    def symmetry_table(self) -> SymmetryTable:
        """Unlike `symmetries`, it holds a continuous symmetry as its axis."""
        return SymmetryTable.of([model.symmetry for model in self.models])

    @lazy
    def floors(self) -> Ragged:
        """For each model and resting pose, a row of `Floor`."""
        rests = [model.rests for model in self.models]
        rows = [np.column_stack([r["up"], np.vecdot(r["up"], r["middle"]), r["size"][:, 0]]) for r in rests]
        return Ragged.of(rows, float)

    @lazy
    def view_areas(self) -> Array:
        """The models' mean projected areas, in order of size."""
        return np.sort([model.view_area for model in self.models])

    @lazy
    def typical_view_area(self) -> float:
        return self.view_areas.item(len(self.view_areas) // 2)

    def prepare(self) -> None:
        """Build what is otherwise built when it is first needed."""
        _ = self.pairs, self.rests, self.extremes, self.symmetries, self.symmetry_table, self.floors, self.view_areas
        _ = [model.fine_spins for model in self.models]


def _surfaces(models: Sequence[Model]) -> Surfaces:
    samples, cells = np.array([(len(model.samples), model.grid.size) for model in models]).T
    layout = pack_fields(
        ModelLayout,
        np.int32,
        first_sample=starts_of(samples),
        samples=samples,
        first_cell=starts_of(cells),
        cells=[model.grid.shape for model in models],
        partial=[model.sample is not None for model in models],
    )
    geometry = pack_fields(
        ModelGeometry,
        np.float32,
        corner=[model.corner for model in models],
        cell=[model.cell for model in models],
        radius=[model.radius for model in models],
        error=[model.error for model in models],
        markers=[_markers(model) for model in models],
    )
    all_samples = np.concatenate([model.samples for model in models])
    return Surfaces(layout, geometry, all_samples, np.concatenate([model.grid.ravel() for model in models]))


def _coarse(model: Model) -> Model:
    """With the middle one of each 3 x 3 x 3 cells of its grid, and only the samples that those name."""
    grid = model.grid[1::3, 1::3, 1::3] % UNSEEN
    kept, renumbered = np.unique(grid, return_inverse=True)
    coarse_grid = renumbered.reshape(grid.shape).astype(np.uint16)
    return dataclasses.replace(model, samples=model.samples[kept], grid=coarse_grid, cell=3 * model.cell)


def _markers(model: Model) -> Array:
    axes = model.symmetry.axes
    return np.eye(3)[:2] if not len(axes) else np.array([axes[0] * (len(axes) == 1), np.zeros(3)])


def _padded(tables: Sequence[Array]) -> Array:
    longest = max(map(len, tables))
    return np.array([np.resize(table, (longest, *table.shape[1:])) for table in tables], np.float32)
