"""The margin of an image whose inside another kernel will write."""

from gpurange_kernels.runtime.language import MARGIN, Images, cells, unroll
from gpurange_kernels.runtime.records import Out


def fill_margins(value: float, images: Out[Images]) -> None:
    """The margin consists of squares, and a thread fills one row of a square on each of the four sides."""
    rows, cols = images.shape[1], images.shape[2]
    for f, square, i in cells(images.shape[0], max(rows, cols) // MARGIN, MARGIN):
        start = square * MARGIN
        if start < cols:
            for k in unroll(range(MARGIN)):
                images[f, i, start + k] = images[f, rows - 1 - i, start + k] = value
        if MARGIN <= start < rows - MARGIN:
            for k in unroll(range(MARGIN)):
                images[f, start + i, k] = images[f, start + i, cols - MARGIN + k] = value
