"""From a kernel to CUDA C++. This is syntax alone: the templates of prelude.cuh do the typing."""

import ast
import builtins
import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from importlib import resources
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from gpurange_kernels.runtime import language
from gpurange_kernels.runtime.targets.launch_grid import block_threads
from gpurange_kernels.runtime.targets.lowering import lower, parallel_loop
from gpurange_kernels.runtime.targets.source import Unsupported, evaluate

Signature = tuple[tuple[np.dtype, int], ...]
"""Each argument's type and number of axes; a scalar has none."""

_NUMBERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
_TYPES: dict[Any, str] = {np.dtype(name): name for name in _NUMBERS} | {np.dtype(bool): "boolean"}
_BUILTINS: dict[Any, str] = {f: f.__name__ for f in (abs, min, max, math.sqrt, language.pick, language.float_bits)}
_BUILTINS |= {dtype.type: f"cast<{name}>" for dtype, name in _TYPES.items()}
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo", ast.BitAnd: "bit_and", ast.BitOr: "bit_or", ast.BitXor: "bit_xor", ast.LShift: "shift_left",
    ast.RShift: "shift_right", ast.Eq: "equal", ast.NotEq: "unequal", ast.Lt: "less", ast.LtE: "at_most",
    ast.Gt: "greater", ast.GtE: "at_least", ast.USub: "negate", ast.Invert: "invert",
}  # fmt: skip
_FORBIDDEN_INSIDE = {"cells": {"barrier", "lanes", "scratch"}, "lanes": {"barrier", "lanes"}}


def entry_name(kernel: FunctionType) -> str:
    return f"{kernel.__name__}_kernel"


@functools.cache
def translate(kernel: FunctionType, signature: Signature) -> str:
    """A translation unit. Its entry point takes the pointers and scalars, and then the lengths of all axes."""
    functions: dict[FunctionType, _Function] = {}
    top = _Function(kernel, functions, is_kernel=True)
    # Behind a barrier or an atomic, another thread changes what the pointer shows.
    pointer = "*" if top.uses & {"barrier", "atomic"} else "* __restrict__"
    parameters, arguments, axis_count = [], [], 0
    for i, (dtype, axes) in enumerate(signature):
        if dtype not in _TYPES:
            raise TypeError(f"argument {i} of {kernel.__name__} is {dtype}, which kernels do not take")
        lengths = [f"lengths.of[{axis_count + axis}]" for axis in range(axes)]
        parameters.append(f"{_TYPES[dtype]}{pointer if axes else ''} a{i}")
        axis_count += axes
        arguments.append(_array(_TYPES[dtype], f"a{i}", lengths) if axes else f"a{i}")
    parameters.append(f"Lengths<{axis_count}> lengths")
    threads = block_threads(kernel)
    register_limit = f" __launch_bounds__({threads})" if threads > language.BLOCK_THREADS else ""
    return "\n".join(
        [
            resources.files(__package__).joinpath("prelude.cuh").read_text(encoding="utf-8"),
            "namespace gr {",
            *(line for function in sorted(functions.values(), key=lambda f: f.depth) for line in function.lines),
            f'extern "C" __global__ void{register_limit}',
            f"{entry_name(kernel)}({', '.join(parameters)}) {{ {top.name}({', '.join(arguments)}); }}",
            "}\n",
        ]
    )


def _array(element: str, data: str, lengths: Iterable[Any]) -> str:
    lengths = list(map(str, lengths))
    return f"Array<{element}, {len(lengths)}>{{{data}, {{{', '.join(lengths)}}}}}"


def _float32(value: float) -> str:
    single = np.float32(value)
    return f"{float(single).hex()}f" if np.isfinite(single) else f"__int_as_float({single.view(np.int32)})"


def _integer(node: ast.expr) -> int | None:
    """The value of an expression made of integer literals alone."""
    for part in ast.walk(node):
        literal = isinstance(part, ast.Constant) and type(part.value) is int
        if not (literal or isinstance(part, ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop)):
            return None
    value = eval(ast.unparse(node))
    return value if type(value) is int else None


class _Function:
    """One Python function as a C++ template. Variables end in `_` and functions in a number, so no name clashes."""

    def __init__(self, function: FunctionType, functions: dict[FunctionType, "_Function"], is_kernel: bool) -> None:
        self.function, self.functions = function, functions
        self.name = f"{function.__name__}_{len(functions)}"
        functions[function] = self
        self.lines: list[str] = []
        self.uses: set[str] = set()  # of barrier, lanes, scratch and atomic, here or in a helper
        self.depth = 0  # of the calls below it
        self.scopes: list[set[str]] = []
        self.loops: list[str] = []
        self.before_loop: set[str] = set()  # variables that every thread sets up alike
        self.serial = itertools.count()
        self.finished, self.is_kernel = False, is_kernel
        self.define(lower(function))
        self.finished = True

    def refuse(self, node: ast.AST, why: str = "not in the kernel subset") -> NoReturn:
        raise Unsupported(self.function, node, why)

    def emit(self, line: str) -> None:
        self.lines.append("  " * len(self.scopes) + line)

    @contextlib.contextmanager
    def scope(self, head: str, names: Iterable[str] = ()) -> Iterator[None]:
        self.emit(f"{head} {{")
        self.scopes.append(set(names))
        yield
        self.scopes.pop()
        self.emit("}")

    def declared(self, name: str) -> bool:
        return any(name in scope for scope in self.scopes)

    def use(self, node: ast.AST, features: set[str]) -> None:
        for loop in self.loops:
            for feature in features & _FORBIDDEN_INSIDE.get(loop, set()):
                self.refuse(node, f"`{feature}` cannot be inside `{loop}`")
        self.uses |= features

    def define(self, tree: ast.FunctionDef) -> None:
        names = [argument.arg for argument in tree.args.args]
        if ast.unparse(tree.args) != ", ".join(names):
            self.refuse(tree.args.args[0] if names else tree, "parameters are plain and have no defaults")
        if self.is_kernel and not parallel_loop(tree):
            self.refuse(tree.body[-1], "a kernel ends with its one loop over pixels, cells or blocks")
        self.last = tree.body[-1]
        if names:
            self.emit(f"template <{', '.join(f'class T{i}' for i in range(len(names)))}>")
        parameters = ", ".join(f"T{i} {name}_" for i, name in enumerate(names))
        with self.scope(f"DEVICE auto {self.name}({parameters})", names):
            self.statements(tree.body)

    # Statements

    def statements(self, body: list[ast.stmt]) -> None:
        for node in body:
            self.lines.append(f'#line {node.lineno} "{self.function.__module__.replace(".", "/")}.py"')
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case ast.Expr(ast.Call(ast.Name("barrier"), [])):
                self.use(node, {"barrier"})
                self.emit("BARRIER();")
            case ast.Expr(value):
                self.only_in_loop(node)
                self.emit(f"{self.value(value)};")
            case ast.Assign([target], value):
                self.assign(target, self.value(value))
            case ast.Assign(targets, value):
                shared = self.temporary(self.value(value))
                for target in targets:
                    self.assign(target, shared)
            case ast.AugAssign(ast.Subscript(array, index), op, value):
                self.only_in_loop(node)
                element = self.temporary(self.address(array, index))
                self.emit(f"store({element}, {self.operator(node, op)}(*{element}, {self.value(value)}));")
            case ast.AugAssign(target, op, value):
                self.assign(target, f"{self.operator(node, op)}({self.values([target, value])})")
            case ast.If(test, body, otherwise):
                with self.scope(f"if ({self.condition(test)})"):
                    self.statements(body)
                if otherwise:
                    with self.scope("else"):
                        self.statements(otherwise)
            case ast.While(test, body, []):
                self.loop("while", f"while ({self.condition(test)})", [], body)
            case ast.For(target, ast.Call(ast.Name(kind), bounds, []), body, []):
                self.for_loop(node, kind, target, bounds, body)
            case ast.Break() if self.loops[-1] in ("cells", "blocks", "lanes"):
                self.refuse(node, "a parallel loop cannot be left early")
            case ast.Break() | ast.Continue():
                self.emit(f"{ast.unparse(node)};")
            case ast.Return() if self.is_kernel or "lanes" in self.loops:
                self.refuse(node, "a parallel loop cannot be left early")
            case ast.Return(None):
                self.emit("return;")
            case ast.Return(ast.expr() as value):
                self.emit(f"return result({self.value(value)});")
            case _:
                self.refuse(node)

    def only_in_loop(self, node: ast.AST) -> None:
        if self.is_kernel and not self.before_loop:
            self.refuse(node, "before its loop, a kernel only sets variables")

    def for_loop(self, node: ast.For, kind: str, target: ast.expr, bounds: list[ast.expr], body: Any) -> None:
        if kind in ("cells", "blocks") and self.is_kernel and node is self.last:
            self.before_loop = set(self.scopes[0])
            if kind == "cells" and self.uses:
                self.refuse(node.iter, f"`{min(self.uses)}` cannot go with `cells`")
        elif kind == "lanes":
            self.use(node, {"lanes"})
        elif kind != "range":
            self.refuse(node.iter, "loops are over range, unroll or lanes, and a kernel's last over pixels or the like")
        if kind == "cells":
            axes = [f"{axis}({self.value(n)})" for axis, n in zip(("frames", "rows", "cols"), bounds, strict=True)]
        else:
            axes = [f"{kind}({self.values(bounds[:1] if kind == 'blocks' else bounds)})"]
        indices = getattr(target, "elts", [target])
        if len(indices) != len(axes) or not all(isinstance(index, ast.Name) for index in indices):
            self.refuse(target)
        names = [f"unused{next(self.serial)}" if index.id == "_" else index.id for index in indices]
        if any(map(self.declared, names)):
            self.refuse(target, "the loop variable is already in use")
        self.loop(kind, " ".join(f"for (auto {n}_ : {axis})" for n, axis in zip(names, axes, strict=True)), names, body)

    def loop(self, kind: str, head: str, names: list[str], body: list[ast.stmt]) -> None:
        self.loops.append(kind)
        with self.scope(head, names):
            self.statements(body)
        self.loops.pop()

    def allocate(self, node: ast.expr, kind: str, shape: tuple[int, ...], dtype: ast.expr) -> str:
        self.use(node, {kind} - {"local"})
        element, storage = _TYPES[np.dtype(evaluate(self.function, dtype))], f"t{next(self.serial)}"
        self.emit(f"{kind.upper()}({element}, {storage}, {math.prod(shape)});")
        return _array(element, storage, shape)

    def temporary(self, value: str) -> str:
        name = f"t{next(self.serial)}"
        self.emit(f"const auto {name} = {value};")
        return name

    def assign(self, target: ast.expr, value: str) -> None:
        match target:
            case ast.Tuple(items):
                whole = self.temporary(f"unpack<{len(items)}>({value})")
                for i, item in enumerate(items):
                    self.assign(item, f"item<{i}>({whole})")
            case ast.Subscript(array, index):
                self.only_in_loop(target)
                self.emit(f"store({self.address(array, index)}, {value});")
            case ast.Name("_"):
                self.emit(f"(void){value};")
            case ast.Name(name) if name in self.before_loop:
                self.refuse(target, "threads share no variables: this one was set before the parallel loop")
            case ast.Name(name) if self.declared(name):
                self.emit(f"assign({name}_, {value});")
            case ast.Name(name):
                self.scopes[-1].add(name)
                self.emit(f"auto {name}_ = {value};")
            case _:
                self.refuse(target)

    # Expressions

    def values(self, nodes: Iterable[ast.expr]) -> str:
        return ", ".join(map(self.value, nodes))

    def value(self, node: ast.expr) -> str:
        if (number := _integer(node)) is not None:
            return f"int{32 if -(2**31) <= number < 2**31 else 64}({number})"
        match node:
            case ast.Constant(bool(truth)):
                return str(truth).lower()
            case ast.Constant(float(real)):
                return _float32(real)
            case ast.Name(name) if self.declared(name):
                return f"{name}_"
            case ast.Name(name) if name in self.function.__code__.co_varnames:
                self.refuse(node, "used outside the block that first assigned it")
            case ast.Name(name) if isinstance(constants := self.function.__globals__.get(name), tuple):
                return self.integer_tuple(node, constants)
            case ast.Tuple(items):
                return f"tuple({self.values(items)})"
            case ast.Attribute(array, "shape"):
                return f"shape({self.value(array)})"
            case ast.Subscript(whole, index) if (number := _integer(index)) is not None:
                return f"item<{number}>({self.value(whole)})"
            case ast.Subscript(array, index):
                return f"load({self.subscript(array, index)})"
            case ast.UnaryOp(ast.Not(), operand):
                return f"(!{self.condition(operand)})"
            case ast.UnaryOp(op, operand):
                return f"{self.operator(node, op)}({self.value(operand)})"
            case ast.BinOp(left, op, right):
                return f"{self.operator(node, op)}({self.values([left, right])})"
            case ast.Compare(first, ops, rest) if not any(
                isinstance(part, ast.Call) for middle in rest[:-1] for part in ast.walk(middle)
            ):
                links = zip(ops, itertools.pairwise([first, *rest]), strict=True)
                return _joined(ast.And(), (f"{self.operator(node, op)}({self.values(pair)})" for op, pair in links))
            case ast.BoolOp(op, operands):
                return _joined(op, (f"logical({self.value(operand)})" for operand in operands))
            case ast.IfExp(test, yes, no):
                branches = ", ".join(f"[&] {{ return {self.value(branch)}; }}" for branch in (yes, no))
                return f"choose({self.condition(test)}, {branches})"
            case ast.Call(ast.Name("local" | "scratch" as kind), [shape, dtype]):
                return self.allocate(node, kind, ast.literal_eval(shape), dtype)
            case ast.Call(callee, arguments, []):
                return self.call(node, self.resolve(callee), arguments)
        return self.refuse(node)

    def condition(self, node: ast.expr) -> str:
        return _joined(node.op, map(self.condition, node.values)) if isinstance(node, ast.BoolOp) else self.value(node)

    def operator(self, node: ast.AST, op: ast.AST) -> str:
        return _OPERATORS.get(type(op)) or self.refuse(node)

    def subscript(self, whole: ast.expr, index: ast.expr) -> str:
        return self.values([whole, *getattr(index, "elts", [index])])

    def address(self, array: ast.expr, index: ast.expr) -> str:
        return f"address({self.subscript(array, index)})"

    def integer_tuple(self, node: ast.expr, constant: Any) -> str:
        if isinstance(constant, tuple):
            return f"tuple({', '.join(self.integer_tuple(node, item) for item in constant)})"
        if not isinstance(constant, int):  # Numba would read a float here as a float64
            self.refuse(node, "a constant tuple holds integers; loop over others with unroll")
        return self.value(ast.Constant(constant))

    def resolve(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name not in self.function.__code__.co_varnames:
                return self.function.__globals__.get(name, getattr(builtins, name, None))
            case ast.Attribute(module, name):
                return getattr(self.resolve(module), name, None)
        return self.refuse(node)

    def call(self, node: ast.expr, callee: Any, arguments: list[ast.expr]) -> str:
        if callee in _BUILTINS:
            return f"{_BUILTINS[callee]}({self.values(arguments)})"
        if callee in (language.block_sum, language.block_min, language.block_max):
            self.only_in_loop(node)
            self.use(node, {"barrier"})
            return f"{callee.__name__}({self.values(arguments)})"
        if callee is len:
            return f"item<0>(shape({self.values(arguments)}))"
        if not isinstance(callee, FunctionType):
            self.refuse(node)
        if callee.__module__ == language.__name__:
            if not callee.__name__.startswith("atomic_"):
                self.refuse(node, f"`{callee.__name__}` cannot be used here")
            self.only_in_loop(node)
            self.use(node, {"atomic"})
            element, *values = arguments
            if not isinstance(element, ast.Subscript):
                self.refuse(node, "an atomic takes one element of an array")
            address = self.address(element.value, element.slice)
            return f"{callee.__name__}({', '.join([address, *map(self.value, values)])})"
        helper = self.functions.get(callee) or _Function(callee, self.functions, is_kernel=False)
        if not helper.finished:
            self.refuse(node, "a helper cannot call itself")
        self.use(node, helper.uses)
        self.depth = max(self.depth, helper.depth + 1)
        return f"{helper.name}({self.values(arguments)})"


def _joined(op: ast.boolop, operands: Iterable[str]) -> str:
    return f"({(' && ' if isinstance(op, ast.And) else ' || ').join(operands)})"
