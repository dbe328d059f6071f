"""Least-squares primitives, fitted to samples: small clumps of points known by their moments."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from gpurange_kernels.matrices import Symmetric, added, adjugate, applied, leading_axis, outer, scaled, spread, trace
from gpurange_kernels.region_moments import WeightedMoments
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, Vector
from gpurange_kernels.runtime.records import Axes
from gpurange_kernels.shapes import CONE, CYLINDER, PLANE, SPHERE, Radial, Shape, locate, off_surface, radial_place, sag
from gpurange_kernels.vectors import cross, dot, minus, perpendicular, plus, times, unit

SLOPE_WEIGHT = 0.03
"""Of its weight in a least-squares fit to the points themselves. A sample's slope is biased where its points crowd
toward the sensor, so it only settles what the samples' middles leave open: the radius through two rows of them."""
WIDE_SAMPLE_SAG = 0.005
"""Of a cylinder's radius: the sag of an arc of 20°. Narrower samples lie in enough rows without their slopes."""


class Sample(NamedTuple):
    moments: WeightedMoments
    trust: float
    """The number of its points over their variance across the surface; 0 for strays, which no fit sees."""
    normal: Vector
    """As a rule, that of the planar patch that it is part of."""


class Frame(NamedTuple):
    origin: Vector
    u: Vector
    v: Vector
    normal: Vector


class Quadratic(NamedTuple):
    """Height over a frame: the coefficients of 1, u, v, u², uv and v²; or the values of those terms."""

    one: float
    u: float
    v: float
    uu: float
    uv: float
    vv: float


Six = tuple[float, float, float, float, float, float]
Samples = Annotated[Array, Axes("samples", Sample)]
Indices = Annotated[Array, Axes("chosen")]
NormalEquations = Annotated[Array, Axes(6, 7)]
"""The upper triangle of A' W A, and A' W b in the last column."""
_RIGHT = 6
_UU, _UV, _VV = map(Quadratic._fields.index, ("uu", "uv", "vv"))

NO_SPREAD = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
NOWHERE = (0.0, 0.0, 0.0)


def normal_at(shape: Shape, point: Vector) -> Vector:
    return locate(shape, point, NO_SPREAD)[1]


@borrowing
def squared_distance(samples: Samples, s: int, shape: Shape) -> float:
    """The mean over a sample's points."""
    _, _, centroid, covariance = samples[s].moments
    distance, normal = locate(shape, centroid, covariance)
    return distance * distance + spread(covariance, normal)


@borrowing
def misfit(samples: Samples, chosen: Indices, shape: Shape) -> float:
    """The mean squared distance of the samples' points from a shape, in noise variances."""
    total = pixels = 0.0
    for s in chosen:
        _, _, centroid, covariance = samples[s].moments
        if shape.kind == PLANE:
            distance, normal = dot(minus(centroid, shape.anchor), shape.axis), shape.axis
        else:
            radial = radial_place(shape, centroid)
            distance, normal = off_surface(shape, radial, sag(shape, radial, covariance))
        total += samples[s].trust * (distance * distance + spread(covariance, normal))
        pixels += samples[s].moments.pixels
    return total / pixels


@borrowing
def scatter(samples: Samples, chosen: Indices) -> float:
    """The misfit within the samples, which no shape removes."""
    total = pixels = 0.0
    for s in chosen:
        total += samples[s].trust * spread(samples[s].moments.covariance, samples[s].normal)
        pixels += samples[s].moments.pixels
    return total / pixels


def thinned(chosen: Indices, most: int) -> Array:
    """So many, evenly spread. If there are no more than that, it is `chosen` itself."""
    if len(chosen) <= most:
        return chosen
    picks, stride = np.empty(most, np.uint32), len(chosen) / most
    for i in range(most):
        picks[i] = chosen[int(i * stride + 1e-6)]
    return picks


def normal_equations() -> NormalEquations:
    """Working space for the fits."""
    return np.empty((6, 7))


@borrowing
def _add_equation(system: NormalEquations, row: Six, value: float, weight: float) -> None:
    terms = row[0], row[1], row[2], row[3], row[4], row[5], value
    for i in range(6):
        for j in range(7):
            if j >= i:
                system[i, j] += weight * row[i] * terms[j]


@borrowing
def _solve(system: NormalEquations, size: int, damping: float) -> Six:
    """For the first `size` unknowns, by symmetric Gaussian elimination; the others are 0."""
    for i in range(6):
        system[i, i] *= 1 + damping
    for i in range(6):
        inverse = 1 / (system[i, i] + 1e-300) if i < size else 0.0
        for j in range(6):
            for k in range(7):
                if i < j <= k:  # loops with constant bounds are unrolled
                    system[j, k] -= system[i, j] * inverse * system[i, k]
        system[i, i] = inverse
    for i in range(5, -1, -1):
        for j in range(6):
            if j > i:
                system[i, _RIGHT] -= system[i, j] * system[j, _RIGHT]
        system[i, _RIGHT] *= system[i, i]
    x = system[:, _RIGHT]
    return x[0], x[1], x[2], x[3], x[4], x[5]


@borrowing
def mean_frame(samples: Samples, chosen: Indices) -> Frame:
    origin, normal, total = NOWHERE, NOWHERE, 0.0
    for s in chosen:
        origin = plus(origin, times(samples[s].moments.centroid, samples[s].moments.pixels))
        normal = plus(normal, times(samples[s].normal, samples[s].moments.pixels))
        total += samples[s].moments.pixels
    normal = unit(normal)
    tangent = perpendicular(normal)
    return Frame(times(origin, 1 / total), tangent, cross(normal, tangent), normal)


@borrowing
def monomials(samples: Samples, s: int, frame: Frame) -> tuple[Quadratic, float]:
    """The means of a quadratic's terms over a sample, and its height."""
    _, _, centroid, covariance = samples[s].moments
    offset, across = minus(centroid, frame.origin), applied(covariance, frame.u)
    u, v = dot(offset, frame.u), dot(offset, frame.v)
    terms = Quadratic(
        1.0,
        u,
        v,
        u * u + dot(across, frame.u),
        u * v + dot(across, frame.v),
        v * v + spread(covariance, frame.v),
    )
    return terms, dot(offset, frame.normal)


@borrowing
def height_over(samples: Samples, s: int, frame: Frame, quadratic: Quadratic) -> float:
    """Of a sample's middle over a quadratic, along the frame's normal."""
    terms, height = monomials(samples, s, frame)
    for k in range(6):
        height -= quadratic[k] * terms[k]
    return height


@borrowing
def fit_quadratic(samples: Samples, chosen: Indices, frame: Frame, system: NormalEquations) -> Quadratic:
    """To the heights of the samples' middles."""
    system[:] = 0
    return _fit_heights(samples, chosen, frame, system)


@borrowing
def fit_narrow_quadratic(samples: Samples, chosen: Indices, frame: Frame, system: NormalEquations) -> Quadratic:
    """To their normals too, which show the bend across two rows of samples. Their middles cannot.

    A normal with the components (nu, nv, nh) in the frame asks that nh ∂h/∂u = -nu and nh ∂h/∂v = -nv.
    """
    system[:] = 0
    for s in chosen:
        _, u, v, _, _, _ = monomials(samples, s, frame)[0]
        normal, covariance = samples[s].normal, samples[s].moments.covariance
        nu, nv, nh = dot(normal, frame.u), dot(normal, frame.v), dot(normal, frame.normal)
        weight = SLOPE_WEIGHT * samples[s].trust * crosswise_variance(covariance)
        _add_equation(system, (0.0, nh, 0.0, 2 * u * nh, v * nh, 0.0), -nu, weight)
        _add_equation(system, (0.0, 0.0, nh, 0.0, u * nh, 2 * v * nh), -nv, weight)
    return _fit_heights(samples, chosen, frame, system)


def crosswise_variance(covariance: Symmetric) -> float:
    """Of a strip of points, across it. With variances λ₁ ≫ λ₂ ≫ λ₃, trace(adj C) / trace C is λ₂."""
    return max(trace(adjugate(covariance)), 0.0) / (trace(covariance) + 1e-300)


@borrowing
def _fit_heights(samples: Samples, chosen: Indices, frame: Frame, system: NormalEquations) -> Quadratic:
    """Add the samples' heights to whatever equations the system holds, and solve it."""
    for s in chosen:
        terms, height = monomials(samples, s, frame)
        _add_equation(system, terms, height, samples[s].trust)
    # One row of samples says nothing of the bend across it, so a faint ridge leaves that flat.
    for i in (_UU, _UV, _VV):
        system[i, i] += 1e-10 * (system[_UU, _UU] + system[_VV, _VV])
    one, u, v, uu, uv, vv = _solve(system, 6, 1e-9)
    return Quadratic(one, u, v, uu, uv, vv)


@borrowing
def refine(samples: Samples, chosen: Indices, shape: Shape, steps: int, system: NormalEquations) -> Shape:
    """Gauss-Newton steps on a sphere's, cylinder's or cone's parameters, until the error changes by under 15%.

    A sample's row holds the derivatives of its distance by each parameter. With n the normal there, o its offset from
    the anchor, and u, v, a the directions across and along the axis, they are: n·u and n·v for a shift of the anchor;
    the cosine of the half angle for the radius; (n·u)(o·a) - (n·a)(o·u), and the same in v, for a tilt of the axis;
    and the cosine times o·a for the taper. A sphere has a shift along a in place of the first tilt.
    """
    kind, before = shape.kind, math.inf
    for _ in range(steps):
        _, anchor, axis, radius, taper = shape
        u = perpendicular(axis)
        v, cosine = cross(axis, u), 1 / math.sqrt(1 + taper * taper)
        system[:] = 0
        error = 0.0
        for s in chosen:
            _, _, centroid, covariance = samples[s].moments
            radial = radial_place(shape, centroid)
            inside = sag(shape, radial, covariance)
            distance, normal = off_surface(shape, radial, inside)
            offset = minus(centroid, anchor)
            nu, nv, na, height = dot(normal, u), dot(normal, v), dot(normal, axis), dot(offset, axis)
            if kind == SPHERE:
                row = nu, nv, 1.0, na, 0.0, 0.0
            else:
                row = (
                    nu,
                    nv,
                    cosine,
                    nu * height - na * dot(offset, u),
                    nv * height - na * dot(offset, v),
                    cosine * height,
                )
            _add_equation(system, row, distance, samples[s].trust)
            error += samples[s].trust * distance * distance
            if kind == CYLINDER and inside > WIDE_SAMPLE_SAG * radius:
                _add_slope(system, samples, s, shape, radial, u)
        du, dv, grow, tilt_u, tilt_v, flare = _solve(system, 4 + (kind != SPHERE) + (kind == CONE), 1e-7)
        anchor = plus(anchor, plus(times(u, du), times(v, dv)))
        if kind == SPHERE:
            anchor = plus(anchor, times(axis, tilt_u))
        else:
            axis = unit(plus(axis, plus(times(u, tilt_u), times(v, tilt_v))))
        shape = Shape(kind, anchor, axis, radius + grow, taper + flare)
        if not abs(before - error) > 0.15 * error:
            break
        before = error
    return shape


@borrowing
def _add_slope(system: NormalEquations, samples: Samples, s: int, cylinder: Shape, radial: Radial, u: Vector) -> None:
    """Add to a step of `refine` that a sample should be tangent to a cylinder.

    With t the tangent round the cylinder and n its normal, the sample's points slope by t'Cn / t'Ct against it.
    Moving the axis by d beneath them turns n by (t · d) / radius, and takes that much off the slope.
    """
    tangent, v = cross(cylinder.axis, radial.outward), cross(cylinder.axis, u)
    moments = applied(samples[s].moments.covariance, tangent)
    variance, height = dot(moments, tangent), radial.height
    by_u, by_v = dot(tangent, u) / cylinder.radius, dot(tangent, v) / cylinder.radius
    row = by_u, by_v, 0.0, by_u * height, by_v * height, 0.0
    _add_equation(system, row, dot(moments, radial.outward) / variance, SLOPE_WEIGHT * samples[s].trust * variance)


def touching_cylinder(frame: Frame, quadratic: Quadratic) -> Shape:
    """The cylinder with a quadratic's stronger curvature at its origin."""
    origin, u, v, normal = frame
    height, _, _, uu, uv, vv = quadratic
    sign = 1.0 if uu + vv > 0 else -1.0
    a, b = leading_axis(sign * uu, sign * uv / 2, sign * vv)
    radius = 0.5 / (uu * a * a + uv * a * b + vv * b * b)
    anchor, axis = plus(origin, times(normal, height + radius)), minus(times(v, a), times(u, b))
    return Shape(CYLINDER, anchor, axis, abs(radius), 0.0)


def _least_axis(m: Symmetric) -> Vector:
    """The unit eigenvector of a positive matrix's least eigenvalue, by repeated squaring of its inverse."""
    m = adjugate(added(m, scaled((1.0, 0.0, 0.0, 1.0, 0.0, 1.0), 1e-12 * trace(m))))
    for _ in range(5):
        m = scaled(m, 1 / trace(m))
        x, y, z = (m[0], m[1], m[2]), (m[1], m[3], m[4]), (m[2], m[4], m[5])
        m = dot(x, x), dot(x, y), dot(x, z), dot(y, y), dot(y, z), dot(z, z)
    if m[0] >= m[3] and m[0] >= m[5]:
        return unit((m[0], m[1], m[2]))
    return unit((m[1], m[3], m[4])) if m[3] >= m[5] else unit((m[2], m[4], m[5]))


@borrowing
def guess_shape(samples: Samples, chosen: Indices, origin: Vector, kind: int, system: NormalEquations) -> Shape:
    """An algebraic fit. A cylinder's or cone's axis comes from the normals, which lie on a circle round it."""
    mean, products, total = NOWHERE, NO_SPREAD, 0.0
    for s in chosen:
        normal, weight = samples[s].normal, samples[s].trust
        mean, products, total = (
            plus(mean, times(normal, weight)),
            added(products, scaled(outer(normal), weight)),
            total + weight,
        )
    axis = _least_axis(added(products, scaled(outer(mean), -1 / total)) if kind == CONE else products)
    u = perpendicular(axis)
    v = cross(axis, u)
    system[:] = 0
    for s in chosen:
        offset = minus(samples[s].moments.centroid, origin)
        x, y, h = dot(offset, u), dot(offset, v), dot(offset, axis)
        _add_equation(
            system, (2 * x, 2 * y, 1.0, 2 * h, h * h, 0.0), x * x + y * y + h * h * (kind == SPHERE), samples[s].trust
        )
    x, y, constant, slope, _, _ = _solve(system, 5 if kind == CONE else 4 if kind == SPHERE else 3, 1e-9)
    if kind == SPHERE:
        origin, constant = plus(origin, times(axis, slope)), constant + slope * slope
    radius = math.sqrt(abs(constant + x * x + y * y))
    anchor = plus(origin, plus(times(u, x), times(v, y)))
    return Shape(kind, anchor, axis, radius, slope / radius if kind == CONE else 0.0)
