"""From classified pixels to the sets of object pixels that stand apart. The work is on cells of 4 x 4 pixels."""

from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition.foreground.parameters import GAP_REACH, WIRE_LENGTH
from gpurange_kernels.foreground import CELL, OBJECT, SUPPORT
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import MARGIN, Array
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.union_find import find_root, unite


class Window(NamedTuple):
    """Some pixels of a batch. The stops are one past the last row and column."""

    frame: int
    top: int
    row_stop: int
    left: int
    col_stop: int


class View(NamedTuple):
    """The first and last row, and column, that have a return."""

    top: int
    bottom: int
    left: int
    right: int


class _Cell(NamedTuple):
    row: int
    col: int
    steps: int
    """By how many more cells its piece may grow from here."""


class _Piece(NamedTuple):
    """A set of cells, and their bounding box."""

    number: int
    top: int
    row_stop: int
    left: int
    col_stop: int


_Cells = Annotated[Array, Axes("cells", _Cell)]
_Pieces = Annotated[Array, Axes("pieces", _Piece)]
Windows = Annotated[Array, Axes("windows", Window)]
Views = Annotated[Array, Axes("frames", View)]


class RegionTable(NamedTuple):
    """The regions of a batch, by frame and then in reading order."""

    windows: Windows
    masks: Array
    """Those of all the windows, flat and end to end."""
    views: Views


@host
def find_regions(classes: Array, counts: Array, labels: Array, least: int) -> RegionTable:
    """Those of at least `least` pixels. `classes` and `counts` are a batch's `Classified`."""
    views: Views = np.empty((len(classes), width(View)), np.int64)
    found, pixels = [], 0
    for f in range(len(classes)):
        views[f] = _bounds(classes[f, MARGIN : MARGIN + labels.shape[1], MARGIN : MARGIN + labels.shape[2]])
        owners, table = _join_cells(counts[f, 0], counts[f, 1], least)
        pieces: _Pieces = table
        for n in range(len(pieces)):
            top, left = pieces[n].top * CELL, pieces[n].left * CELL
            mask = _mask_of(pieces[n], owners, classes[f])
            if _is_an_object(mask, top, left, classes[f], labels[f], least):
                first_row, last_row, first_col, last_col = _bounds(mask)
                window = Window(f, top + first_row, top + last_row + 1, left + first_col, left + last_col + 1)
                found.append((window, mask, first_row, first_col))
                pixels += (last_row + 1 - first_row) * (last_col + 1 - first_col)

    windows: Windows = np.empty((len(found), width(Window)), np.int64)
    masks, start = np.empty(pixels, np.bool_), 0
    for n in range(len(found)):
        window, mask, first_row, first_col = found[n]
        windows[n] = window
        for y in range(window.row_stop - window.top):
            source, target = mask[first_row + y][first_col:], masks[start : start + window.col_stop - window.left]
            for x in range(len(target)):
                target[x] = source[x]
            start += len(target)
    return RegionTable(windows, masks, views)


def _bounds(image: Array) -> View:
    """Of the pixels that are not 0, which VOID is; or of all, if there are none."""
    last_row, last_col = image.shape[0] - 1, image.shape[1] - 1
    top, bottom = _blank_lines(image), last_row - _blank_lines(image[::-1])
    return View(top, bottom, _blank_lines(image.T), last_col - _blank_lines(image.T[::-1]))


@borrowing
def _blank_lines(image: Array) -> int:
    """How many of the first rows are all 0; or 0, if all are."""
    for line in range(image.shape[0]):
        for place in range(image.shape[1]):
            if image[line, place]:
                return line
    return 0


def _join_cells(objects: Array, supports: Array, least: int) -> tuple[Array, _Pieces]:
    """The number of the piece that each cell with object pixels is in; and the pieces that are large enough.

    Cells with object pixels are one piece if they touch, or if they meet after growing through cells that show no
    support, since a steep or dark band across an object gives no returns.
    """
    rows, cols = objects.shape
    owners, count = np.full((rows, cols), -1, np.int32), 0
    cells: _Cells = np.empty((rows * cols, width(_Cell)), np.int32)
    for y in range(rows):
        for x in range(cols if _any(objects[y]) else 0):
            if objects[y, x]:
                owners[y, x] = count
                cells[count] = _Cell(y, x, 0)
                count += 1
    parents = np.arange(count)
    for n in range(count):
        for y in range(max(cells[n].row - 1, 0), cells[n].row + 1):
            for x in range(max(cells[n].col - 1, 0), min(cells[n].col + 2, cols)):
                if 0 <= owners[y, x] < n:
                    unite(parents, n, owners[y, x])
        parents[n] = find_root(parents, n)

    sizes = _sizes(parents, cells, objects)
    for n in range(count):  # specks do not grow, or they would chain together
        size = sizes[parents[n]]
        cells[n].steps = np.ceil(GAP_REACH * np.sqrt(size) / CELL) if size >= least else 0
    _grow_through_gaps(cells, parents, owners, supports)

    sizes = _sizes(parents, cells, objects)
    for n in range(count):
        owners[cells[n].row, cells[n].col] = parents[n]
    return owners, _large_pieces(cells, parents, sizes, least)


@borrowing
def _grow_through_gaps(cells: _Cells, parents: Array, owners: Array, supports: Array) -> None:
    """Breadth first, uniting the pieces that meet. `cells` starts with the objects' own, and serves as the queue."""
    (rows, cols), done, queued = owners.shape, 0, len(parents)
    while done < queued:
        row, col, steps = cells[done]
        for y in range(max(row - 1, 0), min(row + 2, rows)):
            for x in range(max(col - 1, 0), min(col + 2, cols)):
                if owners[y, x] >= 0:
                    if done >= len(parents):
                        unite(parents, owners[row, col], owners[y, x])
                elif steps > 0 and supports[y, x] < CELL:
                    owners[y, x] = owners[row, col]
                    cells[queued] = _Cell(y, x, steps - 1)
                    queued += 1
        done += 1


def _large_pieces(cells: _Cells, roots: Array, sizes: Array, least: int) -> _Pieces:
    """Those of at least `least` pixels, in reading order, as the cells are."""
    pieces: _Pieces = np.empty((len(roots), width(_Piece)), np.int64)
    place_of, count = np.full(len(roots), -1), 0
    for n in range(len(roots)):
        y, x, root = cells[n].row, cells[n].col, roots[n]
        if sizes[root] < least:
            continue
        if place_of[root] < 0:
            place_of[root] = count
            pieces[count] = _Piece(root, y, y + 1, x, x + 1)
            count += 1
        _, top, _, left, col_stop = pieces[place_of[root]]
        pieces[place_of[root]] = _Piece(root, top, y + 1, min(left, x), max(col_stop, x + 1))
    return pieces[:count]


@borrowing
def _any(counts: Array) -> bool:
    """Without a branch, so that it vectorises: most rows of cells are empty."""
    bits = np.uint8(0)
    for x in range(len(counts)):
        bits = np.uint8(bits | counts[x])
    return bool(bits != 0)


def _sizes(parents: Array, cells: _Cells, objects: Array) -> Array:
    """The object pixels of each root. Points every node at its root."""
    sizes = np.zeros(len(parents), np.int64)
    for n in range(len(parents)):
        parents[n] = find_root(parents, n)
        sizes[parents[n]] += objects[cells[n].row, cells[n].col]
    return sizes


def _mask_of(piece: _Piece, owners: Array, classes: Array) -> Array:
    """The object pixels of a piece, over its box of cells."""
    number, top, bottom, left, right = piece
    mask = np.empty(((bottom - top) * CELL, (right - left) * CELL), np.bool_)
    owned = np.empty(mask.shape[1], np.bool_)
    for i in range(len(mask)):
        if i % CELL == 0:
            for j in range(len(owned)):
                owned[j] = owners[top + i // CELL, left + j // CELL] == number
        row = classes[top * CELL + i + MARGIN][left * CELL + MARGIN :]
        for j in range(len(owned)):
            mask[i, j] = owned[j] & (row[j] == OBJECT)
    return mask


@borrowing
def _is_an_object(mask: Array, top: int, left: int, classes: Array, labels: Array, least: int) -> bool:
    """Whether it is more than flying pixels or peaks of the noise: it has faces, an inside, or a wire's length."""
    count, on_faces, inner = 0, 0, 0
    for i in range(mask.shape[0]):
        for j in range(mask.shape[1]):
            if mask[i, j]:
                y, x = top + i, left + j
                apart = not _shares_face_with_support(classes, labels, y, x)
                count, on_faces = count + apart, on_faces + (apart and labels[y, x] > 0)
                inner += _is_inner(classes, y + MARGIN, x + MARGIN)
                if on_faces >= least or 2 * inner >= least or count >= WIRE_LENGTH * least:
                    return True
    return False


@borrowing
def _shares_face_with_support(classes: Array, labels: Array, y: int, x: int) -> bool:
    """As the peaks of the noise on a wave's crest do."""
    for row, col in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
        if classes[row + MARGIN, col + MARGIN] == SUPPORT and labels[row, col] == labels[y, x] > 0:
            return True
    return False


@borrowing
def _is_inner(classes: Array, y: int, x: int) -> bool:
    """Whether object pixels surround it, on at least six sides and with no support between them."""
    objects = 0
    for row in range(y - 1, y + 2):
        for col in range(x - 1, x + 2):
            if classes[row, col] == SUPPORT:
                return False
            objects += classes[row, col] == OBJECT
    return objects > 6
