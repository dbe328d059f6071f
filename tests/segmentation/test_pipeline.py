import pickle

import numpy as np
import pytest
from scans import dome, grid, thesis_scan

import gpurange as gr
from gpurange.segmentation import pipeline
from gpurange.segmentation.frames import Frames
from gpurange_kernels.runtime.device import CPU

X, Y = grid(64, 80)
HOFFMAN = gr.Config.hoffman()
TABLE = 0.2 * X + 0.001 * Y**2


def foreground(scan, reference):
    frames = Frames([scan], HOFFMAN, CPU, reference)
    return ~np.isnan(frames.crop(frames.depth)[0])


@pytest.mark.parametrize("batch_pixels", [1 << 25, 1])
def test_a_mixed_batch_gives_what_each_image_gives_alone(monkeypatch, batch_pixels):
    roof = 300 + abs(X) + np.random.default_rng(0).normal(0, 0.3, X.shape)
    images = [
        thesis_scan(dome(40, X, Y), 1.5),
        gr.RangeImage.from_depth(roof, gr.Pinhole(300, 300, 40, 32), scale=1),
        thesis_scan(X * np.nan),
        thesis_scan(abs(X)[:50], 1),
        gr.RangeImage.from_depth(roof, gr.Pinhole(200, 250, 30, 32), scale=4),
        gr.RangeImage.from_height(roof, pitch=(0.5, 2), scale=1),
    ]
    monkeypatch.setattr(pipeline, "_BATCH_PIXELS", batch_pixels)
    for image, together in zip(images, gr.segment_all(iter(images), config=HOFFMAN), strict=True):
        alone = gr.segment(image, config=HOFFMAN)
        assert together.image is image
        assert (together.faces, together.boundaries) == (alone.faces, alone.boundaries)
        np.testing.assert_array_equal(together.labels, alone.labels)
        np.testing.assert_array_equal(together.normals, alone.normals)
    assert gr.segment_all([]) == []


@pytest.mark.parametrize("clustering", ["local", "global"])
def test_the_stages_images_are_in_the_inputs_frame(clustering):
    heights = 0.5 * Y + np.where(X > 0, 30, -5)
    image = gr.RangeImage.from_height(heights, pitch=(1.27, 1.27), scale=1)
    scene = gr.segment(image, config=gr.Config(clustering=clustering))
    assert abs(scene.smoothed - heights)[4:-4, 4:30].max() < 1e-3
    assert abs(scene.normals - np.array([0, -0.5, 1]) / np.sqrt(1.25))[5:-5, 5:30].max() < 1e-3
    assert (scene.jumps[4:-4] == np.isin(np.arange(80), (39, 40))).all()


@pytest.mark.parametrize("half_width", [15, 42], ids=["small part", "part covers most of the frame"])
@pytest.mark.parametrize("greys", [0, 1.2])
def test_a_shifted_background_and_its_specks_are_removed(half_width, greys):
    part = (abs(X) < half_width) & (abs(Y) < 0.8 * half_width)
    heights = TABLE + 7 + 12 * part
    heights[2:5, 2:6] += 20
    found = foreground(thesis_scan(heights, greys, seed=1), thesis_scan(TABLE, greys, seed=2))
    assert found[part].all()
    assert found[~part].mean() < 0.002


def test_a_return_where_the_reference_has_none_is_kept():
    hole = np.hypot(X, Y) < 15
    found = foreground(thesis_scan(TABLE, 1, seed=1), thesis_scan(np.where(hole, np.nan, TABLE), 1, seed=2))
    assert (found == hole).mean() > 0.998
    assert foreground(thesis_scan(TABLE), thesis_scan(TABLE * np.nan)).all()


@pytest.mark.parametrize("clustering", ["local", "global"])
def test_segment_leaves_the_background_out(clustering):
    camera, part = gr.Pinhole(400, 400, 40, 32), (abs(X) < 25) & (abs(Y) < 20)
    noise = np.random.default_rng(0).normal(0, 0.3, (3, *X.shape))
    empty, belt, scan = (
        gr.RangeImage.from_depth(d, camera, scale=1)
        for d in noise + np.array([500 + 0 * X, 503 + 0 * X, 503 - 20 * part])
    )
    nothing, one = gr.segment_all([belt, scan], background=empty, config=gr.Config(clustering=clustering))
    assert (len(nothing.faces), len(one.faces)) == (0, 1)
    assert not one.labels[~one.foreground].any()
    assert (one.foreground == part).mean() > 0.998


def test_wrong_arguments_name_the_remedy():
    image = thesis_scan(X)
    with pytest.raises(gr.InputError, match=r"ndarray.*from_depth"):
        gr.segment(X)
    with pytest.raises(gr.InputError, match=r"Config\.load"):
        gr.segment(image, config="line.toml")
    with pytest.raises(gr.InputError, match=r"80 x 64.*background is 80 x 10"):
        gr.segment(image, background=thesis_scan(X[:10]))


def test_edited_labels_survive_detaching_and_pickling():
    scene = gr.segment(thesis_scan(X, 0.5))
    scene.labels[:5] = 1000
    edited = scene.labels.copy()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(scene)).labels, edited)
    scene.detach()
    np.testing.assert_array_equal(scene.labels, edited)


@pytest.mark.parametrize("clustering", ["local", "global"])
def test_a_scene_and_its_structure_survive_pickling(clustering):
    x, _ = grid(64, 64)
    scene = gr.segment(thesis_scan(-abs(x), 0.5), config=gr.Config(clustering=clustering))
    structure = gr.group(scene)
    copy = pickle.loads(pickle.dumps(structure))
    assert len(scene.faces) == 2
    assert (copy.scene.faces, copy.scene.boundaries) == (scene.faces, scene.boundaries)
    assert np.array_equal(copy.scene.normals, scene.normals, equal_nan=True)
    assert [relation.corner for relation in copy.relations] == [relation.corner for relation in structure.relations]
