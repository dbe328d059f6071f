"""The fields of inspections, defects and measurements. To add a column, add one `Field` here."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpurange.inspection.results import Defect, Inspection, Measurement
from gpurange.recognition.detection import Detection
from gpurange.report.descriptions import DETECTION, bounding_box, coordinates, pixel_count
from gpurange.report.fields import Cell, Column, Description, Facts, Field, Listing, Section
from gpurange.report.formatting import name_of, number, point


def _rounded(value: float | None, decimals: int = 2) -> str:
    return "" if value is None else f"{value:z.{decimals}f}"


def _depth(defect: Defect) -> dict[str, str | None]:
    return {"depth": f"{abs(defect.depth):.2f} mm of {'excess' if defect.depth > 0 else 'missing'} material"}


def _score(result: Defect | Inspection) -> dict[str, str | None]:
    return {} if result.score is None else {"score": f"{result.score:.2f} at its worst spot, where above 1 fails"}


def _held_to(part: Inspection) -> dict[str, str | None]:
    return {
        "held to": f"± {number(part.tolerance, 2)} mm of its CAD model" if part.tolerance else "how its good scans vary"
    }


def _checks(part: Inspection) -> list[Section]:
    lines = [f"{check.verdict}: {check}" for check in part.measurements.values()]
    return [Section("Checks", lines)] if lines else []


DEFECT: Description[Defect] = Description(
    [
        Field(
            "depth",
            table=Cell(">depth mm", lambda defect: f"{defect.depth:+z.2f}"),
            arrow=Column(float),
            card=Facts(_depth),
        ),
        Field(
            "area",
            table=Cell(">area mm²", lambda defect: number(defect.area)),
            arrow=Column(float),
            card=Facts(lambda defect: {"area": f"{number(defect.area)} mm²"}),
        ),
        Field(
            "centroid",
            json=lambda defect: list(defect.centroid),
            table=Cell("at mm", lambda defect: " ".join(_rounded(length, 1) for length in defect.centroid)),
            card=Facts(lambda defect: {"at": point(defect.centroid)}),
        ),
        *coordinates(lambda defect: defect.centroid),
        Field(
            "score",
            table=Cell(">score", lambda defect: _rounded(defect.score, 1)),
            arrow=Column(float),
            card=Facts(_score),
        ),
        Field("pixels", json=pixel_count, arrow=Column(int)),
        Field("box", json=bounding_box, arrow=Column(list[int])),
    ]
)

MEASUREMENT: Description[Measurement] = Description(
    [
        Field("name", table=Cell("check")),
        Field("check", json=False, arrow=Column(str, lambda check: check.name)),  # a row's `name` is the part's
        Field("measure", table=Cell("measure"), arrow=Column(str)),
        Field("value", table=Cell(">value", lambda check: _rounded(check.value, 3) or "not seen"), arrow=Column(float)),
        Field("uncertainty", table=Cell(">± 95%", lambda check: _rounded(check.uncertainty, 3)), arrow=Column(float)),
        Field("nominal", arrow=Column(float)),
        Field(
            "limits",
            json=lambda check: list(check.limits),
            table=Cell("limits", lambda check: " to ".join(_rounded(max(limit, 0), 3) for limit in check.limits)),
        ),
        Field("lower_limit", json=False, arrow=Column(float, lambda check: check.limits[0])),
        Field("upper_limit", json=False, arrow=Column(float, lambda check: check.limits[1])),
        Field("unit", table=Cell("unit"), arrow=Column(str)),
        Field("verdict", table=Cell("verdict"), arrow=Column(str)),
    ]
)

INSPECTION: Description[Inspection] = Description(
    [
        Field("name", json=False, table=Cell("name", lambda part: name_of(part.name))),
        Field("verdict", table=Cell("verdict"), arrow=Column(str), card=Facts(lambda part: {"why": part.reason})),
        Field(
            "score", table=Cell(">score", lambda part: _rounded(part.score)), arrow=Column(float), card=Facts(_score)
        ),
        Field(
            "coverage",
            table=Cell(">compared", lambda part: part.name and f"{part.coverage:.0%}", on_page=False),
            arrow=Column(float),
            card=Facts(lambda part: {"compared": f"{part.coverage:.0%} of the side that faces the sensor"}),
        ),
        Field("tolerance", arrow=Column(float), card=Facts(_held_to)),
        Field("defects", json=lambda part: [DEFECT.to_dict(defect) for defect in part.defects]),
        Field(
            "measurements",
            json=lambda part: [MEASUREMENT.to_dict(one) for one in part.measurements.values()],
            sections=_checks,
        ),
        Field("reason", json=False, table=Cell("why", lambda part: part.reason or "")),
    ],
    numbered_as="object",
)
"""What an Inspection adds to a Detection in JSON and Arrow. Its table stands in place of a Detection's."""


def inspected_detection() -> Description[Any]:
    """All the stored fields of an Inspection, which are the columns of every table of detections."""
    added = [field for field in INSPECTION.fields if field.json or field.arrow]
    return Description([*DETECTION.fields, *added], DETECTION.numbered_as)


def description_of(detections: Sequence[Detection]) -> Description[Any]:
    """What to store of one scan's objects."""
    return inspected_detection() if any(isinstance(found, Inspection) for found in detections) else DETECTION


class OnPart(NamedTuple):
    """A defect or a measurement, with the number and the name of the object that it is on."""

    object: int
    name: str | None
    item: Any


def defects_of(detections: Sequence[Detection]) -> list[OnPart]:
    return [OnPart(number, part.name, defect) for number, part in _numbered(detections) for defect in part.defects]


def measurements_of(detections: Sequence[Detection]) -> list[OnPart]:
    parts = _numbered(detections)
    return [OnPart(number, part.name, one) for number, part in parts for one in part.measurements.values()]


def inspection_listings(parts: Sequence[Inspection]) -> list[Listing]:
    """Of the parts, their defects and their measurements, those that have rows."""
    listings = [INSPECTION.listing(parts)]
    for description, found in ((DEFECT, defects_of(parts)), (MEASUREMENT, measurements_of(parts))):
        headings, rows = description.listing(one.item for one in found)
        numbered = [[one.object, *row] for one, row in zip(found, rows, strict=True)]
        listings.append(Listing([">object", *headings], numbered))
    return [listing for listing in listings if listing.rows]


def inspections_among(detections: Sequence[Detection]) -> list[Inspection]:
    """All of a scan's objects if it was inspected, and otherwise none."""
    return [found for found in detections if isinstance(found, Inspection)]


def _numbered(detections: Sequence[Detection]) -> Iterator[tuple[int, Inspection]]:
    return ((number, found) for number, found in enumerate(detections, 1) if isinstance(found, Inspection))
