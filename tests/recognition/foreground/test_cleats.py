"""Ribs across a belt are objects, unless a scan of the empty belt or a stream shows them to be cleats."""

import numpy as np
import pytest
from foreground_scenes import LONGEST, assert_objects, blocks, foreground_of, masks, profiled

import gpurange as gr
from gpurange.stream.strips import Windows


def cleats(first, rows=320, pitch=110, height=12, margin=20, skew=0):
    """Six profiles thick, and `skew` profiles later at one side of the belt than at the other."""
    row, col = np.indices((rows, 400))
    return height * (((row + skew * col / 400 - first) % pitch < 6) & (abs(col - 199.5) < 200 - margin))


def test_one_scan_cannot_tell_cleats_from_bars():
    ribs = cleats(20, margin=0)
    assert_objects(foreground_of(profiled(ribs, rail_height=0)), ribs > 0)


@pytest.mark.parametrize("rail_height", [0, 18])
@pytest.mark.parametrize("skew", [0, 2])
@pytest.mark.parametrize("first", [20, 22, 80, -3], ids=["in step", "overlapping", "under the part", "cut off"])
def test_a_background_shows_the_cleats_wherever_they_were_and_a_part_against_one_stays_whole(first, skew, rail_height):
    shape = {"margin": 20 if rail_height else 0, "skew": skew}
    part, bar = blocks((70, 130, 150, 250, 8)), blocks((200, 206, shape["margin"], 400 - shape["margin"], 5))
    ribs = cleats(20, **shape)
    image = profiled(np.maximum(ribs, part + bar), rail_height=rail_height)
    empty = profiled(cleats(first, **shape), 1, rail_height=rail_height)
    assert_objects(foreground_of(image, empty), (part + bar > 0) & (ribs == 0), 0.97)


def test_cleats_are_known_in_depths_that_are_stored_as_unsigned_counts():
    def as_counts(image):
        counts = np.where(image.valid, np.rint(100 * image.samples), 65535).astype(np.uint16)
        return gr.RangeImage(counts, 0.01, image.projection)

    part = blocks((70, 110, 150, 250, 8))
    image, empty = as_counts(profiled(cleats(20) + part)), as_counts(profiled(cleats(80), 1))
    assert_objects(foreground_of(image, empty), part > 0)


def reported_rows(heights, longest=LONGEST):
    """The rows of a stream that have an object pixel in any of its windows."""
    rows = np.zeros(len(heights), bool)
    for place, window in Windows(max_length=90).cut([profiled(heights)]):
        rows[place.start : place.start + window.shape[0]] |= masks(foreground_of(window, longest=longest)).any((0, 2))
    return rows


def test_a_stream_learns_its_cleats_and_still_reports_parts_and_other_bars():
    ribs, objects = cleats(20, 1200), blocks((860, 900, 150, 250, 8), (1070, 1076, 20, 380, 5), shape=(1200, 400))
    rows = reported_rows(ribs + objects)
    assert rows[[22, 132, 242]].all()
    np.testing.assert_array_equal(rows[500:], objects.any(1)[500:])


def test_bars_at_an_uneven_pitch_stay_objects_and_so_do_those_that_could_be_known_parts():
    uneven = blocks(*((y, y + 6, 20, 380, 12) for y in (20, 130, 270, 370, 520, 640, 800)), shape=(900, 400))
    np.testing.assert_array_equal(reported_rows(uneven), uneven.any(1))
    np.testing.assert_array_equal(reported_rows(cleats(20, 900), longest=190), cleats(20, 900).any(1))
