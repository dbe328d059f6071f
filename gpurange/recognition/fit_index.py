"""A spatial hash of fits, so that comparing one with its neighbours costs the same in a heap of any size."""

from collections import defaultdict
from collections.abc import Iterable

from gpurange.recognition.verify import Fit


class FitIndex:
    """Each fit is listed in every square tile of the region image that its window meets."""

    def __init__(self, tile: int, fits: Iterable[Fit] = ()) -> None:
        """`tile` is a side in cells, which should be about a part's."""
        self.tile = tile
        self._tiles: defaultdict[tuple[int, int], list[Fit]] = defaultdict(list)
        self._ranks: dict[Fit, int] = {}
        for fit in fits:
            self.add(fit)

    def __contains__(self, fit: Fit) -> bool:
        return fit in self._ranks

    def __len__(self) -> int:
        return len(self._ranks)

    def add(self, fit: Fit) -> None:
        self._ranks[fit] = len(self._ranks)
        for tile in self._tiles_of(fit.window):
            self._tiles[tile].append(fit)

    def meeting(self, window: tuple[slice, slice]) -> list[Fit]:
        """The fits whose windows meet this one, in the order in which they were added."""
        rows, cols = window
        listed = {fit for tile in self._tiles_of(window) for fit in self._tiles[tile]}
        meeting = [
            fit
            for fit in listed
            if fit.window[0].start < rows.stop
            and rows.start < fit.window[0].stop
            and fit.window[1].start < cols.stop
            and cols.start < fit.window[1].stop
        ]
        return sorted(meeting, key=self._ranks.__getitem__)

    def _tiles_of(self, window: tuple[slice, slice]) -> list[tuple[int, int]]:
        rows, cols = (range(side.start // self.tile, (side.stop - 1) // self.tile + 1) for side in window)
        return [(row, col) for row in rows for col in cols]
