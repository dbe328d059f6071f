"""Writing a checks file for a user to edit, from the features of a library's CAD models."""

import json
import math
from collections.abc import Iterator

from gpurange.errors import InputError
from gpurange.inspection.checks import point_text
from gpurange.inspection.feature_search import Features
from gpurange.inspection.features import Feature, PlaneFeature
from gpurange.inspection.nominal import NominalShape
from gpurange.recognition.library import Library
from gpurange.recognition.models import Model

_LISTED_AREA = 0.005  # of a part's surface, for a plane to be listed
_LISTED_ARC = 0.9 * math.pi  # a shorter arc is a fillet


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
        is_minor = feature.area < least_area if isinstance(feature, PlaneFeature) else feature.arc < _LISTED_ARC
        if is_minor or feature in listed:
            continue
        point = features.point_on(feature)
        like = {feature, *(copy for (copy,) in features.symmetric_copies((feature,), model.symmetry.rotations))}
        listed |= like
        middle, direction = point_text(feature.point + model.centre), point_text(feature.direction)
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
        yield f"faces = [{point_text(point + model.centre)}]"
        yield "tolerance = 0.2"
