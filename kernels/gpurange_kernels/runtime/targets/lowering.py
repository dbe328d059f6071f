"""The front end that both targets share: it lowers records, folds constants and unrolls loops."""

import ast
import copy
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from gpurange_kernels.runtime import language
from gpurange_kernels.runtime.targets.record_lowering import Leaf, leaves, lower_for_kernel
from gpurange_kernels.runtime.targets.source import Unsupported, evaluate, parse, syntax_tree


def parallel_loop(tree: ast.FunctionDef) -> str | None:
    """Which loop a function ends in: "pixels", "cells" or "blocks" for a kernel, None for a helper."""
    match tree.body[-1]:
        case ast.For(iter=ast.Call(ast.Name("pixels" | "cells" | "blocks" as name))):
            return name
    return None


def lower(function: FunctionType) -> ast.FunctionDef:
    """The function without annotations, records, named constants, `unroll` and `pixels`.

    Every float constant left in the tree stands for a float32, and the shape of a `local` or `scratch` array is a
    constant tuple.
    """
    tree = lower_for_kernel(function, is_entry=parallel_loop(syntax_tree(function)) is not None)
    return ast.fix_missing_locations(_Lowering(function, {}).visit(ast.fix_missing_locations(tree)))


@functools.cache
def launch_parameters(kernel: FunctionType) -> list[Leaf]:
    """The arrays and scalars that a build of the kernel takes, in order."""
    used = {argument.arg for argument in lower_for_kernel(kernel, is_entry=True).args.args}
    return [leaf for leaf in leaves(kernel) if leaf.name in used]


@functools.cache
def flattener(kernel: FunctionType) -> Callable[..., list[Any]]:
    """From the kernel's arguments to its `launch_parameters`."""
    paths = ", ".join(leaf.path for leaf in launch_parameters(kernel))
    return eval(f"lambda {', '.join(inspect.signature(kernel).parameters)}: [{paths}]")


class _Lowering(ast.NodeTransformer):
    def __init__(self, function: FunctionType, unrolled: dict[str, Any]) -> None:
        self.function, self.unrolled = function, unrolled

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.unrolled:
            value = self.unrolled[node.id]
        elif node.id in self.function.__code__.co_varnames:
            return node
        else:
            value = self.function.__globals__.get(node.id)
        if isinstance(value, np.generic):
            value = value.item()
        return ast.copy_location(ast.Constant(value), node) if isinstance(value, int | float) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("local" | "scratch"), [shape, _]):
                node.args[0] = ast.Constant(tuple(np.atleast_1d(evaluate(self.function, shape)).tolist()))  # type: ignore[arg-type]
        return node

    def visit_For(self, node: ast.For) -> ast.AST | list[ast.stmt]:
        match node:
            case ast.For(target, ast.Call(ast.Name("unroll"), [constants])):
                return self._unroll(target, evaluate(self.function, self.visit(constants)), node.body)
            case ast.For(ast.Tuple([_, ast.Name(y), ast.Name(x)]), ast.Call(ast.Name("pixels"), [whole])):
                images = ast.unparse(whole)
                inner = ", ".join(f"{images}.shape[{axis}] - {2 * language.MARGIN}" for axis in (1, 2))
                head = (
                    f"for {ast.unparse(node.target.elts[0])}, {y}_inner, {x}_inner in cells({images}.shape[0], {inner})"  # type: ignore[attr-defined]
                )
                shift = f"{y}, {x} = {y}_inner + {language.MARGIN}, {x}_inner + {language.MARGIN}"
                loop: Any = ast.increment_lineno(parse(f"{head}: {shift}")[0], node.lineno - 1)
                loop.body += node.body
                return self.generic_visit(loop)
        return self.generic_visit(node)

    def _unroll(self, target: ast.expr, values: Any, body: list[ast.stmt]) -> list[ast.stmt]:
        statements = []
        for value in values:
            bound = _Lowering(self.function, self.unrolled | _bind(target, value))
            repeat = ast.Module(copy.deepcopy(body), [])
            bound.generic_visit(repeat)
            statements += repeat.body
        for jump in _loop_exits(body):
            raise Unsupported(self.function, jump, "an unrolled loop cannot be left early")
        return statements


def _bind(target: ast.expr, value: Any) -> dict[str, Any]:
    if isinstance(target, ast.Tuple):
        return {k: v for item, part in zip(target.elts, value, strict=True) for k, v in _bind(item, part).items()}
    return {ast.unparse(target): value}


def _loop_exits(body: list[ast.stmt]) -> list[ast.stmt]:
    exits: list[ast.stmt] = [node for node in body if isinstance(node, ast.Break | ast.Continue)]
    return exits + [jump for node in body if isinstance(node, ast.If) for jump in _loop_exits(node.body + node.orelse)]
