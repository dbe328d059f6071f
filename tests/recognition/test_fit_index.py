"""The spatial hash of fits, against comparing every pair."""

import numpy as np
import pytest

from gpurange.recognition.fit_index import FitIndex


class Placed:
    def __init__(self, corner, size):
        self.window = tuple(slice(start, start + length) for start, length in zip(corner, size, strict=True))
        self.mask = np.zeros((130, 130), bool)
        self.mask[self.window] = True


@pytest.mark.parametrize("tile", [1, 16, 500])
def test_it_gives_exactly_the_fits_whose_windows_meet_in_their_order(tile):
    random = np.random.default_rng(0)
    fits = [Placed(random.integers(0, 100, 2), random.integers(1, 30, 2)) for _ in range(40)]
    index = FitIndex(tile, fits)
    for fit in fits:
        assert index.meeting(fit.window) == [other for other in fits if (other.mask & fit.mask).any()]
