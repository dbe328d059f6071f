"""For the stages after segmenting: the images that a batch of scenes already has on its device."""

from collections.abc import Sequence

import numpy as np

from gpurange.segmentation.frames import Frames
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array


def batch_of(scene: Scene) -> Frames:
    """The same object for scenes that were segmented together."""
    return scene._frames


def images_on_device(scenes: Sequence[Scene], device: Device) -> tuple[Array, Array, bool, Array]:
    """The depths (background included), rays, `central` and labels of scenes of one batch, uploaded only if need be."""
    frames, images = batch_of(scenes[0]), [scene.image for scene in scenes]
    if frames.device.name != device.name or images != list(frames.images):
        frames = Frames(images, frames.config, device)
    depth = frames.depth if frames.background is None else Frames(images, frames.config, device).depth
    labels = device.upload(np.array([scene.labels for scene in scenes])) if frames.labels is None else frames.labels
    return depth, frames.rays, frames.central, labels


def keep_labels(scenes: Sequence[Scene], labels: Array) -> None:
    """Give the scenes their labels, which have come to the host along with other arrays and so cost no wait."""
    for f, scene in enumerate(scenes):
        vars(scene).setdefault("labels", labels[f])
