"""The CUDA grid that covers a kernel's one parallel loop."""

import ast
import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from gpurange_kernels.runtime.language import BLOCK_THREADS
from gpurange_kernels.runtime.targets.lowering import lower
from gpurange_kernels.runtime.targets.source import Unsupported, defined, evaluate

Triple = tuple[int, int, int]
_WARP, _MOST_THREADS, _MOST_BLOCKS_YZ, _MOST_THREADS_Z = 32, 1024, 65535, 64


def geometry(kernel: FunctionType, extents: Sequence[Any]) -> tuple[Triple, Triple] | None:
    """The grid and the block of a launch with these `loop_extents`; None when there is nothing to do."""
    if min(extents) <= 0:
        return None
    if len(extents) == 1:
        return (int(extents[0]), 1, 1), (block_threads(kernel), 1, 1)
    return _cover(*map(int, extents))


@functools.cache
def block_threads(kernel: FunctionType) -> int:
    loop: Any = lower(kernel).body[-1]
    match loop.iter:
        case ast.Call(ast.Name("blocks"), [_, constant]):
            threads = evaluate(kernel, constant)
            if threads not in range(_WARP, _MOST_THREADS + 1, _WARP):
                raise Unsupported(kernel, loop.iter, f"threads are a multiple of {_WARP}, up to {_MOST_THREADS}")
            return threads
    return BLOCK_THREADS


@functools.lru_cache(maxsize=1024)
def _cover(*extents: int) -> tuple[Triple, Triple]:
    frames, rows, cols = extents
    # A warp wide where the image allows; threads that one axis cannot use go to the others.
    y = _threads(rows, BLOCK_THREADS // _threads(cols, _WARP))
    x = _threads(cols, BLOCK_THREADS // y)
    z = _threads(frames, min(BLOCK_THREADS // (x * y), _MOST_THREADS_Z))
    return (-(-cols // x), min(-(-rows // y), _MOST_BLOCKS_YZ), min(-(-frames // z), _MOST_BLOCKS_YZ)), (x, y, z)


def _threads(extent: int, most: int) -> int:
    return min(1 << (extent - 1).bit_length(), most)


@functools.cache
def loop_extents(kernel: FunctionType) -> Callable[..., tuple[Any, ...]]:
    """The kernel cut down to the statements that its loop's extents depend on, returning those."""
    tree: Any = lower(kernel)
    loop = tree.body[-1].iter
    extents = ast.Tuple(loop.args[:1] if loop.func.id == "blocks" else loop.args, ast.Load())
    kept: list[ast.stmt] = [ast.copy_location(ast.Return(extents), tree.body[-1])]
    for statement in reversed(tree.body[:-1]):
        if _names([statement], ast.Store) & _names(kept, ast.Load):
            kept.insert(0, statement)
    tree.body = kept
    parameters = {argument.arg for argument in tree.args.args}
    for node in ast.walk(tree):
        if isinstance(node, ast.Subscript) and ast.unparse(node.value) in parameters:
            raise Unsupported(kernel, node, "extents come from shapes and scalars, which the host knows")
    return defined(tree, dict(kernel.__globals__), kernel)


def _names(statements: list[ast.stmt], use: type) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, use)}
