"""The report on an archive. Its size does not grow with the number of scans."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpurange.image import RangeImage
from gpurange.report.fields import Listing
from gpurange.report.formatting import clock, number
from gpurange.report.markup import page, picture_url
from gpurange.report.pictures import box_picture

MOST_UNKNOWNS, MOST_ERRORS = 48, 100
_THUMBNAIL = 240  # pixels
_LONGEST_ERROR = 500  # letters


class Unknown(NamedTuple):
    path: str
    scan: int
    reason: str
    box: Sequence[int]


@dataclass(frozen=True)
class RunTotals:
    """The counts and timings of the inputs that a run was given."""

    inputs: int
    reused: int
    scans: int
    faces: int
    unknowns: int
    errors: int
    parts: Counter[str]
    nearest: Counter[str]
    """The unknowns, by their runner-up."""
    devices: Counter[str]
    seconds: float
    timeline: Sequence[tuple[float, int]]
    """Seconds into this run, and the inputs that it had finished by then."""


def thumbnail(image: RangeImage, box: Sequence[int]) -> str:
    return picture_url(box_picture(image, box, _THUMBNAIL), _THUMBNAIL)


def batch_page(
    title: str,
    totals: RunTotals,
    unknowns: Sequence[tuple[Unknown, str | None]],
    errors: Sequence[tuple[str, int, str]],
) -> bytes:
    """`unknowns` come with their thumbnails, and `errors` are paths, indices and messages."""
    counts = {name: getattr(totals, name) for name in ("inputs", "scans", "faces")} | {"parts": totals.parts.total()}
    failures = [(path, index, error[:_LONGEST_ERROR]) for path, index, error in errors]
    return page(
        "batch.html",
        title=title,
        totals=totals,
        figures=[*counts.items(), ("unknowns", totals.unknowns), ("errors", totals.errors)],
        timings=_timings(totals),
        curve=_curve(totals),
        unknowns=unknowns,
        errors=Listing(("file", ">scan", "error"), failures),
    )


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
