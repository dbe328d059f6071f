"""Which face of a region to seek poses from next, for which parts, and when to give up."""

import numpy as np

from gpurange.recognition.canvas import FIRST_FACE
from gpurange.recognition.library import Library
from gpurange.recognition.representation import SPAN, WHOLE_SPAN, Representation
from gpurange.recognition.verify import Judge
from gpurange_kernels.runtime.language import Array

_OVERSIZE = 1.15
_MOST_TRIES = 36
_PATIENCE, _PATIENCE_IN_A_CROWD = 1.2, 4.0  # tries in vain, for each part that would fit in what is left, and one more


def is_oversize(seen: Representation, library: Library) -> bool:
    return bool(seen.silhouette[WHOLE_SPAN] > _OVERSIZE * library.longest)


class Agenda:
    """Large faces come first, and those far from where the search has failed."""

    def __init__(self, judge: Judge, seen: Representation, library: Library) -> None:
        canvas, diameters = judge.canvas, np.array([known.diameter for known in library.objects])
        spans = np.zeros(len(canvas.setting.heights) + 1)
        spans[seen.faces] = seen.patches[:, SPAN]
        self._possible = _OVERSIZE * diameters + 2 * canvas.tolerance >= spans[canvas.labels][:, None]  # (faces, parts)
        self._possible[:FIRST_FACE] = self._possible[canvas.cells < judge.fewest_cells / 3] = False
        self._untried, self._failures = self._possible.copy(), np.zeros(self._possible.shape)
        self._visits, self._spent = np.zeros(len(canvas.cells)), np.zeros(len(canvas.cells), bool)
        self._judge, self._oversize = judge, is_oversize(seen, library)
        self._part_cells = np.median(diameters) ** 2 / 3 / canvas.cell**2
        self._tries = self._misses = 0

    def next_face(self, spent: Array, *, crowded: bool) -> int | None:
        """`spent` marks the faces that are explained. Their neighbours get another chance, now with less confusion."""
        if (fresh := spent & ~self._spent).any():
            beside = self._judge.borders[0][fresh].any(0)
            self._untried[beside], self._failures[beside], self._misses = self._possible[beside], 0, 0
            self._spent |= fresh
        waiting = self._judge.canvas.cells * (self._untried.any(1) & ~spent)
        patience = _PATIENCE_IN_A_CROWD if crowded or self._oversize else _PATIENCE
        if (
            not waiting.any()
            or self._tries == _MOST_TRIES
            or self._misses >= patience * (1 + waiting.sum() / self._part_cells)
        ):
            return None
        return int(np.argmax(waiting / (1 + 2 * self._failures.mean(1)) / (1 + self._visits[self._judge.pieces])))

    def take(self, face: int, kin: Array, ranking: Array, count: int) -> Array:
        """The first parts of the ranking. A partly hidden face looks like that of a smaller part, so parts that have
        failed nearby give way to the next."""
        parts = ranking[np.argsort(self._failures[face, ranking], kind="stable")]
        parts = parts[self._untried[face, parts]][:count]
        self._untried[face, parts] = False
        self._failures[np.ix_(kin, parts)] += 1
        self._visits[self._judge.pieces[face]] += 1
        self._tries, self._misses = self._tries + 1, self._misses + 1
        return parts
