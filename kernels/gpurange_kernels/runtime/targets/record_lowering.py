"""From named records to offsets: `patches[i].normal` becomes `(patches[i, 0], patches[i, 1], patches[i, 2])`.

What a name holds follows from annotations: those of the parameters, of variables, of records' fields and of the
functions that are called. In a kernel a record in a variable becomes a plain tuple; a host stage keeps its
`NamedTuple`, which Numba knows.
"""

import ast
from types import FunctionType
from typing import Annotated, Any, NamedTuple

from gpurange_kernels.runtime import language, records
from gpurange_kernels.runtime.records import Axes, bare, is_record, marker, parts, width
from gpurange_kernels.runtime.targets.source import Unsupported, evaluate, syntax_tree


class Leaf(NamedTuple):
    """An array or a scalar that a kernel's launch passes: an argument, or a field of one."""

    name: str
    path: str
    """The Python expression that takes it from the arguments, such as `grid.depth`."""
    annotation: Any
    access: records.Access | None


class _Place(NamedTuple):
    """A record in a table, or a part of one."""

    table: ast.expr
    indices: list[ast.expr]
    """Along all axes but the record's."""
    record_axis: int
    offset: ast.expr
    annotation: Any


def lower_for_host(function: FunctionType) -> tuple[ast.FunctionDef, dict[str, type]]:
    """The tree, and the records that it now builds by the names that it calls them."""
    lowering = _RecordLowering(function, as_tuples=False)
    return lowering.lowered(), lowering.constructors


def lower_for_kernel(function: FunctionType, is_entry: bool) -> ast.FunctionDef:
    """An entry point takes the leaves of its arguments that it uses, in place of records and tuples."""
    lowering = _RecordLowering(function, as_tuples=True)
    if not is_entry:
        return lowering.lowered()
    lowering.flattened = {name for name in _parameters(function) if parts(function.__annotations__.get(name))}
    tree = lowering.lowered()
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | set(_parameters(function))
    tree.args.args = [ast.arg(leaf.name) for leaf in leaves(function) if leaf.name in used]
    return tree


def leaves(kernel: FunctionType) -> list[Leaf]:
    found: list[Leaf] = []

    def descend(name: str, path: str, annotation: Any, access: records.Access | None) -> None:
        access = marker(annotation, records.Access) or access
        for key, part in parts(annotation).items():
            descend(f"{name}__{key}", f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]", part, access)
        if not parts(annotation):
            found.append(Leaf(name, path, annotation, access))

    for name in _parameters(kernel):
        descend(name, name, kernel.__annotations__.get(name), None)
    return found


def _parameters(function: FunctionType) -> tuple[str, ...]:
    return function.__code__.co_varnames[: function.__code__.co_argcount]


def _tuple_of_leaves(name: str, annotation: Any) -> ast.expr:
    items = [_tuple_of_leaves(f"{name}__{key}", part) for key, part in parts(annotation).items()]
    return ast.Tuple(items, ast.Load()) if items else ast.Name(name, ast.Load())


def _table_axes(annotation: Any) -> Axes | None:
    axes = marker(annotation, Axes)
    return axes if axes is not None and axes.record_axis is not None else None


def _indices(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _plus(offset: ast.expr, more: ast.expr | int) -> ast.expr:
    match offset, more:
        case ast.Constant(int(first)), int(second):
            return ast.Constant(first + second)
        case ast.Constant(0), ast.expr() as other:
            return other
    return ast.BinOp(offset, ast.Add(), ast.Constant(more) if isinstance(more, int) else more)


class _RecordLowering(ast.NodeTransformer):
    def __init__(self, function: FunctionType, as_tuples: bool) -> None:
        self.function, self.as_tuples = function, as_tuples
        self.declared: dict[str, Any] = {name: function.__annotations__.get(name) for name in _parameters(function)}
        self.inferred: dict[str, Any] = {}
        self.flattened: set[str] = set()
        self.constructors: dict[str, type] = {}

    def lowered(self) -> ast.FunctionDef:
        tree = syntax_tree(self.function)
        tree.returns = None
        for argument in tree.args.args:
            argument.annotation = None
        self.generic_visit(tree)
        # Rewriting repeats nodes, and later passes change nodes in place.
        return _unshared(tree)

    # What an expression holds

    def annotation_of(self, node: ast.expr) -> Any:
        if place := self.place(node):
            return place.annotation
        match node:
            case ast.Name(name):
                return self.declared.get(name) or self.inferred.get(name)
            case ast.Attribute(owner, field):
                return parts(self.annotation_of(owner)).get(field)
            case ast.Subscript(whole, index):
                annotation = self.annotation_of(whole)
                if axes := _table_axes(annotation):
                    return _sliced(axes, _indices(node))
                items = list(parts(annotation).values())
                position = index.value if isinstance(index, ast.Constant) and isinstance(index.value, int) else 0
                return items[position] if position < len(items) else None
            case ast.Tuple(items) if items:
                return tuple[tuple(map(self.annotation_of, items))]  # type: ignore[misc]
            case ast.IfExp(_, value) | ast.Call(ast.Attribute(value, "copy")):
                return self.annotation_of(value)
            case ast.Call(callee, arguments):
                called = self.global_value(callee)
                if called is language.pick:
                    return self.annotation_of(arguments[1])
                return called if is_record(called) else getattr(called, "__annotations__", {}).get("return")
        return None

    def global_value(self, node: ast.expr) -> Any:
        is_global = isinstance(node, ast.Name) and node.id not in self.function.__code__.co_varnames
        return self.function.__globals__.get(ast.unparse(node)) if is_global else None

    def place(self, node: ast.expr) -> _Place | None:
        """The numbers in a table that an expression stands for, if it does."""
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return None
        if owner := self.place(node.value):
            return self.part_of(owner, node)
        axes = _table_axes(self.annotation_of(node.value))
        if axes is None or (record_axis := axes.record_axis) is None:
            return None
        record = axes[record_axis]
        if isinstance(node, ast.Attribute):  # a field of every row
            every: list[ast.expr] = [ast.Slice() for _ in axes[1:]]
            whole = _Place(node.value, every, record_axis, ast.Constant(0), record)
            return self.part_of(whole, node) if node.attr in parts(record) else None
        indices = _indices(node)
        if len(indices) == len(axes) - 1 and not any(isinstance(index, ast.Slice) for index in indices):
            return _Place(node.value, indices, record_axis, ast.Constant(0), record)
        return None

    def part_of(self, owner: _Place, node: ast.Attribute | ast.Subscript) -> _Place | None:
        layout = {key: (part, before) for key, part, before in records.offsets(owner.annotation)}
        if not layout:  # a whole column, which is an array
            return None
        match node:
            case ast.Attribute(_, key) | ast.Subscript(_, ast.Constant(int(key))) if key in layout:
                part, before = layout[key]
                return owner._replace(offset=_plus(owner.offset, before), annotation=part)
            case ast.Subscript(_, index) if 0 in layout and not isinstance(index, ast.Constant | ast.Slice | ast.Tuple):
                item, _ = layout[0]
                step = index if width(item) == 1 else ast.BinOp(index, ast.Mult(), ast.Constant(width(item)))
                return owner._replace(offset=_plus(owner.offset, step), annotation=item)
        raise Unsupported(self.function, node, f"there is no such field; the choices are {list(layout)}")

    # Rewriting

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _tuple_of_leaves(node.id, self.declared[node.id]) if node.id in self.flattened else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if place := self.place(node):
            return self.elements(place, node)
        record = bare(self.annotation_of(node.value))
        if is_record(record) and not isinstance(node.ctx, ast.Load):
            raise Unsupported(self.function, node, "a record in a variable is a copy: assign to `table[row].field`")
        if not (is_record(record) and self.as_tuples):
            return self.generic_visit(node)
        if node.attr not in record._fields:
            raise Unsupported(self.function, node, f"there is no such field; the choices are {list(record._fields)}")
        return self.item(self.visit(node.value), record._fields.index(node.attr), node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        if place := self.place(node):
            return self.elements(place, node)
        self.generic_visit(node)
        match node:
            case ast.Subscript(ast.Tuple() as whole, ast.Constant(int(position))):
                return self.item(whole, position, node)
        return node

    def item(self, whole: ast.expr, position: int, node: ast.expr) -> ast.expr:
        if isinstance(whole, ast.Tuple):
            return whole.elts[position]
        return ast.copy_location(ast.Subscript(whole, ast.Constant(position), ast.Load()), node)

    def elements(self, place: _Place, node: ast.Attribute | ast.Subscript) -> ast.expr:
        """One subscript for each number of the place, nested as its fields are."""
        if parts(place.annotation):
            for call in (part for index in place.indices for part in ast.walk(index) if isinstance(part, ast.Call)):
                if isinstance(self.global_value(call.func), FunctionType):
                    raise Unsupported(self.function, call, "this would be called for each number: name the row first")
        table, offset, *indices = (self.visit(_unshared(part)) for part in (place.table, place.offset, *place.indices))

        def expand(annotation: Any, start: ast.expr) -> ast.expr:
            items = [expand(part, _plus(start, before)) for _, part, before in records.offsets(annotation)]
            if not items:
                index = [*indices[: place.record_axis], start, *indices[place.record_axis :]]
                return ast.Subscript(table, ast.Tuple(index, ast.Load()) if indices else start, node.ctx)
            record = bare(annotation)
            if self.as_tuples or not is_record(record) or not isinstance(node.ctx, ast.Load):
                return ast.Tuple(items, node.ctx)
            name = f"_{record.__module__}_{record.__name__}".replace(".", "_")
            self.constructors[name] = record
            return ast.Call(ast.Name(name, ast.Load()), items, [])

        return ast.copy_location(expand(place.annotation, offset), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        called = self.global_value(node.func)
        if called is width:
            return ast.copy_location(ast.Constant(width(evaluate(self.function, node.args[0]))), node)
        self.generic_visit(node)
        if not (is_record(called) and self.as_tuples):
            return node
        given = dict(zip(called._fields, node.args, strict=False)) | {word.arg: word.value for word in node.keywords}
        if set(given) != set(called._fields) or len(given) != len(node.args) + len(node.keywords):
            raise Unsupported(self.function, node, f"give each of {list(called._fields)} once")
        return ast.copy_location(ast.Tuple([given[field] for field in called._fields], ast.Load()), node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        annotation = self.annotation_of(node.value)
        self.generic_visit(node)
        for target in node.targets:
            self.bind(target, annotation)
        return node

    def bind(self, target: ast.expr, annotation: Any) -> None:
        if isinstance(target, ast.Name):
            self.inferred[target.id] = annotation
        elif isinstance(target, ast.Tuple):
            items = dict(enumerate(parts(annotation).values()))
            for position, item in enumerate(target.elts):
                self.bind(item, items.get(position))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        self.declared[ast.unparse(node.target)] = evaluate(self.function, node.annotation)
        return node.value and self.generic_visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        if (place := self.place(node.target)) and parts(place.annotation):
            raise Unsupported(self.function, node, "an operator takes one number of a record at a time")
        return self.generic_visit(node)


def _sliced(axes: Axes, indices: list[ast.expr]) -> Any:
    """The table that is left after indexing some of a table's axes; None if the record's axis was cut."""
    kept = []
    for axis, index in zip(axes, indices, strict=False):
        if is_record(axis) and ast.unparse(index) != ":":
            return None
        if isinstance(index, ast.Slice):
            kept.append(axis)
    return Annotated[language.Array, Axes(*kept, *axes[len(indices) :])]


def _unshared(node: Any) -> Any:
    """A copy of a tree in which no node stands twice."""
    if isinstance(node, list):
        return [_unshared(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    return ast.copy_location(type(node)(**{name: _unshared(value) for name, value in ast.iter_fields(node)}), node)
