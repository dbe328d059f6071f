"""Where to vote next: faces that no part explains yet, each with the sample points that may be of the same object."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition import parameters
from gpurange.recognition.region_image import CONVEX, FIRST_FACE, Borders, RegionImage
from gpurange.recognition.sample_points import Points, SamplePoints
from gpurange_kernels.ppf import PAIRED
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import dot, minus


class Seed(NamedTuple):
    faces: Array
    """Marks the seed's face, and those within two convex or smooth borders of it."""
    points: Points
    references: Array
    """Among `points`."""


class Seeder:
    """Large faces come first, and those near which the search has failed least often."""

    def __init__(self, image: RegionImage, samples: SamplePoints, view_areas: Array, diameter: float) -> None:
        """`view_areas` are the parts' projected areas in order of size, and `diameter` is a typical part's."""
        self._image, self._samples, self._diameter = image, samples, diameter
        smallest, self._typical, largest = view_areas[[0, len(view_areas) // 2, -1]] / image.cell**2
        self._least = max(parameters.SCRAP * smallest, image.fewest_cells)
        self._may_be_of_a_part = image.cells <= 20 * largest  # a larger face is a wall or a floor
        self._may_be_of_a_part[:FIRST_FACE] = False
        self._tries, self._visits = np.zeros(len(image.cells)), np.zeros(len(image.cells), int)

    def next_seeds(self, unexplained: Array, *, exhaustive: bool) -> list[Seed]:
        """`unexplained` marks the sample points that no part accounts for. There is about a seed a part's area and,
        if `exhaustive`, one more for each group of faces that has had none."""
        samples, cells = self._samples, self._image.cells
        every, some = (
            np.bincount(faces, minlength=len(cells)) for faces in (samples.faces, samples.faces[unexplained])
        )
        left = cells * some / np.maximum(every, 1)
        left[(left < cells / 4) & (left < self._least)] = 0
        priorities = np.where(self._may_be_of_a_part, np.minimum(left, self._typical) / 4**self._tries, 0)
        most, seeds = 2 + left[priorities > 0].sum() / self._typical, list[Seed]()
        while priorities[face := int(priorities.argmax())] > 0:
            if len(seeds) >= most and (self._visits[face] or not exhaustive):
                priorities[face] = 0
                continue
            faces = _convex_neighbours(self._image.borders, face, left)
            priorities[faces] = 0
            if left[faces].sum() >= self._least:
                tries = int(self._tries[face] * 2)
                foreign = parameters.FOREIGN_WEIGHTS[(self._visits[face] + (left[faces].sum() > self._typical / 2)) % 2]
                points, references = _neighbourhood(samples, unexplained, faces, face, tries, self._diameter, foreign)
                # A large neighbour may be another object after all, so it keeps its own turn.
                covered = faces & (left < self._typical / 4)
                covered[face] = True
                self._visits[covered] += 1
                self._tries[covered] += 0.5
                self._tries[face] += 0.5
                seeds += [Seed(faces, points, references)] if len(references) else []
        return seeds


@host
def _convex_neighbours(borders: Borders, face: int, left: Array) -> Array:
    steps = np.full(len(left), 3)
    steps[face] = 0
    for step in range(2):
        for i in range(len(borders)):
            border = borders[i]
            joined = border.kind == CONVEX and left[border.first] > 0 and left[border.second] > 0
            if joined and min(steps[border.first], steps[border.second]) == step:
                steps[border.first] = min(steps[border.first], step + 1)
                steps[border.second] = min(steps[border.second], step + 1)
    return steps < 3


@host
def _neighbourhood(
    samples: SamplePoints, unexplained: Array, faces: Array, face: int, tries: int, diameter: float, foreign: float
) -> tuple[Array, Array]:
    """Draw points round one of the face's, with the weight 1 / (1 + d² / r²)², where r is the size of `faces`.

    It is at least a typical part's radius, so that a seed on a small face reaches the part's others, and at most its
    diameter.
    """
    points: Points = samples.points
    on_face = np.flatnonzero((samples.faces == face) & unexplained)
    centre = points[on_face[tries % len(on_face)]].point
    near, weights = np.empty(len(points), np.int64), np.empty(len(points))
    count, own, spread = 0, 0, 0.0
    for i in range(len(points)):
        offset = minus(points[i].point, centre)
        usable = unexplained[i] and (faces[samples.faces[i]] or not points[i].on_outline)  # others' edges mislead
        if usable and dot(offset, offset) < 2 * diameter * diameter:
            near[count], weights[count], count = i, dot(offset, offset), count + 1
            if faces[samples.faces[i]]:
                own, spread = own + 1, spread + dot(offset, offset)
    size = min(max(3 * spread / own, (diameter / 2) ** 2), diameter * diameter)
    for k in range(count):
        weights[k] = (1.0 if faces[samples.faces[near[k]]] else foreign) / (1 + weights[k] / size) ** 2

    # Systematic sampling: a point is taken whenever the running sum of the chances passes a whole number.
    gain = PAIRED / weights[:count].sum()
    for _ in range(3):  # no chance exceeds 1, which the others make up for
        expected = 0.0
        for k in range(count):
            expected += min(gain * weights[k], 1.0)
        gain *= 1.02 * PAIRED / expected
    taken, total, running = np.empty(count, np.int64), 0, 0.5 + 0.37 * tries % 0.5
    for k in range(count):
        running += min(gain * weights[k], 1.0)
        if running >= 1:
            taken[total], total, running = near[k], total + 1, running - 1
    taken = taken[: min(total, PAIRED)]
    own_surface = np.flatnonzero(faces[samples.faces[taken]] & (points.on_outline[taken] == 0))
    return points[taken, :], np.roll(own_surface, -tries * parameters.REFERENCE_POINTS // 2)[
        : parameters.REFERENCE_POINTS
    ]
