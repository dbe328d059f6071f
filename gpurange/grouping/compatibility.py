"""The compatibility functions that a network may name, and the S-curve that turns their values into certainties."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpurange.grouping.instances import Groups, Pairs, Triples
from gpurange.grouping.planes import Planes, spread
from gpurange_kernels.runtime.language import Array

Function = Callable[[Any], ArrayLike]


def s_curve(value: ArrayLike, full: float, zero: float) -> Array:
    """1 where the size of `value` is `full` and 0 where it is `zero`, with two parabolas between and level beyond.

    With `full` = 0 it is Liscano's curve, whose gamma is `zero` and whose beta is half of that.
    """
    way = np.clip((np.abs(value) - full) / (zero - full), 0, 1)
    return np.where(way <= 0.5, 1 - 2 * way**2, 2 * (1 - way) ** 2)


def planarity(faces: Planes) -> Array:
    return faces.rms**2


def edge(faces: Planes) -> Array:
    return (faces.pixels - faces.polygon_pixels) / faces.pixels


def parallelism(pairs: Pairs) -> Array:
    return np.minimum(pairs.angle, 180 - pairs.angle)


def coplanarity(pairs: Pairs) -> Array:
    apart = pairs.b.centroid - pairs.a.centroid
    sine = np.vecdot(pairs.a.normal, apart) / np.maximum(np.linalg.norm(apart, axis=1), 1e-12)
    return np.degrees(np.arcsin(np.clip(sine, -1, 1)))


def proximity(pairs: Pairs) -> Array:
    return pairs.gap_area / (pairs.a.area + pairs.b.area)


def roughness(faces: Planes) -> Array:
    relief = np.sqrt(np.maximum(faces.tolerance**2 - np.fmax(faces.noise, faces.surface_rms) ** 2, 0))
    return faces.surface_rms / np.hypot(faces.noise, relief)


def curvature(faces: Planes) -> Array:
    return np.sqrt(np.maximum(faces.rms**2 - faces.surface_rms**2, 0)) / faces.tolerance


def turn(pairs: Pairs) -> Array:
    """The angle between the normals, less what the narrower face cannot resolve in the direction of the turn."""
    unsure = np.zeros(len(pairs))
    for face, other in ((pairs.a, pairs.b), (pairs.b, pairs.a)):
        width = np.sqrt(np.maximum(spread(face.covariance, other.normal), 1e-24))
        blur = (2 * face.wobble + pairs.detail / 12**0.5) * np.sin(np.radians(pairs.angle))
        unsure = np.maximum(unsure, np.minimum(blur / width, 1))
    return np.maximum(pairs.angle - np.degrees(np.arcsin(unsure)), 0)


def offset(pairs: Pairs) -> Array:
    larger, smaller = np.where(pairs.a.pixels >= pairs.b.pixels, pairs.faces.T, pairs.faces.T[::-1]) - 1
    return pairs.planes.offset(larger, pairs.planes[smaller])


def contact(pairs: Pairs) -> Array:
    """A box on a floor meets it along a quarter of their seam, so a long seam counts as half the smaller's width."""
    whole = np.minimum(pairs.seam, np.sqrt(np.minimum(pairs.a.pixels, pairs.b.pixels)) / 2)
    return np.minimum(pairs.meeting / np.maximum(whole, 1), 1)


def jump(pairs: Pairs) -> Array:
    return pairs.jump


def corner_gap(pairs: Pairs) -> Array:
    return pairs.meeting_gap / np.sqrt(np.minimum(pairs.a.area, pairs.b.area))


def open_gap(pairs: Pairs) -> Array:
    return pairs.seen_gap / np.sqrt(np.maximum(pairs.a.area, pairs.b.area))


def hidden_gap(pairs: Pairs) -> Array:
    return pairs.hidden_gap / np.sqrt(np.maximum(pairs.a.area, pairs.b.area))


def independence(triples: Triples) -> Array:
    return np.abs(np.linalg.det(triples.planes.normal[triples.faces - 1]))


def remoteness(triples: Triples) -> Array:
    """1 for the corner of a rectangle."""
    planes, rows = triples.planes, triples.faces - 1
    radius = np.sqrt(3 * np.trace(planes.covariance, axis1=1, axis2=2) + planes.noise**2)
    return (np.linalg.norm(triples.vertex[:, None] - planes.centroid[rows], axis=2) / radius[rows]).max(1)


def relief(groups: Groups) -> Array:
    return curvature(groups.planes)


_BY_SCOPE: dict[str, list[Function]] = {
    "face": [planarity, edge, roughness, curvature],
    "pair": [parallelism, coplanarity, proximity, turn, offset, contact, jump, corner_gap, open_gap, hidden_gap],
    "triple": [independence, remoteness],
    "group": [relief],
}
FUNCTIONS = {scope: {function.__name__: function for function in listed} for scope, listed in _BY_SCOPE.items()}
