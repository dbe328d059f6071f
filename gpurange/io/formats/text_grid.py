"""Finding a grid of numbers among the lines of a CSV file, and reading it."""

import contextlib
import csv
import itertools
import re
from typing import NamedTuple

import numpy as np

from gpurange.common.arrays import check_size
from gpurange.errors import InputError
from gpurange.io.formats.text_marks import with_decimal_points
from gpurange_kernels.runtime.language import Array

_BLANK = re.compile(r"|[-+]?(nan|inf(inity)?)|n/?a|null|none|invalid|#[\w/]+[!?]?|-+|\*+", re.IGNORECASE)
_NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d{3})*[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_ALL_BUT_THE_LAST_MARK = re.compile(r"[.,](?=.*[.,])")
_PLAIN = b'0123456789.,;\t "+-eEnaN'
_FILLER = ',;\t" '


class Dialect(NamedTuple):
    delimiter: str
    """A space stands for any run of white space."""

    @classmethod
    def of(cls, lines: list[str]) -> "Dialect":
        """Judged by the longest of some lines, since titles may be punctuated otherwise."""
        sample = lines[:: len(lines) // 20 + 1] + lines[-3:]
        line = max(sample, key=lambda text: len(re.findall(r"\d[\s\"]*[,;\s]", text[:200])) + len(text) / 100)
        bare = re.sub(r'"[^"]*"', "0", line)
        for delimiter in ";\t":
            if delimiter in bare and not (delimiter == "\t" and ",\t" in bare):
                return cls(delimiter)
        words = [word for word in bare[:400].split() if word.strip(",") == word]
        return cls(" " if sum(bool(_NUMBER.fullmatch(w) or _BLANK.fullmatch(w)) for w in words) > 1 else ",")

    def cells(self, line: str) -> list[str]:
        if self.delimiter == " ":
            return line.replace('"', " ").split()
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))]


def find_grid(lines: list[str], decimal: str | None) -> tuple[list[str], Array, bool]:
    """The title lines, the numbers, and whether their first row and column are labels."""
    dialect = Dialect.of(lines)
    start, end = _longest_run(lines, dialect)
    titles = [line for line in lines[:start] if line.strip(_FILLER)]
    if titles and titles[0].rstrip('"').endswith(dialect.delimiter):  # a spreadsheet pads its empty rows too
        while not lines[start].strip(_FILLER):
            start += 1
    width = len(dialect.cells(max(lines[start:end], key=len)))
    above = dialect.cells(lines[start - 1]) if start else []
    numbered = len(above) == width > 2 and all(_NUMBER.fullmatch(cell) for cell in above[1:])
    cornered = numbered and _is_even(np.array([_number(cell, start) for cell in above[1:]]))
    rows = [dialect.delimiter.join(["nan", *(f'"{cell}"' for cell in above[1:])])] if cornered else []
    _check_outside(lines, range(start - cornered, end), dialect, width)
    values = to_numbers(rows + lines[start:end], dialect, start - cornered, decimal)
    closed = all(line.rstrip(" ").endswith(dialect.delimiter) for line in lines[start:end] if line)
    if closed and not np.isnan(values[:, 0]).all():  # a delimiter after each row, rather than a margin on both sides
        values = values[:, :-1]
    if cornered or _has_axes(values):
        return titles, values, True
    first = dialect.cells(lines[start])
    if first == [str(n) for n in range(max(len(first), 4))] and not _starts_a_ramp(values):
        values = values[1:]  # column numbers, as pandas writes them
    return titles, values, False


def to_numbers(lines: list[str], dialect: Dialect, first: int, decimal: str | None) -> Array:
    """(rows, cols) float64, NaN for empty cells. `first` is the index of the first line in its file."""
    delimiter = dialect.delimiter
    lines = with_decimal_points(lines, delimiter, first, decimal)
    kept = [line for line in lines if line.strip(" ")]
    check_size(len(kept), len(dialect.cells(kept[0])) if kept else 0)
    for attempt in (kept, (_filled(line, delimiter) for line in kept)):  # each way is slower than the one before
        with contextlib.suppress(ValueError):
            return np.loadtxt(attempt, delimiter=delimiter.strip(" ") or None, quotechar='"', comments=None, ndmin=2)
    return _cell_by_cell(lines, dialect, first)


def _filled(line: str, delimiter: str) -> str:
    if delimiter == " ":
        return line
    if (empty := delimiter * 2) in line:
        line = line.replace(empty, f"{delimiter}nan{delimiter}").replace(empty, f"{delimiter}nan{delimiter}")
    return "nan" * line.startswith(delimiter) + line + "nan" * line.endswith(delimiter)


def _cell_by_cell(lines: list[str], dialect: Dialect, first: int) -> Array:
    rows: list[list[float]] = []
    for number, line in enumerate(lines, first + 1):
        if not line.strip(" "):
            continue
        cells = dialect.cells(line)
        rows.append([_number(cell, number) for cell in cells])
        if len(cells) != len(rows[0]):
            raise InputError(
                f"line {number} has {len(cells)} cells, but the grid's first row has {len(rows[0])}; "
                "export it again, with a cell for every point"
            )
    return np.array(rows)


def _number(cell: str, line: int) -> float:
    if _NUMBER.fullmatch(cell):
        return float(_ALL_BUT_THE_LAST_MARK.sub("", cell).replace(",", ".").replace("\u2212", "-"))
    if _BLANK.fullmatch(cell):
        return np.nan
    raise InputError(f"line {line} has {cell[:40]!r} in place of a number; correct it, or leave the cell empty")


def _check_numbers(cells: list[str], line: int) -> None:
    for cell in cells:
        _number(cell, line)


def _is_data(line: str, dialect: Dialect) -> bool:
    if not line.encode().translate(None, _PLAIN):
        return True
    return not line.startswith("# ") and all(_NUMBER.fullmatch(c) or _BLANK.fullmatch(c) for c in dialect.cells(line))


def _longest_run(lines: list[str], dialect: Dialect) -> tuple[int, int]:
    """The lines without words that hold the most text, less any narrow ones before the grid, such as its size."""
    breaks = [-1, *(number for number, line in enumerate(lines) if not _is_data(line, dialect)), len(lines)]
    runs = [(before + 1, after) for before, after in itertools.pairwise(breaks)]
    start, end = max(runs, key=lambda run: sum(len(line.strip(_FILLER)) for line in lines[run[0] : run[1]]))
    if not any(re.search(r"\d", line) for line in lines[start:end]):
        for number, line in enumerate(lines, 1):
            if len(cells := dialect.cells(line)) > 2 and sum(bool(_NUMBER.fullmatch(c)) for c in cells) > 1:
                _check_numbers(cells, number)
        raise InputError("it holds no grid of numbers; export the heights with a row of the scan on each line")
    width = len(dialect.cells(max(lines[start:end], key=len)))
    while len(dialect.cells(lines[start])) * 2 <= width:
        start += 1
    if end < len(lines):  # the empty rows before a footer
        while not lines[end - 1].strip(_FILLER):
            end -= 1
    return start, end


def _check_outside(lines: list[str], grid: range, dialect: Dialect, width: int) -> None:
    """A line that is nearly a row of the grid means that a slip has cut the grid, or that there are two."""
    outside = [(n, dialect.cells(lines[n])) for n in (*range(grid.start), *range(grid.stop, len(lines)))]
    suspects = [
        (number + 1, cells)
        for number, cells in outside
        if len(cells) >= width - 1 and sum(bool(_NUMBER.match(cell)) for cell in cells) > max(width / 2, 2)
    ]
    for number, cells in suspects:
        _check_numbers(cells, number)
    if suspects:
        raise InputError(f"line {suspects[0][0]} belongs to a second grid of numbers; keep one grid in a file")


def _has_axes(values: Array) -> bool:
    """An empty corner, with evenly spaced numbers beside and below it that are not those of a tilted plane."""
    if not (np.isnan(values[0, 0]) and min(values.shape) > 3 and _is_even(values[0, 1:]) and _is_even(values[1:, 0])):
        return False
    return not np.allclose(np.diff(values[1]), values[0, 2] - values[0, 1], rtol=0.1, atol=0)


def _starts_a_ramp(values: Array) -> bool:
    return len(values) == 1 or (_is_even(values[1]) and not (values[1:] % 1 > 0).any())


def _is_even(values: Array) -> bool:
    steps = np.diff(values)
    return bool(steps.mean() and np.abs(steps - steps.mean()).max() <= 0.1 * abs(steps.mean()))
