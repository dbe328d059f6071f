"""The compatibility functions that a network may name, and the S-curve that turns their values into certainties."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpurange.grouping.face_sets import Groups, Pairs, Triples
from gpurange.grouping.planes import Planes, quadratic_form
from gpurange_kernels.runtime.language import Array

Function = Callable[[Any], ArrayLike]


def s_curve(value: ArrayLike, full: float, zero: float) -> Array:
    """1 where the size of `value` is `full` and 0 where it is `zero`, with two parabolas between and level beyond.

    With `full` = 0 it is Liscano's curve, whose gamma is `zero` and whose beta is half of that.
    """
    fraction = np.clip((np.abs(value) - full) / (zero - full), 0, 1)
    return np.where(fraction <= 0.5, 1 - 2 * fraction**2, 2 * (1 - fraction) ** 2)


# Liscano's five functions (chapter 4)


def planarity(faces: Planes) -> Array:
    """The mean squared distance from the plane, in mm²."""
    return faces.rms**2


def edge(faces: Planes) -> Array:
    """The relative difference between the areas of a face and of its polygon, in the image."""
    return (faces.pixels - faces.polygon_pixels) / faces.pixels


def parallelism(pairs: Pairs) -> Array:
    """Degrees between the planes, from 0 to 90."""
    return np.minimum(pairs.angle, 180 - pairs.angle)


def coplanarity(pairs: Pairs) -> Array:
    """Degrees by which the line between the centroids leaves the first plane."""
    apart = pairs.b.centroid - pairs.a.centroid
    sine = np.vecdot(pairs.a.normal, apart) / np.maximum(np.linalg.norm(apart, axis=1), 1e-12)
    return np.degrees(np.arcsin(np.clip(sine, -1, 1)))


def proximity(pairs: Pairs) -> Array:
    """The gap's area over that of the two faces."""
    return pairs.gap_area / (pairs.a.area + pairs.b.area)


# The default network's, which follow the scan's noise and the level of detail


def roughness(faces: Planes) -> Array:
    """A face's error about its own surface, over the noise and the detail."""
    # The tolerance is the face's error and the detail in quadrature, so this recovers the detail's part.
    detail = np.sqrt(np.maximum(faces.tolerance**2 - np.fmax(faces.noise, faces.surface_rms) ** 2, 0))
    return faces.surface_rms / np.hypot(faces.noise, detail)


def thickness(faces: Planes) -> Array:
    """A face's error beyond the noise, over the rms radius of its points. Near 1 it is a lump, which fixes no plane."""
    radius = np.sqrt(np.trace(faces.covariance, axis1=1, axis2=2))
    return np.sqrt(np.maximum(faces.surface_rms**2 - faces.noise**2, 0)) / np.hypot(radius, faces.noise)


def curvature(faces: Planes) -> Array:
    """The error that a plane adds to that of the face's own surface, in tolerances."""
    return np.sqrt(np.maximum(faces.rms**2 - faces.surface_rms**2, 0)) / faces.tolerance


def turn(pairs: Pairs) -> Array:
    """Degrees between the normals, less what the narrower face cannot resolve in the direction of the turn.

    A face whose height is uncertain by h, and whose points spread by w, may be tilted by arcsin(h / w).
    """
    sine, unresolved = np.sin(np.radians(pairs.angle)), np.zeros(len(pairs))
    for face, other in ((pairs.a, pairs.b), (pairs.b, pairs.a)):
        # The spread along the other's normal is w times the sine, which is why h is multiplied by it too.
        spread = np.sqrt(np.maximum(quadratic_form(face.covariance, other.normal), 1e-24))
        height_error = 2 * face.standard_error + pairs.detail / 12**0.5  # the deviation of uniform relief
        unresolved = np.maximum(unresolved, np.minimum(height_error * sine / spread, 1))
    return np.maximum(pairs.angle - np.degrees(np.arcsin(unresolved)), 0)


def offset(pairs: Pairs) -> Array:
    """The smaller face's distance from the larger's plane, in tolerances."""
    larger, smaller = pairs.by_size
    return pairs.planes.offset(larger, pairs.planes[smaller])


def contact(pairs: Pairs) -> Array:
    """The share of their border along which they meet.

    A box on a floor meets it along a quarter of their border, so a long one counts as half the smaller face's width.
    """
    border = np.minimum(pairs.seam, np.sqrt(np.minimum(pairs.a.pixels, pairs.b.pixels)) / 2)
    return np.minimum(pairs.meeting / np.maximum(border, 1), 1)


def jump(pairs: Pairs) -> Array:
    """The pixels of their border along which one is in front."""
    return pairs.jump


def corner_gap(pairs: Pairs) -> Array:
    """The gap where their planes meet, in widths of the smaller face."""
    return pairs.meeting_gap / np.sqrt(np.minimum(pairs.a.area, pairs.b.area))


def open_gap(pairs: Pairs) -> Array:
    """The gap with no face in it, in widths of the larger face."""
    return pairs.seen_gap / np.sqrt(np.maximum(pairs.a.area, pairs.b.area))


def hidden_gap(pairs: Pairs) -> Array:
    """The gap behind nearer faces, in widths of the larger face."""
    return pairs.hidden_gap / np.sqrt(np.maximum(pairs.a.area, pairs.b.area))


def independence(triples: Triples) -> Array:
    """The determinant of the normals: 1 if they are square to each other, 0 if the planes share no one point."""
    return np.abs(np.linalg.det(triples.planes.normal[triples.faces - 1]))


def remoteness(triples: Triples) -> Array:
    """The distance of the planes' common point from the farthest face, in that face's radii."""
    planes, rows = triples.planes, triples.faces - 1
    # A rectangle with sides a and b has a covariance of trace (a² + b²) / 12, so this is half its diagonal.
    radius = np.sqrt(3 * np.trace(planes.covariance, axis1=1, axis2=2) + planes.noise**2)
    return (np.linalg.norm(triples.vertex[:, None] - planes.centroid[rows], axis=2) / radius[rows]).max(1)


def relief(groups: Groups) -> Array:
    """The error that one plane adds to that of the pieces, in tolerances."""
    return curvature(groups.planes)


_BY_SCOPE: dict[str, list[Function]] = {
    "face": [planarity, edge, roughness, thickness, curvature],
    "pair": [parallelism, coplanarity, proximity, turn, offset, contact, jump, corner_gap, open_gap, hidden_gap],
    "triple": [independence, remoteness],
    "group": [relief],
}
FUNCTIONS = {scope: {function.__name__: function for function in listed} for scope, listed in _BY_SCOPE.items()}
