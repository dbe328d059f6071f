"""What the title rows of a CSV grid say of its units and its pitch."""

import re

from gpurange.errors import InputError

_PREFIXES = {"": 1000.0, "c": 10.0, "centi": 10.0, "m": 1.0, "milli": 1.0, "n": 1e-6, "nano": 1e-6}
_PREFIXES |= {"p": 1e-9, "å": 1e-7}
_LENGTH = r"((?:[cmnp]|[uµμ\ufffd]+)?m|(?:centi|milli|micro|nano)?met(?:er|re)s?|microns?|Å|inch(?:es)?)\b"
_UNIT = re.compile(
    rf"\b(?:(?P<lateral>x|y|xy|lateral|horizontal)(?:[ _-]axis)?(?:[ _-]?units?)?"
    rf"|(?P<height>heights?|z|vertical|values?)(?: map| data|[ _-]axis)?(?:[ _-]?units?)?|units?)"
    rf"(?: in)?[\s\"',;:=(\[]{{1,5}}{_LENGTH}",
    re.IGNORECASE,
)
_PITCH = re.compile(rf"XY Calibration\W+(\d+(?:[.,]\d+)?)[\s\",;]+{_LENGTH}", re.IGNORECASE)  # Keyence's microscopes
_GWYDDION = re.compile(
    r"^#[^:\n]+:\s*(?P<width>\d[\d.,]*(?:e[-+]?\d+)?) (?P<width_unit>\S+)\n"
    r"#[^:\n]+:\s*(?P<height>\d[\d.,]*(?:e[-+]?\d+)?) (?P<height_unit>\S+)\n"
    r"#[^:\n]+:\s*(?P<value_unit>[^\s\d]+)$",
    re.MULTILINE,
)


def stated_units(titles: list[str]) -> tuple[float | None, float | None]:
    """Millimetres a unit of height, and a unit of x and y. One stated for its own axis goes before a general one."""
    if header := _gwyddion_header(titles):
        return _millimetres(header["value_unit"]), None
    stated: dict[str, float] = {}
    for found in _UNIT.finditer("\n".join(titles)):
        stated.setdefault(
            "lateral" if found["lateral"] else "height" if found["height"] else "", _millimetres(found[3])
        )
    return stated.get("height", stated.get("")), stated.get("lateral", stated.get(""))


def stated_pitch(titles: list[str], shape: tuple[int, ...]) -> tuple[float, float] | None:
    """(dx, dy) in millimetres, from Keyence's pixel size or from Gwyddion's width and height of the whole scan."""
    if header := _gwyddion_header(titles):
        width, height = (_length(header[side], header[f"{side}_unit"]) for side in ("width", "height"))
        return width / shape[1], height / shape[0]
    found = _PITCH.search("\n".join(titles))
    step = _length(found[1], found[2]) if found else 0
    return (step, step) if step else None


def _gwyddion_header(titles: list[str]) -> re.Match[str] | None:
    """Its labels are in the user's language, so it is known by its form."""
    return _GWYDDION.search("\n".join(title.strip(',;\t" ') for title in titles))


def _length(number: str, unit: str) -> float:
    return float(number.replace(",", ".")) * _millimetres(unit)


def _millimetres(unit: str) -> float:
    if not re.fullmatch(_LENGTH, unit, re.IGNORECASE):
        raise InputError(f"its title rows give the unit {unit!r}, which is not a length; export the height channel")
    if unit.lower().startswith("inch"):
        return 25.4
    return _PREFIXES.get(re.sub(r"(m|met(er|re)s?)$", "", unit.lower()), 1e-3)  # micro has the most spellings
