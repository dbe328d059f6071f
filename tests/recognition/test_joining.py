"""Teaching from several sample scans: one model where they overlap, and a name for the one that does not belong."""

import functools
import logging

import numpy as np
import pytest

import gpurange as gr
from gpurange.geometry.solids import Primitive

CAMERA, SHAPE = gr.Pinhole(500, 500, 79.5, 79.5), (160, 160)


def figure(seed):
    """Some balls and a block, with no symmetry."""
    random = np.random.default_rng(seed)
    balls = [
        Primitive("sphere", (2 * radius,) * 3, (radius, radius), at=tuple(random.uniform(-22, 22, 3)))
        for radius in random.uniform(11, 19, 9).tolist()
    ]
    return gr.Mesh.of(gr.Solid("figure", (Primitive("box", (44, 36, 30), rotate=(20, 30, 0)), *balls)))


FIGURE = figure(1)
TRAY = gr.Mesh.of(
    gr.Solid(
        "tray",
        (
            Primitive("box", (70, 46, 10)),
            Primitive("box", (30, 26, 12), at=(-14, 3, -5), cut=True),
            Primitive("cylinder", (18, 18, 16), (9, 9), at=(20, -8, 10)),
        ),
    )
)


def view(mesh, angles, table=None):
    """The image, and the pose of the mesh in it."""
    pose = gr.view(mesh, CAMERA, SHAPE, angles, distance=400)
    table = table and (mesh.vertices @ pose[2, :3] + pose[2, 3]).max()
    return gr.render(mesh, pose, CAMERA, SHAPE, noise=0.1, table=table, seed=abs(round(sum(angles)))).image, pose


def error(mesh, found, samples, true_pose):
    """Millimetres. `pose` takes the scan numbered `sample` to this one."""
    difference = found.pose @ samples[found.sample][1] - true_pose
    return np.linalg.norm(mesh.vertices @ difference[:3, :3].T + difference[:3, 3], axis=1).max()


@functools.cache
def all_round():
    samples = [view(FIGURE, (0, turn, 0)) for turn in (0, 180, 60, 300, 120, 240)]  # the second is opposite the first
    return samples, gr.teach({"figure": [image for image, _ in samples]})


def test_overlapping_scans_become_one_model_in_the_frame_of_the_first():
    _, library = all_round()
    (model,) = library.objects[0].models
    assert model.sample == 0
    true_size = np.linalg.norm(FIGURE.vertices[::7, None] - FIGURE.vertices[::7], axis=2).max()
    assert library.objects[0].diameter == pytest.approx(true_size, rel=0.04)


@pytest.mark.parametrize("angles", [(0, 30, 40), (20, 150, 200), (-35, 270, 90), (60, 200, 10)])
def test_a_view_between_the_samples_is_named_and_posed(angles):
    (samples, library), (image, pose) = all_round(), view(FIGURE, angles)
    (found,) = gr.recognize(image, library)
    assert (found.name, found.sample) == ("figure", 0)
    assert error(FIGURE, found, samples, pose) < 1.5


def test_another_figure_is_unknown():
    for angles in [(0, 30, 40), (40, 200, 0)]:
        assert [found.name for found in gr.recognize(view(figure(2), angles)[0], all_round()[1])] == [None]


def test_a_smooth_part_whose_samples_barely_overlap_is_one_object_from_between_them():
    """A bent, tapering horn, whose pieces fit each other almost anywhere."""
    angles, radii = np.linspace(-1, 1, 41), np.linspace(13, 7, 41).tolist()
    balls = [
        Primitive(
            "sphere", (2 * radius,) * 3, (radius, radius), at=(45 * np.sin(angle), 6 * angle**2, 45 * np.cos(angle))
        )
        for angle, radius in zip(angles, radii, strict=True)
    ]
    horn = gr.Mesh.of(gr.Solid("horn", tuple(balls)))
    library = gr.teach({"horn": [view(horn, (0, turn, 0))[0] for turn in (0, 96, 192, 288)]})
    for turn in range(0, 360, 48):
        assert [found.name for found in gr.recognize(view(horn, (0, turn, 0))[0], library)] == ["horn"], turn


def test_sides_that_do_not_overlap_stay_usable():
    samples = [view(TRAY, (flip, 0, yaw), table=True) for flip, yaw in [(0, 10), (180, 50), (0, 130), (0, 250)]]
    library = gr.teach({"tray": [image for image, _ in samples]})
    assert [model.sample for model in library.objects[0].models] == [0, 1]
    assert not library.objects[0].left_out
    for sample, flip in enumerate((0, 180)):
        image, pose = view(TRAY, (flip, 0, 200), table=True)
        (found,) = gr.recognize(image, library)
        assert (found.name, found.sample) == ("tray", sample)
        assert error(TRAY, found, samples, pose) < 1


@pytest.mark.parametrize("scale", [1.45, 0.5])
def test_a_sample_of_something_else_is_named_and_left_out(scale, caplog, tmp_path):
    other = gr.Mesh(TRAY.vertices * scale, TRAY.triangles)
    images = [view(mesh, (0, 0, 10 + 70 * i), table=True)[0] for i, mesh in enumerate([other, TRAY, TRAY, TRAY])]
    with caplog.at_level(logging.WARNING, "gpurange"):
        gr.teach({"tray": images}).save(tmp_path / "tray.grlib")
    library = gr.Library.load(tmp_path / "tray.grlib")
    assert "part tray: scan 0 was left out" in caplog.text
    assert "scan 0 was left out" in library.summary()
    assert library.objects[0].diameter < 90
    assert [(found.name, found.sample) for found in gr.recognize(images[2], library)] == [("tray", 1)]
    assert [found.name for found in gr.recognize(images[0], library)] == [None]


def test_a_sample_of_the_right_outline_that_disagrees_with_the_rest_gives_no_model(caplog):
    lower, upper = TRAY.vertices.min(0), TRAY.vertices.max(0)
    block = gr.Mesh.of(gr.Solid("block", (Primitive("box", tuple(upper - lower), at=tuple((upper + lower) / 2)),)))
    images = [view(mesh, (0, 0, 10 + 50 * i), table=True)[0] for i, mesh in enumerate([block, *[TRAY] * 6])]
    with caplog.at_level(logging.WARNING, "gpurange"):
        library = gr.teach({"tray": images})
    assert "scan 0 was left out: it disagrees with all the others" in caplog.text
    assert [[found.name for found in gr.recognize(image, library)] for image in images[:2]] == [[None], ["tray"]]


def test_a_sample_that_resembles_none_of_many_others_is_kept_with_a_warning(caplog):
    ball = gr.Mesh.of(gr.Solid("ball", (Primitive("sphere", (60, 60, 60), (30, 30)),)))
    images = [view(mesh, (0, 0, 10 + 50 * i), table=True)[0] for i, mesh in enumerate([*[TRAY] * 5, ball])]
    with caplog.at_level(logging.WARNING, "gpurange"):
        library = gr.teach({"tray": images})
    assert "scan 5 overlaps no other" in caplog.text
    assert [model.sample for model in library.objects[0].models] == [0, 5]


def test_a_symmetric_part_taught_from_a_scan_keeps_its_pose():
    y, x = np.indices((90, 90)) - 44.5

    def block(yaw, seed):
        cosine, sine = np.cos(np.radians(yaw)), np.sin(np.radians(yaw))
        inside = (abs(x * cosine + y * sine) < 25) & (abs(y * cosine - x * sine) < 15)
        heights = 12 * inside + np.random.default_rng(seed).normal(0, 0.05, x.shape)
        return gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)

    library = gr.teach({"block": [block(10, 0)]})
    for yaw in (40, 50, 60, 150, 160, 170):
        (found,) = gr.recognize(block(yaw, yaw), library)
        assert found.pose[0, 0] == pytest.approx(abs(np.cos(np.radians(yaw - 10))), abs=0.02)
        assert len(found.alternatives) == 1


def test_joined_scans_leave_no_crack_for_the_far_side_to_show_through():
    for angles in [(0, 30, 40), (0, 150, 200), (0, 270, 90)]:
        (found,) = gr.recognize(view(FIGURE, angles)[0], all_round()[1])
        assert found.mismatch < 0.0018  # 0.0021 with one pixel of overlap, and 0.0076 with none
