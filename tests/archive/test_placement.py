"""The workers that `batch` starts, on a machine with 8 cores and the stand-in's two GPUs."""

import collections

import numpy as np
import pytest

import gpurange as gr
from gpurange.archive import placement


@pytest.mark.parametrize(
    ("wanted", "workers", "free_gigabytes", "uses_cuml", "expected", "threads"),
    [
        ("cpu", None, (80, 80), False, {"cpu": 8}, 1),
        ("auto", None, (80, 80), False, {"cuda:0": 4, "cuda:1": 4}, 1),
        ("auto", None, (7, 2), False, {"cuda:0": 3, "cuda:1": 1, "cpu": 4}, 1),
        ("auto", None, (1, 1), False, {"cpu": 8}, 1),
        ("auto", 40, (80, 80), False, {"cuda:0": 16, "cuda:1": 16, "cpu": 8}, 1),
        ("auto", None, (8, 80), True, {"cuda:0": 4}, 2),
        ("cuda", None, (4, 4), False, {"cuda:0": 2, "cuda:1": 2}, 2),
        ("cuda", 6, (2, 2), False, {"cuda:0": 3, "cuda:1": 3}, 1),
        ("cuda:1", None, (80, 80), False, {"cuda:1": 8}, 1),
        ("cuda:1", None, (80, 1), False, {"cuda:1": 1}, 8),
    ],
)
def test_every_core_works(standin_cupy, monkeypatch, wanted, workers, free_gigabytes, uses_cuml, expected, threads):
    monkeypatch.setattr(placement, "cores", lambda: 8)
    runtime = standin_cupy.cuda.runtime
    runtime.memGetInfo = lambda: (free_gigabytes[runtime.getDevice()] << 30, 80 << 30)
    placed = placement.place_workers(wanted, workers, 100, uses_cuml=uses_cuml)
    assert (collections.Counter(placed.devices), placed.threads) == (expected, threads)
    assert len(placement.place_workers(wanted, workers, 1, uses_cuml=uses_cuml).devices) == 1


@pytest.mark.gpu
def test_processes_share_a_gpu(box_depth, camera, tmp_path):
    pytest.importorskip("distributed")
    parquet = pytest.importorskip("pyarrow.parquet")
    scans = [tmp_path / f"{seed}.npy" for seed in range(8)]
    for seed, path in enumerate(scans):
        np.save(path, box_depth(seed))
    gr.batch(scans, tmp_path / "out", camera=camera, scale=1, device="cuda", workers=2)
    rows = parquet.read_table(tmp_path / "out" / "scans").to_pylist()
    assert [(row["device"][:5], row["error"]) for row in rows] == [("cuda:", None)] * 8
