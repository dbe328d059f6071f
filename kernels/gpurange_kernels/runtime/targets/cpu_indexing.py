"""Indexing in kernels on the CPU: `depth[f, y, x]` is compiled as `element(depth, (f, y, x)).value`.

Numba's own indexing serves slices, masks and negative indices too. It is several times slower to compile, and its
test for a negative index turns vector loads into gathers.
"""

import ast
from typing import Any

from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr, lower_setattr, register_model


def pointer_to(item: ast.Subscript) -> ast.Call:
    """The call of `element` that stands for a subscript. The function's globals must have it as `_element`."""
    indices = item.slice if isinstance(item.slice, ast.Tuple) else ast.Tuple([item.slice], ast.Load())
    return ast.copy_location(ast.Call(ast.Name("_element", ast.Load()), [item.value, indices], []), item)


class Element(types.Type):
    """A pointer to one item of an array or a tuple. Its `value` can be read and assigned to."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Element({dtype})")


register_model(Element)(models.PointerModel)


@intrinsic
def element(typing_context: Any, whole: Any, indices: Any) -> Any:
    if not all(isinstance(index, types.Integer | types.Boolean) for index in indices):
        return None
    if isinstance(whole, types.Array) and whole.ndim == len(indices):
        return Element(whole.dtype)(whole, indices), _point_into_array
    if isinstance(whole, types.UniTuple) and len(indices) == 1:
        return Element(whole.dtype)(whole, indices), _point_into_tuple
    return None


def _point_into_array(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, array = signature.args[0], arguments[0]
    model = context.data_model_manager[kind]
    data, shape, strides = (model.get(builder, array, field) for field in ("data", "shape", "strides"))
    return cgutils.get_item_pointer2(
        context,
        builder,
        data,
        cgutils.unpack_tuple(builder, shape),
        [] if kind.layout == "C" else cgutils.unpack_tuple(builder, strides),
        kind.layout,
        _as_intp(context, builder, signature.args[1], arguments[1]),
        boundscheck=context.enable_boundscheck,
    )


def _point_into_tuple(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Into a copy on the stack, which the compiler removes where it can."""
    model = context.data_model_manager[signature.args[0]]
    items = cgutils.alloca_once_value(builder, model.as_data(builder, arguments[0]))
    (index,) = _as_intp(context, builder, signature.args[1], arguments[1])
    return builder.gep(items, [index.type(0), index])


def _as_intp(context: Any, builder: Any, kinds: Any, indices: Any) -> list[Any]:
    values = cgutils.unpack_tuple(builder, indices, len(kinds))
    return [context.cast(builder, value, kind, types.intp) for value, kind in zip(values, kinds, strict=True)]


@infer_getattr
class _ElementAttributes(AttributeTemplate):
    key = Element

    def resolve_value(self, kind: Element) -> types.Type:
        return kind.dtype


@lower_getattr(Element, "value")
def _load(context: Any, builder: Any, kind: Element, pointer: Any) -> Any:
    return context.unpack_value(builder, kind.dtype, pointer)


@lower_setattr(Element, "value")
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    (kind, value_kind), (pointer, value) = signature.args, arguments
    context.pack_value(builder, kind.dtype, context.cast(builder, value, value_kind, kind.dtype), pointer)
