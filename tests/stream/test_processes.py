import contextlib
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pytest

import gpurange as gr
from gpurange.stream import processes
from gpurange.stream.channel import Channel
from gpurange.synthetic import belts
from gpurange.synthetic.parts import stepped_parts

PATIENCE = 120  # seconds before a wait counts as a hang
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="worker processes need Linux")


@pytest.fixture(scope="module")
def scans():
    frames = belts.depth_frames((240, 320), 3)
    return [frames.image(index) for index in range(3)]


@pytest.fixture(scope="module")
def library(scans):
    return gr.teach(dict(list(stepped_parts().items())[:2]), like=scans[0], device="cpu")


@pytest.fixture(scope="module")
def line(library, scans):
    with gr.Pipeline(library, device="cpu", inspect=True, group=True, processes=2, like=scans[0]) as line:
        yield line


def workers_of(line):
    return [runner._process for runner in line._workers._idle]


def outcome(result):
    assert result.error is None
    scene, detections = result.scene, result.detections
    arrays = scene.labels, scene.face_table, scene.boundary_table, result.structure.relation_table
    return [array.tobytes() for array in arrays], [(found.to_dict(), found.mask.tobytes()) for found in detections]


@pytest.fixture(scope="module")
def on_a_thread(library, scans):
    with gr.Pipeline(library, device="cpu", inspect=True, group=True, threads=1) as line:
        return [outcome(result) for result in line.map(scans)]


def test_the_results_are_those_of_threads(line, scans, on_a_thread):
    results = list(line.map(scans * 4))
    assert [outcome(result) for result in results] == on_a_thread * 4
    assert any(found.name for found in results[0].detections)
    np.testing.assert_array_equal(results[0].scene.normals, gr.segment(scans[0], device="cpu").normals)


def test_waiting_frames_go_to_a_process_together_though_it_runs_them_one_by_one(line, scans):
    assert line._engine.batch_size(scans) == 1
    assert line._workers._idle[0].batch_size(scans * 2) == 4


def test_results_refer_to_the_callers_scan_and_library(line, scans, library):
    result = line.process(scans[0])
    named = next(found for found in result.detections if found.name)
    assert result.scene.image is named.image is scans[0]
    assert result.structure.scene is result.scene
    assert named.overlay.mesh is library.objects[library.names.index(named.name)].models[0].mesh
    assert {id(evidence.rule) for evidence in named.evidence} <= set(map(id, library.rules))


def test_a_stages_error_is_one_frames_and_says_where_it_arose(line, scans, on_a_thread):
    broken = gr.RangeImage(scans[0].samples, "no number", scans[0].projection)
    first, second, third = line.map([scans[0], broken, scans[1]])
    assert [outcome(first), outcome(third)] == on_a_thread[:2]
    assert "in _batch" in second.error.__notes__[0]


class KillsItsReader:
    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


def test_a_killed_process_is_replaced_and_only_a_frame_that_kills_again_is_lost(scans, caplog):
    deadly = gr.RangeImage(scans[0].samples, 1.0, scans[0].projection, source=KillsItsReader())
    with gr.Pipeline(device="cpu", processes=1) as line:
        workers_of(line)[0].kill()
        lost, after = line.map([deadly, scans[1]])
        (last,) = workers_of(line)
    assert isinstance(lost.error, gr.DeviceError)
    assert "killed by signal 9" in str(lost.error)
    assert after.scene.face_table.tobytes() == gr.segment(scans[1], device="cpu").face_table.tobytes()
    assert "starting another" in caplog.text
    assert last.poll() is not None


def test_a_frame_after_a_lost_one_is_not_written_into_a_file_that_was_opened_meanwhile(scans, tmp_path):
    deadly = gr.RangeImage(scans[0].samples, 1.0, scans[0].projection, source=KillsItsReader())
    with gr.Pipeline(device="cpu", processes=1) as line, contextlib.ExitStack() as files:
        assert line.process(deadly).error is not None
        for number in range(64):  # they take the descriptors that the ended process has freed
            files.enter_context((tmp_path / str(number)).open("w+b"))
        assert line.process(scans[1]).error is None
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [0] * 64


def test_a_message_that_is_cut_short_is_the_end_of_the_channel():
    ours, theirs = multiprocessing.Pipe()
    with contextlib.closing(Channel(ours, os.memfd_create("test"))) as channel:
        with theirs:
            os.write(theirs.fileno(), (1000).to_bytes(4) + b"the first few of 1000 bytes")
        with pytest.raises(EOFError):
            channel.receive()


def test_a_scan_travels_without_its_points(scans):
    scan = gr.RangeImage(scans[0].samples, scans[0].scale, scans[0].projection)
    points, pickled = scan.points, pickle.dumps(scan)
    assert len(pickled) < 1.1 * scan.samples.nbytes
    np.testing.assert_array_equal(pickle.loads(pickled).points, points)


class SpoilsItsReadersDevice:
    def __reduce__(self):
        return exec, ("from gpurange_kernels.runtime.device import CPU; CPU.wait = lambda: 1 / 0",)


def test_a_process_whose_device_has_failed_is_replaced(scans):
    spoiling = gr.RangeImage(scans[0].samples, 1.0, scans[0].projection, source=SpoilsItsReadersDevice())
    with gr.Pipeline(device="cpu", processes=1) as line:
        lost, after = line.map([spoiling, scans[1]])
    assert "exit status 1" in str(lost.error)
    assert after.error is None


def test_processes_that_cannot_start_are_an_error(monkeypatch):
    monkeypatch.setattr(processes.sys, "executable", "/bin/false")
    with pytest.raises(gr.DeviceError, match="exit status 1"):
        gr.Pipeline(device="cpu", processes=2)


def test_a_script_needs_no_main_guard_and_its_processes_end_with_it(tmp_path):
    script = tmp_path / "line.py"
    script.write_text("""
import os, numpy as np, gpurange as gr
line = gr.Pipeline(device="cpu", processes=1)
print(len(line.process(gr.RangeImage.from_height(np.zeros((32, 32)), pitch=(1, 1), scale=1)).scene.faces), flush=True)
os._exit(0)
""")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    # The worker shares the output, so this returns only once it has ended too.
    ran = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True, timeout=PATIENCE)
    assert (ran.stdout, ran.stderr) == ("1\n", "")


@pytest.mark.gpu
def test_processes_share_a_gpu(library, scans, on_a_thread):
    import cupy

    resident = gr.RangeImage.from_depth(cupy.asarray(scans[2].samples), scans[2].projection, scale=scans[2].scale)
    with gr.Pipeline(library, device="cuda", inspect=True, group=True, processes=2) as line:
        assert [outcome(result) for result in line.map([*scans[:2], resident] * 4)] == on_a_thread * 4
