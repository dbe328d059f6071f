"""Small analytic scans, and the margin that device images have."""

import numpy as np

import gpurange as gr
from gpurange.segmentation.frames import Frames
from gpurange.segmentation.hoffman.clustering import Clusters, sample_features
from gpurange.segmentation.hoffman.patches import LabelImage, find_patches
from gpurange_kernels.noise import NoiseModel
from gpurange_kernels.runtime.device import CPU
from gpurange_kernels.runtime.language import MARGIN

INCH = 25.4
PITCH, GREY = 0.05 * INCH, 0.032 * INCH
"""Hoffman's pixel and grey level."""


def with_margin(image, dtype=np.float32):
    """A batch of one."""
    return np.pad(np.asarray(image, dtype), MARGIN, constant_values=np.nan if dtype == np.float32 else 0)[None]


def inside(batch):
    return batch[0, ..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def grid(rows, cols, pitch=PITCH):
    """x and y of a height map's pixels, about its middle."""
    return np.meshgrid((np.arange(cols) - (cols - 1) / 2) * pitch, ((rows - 1) / 2 - np.arange(rows)) * pitch)


def dome(radius, *offsets):
    """Heights of a sphere, or with one offset of a cylinder; NaN outside it."""
    squared = radius**2 - sum(offset**2 for offset in offsets)
    return np.sqrt(np.where(squared > 0, squared, np.nan))


def thesis_scan(heights, greys=0.0, seed=0):
    """Heights as Hoffman's scanner gives them: with so many grey levels of noise, and rounded to whole ones."""
    noisy = heights / GREY + np.random.default_rng(seed).normal(0, greys, heights.shape)
    return gr.RangeImage.from_height(noisy.round(), pitch=(PITCH, PITCH), scale=GREY)


def frames_of(*images, passes=0):
    return Frames(images, gr.Config(clustering="global", smoothing_passes=passes), CPU)


def patches_of(frames, classes=1):
    """The connected pieces of given classes, in place of a clustering: their `Patches` and their graphs."""
    image = np.zeros(frames.shape, np.uint8)
    frames.crop(image)[:] = classes
    image[np.isnan(frames.normals[:, 0])] = 0
    return find_patches(frames, Clusters(image, sample_features(frames)[1]))


def labels_of(frames, classes=1):
    patches, _ = patches_of(frames, classes)
    return LabelImage(frames, patches.labels, patches.counts)


def plain_noise(sigma=0.0, pitch=1.0):
    """The table of a height map with white noise."""
    level = sigma**2
    model = NoiseModel(level, 0, 0, 1, pitch**2, step=0, correlated=0, fine=1, binned=1, central=0, floor=0)
    return np.array([model], np.float32)
