"""Rigid motions as 4 x 4 matrices, and rotations as 3 x 3 ones."""

import numpy as np
from numpy.typing import ArrayLike

from gpurange_kernels.runtime.language import Array
from gpurange_kernels.vectors import cross, unit


def rigid(rotation: Array, translation: ArrayLike) -> Array:
    """The 4 x 4 matrix of a rotation followed by a translation."""
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = rotation, translation
    return pose


def nearest_rotation(matrix: Array) -> Array:
    """The exact rotation for a 3 x 3 matrix that is one but for rounding: U V' of its singular value decomposition."""
    left, _, right = np.linalg.svd(matrix.astype(float))
    return left @ right


def frame_about(direction: Array) -> Array:
    """A rotation whose rows are two unit vectors across a direction, and then the direction itself."""
    z = tuple((direction / np.linalg.norm(direction)).tolist())
    x = unit(cross((0, 1, 0) if abs(z[1]) < 0.9 else (1, 0, 0), z))
    return np.array([x, cross(z, x), z])
