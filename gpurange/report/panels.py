"""What the template of a scan's page is given: its pictures, tables and cards."""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from gpurange.report.belief_graph import Link, Node
from gpurange.report.cards import Card
from gpurange.report.lettering import Name
from gpurange.report.markup import css_colour, picture_url
from gpurange.report.painting import Colour
from gpurange.report.viewport import Viewport
from gpurange_kernels.runtime.language import Array

_THUMBNAIL = 120  # pixels


class Key(NamedTuple):
    """One entry of a picture's legend."""

    meaning: str
    background: str = ""
    """In CSS, of its swatch."""
    before: str = ""
    """Text ahead of the swatch, for the low end of a scale."""
    switch: str = ""
    """The class of the things in the overlay that its check box shows and hides."""

    @classmethod
    def scale(cls, low: str, colours: Sequence[Colour], high: str) -> "Key":
        return cls(high, f"linear-gradient(90deg, {', '.join(map(css_colour, colours))})", low)


class View(NamedTuple):
    name: str
    legend: list[Key]
    regions: str = "faces"
    """What the pointer picks out of it."""
    layers: str = ""
    """What is laid over it: any of "names", "numbers" and "links"."""
    table: str = ""
    """The table that is opened with it."""
    url: str = ""


class Gauge(NamedTuple):
    """A value and the ends of its uncertainty, as percentages of a bar whose middle half lies within the limits."""

    least: float
    value: float
    greatest: float


class Row(NamedTuple):
    cells: Sequence[Any]
    regions: Sequence[int]
    card: int | None = None
    colour: str | None = None
    gauge: Gauge | None = None


class Table(NamedTuple):
    name: str
    headings: Sequence[str]
    rows: list[Row]
    total: int
    regions: str = "faces"


@dataclass
class ScanPanel:
    """One scan's part of the page. The label images, names, nodes and links are in the pixels of `view`."""

    title: str
    facts: list[tuple[str, str]]
    view: Viewport
    summary: list[str] = field(default_factory=list)
    thumbnail: str = ""
    views: list[View] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    maps: dict[str, dict[str, Any]] = field(default_factory=dict)
    names: list[Name] = field(default_factory=list)
    nodes: dict[int, Node] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)

    def add_view(self, picture: Array, view: View) -> None:
        """The first picture is also the thumbnail."""
        self.views.append(view._replace(url=picture_url(picture)))
        self.thumbnail = self.thumbnail or picture_url(picture, _THUMBNAIL)

    def add_cards(self, cards: Sequence[Card]) -> range:
        self.cards += cards
        return range(len(self.cards) - len(cards), len(self.cards))

    def add_regions(self, kind: str, labels: Array, cards: Sequence[Card]) -> range:
        """Let the pointer pick the regions of a label image, which have these cards. Returns the cards' places."""
        places = self.add_cards(cards)
        windows = ndimage.find_objects(labels, len(cards)) if cards else []
        self.maps[kind] = {
            "labels": base64.b64encode(zlib.compress(np.ascontiguousarray(labels, "<i4").tobytes())).decode(),
            "boxes": [box and [box[1].start, box[0].start, box[1].stop, box[0].stop] for box in windows],
            "firstCard": places.start,
        }
        return places
