"""Disjoint sets on the host: `parent` leads from any node to the one that names its set."""

import numpy as np

from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import Array


@borrowing
def root(parent: Array, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@host
def join(count: int, pairs: Array) -> Array:
    """The groups that these pairs make of labels 1 to `count`, numbered from 1 in the order of their lowest labels."""
    parents = np.arange(count + 1)
    for i in range(len(pairs)):
        a, b = root(parents, pairs[i, 0]), root(parents, pairs[i, 1])
        parents[max(a, b)] = min(a, b)
    labels, groups = np.zeros(count + 1, np.int64), 0
    for label in range(1, count + 1):
        groups += parents[label] == label
        labels[label] = groups if parents[label] == label else labels[parents[label]]
    return labels[1:]
