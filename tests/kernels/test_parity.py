"""Every kernel, as the workloads launch it: its CUDA source compiles well, and gives the bits of its CPU build."""

import functools
import importlib
import inspect
import pkgutil
import re
from unittest import mock

import numpy as np
import pytest
from harness import host, missing, nvrtc
from harness.parity import Checked, Recorder, assert_same, in_parallel
from workloads import CONFIGS, SEGMENTING_JOBS, WORKLOADS

import gpurange_kernels
from gpurange.benchmark.agreement import MIN_FACE_AGREEMENT, face_agreement
from gpurange.common import devices
from gpurange_kernels.runtime.targets.lowering import parallel_loop
from gpurange_kernels.runtime.targets.source import syntax_tree
from gpurange_kernels.runtime.targets.translate import entry_name, translate

_built_for_gpu = set()


def _run_on(device, workload):
    with mock.patch.object(devices._gpus, "open", return_value=device):
        return WORKLOADS[workload]("cuda")


@functools.cache
def _on_cpu(workload):
    """Its results, and the CUDA source of each kernel that it launches."""
    if "kmeans" in workload:
        pytest.importorskip("sklearn")
    recorder = Recorder()
    try:
        results = _run_on(recorder, workload)
    except ModuleNotFoundError as error:  # a GPU's machine may lack the mesh libraries
        missing(f"this workload needs {error.name}")
    return results, {translate(kernel, signature): kernel for kernel, signature in recorder.builds}


@pytest.mark.parametrize("workload", WORKLOADS)
def test_cuda_equals_cpu(cupy, workload, request):
    """After each launch, and at the end. The stand-in's second GPU also shows work done on the wrong device."""
    expected, sources = _on_cpu(workload)
    on_gpu = request.node.get_closest_marker("gpu")
    if not on_gpu:
        in_parallel(lambda source: host.build(source, entry_name(sources[source])), sources)
    elif "kmeans" in workload:
        pytest.skip("cuML rounds in its own way: see test_cuml_finds_the_same_faces")
    device = Checked(cupy, 0 if on_gpu else 1)
    for position, (ours, theirs) in enumerate(zip(_run_on(device, workload), expected, strict=True)):
        assert_same(ours, theirs, f"result {position}")
    assert device.launches >= len(sources) > 0


@pytest.mark.gpu
def test_cuml_finds_the_same_faces():
    pytest.importorskip("cuml")
    labels, *_ = WORKLOADS["kmeans-depth"]("cuda")
    assert _has_the_cpus_kmeans_faces(labels)


def _has_the_cpus_kmeans_faces(labels):
    (expected, *_), _ = _on_cpu("kmeans-depth")
    return face_agreement(labels, expected) >= MIN_FACE_AGREEMENT


def test_the_comparison_with_cuml_notices_merged_faces():
    (labels, *_), _ = _on_cpu("kmeans-depth")
    assert _has_the_cpus_kmeans_faces(labels)
    assert not _has_the_cpus_kmeans_faces(np.minimum(labels, 1))
    assert not _has_the_cpus_kmeans_faces(np.minimum(labels, 2))  # the table stays apart


def test_no_two_workloads_are_the_same_job():
    jobs = [(CONFIGS[name](), kind, background) for name, kind, background in SEGMENTING_JOBS]
    assert len(set(jobs)) == len(jobs)


def _flaws(kernel, source):
    for architecture in ("sm_80", "sm_90"):
        build = nvrtc.compile_for(source, architecture)
        if any(map(int, re.search(r"(\d+) bytes spill stores, (\d+) bytes spill loads", build.log).groups())):
            yield f"{kernel.__name__} spills registers on {architecture}"
        if " in pixels(" in inspect.getsource(kernel) and ".f64" in build.ptx:
            yield f"{kernel.__name__} uses float64 for each pixel"


@pytest.mark.parametrize("workload", WORKLOADS)
def test_nvrtc_compiles_without_spills_or_float64_pixels(workload):
    nvrtc.require()
    sources = {source: kernel for source, kernel in _on_cpu(workload)[1].items() if source not in _built_for_gpu}
    flaws = in_parallel(lambda source: list(_flaws(sources[source], source)), sources)
    _built_for_gpu.update(sources)
    assert not {flaw for found in flaws for flaw in found}


def test_the_workloads_reach_every_kernel():
    names = [module.name for module in pkgutil.walk_packages(gpurange_kernels.__path__, "gpurange_kernels.")]
    modules = [importlib.import_module(name) for name in names if not name.startswith("gpurange_kernels.runtime")]
    functions = [f for m in modules for f in vars(m).values() if inspect.isfunction(f) and f.__module__ == m.__name__]
    kernels = {f for f in functions if not hasattr(f, "__wrapped__") and parallel_loop(syntax_tree(f))}
    reached = {kernel for workload in WORKLOADS for kernel in _on_cpu(workload)[1].values()}
    assert sorted(f"{kernel.__module__}.{kernel.__name__}" for kernel in kernels ^ reached) == []
