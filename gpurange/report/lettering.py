"""Names in pictures: a font that has their letters, and a place for each that hides no other object or name.

PNG files have Latin, Greek and Cyrillic, and other scripts if Noto Sans CJK, DejaVu Sans, Microsoft YaHei or Arial
Unicode is installed. Pages draw any script.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from ttf_opensans import OPENSANS_SEMIBOLD

from gpurange.geometry.pixel_boxes import Box, grown
from gpurange.report.formatting import printable
from gpurange_kernels.runtime.language import Array

# Open Sans has Latin, Greek and Cyrillic. The rest are looked for among the fonts of Linux, Windows and macOS.
_FONTS = (str(OPENSANS_SEMIBOLD.path), "NotoSansCJK-Regular.ttc", "DejaVuSans.ttf", "msyh.ttc", "Arial Unicode.ttf")
_NO_LETTER = "\U0010ffff"  # every font draws it as its box for a missing letter
_MEASURING_SIZE = 32  # pixels
_LINE_HEIGHT, _SIDE_MARGIN = 1.4, 0.25  # of a name's box, in font sizes
_SHRINKING = (1, 0.75, 0.55)  # the sizes at which a name is tried, before its object's number is written instead
_SMALLEST = 9  # pixels
_LONGEST = 40  # letters
_RIM = (18, 18, 22)


class Name(NamedTuple):
    """Some text and its place, in a picture's pixels."""

    number: int
    """Of its object, from 1."""
    text: str
    x: float
    y: float
    """The middle of the text."""
    size: float
    width: float


def place_names(objects: Array, names: Sequence[str]) -> list[Name]:
    """Put each name above its object, or else on it. Where there is no room for a name, its number stands for it.

    `objects` is a label image of the picture's size, in which `names[n - 1]` has the label `n`. Among several
    objects a name follows its number, as in the tables.
    """
    full_size = max(math.sqrt(objects.size) / max(34, 5 * math.sqrt(len(names))), 12)
    sizes = list(dict.fromkeys(max(round(full_size * factor), _SMALLEST) for factor in _SHRINKING))
    written, placed, numbered = np.zeros(objects.shape, bool), [], len(names) > 1
    windows = ndimage.find_objects(objects, len(names)) if names else []
    for number, (name, window) in enumerate(zip(names, windows, strict=True), 1):
        if window is None:
            continue
        texts = _one_line(f"{number} {name}" if numbered else name), str(number)
        for text, size in itertools.product(texts, sizes):
            width = _width(text) * size
            rows, cols = math.ceil(_LINE_HEIGHT * size) | 1, math.ceil(width + 2 * _SIDE_MARGIN * size) | 1  # odd
            if middle := _free_place(objects, written, number, window, (rows, cols)):
                row, col = middle
                written[row - rows // 2 : row + rows // 2 + 1, col - cols // 2 : col + cols // 2 + 1] = True
                placed.append(Name(number, text, col + 0.5, row + 0.5, size, round(width, 1)))
                break
    return placed


def write_names(pixels: Array, names: Sequence[Name]) -> Array:
    picture = Image.fromarray(pixels)
    for name in names:
        text = name.text if _font_file(name.text) else str(name.number)
        write(picture, (name.x, name.y), text, name.size)
    return np.asarray(picture)


def write(picture: Image.Image, at: tuple[float, float], text: str, size: float, anchor: str = "mm") -> None:
    """White on a dark rim."""
    text = _one_line(text, longest=len(text) * 10)
    font = _font(_font_file(text) or _FONTS[0], size)
    ImageDraw.Draw(picture).text(at, text, "white", font, anchor, stroke_width=1 + round(size / 24), stroke_fill=_RIM)


def _free_place(
    objects: Array, written: Array, number: int, window: Box, shape: tuple[int, int]
) -> tuple[int, int] | None:
    """The middle of a name's box of `shape` that touches this object and covers no other, nor a name."""
    near = grown(window, max(shape), objects.shape)
    own = objects[near] == number
    blocked = written[near] | ((objects[near] > 0) & ~own)
    free = ~ndimage.maximum_filter(blocked, shape, mode="constant", cval=True)
    places = np.argwhere(free & ndimage.maximum_filter(own, shape))
    if not len(places):
        return None
    # Just above the object the name hides nothing. But between two objects it could be taken for either's.
    centre = np.argwhere(own).mean(0)
    top = max(window[0].start - near[0].start - shape[0] // 2, 0)
    left = max(round(centre[1]) - shape[1] // 2, 0)
    is_clear_above = not blocked[max(top - shape[0] * 3 // 2, 0) : top + shape[0] // 2, left : left + shape[1]].any()
    goal = (top, centre[1]) if is_clear_above else centre
    row, col = places[np.square(places - goal).sum(1).argmin()].tolist()
    return row + near[0].start, col + near[1].start


def _one_line(text: str, longest: int = _LONGEST) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _width(text: str) -> float:
    """In font sizes. A letter that no font here has may be drawn by a browser, and is no wider than it is high."""
    if file := _font_file(text):
        return _font(file, _MEASURING_SIZE).getlength(text) / _MEASURING_SIZE
    return sum(_width(letter) if _font_file(letter) else 1 for letter in text)


def _font_file(text: str) -> str | None:
    """The first font that has all its letters."""
    return next((file for file in _FONTS if all(_has_letter(file, letter) for letter in text)), None)


@functools.cache
def _has_letter(file: str, letter: str) -> bool:
    if not _is_installed(file):
        return False
    font = _font(file, _MEASURING_SIZE)
    return letter == " " or bytes(font.getmask(letter)) != bytes(font.getmask(_NO_LETTER))


@functools.cache
def _is_installed(file: str) -> bool:
    try:
        return bool(_font(file, _MEASURING_SIZE))
    except OSError:
        return False


@functools.lru_cache(maxsize=32)
def _font(file: str, size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
