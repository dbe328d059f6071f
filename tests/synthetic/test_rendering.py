import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive
from gpurange.synthetic import examples

FLAT, SHAPE = gr.Orthographic(0.5, 0.5), (160, 200)
PINHOLE = gr.Pinhole(210, 190, 99.5, 80)
BALL = gr.Solid("ball", (Primitive("sphere", (40, 40, 40), (20, 20)),))


def offsets_and_outward_normals(surface, points):
    if isinstance(surface, gr.Plane):
        return (points - surface.point) @ surface.normal, np.broadcast_to(surface.normal, points.shape)
    if isinstance(surface, gr.Sphere):
        arms = points - surface.centre
        return np.linalg.norm(arms, axis=1) - surface.radius, arms / surface.radius
    arms = points - (surface.apex if isinstance(surface, gr.Cone) else surface.point)
    height = arms @ surface.axis
    arms -= np.outer(height, surface.axis)
    radius = np.linalg.norm(arms, axis=1)
    if isinstance(surface, gr.Cylinder):
        return radius - surface.radius, arms / surface.radius
    cos, sin = np.cos(np.radians(surface.half_angle)), np.sin(np.radians(surface.half_angle))
    return radius * cos - height * sin, arms / radius[:, None] * cos - np.multiply(surface.axis, sin)


@pytest.mark.parametrize("camera", [gr.Orthographic(1, 1.2), PINHOLE], ids=["orthographic", "pinhole"])
@pytest.mark.parametrize("name", examples.PARTS + examples.STRANGERS)
def test_every_point_lies_on_its_true_surface_which_faces_the_sensor(camera, name):
    solid = examples.solid(name)
    for seed in range(3):
        scan = gr.render(solid, gr.random_view(solid, camera, SHAPE, seed), camera, SHAPE)
        assert np.array_equal(scan.labels > 0, scan.image.valid)
        assert scan.image.valid.sum() > 500
        for face in scan.faces:
            points = scan.image.points[scan.labels == face.label]
            offsets, normals = offsets_and_outward_normals(face.surface, points)
            sight = points / np.linalg.norm(points, axis=1, keepdims=True) if camera.central else (0, 0, 1)
            assert len(points) == face.pixels
            assert np.abs(offsets).max() < 2e-3
            assert ((normals * sight).sum(1) * (-1 if face.sense == "concave" else 1) < 1e-2).all()


def test_a_ball_has_its_analytic_outline_and_depth():
    scan = gr.render(BALL, gr.view(BALL, FLAT, SHAPE, distance=300), FLAT, SHAPE)
    rows, cols = np.indices(SHAPE)
    squared = 400 - ((rows - 80) ** 2 + (cols - 100) ** 2) / 4
    assert scan.mask()[squared > 0].all()
    assert not scan.mask()[squared < 0].any()
    np.testing.assert_allclose(scan.depth[squared > 0], 300 - np.sqrt(squared[squared > 0]), atol=1e-3)
    assert scan.senses == {1: "convex"}


def test_flush_sides_are_one_face_and_a_flush_hole_is_open():
    nut = examples.solid("nut")
    camera = gr.Orthographic(1, 1)
    scan = gr.render(nut, gr.view(nut, camera, SHAPE), camera, SHAPE)  # every ray runs along the bore
    assert len(scan.faces) == 1
    assert scan.faces[0].pixels == pytest.approx(np.sqrt(3) / 2 * 112**2 - np.pi * 26**2, rel=0.01)


def test_a_cone_seen_along_its_axis_from_either_end():
    cone = gr.Solid("cone", (Primitive("cone", (40, 40, 30), (20, 0)),))
    tip, base = (gr.render(cone, gr.view(cone, FLAT, SHAPE, (a, 0, 0), distance=100), FLAT, SHAPE) for a in (180, 0))
    assert tip.depth[80, [102, 120, 138]] == pytest.approx([86.5, 100, 113.5], abs=1e-3)
    assert np.nanmax(np.abs(base.depth - 85)) < 1e-3


def test_solids_hide_each_other_and_the_table():
    poses = [gr.view(BALL, PINHOLE, SHAPE, distance=d, pixel=(80, c)) for d, c in ((260, 110), (200, 90))]
    scan = gr.render([BALL, BALL], poses, PINHOLE, SHAPE, table=300)
    alone = [gr.render(BALL, pose, PINHOLE, SHAPE).mask() for pose in poses]
    assert (alone[0] & alone[1]).any()
    assert np.array_equal(scan.mask(1), alone[1])
    assert np.array_equal(scan.mask(0), alone[0] & ~alone[1])
    assert np.array_equal(scan.mask(None), ~(alone[0] | alone[1]))
    assert (scan.depth[scan.mask(None)] == 300).all()


def test_nothing_behind_a_camera_is_seen():
    scan = gr.render(BALL, gr.view(BALL, PINHOLE, SHAPE, distance=-100), PINHOLE, SHAPE, table=-50)
    assert not scan.image.valid.any()
    assert scan.faces == ()


def test_noise_is_seeded_and_quantised():
    def depths(seed):
        return gr.render([], [], FLAT, SHAPE, table=100, noise=1.2, step=0.25, seed=seed).image.points[..., 2]

    assert np.array_equal(depths(1), depths(1))
    assert not np.array_equal(depths(1), depths(2))
    assert (depths(1) % 0.25 == 0).all()
    assert (depths(1).mean(), depths(1).std()) == pytest.approx((100, 1.2), abs=0.02)


def test_random_views_are_uniform_over_directions():
    random = np.random.default_rng(0)
    directions = np.array([gr.random_view(BALL, FLAT, (2, 2), random)[2, :3] for _ in range(1500)])
    for component in directions.T:  # by Archimedes, each is uniform from -1 to 1
        assert np.abs(np.sort(component) - np.linspace(-1, 1, len(component))).max() < 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"poses": np.eye(3)}, "4 x 4"),
        ({"poses": np.diag([1, 1, -1, 1])}, "mirror"),
        ({"poses": np.diag([2, 2, 2, 1])}, "scale"),
        ({"noise": -1}, "noise"),
        ({"step": np.nan}, "step"),
        ({"shape": (0, 5)}, "shape"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(gr.InputError, match=message):
        gr.render(**{"solids": BALL, "poses": np.eye(4), "camera": FLAT, "shape": SHAPE} | changes)
