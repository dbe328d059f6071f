"""The pictures of results, as (rows, cols, 3) uint8. The PNG files, the reports, notebooks and plots all show these."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from scipy import ndimage

from gpurange.geometry.mesh_rendering import scan_mesh
from gpurange.geometry.pixel_boxes import Box, grown
from gpurange.geometry.projections import Orthographic
from gpurange.image import RangeImage
from gpurange.report import lettering, painting
from gpurange.report.formatting import name_of
from gpurange.report.painting import NO_RETURN, PALETTE, Colour, Relief, painted, shaded
from gpurange.report.viewport import Viewport, pixel_aspect
from gpurange.synthetic import views
from gpurange.synthetic.rendering import render
from gpurange_kernels.runtime.device import CPU, to_host
from gpurange_kernels.runtime.language import Array

if TYPE_CHECKING:
    from gpurange.recognition.detection import Detection, Overlay
    from gpurange.recognition.library import Library
    from gpurange.recognition.regions import Region
    from gpurange.segmentation.scene import Scene

NEAR_TO_FAR: tuple[Colour, ...] = (255, 240, 160), (250, 170, 80), (215, 95, 110), (130, 80, 170), (60, 80, 150)
UNKNOWN, OUTLINE, JUMP = (240, 240, 240), (255, 255, 255), (255, 70, 70)
_NEUTRAL_GREY = np.array([205, 210, 218], np.uint8)
_TILE_SIDE = 240  # pixels
_MOST_TILES = 100
_MOST_HIDDEN = 2  # lengths of an object, to which its outline is followed beyond it


def scan_picture(image: RangeImage, view: Viewport, lit: Relief | None = None) -> Array:
    """The relief, by default a smoothed one, coloured from near to far."""
    valid = view.sample(image.valid)
    depth = np.where(valid, view.sample(to_host(image.samples)), 0).astype(np.float32)
    known = depth[valid]
    near, far = np.percentile(known[:: len(known) // 100_000 + 1], (0.5, 99.5)) if len(known) else (0, 1)
    return shaded(image, painting.ramp(NEAR_TO_FAR, (depth - near) / (far - near or 1)), view, lit)


def smoothed_picture(scene: "Scene", view: Viewport, lit: Relief) -> Array:
    """Without the background, if there was a scan of it."""
    pixels = scan_picture(scene.image, view, lit)
    pixels[~view.sample(scene.foreground)] = NO_RETURN
    return pixels


def jump_picture(scene: "Scene", view: Viewport) -> Array:
    pixels = shaded(scene.image, _NEUTRAL_GREY, view)
    pixels[view.sample(scene.jumps)] = JUMP
    return pixels


def normal_picture(scene: "Scene", view: Viewport, lit: Relief) -> Array:
    """Red is to the right, green is up and blue is toward the sensor."""
    pixels = view.sample(lit.normals)
    pixels[~view.sample(scene.foreground)] = NO_RETURN
    return pixels


def face_picture(scene: "Scene", view: Viewport) -> Array:
    """Neighbours differ in colour; returns in no face are grey, and no return is black."""
    return region_picture(scene, scene.labels, view)


def region_picture(scene: "Scene", labels: Array, view: Viewport) -> Array:
    shown = view.sample(labels)
    return painted(scene.image, shown, region_colours(shown), view)


def region_colours(labels: Array, count: int = 0) -> Array:
    return PALETTE[painting.distinct_colours(labels, count)[1:]]


def region_labels(regions: Sequence["Region"], view: Viewport) -> Array:
    """A label image of the view's shape, in which the regions are numbered from 1."""
    labels = np.zeros(view.shape, np.int32)
    for number, region in enumerate(regions, 1):
        place, mask = view.sample_window(region.window, region.mask)
        labels[place][mask] = number
    return labels


def object_labels(detections: Sequence["Detection"], view: Viewport) -> Array:
    return region_labels([found.region for found in detections], view)


def object_colours(objects: Array, detections: Sequence["Detection"]) -> Array:
    colours = region_colours(objects, len(detections))
    colours[np.array([found.name is None for found in detections], bool)] = UNKNOWN
    return colours


def object_picture(image: RangeImage, detections: Sequence["Detection"], view: Viewport) -> Array:
    """Each object in a colour, or white if unknown, with the outline of its posed model."""
    objects = object_labels(detections, view)
    pixels = painted(image, objects, object_colours(objects, detections), view)
    for found in detections:
        if found.overlay is not None:
            _draw_outline(pixels, *view.sample_window(*_silhouette(found.overlay, found.region)))
    return pixels


def detection_picture(image: RangeImage, detections: Sequence["Detection"], view: Viewport) -> Array:
    """The `object_picture`, with the names."""
    names = lettering.place_names(object_labels(detections, view), [name_of(found.name) for found in detections])
    return lettering.write_names(object_picture(image, detections, view), names)


def _draw_outline(pixels: Array, place: Box, covered: Array) -> None:
    """Draw the border of a mask that lies at some place in a picture, with a dark rim."""
    if covered.size:
        thickness = 1 + round(min(math.sqrt(pixels.size / 3) / 1500, max(covered.shape) / 100))
        outline = covered & ~ndimage.binary_erosion(covered, iterations=thickness, border_value=1)
        pixels[place][ndimage.binary_dilation(outline)] = NO_RETURN
        pixels[place][outline] = OUTLINE


def _silhouette(overlay: "Overlay", region: "Region") -> tuple[Box, Array]:
    """A posed model's pixels, within a window that is grown until it holds the hidden ones too."""
    margin = 4 + max(region.mask.shape) // 8
    while True:
        window = grown(region.window, margin, region.frame)
        covered = np.isfinite(
            scan_mesh(overlay.mesh, overlay.pose, overlay.projection, region.frame, CPU, window).depth
        )
        is_whole = covered[1:-1, 1:-1].sum() == covered.sum()
        if is_whole or margin > _MOST_HIDDEN * max(region.mask.shape):
            return window, covered
        margin *= 3


def close_up(image: RangeImage, box: Sequence[int], side: int) -> Viewport:
    """A square with some room round [top, left, bottom, right], within the image, and about `side` pixels long."""
    (top, left, bottom, right), aspect = box, pixel_aspect(image)
    half_side = 0.65 * max((bottom - top) * aspect, right - left)  # in columns
    rows, cols = round(half_side / aspect) + 4, round(half_side) + 4
    row, col = (top + bottom) // 2, (left + right) // 2
    return Viewport.of(image, side, np.s_[max(row - rows, 0) : row + rows, max(col - cols, 0) : col + cols])


def box_picture(image: RangeImage, box: Sequence[int], side: int) -> Array:
    """A close-up of the scan, with all but the box dimmed."""
    (top, left, bottom, right), view = box, close_up(image, box, side)
    inside = np.outer((view.rows >= top) & (view.rows <= bottom), (view.cols >= left) & (view.cols <= right))
    return (scan_picture(image, view) * np.where(inside, 1, 0.6)[..., None]).astype(np.uint8)


def library_picture(library: "Library") -> Array:
    """The models of the first hundred taught parts, each filling its tile."""
    parts, shape, tiles = library.objects[:_MOST_TILES], (_TILE_SIDE, _TILE_SIDE), []
    for number, known in enumerate(parts):
        model = known.models[0]
        camera = Orthographic(*[1.1 * math.dist(*model.mesh.bounds) / _TILE_SIDE] * 2)
        pose = views.view(model.mesh, camera, shape, (125, 25, 15) if model.sample is None else (0, 0, 0))
        image = render(model.mesh, pose, camera, shape, device="cpu").image
        tiles.append(shaded(image, PALETTE[number % len(PALETTE)], Viewport.of(image)))
    return contact_sheet(tiles, [known.name for known in parts])


def contact_sheet(pictures: Sequence[Array], captions: Sequence[str], across: int | None = None) -> Array:
    """Pictures in rows, each under its caption, in cells as large as the largest."""
    rows, cols = np.max([pixels.shape[:2] for pixels in pictures], axis=0).tolist()
    across = across or math.ceil(math.sqrt(len(pictures)))
    size = max(min(rows, cols) // 22, 14)  # of the lettering, in pixels
    height = rows + 2 * size
    sheet = Image.new("RGB", (cols * across, height * math.ceil(len(pictures) / across)), NO_RETURN)
    for index, (pixels, caption) in enumerate(zip(pictures, captions, strict=True)):
        tile = Image.new("RGB", (cols, height), NO_RETURN)
        tile.paste(Image.fromarray(pixels), (0, 2 * size))
        lettering.write(tile, (cols / 2, size), caption, size)
        sheet.paste(tile, (index % across * cols, index // across * height))
    return np.asarray(sheet)
