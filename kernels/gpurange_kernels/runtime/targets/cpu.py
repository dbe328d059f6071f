"""The CPU target: Numba builds of kernels and of host functions, cached on disk."""

import ast
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from gpurange_kernels.runtime import language
from gpurange_kernels.runtime.log import announce_compiling
from gpurange_kernels.runtime.targets import cpu_atomics, lowering, source
from gpurange_kernels.runtime.targets.cpu_cache import BuildCache
from gpurange_kernels.runtime.targets.record_lowering import lower_for_host

_HELPER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


@functools.cache
def build_kernel(kernel: FunctionType) -> Callable[..., None]:
    # Kernels allocate nothing, and reference counting would keep their loops from vectorising.
    return _entry_point(_for_kernels(kernel), kernel, _kernel_helper, no_alias=True, _nrt=False)


@functools.cache
def build_host(function: FunctionType) -> Callable[..., Any]:
    return _entry_point(_for_host(function), function, _host_helper, no_alias=False)


def _entry_point(
    copy: FunctionType, original: FunctionType, helper: Callable[[Any], Any], no_alias: bool, **options: bool
) -> Any:
    class OnCacheMiss(Compiler):
        def define_pipelines(self) -> Any:
            announce_compiling(original.__name__, "CPU")
            _link(copy, helper)
            self.state.flags.noalias = no_alias
            return super().define_pipelines()

    build = numba.njit(
        copy, nogil=True, error_model="numpy", no_cfunc_wrapper=True, pipeline_class=OnCacheMiss, **options
    )
    build._cache = BuildCache(original)
    return build


def _link(copy: FunctionType, helper: Callable[[Any], Any]) -> FunctionType:
    """Make a rewritten function call compiled copies of its helpers. It has globals of its own."""
    codes = [copy.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if hasattr(constant, "co_names")]
        for name in code.co_names:
            if isinstance(value := copy.__globals__.get(name), FunctionType) and value is not copy:
                copy.__globals__[name] = helper(value)
    return copy


@functools.cache
def _host_helper(function: FunctionType) -> Any:
    plain = cpu_atomics.BODIES.get(function) or _link(_for_host(function), _host_helper)
    return numba.njit(plain, _nrt=not hasattr(function, "borrowing"), **_HELPER)


@functools.cache
def _kernel_helper(function: FunctionType) -> Any:
    if function is language.float_bits:
        return _float_bits
    plain = cpu_atomics.BODIES.get(function) or _link(_for_kernels(function), _kernel_helper)
    return numba.njit(plain, forceinline=True, _nrt=False, **_HELPER)


def _for_host(function: FunctionType) -> FunctionType:
    """A copy of a host function with its tables of records lowered."""
    tree, constructors = lower_for_host(function)
    return _copy(function, tree, function.__globals__ | constructors, "host")


def _for_kernels(function: FunctionType) -> FunctionType:
    """A copy of a kernel or its helper in the Python that Numba vectorises."""
    namespace = function.__globals__ | {"_f32": np.float32, "_unsigned": np.uintp}
    return _copy(function, _ForNumba(function, namespace).visit(lowering.lower(function)), namespace, "kernel")


def _copy(function: FunctionType, tree: ast.FunctionDef, namespace: dict[str, Any], kind: str) -> FunctionType:
    copy = source.defined(cpu_atomics.with_indices_passed(tree), namespace, function)
    # Numba names machine code after this, and builds from several runs meet in one process.
    copy.__qualname__ = f"{function.__name__}_{kind}_{source.fingerprint(function)}"
    return copy


class _ForNumba(ast.NodeTransformer):
    def __init__(self, function: FunctionType, namespace: dict[str, Any]) -> None:
        self.function, self.namespace = function, namespace

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _call("_f32", node) if isinstance(node.value, float) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        """Unsigned indices spare Numba its test for negative ones, which turns loads into gathers."""
        self.generic_visit(node)
        node.slice = _unsigned(node.slice)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("local" | "scratch"), [ast.Constant(shape), dtype]):
                name = f"_stack_{len(self.namespace)}"
                self.namespace[name] = _stack_array(shape, source.evaluate(self.function, dtype))
                return _call(name)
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
