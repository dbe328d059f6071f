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
from gpurange.recognition.foreground.belt_memory import BeltMemory, NamedParts, no_parts
from gpurange.recognition.regions import Region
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


class _Reported(NamedTuple):
    """(rows, cols) masks of a window's pixels."""

    whole: Array
    """Those of the objects that were seen whole."""
    overlong: Array
    """Those of the objects that run past the end of the window."""


class Windows:
    """`cut` makes them and `parts` reads their results; the two may run in different threads."""

    def __init__(self, max_length: float, device: str = "cpu", named_parts: NamedParts = no_parts) -> None:
        self.max_length = positive(max_length, "max_length")
        self.step = self.overlap = 0  # rows from one window to the next, and rows that they share
        self._belt = BeltMemory(self.max_length, device, named_parts)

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
            place = result.id
            earlier = np.zeros((2, *result.scene.image.shape), bool)
            if reported is not None:
                earlier[:, : self.overlap] = np.array(reported)[:, self.step :]
            parts, reported = self._new_parts(result, result.scene, _Reported(*earlier))
            parts = sorted(waiting + parts, key=_place_on_belt)
            # A part that was reported with its neighbour may begin after one that the next window has yet to report.
            next_from = math.inf if place.last else place.start + self.step + _MARGIN
            waiting = [part for part in parts if part.rows.start >= next_from]
            yield from parts[: len(parts) - len(waiting)]
        yield from waiting

    def _new_parts(self, result: Result, scene: Scene, earlier: _Reported) -> tuple[list[BeltDetection], _Reported]:
        """Those that earlier windows have not reported; and what has been reported once they are."""
        place, parts = result.id, []
        # An object that fills a whole window's length may pass for the support there, and show again where it ends.
        may_go_on = earlier.overlong.max(0)
        for found in result.detections:
            may_go_on[found.region.window[1]] = False
        reported = _Reported(earlier.whole.copy(), np.tile(may_go_on, (scene.image.shape[0], 1)))
        last_whole = scene.image.shape[0] - (0 if place.last else _MARGIN // 2)
        for found in result.detections if place.last else self._due(result.detections, last_whole):
            region = self._unreported(found.region, earlier) if place.start > 0 else found.region
            runs_on = _rows_of(found)[-1] >= last_whole
            (reported.overlong if runs_on else reported.whole)[found.region.window] |= found.region.mask
            if region is None:
                continue
            fields = {item.name: getattr(found, item.name) for item in dataclasses.fields(found) if item.init}
            if runs_on or region is not found.region:
                fields |= _as_overlong(found, self.max_length) | {"region": region}
            rows = range(place.start + region.window[0].start, place.start + region.window[0].stop)
            kind = BeltInspection if isinstance(found, Inspection) else BeltDetection
            parts.append(kind(**fields, scene=scene, first_row=place.start, rows=rows))
        return parts, reported

    def _unreported(self, region: Region, earlier: _Reported) -> Region | None:
        """An object's own region if it is new, None if it has been reported, and otherwise the rest of it."""
        rows = region.window[0]
        if rows.start < _MARGIN and _is_mostly_in(region, earlier.overlong, self.overlap):
            return None
        if rows.start > 0:
            return None if _is_mostly_in(region, earlier.whole, rows.stop) else region
        if rows.stop <= self.overlap - _MARGIN // 2:  # the window before showed it whole
            return None
        # The window before named the head of a queue, and this one has not told the parts of the queue apart.
        rest = region.mask & ~earlier.whole[region.window]
        return Region.around(region.frame, region.corner, rest) if rest.any() else None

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


def _is_mostly_in(region: Region, mask: Array, rows: int) -> bool:
    """Whether the mask holds most of the region's pixels in the first so many rows of the scan."""
    own = region.mask[: max(rows - region.corner[0], 0)]
    return bool(2 * np.count_nonzero(own & mask[region.window][: len(own)]) > np.count_nonzero(own))


def _as_overlong(found: Detection, max_length: float) -> dict[str, Any]:
    """The fields that make an unknown of an object which runs past the end of its window."""
    reason = f"it is longer than max_length, {max_length:g} mm, alone or with what it touches"
    fields: dict[str, Any] = dict.fromkeys(("name", "pose", "symmetry", "sample", "overlay", "visible"))
    fields |= {"reason": reason, "runner_up": found.name or found.runner_up, "alternatives": ()}
    return fields | ({"verdict": UNKNOWN, "score": None} if isinstance(found, Inspection) else {})


def _place_on_belt(part: BeltDetection) -> tuple[int, int]:
    return part.rows.start, part.region.corner[1]
