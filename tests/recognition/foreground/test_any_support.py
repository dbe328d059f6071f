"""What holds for every sensor: scans of the empty scene, batches, and odd shapes."""

import numpy as np
import pytest
from foreground_scenes import (
    BELTS,
    BIN,
    CAMERA,
    LONGEST,
    PROFILER,
    SHAPE,
    STILL,
    TWO,
    assert_objects,
    blocks,
    box,
    foreground_of,
    masks,
    profiled,
    seen,
)

import gpurange as gr
from gpurange.recognition.foreground import find_foreground
from gpurange.recognition.foreground.regions import find_regions
from gpurange_kernels.foreground import OBJECT, SUPPORT


@pytest.mark.parametrize("belt", BELTS)
def test_a_background_with_its_own_shake_changes_nothing(belt):
    parts = TWO + blocks((150, 190, 260, 330, 20 * BELTS[belt].get("noise", PROFILER.noise) + 0.2))
    image, empty = profiled(parts, **BELTS[belt]), profiled(0 * parts, 1, **BELTS[belt])
    assert_objects(foreground_of(image, empty), parts > 0)


@pytest.mark.parametrize("seed", range(4))
def test_a_background_that_swells_otherwise_hides_no_part(seed):
    belt = {"bounce": 1.5, "bounce_length": 130, "noise": 0.01, "shake": 0, "rail_height": 0, "crown": 0}
    assert_objects(foreground_of(profiled(TWO, seed, **belt), profiled(0 * TWO, seed + 4, **belt)), TWO > 0)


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
