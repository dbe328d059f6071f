"""The sums over the final labels from which each face's pixels, area, centroid, normal, rms and form follow."""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import LabelMaps
from gpurange_kernels.grid import Grid
from gpurange_kernels.matrices import spread, trace
from gpurange_kernels.noise import NoiseModel, frontal_variance, sight_at, variance_across
from gpurange_kernels.patch_moments import (
    MIXED,
    SUBPIXELS,
    SummedTiles,
    label_range,
    lowest_bit,
    square_label,
    tile_piece,
)
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import (
    INF,
    Array,
    Images,
    Vector,
    atomic_add,
    atomic_max,
    barrier,
    blocks,
    cells,
    i32,
    i64,
    lanes,
    pick,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.segment_parameters import FORM_DEVIATIONS, LARGE_PIECE, SMALL_PIECE_DEVIATIONS
from gpurange_kernels.shapes import PLANE, Shape, locate
from gpurange_kernels.tiles import (
    SQUARE_MARGIN,
    TILE,
    TILE_MARGIN,
    TILE_PIXELS,
    WHOLE_TILE,
    Moments,
    PerTile,
    footprint_at,
    grid_point,
    inner_tiles,
    pixels_labelled,
)
from gpurange_kernels.vectors import dot, minus, plus, times

FINE_UNITS = 2.0**20
"""Fixed-point steps in a noise variance, a standard deviation, or a pixel area of normal."""
LARGE, SMALL = 0, 1
"""Indices of `FaceSums.peak` and `valley`."""
UNLABELLED = -2
"""Stands for a tile in which some returns have no label."""
_LARGEST_SAG, _LARGEST_TURN = 0.33, 0.1  # standard deviations of the noise, and radians
_STRIP = 4  # squares of 2 x 2 tiles, which one thread adds up before it touches the table
_FLATTEST_SIGHT, _FLATTEST_SIGHT_ON_A_CURVE = 0.01, 0.15  # cosines; at a silhouette, an area would be infinite


class Surface(NamedTuple):
    """What the pixels of a face are measured against: its primitive or, if it has none, the plane of each patch."""

    shape: Shape
    origin: Vector
    """A point near them."""


class FaceSums(NamedTuple):
    """In fixed point, relative to the noise model's pixel and level."""

    pixels: int
    area: int
    position: tuple[int, int, int]
    """Offsets from the surface's origin, weighted by area."""
    normal: tuple[int, int, int]
    """Toward the sensor, weighted by area."""
    squared_distance: int
    in_large_pieces: int
    """The pixels in pieces of at least `LARGE_PIECE`. A piece is a square of tiles, a tile, or part of one."""
    peak: tuple[int, int]
    """The greatest mean distance of a piece from the surface, less what noise explains: of LARGE and SMALL pieces."""
    valley: tuple[int, int]
    """The same of the negated distance."""


class Run(NamedTuple):
    """The same in millimetres, of pieces with one surface that a thread has met in a row."""

    surface: int
    pixels: float
    area: float
    position: Vector
    normal: Vector
    squared_distance: float
    in_large_pieces: float
    peak: tuple[float, float]
    valley: tuple[float, float]


class Surfaces(NamedTuple):
    of_patch: LabelMaps
    """The row of each patch's surface, or 0 if it is in no face."""
    table: Annotated[Array, Axes("frames", "patches", Surface)]


FaceSumTables = Annotated[Array, Axes("frames", "patches", FaceSums)]


def find_tile_surfaces(depth: In[Images], labels: In[Images], of_patch: In[LabelMaps], rows: Out[PerTile]) -> None:
    """Within the margin: the row of the surface that all of a tile's returns have; else MIXED, or UNLABELLED.

    A block takes a row of tiles. The look-ups have a loop of their own, so that the first vectorises under AVX2.
    """
    tile_rows, tile_cols = inner_tiles(labels)
    for block in blocks(len(labels) * tile_rows):
        f, ty = block // tile_rows, block % tile_rows + TILE_MARGIN
        for col in lanes(tile_cols):
            tx = col + TILE_MARGIN
            least, greatest = label_range(depth, labels, f, ty, tx)
            rows[f, ty, tx] = pick(least == 0, i32(UNLABELLED), pick(least < greatest, i32(MIXED), greatest))
        barrier()
        for col in lanes(tile_cols):
            tx = col + TILE_MARGIN
            patch = rows[f, ty, tx]
            if patch >= 0:
                rows[f, ty, tx] = of_patch[f, patch]
            elif patch == MIXED:
                rows[f, ty, tx] = _shared_surface(depth, labels, of_patch, f, ty, tx)


def _shared_surface(depth: Images, labels: Images, of_patch: LabelMaps, f: int, ty: int, tx: int) -> int:
    """Of a tile's two patches, or MIXED. To spare a look-up for each pixel, three patches or more count as mixed."""
    least, greatest = label_range(depth, labels, f, ty, tx)
    whole = of_patch[f, least] == of_patch[f, greatest]
    for i, j in unroll(TILE_PIXELS):
        label = labels[f, ty * TILE + i, tx * TILE + j]
        whole &= (label <= least) | (label == greatest)
    return pick(whole, of_patch[f, greatest], i32(MIXED))


def label_rims(
    grid: In[Grid],
    owners: In[PerTile],
    tile_surfaces: In[PerTile],
    surfaces: In[Surfaces],
    limit: float,
    labels: InOut[Images],
) -> None:
    """Give unlabelled returns to a curved face within two tiles, if they lie within `limit` variances of its primitive.

    Near a silhouette a tight curve leaves every patch's plane.
    """
    rows, cols = inner_tiles(labels)
    for f, row, col in cells(len(labels), rows, cols):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        if tile_surfaces[f, ty, tx] != UNLABELLED:
            continue
        left = 0
        for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
            y, x = ty * TILE + i, tx * TILE + j
            left |= pick((labels[f, y, x] == 0) & is_number(grid.depth[f, y, x]), 1 << bit, 0)
        tried = i32(0)
        for dy in range(-2, 3):
            for dx in range(-2, 3):
                owner = owners[f, ty + dy, tx + dx]
                surface = surfaces.of_patch[f, owner]
                if surface != tried and surfaces.table[f, surface].shape.kind > PLANE:
                    shape, bits, tried = surfaces.table[f, surface].shape, left, surface
                    while bits > 0:
                        v, u = ty * TILE + (lowest_bit(bits) >> 2), tx * TILE + (lowest_bit(bits) & 3)
                        point = grid_point(grid, f, v, u)
                        distance, outward = locate(shape, point, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
                        if distance * distance < limit * variance_across(grid.noise[f], point, outward):
                            labels[f, v, u], left = owner, left ^ (bits & -bits)
                        bits &= bits - 1


def sum_whole_tiles(
    grid: In[Grid], known: InOut[SummedTiles], surfaces: In[Surfaces], sums: InOut[FaceSumTables]
) -> None:
    """Add the squares of 8 x 8 pixels, or else the tiles, that lie on one surface, from their moments.

    `known.labels` is from `find_tile_surfaces`. A tile on too tight a curve for that is marked as MIXED.
    """
    rows, cols = inner_tiles(grid.depth)
    for f, square_row, strip in cells(len(sums), rows // 2, (cols // 2 + _STRIP - 1) // _STRIP):
        y, first = square_row + SQUARE_MARGIN, strip * _STRIP + SQUARE_MARGIN
        noise, run = grid.noise[f], _empty_run(i32(0))
        footprint = footprint_at(grid, f, 2 * TILE * y + TILE, 2 * TILE * first + TILE * _STRIP)
        for x in range(first, min(first + _STRIP, cols // 2 + SQUARE_MARGIN)):
            row = square_label(known.labels, f, y, x)
            at_once = row > 0 and _is_gentle(surfaces.table[f, row].shape, known.squares[f, y, x].moments, noise)
            for quarter in range(pick(at_once, 1, 4)):
                ty, tx = 2 * y + (quarter >> 1), 2 * x + (quarter & 1)
                row = known.labels[f, ty, tx]
                if row <= 0:
                    continue
                piece = known.squares[f, y, x].moments if at_once else known.tiles[f, ty, tx].moments
                if not (at_once or _is_gentle(surfaces.table[f, row].shape, piece, noise)):
                    known.labels[f, ty, tx] = MIXED
                    continue
                if row != run.surface:
                    _flush(run, noise, sums, f)
                    run = _empty_run(row)
                run = _extended(run, piece, surfaces.table[f, row], footprint, noise)
        _flush(run, noise, sums, f)


def _is_gentle(shape: Shape, piece: Moments, noise: NoiseModel) -> bool:
    """Whether a shape is as good as its tangent plane across a piece of it.

    Points with variance s² along a curve of radius r sag by s² / 2r, and their normals vary by s / r.
    """
    if shape.kind == PLANE:
        return True
    radius = shape.radius + shape.taper * dot(minus(piece.centroid, shape.anchor), shape.axis)
    size = trace(piece.covariance)
    widest_sag, widest_turn = 2.0 * radius * _LARGEST_SAG, radius * _LARGEST_TURN
    sags_little = size * size < widest_sag * widest_sag * frontal_variance(noise, piece.centroid)
    return sags_little & (size < widest_turn * widest_turn)


def sum_mixed_tiles(
    grid: In[Grid], labels: In[Images], tile_surfaces: In[PerTile], surfaces: In[Surfaces], sums: InOut[FaceSumTables]
) -> None:
    """Add the other tiles from their pixels: a piece for each surface."""
    rows, cols = inner_tiles(labels)
    for f, tile_row, tile_col in cells(len(labels), rows, cols):
        ty, tx = tile_row + TILE_MARGIN, tile_col + TILE_MARGIN
        if tile_surfaces[f, ty, tx] >= 0:
            continue
        noise, left = grid.noise[f], WHOLE_TILE ^ pixels_labelled(labels, f, ty, tx, i32(0))
        footprint = footprint_at(grid, f, ty * TILE + TILE // 2, tx * TILE + TILE // 2)
        while left > 0:
            first = lowest_bit(left)
            row = surfaces.of_patch[f, labels[f, ty * TILE + (first >> 2), tx * TILE + (first & 3)]]
            chosen = left & _on_surface(labels, surfaces.of_patch, f, ty, tx, row)
            left ^= chosen
            if row > 0:
                surface, piece = surfaces.table[f, row], tile_piece(grid, f, ty, tx, chosen)
                run = _extended(_empty_run(row), piece, surface, footprint, noise)
                if not _is_gentle(surface.shape, piece, noise):
                    run = _with_squared_distance(run, _squared_distances(grid, f, ty, tx, chosen, surface.shape))
                _flush(run, noise, sums, f)


def _squared_distances(grid: Grid, f: int, ty: int, tx: int, bits: int, shape: Shape) -> float:
    """Σ distance² from a shape, over those of a tile's pixels whose bits are set."""
    total = 0.0
    while bits > 0:
        point = grid_point(grid, f, ty * TILE + (lowest_bit(bits) >> 2), tx * TILE + (lowest_bit(bits) & 3))
        distance = locate(shape, point, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))[0]
        total, bits = total + distance * distance, bits & (bits - 1)
    return total


def _on_surface(labels: Images, of_patch: LabelMaps, f: int, ty: int, tx: int, row: int) -> int:
    """A bit for each pixel of a tile whose patch has this surface."""
    bits = 0
    for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
        bits |= pick(of_patch[f, labels[f, ty * TILE + i, tx * TILE + j]] == row, 1 << bit, 0)
    return bits


def _empty_run(surface: int) -> Run:
    return Run(surface, 0.0, 0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0, 0.0, (-INF, -INF), (-INF, -INF))


def _with_squared_distance(run: Run, total: float) -> Run:
    surface, pixels, area, position, normal, _, in_large_pieces, peak, valley = run
    return Run(surface, pixels, area, position, normal, total, in_large_pieces, peak, valley)


def _extended(run: Run, piece: Moments, surface: Surface, footprint: float, noise: NoiseModel) -> Run:
    """A pixel's area on the surface is its footprint over the cosine of the slant."""
    distance, outward = locate(surface.shape, piece.centroid, piece.covariance)
    cosine, flat = dot(outward, sight_at(noise, piece.centroid)), surface.shape.kind == PLANE
    facing = max(abs(cosine), pick(flat, _FLATTEST_SIGHT, _FLATTEST_SIGHT_ON_A_CURVE))
    area = piece.pixels * footprint * pick(noise.central > 0.0, dot(piece.centroid, piece.centroid), 1.0) / facing
    scatter = spread(piece.covariance, outward)
    variance = variance_across(noise, piece.centroid, outward)
    standard_error = sqrt(variance * (noise.correlated + (1.0 - noise.correlated) / piece.pixels))
    is_large = piece.pixels >= LARGE_PIECE
    by_chance = pick(is_large, FORM_DEVIATIONS, SMALL_PIECE_DEVIATIONS) * standard_error
    return Run(
        surface=run.surface,
        pixels=run.pixels + piece.pixels,
        area=run.area + area,
        position=plus(run.position, times(minus(piece.centroid, surface.origin), area)),
        normal=plus(run.normal, times(outward, pick(cosine > 0.0, -area, area))),
        squared_distance=run.squared_distance + piece.pixels * (distance * distance + scatter),
        in_large_pieces=run.in_large_pieces + pick(is_large, piece.pixels, 0.0),
        peak=_raised(run.peak, distance - by_chance, is_large),
        valley=_raised(run.valley, -distance - by_chance, is_large),
    )


def _raised(extremes: tuple[float, float], value: float, is_large: bool) -> tuple[float, float]:
    large, small = extremes
    return max(large, pick(is_large, value, -INF)), max(small, pick(is_large, -INF, value))


def _flush(run: Run, noise: NoiseModel, sums: FaceSumTables, f: int) -> None:
    if run.surface > 0:
        row, per_area = run.surface, 1.0 / noise.pixel_area
        atomic_add(sums[f, row].pixels, i64(run.pixels))
        atomic_add(sums[f, row].area, _fixed(run.area * per_area * SUBPIXELS))
        for k in unroll(range(3)):
            atomic_add(sums[f, row].position[k], _fixed(run.position[k] * per_area * sqrt(per_area) * SUBPIXELS))
            atomic_add(sums[f, row].normal[k], _fixed(run.normal[k] * per_area * FINE_UNITS))
        atomic_add(sums[f, row].squared_distance, _fixed(run.squared_distance / noise.level * SUBPIXELS))
        atomic_add(sums[f, row].in_large_pieces, i64(run.in_large_pieces))
        for k in unroll((LARGE, SMALL)):
            if run.peak[k] > 0.0:
                atomic_max(sums[f, row].peak[k], _fixed(run.peak[k] / sqrt(noise.level) * FINE_UNITS))
            if run.valley[k] > 0.0:
                atomic_max(sums[f, row].valley[k], _fixed(run.valley[k] / sqrt(noise.level) * FINE_UNITS))


def _fixed(value: float) -> int:
    return i64(pick(abs(value) < 1e16, value + pick(value < 0.0, -0.5, 0.5), 0.0))


def write_faces(labels: In[Images], face_of: In[LabelMaps], margin: int, faces: Out[Images]) -> None:
    """Label by face, leaving out this much of the margin."""
    for f, y, x in cells(faces.shape[0], faces.shape[1], faces.shape[2]):
        faces[f, y, x] = face_of[f, labels[f, y + margin, x + margin]]


def narrow_labels(labels: In[Images], compact: Out[Images]) -> None:
    for f, y, x in cells(labels.shape[0], labels.shape[1], labels.shape[2]):
        compact[f, y, x] = labels[f, y, x]
