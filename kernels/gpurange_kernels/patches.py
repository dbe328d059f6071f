"""Planar patches, and the tiles that each owns."""

from typing import Annotated, NamedTuple

from gpurange_kernels.components import LabelMaps
from gpurange_kernels.matrices import applied, leading_axis, spread
from gpurange_kernels.region_moments import Region, SumUnits, region_normal
from gpurange_kernels.runtime.language import (
    Array,
    Images,
    Vector,
    cells,
    f32,
    f64,
    i32,
    pick,
    sqrt,
    unroll,
)
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.tiles import TILE, PerTile
from gpurange_kernels.vectors import cross, dot, double, perpendicular, plus, single, times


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
_MIDDLE = ((1, 1), (2, 2), (1, 2), (2, 1))  # a tile's pixels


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


def sum_units(patch: Patch) -> SumUnits:
    """For sums over a patch's pixels. The unit of length is four of its standard deviations."""
    length = 4.0 / sqrt(dot(patch.lengthwise, patch.lengthwise))
    return SumUnits(f64(patch.weight), double(patch.origin), f64(length))


def extend_owners(labels: In[Images], owners: InOut[PerTile]) -> None:
    """Give a tile with no owner to a patch that labels its middle."""
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        owner = owners[f, ty, tx]
        for i, j in unroll(_MIDDLE):
            owner = pick(owner == 0, labels[f, ty * TILE + i, tx * TILE + j], owner)
        owners[f, ty, tx] = owner


def keep_owners(labels: In[Images], kept: In[LabelMaps], owners: InOut[PerTile]) -> None:
    """Take the tiles from the patches that are not `kept`."""
    for f, ty, tx in cells(labels.shape[0], labels.shape[1] // TILE, labels.shape[2] // TILE):
        owners[f, ty, tx] = kept_owner(labels, owners, kept, f, ty, tx)


def kept_owner(labels: Images, owners: PerTile, kept: LabelMaps, f: int, ty: int, tx: int) -> int:
    """The first that is `kept` of a tile's owner and the labels of its middle, or 0."""
    if kept[f, owners[f, ty, tx]] > 0:
        return owners[f, ty, tx]
    for k in range(4):
        i, j = _MIDDLE[k]
        label = labels[f, ty * TILE + i, tx * TILE + j]
        if kept[f, label] > 0:
            return label
    return i32(0)


def copy_patches(patches: In[PatchTables], first_rows: Out[PatchTables]) -> None:
    """The table has room for the most patches that there could be; the host needs only those that there are."""
    for f, _, patch in cells(first_rows.shape[0], 1, first_rows.shape[1]):
        first_rows[f, patch] = patches[f, patch]
