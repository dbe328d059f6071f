"""Merge the tiles that fit a plane into planar patches, cheapest pairs first.

One block works on one window of 16 x 16 tiles, so a patch is at most 64 pixels wide. That keeps the whole GPU busy, and
lets a patch follow a surface that is not quite flat. The host joins patches across windows.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.noise import NoiseModel, NoiseTable, distance_ratio
from gpurange_kernels.patches import PatchTables, patch_of
from gpurange_kernels.region_moments import (
    MomentSums,
    Region,
    Regions,
    SumTable,
    SumUnits,
    add_to_sums,
    fitted,
    joined,
    merge_cost,
    summed,
    weighted,
    widened,
)
from gpurange_kernels.runtime.language import (
    Array,
    atomic_add,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_store,
    atomic_swap_if,
    barrier,
    blocks,
    f32,
    f64,
    float_bits,
    i32,
    i64,
    lanes,
    pick,
    scratch,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out, width
from gpurange_kernels.segment_parameters import LEAST_JUMP
from gpurange_kernels.tiles import TILE, PerTile, Tiles, plane_slope
from gpurange_kernels.union_find import Forest, find_root
from gpurange_kernels.vectors import dot, minus

WINDOW = 16
WINDOW_TILES = WINDOW * WINDOW
_MOST_EDGES = 2 * WINDOW_TILES
_ROUNDS = 60
_NO_OFFER = 2**62
# The most that a region gains at once, in its own weights. Far nearer points would overflow its fixed-point sums.
_HEAVIEST_GAIN = 64.0


class Pyramid(NamedTuple):
    """Tiles, and squares of them with sides of 2, 4 and 8."""

    tiles: Tiles
    twos: Tiles
    fours: Tiles
    eights: Tiles


class Growth(NamedTuple):
    """How one pass grows its patches."""

    broad: bool
    """Whether a patch must hold 2 x 2 tiles. Only then are the pyramid's squares used.

    A narrower region may be a string of tiles along a crease, whose pixels belong to the faces on either side.
    """
    isolated: bool
    """Whether a lone tile between steps may be a patch. A knurled or perforated surface has one in every tile."""
    number: int
    """Of the pass, from 0."""


class WindowTile(NamedTuple):
    root: int
    """The tile that names its region, counted within the window."""
    rank: int
    """Of that region among the window's patches, from 1; 0 if it is none."""


class Windows(NamedTuple):
    """What `merge_regions` leaves. Windows are counted through the whole batch."""

    regions: Regions
    """A row for each tile of each window."""
    tiles: Annotated[Array, Axes("windows", WINDOW_TILES, WindowTile)]
    counts: Annotated[Array, Axes("frames", "passes", "windows a frame")]
    """Of patches."""


class Edge(NamedTuple):
    """Two regions that touch."""

    small: int
    large: int
    cost: int
    """Of merging them, as the bits of a float32."""


class Shared(NamedTuple):
    """A block's working memory. Regions are named by a tile, counted within the window."""

    parents: Forest
    """-1 for a tile in no region."""
    edges: Annotated[Array, Axes(2, _MOST_EDGES, Edge)]
    """Two lists, which rounds read and write in turn. Their order depends on the threads', but no result does."""
    lengths: Annotated[Array, Axes(2)]
    seen: Annotated[Array, Axes(_MOST_EDGES)]
    """A hash table that spares most repeated edges."""
    offers: Annotated[Array, Axes(WINDOW_TILES)]
    """Each region's best: the rounds left, the cost and the partner, from the highest bits down."""
    grown: Annotated[Array, Axes(WINDOW_TILES)]
    """The round in which each region last grew."""
    gains: SumTable
    """What has joined it in this round."""


def merge_regions(pyramid: In[Pyramid], noise_table: In[NoiseTable], growth: Growth, windows: InOut[Windows]) -> None:
    """In rounds: each region picks its cheapest edge, and joins the other if that is larger and stays where it is."""
    parents, lengths, seen = scratch(WINDOW_TILES, i32), scratch(2, i32), scratch(_MOST_EDGES, i32)
    edges, gains = scratch((2, _MOST_EDGES, width(Edge)), i32), scratch((WINDOW_TILES, width(MomentSums)), i64)
    offers, grown = scratch(WINDOW_TILES, i64), scratch(WINDOW_TILES, i32)
    across, per_frame = (pyramid.tiles.shape[3] + WINDOW - 1) // WINDOW, windows.counts.shape[2]
    for window in blocks(windows.tiles.shape[0]):
        shared = Shared(parents, edges, lengths, seen, offers, grown, gains)
        f, place, first = window // per_frame, window % per_frame, window * WINDOW_TILES
        top, left = place // across * WINDOW, place % across * WINDOW
        for t in lanes(WINDOW_TILES):
            parents[t] = _plant(pyramid, growth.broad, noise_table[f], f, top, left, t, windows.regions, first)
        for i in lanes(2):
            lengths[i] = 0
        barrier()
        _list_edges(shared)
        barrier()
        for turn in range(1, _ROUNDS):
            if lengths[(turn - 1) & 1] == 0:
                break
            _offer_edges(shared, turn, windows.regions, first)
            barrier()
            _join_partners(shared, turn, noise_table[f], windows.regions, first)
            barrier()
            _absorb_gains(shared, turn, noise_table[f], windows.regions, first)
            barrier()
        _choose_patches(shared, growth, windows, window)
        barrier()
        for _ in lanes(1):
            windows.counts[f, growth.number, place] = _rank(grown)
        barrier()
        for t in lanes(WINDOW_TILES):
            root = windows.tiles[window, t].root
            windows.tiles[window, t].rank = grown[root] if root >= 0 else i32(0)
        barrier()


def _plant(
    pyramid: Pyramid,
    squares: bool,
    noise: NoiseModel,
    f: int,
    top: int,
    left: int,
    t: int,
    regions: Regions,
    first: int,
) -> int:
    """The first tile of the largest planar square that holds tile t, or -1. That tile starts the square's region."""
    y, x = top + (t >> 4), left + (t & 15)
    if y >= pyramid.tiles.shape[2] or x >= pyramid.tiles.shape[3] or pyramid.tiles[f, y, x].planar == 0.0:
        return i32(-1)
    level = 0
    if squares:  # a square is planar only if its quarters are
        twos, fours = pyramid.twos[f, y >> 1, x >> 1].planar, pyramid.fours[f, y >> 2, x >> 2].planar
        level = i32(twos + fours + pyramid.eights[f, y >> 3, x >> 3].planar)
    root = i32(t & ~(((1 << level) - 1) * (WINDOW + 1)))
    if root == t:
        moments = pyramid.tiles[f, y, x].moments
        if level == 1:
            moments = pyramid.twos[f, y >> 1, x >> 1].moments
        elif level == 2:
            moments = pyramid.fours[f, y >> 2, x >> 2].moments
        elif level == 3:
            moments = pyramid.eights[f, y >> 3, x >> 3].moments
        regions[first + t] = fitted(noise, widened(weighted(noise, moments)))
    return root


def _list_edges(shared: Shared) -> None:
    for slot in lanes(_MOST_EDGES):
        shared.seen[slot] = 0
    for t in lanes(WINDOW_TILES):
        here, row, col = shared.parents[t], t >> 4, t & 15
        if here == t:
            shared.offers[t], shared.grown[t] = _NO_OFFER, 0
            shared.gains[t] = MomentSums(0, 0, (0, 0, 0), (0, 0, 0, 0, 0, 0))
        if here >= 0:
            for down in unroll((0, 1)):
                there = shared.parents[t + pick(down == 1, WINDOW, 1)] if pick(down == 1, row, col) < 15 else here
                if there >= 0 and there != here:
                    slot = atomic_add(shared.lengths[0], i32(1))
                    shared.edges[0, slot] = Edge(here, there, i32(0))


def _is_smaller(regions: Regions, first: int, a: int, b: int) -> bool:
    surplus = regions[first + a].moments.pixels - regions[first + b].moments.pixels
    return (surplus < 0.0) | ((surplus == 0.0) & (a > b))


def _offer_edges(shared: Shared, turn: int, regions: Regions, first: int) -> None:
    """Keep the edges that are still worth merging, and offer each to both its ends."""
    old, new = (turn - 1) & 1, turn & 1
    for e in lanes(shared.lengths[old]):
        edge = shared.edges[old, e]
        a, b, cost = shared.parents[edge.small], shared.parents[edge.large], edge.cost
        if _is_smaller(regions, first, b, a):
            a, b = b, a
        key, slot = i32((turn << 16) | (a << 8) | b), (37 * a + b) & (_MOST_EDGES - 1)
        if a == b or atomic_load(shared.seen[slot]) == key:
            continue
        atomic_store(shared.seen[slot], key)
        if max(shared.grown[a], shared.grown[b]) == turn - 1:
            fresh = f32(merge_cost(regions[first + a], regions[first + b]))
            summable = regions[first + a].moments.weight < _HEAVIEST_GAIN * regions[first + b].moments.weight
            cost = float_bits(pick((fresh < 1.0) & summable, max(fresh, 1e-6), 1.0))
        if cost < float_bits(1.0):
            # Later rounds sort first, so the offers never need clearing.
            offer = (i64(_ROUNDS - turn) << 40) | (i64(cost >> 7) << 8)
            atomic_min(shared.offers[a], offer | i64(b))
            atomic_min(shared.offers[b], offer | i64(a))
            kept = atomic_add(shared.lengths[new], i32(1))
            shared.edges[new, kept] = Edge(a, b, cost)


def _partner(shared: Shared, region: int) -> int:
    return i32(shared.offers[region] & 255)


def _units(noise: NoiseModel, region: Region) -> SumUnits:
    centroid = region.moments.centroid
    length = f32(WINDOW * TILE) * sqrt((noise.pixel_area + noise.level) * distance_ratio(noise, centroid))
    return SumUnits(region.moments.weight, centroid, f64(length))


def _join_partners(shared: Shared, turn: int, noise: NoiseModel, regions: Regions, first: int) -> None:
    for _ in lanes(1):
        shared.lengths[(turn - 1) & 1] = 0
    for e in lanes(shared.lengths[turn & 1]):
        small, large, _ = shared.edges[turn & 1, e]
        wanted = _partner(shared, small) == large and _is_smaller(regions, first, _partner(shared, large), large)
        if wanted and atomic_swap_if(shared.parents[small], small, large) == small:
            add_to_sums(shared.gains, large, regions[first + small].moments, _units(noise, regions[first + large]))


def _absorb_gains(shared: Shared, turn: int, noise: NoiseModel, regions: Regions, first: int) -> None:
    for e in lanes(shared.lengths[turn & 1]):
        small, large, _ = shared.edges[turn & 1, e]
        if shared.parents[small] == large and atomic_max(shared.grown[large], i32(turn)) < turn:
            region = regions[first + large]
            gained = summed(shared.gains[large], _units(noise, region))
            regions[first + large] = fitted(noise, joined(region.moments, gained))
            shared.gains[large] = MomentSums(0, 0, (0, 0, 0), (0, 0, 0, 0, 0, 0))


def _choose_patches(shared: Shared, growth: Growth, windows: Windows, window: int) -> None:
    """Note each tile's root, and set `shared.grown` to 1 for the regions that become patches and to 0 for others."""
    for t in lanes(WINDOW_TILES):
        windows.tiles[window, t].root = find_root(shared.parents, t) if shared.parents[t] >= 0 else i32(-1)
        shared.grown[t] = 0
    barrier()
    for t in lanes(WINDOW_TILES):
        root = windows.tiles[window, t].root
        if root >= 0 and atomic_load(shared.grown[root]) == 0:
            kept = _starts_a_square(windows, window, t) if growth.broad else True
            if kept and (growth.isolated or not _is_isolated(windows, window, t)):
                atomic_store(shared.grown[root], i32(1))


def _starts_a_square(windows: Windows, window: int, t: int) -> bool:
    if t >> 4 == 15 or t & 15 == 15:
        return False
    root, right = windows.tiles[window, t].root, windows.tiles[window, t + 1].root
    below, diagonal = windows.tiles[window, t + WINDOW].root, windows.tiles[window, t + WINDOW + 1].root
    return (right == root) & (below == root) & (diagonal == root)


def _is_isolated(windows: Windows, window: int, t: int) -> bool:
    """Whether steps part a lone tile from lone tiles on all sides, as far as the window shows."""
    first, here = window * WINDOW_TILES, windows.tiles[window, t].root
    if not _is_lone(windows.regions, first, here):
        return False
    for side in range(4):
        row, col = (t >> 4) + (2 * side + 1) // 3 - 1, (t & 15) + (2 * side + 1) % 3 - 1  # the odd cells of 3 x 3
        if 0 <= row < WINDOW and 0 <= col < WINDOW:
            there = windows.tiles[window, row * WINDOW + col].root
            if not _is_lone(windows.regions, first, there):
                return False
            if not _step_between(windows.regions[first + here], windows.regions[first + there]):
                return False
    return True


def _is_lone(regions: Regions, first: int, root: int) -> bool:
    return root >= 0 and regions[first + root].moments.pixels <= TILE * TILE


def _step_between(a: Region, b: Region) -> bool:
    """Whether one plane lies clearly behind the other at both centroids, so that they do not meet in between."""
    apart = minus(b.moments.centroid, a.moments.centroid)
    one = dot(apart, plane_slope(a.moments.covariance, a.fit.sight))
    other = dot(apart, plane_slope(b.moments.covariance, b.fit.sight))
    least = 0.25 * LEAST_JUMP * (a.fit.tolerance + b.fit.tolerance)  # a lone tile's tolerance is about 2 variances
    return one * other > 0.0 and min(one * one, other * other) > least


def _rank(flags: Array) -> int:
    """Replace each flag that is set by its rank, and return their number."""
    count = i32(0)
    for t in range(WINDOW_TILES):
        count = i32(count + flags[t])
        flags[t] *= count
    return count


def number_patches(windows: In[Windows], growth: Growth, patches: Out[PatchTables], owners: Out[PerTile]) -> None:
    """Number a pass's patches, after those of earlier windows and passes; describe them; and give them their tiles."""
    before = scratch(1, i32)
    across, per_frame = (owners.shape[2] + WINDOW - 1) // WINDOW, windows.counts.shape[2]
    for window in blocks(windows.tiles.shape[0]):
        f, place = window // per_frame, window % per_frame
        if windows.counts[f, growth.number, place] == 0:
            continue
        for _ in lanes(1):
            before[0] = 0
        barrier()
        for earlier_pass in range(growth.number + 1):
            for earlier in lanes(pick(earlier_pass < growth.number, per_frame, place)):
                atomic_add(before[0], windows.counts[f, earlier_pass, earlier])
        barrier()
        for t in lanes(WINDOW_TILES):
            root, rank = windows.tiles[window, t]
            if rank > 0:
                number = before[0] + rank
                owners[f, place // across * WINDOW + (t >> 4), place % across * WINDOW + (t & 15)] = number
                if root == t:
                    patches[f, number] = patch_of(windows.regions[window * WINDOW_TILES + t])
        barrier()
