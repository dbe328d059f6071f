"""Checks files: which dimensions to gauge on which parts, and to what tolerances."""

import os
from typing import NamedTuple

import numpy as np

from gpurange.common.toml_fields import Fields, is_number
from gpurange.errors import InputError
from gpurange.inspection.dimensions import Pair
from gpurange.inspection.feature_search import Features
from gpurange.inspection.features import CylinderFeature, Feature, PlaneFeature
from gpurange.inspection.nominal import NominalShape
from gpurange.recognition.library import Library
from gpurange.recognition.models import Model
from gpurange_kernels.runtime.language import Array

_FACE_COUNTS = {"diameter": 1, "flatness": 1, "presence": 1, "position": 1, "distance": 2, "angle": 2}
_KINDS = {"diameter": CylinderFeature, "position": CylinderFeature, "flatness": PlaneFeature}
_NEAR = 0.02  # of a part's radius: how far from its face a point may be, having been read off a drawing


class Check(NamedTuple):
    name: str
    measure: str
    features: tuple[tuple[Feature, ...], ...]
    """Those that the file names, and then each set that a symmetry of the part makes of them, since a scan cannot
    tell which of these is meant."""
    nominal: float
    tolerance: float | tuple[float, float]


def read_checks(path: str | os.PathLike[str], library: Library) -> dict[str, list[Check]]:
    """The checks of each part that has any. A mistake is an InputError that names its check and field."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"checks is a {type(path).__name__}; give the path of a TOML file")
    # `inspect` comes here for every scan, and finding the features takes longer than inspecting. So the library keeps
    # the last checks, for as long as the file says the same.
    file = Fields.read(path)
    last_table, checks = library.derived.get(read_checks, (None, {}))
    if repr(file.table) != last_table:
        checks = _checks(file, library)
        library.derived[read_checks] = repr(file.table), checks
    return checks


def _checks(file: Fields, library: Library) -> dict[str, list[Check]]:
    checks, features = dict[str, list[Check]](), dict[str, Features]()
    file.allow(["check"])
    for entry in file.entries("check", "name"):
        entry.allow(["name", "part", "measure", "faces", "nominal", "tolerance"])
        name = entry.text("name")
        is_implied = len(library.names) == 1 and "part" not in entry
        part = library.names[0] if is_implied else entry.choice("part", library.names)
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
    measure = entry.choice("measure", _FACE_COUNTS)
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
    mesh_is_too_coarse = measure in ("diameter", "distance") and np.abs(tolerance).max() < features.shape.error
    if mesh_is_too_coarse and "nominal" not in entry:
        entry.fail("nominal", "is needed, since this library keeps only a simplified mesh; or teach the part again")
    copies = features.symmetric_copies(named, model.symmetry.rotations)
    return Check(name, measure, tuple(dict.fromkeys([named, *copies])), nominal, tolerance)


def _points(entry: Fields, measure: str) -> Array:
    points, count = entry.get("faces"), _FACE_COUNTS[measure]
    if not (isinstance(points, list) and all(_are_numbers(point, 3) for point in points)):
        entry.fail("faces", f"must be a list of points, such as [[10, 0, 2.5]], not {points!r}")
    if len(points) != count:
        entry.fail("faces", f"must have {('one point', 'two points')[count - 1]} for a {measure}, not {len(points)}")
    return np.array(points, float)


def _are_numbers(value: object, count: int) -> bool:
    return isinstance(value, list) and len(value) == count and all(is_number(v) and abs(v) < 1e12 for v in value)


def _feature_at(entry: Fields, point: Array, model: Model, features: Features) -> Feature:
    distance, triangles = features.nearest(point)
    place = point_text(point + model.centre)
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


def point_text(point: Array) -> str:
    """As a TOML array."""
    return "[{}]".format(", ".join(f"{round(value, 3):z.10g}" for value in point.tolist()))
