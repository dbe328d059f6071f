"""From classified pixels to the sets of object pixels that stand apart. The work is on cells of 4 x 4 pixels."""

from typing import Annotated, NamedTuple

import numpy as np

from gpurange.recognition.parameters import GAP_REACH
from gpurange_kernels.foreground import CELL, OBJECT, SUPPORT, VOID
from gpurange_kernels.runtime.device import borrowing, host
from gpurange_kernels.runtime.language import MARGIN, Array
from gpurange_kernels.runtime.records import Axes, width
from gpurange_kernels.union_find import find_root, unite

_THREAD = 8  # times the least pixels: a line of so many is a wire or a pin, and no fringe of flying pixels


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
        views[f] = _view(classes[f, MARGIN : MARGIN + labels.shape[1], MARGIN : MARGIN + labels.shape[2]])
        pieces, boxes = _join_cells(counts[f, 0], counts[f, 1], least)
        for box in boxes:
            top, left, mask = _pixels_of(pieces, box[0], box[1:], classes[f], labels[f], least)
            if mask.size:
                found.append((Window(f, top, top + mask.shape[0], left, left + mask.shape[1]), mask))
                pixels += mask.size

    windows: Windows = np.empty((len(found), width(Window)), np.int64)
    masks, start = np.empty(pixels, np.bool_), 0
    for n in range(len(found)):
        window, mask = found[n]
        windows[n] = window
        for y in range(mask.shape[0]):
            for x in range(mask.shape[1]):
                masks[start + x] = mask[y, x]
            start += mask.shape[1]
    return RegionTable(windows, masks, views)


def _view(classes: Array) -> View:
    last_row, last_col = classes.shape[0] - 1, classes.shape[1] - 1
    top, bottom = _blank_lines(classes), last_row - _blank_lines(classes[::-1])
    return View(top, bottom, _blank_lines(classes.T), last_col - _blank_lines(classes.T[::-1]))


@borrowing
def _blank_lines(classes: Array) -> int:
    """How many of the first lines have no return; 0 if none has."""
    for line in range(classes.shape[0]):
        for place in range(classes.shape[1]):
            if classes[line, place] != VOID:
                return line
    return 0


def _join_cells(objects: Array, supports: Array, least: int) -> tuple[Array, Array]:
    """Each cell's piece, or -1; and (piece, top, bottom, left, right) for each piece that is large enough.

    Cells with object pixels are one piece if they touch, or if they meet after growing through cells that show no
    support, since a steep or dark band across an object gives no returns.
    """
    rows, cols = objects.shape
    owners, queue, count = np.full((rows, cols), -1, np.int32), np.empty((rows * cols, 3), np.int32), 0
    for y in range(rows):
        for x in range(cols):
            if objects[y, x]:
                owners[y, x], queue[count, 0], queue[count, 1], count = count, y, x, count + 1
    parents = np.arange(count)
    for n in range(count):
        for y in range(max(queue[n, 0] - 1, 0), queue[n, 0] + 1):
            for x in range(max(queue[n, 1] - 1, 0), min(queue[n, 1] + 2, cols)):
                if 0 <= owners[y, x] < n:
                    unite(parents, n, owners[y, x])
        parents[n] = find_root(parents, n)
    sizes = _sizes(parents, queue, objects)
    for n in range(count):  # the steps that each cell has left; specks take none, or they would chain together
        size = sizes[parents[n]]
        queue[n, 2] = np.ceil(GAP_REACH * np.sqrt(size) / CELL) if size >= least else 0

    done, queued = 0, count
    while done < queued:
        row, col, steps = queue[done, 0], queue[done, 1], queue[done, 2]
        for y in range(max(row - 1, 0), min(row + 2, rows)):
            for x in range(max(col - 1, 0), min(col + 2, cols)):
                if owners[y, x] >= 0:
                    if done >= count:
                        unite(parents, owners[row, col], owners[y, x])
                elif steps > 0 and supports[y, x] < CELL:
                    owners[y, x] = owners[row, col]
                    queue[queued, 0], queue[queued, 1], queue[queued, 2], queued = y, x, steps - 1, queued + 1
        done += 1

    sizes, box_of = _sizes(parents, queue, objects), np.full(count, -1)
    boxes, found = np.empty((count, 5), np.int64), 0
    for n in range(count):
        y, x, piece = queue[n, 0], queue[n, 1], parents[n]
        owners[y, x] = piece
        if sizes[piece] >= least:
            if box_of[piece] < 0:
                box_of[piece], found = found, found + 1
                boxes[box_of[piece], 0], boxes[box_of[piece], 1] = piece, y
                boxes[box_of[piece], 3], boxes[box_of[piece], 4] = x, x + 1
            box = boxes[box_of[piece]]
            box[2], box[3], box[4] = y + 1, min(box[3], x), max(box[4], x + 1)
    return owners, boxes[:found]


def _sizes(parents: Array, cells: Array, objects: Array) -> Array:
    """The object pixels of each root. Points every node at its root."""
    sizes = np.zeros(len(parents), np.int64)
    for n in range(len(parents)):
        parents[n] = find_root(parents, n)
        sizes[parents[n]] += objects[cells[n, 0], cells[n, 1]]
    return sizes


def _pixels_of(
    pieces: Array, piece: int, box: Array, classes: Array, labels: Array, least: int
) -> tuple[int, int, Array]:
    """The top, left and mask of a piece. The mask is empty if it is only flying pixels or peaks of the noise."""
    top, left = box[0] * CELL, box[2] * CELL
    mask = np.zeros(((box[1] - box[0]) * CELL, (box[3] - box[2]) * CELL), np.bool_)
    first_row, last_row, first_col, last_col = len(mask), 0, mask.shape[1], 0
    count, on_faces, inner = 0, 0, 0
    for i in range(mask.shape[0]):
        for cell in range(box[2], box[3]):
            if pieces[(top + i) // CELL, cell] != piece:
                continue
            for x in range(cell * CELL, (cell + 1) * CELL):
                y, j = top + i, x - left
                if classes[y + MARGIN, x + MARGIN] == OBJECT:
                    mask[i, j] = True
                    first_row, last_row, first_col, last_col = min(first_row, i), i, min(first_col, j), max(last_col, j)
                    if count < _THREAD * least and 2 * inner < least:
                        apart = not _shares_face_with_support(classes, labels, y, x)
                        count, on_faces = count + apart, on_faces + (apart and labels[y, x] > 0)
                        inner += _is_inner(classes, y + MARGIN, x + MARGIN)
    if on_faces < least and 2 * inner < least and count < _THREAD * least:
        return top, left, mask[0:0, 0:0]
    return top + first_row, left + first_col, mask[first_row : last_row + 1, first_col : last_col + 1]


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
