"""Arrays of different lengths, end to end, so that one compiled call serves all the regions or fits of a batch.

Threads share one interpreter, and each compiled call or large NumPy copy hands the GIL over and has to win it back.
That costs more than a small stage's own work, so the stages of recognition are called once a batch.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurange_kernels.runtime.language import Array


class Ragged(NamedTuple):
    rows: Array
    starts: Array
    """Where each array begins in `rows`, and where the last one ends."""

    @classmethod
    def of(cls, arrays: Sequence[Array], dtype: Any) -> "Ragged":
        """From at least one array. They may differ only along their first axis."""
        rows = joined(arrays, dtype).reshape(-1, *arrays[0].shape[1:])
        return cls(rows, np.array([0, *itertools.accumulate(map(len, arrays))]))

    def split(self) -> list[Array]:
        """The arrays again, as views."""
        return [self.rows[start:stop] for start, stop in itertools.pairwise(self.starts.tolist())]


def joined(arrays: Sequence[Array], dtype: Any) -> Array:
    """The arrays flattened, end to end. `np.concatenate` would hand the GIL over once for each."""
    buffers: list[Any] = [np.ascontiguousarray(array, dtype) for array in arrays]
    return np.frombuffer(bytearray().join(buffers), dtype)


def rows_of(ragged: Ragged, index: int) -> Array:
    """For host stages: one of the arrays, as a view."""
    return ragged.rows[ragged.starts[index] : ragged.starts[index + 1]]
