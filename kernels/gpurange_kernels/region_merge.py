"""Merge the tiles that fit a plane into regions, cheapest pairs first.

A region is named by one of its tiles, counted through the whole batch: `parents` leads from any tile to that one, and
is -1 for a tile in no region. A sector of 8 x 8 tiles keeps the edges that start in it, in a fixed order.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.noise import NoiseModel, NoiseTable
from gpurange_kernels.region_moments import (
    MomentSums,
    Regions,
    SumTable,
    SumUnits,
    add_to_sums,
    fitted,
    joined,
    merge_cost,
    sum_units,
    summed,
)
from gpurange_kernels.runtime.language import (
    Array,
    atomic_min,
    atomic_store,
    barrier,
    blocks,
    cells,
    f32,
    float_bits,
    i32,
    i64,
    lanes,
    scratch,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.tiles import PerTile
from gpurange_kernels.union_find import Forest

SECTOR = 8
SECTOR_EDGES = 2 * SECTOR * SECTOR
_ROUNDS = 60
_NO_EDGE = 2**62


class Edge(NamedTuple):
    small: int
    large: int


class Workspace(NamedTuple):
    edges: Annotated[Array, Axes("edges", Edge)]
    lengths: Annotated[Array, Axes("frames", "sectors")]
    """How many of each sector's SECTOR_EDGES places are in use."""
    best: Annotated[Array, Axes("regions")]
    """Each region's cheapest edge: the round, the cost and the edge's index, from the highest bits down."""
    gains: SumTable
    """What has joined each region in this round."""


def list_edges(parent: In[PerTile], work: Out[Workspace]) -> None:
    """List the pairs of regions that touch."""
    rows, cols = parent.shape[1], parent.shape[2]
    for f, sy, sx in cells(parent.shape[0], rows // SECTOR, cols // SECTOR):
        sector = sy * (cols // SECTOR) + sx
        start = (f * work.lengths.shape[1] + sector) * SECTOR_EDGES
        end = start
        for ty in range(sy * SECTOR, sy * SECTOR + SECTOR):
            for tx in range(sx * SECTOR, sx * SECTOR + SECTOR):
                here = parent[f, ty, tx]
                if here >= 0:  # never on the margin, so its neighbours exist
                    for dy, dx in unroll(((0, 1), (1, 0))):
                        there = parent[f, ty + dy, tx + dx]
                        repeated = (
                            parent[f, ty - dx, tx - dy] == here and parent[f, ty + dy - dx, tx + dx - dy] == there
                        )
                        if there >= 0 and there != here and not repeated:
                            work.edges[end] = Edge(here, there)
                            end += 1
                    if here == (f * rows + ty) * cols + tx:
                        work.best[here] = _NO_EDGE
                        _clear(work.gains, here)
        work.lengths[f, sector] = end - start


def merge_regions(
    noise_table: In[NoiseTable],
    diagonal: float,
    work: InOut[Workspace],
    parents: InOut[Forest],
    regions: InOut[Regions],
) -> None:
    """In rounds: each region picks its cheapest edge, and joins the other if that is larger and stays where it is."""
    busy = scratch(1, i32)
    sectors = work.lengths.shape[1]
    for f in blocks(work.lengths.shape[0]):
        noise = noise_table[f]
        for countdown in range(_ROUNDS, 0, -1):
            for _ in lanes(1):
                busy[0] = 0
            barrier()
            for s in lanes(sectors):
                if work.lengths[f, s] > 0:
                    start = (f * sectors + s) * SECTOR_EDGES
                    work.lengths[f, s] = _propose(work, start, work.lengths[f, s], countdown, parents, regions)
                    atomic_store(busy[0], i32(1))
            barrier()
            if busy[0] == 0:
                break
            for s in lanes(sectors):
                start = (f * sectors + s) * SECTOR_EDGES
                for e in range(start, start + work.lengths[f, s]):
                    small, large = work.edges[e]
                    if _choice(work, small) == e and work.edges[_choice(work, large)].large == large:
                        parents[small] = large
                        add_to_sums(work.gains, large, regions[small].moments, _units(noise, regions, large, diagonal))
            barrier()
            for s in lanes(sectors):
                start = (f * sectors + s) * SECTOR_EDGES
                for e in range(start, start + work.lengths[f, s]):
                    large = work.edges[e].large
                    if _choice(work, large) == e and work.gains[large].pixels > 0:
                        gained = summed(work.gains[large], _units(noise, regions, large, diagonal))
                        regions[large] = fitted(noise, joined(regions[large].moments, gained))
                        _clear(work.gains, large)
            barrier()


def _choice(work: Workspace, region: int) -> int:
    return i32(work.best[region] & 0x7FFFFFFF)


def _units(noise: NoiseModel, regions: Regions, r: int, diagonal: float) -> SumUnits:
    return sum_units(noise, regions[r].moments.weight, regions[r].moments.centroid, diagonal)


def _clear(sums: SumTable, row: int) -> None:
    sums[row] = MomentSums(0, 0, (0, 0, 0), (0, 0, 0, 0, 0, 0))


def _propose(work: Workspace, start: int, length: int, countdown: int, parents: Forest, regions: Regions) -> int:
    """Keep a sector's edges that are still worth merging, and offer each to both its ends."""
    end = start
    for e in range(start, start + length):
        a, b = parents[work.edges[e].small], parents[work.edges[e].large]
        if a == b:
            continue
        surplus = regions[a].moments.pixels - regions[b].moments.pixels
        if surplus > 0.0 or (surplus == 0.0 and a < b):
            a, b = b, a
        repeated = False
        for earlier in range(max(start, end - 8), end):
            repeated |= (work.edges[earlier].small == a) & (work.edges[earlier].large == b)
        if repeated:
            continue
        cost = f32(merge_cost(regions[a], regions[b]))
        if cost < 1.0:
            # Later rounds sort first, so `best` never needs clearing.
            offer = (i64(countdown) << 55) | (i64(float_bits(max(cost, 1e-6)) >> 7) << 31) | i64(end)
            atomic_min(work.best[a], offer)
            atomic_min(work.best[b], offer)
            work.edges[end] = Edge(a, b)
            end += 1
    return i32(end - start)
