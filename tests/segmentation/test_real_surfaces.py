"""Surfaces that are not ideal, and noise that is not fine-grained: a face ends only at an edge."""

import numpy as np
import pytest
from scipy import ndimage

import gpurange as gr

CAMERA = gr.Pinhole(500, 500, 159.5, 119.5)


def white(sigma, shape, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, shape)


def heights(z, pitch=(1, 1), **settings):
    return gr.segment(gr.RangeImage.from_height(z, pitch=pitch, scale=1), config=gr.Config(**settings))


def depths(z, camera=CAMERA):
    return gr.segment(gr.RangeImage.from_depth(z, camera, scale=1))


def face_at(scene, row, col):
    return scene.faces[scene.labels[row, col] - 1]


def largest_share(scene, mask):
    return np.bincount(scene.labels[mask], minlength=2)[1:].max() / mask.sum()


def wall(rows, cols, focal=500):
    return 900 / (1 + 0.3 * (np.indices((rows, cols))[0] - rows / 2) / focal)


def waves(x, y):
    return np.sin(x / 17 + 1) * np.cos(y / 23) + 0.5 * np.sin((x - y) / 29)


@pytest.mark.parametrize("bow", [0.15, 0.6])
def test_a_bowed_plate_is_one_plane_with_that_form(bow):
    y, x = np.mgrid[-30:30:0.25, -50:50:0.25]
    scene = heights(
        np.where((abs(x) < 40) & (abs(y) < 20), 5 + bow * (x / 40) ** 2, 0) + white(0.01, x.shape), (0.25, 0.25)
    )
    base, plate = face_at(scene, 5, 5), face_at(scene, 120, 200)
    assert (len(scene.faces), plate.sense) == (2, "planar")
    assert plate.form == pytest.approx(bow, rel=0.12)
    assert plate.rms == pytest.approx(np.hypot(0.298 * bow, 0.01), rel=0.05)
    assert base.form < 0.01


def test_a_wavy_cylinder_on_a_wavy_plate_keeps_its_radius():
    y, x = np.mgrid[-50:50:0.5, -70:70:0.5]
    pipe = np.where(abs(y) < 35, np.sqrt(np.maximum(20**2 - x**2, 0)), 0)
    scene = heights(pipe + 20 * (pipe > 0) + 0.2 * waves(x, y) + white(0.015, x.shape), (0.5, 0.5))
    assert [face.sense for face in scene.faces] == ["planar", "convex"]
    assert scene.faces[1].surface.radius == pytest.approx(20, rel=0.015)


@pytest.mark.parametrize("sigma", [0.01, 0.05])
def test_a_fillet_stays_apart_from_the_planes_beside_it(sigma):
    x = np.tile(np.arange(-150.0, 150), (120, 1))
    tangent = 40 * np.sin(np.pi / 4)
    z = np.where(abs(x) < tangent, np.sqrt(np.maximum(40**2 - x**2, 0)), 2 * tangent - abs(x))
    scene = heights(z + white(sigma, x.shape))
    assert [type(face.surface) for face in scene.faces] == [gr.Plane, gr.Plane, gr.Cylinder]
    assert scene.faces[2].surface.radius == pytest.approx(40, rel=0.02)
    assert [boundary.kind for boundary in scene.boundaries] == ["smooth"] * 2


def test_a_shallow_crease_between_clean_planes_is_kept():
    x = np.tile(np.arange(-100.0, 100), (100, 1))
    assert len(heights(np.tan(np.radians(2)) * abs(x) + white(0.02, x.shape)).faces) == 2


@pytest.mark.parametrize(("radius", "sigma"), [(6, 0.003), (8, 0.02), (5, 0.1), (6, 0.3), (8, 0.5), (12, 1)])
def test_a_thin_pipe_is_one_cylinder(radius, sigma):
    x = np.tile(np.arange(160) - 79.5, (240, 1))
    scene = heights(
        np.where(abs(x) < radius, 100 + np.sqrt(np.maximum(radius**2 - x**2, 0)), 0) + white(sigma, x.shape)
    )
    assert largest_share(scene, abs(x) < radius) > 0.9
    assert face_at(scene, 120, 80).surface.radius == pytest.approx(radius, rel=0.05)


@pytest.mark.parametrize("period", [14, 25])
def test_a_belt_that_sags_and_shakes_is_one_plane(period):
    row, col = np.indices((300, 500))
    shake = 0.08 * np.sin(2 * np.pi * row / period) + white(0.03, (300, 1), 1)
    scene = heights(0.5 * (col / 250 - 1) ** 2 + shake + white(0.02, row.shape), (0.25, 0.5))
    assert [(face.sense, face.pixels > 0.99 * row.size) for face in scene.faces] == [("planar", True)]


@pytest.mark.parametrize("blur", [3, 5])
def test_filtered_noise_is_measured_and_makes_no_faces(blur):
    grain = ndimage.gaussian_filter(white(1, (360, 480)), blur)
    scene = depths(wall(360, 480) + 0.8 * grain / grain.std(), gr.Pinhole(500, 500, 240, 180))
    assert scene.noise.sigma == pytest.approx(0.8, rel=0.3)
    assert len(scene.faces) == 1


@pytest.mark.parametrize("wave", [4, 6, 10])
def test_the_waves_of_a_stereo_camera_do_not_break_up_a_far_wall(wave):
    focal, baseline, (row, col) = 425, 50, np.indices((400, 640))
    floor, side, far = (row - 200) / focal / 900, (col - 320) / focal / 1700, np.full(row.shape, 1 / 3500)
    inverse_depths = np.stack([floor, side, far])
    grains = [ndimage.gaussian_filter(white(1, row.shape, blur), blur) for blur in (wave, 3 * wave)]
    error = 0.07 * grains[0] / grains[0].std() + 0.035 * grains[1] / grains[1].std()
    disparity = np.round(32 * (focal * baseline * inverse_depths.max(axis=0) + error)) / 32
    scene = depths(np.round(focal * baseline / disparity), gr.Pinhole(focal, focal, 320, 200))
    assert scene.noise.sigma_at(3500) == pytest.approx(error.std() * 3500**2 / (focal * baseline), rel=0.35)
    assert [face.sense for face in scene.faces] == ["planar"] * 3
    assert min(largest_share(scene, inverse_depths.argmax(axis=0) == k) for k in range(3)) > 0.9


@pytest.mark.parametrize("factor", [2, 3, 4, 6])
def test_an_enlarged_depth_image_has_the_noise_of_its_original(factor):
    depth = np.round(wall(96, 128, 110) + white(3, (96, 128))).repeat(factor, 0).repeat(factor, 1)
    scene = depths(depth, gr.Pinhole(110 * factor, 110 * factor, 64 * factor - 0.5, 48.5 * factor - 0.5))
    assert scene.noise.sigma == pytest.approx(3, rel=0.3)
    assert len(scene.faces) == 1


@pytest.mark.parametrize("nanometres", [20, 100])
def test_a_step_far_lower_than_a_pixel_is_wide(nanometres):
    z = white(2, (120, 160))
    z[30:90, 50:110] += nanometres
    scene = heights(z * 1e-6, (0.005, 0.005))
    assert scene.noise.sigma == pytest.approx(2e-6, rel=0.15)
    assert [boundary.gap for boundary in scene.boundaries] == [pytest.approx(nanometres * 1e-6, rel=0.1)]


@pytest.mark.parametrize(("tread", "rise"), [(40, 12), (25, 3)])
def test_clean_stairs_are_no_quantisation(tread, rise):
    assert len(heights(np.tile(np.arange(7 * tread) // tread * float(rise), (60, 1))).faces) == 7


@pytest.mark.parametrize("pitch", [(2, 0.1), (0.1, 1.5), (2.5, 0.2), (0.3, 3)])
def test_finer_sampling_along_one_axis_loses_nothing(pitch):
    y, x = np.meshgrid(np.arange(-45, 45, pitch[1]), np.arange(-45, 45, pitch[0]), indexing="ij")
    across = x if pitch[0] > pitch[1] else y
    on = (abs(across) < 24) & (np.maximum(abs(x), abs(y)) < 35)
    scene = heights(np.where(on, 30 + np.sqrt(np.maximum(24**2 - across**2, 0)), 0) + white(0.02, x.shape), pitch)
    assert largest_share(scene, on) > 0.9
    assert scene.faces[1].surface.radius == pytest.approx(24, rel=0.01)


@pytest.mark.parametrize(
    "kept",
    [
        lambda y, x: x % 2 == 0,
        lambda y, x: y % 3 == 1,
        lambda y, x: (x + y) % 2 == 0,
        lambda y, x: (x % 4 == 0) & (y % 4 == 2),
        lambda y, x: np.random.default_rng(0).random(y.shape) < 0.25,
        lambda y, x: np.random.default_rng(0).random(y.shape) < 0.03,
    ],
    ids=["columns", "rows", "checkerboard", "lattice", "a quarter", "3%"],
)
def test_a_sparse_scan_has_the_faces_of_the_dense_one(kept):
    y, x = np.indices((360, 480))
    top, returns = (abs(x - 240) < 120) & (abs(y - 180) < 100), kept(y, x)
    scene = depths((wall(360, 480) - 200 * top + white(0.5, x.shape)) * returns, gr.Pinhole(500, 500, 240, 180))
    assert min(largest_share(scene, top & returns), largest_share(scene, ~top & returns)) > 0.95
    assert (len(scene.faces), [boundary.kind for boundary in scene.boundaries]) == (2, ["jump"])


@pytest.mark.parametrize("clustering", ["local", "global"])
def test_the_figures_of_a_face_are_those_of_its_labelled_pixels(clustering):
    y, x = np.mgrid[:120, :160]
    z = 40 * (x > 100) + 0.6 * abs(y - 50) + white(0.1, x.shape) * (1 + 4 * (white(1, x.shape, 1) > 2))
    scene = heights(z, clustering=clustering)
    assert len(scene.faces) == 4
    for face in scene.faces:
        points = scene.image.points[scene.labels == face.label]
        distances = (points - face.surface.point) @ face.surface.normal
        assert face.pixels == len(points)
        assert face.rms == pytest.approx(np.sqrt(np.mean(distances**2)), rel=0.03)
        assert face.centroid == pytest.approx(points.mean(axis=0), abs=0.01)
        assert face.area == pytest.approx(len(points) / face.normal[2], rel=0.02)


def test_a_curved_faces_rms_is_that_of_its_points():
    y, x = np.mgrid[-30:30, -30:30]
    scene = heights(np.where(np.hypot(x, y) < 22, np.sqrt(abs(28**2 - x**2 - y**2)), np.nan) + white(0.03, x.shape))
    [face] = scene.faces
    distances = (
        np.linalg.norm(scene.image.points[scene.labels == 1] - face.surface.centre, axis=1) - face.surface.radius
    )
    assert face.rms == pytest.approx(np.sqrt(np.mean(distances**2)), rel=0.1)


@pytest.mark.parametrize("radius", [40, 150, 400])
def test_a_cylinders_rms_and_area_hold_whether_it_is_measured_by_pixel_tile_or_square(radius):
    x = np.tile(np.arange(-32, 32) + 0.5, (96, 1))
    scene = heights(np.sqrt(radius**2 - x**2) + white(0.05, x.shape))
    [face] = scene.faces
    offsets = scene.image.points[scene.labels == 1] - face.surface.point
    distances = np.linalg.norm(np.cross(offsets, face.surface.axis), axis=1) - face.surface.radius
    assert face.rms == pytest.approx(np.sqrt(np.mean(distances**2)), rel=0.03)
    assert face.area == pytest.approx((radius / np.sqrt(radius**2 - x**2))[scene.labels == 1].sum(), rel=0.003)


def test_a_speck_between_two_faces_of_a_sparse_scan_gives_no_boundary():
    y, x = np.indices((120, 240))
    z = 20.0 * (x > 120) + white(0.05, x.shape)
    z[(abs(x - 121) < 3) & (y % 24 < 12)] = 50  # each of 24 returns, which is too few for a face
    scene = heights(np.where(x % 2 == 0, z, np.nan))
    assert [boundary.faces for boundary in scene.boundaries] == [(1, 2)]


def test_a_spike_is_in_no_face():
    z = white(0.05, (80, 80))
    z[20, 30], z[50, 51] = 25, -25
    scene = heights(z)
    assert scene.labels[20, 30] == scene.labels[50, 51] == 0
    assert scene.faces[0].rms == pytest.approx(0.05, rel=0.05)


def test_a_long_strip_has_the_rms_of_its_noise():
    [face] = heights(white(0.01, (12000, 48)), (0.1, 0.1)).faces
    assert face.rms == pytest.approx(0.01, rel=0.05)


def test_a_gap_leaves_the_noise_out():
    z = white(0.02, (120, 160))
    z[:, 80:] += 0.15
    assert [boundary.gap for boundary in heights(z).boundaries] == [pytest.approx(0.15, abs=0.015)]


def test_a_warped_floor_that_runs_into_a_blurred_wall_is_one_plane():
    y, x = np.mgrid[:200, :240]
    z = ndimage.gaussian_filter(2.0 * np.maximum(30 - y, 0), 2) + 0.25 * waves(x, y)
    scene = heights(z + white(0.03, x.shape))
    assert largest_share(scene, y > 40) > 0.98
    assert scene.faces[0].sense == "planar"
