"""Reading a library from a TOML file of evidence rules.

Lengths are millimetres, areas square millimetres and angles degrees. A bound may be `inf`, and `count`, `holes` and
`hull_gaps` also take a single number. A feature that does not exist meets no bound. Hoffman's names are in capitals.

Features of the silhouette:

- `perimeter` (PERIM): the length of the outer border, across the line of sight, at the object's median depth.
- `holes` (BGCOMP - 1): the pieces of background that it encloses, of at least `min_face_pixels`.
- `hull_gaps` (CHCOMP): such pieces within its convex hull, which are holes and dents.
- `span`: the greatest distance between two of its points.
- `height`, `length`, `width`: its height over a flat support, and the greatest and least width of its footprint.

Features of a face:

- `sense` (SENSE): "planar", "convex", "concave", or "curved" for either of the last two.
- `surface`: "plane", "cylinder", "sphere" or "cone". `radius`: that of a cylinder or a sphere.
- `area` (SIZE) and `span` (SPAN): of the visible surface. `height`: of its centroid, over the support.
- `outline_fit` (FIT1): the mean squared distance, in pixels, of its share of the silhouette's border from straight
  pieces. Up to 1 is straight.

Features of a pair, which counts once whatever its order:

- `relation` (B_TYPE): "adjacent", "jump" or "remote". A pair can be both adjacent and across a jump.
- `normal_angle` (N_ANGLE): between the mean normals. It is positive where the faces turn away from each other, as on a
  box. `boundary_angle` (B_ANGLE): between the normals at their common edge, with the same sign.
- `min_distance`, `max_distance` (MIN_DIST, MAX_DIST): between a point of one face and a point of the other.
- `boundary_fit` (FIT2): the mean squared distance, in pixels, of their common edge from one line.
- `jump_gap` (JUMPGAP): the greatest step in depth between them.

Advice on writing rules:

- Every direction of view must show some major evidence. Pairs of faces, with their `max_distance`, reject strangers far
  better than single faces do.
- A hidden face shrinks and never grows, so keep upper bounds near the true value and lower bounds loose.
- Give a negative weight only where the rule never fires on that object. One wrong refutation can cost it its name.
- Keep `merge_angle` well under the object's flattest edge, and use 0 where its faces join smoothly.
"""

import dataclasses
import math
import os
from typing import Any

from gpurange.common.toml_fields import Fields, is_number
from gpurange.recognition.known_objects import Contents, KnownObject
from gpurange.recognition.representation import PAIR_FEATURES, PATCH_FEATURES, SILHOUETTE_FEATURES
from gpurange.recognition.rules import (
    MAJOR,
    ONE_OR_MORE,
    RELATIONS,
    SENSES,
    SURFACES,
    WEIGHTS,
    WORDED,
    Bounds,
    Interval,
    Rule,
)

_OTHERS = "*"
_CONDITION = ("silhouette", "face", "other", "pair", "count")
_NEEDS_RELATION = {"boundary_angle": "adjacent", "boundary_fit": "adjacent", "jump_gap": "jump"}


def read_rule_file(path: str | os.PathLike[str]) -> Contents:
    file = Fields.read(path)
    file.allow(("objects", "rule"))
    listed = file.inner("objects")
    if not listed.table:
        file.fail("objects", "must list at least one object, such as: cup = { merge_angle = 30 }")
    objects = tuple(_object(listed, name) for name in listed.table)
    entries = file.entries("rule", "name")
    rules = tuple(_rule(entry, list(listed.table)) for entry in entries)
    numbers: dict[str, int] = {}
    for number, (entry, rule) in enumerate(zip(entries, rules, strict=True), 1):
        if numbers.setdefault(rule.name, number) != number:
            entry.fail("name", f"is also the name of rule {numbers[rule.name]}; give each rule its own")
    for name in listed.table:
        if not any(rule.weights.get(name) == MAJOR for rule in rules):
            listed.fail(name, "could never be named, since no rule is major evidence for it; give it weight 1 in one")
    return Contents(objects, rules)


def _object(listed: Fields, name: str) -> KnownObject:
    if name.strip() in ("", _OTHERS):
        listed.fail(name, "cannot be the name of an object; choose another")
    fields = listed.inner(name)
    fields.allow(("merge_angle", "diameter"))
    if not 0 <= (angle := fields.number("merge_angle", 0)) <= 180:
        fields.fail("merge_angle", f"must be from 0 to 180 degrees, not {angle:g}")
    return KnownObject(name, angle, fields.length("diameter") if "diameter" in fields else math.inf)


def _rule(fields: Fields, objects: list[str]) -> Rule:
    fields.allow(("name", *_CONDITION, "also", "weights"))
    name, weights = fields.text("name"), _weights(fields, objects)
    further = fields.entries("also", "name") if "also" in fields else []
    for entry in further:
        entry.allow(_CONDITION)
    return dataclasses.replace(_condition(fields, name, weights), also=tuple(_condition(e, name, {}) for e in further))


def _condition(fields: Fields, name: str, weights: dict[str, float]) -> Rule:
    if "silhouette" in fields:
        for key in ("face", "other", "pair", "count"):
            if key in fields:
                fields.fail(key, "cannot go with 'silhouette'; put it under 'also'")
        if not (bounds := _bounds(fields.inner("silhouette"), SILHOUETTE_FEATURES)):
            fields.fail("silhouette", f"must bound at least one of: {', '.join(SILHOUETTE_FEATURES)}")
        return Rule(name, 0, weights, silhouette=bounds)
    level = 2 if "other" in fields or "pair" in fields else 1
    if level == 1 and "face" not in fields:
        fields.fail("face", "is missing; a rule needs a 'silhouette', a 'face' or a 'pair'")
    face, other = _face(fields, "face"), _face(fields, "other")
    count = _interval(fields, "count") if "count" in fields else ONE_OR_MORE
    return Rule(name, level, weights, face=face, other=other, pair=_pair(fields), count=count)


def _face(rule: Fields, key: str) -> Bounds:
    return _bounds(rule.inner(key), PATCH_FEATURES, sense=SENSES, surface=SURFACES) if key in rule else {}


def _pair(rule: Fields) -> Bounds:
    if "pair" not in rule:
        return {}
    fields = rule.inner("pair")
    bounds = _bounds(fields, PAIR_FEATURES, relation=RELATIONS)
    for key, relation in _NEEDS_RELATION.items():
        if key in bounds and bounds.get(relation) == (0, 0):
            fields.fail(key, f'does not exist for remote faces; remove it, or write relation = "{relation}"')
    return bounds


def _bounds(fields: Fields, features: dict[str, str], **words: dict[str, Bounds]) -> Bounds:
    """The bounds on numeric features, and those that the word under each key of `words` stands for."""
    numeric = [name for name in features if name not in WORDED]
    fields.allow([*words, *numeric])
    meanings = [options[fields.choice(key, options)] for key, options in words.items() if key in fields]
    worded = {name: interval for meaning in meanings for name, interval in meaning.items()}
    return {**worded, **{name: _interval(fields, name, features[name]) for name in numeric if name in fields}}


def _interval(fields: Fields, key: str, unit: str = "") -> Interval:
    value: Any = fields.get(key)
    counted = not unit
    ends = [value, value] if counted and not isinstance(value, list) else value
    if not (isinstance(ends, list) and len(ends) == 2 and all(map(is_number, ends))):
        fields.fail(key, f"must be [least, greatest], with inf for no limit, not {value!r}")
    low, high = map(float, ends)
    if low > high:
        fields.fail(key, f"has its least value above its greatest; write [{high:g}, {low:g}]")
    if counted and not all(math.isinf(end) or end.is_integer() for end in (low, high)):
        fields.fail(key, f"must be whole numbers, not {value!r}")
    least, greatest = (-180, 180) if unit == "°" else (0, math.inf)
    if high < least or low > greatest or low == math.inf:
        fields.fail(key, f"can never be met; its values lie from {least} to {greatest}")
    return low, high


def _weights(rule: Fields, objects: list[str]) -> dict[str, float]:
    fields = rule.inner("weights")
    fields.allow([*objects, _OTHERS])
    for name in fields.table:
        if fields.number(name) not in WEIGHTS:
            fields.fail(name, f"must be -1, -0.5, 0, 0.5 or 1, not {fields.number(name):g}")
    given = {name: fields.number(name, fields.number(_OTHERS, 0)) for name in objects}
    if len(major := [name for name in objects if given[name] == MAJOR]) > 1:
        rule.fail("weights", f"gives 1 to {' and '.join(major)}; a rule is major evidence for one object at most")
    if not any(given.values()):
        rule.fail("weights", "must give at least one object a weight other than 0")
    return {name: weight for name, weight in given.items() if weight}
