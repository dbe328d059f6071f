"""Pairs of labels, and the sums over those that a kernel meets."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from gpurange.segmentation.sorting import pair_order
from gpurange_kernels.label_pairs import PairKeys
from gpurange_kernels.runtime.device import Device, host
from gpurange_kernels.runtime.language import Array
from gpurange_kernels.runtime.records import Axes, In


class PairSums(NamedTuple):
    pairs: Array
    """(n, 2) labels, the lower first, sorted."""
    sums: Array
    """(n, fields) int64."""


class PairTables(NamedTuple):
    """A batch's hash tables on the host, as `pair_slot` fills them. `sorted_pairs` reads one frame's."""

    keys: PairKeys
    sums: Annotated[Array, Axes("frames", "slots", "fields")]


def fill_pair_tables(
    device: Device,
    kernel: Callable[..., None],
    *arguments: Any,
    frames: int,
    fields: int,
    expected: int,
    also_fetch: Sequence[Array] = (),
) -> tuple[PairTables, list[Array]]:
    """Run `kernel(*arguments, keys, sums)`, which adds to `sums[f, pair_slot(keys, f, a, b), field]`, and wait for it.

    The table starts with room for `expected` pairs a frame, and the kernel runs again if it has to grow. The arrays in
    `also_fetch` are downloaded in the same wait, and returned too.
    """
    capacity = 1 << (2 * max(expected, 8) - 1).bit_length()
    while True:
        keys = device.full((frames, capacity + 1), 0, np.int64)
        sums = device.full((frames, capacity + 1, fields), 0, np.int64)
        device.run(kernel, *arguments, keys, sums)
        keys, sums, *fetched = device.download_all(keys, sums, *also_fetch)
        if not any(keys[:, -1].tolist()):
            return PairTables(keys, sums), fetched
        capacity *= 4


def sum_over_pairs(
    device: Device, kernel: Callable[..., None], *arguments: Any, frames: int, fields: int, expected: int
) -> list[PairSums]:
    """`fill_pair_tables`, and read each frame's."""
    tables, _ = fill_pair_tables(device, kernel, *arguments, frames=frames, fields=fields, expected=expected)
    return [read_pairs(tables, f) for f in range(frames)]


@host
def read_pairs(tables: In[PairTables], f: int) -> PairSums:
    return sorted_pairs(tables, f)


def sorted_pairs(tables: PairTables, f: int) -> PairSums:
    """One frame's pairs, in an order that does not depend on which slots the threads took."""
    keys, count = tables.keys[f], 0
    found, slots = np.empty((len(keys), 2), np.int64), np.empty(len(keys), np.int64)
    for slot in range(len(keys)):
        found[count, 0], found[count, 1], slots[count] = keys[slot] >> 32, keys[slot] & 0xFFFFFFFF, slot
        count += keys[slot] != 0
    order = pair_order(found[:count])
    pairs, sums = np.empty((count, 2), np.int64), np.empty((count, tables.sums.shape[2]), np.int64)
    for row in range(count):
        pairs[row, 0], pairs[row, 1] = found[order[row], 0], found[order[row], 1]
        for field in range(sums.shape[1]):
            sums[row, field] = tables.sums[f, slots[order[row]], field]
    return PairSums(pairs, sums)


def distinct_pairs(pairs: Array) -> tuple[Array, Array]:
    """Of (n, 2) labels in either order: the distinct pairs, sorted, the lower label first; and where each row went."""
    keys, places = np.unique(pair_keys(np.sort(pairs, axis=1)), return_inverse=True)
    return np.stack(np.divmod(keys, 1 << 32), axis=1), places


def pair_keys(pairs: Array) -> Array:
    """One int64 a pair, as `pair_slot` makes it."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]
