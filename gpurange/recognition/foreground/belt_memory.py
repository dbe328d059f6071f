"""What the earlier windows of an endless height map have shown of its belt.

A guide that is moved onto the running belt is reported once, and after three windows counts as a rail. Likewise
a belt's cleats are reported until three have been in view. Rows of parts may come at a steady pitch too, so a kind of
rib in which parts have once been named is never a cleat.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpurange.image import RangeImage
from gpurange.recognition.foreground.parameters import EDGE_BLUR, ON_SUPPORT, SIGHTINGS, STRAY_SHARE
from gpurange.recognition.foreground.profiler import BeltWindow, fit_belt
from gpurange.recognition.foreground.ribs import Rib, find_ribs
from gpurange.recognition.regions import Region
from gpurange.segmentation.pipeline import measure_noise
from gpurange_kernels.runtime.language import Array

NamedParts = Callable[[RangeImage], Sequence[Region]]
"""Recognises a scan, and gives the pixels of each part that is named."""


def no_parts(_: RangeImage) -> Sequence[Region]:
    return ()


@dataclass
class BeltMemory:
    """Parts that follow each other closely can hide the belt for a whole window, and would then pass for a rail."""

    longest: float
    """Millimetres along the belt that a part may cover."""
    device: str = "cpu"
    named_parts: NamedParts = no_parts
    """It is called only for a window that shows a new kind of rib."""
    _heights: Array | None = None
    """Of each column's support, in the stream's frame."""
    _risen_for: Array | int = 0
    """The windows for which each column has been higher than that, and as even as a rail."""
    _ribs: list[Rib] = field(default_factory=list)
    """The latest ribs that were no known cleats, in the stream's rows."""
    _cleats: tuple[Rib, ...] = ()
    _rows_of_parts: tuple[Rib, ...] = ()
    """One of each kind of rib."""

    def with_belt(self, window: RangeImage, first_row: int, origin: float) -> BeltWindow:
        """The stream's next window, with its support. `origin` is the height of its zero depth, in millimetres."""
        belt = fit_belt(window, measure_noise(window, device=self.device), self.longest)
        motion, section = belt.motion, belt.section
        base = origin + float(np.median(motion.offsets))
        heights = section.astype(float) + base
        if self._heights is not None:
            risen = heights > self._heights + 2 * ON_SUPPORT * motion.spread + np.ptp(motion.offsets)
            risen &= ~belt.is_flush
            self._risen_for = np.where(risen & belt.is_even, self._risen_for + 1, 0)
            hidden = (risen & (self._risen_for <= SIGHTINGS)) | np.isnan(heights)
            change = (heights - self._heights)[~hidden & ~risen]  # the belt's slow drift, which the hidden part shares
            drift = np.nanmedian(change) if np.isfinite(change).any() else 0.0
            heights = np.where(hidden, self._heights + drift, heights)
        self._heights = heights
        belt = belt._replace(section=(heights - base).astype(np.float32))
        window = BeltWindow(
            window.samples, window.scale, window.projection, window.pose, belt=belt, cleats=self._cleats
        )
        self._learn_cleats(window, first_row)  # for later windows, since this one has yet to report its ribs
        return window

    def _learn_cleats(self, window: BeltWindow, first_row: int) -> None:
        named_parts = functools.cache(lambda: self.named_parts(window))
        for rib in find_ribs(window.belt.motion):
            is_whole = rib.start > 0 and rib.stop < window.shape[0]
            is_new = not self._ribs or first_row + rib.start >= self._ribs[-1].stop  # the windows overlap
            if not (is_whole and is_new) or any(map(rib.is_like, self._cleats + self._rows_of_parts)):
                continue
            if any(_makes_up(part, rib) for part in named_parts()):
                self._rows_of_parts += (rib,)
                continue
            in_stream = rib._replace(start=first_row + rib.start, stop=first_row + rib.stop)
            self._ribs = [*self._ribs, in_stream][-SIGHTINGS:]
            if len(self._ribs) == SIGHTINGS and _are_alike_and_evenly_spaced(self._ribs):
                self._cleats += (rib,)


def _makes_up(part: Region, rib: Rib) -> bool:
    """Whether a part's middle is in a rib's profiles, so that it does not just lean on it."""
    rows = part.window[0]
    return rib.start <= (rows.start + rows.stop) / 2 < rib.stop


def _are_alike_and_evenly_spaced(ribs: list[Rib]) -> bool:
    """Without an encoder, the pitch in rows varies a little with the belt's speed."""
    pitches = np.diff([rib.start for rib in ribs])
    return all(map(ribs[0].is_like, ribs)) and np.ptp(pitches) <= EDGE_BLUR + STRAY_SHARE * pitches.mean()
