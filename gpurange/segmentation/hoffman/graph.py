"""One frame's patches and their contacts, as sums that stay exact when patches are joined."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpurange.common.lazy import lazy
from gpurange.segmentation.pairs import distinct_pairs
from gpurange_kernels import patch_sums
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns
from gpurange_kernels.union_find import connected_groups


@dataclass(frozen=True)
class Moments:
    """Row `n - 1` is label `n`."""

    sums: Array
    """A row of `PatchSums` for each patch."""
    origin: Array
    unit: float

    @property
    def pixels(self) -> Array:
        return self._fields.pixels

    @property
    def centroid(self) -> Array:
        return self.origin + self._means(self._fields.position) / self.unit

    @property
    def roughness(self) -> Array:
        return self._fields.roughness / self.pixels / self.unit

    @lazy
    def normal(self) -> Array:
        normal = self._means(self._fields.normal)
        return normal / np.linalg.norm(normal, axis=1, keepdims=True)

    @lazy
    def covariance(self) -> Array:
        products, mean = np.empty((len(self.sums), 3, 3)), self._means(self._fields.position)
        rows, cols = np.transpose(patch_sums.AXIS_PAIRS)
        products[:, rows, cols] = products[:, cols, rows] = self._means(self._fields.products)
        return (products - mean[:, :, None] * mean[:, None]) / self.unit**2

    @lazy
    def _fields(self) -> Any:
        return columns(patch_sums.PatchSums, self.sums)

    def _means(self, sums: Array) -> Array:
        return sums / self.pixels[:, None]


def variance_along(covariances: Array, directions: Array) -> Array:
    return np.einsum("nij,ni,nj->n", covariances, directions, directions)


@dataclass(frozen=True)
class Graph:
    moments: Moments
    pairs: Array
    """(n, 2) labels, the lower first."""
    lengths: Array
    """(n, 2): for how many pixels each pair touches, and for how many it is a jump apart."""
    labels: Array
    """What each label of the image on the device has become."""

    def joined(self, pairs: Array) -> "Graph":
        new = connected_groups(len(self.moments.sums), pairs - 1) + 1
        ends = new[self.pairs - 1]
        apart = ends[:, 0] != ends[:, 1]
        left, which = distinct_pairs(ends[apart])
        moments = replace(self.moments, sums=_add_rows(self.moments.sums, new - 1, new.max(initial=0)))
        lengths = _add_rows(self.lengths[apart], which, len(left))
        return Graph(moments, left, lengths, new[self.labels - 1])


@host
def _add_rows(rows: Array, groups: Array, count: int) -> Array:
    sums = np.zeros((count, rows.shape[1]), np.int64)
    for i in range(len(rows)):
        for column in range(rows.shape[1]):
            sums[groups[i], column] += rows[i, column]
    return sums
