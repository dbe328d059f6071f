"""From frames to results, a batch at a time: what `Pipeline` and `batch` both run."""

import copy
import dataclasses
import itertools
import math
import traceback
from collections.abc import Iterable, Sequence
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
from gpurange.inspection.pipeline import Inspector
from gpurange.io.raw import FilePath
from gpurange.recognition.box import Box
from gpurange.recognition.library import Library
from gpurange.recognition.pipeline import compile_for_rivals
from gpurange.segmentation.batches import detach_unseen
from gpurange.segmentation.pipeline import segment_all
from gpurange.segmentation.scene import Scene
from gpurange.synthetic.warm_up import WarmUpScan, scans_of_a_part, scans_of_shapes

if TYPE_CHECKING:
    from gpurange.recognition.detection import Detection

_CPU_BATCH_FRAMES, _CPU_BATCH_PIXELS = 4, 1 << 16  # a larger batch falls out of the cache and is slower
_GPU_BATCH_FRAMES, _GPU_BATCH_PIXELS = 16, 1 << 24


@dataclass(frozen=True)
class Result(Tabular):
    """What a `Pipeline` made of one frame.

    In a notebook or a table it shows its detections if there is a library, or else its structure or its scene.

    Attributes
    ----------
    id : any
        The one that came with the frame, or else the frame's place in its stream, from 0.
    scene : Scene or None
        The frame's faces, unless there is an `error`.
    detections : sequence of Detection
        Empty without a library.
    structure : Structure or None
        With `group=True`.
    error : Exception or None
        Why there is no scene.
    latency : float
        Milliseconds from taking the frame to finishing it, queueing included.

    Examples
    --------
    >>> with gr.Pipeline(device="cpu") as line:
    ...     result = line.process(RangeImage.from_height(np.zeros((32, 32)), pitch=(1, 1), scale=1), id="empty belt")
    >>> result.id, len(result.scene.faces), result.error
    ('empty belt', 1, None)
    """

    id: Any = None
    scene: Scene | None = None
    detections: Sequence["Detection"] = ()
    structure: "gr.Structure | None" = None
    error: Exception | None = None
    latency: float = 0.0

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
class EngineSettings:
    """What is done to every frame."""

    config: Config
    library: Library | None = None
    background: RangeImage | None = None
    group: bool = False
    inspect: bool = False
    tolerance: float | None = None
    checks: FilePath | None = None
    region: Box | None = None

    def __post_init__(self) -> None:
        for name, kind in (("config", Config), ("library", Library), ("background", RangeImage)):
            if (value := getattr(self, name)) is not None and not isinstance(value, kind):
                raise InputError(f"{name} is a {type(value).__name__}; give a gpurange.{kind.__name__}")
        if self.inspect and self.library is None:
            raise InputError("inspection needs the parts to compare with; give a library")
        if self.region is not None and self.library is None:
            raise InputError("a region chooses among the objects that are found; give a library")
        if not self.inspect and (self.tolerance is not None or self.checks is not None):
            raise InputError("a tolerance or checks are given, but inspection is off; add inspect=True, or --inspect")

    def inspector(self, device: str) -> Inspector | None:
        if not self.inspect or self.library is None:
            return None
        return Inspector(self.library, tolerance=self.tolerance, checks=self.checks, device=device)


class Engine:
    """Segments, recognises, inspects and groups batches of frames. Any number of threads may run it at once.

    `batch` is the most frames in a batch. With `detach`, results drop their working images, for users who keep them.
    """

    def __init__(
        self, settings: EngineSettings, device: str, batch: int | None = None, *, detach: bool = False
    ) -> None:
        self.settings, self.device, self._detach = settings, resolve_device(device), detach
        self._inspector = settings.inspector(device)
        self.on_gpu = self.device.name != "cpu"
        self.max_frames = batch or (_GPU_BATCH_FRAMES if self.on_gpu else _CPU_BATCH_FRAMES)
        self.max_pixels = _GPU_BATCH_PIXELS if self.on_gpu or batch else _CPU_BATCH_PIXELS

    def warm_up(self) -> None:
        """Compile or load the kernels, and raise whatever would stop every frame."""
        settings, library = self.settings, self.settings.library
        if library is not None:
            with self.device.lane():
                library.prepare(self.device.name)
                compile_for_rivals(library, self.device)
                if self._inspector is not None:
                    self._inspector.prepare()
        scans = _warm_up_scans(library)
        for scan in scans:
            self._try_out([scan.image], None if settings.background is None else scan.background)
        self._try_out([scan.image for scan in scans], None)  # a batch's tables are joined and cut by further kernels
        if settings.background is not None:
            self._try_out([settings.background] * 2, settings.background)

    def _try_out(self, images: Sequence[RangeImage], background: RangeImage | None) -> None:
        trial = copy.copy(self)
        trial.settings = dataclasses.replace(self.settings, background=background, region=None)
        trial.max_frames, trial.max_pixels = len(images), _GPU_BATCH_PIXELS
        for result in trial.run(images):
            _ = [found.evidence for found in checked(result).detections]  # it is weighed when it is first read

    def fits(self, images: Sequence[RangeImage]) -> bool:
        """Whether these may go in one batch."""
        return self.batch_size(images) == len(images)

    def batch_size(self, images: Iterable[RangeImage]) -> int:
        """How many of the first images may go in one batch. One always may."""
        return count_within(images, self.max_frames, self.max_pixels)

    def run(self, images: Sequence[RangeImage]) -> list[Result]:
        """A result for each image. A batch that fails is halved until the fault is one frame's own."""
        if self.fits(images):
            try:
                with self.device.lane():
                    return self._batch(images)
            except Exception as error:
                failure = without_locals(error)
            if len(images) == 1:
                return [Result(error=self._explained(failure, images[0]))]
            if isinstance(failure, MemoryError) and (half := _pixels(images) // 2) < self.max_pixels:
                self.max_pixels = half
                log.warning("gpurange: out of memory on %s; batches shrink to %d pixels", self.device.name, half)
        middle = len(images) // 2
        return self.run(images[:middle]) + self.run(images[middle:])

    def _batch(self, images: Sequence[RangeImage]) -> list[Result]:
        settings, device, results = self.settings, self.device.name, []
        scenes = segment_all(images, background=settings.background, config=settings.config, device=device)
        for scene, detections in zip(scenes, self._objects(scenes), strict=True):
            structure = gr.group(scene, device=device) if settings.group else None
            results.append(Result(scene=scene, detections=detections, structure=structure))
            if self._detach:
                detach_unseen(scene)
        return results

    def _objects(self, scenes: list[Scene]) -> Sequence[Sequence["Detection"]]:
        if self._inspector is not None:
            return self._inspector.inspect_all(scenes, region=self.settings.region)
        if self.settings.library is None:
            return [()] * len(scenes)
        return gr.recognize_all(scenes, self.settings.library, device=self.device.name, region=self.settings.region)

    def _explained(self, error: Exception, image: RangeImage) -> Exception:
        if not isinstance(error, MemoryError):
            return error
        rows, cols = image.shape
        return DeviceError(
            f"{self.device.name} is out of memory for one frame of {cols} x {rows} ({error}); "
            "free some, use fewer threads, or cut the scan into strips"
        )


def _warm_up_scans(library: Library | None) -> list[WarmUpScan]:
    """Some stages run only once a part fits, so a taught library is also shown one of its parts of each origin."""
    if library is None or not library.taught:
        return scans_of_shapes()
    scans = scans_of_shapes(library.longest)
    # The most nearly symmetric, since only such a part has its turns compared.
    models = sorted((known.models[0] for known in library.objects), key=lambda model: len(model.near_symmetries))
    for model in {model.sample is None: model for model in models}.values():
        scans += scans_of_a_part(model.mesh, model.rests["up"][0] if len(model.rests) else (0, 0, -1))
    return scans


def count_within(images: Iterable[RangeImage], max_frames: int, max_pixels: int) -> int:
    """How many of the first images stay within both limits; at least one, if there is any."""
    sizes = (math.prod(image.shape) for image in itertools.islice(images, max_frames))
    return sum(place == 0 or total <= max_pixels for place, total in enumerate(itertools.accumulate(sizes)))


def checked(result: Result) -> Result:
    """The result, unless it has an error, which is raised."""
    if result.error is not None:
        raise result.error
    return result


def without_locals(error: Exception) -> Exception:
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
