"""Height maps as text: a plain grid under any title rows, or a Gocator recording's surfaces. Also lists of points.

Each line is a row of the scan, with commas, semicolons, tabs or spaces between the cells. The text is UTF-8, or UTF-16
or UTF-32 with a byte-order mark.

- The decimal mark is a point or a comma, as the numbers show: `0,125` or `1,5` settles it. If `1,250` could separate
  thousands, or both marks occur, reading asks for `decimal`. A point, or a comma between semicolons, is the decimal
  mark if every number but 0 has one. A no-break space or an apostrophe may separate thousands.
- An empty cell, `NaN`, `#N/A` or `***` is no return, and a line of empty cells is a row of them. Such lines before or
  after a grid that has no other gap are a spreadsheet's padding, and are left out.
- Columns headed x, y and z, in any order and among others, are a list of points. So is a long grid of three columns.
- Title rows and footers are skipped. They may state the unit (`Unit,µm` or `Height (mm)`), another for the axes
  (`X unit,mm`), and the pitch, as Keyence's `XY Calibration` or Gwyddion's width and height.
- If the first row holds x and the first column y, as in a Gocator recording, they give the pitch and the position.
  The corner is empty, 0 or a label, and a row with no y or a column with no x is left out. Otherwise give `pitch`.
- A delimiter at the end of every row is not a column, unless a heading or an x stands over it, the title rows give a
  size that counts it, or the first column is empty too. No point depends on this, only the scan's width.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gpurange.common.text import read_text
from gpurange.errors import InputError
from gpurange.io.formats.text_cells import NUMBER, Dialect, check_values, parse_rows
from gpurange.io.formats.text_grid import find_grid, without_empty_lines
from gpurange.io.formats.text_marks import without_spacers
from gpurange.io.formats.text_titles import stated_pitch, stated_units
from gpurange.io.raw import MOST_FIELDS, Options, Raw
from gpurange_kernels.runtime.language import Array

_END = re.compile(r"\W*End\W*")
_COORDINATE = re.compile(r"\W*(?:points?[:_ .])?([xyz])(?:\W*|[\W_]+(?:[cmnuµ]?m|coord\w*)\W*)", re.IGNORECASE)
_POINT_COLUMNS = re.compile(r"\W*x\b.*\by\b.*\bz\b", re.IGNORECASE)


def scans(path: Path, options: Options) -> Iterator[Raw]:
    lines = without_spacers(read_text(path, errors="replace")).split("\n")
    if surfaces := [number for number, line in enumerate(lines) if line[:20].lstrip('" ').startswith("Y\\X")]:
        yield from _gocator(lines, surfaces, options.decimal)
        return
    titles, values, has_axes = find_grid(lines, options.decimal)
    unit, lateral_unit = stated_units(titles)
    if columns := _point_columns(titles, values, lines):
        yield Raw(values[:, columns], "cloud", unit, usual_unit=1.0)
    elif has_axes:
        yield _with_axes(values, unit, lateral_unit=lateral_unit or unit or 1.0)
    else:
        yield Raw(values, "heights", unit, usual_unit=1.0, pitch=stated_pitch(titles, values.shape))


def _point_columns(titles: list[str], values: Array, lines: list[str]) -> list[int] | None:
    """The columns of x, y and z if the file is a list of points: by their headings, or else the first three."""
    dialect, (count, width) = Dialect.of(lines), values.shape
    for position, title in enumerate(titles):
        headings = dialect.cells(title.lstrip("#/ "))
        names = [found[1].lower() if (found := _COORDINATE.fullmatch(cell)) else "" for cell in headings]
        if len(names) == width and sorted(filter(None, names)) == ["x", "y", "z"]:
            for line in titles[position + 1 :]:  # a first point with a typing error would pass for a title
                if any(NUMBER.fullmatch(cell) for cell in dialect.cells(line)):
                    check_values(dialect.cells(line), lines.index(line) + 1)
            return [names.index(axis) for axis in "xyz"]
    is_headed = bool(titles and _POINT_COLUMNS.match(titles[-1])) and 3 <= width <= MOST_FIELDS
    return [0, 1, 2] if is_headed or (width == 3 and count > 8 * width) else None


def _gocator(lines: list[str], surfaces: list[int], decimal: str | None) -> Iterator[Raw]:
    """A surface is a row of x, then rows that each start with their y, then "End"."""
    ends = [number for number, line in enumerate(lines) if _END.fullmatch(line)]
    for start in surfaces:
        section = max((end + 1 for end in ends if end < start), default=0)
        if any("intensity" in line[:40].lower() for line in lines[section:start]):
            continue
        end = min((end for end in ends if end > start), default=len(lines))
        if ends and end == len(lines):
            raise ValueError('its last surface has no "End"')
        rows = [lines[start].replace("Y\\X", "", 1), *lines[start + 1 : end]]
        values = without_empty_lines(parse_rows(rows, Dialect.of(rows), start, decimal))
        yield _with_axes(values, 1.0 if ends else None, lateral_unit=1.0)


def _with_axes(table: Array, unit: float | None, *, lateral_unit: float) -> Raw:
    """The first row holds x and the first column y, unless both merely count."""
    x, y, values = table[0, 1:], table[1:, 0], table[1:, 1:]
    if min(values.shape) < 2 or all(axis[0] in (0, 1) and (np.diff(axis) == 1).all() for axis in (x, y)):
        return Raw(values, "heights", unit, usual_unit=1.0)
    dx, dy = _step(x, "x in its first row") * lateral_unit, _step(y, "y in its first column") * lateral_unit
    upright = values[:: -1 if dy > 0 else 1, :: 1 if dx > 0 else -1]
    corner = [x.min() * lateral_unit, y.min() * lateral_unit, 0]
    return Raw(upright, "heights", unit, usual_unit=1.0, pitch=(abs(dx), abs(dy)), shift=corner)


def _step(axis: Array, what: str) -> float:
    step = float(axis[-1] - axis[0]) / (len(axis) - 1)
    if not step or not np.abs(np.diff(axis) - step).max() <= 0.6 * abs(step):
        raise InputError(f"the values of {what} are missing or not evenly spaced; export it with uniform spacing")
    return float(f"{step:.12g}")
