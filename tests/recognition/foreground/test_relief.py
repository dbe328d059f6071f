"""Which faces stand on a wavy support, on a grid of samples with known heights."""

import numpy as np
import pytest

from gpurange.recognition.foreground.relief import fit_relief
from gpurange_kernels.runtime.device import host

NOISE, SPREAD, SPACING = 0.022, 0.06, 6.0


@host
def standing_faces(heights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return fit_relief(heights, labels, np.zeros(3, np.bool_), SPREAD, NOISE, SPACING).standing


def ridge():
    """A wave that runs along the columns. Removing a background has left its crest as two faces."""
    heights, labels = np.zeros((12, 15), np.float32), np.zeros((12, 15), np.int32)
    heights[:, 3:12] = [0.07, 0.12, 0.19, 0.24, 0.26, 0.23, 0.15, 0.07, 0.0]
    labels[0, 6:9], labels[1:, 4:10] = 1, 2
    return heights, labels


@pytest.mark.parametrize("error", [-NOISE, -3 * NOISE])
def test_the_noise_in_one_sample_beside_a_crest_is_no_step(error):
    heights, labels = ridge()
    heights[0, 9] += error
    assert not standing_faces(heights, labels).any()


def test_a_face_as_high_as_that_crest_stands_if_it_steps_down():
    heights, labels = np.zeros((12, 15), np.float32), np.zeros((12, 15), np.int32)
    heights[0, 6:9], labels[0, 6:9] = 0.24, 1
    assert standing_faces(heights, labels).tolist() == [False, True, False]
