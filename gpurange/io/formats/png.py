"""PNG, through Pillow."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from gpurange.errors import InputError
from gpurange.io.raw import DEFLATE_RATIO, Options, Raw, check_header
from gpurange_kernels.runtime.language import Array

_BIT_DEPTH_AT = 24


def scans(path: Path, options: Options) -> Iterator[Raw]:
    with path.open("rb") as file:
        yield Raw(decode(file, path.stat().st_size))


def decode(file: BinaryIO, size: int) -> Array:
    head = file.read(_BIT_DEPTH_AT + 1)
    file.seek(0)
    picture = PngImageFile(file)  # not Image.open, whose size limit is below ours
    (cols, rows), bits = picture.size, head[_BIT_DEPTH_AT]
    check_header(rows, cols, rows * cols * bits / 8 / DEFLATE_RATIO, size)
    # Pillow would cut 16-bit colour down to 8 bits, and stretch fewer bits up to 8.
    if (picture.mode, bits) not in (("I;16", 16), ("L", 8), ("RGB", 8), ("RGBA", 8)):
        raise InputError("it is a colour image or a mask, which holds no depth; give a 16-bit grey PNG")
    return np.asarray(picture)
