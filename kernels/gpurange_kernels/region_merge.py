"""Merge the tiles that fit a plane into regions, cheapest pairs first.

A region is named by one of its tiles, counted through the whole batch: `parent` leads from any tile to that one, and
is -1 for a tile in no region. A sector of 8 x 8 tiles keeps the edges that start in it, in a fixed order.
"""

from gpurange_kernels.region_moments import (
    CENTROID,
    PIXELS,
    SUMS,
    WEIGHT,
    add_to_sums,
    joined,
    merge_cost,
    reach_of,
    region_at,
    set_region,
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
from gpurange_kernels.vectors import triple_at

SECTOR = 8
SECTOR_EDGES = 2 * SECTOR * SECTOR
_ROUNDS = 60
_NO_EDGE = 2**62


def list_edges(parent: Array, edges: Array, lengths: Array, best: Array, sums: Array) -> None:
    """List the pairs of regions that touch. edges: (sectors * SECTOR_EDGES, 2); lengths: (frames, sectors a frame)."""
    rows, cols = parent.shape[1], parent.shape[2]
    for f, sy, sx in cells(parent.shape[0], rows // SECTOR, cols // SECTOR):
        sector = sy * (cols // SECTOR) + sx
        start = (f * lengths.shape[1] + sector) * SECTOR_EDGES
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
                            edges[end, 0], edges[end, 1] = here, there
                            end += 1
                    if here == (f * rows + ty) * cols + tx:
                        best[here] = _NO_EDGE
                        for k in range(SUMS):
                            sums[here, k] = 0
        lengths[f, sector] = end - start


def merge_regions(
    central: bool,
    noise: Array,
    diagonal: float,
    edges: Array,
    lengths: Array,
    best: Array,
    sums: Array,
    parent: Array,
    regions: Array,
) -> None:
    """In rounds: each region picks its cheapest edge, and joins the other if that is larger and stays where it is.

    `parent` is flat here.
    """
    busy = scratch(1, i32)
    sectors = lengths.shape[1]
    for f in blocks(lengths.shape[0]):
        for countdown in range(_ROUNDS, 0, -1):
            for _ in lanes(1):
                busy[0] = 0
            barrier()
            for s in lanes(sectors):
                if lengths[f, s] > 0:
                    lengths[f, s] = _propose(
                        edges, (f * sectors + s) * SECTOR_EDGES, lengths[f, s], countdown, parent, regions, best
                    )
                    atomic_store(busy[0], i32(1))
            barrier()
            if busy[0] == 0:
                break
            for s in lanes(sectors):
                for e in range((f * sectors + s) * SECTOR_EDGES, (f * sectors + s) * SECTOR_EDGES + lengths[f, s]):
                    small, large = edges[e, 0], edges[e, 1]
                    if _choice(best, small) == e and edges[_choice(best, large), 1] == large:
                        parent[small] = large
                        origin = triple_at(regions, large, CENTROID)
                        reach = reach_of(noise, f, central, origin, diagonal)
                        add_to_sums(sums, large, region_at(regions, small), regions[large, WEIGHT], origin, reach)
            barrier()
            for s in lanes(sectors):
                for e in range((f * sectors + s) * SECTOR_EDGES, (f * sectors + s) * SECTOR_EDGES + lengths[f, s]):
                    large = edges[e, 1]
                    if _choice(best, large) == e and sums[large, 0] > 0:
                        _absorb(central, noise, diagonal, f, large, sums, regions)
            barrier()


def _choice(best: Array, region: int) -> int:
    return i32(best[region] & 0x7FFFFFFF)


def _propose(edges: Array, start: int, length: int, countdown: int, parent: Array, regions: Array, best: Array) -> int:
    """Keep a sector's edges that are still worth merging, smaller region first, and offer each to both its ends."""
    end = start
    for e in range(start, start + length):
        a, b = parent[edges[e, 0]], parent[edges[e, 1]]
        if a == b:
            continue
        if regions[a, PIXELS] > regions[b, PIXELS] or (regions[a, PIXELS] == regions[b, PIXELS] and a < b):
            a, b = b, a
        repeated = False
        for earlier in range(max(start, end - 8), end):
            repeated |= (edges[earlier, 0] == a) & (edges[earlier, 1] == b)
        if repeated:
            continue
        cost = f32(merge_cost(regions, a, b))
        if cost < 1.0:
            # Later rounds sort first, so `best` never needs clearing.
            offer = (i64(countdown) << 55) | (i64(float_bits(max(cost, 1e-6)) >> 7) << 31) | i64(end)
            atomic_min(best[a], offer)
            atomic_min(best[b], offer)
            edges[end, 0], edges[end, 1] = a, b
            end += 1
    return i32(end - start)


def _absorb(central: bool, noise: Array, diagonal: float, f: int, r: int, sums: Array, regions: Array) -> None:
    own = region_at(regions, r)
    gained = summed(sums, r, own[1], own[2], reach_of(noise, f, central, own[2], diagonal))
    set_region(regions, r, joined(own, gained), noise, f, central)
    for k in range(SUMS):
        sums[r, k] = 0
