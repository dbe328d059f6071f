"""The margin of an image whose inside a kernel writes.

A launch costs more than a margin does, so such a kernel runs one extra row of threads, which call `fill_margin`.
"""

from gpurange_kernels.runtime.language import MARGIN, Images, unroll


def fill_margin(images: Images, f: int, size: tuple[int, int], thread: int, threads: int, value: float) -> None:
    """One thread's share of all that lies round an inside of `size` rows and columns."""
    bottom, right = MARGIN + size[0], MARGIN + size[1]
    for x in range(thread, images.shape[2], threads):
        for i in unroll(range(MARGIN)):
            images[f, i, x] = images[f, bottom + i, x] = value
        for y in range(bottom + MARGIN, images.shape[1]):
            images[f, y, x] = value
    for row in range(thread, size[0], threads):
        for j in unroll(range(MARGIN)):
            images[f, MARGIN + row, j] = images[f, MARGIN + row, right + j] = value
        for col in range(right + MARGIN, images.shape[2]):
            images[f, MARGIN + row, col] = value


def inside(images: Images) -> tuple[int, int]:
    """The rows and columns within the margin, with the padding that makes whole tiles."""
    return images.shape[1] - 2 * MARGIN, images.shape[2] - 2 * MARGIN
