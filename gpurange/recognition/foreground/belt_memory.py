"""What the earlier windows of an endless height map have shown of its belt.

A guide that is moved onto the running belt is reported once, and after three windows counts as a rail.
"""

from dataclasses import dataclass

import numpy as np

from gpurange.image import RangeImage
from gpurange.recognition.foreground.parameters import ON_SUPPORT, WINDOWS_FOR_A_RAIL
from gpurange.recognition.foreground.profiler import BeltWindow, fit_belt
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

    def with_belt(self, window: RangeImage, origin: float) -> BeltWindow:
        """The stream's next window, with its support. `origin` is the height of its zero depth, in millimetres."""
        belt = fit_belt(window, measure_noise(window, device=self.device), self.longest)
        motion, section = belt.motion, belt.section
        base = origin + float(np.median(motion.offsets))
        heights = section.astype(float) + base
        if self._heights is not None:
            risen = heights > self._heights + 2 * ON_SUPPORT * motion.spread + np.ptp(motion.offsets)
            risen &= ~belt.is_flush
            self._risen_for = np.where(risen & belt.is_even, self._risen_for + 1, 0)
            hidden = (risen & (self._risen_for <= WINDOWS_FOR_A_RAIL)) | np.isnan(heights)
            change = (heights - self._heights)[~hidden & ~risen]  # the belt's slow drift, which the hidden part shares
            drift = np.nanmedian(change) if np.isfinite(change).any() else 0.0
            heights = np.where(hidden, self._heights + drift, heights)
        self._heights = heights
        belt = belt._replace(section=(heights - base).astype(np.float32))
        return BeltWindow(window.samples, window.scale, window.projection, window.pose, belt=belt)
