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
from gpurange.report import pictures
from gpurange.report.descriptions import DETECTION, EVIDENCE, FACE, RELATION, bounding_box
from gpurange.report.fields import Listing
from gpurange.report.formatting import number
from gpurange.report.markup import fragment, picture_url
from gpurange.report.painting import zoom_for
from gpurange.report.results import listed_relations
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

_ROWS = 12
_SIDE = 1200  # pixels; a notebook is saved with its pictures


class Preview(NamedTuple):
    """A result's picture and table."""

    picture: Array | None = None
    listing: Listing | None = None
    zoom: int = 1
    corner: tuple[int, int] = (0, 0)
    """The scan's row and column at the picture's top left."""


@as_html.register
def to_html(result: Drawable, caption: str) -> str:
    picture, listing, *_ = preview_of(result)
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
    picture, _, zoom, (top, left) = preview_of(result)
    if picture is None:
        raise InputError(f"{result!r} has no picture; print it, or a library's describe(), instead")
    rows, cols = (length / zoom for length in picture.shape[:2])
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    ax.imshow(picture, extent=(left - 0.5, left + cols - 0.5, top + rows - 0.5, top - 0.5))
    if isinstance(result, Library):
        ax.set_axis_off()
    return ax


@functools.singledispatch
def preview_of(result: Any) -> Preview:
    return Preview()


@preview_of.register
def _(image: RangeImage) -> Preview:
    zoom = zoom_for(image.shape)
    return Preview(pictures.scan_picture(image, zoom), None, zoom)


@preview_of.register
def _(scene: Scene) -> Preview:
    zoom, largest = zoom_for(scene.image.shape), sorted(scene.faces, key=lambda face: -face.pixels)
    return Preview(pictures.face_picture(scene, zoom), FACE.listing(largest), zoom)


@preview_of.register
def _(detections: Detections) -> Preview:
    zoom = zoom_for(detections.image.shape)
    picture = pictures.detection_picture(detections.image, detections, zoom)
    return Preview(picture, DETECTION.listing(detections), zoom)


@preview_of.register
def _(found: Detection) -> Preview:
    listing = EVIDENCE.listing(found.evidence)
    if found.image is None:
        return Preview(None, listing)
    rows, cols = window = pictures.close_up(found.image, bounding_box(found))
    zoom = zoom_for((rows.stop - rows.start, cols.stop - cols.start), _SIDE // 3)
    return Preview(
        pictures.detection_picture(found.image, [found], zoom, window), listing, zoom, (rows.start, cols.start)
    )


@preview_of.register
def _(structure: Structure) -> Preview:
    zoom, relations = zoom_for(structure.scene.image.shape), listed_relations(structure)
    return Preview(pictures.belief_picture(structure, zoom), RELATION.listing(relations), zoom)


@preview_of.register
def _(library: Library) -> Preview:
    rows = [
        (known.name, number(known.diameter), (weights > 0).sum(), (weights < 0).sum())
        for known, weights in zip(library.objects, library.weights, strict=True)
    ]
    listing = Listing(("part", ">mm across", ">rules for", ">rules against"), rows)
    return Preview(pictures.library_picture(library) if library.taught else None, listing)
