"""Faces and boundaries against analytic truth."""

import numpy as np
import pytest
from scipy import ndimage

import gpurange as gr
from gpurange.geometry.solids import Primitive

BOX = ("box", (90, 70, 60))


def degrees_between(a, b):
    return np.degrees(np.arccos(min(abs(np.dot(a, b)), 1)))


def heights(z, noise=0.05, seed=0):
    noisy = z + np.random.default_rng(seed).normal(0, noise, z.shape)
    return gr.segment(gr.RangeImage.from_height(noisy, pitch=(1, 1), scale=1))


@pytest.mark.parametrize("noise", [0, 0.05, 0.5])
@pytest.mark.parametrize("camera", [gr.Pinhole(500, 500, 119.5, 89.5), gr.Orthographic(1, 1)])
def test_a_box_has_three_planes_that_meet_at_right_angles(scan, matched, camera, noise):
    rendering = scan(BOX, camera=camera, noise=noise)
    scene = gr.segment(rendering.image)
    assert len(scene.faces) == 3
    for truth, face in matched(rendering, scene):
        assert (face.sense, type(face.surface)) == ("planar", gr.Plane)
        assert np.dot(face.normal, truth.surface.normal) > np.cos(np.radians(0.5))
        assert abs(np.dot(np.subtract(face.centroid, truth.surface.point), truth.surface.normal)) < 0.1
        assert face.pixels == (scene.labels == face.label).sum()
        assert 0.3 * noise <= face.rms <= 1.1 * noise + 0.03
    assert sorted(face.area for face in scene.faces) == pytest.approx([70 * 60, 90 * 60, 90 * 70], rel=0.04)
    assert [(b.kind, round(b.angle)) for b in scene.boundaries] == [("crease", 90)] * 3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "primitive",
    [("sphere", (90, 90, 90), (45, 45)), ("cylinder", (60, 60, 100), (30, 30)), ("cone", (90, 90, 80), (45, 15))],
)
def test_a_curved_face_is_whole_and_has_its_primitive(scan, matched, primitive, seed):
    turn = np.random.default_rng(seed).uniform((50, -20, 0), (120, 20, 360))
    rendering = scan(primitive, turn=tuple(turn), seed=seed)
    pairs = [(t.surface, f) for t, f in matched(rendering, gr.segment(rendering.image), 600) if t.sense != "planar"]
    [(truth, face)] = pairs
    assert (face.sense, type(face.surface)) == ("convex", type(truth))
    assert 0.05 < face.rms < 0.25
    if isinstance(truth, gr.Cone):
        assert face.surface.half_angle == pytest.approx(truth.half_angle, abs=0.3)
        assert face.surface.apex == pytest.approx(truth.apex, abs=2)
        assert np.dot(face.surface.axis, truth.axis) > 0.9999
    else:
        assert face.surface.radius == pytest.approx(truth.radius, rel=0.005)
    if isinstance(truth, gr.Sphere):
        assert face.surface.centre == pytest.approx(truth.centre, abs=0.3)
    if isinstance(truth, gr.Cylinder):
        assert degrees_between(face.surface.axis, truth.axis) < 0.3
        assert np.linalg.norm(np.cross(np.subtract(face.surface.point, truth.point), truth.axis)) < 0.3


def test_a_hollow_is_concave(scan, matched):
    rendering = scan(
        ("box", (110, 110, 60)), Primitive("sphere", (80, 80, 80), (40, 40), at=(0, 0, -45), cut=True), turn=(10, 0, 0)
    )
    [(_, face)] = [pair for pair in matched(rendering, gr.segment(rendering.image)) if pair[0].sense == "concave"]
    assert (face.sense, face.surface.radius) == ("concave", pytest.approx(40, rel=0.01))


@pytest.mark.parametrize(("sign", "sense"), [(1, "convex"), (-1, "concave")])
def test_a_smooth_surface_that_is_no_primitive_is_one_free_form_face(sign, sense):
    y, x = np.mgrid[-70:70, -70:70]
    [face] = heights(-sign * (x**2 / 150 + y**2 / 400 + x**3 / 60000)).faces
    assert (face.sense, face.surface) == (sense, None)
    assert face.rms < 0.15


@pytest.mark.parametrize("angle", [-60, -15, 15, 60])
def test_a_crease_has_its_signed_angle_and_its_place(angle):
    x = np.mgrid[:80, :120][1] - 58.5
    scene = heights(-np.tan(np.radians(angle / 2)) * abs(x))
    [boundary] = scene.boundaries
    assert (boundary.kind, boundary.angle) == ("crease", pytest.approx(angle, abs=0.3))
    assert ((scene.labels == scene.labels[0, 0]) != (x < 0)).sum() <= 4


def test_a_plane_runs_smoothly_into_a_cylinder():
    x = np.maximum(np.mgrid[:100, :200][1] - 150.0, 0)
    scene = heights(np.sqrt(60**2 - x**2))
    assert [type(face.surface) for face in scene.faces] == [gr.Plane, gr.Cylinder]
    assert [boundary.kind for boundary in scene.boundaries] == ["smooth"]


@pytest.mark.parametrize("thickness", [0.4, 5, 500])
def test_a_sheet_is_a_jump_above_its_belt(thickness):
    z = np.zeros((120, 160))
    z[31:90, 42:121] = thickness
    scene = heights(z)
    assert (scene.labels != 1 + (z > 0)).sum() <= 4 * (thickness < 1)  # smoothing rounds the corners of a faint step
    [boundary] = scene.boundaries
    assert (boundary.kind, boundary.angle, boundary.pixels) == ("jump", None, 2 * (59 + 79))
    assert boundary.gap == pytest.approx(thickness, abs=0.3)


def test_a_box_on_a_table_both_meets_it_and_stands_above_it():
    y, x = np.mgrid[:100, :100]
    scene = heights(np.where((abs(x - 50) < 25) & (y > 20) & (y < 80), 0.5 * (y - 20), 0))
    assert {b.kind: b.faces for b in scene.boundaries} == {"jump": (1, 2), "crease": (1, 2)}
    assert scene.boundaries[1].angle == pytest.approx(-np.degrees(np.arctan(0.5)), abs=0.5)


def test_a_thousand_faces():
    steps = np.random.default_rng(0).permutation(32 * 32).reshape(32, 32)
    truth = steps.repeat(14, 0).repeat(14, 1)
    scene = heights(2.0 * truth)
    assert len(scene.faces) == 1024
    assert len(np.unique(scene.labels * 1024 + truth)) == 1024


def test_the_smallest_face_is_a_setting():
    z = np.zeros((80, 80))
    z[20:30, 20:30] = 10
    image = gr.RangeImage.from_height(z, pitch=(1, 1), scale=1)
    assert [len(gr.segment(image, config=gr.Config(min_face_pixels=n)).faces) for n in (1, 100, 101)] == [2, 2, 1]


def test_a_panorama_finds_the_walls_floor_and_ceiling_of_a_room():
    elevation, azimuth = np.radians(np.mgrid[-60:60:0.5, -180:180:0.5])
    rays = np.dstack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    reach = (np.where(rays > 0, (3000, 2500, 1400), (2000, 1800, 1200)) / np.maximum(abs(rays), 1e-9)).min(axis=2)
    reach += np.random.default_rng(0).normal(0, 2, reach.shape)
    faces = gr.segment(gr.RangeImage.from_points(rays * reach[..., None], scale=1)).faces
    distances = sorted(-np.dot(face.surface.normal, face.surface.point) for face in faces)
    assert distances == pytest.approx([1200, 1400, 1800, 2000, 2500, 3000], abs=1)  # the seam cuts no wall


def blurred_scan(scan, seed):
    """With noise that neighbours share, as a depth camera's."""
    camera, shape = gr.Pinhole(500, 500, 159.5, 119.5), (241, 321)
    rendering = scan(("box", (150, 120, 100)), camera=camera, shape=shape, noise=0, table=640)
    grain = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    return rendering, gr.RangeImage.from_depth(rendering.depth + 0.7 * grain / grain.std(), camera, scale=1)


def test_noise_that_neighbours_share_makes_no_facets(scan, matched):
    rendering, image = blurred_scan(scan, 0)
    scene = gr.segment(image)
    assert scene.noise.correlated > 0.6
    assert [face.sense for _, face in matched(rendering, scene)] == ["planar"] * 4
    assert len(scene.faces) == 4
    assert sorted(face.area for face in scene.faces)[:3] == pytest.approx([120 * 100, 150 * 100, 150 * 120], rel=0.06)
    assert (scene.labels[rendering.mask(None)] == 1).mean() > 0.999


def test_sharp_and_blurred_scans_in_one_batch_are_as_they_are_alone(scan):
    rendering, blurred = blurred_scan(scan, 1)
    images = [blurred, rendering.image, blurred_scan(scan, 2)[1]]
    for image, together in zip(images, gr.segment_all(images), strict=True):
        alone = gr.segment(image)
        assert np.array_equal(alone.labels, together.labels)
        assert (alone.faces, alone.boundaries) == (together.faces, together.boundaries)


def test_a_cylinder_that_runs_into_another_keeps_its_primitive(scan):
    pipe = Primitive("cylinder", (80, 80, 200), (40, 40), rotate=(0, 90, 0))
    branch = Primitive("cylinder", (80, 80, 90), (40, 40), at=(0, 0, -45))
    for seed in range(6):
        faces = gr.segment(scan(pipe, branch, turn=(35, 0, 15 * seed), noise=0.1, seed=seed).image).faces
        radii = [getattr(face.surface, "radius", 0) for face in faces if face.sense != "planar" and face.pixels > 1000]
        assert radii == pytest.approx([40] * max(len(radii), 2), rel=0.01)
