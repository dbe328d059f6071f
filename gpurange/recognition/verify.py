"""Holding posed models against the scan, both ways: it shows what they predict, and they explain what it shows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.recognition.models import ModelTables, inverted
from gpurange.recognition.region_image import FIRST_FACE, LOOSE, RegionImage
from gpurange.segmentation import tables
from gpurange_kernels import verify
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.union_find import find_root, unite
from gpurange_kernels.verify import EDGE, HIDDEN, MATCH, MISSING, NEAR_SURFACE, OUTCOMES, ROUGH, THROUGH, UNTAUGHT

_STEEP = 5.0  # cells of depth across three cells: a slant of 68°, beyond which sensors lose returns
_DOUBT_IN_A_GAP = 0.75  # with no background, a gap in the returns is more often empty space than a dropout
_DOUBT_IN_A_SAMPLE = 0.25  # but a sample scan loses the part's steep sides
_OWNING = 0.3  # of a face, or half as much of the model: the match that makes the face the model's own
_ATTACHED = 0.35  # of a leftover's border
_FEWEST_CELLS = 40
_CRUMBS = 0.05  # of the smallest named object: less than this left over is no further object
_BASE_LIMIT, _GREATEST_LIMIT = 0.005, 0.12
_BLOTCHY = (0.12, 0.375, 0.5)  # of the cells near the outline, those that noise may spoil,
_CORRELATED = (0.3, 0.55, 0.8)  # when neighbouring pixels share so much of it
_OUTLYING_SAMPLES = 400


@dataclass(frozen=True, eq=False)
class Fit:
    """A model at a pose, and what the view's cells say of it."""

    model: int
    motion: Array
    """3 x 4, from the view to the model."""
    outcomes: Array
    """(rows, cols), on the device."""
    tallies: Array
    """(faces, outcomes)."""
    tolerance: float
    beyond: float
    """The share of the model that lies outside the box that holds the region."""
    partial: bool
    """Whether the model is of one sample scan."""

    @lazy
    def totals(self) -> Array:
        return self.tallies.sum(0)

    @property
    def matched(self) -> int:
        return int(self.totals[MATCH] + self.totals[ROUGH])

    @lazy
    def matches(self) -> Array:
        """Cells of each face."""
        return self.tallies[:, MATCH] + self.tallies[:, ROUGH]

    @lazy
    def explained(self) -> Array:
        """Cells of each face."""
        return self.matches + self.tallies[:, EDGE] + self.tallies[:, UNTAUGHT]


class Verification(NamedTuple):
    against: float
    """The cells that contradict a fit."""
    mismatch: float
    """Their share."""
    limit: float
    """The greatest share that the noise accounts for."""
    visible: float
    """The share of the model's image that the scan shows, or if that is less, of the object that was taught."""
    blurred: float
    """The share of its image within the tolerance of the outline. A part that is all blur could be anything."""

    def __str__(self) -> str:
        return f"{self.mismatch:.1%} of its pixels disagree, where the noise allows {self.limit:.1%}"


def compare(view: RegionImage, model_tables: ModelTables, models: Array, motions: Array) -> list[Fit]:
    device, (points, faces) = model_tables.device, view.on_device
    poses = inverted(motions)
    drawing = model_tables.rasterizer.draw(models, poses, view.screen)
    tolerances = np.hypot(view.tolerance, model_tables.errors[models]).astype(np.float32)
    outcomes = device.full(drawing.levels.shape, 0, np.uint8)
    with device.current():
        depth = points[2]
    slack, owners, posed = device.upload(tolerances), device.upload(models.astype(np.int32)), device.upload(motions)
    prediction = verify.Prediction(drawing.levels, drawing.near, drawing.gain)
    device.run(verify.compare_depths, prediction, depth, faces, slack, _STEEP * view.cell, outcomes)
    device.run(verify.examine_leftovers, model_tables.surfaces, owners, posed, points, faces, slack, outcomes)
    tallies = device.full((len(models), len(view.cells), OUTCOMES), 0, np.int32)
    device.run(verify.tally_outcomes, outcomes, faces, tallies)
    fits = []
    for i, (model, pose, tally) in enumerate(zip(models.tolist(), poses, device.download(tallies), strict=True)):
        beyond = view.share_outside(
            pose[:, :3] @ model_tables.models[model].samples[:_OUTLYING_SAMPLES, :3].T + pose[:, 3:]
        )
        with device.current():
            fits.append(
                Fit(model, motions[i], outcomes[i], tally, float(tolerances[i]), beyond, model_tables.partial[model])
            )
    return fits


class Verifier:
    """Weighs fits to one view."""

    def __init__(self, view: RegionImage) -> None:
        self.view = view
        self._doubt = 0.0 if view.foreground.has_background else _DOUBT_IN_A_GAP
        self._blotchy = float(np.interp(view.foreground.scene.noise.correlated, _CORRELATED, _BLOTCHY))
        smallest = view.foreground.scene.config.min_face_pixels * view.cells.sum() / view.pixels
        self.fewest_cells = max(smallest, _FEWEST_CELLS)
        """Of an object."""

    def of_image(self, fit: Fit) -> Verification:
        """One way only: whether the scan shows what the model predicts."""
        return self._verification(fit, 0)

    def of_faces(self, fit: Fit, others: Array | int = 0) -> Verification:
        """And whether it explains the faces that it lies on. `others` is what other objects explain of each face."""
        return self._verification(fit, self._left(fit, others)[self.own_faces(fit)].sum())

    def __call__(self, fit: Fit, others: Array | int = 0) -> Verification:
        """And whether anything unexplained hugs it or hangs on it."""
        left, own = self._left(fit, others), self.own_faces(fit)
        free = ~own & (2 * left > self.view.cells)
        free[:FIRST_FACE] = False
        hugging = free & (2 * fit.tallies[:, NEAR_SURFACE] > left)
        loose = 0 if free.any() else min(left[LOOSE], fit.tallies[LOOSE, HIDDEN] + fit.tallies[LOOSE, NEAR_SURFACE])
        return self._verification(fit, left[own | hugging | self._attached(own, free)].sum() + loose)

    def _verification(self, fit: Fit, left: float) -> Verification:
        totals, matched = fit.totals, max(fit.matched, 1)
        against = float(totals[THROUGH] + self._doubt * totals[MISSING] + left)
        hidden = totals[HIDDEN] + (1 - self._doubt) * totals[MISSING]
        visible = min(matched / (matched + max(hidden, totals[UNTAUGHT])), 1 - fit.beyond)
        blurred = 4 * fit.tolerance / (self.view.cell * math.sqrt(matched))
        limit = (_BASE_LIMIT + self._blotchy * blurred) * (2 if fit.partial else 1)  # a sample scan has errors too
        return Verification(against, against / (matched + against), min(limit, _GREATEST_LIMIT), visible, blurred)

    def _left(self, fit: Fit, others: Array | int) -> Array:
        """The unexplained cells of each face. A sample scan with no background may have lost some of the part."""
        left = np.maximum(self.view.cells - fit.explained - others, 0)
        ahead = np.minimum(left, fit.tallies[:, HIDDEN] + fit.tallies[:, NEAR_SURFACE])
        return ahead + (left - ahead) * _DOUBT_IN_A_SAMPLE if fit.partial and self._doubt else left

    def own_faces(self, fit: Fit) -> Array:
        matches = fit.matches + fit.tallies[:, UNTAUGHT]
        own = (matches >= _OWNING * self.view.cells) | (matches >= _OWNING / 2 * fit.matched)
        own[:FIRST_FACE] = False
        return own

    def neighbours(self, face: int) -> Array:
        """The face, and those within two convex or smooth boundaries of it: two objects do not meet in one."""
        linked = self.borders[2] > 0
        linked[:, :FIRST_FACE] = False
        near = linked[face] | (np.arange(len(linked)) == face)
        return near | linked[near].any(0)

    def unclaimed(self, fits: list[Fit]) -> Array:
        """For each face that the fits leave, the number from 1 of the further object that it is of; otherwise 0."""
        cells = self.view.cells
        free = (2 * np.sum([fit.explained for fit in fits], 0) < cells) & (np.arange(len(cells)) >= FIRST_FACE)
        least = max(self.fewest_cells, _CRUMBS * min([fit.matched for fit in fits], default=0))
        if cells[free].sum() < least:
            return np.zeros(len(cells), int)
        groups = _groups(self.borders[0] + self.borders[1], free)
        large = np.bincount(groups, cells * free) >= least
        return np.where(large, large.cumsum(), 0)[groups]

    def _attached(self, own: Array, free: Array) -> Array:
        """The free faces of each group that borders chiefly on the model, as a boss does and a neighbour does not."""
        if not free.any():
            return free
        joins, jumps, _ = self.borders
        groups = _groups(joins, free)
        on_model = np.bincount(groups, (joins + jumps / 2)[:, own].sum(1))
        in_all = np.bincount(groups, ((joins + jumps) * (groups != groups[:, None])).sum(1) + self._outer)
        return free & (on_model >= _ATTACHED * in_all)[groups]

    @lazy
    def borders(self) -> Array:
        """(3, faces, faces) pixels: where two faces meet, where they are a jump apart, and where they meet convexly."""
        rows, pairs = self._boundaries
        jump = rows["kind"] == tables.JUMP
        convex = ~jump & ((rows["kind"] == tables.SMOOTH) | (rows["angle"] > 0))
        lengths = np.zeros((3, len(self.view.cells), len(self.view.cells)))
        for layer, chosen in zip(lengths, (~jump, jump, convex), strict=True):
            np.add.at(layer, tuple(pairs[chosen].T), rows["pixels"][chosen])
        return lengths + lengths.transpose(0, 2, 1)

    @lazy
    def pieces(self) -> Array:
        """For each face, a number that it shares with those that no jump parts it from."""
        return _groups(self.borders[0], np.arange(len(self.view.cells)) >= FIRST_FACE)

    @lazy
    def _outer(self) -> Array:
        """Each face's border that the table of boundaries misses, such as that on missing returns, at the least."""
        pixels = self.view.cells * self.view.pixels / max(self.view.cells.sum(), 1)
        return np.maximum(3 * np.sqrt(pixels) - self.borders[:2].sum((0, 2)), 0)

    @lazy
    def _boundaries(self) -> tuple[Array, Array]:
        scene = self.view.foreground.scene
        face_of = np.zeros(len(scene.face_table) + 1, int)
        face_of[self.view.labels[FIRST_FACE:]] = np.arange(FIRST_FACE, len(self.view.labels))
        pairs = face_of[scene.boundary_table["faces"]]
        return scene.boundary_table[pairs.any(1)], pairs[pairs.any(1)]


@host
def _groups(links: Array, among: Array) -> Array:
    """For each face, the first that it is linked to by way of these faces."""
    parents = np.arange(len(among), dtype=np.int32)
    for a in range(len(among)):
        for b in range(a):
            if among[a] and among[b] and links[a, b] > 0:
                unite(parents, a, b)
    for a in range(len(among)):
        parents[a] = find_root(parents, a)
    return parents
