import functools
import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import standin

import gpurange as gr
from gpurange.stream import engine
from gpurange.synthetic import examples

PATIENCE = 60  # seconds before a wait counts as a hang


@pytest.fixture(scope="module")
def frames(box_depth, camera):
    shapes = [(48, 64), (48, 64), (40, 52), (48, 64)] * 6
    return [gr.RangeImage.from_depth(box_depth(seed, shape), camera, scale=1) for seed, shape in enumerate(shapes)]


@pytest.fixture(scope="module")
def alone(frames):
    return [outcome(gr.segment(frame, device="cpu")) for frame in frames]


@pytest.fixture
def batches(monkeypatch):
    """Records each batch's size, and calls `before` with its images."""

    def watched(images, **options):
        watched.sizes.append(len(images))
        watched.before(images)
        return gr.segment_all(images, **options)

    def install(before=lambda images: None):
        watched.sizes, watched.before = [], before
        monkeypatch.setattr(engine, "segment_all", watched)
        return watched.sizes

    return install


def outcome(scene):
    return scene.labels.tobytes(), scene.face_table.tobytes(), scene.boundary_table.tobytes()


def submit_while_held(line, frames, batches, before=lambda images: None):
    """The first frame keeps the only thread busy until all the others wait."""
    busy, go = threading.Event(), threading.Event()
    sizes = batches(lambda images: (busy.set(), go.wait(PATIENCE), before(images)))
    futures = [line.submit(frames[0])]
    assert busy.wait(PATIENCE)
    futures += [line.submit(frame) for frame in frames[1:]]
    go.set()
    return [future.result(PATIENCE) for future in futures], sizes


@pytest.mark.parametrize(("threads", "batch"), [(1, 1), (2, 1), (1, 8), (2, 8)])
def test_results_are_in_order_and_as_if_alone(frames, alone, threads, batch):
    with gr.Pipeline(device="cpu", threads=threads, batch=batch) as line:
        results = list(line.map(frames))
    assert [result.id for result in results] == list(range(len(frames)))
    assert [outcome(result.scene) for result in results] == alone


def test_a_slow_frame_keeps_its_place_while_the_next_overtakes_it(frames, batches):
    overtaken = threading.Event()

    def hold_the_first(images):
        if images[0] is frames[2]:  # so the other thread has finished the second
            overtaken.set()
        if images[0] is frames[0]:
            assert overtaken.wait(PATIENCE)

    with gr.Pipeline(device="cpu", threads=2, batch=1) as line:
        batches(hold_the_first)
        results = list(line.map(zip("abc", frames, strict=False)))
    assert [result.error for result in results] == [None] * 3
    assert [(result.id, result.scene.image) for result in results] == list(zip("abc", frames, strict=False))


def test_what_is_waiting_goes_in_one_batch(frames, alone, batches):
    with gr.Pipeline(device="cpu", threads=1, batch=8) as line:
        results, sizes = submit_while_held(line, frames[:12], batches)
    assert sizes == [1, 8, 3]
    assert [outcome(result.scene) for result in results] == alone[:12]


def test_a_lone_frame_is_not_held_back_for_the_next(frames):
    answered = threading.Semaphore(0)

    def camera():
        for frame in frames[:3]:
            yield frame
            assert answered.acquire(timeout=PATIENCE)

    with gr.Pipeline(device="cpu", batch=8) as line:
        assert len([answered.release() for _ in line.map(camera())]) == 3


def test_an_endless_source_is_read_only_a_queue_ahead(frames):
    taken = itertools.count()
    with gr.Pipeline(device="cpu", threads=2, queue=5) as line:
        results = line.map(frames[next(taken) % 4] for _ in itertools.count())
        assert [next(results).id for _ in range(10)] == list(range(10))
        for frame in frames:  # time enough for a reader with no bound to run off
            line.process(frame)
        results.close()
    assert next(taken) <= 10 + 5


def test_submit_waits_for_room(frames, batches):
    go = threading.Event()
    with gr.Pipeline(device="cpu", threads=1, queue=2) as line, ThreadPoolExecutor(1) as other:
        batches(lambda images: go.wait(PATIENCE))
        line.submit(frames[0]), line.submit(frames[1])
        third = other.submit(line.submit, frames[2], "third")
        with pytest.raises(TimeoutError):
            third.result(0.2)
        go.set()
        assert third.result(PATIENCE).result(PATIENCE).id == "third"


def test_bad_frames_cost_only_themselves(frames, alone, batches):
    def stumble(images):
        if frames[3] in images:
            raise ZeroDivisionError("a fault in a stage")

    with gr.Pipeline(device="cpu", threads=1, batch=8) as line:
        results, _ = submit_while_held(line, [*frames[:6], None, np.zeros((4, 4))], batches, stumble)
    assert [type(result.error) for result in results if result.error] == [ZeroDivisionError, *[gr.InputError] * 2]
    assert [outcome(result.scene) for result in results if result.scene] == alone[:3] + alone[4:6]


def test_a_failing_source_raises_after_its_results(frames):
    def camera():
        yield from frames[:3]
        raise ConnectionError("unplugged")

    seen = []
    with gr.Pipeline(device="cpu") as line, pytest.raises(ConnectionError, match="unplugged"):
        seen.extend(result.id for result in line.map(camera()))
    assert seen == [0, 1, 2]


@pytest.mark.parametrize("converted", [True, False])
def test_the_camera_may_overwrite_its_buffer(box_depth, camera, converted):
    def convert(depth):
        return gr.RangeImage.from_depth(depth, camera, scale=1)

    def grab():
        buffer = np.zeros((48, 64), "u2")
        for seed in range(12):
            buffer[:] = box_depth(seed)
            yield buffer if converted else convert(buffer)
            buffer[:] = 0
        yield np.zeros((48, 64, 3), "u1")

    with gr.Pipeline(device="cpu", convert=convert) as line:
        *results, colour = line.map(grab())
    assert [outcome(r.scene) for r in results] == [outcome(gr.segment(convert(box_depth(s)))) for s in range(12)]
    assert "colour" in str(colour.error)


def test_it_recognises_and_groups_as_the_functions_do():
    library = gr.Library.load(examples.RULES)
    scans = [examples.scan(examples.solid(name), 1).image for name in ("cup", "wedge", "cross")]
    with gr.Pipeline(library=library, group=True, like=scans[0]) as line:
        assert line.latency().frames == 0
        results = list(line.map(scans))
    for scan, result in zip(scans, results, strict=True):
        assert [d.to_dict() for d in result.detections] == [d.to_dict() for d in gr.recognize(scan, library)]
        assert result.structure.relation_table.tobytes() == gr.group(scan).relation_table.tobytes()
        assert result.structure.scene is result.scene
        assert result.detections


def test_a_background_of_another_size_is_that_frames_error(frames, camera):
    belt = gr.RangeImage.from_depth(np.full((48, 64), 600, "u2"), camera, scale=1)
    with gr.Pipeline(device="cpu", background=belt) as line:
        fitting, other = line.map(frames[1:3])
    assert (fitting.scene.foreground == gr.segment(frames[1], background=belt).foreground).all()
    assert not fitting.scene.foreground.all()
    assert "background" in str(other.error)


def test_a_result_keeps_no_working_images_but_can_give_them(box_depth, camera):
    frame = gr.RangeImage.from_depth(box_depth(0, (200, 200)), camera, scale=1)
    with gr.Pipeline(device="cpu", threads=1, like=frame) as line:
        tracemalloc.start()
        results = list(line.map([frame] * 10))
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < 10 * 1.5 * results[0].scene.labels.nbytes
    np.testing.assert_array_equal(results[0].scene.normals, gr.segment(frame).normals)


def test_a_result_keeps_more_faces_than_a_byte_can_number():
    y, x = np.indices((17 * 12, 17 * 12)) // 12
    heights = 10.0 * ((x + y) % 2) + 30 * (y % 2) + np.random.default_rng(0).normal(0, 0.05, x.shape)
    studs = gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)
    with gr.Pipeline(device="cpu", threads=1) as line:
        scene = line.process(studs).scene
    assert scene.labels.max() > 255
    assert outcome(scene) == outcome(gr.segment(studs, device="cpu"))


def test_ctrl_c_during_process_leaves_the_pipeline_usable(frames, alone, batches):
    def interrupt(images):
        if images[0] is frames[0]:
            assert threading.current_thread() is threading.main_thread()
            raise KeyboardInterrupt

    with gr.Pipeline(device="cpu", threads=1, queue=1) as line:
        batches(interrupt)
        with pytest.raises(KeyboardInterrupt):
            line.process(frames[0])
        assert outcome(line.submit(frames[1]).result(PATIENCE).scene) == alone[1]


def test_memory_is_flat_over_frames_of_varying_size(camera):
    """bench/line.py does the same with 100,000. With a queue of one, the frames in hand hardly count."""
    random, held = np.random.default_rng(0), []
    depths = (np.full(random.integers(8, 40, 2), 600, "u2") if n % 9 else None for n in range(1500))
    convert = functools.partial(gr.RangeImage.from_depth, camera=camera, scale=1)
    with gr.Pipeline(device="cpu", convert=convert, threads=1, queue=1) as line:
        tracemalloc.start()
        for result in line.map(depths):
            assert (result.error is None) == (result.id % 9 > 0)
            if result.id % 100 == 99:
                line.latency(reset=True)
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert min(held[-5:]) - min(held[:5]) < 120_000  # the bounded caches fill by about 40,000


def test_latency_percentiles_are_those_of_the_results(frames):
    with gr.Pipeline(device="cpu") as line:
        assert np.isnan(line.latency().p99)
        times = [result.latency for result in line.map(frames)]
        assert line.latency(reset=True) == pytest.approx((len(frames), *np.percentile(times, (50, 90, 99, 100))))
        assert min(times) > 0
        assert line.latency().frames == 0


def test_several_threads_share_a_pipeline_or_call_segment(frames, alone):
    with gr.Pipeline(device="cpu", queue=3) as line, ThreadPoolExecutor(6) as pool:
        ways = [lambda: [r.scene for r in line.map(frames)], lambda: [gr.segment(f, device="cpu") for f in frames]]
        for future in [pool.submit(way) for way in ways * 3]:
            assert [outcome(scene) for scene in future.result(PATIENCE)] == alone


def in_a_fork(check):
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(PATIENCE)
            status = 0 if check() else 2
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_pipeline_works_on_both_sides_of_a_fork(frames, alone):
    with gr.Pipeline(device="cpu") as line:

        def same():
            return [outcome(r.scene) for r in line.map(frames)] == [
                outcome(gr.segment(f, device="cpu")) for f in frames
            ]

        assert same()
        assert in_a_fork(lambda: same() and line.close() is None) == 0
        assert [outcome(result.scene) for result in line.map(frames)] == alone


def test_closing_finishes_what_was_taken_and_ends_the_threads(frames):
    before = set(threading.enumerate())
    with gr.Pipeline(device="cpu") as line:
        futures = [line.submit(frame) for frame in frames]
    assert all(future.done() and future.result().scene for future in futures)
    assert not set(threading.enumerate()) - before
    with pytest.raises(gr.InputError, match="closed"):
        line.process(frames[0])
    forgotten = gr.Pipeline(device="cpu")
    threads = set(threading.enumerate()) - before
    del forgotten
    gc.collect()
    assert {thread.join(PATIENCE) or thread.is_alive() for thread in threads} == {False}


@pytest.mark.parametrize(
    "bad",
    [
        {"threads": 0},
        {"processes": 0},
        {"processes": 2, "threads": 2},
        {"batch": 1.5},
        {"queue": -1},
        {"library": "a.toml"},
        {"config": {}},
        {"convert": 3},
    ],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(gr.InputError, match=next(iter(bad))):
        gr.Pipeline(**bad)


def test_running_out_of_memory_shrinks_the_batch_for_good(frames, alone, batches, caplog):
    def too_many(images):
        if len(images) > 2:
            raise MemoryError("Out of memory allocating 1 bytes")

    with gr.Pipeline(device="cpu", threads=1, batch=8, queue=24) as line:
        results, sizes = submit_while_held(line, frames, batches, too_many)
    assert [outcome(result.scene) for result in results] == alone
    assert sizes[:2] == [1, 8]
    assert max(sizes[-6:]) <= 2
    assert "batches shrink" in caplog.text


class TestOnCuda:
    @pytest.fixture(autouse=True)
    def _no_warm_up(self, monkeypatch, request):
        if "standin_cupy" in request.fixturenames or "host" in request.node.name:  # its kernels are slow
            monkeypatch.setattr(engine.Engine, "warm_up", lambda _: None)

    def test_the_results_are_the_cpus(self, cupy, frames, alone):
        resident = gr.RangeImage.from_depth(cupy.asarray(frames[1].samples), frames[1].projection, scale=1)
        with gr.Pipeline(device="cuda", threads=2) as line:
            results = list(line.map([frames[0], resident, frames[2]]))
        assert [outcome(result.scene) for result in results] == alone[:3]
        assert all(result.scene._compact_labels.flags.owndata for result in results)

    def test_each_thread_has_a_stream_and_pinned_buffers(self, standin_cupy, frames, batches):
        together, streams, pinned = threading.Barrier(2), [], []
        standin_cupy.cuda.alloc_pinned_memory = lambda size: pinned.append(size) or standin.PinnedMemory(size)
        with gr.Pipeline(device="cuda:1", threads=2, batch=1) as line:
            batches(lambda images: (streams.append(standin.get_current_stream()), together.wait(PATIENCE)))
            assert not any(result.error for result in line.map(frames[:4]))
        assert [(stream.device_id, stream.non_blocking) for stream in set(streams)] == [(1, True)] * 2
        assert pinned.count(48 * 64) >= 3  # a byte a label

    @pytest.mark.parametrize("job", ["segment", "recognize"])
    def test_labels_cross_the_bus_once_and_in_one_byte_a_pixel(self, standin_cupy, frames, job):
        pinned, labels = [], gr.segment(frames[0], device="cpu").labels
        standin_cupy.cuda.alloc_pinned_memory = lambda size: pinned.append(size) or standin.PinnedMemory(size)
        scene = gr.segment(frames[0], device="cuda")
        if job == "recognize":
            gr.recognize(scene, gr.Library.load(examples.RULES), device="cuda")
        np.testing.assert_array_equal(scene.labels, labels, strict=True)
        assert (pinned.count(labels.size), pinned.count(labels.nbytes)) == (1, 0)

    def test_a_frame_that_does_not_fit_is_an_error_and_not_the_cpus(self, standin_cupy, frames):
        def full(*_):
            raise MemoryError("Out of memory allocating 1 bytes")

        with gr.Pipeline(device="auto") as line:
            standin_cupy.empty = full
            error = line.process(frames[0]).error
        assert isinstance(error, gr.DeviceError)
        assert "cuda:0 is out of memory" in str(error)

    @pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
    @pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
    def test_a_forked_child_is_told_to_spawn(self, cupy, frames):
        with gr.Pipeline(device="cuda") as line:

            def refused():
                with pytest.raises(gr.DeviceError, match="spawn"):
                    line.process(frames[0])
                return True

            assert in_a_fork(refused) == 0


def run_in_a_new_process(program):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)


def test_nothing_is_compiled_or_loaded_after_it_is_made():
    program = """
import numba.core.event, gpurange as gr
from gpurange.synthetic import examples
scans = [examples.scan(examples.solid(name), 1).image for name in examples.PARTS + examples.STRANGERS]
with gr.Pipeline(gr.Library.load(examples.RULES), group=True, device="cpu") as line:
    with numba.core.event.install_recorder("numba:compiler_lock") as compiling:
        assert all(result.detections for result in line.map(scans))
assert not compiling.buffer
"""
    run_in_a_new_process(program)


@pytest.mark.skipif(sys.platform != "linux", reason="it counts Linux's page faults")
def test_a_warm_pipeline_touches_no_new_memory():
    """In a new process: once a large block has been freed, glibc keeps its heap and hides the lack of a pool."""
    program = """
import resource, numpy as np, gpurange as gr
depth = np.random.default_rng(0).normal(2000, 2, (480, 640)).astype("u2")
frame = gr.RangeImage.from_depth(depth, gr.Pinhole(525, 525, 320, 240), scale=1)
with gr.Pipeline(device="cpu", threads=1, like=frame) as line:
    faults = []
    for _ in range(11):
        assert line.process(frame).error is None
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
assert np.median(np.diff(faults)) < 100, faults  # one image has 300 pages
"""
    run_in_a_new_process(program)


def test_map_refuses_a_lone_frame(box_depth, camera):
    with gr.Pipeline(device="cpu", threads=1) as line:
        for lone in (gr.RangeImage.from_depth(box_depth(0), camera, scale=1), "scan.png"):
            with pytest.raises(gr.InputError, match="use process"):
                next(line.map(lone))
