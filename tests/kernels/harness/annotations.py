"""Holding a launch to what the kernel's annotations say of its arrays."""

import numpy as np

from gpurange_kernels.runtime.records import Access, Axes, is_record, marker, width
from gpurange_kernels.runtime.targets.lowering import launch_parameters


def assert_as_annotated(kernel, before, after):
    """Each array has its stated axes, and one that is only read is unchanged."""
    for leaf, old, new in zip(launch_parameters(kernel), before, after, strict=True):
        axes, what = marker(leaf.annotation, Axes), f"`{leaf.path}` of {kernel.__name__}"
        if isinstance(new, np.generic) or axes is None:
            continue
        assert new.ndim == len(axes), f"{what} has the shape {new.shape}, not {axes}"
        for axis, length in zip(axes, new.shape, strict=True):
            stated = width(axis) if is_record(axis) else axis
            assert isinstance(axis, str) or length == stated, f"{what} has the shape {new.shape}, not {axes}"
        assert leaf.access is not Access.READ or old.tobytes() == new.tobytes(), f"{what} is marked In, but changed"
