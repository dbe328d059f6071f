"""Sample scans whose poses relative to each other are known, and the one Model that they make."""

import dataclasses
import math

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.meshes import Mesh
from gpurange.geometry.motions import frame_about, rigid
from gpurange.recognition.models import REST, Model, directions
from gpurange.recognition.teaching import parameters
from gpurange.recognition.teaching.modelling import simplified, surveyed_model
from gpurange.recognition.teaching.resting import rest_on
from gpurange.recognition.teaching.sample_scans import SampleView
from gpurange.recognition.teaching.surveying import Survey
from gpurange_kernels.model_tables import UNSEEN
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array

_OBLIQUE = 0.5  # the cosine of the views that sample a scan's surface


def transformed(motion: Array, points: Array) -> Array:
    """(n, 3) points after a 4 x 4 motion."""
    return points @ motion[:3, :3].T + motion[:3, 3]


class Assembly:
    """Its frame is that of its first scan's input. `variation` is how far good copies lie from each other, in mm."""

    def __init__(self, first: SampleView, variation: float, device: Device) -> None:
        self.variation, self.device = variation, device
        self.scans: dict[int, Array] = {}
        """By index, 4 x 4 from the sensor's frame of each of its scans, whether or not that added any surface."""
        self.views: list[SampleView] = []
        """Those that did."""
        self.motions: list[Array] = []
        """4 x 4, from each of the views to the assembly."""
        self._pieces: list[Mesh] = []
        self._floors: list[Array] = []
        self.add(first, first.to_input, np.ones(len(first.mesh.vertices), bool))

    def add(self, view: SampleView, motion: Array, new: Array | None) -> None:
        """Take a scan's way of lying, and the triangles that have one of the vertices marked `new`."""
        self.scans[view.index] = motion @ rigid(view.image.turn, (0, 0, 0))
        if (support := view.image.support) is not None:
            up = motion[:3, :3] @ support.normal
            if all(up @ floor[:3] < parameters.SAME_WAY for floor in self._floors):
                self._floors.append(np.append(up, support.offset + up @ motion[:3, 3]))
                vars(self).pop("model", None)
        if new is not None:
            vertices, triangles = transformed(motion, view.mesh.vertices), view.mesh.triangles
            middle, sight = vertices.mean(0), motion[:3, :3] @ view.sight
            piece = Mesh(vertices - middle, triangles[new[triangles].any(1)])
            survey = Survey(piece, directions(3, 0.9) @ frame_about(sight), self.device)
            piece = simplified(survey, parameters.SCAN_ERROR * view.image.tolerance)
            self._pieces.append(Mesh(piece.vertices + middle, piece.triangles))
            self.views.append(view)
            self.motions.append(motion)
            vars(self).pop("model", None)
            vars(self).pop("_surface", None)

    def sights(self) -> list[Array]:
        """The distinct directions from which its views were taken."""
        distinct: list[Array] = []
        for view, motion in zip(self.views, self.motions, strict=True):
            sight = motion[:3, :3] @ view.sight
            if all(sight @ other < parameters.SAME_WAY for other in distinct):
                distinct.append(sight)
        return distinct

    @lazy
    def model(self) -> Model:
        surface = self._surface
        floors = [np.append(floor[:3], floor[3] - floor[:3] @ surface.centre) for floor in self._floors]
        rests = np.concatenate([np.zeros(0, REST), *(rest_on(surface.mesh, floor) for floor in floors)])
        return dataclasses.replace(surface, rests=rests)

    @lazy
    def _surface(self) -> Model:
        firsts = np.cumsum([0, *(len(piece.vertices) for piece in self._pieces)])
        vertices = np.concatenate([piece.vertices for piece in self._pieces])
        triangles = np.concatenate(
            [piece.triangles + first for piece, first in zip(self._pieces, firsts, strict=False)]
        )
        centre, sights = (vertices.min(0) + vertices.max(0)) / 2, self.sights()
        around = directions(max(16 // len(sights), 6), _OBLIQUE)
        survey = Survey(
            Mesh(vertices - centre, triangles), np.vstack([around @ frame_about(s) for s in sights]), self.device
        )
        error = math.hypot(parameters.SCAN_ERROR * max(view.image.tolerance for view in self.views), self.variation)
        first, motion = self.views[0].wall_samples, self.motions[0]
        walls = np.hstack([transformed(motion, first[:, :3]) - centre, first[:, 3:] @ motion[:3, :3].T])
        model = surveyed_model(survey, centre, error, self.views[0].index, walls)

        cells = (np.indices(model.grid.shape).reshape(3, -1).T + 0.5) * model.cell + model.corner
        unseen = np.arange(len(cells))
        for view, motion in zip(self.views, self.motions, strict=True):
            points = transformed(np.linalg.solve(motion, rigid(np.eye(3), centre)), cells[unseen])
            unseen = unseen[view.clearance(points, model.cell) < -model.cell]
        grid = model.grid.copy()
        grid.flat[unseen] += UNSEEN
        return dataclasses.replace(model, grid=grid)
