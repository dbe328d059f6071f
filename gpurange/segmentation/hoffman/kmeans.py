"""Squared-error clustering of samples into every count from 2 to 12, by CLUSTER."""

import numpy as np

from gpurange_kernels import kmeans as kernels
from gpurange_kernels import kmeans_centres as centre_kernels
from gpurange_kernels.kmeans_centres import MOST, Centre
from gpurange_kernels.kmeans_features import FEATURES, Samples
from gpurange_kernels.runtime.device import CPU, Device
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns, width

_ROUNDS = 3  # of one sweep up and one down


def cluster_samples(samples: Array, count: int) -> Array:
    """CLUSTER (n, d) samples, each feature z-scored, into at most `count` clusters; returns (n,) labels from 0.

    It takes up to 6 features and 12 clusters, and runs on the CPU.
    """
    if samples.shape[1] > FEATURES or not 2 <= count <= MOST:
        raise ValueError(f"CLUSTER takes at most {FEATURES} features, and from 2 to {MOST} clusters")
    if not len(samples):
        return np.zeros(0, np.intp)
    spread = samples.std(axis=0)
    values = np.zeros((1, FEATURES, len(samples)), np.float32)
    values[0, : samples.shape[1]] = ((samples - samples.mean(axis=0)) / np.where(spread > 0, spread, 1)).T
    centres = run_cluster(CPU, Samples(values, np.array([len(samples)], np.int32)), count)[0, count]
    centre = columns(Centre, centres)
    return np.argmin(centre.half_square[:, None] - centre.position @ values[0], axis=0)


def run_cluster(device: Device, samples: Samples, most: int = MOST, sweeps: int = 2 * _ROUNDS) -> Array:
    """The centres of the best clusterings found, laid out as in `gpurange_kernels.kmeans_centres`."""
    frames, _, capacity = samples.values.shape
    history = np.full((frames, MOST + 1, width(kernels.History)), -1, np.float32)
    columns(kernels.History, history).explained[:, 1] = 0
    centres, history = device.upload(one_cluster(frames)), device.upload(history)
    members = device.empty((frames, 2, capacity), np.int32)
    for sweep in range(sweeps):
        device.run(kernels.sweep, samples, most, sweep % 2 == 0, members, centres, history)
    return centres


def rate(device: Device, samples: Samples, centres: Array) -> Array:
    """S_ave of each clustering, as (frames, MOST + 1)."""
    frames, _, capacity = samples.values.shape
    merits = device.full((frames, MOST + 1), 0, np.float32)
    members = device.empty((frames, MOST + 1, capacity), np.int32)
    device.run(centre_kernels.rate_clusterings, samples, centres, members, merits)
    return merits


def one_cluster(frames: int) -> Array:
    centres = np.zeros((frames, MOST + 1, MOST, width(Centre)), np.float32)
    columns(Centre, centres).half_square[:, :, 1:] = np.inf
    return centres
