"""What checks the CUDA path where there is no GPU.

workloads.py lists small jobs that together reach every kernel. For each job:

1. NVRTC compiles every kernel that it launches for sm_80 and sm_90, with no register spills.
2. The job runs with device="cuda" on a stand-in for CuPy. Its arrays refuse to mix with NumPy's, or to be used on
   another stream before a wait. It runs the unchanged CUDA source on host threads, two blocks at a time with real
   barriers, under ThreadSanitizer and checks of bounds and integer overflow.
3. Every launch is repeated on the CPU, and all arguments must be equal bit for bit, apart from NaN payloads.
   Union-find forests are compared by their roots, and hash tables by their keys.
4. The job's results must equal those of a run on the CPU alone. Uninitialised arrays hold different poison in the two.

test_translate.py plants faults, such as a missing barrier, to show that they are caught. Without NVRTC or
ThreadSanitizer the tests that need them skip, or fail if CI is set. None of this can prove a lock-free algorithm right.
`make gpu-check` repeats steps 3 and 4 on a GPU, and needs only NumPy, SciPy, Numba, CuPy, lazy_loader and pytest.
"""

import os

import pytest


def missing(what):
    """Skip for want of a tool, except in CI, which must not get weaker unnoticed."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)
