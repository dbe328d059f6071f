"""The fields of inspections, defects and measurements. To add a column, add one `Field` here."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpurange.inspection.results import Defect, Inspection, Measurement
from gpurange.recognition.detection import Detection
from gpurange.report.descriptions import DETECTION, bounding_box, coordinates, pixel_count
from gpurange.report.fields import Cell, Column, Description, Field, Listing
from gpurange.report.formatting import name_of, number


def _rounded(value: float | None, decimals: int = 2) -> str:
    return "" if value is None else f"{value:z.{decimals}f}"


DEFECT: Description[Defect] = Description(
    [
        Field("depth", table=Cell(">depth mm", lambda defect: f"{defect.depth:+z.2f}"), arrow=Column(float)),
        Field("area", table=Cell(">area mm²", lambda defect: number(defect.area)), arrow=Column(float)),
        Field(
            "centroid",
            json=lambda defect: list(defect.centroid),
            table=Cell("at mm", lambda defect: " ".join(_rounded(length, 1) for length in defect.centroid)),
        ),
        *coordinates(lambda defect: defect.centroid),
        Field("score", table=Cell(">score", lambda defect: _rounded(defect.score, 1)), arrow=Column(float)),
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
            table=Cell("limits", lambda check: " to ".join(_rounded(limit, 3) for limit in check.limits)),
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
        Field("verdict", table=Cell("verdict"), arrow=Column(str)),
        Field("score", table=Cell(">score", lambda part: _rounded(part.score)), arrow=Column(float)),
        Field("coverage", table=Cell(">compared", lambda part: f"{part.coverage:.0%}"), arrow=Column(float)),
        Field("tolerance", arrow=Column(float)),
        Field("defects", json=lambda part: [DEFECT.to_dict(defect) for defect in part.defects]),
        Field("measurements", json=lambda part: [MEASUREMENT.to_dict(one) for one in part.measurements.values()]),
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


def _numbered(detections: Sequence[Detection]) -> Iterator[tuple[int, Inspection]]:
    return ((number, found) for number, found in enumerate(detections, 1) if isinstance(found, Inspection))
