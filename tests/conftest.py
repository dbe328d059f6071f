"""Shared fixtures: a real GPU where there is one, a stand-in for it everywhere, and small depth images."""

import os
import sys

import numpy as np
import pytest
from harness import host, standin, streams

import gpurange as gr
from gpurange.common import devices
from gpurange.errors import DeviceError


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            devices.resolve_device("cuda")
        except DeviceError as error:
            (pytest.fail if os.environ.get("GPURANGE_EXPECT_GPU") else pytest.skip)(str(error))


@pytest.fixture
def standin_cupy(monkeypatch):
    """For this test, `import cupy` gives the stand-in, and device="cuda" runs host builds of the CUDA source."""
    host.require()
    for name, module in standin.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(devices, "_gpus", devices._Gpus())
    streams.reused_too_early.clear()
    yield sys.modules["cupy"]
    assert not streams.reused_too_early


@pytest.fixture(params=["host", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    """Runs the test twice: with the stand-in, and with CuPy on a GPU."""
    return request.getfixturevalue("standin_cupy") if request.param == "host" else sys.modules["cupy"]


@pytest.fixture(scope="session")
def box_depth():
    """Millimetres: a box on a belt, whose place and height follow from the seed."""

    def make(seed, shape=(48, 64)):
        random = np.random.default_rng(seed)
        depth = random.normal(600, 0.6, shape)
        top, left = random.integers(4, 12, 2)
        depth[top : top + shape[0] // 2, left : left + shape[1] // 2] -= random.uniform(40, 90)
        return depth.round().astype("u2")

    return make


@pytest.fixture(scope="session")
def camera():
    return gr.Pinhole(90, 90, 31.5, 23.5)
