"""Every object is in exactly one Detection, on whatever it lies; and `region=` chooses among them."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.geometry.motions import rigid
from gpurange.geometry.solids import Primitive
from gpurange.recognition.foreground import find_foreground
from gpurange.stream.strips import Windows
from gpurange.synthetic.supports import Profiler
from gpurange_kernels.foreground import OBJECT

PROFILER = Profiler(shape=(360, 400), crown=0.8)
UP = (0, 0, 1)


def solid(shape, *size):
    radii = (size[0] / 2,) * 2 if shape != "box" else (0, 0)
    return gr.Mesh.of(gr.Solid(shape, (Primitive(shape, size, radii, at=(0, 0, size[2] / 2)),)))


def heights_of(*placed, profiler=PROFILER):
    """Of (mesh, x, y, yaw), each on its own."""
    return [profiler.heights_of([part], [profiler.belt.place(part, UP, yaw, x, y)]) for part, x, y, yaw in placed]


def scan(*placed, seed=0, profiler=PROFILER, **options):
    parts = np.max(heights_of(*placed, profiler=profiler), 0)
    heights = profiler.measure(parts, np.random.default_rng(seed))
    return gr.RangeImage.from_height(heights, pitch=profiler.pitch, scale=1, **options)


def away_from(heights):
    return ~ndimage.binary_dilation(heights > 0, np.ones((5, 5)))


def names(detections):
    return sorted(str(found.name) for found in detections)


@pytest.mark.parametrize("seed", range(16))
def test_every_object_is_in_exactly_one_detection_that_holds_nothing_else(cell, library, seed):
    random = np.random.default_rng(seed)
    profiler = dataclasses.replace(
        PROFILER,
        crown=random.uniform(-2, 2),
        noise=random.uniform(0.01, 0.08),
        shake=random.uniform(0, 0.15),
        bounce=random.uniform(0, 1),
        bounce_length=random.uniform(15, 120),
        rail_height=random.choice([0, 8, 30]),
        camera_angle=random.choice([0, 20, 35]),
        black=random.random() < 0.25,
    )
    known = [cell.mesh(name) for name in ("crank", "bush", "shim")]
    strangers = [
        solid("box", *random.uniform((6, 6, 1.5), (45, 45, 20))),
        solid("cylinder", *[random.uniform(6, 50)] * 2, random.uniform(1.5, 20)),
        solid("sphere", *[random.uniform(8, 25)] * 3),
    ]
    places = [(x + random.uniform(-4, 4), y + random.uniform(-4, 4)) for x in (-45, 45) for y in (-90, 0, 90)]
    things = [(known + strangers)[n] for n in random.integers(6, size=6)]
    placed = [(thing, *place, random.uniform(0, 360)) for thing, place in zip(things, places, strict=True)]
    each = heights_of(*placed, profiler=profiler)
    heights = profiler.measure(np.max(each, 0), random)
    heights += (random.random(heights.shape) < random.choice([0, 0.01])) * random.uniform(-10, 10, heights.shape)
    empty = profiler.image(profiler.measure(0 * each[0], random)) if seed % 2 else None
    scene = gr.segment(profiler.image(heights), background=empty)

    found = gr.recognize(scene, library)
    masks = np.array([one.mask for one in found])
    assert len(found) == len(each)
    assert masks.sum(0).max() == 1
    for truth in each:
        seen = (truth > 0) & scene.image.valid
        owner = (masks & seen).sum((1, 2)).argmax()
        assert (masks[owner] & seen).sum() > 0.95 * seen.sum()
        assert (masks[owner] & away_from(truth)).sum() < 0.01 * seen.sum() + 5
        faces = np.isin(scene.labels, found[owner].faces)
        assert (faces & away_from(truth)).sum() < 0.03 * seen.sum() + 20


@pytest.mark.parametrize("thickness", [0.5, 2])
def test_a_part_on_a_thin_spacer_is_named_and_its_mask_is_its_own(cell, library, thickness):
    part, spacer = heights_of((cell.mesh("crank"), 0, 0, 20), (solid("box", 70, 60, thickness), 0, 0, 20))
    image = PROFILER.image(PROFILER.measure(np.where(part > 0, part + thickness, spacer), np.random.default_rng(0)))
    found = gr.recognize(image, library)
    assert names(found) == ["None", "crank"]
    assert (found[0].mask & away_from(part)).sum() < 0.01 * found[0].mask.sum()


@pytest.fixture(scope="module")
def three(cell):
    """A crank, a bush and a stranger in a row, in a robot's frame; and the middle of each."""
    pose = rigid(Rotation.from_euler("z", 30, degrees=True).as_matrix(), (500, -200, 100))
    things = cell.mesh("crank"), cell.mesh("bush"), solid("box", 30, 20, 30)
    image = scan(*((thing, 0, y, 15) for thing, y in zip(things, (-90, 0, 90), strict=True)), pose=pose)
    middles = [(99.75, 134.6 + y, 0.8 + thing.bounds[1, 2] / 2) for thing, y in zip(things, (-90, 0, 90), strict=True)]
    return image, middles @ pose[:3, :3].T + pose[:3, 3]


def test_a_region_takes_the_objects_whose_middle_lies_in_it(library, three):
    image, middles = three
    for middle, name in zip(middles, ("crank", "bush", "None"), strict=True):
        assert names(gr.recognize(image, library, region=(middle - 4, middle + 4))) == [name]
        assert gr.recognize(image, library, region=(middle + 6, middle + 25)) == []
    (whole, _), (part,) = gr.recognize(image, library)[:2], gr.inspect(image, library, region=(middle + 4, middle - 4))
    assert (whole.name is not None, part.verdict) == (True, "unknown")  # a short block, or as well a short socket
    with gr.Pipeline(library, region=(middles[1] - 4, middles[1] + 4), threads=1) as line:
        assert names(line.process(image).detections) == ["bush"]


@pytest.mark.parametrize(
    "region", [(1, 2, 3), "0,0,0,1,1,1", [(0, 0, 0), (1, 1)], [(0, 0, 0), (1, 1, np.nan)], [(0, 0, 5)] * 2]
)
def test_a_region_that_is_no_box_is_refused(library, three, region):
    with pytest.raises(gr.InputError, match="region"):
        gr.recognize(three[0], library, region=region)


def test_a_region_needs_a_library():
    with pytest.raises(gr.InputError, match="library"):
        gr.Pipeline(region=[(0, 0, 0), (1, 1, 1)])


# In a stream


def followed(library, parts, max_length=90, **options):
    heights = PROFILER.measure(parts, np.random.default_rng(0))
    with gr.Pipeline(library, threads=1, **options) as line:
        return list(
            line.follow(map(PROFILER.image, np.array_split(heights, len(heights) // 50)), max_length=max_length)
        )


def test_a_stream_gives_its_parts_in_the_belts_order_and_not_its_rails(cell, library):
    crank, bush, stranger = cell.mesh("crank"), cell.mesh("bush"), solid("box", 30, 24, 10)
    stretch = np.max(
        heights_of((stranger, -75, 100, 0), (crank, 30, 70, 40), (bush, -20, -10, 0), (crank, 40, -90, 0)), 0
    )
    found = followed(library, np.vstack([stretch] * 3))
    assert [part.name for part in found] == [None, "crank", "bush", "crank"] * 3
    left = followed(library, np.vstack([stretch] * 3), region=[(0, -np.inf, -50), (100, np.inf, 50)])
    assert [(part.name, part.rows) for part in left] == [(part.name, part.rows) for part in found[::2]]


@pytest.mark.parametrize("start", range(96, 128, 8))
def test_a_stranger_that_trails_a_part_over_the_end_of_a_window_is_reported_once(cell, library, start):
    (bush,) = heights_of((cell.mesh("bush"), 0, 0, 0))
    parts = np.roll(np.vstack([bush, 0 * bush]), start - np.flatnonzero(bush.any(1))[0], 0)
    end = np.flatnonzero(parts.any(1))[-1]
    parts[end + 1 : end + 19, 185:215] = 35
    assert [part.name for part in followed(library, parts)] == ["bush", None]


def test_parts_that_hide_the_belt_for_whole_windows_are_not_taken_for_a_rail():
    parts = np.zeros((1400, 400))
    parts[300:, 150:200] = 10 + 4 * (np.arange(1100)[:, None] % 60 < 15)
    image = PROFILER.image(PROFILER.measure(parts, np.random.default_rng(0)))
    for place, window in Windows(max_length=90).cut([image]):
        (foreground,) = find_foreground([gr.segment(window)], longest=70)
        truth = (parts[place.start : place.start + window.shape[0]] > 0) & window.valid
        assert ((foreground.classes == OBJECT) != truth).sum() <= 0.01 * truth.sum() + 20


def test_a_guide_that_is_put_on_the_running_belt_becomes_a_rail(library):
    parts = np.zeros((1500, 400))
    parts[300:, 100:120] = 15
    parts[1300:1340, 120:160] = 8
    guide, stranger = followed(library, parts)
    assert (guide.rows.start, stranger.rows) == (300, range(1300, 1340))
    assert "max_length" in guide.reason


@pytest.fixture(scope="module")
def bricks():
    """Of a brick that is 90 columns wide and 40 rows long."""
    return gr.teach({"brick": solid("box", 45, 30, 12)}, like=PROFILER.image(np.zeros(PROFILER.shape)))


@pytest.mark.parametrize("gap", [0, 3])
def test_rows_of_parts_at_a_steady_pitch_are_no_cleats(bricks, gap):
    profiler = dataclasses.replace(PROFILER, rail_height=0)
    rows, cols = np.indices((1000, 400))
    parts = 12.0 * (((rows - 30) % 100 < 40) & ((cols - 14) % (90 + gap) < 90) & (cols >= 14) & (cols < 374 + 3 * gap))
    image = profiler.image(profiler.measure(parts, np.random.default_rng(0)))
    with gr.Pipeline(bricks, threads=1) as line:
        assert [part.name for part in line.follow([image], max_length=60)] == ["brick"] * 40


def test_rows_of_strangers_at_a_steady_pitch_are_no_cleats(bricks):
    rows, cols = np.indices((1000, 400))
    parts = 7.0 * (((rows - 30) % 100 < 25) & (cols % 60 > 2) & (abs(cols - 200) < 177))
    found = followed(bricks, parts, max_length=60)
    assert all(any(row in part.rows for part in found) for row in range(40, 1000, 100))


def test_a_part_on_a_dark_stretch_of_belt_does_not_take_the_rails_for_its_support(cell, library):
    (parts,) = heights_of((cell.mesh("crank"), 0, 0, 40))
    heights = PROFILER.measure(np.vstack([0 * parts, parts, 0 * parts]), np.random.default_rng(0))
    heights[300:, 20:380][heights[300:, 20:380] < 1.5] = np.nan
    with gr.Pipeline(library, threads=1) as line:
        assert [part.name for part in line.follow([PROFILER.image(heights)], max_length=90)] == ["crank"]
