"""Planar, convex or concave: the eigenvalue and difference-of-normals tests, and the tree (Hoffman, chapter 4)."""

from typing import Annotated

import numpy as np

from gpurange.segmentation.tables import CONCAVE, CONVEX, PLANAR
from gpurange_kernels.runtime.device import host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, In

Image = Annotated[Array, Axes("rows", "cols")]
_FLAT = 0.047  # the least over the greatest eigenvalue of a noisy plane


def planarity(eigenvalues: Array) -> Array:
    """E, from rising eigenvalues: 1 for a plane, 0 at the threshold, -1 for a ball.

    With r the least over the greatest and c the threshold, E = (r - c) / (r (2c - 1) - c).
    """
    least, greatest = eigenvalues[..., 0], eigenvalues[..., 2]
    divisor = least * (2 * _FLAT - 1) - _FLAT * greatest
    return np.divide(least - _FLAT * greatest, divisor, out=np.ones_like(divisor), where=divisor != 0)


@host
def median_signs(labels: In[Image], values: In[Image], count: int) -> Array:
    """For each patch, a number with the sign of the median of its values."""
    votes = np.zeros(count + 1, np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x] > 0:
                votes[labels[y, x]] += int(values[y, x] > 0) - int(values[y, x] < 0)
    return votes[1:]


def decide(trend: Array, trend_convex: Array, e: Array, d: Array) -> Array:
    """Each patch's sense, from its four trends (NaN if undefined), its E, and its difference of normals D.

    Each direction with a trend votes for a sense. With three or four votes, the first of these decides: three that
    agree; two that agree with D; two for planar, if E agrees; the most confident vote, unless that is planar and two
    others agree on a curve. With fewer: two that agree; one that agrees with D; E, if it says planar; and then D.
    """
    patches = np.arange(len(trend))
    calls = np.where(trend > 0, PLANAR, np.where(trend_convex, CONVEX, CONCAVE))
    votes = np.stack([((calls == sense) & ~np.isnan(trend)).sum(axis=1) for sense in (PLANAR, CONVEX, CONCAVE)], axis=1)
    by_normals, flat = np.where(d >= 0, CONVEX, CONCAVE), e > 0
    agreeing, leader, lead = votes[patches, by_normals], votes.argmax(axis=1), votes.max(axis=1)
    strongest = calls[patches, np.nan_to_num(abs(trend), nan=-1).argmax(axis=1)]
    curved = np.where(votes[:, CONVEX] >= 2, CONVEX, np.where(votes[:, CONCAVE] >= 2, CONCAVE, PLANAR))
    with_most_trends = np.select(
        [lead >= 3, agreeing == 2, flat & (votes[:, PLANAR] == 2), strongest == PLANAR],
        [leader, by_normals, PLANAR, curved],
        strongest,
    )
    with_few_trends = np.select([lead == 2, agreeing > 0, flat], [leader, by_normals, PLANAR], by_normals)
    return np.where(votes.sum(axis=1) >= 3, with_most_trends, with_few_trends)
