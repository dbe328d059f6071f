"""Jump edges: steps in depth that stand out from the steps beside them (Hoffman, section 2.5)."""

import numpy as np

from gpurange_kernels.components import LabelMaps
from gpurange_kernels.noise import NoiseTable, depth_ratio, pitch_at, roughness_at
from gpurange_kernels.points import is_number
from gpurange_kernels.runtime.language import Images, atomic_store, local, pick, pixels, u8, unroll
from gpurange_kernels.runtime.records import In, Out

STRONG_RATIO, WEAK_RATIO = 4.0, 3.0
SPAN = 4
"""How many steps to one side a jump is compared with."""
FLOOR = 2.5
"""A jump exceeds the steps beside it by this many roughnesses, and by one pixel pitch."""
SHEER = 3.0
"""A step of this many floors, and twice as many pitches, is a jump even if the sensor blurred it into several."""

_AROUND = tuple(enumerate(((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))))


def _larger(a: float, b: float) -> float:
    """Ignores a `b` that is NaN."""
    return pick(b > a, b, a)


def _step(depth: Images, f: int, y: int, x: int, dy: int, dx: int, i: int) -> float:
    return abs(depth[f, y + i * dy, x + i * dx] - depth[f, y + (i + 1) * dy, x + (i + 1) * dx])


def _surroundings(depth: Images, f: int, y: int, x: int, dy: int, dx: int) -> float:
    """The greatest step on the calmer side of the step from (y, x), the two that touch it included."""
    before = _larger(_larger(0.0, _step(depth, f, y, x, dy, dx, -1)), _step(depth, f, y, x, dy, dx, 1))
    after = before
    for i in unroll(range(2, SPAN + 1)):
        before = _larger(before, _step(depth, f, y, x, dy, dx, -i))
        after = _larger(after, _step(depth, f, y, x, dy, dx, i))
    return pick(before < after, before, after)


def compare_steps(depth: In[Images], noise: In[NoiseTable], strong: Out[Images], weak: Out[Images]) -> None:
    """Mark the pixels whose greatest step to a 4-neighbour passes each ratio."""
    for f, y, x in pixels(depth):
        greatest, beside = 0.0, 0.0
        for dy, dx in unroll(((0, 1), (0, -1), (1, 0), (-1, 0))):
            step = _step(depth, f, y, x, dy, dx, 0)
            beside = pick(step > greatest, _surroundings(depth, f, y, x, dy, dx), beside)
            greatest = _larger(greatest, step)
        ratio = depth_ratio(noise[f], depth[f, y, x])
        pitch, rough = pitch_at(noise[f], ratio), FLOOR * roughness_at(noise[f], ratio)
        real, sheer = greatest - beside > _larger(pitch, rough), greatest > SHEER * _larger(2.0 * pitch, rough)
        strong[f, y, x] = u8(real & (greatest > STRONG_RATIO * beside))
        weak[f, y, x] = u8((real & (greatest > WEAK_RATIO * beside)) | sheer)


def flag_seeded(seeds: In[Images], labels: In[Images], seeded: Out[LabelMaps]) -> None:
    """seeded: (frames, labels), zeroed; 1 for each label that covers a seed."""
    for f, y, x in pixels(labels):
        if seeds[f, y, x] > 0:
            atomic_store(seeded[f, labels[f, y, x]], 1)


def keep_seeded(labels: In[Images], seeded: In[LabelMaps], edges: Out[Images]) -> None:
    for f, y, x in pixels(labels):
        edges[f, y, x] = u8(seeded[f, labels[f, y, x]])


def fill_gaps(edges: In[Images], depth: In[Images], filled: Out[Images]) -> None:
    """Add the returns that bridge two separate edges, or that close an edge's diagonal gap."""
    for f, y, x in pixels(edges):
        around = local(8, np.uint8)
        for i, (dy, dx) in unroll(_AROUND):
            around[i] = edges[f, y + dy, x + dx]
        groups, diagonal = u8(0), u8(0)
        for i in unroll(range(0, 8, 2)):
            side, corner, next_side = around[i], around[i + 1], around[(i + 2) % 8]
            groups = u8(groups + ((side ^ 1) & (corner | next_side)))
            diagonal = u8(diagonal | (side & next_side & (corner ^ 1)))
        gap = (groups > 1) | (diagonal > 0)
        filled[f, y, x] = u8((edges[f, y, x] > 0) | (gap & is_number(depth[f, y, x])))
