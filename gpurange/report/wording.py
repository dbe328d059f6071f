"""Results in the reader's words, for tables, cards and the sentence at the top of a page."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpurange.report.formatting import counted, listed

if TYPE_CHECKING:
    from gpurange.grouping.structure import Relation, Structure
    from gpurange.recognition.detection import Detection, Evidence
    from gpurange.recognition.rules import Rule

_MOST_NAMES = 6  # in a sentence
_MOST_RULES = 2  # in a table's cell
_MOSTLY = 0.6  # of an object's surface
_REMEDIES = {  # by a phrase of the documented reasons
    "longer than max_length": "raise max_length",
    "edge of the scan": "bring all of it into view",
    "equally well": "scan it from a side on which the two parts differ",
    "it is larger": "check the units of the scan and of the model, or teach this size as another part",
    "it is smaller": "check the units of the scan and of the model, or teach this size as another part",
    "touching or hidden": "remove what touches or covers it and scan again; if it is still unknown, teach it",
    "too little of it is seen": "scan it from closer, or from a side that shows more of it",
}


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
        f"{faces}; the planar ones make {surfaces}. "
        f"Pairs that meet in a corner: {sure['corner']:,}; that are one surface: {sure['continuous']:,}; "
        f"in doubt: {doubtful:,}."
    )


def why(found: "Detection") -> str:
    """What decided: the reason for an unknown, how well a taught part's model fits, or else the strongest rules."""
    if found.reason:
        return found.reason
    if found.mismatch is not None:
        return f"its model fits, with {found.mismatch:.1%} mismatch"
    strongest = [item.rule for item in found.evidence[:_MOST_RULES] if item.weight > 0]
    if strongest and _is_only_numbered(strongest[0]):
        supporting = sum(item.weight > 0 for item in found.evidence)
        return f"{counted(supporting, 'rule')} for it, and {len(found.evidence) - supporting} against"
    return "; ".join(rule.name.removeprefix(f"{found.name}: ") for rule in strongest if not _is_only_numbered(rule))


def evidence_in_words(item: "Evidence") -> str:
    """The rule's weight, its name if that says anything, and its condition."""
    return f"{item.weight:+g} for {item.rule.describe()}" if _is_only_numbered(item.rule) else str(item)


def _is_only_numbered(rule: "Rule") -> bool:
    """A search names its rules like "cup 2: two faces", which says less than the condition itself."""
    numbered = re.fullmatch(r"(.+) \d+: .*faces?", rule.name)
    return numbered is not None and numbered[1] in rule.weights


def advice(found: "Detection") -> str | None:
    """What to do next about an unknown object."""
    if found.name is not None or found.reason is None:
        return None
    for phrase, remedy in _REMEDIES.items():
        if phrase in found.reason:
            return remedy
    if found.by_rules:
        return "if it is one of the parts, add a rule for this view of it, or teach the part instead"
    if (best := found.best_fit) and best.share >= _MOSTLY:
        return f"most of it fits {best.name}: inspect it to see where it differs, or teach it if it is another part"
    return "teach it if it is a part; if it is a fixture, give a scan of the empty scene as the background"


def advice_lines(detections: Sequence["Detection"]) -> list[str]:
    """For the foot of a printed table: each piece of advice once, with the numbers of its objects."""
    numbers: dict[str, list[int]] = {}
    for number, found in enumerate(detections, 1):
        if remedy := advice(found):
            numbers.setdefault(remedy, []).append(number)
    return [f"Object{'s' * (len(some) > 1)} {listed(some)}: {remedy}." for remedy, some in numbers.items()]


def detections_summary(detections: Sequence["Detection"]) -> str:
    if not detections:
        return "No objects."
    names = Counter(found.name for found in detections if found.name is not None)
    parts = [name if count == 1 else f"{name} x {count:,}" for name, count in names.most_common(_MOST_NAMES)]
    which = f" ({', '.join(parts)}{', and others' * (len(names) > _MOST_NAMES)})" if names else ""
    unknown = len(detections) - names.total()
    return f"{counted(len(detections), 'object')}: {names.total():,} named{which} and {unknown:,} unknown."
