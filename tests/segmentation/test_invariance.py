"""What must not change the faces: units, gaps, quantisation, distance from the origin, and the kind of image."""

import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive

CAMERA = gr.Pinhole(500, 500, 119.5, 89.5)
BOX = ("box", (90, 70, 60))
CUP = (("cylinder", (90, 90, 70), (45, 45)), Primitive("cylinder", (70, 70, 70), (35, 35), at=(0, 0, -10), cut=True))


def faces_of(depth, scale=1.0, camera=CAMERA):
    return gr.segment(gr.RangeImage.from_depth(depth, camera, scale=scale))


@pytest.fixture
def box(scan):
    """On a belt, in whole millimetres."""
    return np.round(scan(BOX, noise=0.4, table=600).image.samples).astype(np.uint16)


@pytest.mark.parametrize(("factor", "scale"), [(4, 0.25), (1, 0.01), (1, 100)])
def test_no_threshold_has_a_unit(box, factor, scale):
    plain, other = faces_of(box), faces_of(box * factor, scale)
    assert len(plain.faces) == len(other.faces) == 4
    assert (plain.labels == other.labels).mean() > 0.999


@pytest.mark.parametrize(("dtype", "code"), [("u2", 0), ("u2", 65535), ("f4", np.nan), ("f4", np.inf), ("f4", -np.inf)])
def test_no_return_is_no_face(box, dtype, code):
    depth = box.astype(dtype)
    depth[:30, :50] = code
    scene = faces_of(depth)
    assert len(scene.faces) == 4
    assert not scene.labels[:30, :50].any()


def test_heights_of_zero_and_below_are_returns():
    z = np.zeros((60, 90), np.int16)
    z[:, 30:60], z[:, 60:] = -900, -32768
    scene = gr.segment(gr.RangeImage.from_height(z, pitch=(1, 1), scale=0.01, invalid=-32768))
    assert sorted(face.centroid[2] for face in scene.faces) == pytest.approx([-9, 0], abs=1e-3)


@pytest.mark.parametrize("start", range(88, 92))
@pytest.mark.parametrize("width", [1, 2])
def test_faces_stay_whole_across_holes_and_dead_lines(box, start, width):
    box[np.random.default_rng(start).random(box.shape) < 0.1] = 0
    box[start : start + width] = box[:, start + 30 : start + 30 + width] = 0
    scene = faces_of(box)
    assert len(scene.faces) == 4
    assert (scene.labels[box > 0] > 0).mean() > 0.99
    assert np.isfinite([[face.area, face.rms, *face.centroid, *face.normal] for face in scene.faces]).all()


@pytest.mark.parametrize(("shape", "count"), [((1, 1), 0), ((1, 640), 0), ((640, 1), 0), ((3, 3), 0), ((100, 848), 1)])
def test_any_shape(shape, count):
    for depth, expected in ((np.zeros(shape, "u2"), 0), (np.full(shape, 900, "u2"), count)):
        scene = faces_of(depth)
        assert (scene.labels.shape, len(scene.faces), scene.boundaries) == (shape, expected, ())


@pytest.mark.parametrize("step", [0, 1, 5, 20])
@pytest.mark.parametrize("tilt", [0, 0.02, 0.2, 1])
def test_a_noise_free_plane_is_one_face_however_coarse_its_terraces(step, tilt):
    camera, (v, u) = gr.Pinhole(525, 525, 319.5, 239.5), np.mgrid[-240:240, -320:320] / 525
    depth = 1000 / (1 - tilt * (0.8 * u + 0.6 * v))
    if step and np.ptp(depth) < 5 * step and tilt:
        depth = 1000 / (1 - 0.1 * u)  # a few terraces could be real steps
    scene = faces_of((np.round(depth / step) * step).astype("u2") if step else depth, camera=camera)
    assert [(face.sense, face.pixels > 0.995 * depth.size) for face in scene.faces] == [("planar", True)]


def test_a_fine_pitch_far_from_the_origin():
    y, x = np.mgrid[:100, :100] * 0.05
    normal = np.array([-0.3, -0.2, 1]) / np.linalg.norm([-0.3, -0.2, 1])
    points = np.dstack([x, y, 300 + 0.3 * x + 0.2 * y + np.random.default_rng(0).normal(0, 0.001, x.shape)])
    origin = np.array([4.2e8, 5.3e9, 1e5])
    for image in (
        gr.RangeImage.from_height(points[::-1, :, 2], pitch=(0.05, 0.05), scale=1),
        gr.RangeImage.from_points(points + origin, scale=1, viewpoint=origin + np.array([0, 0, 600])),
    ):
        [face] = gr.segment(image).faces
        assert face.normal == pytest.approx(normal, abs=1e-3)


@pytest.mark.parametrize(
    ("camera", "shape"), [(gr.Orthographic(0.2, 1), (180, 1200)), (gr.Pinhole(1500, 500, 359.5, 89.5), (180, 720))]
)
def test_pixels_need_not_be_square(scan, camera, shape):
    scene = gr.segment(scan(BOX, camera=camera, shape=shape, noise=0.1).image)
    assert sorted(face.area for face in scene.faces) == pytest.approx([70 * 60, 90 * 60, 90 * 70], rel=0.04)
    assert [round(boundary.angle) for boundary in scene.boundaries] == [90] * 3


def test_depths_and_heights_agree_on_convex_and_concave(scan):
    depth = gr.segment(scan(*CUP, turn=(40, 0, 0)).image)
    heights = -scan(*CUP, turn=(40, 0, 0), camera=gr.Orthographic(1, 1)).image.samples
    for scene in (depth, gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))):
        curved = {face.sense: round(face.surface.radius) for face in scene.faces if face.sense != "planar"}
        assert curved == {"convex": 45, "concave": 35}


@pytest.mark.parametrize("column", range(60, 64))
def test_flying_pixels_bridge_nothing(column):
    depth = 1000 + np.random.default_rng(column).normal(0, 0.5, (120, 120))
    depth[:, column] += 50
    depth[:, column + 1 :] += 100
    scene = faces_of(depth)
    assert (len(scene.faces), [boundary.kind for boundary in scene.boundaries]) == (2, ["jump"])
    assert not scene.labels[:, column].any()
