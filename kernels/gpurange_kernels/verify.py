"""Comparing a scan with what a posed model predicts."""

from typing import Annotated, NamedTuple

from gpurange_kernels.icp import Motions, PerHypothesis
from gpurange_kernels.model_tables import UNSEEN, Surfaces, grid_cell
from gpurange_kernels.raster import EMPTY
from gpurange_kernels.raycast import moved
from gpurange_kernels.runtime.language import Array, atomic_add, cells, f32, i32, pick, u8, unroll
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.vectors import dot, minus

OUTCOMES = 9
APART, MATCH, ROUGH, EDGE, UNTAUGHT, THROUGH, NEAR_SURFACE, HIDDEN, MISSING = range(OUTCOMES)
"""What a pixel says of a model: nothing; it lies on it; it does, but only just; it is too near its outline to tell; it
lies where the sample scan could not see; the scan sees through the model; it lies just off its surface; it hides it;
there is no return."""
_CLOSE, _CLOSE_SHARE = 2.0, 0.1  # tolerances, or radii: a face this near to a model is its own, out of place


Image = Annotated[Array, Axes("rows", "cols")]
Images = Annotated[Array, Axes("hypotheses", "rows", "cols")]


class Prediction(NamedTuple):
    """The rasterised models. A depth is level / gain + near."""

    levels: Images
    near: float
    gain: float


def compare_depths(
    drawn_models: In[Prediction],
    depth: In[Image],
    faces: In[Image],
    tolerances: In[PerHypothesis],
    steep: float,
    outcomes: Out[Images],
) -> None:
    """Hold each pixel against the range of the 3 x 3 drawn depths round it. `faces` is 0 outside the object."""
    near, gain = drawn_models.near, drawn_models.gain
    for h, row, col in cells(outcomes.shape[0], outcomes.shape[1] - 2, outcomes.shape[2] - 2):
        centre, z, tolerance = drawn_models.levels[h, row + 1, col + 1], depth[row + 1, col + 1], tolerances[h]
        least, greatest = centre, centre
        for dy in unroll(range(3)):
            for dx in unroll(range(3)):
                least, greatest = (
                    min(least, drawn_models.levels[h, row + dy, col + dx]),
                    max(greatest, drawn_models.levels[h, row + dy, col + dx]),
                )
        low, high = f32(least) / gain + near, f32(greatest) / gain + near
        drawn, inside, raised = centre != EMPTY, greatest != EMPTY, faces[row + 1, col + 1] > 0
        ahead = pick(drawn, HIDDEN, APART)
        miss, flat = abs(f32(centre) / gain + near - z), high - low < steep
        on_rim = pick(raised & drawn & (miss <= tolerance), pick(miss < 0.5 * tolerance, MATCH, ROUGH), EDGE)
        match = pick(miss < 0.5 * tolerance + 0.125 * (high - low), MATCH, ROUGH)
        within = pick(z > high + tolerance, THROUGH, pick(raised, match, pick(flat, THROUGH, EDGE)))
        seen = pick(z < low - tolerance, ahead, pick(inside, within, on_rim))
        above, below, left, right = (
            depth[row, col + 1],
            depth[row + 2, col + 1],
            depth[row + 1, col],
            depth[row + 1, col + 2],
        )
        gap = ((above != above) | (below != below)) & ((left != left) | (right != right))  # more than a speck or a line
        outcome = pick(z == z, seen, pick(inside & flat & gap, MISSING, APART))
        outcomes[h, row + 1, col + 1] = u8(pick(least == EMPTY, APART, outcome))


def examine_leftovers(
    surfaces: In[Surfaces],
    models: In[PerHypothesis],
    motions: In[Motions],
    points: In[Annotated[Array, Axes(3, "rows", "cols")]],
    faces: In[Image],
    tolerances: In[PerHypothesis],
    outcomes: InOut[Images],
) -> None:
    """Sort the object's pixels that a model does not account for by their nearest points on it, hidden ones too.

    A model made from one scan says nothing of the space that the scan could not see into.
    """
    for h, y, x in cells(outcomes.shape[0], outcomes.shape[1], outcomes.shape[2]):
        if faces[y, x] > 0 and (outcomes[h, y, x] == APART or outcomes[h, y, x] == HIDDEN):
            m, point = models[h], moved(motions, h, (points[0, y, x], points[1, y, x], points[2, y, x]))
            layout, geometry = surfaces.layout[m], surfaces.geometry[m]
            entry = i32(surfaces.grid[grid_cell(layout, geometry, point)])
            reach = max(_CLOSE * tolerances[h], _CLOSE_SHARE * geometry.radius)
            if entry >= UNSEEN:
                outcomes[h, y, x] = u8(UNTAUGHT)
            elif dot(point, point) < (geometry.radius + reach) * (geometry.radius + reach):
                offset = minus(point, surfaces.samples[layout.first_sample + entry].point)
                if dot(offset, offset) < reach * reach:
                    outcomes[h, y, x] = u8(NEAR_SURFACE)


def tally_outcomes(
    outcomes: In[Images], faces: In[Image], tallies: InOut[Annotated[Array, Axes("hypotheses", "faces", OUTCOMES)]]
) -> None:
    """`tallies` start at zero. APART is not counted. One thread has one row, and adds whole runs."""
    for h, _, y in cells(outcomes.shape[0], 1, outcomes.shape[1]):
        start = 0
        for x in range(1, outcomes.shape[2]):  # the last column is APART
            if outcomes[h, y, x] != outcomes[h, y, start] or faces[y, x] != faces[y, start]:
                if outcomes[h, y, start] != APART:
                    atomic_add(tallies[h, faces[y, start], outcomes[h, y, start]], x - start)
                start += x - start
