"""Results in the reader's words, for tables, cards and the sentence at the top of a page."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpurange.report.formatting import counted

if TYPE_CHECKING:
    from gpurange.grouping.structure import Relation, Structure
    from gpurange.recognition.detection import Detection

_MOST_NAMES = 6  # in a sentence


def leading_belief(relation: "Relation") -> tuple[str, float]:
    """The formation that best describes a pair, and the belief in it. A doubtful joint goes before an occlusion."""
    if relation.status == "unconnected":
        return "occlusion", relation.occlusion
    return (
        ("corner", relation.corner) if relation.corner >= relation.continuous else ("continuous", relation.continuous)
    )


def relation_in_words(relation: "Relation") -> str:
    formation, _ = leading_belief(relation)
    if formation == "occlusion":
        front = relation.front
        return f"{front} hides {sum(relation.faces) - front}" if front else "apart"
    words = "a corner" if formation == "corner" else "one surface"
    return words if relation.status == "connected" else f"perhaps {words}"


def meeting_angle(relation: "Relation") -> str | None:
    """None for faces that do not meet."""
    return None if relation.status == "unconnected" else f"{relation.meeting_angle:.1f}°"


def chief_doubt(relation: "Relation") -> str | None:
    doubts = relation.doubts(leading_belief(relation)[0]) if relation.status == "unknown" else []
    return doubts[0].words if doubts else None


def structure_summary(structure: "Structure") -> str:
    sure = Counter(leading_belief(pair)[0] for pair in structure.relations if pair.status == "connected")
    doubtful = sum(pair.status == "unknown" for pair in structure.relations)
    faces, surfaces = counted(len(structure.scene.face_table), "face"), counted(len(structure.groups), "flat surface")
    return (
        f"{faces}, which make {surfaces}. "
        f"Pairs that meet in a corner: {sure['corner']:,}; that are one surface: {sure['continuous']:,}; "
        f"in doubt: {doubtful:,}."
    )


def detections_summary(detections: Sequence["Detection"]) -> str:
    if not detections:
        return "No objects."
    names = Counter(found.name for found in detections if found.name is not None)
    parts = [name if count == 1 else f"{name} x {count:,}" for name, count in names.most_common(_MOST_NAMES)]
    which = f" ({', '.join(parts)}{', and others' * (len(names) > _MOST_NAMES)})" if names else ""
    unknown = len(detections) - names.total()
    return f"{counted(len(detections), 'object')}: {names.total():,} named{which} and {unknown:,} unknown."
