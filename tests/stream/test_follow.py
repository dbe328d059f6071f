import dataclasses
import itertools

import numpy as np
import pytest

import gpurange as gr
from gpurange.recognition.regions import Region
from gpurange.stream.strips import Windows
from gpurange.synthetic import examples

PITCH, COLS = (1.27, 1.27), 128


@pytest.fixture(scope="module")
def line():
    with gr.Pipeline(gr.Library.load(examples.RULES), device="cpu") as pipeline:
        yield pipeline


def strips_of(heights, sizes, pitch=PITCH):
    start = 0
    for size in itertools.cycle(sizes):
        if start >= len(heights):
            return
        yield gr.RangeImage.from_height(heights[start : start + size], pitch=pitch, scale=1)
        start += size


def blocks(spans, rows):
    """Blocks over these rows, in two files, on a belt that gives no return."""
    heights = np.full((rows, COLS), np.nan)
    for number, span in enumerate(spans):
        heights[span.start : span.stop, 10 + 60 * (number % 2) :][:, :40] = 20 + number
    return heights + np.random.default_rng(0).normal(0, 0.1, heights.shape)


@pytest.mark.parametrize("sizes", [[1], [7, 50, 3], [10_000]])
def test_each_part_comes_out_once_and_whole_wherever_it_lies(line, sizes):
    starts = 31 * np.arange(44)  # every place against the windows' 40-row step
    spans = [range(start, start + 12 + start % 29) for start in starts.tolist()]
    found = list(line.follow(strips_of(blocks(spans, spans[-1].stop), sizes), max_length=40 * PITCH[1]))
    assert [part.rows for part in found] == spans
    assert [part.to_dict()["rows"] for part in found] == [[span[0], span[-1]] for span in spans]
    assert [np.count_nonzero(part.mask) for part in found] == [40 * len(span) for span in spans]


def test_windows_lie_in_the_first_strips_frame():
    heights = np.random.default_rng(0).normal(np.arange(300)[:, None], 1, (300, 9))
    heights[100:120] = np.nan
    windows = list(Windows(max_length=10).cut(strips_of(heights, [20], (0.1, 0.5))))
    for place, window in windows:
        rows = place.start + np.arange(window.shape[0])
        x, y, z = np.moveaxis(window.points, 2, 0)
        np.testing.assert_allclose(z, heights[rows], atol=1e-4)
        assert np.nanmax(abs(y - 0.5 * (19 - rows[:, None]))) < 1e-4
        assert np.nanmax(abs(x - 0.1 * np.arange(9))) < 1e-4
    assert rows[-1] == 299


def test_strips_on_a_gpu_stay_there(cupy):
    heights = blocks([range(5, 40), range(45, 85)], 90)
    here, there = (list(Windows(20).cut(strips_of(h, [16]))) for h in (heights, cupy.asarray(heights)))
    for (_, expected), (_, window) in zip(here, there, strict=True):
        np.testing.assert_array_equal(window.samples.get(), expected.samples)


def test_parts_get_the_names_that_they_have_alone(line):
    scans = [examples.scan(examples.solid(name), 1).image for name in ("cup", "cross", "wedge", "nut")]
    heights = np.concatenate([-scan.points[..., 2] for scan in scans])
    found = list(line.follow(strips_of(heights, [25]), max_length=170))
    assert [part.name for part in found] == ["cup", None, "wedge", "nut"]


def test_a_part_longer_than_max_length_is_one_unknown(line):
    spans = [range(20, 400), range(150, 170), range(420, 440)]
    found = list(line.follow(strips_of(blocks(spans, 500), [16]), max_length=40))
    assert [part.rows.start for part in found] == [20, 150, 420]
    assert ["max_length" in (part.reason or "") for part in found] == [True, False, False]
    assert found[0].name is None


def test_a_queue_is_reported_in_full_when_only_some_windows_tell_its_parts_apart(line):
    """The parts are 20 rows long, in one file from row 20 on. Windows start every 32 rows, and are 80 long."""
    windows, result = Windows(max_length=40), line.process(next(strips_of(blocks([range(20, 40)], 80), [80])))
    (template,) = result.detections

    def detection(first, stop, name):
        mask = np.ones((stop - first, 40), bool)
        return dataclasses.replace(template, name=name, region=Region.around((80, COLS), (first, 10), mask))

    def results():
        for number, (place, _) in enumerate(windows.cut(strips_of(blocks([], 240), [16]))):
            first = max(20 - place.start, 0)
            cuts = sorted({first, *range(first + (-place.start - first) % 20, 80, 20), 80})
            parts = [detection(a, b, "part" if b - a == 20 and b < 80 else None) for a, b in itertools.pairwise(cuts)]
            if number < 6:
                yield dataclasses.replace(
                    result, id=place, detections=[detection(0, 80, None)] if number % 2 else parts
                )

    found = list(windows.parts(results()))
    assert set(range(20, 200)) <= {row for part in found for row in part.rows}
    named = [part.rows.start for part in found if part.name]
    assert len(named) == len(set(named)) > 5


def test_an_endless_stream_gives_its_parts_as_they_pass(line):
    strips = itertools.cycle(strips_of(blocks([range(10, 30)], 64), [16]))
    assert [p.rows.start for p in itertools.islice(line.follow(strips, max_length=30), 5)] == [10, 74, 138, 202, 266]
    assert not list(line.follow([], max_length=30))


def test_a_strip_that_does_not_fit_ends_the_stream_after_the_parts_before_it(line):
    strips = [*strips_of(blocks([range(10, 30)], 40), [20]), *strips_of(np.zeros((20, 5)), [20])]
    found = line.follow(strips, max_length=100)
    assert next(found).rows == range(10, 30)
    with pytest.raises(gr.InputError, match=r"strip 2.*one width"):
        next(found)


def test_what_follow_refuses(line, box_depth, camera):
    with pytest.raises(gr.InputError, match="height maps"):
        list(line.follow([gr.RangeImage.from_depth(box_depth(0), camera, scale=1)], max_length=10))
    with pytest.raises(gr.InputError, match="max_length"):
        line.follow([], max_length=0)
    with gr.Pipeline(device="cpu") as bare, pytest.raises(gr.InputError, match="library"):
        bare.follow([], max_length=10)


def test_poses_are_measured_from_the_first_strip():
    """Three copies of a part on a belt, far enough apart to be found in different windows."""
    wedge, camera, shape = examples.solid("wedge"), gr.Orthographic(*PITCH), (700, COLS)
    places = [(70, 10), (330, 130), (620, 250)]
    poses = [gr.view(wedge, camera, shape, (180, 0, yaw), distance=500, pixel=(row, 64)) for row, yaw in places]
    belt = 500 + np.ptp(wedge.bounds, axis=0)[2] / 2
    heights = belt - gr.render([wedge] * 3, poses, camera, shape, noise=0.05, table=belt).image.samples
    strips = list(strips_of(heights, [30, 11, 64]))
    with gr.Pipeline(gr.teach({"wedge": wedge}, like=next(strips_of(heights, [140]))), device="cpu") as taught:
        found = list(taught.follow(strips, max_length=160))
    to_first_strip = np.diag([1.0, -1, -1, 1])
    to_first_strip[1:3, 3] = 29 * PITCH[1], belt
    assert [part.name for part in found] == ["wedge"] * 3
    assert len({part.first_row for part in found}) == 3
    for part, pose in zip(found, poses, strict=True):
        np.testing.assert_allclose(part.pose[:3, :3], (to_first_strip @ pose)[:3, :3], atol=0.02)
        np.testing.assert_allclose(part.pose[:3, 3], (to_first_strip @ pose)[:3, 3], atol=1)
