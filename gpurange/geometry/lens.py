"""Lens distortion, in coordinates on the plane z = 1."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from gpurange.common.arrays import namespace
from gpurange_kernels.runtime.language import Array

Lens = Literal["brown", "fisheye"]
COEFFICIENTS = {"brown": 12, "fisheye": 4}
_NEWTON_STEPS = 25
_CONVERGED = 1e-9
_NUDGE = 1e-6


def distort(x: Array, y: Array, lens: Lens, coefficients: tuple[float, ...]) -> tuple[Array, Array]:
    """Where the lens shows the ray (x, y, 1). The coefficients are in OpenCV's order."""
    padded = coefficients + (0.0,) * (COEFFICIENTS[lens] - len(coefficients))
    return _MODELS[lens](x, y, *padded)


def undistort(u: Array, v: Array, lens: Lens, coefficients: tuple[float, ...]) -> tuple[Array, Array]:
    """The inverse of `distort`, by Newton's method. A pixel that the model cannot reach is left undistorted."""
    x, y = u, v
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            shown = np.array(distort(x, y, lens, coefficients))
            du, dv = u - shown[0], v - shown[1]
            solved = np.abs(du) + np.abs(dv) < _CONVERGED
            if solved.all():
                break
            ux, vx = (distort(x + _NUDGE, y, lens, coefficients) - shown) / _NUDGE
            uy, vy = (distort(x, y + _NUDGE, lens, coefficients) - shown) / _NUDGE
            determinant = ux * vy - uy * vx
            x, y = x + (vy * du - uy * dv) / determinant, y + (ux * dv - vx * du) / determinant
        solved &= x * u + y * v >= 0  # beyond the fold, the polynomial has roots on the far side of the axis
    return np.where(solved, x, u), np.where(solved, y, v)


def _brown(x: Array, y: Array, *coefficients: float) -> tuple[Array, Array]:
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = coefficients
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return (
        x * (radial + 2 * (p1 * y + p2 * x)) + r2 * (p2 + s1 + s2 * r2),
        y * (radial + 2 * (p1 * y + p2 * x)) + r2 * (p1 + s3 + s4 * r2),
    )


def _fisheye(x: Array, y: Array, k1: float, k2: float, k3: float, k4: float) -> tuple[Array, Array]:
    xp = namespace(x)
    radius = xp.maximum(xp.hypot(x, y), 1e-12)
    angle = xp.arctan(radius)
    a2 = angle * angle
    stretch = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4)))) / radius
    return x * stretch, y * stretch


_MODELS: dict[str, Callable[..., tuple[Array, Array]]] = {"brown": _brown, "fisheye": _fisheye}
