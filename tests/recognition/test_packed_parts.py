"""Parts that lie on or against their like, and what their height and outline show."""

import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive

CAMERA, SHAPE = gr.Pinhole(700, 700, 199.5, 149.5), (300, 400)
VIEW = rigid(Rotation.from_euler("x", 177, degrees=True).as_matrix(), (0, 0, 500))
FLOOR = gr.Plane(tuple(VIEW[:3, 3]), tuple(VIEW[:3, 2]))


def rod(radius, height, **options):
    return Primitive("cylinder", (2 * radius, 2 * radius, height), (radius, radius), **options)


def washer(thickness):
    return gr.Solid("washer", (rod(18, thickness), rod(8, 9, cut=True)))


def slab(*size):
    return gr.Solid("slab", (Primitive("box", size),))


BRICK = slab(46, 28, 14)
BIN = gr.Solid("bin", (Primitive("box", (210, 160, 120)), Primitive("box", (200, 150, 120), at=(0, 0, 2), cut=True)))


def place(x, y, z, yaw=0):
    return VIEW @ rigid(Rotation.from_euler("z", yaw, degrees=True).as_matrix(), (x, y, z))


def render(parts, poses, noise=0.08):
    return gr.render(parts, poses, CAMERA, SHAPE, noise=noise, table=FLOOR, seed=0)


def layer(gap, yaw, z=7):
    grid = itertools.product((np.arange(3) - 1) * (46 + gap), (np.arange(4) - 1.5) * (28 + gap))
    return [place(0, 0, z, yaw) @ rigid(np.eye(3), (x, y, 0)) for x, y in grid]


def named_at(found, poses):
    """The index of the pose at which each named Detection lies, to within 1 mm; or None."""
    origins = np.array(poses)[:, :3, 3]
    distances = [np.linalg.norm(origins - one.pose[:3, 3], axis=1) for one in found if one.name]
    return [int(row.argmin()) if row.min() < 1 else None for row in distances]


@pytest.fixture(scope="module")
def parts():
    return gr.teach({"brick": BRICK, "washer": washer(2)}, like=render([], []).image)


@pytest.mark.parametrize(("thickness", "name"), [(1, None), (2, "washer"), (3, None)])
@pytest.mark.parametrize("noise", [0.05, 0.15])
def test_a_millimetre_of_thickness_tells_washers_apart(parts, thickness, name, noise):
    scan = render([washer(thickness)], [place(10, 5, thickness / 2)], noise)
    assert [found.name for found in gr.recognize(scan.image, parts)] == [name]


@pytest.mark.parametrize("gap", [0, 0.5, 1, 2])
@pytest.mark.parametrize("yaw", [0, 17])
def test_every_part_of_a_packed_layer_is_named(parts, gap, yaw):
    poses = layer(gap, yaw)
    found = gr.recognize(render([BRICK] * 12, poses).image, parts)
    assert sorted(named_at(found, poses)) == list(range(12))


def test_so_are_the_rest_when_some_have_been_picked(parts):
    poses = layer(1, 17)[2:]
    assert sorted(named_at(gr.recognize(render([BRICK] * 10, poses).image, parts), poses)) == list(range(10))


def test_a_slab_as_large_as_a_layer_with_seams_is_unknown(parts):
    scan = render([slab(3 * 46 + 4, 4 * 28 + 6, 14)], [place(0, 0, 7, 17)])
    assert [found.name for found in gr.recognize(scan.image, parts)] == [None]


@pytest.mark.parametrize("copies", [2, 5])
def test_the_top_of_a_stack_is_named_in_a_bin_and_unknown_on_a_table(parts, copies):
    stack = [place(5, 3, 2 + 7 + 14 * k, 20) for k in range(copies)]
    in_bin = gr.recognize(render([BIN] + [BRICK] * copies, [place(0, 0, 60), *stack]).image, parts)
    assert named_at(in_bin, stack) == [copies - 1]
    (on_table,) = gr.recognize(render([BRICK] * copies, [place(5, 3, 7 + 14 * k) for k in range(copies)]).image, parts)
    assert on_table.name is None


def test_a_packed_layer_on_another_is_named_in_a_bin(parts):
    lower, upper = layer(1, 3, z=9), layer(1, 3, z=23)
    scan = render([BIN] + [BRICK] * 24, [place(0, 0, 60), *lower, *upper])
    assert sorted(named_at(gr.recognize(scan.image, parts), upper)) == list(range(12))


def test_a_part_is_named_wherever_its_edges_fall_among_long_pixels():
    camera, shape = gr.Orthographic(0.2, 1.5), (80, 600)
    view = rigid(Rotation.from_euler("x", 180, degrees=True).as_matrix(), (60, 60, 400))
    table = gr.Plane(tuple(view[:3, 3]), tuple(view[:3, 2]))
    poses = [
        view @ rigid(Rotation.from_euler("z", yaw, degrees=True).as_matrix(), (0, y, 7))
        for yaw, y in itertools.product((0, 2, 15, 90), (0, 0.3, 0.6, 0.9))
    ]
    images = [gr.render([BRICK], [pose], camera, shape, noise=0.02, table=table).image for pose in poses]
    results = gr.recognize_all(images, gr.teach({"brick": BRICK}, like=images[0]))
    assert [[found.name for found in some] for some in results] == [["brick"]] * len(poses)


def test_a_part_in_a_small_tray_keeps_the_tray_out_of_its_mask(parts):
    tray = gr.Solid("tray", (Primitive("box", (110, 80, 30)), Primitive("box", (104, 74, 30), at=(0, 0, 8), cut=True)))
    scan = render([washer(2), tray], [place(5, 3, 9), place(0, 0, 15)])
    (found,) = [one for one in gr.recognize(scan.image, parts) if one.name]
    assert (found.mask & scan.mask(0)).sum() > 0.97 * found.mask.sum()
