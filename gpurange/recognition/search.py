"""Finding poses for some models: guesses, refined from coarse to fine, with fewer going on at each step."""

from typing import NamedTuple

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.geometry.rasterizer import frame_about
from gpurange.recognition.canvas import Canvas
from gpurange.recognition.models import Bank, yaws
from gpurange.recognition.ppf import ScanPairs
from gpurange_kernels import icp
from gpurange_kernels.runtime.language import Array

_TURNS = yaws(24)
_LEAST_SEEN = np.array([0.75, 0.75, 0.6])  # of a resting part's height, length and width
_MOST_RESTS = 40  # of one model
_PROBES, _PROBES_IN_CLUTTER = 500, 4000
_GLANCE, _ROUGH, _PAIRED, _FIRSTS, _SPUN = 32, 96, 200, 6, 384  # probes
_ROUGH_REACHES = (0.3, 0.2, 0.12, 0.07, 0.04, 0.0)
_SPUN_REACHES = (0.25, 0.1, 0.04, 0.02, 0.01, 0.0)
_FINE_REACHES = (0.06, 0.04, 0.02, 0.01, 0.0, 0.0, 0.0, 0.0)
_TRESPASSERS, _TRESPASS_COST, _MOST_TRESPASS = 128, 3.0, 0.1
_PROMISING = 0.5  # of the best rough score
_SAME_POSE = 0.08  # radians, or radii


class Guesses(NamedTuple):
    models: Array
    motions: Array
    """(n, 3, 4), from the canvas to the model."""
    scores: Array

    def best(self, count: int, each: int | None = None) -> "Guesses":
        """The best, in order, and no more than `each` of one model."""
        order = np.argsort(-self.scores, kind="stable")
        if each is not None:
            by_model = order[np.argsort(self.models[order], kind="stable")]
            places = np.empty(len(order), int)
            places[by_model] = np.arange(len(order)) - np.searchsorted(self.models[by_model], self.models[by_model])
            order = order[places[order] < each]
        return self.at(order[:count])

    def at(self, index: Array | slice) -> "Guesses":
        return Guesses(self.models[index], self.motions[index], self.scores[index])


class Search:
    """Poses on one canvas."""

    def __init__(self, canvas: Canvas, bank: Bank) -> None:
        self.canvas, self.bank = canvas, bank

    @lazy
    def _probes(self) -> Array:
        return self.canvas.probes(_PROBES)[0]

    @lazy
    def _many_probes(self) -> tuple[Array, Array]:
        return self.canvas.probes(_PROBES_IN_CLUTTER)

    def resting(self, models: Array) -> Guesses | None:
        """For a region that is one part on the floor: each way of lying that has its size, at every yaw."""
        canvas, footprint = self.canvas, self.canvas.setting.footprint(self.canvas.region)
        if footprint is None or canvas.floor is None or not len(self._probes) or not len(models):
            return None
        chosen = [(self.bank.models[model], self._rests_of_size(model, footprint.size)) for model in models]
        frames = np.concatenate([model.rest_frames[rests] for model, rests in chosen])
        middles = np.concatenate([model.rests["middle"][rests] for model, rests in chosen])
        if not len(frames):
            return None
        turns = frames[:, None] @ (_TURNS @ frame_about(canvas.floor[:3]))
        motions = np.concatenate([turns, (middles[:, None] - turns @ (canvas.turn @ footprint.middle))[..., None]], 3)
        owners = np.repeat(models, [len(rests) * len(_TURNS) for _, rests in chosen])
        guesses = Guesses(owners, motions.reshape(-1, 3, 4), np.zeros(0))
        return self._refined(self._aligned(guesses, self._probes[:_GLANCE], (0.15,)).best(64, 24), self._probes, 8)

    def _rests_of_size(self, index: int, size: Array) -> Array:
        model = self.bank.models[index]
        sizes, slack = model.rests["size"], 3 * self.canvas.tolerance + 0.05 * model.radius
        most = sizes + slack if model.sample is None else (sizes + slack) / _LEAST_SEEN
        fitting = np.flatnonzero(((size <= most) & (size >= _LEAST_SEEN * sizes - slack)).all(1))
        return fitting[np.argsort(np.abs(sizes[fitting] - size).sum(1), kind="stable")[:_MOST_RESTS]]

    def spun(self, model: int, motion: Array, faces: Array | None) -> Guesses | None:
        """A nearly symmetric part fits nearly as well when turned, so try that, on these faces' probes or all."""
        turns = self.bank.models[model].near_symmetries[:, :3]
        probes = self._probes if faces is None else self._many_probes[0][faces[self._many_probes[1]]][:_PROBES]
        if not len(probes):
            return None
        guesses = Guesses(np.full(len(turns), model), turns @ np.vstack([motion, (0, 0, 0, 1)]), np.zeros(0))
        turned = self._charged(self._aligned(guesses, probes[:_SPUN], _SPUN_REACHES), 1.0).best(4)
        return self._distinct(self._charged(self._aligned(turned, probes, _FINE_REACHES[1:]), 1.0).best(4))

    def voted(self, models: Array, face: int, kin: Array, spent: Array) -> Guesses | None:
        """For parts in any pose that have this face. `kin` marks the faces that are likely to be of the same object,
        and `spent` those that are known to be of another."""
        probes, faces = self._many_probes
        firsts = probes[(faces == face) & (probes[:, icp.ON_OUTLINE] == 0)]
        if not len(firsts) or not len(models):
            return None
        offsets = probes[:, :3] - firsts[:, :3].mean(0)
        squared = (offsets * offsets).sum(1)
        remoteness = (1 + squared / (4 * squared[kin[faces]].mean() + self.canvas.cell**2)) ** 2 * np.where(
            kin[faces], 1, 3
        )
        order = np.argsort(np.arange(1, len(probes) + 1) * remoteness, kind="stable")
        near = probes[order[~spent[faces[order]]][:_PROBES]]
        pairs = ScanPairs.of(firsts[:_FIRSTS], near[:_PAIRED])
        motions, votes = zip(*(self.bank.models[model].pairs.vote(pairs) for model in models), strict=True)
        guesses = Guesses(np.repeat(models, len(votes[0])), np.concatenate(motions), np.concatenate(votes))
        return self._refined(guesses, near, 20, _MOST_TRESPASS)

    def _refined(self, guesses: Guesses, probes: Array, count: int, trespass: float = 1.0) -> Guesses | None:
        """`trespass` is the greatest share of a model that may lie in empty space."""
        rough = self._charged(self._aligned(guesses, probes[:_ROUGH], _ROUGH_REACHES, 2.5), 2 * trespass)
        if not len(rough.models):
            return None
        chosen = self._distinct(rough.best(3 * count)).best(count, max(count // 4, 4))
        chosen = chosen.at(chosen.scores >= _PROMISING * chosen.scores[0])
        return self._distinct(self._charged(self._aligned(chosen, probes, _FINE_REACHES, 1.5), trespass).best(count))

    def _aligned(self, guesses: Guesses, probes: Array, reaches: tuple[float, ...], slack: float = 1.0) -> Guesses:
        tolerance = slack * float(np.hypot(self.canvas.tolerance, self.bank.errors[guesses.models].max()))
        return Guesses(guesses.models, *self.bank.align(guesses.models, guesses.motions, probes, reaches, tolerance))

    def _charged(self, guesses: Guesses, most: float) -> Guesses:
        """With scores lowered for what they put in empty space or under the floor, and without those that put most."""
        bank, canvas, device = self.bank, self.canvas, self.bank.device
        floor = np.array((0, 0, 0, -1e30) if canvas.floor is None else canvas.floor, np.float32)
        posed = device.upload(guesses.models.astype(np.int32)), device.upload(guesses.motions)
        scan = canvas.nearest, device.upload(canvas.screen.lens), canvas.screen.central, device.upload(floor)
        shares, count = device.empty(len(guesses.models), np.float32), min(_TRESPASSERS, bank.fewest_samples)
        arguments = bank.samples, bank.layout, *posed, count, *scan, 2 * canvas.tolerance, shares
        device.run(icp.count_trespasses, *arguments)
        shares = device.download(shares)
        return guesses._replace(scores=guesses.scores / (1 + _TRESPASS_COST * shares) ** 2).at(shares <= most)

    def _distinct(self, guesses: Guesses) -> Guesses:
        """Without those that repeat an earlier one."""
        turns = guesses.motions[:, :, :3]
        radii = self.bank.radii[guesses.models]
        centres = np.einsum("nij,ni->nj", turns, guesses.motions[:, :, 3]) / radii[:, None]
        poses = np.hstack([turns.reshape(-1, 9), centres])
        same = (np.abs(poses[:, None] - poses).max(2, initial=0) < _SAME_POSE) & (
            guesses.models == guesses.models[:, None]
        )
        return guesses.at(~np.tril(same, -1).any(1))
