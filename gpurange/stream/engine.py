"""From frames to results, a batch at a time: what the line and the archive both run."""

import dataclasses
import math
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

import gpurange as gr
from gpurange.common.devices import resolve_device
from gpurange.common.notices import log
from gpurange.common.presentation import Tabular
from gpurange.config import Config
from gpurange.errors import DeviceError, InputError
from gpurange.image import RangeImage
from gpurange.recognition.library import Library
from gpurange.segmentation.pipeline import segment_all
from gpurange.segmentation.scene import Scene
from gpurange.stream.warm_up import practice_frames

if TYPE_CHECKING:
    from gpurange.recognition.detection import Detection

_CPU_BATCH = 4, 1 << 16  # frames and pixels; a larger batch falls out of the cache and is slower
_GPU_BATCH = 16, 1 << 24
_HEAP_BYTES = 31 << 20


@dataclass(frozen=True)
class Result(Tabular):
    """What became of one frame. It shows its detections if there is a library, or else its structure or its scene."""

    id: Any = None
    """The caller's, or else the frame's place in its stream."""
    scene: Scene | None = None
    detections: Sequence["Detection"] = ()
    """None are sought without a library."""
    structure: "gr.Structure | None" = None
    """With `group=True`."""
    error: Exception | None = None
    """Why there is no scene."""
    latency: float = 0.0
    """Milliseconds from taking the frame to finishing it."""

    def __repr__(self) -> str:
        if self.scene is None:
            return f"<Result {self.id!r}: {type(self.error).__name__}: {self.error}>"
        names = [found.name or "(unknown)" for found in self.detections]
        return (
            f"<Result {self.id!r}: {', '.join([*names, f'{len(self.scene.face_table)} faces'])}, {self.latency:.1f} ms>"
        )

    def _presented(self) -> Any:
        return self.detections if isinstance(self.detections, gr.Detections) else self.structure or self.scene or self


@dataclass(frozen=True)
class Recipe:
    """What is done to every frame."""

    config: Config
    library: Library | None = None
    background: RangeImage | None = None
    group: bool = False

    def __post_init__(self) -> None:
        for name, kind in (("config", Config), ("library", Library), ("background", RangeImage)):
            if (value := getattr(self, name)) is not None and not isinstance(value, kind):
                raise InputError(f"{name} is a {type(value).__name__}; give a gpurange.{kind.__name__}")


class Engine:
    """Any number of threads may run it at once. Results that are `kept` by a user hold no working images."""

    def __init__(self, recipe: Recipe, device: str, batch: int | None = None, *, kept: bool = False) -> None:
        self.recipe, self.device, self._kept = recipe, resolve_device(device), kept
        self.on_gpu = self.device.name != "cpu"
        self.most_frames, self.most_pixels = _GPU_BATCH if self.on_gpu else _CPU_BATCH
        if batch is not None:
            self.most_frames, self.most_pixels = batch, _GPU_BATCH[1]

    def warm_up(self) -> None:
        """Compile or load the kernels, and raise whatever would stop every frame."""
        # Having freed one block this large, glibc keeps a frame's working images instead of faulting them in anew.
        np.empty(_HEAP_BYTES, np.uint8)
        plain = Engine(dataclasses.replace(self.recipe, background=None), self.device.name, kept=self._kept)
        if self.recipe.library is not None:
            with self.device.lane():
                self.recipe.library.prepare(self.device.name)
        plain.rehearse(practice_frames())
        if self.recipe.background is not None:
            self.rehearse([self.recipe.background])

    def rehearse(self, images: Sequence[RangeImage]) -> None:
        for result in self.run(images):
            if result.error is not None:
                raise result.error

    def fits(self, images: Sequence[RangeImage]) -> bool:
        """Whether these may go in one batch."""
        return len(images) == 1 or (len(images) <= self.most_frames and _pixels(images) <= self.most_pixels)

    def run(self, images: Sequence[RangeImage]) -> list[Result]:
        """A result for each image. A batch that fails is halved until the fault is one frame's own."""
        if self.fits(images):
            try:
                with self.device.lane():
                    return self._batch(images)
            except Exception as error:
                failure = disarmed(error)
            if len(images) == 1:
                return [Result(error=self._explained(failure, images[0]))]
            if isinstance(failure, MemoryError) and (half := _pixels(images) // 2) < self.most_pixels:
                self.most_pixels = half
                log.warning("gpurange: out of memory on %s; batches shrink to %d pixels", self.device.name, half)
        middle = len(images) // 2
        return self.run(images[:middle]) + self.run(images[middle:])

    def _batch(self, images: Sequence[RangeImage]) -> list[Result]:
        recipe, device, results = self.recipe, self.device.name, []
        for scene in segment_all(images, background=recipe.background, config=recipe.config, device=device):
            detections = () if recipe.library is None else gr.recognize(scene, recipe.library, device=device)
            results.append(Result(None, scene, detections, gr.group(scene, device=device) if recipe.group else None))
            if self._kept:
                scene.detach()
        return results

    def _explained(self, error: Exception, image: RangeImage) -> Exception:
        if not isinstance(error, MemoryError):
            return error
        rows, cols = image.shape
        return DeviceError(
            f"{self.device.name} is out of memory for one frame of {cols} x {rows} ({error}); "
            "free some, use fewer threads, or cut the scan into strips"
        )


def disarmed(error: Exception) -> Exception:
    """The error with its traceback, less the local variables, which would keep images alive."""
    link: BaseException | None = error
    while link is not None:
        traceback.clear_frames(link.__traceback__)
        link = link.__context__
    return error


def whole_number(value: Any, name: str) -> int | None:
    """A count that may be left to its default."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1):
        raise InputError(f"{name} is {value!r}; give a whole number from 1")
    return None if value is None else int(value)


def _pixels(images: Sequence[RangeImage]) -> int:
    return sum(math.prod(image.shape) for image in images)
