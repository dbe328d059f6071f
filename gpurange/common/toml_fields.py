"""Reading the TOML files that people write: every mistake is an InputError that names its place and field."""

import contextlib
import difflib
import math
import os
import re
import tomllib
from collections.abc import Collection
from typing import Any, NoReturn, TypeGuard

from gpurange.common.text import read_text
from gpurange.errors import InputError

_MOST_LEVELS = 64
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_DOTTED_KEY = re.compile(rf"(?:^|[\[{{,])[ \t]*+(?:{_KEY}[ \t]*+\.[ \t]*+){{{_MOST_LEVELS}}}", re.MULTILINE)


class Fields:
    """One table of a file."""

    def __init__(self, table: dict[str, Any], place: str, prefix: str = "") -> None:
        self.table, self.place, self._prefix = table, place, prefix

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Fields":
        try:
            return cls(_parsed(read_text(path)), str(path))
        except OSError as error:
            raise InputError(f"{path}: cannot be read ({error.strerror}); check the path") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except ValueError as error:  # also a number of thousands of digits
            raise InputError(f"{path}: is not valid TOML: {error}") from None

    def __contains__(self, key: str) -> bool:
        return key in self.table

    def fail(self, key: str, problem: str) -> NoReturn:
        raise InputError(f"{self.place}: field '{self._prefix}{key}' {problem}")

    def allow(self, keys: Collection[str]) -> None:
        for key in self.table:
            if key not in keys:
                self.fail(key, f"is not known here; {suggestion(key, keys)}")

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self.table and default is None:
            self.fail(key, "is missing")
        return self.table.get(key, default)

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key, default)
        if not isinstance(value, str) or not value.strip():
            self.fail(key, f"must be some text in quotes, not {value!r}")
        return value

    def choice(self, key: str, options: Collection[str]) -> str:
        value = self.text(key)
        if value not in options:
            self.fail(key, f"cannot be {value!r}; {suggestion(value, options)}")
        return value

    def flag(self, key: str) -> bool:
        value = self.get(key, False)
        if not isinstance(value, bool):
            self.fail(key, f"must be true or false, not {value!r}")
        return value

    def number(self, key: str, default: float | None = None) -> float:
        value = self.get(key, default)
        if not is_number(value) or math.isinf(value):
            self.fail(key, f"must be a finite number, not {value!r}")
        return float(value)

    def length(self, key: str) -> float:
        if (length := self.number(key)) <= 0:
            self.fail(key, f"must be a positive length in millimetres, not {length:g}")
        return length

    def vector(self, key: str, default: list[float] | None = None) -> tuple[float, float, float]:
        value = self.get(key, default)
        if not (isinstance(value, list) and len(value) == 3 and all(is_number(v) and math.isfinite(v) for v in value)):
            self.fail(key, f"must be three numbers [x, y, z], not {value!r}")
        return float(value[0]), float(value[1]), float(value[2])

    def inner(self, key: str) -> "Fields":
        value = self.get(key)
        if not isinstance(value, dict):
            self.fail(key, f"must be a table such as {{ name = value }}, not {value!r}")
        return Fields(value, self.place, f"{self._prefix}{key}.")

    def entries(self, key: str, title: str) -> list["Fields"]:
        """The `[[key]]` tables. Each is placed by its number and by its field `title`."""
        tables = self.table.get(key)
        if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
            self.fail(key, f"must be one or more tables, each headed [[{key}]]")
        return [
            Fields(table, f"{self.place}: {key} {number}" + (f" ({table[title]})" if title in table else ""))
            for number, table in enumerate(tables, 1)
        ]


def _parsed(text: str) -> dict[str, Any]:
    """tomllib recurses into nested values, and takes quadratic time over the parts of a dotted key."""
    if not _LONG_DOTTED_KEY.search(text):
        with contextlib.suppress(RecursionError):
            if _depth(table := tomllib.loads(text)) <= _MOST_LEVELS:
                return table
    raise InputError(f"is nested more than {_MOST_LEVELS} levels deep; give a file in the documented form")


def _depth(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, children), default=0)


def is_number(value: Any) -> TypeGuard[float]:
    if isinstance(value, float):
        return not math.isnan(value)
    return type(value) is int and abs(value) < 2**63


def suggestion(word: str, options: Collection[str]) -> str:
    close = difflib.get_close_matches(word.lower(), list(options), n=1)
    return f"did you mean '{close[0]}'?" if close else f"use one of: {', '.join(options)}"
