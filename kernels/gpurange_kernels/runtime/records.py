"""Named records, and the annotations that say what an array holds.

A record is a `NamedTuple` of numbers, tuples of numbers and other records. A table of records is a plain array with
one axis along which a record's numbers lie end to end; `Axes` says which axis that is:

    class Patch(NamedTuple):
        normal: Vector
        pixels: float

    PatchTable = Annotated[Array, Axes("patches", Patch)]               # shape (patches, 4)
    PatchImages = Annotated[Array, Axes("frames", Patch, "rows", "cols")]  # an image a number, which vectorises

In a kernel or a host stage, `patches[i].normal` then reads or writes three numbers and `patches[i]` a whole `Patch`.
Fields become offsets before compiling, so they cost nothing. Plain Python uses `columns` and `pack`.

- Write a record with `patches[i] = Patch(normal=normal, pixels=count)`, or a field with `patches[i].pixels = count`.
- A table with no other axis, `Axes(Plane)`, is read as `floor.normal`.
- A new table needs an annotation: `total: Sums = scratch(width(Sum), f32)`.
- A record of arrays and scalars is one argument, such as `grid`. A launch passes only the fields in use.
- A host stage may slice a table: `patches[start:stop]`, `patches[chosen, :]`, or `patches.pixels` of all rows.

Every array argument of a kernel has its `Axes`, and is marked `In`, `Out` or `InOut`. The tests hold each launch to its
shapes, and check that `In` arrays come back unchanged.
"""

import enum
import functools
from collections.abc import Iterator
from typing import Annotated, Any, TypeVar, get_args, get_origin

import numpy as np

T = TypeVar("T")


class Access(enum.Enum):
    READ = "read"
    WRITE = "write"
    UPDATE = "update"


In = Annotated[T, Access.READ]
"""An argument that is only read."""
Out = Annotated[T, Access.WRITE]
"""One that is written, wholly or in part, and whose earlier content is not read."""
InOut = Annotated[T, Access.UPDATE]
"""One that is read and written, such as sums that start at zero."""


class Axes(tuple[Any, ...]):
    """An array's axes: each is a name or a fixed length, and at most one is a record."""

    def __new__(cls, *axes: str | int | type) -> "Axes":
        return super().__new__(cls, axes)

    @property
    def record_axis(self) -> int | None:
        return next((place for place, axis in enumerate(self) if is_record(axis)), None)


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def marker(annotation: Any, of_type: type[T]) -> T | None:
    """The `Axes`, `Access` or length that an `Annotated` carries."""
    return next((item for item in getattr(annotation, "__metadata__", ()) if isinstance(item, of_type)), None)


def bare(annotation: Any) -> Any:
    """The type inside an `Annotated`."""
    return annotation.__origin__ if get_origin(annotation) is Annotated else annotation


def parts(annotation: Any) -> dict[Any, Any]:
    """The annotations of a record's fields by name, or of a tuple's items by index. Anything else has none.

    A long tuple is written `Annotated[tuple[float, ...], 21]`.
    """
    kind = bare(annotation)
    if is_record(kind):
        return kind.__annotations__
    if get_origin(kind) is not tuple:
        return {}
    items = get_args(kind)
    return dict(enumerate(items[:1] * (marker(annotation, int) or 0) if ... in items else items))


@functools.cache
def width(record: Any) -> int:
    """How many numbers a record has: the length of its axis in a table. It is a constant in compiled code."""
    return sum(map(width, parts(record).values())) or 1


def offsets(record: Any) -> Iterator[tuple[Any, Any, int]]:
    """The name or index of each part of a record, its annotation, and how many numbers come before it."""
    before = 0
    for key, part in parts(record).items():
        yield key, part, before
        before += width(part)


def columns(layout: Any, table: Any) -> Any:
    """A NumPy or CuPy table as one record whose fields are views, with a vector's numbers along the last axis.

    `layout` is the table's annotation, or just its record if that lies along the last axis.

        columns(Patch, patches).normal   # (patches, 3)
    """
    axes = marker(layout, Axes)
    if axes is not None and axes.record_axis is not None:
        order = [axis for axis in range(len(axes)) if axis != axes.record_axis]
        layout, table = axes[axes.record_axis], table.transpose(*order, axes.record_axis)
    if table.shape[-1] != width(layout):
        raise ValueError(f"a {layout.__name__} has {width(layout)} numbers, not {table.shape[-1]}")
    return layout(*(_view(part, table[..., start:stop], shape) for part, start, stop, shape in _spans(layout)))


def pack(record: Any, dtype: Any) -> Any:
    """The reverse of `columns`: a NumPy table from a record whose fields are numbers or arrays that broadcast.

    pack(Patch(normal=normals, pixels=16), np.float32)   # (len(normals), 4)
    """
    layout: Any = type(record)
    fields = []
    for value, (part, start, stop, shape) in zip(record, _spans(layout), strict=True):
        numbers = pack(value, dtype) if is_record(bare(part)) else np.asarray(value)
        fields.append((start, stop, numbers.reshape(*numbers.shape[: numbers.ndim - len(shape)], stop - start)))
    rows = np.broadcast_shapes(*(numbers.shape[:-1] for _, _, numbers in fields))
    table = np.empty((*rows, width(layout)), dtype)
    for start, stop, numbers in fields:
        table[..., start:stop] = numbers
    return table


def pack_fields(layout: type, dtype: Any, /, **fields: Any) -> Any:
    """`pack`, for fields that are arrays where the record declares numbers, which a type checker would refuse.

    pack_fields(Patch, np.float32, normal=normals, pixels=16)
    """
    return pack(layout(**fields), dtype)


@functools.cache
def _spans(record: Any) -> list[tuple[Any, int, int, tuple[int, ...]]]:
    """For each field: its annotation, where its numbers start and stop, and their shape."""
    return [(part, start, start + width(part), _shape(part)) for _, part, start in offsets(record)]


def _shape(field: Any) -> tuple[int, ...]:
    if is_record(bare(field)):
        return (width(field),)
    items = parts(field)
    return (len(items), *_shape(items[0])) if items else ()


def _view(field: Any, numbers: Any, shape: tuple[int, ...]) -> Any:
    return columns(bare(field), numbers) if is_record(bare(field)) else numbers.reshape(numbers.shape[:-1] + shape)
