"""The one place where bytes become text: a byte-order mark names the encoding, and without one it is UTF-8."""

import codecs
import os
from pathlib import Path
from typing import TextIO

from gpurange.errors import InputError

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_ENCODING_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_HEAD = 4096  # bytes in which a binary file, or UTF-16 without its mark, shows a NUL
_REMEDY = "save it as UTF-8 text"


def decode(data: bytes, errors: str = "strict") -> str:
    """The text in these bytes, without its byte-order mark. Line endings stay as they are.

    Parameters
    ----------
    data : bytes
    errors : str
        As for `bytes.decode`. Use "replace" where only numbers matter, and "surrogateescape" for file names.

    Raises
    ------
    InputError
        If the bytes are not text. The message gives the cause; the caller adds the file's name.

    Examples
    --------
    >>> decode("5 µm".encode("utf-16"))
    '5 µm'
    """
    encoding = _encoding_of(data[:_HEAD])
    try:
        return data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(f"line {line} is not {encoding.removesuffix('-sig').upper()} text; {_REMEDY}") from None


def read_text(path: str | os.PathLike[str], errors: str = "strict") -> str:
    """A file's text, as `decode` gives it, with "\\n" for every kind of line ending. OSError is passed on."""
    text = decode(Path(path).read_bytes(), errors)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def open_text(path: str | os.PathLike[str]) -> TextIO:
    """Open a file of numbers that may be too large to hold as text. Bytes that cannot be decoded are replaced."""
    with Path(path).open("rb") as file:
        encoding = _encoding_of(file.read(_HEAD))
    return Path(path).open(encoding=encoding, errors="replace")


def has_byte_order_mark(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF8, *_ENCODING_BY_MARK))


def _encoding_of(head: bytes) -> str:
    for mark, encoding in _ENCODING_BY_MARK.items():
        if head.startswith(mark):
            return encoding
    if b"\0" in head:
        raise InputError(f"it is binary, or UTF-16 without a byte-order mark; {_REMEDY}")
    return "utf-8-sig"
