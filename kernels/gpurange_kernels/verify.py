"""Comparing the scan, cell by cell, with the depths that posed models predict."""

from typing import Annotated, NamedTuple

from gpurange_kernels.hypotheses import RegionImages, combined_tolerance
from gpurange_kernels.model_tables import GRID_MARGIN, UNSEEN, ModelGeometry, ModelLayout, Surfaces, grid_cell
from gpurange_kernels.poses import point_to_model, pose_at
from gpurange_kernels.raster import EMPTY, Buffers, Views, unproject
from gpurange_kernels.runtime.language import Array, Vector, blocks, f32, i32, lanes, pick, u8, unroll
from gpurange_kernels.runtime.records import Axes, In, Out
from gpurange_kernels.vectors import dot

OUTCOMES = 10
APART, MATCH, ROUGH, EDGE, UNTAUGHT, THROUGH, WITHIN, BULGE, HIDDEN, MISSING = range(OUTCOMES)
"""What a cell says of a posed model.

APART     nothing
MATCH     it lies on the model
ROUGH     it does, but only just
EDGE      it is too near an edge to tell
UNTAUGHT  it lies where the model's sample scans could not see
THROUGH   the sensor sees through the model: a free-space violation
WITHIN    it is beside the model's image, but within its bounding box
BULGE     it is just in front of the model, nearer than another object would be
HIDDEN    it is well in front of the model
MISSING   there is no return where the model should give one
"""
_STEEP = 5.0  # cells of depth across three cells: a slant of 68°, beyond which sensors lose returns
_SKIRT = 3  # cells beyond the outline, over which such an edge may slope down
_BULGE = 2.5  # tolerances
_BLUR = 2.0  # a blurred edge's tail lies at most so many times its slope off the true surface


class Window(NamedTuple):
    """Where a view lies in its region's image."""

    region: int
    top: int
    left: int


Windows = Annotated[Array, Axes("views", Window)]


def _ramp(before: float, here: float, after: float) -> float:
    """The slope where the depth changes the same way on both sides, and 0 at a sharp step, a peak or a gap."""
    first, second = here - before, after - here
    return pick(first * second > 0.0, min(abs(first), abs(second)), 0.0)


def _is_within(layout: ModelLayout, model: ModelGeometry, point: Vector, inset: float) -> bool:
    """Whether a point lies so far inside the model's bounding box."""
    within, margin = True, f32(GRID_MARGIN) * model.cell + inset
    for k in unroll(range(3)):
        offset = point[k] - model.corner[k]
        within = within & (offset > margin) & (offset < f32(layout.cells[k] - 1) * model.cell - margin)
    return within


def compare_depths(
    surfaces: In[Surfaces],
    regions: In[RegionImages],
    views: In[Views],
    windows: In[Windows],
    levels: In[Buffers],
    most_rows: int,
    outcomes: Out[Buffers],
) -> None:
    """Hold each cell against the range of the 3 x 3 predicted depths round it. A view's outermost cells are skipped."""
    for task in blocks(len(windows) * most_rows):
        h, y = task // most_rows, task % most_rows + 1
        view, optics, window, pose = views.layout[h], views.optics[h], windows[h], pose_at(views.poses, h)
        if y >= view.rows - 1:
            continue
        image, region = regions.layout[window.region], regions.geometry[window.region]
        layout, model = surfaces.layout[view.mesh], surfaces.geometry[view.mesh]
        tolerance, steep, unit = combined_tolerance(region, model), _STEEP * region.cell, 1.0 / optics.gain
        drawn_row = view.first_pixel + y * view.cols + 1
        scan_row = image.first_cell + (window.top + y) * image.cols + window.left + 1
        higher = drawn_row - min(y, _SKIRT) * view.cols
        lower = drawn_row + min(view.rows - 1 - y, _SKIRT) * view.cols
        for x in lanes(view.cols - 2):
            centre = levels[drawn_row + x]
            least, greatest = centre, centre
            for dy in unroll((-1, 0, 1)):
                for dx in unroll((-1, 0, 1)):
                    level = levels[drawn_row + dy * view.cols + dx + x]
                    least, greatest = min(least, level), max(greatest, level)
            low, high = f32(least) * unit + optics.near, f32(greatest) * unit + optics.near
            z, on_object = regions.depth[scan_row + x], regions.inside[scan_row + x] > 0
            above, below = regions.depth[scan_row - image.cols + x], regions.depth[scan_row + image.cols + x]
            left, right = regions.depth[scan_row - 1 + x], regions.depth[scan_row + 1 + x]
            drawn, interior, flat = centre != EMPTY, greatest != EMPTY, high - low < steep
            miss = abs(f32(centre) * unit + optics.near - z)

            # A sensor that blurs its edges makes ramps that the model does not have.
            slope = max(_ramp(left, z, right), _ramp(above, z, below))
            ramp = _BLUR * max(slope - 0.5 * (high - low), 0.0)
            behind = pick(z > high + tolerance + ramp, THROUGH, EDGE)
            ahead = pick(z < low - _BULGE * tolerance, HIDDEN, BULGE)
            in_front = pick(drawn, pick(z < low - tolerance - ramp, ahead, EDGE), APART)
            close = pick(miss < 0.5 * tolerance + pick(interior, 0.125 * (high - low), 0.0), MATCH, ROUGH)
            on_rim = pick(on_object & drawn & (miss <= tolerance), close, EDGE)
            # The support shows through a thin sheet. But a bowl's floor may be too near it to count as an object.
            off_object = pick(flat & (close == ROUGH), THROUGH, EDGE)
            on_interior = pick(z > high + tolerance, behind, pick(on_object, close, off_object))
            seen = pick(z < low - tolerance, in_front, pick(interior, on_interior, on_rim))
            gap = ((above != above) | (below != below)) & ((left != left) | (right != right))  # more than a speck
            outcome = pick(z == z, seen, pick(interior & flat & gap, MISSING, APART))

            point = point_to_model(pose, unproject(optics.lens, f32(x + 1), f32(y), z))
            beside = pick(on_object & _is_within(layout, model, point, tolerance), WITHIN, APART)
            nearby = min(
                min(levels[drawn_row - _SKIRT + x], levels[drawn_row + _SKIRT + x]),
                min(levels[higher + x], levels[lower + x]),
            )
            on_skirt = (
                on_object
                & (slope > 0.5 * region.cell)
                & (z > f32(nearby) * unit + optics.near + steep)
                & (nearby != EMPTY)
            )
            outcomes[drawn_row + x] = u8(pick(least == EMPTY, pick(on_skirt, EDGE, beside), outcome))
        for x in lanes(pick(layout.partial > 0, view.cols - 2, 0)):
            before = outcomes[drawn_row + x]
            unexplained = (before == APART) | (before == WITHIN) | (before == BULGE) | (before == HIDDEN)
            if unexplained and regions.inside[scan_row + x] > 0:
                there = point_to_model(pose, unproject(optics.lens, f32(x + 1), f32(y), regions.depth[scan_row + x]))
                if dot(there, there) < 1e30 and i32(surfaces.grid[grid_cell(layout, model, there)]) >= UNSEEN:
                    outcomes[drawn_row + x] = u8(UNTAUGHT)
