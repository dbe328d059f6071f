"""Label each pixel with the patch, among those that own the tiles round it, whose plane it most likely lies on.

The cost of a label is about twice its negative log-likelihood: (distance to the plane / sigma)² + a penalty.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.grid import Grid
from gpurange_kernels.margins import fill_margin, inside
from gpurange_kernels.noise import frontal_variance, slant_factor
from gpurange_kernels.patches import PatchTables
from gpurange_kernels.points import is_number, ray_at, sight_line
from gpurange_kernels.runtime.language import (
    INF,
    MARGIN,
    Array,
    Images,
    Vector,
    cells,
    f32,
    float_bits,
    i32,
    local,
    pick,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.segment_parameters import SMALL_PATCH_PENALTY, SMALL_PATCH_PIXELS
from gpurange_kernels.tiles import TILE, TILE_MARGIN, TILE_PIXELS, PerTile, Tiles, either, grid_point
from gpurange_kernels.vectors import dot, times


class Candidate(NamedTuple):
    """The plane of a tile's owner, scaled so that normal · point - offset is in standard deviations."""

    normal: Vector
    offset: float
    penalty: float


class Labelling(NamedTuple):
    """Costs, in variances."""

    limit: float
    """A pixel gets no label that costs more."""
    remote: float
    """Of a label from the next tile. It decides between planes that fit alike."""


Candidates = Annotated[Array, Axes("frames", Candidate, "tile rows", "tile cols")]
_NEIGHBOURS = tuple((dy, dx) for dy in (0, -1, 1) for dx in (0, -1, 1))


def list_candidates(grid: In[Grid], owners: In[PerTile], patches: In[PatchTables], candidates: Out[Candidates]) -> None:
    for f, ty, tx in cells(grid.depth.shape[0], grid.depth.shape[1] // TILE, grid.depth.shape[2] // TILE):
        noise, patch, owned = grid.noise[f], patches[f, owners[f, ty, tx]], owners[f, ty, tx] > 0
        here = _on_plane(ray_at(grid.rays, f, ty * TILE, tx * TILE), grid.central, patch.origin, patch.normal)
        facing = dot(patch.normal, sight_line(here, grid.central))
        frontal, facing = frontal_variance(noise, here), facing * facing
        variance = frontal * slant_factor(noise.slant, facing)
        nearer = min(frontal / frontal_variance(noise, patch.origin), 4.0)
        excess = max(patch.misfit * nearer / variance, 1.0)
        sharpness = 1.0 / sqrt(variance * excess)
        # A loose or steep plane is near to many points, and a small patch has fitted its own noise.
        looseness = excess * 0.5 * (1.0 + variance / (frontal * facing))
        penalty = 0.5 * _octaves(looseness) + SMALL_PATCH_PENALTY / (patch.pixels + SMALL_PATCH_PIXELS)
        candidates[f, ty, tx] = Candidate(
            normal=either(owned, times(patch.normal, sharpness), (0.0, 0.0, 0.0)),
            offset=pick(owned, dot(patch.normal, patch.origin) * sharpness, 0.0),
            penalty=pick(owned, penalty, INF),
        )


def _octaves(value: float) -> float:
    """The binary logarithm, to within 0.09."""
    return f32(float_bits(value) - float_bits(1.0)) / f32(1 << 23)


def _on_plane(ray: Vector, central: bool, origin: Vector, normal: Vector) -> Vector:
    """Where a central ray meets a plane, if that is plausible; otherwise the plane's origin."""
    reach = dot(normal, origin) / dot(normal, ray)
    plausible = central & (reach > 0.0) & (reach * reach < 100.0 * dot(origin, origin))
    return either(plausible, times(ray, reach), origin)


def label_pixels(
    grid: In[Grid], owners: In[PerTile], candidates: In[Candidates], costs: Labelling, labels: Out[Images]
) -> None:
    """A pixel gets the cheapest label of the 3 x 3 tiles round it, or 0."""
    rows, cols = inside(labels)
    for f, row, col in cells(len(labels), rows + 1, cols // TILE):
        if row == rows:
            fill_margin(labels, f, (rows, cols), col, cols // TILE, i32(0))
        else:
            y, tx = row + MARGIN, col + TILE_MARGIN
            points, least, label = local((TILE, 3), f32), local(TILE, f32), local(TILE, i32)
            for j in unroll(range(TILE)):
                points[j, 0], points[j, 1], points[j, 2] = grid_point(grid, f, y, tx * TILE + j)
                least[j], label[j] = costs.limit, 0
            for dy, dx in unroll(_NEIGHBOURS):
                v, u = (y >> 2) + dy, tx + dx
                plane, owner = candidates[f, v, u], owners[f, v, u]
                penalty = plane.penalty + costs.remote * f32(dy * dy + dx * dx)
                for j in unroll(range(TILE)):
                    distance = dot((points[j, 0], points[j, 1], points[j, 2]), plane.normal) - plane.offset
                    cost = distance * distance + penalty
                    label[j] = pick(cost < least[j], owner, label[j])
                    least[j] = pick(cost < least[j], cost, least[j])
            for j in unroll(range(TILE)):
                labels[f, y, tx * TILE + j] = label[j]


def label_leftovers(depth: In[Images], seeds: In[Tiles], owners: In[PerTile], labels: InOut[Images]) -> None:
    """In each tile that its unlabelled returns have seeded, give those to its owner."""
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        if seeds[f, ty, tx].planar > 0.0:
            for i, j in unroll(TILE_PIXELS):
                y, x = ty * TILE + i, tx * TILE + j
                is_left = (labels[f, y, x] == 0) & is_number(depth[f, y, x])
                labels[f, y, x] = pick(is_left, owners[f, ty, tx], labels[f, y, x])
