"""Each feature through each interface, at five sizes, on the CPU and one thread, beside others' ways to do the same.

    make bench ARGS='-k "640x480 and not batch"'

Functions and Pipelines start from the sensor's uint16 array. Commands and batches start from files, in new processes.
"""

import itertools
import math
import subprocess
import sys

import cv2
import numpy as np
import pytest
from segmentation import opencv

import gpurange as gr
from gpurange.benchmark import scenes
from gpurange.io.writing import scan_files, write_files

FEATURES = ("segment", "recognize", "group")
FUNCTIONS = {
    "segment": lambda image, _: gr.segment(image, device="cpu").face_table,
    "recognize": lambda image, library: gr.recognize(image, library, device="cpu"),
    "group": lambda image, _: gr.group(image, device="cpu").relations,
}
BATCH_PIXELS, MOST_FILES = 1 << 25, 200
cv2.setNumThreads(1)


@pytest.fixture(scope="session")
def library(vga):
    return teach(vga)


@pytest.fixture(scope="session")
def library_file(library, tmp_path_factory):
    library.save(path := tmp_path_factory.mktemp("library") / "parts.grlib")
    return path


@pytest.fixture(scope="session")
def scan_file(stream, tmp_path_factory):
    write_files(scan_files(stream.image(), path := tmp_path_factory.mktemp("scan") / "scan.png"))
    return path


def teach(like):
    return gr.teach(scenes.parts(), like=like.image(), device="cpu")


def needed(feature, request, name="library"):
    return request.getfixturevalue(name) if feature == "recognize" else None


def command(*arguments):
    subprocess.run([sys.executable, "-m", "gpurange", *map(str, arguments)], check=True, capture_output=True)


@pytest.mark.parametrize("feature", FEATURES)
def test_function(timed, stream, feature, request):
    frames, library = itertools.cycle(stream.frames), needed(feature, request)
    assert len(timed(f"{feature}, {stream.name}", lambda: FUNCTIONS[feature](stream.convert(next(frames)), library)))


@pytest.mark.parametrize("feature", FEATURES)
def test_pipeline(timed, stream, feature, request):
    frames, settings = itertools.cycle(stream.frames), {"group": feature == "group", "convert": stream.convert}
    with gr.Pipeline(needed(feature, request), device="cpu", threads=1, **settings) as line:
        assert timed(f"{feature}, {stream.name}", lambda: line.process(next(frames))).error is None


@pytest.mark.parametrize("feature", FEATURES)
def test_command(benchmark, stream, scan_file, feature, request):
    benchmark.group, library = f"{feature}, {stream.name}", needed(feature, request, "library_file")
    arguments = feature, scan_file, "--device=cpu", *(["--library", library] if library else [])
    benchmark.pedantic(command, arguments, rounds=2)  # the first may compile


@pytest.mark.parametrize("feature", FEATURES)
def test_batch(benchmark, stream, scan_file, feature, request, tmp_path):
    """With its worker's start. bench/archive.py measures the rate once started."""
    count = min(BATCH_PIXELS // math.prod(stream.frames[0].shape), MOST_FILES)
    (folder := tmp_path / "scans").mkdir()
    for number, suffix in itertools.product(range(count), ("png", "png.json")):
        (folder / f"{number}.{suffix}").hardlink_to(scan_file.with_name(f"scan.{suffix}"))
    benchmark.group = f"batch of {count} files, {stream.name}"
    settings = {"library": needed(feature, request, "library_file"), "group": feature == "group", "device": "cpu"}
    summary = benchmark.pedantic(gr.batch, (folder, tmp_path / "results"), settings | {"workers": 1})
    assert (summary.errors, summary.finished) == (0, count)


@pytest.mark.parametrize("clustering", ["global", "kmeans"])
def test_other_strategies(timed, depths, clustering):
    """ "kmeans" is the same method as "global", with scikit-learn's clustering in place of ours."""
    if depths.frames[0].size > 1 << 20 and clustering == "kmeans":
        pytest.skip("the clustering, in which the two differ, takes the same time at any size")
    config = gr.Config(clustering=clustering)
    timed(f"segment, {depths.name}", lambda: gr.segment(depths.image(), config=config, device="cpu"))


def test_opencv_planes(timed, depths):
    camera, frames = depths.image().projection, [np.rint(scenes.SCALE * f).astype(np.uint16) for f in depths.frames]
    find_planes, millimetres = (
        opencv((camera.fx, camera.fy, camera.cx, camera.cy), frames[0].shape),
        itertools.cycle(frames),
    )
    timed(f"segment, {depths.name}", lambda: find_planes(next(millimetres)))


def test_open3d_planar_patches(benchmark, depths):
    """It takes seconds a frame, so it runs once, and not on the largest."""
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    if depths.frames[0].size > 1 << 20:
        pytest.skip("too slow at this size")
    benchmark.group, points = f"segment, {depths.name}", depths.image().points.reshape(-1, 3)

    def planes():
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        cloud.estimate_normals()
        return cloud.detect_planar_patches()

    assert benchmark.pedantic(planes)


@pytest.mark.parametrize("kind", ["belt", "noise", "checkerboard"])
def test_awkward_scans(timed, vga, kind):
    random, (row, col) = np.random.default_rng(0), np.indices(vga.frames[0].shape)
    steps = 3000 + 200 * ((row // 4 + col // 4) % 2) + random.normal(0, 2, row.shape)
    depth = {"belt": vga.frames[0], "noise": random.uniform(2000, 4000, row.shape), "checkerboard": steps}[kind]
    timed("segment, awkward scans", gr.segment, vga.convert(depth.astype(np.uint16)), device="cpu")


def test_render(timed, depths):
    part, camera, shape = scenes.parts()["part-4"], depths.image().projection, depths.frames[0].shape
    pose = gr.random_view(part, camera, shape)
    timed("render", gr.render, part, pose, camera, shape, noise=0.5, device="cpu")


def test_teach(benchmark, vga, library):
    """`library` has compiled it."""
    benchmark.group = "teach ten parts"
    assert benchmark.pedantic(teach, (vga,)).names == library.names


def test_help(timed):
    timed("--help", command, "--help")


def test_first_command_ever(benchmark, vga, tmp_path, monkeypatch):
    benchmark.group = "segment, with nothing compiled"
    write_files(scan_files(vga.image(), tmp_path / "scan.png"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    benchmark.pedantic(command, ("segment", tmp_path / "scan.png", "--device=cpu"))
