"""The demonstration: scan the example parts and a stranger, and recognise each."""

from collections.abc import Iterator
from typing import NamedTuple

from gpurange.config import Config
from gpurange.recognition.detection import Detection
from gpurange.recognition.library import Library
from gpurange.recognition.pipeline import recognize
from gpurange.segmentation.pipeline import segment
from gpurange.segmentation.scene import Scene
from gpurange.synthetic import examples

SHOWN = (*examples.PARTS, examples.STRANGERS[0])


class Trial(NamedTuple):
    part: str
    """What was rendered."""
    known: bool
    """Whether the library has rules for it."""
    scene: Scene
    detections: list[Detection]

    @property
    def correct(self) -> bool:
        """It came back as one object: under its own name or, for a stranger, under none."""
        return [found.name for found in self.detections] == [self.part if self.known else None]


def run_demo(*, config: Config | None = None, device: str = "auto", seed: int = 0) -> Iterator[Trial]:
    """A trial for each of `SHOWN`, seen from a random direction with noise."""
    library = Library.load(examples.RULES)
    for number, part in enumerate(SHOWN):
        scene = segment(examples.scan(examples.solid(part), (seed, number), device).image, config=config, device=device)
        yield Trial(part, part in library.names, scene, recognize(scene, library))
