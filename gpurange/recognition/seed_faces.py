"""Which face of a region to seek poses from next, for which parts, and when to give up."""

import numpy as np

from gpurange.recognition.library import Library
from gpurange.recognition.region_image import FIRST_FACE
from gpurange.recognition.representation import Representation
from gpurange.recognition.verify import Verifier
from gpurange_kernels.runtime.language import Array

_OVERSIZE = 1.15
_MOST_TRIES = 36
_PATIENCE, _PATIENCE_IN_A_CROWD = 1.2, 4.0  # tries in vain, for each part that would fit in what is left, and one more


def is_oversize(seen: Representation, library: Library) -> bool:
    return bool(seen.whole.span > _OVERSIZE * library.longest)


class SeedFaces:
    """Large faces come first, and those far from where the search has failed."""

    def __init__(self, verifier: Verifier, seen: Representation, library: Library) -> None:
        view, diameters = verifier.view, np.array([known.diameter for known in library.objects])
        spans = np.zeros(len(view.foreground.scene.face_table) + 1)
        spans[seen.faces] = seen.patch.span
        self._possible = _OVERSIZE * diameters + 2 * view.tolerance >= spans[view.labels][:, None]  # (faces, parts)
        self._possible[:FIRST_FACE] = self._possible[view.cells < verifier.fewest_cells / 3] = False
        self._untried, self._failures = self._possible.copy(), np.zeros(self._possible.shape)
        self._visits, self._spent = np.zeros(len(view.cells)), np.zeros(len(view.cells), bool)
        self._verifier, self._oversize = verifier, is_oversize(seen, library)
        self._part_cells = np.median(diameters) ** 2 / 3 / view.cell**2
        self._tries = self._misses = 0

    def next_face(self, spent: Array, *, crowded: bool) -> int | None:
        """`spent` marks the faces that are explained. Their neighbours get another chance, now with less confusion."""
        if (fresh := spent & ~self._spent).any():
            beside = self._verifier.borders[0][fresh].any(0)
            self._untried[beside], self._failures[beside], self._misses = self._possible[beside], 0, 0
            self._spent |= fresh
        waiting = self._verifier.view.cells * (self._untried.any(1) & ~spent)
        patience = _PATIENCE_IN_A_CROWD if crowded or self._oversize else _PATIENCE
        if (
            not waiting.any()
            or self._tries == _MOST_TRIES
            or self._misses >= patience * (1 + waiting.sum() / self._part_cells)
        ):
            return None
        return int(np.argmax(waiting / (1 + 2 * self._failures.mean(1)) / (1 + self._visits[self._verifier.pieces])))

    def take(self, face: int, neighbours: Array, ranking: Array, count: int) -> Array:
        """The first parts of the ranking. A partly hidden face looks like that of a smaller part, so parts that have
        failed nearby give way to the next."""
        parts = ranking[np.argsort(self._failures[face, ranking], kind="stable")]
        parts = parts[self._untried[face, parts]][:count]
        self._untried[face, parts] = False
        self._failures[np.ix_(neighbours, parts)] += 1
        self._visits[self._verifier.pieces[face]] += 1
        self._tries, self._misses = self._tries + 1, self._misses + 1
        return parts
