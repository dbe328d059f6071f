"""The CUDA grid that covers a kernel's one parallel loop."""

import ast
import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from gpurange_kernels.runtime.targets.lowering import lower
from gpurange_kernels.runtime.targets.source import Unsupported, defined

Triple = tuple[int, int, int]
_BLOCK_THREADS = 256  # a block of this size fits however many registers the compiler uses
_WARP, _MOST_BLOCKS_YZ, _MOST_THREADS_Z = 32, 65535, 64


def geometry(kernel: FunctionType, arguments: Sequence[Any]) -> tuple[Triple, Triple] | None:
    """The grid and the block of a launch; None when there is nothing to do."""
    return _cover(*map(int, _extents(kernel)(*arguments)))


@functools.lru_cache(maxsize=1024)
def _cover(*extents: int) -> tuple[Triple, Triple] | None:
    if min(extents) <= 0:
        return None
    if len(extents) == 1:
        return (extents[0], 1, 1), (_BLOCK_THREADS, 1, 1)
    frames, rows, cols = extents
    # A warp wide where the image allows; threads that one axis cannot use go to the others.
    y = _threads(rows, _BLOCK_THREADS // _threads(cols, _WARP))
    x = _threads(cols, _BLOCK_THREADS // y)
    z = _threads(frames, min(_BLOCK_THREADS // (x * y), _MOST_THREADS_Z))
    return (-(-cols // x), min(-(-rows // y), _MOST_BLOCKS_YZ), min(-(-frames // z), _MOST_BLOCKS_YZ)), (x, y, z)


def _threads(extent: int, most: int) -> int:
    return min(1 << (extent - 1).bit_length(), most)


@functools.cache
def _extents(kernel: FunctionType) -> Callable[..., tuple[Any, ...]]:
    """The kernel cut down to the statements that its loop's extents depend on, returning those."""
    tree: Any = lower(kernel)
    extents = ast.Tuple(tree.body[-1].iter.args, ast.Load())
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
