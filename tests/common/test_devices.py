"""Choosing a device, and moving arrays to it and back."""

import logging
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import language_cases
import numpy as np
import pytest
from harness import standin, streams

import gpurange as gr
from gpurange.common import devices
from gpurange.common.devices import resolve_device
from gpurange.errors import DeviceError
from gpurange_kernels.runtime.cuda_device import CudaDevice
from gpurange_kernels.runtime.device import CPU, as_array


class Foreign:
    """Another library's tensor."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def _raising(error):
    def function(*_, **__):
        raise error

    return function


def _assert_unusable(why):
    with pytest.raises(DeviceError, match=why):
        resolve_device("cuda")
    assert resolve_device("auto") is CPU


@pytest.mark.parametrize("name", ["gpu", "CUDA", "cuda:", "cuda:-1", "cuda:one", "cpu:0", "", None, 0])
def test_a_bad_name_lists_the_good_ones(name):
    with pytest.raises(DeviceError, match=r"unknown device .*cuda:N"):
        resolve_device(name)


def test_without_cupy_the_error_names_the_extras(monkeypatch):
    monkeypatch.setattr(devices, "_gpus", devices._Gpus())
    monkeypatch.setitem(sys.modules, "cupy", None)
    _assert_unusable(r"CuPy is not installed.*\[cuda12\] or \[cuda13\]")


def test_a_broken_cupy_is_told_from_an_absent_one(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text(r"raise ImportError('\n===\nAdvice.\n\n  libcudart.so.13: not found\n===\n')")
    monkeypatch.setattr(devices, "_gpus", devices._Gpus())
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    _assert_unusable(r"CuPy does not load \(libcudart.so.13: not found\)")


def test_without_a_driver(standin_cupy, caplog):
    standin_cupy.cuda.runtime.getDeviceCount = _raising(standin.CUDARuntimeError(35, "cudaErrorInsufficientDriver"))
    _assert_unusable("NVIDIA driver.*cudaErrorInsufficientDriver")
    assert not caplog.records


def test_without_nvrtc(standin_cupy, caplog):
    standin_cupy.cuda.nvrtc.getVersion = _raising(RuntimeError('no libnvrtc.so.12\n  listdir("lib"):\n    libz.so'))
    _assert_unusable(r"NVRTC does not load \(no libnvrtc.so.12\)")
    assert caplog.text.count("GPU 0 is present but cannot be used") == 1


def test_a_gpu_that_computes_nothing_is_not_taken(standin_cupy, monkeypatch):
    monkeypatch.setattr(standin.RawKernel, "__call__", lambda *_: None)
    _assert_unusable("wrong result")


def test_an_index_past_the_last_gpu(cupy):
    count = cupy.cuda.runtime.getDeviceCount()
    with pytest.raises(DeviceError, match=f"no GPU of index {count}: CUDA sees {count}"):
        resolve_device(f"cuda:{count}")


def test_threads_share_one_device(cupy):
    def work(name):
        device = resolve_device(name)
        counts = device.full((2, 3, 4), 6, np.uint8)
        device.run(language_cases.visit, counts)
        assert (device.download(counts) == 7).all()
        return device

    with ThreadPoolExecutor(6) as pool:
        assert [device.name for device in set(pool.map(work, ["auto", "cuda", "cuda:0"] * 2))] == ["cuda:0"]
    assert resolve_device("cpu") is CPU


def test_a_second_gpu_is_used_without_staying_current(standin_cupy):
    device = resolve_device("cuda:1")
    counts = device.upload(standin_cupy.zeros((1, 2, 2), np.uint8))
    device.run(language_cases.visit, counts)
    assert (counts.device.id, standin_cupy.cuda.Device().id) == (1, 0)
    assert device.download(counts).all()


@pytest.mark.parametrize(
    ("value", "dtype"), [(0, "f4"), (-0.0, "f4"), (np.nan, "f4"), (-1, "i8"), (7, "u1"), (7, "i4"), (True, "?")]
)
def test_a_fill_has_the_cpus_bits(cupy, value, dtype):
    device = resolve_device("cuda")
    for shape in ((3, 5), (0, 5)):
        assert device.download(device.full(shape, value, dtype)).tobytes() == np.full(shape, value, dtype).tobytes()


@pytest.mark.parametrize("size", [0, 5, 100_000])
@pytest.mark.parametrize("dtype", ["<f4", ">u2"])
def test_the_source_of_an_upload_may_be_overwritten_at_once(cupy, size, dtype):
    device, values = resolve_device("cuda"), np.arange(size).astype(dtype)
    source = values.copy()
    with device.lane():
        there = device.upload(source)
        source[:] = 9
        assert np.array_equal(device.download(there), values)


def test_several_downloads_wait_once(standin_cupy):
    device, tables = resolve_device("cuda"), [np.arange(6).reshape(2, 3), np.zeros(0), np.ones(4, np.float32)]
    with device.lane():
        stream = standin_cupy.cuda.get_current_stream()
        downloads = device.download_all(*map(device.upload, tables))
        assert stream.waits == 1
        assert all(map(np.array_equal, downloads, tables))


def test_a_launch_is_planned_once_for_a_shape(standin_cupy):
    device = CudaDevice(standin_cupy, 0)
    for cols in (4, 5, 4, 5):
        counts = device.full((1, 2, cols), 0, np.uint8)
        device.run(language_cases.visit, counts)
        assert (device.download(counts) == 1).all()
    assert device._planned.cache_info().misses == 2


def test_threads_build_a_kernel_once(standin_cupy, monkeypatch):
    device, builds, compile_now = CudaDevice(standin_cupy, 0), [], standin.RawKernel.compile

    def compile_slowly(build, **options):
        builds.append(build)
        time.sleep(0.05)
        compile_now(build, **options)

    monkeypatch.setattr(standin.RawKernel, "compile", compile_slowly)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda cols: device.run(language_cases.visit, device.empty((1, 1, cols), "u1")), [1, 2, 3, 4]))
    assert len(builds) == 1


def test_a_shared_array_is_complete_for_every_lane(cupy):
    device, values = resolve_device("cuda"), np.arange(100_000)
    with device.lane():
        shared = device.upload_shared(values)
        with device.lane():
            assert np.array_equal(device.download(shared), values)


def test_a_shared_array_is_not_reused_while_a_lane_reads_it(cupy):
    device, values = resolve_device("cuda"), np.arange(1000)
    maker, reader = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with maker:
        shared = device.upload_shared(values)
    with reader:
        copied = shared.copy()
    del shared
    with maker:
        device.download(device.full(values.shape, 0, values.dtype))
    with reader:
        assert np.array_equal(device.download(copied), values)


def test_the_stand_in_notices_a_missing_wait_and_an_early_reuse(standin_cupy):
    device = resolve_device("cuda")
    plain = device.upload(np.arange(10))
    with device.lane(), pytest.raises(streams.MissingWait):
        device.download(plain)
    device.wait()
    with device.lane():
        assert plain.get(blocking=False).tolist() != list(range(10))
        del plain
    assert streams.reused_too_early.pop()


def test_an_empty_height_map_gives_no_warning(cupy):
    heights = resolve_device("cuda").full((4, 6), np.nan, np.float32)
    assert not gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1).valid.any()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_forked_child_is_told_to_spawn(cupy, name):
    resolve_device("cuda")
    if not (child := os.fork()):
        status = 1
        try:
            resolve_device(name)
        except DeviceError as error:
            status = 0 if "spawn" in str(error) and resolve_device("cpu") is CPU else 2
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert resolve_device(name).name == "cuda:0"


def test_the_cpu_needs_neither_cupy_nor_the_translator():
    script = (
        "import sys; from gpurange.common.devices import resolve_device; resolve_device('cpu');"
        "assert not {'cupy', 'numba', 'gpurange_kernels.runtime.targets.translate'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )


def test_uploads_are_contiguous_and_gpu_data_stay_put(cupy):
    device, values = resolve_device("cuda"), np.arange(12, dtype=np.float32).reshape(3, 4)
    there = device.upload(values)
    for source in (values.T, Foreign(values.T), there.T, Foreign(there.T)):
        for target in (device, CPU):
            uploaded = target.upload(source)
            assert isinstance(uploaded, target.xp.ndarray)
            assert uploaded.flags.c_contiguous
            assert (target.download(uploaded) == values.T).all()
    assert as_array(there) is there
    device.upload(Foreign(there)).fill(5)
    assert (device.download(there) == 5).all()


def test_a_launch_refuses_what_it_cannot_address(cupy):
    device = resolve_device("cuda")
    for counts in (np.zeros((2, 2, 2), np.uint8), device.full((2, 2, 4), 0, np.uint8)[..., ::2]):
        with pytest.raises(ValueError, match="argument 0 of visit must be"):
            device.run(language_cases.visit, counts)


def test_only_a_real_compile_is_announced(standin_cupy, monkeypatch, caplog):
    monkeypatch.setattr(standin, "_compiled_before", set())
    caplog.set_level(logging.WARNING)
    for _ in range(2):
        CudaDevice(standin_cupy, 0).run(language_cases.visit, standin_cupy.zeros((1, 1, 1), np.uint8))
    assert caplog.messages == ["gpurange: compiling visit for the GPU (first use only)"]
