"""Devices that watch launches: one records them on the CPU, one checks each against the CPU."""

import itertools
import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from gpurange_kernels.runtime.cuda_device import CudaDevice, signature_of
from gpurange_kernels.runtime.device import CPU, Device, to_host
from gpurange_kernels.runtime.targets.lowering import launch_parameters
from gpurange_kernels.runtime.targets.translate import translate
from harness.annotations import assert_as_annotated
from harness.thread_order import CANONICAL


def in_parallel(function, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(function, items))


def assert_same(ours, expected, what):
    """Equal bit for bit, but for which NaN a NaN is."""
    ours, expected = np.asarray(ours), np.asarray(expected)
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype), what
    for field in ours.dtype.names or ():
        assert_same(ours[field], expected[field], f"{what}, {field}")
    if ours.dtype.names:
        return
    differs = ours != expected
    if ours.dtype.kind == "f":
        differs = (differs | (np.signbit(ours) != np.signbit(expected))) & ~(np.isnan(ours) & np.isnan(expected))
    if differs.any():
        first = tuple(np.argwhere(differs)[0].tolist())
        raise AssertionError(
            f"{what}: {differs.sum()} of {differs.size} differ; at {first}, {ours[first]!r} for {expected[first]!r}"
        )


def _poisoned(array, byte):
    array.view(np.uint8).fill(byte)
    return array


class Recorder(Device):
    """The CPU, noting which kernels run with which types, and holding each to its annotations.

    Its `empty` arrays hold poison.
    """

    def __init__(self):
        self.builds = {}

    def empty(self, shape, dtype):
        return _poisoned(super().empty(shape, dtype), 0x59)

    def _launch(self, kernel, arguments):
        arrays = [argument for argument in arguments if not isinstance(argument, np.generic)]
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations(arrays, 2)), (
            f"arguments of {kernel.__name__} share memory"
        )
        self.builds[kernel, signature_of(arguments)] = None
        before = _copies(kernel, arguments)
        super()._launch(kernel, arguments)
        assert_as_annotated(kernel, before.values(), arguments)


class Checked(CudaDevice):
    """A GPU that repeats each launch on the CPU and compares every argument. Its `empty` arrays hold other poison."""

    def __init__(self, cupy, index=0):
        super().__init__(cupy, index)
        self.launches = 0

    def empty(self, shape, dtype):
        with self.current():
            return _poisoned(super().empty(shape, dtype), 0xC7)

    def _launch(self, kernel, arguments):
        expected = _copies(kernel, arguments)
        super()._launch(kernel, arguments)
        CPU._launch(kernel, list(expected.values()))
        ours = _copies(kernel, arguments)
        for function in re.findall(r"DEVICE auto (\w+)_\d+\(", translate(kernel, signature_of(arguments))):
            if canonical := CANONICAL.get(function):
                canonical(ours)
                canonical(expected)
        self.launches += 1
        for name in expected:
            assert_same(ours[name], expected[name], f"`{name}` after {kernel.__name__} (launch {self.launches})")


def _copies(kernel, arguments):
    copies = (a if isinstance(a, np.generic) else to_host(a).copy() for a in arguments)
    return dict(zip((leaf.path for leaf in launch_parameters(kernel)), copies, strict=True))
