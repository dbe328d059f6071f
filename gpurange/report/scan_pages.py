"""The report on one scan, or on a few: pictures of each stage, linked to the tables of what was found."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from gpurange.report import belief_graph, pictures, wording
from gpurange.report.cards import face_cards, object_card, relation_card
from gpurange.report.descriptions import CORNER, DETECTION, FACE, GROUP, RELATION
from gpurange.report.fields import Description
from gpurange.report.formatting import counted, name_of
from gpurange.report.inspection_fields import inspections_among
from gpurange.report.inspection_panels import add_inspections
from gpurange.report.lettering import place_names
from gpurange.report.markup import css_colour, page
from gpurange.report.painting import NO_FACE, NO_RETURN, painted, relief, scene_relief
from gpurange.report.panels import Key, Row, ScanPanel, Table, View
from gpurange.report.results import joined_groups, listed_relations
from gpurange.report.scan_statistics import SCAN_STATISTICS, measure_scan
from gpurange.report.viewport import SCREEN_SIDE, Viewport

if TYPE_CHECKING:
    from gpurange.grouping.structure import Structure
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene

_MOST_FACES, _MOST_RELATIONS = 5000, 2000  # rows of a table
_NUMBERS = Key("face numbers", switch="numbers")
_LINK_COLOURS = {kind: css_colour(colour) for kind, colour in belief_graph.LINK_COLOURS.items()}
_LINK_MEANINGS = {"corner": "corner", "continuous": "one surface", "occlusion": "hides (dot in front)"}


class ScanResults(NamedTuple):
    """A scan and what was found in it."""

    scene: "Scene"
    detections: Sequence["Detection"] | None = None
    structure: "Structure | None" = None
    title: str | None = None
    """By default the name of its file."""
    inputs: Mapping[str, str] = {}
    """What else it was processed with, such as the "library" and the "background"."""
    summary: str | None = None
    """By default a count of what was found."""


def scan_page(scans: Sequence[ScanResults], title: str | None = None, introduction: str | None = None) -> bytes:
    panels = [_panel_of(results) for results in scans]
    title = title or panels[0].title
    return page("scans.html", title=title, introduction=introduction, panels=panels, link_colours=_LINK_COLOURS)


def _panel_of(results: ScanResults) -> ScanPanel:
    scene, structure = results.scene, results.structure
    panel = ScanPanel(results.title or _title(scene), _facts(scene), Viewport.of(scene.image, SCREEN_SIDE))
    panel.nodes = belief_graph.face_nodes(panel.view.sample(scene.labels))
    if parts := inspections_among(results.detections or ()):
        add_inspections(panel, scene.image, parts)
        _add_object_view(panel, scene, parts)
    elif results.detections is not None:
        _add_objects(panel, scene, results.detections)
        _add_object_view(panel, scene, results.detections)
    if structure is not None:
        _add_beliefs(panel, structure)
    _add_faces(panel, scene, structure)
    _add_stages(panel, scene)
    panel.summary = [results.summary] if results.summary else panel.summary or [f"{counted(len(scene.faces), 'face')}."]
    panel.summary += [f"{what.capitalize()}: {name}." for what, name in results.inputs.items()]
    return panel


def _add_objects(panel: ScanPanel, scene: "Scene", detections: Sequence["Detection"]) -> None:
    objects = pictures.object_labels(detections, panel.view)
    cards = panel.add_regions("objects", objects, [object_card(*numbered) for numbered in enumerate(detections, 1)])
    headings, rows = DETECTION.listing(detections, on_page=True)
    colours = map(css_colour, pictures.object_colours(objects, detections))
    linked = [Row(row, [row[0]], card, colour) for row, card, colour in zip(rows, cards, colours, strict=True)]
    panel.tables.append(Table("Objects", headings, linked, len(linked), "objects"))
    panel.names = place_names(objects, [name_of(found.name) for found in detections])
    panel.summary.append(wording.detections_summary(detections))


def _add_object_view(panel: ScanPanel, scene: "Scene", detections: Sequence["Detection"]) -> None:
    legend = [Key("names", switch="names"), Key("unknown", css_colour(pictures.UNKNOWN))]
    if any(found.pose is not None for found in detections):
        legend.append(Key("A white line is the outline of the model at the pose that was found."))
    picture = pictures.object_picture(scene.image, detections, panel.view)
    panel.add_view(picture, View("Objects", legend, "objects", "names", "Objects"))


def _add_beliefs(panel: ScanPanel, structure: "Structure") -> None:
    relations = listed_relations(structure)
    shown = relations[:_MOST_RELATIONS]
    cards = panel.add_cards([relation_card(relation) for relation in shown])
    headings, rows = RELATION.listing(shown, on_page=True)
    linked = [Row(row, relation.faces, card) for row, relation, card in zip(rows, shown, cards, strict=True)]
    panel.tables.append(Table("Relations", headings, linked, len(relations)))
    panel.tables.append(_table_of_face_sets("Joined surfaces", GROUP, joined_groups(structure)))
    panel.tables.append(_table_of_face_sets("Corners", CORNER, structure.corners))
    legend = [Key(meaning, _LINK_COLOURS[kind], switch=kind) for kind, meaning in _LINK_MEANINGS.items()]
    legend += [_NUMBERS, Key("A dashed link is in doubt. Each surface has one colour.")]
    picture = belief_graph.backdrop(structure, panel.view)
    panel.add_view(picture, View("Relations", legend, "faces", "links numbers", "Relations"))
    panel.links = belief_graph.links_of(structure, panel.nodes)[-_MOST_RELATIONS:]
    panel.summary.append(wording.structure_summary(structure))


def _table_of_face_sets(name: str, description: Description[Any], results: Sequence[Any]) -> Table:
    """Of results that have no card: pointing at a row lights its faces."""
    shown = results[:_MOST_RELATIONS]
    headings, rows = description.listing(shown, on_page=True)
    linked = [Row(row, result.faces) for row, result in zip(rows, shown, strict=True)]
    return Table(name, headings, linked, len(results))


def _add_faces(panel: ScanPanel, scene: "Scene", structure: "Structure | None") -> None:
    labels = panel.view.sample(scene.labels)
    cards = panel.add_regions("faces", labels, face_cards(scene, structure))
    colours = pictures.region_colours(labels, len(scene.faces))
    shown = sorted(scene.faces, key=lambda face: -face.pixels)[:_MOST_FACES]
    headings, rows = FACE.listing(shown, on_page=True)
    linked = [
        Row(row, [face.label], cards[face.label - 1], css_colour(colours[face.label - 1]))
        for row, face in zip(rows, shown, strict=True)
    ]
    picture = painted(scene.image, labels, colours, panel.view)
    legend = [_NUMBERS, Key("in no face", css_colour(NO_FACE)), Key("no return", css_colour(NO_RETURN))]
    panel.add_view(picture, View("Faces", legend, "faces", "numbers", "Faces"))
    panel.tables.append(Table("Faces", headings, linked, len(scene.faces)))


def _add_stages(panel: ScanPanel, scene: "Scene") -> None:
    view = Viewport.of(scene.image, side=1)  # they have no borders that would need enlarging
    depths = [Key.scale("near", pictures.NEAR_TO_FAR, "far")]
    jumps = [Key("a jump in depth", css_colour(pictures.JUMP))]
    directions = [Key("facing right", "#ff8080"), Key("facing up", "#80ff80"), Key("facing the sensor", "#8080ff")]
    lit = scene_relief(scene)
    panel.add_view(pictures.scan_picture(scene.image, view, relief(scene.image, passes=0)), View("Scan", depths))
    panel.add_view(pictures.smoothed_picture(scene, view, lit), View("Smoothed", depths))
    panel.add_view(pictures.jump_picture(scene, view), View("Jumps", jumps))
    panel.add_view(pictures.normal_picture(scene, view, lit), View("Normals", directions))


def _title(scene: "Scene") -> str:
    if (source := scene.image.source) is None:
        return "A scan"
    return PurePath(source.path).name + (f", scan {source.index}" if source.index else "")


def _facts(scene: "Scene") -> list[tuple[str, str]]:
    statistics = measure_scan(scene.image, scene.noise if scene.image.valid.any() else None)
    source = [] if scene.image.source is None else [("file", scene.image.source.path)]
    return [*source, *SCAN_STATISTICS.facts(statistics).items(), ("clustering", scene.config.clustering)]
