"""The benchmark's bookkeeping, its checks and its files. No test here depends on how long anything takes."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gpurange as gr
from gpurange.benchmark import hardware, profiling
from gpurange.benchmark.measurements import Case
from gpurange.common.devices import resolve_device
from gpurange.stream.engine import EngineSettings
from gpurange.synthetic import belts
from gpurange_kernels.runtime.cuda_device import CudaDevice
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import Array, cells


@pytest.fixture
def quick_standin(standin_cupy, monkeypatch):
    """The stand-in, with the CPU's builds of the kernels: each launch of a host build would start a process."""

    def launch(_, kernel, arguments):
        CPU._launch(kernel, [argument.memory if argument.ndim else argument for argument in arguments])

    monkeypatch.setattr(CudaDevice, "_launch", launch)
    return standin_cupy


@pytest.fixture
def gpu_script(quick_standin, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    spec = importlib.util.spec_from_file_location("gpu", Path(__file__).parents[2] / "bench" / "gpu.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    return script


def test_a_profile_lists_each_call_and_leaves_no_trace():
    image, seen = belts.depth_frames((48, 64), 1).image(), []
    calls = profiling.profile(lambda: seen.append(gr.segment(image, device="cpu")), profiling.timer_for(CPU))
    assert {call.kind for call in calls} == set(profiling.KINDS)
    assert [call.kind for call in calls if call.name == "merge_frames"] == ["host"]
    images, rays = 2 * 64 * 80, 3 * 2 * 80
    assert [call.size for call in calls if call.name == "remove_spikes"] == [4 * (images + rays)]
    assert np.array_equal(seen[0].labels, gr.segment(image, device="cpu").labels)
    with pytest.raises(ZeroDivisionError):
        profiling.profile(lambda: 1 / 0, profiling.timer_for(CPU))
    assert not vars(CPU)


class Images(NamedTuple):
    depth: Array
    labels: Array


def clear_labelled(images: Images, unlabelled: Array):
    for f, y, x in cells(images.depth.shape[0], images.depth.shape[1], images.depth.shape[2]):
        if images.labels[f, y, x] != unlabelled[f]:
            images.depth[f, y, x] = 0.0


def test_the_images_inside_a_record_count_toward_a_launchs_bytes():
    images = Images(np.ones((2, 3, 5), np.float32), np.ones((2, 3, 5), np.uint8))
    [call] = profiling.profile(lambda: CPU.run(clear_labelled, images, np.zeros(2, np.uint8)), profiling.timer_for(CPU))
    assert (call.name, call.size) == ("clear_labelled", 30 * (4 + 1))


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_a_gpu_is_named_and_timed_by_its_events(real, request, monkeypatch):
    cupy = sys.modules["cupy"] if real else request.getfixturevalue("quick_standin")
    monkeypatch.setattr(cupy.cuda, "get_elapsed_time", lambda *e, read=cupy.cuda.get_elapsed_time: 0 * read(*e) + 0.5)
    *_, gpu = found = hardware.present_devices()
    assert len(found) == 1 + cupy.cuda.runtime.getDeviceCount()
    assert "CUDA driver 1" in hardware.describe(gpu)["model"]
    batch = Case(belts.depth_frames((48, 64), 2), EngineSettings(gr.Config()), gpu).time_stages(2, 0)
    on_gpu = [stage for stage in batch["stages"] if stage["kind"] != "host"]
    assert {stage["kind"] for stage in on_gpu} == {"kernel", "fill", "upload", "download"}
    assert all(stage["ms"] == pytest.approx(0.5 * stage["calls"] / 2) for stage in on_gpu)


def test_the_gpu_run_fills_its_table(gpu_script, monkeypatch, tmp_path):
    def commands(folder):
        cases = '<r><testcase name="test_cuml_finds_the_same_faces"><skipped/></testcase></r>'
        Path(folder, "tests.xml").write_text(cases)
        scripts = {"tests": "", "memcheck": f"raise SystemExit({gpu_script.FAULT})"}
        return {name: [sys.executable, "-c", script] for name, script in scripts.items()}

    monkeypatch.setattr(gpu_script, "check_commands", commands)
    plan = gpu_script.Plan((48, 64), (64, 80), frames=1, batch=2, parts=0, seconds=0, processes=None)
    gpu_script.measure(tmp_path / "gpu.json", plan)
    record = json.loads((tmp_path / "gpu.json").read_text())
    assert record["errors"] == {}
    rows = {what: (measured, passed) for what, measured, passed in gpu_script.check_rows(record)}
    assert list(rows.values()) == [
        ("identical", True), ("passed", True), ("faults found", False), ("not run", None), ("skipped", None)
    ]  # fmt: skip
    unmeasured = [name for name, *cells in gpu_script.pipeline_table(record).rows if "not measured" in cells]
    assert unmeasured == ["recognising", "inspecting"]
    assert not gpu_script.is_sound(record)
    assert all(word in gpu_script.markdown(record) for word in ("Stand-in 0", "| kernel |", "80x64"))


def test_the_sanitizers_run_where_the_toolkit_has_them(gpu_script, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    assert list(gpu_script.check_commands(tmp_path)) == ["tests"]
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "compute-sanitizer").touch(0o755)
    assert [command[2] for command in gpu_script.check_commands(tmp_path).values()][1:] == ["memcheck", "racecheck"]


def test_the_gpu_run_survives_failed_steps_and_slow_checks(gpu_script, monkeypatch, tmp_path):
    slow = [sys.executable, "-c", "import time; time.sleep(600)"]
    monkeypatch.setattr(gpu_script, "check_commands", lambda _: {"tests": slow})
    monkeypatch.setattr(resolve_device("cuda"), "_launch", lambda *_: 1 / 0)
    record = gpu_script.measure(tmp_path / "gpu.json", gpu_script.Plan((48, 64), frames=1, parts=0, checks_end=0))
    assert "ZeroDivisionError" in record["errors"]["compiling: segmenting"]
    assert record["checks"]["tests"]["verdict"] == "stopped unfinished"
    assert not any(passed for _, _, passed in gpu_script.check_rows(record))
    assert not gpu_script.is_sound(record)
