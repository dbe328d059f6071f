"""The conditions that a view of a part suggests: bounds round what was measured of it."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from gpurange.recognition.representation import SILHOUETTE_FEATURES, PatchFeatures, Representation
from gpurange.recognition.rules import SENSES, SURFACES, Bounds, Interval, Rule
from gpurange.recognition.teaching import parameters
from gpurange.segmentation import tables

_SHAPES = {tables.SPHERE: "sphere", tables.CYLINDER: "cylinder", tables.CONE: "cone"}
_ANGLE_RANGE = math.degrees(math.acos(parameters.SAME_WAY))


def propose(view: Representation) -> Iterator[Rule]:
    """Named by their kind, and with no weights."""
    whole = dict(zip(SILHOUETTE_FEATURES, view.silhouette.tolist(), strict=True))
    if math.isfinite(whole["height"]):
        spare = 0.01 * whole["length"]
        yield Rule(
            "size on the floor",
            0,
            {},
            silhouette={n: _near(whole[n], parameters.LENGTH_RANGE, spare) for n in ("height", "length", "width")},
        )
    elif math.isfinite(whole["span"]):
        yield Rule("overall size", 0, {}, silhouette={"span": _near(whole["span"], parameters.LENGTH_RANGE)})
    patches, between = [PatchFeatures(*row) for row in view.patches], view.pair
    largest = np.argsort(-view.patch.area, kind="stable")[: parameters.PROPOSING_FACES].tolist()
    for p in largest:
        yield from _of_a_face(patches[p])
    for p, q in itertools.combinations(largest, 2):
        angle, farthest = float(between.normal_angle[p, q]), float(between.max_distance[p, q])
        if math.isfinite(angle + farthest):
            pair = {
                "normal_angle": (round(angle - _ANGLE_RANGE), round(angle + _ANGLE_RANGE)),
                "max_distance": _near(farthest, parameters.LENGTH_RANGE),
            }
            yield Rule("two faces", 2, {}, face=_face(patches[p]), other=_face(patches[q]), pair=pair)


def _of_a_face(patch: PatchFeatures) -> Iterator[Rule]:
    span = {"span": _near(patch.span, parameters.LENGTH_RANGE)}
    yield Rule("a face", 1, {}, face={**_face(patch), **span})
    if math.isfinite(height := patch.height):
        yield Rule(
            "a face and its height",
            1,
            {},
            face={**_face(patch), "height": _near(height, parameters.LENGTH_RANGE / 2, 0.01 * patch.span)},
        )
    if shape := _SHAPES.get(int(patch.surface)):
        size = {"radius": _near(radius, parameters.LENGTH_RANGE)} if math.isfinite(radius := patch.radius) else span
        area = {"area": _near(patch.area, 3 * parameters.AREA_RANGE)}
        yield Rule(f"a {shape}", 1, {}, face={**_face(patch), **SURFACES[shape], **size, **area})


def _face(patch: PatchFeatures) -> Bounds:
    return {**SENSES[tables.SENSES[int(patch.sense)]], "area": _near(patch.area, parameters.AREA_RANGE)}


def _near(value: float, share: float, spare: float = 0.0) -> Interval:
    return rounded(value / (1 + share) - spare), rounded(value * (1 + share) + spare)


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
