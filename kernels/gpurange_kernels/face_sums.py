"""The sums over the final labels from which each face's pixels, area, centroid, normal, rms and form follow."""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import LabelMaps
from gpurange_kernels.grid import Grid
from gpurange_kernels.matrices import adjugate, spread, trace
from gpurange_kernels.noise import NoiseModel, frontal_variance, sight_at
from gpurange_kernels.patch_moments import MIXED, SUBPIXELS, SummedTiles, lowest_bit, square_label, tile_piece
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import (
    INF,
    Array,
    Images,
    Vector,
    atomic_add,
    atomic_max,
    cells,
    i32,
    i64,
    pick,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.segment_parameters import FORM_DEVIATIONS
from gpurange_kernels.shapes import PLANE, SPHERE, Shape, locate
from gpurange_kernels.tiles import TILE, TILE_MARGIN, TILE_PIXELS, Moments, PerTile, footprint_at, grid_point
from gpurange_kernels.vectors import dot, minus, plus, times

FINE_UNITS = 2.0**20
"""Fixed-point steps in a noise variance, a standard deviation, or a pixel area of normal."""
NO_EXTREME = 2**61
"""Added to the peak and the valley, so that sums which start at 0 hold none."""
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
    peak: int
    """The greatest mean distance of a whole tile or square from the surface, less what noise explains."""
    valley: int
    """The same of the negated distance."""


class Run(NamedTuple):
    """The same in millimetres, of pieces with one surface that a thread has met in a row."""

    surface: int
    pixels: float
    area: float
    position: Vector
    normal: Vector
    squared_distance: float
    peak: float
    valley: float


class Surfaces(NamedTuple):
    of_patch: LabelMaps
    """The row of each patch's surface, or 0 if it is in no face."""
    table: Annotated[Array, Axes("frames", "patches", Surface)]


FaceSumTables = Annotated[Array, Axes("frames", "patches", FaceSums)]


def label_rims(
    grid: In[Grid],
    owners: In[PerTile],
    surfaces: In[Surfaces],
    limit: float,
    labels: InOut[Images],
    whole: InOut[PerTile],
) -> None:
    """Give unlabelled returns to a curved face within two tiles, if they lie within `limit` variances of its primitive.

    Near a silhouette a tight curve leaves every patch's plane. `whole` is from `find_whole_tiles`, and is kept true.
    """
    rows, cols = labels.shape[1] // TILE - 2 * TILE_MARGIN, labels.shape[2] // TILE - 2 * TILE_MARGIN
    for f, row, col in cells(labels.shape[0], rows, cols):
        ty, tx = row + TILE_MARGIN, col + TILE_MARGIN
        left = 0
        if whole[f, ty, tx] <= 0:
            for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
                y, x = ty * TILE + i, tx * TILE + j
                left |= pick((labels[f, y, x] == 0) & is_number(grid.depth[f, y, x]), 1 << bit, 0)
        tried = i32(0)
        for near in range(pick(left > 0, 25, 0)):
            owner = owners[f, ty + near // 5 - 2, tx + near % 5 - 2]
            surface = surfaces.of_patch[f, owner]
            shape, bits = surfaces.table[f, surface].shape, left
            while surface != tried and shape.kind > PLANE and bits > 0:
                y, x = ty * TILE + (lowest_bit(bits) >> 2), tx * TILE + (lowest_bit(bits) & 3)
                point = grid_point(grid, f, y, x)
                distance, outward = locate(shape, point, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
                if distance * distance < limit * _variance_across(grid.noise[f], point, outward):
                    labels[f, y, x], whole[f, ty, tx], left = owner, MIXED, left ^ (bits & -bits)
                bits &= bits - 1
            tried = surface


def _variance_across(noise: NoiseModel, point: Vector, normal: Vector) -> float:
    facing = dot(normal, sight_at(noise, point)) * dot(normal, sight_at(noise, point))
    return frontal_variance(noise, point) * (facing + noise.slant * (1.0 - facing))


def sum_faces(
    grid: In[Grid], labels: In[Images], known: In[SummedTiles], surfaces: In[Surfaces], sums: InOut[FaceSumTables]
) -> None:
    """A plane takes a square of 8 x 8 pixels at a time, and a curved surface a tile."""
    squares = labels.shape[2] // (2 * TILE)
    for f, y, strip in cells(labels.shape[0], labels.shape[1] // (2 * TILE), (squares + _STRIP - 1) // _STRIP):
        noise, run = grid.noise[f], _empty_run(i32(0))
        footprint = footprint_at(grid, f, 2 * TILE * y + TILE, 2 * TILE * _STRIP * strip + TILE * _STRIP)
        for x in range(strip * _STRIP, min(strip * _STRIP + _STRIP, squares)):
            label = square_label(known.labels, f, y, x)
            if label == 0:
                continue
            at_once = label != MIXED and surfaces.table[f, surfaces.of_patch[f, label]].shape.kind == PLANE
            for quarter in range(pick(at_once, 1, 4)):
                ty, tx = 2 * y + (quarter >> 1), 2 * x + (quarter & 1)
                label, left = known.labels[f, ty, tx], 0xFFFF
                while label != 0 and left > 0:
                    row, piece = i32(0), known.squares[f, y, x].moments if at_once else known.tiles[f, ty, tx].moments
                    if label == MIXED:
                        first = lowest_bit(left)
                        row = surfaces.of_patch[f, labels[f, ty * TILE + (first >> 2), tx * TILE + (first & 3)]]
                        chosen = _on_surface(labels, surfaces.of_patch, f, ty, tx, row)
                        if row > 0 and chosen != 0xFFFF:
                            piece = tile_piece(grid, f, ty, tx, chosen)
                        left ^= chosen
                    else:
                        row, left = surfaces.of_patch[f, label], 0
                    if row > 0:
                        if row != run.surface:
                            _flush(run, noise, sums, f)
                            run = _empty_run(row)
                        run = _extended(run, piece, surfaces.table[f, row], footprint, noise)
        _flush(run, noise, sums, f)


def _on_surface(labels: Images, of_patch: LabelMaps, f: int, ty: int, tx: int, row: int) -> int:
    """A bit for each pixel of a tile whose patch has this surface."""
    bits = 0
    for bit, (i, j) in unroll(enumerate(TILE_PIXELS)):
        bits |= pick(of_patch[f, labels[f, ty * TILE + i, tx * TILE + j]] == row, 1 << bit, 0)
    return bits


def _empty_run(surface: int) -> Run:
    return Run(surface, 0.0, 0.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0, -INF, -INF)


def _extended(run: Run, piece: Moments, surface: Surface, footprint: float, noise: NoiseModel) -> Run:
    """A pixel's area on the surface is its footprint over the cosine of the slant."""
    distance, outward = locate(surface.shape, piece.centroid, piece.covariance)
    cosine, flat = dot(outward, sight_at(noise, piece.centroid)), surface.shape.kind == PLANE
    facing = max(abs(cosine), pick(flat, _FLATTEST_SIGHT, _FLATTEST_SIGHT_ON_A_CURVE))
    area = piece.pixels * footprint * pick(noise.central > 0.0, dot(piece.centroid, piece.centroid), 1.0) / facing
    scatter = spread(piece.covariance, outward)
    if not flat:
        # The tile's own sag scatters its points about their tangent plane, but not about the surface. Of four
        # evenly spaced points, the variance of u² is 0.64 times its squared mean. A sphere has two such terms.
        sag = distance - locate(surface.shape, piece.centroid, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))[0]
        size = trace(piece.covariance)
        both_ways = pick(
            surface.shape.kind == SPHERE, 2.0 * trace(adjugate(piece.covariance)) / (size * size + 1e-30), 0.0
        )
        scatter -= 0.64 * (1.0 - both_ways) * sag * sag
    variance = _variance_across(noise, piece.centroid, outward)
    doubt = FORM_DEVIATIONS * sqrt(variance * (noise.correlated + (1.0 - noise.correlated) / piece.pixels))
    doubt = pick(piece.pixels >= 12.0, doubt, INF)  # a smaller piece is the very rim, or a stray
    return Run(
        surface=run.surface,
        pixels=run.pixels + piece.pixels,
        area=run.area + area,
        position=plus(run.position, times(minus(piece.centroid, surface.origin), area)),
        normal=plus(run.normal, times(outward, pick(cosine > 0.0, -area, area))),
        squared_distance=run.squared_distance + piece.pixels * (distance * distance + scatter),
        peak=max(run.peak, distance - doubt),
        valley=max(run.valley, -distance - doubt),
    )


def _flush(run: Run, noise: NoiseModel, sums: FaceSumTables, f: int) -> None:
    if run.surface > 0:
        row, per_area = run.surface, 1.0 / noise.pixel_area
        atomic_add(sums[f, row].pixels, i64(run.pixels))
        atomic_add(sums[f, row].area, _fixed(run.area * per_area * SUBPIXELS))
        for k in unroll(range(3)):
            atomic_add(sums[f, row].position[k], _fixed(run.position[k] * per_area * sqrt(per_area) * SUBPIXELS))
            atomic_add(sums[f, row].normal[k], _fixed(run.normal[k] * per_area * FINE_UNITS))
        atomic_add(sums[f, row].squared_distance, _fixed(run.squared_distance / noise.level * SUBPIXELS))
        if run.peak > -INF:
            atomic_max(sums[f, row].peak, NO_EXTREME + _fixed(run.peak / sqrt(noise.level) * FINE_UNITS))
            atomic_max(sums[f, row].valley, NO_EXTREME + _fixed(run.valley / sqrt(noise.level) * FINE_UNITS))


def _fixed(value: float) -> int:
    return i64(pick(abs(value) < 1e16, value + pick(value < 0.0, -0.5, 0.5), 0.0))


def write_faces(labels: In[Images], face_of: In[LabelMaps], margin: int, faces: Out[Images]) -> None:
    """Label by face, leaving out this much of the margin."""
    for f, y, x in cells(faces.shape[0], faces.shape[1], faces.shape[2]):
        faces[f, y, x] = face_of[f, labels[f, y + margin, x + margin]]


def narrow_labels(labels: In[Images], compact: Out[Images]) -> None:
    for f, y, x in cells(labels.shape[0], labels.shape[1], labels.shape[2]):
        compact[f, y, x] = labels[f, y, x]
