"""Other objects that share a patch of surface with a taught part must not get its name."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive

CAMERA, SHAPE = gr.Pinhole(700, 700, 159.5, 119.5), (240, 320)
VIEW = rigid(Rotation.from_euler("x", 175, degrees=True).as_matrix(), (0, 0, 450))
FLOOR = gr.Plane(tuple(VIEW[:3, 3]), tuple(VIEW[:3, 2]))


def box(*size):
    return gr.Solid("box", (Primitive("box", size),))


def rod(radius, length, top_radius=None):
    radii = radius, top_radius or radius
    return gr.Solid("rod", (Primitive("cone" if top_radius else "cylinder", (2 * max(radii),) * 2 + (length,), radii),))


def scan(*placed, noise=0.08):
    """Of (solid, position, degrees about x and then z)."""
    poses = [VIEW @ rigid(Rotation.from_euler("xz", turn, degrees=True).as_matrix(), at) for _, at, turn in placed]
    return gr.render([solid for solid, _, _ in placed], poses, CAMERA, SHAPE, noise=noise, table=FLOOR, seed=0).image


def with_correlated_noise(depth, sigma):
    grain = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 1.5)
    return gr.RangeImage((depth + sigma * grain / grain.std()).astype("f4"), 1.0, CAMERA)


def smoothed(image, blur, noise):
    return with_correlated_noise(ndimage.gaussian_filter(image.samples, blur), noise)


def named(image, library):
    return [found.name for found in gr.recognize(image, library) if found.name]


@pytest.fixture(scope="module")
def library():
    chamfer = Primitive("box", (6, 6, 70), at=(12, 12, 0), rotate=(0, 0, 45), cut=True)
    post = gr.Solid("post", (*box(24, 24, 60).primitives, chamfer))
    return gr.teach({"can": rod(17, 50), "disc": rod(18, 3), "post": post, "block": box(44, 30, 14)}, like=scan())


def test_the_bounding_box_of_a_square_prism_is_square_to_its_sides(library):
    """Larger parts are tried as rivals by their boxes, and one that is turned toward the chamfer would never match."""
    np.testing.assert_allclose(np.sort(library.objects[2].models[0].box.size), (24, 24, 60), atol=0.2)


def under_a_board(solid, tilt):
    """Off the floor and with one end hidden, through a sensor that smooths its depths."""
    return smoothed(scan((solid, (0, 0, 30), (tilt, 0)), (box(110, 40, 4), (0, -34, 56), (0, 0)), noise=0), 1, 0.3)


@pytest.mark.parametrize("tilt", [80, 100])
def test_a_partly_hidden_cup_is_not_a_can_of_about_its_girth(library, tilt):
    assert named(under_a_board(rod(17, 50), tilt), library) == ["can"]
    assert named(under_a_board(rod(15, 50, 19.5), tilt), library) == []


@pytest.mark.parametrize("length", [12, 30])
def test_a_cylinder_on_its_side_is_not_a_stack_of_discs(library, length):
    image = scan((rod(18, length), (0, 0, 18), (90, 30)), (box(60, 60, 8), (46, 0, 4), (0, 0)), noise=0.12)
    assert named(image, library) == []


@pytest.mark.parametrize("yaw", [5, 30, 55, 130])
def test_a_block_of_slightly_another_size_is_unknown_under_a_sensor_that_smooths(yaw, library):
    """ICP lays the model into one corner, and only the top shows, so the other two sides must give it away."""
    for factor, expected in ((1, ["block"]), (0.95, []), (1.06, [])):
        depth = scan((box(44 * factor, 30 * factor, 14 * factor), (0, 0, 7 * factor), (0, yaw)), noise=0).samples
        assert named(with_correlated_noise(depth, 0.15), library) == expected


@pytest.mark.parametrize(
    ("blur", "noise", "turn"),
    [(1.5, 0.5, (20, 30)), (1.5, 0.5, (20, 55)), (1.8, 0.4, (20, 130)), (1.8, 0.4, (30, 30)), (2.1, 0.4, (20, 55))],
)
def test_of_a_block_on_larger_tiles_only_the_block_is_named_under_a_sensor_that_smooths(blur, noise, turn, library):
    """Smoothing rounds each step into a convex edge, and shrinks a tile's top to about the size of a block's."""
    tiles = [(box(50, 36, 15 + 1.5 * (i + j)), (52 * i, 38 * j, 6), (0, 0)) for i in (-1, 0, 1) for j in (-1, 0, 1)]
    image = smoothed(scan((box(44, 30, 14), (0, 0, 26), turn), *tiles, noise=0), blur, noise)
    (found,) = [one for one in gr.recognize(image, library) if one.name]
    assert found.name == "block"
    np.testing.assert_allclose(found.pose[:3, 3], (VIEW @ (0, 0, 26, 1))[:3], atol=2)


def test_cans_side_by_side_are_named_though_few_points_hold_them_along_their_axes():
    turn = Rotation.from_euler("z", 25, degrees=True)
    cans = [(rod(17, 50), turn.apply((x, y, 17)), (90, 25)) for x in (-38, 0, 38) for y in (-27, 27)]
    library = gr.teach({"can": rod(17, 50)}, like=scan())
    assert named(smoothed(scan(*cans, noise=0), 1, 0.2), library) == ["can"] * 6


@pytest.mark.parametrize(("tilt", "yaw"), [(10, 55), (10, 130), (20, 55)])
def test_two_blocks_do_not_share_out_the_top_of_a_tilted_slab_in_a_noisy_scan(tilt, yaw, library):
    assert named(smoothed(scan((box(88, 30, 6), (0, 0, 30), (tilt, yaw)), noise=0), 0, 0.5), library) == []
