"""The conditions that a view of a part suggests: bounds round what was measured of it."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from gpurange.recognition import representation as columns
from gpurange.recognition.representation import SILHOUETTE_FEATURES, Representation
from gpurange.recognition.rules import SENSES, SURFACES, Bounds, Interval, Rule
from gpurange.segmentation import tables
from gpurange_kernels.runtime.language import Array

_FACES = 4  # the largest of a view
_LENGTH, _AREA, _ANGLE = 0.07, 0.3, 10.0  # how far a measurement may differ in another view: shares, and degrees
_SHAPES = {tables.SPHERE: "sphere", tables.CYLINDER: "cylinder", tables.CONE: "cone"}


def propose(view: Representation) -> Iterator[Rule]:
    """Named by their kind, and with no weights."""
    whole = dict(zip(SILHOUETTE_FEATURES, view.silhouette.tolist(), strict=True))
    if math.isfinite(whole["height"]):
        spare = 0.01 * whole["length"]
        yield Rule(
            "size on the floor",
            0,
            {},
            silhouette={n: _near(whole[n], _LENGTH, spare) for n in ("height", "length", "width")},
        )
    elif math.isfinite(whole["span"]):
        yield Rule("overall size", 0, {}, silhouette={"span": _near(whole["span"], _LENGTH)})
    largest = np.argsort(-view.patches[:, columns.AREA], kind="stable")[:_FACES].tolist()
    for p in largest:
        yield from _of_a_face(view.patches[p])
    for p, q in itertools.combinations(largest, 2):
        angle, farthest = view.pairs[p, q, [columns.NORMAL_ANGLE, columns.MAX_DISTANCE]].tolist()
        if math.isfinite(angle + farthest):
            pair = {
                "normal_angle": (round(angle - _ANGLE), round(angle + _ANGLE)),
                "max_distance": _near(farthest, _LENGTH),
            }
            yield Rule("two faces", 2, {}, face=_face(view.patches[p]), other=_face(view.patches[q]), pair=pair)


def _of_a_face(patch: Array) -> Iterator[Rule]:
    span = {"span": _near(patch[columns.SPAN], _LENGTH)}
    yield Rule("a face", 1, {}, face={**_face(patch), **span})
    if math.isfinite(height := patch[columns.HEIGHT]):
        yield Rule(
            "a face and its height",
            1,
            {},
            face={**_face(patch), "height": _near(height, _LENGTH / 2, 0.01 * patch[columns.SPAN])},
        )
    if shape := _SHAPES.get(int(patch[columns.SURFACE])):
        size = {"radius": _near(radius, _LENGTH)} if math.isfinite(radius := patch[columns.RADIUS]) else span
        area = {"area": _near(patch[columns.AREA], 3 * _AREA)}
        yield Rule(f"a {shape}", 1, {}, face={**_face(patch), **SURFACES[shape], **size, **area})


def _face(patch: Array) -> Bounds:
    return {**SENSES[tables.SENSES[int(patch[columns.SENSE])]], "area": _near(patch[columns.AREA], _AREA)}


def _near(value: float, share: float, spare: float = 0.0) -> Interval:
    return rounded(value / (1 + share) - spare), rounded(value * (1 + share) + spare)


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
