"""cuML, through its stand-in: it has a stream of its own, knows only the first GPU, and takes CuPy's allocator."""

import sys

import numpy as np
import pytest

from gpurange.common.devices import resolve_device
from gpurange.segmentation.hoffman.library_kmeans import run_kmeans
from gpurange_kernels.kmeans_features import FEATURES, Samples

pytest.importorskip("sklearn")


def _centres(name):
    device = resolve_device(name)
    values = np.random.default_rng(0).normal(size=(1, FEATURES, 60)).astype(np.float32)
    with device.lane():
        samples = Samples(device.upload(values), device.upload(np.int32([50])))
        return device.download(run_kmeans(device, samples)).copy()


@pytest.mark.parametrize("device", ["cuda:0", "cuda:1"])
def test_a_lane_of_either_gpu_gets_the_centres_of_its_samples(standin_cupy, device):
    assert np.array_equal(_centres(device), _centres("cpu"))


def test_importing_cuml_leaves_cupy_its_memory_pool(standin_cupy, monkeypatch, tmp_path):
    (tmp_path / "cuml").mkdir()
    (tmp_path / "cuml" / "__init__.py").write_text("import cupy; cupy.cuda.set_allocator('RMM')")
    (tmp_path / "cuml" / "cluster.py").write_text("from harness.standin import KMeans")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("cuml", "cuml.cluster"):
        monkeypatch.delitem(sys.modules, name)
    pool = standin_cupy.cuda.get_allocator()
    _centres("cuda")
    assert sys.modules["cuml"].__file__.startswith(str(tmp_path))
    assert standin_cupy.cuda.get_allocator() == pool
