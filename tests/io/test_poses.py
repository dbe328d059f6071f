import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import gpurange as gr
from gpurange.cli.options import Reading

POSE = np.eye(4)
POSE[:3, :3], POSE[:3, 3] = Rotation.from_rotvec([0.3, -2.1, 0.8]).as_matrix(), (1500.25, -200, 100)


def moved(points):
    return points @ POSE[:3, :3].T + POSE[:3, 3]


def as_text(matrix, gap=" ", mark="."):
    return "\n".join(gap.join(f"{value:.9f}".replace(".", mark) for value in row) for row in matrix)


def test_each_constructor_takes_a_pose(depth, camera, points, metres, same):
    same(gr.RangeImage.from_depth(depth, camera, scale=1, pose=POSE), moved(points))
    same(gr.RangeImage.from_depth(depth / 1000, camera, scale=1000, pose=POSE), moved(points))
    same(gr.RangeImage.from_points(metres, scale=1000, pose=POSE), moved(points))
    row, col = np.mgrid[:24, :32]
    heights = gr.RangeImage.from_height(depth, pitch=(1, 2), scale=0.5, pose=POSE)
    same(heights, moved(np.dstack([col, (23 - row) * 2, depth / 2])))


def test_the_pose_follows_that_of_the_file(tmp_path, same):
    (tmp_path / "a.csv").write_text("Y\\X,10,12\n21,1,2\n20,3,4\n")
    (image,) = gr.read_all(tmp_path / "a.csv", pose=POSE)
    same(image, moved(np.array([[[10, 21, 1], [12, 21, 2]], [[10, 20, 3], [12, 20, 4]]])))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", as_text(POSE).encode()),
        ("a.txt", ("Hand-eye, cell 3\n# 2 m up\n" + as_text(POSE[:3], "\t")).encode("utf-16")),
        ("a.txt", f"T = {POSE}".encode()),
        ("a.csv", as_text(POSE, ",").encode()),
        ("a.csv", as_text(POSE, ";", ",").encode("utf-8-sig")),
        ("a.json", json.dumps(POSE.tolist()).encode()),
        ("a.json", json.dumps({"cell": [1, 2], "hand_eye": {"matrix": POSE.ravel().tolist()}}).encode()),
        ("a.npy", None),
    ],
)
def test_pose_files(name, content, tmp_path, depth, camera, points, same):
    (tmp_path / name).write_bytes(content) if content else np.save(tmp_path / name, POSE)
    np.save(tmp_path / "scan.npy", depth)
    same(gr.read(tmp_path / "scan.npy", camera, pose=tmp_path / name), moved(points), 0.01)


@pytest.mark.parametrize(
    ("pose", "cause"),
    [
        (POSE.T, "transposed"),
        (POSE * [1.01, 1.01, 1.01, 1], "scales"),
        (POSE * [1, 1, -1, 1], "mirrors"),
        (POSE * np.nan, "finite"),
        ((1, 2, 3), "4 x 4"),
        ("absent.txt", "cannot be opened"),
    ],
)
def test_what_is_not_rigid_is_refused(pose, cause, depth, camera):
    with pytest.raises(gr.InputError, match=cause):
        gr.RangeImage.from_depth(depth, camera, scale=1, pose=pose)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", as_text(np.eye(3)), "holds 9 numbers"),
        ("a.txt", "1 0 0 1,250\n0 1 0 0\n0 0 1 0", "may separate thousands"),
        ("a.json", json.dumps({"left": POSE.tolist(), "right": POSE.tolist()}), r"\(left, right\)"),
        ("a.csv", "1,0,0,(20.5)\n0,1,0,0\n0,0,1,0", "may be negative"),
        ("a.json", "[" * 5000, "cannot be read"),
        ("a.npy", "text", "cannot be read"),
    ],
)
def test_bad_pose_files_are_named(name, text, cause, tmp_path, depth, camera):
    (tmp_path / name).write_text(text)
    with pytest.raises(gr.InputError, match=rf"pose file .*{name}: .*{cause}"):
        gr.RangeImage.from_depth(depth, camera, scale=1, pose=tmp_path / name)


def test_the_command_line_takes_a_pose_file(tmp_path, depth, points, same):
    np.save(tmp_path / "scan.npy", depth)
    np.savetxt(tmp_path / "pose.txt", POSE)
    same(Reading(camera="60,62,15.5,11.25", pose=tmp_path / "pose.txt").read(tmp_path / "scan.npy"), moved(points))


def test_a_batch_stores_the_pose_and_refuses_another(tmp_path, depth, camera):
    np.save(tmp_path / "scan.npy", depth)
    np.savetxt(tmp_path / "pose.txt", POSE)
    options = {"camera": camera, "pose": tmp_path / "pose.txt", "workers": 1}
    assert gr.batch([tmp_path / "scan.npy"], tmp_path / "out", **options).errors == 0
    stored = json.loads((tmp_path / "out" / "gpurange.json").read_text())
    np.testing.assert_allclose(stored["reading"]["pose"], POSE, atol=1e-12)
    np.savetxt(tmp_path / "pose.txt", np.eye(4))
    with pytest.raises(gr.InputError, match="reading pose was"):
        gr.batch([tmp_path / "scan.npy"], tmp_path / "out", **options)
