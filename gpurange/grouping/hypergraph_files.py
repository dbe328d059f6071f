"""A hypergraph as versioned JSON, and as DOT for Graphviz.

The JSON has a `format`, a `version`, the `network`'s name, and the `hyperedges`, parents first. Their `all`, `any` and
`unless` are places in that list.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpurange.common.text import read_text
from gpurange.common.toml_fields import Fields, is_number
from gpurange.errors import InputError
from gpurange.grouping.hyperedges import Finding, Hyperedge, Key
from gpurange.grouping.network import ROLES

FORMAT, VERSION = "gpurange-hypergraph", 1
SUFFIXES = (".json", ".dot")
_ARROWS = {"all": "solid", "any": "dashed", "unless": "solid, arrowhead=tee"}
_LINES = {"connected": "bold", "unknown": "dashed", "unconnected": "dotted, color=gray"}


def check_hypergraph_path(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a hypergraph cannot be written in this format; end it in {' or '.join(SUFFIXES)}")
    return path.suffix.lower()


def to_json(network: str, edges: Sequence[Hyperedge]) -> str:
    place = {edge.key: index for index, edge in enumerate(edges)}
    head = json.dumps({"format": FORMAT, "version": VERSION, "network": network})
    lines = ",\n".join(json.dumps(_record(edge, place), allow_nan=False) for edge in edges)
    return f'{head[:-1]}, "hyperedges": [\n{lines}\n]}}\n'


def _record(edge: Hyperedge, place: dict[Key, int]) -> dict[str, Any]:
    """JSON has no infinity, so such a value is written as text."""
    evidence = [f._asdict() | ({} if math.isfinite(f.value) else {"value": str(f.value)}) for f in edge.evidence]
    basis = {role: [place[key] for key in getattr(edge, role)] for role in ROLES}
    return vars(edge) | basis | {"evidence": evidence, "attributes": dict(edge.attributes)}


def read(path: Path) -> tuple[str, tuple[Hyperedge, ...]]:
    """The network's name and the hyperedges."""
    try:
        content = json.loads(read_text(path))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from None
    except (InputError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON ({error}); give a file that Hypergraph.save wrote") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path}: is not a hypergraph; give a file that Hypergraph.save wrote")
    file = Fields(content, str(path))
    if file.number("version") != VERSION:
        file.fail("version", f"is {content['version']}, and this release reads {VERSION}; upgrade gpurange")
    edges: list[Hyperedge] = []
    for entry in _entries(file, "hyperedges", "formation"):
        edges.append(_hyperedge(entry, edges))
    if len({edge.key for edge in edges}) < len(edges):
        file.fail("hyperedges", "holds one formation twice over the same faces; save the hypergraph again")
    return file.text("network"), tuple(edges)


def _hyperedge(entry: Fields, earlier: list[Hyperedge]) -> Hyperedge:
    faces = tuple(sorted(_whole_numbers(entry, "faces", range(1, 2**31))))
    every, some, none = (
        tuple(earlier[place].key for place in _whole_numbers(entry, role, range(len(earlier)))) for role in ROLES
    )
    evidence = tuple(map(_finding, _entries(entry, "evidence", "function")))
    attributes = entry.inner("attributes").table
    return Hyperedge(entry.text("formation"), faces, _share(entry, "belief"), evidence, every, some, none, attributes)


def _finding(entry: Fields) -> Finding:
    value = float(entry.get("value")) if entry.get("value") in ("inf", "-inf") else entry.number("value")
    return Finding(
        entry.text("function"), value, _share(entry, "certainty"), entry.number("full"), entry.number("zero")
    )


def _entries(fields: Fields, key: str, title: str) -> list[Fields]:
    if not (isinstance(listed := fields.get(key), list) and all(isinstance(item, dict) for item in listed)):
        fields.fail(key, "must be a list of objects")
    return fields.entries(key, title) if listed else []


def _whole_numbers(entry: Fields, key: str, allowed: range) -> list[int]:
    values = entry.get(key)
    if not isinstance(values, list) or not all(is_number(v) and v % 1 == 0 and int(v) in allowed for v in values):
        entry.fail(key, f"must be a list of whole numbers from {allowed.start} and below {allowed.stop}")
    return [int(value) for value in values]


def _share(entry: Fields, key: str) -> float:
    if not 0 <= (value := entry.number(key)) <= 1:
        entry.fail(key, f"must be from 0 to 1, not {value:g}")
    return value


def hyperedges_dot(name: str, edges: Iterable[Hyperedge]) -> str:
    lines, place = ["node [shape=box]", "rankdir=BT"], dict[Key, int]()
    for index, edge in enumerate(edges):
        place[edge.key] = index
        lines.append(f"{index} [label={_quoted(str(edge), f'{edge.belief:.2f}')}]")
        lines += [f"{place[key]} -> {index} [style={_ARROWS[role]}]" for role in ROLES for key in getattr(edge, role)]
    return _dot("digraph", name, lines)


def connections_dot(name: str, edges: Mapping[Key, Hyperedge], connections: Mapping[tuple[int, ...], str]) -> str:
    lines = [str(face) for face in sorted({face for edge in edges.values() for face in edge.faces})]
    for faces, status in connections.items():
        held = [edges[kind, faces] for kind in ("corner", "continuous") if (kind, faces) in edges]
        label = _quoted(*(f"{edge.formation} {edge.belief:.2f}" for edge in held if edge.belief >= 0.005))
        lines.append(f"{faces[0]} -- {faces[1]} [label={label}, class={status}, style={_LINES[status]}]")
    return _dot("graph", name, lines)


def _dot(kind: str, name: str, lines: list[str]) -> str:
    return "".join([f"{kind} {_quoted(name)} {{\n", *(f"  {line};\n" for line in lines), "}\n"])


def _quoted(*lines: str) -> str:
    """Graphviz acts on backslashes and on HTML entities, even between quotes."""
    printable = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in printable)
    return '"' + "\\n".join(escaped) + '"'
