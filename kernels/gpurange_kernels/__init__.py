"""Per-pixel and per-cluster arithmetic, written once in Python and built for the CPU and for CUDA.

This is a second import package in gpurange's wheel, and is not public. The name `kernels` is taken on PyPI, and mapping
the folder into `gpurange` would break mypy and plain checkouts.
"""
