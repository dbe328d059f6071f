"""Which primitive a group of patches lies on, if any, and which way it curves."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange.segmentation.graph import Graph, PerPatch, members
from gpurange.segmentation.group_geometry import allowance, plane_of, waviness, width_in_pitches
from gpurange.segmentation.parameters import (
    BOWED_PLANE,
    CONE_MARGIN,
    FEWEST_CURVED_PIXELS,
    FEWEST_FOR_A_PLANE,
    FEWEST_SAMPLES,
    FIT_SAMPLES,
    FLAT_ARC,
    FORM_ERROR,
    FREE_FORM_GROWTH,
    HOPELESS_MISFIT,
    MOST_FORM_SHARE,
    MOSTLY_EXPLAINED,
    NEW_KIND_GROWTH,
    PASSABLE_PLANE,
    PRIMITIVE_MISFIT,
    ROUGHEST_FACE,
    STRAY,
    STRAY_SHARE,
    WIDEST_TILT,
)
from gpurange.segmentation.primitive_fits import (
    Frame,
    Indices,
    NormalEquations,
    Quadratic,
    Samples,
    fit_narrow_quadratic,
    fit_quadratic,
    guess_shape,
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
from gpurange_kernels.matrices import adjugate, spread, trace
from gpurange_kernels.noise import sight_at
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes, In, InOut, width
from gpurange_kernels.shapes import Shape, locate
from gpurange_kernels.tiles import TILE
from gpurange_kernels.vectors import dot, minus, times


class GroupShape(NamedTuple):
    shape: Shape
    sense: int
    roughness: float
    """Its misfit, in noise variances."""
    scatter: float
    """The same without any gentle form error: no more than a few times that about its patches' own planes."""
    fitted_at: float
    """The group's number of pixels when the shape was last fitted."""
    chosen_at: float
    """And when its kind was last chosen."""


Shapes = Annotated[Array, Axes("patches", GroupShape)]


@borrowing
def shape_at(shapes: Shapes, g: int) -> Shape:
    kind, anchor, axis, radius, taper = shapes[g].shape
    return Shape(int(kind), anchor, axis, radius, taper)


def fit_shapes(graph: Graph, shapes: Shapes, final: bool = False) -> None:
    """Fit each group that has grown since its last fit, and choose its kind afresh if it has grown much.

    A free-form group seldom grows into a primitive, so it waits longer for that, until the `final` fit.
    """
    (order, starts), samples, system = members(graph), graph.samples, normal_equations()
    for g in range(1, len(shapes)):
        pixels = graph.regions[g].moments.pixels
        waits = shapes[g].shape.kind == FREE_FORM and not final
        outgrown = pixels > (FREE_FORM_GROWTH if waits else NEW_KIND_GROWTH) * shapes[g].chosen_at
        if graph.parents[g] != g or (pixels <= shapes[g].fitted_at and not outgrown):
            continue
        chosen, shape = order[starts[g] : starts[g + 1]], shape_at(shapes, g)
        if shape.kind > PLANE:  # what it has gained may hold strays
            shape = _polished(samples, chosen, shape, system)
            chosen = np.array([s for s in chosen if samples[s].trust > 0], np.uint32)
        if outgrown or (shape.kind == PLANE and pixels < FEWEST_CURVED_PIXELS):
            shape, shapes[g].sense = _best_shape(graph, g, chosen, system)
            shapes[g].chosen_at = pixels
        elif shape.kind == PLANE:
            shape = plane_of(graph, g)
        shapes[g].shape = shape
        shapes[g].roughness, shapes[g].scatter = _roughness(samples, thinned(chosen, FIT_SAMPLES), shape)
        shapes[g].fitted_at = pixels


def _polished(samples: Samples, chosen: Indices, shape: Shape, system: NormalEquations) -> Shape:
    """Refine a curved primitive that has gained samples. Those that lie far off it become strays."""
    near = _excesses(samples, chosen, shape) < STRAY * _roughness(samples, thinned(chosen, FIT_SAMPLES), shape)[0]
    if near.sum() >= max((1 - 2 * STRAY_SHARE) * len(chosen), FEWEST_SAMPLES):
        for s in chosen[~near]:
            samples[s].trust = 0
        chosen = chosen[near]
    refined = refine(samples, chosen, shape, 1, system)
    return refined if misfit(samples, chosen, refined) < misfit(samples, chosen, shape) else shape


@host
def fit_given_senses(graph: InOut[Graph], senses: In[PerPatch]) -> Shapes:
    """The groups' shapes, where other tests have decided which are planar, convex and concave."""
    (order, starts), system = members(graph), normal_equations()
    shapes: Shapes = np.zeros((len(graph.parents), width(GroupShape)))
    for g in range(1, len(shapes)):
        if starts[g] < starts[g + 1]:
            chosen = order[starts[g] : starts[g + 1]]
            shape = _own_plane(graph, g, chosen)
            if senses[g] != PLANAR:
                curved, sense = _best_shape(graph, g, chosen, system)
                shape = curved if sense == senses[g] else Shape(FREE_FORM, shape.anchor, shape.axis, 0.0, 0.0)
            shapes[g].shape, shapes[g].sense = shape, senses[g]
    return shapes


@borrowing
def _roughness(samples: Samples, chosen: Indices, shape: Shape) -> tuple[float, float]:
    """A group's `roughness` and `scatter`.

    They are harmonic means, with no term below 1, so that a few bad samples along the edge do not decide them.
    """
    to_shape = to_patches = pixels = 0.0
    for s in chosen:
        count, own = samples[s].moments.pixels, spread(samples[s].moments.covariance, samples[s].normal)
        error = own if shape.kind == FREE_FORM else squared_distance(samples, s, shape)
        to_shape += count / max(samples[s].trust * error / count, 1.0)
        to_patches += count / max(samples[s].trust * own / count, 1.0)
        pixels += count
    return pixels / to_shape, min(pixels / to_shape, ROUGHEST_FACE * pixels / to_patches)


@borrowing
def _own_plane(graph: Graph, g: int, chosen: Indices) -> Shape:
    plane = plane_of(graph, g)
    if math.isfinite(plane.axis[2]) and graph.regions[g].moments.pixels >= FEWEST_FOR_A_PLANE:
        return plane
    return Shape(PLANE, plane.anchor, graph.samples[chosen[0]].normal, 0.0, 0.0)


def _best_shape(graph: Graph, g: int, chosen: Indices, system: NormalEquations) -> tuple[Shape, int]:
    """The simplest shape that no other clearly beats, and its sense.

    `flat` and `curved` are the misfits of a plane and of the best curved primitive beyond the samples' own scatter, in
    allowances. A face may also leave its shape by its form error, which a precise sensor shows far above its noise.
    """
    samples, plane, pixels = graph.samples, _own_plane(graph, g, chosen), graph.regions[g].moments.pixels
    if len(chosen) < FEWEST_SAMPLES or pixels < FEWEST_CURVED_PIXELS:
        return plane, PLANAR
    allowed, floor = allowance(graph, pixels), scatter(samples, chosen)
    flat = (misfit(samples, chosen, plane) - floor) / allowed
    if flat < 1:
        return plane, PLANAR
    few = thinned(chosen, FIT_SAMPLES)
    frame = mean_frame(samples, few)
    if width_in_pitches(graph, g) < 3 * TILE:  # samples are whole tiles, so there may be only two rows of them
        quadratic = fit_narrow_quadratic(samples, few, frame, system)
    else:
        quadratic = fit_quadratic(samples, few, frame, system)
    along, across = form_errors(graph, g, few)
    # A face that is near its plane and bends little is a plane, however clearly a precise sensor shows the bow.
    bow = 4 * along  # the square of twice the form error
    is_near_plane = flat < max(BOWED_PLANE, bow / allowed)
    if is_near_plane and _bend(samples, few, frame, quadratic) < max(waviness(graph), FLAT_ARC):
        return plane, PLANAR

    form = min(across, MOST_FORM_SHARE * flat * allowed)
    shape = _best_curved(samples, few, frame, quadratic, CONE_MARGIN * allowed, form, system)
    curved = (misfit(samples, chosen, shape) - floor) / (allowed + form)
    if len(few) < len(chosen) and curved < HOPELESS_MISFIT:
        shape = refine(samples, chosen, shape, 1, system)
        curved = (misfit(samples, chosen, shape) - floor) / (allowed + form)
    if flat < PASSABLE_PLANE and not flat - curved > 1:
        return plane, PLANAR
    unexplained = curved * (allowed + form) / allowed  # with no form error, as `flat` is
    if PRIMITIVE_MISFIT <= unexplained < MOSTLY_EXPLAINED * flat and len(chosen) >= FIT_SAMPLES:
        tolerance = allowed + form * (curved >= PRIMITIVE_MISFIT)
        cleaner, rest = _without_strays(samples, chosen, shape, tolerance, system)
        if rest < PRIMITIVE_MISFIT:
            shape, curved = cleaner, rest
    if curved < PRIMITIVE_MISFIT and shape.radius > 0:
        return shape, _sense_on(samples, few, shape)
    if _flat_but_for_its_rim(samples, chosen, plane, floor + bow, system):
        return plane, PLANAR
    return Shape(FREE_FORM, plane.anchor, plane.axis, 0.0, 0.0), _free_form_sense(graph, few, frame, quadratic)


@borrowing
def _free_form_sense(graph: Graph, chosen: Indices, frame: Frame, quadratic: Quadratic) -> int:
    """The sign of the quadratic's mean curvature.

    A face that wraps round the sensor, as a tunnel does, is no height field over its frame, and its quadratic means
    nothing. It is concave if its normals point toward its centroid: if Σ n · (p - centroid) is negative.
    """
    samples, middle = graph.samples, sight_at(graph.noise, frame.origin)
    outward, wraps = 0.0, False
    for s in chosen:
        pixels, _, centroid, _ = samples[s].moments
        outward += pixels * dot(samples[s].normal, minus(centroid, frame.origin))
        wraps |= dot(sight_at(graph.noise, centroid), middle) < WIDEST_TILT  # it spans some 90° of the view, or more
    is_convex = outward > 0 if wraps else quadratic.uu + quadratic.vv < 0
    return CONVEX if is_convex else CONCAVE


def _flat_but_for_its_rim(
    samples: Samples, chosen: Indices, plane: Shape, limit: float, system: NormalEquations
) -> bool:
    """A floor that runs up into a blurred wall is still a plane, if all but a few samples fit it and do not bend."""
    distances = np.array([squared_distance(samples, s, plane) for s in chosen])
    pixels = np.array([samples[s].moments.pixels for s in chosen])
    near = distances < 3 * (distances * pixels).sum() / pixels.sum()  # a rim is far beyond the mean square
    if near.sum() < FIT_SAMPLES or pixels[near].sum() < (1 - STRAY_SHARE) * pixels.sum():
        return False
    few = thinned(chosen[near], FIT_SAMPLES)
    if misfit(samples, few, plane) > limit:
        return False
    frame = mean_frame(samples, few)
    return _bend(samples, few, frame, fit_quadratic(samples, few, frame, system)) < FLAT_ARC


@borrowing
def form_errors(graph: Graph, g: int, chosen: Indices) -> tuple[float, float]:
    """(FORM_ERROR · extent)² in noise variances: for a group's whole extent, and for the mean of its two."""
    trust = pixels = 0.0
    for s in chosen:
        trust, pixels = trust + graph.samples[s].trust, pixels + graph.samples[s].moments.pixels
    covariance, factor = graph.regions[g].moments.covariance, FORM_ERROR**2 * trust / pixels
    return factor * trace(covariance), factor * math.sqrt(max(trace(adjugate(covariance)), 0.0))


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
    samples: Samples,
    few: Indices,
    frame: Frame,
    quadratic: Quadratic,
    margin: float,
    form: float,
    system: NormalEquations,
) -> Shape:
    """A sphere or a cylinder, or a cone if that is better by the margin, and by more than form error would give."""
    sphere = guess_shape(samples, few, frame.origin, SPHERE, system)
    best, least = sphere, misfit(samples, few, sphere)
    cylinder, touching = guess_shape(samples, few, frame.origin, CYLINDER, system), touching_cylinder(frame, quadratic)
    error, other = misfit(samples, few, cylinder), misfit(samples, few, touching)
    if other < error or math.isnan(error):
        cylinder, error = touching, other
    if error < 3 * least:  # otherwise it is too far behind the sphere to be worth refining
        cylinder = refine(samples, few, cylinder, 3, system)
        error = misfit(samples, few, cylinder)
    if error < least or not math.isfinite(least):
        best, least = cylinder, error
    else:
        best = refine(samples, few, sphere, 2, system)
        least = misfit(samples, few, best)
    if least - scatter(samples, few) > margin and len(few) >= 14:  # over two for each of a cone's six parameters
        cone = guess_shape(samples, few, frame.origin, CONE, system)
        if not misfit(samples, few, cone) < error:
            cone = Shape(CONE, cylinder.anchor, cylinder.axis, cylinder.radius, 0.0)
        cone = refine(samples, few, cone, 4, system)
        # Form error raises the margin, but a cone that removes nine tenths of the excess misfit is a cone.
        excess = least - scatter(samples, few)
        if misfit(samples, few, cone) < least - max(margin, min(form, 0.9 * excess)):
            return cone
    return best


def _without_strays(
    samples: Samples, chosen: Indices, shape: Shape, allowed: float, system: NormalEquations
) -> tuple[Shape, float]:
    """Fit again to the nearest samples: a face may have taken a few facets from a neighbour that it runs into.

    If nine tenths of the pixels then lie on the shape, the others become strays. Returns the shape and its excess
    misfit in allowances, which is otherwise infinite.
    """
    few = thinned(chosen, FIT_SAMPLES)
    for _ in range(2):
        errors = _excesses(samples, few, shape)
        nearest = few[errors <= 2 * errors.mean()]
        if len(nearest) < FIT_SAMPLES // 2:
            return shape, math.inf
        frame = mean_frame(samples, nearest)
        quadratic = fit_quadratic(samples, nearest, frame, system)
        shape = _best_curved(samples, nearest, frame, quadratic, CONE_MARGIN * allowed, 0.0, system)
    fitting = _excesses(samples, chosen, shape) < 6 * allowed  # one sample may be farther off than their mean may
    inliers, total, kept = chosen[fitting], 0.0, 0.0
    for i in range(len(chosen)):
        total += samples[chosen[i]].moments.pixels
        kept += samples[chosen[i]].moments.pixels * fitting[i]
    if kept < (1 - STRAY_SHARE) * total:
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
