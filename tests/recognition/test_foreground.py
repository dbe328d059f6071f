"""Objects apart from their support: under a profiler, under a camera, and with a scan of the empty scene."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.recognition.foreground import find_foreground
from gpurange.recognition.foreground.regions import find_regions
from gpurange.synthetic.supports import Profiler, open_bin
from gpurange_kernels.foreground import OBJECT, SUPPORT

LONGEST = 70
PROFILER = Profiler()
STILL = Profiler(crown=0, unevenness=0, rail_height=0, shake=0, bounce=0, camera_angle=0)
BELTS = {
    "usual": {},
    "sagging": {"crown": -3},
    "troughed": {"crown": -25, "rail_height": 0},
    "bouncing": {"bounce": 2.0, "bounce_length": 25},
    "swelling": {"bounce": 1.0, "bounce_length": 150},
    "shaking": {"shake": 0.3},
    "noisy": {"noise": 0.3},
    "black": {"black": True, "rail_height": 0},
    "black between rails": {"black": True},
    "ideal": dataclasses.asdict(STILL) | {"noise": 0},
}


def foreground_of(image, background=None, longest=LONGEST):
    return find_foreground([gr.segment(image, background=background, device="cpu")], longest=longest)[0]


def masks(foreground):
    found = np.zeros((len(foreground.regions), *foreground.image.shape), bool)
    for mask, region in zip(found, foreground.regions, strict=True):
        mask[region.window] = region.mask
    return found


def assert_objects(foreground, truth, overlap=0.95):
    """There is one region for each connected object of the true mask, and no other."""
    objects, count = ndimage.label(truth, np.ones((3, 3)))
    found = masks(foreground)
    assert len(found) == count
    for label in range(1, count + 1):
        seen = (objects == label) & foreground.image.valid
        assert max((mask & seen).sum() / (mask | seen).sum() for mask in found) > overlap


def assert_only(foreground, truth):
    """The regions hold the true mask. Objects with only missing returns between them may share one."""
    found, truth = masks(foreground).any(0), truth & foreground.image.valid
    assert (found & truth).sum() > 0.97 * (found | truth).sum()


def blocks(*boxes, shape=PROFILER.shape):
    """Of (top, bottom, left, right, height)."""
    heights = np.zeros(shape)
    for top, bottom, left, right, height in boxes:
        heights[top:bottom, left:right] = height
    return heights


def profiled(parts, seed=0, **changes):
    profiler = dataclasses.replace(PROFILER, **changes)
    return profiler.image(profiler.measure(parts, np.random.default_rng(seed)))


TWO = blocks((40, 110, 150, 250, 12), (200, 250, 20, 90, 6))  # the second slides along a rail


@pytest.mark.parametrize("belt", BELTS)
def test_a_profilers_belt_hides_no_part_and_makes_none(belt):
    assert_objects(foreground_of(profiled(TWO, **BELTS[belt])), TWO > 0)
    assert not foreground_of(profiled(0 * TWO, 1, **BELTS[belt])).regions


@pytest.mark.parametrize("belt", ["usual", "bouncing", "shaking"])
def test_the_shake_is_taken_out_of_a_part_and_the_crown_is_not(belt):
    foreground = foreground_of(profiled(TWO, **BELTS[belt]))
    top = foreground.points(np.s_[42:108, 152:248]).reshape(3, -1)
    assert np.nanstd(top[2]) < 3 * PROFILER.noise
    support = foreground.support_near(foreground.regions[0])
    assert np.nanmean(support.normal @ top - support.offset) == pytest.approx(12, abs=0.25)


def test_the_support_beside_a_rail_is_the_belt():
    foreground = foreground_of(profiled(TWO, crown=0))
    support, top = foreground.support_near(foreground.regions[1]), foreground.points(np.s_[205:245, 30:80])
    assert np.nanmean(np.tensordot(support.normal, top, 1)) - support.offset == pytest.approx(6, abs=0.15)
    black = foreground_of(profiled(TWO, black=True))
    assert [black.support_near(region) for region in black.regions] == [None, None]


LOADS = {
    "as wide as the belt": blocks((100, 150, 20, 380, 2.5)),
    "as wide, and most of the scan": blocks((40, 260, 20, 380, 8)),
    "most of the belt": blocks((30, 280, 50, 350, 10)),
    "nearly as long as the scan": blocks((8, 305, 150, 230, 5)),
    "a close train": blocks(*((y, y + 68, 150, 230, 3) for y in range(0, 320, 80))),
    "a train whose gaps are in shadow": blocks(*((y, y + 64, 150, 230, 40) for y in range(0, 320, 80))),
    "thin": blocks((100, 170, 150, 250, 0.5)),
}


@pytest.mark.parametrize("rail_height", [0, 18])
@pytest.mark.parametrize("load", LOADS)
def test_what_covers_whole_rows_or_columns_is_not_taken_for_the_belt(load, rail_height):
    parts = LOADS[load].copy()
    if not rail_height and "as wide" in load:
        parts[:] = parts[:, 200:201]
    assert_only(foreground_of(profiled(parts, rail_height=rail_height)), parts > 0)


@pytest.mark.parametrize("seed", range(4))
def test_sheets_that_are_thinner_than_the_bounce_are_found(seed):
    sheets = blocks(*((y, y + 90, x, x + 130, 1) for y in (20, 200) for x in (40, 230)))
    assert_objects(foreground_of(profiled(sheets, seed, bounce=1, bounce_length=110, noise=0.08)), sheets > 0)


@pytest.mark.parametrize("height", [2, 60])
def test_a_wide_part_at_the_end_of_the_scan_is_not_taken_for_a_slope(height):
    parts = blocks((20, 60, 150, 250, 12), (130, 315, 0, 400, height))
    assert_only(foreground_of(STILL.image(STILL.measure(parts, np.random.default_rng(0)))), parts > 0)


def test_a_tilted_belt_is_not_sheared():
    rows, cols = np.indices(TWO.shape)
    heights = PROFILER.measure(TWO, np.random.default_rng(0)) + 0.15 * rows - 0.05 * cols
    foreground = foreground_of(PROFILER.image(heights))
    assert_objects(foreground, TWO > 0)
    top = foreground.depth(np.s_[42:108, 152:248])
    assert np.nanmean(np.diff(top, axis=0)) == pytest.approx(-0.15, abs=0.003)


def test_a_chain_of_parts_that_touch_on_a_black_belt_is_no_rail():
    chain = blocks((0, 110, 150, 230, 20), (110, 220, 140, 240, 5), (220, 320, 160, 250, 12))
    assert_objects(foreground_of(profiled(chain, black=True, camera_angle=0)), chain > 0)


def test_a_jolt_is_no_object():
    jolt = 1.2 * np.exp(-np.arange(60) / 15) * np.sin(np.arange(60) / 3)
    heights = STILL.measure(TWO, np.random.default_rng(0))
    heights[120:180] += jolt[:, None]
    heights[290] += 1
    assert_objects(foreground_of(STILL.image(heights)), TWO > 0)


@pytest.mark.parametrize("period", [1.5, 2, 3])
@pytest.mark.parametrize(("height", "decay"), [(1.2, 5), (3, 5), (3, 15)])
def test_no_ringing_of_the_belt_is_taken_for_a_strip(period, height, decay):
    heights = STILL.measure(TWO, np.random.default_rng(0))
    heights[120:180] += (height * np.exp(-np.arange(60) / decay) * np.sin(np.arange(60) / period))[:, None]
    assert_objects(foreground_of(STILL.image(heights)), TWO > 0)


@pytest.mark.parametrize("rail_height", [0, 18])
@pytest.mark.parametrize("heights", [(1, 1), (0.6,) * 3, (3.5,) * 6, (2.4, 3.1, 3.1, 2.4)], ids=str)
def test_a_low_strip_as_wide_as_the_belt_is_an_object(heights, rail_height):
    parts, margin = TWO.copy(), 20 if rail_height else 0
    parts[150 : 150 + len(heights), margin : 400 - margin] = np.array(heights)[:, None]
    assert_objects(foreground_of(profiled(parts, rail_height=rail_height)), parts > 0)


@pytest.mark.parametrize("belt", ["usual", "bouncing", "noisy", "black between rails"])
def test_a_part_that_slides_along_a_rail_keeps_every_column(belt):
    found = masks(foreground_of(profiled(TWO, **BELTS[belt]))).any(0)[200:250]
    assert found[:, 20:90].mean(0).min() > 0.95
    assert not found[:, :20].any()


@pytest.mark.parametrize("rail_height", [0.8, 1.3, 2])
@pytest.mark.parametrize("shake", [0.01, 0.15])
def test_rails_that_are_as_low_as_the_bounce_are_no_objects(rail_height, shake):
    parts = np.roll(TWO, 40, 1)
    assert_objects(foreground_of(profiled(parts, bounce=1, rail_height=rail_height, shake=shake)), parts > 0)


def test_a_vibration_far_above_the_noise_makes_no_objects():
    parts, belt = np.roll(TWO, 40, 1), {"bounce": 0.73, "bounce_length": 82, "shake": 0.15, "noise": 0.02, "crown": 0}
    for seed in range(36, 42):
        assert_objects(foreground_of(profiled(parts, seed, rail_height=0.64, **belt)), parts > 0)


@pytest.mark.parametrize("seed", range(4))
def test_rails_beside_a_slowly_swelling_belt_do_not_drag_its_edges_down(seed):
    parts = np.roll(TWO, 40, 1)
    assert_objects(
        foreground_of(profiled(parts, seed, bounce=0.6, bounce_length=130, noise=0.02, rail_height=1.4)), parts > 0
    )


def wavy_scan(seed):
    """The heights of a sagging belt and its rails, with waves of four times the noise; and the width of a rail."""
    random, (row, col) = np.random.default_rng(seed), np.indices((400, 640))
    rail_width, heights = random.integers(14, 40), np.linspace(-1, 1, 640) ** 2
    for _ in range(6):
        direction, length, phase = random.uniform((0, 70, 0), (7, 140, 7))
        distance = col * np.cos(direction) + row * np.sin(direction)
        heights = heights + 0.046 * np.sin(2 * np.pi * distance / length + phase)
    shake = 0.08 * np.sin(row / random.uniform(2, 5)) + random.normal(0, 0.03, (400, 1))
    rails = 25 * ((col < rail_width) | (col >= 640 - rail_width))
    return heights + rails + shake + 0.02 * random.standard_normal(row.shape, np.float32), rail_width


# Few seeds put a high crest on a rail. With the first two it lies beyond the outermost samples.
@pytest.mark.parametrize("seed", [21, 180, 48, 285, 1287])
def test_a_swell_that_runs_into_a_rail_is_no_object_and_a_sheet_beside_the_rail_is(seed):
    belt, rail_width = wavy_scan(seed)
    sheet = blocks((180, 220, rail_width, rail_width + 40, 0.6), shape=belt.shape)
    empty, loaded = (gr.RangeImage.from_height(heights, pitch=(0.5, 1), scale=1) for heights in (belt, belt + sheet))
    assert not foreground_of(empty).regions
    assert_objects(foreground_of(loaded), sheet > 0, overlap=0.85)


ROW, COL = np.indices(TWO.shape)
BELT_SHAPES = {
    "slats": -2 * ((ROW % 17 < 3) & (abs(COL - 199.5) < 180)),
    "perforated": -6 * ((ROW % 16 < 5) & (COL % 24 < 8)),
    "wandering": -8 * (abs(COL - 200 - 4 * np.sin(ROW / 50)) > 160),
    "skewed rails": 15 * (abs(COL - 197 - ROW / 50) > 175),
    "a pocket": -15 * ((abs(ROW - 160) < 30) & (abs(COL - 300) < 40)),
}


@pytest.mark.parametrize("shape", BELT_SHAPES)
def test_a_belts_gaps_and_drifting_edges_make_no_objects_and_bend_no_part(shape):
    parts = np.roll(TWO, 40, 1)
    heights = STILL.measure(parts, np.random.default_rng(0)) + np.where(parts > 0, 0, BELT_SHAPES[shape])
    foreground = foreground_of(STILL.image(heights))
    assert_objects(foreground, parts > 0)
    assert np.nanstd(foreground.depth(np.s_[42:108, 192:288])) < 2 * STILL.noise


@pytest.mark.parametrize("pitch", [(0.5, 0.75), None], ids=["profiler", "camera"])
@pytest.mark.parametrize("gap", [None, 0.0], ids=["black belt", "belt in the gaps"])
def test_the_tops_of_like_parts_are_no_floor(pitch, gap):
    parts = blocks(*((y, y + 68, x, x + 68, 10) for y in range(6, 320, 80) for x in range(6, 400, 80)))
    heights = np.where(parts > 0, parts, np.nan if gap is None else gap)
    heights += np.random.default_rng(0).normal(0, 0.05, parts.shape)
    camera = gr.Pinhole(800, 800, 200, 160)
    image = STILL.image(heights) if pitch else gr.RangeImage.from_depth(500 - heights, camera, scale=1)
    assert_only(foreground_of(image), parts > 0)


@pytest.mark.parametrize("share", [0.01, 0.04])
def test_spikes_are_no_objects_and_no_part_of_one(share):
    random = np.random.default_rng(0)
    spikes = (random.random(TWO.shape) < share) * random.uniform(-10, 10, TWO.shape)
    foreground = foreground_of(PROFILER.image(PROFILER.measure(TWO, random) + spikes))
    assert_objects(foreground, TWO > 0, 0.96 - 1.2 * share)
    assert np.isnan(foreground.depth(np.s_[:, :])[abs(spikes) > 2]).mean() > 0.9


@pytest.mark.parametrize("kept", ["checks", "odd rows", "odd columns", "half", "blank ends", "dark band"])
def test_missing_returns_split_neither_belt_nor_part(kept):
    (y, x), random = np.indices(TWO.shape), np.random.default_rng(0)
    returned = {
        "checks": (x + y) % 2,
        "odd rows": y % 2,
        "odd columns": x % 2,
        "half": random.random(TWO.shape) < 0.5,
        "blank ends": (y > 15) & (y < 300),
        "dark band": (abs(y - 160) > 12) | (abs(x - 200) > 180),
    }[kept]
    assert_objects(foreground_of(PROFILER.image(np.where(returned, PROFILER.measure(TWO, random), np.nan))), TWO > 0)


@pytest.mark.parametrize("shift", [(800, -200, 350), (-100, -100, 350), (0, 0, -900)])
@pytest.mark.parametrize("turn", [(0, 0, 0), (20, -110, 35)])
def test_a_profilers_cloud_in_a_robots_frame_is_seen_from_above(shift, turn):
    points = profiled(TWO).points @ Rotation.from_euler("xyz", turn, degrees=True).as_matrix().T + shift
    assert_objects(foreground_of(gr.RangeImage.from_points(points, scale=1)), TWO > 0)


# Under a camera

CAMERA, SHAPE = gr.Pinhole(520, 520, 159.5, 119.5), (240, 320)
BIN = open_bin(230, 170, 70, wall=6)


def box(length, width, height, x=0, y=0, z=0):
    return gr.Solid("box", (Primitive("box", (length, width, height), at=(x, y, z + height / 2)),))


def seen(*solids, tilt=12, noise=0.15, relief=0, table=True, seed=0, camera=CAMERA):
    """The image of solids on a table 520 mm away, and each one's true mask."""
    middle = (0, 0) if camera.central else (160 * camera.dx, 120 * camera.dy)
    view = rigid(Rotation.from_euler("x", 180 - tilt, degrees=True).as_matrix(), (*middle, 520))
    plane = gr.Plane(tuple(view[:3, 3]), tuple(view[:3, 2])) if table else None
    truth = gr.render(solids, [view] * len(solids), camera, SHAPE, table=plane, device="cpu")
    depth = truth.depth + relief + np.random.default_rng(seed).normal(0, noise, SHAPE)
    return gr.RangeImage(depth.astype(np.float32), 1.0, camera), [truth.mask(n) for n in range(len(solids))]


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


def test_the_side_and_legs_of_a_belt_are_no_objects():
    legs = (box(20, 20, 90, x, -22) for x in (-80, 80))
    image, (part, *_) = seen(box(40, 30, 15, 0, 40, 100), box(900, 300, 10, 0, 115, 90), *legs, tilt=25)
    assert_objects(foreground_of(image), part)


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


def test_a_table_in_a_room_carries_its_parts():
    image, (_, part, dropped) = seen(box(140, 100, 5, z=195), box(30, 20, 10, z=200), box(20, 30, 20, -140), tilt=0)
    foreground = foreground_of(image)
    assert_objects(foreground, part | dropped, 0.9)
    assert heights_over_supports(foreground) == pytest.approx([10, 20], abs=0.3)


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


# With a scan of the empty scene


@pytest.mark.parametrize("belt", BELTS)
def test_a_background_with_its_own_shake_changes_nothing(belt):
    parts = TWO + blocks((150, 190, 260, 330, 20 * BELTS[belt].get("noise", PROFILER.noise) + 0.2))
    image, empty = profiled(parts, **BELTS[belt]), profiled(0 * parts, 1, **BELTS[belt])
    assert_objects(foreground_of(image, empty), parts > 0)


@pytest.mark.parametrize("stale", ["a part left in it", "no rails", "higher", "blank"])
def test_a_stale_background_makes_no_phantom(stale):
    random = np.random.default_rng(1)
    heights = {
        "a part left in it": PROFILER.measure(blocks((60, 180, 200, 300, 20)), random),
        "no rails": STILL.measure(0 * TWO, random),
        "higher": PROFILER.measure(0 * TWO, random) + 12,
        "blank": np.nan * TWO,
    }[stale]
    assert_objects(foreground_of(profiled(TWO), PROFILER.image(heights)), TWO > 0)


def test_a_background_shows_a_jig_and_the_part_in_its_pocket():
    pocket = blocks((100, 150, 40, 110, 15), shape=SHAPE)
    part = blocks((108, 142, 50, 100, 8), shape=SHAPE)
    clamp = box(40, 30, 25, 60, 40)
    image, (_, sheet) = seen(clamp, box(50, 40, 1, 50, -50), relief=pocket - part)
    assert_objects(foreground_of(image, seen(clamp, relief=pocket, seed=1)[0]), (part > 0) | sheet, 0.9)


def test_a_batch_gives_what_each_scan_gives_alone():
    images = [profiled(TWO), profiled(TWO, 1, black=True), seen(BIN, box(40, 40, 30, z=6))[0], profiled(0 * TWO)]
    scenes = gr.segment_all(images, device="cpu")
    for chosen in (scenes, scenes[1::-1]):
        for together in find_foreground(chosen, longest=LONGEST):
            np.testing.assert_array_equal(together.classes, foreground_of(together.image).classes)


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1), (2, 3), (7, 300), (300, 7), (57, 113)])
@pytest.mark.parametrize("returned", [0, 0.03, 0.5, 1])
def test_no_shape_or_share_of_returns_breaks_it(shape, returned):
    random = np.random.default_rng(0)
    depth = np.where(random.random(shape) < returned, random.normal(500, random.choice([0.1, 30]), shape), np.nan)
    for image in (STILL.image(depth), gr.RangeImage.from_depth(depth, CAMERA, scale=1)):
        for background in (None, image):
            foreground = foreground_of(image, background)
            assert (foreground.classes[masks(foreground).any(0)] == OBJECT).all()
            assert all(np.isfinite(foreground.depth(r.window)[r.mask]).all() for r in foreground.regions)
            assert all(s is None or np.isfinite(s.offset) for s in map(foreground.support_near, foreground.regions))


def test_peaks_of_the_noise_on_the_supports_own_face_are_no_object():
    speckle = np.random.default_rng(0).random((40, 12)) < 0.4
    classes, labels = np.full((80, 48), SUPPORT, np.uint8), np.ones((64, 32), np.int32)
    classes[16:56, 16:28][speckle] = OBJECT
    counts = np.array(
        [(classes[8:-8, 8:-8] == kind).reshape(16, 4, 8, 4).sum((1, 3)) for kind in (OBJECT, SUPPORT)], "u1"
    )
    batch = classes[None], counts[None], labels[None]
    assert len(find_regions(*batch, 40).windows) == 0
    labels[8:48, 8:20][speckle] = 2
    assert len(find_regions(*batch, 40).windows) == 1
