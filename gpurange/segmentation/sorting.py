"""Counting sorts for host stages, whose keys are small labels. They compile far faster than NumPy's sorts."""

import numpy as np

from gpurange_kernels.runtime.language import Array
from gpurange_kernels.union_find import Pairs


def bucket(keys: Array, count: int) -> tuple[Array, Array]:
    """Indices in the order of their keys, and where each key's run starts."""
    starts, order = np.zeros(count + 2, np.int64), np.empty(len(keys), np.uint32)
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, count + 2):
        starts[key] += starts[key - 1]
    for index in range(len(keys)):
        order[starts[keys[index] + 1]] = index
        starts[keys[index] + 1] += 1
    return order, starts


def pair_order(pairs: Pairs) -> Array:
    """The indices that sort pairs of labels by their first and then their second. Equal pairs keep their order."""
    keys, count = np.empty(len(pairs), np.int64), 0
    for index in range(len(pairs)):
        keys[index], count = pairs[index, 1], max(count, pairs[index, 0] + 1, pairs[index, 1] + 1)
    by_second = bucket(keys, count)[0]
    for index in range(len(pairs)):
        keys[index] = pairs[by_second[index], 0]
    order = bucket(keys, count)[0]
    for index in range(len(pairs)):
        order[index] = by_second[order[index]]
    return order
