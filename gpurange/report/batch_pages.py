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
class Digest:
    """Of the inputs that a run was given."""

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
    course: Sequence[tuple[float, int]]
    """Seconds into this run, and the inputs that it had finished by then."""


def thumbnail(image: RangeImage, box: Sequence[int]) -> str:
    return picture_url(box_picture(image, box, _THUMBNAIL), _THUMBNAIL)


def batch_page(
    title: str, digest: Digest, unknowns: Sequence[tuple[Unknown, str | None]], errors: Sequence[tuple[str, int, str]]
) -> bytes:
    """`unknowns` come with their thumbnails, and `errors` are paths, indices and messages."""
    counts = {name: getattr(digest, name) for name in ("inputs", "scans", "faces")} | {"parts": digest.parts.total()}
    failures = [(path, index, error[:_LONGEST_ERROR]) for path, index, error in errors]
    return page(
        "batch.html",
        title=title,
        digest=digest,
        figures=[*counts.items(), ("unknowns", digest.unknowns), ("errors", digest.errors)],
        timings=_timings(digest),
        curve=_curve(digest),
        unknowns=unknowns,
        errors=Listing(("file", ">scan", "error"), failures),
    )


def _timings(digest: Digest) -> list[tuple[str, str]]:
    done = digest.inputs - digest.reused
    timings = [("this run", f"{clock(digest.seconds)} for {done:,} inputs")]
    timings += [("done before", f"{digest.reused:,} inputs")] if digest.reused else []
    if done:
        first = next((seconds for seconds, finished in digest.course if finished), digest.seconds)
        timings.append(("first result", f"after {first:.1f} s"))
        timings.append(("rate", f"{number(done / digest.seconds)} inputs a second, start-up included"))
    scans = ", ".join(f"{name} {count:,}" for name, count in digest.devices.most_common(16))
    return [*timings, ("scans by device", scans or "none")]


def _curve(digest: Digest) -> str:
    """SVG points in a square of 100."""
    if not (done := digest.inputs - digest.reused):
        return ""
    shares = np.array([(0, 0), *digest.course, (digest.seconds, done)]) / (digest.seconds, done)
    return " ".join(f"{100 * x:.2f},{100 - 98 * y:.2f}" for x, y in shares)
