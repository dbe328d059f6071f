"""The report on an archive. Its size does not grow with the number of scans."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpurange.image import RangeImage
from gpurange.report.fields import Listing
from gpurange.report.formatting import clock, number, yield_text
from gpurange.report.markup import page, picture_url
from gpurange.report.pictures import box_picture
from gpurange.report.trends import Trend

MOST_THUMBNAILS, MOST_ERRORS, MOST_DOUBTFUL = 48, 100, 10
_THUMBNAIL = 240  # pixels


class ScanPlace(NamedTuple):
    path: str
    scan: int
    """Its index in the file."""


class Specimen(NamedTuple):
    """An object that is shown as an example of its kind."""

    place: ScanPlace
    reason: str
    box: Sequence[int]
    url: str | None = None
    """Of its thumbnail; None if the scan is gone or has changed."""


class Recognised(NamedTuple):
    """What a run with a library found."""

    parts: Counter[str]
    nearest: Counter[str]
    """The unknowns, by the part that came nearest."""
    unknowns: list[Specimen]


class Inspected(NamedTuple):
    """What a run with inspection found."""

    verdicts: dict[str, Counter[str]]
    """By the name of the part."""
    trends: list[Trend]
    period: tuple[str, str]
    """The times of the first file and of the last."""
    failures: list[Specimen]
    unjudged: list[Specimen]
    """Parts that have a name, but neither pass nor fail."""

    @property
    def total(self) -> Counter[str]:
        return sum(self.verdicts.values(), Counter[str]())


class Grouped(NamedTuple):
    """What a run with grouping found."""

    pairs: Counter[str]
    """By their relation, in words."""
    doubtful: Counter[ScanPlace]
    """The scans with the most pairs in doubt."""


@dataclass
class RunTotals:
    """The counts and timings of the inputs that a run was given."""

    inputs: int
    reused: int
    scans: int
    errors: int
    devices: Counter[str]
    seconds: float
    timeline: Sequence[tuple[float, int]]
    """Seconds into this run, and the inputs that it had finished by then."""
    settings: list[tuple[str, str]]
    faces: int = 0
    first_errors: list[tuple[ScanPlace, str]] = field(default_factory=list)
    recognised: Recognised | None = None
    inspected: Inspected | None = None
    grouped: Grouped | None = None


def thumbnail(image: RangeImage, box: Sequence[int]) -> str:
    return picture_url(box_picture(image, box, _THUMBNAIL), _THUMBNAIL)


def batch_page(title: str, totals: RunTotals) -> bytes:
    counts = {"inputs": totals.inputs, "scans": totals.scans, "faces": totals.faces}
    if inspected := totals.inspected:
        verdicts = inspected.total
        counts = {"passed": verdicts["pass"], "failed": verdicts["fail"], "not judged": verdicts["unknown"]}
        counts["scans"] = totals.scans
    elif recognised := totals.recognised:
        counts |= {"parts": recognised.parts.total(), "unknowns": recognised.nearest.total()}
    figures = {"yield": yield_text(inspected.total)} if inspected else {}
    figures |= {name: f"{count:,}" for name, count in (counts | {"errors": totals.errors}).items()}
    return page(
        "batch.html",
        title=title,
        totals=totals,
        figures=figures,
        yields=inspected and _yields(inspected),
        timings=_timings(totals),
        curve=_curve(totals),
    )


def _yields(inspected: Inspected) -> Listing:
    rows = [
        (
            name,
            *(f"{count:,}" for count in (some.total(), some["pass"], some["fail"], some["unknown"])),
            yield_text(some),
        )
        for name, some in sorted(inspected.verdicts.items(), key=lambda item: -item[1].total())
    ]
    return Listing(("part", ">objects", ">passed", ">failed", ">not judged", ">yield"), rows)


def _timings(totals: RunTotals) -> list[tuple[str, str]]:
    done = totals.inputs - totals.reused
    timings = [("this run", f"{clock(totals.seconds)} for {done:,} inputs")]
    timings += [("done before", f"{totals.reused:,} inputs")] if totals.reused else []
    if done:
        first = next((seconds for seconds, finished in totals.timeline if finished), totals.seconds)
        timings.append(("first result", f"after {first:.1f} s"))
        timings.append(("rate", f"{number(done / totals.seconds)} inputs a second, start-up included"))
    scans = ", ".join(f"{name} {count:,}" for name, count in totals.devices.most_common(16))
    return [*timings, ("scans by device", scans or "none")]


def _curve(totals: RunTotals) -> str:
    """SVG points in a square of 100."""
    if not (done := totals.inputs - totals.reused):
        return ""
    shares = np.array([(0, 0), *totals.timeline, (totals.seconds, done)]) / (totals.seconds, done)
    return " ".join(f"{100 * x:.2f},{100 - 98 * y:.2f}" for x, y in shares)
