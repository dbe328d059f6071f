"""Sums over the boundary of each pair of patches, into the table of `pairs`. Only boundary pixels touch it."""

from typing import Annotated, NamedTuple

from gpurange_kernels.bending import CHAIN, convexity, warp
from gpurange_kernels.label_pairs import PairKeys, pair_slot
from gpurange_kernels.runtime.language import (
    Array,
    Images,
    atomic_add,
    atomic_max,
    f32,
    float_bits,
    i32,
    i64,
    pick,
    pixels,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut
from gpurange_kernels.vectors import VectorImages, cross, dot, vector_at


class BoundarySums(NamedTuple):
    touching: int
    """Pairs of pixels that face each other."""
    sine: int
    """Of the signed angle between their normals, in fixed point."""
    cosine: int
    jumping: int
    """Pairs of pixels that face each other across a jump."""
    gap: int
    """The greatest jump, as the bits of a float32."""


class WarpCounts(NamedTuple):
    """For each of DIRECTIONS."""

    chains: tuple[int, int, int, int]
    """The chains of pixels across the boundary."""
    bent: tuple[int, int, int, int]
    """Those that warp more at the boundary than beside it."""


BoundaryTables = Annotated[Array, Axes("frames", "slots", BoundarySums)]
WarpTables = Annotated[Array, Axes("frames", "slots", WarpCounts)]
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
_WIDEST_JUMP = 5  # pixels; two, or more where gaps were filled or edges meet
_SETBACK = 3  # a normal this far from a border was fitted to one side only, even if the border is a pixel off
_FIXED = 2.0**20


def _setback(labels: Images, f: int, y: int, x: int, dy: int, dx: int) -> int:
    steps = i32(0)
    while steps < _SETBACK and labels[f, y + (steps + 1) * dy, x + (steps + 1) * dx] == labels[f, y, x]:
        steps += 1
    return steps


def _angle(
    labels: Images, points: VectorImages, normals: VectorImages, f: int, y: int, x: int, dy: int, dx: int
) -> tuple[int, int]:
    """The signed sine and the cosine, across the border after (y, x); weighted down where the border is ragged."""
    back, on = _setback(labels, f, y, x, -dy, -dx), 1 + _setback(labels, f, y + dy, x + dx, dy, dx)
    a, b = vector_at(normals, f, y - back * dy, x - back * dx), vector_at(normals, f, y + on * dy, x + on * dx)
    p, q = vector_at(points, f, y - back * dy, x - back * dx), vector_at(points, f, y + on * dy, x + on * dx)
    sine = convexity(p, a, q, b) * sqrt(dot(cross(a, b), cross(a, b)))
    weight = _FIXED * f32((back + 1) * on)
    return i64(sine * weight), i64(dot(a, b) * weight)


def _gap(labels: Images, depth: Images, f: int, y: int, x: int, dy: int, dx: int, far: int) -> float:
    """The step in depth from (y, x) to the pixel `far` steps on, less the slope that both sides have in common."""
    v, u = y + far * dy, x + far * dx
    back, on = _setback(labels, f, y, x, -dy, -dx), _setback(labels, f, v, u, dy, dx)
    before = (depth[f, y, x] - depth[f, y - back * dy, x - back * dx]) / f32(max(back, 1))
    after = (depth[f, v + on * dy, u + on * dx] - depth[f, v, u]) / f32(max(on, 1))
    # At a ragged border one side may be too short to show a slope. The other's then holds.
    gentler = pick(before * after > 0.0, pick(abs(before) < abs(after), before, after), 0.0)
    slope = pick(min(back, on) == 0, before + after, gentler)
    return abs(depth[f, v, u] - depth[f, y, x] - f32(far) * slope)


def sum_boundaries(
    labels: In[Images],
    jumps: In[Images],
    depth: In[Images],
    points: In[VectorImages],
    normals: In[VectorImages],
    keys: InOut[PairKeys],
    sums: InOut[BoundaryTables],
) -> None:
    for f, y, x in pixels(labels):
        label = labels[f, y, x]
        if ((labels[f, y, x + 1] != label) | (labels[f, y + 1, x] != label)) and label > 0:
            for dx in range(2):
                dy, far = 1 - dx, 1
                while far <= _WIDEST_JUMP and jumps[f, y + far * dy, x + far * dx] > 0:
                    far += 1
                other = labels[f, y + far * dy, x + far * dx]
                if other > 0 and other != label:
                    slot = pair_slot(keys, f, label, other)
                    if far > 1:
                        atomic_add(sums[f, slot].jumping, i64(1))
                        gap = _gap(labels, depth, f, y, x, dy, dx, far)
                        atomic_max(sums[f, slot].gap, i64(float_bits(gap)))
                    else:
                        sine, cosine = _angle(labels, points, normals, f, y, x, dy, dx)
                        atomic_add(sums[f, slot].touching, i64(1))
                        atomic_add(sums[f, slot].sine, sine)
                        atomic_add(sums[f, slot].cosine, cosine)


def _has_chain(labels: Images, f: int, y: int, x: int, dy: int, dx: int) -> bool:
    """Whether CHAIN pixels from (y, x) on are in its patch, and the CHAIN before it are in one other."""
    own, other, i = labels[f, y, x], labels[f, y - dy, x - dx], 0
    while (
        i < CHAIN and labels[f, y + i * dy, x + i * dx] == own and labels[f, y - dy - i * dy, x - dx - i * dx] == other
    ):
        i += 1
    return i == CHAIN


def _count_chain(
    labels: Images, points: VectorImages, f: int, y: int, x: int, j: int, keys: PairKeys, sums: WarpTables
) -> None:
    dy, dx = pick(j == 0, 0, 1), pick(j < 2, 1, 2 - j)
    own, other = labels[f, y, x], labels[f, y - dy, x - dx]
    if other > 0 and other != own and _has_chain(labels, f, y, x, dy, dx):
        across = warp(points, f, y, x, dy, dx, -(CHAIN - 1) // 2)
        bent = across > warp(points, f, y, x, dy, dx, -CHAIN) and across > warp(points, f, y, x, dy, dx, 1)
        slot = pair_slot(keys, f, own, other)
        atomic_add(sums[f, slot].chains[j], i64(1))
        atomic_add(sums[f, slot].bent[j], i64(bent))


def count_warps(labels: In[Images], points: In[VectorImages], keys: InOut[PairKeys], sums: InOut[WarpTables]) -> None:
    for f, y, x in pixels(labels):
        differs = False
        for dy, dx in unroll(DIRECTIONS):
            differs = differs | (labels[f, y - dy, x - dx] != labels[f, y, x])
        if differs and labels[f, y, x] > 0:
            for j in range(4):
                _count_chain(labels, points, f, y, x, j, keys, sums)
