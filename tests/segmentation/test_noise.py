import numpy as np
import pytest
from scipy import ndimage

import gpurange as gr

CAMERA, SHAPE = gr.Pinhole(500, 500, 159.5, 119.5), (240, 320)
WHITE = np.random.default_rng(0).normal(size=SHAPE)


def noise_of(depth):
    return gr.measure_noise(gr.RangeImage.from_depth(depth, CAMERA, scale=1))


@pytest.mark.parametrize("sigma", [0.1, 1, 10])
def test_white_noise(sigma):
    noise = noise_of(1000 + sigma * WHITE)
    assert noise.sigma == pytest.approx(sigma, rel=0.1)
    assert noise.correlated < 0.15
    assert (noise.step, noise.pitch) == (0, pytest.approx(2, rel=0.05))


@pytest.mark.parametrize("blur", [1, 2])
def test_correlated_noise(blur):
    grain = ndimage.gaussian_filter(WHITE, blur)
    noise = noise_of(1000 + 2 * grain / grain.std())
    assert noise.sigma == pytest.approx(2, rel=0.3)
    assert noise.correlated > 0.45


@pytest.mark.parametrize("power", [0, 1, 2])
def test_growth_with_distance(power):
    depth = np.linspace(800, 4000, 5).repeat(64) * np.ones(SHAPE)
    noise = noise_of(depth + (depth / 1000) ** power * WHITE)
    assert noise.power == power
    assert noise.sigma_at(3000) == pytest.approx(3**power, rel=0.15)


@pytest.mark.parametrize("slant", [0.04, 1])
def test_growth_with_slant(slant):
    slope = np.array([0, 3, -1.5, 0.5, -3]).repeat(64) * np.ones(SHAPE)
    z = slope.cumsum(axis=1) + 0.1 * np.sqrt(1 + slant * slope**2) * WHITE
    noise = gr.measure_noise(gr.RangeImage.from_height(z, pitch=(1, 1), scale=1))
    assert (noise.slant, noise.sigma) == pytest.approx((slant, 0.1), rel=0.15)
    assert noise.distance is None


def test_quantisation_shows_in_floats():
    ramp = np.linspace(1000, 1100, 320) * np.ones(SHAPE)
    assert noise_of(np.round(ramp / 4.5) * 4.5).step == pytest.approx(4.5, rel=0.15)


def test_a_step_is_not_quantisation_and_a_curve_is_not_noise():
    y, x = np.mgrid[-120:120, -160:160]
    step, bowl = noise_of(np.where(abs(x) < 50, 990.0, 1000)), noise_of(1000 + (x**2 + y**2) / 400)
    assert step.step == bowl.step == 0
    # What is left is the floor: 0.02 pitches on a scene of slopes, and less on one that faces the sensor.
    assert bowl.sigma == pytest.approx(0.02 * bowl.pitch, rel=0.1)
    assert 0 < step.sigma < 0.012 * step.pitch


@pytest.mark.parametrize("sigma", [30, 150])
def test_noise_far_above_the_pitch_is_not_taken_for_slopes(sigma):
    heights = np.random.default_rng(0).normal(0, sigma, (160, 160))
    scene = gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    assert scene.noise.sigma == pytest.approx(sigma, rel=0.1)
    assert len(scene.faces) == 1
