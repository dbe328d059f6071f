"""Finding poses for some models: hypotheses, refined from coarse to fine, with fewer going on at each step."""

from typing import NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.rasterizer import frame_about
from gpurange.recognition.footprints import as_plane, footprint_of
from gpurange.recognition.models import ModelTables, yaws
from gpurange.recognition.ppf import ScanPairs
from gpurange.recognition.region_image import RegionImage
from gpurange_kernels import icp
from gpurange_kernels.foreground import Plane
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns

_TURNS = yaws(24)
_LEAST_SEEN = np.array([0.75, 0.75, 0.6])  # of a resting part's height, length and width
_MOST_RESTS = 40  # of one model
_POINTS, _POINTS_IN_CLUTTER = 500, 4000
_GLANCE, _ROUGH, _PAIRED, _FIRSTS, _SPUN = 32, 96, 200, 6, 384  # samples
_ROUGH_REACHES = (0.3, 0.2, 0.12, 0.07, 0.04, 0.0)
_SPUN_REACHES = (0.25, 0.1, 0.04, 0.02, 0.01, 0.0)
_FINE_REACHES = (0.06, 0.04, 0.02, 0.01, 0.0, 0.0, 0.0, 0.0)
_FREE_SPACE_SAMPLES, _VIOLATION_COST, _MOST_VIOLATION = 128, 3.0, 0.1
_PROMISING = 0.5  # of the best rough score
_SAME_POSE = 0.08  # radians, or radii


class Hypotheses(NamedTuple):
    models: Array
    motions: Array
    """(n, 3, 4), from the view to the model."""
    scores: Array

    def best(self, count: int, each: int | None = None) -> "Hypotheses":
        """The best, in order, and no more than `each` of one model."""
        order = np.argsort(-self.scores, kind="stable")
        if each is not None:
            by_model = order[np.argsort(self.models[order], kind="stable")]
            places = np.empty(len(order), int)
            places[by_model] = np.arange(len(order)) - np.searchsorted(self.models[by_model], self.models[by_model])
            order = order[places[order] < each]
        return self.at(order[:count])

    def at(self, index: Array | slice) -> "Hypotheses":
        return Hypotheses(self.models[index], self.motions[index], self.scores[index])


class Search:
    """Poses on one view."""

    def __init__(self, view: RegionImage, tables: ModelTables) -> None:
        self.view, self.tables = view, tables

    @lazy
    def _sample_points(self) -> Array:
        return self.view.sample_points(_POINTS)[0]

    @lazy
    def _many_sample_points(self) -> tuple[Array, Array]:
        return self.view.sample_points(_POINTS_IN_CLUTTER)

    def resting(self, models: Array) -> Hypotheses | None:
        """For a region that is one part on the floor: each way of lying that has its size, at every yaw."""
        view, footprint = (
            self.view,
            footprint_of(self.view.foreground, self.view.region),
        )
        if footprint is None or view.floor is None or not len(self._sample_points) or not len(models):
            return None
        chosen = [(self.tables.models[model], self._rests_of_size(model, footprint.size)) for model in models]
        frames = np.concatenate([model.rest_frames[rests] for model, rests in chosen])
        middles = np.concatenate([model.rests["middle"][rests] for model, rests in chosen])
        if not len(frames):
            return None
        turns = frames[:, None] @ (_TURNS @ frame_about(view.floor[:3]))
        motions = np.concatenate([turns, (middles[:, None] - turns @ (view.turn @ footprint.middle))[..., None]], 3)
        owners = np.repeat(models, [len(rests) * len(_TURNS) for _, rests in chosen])
        hypotheses = Hypotheses(owners, motions.reshape(-1, 3, 4), np.zeros(0))
        return self._refined(
            self._aligned(hypotheses, self._sample_points[:_GLANCE], (0.15,)).best(64, 24), self._sample_points, 8
        )

    def _rests_of_size(self, index: int, size: Array) -> Array:
        model = self.tables.models[index]
        sizes, slack = model.rests["size"], 3 * self.view.tolerance + 0.05 * model.radius
        most = sizes + slack if model.sample is None else (sizes + slack) / _LEAST_SEEN
        fitting = np.flatnonzero(((size <= most) & (size >= _LEAST_SEEN * sizes - slack)).all(1))
        return fitting[np.argsort(np.abs(sizes[fitting] - size).sum(1), kind="stable")[:_MOST_RESTS]]

    def spun(self, model: int, motion: Array, faces: Array | None) -> Hypotheses | None:
        """A nearly symmetric part fits nearly as well when turned, so try that, on these faces' samples or all."""
        turns = self.tables.models[model].near_symmetries[:, :3]
        samples = (
            self._sample_points
            if faces is None
            else self._many_sample_points[0][faces[self._many_sample_points[1]]][:_POINTS]
        )
        if not len(samples):
            return None
        hypotheses = Hypotheses(np.full(len(turns), model), turns @ np.vstack([motion, (0, 0, 0, 1)]), np.zeros(0))
        turned = self._charged(self._aligned(hypotheses, samples[:_SPUN], _SPUN_REACHES), 1.0).best(4)
        return self._distinct(self._charged(self._aligned(turned, samples, _FINE_REACHES[1:]), 1.0).best(4))

    def voted(self, models: Array, face: int, neighbours: Array, spent: Array) -> Hypotheses | None:
        """For parts in any pose with this face. `neighbours` marks the faces that are likely to be of the same object,
        and `spent` those that are known to be of another."""
        samples, faces = self._many_sample_points
        firsts = samples[(faces == face) & (columns(icp.SamplePoint, samples).on_outline == 0)]
        if not len(firsts) or not len(models):
            return None
        offsets = samples[:, :3] - firsts[:, :3].mean(0)
        squared = (offsets * offsets).sum(1)
        remoteness = (1 + squared / (4 * squared[neighbours[faces]].mean() + self.view.cell**2)) ** 2 * np.where(
            neighbours[faces], 1, 3
        )
        order = np.argsort(np.arange(1, len(samples) + 1) * remoteness, kind="stable")
        near = samples[order[~spent[faces[order]]][:_POINTS]]
        pairs = ScanPairs.of(firsts[:_FIRSTS], near[:_PAIRED])
        motions, votes = zip(*(self.tables.models[model].pairs.vote(pairs) for model in models), strict=True)
        hypotheses = Hypotheses(np.repeat(models, len(votes[0])), np.concatenate(motions), np.concatenate(votes))
        return self._refined(hypotheses, near, 20, _MOST_VIOLATION)

    def _refined(self, hypotheses: Hypotheses, samples: Array, count: int, violation: float = 1.0) -> Hypotheses | None:
        """`violation` is the greatest share of a model that may lie in empty space."""
        rough = self._charged(self._aligned(hypotheses, samples[:_ROUGH], _ROUGH_REACHES, 2.5), 2 * violation)
        if not len(rough.models):
            return None
        chosen = self._distinct(rough.best(3 * count)).best(count, max(count // 4, 4))
        chosen = chosen.at(chosen.scores >= _PROMISING * chosen.scores[0])
        return self._distinct(self._charged(self._aligned(chosen, samples, _FINE_REACHES, 1.5), violation).best(count))

    def _aligned(
        self, hypotheses: Hypotheses, samples: Array, reaches: tuple[float, ...], slack: float = 1.0
    ) -> Hypotheses:
        tolerance = slack * float(np.hypot(self.view.tolerance, self.tables.errors[hypotheses.models].max()))
        return Hypotheses(
            hypotheses.models,
            *self.tables.align(hypotheses.models, hypotheses.motions, samples, reaches, tolerance),
        )

    def _charged(self, hypotheses: Hypotheses, most: float) -> Hypotheses:
        """With scores lowered for what they put in empty space or under the floor, and without those that put most."""
        tables, view, device = self.tables, self.view, self.tables.device
        floor = Plane((0.0, 0.0, 0.0), -1e30) if view.floor is None else as_plane(view.floor)
        models, motions = device.upload(hypotheses.models.astype(np.int32)), device.upload(hypotheses.motions)
        space = icp.FreeSpace(view.nearest, view.screen.lens, floor, 2 * view.tolerance)
        shares, count = device.empty(len(models), np.float32), min(_FREE_SPACE_SAMPLES, tables.fewest_samples)
        device.run(icp.count_violations, tables.surfaces, models, motions, count, space, shares)
        shares = device.download(shares)
        return hypotheses._replace(scores=hypotheses.scores / (1 + _VIOLATION_COST * shares) ** 2).at(shares <= most)

    def _distinct(self, hypotheses: Hypotheses) -> Hypotheses:
        """Without those that repeat an earlier one."""
        turns = hypotheses.motions[:, :, :3]
        radii = self.tables.radii[hypotheses.models]
        centres = np.einsum("nij,ni->nj", turns, hypotheses.motions[:, :, 3]) / radii[:, None]
        poses = np.hstack([turns.reshape(-1, 9), centres])
        same = (np.abs(poses[:, None] - poses).max(2, initial=0) < _SAME_POSE) & (
            hypotheses.models == hypotheses.models[:, None]
        )
        return hypotheses.at(~np.tril(same, -1).any(1))
