"""Objects apart from their support under a camera: tables, bins, conveyors and black belts."""

import dataclasses

import numpy as np
import pytest
from foreground_scenes import (
    BIN,
    CAMERA,
    SHAPE,
    assert_objects,
    blocks,
    box,
    foreground_of,
    masks,
    seen,
)
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.synthetic.supports import open_bin

V, U = (np.indices(SHAPE) - np.reshape((120, 160), (2, 1, 1))) / 160
RELIEFS = {
    "flat": 0,
    "bowed": 5 * U**2,
    "dished": -4 * (U**2 + V**2),
    "twisted": 4 * U * V + 1.5 * U**3,
    "wavy": 0.5 * np.sin(5 * U + 1) * np.cos(4 * V),
}


@pytest.mark.parametrize("tilt", [0, 50])
@pytest.mark.parametrize("relief", RELIEFS)
def test_a_smooth_table_hides_no_part_and_makes_none(relief, tilt):
    image, parts = seen(box(50, 40, 20, -80, 30), box(50, 40, 3, 70, -40), tilt=tilt, relief=RELIEFS[relief])
    assert_objects(foreground_of(image), parts[0] | parts[1], 0.93)
    assert not foreground_of(seen(tilt=tilt, relief=RELIEFS[relief], seed=1)[0]).regions


@pytest.mark.parametrize("relief", ["bowed", "twisted", "wavy"])
def test_waves_that_are_many_times_a_precise_cameras_noise_are_no_objects(relief):
    image, (part,) = seen(box(50, 40, 3), tilt=50, noise=0.03, relief=RELIEFS[relief])
    assert_objects(foreground_of(image), part)


def test_a_sheet_within_the_peaks_of_the_noise_is_found():
    image, (sheet,) = seen(box(60, 50, 0.6))
    assert_objects(foreground_of(image), sheet, 0.9)


@pytest.mark.parametrize("camera", [CAMERA, gr.Orthographic(1, 1)], ids=["pinhole", "parallel"])
@pytest.mark.parametrize("table", [True, False])
def test_a_bin_is_support_and_what_leans_on_its_wall_is_not(camera, table):
    contents = box(40, 40, 30, -89, 0, 6), box(50, 30, 20, 30, 20, 6)
    image, (_, *parts) = seen(BIN, *contents, table=table, camera=camera)
    foreground = foreground_of(image)
    assert_objects(foreground, parts[0] | parts[1], 0.9)
    region = max(foreground.regions, key=lambda region: region.window[1].start)
    support, points = foreground.support_near(region), foreground.points(region.window)[:, region.mask]
    assert np.median(support.normal @ points) - support.offset == pytest.approx(20, abs=0.3)
    assert not foreground_of(seen(BIN, table=table, camera=camera)[0]).regions


@pytest.mark.parametrize("holder", [BIN, box(240, 180, 6)], ids=["bin", "pallet"])
def test_a_part_stands_on_the_bottom_of_a_bin_that_the_background_shows(holder):
    image, (_, *parts) = seen(holder, box(40, 40, 30, -50, 0, 6), box(50, 30, 20, 30, 20, 6))
    foreground = foreground_of(image, seen(holder, seed=1)[0])
    assert_objects(foreground, parts[0] | parts[1], 0.9)
    assert heights_over_supports(foreground) == pytest.approx([20, 30], abs=0.3)


def moved(solid, x, y):
    pieces = (dataclasses.replace(p, at=(p.at[0] + x, p.at[1] + y, p.at[2])) for p in solid.primitives)
    return gr.Solid(solid.name, tuple(pieces))


def heights_over_supports(foreground):
    """Of the top of each region, in rising order."""
    tops = [(foreground.support_near(r), foreground.points(r.window)[:, r.mask]) for r in foreground.regions]
    return sorted(np.median(support.normal @ points) - support.offset for support, points in tops)


@pytest.mark.parametrize("table", [True, False])
@pytest.mark.parametrize("place", [(140, 0), (120, 70)])
def test_a_bin_that_is_partly_in_view_is_support(place, table):
    image, (_, part) = seen(moved(BIN, *place), box(40, 30, 20, 90, 30, 6), table=table)
    assert_objects(foreground_of(image), part, 0.9)


@pytest.mark.parametrize("table", [True, False])
def test_with_parts_of_unknown_size_a_bin_is_known_by_what_it_holds(table):
    image, (_, *parts) = seen(BIN, box(40, 40, 30, -60, 0, 6), box(50, 30, 20, 30, 20, 6), table=table)
    assert_objects(foreground_of(image, longest=np.inf), parts[0] | parts[1], 0.9)
    image, (tray,) = seen(BIN, table=table)
    assert_objects(foreground_of(image, longest=np.inf), tray)


@pytest.mark.parametrize("tilt", [0, 20])
def test_a_part_on_the_floor_beside_a_belt_is_an_object_and_stands_on_that_floor(tilt):
    image, (_, *parts) = seen(box(190, 900, 60, -60), box(40, 30, 10, -40, 0, 60), box(50, 40, 15, 110), tilt=tilt)
    foreground = foreground_of(image)
    assert_objects(foreground, parts[0] | parts[1])
    assert heights_over_supports(foreground) == pytest.approx([10, 15], abs=0.3)


@pytest.mark.parametrize("camera", [CAMERA, gr.Orthographic(1, 1)], ids=["pinhole", "parallel"])
def test_a_part_in_a_pocket_is_an_object_and_a_ledge_in_one_is_not(camera):
    pocket, inner = (blocks(one, shape=SHAPE) for one in ((100, 160, 40, 120, 15), (112, 148, 55, 105, 8)))
    assert_objects(foreground_of(seen(relief=pocket - inner, camera=camera)[0]), inner > 0)
    assert not foreground_of(seen(relief=pocket + inner, camera=camera)[0]).regions


def test_a_ball_that_has_rolled_against_the_belt_is_an_object():
    ball = gr.Solid("ball", (Primitive("sphere", (44, 44, 44), (22, 22), at=(63, 0, 22)),))
    image, (_, part) = seen(box(190, 900, 60, -60), ball, tilt=0)
    assert_objects(foreground_of(image), part, 0.9)


@pytest.mark.parametrize("camera", [CAMERA, gr.Orthographic(1, 1)], ids=["pinhole", "parallel"])
@pytest.mark.parametrize(("breadth", "tilt"), [(300, 25), (140, 20), (140, 40), (90, 30)])
def test_the_side_and_legs_of_a_conveyor_are_no_objects_and_a_part_beside_a_leg_is(camera, breadth, tilt):
    conveyor = box(900, breadth, 10, 0, breadth / 2 - 35, 90), *(box(20, 20, 90, x, -22) for x in (-80, 80))
    parts = box(40, 30, 15, 0, 10, 100), box(30, 30, 30, 50, -45)
    image, (carried, dropped, *_) = seen(*parts, *conveyor, tilt=tilt, camera=camera)
    assert_objects(foreground_of(image), carried | dropped, 0.9)


@pytest.mark.parametrize("breadth", [60, 90])
def test_a_loaded_conveyor_that_runs_across_the_columns_of_a_height_map_is_support(breadth):
    image, (_, part) = seen(box(900, breadth, 60), box(40, 30, 15, z=60), tilt=0, camera=gr.Orthographic(1, 1))
    foreground = foreground_of(image)
    assert_objects(foreground, part)
    assert heights_over_supports(foreground) == pytest.approx([15], abs=0.3)


def test_an_empty_one_could_be_a_carton_under_a_profiler_unless_the_background_shows_it():
    image, (conveyor,) = seen(box(900, 90, 60), tilt=0, camera=gr.Orthographic(1, 1))
    assert_objects(foreground_of(image), conveyor)
    assert not foreground_of(image, seen(box(900, 90, 60), tilt=0, camera=gr.Orthographic(1, 1), seed=1)[0]).regions


@pytest.mark.parametrize("tilt", [0, 25])
def test_a_narrow_belt_high_above_the_floor_is_support_and_a_board_on_the_floor_is_not(tilt):
    assert not foreground_of(seen(box(900, 90, 40), tilt=tilt)[0]).regions
    image, (board,) = seen(box(900, 90, 10), tilt=tilt)
    assert_objects(foreground_of(image), board)


@pytest.mark.parametrize("tilt", [0, 25])
def test_the_guide_rails_of_a_black_belt_are_no_objects_under_a_camera(tilt):
    image, (*_, part) = seen(*(box(900, 10, 20, 0, y) for y in (-90, 90)), box(40, 30, 15), tilt=tilt, table=False)
    assert_objects(foreground_of(image), part)


STRANGERS = {
    "carton": [box(220, 150, 40)],
    "stepped": [box(120, 90, 10), box(40, 40, 20, z=10)],
    "tray": [open_bin(110, 90, 20, wall=6)],
    "two cartons": [box(70, 170, 40, -110), box(70, 170, 40, 110)],
    "bar across the view": [box(600, 20, 15)],
}


@pytest.mark.parametrize("name", STRANGERS)
def test_a_stranger_larger_than_any_part_is_an_object(name):
    image, parts = seen(*STRANGERS[name])
    assert_objects(foreground_of(image), np.any(parts, 0))


def test_a_large_stranger_on_a_black_belt_is_an_object():
    image, (carton,) = seen(box(160, 120, 30), table=False)
    assert_objects(foreground_of(image), carton)


@pytest.mark.parametrize("camera", [CAMERA, gr.Orthographic(1, 1)], ids=["pinhole", "parallel"])
@pytest.mark.parametrize("place", [(0, 0), (130, 0), (110, 90)])
@pytest.mark.parametrize("name", ["stepped", "tray"])
def test_a_large_stranger_on_a_black_belt_keeps_its_base(name, place, camera):
    image, pieces = seen(*(moved(solid, *place) for solid in STRANGERS[name]), table=False, camera=camera)
    assert_objects(foreground_of(image), np.any(pieces, 0))


def test_the_tops_of_like_parts_are_no_floor_though_no_sample_falls_between_them():
    parts = blocks(*((y, y + 76, x, x + 76, 10) for y in range(2, 320, 80) for x in range(2, 400, 80)))
    depth = 500 - parts + np.random.default_rng(0).normal(0, 0.05, parts.shape)
    found = masks(foreground_of(gr.RangeImage.from_depth(depth, gr.Pinhole(800, 800, 200, 160), scale=1))).any(0)
    assert found[parts > 0].all()


def test_a_table_in_a_room_carries_its_parts():
    image, (_, part, dropped) = seen(box(140, 100, 5, z=195), box(30, 20, 10, z=200), box(20, 30, 20, -140), tilt=0)
    foreground = foreground_of(image)
    assert_objects(foreground, part | dropped, 0.9)
    assert heights_over_supports(foreground) == pytest.approx([10, 20], abs=0.3)


@pytest.mark.parametrize("yaw", [-20, 0, 20])
def test_a_table_is_support_though_its_plane_cuts_the_walls_behind_it(yaw):
    """The part hides some of that cut, and so joins it to the table, with the room's lower half between the two."""
    turns = [(yaw, 114), (yaw, 114), (yaw - 35, 114), (yaw + 35, 114)]
    poses = [rigid(Rotation.from_euler("zx", turn, degrees=True).as_matrix(), (0, 50, 520)) for turn in turns]
    table, part, wall = box(260, 400, 20, y=-100, z=-20), box(60, 50, 170, y=40), box(6000, 50, 4000, y=1000, z=-2000)
    truth = gr.render([table, part, wall, wall], poses, CAMERA, SHAPE, device="cpu")
    depth = truth.depth + np.random.default_rng(0).normal(0, 1.2, SHAPE) * (truth.depth / 520) ** 2
    foreground = foreground_of(gr.RangeImage.from_depth(depth, CAMERA, scale=1), longest=200)
    found = masks(foreground)
    assert found.any(0)[truth.mask(0)].mean() < 0.01
    support = foreground.support_near(foreground.regions[found[:, truth.mask(1)].sum(1).argmax()])
    np.testing.assert_allclose(support.normal, poses[0][:3, 2], atol=0.01)
    assert support.normal @ poses[0][:3, 3] == pytest.approx(support.offset, abs=0.5)


@pytest.mark.parametrize(("skew", "tilt"), [(0.05, 0), (0.05, 6), (0.12, 0)])
def test_the_steep_flanks_of_a_tables_grooves_are_no_walls(skew, tilt):
    grooves = 0.7 * np.maximum(6 - abs(160 * (V + skew * U) % 62 - 31), 0)
    image, (part,) = seen(box(60, 50, 25), tilt=tilt, noise=0.08, relief=grooves)
    assert_objects(foreground_of(image), part, 0.9)


def test_a_dark_table_with_sparse_and_noisy_returns_is_support():
    (image, (part,)), random = seen(box(60, 50, 25)), np.random.default_rng(1)
    backdrop = np.where(random.random(SHAPE) < 0.4, image.samples + random.normal(0, 1.2, SHAPE), np.nan)
    foreground = foreground_of(gr.RangeImage.from_depth(np.where(part, image.samples, backdrop), CAMERA, scale=1))
    assert_objects(foreground, part, 0.93)


def test_a_sculpture_alone_has_no_support():
    depth = 500 - np.sqrt(np.maximum(1.1 - U**2 - (1.35 * V) ** 2, 0)) * 90 + 4 * np.sin(9 * U) * np.sin(7 * V)
    image = gr.RangeImage.from_depth(np.where(U**2 + (1.35 * V) ** 2 < 1.05, depth, 0), CAMERA, scale=1)
    foreground = foreground_of(image)
    assert not foreground.has_background
    assert_objects(foreground, image.valid, 0.999)
