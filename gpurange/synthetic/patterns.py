"""Surfaces that are given by a formula, and so need no renderer. Each is (rows, cols) heights in millimetres."""

import numpy as np

from gpurange_kernels.runtime.language import Array


def dome_roof_and_block() -> Array:
    """Three objects on level ground, 208 pixels square: between them they have every kind of face and edge."""
    y, x = np.mgrid[-104:104, -104:104].astype(float)
    dome = np.sqrt(np.maximum(18**2 - (x + 50) ** 2 - y**2, 0))
    roof = np.where((abs(x) < 18) & (abs(y) < 25), 28 - abs(x), 0)
    block = np.where((abs(x - 50) < 15) & (abs(y) < 25), 15, 0)
    return dome + roof + block


def tilted_tiles(across: int, down: int, side: int, random: np.random.Generator, level_share: float = 0.0) -> Array:
    """Square tiles of `side` pixels at random slopes and heights. About `level_share` of them lie level, at 0."""
    planes = random.uniform((-0.5, -0.5, 5), (0.5, 0.5, 40), (down, across, 3))
    planes[random.random((down, across)) < level_share] = 0
    row, col = np.indices((down * side, across * side))
    row_slope, col_slope, corner_height = np.moveaxis(planes[row // side, col // side], 2, 0)
    return corner_height + row_slope * (row % side) + col_slope * (col % side)


def checkerboard(shape: tuple[int, int], side: int, height: float) -> Array:
    """Squares of `side` pixels, at 0 and at `height` in turn."""
    row, col = np.indices(shape)
    return height * ((row // side + col // side) % 2)
