"""The one pipeline: upload, cluster by squared error, classify and merge."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from gpurange.common.devices import resolve_device
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.segmentation import local_strategy as local
from gpurange.segmentation.frames import Frames, is_separable
from gpurange.segmentation.grid import padded
from gpurange.segmentation.hoffman import strategy as hoffman
from gpurange.segmentation.noise import Noise
from gpurange.segmentation.scene import Scene
from gpurange.segmentation.tables import Segmentation

_STRATEGIES: dict[str, Callable[[Frames], list[Segmentation]]] = {
    "local": local.segment_frames,
    "global": hoffman.segment_frames,
    "kmeans": hoffman.segment_frames,
}
_BATCH_PIXELS = 1 << 25  # a few gigabytes of working images, and far from the 2**31 elements that a kernel can index


def segment(
    image: RangeImage, *, background: RangeImage | None = None, config: Config | None = None, device: str = "auto"
) -> Scene:
    """Find the faces of a range image and the boundaries between them.

    `background` is a scan of the empty scene from the same sensor; what matches it, up to a constant shift in depth,
    is left out. `device` is "auto", "cpu", "cuda" or "cuda:1".
    """
    return segment_all([image], background=background, config=config, device=device)[0]


def segment_all(
    images: Iterable[RangeImage],
    *,
    background: RangeImage | None = None,
    config: Config | None = None,
    device: str = "auto",
) -> list[Scene]:
    """`segment` each image, in batches of like ones. Each Scene is the one that its image would give alone."""
    images, config = list(images), Config() if config is None else config
    _check(images, background, config)
    target, scenes = resolve_device(device), {}
    for batch in _batches(images):
        frames = Frames([images[i] for i in batch], config, target, background)
        for index, found in enumerate(_STRATEGIES[config.clustering](frames)):
            scenes[batch[index]] = Scene(found, frames, index)
    return [scenes[i] for i in range(len(images))]


def measure_noise(image: RangeImage, *, device: str = "auto") -> Noise:
    """The noise that `segment` works with, without segmenting."""
    _check([image], None, Config())
    return Frames([image], Config(), resolve_device(device)).noise_of(0)


def _batches(images: list[RangeImage]) -> Iterator[list[int]]:
    groups = defaultdict(list)
    for index, image in enumerate(images):
        groups[image.shape, image.projection.central, is_separable(image.projection)].append(index)
    for (shape, *_), group in groups.items():
        size = max(_BATCH_PIXELS // math.prod(padded(shape)), 1)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _check(images: list[RangeImage], background: RangeImage | None, config: Config) -> None:
    if not isinstance(config, Config):
        raise InputError(f"config is a {type(config).__name__}; give a gpurange.Config, or use Config.load(path)")
    for image in images if background is None else [background, *images]:
        if not isinstance(image, RangeImage):
            raise InputError(
                f"a scan is a {type(image).__name__}; make a RangeImage with gpurange.read, "
                "or with RangeImage.from_depth, from_height or from_points"
            )
        if background is not None and _view(image) != _view(background):
            raise InputError(
                f"the scan is {_view(image)}, but the background is {_view(background)}; "
                "scan the empty scene with the same sensor"
            )


def _view(image: RangeImage) -> str:
    return f"{image.shape[1]} x {image.shape[0]}, {'central' if image.projection.central else 'parallel'} projection"
