"""Clustering by a library's k-means, in CLUSTER's place: cuML's on the first GPU, and otherwise scikit-learn's."""

import functools
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gpurange.common.extras import require
from gpurange.segmentation.hoffman.kmeans import one_cluster
from gpurange_kernels.kmeans_centres import MOST, Centre
from gpurange_kernels.kmeans_features import Samples
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import pack

_importing_cuml = threading.Lock()


def run_kmeans(device: Device, samples: Samples) -> Array:
    """Like `run_cluster`, by one run of KMeans for each count.

    cuML works on a stream of its own, and does not wait for ours. It is therefore given host arrays, and returns them.
    """
    make_model = _kmeans_class(device)
    values, counts = device.download_all(samples.values, samples.counts)
    centres = one_cluster(len(counts))
    for frame, count in enumerate(counts):
        rows = np.ascontiguousarray(values[frame, :, :count].T)
        seeds = _seeds(rows)
        for k in range(2, len(seeds) + 1):
            with device.current(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Number of distinct clusters")
                found = make_model(n_clusters=k, init=seeds[:k].copy(), n_init=1).fit(rows).cluster_centers_
            centres[frame, k:, :k] = pack(Centre(found, 0.5 * (found**2).sum(axis=1)), np.float32)
    return device.upload(centres)


def _seeds(rows: Array) -> Array:
    """Up to MOST distinct samples, by k-means++ with a fixed seed."""
    random = np.random.default_rng(0)
    chosen: list[int] = []
    weights = np.ones(len(rows))
    while len(chosen) < MOST and weights.any():
        chosen.append(random.choice(len(rows), p=weights / weights.sum()))
        distances = ((rows - rows[chosen[-1]]) ** 2).sum(axis=1, dtype=float)
        weights = np.minimum(weights, distances) if len(chosen) > 1 else distances
    return rows[chosen]


def _kmeans_class(device: Device) -> Callable[..., Any]:
    purpose = f'clustering="kmeans" on {device.name}'
    if device.name != "cuda:0":  # cuML runs on the first GPU, whichever is current
        return require("sklearn.cluster", purpose, "kmeans").KMeans
    # Importing cuML swaps CuPy's memory pool for RMM's allocator, which calls cudaMalloc for every array.
    with _importing_cuml:
        allocator = device.xp.cuda.get_allocator()
        try:
            cluster = require("cuml.cluster", purpose, "cuml12", "cuml13")
        finally:
            device.xp.cuda.set_allocator(allocator)
    return functools.partial(cluster.KMeans, output_type="numpy")
