"""Objects apart from their support in a height map: belts, rails, shake and bounce."""

import numpy as np
import pytest
from foreground_scenes import (
    BELTS,
    PROFILER,
    STILL,
    TWO,
    assert_objects,
    assert_only,
    blocks,
    foreground_of,
    masks,
    profiled,
)
from scipy.spatial.transform import Rotation

import gpurange as gr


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


def test_bars_across_a_running_belt_are_not_taken_for_guide_rails():
    bars = blocks((30, 36, 0, 400, 15), (270, 276, 0, 400, 15))
    assert_objects(foreground_of(profiled(bars, rail_height=0)), bars > 0)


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


def wavy_scan(seed, rail_width=None):
    """The heights of a sagging belt and its rails, with waves of four times the noise; and the width of a rail."""
    random, (row, col) = np.random.default_rng(seed), np.indices((400, 640))
    rail_width, heights = rail_width or random.integers(14, 40), np.linspace(-1, 1, 640) ** 2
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


@pytest.mark.parametrize("seed", [0, 101])  # the second leaves a high crest against a rail
def test_a_crest_that_the_background_lacks_is_no_object(seed):
    scan, background = (
        gr.RangeImage.from_height(wavy_scan(seed + n, rail_width=24)[0], pitch=(0.5, 1), scale=1) for n in (0, 1)
    )
    assert not foreground_of(scan, background).regions


@pytest.mark.parametrize("seed", range(3))
def test_a_bouncing_belt_under_slotted_plates_stays_support_between_strips_that_stand_still(seed):
    plates, random = blocks((30, 130, 120, 280, 20), (190, 290, 120, 280, 20)), np.random.default_rng(seed)
    is_still = np.isin(np.arange(400), [118, 119, 280, 281])
    heights = STILL.measure(plates, random) + 0.4 * np.sin(np.arange(320) / 9)[:, None] * ~is_still
    heights[60:100, 120:280] = np.nan  # so none of the plates' columns has returns from end to end
    assert_only(foreground_of(STILL.image(heights)), plates > 0)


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
