"""Inspected parts on a scan's page: the deviation, and the tables and cards of the parts, defects and checks."""

from collections import Counter
from collections.abc import Sequence

from gpurange.image import RangeImage
from gpurange.inspection.results import FAIL, PASS, UNKNOWN, Inspection, Measurement
from gpurange.report import inspection_pictures, pictures
from gpurange.report.cards import Card, card_of, object_card
from gpurange.report.formatting import counted, limits_text, name_of
from gpurange.report.inspection_fields import DEFECT, INSPECTION, defects_of, measurements_of
from gpurange.report.lettering import place_names
from gpurange.report.markup import css_colour
from gpurange.report.panels import Gauge, Key, Row, ScanPanel, Table, View

_WORST_FIRST = (FAIL, UNKNOWN, PASS)
_MOST_DEFECTS = 2000  # rows of a table
_CHECK_HEADINGS = (">object", "check", ">value", "limits", "verdict")
_GAUGE_REACH = 2  # the length of a gauge, in widths of the tolerance band
_OF_RECOGNITION = ("position", "turned")


def add_inspections(panel: ScanPanel, image: RangeImage, parts: Sequence[Inspection]) -> None:
    objects = pictures.object_labels(parts, panel.view)
    cards = panel.add_regions("objects", objects, [_part_card(*numbered) for numbered in enumerate(parts, 1)])
    headings, rows = INSPECTION.listing(parts, on_page=True)
    order = sorted(range(len(parts)), key=lambda index: _WORST_FIRST.index(parts[index].verdict))
    linked = [Row(rows[index], [index + 1], cards[index]) for index in order]
    panel.tables.append(Table("Objects", headings, linked, len(linked), "objects"))
    _add_defects(panel, parts)
    _add_checks(panel, parts, cards)

    limit = inspection_pictures.scale_limit(parts)
    low, high = inspection_pictures.scale_ends(limit)
    keys = [
        Key("defect", css_colour(inspection_pictures.DEFECT_OUTLINE)),
        Key("not compared", css_colour(inspection_pictures.NOT_COMPARED)),
        Key("names", switch="names"),
    ]
    deviation = inspection_pictures.deviation_picture(image, parts, panel.view, limit)
    scale = Key.scale(low, inspection_pictures.MISSING_TO_EXCESS, high)
    panel.add_view(deviation, View("Deviation", [scale, *keys], "objects", "names", "Objects"))
    scores = inspection_pictures.score_picture(image, parts, panel.view)
    scale = Key.scale("0", inspection_pictures.GOOD_TO_FAILING, "2, where above 1 fails")
    panel.add_view(scores, View("Score", [scale, *keys], "objects", "names", "Objects"))
    panel.names = place_names(objects, [inspection_pictures.name_and_verdict(part) for part in parts])
    verdicts = Counter(part.verdict for part in parts)
    panel.summary.append(
        f"{counted(len(parts), 'object')}: {verdicts[PASS]:,} passed, {verdicts[FAIL]:,} failed "
        f"and {verdicts[UNKNOWN]:,} could not be judged."
    )


def _part_card(number: int, part: Inspection) -> Card:
    """What inspection found, and then where the part is."""
    recognised = object_card(number, part)
    if part.name is None:
        return recognised
    card = card_of(f"Object {number}, {inspection_pictures.name_and_verdict(part)}", INSPECTION, part)
    card.facts.extend(fact for fact in recognised.facts if fact[0] in _OF_RECOGNITION)
    return card


def _add_defects(panel: ScanPanel, parts: Sequence[Inspection]) -> None:
    defects = sorted(defects_of(parts), key=lambda found: -found.item.score)
    shown = defects[:_MOST_DEFECTS]
    labels = pictures.region_labels([found.item.region for found in shown], panel.view)
    titles = [f"A defect of object {found.object}, {name_of(found.name)}" for found in shown]
    cards = panel.add_regions(
        "defects", labels, [card_of(title, DEFECT, found.item) for title, found in zip(titles, shown, strict=True)]
    )
    headings, rows = DEFECT.listing((found.item for found in shown), on_page=True)
    linked = [Row([found.object, *rows[index]], [index + 1], cards[index]) for index, found in enumerate(shown)]
    panel.tables.append(Table("Defects", [">object", *headings], linked, len(defects), "defects"))


def _add_checks(panel: ScanPanel, parts: Sequence[Inspection], cards: range) -> None:
    rows = []
    for number, _, check in sorted(measurements_of(parts), key=lambda found: _WORST_FIRST.index(found.item.verdict)):
        cells = number, check.name, _value(check), _limits(check), check.verdict
        rows.append(Row(cells, [number], cards[number - 1], gauge=_gauge(check)))
    if rows:
        panel.tables.append(Table("Checks", _CHECK_HEADINGS, rows, len(rows), "objects"))


def _value(check: Measurement) -> str:
    if check.value is None:
        return "not seen"
    if check.measure == "presence":
        return "present" if check.value else "missing"
    return f"{check.value:z.3f} ± {check.uncertainty:.3f}"


def _limits(check: Measurement) -> str:
    low, high = check.limits
    return "" if check.measure == "presence" else limits_text(low, high, check.unit)


def _gauge(check: Measurement) -> Gauge | None:
    low, high = check.limits
    if check.value is None or check.measure == "presence" or low >= high:
        return None
    middle, width = (max(low, 0) + high) / 2, _GAUGE_REACH * (high - max(low, 0))

    def percent(value: float) -> float:
        return round(min(max(50 + 100 * (value - middle) / width, 0), 100), 1)

    doubt = check.uncertainty or 0
    return Gauge(percent(check.value - doubt), percent(check.value), percent(check.value + doubt))
