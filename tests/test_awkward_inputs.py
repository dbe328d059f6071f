"""What users really bring, followed through to the faces."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpurange as gr

CAMERA, SHAPE = gr.Pinhole(90, 90, 47.5, 35.5), (72, 96)


def noise(seed=0):
    return np.random.default_rng(seed).normal(0, 0.3, SHAPE)


def box(seed=0):
    depth = 600 + noise(seed)
    depth[20:50, 30 + seed : 70] -= 80
    return (depth * 10).astype("u2")


def segment(depth, camera=CAMERA, scale=0.1, **options):
    return gr.segment(gr.RangeImage.from_depth(depth, camera, scale=scale, **options))


def assert_one_plane(scene, normal):
    (face,) = scene.faces
    assert face.sense == "planar"
    assert face.rms < 0.5
    np.testing.assert_allclose(face.normal, normal / np.linalg.norm(normal), atol=0.01)


def test_range_along_the_ray_is_one_plane_when_declared():
    ranges = 600 * np.linalg.norm(CAMERA.rays(SHAPE), axis=0) + noise()
    assert_one_plane(segment(ranges, scale=1, along_ray=True), np.array([0, 0, -1]))


def test_a_slanted_wall_through_a_distorting_lens_is_one_plane():
    camera = gr.Pinhole(90, 90, 47.5, 35.5, (-0.25, 0.08))
    depth = 600 / np.tensordot((0.5, 0.2, 1), camera.rays(SHAPE), 1) + noise()
    assert_one_plane(segment(depth, camera, 1), -np.array([0.5, 0.2, 1]))


def test_flying_pixels_down_a_step_make_no_bridge():
    depth = 600 + noise()
    depth[:, 48] += 50
    depth[:, 49:] += 100
    scene = segment(depth, scale=1)
    assert sorted(round(face.centroid[2], -1) for face in scene.faces) == [600, 700]
    assert all(face.rms < 1 for face in scene.faces)
    assert [boundary.kind for boundary in scene.boundaries] == ["jump"]


def test_one_object_as_depth_and_as_a_cloud_in_any_order():
    scene = segment(box())
    for reorder in (np.flipud, lambda array: array.swapaxes(0, 1)):
        cloud = gr.segment(gr.RangeImage.from_points(reorder(scene.image.points), scale=1))
        assert sorted(round(face.centroid[2]) for face in cloud.faces) == [520, 600]
        assert all(face.normal[2] < -0.999 for face in cloud.faces)


def test_a_frame_gives_the_same_labels_alone_in_a_batch_and_on_two_threads():
    frames = [box(seed) for seed in range(4)]
    alone = [segment(frame).labels for frame in frames]
    images = [gr.RangeImage.from_depth(frame, CAMERA, scale=0.1) for frame in frames]
    np.testing.assert_array_equal([scene.labels for scene in gr.segment_all(images)], alone)
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal([scene.labels for scene in pool.map(segment, frames * 3)], alone * 3)
    assert [labels.max() for labels in alone] == [2] * 4


@pytest.mark.parametrize("disguise", [np.asfortranarray, lambda array: array.astype(">u2")[..., None]])
def test_layout_and_a_reused_buffer_change_no_label(disguise):
    buffer = disguise(box())
    image = gr.RangeImage.from_depth(buffer, CAMERA, scale=0.1)
    buffer[:] = 0
    np.testing.assert_array_equal(gr.segment(image).labels, segment(box()).labels)


@pytest.mark.parametrize("code", [999_999_999, 2**31 - 1, -(2**31)])
def test_a_wild_height_costs_the_others_no_precision(code):
    heights = 100 - box() / 100
    plain = gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    heights[5, 7] = code
    wild = gr.segment(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1))
    assert [face.centroid[2] for face in wild.faces] == pytest.approx([40, 48], abs=0.01)
    assert (wild.labels != plain.labels).sum() <= 1
