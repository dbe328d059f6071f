"""Patches compete for the pixels in and next to their tiles. A claim costs about a squared standard score."""

from gpurange_kernels.noise import SLANT, distance_ratio, variance_at
from gpurange_kernels.patches import MISFIT, NORMAL, ORIGIN, PATCH_PIXELS
from gpurange_kernels.points import is_number, point_at, ray_at, sight_line
from gpurange_kernels.runtime.language import (
    INF,
    MARGIN,
    NAN,
    Array,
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
from gpurange_kernels.tiles import PLANAR_FLAG, TILE, TILE_MARGIN, TILE_PIXELS
from gpurange_kernels.vectors import dot, triple_at

CLAIM_PLANES = 5
_NEIGHBOURS = tuple((dy, dx) for dy in (0, -1, 1) for dx in (0, -1, 1))
_REMOTE = 0.08  # a tile away; it decides between planes that fit alike


def stake_claims(
    depth: Array, rays: Array, central: bool, noise: Array, owners: Array, patches: Array, claims: Array
) -> None:
    """Each tile's claim: its owner's plane, scaled to give distances in standard deviations, and a handicap."""
    capacity = patches.shape[0] // owners.shape[0]
    for f, ty, tx in cells(depth.shape[0], depth.shape[1] // TILE, depth.shape[2] // TILE):
        row, owned = f * capacity + owners[f, ty, tx], owners[f, ty, tx] > 0
        normal, origin = triple_at(patches, row, NORMAL), triple_at(patches, row, ORIGIN)
        here = _on_plane(ray_at(rays, f, ty * TILE, tx * TILE), central, origin, normal)
        facing = dot(normal, sight_line(here, central))
        frontal, facing = variance_at(noise, f, distance_ratio(noise, f, central, here)), facing * facing
        variance = frontal * (facing + noise[f, SLANT] * (1.0 - facing))
        nearer = min(frontal / variance_at(noise, f, distance_ratio(noise, f, central, origin)), 4.0)
        excess = max(patches[row, MISFIT] * nearer / variance, 1.0)
        sharpness = 1.0 / sqrt(variance * excess)
        # A loose or steep plane is near to many points, and a small patch has fitted its own noise.
        looseness = excess * 0.5 * (1.0 + variance / (frontal * facing))
        handicap = 0.5 * _octaves(looseness) + 50.0 / (patches[row, PATCH_PIXELS] + 30.0)
        for k in unroll(range(3)):
            claims[f, k, ty, tx] = pick(owned, normal[k] * sharpness, 0.0)
        claims[f, 3, ty, tx] = pick(owned, dot(normal, origin) * sharpness, 0.0)
        claims[f, 4, ty, tx] = pick(owned, handicap, INF)


def _octaves(value: float) -> float:
    """The binary logarithm, to within 0.09."""
    return f32(float_bits(value) - float_bits(1.0)) / f32(1 << 23)


def _on_plane(ray: Vector, central: bool, origin: Vector, normal: Vector) -> Vector:
    """Where a central ray meets a plane, if that is plausible; otherwise the plane's origin."""
    reach = dot(normal, origin) / dot(normal, ray)
    plausible = central & (reach > 0.0) & (reach * reach < 100.0 * dot(origin, origin))
    return (
        pick(plausible, ray[0] * reach, origin[0]),
        pick(plausible, ray[1] * reach, origin[1]),
        pick(plausible, ray[2] * reach, origin[2]),
    )


def claim_pixels(
    depth: Array, rays: Array, central: bool, owners: Array, claims: Array, limit: float, labels: Array
) -> None:
    """Label each pixel with the owner, among the 3 x 3 tiles round it, whose plane is nearest, if within the limit."""
    for f, row, col in cells(depth.shape[0], depth.shape[1] - 2 * MARGIN, depth.shape[2] // TILE - 2 * TILE_MARGIN):
        y, tx = row + MARGIN, col + TILE_MARGIN
        points, least, label = local((TILE, 3), f32), local(TILE, f32), local(TILE, i32)
        for j in unroll(range(TILE)):
            points[j, 0], points[j, 1], points[j, 2] = point_at(depth, rays, central, f, y, tx * TILE + j)
            least[j], label[j] = limit, 0
        for dy, dx in unroll(_NEIGHBOURS):
            v, u = (y >> 2) + dy, tx + dx
            normal, offset = (claims[f, 0, v, u], claims[f, 1, v, u], claims[f, 2, v, u]), claims[f, 3, v, u]
            handicap, owner = claims[f, 4, v, u] + _REMOTE * f32(dy * dy + dx * dx), owners[f, v, u]
            for j in unroll(range(TILE)):
                distance = dot((points[j, 0], points[j, 1], points[j, 2]), normal) - offset
                cost = distance * distance + handicap
                label[j] = pick(cost < least[j], owner, label[j])
                least[j] = pick(cost < least[j], cost, least[j])
        for j in unroll(range(TILE)):
            labels[f, y, tx * TILE + j] = label[j]


def keep_leftovers(depth: Array, labels: Array, leftovers: Array) -> None:
    for f, y, x in cells(depth.shape[0], depth.shape[1], depth.shape[2]):
        leftovers[f, y, x] = pick(labels[f, y, x] == 0, depth[f, y, x], NAN)


def label_leftovers(leftovers: Array, seeds: Array, owners: Array, labels: Array) -> None:
    """In each tile that its unlabelled returns have seeded, give those to its owner."""
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        if seeds[f, PLANAR_FLAG, ty, tx] > 0.0:
            for i, j in unroll(TILE_PIXELS):
                y, x = ty * TILE + i, tx * TILE + j
                labels[f, y, x] = pick(is_number(leftovers[f, y, x]), owners[f, ty, tx], labels[f, y, x])
