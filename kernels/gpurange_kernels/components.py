"""Connected components of equal, non-zero values, by union-find over the runs of each row. One thread has one row.

Run `i` of row `y` has the id `y * cols + i`. A component's root is its lowest id, so its number does not depend on
the order in which threads join runs. `ends`, `parents` and `sizes` are (frames, rows * cols), indexed by id; `runs`
and `firsts` are (frames, rows).
"""

from gpurange_kernels.runtime.language import (
    Array,
    atomic_add,
    atomic_load,
    atomic_min,
    atomic_store,
    cells,
    i32,
    pick,
)


def find_root(parents: Array, f: int, node: int) -> int:
    """In a forest (frames, nodes) that other threads may be joining."""
    root, parent = i32(node), atomic_load(parents[f, node])
    while parent != root:
        root = parent
        parent = atomic_load(parents[f, root])
    return root


def unite(parents: Array, f: int, first: int, second: int) -> None:
    """Join two trees under the lower root, again if another thread moved the higher one meanwhile."""
    a, b = find_root(parents, f, first), find_root(parents, f, second)
    while a != b:
        low, high = min(a, b), max(a, b)
        old = atomic_min(parents[f, high], low)
        a, b = low, pick(old == high, low, old)


def find_runs(values: Array, ends: Array, runs: Array, parents: Array, sizes: Array) -> None:
    for f, _, y in cells(values.shape[0], 1, values.shape[1]):
        cols = values.shape[2]
        run = y * cols
        for x in range(1, cols):
            if values[f, y, x] != values[f, y, x - 1]:
                ends[f, run] = x
                run += 1
        ends[f, run] = cols
        runs[f, y] = run + 1 - y * cols
        for node in range(y * cols, run + 1):
            parents[f, node], sizes[f, node] = node, 0


def join_runs(values: Array, ends: Array, runs: Array, slack: int, parents: Array) -> None:
    """Join each run to the equal runs above it. `slack` is 1 if corners connect, otherwise 0."""
    for f, _, above in cells(values.shape[0], 1, values.shape[1] - 1):
        cols, y = values.shape[2], above + 1
        first, start = above * cols, i32(0)
        for run in range(y * cols, y * cols + runs[f, y]):
            value, end = values[f, y, start], ends[f, run]
            while ends[f, first] <= start - slack:
                first += 1
            other, reached = first, i32(0)
            while value != 0 and reached < min(end + slack, cols):
                reached = ends[f, other]
                if values[f, above, reached - 1] == value:
                    unite(parents, f, run, other)
                other += 1
            start = end


def measure_runs(values: Array, ends: Array, runs: Array, parents: Array, sizes: Array) -> None:
    """Point each run at its root, and add up the roots' pixels."""
    for f, _, y in cells(values.shape[0], 1, values.shape[1]):
        start = i32(0)
        for run in range(y * values.shape[2], y * values.shape[2] + runs[f, y]):
            if values[f, y, start] != 0:
                root = find_root(parents, f, run)
                atomic_store(parents[f, run], root)
                atomic_add(sizes[f, root], ends[f, run] - start)
            start = ends[f, run]


def rank_roots(runs: Array, cols: int, min_pixels: int, sizes: Array, firsts: Array) -> None:
    """Replace each size by the root's rank in its row, from 1, or by 0 if it is too small; count them in `firsts`."""
    for f, _, y in cells(runs.shape[0], 1, runs.shape[1]):
        rank = 0
        for run in range(y * cols, y * cols + runs[f, y]):
            kept = sizes[f, run] >= min_pixels
            rank += pick(kept, 1, 0)
            sizes[f, run] = pick(kept, rank, 0)
        firsts[f, y] = rank


def accumulate_rows(firsts: Array, counts: Array) -> None:
    """Replace each row's count by that of the rows before it."""
    for _, _row, f in cells(1, 1, firsts.shape[0]):
        total = 0
        for y in range(firsts.shape[1]):
            count = firsts[f, y]
            firsts[f, y] = total
            total += count
        counts[f] = total


def paint_runs(ends: Array, runs: Array, parents: Array, ranks: Array, firsts: Array, labels: Array) -> None:
    for f, _, y in cells(labels.shape[0], 1, labels.shape[1]):
        cols, start = labels.shape[2], i32(0)
        for run in range(y * cols, y * cols + runs[f, y]):
            root, end = parents[f, run], ends[f, run]
            label = i32(pick(ranks[f, root] > 0, firsts[f, root // cols] + ranks[f, root], 0))
            for offset in range(end - start):
                labels[f, y, start + offset] = label
            start = end


def relabel(new_labels: Array, labels: Array) -> None:
    """new_labels: (frames, old labels)."""
    for f, y, x in cells(labels.shape[0], labels.shape[1], labels.shape[2]):
        labels[f, y, x] = new_labels[f, labels[f, y, x]]
