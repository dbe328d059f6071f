"""Finding the grid of numbers in a CSV file, among its title rows, axes, column numbers and footers."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from gpurange.errors import InputError
from gpurange.io.formats.text_cells import NUMBER, Dialect, check_values, parse_rows
from gpurange_kernels.runtime.language import Array

_PADDING = ',;\t" '  # all that a line of empty cells holds
_LONG_AXIS = 8
_LEAST_KNOWN = 0.8  # the share of an axis that has numbers
_ALL_BUT_THE_LAST_MARK = re.compile(r"[.,](?=.*[.,])")


class TextGrid(NamedTuple):
    titles: list[str]
    """The lines above the grid that are not empty."""
    values: Array
    has_axes: bool
    """Whether the first row of `values` holds x and the first column y."""


def find_grid(lines: list[str], decimal: str | None) -> TextGrid:
    """The one grid in a file's lines. `decimal` is the decimal mark, if the user gave it."""
    dialect = Dialect.of(lines)
    start, end = _largest_block(lines, dialect)
    titles = [line for line in lines[:start] if line.strip(_PADDING)]
    if titles and titles[0].rstrip('"').endswith(dialect.delimiter):  # a spreadsheet pads its empty rows too
        while not lines[start].strip(_PADDING):
            start += 1
    rows = lines[start:end]
    width = len(dialect.cells(max(rows, key=len)))
    while not rows[-1].strip(_PADDING) and len(dialect.cells(rows[-1])) != width:  # too short or long to be a row
        rows.pop()

    # An x axis whose corner cell holds a word, such as "y/x", was taken for the last title row.
    last_title = next((index for index in reversed(range(start)) if lines[index].strip(_PADDING)), None)
    above = [] if last_title is None else dialect.cells(lines[last_title])
    x_axis = _x_axis_line(above, rows, dialect)
    if x_axis and last_title is not None:
        rows, start = [x_axis, *lines[last_title + 1 : start], *rows], last_title
    _check_no_rows_outside(lines, range(start, end), dialect, width)

    values = parse_rows(rows, dialect, start, decimal)
    table = without_empty_lines(values)
    if x_axis or _has_axes(table):
        return TextGrid(titles, table, has_axes=True)
    ends_in_delimiter = all(row.rstrip(" ").endswith(dialect.delimiter) for row in rows if row)
    if ends_in_delimiter and not _last_column_is_meant(values, above, titles, dialect):
        values = values[:, :-1]
    values = _without_padding_rows(values, rows)
    first = dialect.cells(rows[0].rstrip(f"{dialect.delimiter} "))
    if first == [str(n) for n in range(max(len(first), 4))] and not _is_a_ramp(values):
        values = values[1:]  # column numbers, as pandas writes them
    return TextGrid(titles, values, has_axes=False)


def _last_column_is_meant(values: Array, headings: list[str], titles: list[str], dialect: Dialect) -> bool:
    """Whether the empty cells that end all the rows are a column with no returns, or only a trailing delimiter.

    The rows are the same text either way, and so are the points. Only the scan's width differs. Many programs end each
    row with a delimiter, so it takes some other sign in the file to make a column of it.
    """
    rows, cols = values.shape
    has_a_heading = len(headings) == cols and all(headings)
    stated = {cell for title in titles for cell in re.split(r"[\s:=x\u00d7]+", " ".join(dialect.cells(title)))}
    size_is_stated = {str(rows), str(cols)} <= stated and (rows == cols - 1 or str(cols - 1) not in stated)
    has_a_left_margin = np.isnan(values[:, 0]).all()
    return bool(has_a_heading or size_is_stated or has_a_left_margin)


def without_empty_lines(table: Array) -> Array:
    """In a table with axes, a row with no y or a column with no x is a spreadsheet's padding."""
    if not (np.isnan(table[0]).any() or np.isnan(table[:, 0]).any()):
        return table
    empty = np.isnan(table)
    empty_rows, empty_cols = empty.all(1), empty.all(0)
    return table[~empty_rows][:, ~empty_cols] if empty_rows.any() or empty_cols.any() else table


def _without_padding_rows(values: Array, lines: list[str]) -> Array:
    """Empty rows before or after a grid are a spreadsheet's, unless the scan has gaps elsewhere too."""
    filled = np.flatnonzero([bool(line.strip(_PADDING)) for line in lines if line.strip(" ")])
    inner = values[filled[0] : filled[-1] + 1]
    return values if len(inner) == len(values) or np.isnan(inner).any() else inner


def _largest_block(lines: list[str], dialect: Dialect) -> tuple[int, int]:
    """Start and end of the largest run of lines without words, less narrow ones before the grid, such as its size."""
    breaks = [-1, *(index for index, line in enumerate(lines) if not dialect.holds_only_values(line)), len(lines)]
    blocks = [(before + 1, after) for before, after in itertools.pairwise(breaks)]
    start, end = max(blocks, key=lambda block: sum(len(line.strip(_PADDING)) for line in lines[block[0] : block[1]]))
    if not any(re.search(r"\d", line) for line in lines[start:end]):
        for number, line in enumerate(lines, 1):
            if len(cells := dialect.cells(line)) > 2 and sum(bool(NUMBER.fullmatch(c)) for c in cells) > 1:
                check_values(cells, number)
        raise InputError("it holds no grid of numbers; export the heights with a row of the scan on each line")
    width = len(dialect.cells(max(lines[start:end], key=len)))
    while len(dialect.cells(lines[start])) * 2 <= width:
        start += 1
    if end < len(lines):  # the empty rows before a footer
        while not lines[end - 1].strip(_PADDING):
            end -= 1
    return start, end


def _check_no_rows_outside(lines: list[str], grid: range, dialect: Dialect, width: int) -> None:
    """A line that is nearly a row of the grid means that a typing error has cut the grid, or that there are two."""
    outside = [
        (index + 1, dialect.cells(lines[index])) for index in (*range(grid.start), *range(grid.stop, len(lines)))
    ]
    like_rows = [
        (number, cells)
        for number, cells in outside
        if len(cells) >= width - 1 and sum(bool(NUMBER.match(cell)) for cell in cells) > max(width / 2, 2)
    ]
    for number, cells in like_rows:
        check_values([*cells[1:], cells[0]], number)  # the first may be the label of a row of x
    if like_rows:
        raise InputError(f"line {like_rows[0][0]} belongs to a second grid of numbers; keep one grid in a file")


def _x_axis_line(cells: list[str], rows: list[str], dialect: Dialect) -> str | None:
    """The line above the grid without its corner's label, if it has an evenly spaced number over every column."""
    filled = [index for index, cell in enumerate(cells) if cell]
    axis = cells[filled[0] + 1 : filled[-1] + 1] if filled else []
    if len(axis) < 2 or not all(NUMBER.fullmatch(cell) for cell in axis):
        return None
    longest = max(rows, key=len)
    if not len(dialect.cells(longest.rstrip(_PADDING))) <= filled[-1] + 1 <= len(dialect.cells(longest)):
        return None
    plain = [_ALL_BUT_THE_LAST_MARK.sub("", cell).replace(",", ".").replace("\u2212", "-") for cell in axis]
    if not _is_evenly_spaced(np.array(plain, float)):
        return None
    return dialect.delimiter.join(["nan"] * (filled[0] + 1) + [f'"{cell}"' for cell in axis])


def _has_axes(table: Array) -> bool:
    """A corner that is empty or 0, with axes beside and below it that are not merely the edges of a tilted plane."""
    if min(table.shape) <= 3 or not (np.isnan(table[0, 0]) or table[0, 0] == 0):
        return False
    x, y, heights = table[0, 1:], table[1:, 0], table[1:, 1:]
    if not (_is_axis(x) and _is_axis(y)):
        return False
    return not (_rises_like(heights[0], x) and _rises_like(heights[:, 0], y))


def _is_axis(values: Array) -> bool:
    """Evenly spaced, or long and monotonic: an axis that was rounded or has a gap must not be taken for heights."""
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < _LEAST_KNOWN * len(values):
        return False
    values = np.interp(np.arange(known[0], known[-1] + 1), known, values[known])
    steps = np.diff(values)
    return _is_evenly_spaced(values) or (len(values) >= _LONG_AXIS and bool((steps > 0).all() or (steps < 0).all()))


def _rises_like(heights: Array, edge: Array) -> bool:
    """Whether a line of heights has the slope of the edge beside it."""
    apart = np.abs(np.diff(heights) - np.diff(edge))
    apart = apart[np.isfinite(apart)]
    return bool(len(apart) and np.median(apart) <= 0.5 * np.abs(np.diff(edge)).mean())


def _is_a_ramp(values: Array) -> bool:
    """Whether a first row of 0, 1, 2, ... is heights, because the rows below are whole numbers that rise likewise."""
    return len(values) == 1 or (_is_evenly_spaced(values[1]) and not (values[1:] % 1 > 0).any())


def _is_evenly_spaced(values: Array) -> bool:
    steps = np.diff(values)
    return bool(steps.mean() and np.abs(steps - steps.mean()).max() <= 0.1 * abs(steps.mean()))
