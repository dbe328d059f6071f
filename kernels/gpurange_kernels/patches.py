"""Turn regions into numbered patches, and keep track of the tiles that each owns."""

from gpurange_kernels.matrices import applied, leading_axis, spread
from gpurange_kernels.region_moments import CENTROID, PIXELS, SIGHT, TOLERANCE, region_at, region_normal
from gpurange_kernels.runtime.language import (
    Array,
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
from gpurange_kernels.tiles import TILE, TILE_MARGIN, plane_slope
from gpurange_kernels.union_find import find_root
from gpurange_kernels.vectors import cross, dot, minus, perpendicular, plus, set_triple, single, times, triple_at

# Columns of the float32 table of patches. Row 0 is no patch. LENGTHWISE and CROSSWISE are the principal axes over the
# standard deviations along them; MISFIT is the mean squared distance to the plane.
ORIGIN, NORMAL, LENGTHWISE, CROSSWISE, PATCH_WEIGHT, MISFIT, PATCH_PIXELS, PATCH_COLUMNS = 0, 3, 6, 9, 12, 13, 14, 15
_STEP = 4.0  # tolerances, which for a lone tile is about six standard deviations


def find_roots(parent: Array, roots: Array) -> None:
    """`parent` is flat."""
    rows, cols = roots.shape[1], roots.shape[2]
    for f, ty, tx in cells(roots.shape[0], rows, cols):
        tile = parent[(f * rows + ty) * cols + tx]
        roots[f, ty, tx] = find_root(parent, tile) if tile >= 0 else i32(-1)


def mark_broad(roots: Array, broad: int, numbers: Array) -> None:
    """Flag the regions that become patches: all, or with `broad` = 1 those that hold 2 x 2 tiles.

    A narrower region may be a string of tiles along a crease, whose pixels the faces on either side will claim.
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


def drop_pillars(roots: Array, regions: Array, numbers: Array) -> None:
    """Unflag a lone tile that a step parts from the lone tiles on all four sides.

    It can merge with nothing, and a knurled or perforated surface has one in every tile.
    """
    for f, row, col in cells(roots.shape[0], roots.shape[1] - 2, roots.shape[2] - 2):
        here = roots[f, row + 1, col + 1]
        side = 0
        while side < 4 and _is_lone(regions, here):
            there = roots[f, row + (2 * side + 1) // 3, col + (2 * side + 1) % 3]  # the odd cells of 3 x 3
            if not (_is_lone(regions, there) and _step_between(regions, here, there)):
                break
            side += 1
        if side == 4:
            numbers[here] = 0


def _is_lone(regions: Array, r: int) -> bool:
    return r >= 0 and regions[r, PIXELS] <= TILE * TILE


def _step_between(regions: Array, a: int, b: int) -> bool:
    """Whether one plane lies clearly behind the other at both centroids, so that they do not meet in between."""
    apart = minus(triple_at(regions, b, CENTROID), triple_at(regions, a, CENTROID))
    one, other = dot(apart, _slope(regions, a)), dot(apart, _slope(regions, b))
    return one * other > 0.0 and min(one * one, other * other) > _STEP * (regions[a, TOLERANCE] + regions[b, TOLERANCE])


def _slope(regions: Array, r: int) -> Vector:
    return plane_slope(region_at(regions, r)[3], triple_at(regions, r, SIGHT))


def number_patches(regions: Array, counts: Array, numbers: Array, patches: Array) -> None:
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
                    _describe(regions, tile, patches, f * (patches.shape[0] // counts.shape[0]) + number)


def _describe(regions: Array, r: int, patches: Array, row: int) -> None:
    pixels, weight, centroid, covariance = region_at(regions, r)
    normal = region_normal(regions, r)
    u = perpendicular(normal)
    v = cross(normal, u)
    along, across = leading_axis(spread(covariance, u), dot(u, applied(covariance, v)), spread(covariance, v))
    lengthwise = plus(times(u, along), times(v, across))
    crosswise = cross(normal, lengthwise)
    set_triple(patches, row, ORIGIN, single(centroid))
    set_triple(patches, row, NORMAL, single(normal))
    set_triple(patches, row, LENGTHWISE, single(times(lengthwise, 1.0 / sqrt(spread(covariance, lengthwise)))))
    set_triple(patches, row, CROSSWISE, single(times(crosswise, 1.0 / sqrt(spread(covariance, crosswise)))))
    patches[row, PATCH_WEIGHT], patches[row, PATCH_PIXELS] = f32(weight), f32(pixels)
    patches[row, MISFIT] = f32(max(spread(covariance, normal), f64(0.0)))


def assign_tiles(roots: Array, numbers: Array, owners: Array) -> None:
    """Give each tile to the patch that its region has become."""
    for f, ty, tx in cells(owners.shape[0], owners.shape[1], owners.shape[2]):
        if roots[f, ty, tx] >= 0 and numbers[roots[f, ty, tx]] > 0:
            owners[f, ty, tx] = numbers[roots[f, ty, tx]]


def extend_owners(labels: Array, kept: Array, owners: Array) -> None:
    """Give a tile with no owner, or one that is not `kept`, to a patch that has claimed its middle.

    `kept` is (frames, patches); its last column stands for any further patches.
    """
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        if kept[f, min(owners[f, ty, tx], kept.shape[1] - 1)] == 0:
            owner = i32(0)
            for i, j in unroll(((1, 1), (2, 2), (1, 2), (2, 1))):
                label = labels[f, ty * TILE + i, tx * TILE + j]
                owner = pick((owner == 0) & (kept[f, min(label, kept.shape[1] - 1)] > 0), label, owner)
            owners[f, ty, tx] = owner


def double_owners(owners: Array, doubled: Array) -> None:
    """From the tiles of a halved image to those of the whole one."""
    for f, ty, tx in cells(doubled.shape[0], doubled.shape[1], doubled.shape[2]):
        doubled[f, ty, tx] = owners[
            f, min((ty + TILE_MARGIN) >> 1, owners.shape[1] - 1), min((tx + TILE_MARGIN) >> 1, owners.shape[2] - 1)
        ]
