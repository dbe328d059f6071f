"""Comparing a scan with what a posed model predicts, and with the plane that things rest on."""

from gpurange_kernels.icp import FIRST_SAMPLE, RADIUS, UNSEEN, box_of, cell_of
from gpurange_kernels.raster import EMPTY
from gpurange_kernels.raycast import along, moved, ray_of
from gpurange_kernels.runtime.language import Array, atomic_add, cells, f32, i32, pick, u8, unroll
from gpurange_kernels.vectors import dot, minus, triple_at

OUTCOMES = 9
APART, MATCH, ROUGH, EDGE, UNTAUGHT, THROUGH, PROUD, HIDDEN, MISSING = range(OUTCOMES)
"""What a pixel says of a model: nothing; it lies on it; it does, but only just; it is too near its outline to tell; it
lies where the sample scan could not see; the scan sees through the model; it lies just off its surface; it hides it;
there is no return."""
_CLOSE, _CLOSE_SHARE = 2.0, 0.1  # tolerances, or radii: a face this near to a model is its own, out of place


def compare_depths(
    levels: Array,
    near: float,
    gain: float,
    depth: Array,
    faces: Array,
    tolerances: Array,
    steep: float,
    outcomes: Array,
) -> None:
    """Hold each pixel against the range of the 3 x 3 drawn depths round it. `faces` is 0 outside the object."""
    for h, row, col in cells(levels.shape[0], levels.shape[1] - 2, levels.shape[2] - 2):
        centre, z, tolerance = levels[h, row + 1, col + 1], depth[row + 1, col + 1], tolerances[h]
        least, greatest = centre, centre
        for dy in unroll(range(3)):
            for dx in unroll(range(3)):
                least, greatest = (
                    min(least, levels[h, row + dy, col + dx]),
                    max(greatest, levels[h, row + dy, col + dx]),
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
    samples: Array,
    grid: Array,
    layout: Array,
    boxes: Array,
    models: Array,
    motions: Array,
    points: Array,
    faces: Array,
    tolerances: Array,
    outcomes: Array,
) -> None:
    """Sort the object's pixels that a model does not account for by their nearest points on it, hidden ones too.

    A model made from one scan says nothing of the space that the scan could not see into.
    """
    for h, y, x in cells(outcomes.shape[0], outcomes.shape[1], outcomes.shape[2]):
        if faces[y, x] > 0 and (outcomes[h, y, x] == APART or outcomes[h, y, x] == HIDDEN):
            m, point = models[h], moved(motions, h, (points[0, y, x], points[1, y, x], points[2, y, x]))
            entry = i32(grid[cell_of(box_of(layout, boxes, m), point)])
            reach = max(_CLOSE * tolerances[h], _CLOSE_SHARE * boxes[m, RADIUS])
            if entry >= UNSEEN:
                outcomes[h, y, x] = u8(UNTAUGHT)
            elif dot(point, point) < (boxes[m, RADIUS] + reach) * (boxes[m, RADIUS] + reach):
                offset = minus(point, triple_at(samples, layout[m, FIRST_SAMPLE] + entry, 0))
                if dot(offset, offset) < reach * reach:
                    outcomes[h, y, x] = u8(PROUD)


def tally_outcomes(outcomes: Array, faces: Array, tallies: Array) -> None:
    """tallies: (poses, faces, OUTCOMES), zeroed. APART is not counted. One thread has one row, and adds whole runs."""
    for h, _, y in cells(outcomes.shape[0], 1, outcomes.shape[1]):
        start = 0
        for x in range(1, outcomes.shape[2]):  # the last column is APART
            if outcomes[h, y, x] != outcomes[h, y, start] or faces[y, x] != faces[y, start]:
                if outcomes[h, y, start] != APART:
                    atomic_add(tallies[h, faces[y, start], outcomes[h, y, start]], x - start)
                start += x - start


VOID, FLOOR, RAISED = range(3)


def mark_raised(
    samples: Array,
    scale: float,
    lowest: float,
    highest: float,
    rays: Array,
    central: bool,
    labels: Array,
    standing: Array,
    floor: Array,
    clearance: float,
    marks: Array,
) -> None:
    """Sort the pixels into VOID, FLOOR and RAISED: those of a `standing` face, and those well above the floor."""
    for _, y, x in cells(1, samples.shape[0], samples.shape[1]):
        value = f32(samples[y, x])
        start, step = ray_of(rays, central, y, x)
        height = dot(along(start, step, value * scale), (floor[0], floor[1], floor[2])) - floor[3]
        raised = (standing[labels[y, x]] > 0) | (height > clearance)
        marks[y, x] = u8(pick((value > lowest) & (value < highest), pick(raised, RAISED, FLOOR), VOID))
