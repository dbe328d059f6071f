"""Which primitive a group of patches lies on, if any, and which way it curves."""

import math

import numpy as np

from gpurange.segmentation.graph import Graph, members
from gpurange.segmentation.primitive_fits import (
    SAMPLE_NORMAL,
    TRUST,
    Frame,
    Quadratic,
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
from gpurange_kernels.noise import BINNED, CORRELATED, LEVEL, PIXEL_AREA, leeway
from gpurange_kernels.region_moments import CENTROID, PIXELS, region_at, region_normal
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.vectors import dot, set_triple, times, triple_at

# Columns of the table of shapes, a row for each group: a Shape, its sense and roughness, and the group's number of
# pixels when the shape was last fitted and when its kind was last chosen.
KIND, ANCHOR, AXIS, RADIUS, TAPER = 0, 1, 4, 7, 8
SENSE, ROUGHNESS, FITTED_AT, CHOSEN_AT, SHAPE_COLUMNS = range(9, 14)
_FEW = 32  # samples that choose a shape


@borrowing
def shape_at(shapes: Array, g: int) -> Shape:
    anchor, axis = triple_at(shapes, g, ANCHOR), triple_at(shapes, g, AXIS)
    return int(shapes[g, KIND]), anchor, axis, shapes[g, RADIUS], shapes[g, TAPER]


@borrowing
def allowance(graph: Graph, pixels: float) -> float:
    """The difference between two misfits that is no evidence for either shape."""
    return leeway(graph.noise, 0, pixels, 1.2, 1.5, 30.0)


@borrowing
def waviness(graph: Graph) -> float:
    """The angle, in radians, by which the sensor bends what is flat. It follows the noise that pixels share."""
    noise = graph.noise
    shared = noise[0, LEVEL] * noise[0, CORRELATED] / (noise[0, PIXEL_AREA] / noise[0, BINNED])
    return min(0.45 * math.sqrt(shared), math.radians(20))


@borrowing
def plane_of(graph: Graph, g: int) -> Shape:
    return PLANE, triple_at(graph.regions, g, CENTROID), region_normal(graph.regions, g), 0.0, 0.0


def fit_shapes(graph: Graph, shapes: Array) -> None:
    """Fit each group that has grown since its last fit, and choose its kind afresh if it has grown much."""
    (order, starts), samples, system = members(graph), graph.samples, normal_equations()
    for g in range(1, len(shapes)):
        pixels = graph.regions[g, PIXELS]
        if graph.parent[g] != g or pixels <= shapes[g, FITTED_AT]:
            continue
        chosen, shape = order[starts[g] : starts[g + 1]], shape_at(shapes, g)
        if pixels > 1.3 * shapes[g, CHOSEN_AT] or (shape[0] == PLANE and pixels < 70):
            shape, shapes[g, SENSE] = _best_shape(graph, g, chosen, system)
            shapes[g, CHOSEN_AT] = pixels
        elif shape[0] == PLANE:
            shape = plane_of(graph, g)
        elif shape[0] != FREE_FORM:
            refined = refine(samples, chosen, shape, 1, system)
            if misfit(samples, chosen, refined) < misfit(samples, chosen, shape):
                shape = refined
        shapes[g, KIND], anchor, axis, shapes[g, RADIUS], shapes[g, TAPER] = shape
        set_triple(shapes, g, ANCHOR, anchor)
        set_triple(shapes, g, AXIS, axis)
        shapes[g, ROUGHNESS] = _roughness(samples, thinned(chosen, _FEW), shape)
        shapes[g, FITTED_AT] = pixels


@borrowing
def _roughness(samples: Array, chosen: Array, shape: Shape) -> float:
    """A misfit that a few bad samples along the edge do not decide: the harmonic mean, with none below 1."""
    total = pixels = 0.0
    for s in chosen:
        own = spread(region_at(samples, s)[3], triple_at(samples, s, SAMPLE_NORMAL))
        error = own if shape[0] == FREE_FORM else squared_distance(samples, s, shape)
        total += samples[s, PIXELS] / max(samples[s, TRUST] * error / samples[s, PIXELS], 1.0)
        pixels += samples[s, PIXELS]
    return pixels / total


def _best_shape(graph: Graph, g: int, chosen: Array, system: Array) -> tuple[Shape, int]:
    """The simplest shape that no other clearly beats, and its sense."""
    samples, plane, pixels = graph.samples, plane_of(graph, g), graph.regions[g, PIXELS]
    if not math.isfinite(plane[2][2]) or pixels < 16:
        plane = PLANE, plane[1], triple_at(samples, chosen[0], SAMPLE_NORMAL), 0.0, 0.0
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
    if curved < 2 and shape[3] > 0:
        return shape, _sense_on(samples, few, shape)
    return (FREE_FORM, plane[1], plane[2], 0.0, 0.0), CONVEX if quadratic[3] + quadratic[5] < 0 else CONCAVE


@borrowing
def _bend(samples: Array, chosen: Array, frame: Frame, quadratic: Quadratic) -> float:
    """The angle of the arc whose normals vary as much as a quadratic's do over the samples."""
    _, _, _, uu, uv, vv = quadratic
    total = pixels = 0.0
    for s in chosen:
        _, u, v, _, _, _ = monomials(samples, s, frame)[0]
        total += samples[s, PIXELS] * ((2 * uu * u + uv * v) ** 2 + (uv * u + 2 * vv * v) ** 2)
        pixels += samples[s, PIXELS]
    return math.sqrt(12 * total / pixels)


@borrowing
def _best_curved(samples: Array, few: Array, frame: Frame, quadratic: Quadratic, margin: float, system: Array) -> Shape:
    """A sphere or a cylinder, or a cone if that is better by the margin."""
    sphere = guess_shape(samples, few, frame[0], SPHERE, system)
    best, least = sphere, misfit(samples, few, sphere)
    cylinder, touching = guess_shape(samples, few, frame[0], CYLINDER, system), touching_cylinder(frame, quadratic)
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
        cone = guess_shape(samples, few, frame[0], CONE, system)
        if not misfit(samples, few, cone) < error:
            cone = CONE, cylinder[1], cylinder[2], cylinder[3], 0.0
        cone = refine(samples, few, cone, 4, system)
        if misfit(samples, few, cone) < least - margin:
            return cone
    return best


def _without_strays(samples: Array, chosen: Array, shape: Shape, allowed: float, system: Array) -> tuple[Shape, float]:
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
        total += samples[chosen[i], PIXELS]
        kept += samples[chosen[i], PIXELS] * fitting[i]
    if kept < 0.9 * total:
        return shape, math.inf
    shape = refine(samples, inliers, shape, 1, system)
    curved = (misfit(samples, inliers, shape) - scatter(samples, inliers)) / allowed
    if curved < 1 and shape[3] > 0:
        for s in chosen[~fitting]:
            samples[s, TRUST] = 0
        return shape, curved
    return shape, math.inf


def _excesses(samples: Array, chosen: Array, shape: Shape) -> Array:
    """The squared distance of each sample's middle from a shape, in noise variances."""
    errors = np.empty(len(chosen))
    for i in range(len(chosen)):
        pixels, _, centroid, covariance = region_at(samples, chosen[i])
        errors[i] = samples[chosen[i], TRUST] / pixels * locate(shape, centroid, covariance)[0] ** 2
    return errors


@borrowing
def _sense_on(samples: Array, chosen: Array, shape: Shape) -> int:
    """Convex where the sensor sees the shape's outside."""
    agreement = 0.0
    for s in chosen:
        outward = normal_at(shape, triple_at(samples, s, CENTROID))
        agreement += samples[s, PIXELS] * dot(outward, triple_at(samples, s, SAMPLE_NORMAL))
    return CONVEX if agreement > 0 else CONCAVE


@borrowing
def seen_normal(shapes: Array, g: int, point: Vector) -> Vector:
    """Of a group's primitive, near a point, on the side of the sensor."""
    return times(normal_at(shape_at(shapes, g), point), -1.0 if shapes[g, SENSE] == CONCAVE else 1.0)
