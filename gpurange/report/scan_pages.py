"""The report on one scan, or on a few: pictures of each stage, linked to the tables of what was found."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.report import pictures
from gpurange.report.cards import Card, face_cards, object_card, relation_card
from gpurange.report.descriptions import CORNER, DETECTION, FACE, GROUP, RELATION
from gpurange.report.fields import Description
from gpurange.report.markup import LONGEST_SIDE, css_colour, page, picture_url
from gpurange.report.painting import NO_FACE, NO_RETURN, zoom_for
from gpurange.report.results import joined_groups, listed_relations
from gpurange.report.scan_statistics import SCAN_STATISTICS, measure_scan
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    from gpurange.grouping.structure import Structure
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene

_MOST_FACES, _MOST_RELATIONS = 5000, 2000  # rows of a table
_THUMBNAIL = 200


class ScanResults(NamedTuple):
    """A scan and what was found in it."""

    scene: "Scene"
    detections: Sequence["Detection"] | None = None
    structure: "Structure | None" = None
    title: str | None = None
    """By default the name of its file."""


class View(NamedTuple):
    name: str
    url: str
    legend: list[tuple[str, str]]
    """CSS backgrounds, and what they mean."""
    regions: str = "faces"
    """What the pointer picks out of it."""


class Row(NamedTuple):
    cells: Sequence[Any]
    regions: Sequence[int]
    card: int | None = None
    colour: str | None = None


class Table(NamedTuple):
    name: str
    headings: Sequence[str]
    rows: list[Row]
    total: int
    regions: str = "faces"


@dataclass
class ScanPanel:
    """One scan's part of the page."""

    title: str
    facts: list[tuple[str, str]]
    thumbnail: str = ""
    views: list[View] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    maps: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add_cards(self, cards: Sequence[Card]) -> range:
        self.cards += cards
        return range(len(self.cards) - len(cards), len(self.cards))


def scan_page(scans: Sequence[ScanResults], title: str | None = None) -> bytes:
    panels = [_panel_of(results) for results in scans]
    return page("scans.html", title=title or panels[0].title, panels=panels)


def _panel_of(results: ScanResults) -> ScanPanel:
    scene, zoom = results.scene, zoom_for(results.scene.image.shape)
    panel = ScanPanel(results.title or _title(scene), _facts(scene))
    if results.detections is not None:
        _add_objects(panel, scene, results.detections, zoom)
    if results.structure is not None:
        _add_beliefs(panel, results.structure, zoom)
    _add_faces(panel, scene, zoom)
    _add_stages(panel, scene)
    return panel


def _add_objects(panel: ScanPanel, scene: "Scene", detections: Sequence["Detection"], zoom: int) -> None:
    objects = pictures.object_labels(scene.image.shape, detections)
    cards = panel.add_cards([object_card(*numbered) for numbered in enumerate(detections, 1)])
    headings, rows = DETECTION.listing(detections, on_page=True)
    colours = map(css_colour, pictures.object_colours(objects, detections))
    linked = [Row(row, [row[0]], card, colour) for row, card, colour in zip(rows, cards, colours, strict=True)]
    posed = any(found.pose is not None for found in detections)
    legend = [("", "A white line is the outline of the model at the pose that was found.")] * posed
    url = picture_url(pictures.detection_picture(scene.image, detections, zoom))
    panel.views.append(View("Objects", url, [(css_colour(pictures.UNKNOWN), "unknown"), *legend], "objects"))
    panel.tables.append(Table("Objects", headings, linked, len(linked), "objects"))
    panel.maps["objects"] = _label_map(objects, cards)


def _add_beliefs(panel: ScanPanel, structure: "Structure", zoom: int) -> None:
    relations = listed_relations(structure)
    pixels = structure.scene.face_table["pixels"]
    relations.sort(key=lambda r: (r.status == "unconnected", -min(pixels[label - 1] for label in r.faces)))
    shown = relations[:_MOST_RELATIONS]
    cards = panel.add_cards([relation_card(relation) for relation in shown])
    headings, rows = RELATION.listing(shown, on_page=True)
    linked = [Row(row, relation.faces, card) for row, relation, card in zip(rows, shown, cards, strict=True)]
    panel.tables.append(Table("Relations", headings, linked, len(relations)))
    panel.tables.append(_table_of_face_sets("Surfaces", GROUP, joined_groups(structure)))
    panel.tables.append(_table_of_face_sets("Corners", CORNER, structure.corners))
    legend = [(css_colour(colour), name) for name, colour in pictures.LINKS.items()]
    legend.append(("", "Thicker is surer; an occlusion's dot is toward the face in front. One surface has one colour."))
    panel.views.append(View("Beliefs", picture_url(pictures.belief_picture(structure, zoom)), legend))


def _table_of_face_sets(name: str, description: Description[Any], results: Sequence[Any]) -> Table:
    """Of results that have no card: pointing at a row lights its faces."""
    shown = results[:_MOST_RELATIONS]
    headings, rows = description.listing(shown, on_page=True)
    linked = [Row(row, result.faces) for row, result in zip(rows, shown, strict=True)]
    return Table(name, headings, linked, len(results))


def _add_faces(panel: ScanPanel, scene: "Scene", zoom: int) -> None:
    cards, colours = panel.add_cards(face_cards(scene)), pictures.region_colours(scene.labels)
    shown = sorted(scene.faces, key=lambda face: -face.pixels)[:_MOST_FACES]
    headings, rows = FACE.listing(shown, on_page=True)
    linked = [
        Row(row, [face.label], cards[face.label - 1], css_colour(colours[face.label - 1]))
        for row, face in zip(rows, shown, strict=True)
    ]
    picture = pictures.face_picture(scene, zoom)
    legend = [(css_colour(NO_FACE), "in no face"), (css_colour(NO_RETURN), "no return")]
    panel.views.append(View("Faces", picture_url(picture), legend))
    panel.tables.append(Table("Faces", headings, linked, len(scene.faces)))
    panel.maps["faces"], panel.thumbnail = _label_map(scene.labels, cards), picture_url(picture, _THUMBNAIL)


def _add_stages(panel: ScanPanel, scene: "Scene") -> None:
    ramp = [(f"linear-gradient(90deg, {', '.join(map(css_colour, pictures.NEAR_TO_FAR))})", "near to far")]
    directions = [("#ff8080", "facing right"), ("#80ff80", "facing up"), ("#8080ff", "facing the sensor")]
    panel.views += [
        View("Scan", picture_url(pictures.scan_picture(scene.image, passes=0)), ramp),
        View("Smoothed", picture_url(pictures.smoothed_picture(scene)), ramp),
        View("Jumps", picture_url(pictures.jump_picture(scene)), [(css_colour(pictures.JUMP), "a jump in depth")]),
        View("Normals", picture_url(pictures.normal_picture(scene)), directions),
    ]


def _label_map(labels: Array, cards: range) -> dict[str, Any]:
    """A label image as the script reads it: deflated int32, each label's box, and the card of label 1."""
    step = -(-max(labels.shape) // LONGEST_SIDE)
    labels = labels[::step, ::step]
    windows = ndimage.find_objects(labels, len(cards)) if cards else []
    return {
        "rows": labels.shape[0],
        "cols": labels.shape[1],
        "labels": base64.b64encode(zlib.compress(np.ascontiguousarray(labels, "<i4").tobytes())).decode(),
        "boxes": [window and [window[1].start, window[0].start, window[1].stop, window[0].stop] for window in windows],
        "firstCard": cards.start,
    }


def _title(scene: "Scene") -> str:
    if (source := scene.image.source) is None:
        return "A scan"
    return PurePath(source.path).name + (f", scan {source.index}" if source.index else "")


def _facts(scene: "Scene") -> list[tuple[str, str]]:
    statistics = measure_scan(scene.image, scene.noise if scene.image.valid.any() else None)
    source = [] if scene.image.source is None else [("file", scene.image.source.path)]
    return [*source, *SCAN_STATISTICS.facts(statistics).items(), ("clustering", scene.config.clustering)]
