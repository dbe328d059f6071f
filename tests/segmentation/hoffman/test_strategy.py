import dataclasses

import numpy as np
import pytest
from scans import PITCH, dome, grid, thesis_scan

import gpurange as gr

CAMERA = gr.Pinhole(400, 400, 47.5, 47.5)
X, Y = grid(96, 96)
ROOF_AND_FLOOR = np.where(Y > -20, 60 - abs(X) * np.tan(np.radians(30)), 0)


@pytest.fixture(params=["global", "kmeans"])
def config(request):
    if request.param == "kmeans":
        pytest.importorskip("sklearn")
    return dataclasses.replace(gr.Config.hoffman(), clustering=request.param)


def segment(image):
    return gr.segment(image, config=gr.Config.hoffman())


def as_depth(heights):
    """Nearly the same surface, seen by a camera."""
    return gr.RangeImage.from_depth(400 * PITCH - heights, CAMERA, scale=1)


def test_a_roof_over_a_floor(config):
    scene = gr.segment(thesis_scan(ROOF_AND_FLOOR, 1), config=config)
    left, right, floor = (scene.faces[scene.labels[pixel] - 1] for pixel in ((30, 20), (30, 75), (85, 48)))
    assert len(scene.faces) == 3
    for face, normal in (left, (-0.5, 0, 0.866)), (right, (0.5, 0, 0.866)), (floor, (0, 0, 1)):
        assert face.sense == "planar"
        assert face.surface.normal == pytest.approx(normal, abs=0.02)
        assert face.pixels == (scene.labels == face.label).sum()
        assert face.area == pytest.approx(face.pixels * PITCH**2 / normal[2], rel=0.02)
        assert face.rms == pytest.approx(0.85 * normal[2], rel=0.1)
        assert face.centroid == pytest.approx(scene.image.points[scene.labels == face.label].mean(axis=0), abs=1e-3)
    boundaries = {frozenset(boundary.faces): boundary for boundary in scene.boundaries}
    ridge, drop = boundaries[frozenset((left.label, right.label))], boundaries[frozenset((left.label, floor.label))]
    assert (ridge.kind, drop.kind, len(scene.boundaries)) == ("crease", "jump", 3)
    assert 0.8 < ridge.angle / 60 < 1.05  # smoothing rounds a crease
    assert drop.gap == pytest.approx(60, abs=3)


@pytest.mark.parametrize("scan", [as_depth, lambda heights: thesis_scan(heights, 0.5)], ids=["depth", "height"])
@pytest.mark.parametrize(("sign", "sense"), [(1, "convex"), (-1, "concave")])
def test_signs(scan, sign, sense):
    cap = np.where(np.hypot(X, Y) < 40, dome(50, X, Y) - 40, np.nan)
    (face,) = segment(scan(sign * cap)).faces
    assert face.sense == sense
    if scan is not as_depth:  # whose cap is only nearly a sphere
        assert (type(face.surface), face.surface.radius) == (gr.Sphere, pytest.approx(50, rel=0.03))
    (crease,) = segment(scan(-sign * 0.6 * abs(X))).boundaries
    assert crease.kind == "crease"
    assert 0.8 < crease.angle / (sign * 62) < 1.05


def test_a_cap_has_its_area_and_its_noise():
    (face,) = segment(thesis_scan(np.where(np.hypot(X, Y) < 40, dome(50, X, Y), np.nan), 1)).faces
    assert face.area == pytest.approx(2 * np.pi * 50 * 20, rel=0.03)
    assert face.rms == pytest.approx(0.7, rel=0.2)


@pytest.mark.parametrize("size", [0.01, 100])
def test_no_threshold_is_in_absolute_units(size):
    noisy = ROOF_AND_FLOOR + np.random.default_rng(0).normal(0, 0.8, X.shape)
    usual, scaled = (segment(gr.RangeImage.from_height(noisy, pitch=(PITCH * s,) * 2, scale=s)) for s in (1, size))
    assert (usual.labels == scaled.labels).mean() > 0.995
    np.testing.assert_allclose(scaled.face_table["area"], usual.face_table["area"] * size**2, rtol=0.01)


@pytest.mark.parametrize(
    ("depth", "faces"),
    [
        (np.zeros((40, 50)), 0),
        (np.full((1, 1), 900), 0),
        (np.full((1, 640), 900), 0),
        (np.full((640, 1), 900), 0),
        (np.full((3, 3), 900), 0),
        (np.full((480, 640), 1000), 1),
        (np.full((2, 848), 1000), 1),
    ],
    ids=["nothing valid", "1 x 1", "1 x 640", "640 x 1", "3 x 3", "constant", "2 x 848"],
)
def test_degenerate_images(config, depth, faces):
    scene = gr.segment(gr.RangeImage.from_depth(depth.astype("u2"), CAMERA, scale=1), config=config)
    assert [face.sense for face in scene.faces] == ["planar"] * faces
    assert (scene.labels == faces).all()
    assert scene.labels.shape == scene.jumps.shape == scene.smoothed.shape == scene.normals.shape[:2] == depth.shape
    assert scene.boundaries == ()


def test_terraces_and_scattered_holes_leave_one_plane():
    depth = (1000 + X / 3 + Y / 7) // 3 * (np.random.default_rng(0).random(X.shape) > 0.05)
    assert len(segment(gr.RangeImage.from_depth(depth.astype("u2"), CAMERA, scale=3)).faces) == 1


def test_a_lone_spike_does_not_tilt_a_plane():
    heights = 0.5 * X
    heights[10, 10] = 20000
    (face,) = segment(thesis_scan(heights, 1)).faces
    assert face.surface.normal == pytest.approx((-0.447, 0, 0.894), abs=0.002)
