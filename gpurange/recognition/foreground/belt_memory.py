"""What the earlier windows of an endless height map have shown of its belt.

A guide that is moved onto the running belt is reported once, and after three windows counts as a rail. Likewise
a belt's cleats are reported until three have been in view.
"""

from dataclasses import dataclass, field

import numpy as np

from gpurange.image import RangeImage
from gpurange.recognition.foreground.belt import Motion
from gpurange.recognition.foreground.parameters import EDGE_BLUR, ON_SUPPORT, SIGHTINGS, STRAY_SHARE
from gpurange.recognition.foreground.profiler import BeltWindow, fit_belt
from gpurange.recognition.foreground.ribs import Rib, find_ribs
from gpurange.segmentation.pipeline import measure_noise
from gpurange_kernels.runtime.language import Array


@dataclass
class BeltMemory:
    """Parts that follow each other closely can hide the belt for a whole window, and would then pass for a rail."""

    longest: float
    """Millimetres along the belt that a part may cover."""
    device: str = "cpu"
    _heights: Array | None = None
    """Of each column's support, in the stream's frame."""
    _risen_for: Array | int = 0
    """The windows for which each column has been higher than that, and as even as a rail."""
    _ribs: list[Rib] = field(default_factory=list)
    """The latest ribs that were no known cleats, in the stream's rows."""
    _cleats: tuple[Rib, ...] = ()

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
        cleats = self._cleats  # not those that this window completes, which it has yet to report
        self._learn_cleats(motion, first_row)
        return BeltWindow(window.samples, window.scale, window.projection, window.pose, belt=belt, cleats=cleats)

    def _learn_cleats(self, motion: Motion, first_row: int) -> None:
        for rib in find_ribs(motion):
            is_whole = rib.start > 0 and rib.stop < len(motion.crossings)
            rib = rib._replace(start=first_row + rib.start, stop=first_row + rib.stop)
            is_new = not self._ribs or rib.start >= self._ribs[-1].stop  # the windows overlap
            if is_whole and is_new and not any(map(rib.is_like, self._cleats)):
                self._ribs = [*self._ribs, rib][-SIGHTINGS:]
                if len(self._ribs) == SIGHTINGS and _are_alike_and_evenly_spaced(self._ribs):
                    self._cleats += (rib,)


def _are_alike_and_evenly_spaced(ribs: list[Rib]) -> bool:
    """Without an encoder, the pitch in rows varies a little with the belt's speed."""
    pitches = np.diff([rib.start for rib in ribs])
    return all(map(ribs[0].is_like, ribs)) and np.ptp(pitches) <= EDGE_BLUR + STRAY_SHARE * pitches.mean()
