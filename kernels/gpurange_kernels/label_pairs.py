"""A hash table from pairs of labels to rows of sums, which many threads fill at once.

`keys` is int64 (frames, capacity + 1), zeroed, with a capacity that is a power of two. Which slot a pair gets depends
on the order of the threads; its sums do not.
"""

from typing import Annotated

from gpurange_kernels.runtime.language import Array, atomic_store, atomic_swap_if, i32, i64
from gpurange_kernels.runtime.records import Axes

PairKeys = Annotated[Array, Axes("frames", "slots")]
_PROBES = 64


def pair_slot(keys: PairKeys, f: int, a: int, b: int) -> int:
    """The slot of an unordered pair of positive labels. With no room, it is the spare last slot, and marked so."""
    low, high, capacity = i64(min(a, b)), i64(max(a, b)), keys.shape[1] - 1
    key, start = (low << 32) | high, (low * 1640531527 + high * 1013904223) >> 11
    slot, probe = i32(capacity), 0
    while slot == capacity and probe < _PROBES:
        place = i32((start + probe * (probe + 1) // 2) & (capacity - 1))
        old = atomic_swap_if(keys[f, place], i64(0), key)
        if old == 0 or old == key:
            slot = place
        probe += 1
    if slot == capacity:
        atomic_store(keys[f, slot], i64(1))
    return slot
