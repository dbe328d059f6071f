"""A library's CAD models as inspection needs them. All of this is made once for a library, not for each scan.

A library keeps the CAD mesh as it is, or a close simplification above 300,000 triangles. One that 0.1.0 saved has only
recognition's simplified mesh. That mesh's error is added to the tolerance, and a tighter check needs its `nominal`.
"""

import math
import weakref
from collections.abc import Sequence

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.rasterizer import Rasterizer, starts_of
from gpurange.geometry.topology import Topology
from gpurange.inspection import parameters
from gpurange.recognition.library import Library
from gpurange.recognition.models import Model
from gpurange_kernels.nominal import Facet, Facets
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import pack_fields


class NominalShape:
    """The most exact geometry that a library has of one part, in the model's centred frame."""

    def __init__(self, model: Model) -> None:
        self.mesh = model.mesh if model.exact is None else model.exact
        self.error = model.error if model.exact is None and _seems_simplified(model.mesh) else 0.0
        """Millimetres by which `mesh` may depart from the CAD file's."""
        self.samples, self._largest_chord_error = model.samples, model.error

    @staticmethod
    def of(model: Model) -> "NominalShape":
        if model not in _shapes:
            _shapes.setdefault(model, NominalShape(model))
        return _shapes[model]

    @lazy
    def topology(self) -> Topology:
        return Topology(self.mesh)

    @lazy
    def chord_errors(self) -> Array:
        """For each triangle, how far a round part may bulge from the flat facets that its CAD file draws it with.

        A chord of width w whose neighbour is turned by the angle a lies up to w * a / 8 from the arc.
        """
        topology, errors = self.topology, np.zeros(len(self.mesh.triangles))
        smooth = topology.bends < math.radians(parameters.SMOOTH_BEND)
        widths = topology.areas[topology.pairs[smooth]].min(1) * 2 / topology.edge_lengths[smooth]
        np.maximum.at(errors, topology.pairs[smooth].ravel(), np.repeat(widths * topology.bends[smooth] / 8, 2))
        return np.minimum(errors, self._largest_chord_error)


def _seems_simplified(mesh: Mesh) -> bool:
    """Release 0.1.0 kept only one mesh. If it simplified that, it was to 2000 triangles times a power of two."""
    doublings = math.log2(len(mesh.triangles) / 2000)
    return abs(doublings - max(round(doublings), 0)) < 0.02


_shapes: weakref.WeakKeyDictionary[Model, NominalShape] = weakref.WeakKeyDictionary()


class NominalTables:
    """A library's CAD meshes on a device: first the simplified mesh of each model, and then the exact one of each."""

    def __init__(self, models: Sequence[Model], device: Device) -> None:
        self.device, self._rows = device, {model: row for row, model in enumerate(models)}
        shapes = [NominalShape.of(model) for model in models]
        meshes = [model.mesh for model in models] + [shape.mesh for shape in shapes]
        chord_errors = [0.0] * len(models) + [shape.chord_errors for shape in shapes]
        self.rasterizer = Rasterizer(meshes, device, from_outside=True)
        self.facets = Facets(
            first=device.upload_shared(starts_of(np.array([len(mesh.triangles) for mesh in meshes])).astype(np.int32)),
            table=device.upload_shared(np.concatenate(list(map(_facet_table, meshes, chord_errors)))),
        )

    @staticmethod
    def of(library: Library, device: Device) -> "NominalTables":
        key = NominalTables, device
        if key not in library.derived:  # two threads may both build one; either will do
            models = [model for known in library.objects for model in known.models if model.sample is None]
            library.derived[key] = NominalTables(models, device)
        return library.derived[key]

    def mesh_rows(self, models: Sequence[Model], *, exact: bool) -> Array:
        """Where these models' simplified or exact meshes are in the rasteriser and in `facets`."""
        return np.array([self._rows[model] for model in models]) + exact * len(self._rows)


def _facet_table(mesh: Mesh, chord_errors: Array | float) -> Array:
    offsets = np.vecdot(mesh.normals, mesh.vertices[mesh.triangles[:, 0]])
    return pack_fields(Facet, np.float32, normal=mesh.normals, offset=offsets, chord_error=chord_errors)
