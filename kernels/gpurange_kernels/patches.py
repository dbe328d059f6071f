"""Turn regions into numbered planar patches, and keep track of the tiles that each owns."""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import LabelMaps, PerFrame
from gpurange_kernels.matrices import applied, leading_axis, spread
from gpurange_kernels.region_moments import Region, Regions, region_normal
from gpurange_kernels.runtime.language import (
    Array,
    Images,
    Vector,
    atomic_store,
    barrier,
    blocks,
    cells,
    f32,
    f64,
    i32,
    lanes,
    pick,
    scratch,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.tiles import TILE, TILE_MARGIN, PerTile, plane_slope
from gpurange_kernels.union_find import Forest, find_root
from gpurange_kernels.vectors import cross, dot, minus, perpendicular, plus, single, times


class Patch(NamedTuple):
    origin: Vector
    normal: Vector
    lengthwise: Vector
    """The first principal axis, over the standard deviation along it."""
    crosswise: Vector
    """The second, likewise."""
    weight: float
    misfit: float
    """The mean squared distance to the plane, in mm²."""
    pixels: float


PatchTables = Annotated[Array, Axes("frames", "patches", Patch)]
"""Patch 0 is no patch."""
PerRegion = Annotated[Array, Axes("regions")]
_STEP = 4.0  # tolerances, which for a lone tile is about six standard deviations


def find_roots(parents: In[Forest], roots: Out[PerTile]) -> None:
    rows, cols = roots.shape[1], roots.shape[2]
    for f, ty, tx in cells(roots.shape[0], rows, cols):
        tile = parents[(f * rows + ty) * cols + tx]
        roots[f, ty, tx] = find_root(parents, tile) if tile >= 0 else i32(-1)


def mark_broad(roots: In[PerTile], broad: int, numbers: Out[PerRegion]) -> None:
    """Flag the regions that become patches: all, or with `broad` = 1 those that hold 2 x 2 tiles.

    A narrower region may be a string of tiles along a crease, whose pixels belong to the faces on either side.
    """
    for f, ty, tx in cells(roots.shape[0], roots.shape[1] - 1, roots.shape[2] - 1):
        root = roots[f, ty, tx]
        if (
            root >= 0
            and roots[f, ty + broad, tx] == root
            and roots[f, ty, tx + broad] == root
            and roots[f, ty + broad, tx + broad] == root
        ):
            atomic_store(numbers[root], i32(1))


def drop_isolated_tiles(roots: In[PerTile], regions: In[Regions], numbers: Out[PerRegion]) -> None:
    """Unflag a lone tile that a step parts from the lone tiles on all four sides.

    It can merge with nothing, and a knurled or perforated surface has one in every tile.
    """
    for f, row, col in cells(roots.shape[0], roots.shape[1] - 2, roots.shape[2] - 2):
        here = roots[f, row + 1, col + 1]
        side = 0
        while side < 4 and _is_lone(regions, here):
            there = roots[f, row + (2 * side + 1) // 3, col + (2 * side + 1) % 3]  # the odd cells of 3 x 3
            if not (_is_lone(regions, there) and _step_between(regions[here], regions[there])):
                break
            side += 1
        if side == 4:
            numbers[here] = 0


def _is_lone(regions: Regions, r: int) -> bool:
    return r >= 0 and regions[r].moments.pixels <= TILE * TILE


def _step_between(a: Region, b: Region) -> bool:
    """Whether one plane lies clearly behind the other at both centroids, so that they do not meet in between."""
    apart = minus(b.moments.centroid, a.moments.centroid)
    one = dot(apart, plane_slope(a.moments.covariance, a.fit.sight))
    other = dot(apart, plane_slope(b.moments.covariance, b.fit.sight))
    return one * other > 0.0 and min(one * one, other * other) > _STEP * (a.fit.tolerance + b.fit.tolerance)


def number_patches(
    regions: In[Regions], counts: InOut[PerFrame], numbers: InOut[PerRegion], patches: Out[PatchTables]
) -> None:
    """Number the flagged regions in order, after the `counts` patches that each frame has, and fill their rows."""
    starts = scratch(257, i32)
    tiles = numbers.shape[0] // counts.shape[0]
    chunk = (tiles + 255) // 256
    for f in blocks(counts.shape[0]):
        for lane in lanes(256):
            flagged = 0
            for tile in range(f * tiles + lane * chunk, f * tiles + min(lane * chunk + chunk, tiles)):
                flagged += numbers[tile]
            starts[lane + 1] = flagged
        barrier()
        for _ in lanes(1):
            starts[0] = counts[f]
            for before in range(256):
                starts[before + 1] += starts[before]
            counts[f] = starts[256]
        barrier()
        for lane in lanes(256):
            number = starts[lane]
            for tile in range(f * tiles + lane * chunk, f * tiles + min(lane * chunk + chunk, tiles)):
                if numbers[tile] > 0:
                    number = i32(number + 1)
                    numbers[tile] = number
                    patches[f, number] = patch_of(regions[tile])


def patch_of(region: Region) -> Patch:
    covariance, normal = region.moments.covariance, region_normal(region)
    u = perpendicular(normal)
    v = cross(normal, u)
    along, across = leading_axis(spread(covariance, u), dot(u, applied(covariance, v)), spread(covariance, v))
    lengthwise = plus(times(u, along), times(v, across))
    crosswise = cross(normal, lengthwise)
    return Patch(
        origin=single(region.moments.centroid),
        normal=single(normal),
        lengthwise=single(times(lengthwise, 1.0 / sqrt(spread(covariance, lengthwise)))),
        crosswise=single(times(crosswise, 1.0 / sqrt(spread(covariance, crosswise)))),
        weight=f32(region.moments.weight),
        misfit=f32(max(spread(covariance, normal), f64(0.0))),
        pixels=f32(region.moments.pixels),
    )


def assign_tiles(roots: In[PerTile], numbers: In[PerRegion], owners: Out[PerTile]) -> None:
    """Give each tile to the patch that its region has become."""
    for f, ty, tx in cells(owners.shape[0], owners.shape[1], owners.shape[2]):
        if roots[f, ty, tx] >= 0 and numbers[roots[f, ty, tx]] > 0:
            owners[f, ty, tx] = numbers[roots[f, ty, tx]]


def extend_owners(labels: In[Images], kept: In[LabelMaps], owners: InOut[PerTile]) -> None:
    """Give a tile with no owner, or one that is not `kept`, to a patch that labels its middle.

    The last column of `kept` stands for any further patches.
    """
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        if kept[f, min(owners[f, ty, tx], kept.shape[1] - 1)] == 0:
            owner = i32(0)
            for i, j in unroll(((1, 1), (2, 2), (1, 2), (2, 1))):
                label = labels[f, ty * TILE + i, tx * TILE + j]
                owner = pick((owner == 0) & (kept[f, min(label, kept.shape[1] - 1)] > 0), label, owner)
            owners[f, ty, tx] = owner


def double_owners(owners: In[PerTile], doubled: Out[PerTile]) -> None:
    """From the tiles of a halved image to those of the whole one."""
    for f, ty, tx in cells(doubled.shape[0], doubled.shape[1], doubled.shape[2]):
        row, col = (ty + TILE_MARGIN) >> 1, (tx + TILE_MARGIN) >> 1
        doubled[f, ty, tx] = owners[f, min(row, owners.shape[1] - 1), min(col, owners.shape[2] - 1)]
