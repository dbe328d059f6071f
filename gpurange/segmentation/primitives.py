"""Which primitive a group of patches lies on, if any, and which way it curves."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.graph import Graph, members
from gpurange.segmentation.primitive_fits import (
    Frame,
    Indices,
    NormalEquations,
    Quadratic,
    Samples,
    Shape,
    fit_quadratic,
    guess_shape,
    locate,
    mean_frame,
    misfit,
    monomials,
    normal_at,
    normal_equations,
    refine,
    scatter,
    squared_distance,
    thinned,
    touching_cylinder,
)
from gpurange.segmentation.tables import CONCAVE, CONE, CONVEX, CYLINDER, FREE_FORM, PLANAR, PLANE, SPHERE
from gpurange_kernels.matrices import spread
from gpurange_kernels.noise import fit_tolerance
from gpurange_kernels.region_moments import (
    region_normal,
)
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes
from gpurange_kernels.vectors import dot, times


class GroupShape(NamedTuple):
    shape: Shape
    sense: int
    roughness: float
    """Its misfit, in noise variances."""
    fitted_at: float
    """The group's number of pixels when the shape was last fitted."""
    chosen_at: float
    """And when its kind was last chosen."""


Shapes = Annotated[Array, Axes("patches", GroupShape)]
_FEW = 32  # samples that choose a shape


@borrowing
def shape_at(shapes: Shapes, g: int) -> Shape:
    kind, anchor, axis, radius, taper = shapes[g].shape
    return Shape(int(kind), anchor, axis, radius, taper)


@borrowing
def allowance(graph: Graph, pixels: float) -> float:
    """The difference between two misfits that is no evidence for either shape."""
    return fit_tolerance(graph.noise, pixels, 1.2, 1.5, 30.0)


@borrowing
def waviness(graph: Graph) -> float:
    """The angle, in radians, by which the sensor bends what is flat. It follows the noise that pixels share."""
    noise = graph.noise
    shared = noise.level * noise.correlated / (noise.pixel_area / noise.binned)
    return min(0.45 * math.sqrt(shared), math.radians(20))


@borrowing
def plane_of(graph: Graph, g: int) -> Shape:
    return Shape(PLANE, graph.regions[g].moments.centroid, region_normal(graph.regions[g]), 0.0, 0.0)


def fit_shapes(graph: Graph, shapes: Shapes) -> None:
    """Fit each group that has grown since its last fit, and choose its kind afresh if it has grown much."""
    (order, starts), samples, system = members(graph), graph.samples, normal_equations()
    for g in range(1, len(shapes)):
        pixels = graph.regions[g].moments.pixels
        if graph.parents[g] != g or pixels <= shapes[g].fitted_at:
            continue
        chosen, shape = order[starts[g] : starts[g + 1]], shape_at(shapes, g)
        if pixels > 1.3 * shapes[g].chosen_at or (shape.kind == PLANE and pixels < 70):
            shape, shapes[g].sense = _best_shape(graph, g, chosen, system)
            shapes[g].chosen_at = pixels
        elif shape.kind == PLANE:
            shape = plane_of(graph, g)
        elif shape.kind != FREE_FORM:
            refined = refine(samples, chosen, shape, 1, system)
            if misfit(samples, chosen, refined) < misfit(samples, chosen, shape):
                shape = refined
        shapes[g].shape = shape
        shapes[g].roughness = _roughness(samples, thinned(chosen, _FEW), shape)
        shapes[g].fitted_at = pixels


@borrowing
def _roughness(samples: Samples, chosen: Indices, shape: Shape) -> float:
    """A misfit that a few bad samples along the edge do not decide: the harmonic mean, with none below 1."""
    total = pixels = 0.0
    for s in chosen:
        own = spread(samples[s].moments.covariance, samples[s].normal)
        error = own if shape.kind == FREE_FORM else squared_distance(samples, s, shape)
        total += samples[s].moments.pixels / max(samples[s].trust * error / samples[s].moments.pixels, 1.0)
        pixels += samples[s].moments.pixels
    return pixels / total


def _best_shape(graph: Graph, g: int, chosen: Indices, system: NormalEquations) -> tuple[Shape, int]:
    """The simplest shape that no other clearly beats, and its sense."""
    samples, plane, pixels = graph.samples, plane_of(graph, g), graph.regions[g].moments.pixels
    if not math.isfinite(plane.axis[2]) or pixels < 16:
        plane = Shape(PLANE, plane.anchor, samples[chosen[0]].normal, 0.0, 0.0)
    if len(chosen) < 7 or pixels < 70:
        return plane, PLANAR
    allowed, floor = allowance(graph, pixels), scatter(samples, chosen)
    flat = (misfit(samples, chosen, plane) - floor) / allowed
    if flat < 1:
        return plane, PLANAR
    few = thinned(chosen, _FEW)
    frame = mean_frame(samples, few)
    quadratic = fit_quadratic(samples, few, frame, system)
    if flat < 20 and _bend(samples, few, frame, quadratic) < waviness(graph):
        return plane, PLANAR
    shape = _best_curved(samples, few, frame, quadratic, 0.3 * allowed, system)
    curved = (misfit(samples, chosen, shape) - floor) / allowed
    if len(few) < len(chosen) and curved < 6:
        shape = refine(samples, chosen, shape, 1, system)
        curved = (misfit(samples, chosen, shape) - floor) / allowed
    if flat < 4 and not flat - curved > 1:
        return plane, PLANAR
    if not curved < 2 and len(chosen) >= _FEW:
        shape, curved = _without_strays(samples, chosen, shape, allowed, system)
    if curved < 2 and shape.radius > 0:
        return shape, _sense_on(samples, few, shape)
    return Shape(FREE_FORM, plane.anchor, plane.axis, 0.0, 0.0), CONVEX if quadratic.uu + quadratic.vv < 0 else CONCAVE


@borrowing
def _bend(samples: Samples, chosen: Indices, frame: Frame, quadratic: Quadratic) -> float:
    """The angle of the arc whose normals vary as much as a quadratic's do over the samples."""
    _, _, _, uu, uv, vv = quadratic
    total = pixels = 0.0
    for s in chosen:
        _, u, v, _, _, _ = monomials(samples, s, frame)[0]
        total += samples[s].moments.pixels * ((2 * uu * u + uv * v) ** 2 + (uv * u + 2 * vv * v) ** 2)
        pixels += samples[s].moments.pixels
    return math.sqrt(12 * total / pixels)


@borrowing
def _best_curved(
    samples: Samples, few: Indices, frame: Frame, quadratic: Quadratic, margin: float, system: NormalEquations
) -> Shape:
    """A sphere or a cylinder, or a cone if that is better by the margin."""
    sphere = guess_shape(samples, few, frame.origin, SPHERE, system)
    best, least = sphere, misfit(samples, few, sphere)
    cylinder, touching = guess_shape(samples, few, frame.origin, CYLINDER, system), touching_cylinder(frame, quadratic)
    error, other = misfit(samples, few, cylinder), misfit(samples, few, touching)
    if other < error or math.isnan(error):
        cylinder, error = touching, other
    if error < 3 * least:
        cylinder = refine(samples, few, cylinder, 3, system)
        error = misfit(samples, few, cylinder)
    if error < least or not math.isfinite(least):
        best, least = cylinder, error
    else:
        best = refine(samples, few, sphere, 2, system)
        least = misfit(samples, few, best)
    if least - scatter(samples, few) > margin and len(few) >= 14:
        cone = guess_shape(samples, few, frame.origin, CONE, system)
        if not misfit(samples, few, cone) < error:
            cone = Shape(CONE, cylinder.anchor, cylinder.axis, cylinder.radius, 0.0)
        cone = refine(samples, few, cone, 4, system)
        if misfit(samples, few, cone) < least - margin:
            return cone
    return best


def _without_strays(
    samples: Samples, chosen: Indices, shape: Shape, allowed: float, system: NormalEquations
) -> tuple[Shape, float]:
    """Fit again to the nearest samples: a face may have taken a few facets from a neighbour that it runs into.

    If nine tenths of the pixels then lie on the shape, the others become strays. Returns the shape and its excess
    misfit in allowances, which is otherwise infinite.
    """
    few = thinned(chosen, _FEW)
    for _ in range(2):
        errors = _excesses(samples, few, shape)
        nearest = few[errors <= 2 * errors.mean()]
        if len(nearest) < _FEW // 2:
            return shape, math.inf
        frame = mean_frame(samples, nearest)
        shape = _best_curved(
            samples, nearest, frame, fit_quadratic(samples, nearest, frame, system), 0.3 * allowed, system
        )
    fitting = _excesses(samples, chosen, shape) < 6 * allowed
    inliers, total, kept = chosen[fitting], 0.0, 0.0
    for i in range(len(chosen)):
        total += samples[chosen[i]].moments.pixels
        kept += samples[chosen[i]].moments.pixels * fitting[i]
    if kept < 0.9 * total:
        return shape, math.inf
    shape = refine(samples, inliers, shape, 1, system)
    curved = (misfit(samples, inliers, shape) - scatter(samples, inliers)) / allowed
    if curved < 1 and shape.radius > 0:
        for s in chosen[~fitting]:
            samples[s].trust = 0
        return shape, curved
    return shape, math.inf


def _excesses(samples: Samples, chosen: Indices, shape: Shape) -> Array:
    """The squared distance of each sample's middle from a shape, in noise variances."""
    errors = np.empty(len(chosen))
    for i in range(len(chosen)):
        pixels, _, centroid, covariance = samples[chosen[i]].moments
        errors[i] = samples[chosen[i]].trust / pixels * locate(shape, centroid, covariance)[0] ** 2
    return errors


@borrowing
def _sense_on(samples: Samples, chosen: Indices, shape: Shape) -> int:
    """Convex where the sensor sees the shape's outside."""
    agreement = 0.0
    for s in chosen:
        outward = normal_at(shape, samples[s].moments.centroid)
        agreement += samples[s].moments.pixels * dot(outward, samples[s].normal)
    return CONVEX if agreement > 0 else CONCAVE


@borrowing
def seen_normal(shapes: Shapes, g: int, point: Vector) -> Vector:
    """Of a group's primitive, near a point, on the side of the sensor."""
    return times(normal_at(shape_at(shapes, g), point), -1.0 if shapes[g].sense == CONCAVE else 1.0)
