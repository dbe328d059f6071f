"""The cells of a region image, with the region's own numbers for its faces, so that tables by face stay small."""

from typing import NamedTuple

import numpy as np

from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, u32

LOOSE, FIRST_FACE = 1, 2
"""In `Cells.faces`: a cell of the region that is on no face, and the first face. 0 is outside the region."""
OUTSIDE = -1
"""In place of the scene's label, for a cell that is not the region's."""


class Cells(NamedTuple):
    """The images are (rows, cols)."""

    depth: Array
    """NaN where there is no return."""
    faces: Array
    inside: Array
    """uint8: 1 where a cell is of the region."""
    labels: Array
    """Each face's, in the scene."""
    counts: Array
    """Each face's cells."""
    area: int
    """The cells of them all."""
    bounds: tuple[int, int, int, int]
    """The region's first row and column, and its last."""


def number_faces(depth: Array, labels: Array, face_count: int) -> Cells:
    """For host stages. The scene's labels are replaced in place by the region's own numbers of its faces."""
    inside, sizes, area = np.zeros(labels.shape, np.uint8), np.zeros(face_count + 1, np.int64), 0
    top, left, bottom, right = labels.shape[0], labels.shape[1], 0, 0
    for y in range(labels.shape[0]):
        line, depths, flags, count = labels[y], depth[y], inside[y], 0
        for x in range(len(line)):
            flags[x] = (line[x] != OUTSIDE) & (depths[x] == depths[x])
            count += flags[x]
        if count:
            first, last = _add_runs(line, flags, sizes)
            top, left, bottom, right, area = min(top, y), min(left, first), y, max(right, last), area + count
    numbers, names = np.full(face_count + 1, LOOSE, np.int32), np.zeros(face_count + FIRST_FACE + 1, np.int64)
    counts, found = np.zeros(len(names), np.int64), FIRST_FACE
    too_thin_for_faces = 2 * sizes[0] > area  # then the loose cells stand for one, with the label 0
    counts[LOOSE] = 0 if too_thin_for_faces else sizes[0]
    for label in range(0 if too_thin_for_faces else 1, face_count + 1):
        if sizes[label]:
            numbers[label], names[found], counts[found], found = found, label, sizes[label], found + 1
    for y in range(labels.shape[0]):
        line, flags = labels[y], inside[y]
        for x in range(len(line)):
            line[x] = numbers[u32(line[x])] if flags[x] else 0
    return Cells(depth, labels, inside, names[:found].copy(), counts[:found].copy(), area, (top, left, bottom, right))


@borrowing
def _add_runs(labels: Array, inside: Array, sizes: Array) -> tuple[int, int]:
    """Count a row's cells by label, a run at a time. Returns the first and last that are inside, as one must be."""
    first, last = 0, len(inside) - 1
    while not inside[first]:
        first += 1
    while not inside[last]:
        last -= 1
    label, run = labels[first], 0
    for x in range(u32(first), u32(last + 1)):
        if inside[x]:
            if labels[x] != label:
                sizes[label] += run
                label, run = labels[x], 0
            run += 1
    sizes[label] += run
    return first, last
