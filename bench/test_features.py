"""Each feature through each interface, at five sizes, on the CPU and one thread, beside others' ways to do the same.

    make bench ARGS='-k "640x480 and not batch"'

Functions and Pipelines start from the sensor's uint16 array. Commands and batches start from files, in new processes.
"""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
from opencv_planes import plane_finder, whole_millimetres

import gpurange as gr
from gpurange.io.writing import scan_files, write_files
from gpurange.synthetic.parts import stepped_parts
from gpurange.synthetic.patterns import checkerboard

FEATURES = ("segment", "recognize", "group")
FUNCTIONS = {
    "segment": lambda image, _: gr.segment(image, device="cpu").face_table,
    "recognize": lambda image, library: gr.recognize(image, library, device="cpu"),
    "group": lambda image, _: gr.group(image, device="cpu").relations,
}
BATCH_PIXELS, MOST_FILES = 1 << 25, 200


@pytest.fixture(scope="session")
def library(vga):
    return teach(vga)


@pytest.fixture(scope="session")
def library_file(library, tmp_path_factory):
    library.save(path := tmp_path_factory.mktemp("library") / "parts.grlib")
    return path


@pytest.fixture(scope="session")
def scan_file(inputs, tmp_path_factory):
    write_files(scan_files(inputs.image(), path := tmp_path_factory.mktemp("scan") / "scan.png"))
    return path


def teach(like):
    return gr.teach(stepped_parts(), like=like.image(), device="cpu")


def needed(feature, request, name="library"):
    return request.getfixturevalue(name) if feature == "recognize" else None


def command(*arguments):
    subprocess.run([sys.executable, "-m", "gpurange", *map(str, arguments)], check=True, capture_output=True)


@pytest.mark.parametrize("feature", FEATURES)
def test_function(timed, inputs, feature, request):
    frames, library = itertools.cycle(inputs.frames), needed(feature, request)
    assert len(timed(f"{feature}, {inputs.name}", lambda: FUNCTIONS[feature](inputs.convert(next(frames)), library)))


@pytest.mark.parametrize("feature", FEATURES)
def test_pipeline(timed, inputs, feature, request):
    frames, settings = itertools.cycle(inputs.frames), {"group": feature == "group", "convert": inputs.convert}
    with gr.Pipeline(needed(feature, request), device="cpu", threads=1, **settings) as line:
        assert timed(f"{feature}, {inputs.name}", lambda: line.process(next(frames))).error is None


@pytest.mark.parametrize("feature", FEATURES)
def test_command(timed, inputs, scan_file, feature, request):
    library = needed(feature, request, "library_file")
    arguments = feature, scan_file, "--device=cpu", *(["--library", library] if library else [])
    timed(f"{feature}, {inputs.name}", command, *arguments)


@pytest.mark.parametrize("feature", FEATURES)
def test_batch(timed_once, inputs, scan_file, feature, request, tmp_path):
    """With its worker's start. bench/archive.py measures the rate once started."""
    count = min(BATCH_PIXELS // math.prod(inputs.frames[0].shape), MOST_FILES)
    (folder := tmp_path / "scans").mkdir()
    for number, suffix in itertools.product(range(count), ("png", "png.json")):
        (folder / f"{number}.{suffix}").hardlink_to(scan_file.with_name(f"scan.{suffix}"))
    group = f"batch of {count} files, {inputs.name}"
    settings = {"library": needed(feature, request, "library_file"), "group": feature == "group", "device": "cpu"}
    summary = timed_once(group, gr.batch, folder, tmp_path / "results", workers=1, **settings)
    assert (summary.errors, summary.finished) == (0, count)


@pytest.mark.parametrize("clustering", ["global", "kmeans"])
def test_other_strategies(timed, depths, clustering):
    """ "kmeans" is the same method as "global", with scikit-learn's clustering in place of ours."""
    if depths.frames[0].size > 1 << 20 and clustering == "kmeans":
        pytest.skip("the clustering, in which the two differ, takes the same time at any size")
    config = gr.Config(clustering=clustering)
    timed(f"segment, {depths.name}", lambda: gr.segment(depths.image(), config=config, device="cpu"))


def test_opencv_planes(timed, depths):
    find_planes = plane_finder(depths.sensor.projection, depths.sensor.shape)
    millimetres = itertools.cycle([whole_millimetres(frame, depths.sensor.step) for frame in depths.frames])
    timed(f"segment, {depths.name}", lambda: find_planes(next(millimetres)))


def test_open3d_planar_patches(timed_once, depths):
    """It takes seconds a frame, so it runs once, and not on the largest."""
    open3d = pytest.importorskip("open3d", exc_type=ImportError)
    if depths.frames[0].size > 1 << 20:
        pytest.skip("too slow at this size")
    points = depths.image().points.reshape(-1, 3)

    def planes():
        cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
        cloud.estimate_normals()
        return cloud.detect_planar_patches()

    assert timed_once(f"segment, {depths.name}", planes)


@pytest.mark.parametrize("kind", ["belt", "noise", "checkerboard"])
def test_awkward_scans(timed, vga, kind):
    random, sensor = np.random.default_rng(0), vga.sensor
    images = {
        "belt": vga.image(),
        "noise": sensor.scan(random.uniform(500, 1000, sensor.shape), random),
        "checkerboard": sensor.scan(750 + checkerboard(sensor.shape, side=4, height=50), random),
    }
    timed("segment, awkward scans", gr.segment, images[kind], device="cpu")


def test_render(timed, depths):
    part, camera, shape = stepped_parts()["part-4"], depths.sensor.projection, depths.sensor.shape
    pose = gr.random_view(part, camera, shape)
    timed("render", gr.render, part, pose, camera, shape, noise=0.5, device="cpu")


def test_teach(timed_once, vga, library):
    """`library` has compiled it."""
    assert timed_once("teach ten parts", teach, vga).names == library.names


def test_help(timed):
    timed("--help", command, "--help")


def test_first_command_ever(timed_once, vga, tmp_path, monkeypatch):
    write_files(scan_files(vga.image(), tmp_path / "scan.png"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    timed_once("segment, with nothing compiled", command, "segment", tmp_path / "scan.png", "--device=cpu")
