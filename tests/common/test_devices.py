"""Choosing a device, and moving arrays to it and back."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import language_cases
import numpy as np
import pytest
from harness import standin

from gpurange.common import devices
from gpurange.common.devices import resolve_device
from gpurange.errors import DeviceError
from gpurange_kernels.runtime.device import CPU, as_array
from gpurange_kernels.runtime.targets.cuda import CudaDevice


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
    standin_cupy.cuda.nvrtc.getVersion = _raising(RuntimeError("no libnvrtc.so.12"))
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
