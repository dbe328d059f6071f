"""Tables for a terminal. Cells are plain text, so no name acts as markup or an escape code."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from gpurange.report.formatting import printable


def text(value: Any, style: str = "") -> Text:
    return Text(printable(value), style)


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    """A heading that starts with ">" aligns its column right. With only empty headings, there is no heading row."""
    grid = Table(box=box.SIMPLE_HEAD, show_header=any(headings), show_edge=False, pad_edge=False)
    for heading in headings:
        grid.add_column(text(heading.lstrip(">")), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(text, row))
    return grid
