"""What the noise model is fitted to: measurements at up to 1,024 places of a scan, and along 16 of its lines."""

from typing import Annotated, NamedTuple

from gpurange_kernels.grid import Grid
from gpurange_kernels.matrices import spread
from gpurange_kernels.points import is_number, sight_line
from gpurange_kernels.runtime.language import (
    MARGIN,
    NAN,
    Array,
    Images,
    Vector,
    barrier,
    block_max,
    block_sum,
    blocks,
    cells,
    f32,
    i32,
    lanes,
    pick,
    scratch,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, Out
from gpurange_kernels.tiles import TILE, WHOLE_TILE, grid_point, pixel_sides, plane_slope, sum_tile
from gpurange_kernels.vectors import cross, dot, minus, times

MOST_SAMPLES, LINES, LAGS = 1024, 16, 6
WIDEST_SPACING = 16
"""Returns farther apart than this many pixels are no neighbours."""
MOST_COPIES = 12
"""The greatest factor by which a scan is known to be enlarged. More equal lines are a noise-free surface."""
_COPY_SAMPLES = 256  # enough to count the copies of a pixel
_COMPARED, _MANY_CHANGES = 8, 3  # places at which two lines are compared, and at which they must differ
_ATTEMPTS = 32  # to find a return in a stretch of the image
_LONGEST_LINE = 1024  # pixels
_LONGEST_CHAIN = 8  # steps


class AlongAxis(NamedTuple):
    """Seen from one return, down its column or along its row."""

    pitch: float
    """The squared distance between neighbouring rays, there."""
    spacing: float
    """The pixels to the next return within 45° of this direction; 0 if there is none."""
    copies: float
    """How many lines in a row are the same as the return's own, which counts too; 0 if unclear or uncounted."""
    differences: Annotated[tuple[float, ...], LAGS]
    """(z₀ - 3 z₁ + 3 z₂ - z₃)² / 20 of depths 1, 2, 4, ... pixels apart, or NaN.

    Its mean is the variance of noise that is independent at that distance, and a plane or a parabola adds nothing.
    """


class NoiseSample(NamedTuple):
    returns: float
    """In its tile. If there are none, the other fields are not set."""
    depth: float
    distance: float
    """Squared; 1 under a parallel projection."""
    area: float
    """Of a pixel, across the line of sight."""
    residual: float
    """The variance about the tile's plane; NaN if that has too few returns."""
    tangent: float
    """Of that plane's slant, squared."""
    axes: tuple[AlongAxis, AlongAxis]


class Terraces(NamedTuple):
    """The steps along one line that follow a run of equal depths."""

    steps: float
    repeats: float
    """Those that have the size of the two before them, as a stair or a dither has."""
    repeated_pixels: float
    """The length of the runs before those."""
    size: float
    """Of the last such step."""
    depth: float
    """At which it lies."""


NoiseSamples = Annotated[Array, Axes("frames", "samples", NoiseSample)]
TerraceLines = Annotated[Array, Axes("frames", LINES, Terraces)]


def sample_noise(grid: In[Grid], uneven: bool, samples: Out[NoiseSamples]) -> None:
    """Each sample is taken at the first return found in its own stretch of the image's tiles.

    The rays of a sparse scan's bins are `uneven`, so a slope alone gives their depths third differences.
    """
    tile_rows, tile_cols = (grid.size[0] + TILE - 1) // TILE, (grid.size[1] + TILE - 1) // TILE
    stretch = (tile_rows * tile_cols + samples.shape[1] - 1) // samples.shape[1]
    for f, _, s in cells(samples.shape[0], 1, samples.shape[1]):
        samples[f, s].returns = 0.0
        for attempt in range(min(TILE * stretch, _ATTEMPTS)):
            # Staggered, so that the samples line up neither with each other nor with a pattern of gaps.
            tile = s * stretch + (7 * s + attempt * max(stretch // _ATTEMPTS, 1)) % stretch
            pixel = (s + 5 * attempt) & 15
            y, x = MARGIN + tile // tile_cols * TILE + (pixel >> 2), MARGIN + tile % tile_cols * TILE + (pixel & 3)
            if tile < tile_rows * tile_cols and is_number(grid.depth[f, y, x]):
                _measure(grid, uneven, f, y, x, samples, s)
                break


def _measure(grid: Grid, uneven: bool, f: int, y: int, x: int, samples: NoiseSamples, s: int) -> None:
    count, centroid, covariance = sum_tile(grid, f, y // TILE, x // TILE, WHOLE_TILE)
    slope, point = plane_slope(covariance, sight_line(centroid, grid.central)), grid_point(grid, f, y, x)
    depth, distance = grid.depth[f, y, x], pick(grid.central, dot(point, point), 1.0)
    down, across = pixel_sides(grid, f, y, x)
    fits = (count >= 7.0) & is_number(slope[2])
    samples[f, s].returns, samples[f, s].depth, samples[f, s].distance = count, depth, distance
    samples[f, s].area = distance * abs(dot(cross(down, across), sight_line(point, grid.central)))
    samples[f, s].residual = pick(fits, spread(covariance, slope) * count / (count - 3.0), NAN)
    samples[f, s].tangent = pick(fits, dot(slope, slope) - 1.0, 0.0)
    samples[f, s].axes[0].pitch, samples[f, s].axes[1].pitch = dot(down, down), dot(across, across)
    along_ray = pick(grid.central, distance / (depth * depth), 1.0)
    for axis in range(2):
        samples[f, s].axes[axis].spacing = f32(_spacing(grid.depth, f, y, x, axis))
        samples[f, s].axes[axis].copies = 0.0
        if s % max(samples.shape[1] // _COPY_SAMPLES, 1) == 0:
            samples[f, s].axes[axis].copies = f32(_copies(grid, f, y, x, axis))
        for level in unroll(range(LAGS)):
            difference = _third_difference(grid, f, y, x, axis, 1 << level)
            samples[f, s].axes[axis].differences[level] = difference * difference * along_ray / 20.0
        for level in range(pick(uneven, LAGS, 0)):
            if is_number(samples[f, s].axes[axis].differences[level]):
                off_plane = dot(slope, _third_difference_of_points(grid, f, y, x, axis, 1 << level))
                samples[f, s].axes[axis].differences[level] = pick(fits, off_plane * off_plane / 20.0, NAN)


def _spacing(depth: Images, f: int, y: int, x: int, axis: int) -> int:
    for ahead in range(1, WIDEST_SPACING + 1):
        for aside in range(-ahead, ahead + 1):
            v, u = y + pick(axis == 0, ahead, aside), x + pick(axis == 0, aside, ahead)
            if 0 <= v < depth.shape[1] and 0 <= u < depth.shape[2] and is_number(depth[f, v, u]):
                return i32(ahead)
    return i32(0)


def _copies(grid: Grid, f: int, y: int, x: int, axis: int) -> int:
    """A run of copies ends at lines that differ in many places. The edge of a terrace changes only one or two."""
    run = 1
    for side in range(2):
        changes, shift = 0, 0
        while changes == 0 and run <= MOST_COPIES:
            shift += 2 * side - 1
            changes = _changes(grid, f, y, x, axis, shift)
            run += pick(changes == 0, 1, 0)
        if changes < _MANY_CHANGES:
            return i32(0)
    return i32(run)


def _changes(grid: Grid, f: int, y: int, x: int, axis: int, shift: int) -> int:
    """How many of some returns in a pixel's row (axis 0) or column differ `shift` lines on, up to `_MANY_CHANGES`."""
    middle, length = pick(axis == 0, x, y), pick(axis == 0, grid.depth.shape[2], grid.depth.shape[1])
    changes = i32(0)
    for i in range(_COMPARED):
        offset = (1 - 2 * (i & 1)) * (i * (i + 3) >> 1)  # 0, -2, 5, -9, ...: uneven, so that no terraces keep step
        along = min(max(middle + offset, 0), length - 1)
        v, u = pick(axis == 0, y, along), pick(axis == 0, along, x)
        own, other = grid.depth[f, v, u], grid.depth[f, v + shift * (1 - axis), u + shift * axis]
        changes = i32(changes + pick(is_number(own) & (own != other), 1, 0))
        if changes == _MANY_CHANGES:
            break
    return changes


def _third_difference(grid: Grid, f: int, y: int, x: int, axis: int, lag: int) -> float:
    dy, dx = lag * (1 - axis), lag * axis
    if y < dy or x < dx or y + 2 * dy >= grid.depth.shape[1] or x + 2 * dx >= grid.depth.shape[2]:
        return NAN
    outer = grid.depth[f, y + 2 * dy, x + 2 * dx] - grid.depth[f, y - dy, x - dx]
    return outer - 3.0 * (grid.depth[f, y + dy, x + dx] - grid.depth[f, y, x])


def _third_difference_of_points(grid: Grid, f: int, y: int, x: int, axis: int, lag: int) -> Vector:
    """Its product with a plane's `plane_slope` is 0 for any points on that plane, however they are spaced."""
    dy, dx = lag * (1 - axis), lag * axis
    outer = minus(grid_point(grid, f, y + 2 * dy, x + 2 * dx), grid_point(grid, f, y - dy, x - dx))
    return minus(outer, times(minus(grid_point(grid, f, y + dy, x + dx), grid_point(grid, f, y, x)), 3.0))


def sample_terraces(grid: In[Grid], lines: Out[TerraceLines]) -> None:
    """Rows and columns in turn, evenly spread. A block takes a line, and each of its threads some of the steps."""
    steps = scratch(_LONGEST_LINE, f32)
    for block in blocks(lines.shape[0] * LINES):
        f, line, down = block // LINES, block % LINES, block % 2
        whole, breadth = pick(down == 1, grid.size[0], grid.size[1]), pick(down == 1, grid.size[1], grid.size[0])
        length, position = min(whole, _LONGEST_LINE), MARGIN + (line + 1) * breadth // (LINES + 1)
        start = MARGIN + (whole - length) // 2
        y, x = pick(down == 1, start, position), pick(down == 1, position, start)
        for i in lanes(length):
            v, u = y + i * down, x + i * (1 - down)
            step = grid.depth[f, v + down, u + 1 - down] - grid.depth[f, v, u]
            steps[i] = pick(is_number(step), step, 0.0)
        barrier()
        after_runs, repeats, repeated_pixels, last_repeat = 0, 0, 0, -1
        for i in lanes(length):
            if i > 0 and (steps[i] != 0.0) & (steps[i - 1] == 0.0):
                after_runs += 1
                if _is_repeat(steps, i):
                    repeats, repeated_pixels = repeats + 1, repeated_pixels + i - _previous_step(steps, i)
                    last_repeat = max(last_repeat, i)
        counts = f32(block_sum(after_runs)), f32(block_sum(repeats)), f32(block_sum(repeated_pixels))
        last = block_max(last_repeat)
        for _ in lanes(1):
            size, depth = 0.0, 0.0
            if last >= 0:
                size, depth = abs(steps[last]), grid.depth[f, y + last * down, x + last * (1 - down)]
            lines[f, line] = Terraces(counts[0], counts[1], counts[2], size, depth)
        barrier()


def _previous_step(steps: Array, i: int) -> int:
    """The place of the last step before place i, or -1."""
    before = i32(i - 1)
    while before >= 0 and steps[before] == 0.0:
        before = i32(before - 1)
    return before


def _is_repeat(steps: Array, i: int) -> bool:
    """Whether a step ends a chain of like sizes, in which two go on in one direction or turn back within two pixels."""
    here, onward = i32(i), 0
    for _ in range(_LONGEST_CHAIN):
        before = _previous_step(steps, here)
        if before < 0 or not abs(abs(steps[here]) - abs(steps[before])) < 0.25 * abs(steps[here]):
            return False
        onward += pick((steps[here] * steps[before] > 0.0) | (here - before <= 2), 1, 0)
        if onward == 2:
            return True
        here = before
    return False
