import numpy as np
import pytest
from scans import with_margin

from gpurange.segmentation import stages
from gpurange_kernels.roughness import band_of
from gpurange_kernels.runtime.device import CPU

COLUMNS = np.tile(np.arange(128.0), (128, 1))


def roughness(depth, spacing=1.0, central=False):
    return stages.measure_roughness(CPU, with_margin(depth), np.array([spacing], "f4"), central).table[0]


@pytest.mark.parametrize(("sigma", "spacing"), [(0.002, 0.05), (1.2, 1.27), (300, 4)])
def test_is_the_median_second_difference_of_noise_on_a_slope(sigma, spacing):
    depth = spacing * COLUMNS + np.random.default_rng(0).normal(0, sigma, COLUMNS.shape)
    reference = np.median(abs(np.diff(depth[:, ::3], 2)))
    assert reference == pytest.approx(1.65 * sigma, rel=0.05)
    assert roughness(depth, spacing)[0] == pytest.approx(reference, rel=0.15)


def test_is_the_step_of_terraces():
    assert roughness((COLUMNS + COLUMNS.T / 2) // 12 * 5)[0] == pytest.approx(5, rel=0.15)


def test_is_zero_for_a_clean_box_and_for_nothing():
    box = np.where((abs(COLUMNS - 64) < 30) & (abs(COLUMNS.T - 64) < 30), 0.0, 50.0)
    assert roughness(box)[0] == roughness(COLUMNS * np.nan)[0] == 0


def test_follows_a_cameras_noise_with_distance():
    depth = np.where(COLUMNS < 64, 1100.0, 4400.0)
    table = roughness(depth + np.random.default_rng(0).normal(0, (depth / 1100) ** 2), 1 / 500, central=True)
    assert table[band_of(1100.0, True)] * 1100 == pytest.approx(1.65, rel=0.2)
    assert table[band_of(4400.0, True)] * 4400 == pytest.approx(1.65 * 16, rel=0.2)
