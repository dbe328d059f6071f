"""Results in a notebook and on Matplotlib axes."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpurange.common.extras import require
from gpurange.common.presentation import Drawable, as_html, draw
from gpurange.errors import InputError
from gpurange.grouping.structure import Structure
from gpurange.image import RangeImage
from gpurange.recognition.detection import Detection, Detections
from gpurange.recognition.library import Library
from gpurange.report import inspection_pictures, pictures
from gpurange.report.belief_graph import belief_picture
from gpurange.report.descriptions import DETECTION, EVIDENCE, FACE, RELATION, bounding_box
from gpurange.report.fields import Listing
from gpurange.report.formatting import number
from gpurange.report.inspection_fields import inspection_listings, inspections_among
from gpurange.report.markup import fragment, picture_url
from gpurange.report.results import listed_relations
from gpurange.report.viewport import SCREEN_SIDE, Viewport
from gpurange.segmentation.scene import Scene
from gpurange_kernels.runtime.language import Array

_ROWS = 12
_SIDE = 1200  # pixels; a notebook is saved with its pictures


class Preview(NamedTuple):
    """A result's picture and tables."""

    picture: Array | None = None
    listings: Sequence[Listing] = ()
    view: Viewport | None = None
    """What the picture shows of a scan, if it is of one."""
    limit: float | None = None
    """For a picture of deviation, the millimetres at each end of its colour scale."""


@as_html.register
def to_html(result: Drawable, caption: str) -> str:
    picture, listings, _, limit = preview_of(result)
    if picture is not None and limit is not None:
        picture = inspection_pictures.with_scale(picture, limit)
    return fragment(
        "notebook.html",
        caption=caption,
        url=None if picture is None else picture_url(picture, _SIDE),
        tables=[(Listing(headings, rows[:_ROWS]), len(rows) - _ROWS) for headings, rows in listings if rows],
    )


@draw.register
def plot(result: Drawable, ax: Any) -> Any:
    plt = require("matplotlib.pyplot", "a plot", "plot")
    picture, _, view, limit = preview_of(result)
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
    if limit is not None:
        _add_colour_bar(ax, limit)
    return ax


def _add_colour_bar(ax: Any, limit: float) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    colours = LinearSegmentedColormap.from_list("deviation", np.divide(inspection_pictures.MISSING_TO_EXCESS, 255))
    scale = ScalarMappable(Normalize(-limit, limit), colours)
    ax.figure.colorbar(scale, ax=ax, extend="both", label="deviation, mm (+ is excess material)")


@functools.singledispatch
def preview_of(result: Any) -> Preview:
    return Preview()


@preview_of.register
def _(image: RangeImage) -> Preview:
    view = Viewport.of(image, SCREEN_SIDE)
    return Preview(pictures.scan_picture(image, view), (), view)


@preview_of.register
def _(scene: Scene) -> Preview:
    view, largest = Viewport.of(scene.image, SCREEN_SIDE), sorted(scene.faces, key=lambda face: -face.pixels)
    return Preview(pictures.face_picture(scene, view), [FACE.listing(largest)], view)


@preview_of.register
def _(detections: Detections) -> Preview:
    return _objects_preview(detections.image, detections, Viewport.of(detections.image, SCREEN_SIDE))


@preview_of.register
def _(found: Detection) -> Preview:
    preview = Preview()
    if found.image is not None:
        preview = _objects_preview(
            found.image, [found], pictures.close_up(found.image, bounding_box(found), _SIDE // 2)
        )
    return preview._replace(listings=[EVIDENCE.listing(found.evidence)]) if found.by_rules else preview


def _objects_preview(image: RangeImage, detections: Sequence[Detection], view: Viewport) -> Preview:
    if parts := inspections_among(detections):
        limit = inspection_pictures.scale_limit(parts)
        picture = inspection_pictures.inspection_picture(image, parts, view, limit)
        return Preview(picture, inspection_listings(parts), view, limit)
    return Preview(pictures.detection_picture(image, detections, view), [DETECTION.listing(detections)], view)


@preview_of.register
def _(structure: Structure) -> Preview:
    view = Viewport.of(structure.scene.image, SCREEN_SIDE)
    return Preview(belief_picture(structure, view), [RELATION.listing(listed_relations(structure))], view)


@preview_of.register
def _(library: Library) -> Preview:
    rows = [
        (known.name, number(known.diameter), (weights > 0).sum(), (weights < 0).sum())
        for known, weights in zip(library.objects, library.weights, strict=True)
    ]
    listing = Listing(("part", ">mm across", ">rules for", ">rules against"), rows)
    return Preview(pictures.library_picture(library) if library.taught else None, [listing])
