"""The cards on which a page describes the face, object or relation that the reader points at."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from gpurange.geometry.surfaces import Plane
from gpurange.grouping.wording import meeting_angle
from gpurange.report.descriptions import DETECTION, FACE, RELATION, surface_type
from gpurange.report.fields import Description, Section
from gpurange.report.formatting import listed, name_of, number, printable
from gpurange.report.wording import relation_in_words

if TYPE_CHECKING:
    from gpurange.grouping.structure import Relation, Structure
    from gpurange.recognition.detection import Detection
    from gpurange.segmentation.scene import Boundary, Scene

_MOST_NEIGHBOURS = 12


class Card(NamedTuple):
    title: str
    facts: list[tuple[str, str]]
    sections: list[Section]


def face_cards(scene: "Scene", structure: "Structure | None") -> list[Card]:
    cards = []
    for face, neighbours in zip(scene.faces, _neighbours(scene, structure), strict=True):
        card = card_of(f"Face {face.label}: {face.sense}, {surface_type(face.surface)}", FACE, face)
        if neighbours:
            unlisted = len(neighbours) - _MOST_NEIGHBOURS
            more = [f"and {unlisted} more"] if unlisted > 0 else []
            card.sections.append(Section("Borders", neighbours[:_MOST_NEIGHBOURS] + more))
        cards.append(card)
    return cards


def object_card(index: int, found: "Detection") -> Card:
    return card_of(f"Object {index}: {name_of(found.name)}", DETECTION, found)


def relation_card(relation: "Relation") -> Card:
    return card_of(f"Faces {listed(relation.faces)}: {relation_in_words(relation)}", RELATION, relation)


def card_of(title: str, description: Description[Any], result: Any) -> Card:
    facts = [(caption, printable(text)) for caption, text in description.facts(result).items()]
    sections = [
        Section(printable(heading), [printable(line) for line in lines])
        for heading, lines in description.sections(result)
    ]
    return Card(printable(title), facts, sections)


def _neighbours(scene: "Scene", structure: "Structure | None") -> list[list[str]]:
    """For each face, the faces that it borders on and how, the longest boundary first."""
    relations = () if structure is None else structure.relations
    # Grouping refits some planes, and a page should give one angle for a pair.
    angles = {pair.faces: pair.angle for pair in relations if pair.status != "unconnected"}
    neighbours: list[list[str]] = [[] for _ in scene.faces]
    for boundary in sorted(scene.boundaries, key=lambda boundary: -boundary.pixels):
        if boundary.angle is None:
            how = f"a jump of {number(boundary.gap)} mm"
        elif boundary.kind == "smooth":
            how = "a smooth join"
        else:
            angle = angles.get(boundary.faces) or _between_normals(scene, boundary)
            side = "outside" if boundary.angle > 0 else "inside"
            how = f"they meet at {meeting_angle(angle):.1f}°, in an {side} corner"
        for label, other in (boundary.faces, boundary.faces[::-1]):
            neighbours[label - 1].append(f"face {other}: {how}")
    return neighbours


def _between_normals(scene: "Scene", crease: "Boundary") -> float:
    """In degrees. Two fitted planes give it more exactly than the pixels beside the crease do."""
    first, second = (scene.faces[label - 1].surface for label in crease.faces)
    if isinstance(first, Plane) and isinstance(second, Plane):
        return math.degrees(2 * math.asin(min(math.dist(first.normal, second.normal) / 2, 1)))
    return abs(crease.angle or 0)
