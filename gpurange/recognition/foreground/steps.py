"""The steps in a profiler's cross-section: the edges of its rails, and of the belt itself.

Such an edge flickers, and drifts sideways along the scan. The higher side is therefore widened over all the columns
that it may take up, and the pixels that a part has in those columns are given back to it afterwards.
"""

import numpy as np

from gpurange.recognition.foreground.parameters import EDGE_BLUR, EDGE_DRIFT
from gpurange.recognition.foreground.robust import count_between, mean_near
from gpurange_kernels.foreground import CELL, OBJECT, SUPPORT
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import MARGIN, Array


def raise_flush_columns(section: Array, heights: Array, travel: float, tolerance: float) -> Array:
    """Carry the higher side of each step on through the columns that are partly level with it. Returns which those are.

    A few such columns are an edge that drifts. Many, if they are mostly level with a still wider surface, are that
    surface with a pocket or holes in it. `heights` are those of `Columns`, and `travel` is the range of the bounce.
    """
    cols, raised, levels = len(section), np.zeros(len(section), np.bool_), np.empty(len(section), np.float32)
    for direction in (1, -1):
        higher_side = 0  # columns since the last step
        for n in range(1, cols):
            x = n if direction > 0 else cols - 1 - n
            level, run, is_pocket = float(section[x - direction]), 0, True
            while n + run < cols and not section[x + run * direction] > level - travel - 4 * tolerance:
                column = heights[x + run * direction]
                if count_between(column, level - travel - tolerance, level + tolerance) < 3:
                    break
                if 2 * count_between(column, level - tolerance, level + tolerance) > len(column):
                    level = mean_near(column, level, tolerance)
                else:
                    is_pocket = False
                levels[run], run = level, run + 1
            if run <= EDGE_DRIFT * cols or (is_pocket and run < higher_side):
                for k in range(run):
                    section[x + k * direction], raised[x + k * direction] = levels[k], True
            higher_side = higher_side + 1 if abs(section[x] - section[x - direction]) < travel + 4 * tolerance else 0
    return raised


def widen_steps(section: Array, tolerance: float, rim: Array) -> Array:
    """The section with the higher side of each step a little wider. Marks the columns that this raises in `rim`."""
    widened = section.copy()
    for x in range(len(section)):
        before, after = section[max(x - 1, 0)], section[min(x + 1, len(section) - 1)]
        if not abs(before + after - 2 * section[x]) < 2 * tolerance and not np.isnan(section[x]):
            for near in range(max(x - EDGE_BLUR, 0), min(x + EDGE_BLUR + 1, len(section))):
                if not widened[near] >= section[x]:
                    widened[near] = section[x]
                    rim[near] |= not section[near] > section[x] - 2 * tolerance
    return widened


@host
def extend_objects_to_rails(classes: Array, counts: Array, labels: Array, rims: Array) -> None:
    """Let each object that meets a widened step go on for as far as its face does. See `Classified`, `widen_steps`."""
    frames, rows, cols = labels.shape
    for f in range(frames):
        for direction in (1, -1):
            for inner in range(max(-direction, 0), cols - max(direction, 0)):
                if rims[f, inner] or not rims[f, inner + direction]:
                    continue
                for y in range(rows):
                    if classes[f, y + MARGIN, inner + MARGIN] != OBJECT:
                        continue
                    for k in range(1, _overlap(labels[f, y], inner, direction) + 1):
                        x = inner + k * direction
                        if classes[f, y + MARGIN, x + MARGIN] == SUPPORT:
                            classes[f, y + MARGIN, x + MARGIN] = OBJECT
                            counts[f, 0, y // CELL, x // CELL] += 1
                            counts[f, 1, y // CELL, x // CELL] -= 1


@borrowing
def _overlap(labels: Array, inner: int, direction: int) -> int:
    """For how many columns a row's face goes on past `inner`. If for very many, it is one face with the rail: 0."""
    face, reach = labels[inner], EDGE_BLUR + int(EDGE_DRIFT * len(labels))
    for count in range(reach + 1):
        x = inner + (count + 1) * direction
        if not 0 <= x < len(labels) or not (labels[x] == face > 0 or (labels[x] == 0 and count < EDGE_BLUR)):
            return count
    return 0
