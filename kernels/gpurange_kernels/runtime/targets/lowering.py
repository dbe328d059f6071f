"""The front end that both targets share: a kernel's syntax tree with constants folded and loops unrolled."""

import ast
import copy
import functools
import linecache
from types import FunctionType
from typing import Any

import numpy as np

from gpurange_kernels.runtime import language


class Unsupported(SyntaxError):
    """The kernel uses Python outside the subset."""

    def __init__(self, function: FunctionType, node: ast.AST, why: str = "not in the kernel subset") -> None:
        super().__init__(why, (function.__code__.co_filename, getattr(node, "lineno", 0), 0, ast.unparse(node)))


@functools.cache
def _definitions(filename: str) -> dict[str, ast.FunctionDef]:
    module = ast.parse("".join(linecache.getlines(filename)), filename)
    return {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}


def lower(function: FunctionType) -> ast.FunctionDef:
    """The function without annotations, named constants, `unroll` and `pixels`.

    Every float constant left in the tree stands for a float32, and the shape of a `local` or `scratch` array is a
    constant tuple.
    """
    tree = copy.deepcopy(_definitions(function.__code__.co_filename)[function.__name__])
    tree.returns, tree.decorator_list = None, []
    for argument in tree.args.args:
        argument.annotation = None
    return ast.fix_missing_locations(_Lowering(function, {}).visit(tree))


def evaluate(function: FunctionType, node: ast.expr) -> Any:
    """The value of an expression that uses only the globals of `function`."""
    expression = ast.fix_missing_locations(ast.Expression(node))
    try:
        return eval(compile(expression, function.__code__.co_filename, "eval"), function.__globals__)
    except NameError:
        raise Unsupported(function, node, "this must be a constant") from None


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
            case ast.For(ast.Tuple([_, ast.Name(y), ast.Name(x)]), ast.Call(ast.Name("pixels"), [ast.Name(images)])):
                inner = ", ".join(f"{images}.shape[{axis}] - {2 * language.MARGIN}" for axis in (1, 2))
                head = (
                    f"for {ast.unparse(node.target.elts[0])}, {y}_inner, {x}_inner in cells({images}.shape[0], {inner})"  # type: ignore[attr-defined]
                )
                shift = f"{y}, {x} = {y}_inner + {language.MARGIN}, {x}_inner + {language.MARGIN}"
                loop: Any = ast.increment_lineno(ast.parse(f"{head}: {shift}").body[0], node.lineno - 1)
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
