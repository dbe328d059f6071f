"""However a surface was sampled, stored or wrapped, it has the same faces and the same figures."""

import numpy as np
import pytest

import gpurange as gr

PITCH = 0.25
Y, X = np.mgrid[-30:30:PITCH, -40:40:PITCH]


def white(sigma, shape, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def heights(z, pitch=PITCH, **settings):
    return gr.segment(gr.RangeImage.from_height(z, pitch=(pitch, pitch), scale=1), config=gr.Config(**settings))


def main_face(scene, mask):
    """The face with most of a mask's labelled pixels, and its share of the mask's returns."""
    votes = np.bincount(scene.labels[mask & scene.image.valid], minlength=2)
    return scene.faces[votes[1:].argmax()], votes[1:].max() / votes.sum()


def thinned(z, fill, seed=0):
    return np.where(np.random.default_rng(seed).random(z.shape) < fill, z, np.nan)


@pytest.mark.parametrize("fill", [0.5, 0.2, 0.05])
def test_a_sparse_scan_shows_the_form_of_a_bowed_plate(fill):
    plate = (abs(X) < 32) & (abs(Y) < 20)
    z = np.where(plate, 5 + 0.4 * (X / 32) ** 2, 0) + white(0.01, X.shape)
    scene = heights(thinned(z, fill))
    assert main_face(scene, plate)[0].form == pytest.approx(0.4, rel=0.2)
    assert main_face(scene, ~plate)[0].form < 0.03


@pytest.mark.parametrize("fill", [0.1, 0.05, 0.03])
@pytest.mark.parametrize("seed", range(3))
def test_a_sparse_scan_keeps_a_ball(fill, seed):
    ball = np.hypot(X, Y) < 20
    z = np.where(ball, 20 + np.sqrt(np.maximum(20**2 - X**2 - Y**2, 0)), 0) + white(0.02, X.shape, seed)
    face, share = main_face(heights(thinned(z, fill, seed)), ball)
    assert share > 0.7
    assert face.surface.radius == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize("sigma", [0.0002, 0.001])
def test_a_precise_sensor_loses_no_small_bowed_pad(sigma):
    pad = (abs(X) < 1.6) & (abs(Y) < 1.6)
    face, share = main_face(heights(np.where(pad, 2 + 0.02 * (X / 1.6) ** 2, 0) + white(sigma, X.shape)), pad)
    assert share > 0.9
    assert face.centroid[2] == pytest.approx(2, abs=0.03)


@pytest.mark.parametrize("factor", [2, 3, 4, 2.5])
def test_repeated_pixels_make_no_stairs_of_a_slope(factor):
    y, x = np.mgrid[-40:40, -50:50] + 0.5
    roof = 30 - 0.6 * abs(x) + 0.2 * y + white(0.02, x.shape)
    rows, cols = ((np.arange(round(side * factor)) / factor).astype(int) for side in roof.shape)
    scene = heights(roof[np.ix_(rows, cols)], pitch=1 / factor)
    assert [face.sense for face in scene.faces] == ["planar", "planar"]
    assert (scene.labels > 0).mean() > 0.95
    slopes = sorted(-face.normal[0] / face.normal[2] for face in scene.faces)
    assert slopes == pytest.approx([-0.6, 0.6], abs=0.01)


@pytest.mark.parametrize("sigma", [0.0005, 0.002])
def test_fine_noise_is_measured_on_a_slope(sigma):
    assert heights(0.7 * X + white(sigma, X.shape)).noise.sigma == pytest.approx(sigma, rel=0.25)


@pytest.mark.parametrize(("overlap", "empty"), [(0, 0), (0, 1), (1, 0), (1, 1), (10, 0)])
def test_a_panoramas_seam_cuts_no_wall(overlap, empty):
    shape = 60, 360 + overlap
    scanner = gr.Spherical(10, 1.0, -15, 0.5)
    rays = np.array(scanner.rays(shape), float)
    ranges = 1 / np.maximum(abs(rays[0]) / 2000, abs(rays[2]) / 3000) + white(1, shape)
    ranges[:, shape[1] - empty :] = np.nan
    assert len(gr.segment(gr.RangeImage.from_depth(ranges, scanner, scale=1)).faces) == 4


@pytest.mark.parametrize("clustering", ["local", "global"])
def test_either_strategy_gives_a_cylinder_its_radius(clustering):
    pipe = abs(X) < 12
    z = np.where(pipe, 12 + np.sqrt(np.maximum(12**2 - X**2, 0)), 0) + white(0.02, X.shape)
    face, _ = main_face(heights(z, clustering=clustering), pipe)
    assert face.surface.radius == pytest.approx(12, rel=0.01)


@pytest.mark.parametrize("clustering", ["local", "global"])
@pytest.mark.parametrize("slope", [0, 0.2, -0.2])
def test_a_gap_leaves_the_slope_out(clustering, slope):
    scene = heights(slope * X + 0.6 * (X > 0) + white(0.005, X.shape), clustering=clustering)
    assert max(boundary.gap for boundary in scene.boundaries) == pytest.approx(0.6, abs=0.04)
