"""From pixels to clusters of similar position and normal (Hoffman, sections 3.2 and 3.3)."""

import itertools
from typing import NamedTuple

import numpy as np

from gpurange.segmentation.frames import Frames
from gpurange.segmentation.hoffman import kmeans
from gpurange.segmentation.hoffman.library_kmeans import run_kmeans
from gpurange_kernels import kmeans_centres as centre_kernels
from gpurange_kernels import kmeans_features
from gpurange_kernels.kmeans_features import Samples, ZScore
from gpurange_kernels.runtime.language import MARGIN, Array
from gpurange_kernels.runtime.records import width

_CAPACITY = 2048  # the most samples of a frame that are clustered


class Clusters(NamedTuple):
    image: Array
    """uint8, from 1; 0 on jumps and where there is no normal."""
    scores: Array
    """Each frame's `ZScore`."""


def cluster_pixels(frames: Frames) -> Clusters:
    """Cluster a sample into every count from 2 to 12, choose a count, and give each pixel its nearest centre."""
    device = frames.device
    samples, scores = sample_features(frames)
    run = run_kmeans if frames.config.clustering == "kmeans" else kmeans.run_cluster
    centres = run(device, samples)
    chosen, image = device.empty(frames.shape[0], np.int32), device.full(frames.shape, 0, np.uint8)
    device.run(centre_kernels.choose_counts, kmeans.rate(device, samples, centres), chosen)
    device.run(
        centre_kernels.assign_pixels, frames.points, frames.normals, frames.jumps, scores, centres, chosen, image
    )
    return Clusters(image, scores)


def sample_features(frames: Frames) -> tuple[Samples, Array]:
    """The z-scored positions and normals of a grid of pixels, and each frame's `ZScore`."""
    device, (count, rows, cols) = frames.device, frames.shape
    inner_rows, inner_cols = rows - 2 * MARGIN, cols - 2 * MARGIN
    coarsest = next(s for s in itertools.count(1) if -(-inner_rows // s) * -(-inner_cols // s) <= _CAPACITY)
    values = device.empty((count, kmeans_features.FEATURES, _CAPACITY), np.float32)
    counts, firsts = device.empty(count, np.int32), device.empty((count, rows), np.int32)
    scores = device.empty((count, width(ZScore)), np.float32)
    samples = Samples(values, counts)
    device.run(kmeans_features.sample_grid, frames.points, frames.normals, frames.jumps, coarsest, firsts, samples)
    device.run(kmeans_features.standardise, samples, scores)
    return samples, scores
