"""The few structures whose layout depends on the order of threads, and the form in which they are compared.

`CANONICAL` maps the name of a kernel, or of a helper that kernels call, to a function. That gets a launch's arguments
afterwards, as a dictionary by parameter name, and rewrites them to what must not depend on the order.
"""

import numpy as np


def _roots(arguments):
    """In a union-find forest, only each node's root counts. Unused nodes hold anything."""
    parents = arguments["parents"]
    while True:
        used = np.flatnonzero((parents >= 0) & (parents < len(parents)))
        above = parents[parents[used]]
        if (above == parents[used]).all():
            break
        parents[used] = above


def _sorted_slots(arguments):
    """In a hash table, only the sums under each key count, and nothing once it has reported that it is full."""
    *_, keys, sums = arguments.values()
    for frame_keys, frame_sums in zip(keys, sums, strict=True):
        if frame_keys[-1]:
            frame_keys[:-1], frame_sums[:] = 0, 0
        order = np.argsort(frame_keys, kind="stable")
        frame_keys[:], frame_sums[:] = frame_keys[order], frame_sums[order]


CANONICAL = {"unite": _roots, "pair_slot": _sorted_slots}
