"""An endless height map: strips are joined into overlapping windows, and each part is reported from one of them.

A window reports the parts that begin early enough to lie in it whole, and those that touch them. The next window starts
just ahead of the others. Pixels that have been reported are remembered, so that a part on the dividing line is not
reported again. The belt's cross-section is remembered too, for windows in which parts hide it.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gpurange.common.arrays import positive, working_on
from gpurange.errors import InputError
from gpurange.geometry.pixel_boxes import are_near
from gpurange.geometry.projections import Orthographic
from gpurange.image import RangeImage
from gpurange.inspection.results import UNKNOWN, Inspection
from gpurange.recognition.detection import Detection
from gpurange.recognition.foreground.belt_memory import BeltMemory
from gpurange.segmentation.scene import Scene
from gpurange.stream.engine import Result
from gpurange_kernels.runtime.language import Array

_MARGIN = 8  # rows of belt around a part, so that it does not count as cut off
_TILE = 4  # windows start on the same grid of tiles


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeltDetection(Detection):
    """A Detection from `Pipeline.follow`. Its `mask` and `faces` are those of `scene`."""

    scene: Scene = field(repr=False)
    """The window in which it was found, in the first strip's frame."""
    first_row: int
    """The row of the stream at which that window starts."""
    rows: range
    """The rows of the stream that the part covers."""

    def to_dict(self) -> dict[str, Any]:
        """With `first_row`, and `rows` as [first, last], inclusive like `box`."""
        return super().to_dict() | {"first_row": self.first_row, "rows": [self.rows[0], self.rows[-1]]}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BeltInspection(BeltDetection, Inspection):
    """The same from a Pipeline that inspects."""


class _WindowPlace(NamedTuple):
    start: int
    """The row of the stream at which the window starts."""
    last: bool
    """Whether the stream ends with it."""


class Windows:
    """`cut` makes them and `parts` reads their results; the two may run in different threads."""

    def __init__(self, max_length: float, device: str = "cpu") -> None:
        self.max_length = positive(max_length, "max_length")
        self.step = self.overlap = 0  # rows from one window to the next, and rows that they share
        self._belt = BeltMemory(self.max_length, device)
        self._overlong: Any = False  # the columns in which a part has run past the end of a window

    def cut(self, strips: Iterable[RangeImage]) -> Iterator[tuple[_WindowPlace, RangeImage]]:
        first, pieces, start, rows = None, list[Array](), 0, 0
        try:
            for number, strip in enumerate(strips):
                first = first or self._begin(strip)
                pieces.append(_aligned(strip, first, number))
                rows += strip.shape[0]
                while rows >= self.step + self.overlap:
                    held = _joined(pieces)
                    yield _WindowPlace(start, False), self._window(held[: self.step + self.overlap], first, start)
                    pieces, start, rows = [held[self.step :]], start + self.step, rows - self.step
        except Exception:
            yield from self._rest(pieces, first, start)  # the parts before a bad strip are not lost
            raise
        yield from self._rest(pieces, first, start)

    def parts(self, results: Iterable[Result]) -> Iterator[BeltDetection]:
        """In the order in which they begin on the belt."""
        reported, waiting = None, list[BeltDetection]()
        for result in results:
            if result.scene is None:
                yield from waiting
                raise result.error or AssertionError
            place, before = result.id, reported
            reported = np.zeros(result.scene.image.shape, bool)
            if before is not None:
                reported[: self.overlap] = before[self.step :]
            parts = sorted(waiting + self._new_parts(result, result.scene, reported), key=_place_on_belt)
            # A part that was reported with its neighbour may begin after one that the next window has yet to report.
            next_from = math.inf if place.last else place.start + self.step + _MARGIN
            waiting = [part for part in parts if part.rows.start >= next_from]
            yield from parts[: len(parts) - len(waiting)]
        yield from waiting

    def _new_parts(self, result: Result, scene: Scene, reported: Array) -> list[BeltDetection]:
        """Marks them in `reported`, and with them whatever continues an earlier part."""
        place, earlier, parts = result.id, reported.copy(), []
        last_whole = len(reported) if place.last else len(reported) - _MARGIN // 2
        for found in result.detections if place.last else self._due(result.detections, last_whole):
            window, mask = found.region.window, found.region.mask
            reported[window] |= mask
            top, bottom = _rows_of(found)[[0, -1]].tolist()
            if place.start > 0 and top == 0:  # its start was in the window before
                seen_whole = bottom < self.overlap - _MARGIN // 2
                if seen_whole or (found.mask[0] & self._overlong).any():
                    continue
            elif 2 * np.count_nonzero(mask & earlier[window]) > np.count_nonzero(mask):  # mostly reported already
                continue
            fields = {item.name: getattr(found, item.name) for item in dataclasses.fields(found) if item.init}
            if bottom >= last_whole:
                self._overlong = found.mask.any(0) | self._overlong
                fields |= _as_overlong(found, self.max_length)
            rows = range(place.start + top, place.start + bottom + 1)
            kind = BeltInspection if isinstance(found, Inspection) else BeltDetection
            parts.append(kind(**fields, scene=scene, first_row=place.start, rows=rows))
        return parts

    def _due(self, detections: Sequence[Detection], last_whole: int) -> list[Detection]:
        """Those that begin before the next window can show them whole, and whole ones that touch those.

        In the next window, such a neighbour would be joined to the unrecognisable tail of the part before it.
        """
        due, later = [], []
        for found in detections:
            rows = _rows_of(found)
            if len(rows) and rows[0] < self.step + _MARGIN:
                due.append(found)
            elif len(rows) and rows[-1] < last_whole:
                later.append(found)
        for found in due:  # the list grows, so neighbours' neighbours follow
            for neighbour in [other for other in later if are_near(found.region.window, other.region.window, _MARGIN)]:
                later.remove(neighbour)
                due.append(neighbour)
        return due

    def _rest(
        self, pieces: list[Array], first: RangeImage | None, start: int
    ) -> Iterator[tuple[_WindowPlace, RangeImage]]:
        if first is not None and pieces:
            yield _WindowPlace(start, True), self._window(_joined(pieces), first, start)

    def _window(self, depths: Array, first: RangeImage, start: int) -> RangeImage:
        """The image of these rows. Its own pose carries the distance travelled, in float64."""
        assert isinstance(first.projection, Orthographic)
        with working_on(depths) as xp:
            nearest = float(xp.where(xp.isfinite(depths), depths, np.inf).min())
            nearest = nearest if math.isfinite(nearest) else 0.0
            samples = (depths - nearest).astype(np.float32)
        shift = np.eye(4)
        shift[1:3, 3] = start * first.projection.dy, nearest * first.scale
        window = RangeImage(samples, first.scale, first.projection, first.pose @ shift)
        return self._belt.with_belt(window, start, -nearest * first.scale)

    def _begin(self, first: RangeImage) -> RangeImage:
        if not isinstance(first.projection, Orthographic):
            raise InputError("follow takes height maps, from RangeImage.from_height; for a camera's frames, use map")
        self.step = _TILE * math.ceil(self.max_length / abs(first.projection.dy) / _TILE)
        self.overlap = self.step + 2 * _MARGIN
        return first


def _aligned(strip: RangeImage, first: RangeImage, number: int) -> Array:
    """A strip's depths from the first strip's sensor, in its unit."""
    turned = not np.allclose(strip.pose[:3, :3], first.pose[:3, :3])
    if turned or (strip.shape[1], strip.projection) != (first.shape[1], first.projection):
        raise InputError(
            f"strip {number} is {strip}, and the first is {first}; give strips of one width, pitch and orientation"
        )
    offset = float((strip.pose[:3, 3] - first.pose[:3, 3]) @ first.pose[:3, 2]) / first.scale
    samples, (lowest, highest) = strip.samples, strip.sample_bounds
    with working_on(samples) as xp:
        depths = samples.astype(float) * (strip.scale / first.scale) + offset
        return xp.where((samples > lowest) & (samples < highest), depths, np.nan)


def _joined(pieces: list[Array]) -> Array:
    with working_on(pieces[0]) as xp:
        return xp.concatenate(pieces) if len(pieces) > 1 else pieces[0]


def _rows_of(found: Detection) -> Array:
    """The rows of its scan that it covers."""
    return np.flatnonzero(found.region.mask.any(1)) + found.region.corner[0]


def _as_overlong(found: Detection, max_length: float) -> dict[str, Any]:
    """The fields that make an unknown of an object which runs past the end of its window."""
    reason = f"it is longer than max_length, {max_length:g} mm, so only its start was examined"
    fields: dict[str, Any] = dict.fromkeys(("name", "pose", "symmetry", "sample", "overlay", "visible"))
    fields |= {"reason": reason, "runner_up": found.name or found.runner_up, "alternatives": ()}
    return fields | ({"verdict": UNKNOWN, "score": None} if isinstance(found, Inspection) else {})


def _place_on_belt(part: BeltDetection) -> tuple[int, int]:
    return part.rows.start, part.region.corner[1]
