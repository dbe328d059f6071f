"""What turns a kernel into machine code and runs it.

Writing each kernel twice would let the targets drift apart. Of the libraries that compile Python for CUDA, numba-cuda
is in maintenance mode and lags NumPy's releases. `cupyx.jit` takes no compiler options, so it cannot turn off the fused
multiply-add that changes the bits. Hence the translator, which stays small: it maps syntax, refuses what it does not
know, and leaves types to C++ templates. Errors from either name the Python line.

`source` finds a function's syntax tree, and `lowering` prepares it for both targets. `cpu` then rewrites it for Numba,
and `translate` writes C++ on top of prelude.cuh.
"""
