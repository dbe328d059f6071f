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
from gpurange.report.belief_graph import belief_picture
from gpurange.report.descriptions import DETECTION, EVIDENCE, FACE, RELATION, bounding_box
from gpurange.report.fields import Listing
from gpurange.report.formatting import number
from gpurange.report.markup import fragment, picture_url
from gpurange.report.results import listed_relations
from gpurange.report.viewport import SCREEN_SIDE, Viewport
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

_ROWS = 12
_SIDE = 1200  # pixels; a notebook is saved with its pictures


class Preview(NamedTuple):
    """A result's picture and table."""

    picture: Array | None = None
    listing: Listing | None = None
    view: Viewport | None = None
    """What the picture shows of a scan, if it is of one."""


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
    picture, _, view = preview_of(result)
    if picture is None:
        raise InputError(f"{result!r} has no picture; print it, or a library's describe(), instead")
    ax = plt.subplots(layout="constrained")[1] if ax is None else ax
    if view is None:
        ax.imshow(picture)
        ax.set_axis_off()
        return ax
    rows, cols = view.window
    row_height, col_width = view.shape[0] / (rows.stop - rows.start), view.shape[1] / (cols.stop - cols.start)
    extent = cols.start - 0.5, cols.stop - 0.5, rows.stop - 0.5, rows.start - 0.5
    ax.imshow(picture, extent=extent, aspect=row_height / col_width)
    return ax


@functools.singledispatch
def preview_of(result: Any) -> Preview:
    return Preview()


@preview_of.register
def _(image: RangeImage) -> Preview:
    view = Viewport.of(image, SCREEN_SIDE)
    return Preview(pictures.scan_picture(image, view), None, view)


@preview_of.register
def _(scene: Scene) -> Preview:
    view, largest = Viewport.of(scene.image, SCREEN_SIDE), sorted(scene.faces, key=lambda face: -face.pixels)
    return Preview(pictures.face_picture(scene, view), FACE.listing(largest), view)


@preview_of.register
def _(detections: Detections) -> Preview:
    view = Viewport.of(detections.image, SCREEN_SIDE)
    return Preview(pictures.detection_picture(detections.image, detections, view), DETECTION.listing(detections), view)


@preview_of.register
def _(found: Detection) -> Preview:
    listing = EVIDENCE.listing(found.evidence)
    if found.image is None:
        return Preview(None, listing)
    view = pictures.close_up(found.image, bounding_box(found), _SIDE // 3)
    return Preview(pictures.detection_picture(found.image, [found], view), listing, view)


@preview_of.register
def _(structure: Structure) -> Preview:
    view = Viewport.of(structure.scene.image, SCREEN_SIDE)
    return Preview(belief_picture(structure, view), RELATION.listing(listed_relations(structure)), view)


@preview_of.register
def _(library: Library) -> Preview:
    rows = [
        (known.name, number(known.diameter), (weights > 0).sum(), (weights < 0).sum())
        for known, weights in zip(library.objects, library.weights, strict=True)
    ]
    listing = Listing(("part", ">mm across", ">rules for", ">rules against"), rows)
    return Preview(pictures.library_picture(library) if library.taught else None, listing)
