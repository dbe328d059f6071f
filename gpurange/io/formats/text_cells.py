"""From lines of delimited text to an array of numbers, through `numpy.loadtxt`."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpurange.common.arrays import check_size
from gpurange.errors import InputError
from gpurange.io.formats.text_marks import with_decimal_points
from gpurange_kernels.runtime.language import Array

_NO_RETURN = r"[-+]?(?:nan|inf(?:inity)?)|n/?a|null|none|invalid|#[\w/]+[!?]?|-+|\*+"
_NO_RETURN_CELL = re.compile(rf"|{_NO_RETURN}", re.IGNORECASE)
_NO_RETURN_IN_LINE = re.compile(rf"(?<![^,;\s])(?:{_NO_RETURN})(?![^,;\s])", re.IGNORECASE)
NUMBER = re.compile(r"[-+\u2212]?(\d+([.,]\d{3})*[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
"""A number with either decimal mark, and perhaps with thousands separators."""
_PLAIN_CHARACTERS = b'0123456789.,;\t "+-eEnaN'
_LINES_AT_ONCE = 32


class Dialect(NamedTuple):
    """How a file separates its cells."""

    delimiter: str
    """A space stands for any run of white space."""

    @classmethod
    def of(cls, lines: list[str]) -> "Dialect":
        """Judge by the line with the most numbers in a sample, since title rows may be punctuated otherwise."""
        sample = lines[:: len(lines) // 20 + 1] + lines[-3:]
        line = max(sample, key=lambda text: len(re.findall(r"\d[\s\"]*[,;\s]", text[:200])) + len(text) / 100)
        unquoted = re.sub(r'"[^"]*"', "0", line)
        if ";" in unquoted:
            return cls(";")
        if "\t" in unquoted and ",\t" not in unquoted:
            return cls("\t")
        words = [word for word in unquoted[:400].split() if word.strip(",") == word]
        return cls(" " if sum(map(is_value, words)) > 1 else ",")

    def cells(self, line: str) -> list[str]:
        if self.delimiter == " ":
            return line.replace('"', " ").split()
        return [cell.strip() for cell in next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))]

    def holds_only_values(self, line: str) -> bool:
        """Whether the line may be a row of the grid, and is not a title or a footer."""
        if not line.encode().translate(None, _PLAIN_CHARACTERS):  # which spares nearly every line a search
            return True
        return not line.startswith("# ") and all(map(is_value, self.cells(line)))


def is_value(cell: str) -> bool:
    """Whether a cell is a number, or one of the ways to write "no return"."""
    return bool(NUMBER.fullmatch(cell) or _NO_RETURN_CELL.fullmatch(cell))


def check_values(cells: list[str], line_number: int) -> None:
    for cell in cells:
        if not is_value(cell):
            raise InputError(
                f"line {line_number} has {cell[:40]!r} in place of a number; correct it, or leave the cell empty"
            )


def parse_rows(lines: list[str], dialect: Dialect, first: int, decimal: str | None) -> Array:
    """(rows, cols) float64, NaN for no return. `first` is the index of the first line in its file."""
    lines = with_decimal_points(lines, dialect.delimiter, first, decimal)
    rows = {number: line for number, line in enumerate(lines, first + 1) if line.strip(" ")}
    rows = _with_equal_padding(rows, dialect.delimiter)
    width = len(dialect.cells(next(iter(rows.values())))) if rows else 0
    check_size(len(rows), width)
    spelled_out = _spelled_out(list(rows.values()), dialect.delimiter)
    try:
        return np.loadtxt(spelled_out, delimiter=dialect.delimiter.strip(" ") or None, comments=None, ndmin=2)
    except ValueError:
        for number, line in rows.items():  # only to name the faulty line
            check_values(cells := dialect.cells(line), number)
            if len(cells) != width:
                raise InputError(
                    f"line {number} has {len(cells)} cells, but the grid's first row has {width}; "
                    "export it again, with a cell for every point"
                ) from None
        raise


def _with_equal_padding(rows: dict[int, str], delimiter: str) -> dict[int, str]:
    """Give the rows one length, if they differ only in the empty cells at their ends."""
    if delimiter == " " or all(row[-1].isdigit() for row in rows.values()):
        return rows
    if len({row.count(delimiter) for row in rows.values()}) < 2:
        return rows
    filled = {number: row.rstrip(f'{delimiter} "') for number, row in rows.items()}
    shortest = min((rows[number].count(delimiter) for number, row in filled.items() if row), default=0)
    if any(row.count(delimiter) > shortest for row in filled.values()):
        return rows
    return {
        number: row.replace('"', "") + delimiter * (shortest - row.count(delimiter)) for number, row in filled.items()
    }


def _spelled_out(lines: list[str], delimiter: str) -> Iterator[str]:
    """The lines as NumPy reads them: without quotes, and with "nan" in each cell that has no return."""
    for start in range(0, len(lines), _LINES_AT_ONCE):
        text = "\n".join(["", *lines[start : start + _LINES_AT_ONCE], ""]).replace("\u2212", "-")
        if '"' in text:
            text = text.replace('"', " ") if delimiter == " " else text.encode().translate(None, b'"').decode()
        endings = _cell_endings(text, delimiter)
        if " " in endings and delimiter != " ":
            text = re.sub(rf" +(?=[{delimiter}\n])", "", text)
            endings = _cell_endings(text, delimiter)
        if endings - {delimiter, "\n", "n", "N"}:  # NumPy knows "nan" in either case
            text = _NO_RETURN_IN_LINE.sub("nan", text)
        rows = text[1:-1].split("\n")
        has_empty_cells = delimiter != " " and endings & {delimiter, "\n"}
        yield from (_with_empty_cells_filled(row, delimiter) for row in rows) if has_empty_cells else rows


def _with_empty_cells_filled(line: str, delimiter: str) -> str:
    empty, filled = delimiter * 2, f"{delimiter}nan{delimiter}"
    enclosed = delimiter + line + delimiter
    return enclosed.replace(empty, filled).replace(empty, filled)[1:-1]  # twice, since neighbours share a delimiter


def _cell_endings(text: str, delimiter: str) -> set[str]:
    """The characters other than digits in which cells end. Nearly always none, which spares searching the text."""
    codes = np.frombuffer(text.encode(), np.uint8)
    last, following = codes[:-1], codes[1:]
    ends_cell = (following == ord(delimiter)) | (following == ord("\n"))
    is_digit = last - np.uint8(ord("0")) < 10
    return set(map(chr, np.flatnonzero(np.bincount(last[ends_cell & ~is_digit]))))
