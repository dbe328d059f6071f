"""The last few parts in a bin: what a part lies on is another object, and what is joined to it is not."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.synthetic.supports import open_bin

CAMERA, SHAPE = gr.Pinhole(1200, 1200, 199.5, 179.5), (360, 400)
VIEW = rigid(Rotation.from_euler("x", 168, degrees=True).as_matrix(), (0, 0, 500))
BELT = gr.Plane(tuple(VIEW[:3, 3]), tuple(VIEW[:3, 2]))
BOTTOM = 4
BIN = open_bin(140, 120, 45, BOTTOM)


def rod(radius, low, high, x=0, cut=False):
    size = 2 * radius, 2 * radius, high - low
    return Primitive("cylinder", size, (radius, radius), at=(x, 0, (low + high) / 2), cut=cut)


def slab(length, width, high):
    return Primitive("box", (length, width, high), at=(0, 0, high / 2))


FLANGE = rod(25, 0, 6), rod(12, 0, 14)
SHAPES = {  # each stands on z = 0
    "flange": (*FLANGE, rod(6, -1, 15, cut=True)),
    "block": (slab(46, 28, 14),),
    "washer": (rod(18, 0, 3), rod(8, -1, 4, cut=True)),
    "flange with a blind bore": (*FLANGE, rod(6, 2, 15, cut=True)),
    "flange with a deeper blind bore": (*FLANGE, rod(12, -9, 0), rod(6, -5, 15, cut=True)),
    "block with a foot": (slab(46, 28, 14), slab(52, 34, 5)),
    "block with a boss": (slab(46, 28, 14), rod(5, 0, 19, x=8)),
}
TAUGHT = "flange", "block", "washer"
SOLIDS = {name: gr.Solid(name, primitives) for name, primitives in SHAPES.items()}


def place(x, y, height, turns=(0, 0, 0)):
    return VIEW @ rigid(Rotation.from_euler("zxy", turns, degrees=True).as_matrix(), (x, y, BOTTOM + height))


def scan(names, poses):
    solids = [BIN, *(SOLIDS[name] for name in names)]
    return gr.render(solids, [VIEW, *poses], CAMERA, SHAPE, noise=0.04, table=BELT, seed=0).image


@pytest.fixture(scope="module")
def library():
    return gr.teach({name: SOLIDS[name] for name in TAUGHT}, like=scan([], []))


def assert_first_pick(library, names, poses):
    first = gr.recognize(scan(names, poses), library)[0]
    assert first.name == names[-1]
    middle = [0, 0, 7, 1]  # which no symmetry moves
    np.testing.assert_allclose(first.pose @ middle, poses[-1] @ middle, atol=0.3)


@pytest.mark.parametrize("yaw", [0, 60, 120])
@pytest.mark.parametrize("gap", [0, 2])
def test_what_shows_through_a_bore_is_not_its_floor(library, yaw, gap):
    assert_first_pick(library, ["block", "flange"], [place(0, 0, 0, (yaw, 0, 0)), place(5, 2, 14 + gap)])


@pytest.mark.parametrize("tilt", [-4.5, 4.5])
@pytest.mark.parametrize("shift", [-6, 6])
def test_what_a_tilted_part_lies_on_is_not_its_flange(library, tilt, shift):
    """Both are tilted alike, so the lower one's top is higher, on one side, than the upper one's lowest point."""
    lower = place(0, 0, 2, (0, 0, tilt))
    assert_first_pick(library, ["block", "block"], [lower, lower @ rigid(np.eye(3), (0, shift, 14))])


@pytest.mark.parametrize("shift", [(1, 0), (2, 1), (-3, 1), (1, -2), (4, 0)])
def test_the_top_of_an_untidy_stack_is_named(library, shift):
    assert_first_pick(library, ["flange", "flange"], [place(0, 0, 0), place(*shift, 14)])


@pytest.mark.parametrize("turns", [(0, -10, 0), (0, 0, 10)])
def test_two_washers_whose_rims_run_into_each_other_are_both_named(library, turns):
    """Each accounts for what would otherwise count against the other, so neither passes until both are found."""
    poses = [place(0, 24, 7, turns), place(0, 0, 0)]
    found = gr.recognize(scan(["washer"] * 2, poses), library)
    assert [one.name for one in found] == ["washer"] * 2
    middle = [0, 0, 1.5, 1]
    np.testing.assert_allclose([one.pose @ middle for one in found], [pose @ middle for pose in poses], atol=0.3)


@pytest.mark.parametrize("stranger", [name for name in SHAPES if name not in TAUGHT])
@pytest.mark.parametrize("turns", [(20, 0, 8), (100, 6, -6), (230, -6, 5), (40, 12, 5), (150, -3, 14)])
def test_what_is_joined_to_a_tilted_part_makes_it_a_stranger(library, stranger, turns):
    found = gr.recognize(scan([stranger], [place(0, 0, 12, turns)]), library)
    assert {one.name for one in found} == {None}


@pytest.mark.parametrize("yaw", [20, 110])
def test_on_a_belt_a_floor_just_under_a_bore_makes_a_stranger(library, yaw):
    stranger = gr.Solid("stranger", (rod(25, 0, 9), rod(12, 0, 17), rod(6, 3, 18, cut=True)))
    image = gr.render(stranger, place(0, 0, -BOTTOM, (yaw, 0, 0)), CAMERA, SHAPE, noise=0.04, table=BELT, seed=0).image
    assert [one.name for one in gr.recognize(image, library)] == [None]


def height_map(primitives, yaw, *, in_bin):
    view = rigid(np.diag([1.0, -1.0, -1.0]), (90, 80, 500))
    pose = view @ rigid(Rotation.from_euler("z", yaw, degrees=True).as_matrix(), (0, 0, BOTTOM * in_bin))
    solids, poses = [gr.Solid("object", primitives), *[BIN] * in_bin], [pose, *[view] * in_bin]
    return gr.render(solids, poses, gr.Orthographic(0.5, 0.5), (320, 360), noise=0.05, table=500, seed=yaw).image


@pytest.fixture(scope="module")
def from_above():
    """Its model is a top face, with no walls and no underside."""
    return gr.teach({"block": [height_map(SHAPES["block"], yaw, in_bin=False) for yaw in (10, 130)]})


@pytest.mark.parametrize("yaw", [20, 75])
def test_a_foot_makes_a_stranger_though_the_sample_scans_show_no_walls(from_above, yaw):
    for shape, name in (("block", "block"), ("block with a foot", None)):
        assert [one.name for one in gr.recognize(height_map(SHAPES[shape], yaw, in_bin=False), from_above)] == [name]


@pytest.mark.parametrize(("length", "width", "names"), [(46, 28, ["block"]), (66, 28, [None]), (80, 56, [None])])
def test_only_the_parts_own_outline_is_the_top_of_a_stack(from_above, length, width, names):
    found = gr.recognize(height_map((slab(length, width, 28),), 20, in_bin=True), from_above)
    assert [one.name for one in found] == names
