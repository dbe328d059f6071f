"""`gpurange compile` and a Pipeline's warm-up make every build that is needed later.

Builds stay for the whole test run, so what is compared is which builds are asked for: functions and argument types.
"""

import contextlib
import functools
import importlib
import inspect
import re
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pytest
from scipy import ndimage
from typer.testing import CliRunner
from workloads import WORKLOADS

import gpurange as gr
import gpurange_kernels
from gpurange.cli import app
from gpurange.stream.compiling import JOBS
from gpurange.synthetic import belts, examples, parts
from gpurange_kernels.runtime import log
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.targets.cpu_compiler import _as_writable
from gpurange_kernels.runtime.targets.lowering import parallel_loop
from gpurange_kernels.runtime.targets.source import syntax_tree

SHAPE = (150, 200)


@contextlib.contextmanager
def builds_asked_for():
    builds = set()

    def noting(method):
        def call(function, *arguments, **options):
            values = arguments[0] if method.__name__ == "_launch" else [*arguments, *options.values()]
            types = ", ".join(str(_as_writable(numba.typeof(value))) for value in values)
            builds.add((f"{function.__module__}.{function.__name__}", types))
            return method(function, *arguments, **options)

        return call

    with (
        mock.patch.object(CPU, "_launch", noting(CPU._launch)),
        mock.patch.object(CPU, "run_host", noting(CPU.run_host)),
    ):
        yield builds


def assert_among(builds, made):
    missing = "\n".join(f"{name}({types})" for name, types in sorted(builds - made))
    assert not missing, f"add a job to stream/compiling.py or a scan to Engine.warm_up, or pass usual types:\n{missing}"


@pytest.fixture(scope="module")
def compiled():
    with builds_asked_for() as builds:
        done = CliRunner().invoke(app, ["compile", "--device", "cpu"], catch_exceptions=False)
    assert (done.exit_code, done.stdout[:12]) == (0, "Ready on cpu")
    return builds


def _kernels_and_host_stages():
    for package in (gr, gpurange_kernels):
        root = Path(package.__file__).parent
        for path in root.rglob("*.py"):
            name = ".".join([root.name, *path.relative_to(root).with_suffix("").parts])
            if name.startswith("gpurange_kernels.runtime"):
                continue
            yield from (f"{name}.{stage}" for stage in re.findall(r"^@host\ndef (\w+)", path.read_text(), re.MULTILINE))
            if package is gpurange_kernels:
                functions = inspect.getmembers(importlib.import_module(name), inspect.isfunction)
                own = [function for _, function in functions if function.__module__ == name]
                own = [function for function in own if not hasattr(function, "__wrapped__")]
                yield from (f"{name}.{kernel.__name__}" for kernel in own if parallel_loop(syntax_tree(kernel)))


def test_compile_reaches_every_kernel_and_host_stage(compiled):
    unreached = sorted(set(_kernels_and_host_stages()) ^ {name for name, _ in compiled})
    assert not unreached, f"add a job to stream/compiling.py for {unreached}"


@functools.cache
def _varied_scans():
    """Parts on a belt in many forms, and scans with nothing in them."""
    frames = belts.depth_frames(SHAPE, 2)
    camera, counts, scale = frames.sensor.projection, frames.frames[0], frames.sensor.step
    frozen = (counts * scale).astype(np.float32)
    frozen.flags.writeable = False
    lens = gr.Pinhole(camera.fx, camera.fy, camera.cx, camera.cy, distortion=(-0.1, 0.01, 0, 0, 0))
    points = frames.image(1).points
    sparse = np.where(np.random.default_rng(0).random(SHAPE) < 0.6, 0, counts)
    return [
        frames.image(0),
        gr.RangeImage(frozen, 1.0, camera),
        gr.RangeImage.from_depth(np.asfortranarray(counts).astype(">i4"), lens, scale=scale),
        gr.RangeImage.from_depth(counts, lens, scale=scale),
        gr.RangeImage.from_depth(sparse, camera, scale=scale),
        gr.RangeImage.from_depth(ndimage.zoom(frozen, 2, order=1), gr.Pinhole(375, 375, 200, 150), scale=1),
        gr.RangeImage.from_depth(counts[:, 20:21], gr.Pinhole(200, 200, 0, 75), scale=scale),
        gr.RangeImage.from_depth(np.zeros(SHAPE, "u2"), camera, scale=1),
        gr.RangeImage.from_points(points, scale=1),
        gr.RangeImage.from_points(points * (1 + 0.02 * np.sin(np.arange(SHAPE[1]) / 9)[:, None] * [1, 0, 0]), scale=1),
        belts.height_map((200, 260)).image(),
        gr.RangeImage.from_height(np.zeros((1, 1)), pitch=(1, 1), scale=1),
        examples.scan(examples.solid("engine"), seed=3, device="cpu").image,
    ]


@functools.cache
def _library(kind):
    if kind == "rules":
        return gr.Library.load(examples.RULES)
    chosen = {name: parts.stepped_parts()[name] for name in ("part-0", "part-4")}
    return gr.teach(chosen, like=_varied_scans()[0], device="cpu")


@pytest.mark.parametrize(
    ("library", "options"),
    [(None, {"config": gr.Config.hoffman()}), (None, {"group": True}), ("rules", {}), ("taught", {})],
)
def test_a_pipeline_has_compiled_all_that_it_needs(compiled, library, options):
    scans, library = _varied_scans(), library and _library(library)
    with builds_asked_for() as at_start:
        line = gr.Pipeline(library, device="cpu", batch=4, **options)
    with line, builds_asked_for() as later:
        assert [result.error for result in line.map(scans)] == [None] * len(scans)
    assert_among(later, at_start)
    assert_among(at_start, compiled)


def test_so_has_one_with_a_background():
    camera = belts.standard_camera(SHAPE)
    empty = camera.scan(np.full(SHAPE, 740.0), np.random.default_rng(0))
    scans, library = _varied_scans()[:2], _library("taught")
    with builds_asked_for() as at_start:
        line = gr.Pipeline(library, device="cpu", background=empty)
    with line, builds_asked_for() as later:
        assert all(result.detections for result in line.map(scans))
    assert_among(later, at_start)


def test_no_command_or_workload_needs_more(compiled, tmp_path):
    scan, library = str(tmp_path / "cup.png"), str(tmp_path / "parts.grlib")
    outputs = ["-o", str(tmp_path), "--report", str(tmp_path / "page.html")]
    commands = [
        ["render", "cup", "-o", scan],
        ["info", scan],
        ["segment", scan, *outputs],
        ["recognize", scan, "--library", "examples", *outputs],
        ["teach", str(examples.RULES.parent / "solids" / "wedge.toml"), "-o", library],
        ["recognize", scan, "--library", library, "--background", scan, *outputs],
        ["group", scan, "--model", str(tmp_path / "model.glb"), *outputs],
    ]
    with builds_asked_for() as builds:
        for command in commands:
            done = CliRunner().invoke(app, [*command, "--device", "cpu"], catch_exceptions=False)
            assert done.exit_code == 0, done.stderr
        for workload in WORKLOADS.values():
            workload("cpu")
    assert_among(builds, compiled)


def test_compile_fails_if_it_can_keep_nothing():
    log.say_that_nothing_is_kept.cache_clear()
    with mock.patch.dict(JOBS, segmenting=lambda _: log.say_that_nothing_is_kept("NUMBA_CACHE_DIR")):
        done = CliRunner().invoke(app, ["compile", "--device", "cpu"])
    assert done.exit_code == 2
    assert "cannot be saved; set NUMBA_CACHE_DIR" in done.stderr
