"""Numbers, vectors and names as text for people."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(value: Any) -> str:
    """With control characters escaped, so that no name acts on a terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def number(value: float | None, digits: int = 3) -> str:
    """To so many significant digits, or to a whole number if that has more. None and NaN are a dash."""
    if value is None or value != value:
        return "-"
    return f"{value:.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(labels: Iterable[int]) -> str:
    return ", ".join(map(str, labels))


def limits_text(low: float, high: float, unit: str) -> str:
    """Of a check. No length or angle that is gauged can be negative, so such a lower limit is left out."""
    span = f"at most {high:.5g}" if low <= 0 else f"{low:.5g} to {high:.5g}"
    return f"{span}{unit}" if unit == "°" else f"{span} {unit}"


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def point(coordinates: Iterable[float]) -> str:
    return ", ".join(f"{value:z.2f}" for value in coordinates) + " mm"


def direction(components: Iterable[float]) -> str:
    return ", ".join(f"{value:z.3f}" for value in components)


def name_of(name: str | None) -> str:
    return "(unknown)" if name is None else name


def yield_text(verdicts: Counter[str]) -> str:
    """The share that passed, rounded down so that one failure in many never reads as 100%."""
    return f"{1000 * verdicts['pass'] // verdicts.total() / 10:.1f}%" if verdicts.total() else "-"
