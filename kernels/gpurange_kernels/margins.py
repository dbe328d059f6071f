"""The margin of an image whose inside another kernel will write."""

from gpurange_kernels.runtime.language import MARGIN, Images, cells, unroll
from gpurange_kernels.runtime.records import Out


def fill_margins(value: float, images: Out[Images]) -> None:
    rows, cols = images.shape[1], images.shape[2]
    for f, _, i in cells(images.shape[0], 1, max(rows, cols // MARGIN)):
        if i < cols // MARGIN:
            for y in range(MARGIN):
                for k in unroll(range(MARGIN)):
                    images[f, y, i * MARGIN + k] = images[f, rows - 1 - y, i * MARGIN + k] = value
        if MARGIN <= i < rows - MARGIN:
            for k in unroll(range(MARGIN)):
                images[f, i, k] = images[f, i, cols - MARGIN + k] = value
