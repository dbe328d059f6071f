"""How a result's fields are described, and how its JSON, tables and cards follow from the description.

A `Description` lists the `Field`s of one kind of result. A field says how it appears in each of four outputs:

- `json`: its value in JSON and in `to_dict`;
- `table`: its `Cell` in printed tables, notebooks and pages;
- `arrow`: its `Column` in `to_arrow` and in the datasets of `batch`;
- `card`: its `Facts` or `Section`s on the card that a page shows for what the reader points at.

Each output follows the order of the fields, except that an entry with `after` moves behind the field of that name.
The descriptions themselves are in `descriptions`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Listing(NamedTuple):
    """A table's content. A heading that starts with ">" is that of a column of numbers, which is aligned right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Section(NamedTuple):
    """Some lines under a heading, at the foot of a card."""

    heading: str
    lines: list[str]


@dataclass(frozen=True)
class Cell(Generic[T]):
    """A field in a table for people."""

    heading: str
    """As in a `Listing`."""
    text: Callable[[T], Any] | None = None
    """By default the attribute of the field's name. None is an empty cell, and a column of those is left out."""
    _: KW_ONLY
    after: str | None = None
    on_page: bool = True
    """False for a wide column, which a page shows on the card instead."""


@dataclass(frozen=True)
class Column(Generic[T]):
    """A field in an Arrow table.

    Faces and relations are converted a whole column at a time, from the field of the same name in their structured
    arrays. Other results are converted one by one.
    """

    type: Any
    """`str`, `int`, `float`, `bool`, or a `list[...]` of one of them."""
    value: Callable[[T], Any] | None = None
    """For results that are converted one by one. By default the field's value in JSON."""
    _: KW_ONLY
    after: str | None = None
    components: Sequence[str] = ()
    """For a vector in a structured array, the names of the columns into which it is split."""
    categories: Sequence[str | None] = ()
    """For a code in a structured array, the word for each of its values."""


@dataclass(frozen=True)
class Facts(Generic[T]):
    """A field on a card."""

    texts: Callable[[T], dict[str, str | None]]
    """Texts by their captions. One that is None is left out; one whose caption is there already replaces that text."""
    _: KW_ONLY
    after: str | None = None


@dataclass(frozen=True)
class Field(Generic[T]):
    """One thing that a result says, in each output that shows it. By default that is JSON alone."""

    name: str
    _: KW_ONLY
    json: Callable[[T], Any] | bool = True
    """True for the attribute of this name, and False to leave it out."""
    table: Cell[T] | None = None
    arrow: Column[T] | None = None
    card: Facts[T] | None = None
    sections: Callable[[T], list[Section]] | None = None

    def value_of(self, result: T) -> Any:
        return self.json(result) if callable(self.json) else getattr(result, self.name)


@dataclass
class Description(Generic[T]):
    """The fields of one kind of result.

    Examples
    --------
    >>> from fractions import Fraction
    >>> ratio = Description([
    ...     Field("numerator", table=Cell(">top")),
    ...     Field("share", json=float, table=Cell(">share", lambda fraction: f"{fraction * 100}%")),
    ... ])
    >>> ratio.to_dict(Fraction(1, 4))
    {'numerator': 1, 'share': 0.25}
    >>> ratio.listing([Fraction(1, 4)])
    Listing(headings=['>top', '>share'], rows=[[1, '25%']])
    """

    fields: list[Field[T]]
    numbered_as: str | None = None
    """The name of a first column that counts a scan's results from 1, for results with no label of their own."""

    def to_dict(self, result: T) -> dict[str, Any]:
        return {field.name: field.value_of(result) for field in self.fields if field.json}

    def listing(self, results: Iterable[T], *, on_page: bool = False) -> Listing:
        cells = {name: cell for name, cell in self._entries("table").items() if cell.on_page or not on_page}
        results = list(results)
        columns = [
            (cell.heading, [cell.text(result) if cell.text else getattr(result, name) for result in results])
            for name, cell in cells.items()
        ]
        columns = [(heading, texts) for heading, texts in columns if set(map(type, texts)) != {type(None)}]
        headings = [heading for heading, _ in columns]
        rows = [["" if texts[row] is None else texts[row] for _, texts in columns] for row in range(len(results))]
        if self.numbered_as is None:
            return Listing(headings, rows)
        return Listing([f">{self.numbered_as}", *headings], [[number, *row] for number, row in enumerate(rows, 1)])

    def columns(self) -> dict[str, Column[T]]:
        return self._entries("arrow")

    def stored_values(self, result: T) -> dict[str, Any]:
        """One row of an Arrow table, for a result that is converted on its own."""
        return {field.name: (field.arrow.value or field.value_of)(result) for field in self.fields if field.arrow}

    def facts(self, result: T) -> dict[str, str]:
        texts: dict[str, str | None] = {}
        for entry in self._entries("card").values():
            texts |= entry.texts(result)
        return {caption: text for caption, text in texts.items() if text is not None}

    def sections(self, result: T) -> list[Section]:
        return [section for field in self.fields if field.sections for section in field.sections(result)]

    def _entries(self, output: str) -> dict[str, Any]:
        """The entries for one output, in its order, by the names of their fields."""
        entries = {field.name: entry for field in self.fields if (entry := getattr(field, output))}
        order = list(entries)
        for name, entry in entries.items():
            if entry.after is not None:
                order.remove(name)
                order.insert(order.index(entry.after) + 1, name)
        return {name: entries[name] for name in order}
