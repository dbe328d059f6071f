"""Evidence in words, millimetres and degrees.

A compatibility function's value is mostly a ratio, which means little to a reader. These sentences give the lengths
behind it, from the hyperedge's attributes.
"""

import math
from collections.abc import Callable

from gpurange.grouping.hyperedges import Finding, Hyperedge


def meeting_angle(between_normals: float) -> float:
    """The angle at which two faces meet: 90° at a square corner, and 180° where one continues the other."""
    return 180 - between_normals


def in_words(edge: Hyperedge, finding: Finding) -> str:
    """Why a finding holds its hyperedge down."""
    sentences = _IF_TOO_LARGE if finding.zero > finding.full else _IF_TOO_SMALL
    try:
        return sentences[finding.function](edge)
    except KeyError:  # a user's own function, or a file of 0.1.0, which has fewer attributes
        value = f"{finding.value:.3g}" if math.isfinite(finding.value) else "unbounded"
        bound = "most" if finding.zero > finding.full else "least"
        return f"{edge}: {finding.function} is {value}, and should be at {bound} {finding.full:g}"


def rival_in_words(rival: Hyperedge) -> str:
    """Why a hyperedge that must not hold rules another out."""
    if rival.formation != "occlusion" or not (front := rival.attributes.get("front")):
        return f"{rival} rules it out"
    behind = sum(rival.faces) - front
    return f"face {front} stands in front of face {behind}, with a jump in depth along {_share(rival)} their border"


def _share(occlusion: Hyperedge) -> str:
    return "all or most of" if occlusion.belief > 0.5 else "part of"


def _length(edge: Hyperedge, attribute: str) -> str:
    value = edge.attributes[attribute]
    return f"{value:.0f} mm" if value >= 10 else f"{value:.2g} mm"


def _angle(pair: Hyperedge) -> str:
    return f"{meeting_angle(pair.attributes['angle']):.1f}°"


def _not_flat(edge: Hyperedge) -> str:
    subject = f"face {edge.faces[0]} is not flat" if len(edge.faces) == 1 else "the pieces are not one flat surface"
    return f"{subject}: {_length(edge, 'rms')} rms from the plane, where the noise is {_length(edge, 'noise')}"


def _not_in_line(pair: Hyperedge) -> str:
    return f"they are not in line: their planes meet at {_angle(pair)}"


def _nearly_in_line(pair: Hyperedge) -> str:
    return f"they are nearly in line: their planes meet at {_angle(pair)}"


def _stepped(pair: Hyperedge) -> str:
    return f"the smaller face lies {_length(pair, 'step')} off the plane of the larger"


def _gap(attribute: str, if_measured: str, otherwise: str) -> Callable[[Hyperedge], str]:
    return lambda pair: (
        otherwise if pair.attributes[attribute] is None else if_measured.format(_length(pair, attribute))
    )


_open_gap = _gap("seen_gap", "there is an open gap of {} between them", "other faces lie between them")

_IF_TOO_LARGE: dict[str, Callable[[Hyperedge], str]] = {
    "planarity": _not_flat,
    "roughness": _not_flat,
    "thickness": _not_flat,
    "curvature": _not_flat,
    "relief": _not_flat,
    "edge": lambda face: f"the outline of face {face.faces[0]} is too thin or ragged for a polygon",
    "parallelism": _not_in_line,
    "turn": _not_in_line,
    "coplanarity": _stepped,
    "offset": _stepped,
    "proximity": _open_gap,
    "open_gap": _open_gap,
    "hidden_gap": _gap("hidden_gap", "{} between them is hidden from the sensor", "nothing nearer hides the gap"),
    "corner_gap": _gap(
        "meeting_gap", "there is a gap of {} where they would meet", "their planes do not meet between them"
    ),
    "contact": lambda pair: "they meet along part of their border",
    "remoteness": lambda triple: f"their planes meet {_length(triple, 'reach')} from the middle of the farthest face",
}

_IF_TOO_SMALL: dict[str, Callable[[Hyperedge], str]] = {
    "parallelism": _nearly_in_line,
    "turn": _nearly_in_line,
    "jump": lambda pair: "there is little or no jump in depth between them",
    "independence": lambda triple: "their planes nearly share a line, and so fix no point",
}
