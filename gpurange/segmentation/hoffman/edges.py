"""Classes of the boundaries between patches (Hoffman, sections 5.2 and 5.3)."""

import numpy as np
import scipy  # its submodules load when they are first used, which spares the default strategy their import time

from gpurange.segmentation import tables
from gpurange.segmentation.pairs import PairSums, pair_keys
from gpurange_kernels.boundary_sums import BoundarySums, WarpCounts
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import columns, width

NULL, NORMAL, CREASE, JUMP = range(4)
_TEST_SIZE = 0.05  # the crease test's significance level


def angles_between(a: Array, b: Array) -> Array:
    return np.degrees(np.arccos(np.clip((a * b).sum(axis=1), -1, 1)))


def lengths_of(boundaries: PairSums) -> Array:
    """(pairs, 2): the pixels of boundary at which two patches touch, and at which a jump parts them."""
    sums = columns(BoundarySums, boundaries.sums)
    return np.column_stack([sums.touching, sums.jumping])


def is_jump(lengths: Array) -> Array:
    """Whether most of a pair's boundary is a jump."""
    return lengths[:, 1] > lengths[:, 0]


def crease_test(boundaries: PairSums, warps: PairSums) -> tuple[Array, Array]:
    """For each boundary: whether it has the three chains that a test needs, and whether they show a crease.

    A chain is a line of pixels across the boundary, in the direction that has the most. Without a crease, one in three
    is bent by chance, so the test is on the upper tail P(X >= bent) of X ~ Binomial(chains, 1/3).
    """
    counts = np.zeros((len(boundaries.pairs), width(WarpCounts)), np.int64)
    ours, theirs = pair_keys(boundaries.pairs), pair_keys(warps.pairs)
    _, rows, found = np.intersect1d(ours, theirs, assume_unique=True, return_indices=True)
    counts[rows] = warps.sums[found]
    by_direction = columns(WarpCounts, counts)
    most = np.arange(len(counts)), by_direction.chains.argmax(axis=1)
    chains, bent = by_direction.chains[most], by_direction.bent[most]
    return chains >= 3, scipy.special.bdtrc(bent - 1, chains, 1 / 3) <= _TEST_SIZE


def boundary_angles(boundaries: PairSums) -> Array:
    """Degrees between the normals on either side: positive where convex."""
    sums = columns(BoundarySums, boundaries.sums)
    return np.degrees(np.arctan2(sums.sine, sums.cosine))


def is_crease(boundaries: PairSums, warps: PairSums, merge_angle: float) -> Array:
    """A turn of more than `merge_angle` at the boundary itself; of twice that, if the crease test speaks against it."""
    tested, creased = crease_test(boundaries, warps)
    return abs(boundary_angles(boundaries)) > np.where(tested & ~creased, 2 * merge_angle, merge_angle)


def classify(boundaries: PairSums, warps: PairSums, normals: Array, merge_angle: float) -> Array:
    """Each boundary's class. At a NORMAL edge only the whole patches' normals differ, and at a NULL edge nothing."""
    turning = angles_between(*normals[boundaries.pairs.T - 1]) > merge_angle
    conditions = [is_jump(lengths_of(boundaries)), is_crease(boundaries, warps, merge_angle), turning]
    return np.select(conditions, [JUMP, CREASE, NORMAL], NULL)


def boundary_table(boundaries: PairSums, warps: PairSums, merge_angle: float) -> Array:
    """A `tables.BOUNDARY` row for where each pair of faces touches, and another for where a jump parts them."""
    sums = boundaries.sums
    table = np.zeros((len(sums), 2), tables.BOUNDARY)
    touching, jumping = table[:, 0], table[:, 1]
    table["faces"], table["pixels"] = boundaries.pairs[:, None], lengths_of(boundaries)
    touching["kind"] = np.where(is_crease(boundaries, warps, merge_angle), tables.CREASE, tables.SMOOTH)
    touching["angle"] = boundary_angles(boundaries)
    jumping["kind"], jumping["angle"] = tables.JUMP, np.nan
    jumping["gap"] = columns(BoundarySums, sums).gap.astype(np.int32).view(np.float32)  # stored as a float's bits
    return table[table["pixels"] > 0]
