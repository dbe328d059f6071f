"""The CPU target: Numba builds of kernels and of host functions, cached on disk."""

import ast
import functools
import hashlib
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from gpurange_kernels.runtime import language
from gpurange_kernels.runtime.targets import lowering

_log = logging.getLogger("gpurange")
_HELPER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@functools.cache
def build_kernel(kernel: FunctionType) -> Callable[..., None]:
    # Kernels allocate nothing, and reference counting would keep their loops from vectorising.
    return _entry_point(_rewritten(kernel), kernel, no_alias=True, _nrt=False)


@functools.cache
def build_host(function: FunctionType) -> Callable[..., Any]:
    return _entry_point(_relinked(function), function, no_alias=False)


def _entry_point(copy: FunctionType, original: FunctionType, no_alias: bool, **options: bool) -> Any:
    class Announcing(Compiler):
        def define_pipelines(self) -> Any:  # reached only when the cache has no build
            _log.warning("gpurange: compiling %s for the CPU (first use only)", original.__name__)
            self.state.flags.noalias = no_alias
            return super().define_pipelines()

    # Numba names its cache file after this, and by itself would miss a change in another module.
    copy.__qualname__ = f"{original.__name__}_{_fingerprint(original)}"
    build = functools.partial(
        numba.njit, copy, nogil=True, error_model="numpy", no_cfunc_wrapper=True, pipeline_class=Announcing, **options
    )
    try:
        return build(cache=True)
    except RuntimeError:  # nowhere to write a cache
        return build()


def _globals_used(function: FunctionType) -> Iterator[tuple[str, Any]]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield from ((name, function.__globals__[name]) for name in code.co_names if name in function.__globals__)


@functools.cache
def _file_digest(filename: str) -> bytes:
    return hashlib.sha256(Path(filename).read_bytes()).digest()


@functools.cache
def _fingerprint(function: FunctionType) -> str:
    digest = hashlib.sha256(b"".join(map(_file_digest, (function.__code__.co_filename, __file__, lowering.__file__))))
    for _, value in _globals_used(function):
        if isinstance(value, FunctionType):
            digest.update(_fingerprint(value).encode())
        elif isinstance(value, int | float | tuple | np.generic | np.ndarray | np.dtype):
            digest.update(repr(value).encode())
    return digest.hexdigest()[:12]


def _relinked(function: FunctionType) -> FunctionType:
    """A copy of a host function that calls compiled copies of its helpers."""
    helpers = {name: _host_helper(value) for name, value in _globals_used(function) if isinstance(value, FunctionType)}
    return FunctionType(function.__code__, function.__globals__ | helpers, function.__name__, function.__defaults__)


@functools.cache
def _host_helper(function: FunctionType) -> Any:
    return numba.njit(_relinked(function), _nrt=not hasattr(function, "borrowing"), **_HELPER)


def _rewritten(function: FunctionType) -> FunctionType:
    """A copy of a kernel function in the Python that Numba vectorises."""
    namespace = function.__globals__ | {"_f32": np.float32, "_unsigned": np.uintp}
    tree = _ForNumba(function, namespace).visit(lowering.lower(function))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            helper = function.__globals__.get(node.func.id)
            if isinstance(helper, FunctionType):
                namespace[node.func.id] = _kernel_helper(helper)
    exec(compile(ast.fix_missing_locations(ast.Module([tree], [])), function.__code__.co_filename, "exec"), namespace)
    return cast(FunctionType, namespace[function.__name__])


@functools.cache
def _kernel_helper(function: FunctionType) -> Any:
    if function is language.float_bits:
        return _float_bits
    return numba.njit(_rewritten(function), forceinline=True, _nrt=False, **_HELPER)


class _ForNumba(ast.NodeTransformer):
    def __init__(self, function: FunctionType, namespace: dict[str, Any]) -> None:
        self.function, self.namespace = function, namespace

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _call("_f32", node) if isinstance(node.value, float) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        """Unsigned indices spare Numba its test for negative ones, which turns loads into gathers."""
        self.generic_visit(node)
        if self.function.__module__ != language.__name__:
            node.slice = _unsigned(node.slice)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("local" | "scratch"), [ast.Constant(shape), dtype]):
                name = f"_stack_{len(self.namespace)}"
                self.namespace[name] = _stack_array(shape, lowering.evaluate(self.function, dtype))
                return _call(name)
            case ast.Call(ast.Name(name), [_, index, *_]) if name.startswith("atomic_"):
                node.args[1] = _unsigned(index)
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.For(ast.Tuple(indices), ast.Call(ast.Name("cells"), extents)):
                body = node.body
                for index, extent in zip(indices[::-1], extents[::-1], strict=True):
                    body = [ast.copy_location(ast.For(index, _call("range", extent), body, []), node)]
                return body[0]
            case ast.For(_, ast.Call(ast.Name("blocks" | "lanes"), extents)):
                node.iter = _call("range", *extents)
        return node


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


def _unsigned(index: ast.expr) -> ast.expr:
    if isinstance(index, ast.Tuple):
        return ast.Tuple([_unsigned(item) for item in index.elts], ast.Load())
    return index if isinstance(index, ast.Constant) else _call("_unsigned", index)


@intrinsic
def _float_bits(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(numba.int32))

    return numba.int32(numba.float32), generate


@functools.cache
def _stack_array(shape: tuple[int, ...], dtype: Any) -> Any:
    kind = numba.types.Array(numba.from_dtype(np.dtype(dtype)), len(shape), "C")
    model = np.empty(shape, dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=model.size)
        lengths, strides = ([context.get_constant(numba.intp, n) for n in row] for row in (shape, model.strides))
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=model.itemsize, meminfo=None)
        return array._getvalue()

    return intrinsic(lambda typing_context: (kind(), generate))
