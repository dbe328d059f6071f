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
    if not _is_whole_batch(scenes, device):
        frames = Frames(images, frames.config, device)
    depth = frames.depth if frames.background is None else Frames(images, frames.config, device).depth
    labels = device.upload(_stacked_labels(scenes)) if frames.labels is None else frames.labels
    return depth, frames.rays, frames.central, labels


def download_with_labels(scenes: Sequence[Scene], device: Device, array: Array) -> tuple[Array, Array]:
    """An array of the device and the scenes' labels, both on the host after one wait."""
    frames = batch_of(scenes[0])
    if _is_whole_batch(scenes, device) and frames.labels is not None:
        return frames.download_with_labels(array), frames.host_labels
    return device.download(array), _stacked_labels(scenes)


def detach_unseen(scene: Scene) -> None:
    """`detach` a scene that no user has had yet. Nobody can have edited its labels, so only a compact copy is kept."""
    vars(scene).pop("labels", None)
    scene.detach()


def _is_whole_batch(scenes: Sequence[Scene], device: Device) -> bool:
    frames = batch_of(scenes[0])
    return frames.device.name == device.name and [scene.image for scene in scenes] == list(frames.images)


def _stacked_labels(scenes: Sequence[Scene]) -> Array:
    return np.array([scene.labels for scene in scenes])
