"""Symmetric 3 x 3 matrices as tuples, in float32 or float64, for kernels and host stages alike."""

from gpurange_kernels.runtime.language import Vector, pick, sqrt
from gpurange_kernels.vectors import dot

Symmetric = tuple[float, float, float, float, float, float]
"""xx, xy, xz, yy, yz, zz."""


def outer(a: Vector) -> Symmetric:
    return a[0] * a[0], a[0] * a[1], a[0] * a[2], a[1] * a[1], a[1] * a[2], a[2] * a[2]


def scaled(m: Symmetric, factor: float) -> Symmetric:
    return m[0] * factor, m[1] * factor, m[2] * factor, m[3] * factor, m[4] * factor, m[5] * factor


def added(a: Symmetric, b: Symmetric) -> Symmetric:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5]


def applied(m: Symmetric, a: Vector) -> Vector:
    return dot((m[0], m[1], m[2]), a), dot((m[1], m[3], m[4]), a), dot((m[2], m[4], m[5]), a)


def spread(m: Symmetric, a: Vector) -> float:
    """a' m a: the variance along `a` of points whose covariance is `m`."""
    return dot(a, applied(m, a))


def trace(m: Symmetric) -> float:
    return m[0] + m[3] + m[5]


def adjugate(m: Symmetric) -> Symmetric:
    xx, xy, xz, yy, yz, zz = m
    return (
        yy * zz - yz * yz,
        xz * yz - xy * zz,
        xy * yz - xz * yy,
        xx * zz - xz * xz,
        xy * xz - xx * yz,
        xx * yy - xy * xy,
    )


def leading_axis(uu: float, uv: float, vv: float) -> tuple[float, float]:
    """The unit eigenvector of the greater eigenvalue of a symmetric 2 x 2 matrix."""
    half = (uu - vv) * 0.5
    root = sqrt(half * half + uv * uv) + abs(half) + 1e-18
    u, v = pick(half >= 0.0, root, uv), pick(half >= 0.0, uv, root)
    length = sqrt(u * u + v * v)
    return u / length, v / length
