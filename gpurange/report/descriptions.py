"""The fields of each result. To add a column, add one `Field` here; `fields` says what an entry can hold."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpurange.geometry.surfaces import Cone, Cylinder, Sphere, Surface
from gpurange.report import wording
from gpurange.report.fields import Cell, Column, Description, Facts, Field, Section
from gpurange.report.formatting import counted, direction, listed, name_of, number, point, sentence
from gpurange.segmentation.scene import Boundary, Face
from gpurange.segmentation.tables import SENSES

if TYPE_CHECKING:
    from gpurange.grouping.structure import Corner, Group, Relation
    from gpurange.inspection.results import Defect
    from gpurange.recognition.detection import Detection, Evidence

_SURFACE_TYPES = (None, "plane", "sphere", "cylinder", "cone")  # by their codes in `Scene.face_table`


def typed_dict(value: Any) -> dict[str, Any]:
    """A surface or a projection as its type's name and its parameters."""
    return {"type": type(value).__name__.lower()} | dataclasses.asdict(value)


# Faces and boundaries


def surface_type(surface: Surface | None) -> str:
    return "free-form" if surface is None else type(surface).__name__.lower()


def _surface_and_size(face: Face) -> str:
    if isinstance(face.surface, Cylinder | Sphere):
        return f"{surface_type(face.surface)}, r {number(face.surface.radius)}"
    if isinstance(face.surface, Cone):
        return f"cone, {face.surface.half_angle:.1f}°"
    return surface_type(face.surface)


def _surface_parameters(face: Face) -> dict[str, str | None]:
    """A plane's normal replaces the face's mean normal, since they have the same caption."""
    formats = {
        "normal": direction,
        "axis": direction,
        "radius": lambda radius: f"{number(radius, 4)} mm",
        "half_angle": lambda angle: f"{angle:.2f}°",
    }
    parameters = {} if face.surface is None else vars(face.surface)
    return {name.replace("_", " "): formats.get(name, point)(value) for name, value in parameters.items()}


def _xyz(name: str) -> Column[Any]:
    return Column(float, components=[f"{name}_{axis}" for axis in "xyz"])


FACE: Description[Face] = Description(
    [
        Field("label", table=Cell(">face"), arrow=Column(int)),
        Field("sense", table=Cell("sense"), arrow=Column(str, categories=SENSES)),
        Field(
            "surface",
            json=lambda face: face.surface and typed_dict(face.surface),
            table=Cell("surface", _surface_and_size),
            arrow=Column(str, categories=_SURFACE_TYPES),
            card=Facts(_surface_parameters, after="normal"),
        ),
        Field("pixels", table=Cell(">pixels"), arrow=Column(int)),
        Field(
            "area",
            table=Cell(">area mm²", lambda face: number(face.area)),
            arrow=Column(float),
            card=Facts(lambda face: {"area": f"{number(face.area)} mm², {face.pixels:,} pixels"}, after="rms"),
        ),
        Field(
            "rms",
            table=Cell(">rms mm", lambda face: number(face.rms, 2)),
            arrow=Column(float),
            card=Facts(lambda face: {"fit": f"{number(face.rms, 2)} mm rms"}),
        ),
        Field("centroid", arrow=_xyz("centroid"), card=Facts(lambda face: {"centroid": point(face.centroid)})),
        Field(
            "normal",
            table=Cell("normal", lambda face: " ".join(f"{value:+z.2f}" for value in face.normal), on_page=False),
            arrow=_xyz("normal"),
            card=Facts(lambda face: {"normal": direction(face.normal)}),
        ),
        # The surface's parameters, which JSON nests under "surface".
        Field("anchor", json=False, arrow=_xyz("anchor")),
        Field("axis", json=False, arrow=_xyz("axis")),
        Field("size", json=False, arrow=Column(float)),
        Field(
            "form", arrow=Column(float), card=Facts(lambda face: {"form": f"{number(face.form, 2)} mm"}, after="rms")
        ),
    ]
)

BOUNDARY: Description[Boundary] = Description(
    [Field("faces"), Field("kind"), Field("pixels"), Field("angle"), Field("gap")]
)


# Detections


def pixel_count(found: Detection | Defect) -> int:
    return int(np.count_nonzero(found.region.mask))


def coordinates(point_of: Callable[[Any], Any]) -> list[Field[Any]]:
    """The Arrow columns `x`, `y` and `z` of a point, which may be None."""

    def column(axis: int) -> Column[Any]:
        return Column(float, lambda result: None if (place := point_of(result)) is None else float(place[axis]))

    return [Field(name, json=False, arrow=column(axis)) for axis, name in enumerate("xyz")]


def bounding_box(found: Detection | Defect) -> list[int]:
    """[top, left, bottom, right] in pixels, inclusive."""
    pixels = np.argwhere(found.region.mask) + found.region.corner
    return [*pixels.min(0).tolist(), *pixels.max(0).tolist()]


def _similarity(found: Detection) -> str | None:
    """Only where the rules decided. For a taught part they merely shortlist, and a low similarity means nothing."""
    return f"{found.similarity:.2f}" if found.by_rules else None


def _runner_up(found: Detection) -> dict[str, str | None]:
    return {"nearest" if found.name is None else "runner-up": found.runner_up} if found.by_rules else {}


def _verdict(found: Detection) -> dict[str, str | None]:
    if found.name is None or found.mismatch is None:
        return {"why": wording.why(found), "what to do": wording.advice(found)}
    return {"fit": f"{1 - found.mismatch:.1%} of its pixels agree with the posed model"}


def _visible(found: Detection) -> str | None:
    return None if found.visible is None else f"{found.visible:.0%}"


def _position(found: Detection) -> str | None:
    return None if found.position is None else " ".join(f"{length:z.1f}" for length in found.position)


def _position_and_rotation(found: Detection) -> dict[str, str | None]:
    from scipy.spatial.transform import Rotation  # slow to import, and only a page needs it

    if found.pose is None or found.position is None:
        return {}
    rotation = Rotation.from_matrix(found.pose[:3, :3]).as_rotvec(degrees=True)
    angle, is_cad = np.linalg.norm(rotation), found.sample is None
    return {
        "position": f"{point(found.position)}, of {'its CAD origin' if is_cad else 'its middle'}",
        "turned": f"{angle:.1f}° about the axis {direction(rotation / (angle or 1))}"
        + ("" if is_cad else f", from how it lay in sample scan {found.sample}"),
    }


def _alternatives(found: Detection) -> dict[str, str | None]:
    return (
        {"in doubt": f"{counted(len(found.alternatives), 'other pose')} would look the same"}
        if found.alternatives
        else {}
    )


def _evidence_for_and_against(found: Detection) -> list[Section]:
    """The shorter section first, so that the longer one does not push it out of sight."""
    if not found.by_rules:
        return []
    part = found.name or found.runner_up or "the nearest part"
    supporting = [wording.evidence_in_words(item) for item in found.evidence if item.weight > 0]
    opposing = [wording.evidence_in_words(item) for item in reversed(found.evidence) if item.weight < 0]
    sections = [Section(f"Evidence for {part}", supporting), Section(f"Evidence against {part}", opposing)]
    sections.sort(key=lambda section: len(section.lines))
    return [Section(heading, lines or ["None."]) for heading, lines in sections]


EVIDENCE: Description[Evidence] = Description(
    [
        Field(
            "rule", json=lambda item: item.rule.name, table=Cell("rule", lambda item: item.rule.name, after="weight")
        ),
        Field(
            "condition",
            json=lambda item: item.rule.describe(),
            table=Cell("condition", lambda item: item.rule.describe(), after="rule"),
        ),
        Field("weight", table=Cell(">weight", lambda item: f"{item.weight:+g}")),
        Field("faces", json=lambda item: list(item.faces)),
    ]
)

DETECTION: Description[Detection] = Description(
    [
        Field("name", table=Cell("name", lambda found: name_of(found.name)), arrow=Column(str)),
        Field("reason", arrow=Column(str), card=Facts(_verdict)),
        Field(
            "runner_up",
            table=Cell(
                "runner-up",
                lambda found: found.runner_up if found.by_rules else None,
                after="similarity",
                on_page=False,
            ),
            arrow=Column(str),
            card=Facts(_runner_up, after="similarity"),
        ),
        Field(
            "similarity",
            table=Cell(">similarity", _similarity),
            arrow=Column(float),
            card=Facts(lambda found: {"similarity": _similarity(found)}),
        ),
        Field(
            "evidence",
            json=lambda found: [EVIDENCE.to_dict(item) for item in found.evidence],
            arrow=Column(list[str], lambda found: [str(item) for item in found.evidence], after="pose"),
            sections=_evidence_for_and_against,
        ),
        Field(
            "faces",
            json=lambda found: list(found.faces),
            arrow=Column(list[int]),
            card=Facts(lambda found: {"faces": listed(found.faces) or None}, after="symmetry"),
        ),
        Field("pixels", json=pixel_count, arrow=Column(int)),
        Field("box", json=bounding_box, arrow=Column(list[int])),
        Field(
            "pose",
            json=lambda found: None if found.pose is None else found.pose.tolist(),
            table=Cell("position mm", _position, on_page=False),
            arrow=Column(list[float], lambda found: None if found.pose is None else found.pose.ravel().tolist()),
            card=Facts(_position_and_rotation),
        ),
        Field(
            "symmetry",
            json=lambda found: None if found.symmetry is None else found.symmetry.to_dict(),
            card=Facts(lambda found: {} if found.pose is None else {"symmetry": str(found.symmetry)}),
        ),
        Field("sample"),
        Field("position", json=lambda found: None if found.position is None else found.position.tolist()),
        *coordinates(lambda found: found.position),
        Field("mismatch", arrow=Column(float)),
        Field(
            "visible",
            table=Cell(">visible", _visible),
            card=Facts(lambda found: {"visible": _visible(found)}, after="reason"),
        ),
        Field(
            "alternatives", json=lambda found: [pose.tolist() for pose in found.alternatives], card=Facts(_alternatives)
        ),
        Field("edge_on", json=lambda found: bool(found.edge_on)),
        Field("why", json=False, table=Cell("why", wording.why)),
    ],
    numbered_as="object",
)


# Relations, groups and corners


def _belief(name: str) -> Field[Any]:
    return Field(name, table=Cell(f">{name}", lambda result: f"{getattr(result, name):.2f}"))


def _belief_of_pair(name: str, caption: str) -> Field[Any]:
    def text(relation: Relation) -> str:
        return f"{getattr(relation, name):.2f}"

    return Field(name, arrow=Column(float), card=Facts(lambda relation: {f"belief in {caption}": text(relation)}))


def _doubts(relation: Relation) -> list[Section]:
    """What holds down the belief that the faces are joined."""
    formation, _ = wording.leading_belief(relation)
    if formation == "occlusion":
        return []
    lines = [sentence(doubt.words) for doubt in relation.doubts(formation)]
    return [Section("Doubts", lines)] if lines else []


RELATION: Description[Relation] = Description(
    [
        Field(
            "faces",
            table=Cell("faces", lambda relation: listed(relation.faces)),
            arrow=Column(int, components=("face_a", "face_b")),
        ),
        _belief_of_pair("corner", "a corner"),
        _belief_of_pair("continuous", "one surface"),
        _belief_of_pair("occlusion", "an occlusion"),
        Field("angle", arrow=Column(float)),
        Field(
            "front",
            arrow=Column(int),
            card=Facts(lambda relation: {"in front at a jump": f"face {relation.front}"} if relation.front else {}),
        ),
        Field("status", table=Cell("relation", wording.relation_in_words)),
        Field("belief", json=False, table=Cell(">belief", lambda pair: f"{wording.leading_belief(pair)[1]:.2f}")),
        Field(
            "meeting_angle",
            table=Cell(">meet at", wording.meeting_angle),
            card=Facts(lambda relation: {"they meet at": wording.meeting_angle(relation)}),
        ),
        Field("beliefs", table=Cell("doubt", wording.chief_doubt), sections=_doubts),
    ]
)

GROUP: Description[Group] = Description(
    [
        Field("faces", table=Cell("one surface", lambda group: listed(group.faces))),
        _belief("belief"),
        Field("plane", json=lambda group: dataclasses.asdict(group.plane)),
        Field("area", table=Cell(">area mm²", lambda group: number(group.area))),
        Field("rms", table=Cell(">rms mm", lambda group: number(group.rms, 2))),
    ]
)

CORNER: Description[Corner] = Description(
    [
        Field("faces", table=Cell("three-plane corner", lambda corner: listed(corner.faces))),
        _belief("belief"),
        Field("point", table=Cell("point mm", lambda corner: " ".join(map(number, corner.point)))),
    ]
)
