"""Pairs of labels, and the sums over those that a kernel meets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpurange_kernels.runtime.device import Device
from gpurange_kernels.runtime.language import Array


class PairSums(NamedTuple):
    pairs: Array
    """(n, 2) labels, the lower first, sorted."""
    sums: Array
    """(n, fields) int64."""


def sum_over_pairs(
    device: Device, kernel: Callable[..., None], *arguments: Any, frames: int, fields: int, expected: int
) -> list[PairSums]:
    """Run `kernel(*arguments, keys, sums)`, which adds to `sums[f, pair_slot(keys, f, a, b), field]`, and wait for it.

    The table starts with room for `expected` pairs a frame, and the kernel runs again if it has to grow.
    """
    capacity = 1 << (2 * max(expected, 8) - 1).bit_length()
    while True:
        keys = device.full((frames, capacity + 1), 0, np.int64)
        sums = device.full((frames, capacity + 1, fields), 0, np.int64)
        device.run(kernel, *arguments, keys, sums)
        keys, sums = device.download_all(keys, sums)
        if not keys[:, -1].any():
            return [_sorted(*frame) for frame in zip(keys, sums, strict=True)]
        capacity *= 4


def distinct_pairs(pairs: Array) -> tuple[Array, Array]:
    """Of (n, 2) labels in either order: the distinct pairs, sorted, the lower label first; and where each row went."""
    keys, places = np.unique(pair_keys(np.sort(pairs, axis=1)), return_inverse=True)
    return _pairs_of(keys), places


def pair_keys(pairs: Array) -> Array:
    """One int64 a pair, as `pair_slot` makes it."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def _pairs_of(keys: Array) -> Array:
    return np.stack(np.divmod(keys, 1 << 32), axis=1)


def _sorted(keys: Array, sums: Array) -> PairSums:
    slots = np.flatnonzero(keys)
    slots = slots[np.argsort(keys[slots])]
    return PairSums(_pairs_of(keys[slots]), sums[slots])
