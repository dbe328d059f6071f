"""Disjoint sets, for kernels and host stages alike.

A forest is an integer array in which `parents[node]` leads toward the root that names the node's set. It starts as
`arange(nodes)`. Many threads may join sets at once: the lowest node becomes the root whatever their order.
"""

from typing import Annotated

from gpurange_kernels.runtime.device import borrowing
from gpurange_kernels.runtime.language import Array, atomic_load, atomic_min, i32, pick
from gpurange_kernels.runtime.records import Axes, In, InOut

Forest = Annotated[Array, Axes("nodes")]
Pairs = Annotated[Array, Axes("pairs", 2)]


@borrowing
def find_root(parents: In[Forest], node: int) -> int:
    root, parent = i32(node), i32(atomic_load(parents[node]))
    while parent != root:
        root = parent
        parent = i32(atomic_load(parents[root]))
    return root


@borrowing
def unite(parents: InOut[Forest], first: int, second: int) -> None:
    """Join two sets under the lower root, and again if another thread has moved the higher one meanwhile."""
    a, b = find_root(parents, first), find_root(parents, second)
    while a != b:
        low, high = min(a, b), max(a, b)
        old = i32(atomic_min(parents[high], low))
        a, b = low, pick(old == high, low, old)
