"""The cards on which a page describes the face, object or relation that the reader points at."""

from typing import TYPE_CHECKING, Any, NamedTuple

from gpurange.report.descriptions import DETECTION, FACE, RELATION, surface_type
from gpurange.report.fields import Description, Section
from gpurange.report.formatting import listed, name_of, number, printable

if TYPE_CHECKING:
    from gpurange.grouping.structure import Relation
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Scene

_MOST_NEIGHBOURS = 12


class Card(NamedTuple):
    title: str
    facts: list[tuple[str, str]]
    sections: list[Section]


def face_cards(scene: "Scene") -> list[Card]:
    cards = []
    for face, neighbours in zip(scene.faces, _neighbours(scene), strict=True):
        card = _card(f"Face {face.label}: {face.sense}, {surface_type(face.surface)}", FACE, face)
        if neighbours:
            unlisted = len(neighbours) - _MOST_NEIGHBOURS
            more = f", and {unlisted} more" if unlisted > 0 else ""
            card.facts.append(("borders on", ", ".join(neighbours[:_MOST_NEIGHBOURS]) + more))
        cards.append(card)
    return cards


def object_card(index: int, found: "Detection") -> Card:
    return _card(f"Object {index}: {name_of(found.name)}", DETECTION, found)


def relation_card(relation: "Relation") -> Card:
    return _card(f"Faces {listed(relation.faces)}: {relation.status}", RELATION, relation)


def _card(title: str, description: Description[Any], result: Any) -> Card:
    facts = [(caption, printable(text)) for caption, text in description.facts(result).items()]
    sections = [
        Section(printable(heading), [printable(line) for line in lines])
        for heading, lines in description.sections(result)
    ]
    return Card(printable(title), facts, sections)


def _neighbours(scene: "Scene") -> list[list[str]]:
    """For each face, the faces that it borders on and how, the longest boundary first."""
    neighbours: list[list[str]] = [[] for _ in scene.faces]
    for boundary in sorted(scene.boundaries, key=lambda boundary: -boundary.pixels):
        extent = f"{number(boundary.gap)} mm" if boundary.angle is None else f"{boundary.angle:+z.1f}°"
        for label, other in (boundary.faces, boundary.faces[::-1]):
            neighbours[label - 1].append(f"{other} ({boundary.kind} {extent})")
    return neighbours
