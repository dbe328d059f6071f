"""Checks files: which dimensions to gauge on which parts, and to what tolerances."""

import json
import math
import os
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpurange.common.toml_fields import Fields, is_number
from gpurange.errors import InputError
from gpurange.inspection.dimensions import Pair
from gpurange.inspection.features import CylinderFeature, Feature, Features, PlaneFeature
from gpurange.inspection.nominal import NominalShape
from gpurange.recognition.library import Library
from gpurange.recognition.models import Model
from gpurange_kernels.runtime.language import Array

FACES = {"diameter": 1, "flatness": 1, "presence": 1, "position": 1, "distance": 2, "angle": 2}
"""The measures, and how many faces each takes."""
_KINDS = {"diameter": CylinderFeature, "position": CylinderFeature, "flatness": PlaneFeature}
_NEAR = 0.02  # of a part's radius: how far from its face a point may be, having been read off a drawing
_LISTED_AREA = 0.005  # of a part's surface, for a plane to be listed
_LISTED_ARC = 0.9 * math.pi  # a shorter arc is a fillet


class Check(NamedTuple):
    name: str
    measure: str
    features: tuple[tuple[Feature, ...], ...]
    """Those that the file names, and then each set that a symmetry of the part makes of them."""
    nominal: float
    tolerance: float | tuple[float, float]


def read_checks(path: str | os.PathLike[str], library: Library) -> dict[str, list[Check]]:
    """The checks of each part that has any. A mistake is an InputError that names its check and field."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checks is a {type(path).__name__}; give the path of a TOML file")
    file, (last_table, checks) = Fields.read(path), vars(library).get("_last_checks", (None, {}))
    if repr(file.table) != last_table:  # `inspect` comes here for every scan, and finding features takes longer than it
        checks = _checks(file, library)
        vars(library)["_last_checks"] = repr(file.table), checks
    return checks


def _checks(file: Fields, library: Library) -> dict[str, list[Check]]:
    checks, features = dict[str, list[Check]](), dict[str, Features]()
    file.allow(["check"])
    for entry in file.entries("check", "name"):
        entry.allow(["name", "part", "measure", "faces", "nominal", "tolerance"])
        name = entry.text("name")
        part = (
            library.names[0] if len(library.names) == 1 and "part" not in entry else entry.choice("part", library.names)
        )
        model = library.objects[library.names.index(part)].models[0]
        if model.sample is not None:
            entry.fail("part", f"names {part}, which was taught from scans; checks need a part taught from CAD")
        if any(check.name == name for check in checks.setdefault(part, [])):
            entry.fail("name", f"is that of an earlier check of {part}; give each its own")
        if part not in features:
            features[part] = Features(NominalShape.of(model))
        checks[part].append(_check(entry, name, model, features[part]))
    return checks


def _check(entry: Fields, name: str, model: Model, features: Features) -> Check:
    measure = entry.choice("measure", FACES)
    points = _points(entry, measure) - model.centre
    named = tuple(_feature_at(entry, point, model, features) for point in points)
    if not isinstance(named[0], _KINDS.get(measure, object)):
        found, needed = ("plane", "hole or boss") if isinstance(named[0], PlaneFeature) else ("cylinder", "plane")
        entry.fail("faces", f"names a {found}, but a {measure} is that of a {needed}")
    if len(set(named)) < len(named):
        entry.fail("faces", "names one face twice; give a point on each of two faces")

    tolerance = _tolerance(entry, measure)
    nominal = entry.number("nominal", _nominal(entry, measure, named))
    if nominal < 0 or (measure == "angle" and nominal > 90) or (measure == "presence" and nominal not in (0, 1)):
        allowed = {"angle": "the acute angle, from 0 to 90", "presence": "1 or 0"}.get(measure, "0 or more")
        entry.fail("nominal", f"must be {allowed}, not {nominal:g}")
    if (
        measure in ("diameter", "distance")
        and "nominal" not in entry
        and np.abs(tolerance).max() < features.shape.error
    ):
        entry.fail("nominal", "is needed, since this library keeps only a simplified mesh; or teach the part again")
    return Check(name, measure, tuple(dict.fromkeys([named, *_like(named, model, features)])), nominal, tolerance)


def _points(entry: Fields, measure: str) -> Array:
    points, count = entry.get("faces"), FACES[measure]
    if not (isinstance(points, list) and all(_are_numbers(point, 3) for point in points)):
        entry.fail("faces", f"must be a list of points, such as [[10, 0, 2.5]], not {points!r}")
    if len(points) != count:
        entry.fail("faces", f"must have {('one point', 'two points')[count - 1]} for a {measure}, not {len(points)}")
    return np.array(points, float)


def _are_numbers(value: object, count: int) -> bool:
    return isinstance(value, list) and len(value) == count and all(is_number(v) and abs(v) < 1e12 for v in value)


def _feature_at(entry: Fields, point: Array, model: Model, features: Features) -> Feature:
    distance, triangles = features.nearest(point)
    place = _point_text(point + model.centre)
    if distance > _NEAR * model.radius:
        entry.fail(
            "faces", f"has {place}, which is {distance:.3g} mm from the part; give a point on a face, in the CAD frame"
        )
    if None in map(features.of_triangle, triangles):
        features.largest()  # in an irregular mesh, a cylinder may grow from some of its triangles only
    found = {features.of_triangle(triangle) for triangle in triangles}
    if len(found) > 1:
        entry.fail("faces", f"has {place}, which is on an edge between faces; give a point inside one")
    if (feature := found.pop()) is None:
        entry.fail("faces", f"has {place}, which is on a face that is neither a plane nor a cylinder")
    return feature


def _tolerance(entry: Fields, measure: str) -> float | tuple[float, float]:
    if measure == "presence":
        return 0.0
    given = entry.get("tolerance")
    if _are_numbers(given, 2) and -abs(given[0]) < given[1]:
        return float(given[0]), float(given[1])
    if not (_are_numbers([given], 1) and given > 0):
        entry.fail("tolerance", f"must be a positive number, or [below, above] with room between them, not {given!r}")
    return float(given)


def _nominal(entry: Fields, measure: str, features: tuple[Feature, ...]) -> float:
    if len(features) == 2:
        pair = Pair(*features)
        if measure == "distance" and not pair.has_distance:
            entry.fail(
                "faces",
                f"names faces at {pair.angle(*pair.nominal):.3g}° to each other; a distance needs parallel ones",
            )
        value = pair.angle(*pair.nominal) if measure == "angle" else pair.distance(*pair.nominal)
    elif measure == "diameter":
        assert isinstance(features[0], CylinderFeature)
        value = 2 * features[0].radius
    else:
        value = float(measure == "presence")
    return round(value, 4)  # a mesh file has about seven digits


def _like(named: tuple[Feature, ...], model: Model, features: Features) -> Iterator[tuple[Feature, ...]]:
    """What the part's symmetries make of some features. A scan cannot tell which of these the check means."""
    for rotation in model.symmetry.rotations[1:]:
        images = []
        for feature in named:
            # A symmetry is known only approximately, so turn a point that is well inside the face.
            inner = features.point_on(feature)
            image = features.of_triangle(features.nearest(rotation @ inner)[1][0])
            if image is not None and type(image) is type(feature) and abs(image.area / feature.area - 1) < 0.1:
                images.append(image)
        if len(images) == len(named):
            yield tuple(images)


def starting_checks(library: Library) -> str:
    """The text of a checks file to edit: the flatness of each large plane, and the diameter of each hole and boss.

    Parameters
    ----------
    library
        Only its parts that were taught from CAD are listed.

    Examples
    --------
    >>> import gpurange as gr
    >>> from gpurange.synthetic import examples
    >>> 'measure = "flatness"' in starting_checks(gr.teach({"wedge": examples.solid("wedge")}))
    True
    """
    parts = [known for known in library.objects if known.models and known.models[0].sample is None]
    if not parts:
        raise InputError("the library has no part that was taught from CAD, and so no features to check")
    lines = [
        "# Keep the checks that you need and set their tolerances. A part cannot pass while a check's face is hidden.",
        "# For a distance or an angle, put the points of two faces in one check. Lengths are millimetres.",
    ]
    for known in parts:
        lines += _listing(known.name, known.models[0])
    return "\n".join(lines) + "\n"


def _listing(part: str, model: Model) -> Iterator[str]:
    features, counts = Features(NominalShape.of(model)), dict.fromkeys(["plane", "hole", "boss"], 0)
    least_area, listed = _LISTED_AREA * features.topology.areas.sum(), set[Feature]()
    for feature in features.largest():
        if feature in listed or (
            feature.area < least_area if isinstance(feature, PlaneFeature) else feature.arc < _LISTED_ARC
        ):
            continue
        point = features.point_on(feature)
        like = {feature, *(images[0] for images in _like((feature,), model, features))}
        listed |= like
        middle, direction = _point_text(feature.point + model.centre), _point_text(feature.direction)
        if isinstance(feature, PlaneFeature):
            kind, measure, words = "plane", "flatness", f"{feature.area:.0f} mm² about {middle}, normal {direction}"
        else:
            kind, measure = "hole" if feature.is_hole else "boss", "diameter"
            words = (
                f"{2 * feature.radius:.5g} mm across and {feature.length:.4g} long, about {middle}, along {direction}"
            )
        counts[kind] += 1
        yield f"\n[[check]]  # a {kind}, {words}" + (f"; the worst of {len(like)} alike" if len(like) > 1 else "")
        yield f'name = "{kind}-{counts[kind]}"'
        yield f"part = {json.dumps(part, ensure_ascii=False)}"  # a JSON string is a TOML string
        yield f'measure = "{measure}"'
        yield f"faces = [{_point_text(point + model.centre)}]"
        yield "tolerance = 0.2"


def _point_text(point: Array) -> str:
    return "[{}]".format(", ".join(f"{round(value, 3):z.10g}" for value in point.tolist()))
