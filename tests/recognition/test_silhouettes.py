"""Silhouette features and linear fits, against drawn shapes."""

import numpy as np
import pytest
from scipy import ndimage

from gpurange.geometry.contours import trace_outline
from gpurange.recognition.linear_fits import boundary_fits, line_errors, outline_fits
from gpurange.recognition.silhouettes import find_silhouettes, silhouette_features

Y, X = np.indices((140, 140)) - 70.3
RADIUS = np.hypot(Y, X)


def square(degrees, half=40):
    turned = (X + 1j * Y) * np.exp(1j * np.radians(degrees))
    return np.maximum(abs(turned.real), abs(turned.imag)) < half


def features(mask, pitch=(1, 1)):
    (region,) = find_silhouettes(mask)
    return silhouette_features(region.mask, trace_outline(region.mask) * pitch, 40).tolist()


@pytest.mark.parametrize("degrees", [0, 10, 22.5, 45])
def test_the_perimeter_does_not_depend_on_the_slant(degrees):
    assert features(square(degrees)) == [pytest.approx(320, rel=0.025), 0, 0]


def test_the_perimeter_is_in_millimetres():
    assert features(RADIUS < 60, (0.5, 0.5))[0] == pytest.approx(60 * np.pi, rel=0.01)
    assert features(square(0), (0.1, 0.5))[0] == pytest.approx(96, rel=0.025)


def test_holes_and_hull_gaps_count_from_40_pixels():
    assert features((RADIUS < 60) & (RADIUS > 20))[1:] == [1, 1]
    assert features((RADIUS < 60) & (RADIUS > 3))[1:] == [0, 0]
    cross = square(0) & ((abs(X) < 12) | (abs(Y) < 12))
    assert features(cross)[1:] == [0, 4]
    assert features(cross & (RADIUS > 6))[1:] == [1, 5]


@pytest.mark.parametrize("seed", range(20))
def test_the_outline_visits_every_pixel_that_touches_the_outside(seed):
    pieces, _ = ndimage.label(np.random.default_rng(seed).random((12, 12)) < 0.45, np.ones((3, 3)))
    mask = pieces == 1
    filled = ndimage.binary_fill_holes(mask)
    assert set(map(tuple, trace_outline(mask))) == set(
        map(tuple, np.argwhere(filled & ~ndimage.binary_erosion(filled)))
    )


@pytest.mark.parametrize(("gap", "count"), [(2, 1), (3, 2)])
def test_dead_rows_do_not_split_a_silhouette(gap, count):
    mask = square(0)
    mask[70 : 70 + gap] = False
    assert len(find_silhouettes(mask)) == count


def test_line_errors_equal_the_least_singular_value():
    pixels = np.random.default_rng(0).normal(50, (9, 2), (30, 2)) @ [[0.8, 0.6], [-0.6, 0.8]]
    errors = line_errors(pixels, np.array([0] * 26 + [2] * 4), 3, 5)
    assert errors[0] == pytest.approx(np.linalg.svd(pixels[:26] - pixels[:26].mean(0))[1][1] ** 2 / 26)
    assert np.isnan(errors[1:]).all()


def test_straight_and_round_boundaries():
    fits = boundary_fits(np.where(RADIUS < 20, 2, X + 0.3 * Y > 30), 3)
    assert fits[0, 1] == fits[1, 0] < 0.2
    assert fits[0, 2] == pytest.approx(20**2 / 2, rel=0.03)
    assert np.isnan(fits[1, 2])


def test_a_polygon_has_a_piecewise_straight_outline_and_a_disc_has_not():
    def fit(mask):
        outline = trace_outline(mask)
        return outline_fits(outline, np.zeros(len(outline), int), 2)

    assert fit(square(20))[0] < 1 < fit(RADIUS < 66)[0]
    assert np.isnan(fit(square(20))[1])
