"""Segmentation: measure the noise, cluster by squared error, merge what no edge parts, and measure the faces."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpurange.common.devices import resolve_device
from gpurange.config import Config
from gpurange.errors import InputError
from gpurange.image import RangeImage
from gpurange.segmentation.faces import measure_faces
from gpurange.segmentation.frames import Frames, is_separable
from gpurange.segmentation.grid import padded
from gpurange.segmentation.hoffman.strategy import HoffmanStrategy
from gpurange.segmentation.local_strategy import LocalStrategy
from gpurange.segmentation.noise import Noise
from gpurange.segmentation.scene import Scene
from gpurange_kernels.face_sums import Surfaces
from gpurange_kernels.runtime import second_core

_BATCH_PIXELS = 1 << 25  # a few gigabytes of working images, and far from the 2**31 elements that a kernel can index
_DEFAULTS = Config()

BUILD_LIST = Path(__file__).with_name("builds.txt")
"""What a first run has to compile. It is written by tests/kernels/test_second_core.py."""
second_core.register(BUILD_LIST)


def segment(
    image: RangeImage, *, background: RangeImage | None = None, config: Config | None = None, device: str = "auto"
) -> Scene:
    """Find the faces of a range image and the boundaries between them.

    Parameters
    ----------
    image : RangeImage
    background : RangeImage, optional
        A scan of the empty scene from the same sensor. What matches it, up to a constant shift in depth, is left out.
    config : Config, optional
    device : str
        "auto", "cpu", "cuda" or "cuda:1". The result is the same on each.

    Returns
    -------
    Scene
        In millimetres and degrees, in the input's frame.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = np.zeros((60, 80))
    >>> heights[20:40, 20:60] = 5
    >>> image = gr.RangeImage.from_height(heights, pitch=(0.5, 0.5), scale=1)
    >>> scene = gr.segment(image)
    >>> [(face.sense, round(face.area)) for face in scene.faces]
    [('planar', 1000), ('planar', 200)]
    >>> scene.boundaries
    (<Boundary (1, 2): jump, 5 mm, 120 pixels>,)
    """
    return segment_all([image], background=background, config=config, device=device)[0]


def segment_all(
    images: Iterable[RangeImage],
    *,
    background: RangeImage | None = None,
    config: Config | None = None,
    device: str = "auto",
) -> list[Scene]:
    """`segment` many images, in batches of those that have one size. A GPU then waits less often.

    Parameters
    ----------
    images : iterable of RangeImage
    background, config, device
        As for `segment`.

    Returns
    -------
    list of Scene
        In the order of the images. Each is the one that its image would give alone.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = np.zeros((60, 80))
    >>> heights[20:40, 20:60] = 5
    >>> image = gr.RangeImage.from_height(heights, pitch=(0.5, 0.5), scale=1)
    >>> [len(scene.faces) for scene in gr.segment_all([image, image])]
    [2, 2]
    """
    images, config = list(images), _DEFAULTS if config is None else config
    _check(images, background, config)
    target = resolve_device(device)
    scenes: dict[int, Scene] = {}
    for batch in _batches(images):
        for indices, frames in _by_resolution(batch, Frames([images[i] for i in batch], config, target, background)):
            scenes.update(zip(indices, _segment_batch(frames), strict=True))
    return [scenes[i] for i in range(len(images))]


def _segment_batch(frames: Frames) -> list[Scene]:
    """The method, for frames of one size whose noise is measured. docs/method.md describes each step."""
    strategy = LocalStrategy(frames) if frames.config.clustering == "local" else HoffmanStrategy(frames)

    # Oversegment into patches, and sum each patch's moments and each border's contacts and jumps.
    strategy.cluster()

    # Merge the patches into groups that end at edges, and fit each group's plane, sphere, cylinder or cone.
    groups = strategy.merge()

    # Give each pixel its final patch; then number the groups that are large enough, and measure them.
    surfaces = Surfaces(frames.device.upload(groups.surfaces.of_patch), frames.device.upload(groups.surfaces.table))
    faces = measure_faces(frames, strategy.label(surfaces), groups, surfaces)
    frames.labels, frames.most_faces = faces.labels, max(map(len, faces.tables))

    # The boundaries between the faces are classified when they are first read.
    boundaries = strategy.finish(groups, faces)
    return [Scene(table, functools.partial(boundaries, f), frames, f) for f, table in enumerate(faces.tables)]


def measure_noise(image: RangeImage, *, device: str = "auto") -> Noise:
    """Measure a scan's noise, as `segment` does before it chooses any threshold.

    Parameters
    ----------
    image : RangeImage
    device : str
        As for `segment`.

    Returns
    -------
    Noise
        In millimetres.

    Examples
    --------
    >>> import numpy as np, gpurange as gr
    >>> heights = np.random.default_rng(0).normal(0, 0.2, (120, 160))
    >>> round(gr.measure_noise(gr.RangeImage.from_height(heights, pitch=(1, 1), scale=1)).sigma, 1)
    0.2
    """
    _check([image], None, Config())
    return Frames([image], Config(), resolve_device(device)).noise_of(0)


def _batches(images: list[RangeImage]) -> Iterator[list[int]]:
    groups = defaultdict(list)
    for index, image in enumerate(images):
        groups[image.shape, image.projection.central, is_separable(image.projection)].append(index)
    for (shape, *_), group in groups.items():
        size = max(_BATCH_PIXELS // math.prod(padded(shape)), 1)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _by_resolution(batch: list[int], frames: Frames) -> Iterator[tuple[list[int], Frames]]:
    """Hoffman's method always works at the scan's own resolution."""
    distinct = dict.fromkeys(frames.resolutions)
    if len(distinct) == 1 or frames.config.clustering != "local":
        yield batch, frames
        return
    for resolution in distinct:
        chosen = [other == resolution for other in frames.resolutions]
        yield list(itertools.compress(batch, chosen)), frames.subset(chosen)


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
