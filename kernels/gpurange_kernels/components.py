"""Connected components of equal, non-zero values, by union-find over the runs of each row. One thread has one row.

Run `i` of row `y` in frame `f` has the id `(f * rows + y) * cols + i`. A component's root is its lowest id, so its
number does not depend on the order in which threads join runs.
"""

from typing import Annotated, NamedTuple

from gpurange_kernels.runtime.language import Array, Images, atomic_add, atomic_store, cells, i32, pick
from gpurange_kernels.runtime.records import Axes, In, InOut, Out
from gpurange_kernels.union_find import Forest, find_root, unite

PerRun = Annotated[Array, Axes("runs")]
PerRow = Annotated[Array, Axes("frames", "rows")]
PerFrame = Annotated[Array, Axes("frames")]
LabelMaps = Annotated[Array, Axes("frames", "labels")]
"""For each frame, a new value for each label."""


class Runs(NamedTuple):
    """A run-length encoding of a batch of images."""

    ends: PerRun
    """The column after each run's last."""
    counts: PerRow


def find_runs(values: In[Images], runs: Out[Runs], parents: Out[Forest], sizes: Out[PerRun]) -> None:
    rows, cols = values.shape[1], values.shape[2]
    for f, _, y in cells(values.shape[0], 1, rows):
        first = (f * rows + y) * cols
        run = first
        for x in range(1, cols):
            if values[f, y, x] != values[f, y, x - 1]:
                runs.ends[run] = x
                run += 1
        runs.ends[run] = cols
        runs.counts[f, y] = run + 1 - first
        for node in range(first, run + 1):
            parents[node], sizes[node] = node, 0


def join_runs(values: In[Images], runs: In[Runs], slack: int, parents: InOut[Forest]) -> None:
    """Join each run to the equal runs above it. `slack` is 1 if corners connect, otherwise 0."""
    rows, cols = values.shape[1], values.shape[2]
    for f, _, above in cells(values.shape[0], 1, rows - 1):
        y, first = above + 1, (f * rows + above + 1) * cols
        first_above, start = first - cols, i32(0)
        for run in range(first, first + runs.counts[f, y]):
            value, end = values[f, y, start], runs.ends[run]
            while runs.ends[first_above] <= start - slack:
                first_above += 1
            other, reached = first_above, i32(0)
            while value != 0 and reached < min(end + slack, cols):
                reached = runs.ends[other]
                if values[f, above, reached - 1] == value:
                    unite(parents, run, other)
                other += 1
            start = end


def measure_runs(values: In[Images], runs: In[Runs], parents: InOut[Forest], sizes: InOut[PerRun]) -> None:
    """Point each run at its root, and add up the roots' pixels."""
    rows, cols = values.shape[1], values.shape[2]
    for f, _, y in cells(values.shape[0], 1, rows):
        first, start = (f * rows + y) * cols, i32(0)
        for run in range(first, first + runs.counts[f, y]):
            if values[f, y, start] != 0:
                root = find_root(parents, run)
                atomic_store(parents[run], root)
                atomic_add(sizes[root], runs.ends[run] - start)
            start = runs.ends[run]


def rank_roots(runs: In[Runs], cols: int, min_pixels: int, sizes: InOut[PerRun], roots: Out[PerRow]) -> None:
    """Replace each size by the root's rank in its row, from 1, or by 0 if it is too small; and count each row's."""
    rows = roots.shape[1]
    for f, _, y in cells(roots.shape[0], 1, rows):
        first, rank = (f * rows + y) * cols, 0
        for run in range(first, first + runs.counts[f, y]):
            kept = sizes[run] >= min_pixels
            rank += pick(kept, 1, 0)
            sizes[run] = pick(kept, rank, 0)
        roots[f, y] = rank


def accumulate_rows(roots: InOut[PerRow], totals: Out[PerFrame]) -> None:
    """Replace each row's count by that of the rows before it."""
    for _, _row, f in cells(1, 1, roots.shape[0]):
        total = 0
        for y in range(roots.shape[1]):
            count = roots[f, y]
            roots[f, y] = total
            total += count
        totals[f] = total


def paint_runs(runs: In[Runs], parents: In[Forest], ranks: In[PerRun], before: In[PerRow], labels: Out[Images]) -> None:
    """`before` counts the components whose roots are in earlier rows."""
    rows, cols = labels.shape[1], labels.shape[2]
    for f, _, y in cells(labels.shape[0], 1, rows):
        first, start = (f * rows + y) * cols, i32(0)
        for run in range(first, first + runs.counts[f, y]):
            root, end = parents[run], runs.ends[run]
            label = i32(pick(ranks[root] > 0, before[f, root // cols - f * rows] + ranks[root], 0))
            for offset in range(end - start):
                labels[f, y, start + offset] = label
            start = end
