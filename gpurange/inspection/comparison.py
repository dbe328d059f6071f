"""What passes between the stages of inspection. A `PlacedPart` is compared, which gives a `Comparison`."""

from typing import NamedTuple

from gpurange.geometry.pixel_boxes import Box
from gpurange.recognition.foreground import Foreground
from gpurange.recognition.known_objects import KnownObject
from gpurange.recognition.models import Model
from gpurange.recognition.regions import Region
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array


class PlacedPart(NamedTuple):
    """An object of a scan, with the part that it is taken for."""

    foreground: Foreground
    region: Region
    known: KnownObject
    model: Model
    pose: Array
    """4 x 4, from the model's centred frame to the sensor's."""
    visible: float | None = None
    """As `Detection.visible`; None if recognition refused it."""
    alternatives: tuple[Array, ...] = ()
    """Other poses that fit the scan as well, in the frames of `pose`."""

    @property
    def scene(self) -> Scene:
        return self.foreground.scene


class Comparison(NamedTuple):
    """How an object differs from a good part, in a window of its scan."""

    window: Box
    anomaly: Array
    """Finite, and 0 off the part. Above 1 fails."""
    deviation: Array
    """Millimetres, positive for excess material, with the noise filtered out; NaN where nothing was compared."""
    coverage: float
    pose: Array
    """As `PlacedPart.pose`, perhaps refined."""
    objection: str | None = None
    """Why the part cannot pass, even if no pixel fails."""
    tolerance: float | None = None
    """Millimetres: what a surface that faces the sensor was held to, if there is one such figure."""
    nominal_depth: Array | None = None
    """The depth of a good part, not finite beside it. Where material is missing, the defect is there."""
    nominal_normal: Array | None = None
    """(rows, cols, 3): a good part's normals in the sensor's frame, 0 beside it. Areas allow for their slant."""
    pooled: bool = False
    """Whether `anomaly` is averaged over several pixels, so that it spreads beyond a defect."""
