"""Stored height maps of good parts, and resampling them along the rays of another scan."""

from typing import Annotated, NamedTuple

from gpurange_kernels.points import is_number
from gpurange_kernels.poses import Poses, moved, turned
from gpurange_kernels.rays import along, ray_start, ray_step
from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import INF, NAN, Array, f32, i32, pick, pixels, unroll
from gpurange_kernels.runtime.records import Axes, In, Out

REFERENCES = 16
"""How many good scans a part is compared with, at the most."""
FEWEST_REFERENCES = 3
"""With fewer, their spread says nothing."""
FREE_SPACE = INF
"""A reference's depth at a pixel where the part has a point, and the good scan shows that there is nothing."""
_STEPS = 3  # of the search for where a ray meets a height map
_MET = 1.0  # cells: the longest last step of a search that has succeeded

HeightMaps = Annotated[Array, Axes("maps", "map_rows", "map_cols")]
"""Positive depths along parallel rays, and 0 off the part. A point is (column, row, depth), all three in cells."""
PartImages = Annotated[Array, Axes("parts", "rows", "cols")]


class PartScans(NamedTuple):
    """Windows of scans, each round one part. They are padded to one size with NaN."""

    rays: Annotated[Array, Axes("parts", 3, "rows", "cols")]
    references: Annotated[Array, Axes("parts")]
    """How many good scans each is compared with."""
    central: Annotated[Array, Axes("parts")]
    """1 where a point is depth * ray, and 0 where it is (ray x, ray y, depth)."""
    depth: PartImages
    """Of every return, on the part or not."""
    inside: PartImages
    """1 for the part's returns."""
    nearest_depth: PartImages
    """That of the part's nearest pixel."""


ReferenceImages = Annotated[Array, Axes("references", "rows", "cols")]
"""`REFERENCES` images for each part in turn."""


@borrowing
def surface_at(maps: HeightMaps, index: int, col: float, row: float) -> float:
    """A map's depth, interpolated between those of the four cells round a place that are on the part.

    It is NaN where they have less than half of the weight. No map has the part in its outermost cells.
    """
    col = min(pick(col > 0.0, col, 0.0), f32(maps.shape[2] - 2))
    row = min(pick(row > 0.0, row, 0.0), f32(maps.shape[1] - 2))
    x, y = i32(col), i32(row)
    across, down = col - f32(x), row - f32(y)
    total, weights = 0.0, 0.0
    for dy, dx in unroll(((0, 0), (0, 1), (1, 0), (1, 1))):
        depth = maps[index, y + dy, x + dx]
        weight = pick(dy == 1, down, 1.0 - down) * pick(dx == 1, across, 1.0 - across)
        total += weight * depth
        weights += pick(depth > 0.0, weight, 0.0)
    return pick(weights > 0.5, total / weights, NAN)


def resample_references(
    maps: In[HeightMaps],
    scans: In[PartScans],
    chosen: In[Annotated[Array, Axes("references")]],
    motions: In[Poses],
    depths: Out[ReferenceImages],
) -> None:
    """The depth at which each pixel's ray meets each chosen map, or NaN. `motions` go from the scan to the maps.

    The two were seen from nearly the same side, so a few steps along the ray by the remaining gap find the place.
    """
    for r, y, x in pixels(depths):
        part = r // REFERENCES
        ray = (scans.rays[part, 0, y, x], scans.rays[part, 1, y, x], scans.rays[part, 2, y, x])
        central, used = scans.central[part] != 0, r % REFERENCES < scans.references[part]
        start, step = moved(motions, r, ray_start(ray, central)), turned(motions, r, ray_step(ray, central))
        depth, gap, free = scans.nearest_depth[part, y, x], 0.0, False
        for attempt in unroll(range(_STEPS)):
            point = along(start, step, depth)
            gap = surface_at(maps, chosen[r], point[0], point[1]) - point[2]
            depth += gap * (1.0 / step[2])
            if attempt == 0:
                free = (gap != gap) & (scans.inside[part, y, x] != 0)
        depths[r, y, x] = pick(used & (abs(gap) < _MET), depth, pick(used & free, FREE_SPACE, NAN))


def is_shown(references: float, count: float) -> bool:
    """Whether so many of a part's references are enough to say what is usual at a pixel."""
    return references >= max(f32(FEWEST_REFERENCES), 0.5 * count)


def keep_shown(scans: In[PartScans], references: In[ReferenceImages], shown: Out[PartImages]) -> None:
    """The part's depths where the references show it too. A wall that only this scan sees must not shape its relief."""
    for part, y, x in pixels(shown):
        seen = 0.0
        for k in unroll(range(REFERENCES)):
            seen += pick(is_number(references[part * REFERENCES + k, y, x]), 1.0, 0.0)
        keep = (scans.inside[part, y, x] != 0) & is_shown(seen, f32(scans.references[part]))
        shown[part, y, x] = pick(keep, scans.depth[part, y, x], NAN)


def blur_like_references(depths: In[PartImages], blurred: Out[PartImages]) -> None:
    """As much as the two linear interpolations that a reference has been through.

    Each has a variance of 1/6 of a square pixel along each axis, and so has adding 1/12 of the second difference.
    """
    for part, y, x in pixels(blurred):
        depth, bends = depths[part, y, x], 0.0
        for dy, dx in unroll(((0, 1), (1, 0))):
            bend = (depths[part, y - dy, x - dx] - depth) + (depths[part, y + dy, x + dx] - depth)
            bends += pick(is_number(bend), bend, 0.0)
        blurred[part, y, x] = depth + bends * (1.0 / 6.0)
