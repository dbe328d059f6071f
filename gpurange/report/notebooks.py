"""Results in a notebook and on Matplotlib axes."""

import functools
from typing import Any, NamedTuple

from gpurange.common.extras import require
from gpurange.common.presentation import Drawable, as_html, draw
from gpurange.errors import InputError
from gpurange.grouping.structure import Structure
from gpurange.image import RangeImage
from gpurange.recognition.detection import Detection, Detections
from gpurange.recognition.library import Library
from gpurange.report import pictures, structures, tables
from gpurange.report.markup import fragment, picture_url
from gpurange.report.painting import zoom_for
from gpurange.report.tables import Listing
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

_ROWS = 12
_SIDE = 1200  # pixels; a notebook is saved with its pictures


class Look(NamedTuple):
    """How a result is shown."""

    picture: Array | None = None
    listing: Listing | None = None
    zoom: int = 1
    corner: tuple[int, int] = (0, 0)
    """The scan's row and column at the picture's top left."""


@as_html.register
def to_html(result: Drawable, caption: str) -> str:
    picture, listing, *_ = look(result)
    return fragment(
        "notebook.html",
        caption=caption,
        url=None if picture is None else picture_url(picture, _SIDE),
        listing=listing and Listing(listing.headings, listing.rows[:_ROWS]),
        more=len(listing.rows) - _ROWS if listing else 0,
    )


@draw.register
def plot(result: Drawable, ax: Any) -> Any:
    plt = require("matplotlib.pyplot", "a plot", "plot")
    picture, _, zoom, (top, left) = look(result)
    if picture is None:
        raise InputError(f"{result!r} has no picture; print it, or a library's describe(), instead")
    rows, cols = (length / zoom for length in picture.shape[:2])
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.imshow(picture, extent=(left - 0.5, left + cols - 0.5, top + rows - 0.5, top - 0.5))
    if isinstance(result, Library):
        ax.set_axis_off()
    return ax


@functools.singledispatch
def look(result: Any) -> Look:
    return Look()


@look.register
def _(image: RangeImage) -> Look:
    zoom = zoom_for(image.shape)
    return Look(pictures.scan_picture(image, zoom), None, zoom)


@look.register
def _(scene: Scene) -> Look:
    zoom, largest = zoom_for(scene.image.shape), sorted(scene.faces, key=lambda face: -face.pixels)
    return Look(pictures.face_picture(scene, zoom), tables.face_listing(largest), zoom)


@look.register
def _(detections: Detections) -> Look:
    zoom = zoom_for(detections.image.shape)
    picture = pictures.detection_picture(detections.image, detections, zoom)
    return Look(picture, tables.detection_listing(detections), zoom)


@look.register
def _(found: Detection) -> Look:
    evidence = [(f"{item.weight:+g}", item.rule.name, item.rule.describe()) for item in found.evidence]
    listing = Listing((">weight", "rule", "condition"), evidence)
    if found.image is None:
        return Look(None, listing)
    rows, cols = window = pictures.close_up(found.image, found.to_dict()["box"])
    zoom = zoom_for((rows.stop - rows.start, cols.stop - cols.start), _SIDE // 3)
    return Look(pictures.detection_picture(found.image, [found], zoom, window), listing, zoom, (rows.start, cols.start))


@look.register
def _(structure: Structure) -> Look:
    zoom, relations = zoom_for(structure.scene.image.shape), structures.telling_relations(structure)
    return Look(pictures.belief_picture(structure, zoom), structures.relation_listing(relations), zoom)


@look.register
def _(library: Library) -> Look:
    rows = [
        (known.name, tables.number(known.diameter), (weights > 0).sum(), (weights < 0).sum())
        for known, weights in zip(library.objects, library.weights, strict=True)
    ]
    listing = Listing(("part", ">mm across", ">rules for", ">rules against"), rows)
    return Look(pictures.library_picture(library) if library.taught else None, listing)
