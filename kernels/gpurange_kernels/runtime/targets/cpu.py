"""The CPU target: Numba builds of kernels and of host functions, cached on disk."""

import ast
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from gpurange_kernels.runtime import language
from gpurange_kernels.runtime.log import announce_compiling
from gpurange_kernels.runtime.targets import cpu_atomics, lowering, source
from gpurange_kernels.runtime.targets.cpu_cache import BuildCache
from gpurange_kernels.runtime.targets.cpu_compiler import EntryPoint, Helper
from gpurange_kernels.runtime.targets.cpu_indexing import element, pointer_to
from gpurange_kernels.runtime.targets.record_lowering import lower_for_host

_entry_points: dict[FunctionType, EntryPoint] = {}


@functools.cache
def build_kernel(kernel: FunctionType) -> Callable[..., None]:
    # Lowering a kernel takes longer than loading its build, so it waits until the cache has none.
    parameters = ", ".join(leaf.name for leaf in lowering.launch_parameters(kernel))
    declaration = source.defined(source.parse(f"def {kernel.__name__}({parameters}): ...")[0], {}, kernel)
    # Kernels allocate nothing, and reference counting would keep their loops from vectorising.
    return _entry_point(
        kernel, declaration, lambda: _link(_for_kernels(kernel), _kernel_helper), no_alias=True, _nrt=False
    )


@functools.cache
def build_host(function: FunctionType) -> Callable[..., Any]:
    return _entry_point(function, function, lambda: _link(_for_host(function), _host_helper), no_alias=False)


def _entry_point(
    original: FunctionType, declaration: FunctionType, rewritten: Callable[[], FunctionType], **options: bool
) -> Any:
    def to_compile() -> FunctionType:
        announce_compiling(original.__name__, "CPU")
        return rewritten()

    # Of two threads that ask at once, both get the first's, and so only one compiles.
    return _entry_points.setdefault(original, EntryPoint(declaration, BuildCache(original), to_compile, **options))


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
    return Helper(plain, _nrt=not hasattr(function, "borrowing"))


@functools.cache
def _kernel_helper(function: FunctionType) -> Any:
    if function is language.float_bits:
        return _float_bits
    plain = cpu_atomics.BODIES.get(function) or _link(_for_kernels(function), _kernel_helper)
    return Helper(plain, forceinline=True, _nrt=False)


def _for_host(function: FunctionType) -> FunctionType:
    """A copy of a host function with its tables of records lowered."""
    tree, constructors = lower_for_host(function)
    return _copy(function, cpu_atomics.with_pointers_passed(tree), function.__globals__ | constructors, "host")


def _for_kernels(function: FunctionType) -> FunctionType:
    """A copy of a kernel or its helper in the Python that Numba vectorises."""
    namespace = dict(function.__globals__)
    tree = cpu_atomics.with_pointers_passed(lowering.lower(function))
    return _copy(function, _ForNumba(function, namespace).visit(tree), namespace, "kernel")


def _copy(function: FunctionType, tree: ast.FunctionDef, namespace: dict[str, Any], kind: str) -> FunctionType:
    namespace["_element"] = element
    copy = source.defined(tree, namespace, function)
    # Numba names machine code after this, and builds from several runs meet in one process.
    copy.__qualname__ = f"{function.__name__}_{kind}_{source.fingerprint(function)}"
    return copy


class _ForNumba(ast.NodeTransformer):
    def __init__(self, function: FunctionType, namespace: dict[str, Any]) -> None:
        self.function, self.namespace = function, namespace

    def named(self, value: Any) -> str:
        """A new global that holds the value."""
        name = f"_constant_{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return ast.Name(self.named(np.float32(node.value)), ast.Load()) if isinstance(node.value, float) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.slice, ast.Constant):  # perhaps of a tuple of mixed types
            return node
        return ast.copy_location(ast.Attribute(pointer_to(node), "value", node.ctx), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("local" | "scratch"), [ast.Constant(shape), dtype]):
                return _call(self.named(_stack_array(shape, source.evaluate(self.function, dtype))))
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.For(ast.Tuple(indices), ast.Call(ast.Name("cells"), extents)):
                body = node.body
                for index, extent in zip(indices[::-1], extents[::-1], strict=True):
                    body = [ast.copy_location(ast.For(index, _call("range", extent), body, []), node)]
                return body[0]
            case ast.For(_, ast.Call(ast.Name("blocks" | "lanes"), [count, *_])):
                node.iter = _call("range", count)
        return node


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])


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
