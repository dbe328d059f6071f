"""The scene generator, against the geometry and the noise that were asked for."""

import numpy as np
import pytest

import gpurange as gr
from gpurange.synthetic import belts
from gpurange.synthetic.parts import stepped_parts
from gpurange.synthetic.sensors import Sensor, centred_pinhole

SHAPE = (120, 160)
CAMERA = centred_pinhole(300, SHAPE)


@pytest.mark.parametrize("make", [lambda: belts.depth_frames((240, 320), 2), lambda: belts.height_map((320, 320))])
def test_the_standard_frames_show_raised_parts_on_a_belt(make):
    inputs = make()
    scene = gr.segment(inputs.image(), device="cpu")
    belt, *others = scene.faces
    assert inputs.frames[0].dtype == np.uint16
    assert belt.pixels > 0.8 * scene.labels.size
    assert len(others) >= 2 * belts.PARTS_IN_VIEW
    assert all(np.dot(np.subtract(face.centroid, belt.centroid), belt.normal) > 0 for face in others)


def test_a_placed_part_rests_on_a_tilted_belt():
    belt, part = belts.Belt(Sensor(CAMERA, SHAPE, noise=0), distance=500, tilt=20), stepped_parts()["part-4"]
    pose = belt.place(part, up=(0, 0, -1), yaw=30, x=25, y=-10)
    points = np.moveaxis(CAMERA.rays(SHAPE) * belt.depth([part], [pose]), 0, 2)
    x, y, height = np.moveaxis((points - belt.pose[:3, 3]) @ belt.pose[:3, :3], 2, 0)
    top = height > height.max() - 0.01
    assert (height.min(), height.max()) == pytest.approx((0, np.ptp(part.bounds[:, 2])), abs=0.01)
    assert (x[top].mean(), y[top].mean()) == pytest.approx((25, -10), abs=1)


@pytest.mark.parametrize(("blur", "correlation"), [(0, 0), (1.5, np.exp(-1 / 9))])
def test_noise_has_its_size_and_its_correlation(blur, correlation):
    sensor = Sensor(CAMERA, SHAPE, noise=0.5, noise_blur=blur, step=0.05)
    error = sensor.scan(np.full(SHAPE, 500.0), np.random.default_rng(0)).points[..., 2] - 500
    assert error.std() == pytest.approx(0.5, rel=0.03)
    assert np.corrcoef(error[1:].ravel(), error[:-1].ravel())[0, 1] == pytest.approx(correlation, abs=0.03)


@pytest.mark.parametrize("projection", [CAMERA, gr.Orthographic(1, 1)])
def test_steep_sides_and_dropouts_give_no_return(projection):
    step = np.full(SHAPE, 500.0)
    step[:, 80:] += 20
    valid = Sensor(projection, SHAPE, noise=0.1, max_slope=2, dropout=0.1).scan(step, np.random.default_rng(0)).valid
    assert not valid[:, 79:81].any()
    assert valid[:, :79].mean() == pytest.approx(0.9, abs=0.01)
