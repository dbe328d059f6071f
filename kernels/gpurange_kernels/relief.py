"""Explaining a part's relief, window by window, by that of good parts.

Threads, knurls and moulding marks lie differently on each good part, so no one surface is nominal. Instead, each
window of the scan is matched with the most similar place nearby in each reference, and fitted by a linear combination
of those matches. What is left over is compared with what is left when each match is fitted by the others.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.height_maps import REFERENCES, PartImages, ReferenceImages, is_shown
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import (
    MARGIN,
    Array,
    Images,
    atomic_min,
    barrier,
    blocks,
    cells,
    f32,
    float_bits,
    i32,
    lanes,
    pick,
    pixels,
    scratch,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out

STRIDE = 6
"""Pixels from one window to the next. Windows are twice as wide, so each pixel is in four."""
SIDE = 2 * STRIDE
AREA = SIDE * SIDE
SHIFTS = 16
"""Along each axis, from -8 to 7 pixels."""
BORDER = MARGIN + SHIFTS // 2
"""Pixels before the first window and after the last."""
UNMATCHED = 2**31 - 1
NO_RELIEF = 1e-15
"""Millimetres. It marks a pixel that has none, and counts as 0 in matching."""
_OPPOSITE_PIXELS = ((0, 3), (3, 0), (2, 2), (2, -2))
_RIDGE = 100.0  # about the weight of one window's pixels; it keeps a defect from being fitted


class Relief(NamedTuple):
    scan: PartImages
    references: ReferenceImages


class Window(NamedTuple):
    part: int
    top: int
    left: int
    references: int
    """How many its part has."""


Windows = Annotated[Array, Axes("windows", Window)]
Matches = Annotated[Array, Axes("windows", REFERENCES, SHIFTS)]
"""For each shift across, the least cost, with its shift down in the low bits."""


class Misfit(NamedTuple):
    """Of one pixel of one window."""

    residual: float
    variance: float
    """What the square of the residual would be on a good part; negative where too few references show the pixel."""


Misfits = Annotated[Array, Axes("windows", Misfit, AREA)]


def find_relief(depths: In[Images], steepest: float, relief: Out[Images]) -> None:
    """How far each pixel lies behind the middle of opposite pixels round it, in mm.

    Each such difference saturates at `steepest`, so that an edge counts no more than a groove.
    """
    for i, y, x in pixels(depths):
        depth, total, pairs = depths[i, y, x], 0.0, 0.0
        for dy, dx in unroll(_OPPOSITE_PIXELS):
            bend = 0.5 * ((depth - depths[i, y - dy, x - dx]) + (depth - depths[i, y + dy, x + dx]))
            saturated = bend * steepest / sqrt(steepest * steepest + bend * bend)
            total += pick(is_number(bend), saturated, 0.0)
            pairs += pick(is_number(bend), 1.0, 0.0)
        relief[i, y, x] = pick(pairs > 0.0, 0.25 * total, NO_RELIEF)


def match_windows(relief: In[Relief], windows: In[Windows], matches: InOut[Matches]) -> None:
    """The sum of squared differences, over a quarter of a window's pixels, at each shift in each reference."""
    for w, trial, across in cells(len(windows), REFERENCES * SHIFTS, matches.shape[2]):
        window, k, down = windows[w], trial // SHIFTS, trial % SHIFTS
        top, left, cost = window.top + down - SHIFTS // 2, window.left + across - SHIFTS // 2, 1e-12
        for y in unroll(range(0, SIDE, 2)):
            row_cost = 0.0
            for x in unroll(range(y // 2 % 2, SIDE, 2)):
                theirs = relief.references[window.part * REFERENCES + k, top + y, left + x]
                difference = theirs - relief.scan[window.part, window.top + y, window.left + x]
                row_cost += difference * difference
            cost += row_cost
        # The bits of a positive float are in the same order as its values.
        atomic_min(matches[w, k, across], (float_bits(cost) & -SHIFTS) | down)


def _best_shift(matches: Matches, w: int, k: int) -> tuple[int, int]:
    best, best_across = matches[w, k, 0], 0
    for across in range(1, SHIFTS):
        if matches[w, k, across] < best:
            best, best_across = matches[w, k, across], across
    return (best & (SHIFTS - 1)) - SHIFTS // 2, best_across - SHIFTS // 2


def _invert(matrix: Array, column: Array, size: int) -> None:
    """Gauss-Jordan elimination in place, of the first `size` rows and columns. It is positive definite."""
    for pivot in range(size):
        for i in lanes(REFERENCES):
            column[i] = matrix[i, pivot]
        barrier()
        for j in lanes(REFERENCES):
            scaled = pick(j == pivot, 1.0, matrix[pivot, j]) / column[pivot]
            for i in unroll(range(REFERENCES)):
                remainder = pick(j == pivot, 0.0, matrix[i, j]) - column[i] * scaled
                matrix[i, j] = pick(i == pivot, scaled, remainder)
        barrier()


def fit_windows(
    relief: In[Relief], windows: In[Windows], matches: In[Matches], noise: float, misfits: Out[Misfits]
) -> None:
    """Ridge regression of each window on its matches, each pixel weighted by how well the matches agree there.

    Let Y hold the matches less their mean, m be their mean less the window, and W the weights. With
    G = (Y W Y' + ridge)⁻¹, the residual is m - Y' G Y W m.

    Leaving match k out needs no new fit: its residual is (H Y)[k] / H[k, k]. H = G - g g' / sum(g), where g holds the
    sums of G's rows, takes G's place when the coefficients must sum to zero.
    """
    for w in blocks(len(misfits), 64):
        centred, seen = scratch((REFERENCES, AREA), f32), scratch((REFERENCES, AREA), f32)
        weighted, inverse = scratch((AREA, REFERENCES), f32), scratch((REFERENCES, REFERENCES), f32)
        mean, showing, weight = scratch(AREA, f32), scratch(AREA, f32), scratch(AREA, f32)
        right, sums, coefficients = scratch(REFERENCES, f32), scratch(REFERENCES, f32), scratch(REFERENCES, f32)
        shifts, squares_left_out = scratch((REFERENCES, 2), i32), scratch(AREA, f32)
        part, top, left, count = windows[w].part, windows[w].top, windows[w].left, windows[w].references

        # Gather the matches, as differences from the window.
        for k in lanes(REFERENCES):
            shifts[k, 0], shifts[k, 1] = _best_shift(matches, w, k)
        barrier()
        for k in range(REFERENCES):
            for y in range(SIDE):
                for x in lanes(SIDE):
                    theirs = relief.references[part * REFERENCES + k, top + y + shifts[k, 0], left + x + shifts[k, 1]]
                    ours = relief.scan[part, top + y, left + x]
                    both = (theirs != NO_RELIEF) & (ours != NO_RELIEF)
                    centred[k, y * SIDE + x], seen[k, y * SIDE + x] = (
                        pick(both, theirs - ours, 0.0),
                        pick(both, 1.0, 0.0),
                    )
        barrier()

        # Centre them, and weigh each pixel by the inverse of their variance there.
        for d in lanes(AREA):
            total, n, squares = 0.0, 0.0, 0.0
            for k in unroll(range(REFERENCES)):
                total, n = total + centred[k, d], n + seen[k, d]
            middle = total / max(n, 1.0)
            for k in unroll(range(REFERENCES)):
                centred[k, d] = (centred[k, d] - middle) * seen[k, d]
                squares += centred[k, d] * centred[k, d]
            mean[d], showing[d] = middle, n
            variance = squares / max(n - 1.0, 1.0) + 2.0 * noise * noise
            weight[d] = pick(is_shown(n, f32(count)), 1.0 / variance, 0.0)
        barrier()

        # The normal equations.
        for d in lanes(AREA):
            for k in unroll(range(REFERENCES)):
                weighted[d, k] = centred[k, d] * weight[d]
        for j in lanes(REFERENCES):
            right[j] = 0.0
            for i in unroll(range(REFERENCES)):
                inverse[i, j] = pick(i == j, _RIDGE, 0.0)
        barrier()
        for d in range(AREA):
            for j in lanes(REFERENCES):
                right[j] += weighted[d, j] * mean[d]
                for i in unroll(range(REFERENCES)):
                    inverse[i, j] += weighted[d, j] * centred[i, d]
        barrier()
        _invert(inverse, sums, count)

        # From G to the coefficients, and to H.
        for j in lanes(REFERENCES):
            coefficient, total = 0.0, 0.0
            for i in unroll(range(REFERENCES)):
                coefficient, total = coefficient + inverse[i, j] * right[i], total + inverse[i, j]
            coefficients[j], sums[j] = coefficient, pick(j < count, total, 0.0)
        barrier()
        grand_total = 0.0
        for i in unroll(range(REFERENCES)):
            grand_total += sums[i]
        for j in lanes(REFERENCES):
            for i in unroll(range(REFERENCES)):
                inverse[i, j] -= sums[i] * sums[j] / grand_total
        barrier()

        # The window's residual, which takes the place of `mean`, and those of the matches when each is left out.
        for d in lanes(AREA):
            squares_left_out[d] = 0.0
        for k in range(count):
            for d in lanes(AREA):
                left_out = 0.0
                for i in unroll(range(REFERENCES)):
                    left_out += inverse[k, i] * centred[i, d]
                left_out *= seen[k, d] * (1.0 / inverse[k, k])
                squares_left_out[d] += left_out * left_out
                mean[d] -= coefficients[k] * centred[k, d]
        for d in lanes(AREA):
            expected = squares_left_out[d] / max(showing[d], 1.0)
            misfits[w, d] = Misfit(residual=mean[d], variance=pick(weight[d] > 0.0, expected, -1.0))
        barrier()


def blend_windows(
    numbers: In[Annotated[Array, Axes("parts", "window_rows", "window_cols")]],
    misfits: In[Misfits],
    residuals: Out[PartImages],
    variances: Out[PartImages],
) -> None:
    """Each pixel's misfit, averaged over its four windows with weights that fall toward their edges; or two zeros.

    `numbers` gives each place of the grid its window, or -1.
    """
    for part, y, x in pixels(residuals):
        residual, variance, weights = 0.0, 0.0, 0.0
        for up, back in unroll(((0, 0), (0, 1), (1, 0), (1, 1))):
            row, col = (y - BORDER) // STRIDE - up, (x - BORDER) // STRIDE - back
            on_grid = row >= 0 and col >= 0 and row < numbers.shape[1] and col < numbers.shape[2]
            if on_grid and numbers[part, row, col] >= 0:
                down, across = y - BORDER - row * STRIDE, x - BORDER - col * STRIDE
                misfit = misfits[numbers[part, row, col], down * SIDE + across]
                if misfit.variance >= 0.0:
                    weight = f32(min(down + 1, SIDE - down) * min(across + 1, SIDE - across))
                    residual += weight * misfit.residual
                    variance += weight * misfit.variance
                    weights += weight
        residuals[part, y, x], variances[part, y, x] = residual / max(weights, 1.0), variance / max(weights, 1.0)
