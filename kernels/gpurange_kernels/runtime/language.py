"""The names a kernel may use. The bodies here are what they mean on the CPU; prelude.cuh has their CUDA twins.

A kernel is a plain function of arrays, scalars and records. It holds one parallel loop, over `pixels`, `cells` or
`blocks`, and may call other plain functions, which are inlined. So that both targets give the same bits:

- Float literals and float constants are float32. Cast an integer before it meets a float.
- Integers are 32-bit on the GPU: write `i64(a) * b` where a product may not fit.
- A variable keeps its first type and lives in the block that first assigns it.
- Indices are never negative, and no two array arguments share memory.
- Memory that another thread may be writing goes through `atomic_*`. Sums across threads are integers.
- There is no trigonometry, exponential or logarithm: the targets' libraries round them differently.
- A wide sum starts with `i64(0)` or `f64(0)`. `/` takes floats, and `//` and `%` take integers and round down.
- A helper returns no array, and a tuple that is indexed by a variable holds one type.
- A parallel loop changes no variable from before it, and its extents come from shapes and scalars.
- Floats are summed across threads only in a fixed order. One write for a whole block goes inside `lanes(1)`.
- No result depends on a float32 denormal, or on casting NaN or an out-of-range float to an integer.
- A `pixels` kernel uses no float64, which is slow on most GPUs. An array has fewer than 2**31 elements.
- As in Python, `min` and `max` keep a NaN in first place and pass over one in any other. Arithmetic between two
  unsigned values is in uint64, as in Numba, so cast before subtracting them.

The translator and the C++ compiler enforce the rules of types and scope. The tests' run on host threads finds a breach
of the others, but only if a workload's data reach it.

Besides the names here, a kernel may use `if`, `while`, `for` over `range`, `break`, `continue`, `return` in helpers,
conditional expressions, tuples, `.shape`, `len`, `abs`, `min`, `max`, and the operators other than `**` and `@`.

To sum over a block, let each thread add its share in `lanes` to a variable that starts at 0, and pass that to
`block_sum`. To sum by label, use `atomic_add` on `scratch`, and after a `barrier()` add each slot to the global table.
Either way a block makes a few global atomics, not one for each pixel.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpurange_kernels.runtime.records import Axes

T = TypeVar("T")
Array = NDArray[Any]
Vector = tuple[float, float, float]

u8: Callable[[Any], int] = np.uint8  # type: ignore[assignment]
i32: Callable[[Any], int] = np.int32  # type: ignore[assignment]
u32: Callable[[Any], int] = np.uint32  # type: ignore[assignment]
i64: Callable[[Any], int] = np.int64  # type: ignore[assignment]
f32: Callable[[Any], float] = np.float32  # type: ignore[assignment]
f64: Callable[[Any], float] = np.float64
sqrt = math.sqrt
INF, NAN = math.inf, math.nan

MARGIN = 8
"""Every image has this border of "no return" (NaN, or 0 for masks and labels), so windows need no clamping."""
Images = Annotated[Array, Axes("frames", "rows", "cols")]
"""A batch of images, each with that margin."""
BLOCK_THREADS = 256
"""A GPU block of this size fits however many registers the compiler uses."""
_ONLY_COMPILED = "atomics work only in compiled code: a kernel or a host stage"


def cells(frames: int, rows: int, cols: int) -> Iterator[tuple[int, int, int]]:
    """One GPU thread an index triple. The CPU vectorises along the last."""
    return itertools.product(range(frames), range(rows), range(cols))


def pixels(images: Array) -> Iterator[tuple[int, int, int]]:
    """`cells` over (frames, rows, cols) images, leaving out their margin."""
    frames, rows, cols = images.shape
    return itertools.product(range(frames), range(MARGIN, rows - MARGIN), range(MARGIN, cols - MARGIN))


def blocks(count: int, threads: int = BLOCK_THREADS) -> range:
    """One GPU block an index. Its threads all run the body, share `scratch`, and split up in `lanes`.

    `threads` is a constant: a multiple of 32, up to 1024.
    """
    return range(count)


def lanes(count: int) -> range:
    """Spread over the threads of a block, in no particular order."""
    return range(count)


def unroll(constants: Iterable[T]) -> Iterable[T]:
    """Repeat the loop's body for each value of a constant expression, before compiling."""
    return constants


def local(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """A thread's own uninitialised array of constant shape. Indexed only by constants, it stays in registers."""
    return np.empty(shape, dtype)


def scratch(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """A block's shared uninitialised array of constant shape."""
    return np.empty(shape, dtype)


def barrier() -> None:
    """Wait for every thread of the block; their writes are then visible."""


# Reductions combine one int32 or int64 from each thread of a block, and give every thread the result. Each is also a
# `barrier`. On the CPU one thread is the whole block.


def block_sum(value: int) -> int:
    return value


def block_min(value: int) -> int:
    return value


def block_max(value: int) -> int:
    return value


def pick(condition: Any, yes: T, no: T) -> T:
    """Select between two values that are both evaluated, which vectorises where a branch would not."""
    return yes if condition else no


def float_bits(value: float) -> int:
    """The int32 with the bits of a float32. For positive values it rises like a logarithm, 2**23 an octave."""
    return np.float32(value).view(np.int32)  # type: ignore[return-value]


# Atomics take an element of an int32 or int64 array, as in `atomic_add(counts[f, label], 1)`, and return its old value.
# Python would pass the element's value, so they have a meaning only in compiled code.


def atomic_add(element: int, value: int) -> int:
    raise TypeError(_ONLY_COMPILED)


def atomic_min(element: int, value: int) -> int:
    raise TypeError(_ONLY_COMPILED)


def atomic_max(element: int, value: int) -> int:
    raise TypeError(_ONLY_COMPILED)


def atomic_swap_if(element: int, expected: int, value: int) -> int:
    raise TypeError(_ONLY_COMPILED)


def atomic_load(element: int) -> int:
    raise TypeError(_ONLY_COMPILED)


def atomic_store(element: int, value: int) -> None:
    raise TypeError(_ONLY_COMPILED)
