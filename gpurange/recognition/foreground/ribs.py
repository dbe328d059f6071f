"""Ribs across the whole width of a profiler's belt: its cleats, and bars that lie on it."""

from typing import NamedTuple

import numpy as np

from gpurange.recognition.foreground.belt import Motion
from gpurange.recognition.foreground.parameters import EDGE_BLUR, ON_SUPPORT
from gpurange_kernels.runtime.language import Array


class Rib(NamedTuple):
    """Consecutive profiles in which the belt's whole width is raised."""

    start: int
    stop: int
    height: float
    """Millimetres over the belt."""
    tolerance: float
    """Of that height, which includes any bounce that the rib hides."""

    @property
    def blurred_rows(self) -> slice:
        """With the profiles that its edges, or a slight skew, may reach."""
        return slice(max(self.start - EDGE_BLUR, 0), self.stop + EDGE_BLUR)

    def is_like(self, other: "Rib") -> bool:
        longer_by = (self.stop - self.start) - (other.stop - other.start)
        return abs(longer_by) <= EDGE_BLUR and abs(self.height - other.height) <= self.tolerance + other.tolerance

    def fits_in(self, other: "Rib") -> bool:
        return self.stop - self.start <= other.stop - other.start and self.height <= other.height + other.tolerance


def find_ribs(motion: Motion) -> list[Rib]:
    runs, tolerance = runs_of(motion.crossings > 0).tolist(), ON_SUPPORT * motion.spread + motion.travel / 2
    return [Rib(start, stop, float(motion.crossings[start:stop].max()), tolerance) for start, stop in runs]


def runs_of(flags: Array) -> Array:
    """(n, 2): where each run of true flags starts and stops."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
