"""A function's source: its syntax tree, and a digest of all that its machine code depends on."""

import ast
import functools
import hashlib
import linecache
import re
import threading
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, cast, get_args

import numpy as np

from gpurange_kernels.runtime import records

_parsing = threading.Lock()


class Unsupported(SyntaxError):
    """The function uses Python outside the subset."""

    def __init__(self, function: FunctionType, node: ast.AST, why: str = "not in the kernel subset") -> None:
        super().__init__(why, (function.__code__.co_filename, getattr(node, "lineno", 0), 0, ast.unparse(node)))


def parse(text: str) -> list[ast.stmt]:
    """The statements of a text, for one thread at a time: Python 3.11's `ast.parse` can fail in two at once."""
    with _parsing:
        return ast.parse(text).body


@functools.cache
def _definitions(filename: str) -> dict[str, tuple[int, str]]:
    """The first line and the text of each top-level function."""
    lines = linecache.getlines(filename)
    functions = (node for node in parse("".join(lines)) if isinstance(node, ast.FunctionDef))
    return {node.name: (node.lineno, "".join(lines[node.lineno - 1 : node.end_lineno])) for node in functions}


def _definition(function: FunctionType) -> tuple[int, str]:
    return _definitions(function.__code__.co_filename)[function.__name__]


def syntax_tree(function: FunctionType) -> ast.FunctionDef:
    """A new tree each time, without decorators, and with the file's line numbers."""
    first_line, text = _definition(function)
    return cast(ast.FunctionDef, parse("\n" * (first_line - 1) + text)[0])


def evaluate(function: FunctionType, node: ast.expr) -> Any:
    """The value of an expression that uses only the globals of `function`."""
    expression = ast.fix_missing_locations(ast.Expression(node))
    try:
        return eval(compile(expression, function.__code__.co_filename, "eval"), function.__globals__)
    except NameError:
        raise Unsupported(function, node, "this must be a constant") from None


def defined(tree: Any, namespace: dict[str, Any], original: FunctionType) -> FunctionType:
    """The function that a rewritten tree defines. Its errors point at the original's lines."""
    exec(compile(ast.fix_missing_locations(ast.Module([tree], [])), original.__code__.co_filename, "exec"), namespace)
    return cast(FunctionType, namespace[tree.name])


@functools.cache
def fingerprint(function: FunctionType) -> str:
    """It changes with the function's text, and with any helper, constant or record that the text names."""
    _, text = _definition(function)
    digest = hashlib.sha256(f"{function.__module__} {hasattr(function, 'borrowing')} {text}".encode())
    for value in _globals_named(function, text):
        if value is not function and getattr(value, "__wrapped__", None) is not function:
            digest.update(_description(value).encode())
    return digest.hexdigest()[:16]


def _globals_named(function: FunctionType, text: str) -> Iterator[Any]:
    # Annotations are not in the byte code, so the text is searched. Docstrings and comments name nothing.
    code = re.sub(r'"""(?s:.*?)"""|#.*', "", text)
    for name, attribute in dict.fromkeys(re.findall(r"(?<![\w.])([A-Za-z_]\w*)(?:\.(\w+))?", code)):
        if name not in function.__code__.co_varnames:
            value = function.__globals__.get(name)
            yield vars(value).get(attribute) if isinstance(value, ModuleType) else value


def _description(value: Any) -> str:
    if isinstance(value, FunctionType):
        return (
            "" if value.__module__.partition(".")[0] == "numpy" else fingerprint(getattr(value, "__wrapped__", value))
        )
    if records.is_record(value):
        return _record_description(value)
    if isinstance(value, tuple):
        return f"{getattr(value, '_fields', '')}{[_description(item) for item in value]}"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{value.tobytes().hex()}"
    if isinstance(value, int | float | str | np.generic | np.dtype | type):
        return repr(value)
    return "".join(map(_description, get_args(value)))


@functools.cache
def _record_description(record: Any) -> str:
    fields = [(name, _description(field)) for name, field in records.parts(record).items()]
    return f"{record.__module__}.{record.__name__}{fields}{record._field_defaults}"
